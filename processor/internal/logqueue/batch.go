package logqueue

import (
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
)

// batchOverhead is about the memory of a [Batch], of its journal record and of its part of a request.
const batchOverhead = 256

// Batch is log records of one tenant.
type Batch struct {
	journal.LogBatch
	// Stored is nil without storage.
	Stored *journal.Handle
}

func (b *Batch) getBytes() int { return cap(b.Logs) + len(b.Tenant) + batchOverhead }

// bisect returns the two halves of b, which share its journal record. It returns nil if b has one record or can't be decoded.
func (b *Batch) bisect() (halves []*Batch) {
	if b.RecordCount < 2 {
		return nil
	}
	for _, bounds := range [...][2]int{{0, b.RecordCount / 2}, {b.RecordCount / 2, b.RecordCount}} {
		logs, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(b.Logs)
		if err != nil {
			return nil
		}
		keepRecords(logs, bounds[0], bounds[1])
		half := *b
		// The marshaler never fails.
		half.Logs, _ = new(plog.ProtoMarshaler).MarshalLogs(logs)
		half.RecordCount = bounds[1] - bounds[0]
		halves = append(halves, &half)
	}
	return halves
}

// keepRecords removes the records whose index is not in [start, end), and the scopes and resources that become empty.
func keepRecords(logs plog.Logs, start, end int) {
	index := -1
	logs.ResourceLogs().RemoveIf(func(resource plog.ResourceLogs) bool {
		resource.ScopeLogs().RemoveIf(func(scope plog.ScopeLogs) bool {
			scope.LogRecords().RemoveIf(func(plog.LogRecord) bool {
				index++
				return index < start || index >= end
			})
			return scope.LogRecords().Len() == 0
		})
		return resource.ScopeLogs().Len() == 0
	})
}
