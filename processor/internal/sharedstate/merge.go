package sharedstate

import (
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// A recordID is equal for the copies of a record in two state logs of one trace. A
// span's decision is not part of it, since a replica can add joins to that.
type recordID struct {
	span  pcommon.SpanID
	start int64
	// packed is set for a record that is not a span.
	packed string
}

func getRecordID(r *record.Record) recordID {
	if r.Kind == record.KindSpan {
		return recordID{span: r.Span.Metadata.ID, start: r.Span.Metadata.Start}
	}
	return recordID{packed: r.Packed}
}

// SubtractLog returns the records of log that other lacks. Equal records are matched one to one.
func SubtractLog(log, other string, rules *rule.Set) (missing []byte) {
	counts := map[recordID]int{}
	for r := range record.ReadLog(other, rules) {
		counts[getRecordID(r)]++
	}
	for r := range record.ReadLog(log, rules) {
		id := getRecordID(r)
		counts[id]--
		if counts[id] < 0 {
			missing = append(missing, r.Packed...)
		}
	}
	return missing
}

// isCompacted reports whether log has a summary, which only the agents that compaction keeps precede.
func isCompacted(log string, rules *rule.Set) bool {
	for r := range record.ReadLog(log, rules) {
		if r.Kind != record.KindSpan {
			return r.Kind == record.KindSummary
		}
	}
	return false
}
