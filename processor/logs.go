package processor

import (
	"context"
	"slices"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/processor"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/ingest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/logqueue"
)

// A logsProcessor forwards log records unchanged, and gives their call ids to the traces instances
// of its id. Those send the records that they emit to its next consumer.
type logsProcessor struct {
	id        component.ID
	instances *Instances
	next      consumer.Logs
	pipeline  *logqueue.Pipeline
}

// NewLogs returns the processor for a logs pipeline. The Collector creates all instances
// before it starts any, so a traces instance knows at its start whether to emit records.
func NewLogs(set processor.Settings, instances *Instances, next consumer.Logs) processor.Logs {
	l := &logsProcessor{id: set.ID, instances: instances, next: next, pipeline: logqueue.NewPipeline(next)}
	instances.logs.add(l.id, l)
	return l
}

func (*logsProcessor) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

func (l *logsProcessor) Start(context.Context, component.Host) error {
	l.pipeline.Start()
	return nil
}

// Shutdown has the traces instances that are still running emit all their records, since the exporters stop
// next. It can't wait for their own shutdown: the Collector stops one component at a time.
func (l *logsProcessor) Shutdown(ctx context.Context) error {
	if slices.Contains(l.instances.logs.list(l.id), l) {
		for _, v := range l.instances.traces.list(l.id) {
			v.drainRecords(ctx)
		}
	}
	l.pipeline.Stop()
	l.instances.logs.remove(l.id, l)
	return nil
}

// ConsumeLogs reads request first, since the next consumer may block, fail or modify it.
func (l *logsProcessor) ConsumeLogs(ctx context.Context, request plog.Logs) error {
	if validators := l.instances.traces.list(l.id); len(validators) > 0 {
		traces := ingest.ReadLoggedCalls(request)
		for _, v := range validators {
			if p := v.running.Load(); p != nil && len(traces) > 0 {
				p.shards.AddLoggedCalls(p.ingester.TenantKeys.Identify(ctx).ID(), traces)
			}
		}
	}
	return l.next.ConsumeLogs(ctx, request)
}
