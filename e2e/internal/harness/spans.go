package harness

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// SpanKey identifies a span.
type SpanKey struct {
	Trace pcommon.TraceID
	Span  pcommon.SpanID
}

// KeyOf returns a span's key.
func KeyOf(span ptrace.Span) SpanKey { return SpanKey{span.TraceID(), span.SpanID()} }

// SpanCounts says how often each span was seen.
type SpanCounts map[SpanKey]int

// CountSpans counts the spans of the batches.
func CountSpans(batches ...ptrace.Traces) SpanCounts {
	counts := SpanCounts{}
	counts.add(batches...)
	return counts
}

func (counts SpanCounts) add(batches ...ptrace.Traces) {
	for span := range corpus.Spans(batches...) {
		counts[KeyOf(span)]++
	}
}
