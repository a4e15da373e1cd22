package logqueue

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"
)

// A request is batches that are sent together.
type request struct {
	batches            []*Batch
	bytes, recordCount int
	// wasSent closes the request to further batches.
	wasSent bool
	// isolatedFailureCount counts its failures directly after another request was accepted.
	isolatedFailureCount int
	// isolatedSince is the time of the first such failure, which can be that of a request that it is a part of, or zero.
	isolatedSince time.Time
}

func (r *request) add(batch *Batch) {
	r.batches = append(r.batches, batch)
	r.bytes += batch.getBytes()
	r.recordCount += batch.RecordCount
}

func (r *request) ref() {
	for _, batch := range r.batches {
		batch.Stored.Ref()
	}
}

func (r *request) unref() {
	for _, batch := range r.batches {
		batch.Stored.Unref()
	}
}

// send decodes r anew, since a consumer may modify what it gets.
func (r *request) send(ctx context.Context, pipeline *Pipeline) error {
	logs := plog.NewLogs()
	for _, batch := range r.batches {
		batch.Stored.WaitUntilWritten(ctx)
		decoded, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(batch.Logs)
		if err != nil {
			return consumererror.NewPermanent(err)
		}
		decoded.ResourceLogs().MoveAndAppendTo(logs.ResourceLogs())
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return pipeline.next.ConsumeLogs(ctx, logs)
}

// bisect returns the two halves of r, which have no references to the journal. It returns nil if r can't be divided.
func (r *request) bisect() []*request {
	batches := r.batches
	if len(batches) == 1 {
		batches = batches[0].bisect()
	}
	if batches == nil {
		return nil
	}
	halves := []*request{{wasSent: true, isolatedSince: r.isolatedSince}, {wasSent: true, isolatedSince: r.isolatedSince}}
	for i, batch := range batches {
		halves[2*i/len(batches)].add(batch)
	}
	return halves
}
