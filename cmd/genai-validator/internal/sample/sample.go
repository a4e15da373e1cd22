// Package sample makes agent runs for the command's tests and benchmarks.
package sample

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Secret is in every prompt, argument and result, and in the name of a step.
const Secret = "the-users-own-words"

// Fault is a defect injected into a run's tool span.
type Fault int

// The faults.
const (
	Healthy Fault = iota
	// Outlives ends the tool 300 ms after its agent.
	Outlives
	// Orphan makes the tool the root of another trace.
	Orphan
	// WrongParent puts the tool under the second model call.
	WrongParent
)

// Run is an agent of 100 ms with a step, two model calls, and the tool that the
// first asks for. The calls use 300 input and 30 output tokens, and the agent
// repeats that total.
type Run struct {
	// Number determines the ids and the start time.
	Number        int
	Service, Tool string
	// Agent is "planner" unless set.
	Agent string
	Fault Fault
}

var prompt = strings.Repeat(`Answer with care, and quote \"`+Secret+`\" where it helps.\n`, 24)

// AppendTo adds the run's five spans.
func (r Run) AppendTo(traces ptrace.Traces) {
	resource := traces.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", r.Service)
	scope := resource.ScopeSpans().AppendEmpty()
	scope.Scope().SetName("sample")
	at := func(ms int64) pcommon.Timestamp {
		return pcommon.NewTimestampFromTime(time.UnixMilli((1_700_000_000+int64(r.Number))*1000 + ms))
	}
	add := func(id, parent byte, name string, startMs, endMs int64, attributes ...string) ptrace.Span {
		span := scope.Spans().AppendEmpty()
		span.SetName(name)
		span.SetTraceID(newTraceID(r.Number, 1))
		span.SetSpanID(pcommon.SpanID{7: id})
		span.SetParentSpanID(pcommon.SpanID{7: parent})
		span.SetStartTimestamp(at(startMs))
		span.SetEndTimestamp(at(endMs))
		for i := 0; i < len(attributes); i += 2 {
			span.Attributes().PutStr("gen_ai."+attributes[i], attributes[i+1])
		}
		return span
	}
	agent := cmp.Or(r.Agent, "planner")
	call := fmt.Sprintf("call_%016xAbc", r.Number)
	input := `[{"role":"user","parts":[{"type":"text","content":"` + prompt + `"}]}]`
	chat := func(id byte, startMs, endMs int64, part string) ptrace.Span {
		return add(id, 2, "chat small", startMs, endMs, "operation.name", "chat", "request.model", "small",
			"response.id", fmt.Sprintf("response_%d_%016xAbc", id, r.Number),
			"input.messages", input, "output.messages", `[{"role":"assistant","parts":[`+part+`]}]`)
	}

	setUsage(add(1, 0, "invoke_agent "+agent, 0, 100, "operation.name", "invoke_agent", "agent.name", agent, "input.messages", input), 300, 30)
	add(2, 1, "plan "+Secret, 1, 99, "operation.name", "plan")
	setUsage(chat(3, 2, 40, `{"type":"tool_call","id":"`+call+`","name":"tool","arguments":"`+Secret+`"}`), 100, 10)
	setUsage(chat(4, 70, 98, `{"type":"text","content":"`+prompt+`"}`), 200, 20)
	tool := add(5, 3, "execute_tool "+r.Tool, 45, 65, "operation.name", "execute_tool", "tool.name", r.Tool,
		"tool.call.id", call, "tool.call.arguments", Secret, "tool.call.result", prompt)
	switch r.Fault {
	case Outlives:
		tool.SetEndTimestamp(at(400))
	case Orphan:
		tool.SetTraceID(newTraceID(r.Number, 2))
		tool.SetParentSpanID(pcommon.SpanID{})
	case WrongParent:
		tool.SetParentSpanID(pcommon.SpanID{7: 4})
	case Healthy:
	}
}

// NewTraces returns runs as one request.
func NewTraces(runs ...Run) ptrace.Traces {
	traces := ptrace.NewTraces()
	for _, run := range runs {
		run.AppendTo(traces)
	}
	return traces
}

func setUsage(span ptrace.Span, input, output int64) {
	span.Attributes().PutInt("gen_ai.usage.input_tokens", input)
	span.Attributes().PutInt("gen_ai.usage.output_tokens", output)
}

func newTraceID(number int, kind byte) pcommon.TraceID {
	id := pcommon.TraceID{0: kind}
	binary.BigEndian.PutUint64(id[8:], uint64(number))
	return id
}
