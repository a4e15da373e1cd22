package journal

import (
	"context"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// This file has the outbox: what a state log says was passed on. It is written in the
// same transaction as that log, and deleted once its receiver has it.

const (
	logBatchTenantField      = 1
	logBatchLogsField        = 2
	logBatchRecordCountField = 3

	transferTenantField = 1
	transferTraceField  = 2
	transferLogField    = 3
)

// LogBatch is log records that the processor has emitted for one tenant.
type LogBatch struct {
	// Tenant is the tenant's metadata, packed.
	Tenant string
	// Logs is OTLP protobuf.
	Logs        []byte
	RecordCount int
}

// Transfer is state updates for the trace Target, with usage from another trace that belongs in its log records.
type Transfer struct {
	Target evaluate.TraceKey
	Log    []byte
}

// Handle refers to a record of the outbox, which is deleted with its last reference. Methods on nil do nothing.
type Handle struct {
	writer *writer
	record *Record
	// written is nil for a record that was found at startup.
	written <-chan struct{}
}

// AddLogBatch stores batch. The caller has a reference to the result, which it must keep until [Flush.Write].
func (f *Flush) AddLogBatch(batch *LogBatch) *Handle {
	const tagBytes = 32
	value := newValue(outboxVersion, len(batch.Tenant)+len(batch.Logs)+tagBytes)
	value = appendBytes(value, logBatchTenantField, batch.Tenant)
	value = appendBytes(value, logBatchLogsField, batch.Logs)
	return f.addToOutbox(logBatchKind, appendNumber(value, logBatchRecordCountField, uint64(batch.RecordCount)))
}

// AddTransfer is like [Flush.AddLogBatch].
func (f *Flush) AddTransfer(transfer Transfer) *Handle {
	value := appendNumber(newValue(outboxVersion, 0), transferTenantField, uint64(transfer.Target.Tenant))
	value = appendBytes(value, transferTraceField, transfer.Target.Trace[:])
	return f.addToOutbox(transferKind, appendBytes(value, transferLogField, transfer.Log))
}

func (f *Flush) addToOutbox(k kind, value []byte) *Handle {
	handle := &Handle{writer: f.writer, record: f.writer.newRecord(k), written: f.Written()}
	f.set(handle.record, value)
	return handle
}

// ReadOutbox visits the stored batches and transfers, oldest first, and passes a reference to
// each. It skips and deletes a corrupt one. Unless it is called, they stay in storage.
func (c *Contents) ReadOutbox(ctx context.Context, visitBatch func(LogBatch, *Handle), visitTransfer func(Transfer, *Handle)) error {
	settings := &c.journal.settings
	for _, record := range c.outbox {
		value, err := settings.Client.Get(ctx, record.Key())
		if err != nil {
			return err
		}
		handle := &Handle{writer: c.journal.writer, record: record}
		batch, transfer, err := decodeOutboxRecord(record.kind, value, settings.Rules)
		switch {
		case err != nil:
			settings.OnCorruption(record.Key(), err)
			handle.Unref()
		case record.kind == logBatchKind:
			visitBatch(batch, handle)
		default:
			visitTransfer(transfer, handle)
		}
	}
	c.outbox = nil
	return nil
}

// decodeOutboxRecord sets the result that k selects.
func decodeOutboxRecord(k kind, value []byte, rules *rule.Set) (batch LogBatch, transfer Transfer, err error) {
	err = decodeValue(value, outboxVersion, outboxVersion, func(_ byte, content []byte) {
		m := parseMessage(content)
		if k == logBatchKind {
			batch = LogBatch{string(m.getField(logBatchTenantField).bytes), m.getField(logBatchLogsField).bytes, int(m.getField(logBatchRecordCountField).value)}
			return
		}
		transfer.Target = evaluate.TraceKey{Tenant: correlate.Tenant(m.getField(transferTenantField).value), Trace: readTraceID(m.getField(transferTraceField))}
		transfer.Log = validateStateLog(string(m.getField(transferLogField).bytes), rules)
	})
	return batch, transfer, err
}

// WaitUntilWritten returns once the record is stored, or can't be.
func (h *Handle) WaitUntilWritten(ctx context.Context) {
	if h != nil {
		waitUntilWritten(ctx, h.written)
	}
}

// Ref adds a reference.
func (h *Handle) Ref() {
	if h != nil {
		h.record.ref()
	}
}

// Unref releases a reference.
func (h *Handle) Unref() {
	if h != nil {
		h.writer.Unref(h.record)
	}
}
