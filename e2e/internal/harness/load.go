package harness

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// Load makes healthy agent runs with unique ids. Equal seeds give equal runs.
// It is not safe for concurrent use.
type Load struct {
	// PromptBytes is the length of each model call's prompt, which is random text.
	PromptBytes int
	// BilledTokens is the total usage of the runs generated so far.
	BilledTokens corpus.Tokens

	source *rand.ChaCha8
	random *rand.Rand
}

// NewLoad returns a load with short prompts.
func NewLoad(seed uint64) *Load {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	source := rand.NewChaCha8(key)
	return &Load{PromptBytes: 200, source: source, random: rand.New(source)}
}

// Run is one trace. The agent repeats its model calls' usage, so that a naive sum is twice the billed tokens.
type Run struct {
	// Children alternates model calls and tools, and starts and ends with a model call.
	Children []ptrace.Span
	// Agent is the root, and the parent of all other spans.
	Agent        ptrace.Span
	BilledTokens corpus.Tokens
}

// Spans returns the run's spans in the order in which they end.
func (r Run) Spans() []ptrace.Span {
	return append(append([]ptrace.Span{}, r.Children...), r.Agent)
}

// Run makes a run with one to three tools.
func (l *Load) Run() Run {
	const step = 100 * time.Millisecond
	clock := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(l.random.Int64N(int64(24 * time.Hour))))
	tick := func() pcommon.Timestamp {
		clock = clock.Add(step)
		return pcommon.NewTimestampFromTime(clock)
	}
	run := Run{Agent: l.newSpan("invoke_agent", "gen_ai.agent.name", "planner")}
	run.Agent.SetTraceID(pcommon.TraceID(l.generateBytes(16)))
	run.Agent.SetStartTimestamp(tick())
	add := func(span ptrace.Span) {
		span.SetTraceID(run.Agent.TraceID())
		span.SetParentSpanID(run.Agent.SpanID())
		span.SetStartTimestamp(tick())
		span.SetEndTimestamp(tick())
		run.Children = append(run.Children, span)
	}
	for range 1 + l.random.IntN(3) {
		callID := fmt.Sprintf("call_%x", l.generateBytes(12))
		add(l.newModelCall(&run.BilledTokens, fmt.Sprintf(`{"type":"tool_call","id":%q,"name":"search"}`, callID), "tool_call"))
		tool := l.newSpan("execute_tool", "gen_ai.tool.name", "search")
		tool.Attributes().PutStr("gen_ai.tool.call.id", callID)
		add(tool)
	}
	add(l.newModelCall(&run.BilledTokens, `{"type":"text","content":"Done."}`, "stop"))
	run.Agent.SetEndTimestamp(tick())
	putUsage(run.Agent, run.BilledTokens)
	l.BilledTokens.Input += run.BilledTokens.Input
	l.BilledTokens.Output += run.BilledTokens.Output
	return run
}

// Request makes a request of whole runs.
func (l *Load) Request(runs int) ptrace.Traces {
	var spans []ptrace.Span
	for range runs {
		spans = append(spans, l.Run().Spans()...)
	}
	return Request(spans...)
}

// Request copies spans into a request of the service "shop".
func Request(spans ...ptrace.Span) ptrace.Traces {
	request := ptrace.NewTraces()
	resource := request.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", "shop")
	scope := resource.ScopeSpans().AppendEmpty()
	for _, span := range spans {
		span.CopyTo(scope.Spans().AppendEmpty())
	}
	return request
}

func (l *Load) newModelCall(billedTokens *corpus.Tokens, outputPart, finishReason string) ptrace.Span {
	span := l.newSpan("chat", "gen_ai.request.model", "small")
	span.SetKind(ptrace.SpanKindClient)
	prompt := base64.RawStdEncoding.EncodeToString(l.generateBytes(l.PromptBytes * 3 / 4))
	span.Attributes().PutStr("gen_ai.input.messages", `[{"role":"user","parts":[{"type":"text","content":"`+prompt+`"}]}]`)
	span.Attributes().PutStr("gen_ai.output.messages", fmt.Sprintf(`[{"role":"assistant","parts":[%s],"finish_reason":%q}]`, outputPart, finishReason))
	span.Attributes().PutStr("gen_ai.response.id", fmt.Sprintf("resp_%x", l.generateBytes(12)))
	usage := corpus.Tokens{Input: 100 + l.random.Int64N(5000), Output: 10 + l.random.Int64N(500)}
	putUsage(span, usage)
	billedTokens.Input += usage.Input
	billedTokens.Output += usage.Output
	return span
}

func (l *Load) newSpan(operation, nameKey, name string) ptrace.Span {
	span := ptrace.NewSpan()
	span.SetSpanID(pcommon.SpanID(l.generateBytes(8)))
	span.SetName(operation + " " + name)
	span.SetKind(ptrace.SpanKindInternal)
	span.Attributes().PutStr("gen_ai.operation.name", operation)
	span.Attributes().PutStr(nameKey, name)
	return span
}

func (l *Load) generateBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = l.source.Read(data) // It never fails.
	return data
}

func putUsage(span ptrace.Span, usage corpus.Tokens) {
	span.Attributes().PutInt("gen_ai.usage.input_tokens", usage.Input)
	span.Attributes().PutInt("gen_ai.usage.output_tokens", usage.Output)
}
