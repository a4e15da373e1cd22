package processor

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/logqueue"
)

// newLogQueue returns nil if v emits no log records.
func (v *validator) newLogQueue() *logqueue.Queue {
	o := v.options
	instances := o.Instances.logs.list(v.id)
	if len(instances) == 0 || o.QueueOnly || (!o.Records.Runs && !o.Records.Findings) {
		return nil
	}
	if len(instances) > 1 {
		v.telemetry.Log.Warn("The processor is in several logs pipelines, and each gets every run and finding record; "+
			"if they export to one store, count each log.record.uid once", zap.Int("pipelines", len(instances)))
	}
	settings := logqueue.Settings{
		Retry: o.Retry, Budget: v.budget, Telemetry: v.telemetry,
		IsDurable: o.Storage != nil && !o.FlushAtShutdown, ExpectsLogs: len(o.Records.Attributes) > 0,
	}
	for _, l := range instances {
		settings.Pipelines = append(settings.Pipelines, l.pipeline)
	}
	return logqueue.New(settings)
}

func (v *validator) countStalledRecords() int {
	if p := v.running.Load(); p != nil {
		return p.logQueue.CountStalledRecords()
	}
	return 0
}

// restoreOutbox leaves the outbox in storage if records are off.
func (p *pipeline) restoreOutbox(ctx context.Context, contents *journal.Contents) error {
	if p.logQueue == nil {
		return nil
	}
	p.transfers = map[*journal.Handle]journal.Transfer{}
	return contents.ReadOutbox(ctx,
		func(batch journal.LogBatch, stored *journal.Handle) {
			p.logQueue.Enqueue(&logqueue.Batch{LogBatch: batch, Stored: stored})
		},
		func(transfer journal.Transfer, stored *journal.Handle) { p.transfers[stored] = transfer })
}

func (p *pipeline) resumeTransfers() {
	for stored, transfer := range p.transfers {
		p.shards.AddTransfer(transfer, stored)
	}
	p.transfers = nil
}

// drainRecords is the first part of the shutdown, for a logs pipeline that stops before the traces pipeline. v still accepts
// spans, which earlier processors may flush at their own shutdown, so half of shutdown_timeout is left for those.
func (v *validator) drainRecords(ctx context.Context) {
	p := v.running.Load()
	if p == nil || p.logQueue == nil {
		return
	}
	startTime := time.Now()
	runWithTimeout(ctx, v.options.ShutdownTimeout/2-time.Duration(v.drainDuration.Load()), func(ctx context.Context) {
		p.shards.Flush(ctx)
		p.drainRecords(ctx)
	})
	v.drainDuration.Add(int64(time.Since(startTime)))
}

// drainRecords emits all records that would be lost at a shutdown, and waits for the logs pipelines to accept them. The shards must be flushing.
func (p *pipeline) drainRecords(ctx context.Context) {
	if p.logQueue == nil {
		return
	}
	select {
	case <-p.replayed:
		p.shards.EmitRemainingRecords(ctx)
		p.logQueue.Drain(ctx)
	case <-ctx.Done():
	}
}
