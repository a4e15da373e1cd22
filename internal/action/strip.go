package action

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

// Strip removes every annotation, so that a sender can't forge one and a second
// pass gives the result of one. What repairs have kept stays.
func Strip(traces ptrace.Traces) {
	annotation := func(key string, _ pcommon.Value) bool { return genai.IsAnnotation(key) }
	for _, resource := range traces.ResourceSpans().All() {
		resource.Resource().Attributes().RemoveIf(annotation)
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				span.Attributes().RemoveIf(annotation)
				span.Events().RemoveIf(func(event ptrace.SpanEvent) bool { return genai.IsAnnotation(event.Name()) })
			}
		}
	}
}
