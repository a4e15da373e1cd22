package workload

import (
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

var messageKeys = []string{"gen_ai.system_instructions", "gen_ai.input.messages", "gen_ai.output.messages"}

// extractMessages moves the messages of each model call in request to a log record of the conventions.
func extractMessages(request ptrace.Traces) plog.Logs {
	logs := plog.NewLogs()
	for _, resource := range request.ResourceSpans().All() {
		resourceLogs := logs.ResourceLogs().AppendEmpty()
		resource.Resource().CopyTo(resourceLogs.Resource())
		records := resourceLogs.ScopeLogs().AppendEmpty().LogRecords()
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				if _, hasOutput := span.Attributes().Get("gen_ai.output.messages"); hasOutput {
					moveMessages(span, records.AppendEmpty())
				}
			}
		}
	}
	return logs
}

func moveMessages(span ptrace.Span, record plog.LogRecord) {
	record.SetEventName("gen_ai.client.inference.operation.details")
	record.SetTimestamp(span.EndTimestamp())
	record.SetTraceID(span.TraceID())
	record.SetSpanID(span.SpanID())
	for _, key := range messageKeys {
		if value, found := span.Attributes().Get(key); found {
			record.Attributes().PutStr(key, value.Str())
			span.Attributes().Remove(key)
		}
	}
}
