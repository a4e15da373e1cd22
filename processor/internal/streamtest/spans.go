// Package streamtest has test helpers for the processor's internal packages.
package streamtest

import (
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/segment"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
)

// EncodeSpans encodes spans as ingest does. It also returns the memory that their scopes add to the table.
func EncodeSpans(scopes *resourcescope.Table, spans ...tracetest.Span) (segment.Batch, memorylimit.Change) {
	var (
		reader  genai.Reader
		writer  spancodec.Writer
		builder segment.Builder
		uses    []resourcescope.Use
		size    int
	)
	for _, resource := range tracetest.Request(spans...).ResourceSpans().All() {
		reader.SetResource(resource.Resource())
		resourceEntry := resourcescope.NewResource(writer.EncodeResource(resource), reader.Service())
		for _, scope := range resource.ScopeSpans().All() {
			reader.SetScope(scope.Scope())
			entry := resourcescope.NewScope(writer.EncodeScope(scope), resourceEntry)
			uses = append(uses, resourcescope.Use{Scope: entry, SpanCount: scope.Spans().Len()})
			for _, span := range scope.Spans().All() {
				metadata := reader.Read(span).Pack(nil)
				size += builder.AddSpan(span, metadata, reader.KeyIDs())
			}
		}
	}
	change := scopes.Ref(uses)
	batch := segment.Batch{Scopes: uses, Count: len(spans), WireSize: size}
	builder.MoveTo(&batch)
	return batch, change
}

// NewSpans returns the spans of batch as a buffer holds them.
func NewSpans(batch segment.Batch) *segment.Spans {
	spans := new(segment.Spans)
	spans.Append(&batch)
	return spans
}

// ListSpanNames returns the names of the spans in requests, in order.
func ListSpanNames(requests ...ptrace.Traces) (names []string) {
	for span := range corpus.Spans(requests...) {
		names = append(names, tracetest.Name(span.SpanID()))
	}
	return names
}
