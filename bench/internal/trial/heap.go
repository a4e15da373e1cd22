package trial

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// reclaimDelay is the time that the validator gets to react to its memory limit before the heap is measured.
const reclaimDelay = 20 * time.Millisecond

func (p *pipeline) measureHeapGrowth() Result {
	heap := tracetest.LiveHeap()
	return Result{HeapBytes: heap - p.initialHeap, Spans: p.sentCount()}
}

func measureHeap(ctx context.Context, p *pipeline, t Trial) (Result, error) {
	if err := p.bufferSpans(ctx, t.Spans); err != nil {
		return Result{}, err
	}
	defer runtime.KeepAlive(p)
	return p.measureHeapGrowth(), t.writeHeapProfile()
}

// measureHeapAtLimit increases the span count in steps of 1%, and returns the last heap measurement before
// the first early release.
func measureHeapAtLimit(ctx context.Context, p *pipeline, t Trial) (Result, error) {
	var last Result
	for {
		if err := p.sendUntil(ctx, p.sentCount()+p.sentCount()/100+1); err != nil {
			return last, err
		}
		reported, err := p.readGauges(ctx)
		if err != nil {
			return last, err
		}
		if reported.releases == 0 && reported.heldBytes < reported.limitBytes*3/4 {
			continue
		}
		time.Sleep(reclaimDelay)
		measurement := p.measureHeapGrowth()
		if reported, err = p.readGauges(ctx); err != nil {
			return last, err
		}
		if reported.releases > 0 || p.delivered.Spans() > 0 {
			break
		}
		last = measurement
		last.ReportedBytes, last.LimitBytes = reported.heldBytes, reported.limitBytes
		if err := t.writeHeapProfile(); err != nil {
			return last, err
		}
	}
	if last.Spans == 0 {
		return last, errors.New("spans were released before three quarters of the limit were in use")
	}
	return last, p.flush(ctx, p.input.Sent.Checksum())
}
