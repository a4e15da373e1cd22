package telemetry

import (
	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/zap"
)

// DropReason is why emitted log records were not delivered.
type DropReason string

// The reasons for dropping log records.
const (
	DroppedMemory   DropReason = "memory"
	DroppedRejected DropReason = "rejected"
	DroppedShutdown DropReason = "shutdown"
	// DroppedUnsupported is for a backend that does not implement logs. Nothing is wrong then, unless its operator expects records.
	DroppedUnsupported DropReason = "unsupported"
	// DroppedUnknownTenant is for a trace whose state was stored without its tenant's metadata, while records were off.
	DroppedUnknownTenant DropReason = "unknown_tenant"
)

func (t *Telemetry) registerRecordCounters() {
	t.SentRecords = t.newCounter(t.builder.ProcessorGenAiValidatorRecordsSent)
	t.droppedRecords = map[DropReason]Counter{}
	for _, reason := range []DropReason{DroppedMemory, DroppedRejected, DroppedShutdown, DroppedUnsupported, DroppedUnknownTenant} {
		t.droppedRecords[reason] = t.newCounter(t.builder.ProcessorGenAiValidatorRecordsDropped, attribute.String("reason", string(reason)))
	}
}

// RecordDroppedRecords counts log records that are lost. err may be nil.
func (t *Telemetry) RecordDroppedRecords(reason DropReason, recordCount int, err error) {
	t.droppedRecords[reason].Add(recordCount)
	if reason == DroppedUnsupported {
		t.unsupportedLogs.Do(func() {
			t.Log.Warn("The backend does not accept logs, so run and finding records are dropped; export them to a log store, or turn them off", zap.Error(err))
		})
		return
	}
	t.Log.Error("Dropping run and finding records; spans and metrics are not affected",
		zap.String("reason", string(reason)), zap.Int("records", recordCount), zap.Error(err))
}

// LogRecordRetry logs a retryable error of a logs pipeline.
func (t *Telemetry) LogRecordRetry(err error) {
	t.Log.Warn("The logs pipeline failed; keeping the run and finding records and retrying", zap.Error(err))
}
