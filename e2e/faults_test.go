package e2e

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

// makeToolOrphan makes a run's first tool the root of another trace, and returns it.
func makeToolOrphan(run harness.Run) ptrace.Span {
	tool := run.Children[1]
	id := tool.TraceID()
	id[0]++
	tool.SetTraceID(id)
	tool.SetParentSpanID(pcommon.NewSpanIDEmpty())
	return tool
}

// makeToolOutliveAgent makes a run's first tool outlive the agent, and returns it.
func makeToolOutliveAgent(run harness.Run) ptrace.Span {
	tool := run.Children[1]
	tool.SetEndTimestamp(run.Agent.EndTimestamp() + pcommon.Timestamp(time.Second))
	return tool
}

// newRequestWithout returns a request with all spans of run except excluded.
func newRequestWithout(run harness.Run, excluded ptrace.Span) ptrace.Traces {
	var spans []ptrace.Span
	for _, span := range run.Spans() {
		if span.SpanID() != excluded.SpanID() {
			spans = append(spans, span)
		}
	}
	return harness.Request(spans...)
}
