package trial

import (
	"context"
	"fmt"
	"time"
)

const recoveryTimeout = time.Minute

func measureFlush(ctx context.Context, p *pipeline, t Trial) (Result, error) {
	if err := p.bufferSpans(ctx, t.Spans); err != nil {
		return Result{}, err
	}
	result, err := t.measureWithProfile(func() error { return p.flush(ctx, p.input.Sent.Checksum()) })
	result.Spans = p.sentCount()
	return result, err
}

func simulateCrash(ctx context.Context, p *pipeline, t Trial) (Result, error) {
	err := p.bufferSpans(ctx, t.Spans)
	return Result{Sent: p.input.Sent.Checksum()}, err
}

// measureRecovery measures the time from the start until every stored span is buffered again.
func measureRecovery(ctx context.Context, p *pipeline, t Trial) (Result, error) {
	result, err := t.measureWithProfile(func() error {
		if err := p.start(ctx); err != nil {
			return err
		}
		return p.waitForRecovery(ctx, t.Stored.Spans)
	})
	if err != nil {
		return result, err
	}
	result.Spans = t.Stored.Spans
	return result, p.flush(ctx, t.Stored)
}

func (p *pipeline) waitForRecovery(ctx context.Context, spans int) error {
	for startTime := time.Now(); time.Since(startTime) < recoveryTimeout; time.Sleep(time.Millisecond) {
		if reported, err := p.readGauges(ctx); err != nil || reported.heldSpans+p.delivered.Spans() >= spans {
			return err
		}
	}
	return fmt.Errorf("%d stored spans were not back after %s", spans, recoveryTimeout)
}
