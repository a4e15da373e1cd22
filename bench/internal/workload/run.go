package workload

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

type fault uint8

const (
	// lateTool lets the last tool outlive its agent.
	lateTool fault = 1 << iota
	// wrongParent puts the last tool under the first model call.
	wrongParent
	// orphanedTool makes the first tool the root of another trace.
	orphanedTool
)

// Models lists the models that generated runs call.
var Models = []string{"atlas-large", "atlas-small", "borealis-2"}

// A run is a web request that invokes an agent. In each turn a model asks for a
// tool, every second tool makes a query, and a last model call answers.
type run struct {
	turns   int
	content content
	faults  fault
	// earlierBytes is the mean size of the conversation before the run, with fullText.
	earlierBytes int
}

// agent is the state of a run while it is generated.
type agent struct {
	*trace
	span          ptrace.Span
	conversation  string
	model         string
	messages      transcript
	input, output int64
}

func (r run) build(t *trace) {
	t.scope = "opentelemetry.instrumentation.agent"
	root := t.startHTTP(ptrace.SpanKindServer, pcommon.SpanID{})
	a := agent{
		trace:        t,
		conversation: generateID(t.random, "conv_", 24),
		model:        pickRandom(t.random, Models...),
		messages:     newTranscript(t, r.content, r.earlierBytes),
	}
	a.span = a.startOperation("invoke_agent", "support", ptrace.SpanKindInternal, root.SpanID())
	a.span.Attributes().PutStr("gen_ai.agent.name", "support")

	var firstChat, firstTool, lastTool ptrace.Span
	for turn := range r.turns {
		call := toolCall{id: generateID(t.random, "call_", 24), tool: pickRandom(t.random, "search_orders", "read_ticket", "get_policy", "track_parcel")}
		chat := a.addModelCall(&call)
		lastTool = a.addToolCall(call, turn%2 == 1)
		if turn == 0 {
			firstChat, firstTool = chat, lastTool
		}
	}
	a.addModelCall(nil)
	putUsage(a.span, a.input, a.output)
	t.endSpan(a.span, time.Millisecond)
	t.endSpan(root, time.Millisecond)

	if r.faults&lateTool != 0 {
		lastTool.SetEndTimestamp(t.advanceClock(time.Second))
	}
	if r.faults&wrongParent != 0 {
		lastTool.SetParentSpanID(firstChat.SpanID())
	}
	if r.faults&orphanedTool != 0 {
		firstTool.SetTraceID(newTraceID(t.random))
		firstTool.SetParentSpanID(pcommon.SpanID{})
	}
}

func (a *agent) startOperation(operation, subject string, kind ptrace.SpanKind, parent pcommon.SpanID) ptrace.Span {
	span := a.startSpan(operation+" "+subject, kind, parent)
	span.Attributes().PutStr("gen_ai.operation.name", operation)
	span.Attributes().PutStr("gen_ai.conversation.id", a.conversation)
	return span
}

// addModelCall records a model call that asks for a tool or, given nil, answers.
func (a *agent) addModelCall(call *toolCall) ptrace.Span {
	span := a.startOperation("chat", a.model, ptrace.SpanKindClient, a.span.SpanID())
	attributes := span.Attributes()
	attributes.PutStr("gen_ai.provider.name", "example")
	attributes.PutStr("gen_ai.request.model", a.model)
	attributes.PutDouble("gen_ai.request.temperature", 0.2)
	attributes.PutStr("gen_ai.response.model", a.model)
	attributes.PutStr("gen_ai.response.id", generateID(a.random, "chatcmpl-", 29))
	reasons := attributes.PutEmptySlice("gen_ai.response.finish_reasons")
	if call != nil {
		reasons.AppendEmpty().SetStr("tool_call")
		a.messages.putToolRequest(attributes, call)
	} else {
		reasons.AppendEmpty().SetStr("stop")
		a.messages.putAnswer(attributes)
	}
	input, output := 200+a.random.Int64N(6000), 10+a.random.Int64N(800)
	putUsage(span, input, output)
	a.input, a.output = a.input+input, a.output+output
	a.endSpan(span, 800*time.Millisecond)
	return span
}

func (a *agent) addToolCall(call toolCall, withQuery bool) ptrace.Span {
	span := a.startOperation("execute_tool", call.tool, ptrace.SpanKindInternal, a.span.SpanID())
	span.Attributes().PutStr("gen_ai.tool.name", call.tool)
	span.Attributes().PutStr("gen_ai.tool.type", "function")
	span.Attributes().PutStr("gen_ai.tool.call.id", call.id)
	a.messages.putToolResult(span.Attributes(), call)
	if withQuery {
		a.addQuery(span.SpanID())
	}
	a.endSpan(span, 100*time.Millisecond)
	return span
}

func putUsage(span ptrace.Span, input, output int64) {
	span.Attributes().PutInt("gen_ai.usage.input_tokens", input)
	span.Attributes().PutInt("gen_ai.usage.output_tokens", output)
}
