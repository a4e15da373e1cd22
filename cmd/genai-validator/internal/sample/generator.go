package sample

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Generator makes healthy traffic without prompts. Its ids, times and counts are
// random, so that it compresses no better than real traffic.
type Generator struct {
	random *rand.Rand
	traces int

	spans ptrace.SpanSlice
	trace pcommon.TraceID
	now   time.Time
}

// NewGenerator returns a source that always makes the same traffic.
func NewGenerator() *Generator { return &Generator{random: rand.New(rand.NewPCG(1, 2))} }

// AppendRun adds a web request that invokes an agent. In each turn a model asks for a tool, every
// second tool makes a query, and a last model call answers. Two turns make eight spans.
func (p *Generator) AppendRun(traces ptrace.Traces, turns int) {
	p.startTrace(traces)
	request := p.startSpan("POST /v1/orders", pcommon.SpanID{}, "http.request.method", "POST", "http.route", "/v1/orders",
		"url.path", "/v1/orders", "url.scheme", "https", "server.address", "api.example.com", "network.protocol.version", "1.1")
	request.SetKind(ptrace.SpanKindServer)
	conversation := p.newID("conv_")
	agent := p.startOperation("invoke_agent", request.SpanID(), conversation, "gen_ai.agent.name", "support")
	var input, output int64
	for turn := range turns + 1 {
		in, out := p.addChatSpan(agent.SpanID(), conversation, turn < turns)
		input, output = input+in, output+out
		if turn == turns {
			break
		}
		tool := p.startOperation("execute_tool", agent.SpanID(), conversation,
			"gen_ai.tool.name", "search_orders", "gen_ai.tool.type", "function", "gen_ai.tool.call.id", p.newID("call_"))
		if turn%2 == 1 {
			p.endSpan(p.startSpan("SELECT orders", tool.SpanID(), "db.system.name", "postgresql", "db.namespace", "shop",
				"db.query.text", "SELECT id, status FROM orders WHERE customer_id = $1", "server.address", "db.example.com"), 10*time.Millisecond)
		}
		p.endSpan(tool, 100*time.Millisecond)
	}
	setUsage(agent, input, output)
	p.endSpan(agent, time.Millisecond)
	p.endSpan(request, time.Millisecond)
}

// AppendCall adds a trace of one model call.
func (p *Generator) AppendCall(traces ptrace.Traces) {
	p.startTrace(traces)
	p.addChatSpan(pcommon.SpanID{}, p.newID("conv_"), false)
}

// startTrace puts the traces of one request into one service.
func (p *Generator) startTrace(traces ptrace.Traces) {
	if traces.ResourceSpans().Len() == 0 {
		resource := traces.ResourceSpans().AppendEmpty()
		resource.Resource().Attributes().PutStr("service.name", fmt.Sprint("service-", p.random.IntN(8)))
		scope := resource.ScopeSpans().AppendEmpty()
		scope.Scope().SetName("sample")
		p.spans = scope.Spans()
	}
	p.traces++
	p.now = time.Unix(1_700_000_000, 0).Add(time.Duration(p.traces) * 100 * time.Millisecond)
	binary.BigEndian.PutUint64(p.trace[:8], p.random.Uint64())
	binary.BigEndian.PutUint64(p.trace[8:], p.random.Uint64())
}

func (p *Generator) addChatSpan(parent pcommon.SpanID, conversation string, requestsTool bool) (input, output int64) {
	span := p.startOperation("chat", parent, conversation, "gen_ai.provider.name", "example",
		"gen_ai.request.model", "atlas-large", "gen_ai.response.model", "atlas-large", "gen_ai.response.id", p.newID("chatcmpl-"))
	reason := span.Attributes().PutEmptySlice("gen_ai.response.finish_reasons").AppendEmpty()
	reason.SetStr("stop")
	if requestsTool {
		reason.SetStr("tool_call")
	}
	input, output = 200+p.random.Int64N(6000), 10+p.random.Int64N(800)
	setUsage(span, input, output)
	p.endSpan(span, 800*time.Millisecond)
	return input, output
}

func (p *Generator) startOperation(name string, parent pcommon.SpanID, conversation string, attributes ...string) ptrace.Span {
	return p.startSpan(name, parent, append(attributes, "gen_ai.operation.name", name, "gen_ai.conversation.id", conversation)...)
}

func (p *Generator) startSpan(name string, parent pcommon.SpanID, attributes ...string) ptrace.Span {
	var id pcommon.SpanID
	binary.BigEndian.PutUint64(id[:], p.random.Uint64())
	span := p.spans.AppendEmpty()
	span.SetName(name)
	span.SetTraceID(p.trace)
	span.SetSpanID(id)
	span.SetParentSpanID(parent)
	span.SetStartTimestamp(p.advanceClock(time.Millisecond))
	for i := 0; i < len(attributes); i += 2 {
		span.Attributes().PutStr(attributes[i], attributes[i+1])
	}
	return span
}

func (p *Generator) endSpan(span ptrace.Span, after time.Duration) {
	span.SetEndTimestamp(p.advanceClock(after))
}

// advanceClock advances the trace's clock by a random duration around mean.
func (p *Generator) advanceClock(mean time.Duration) pcommon.Timestamp {
	p.now = p.now.Add(mean/2 + time.Duration(p.random.Int64N(int64(mean))))
	return pcommon.NewTimestampFromTime(p.now)
}

func (p *Generator) newID(prefix string) string {
	return fmt.Sprintf("%s%016xAbcdefgh", prefix, p.random.Uint64())
}
