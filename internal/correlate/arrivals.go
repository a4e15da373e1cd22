package correlate

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

// Arrivals holds the indexable spans of a request until the request is accepted. The zero value is empty.
type Arrivals struct {
	spans []arrival
	// issued is the backing array of the spans' Issued, since a [genai.Reader] reuses its own.
	issued []genai.ID
}

type arrival struct {
	trace pcommon.TraceID
	genai.SpanMetadata
}

// Add copies s if it has a trace id and [IsIndexable] is true for it.
func (a *Arrivals) Add(trace pcommon.TraceID, s *genai.SpanMetadata) {
	if trace.IsEmpty() || !IsIndexable(s) {
		return
	}
	a.issued = append(a.issued, s.Issued...)
	// Appending a literal would copy the metadata twice.
	a.spans = slices.Grow(a.spans, 1)[:len(a.spans)+1]
	added := &a.spans[len(a.spans)-1]
	added.trace = trace
	added.SpanMetadata = *s
	added.Issued = a.issued[len(a.issued)-len(s.Issued):]
}

// Reset empties a, and keeps its memory.
func (a *Arrivals) Reset() {
	clear(a.spans)
	a.spans, a.issued = a.spans[:0], a.issued[:0]
}
