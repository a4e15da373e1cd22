package evaluate

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const (
	tr, tr2, tr3 tracetest.Trace = 1, 2, 3

	idA, idB = "call_7f3a9c2e41d8a", "call_5b1e8d7c93f2b"
)

type spans = []tracetest.Span

var builtin = rule.Builtin()

func getDefaultSettings(t testing.TB) *policy.Settings {
	config := policy.DefaultConfig()
	settings, err := config.Resolve(builtin)
	require.NoError(t, err)
	return settings
}

func loadBatch(t *testing.T, requests ...ptrace.Traces) *BatchEvaluator {
	config := policy.DefaultConfig()
	config.Budget.Tokens = new(int64(1e9))
	settings, err := config.Resolve(builtin)
	require.NoError(t, err)
	b := NewBatchEvaluator(settings, 10*time.Minute)
	addRequests(b, requests)
	return b
}

func addRequests(b *BatchEvaluator, requests []ptrace.Traces) {
	var reader genai.Reader
	for _, request := range requests {
		for _, resource := range request.ResourceSpans().All() {
			for span, input := range reader.All(resource) {
				b.Add(span.TraceID(), input)
			}
		}
	}
}

// listSubjects lists the spans on which a rule fires, a suspected one with "?".
func listSubjects(t *testing.T, id string, trace spans) (names []string) {
	for c := range loadBatch(t, tracetest.Request(trace...)).Decide() {
		for _, r := range c.Findings {
			message, fix := r.Explain()
			assert.NotContains(t, message+fix, "%!")
			assert.NotContains(t, message+fix, tracetest.Secret)
			if r.Level >= rule.Warning {
				var unpacked record.Decision
				decision := record.Decision{Findings: []rule.Finding{r.Finding}}
				unpacked.Unpack(new(pack.Read(string(decision.Pack(nil)))), builtin)
				assert.Equal(t, decision, unpacked)
			}
			assert.True(t, r.IsKnown(), "%s must declare its variant %d", r.Rule.ID, r.Variant)
			if r.Rule.ID == id {
				names = append(names, tracetest.Name(r.Span)+map[bool]string{true: "?"}[r.Suspected])
			}
		}
	}
	slices.Sort(names)
	return names
}

type example struct {
	name     string
	expected string
	spans    spans
}

func agent() tracetest.Span { return tr.Agent("a", "", 0, 1000) }

func server() tracetest.Span { return tr.Other("w", "", 0, 2000).WithKind(ptrace.SpanKindServer) }

// delegating is an agent with a tool that takes from 100 to 500 ms.
func delegating(more ...tracetest.Span) spans {
	return append(more, agent(), tr.Tool("t", "a", 100, 500))
}

func untimed(s tracetest.Span) tracetest.Span {
	s.SetStartTimestamp(0)
	s.SetEndTimestamp(0)
	return s
}

func mcpServer(s tracetest.Span) tracetest.Span {
	return s.Set("mcp.method.name", "tools/call").WithKind(ptrace.SpanKindServer)
}

// twoAgents run side by side with one call id, each tool under its own model call.
func twoAgents(id string, ended, content bool) spans {
	second := tr.Chat("d", "b", 10, 18)
	if content {
		second.WithToolCalls(id)
	}
	trace := spans{
		tr.Chat("c", "a", 1, 9).WithToolCalls(id), tr.Tool("t", "c", 20, 29).Call(id).Set("gen_ai.tool.name", "get_current_weather"),
		second, tr.Tool("u", "d", 20, 29).Call(id).Set("gen_ai.tool.name", "get_current_weather"),
	}
	if ended {
		trace = append(trace, agent(), tr.Agent("b", "", 0, 99))
	}
	return trace
}

var examples = map[string][]example{
	"tool_outlives_agent": {
		{"past the tolerance", "[t]", spans{agent(), tr.Tool("t", "a", 5, 1002.1)}},
		{"within the tolerance", "[]", spans{agent(), tr.Tool("t", "a", 5, 1002)}},
		{"within the tolerance between processes", "[]", spans{agent(), tr.Tool("t", "a", 5, 1100).WithService("far")}},
		{"an outer run", "[t]", spans{agent(), tr.Agent("b", "a", 900, 3000), tr.Tool("t", "b", 950, 2000)}},
		{"a resumed run", "[]", spans{agent(), tr.Agent("b", "a", 2001, 3000), tr.Tool("t", "b", 2100, 2200)}},
		{"the outermost step", "[t]", spans{tr.Step("s", "", 0, 100), tr.Step("n", "s", 1, 500), tr.Tool("t", "n", 5, 400)}},
		{"a resumed graph", "[]", spans{tr.Step("g", "", 0, 40), tr.Step("h", "g", 2000, 2100), tr.Tool("t", "h", 2001, 2099)}},
		{"a late tool in a step of its own", "[t]", spans{agent(), tr.Step("s", "a", 5000, 6000), tr.Tool("t", "s", 5001, 5999)}},
		{"an inner step", "[]", spans{tr.Step("s", "", 0, 900), tr.Step("n", "s", 1, 50), tr.Tool("t", "n", 5, 400)}},
		{"a step that may be an inner one", "[]", spans{tr.Step("n", "open", 1, 50), tr.Tool("t", "n", 5, 400)}},
		{"a step under an untraced caller", "[t]", spans{
			tr.Other("http", "caller", 0, 60).WithKind(ptrace.SpanKindServer), tr.Step("s", "http", 1, 50), tr.Tool("t", "s", 5, 400),
		}},
		{"fire-and-forget", "[]", spans{agent(), tr.Agent("b", "a", 1, 9), tr.Tool("t", "a", 5, 2000).Link(tr, "b")}},
		{"fire-and-forget from another trace", "[]", spans{agent(), tr.Tool("t", "a", 5, 2000).Link(tr2, "b")}},
		{"once for the layers of one execution", "[t]", spans{agent(), tr.Tool("t", "a", 5, 2000).Call(idA), mcpServer(tr.Tool("u", "t", 6, 1999)).Call("7")}},
		{"a link to its own agent", "[t]", spans{agent(), tr.Tool("t", "a", 5, 2000).Link(tr, "a")}},
		{"an agent without times", "[]", spans{untimed(agent()), tr.Tool("t", "a", 5, 2000)}},
		{"reversed times", "[]", spans{tr.Agent("a", "", 900, 0), tr.Tool("t", "a", 5, 20)}},
	},
	"tool_precedes_agent": {
		{"past the tolerance", "[t]", spans{agent(), tr.Tool("t", "a", -3, 9)}},
		{"within the tolerance", "[]", spans{agent(), tr.Tool("t", "a", -2, 9)}},
		{"a tool without times", "[]", spans{agent(), untimed(tr.Tool("t", "a", 0, 0))}},
	},
	"agent_ended_early": {
		{"once for many calls", "[a]", spans{agent(), tr.Chat("c", "a", 5, 1100), tr.Agent("b", "a", 5, 1200)}},
		{"a resumed run", "[]", spans{agent(), tr.Agent("b", "a", 2001, 3000)}},
		{"a stream that closes late", "[]", spans{agent(), tr.Chat("c", "a", 5, 1099)}},
		{"a graph whose work goes on", "[g]", spans{tr.Step("g", "", 0, 40), tr.Step("n", "g", 45, 3000), tr.Step("m", "g", 3900, 5000), tr.Chat("c", "m", 3901, 4990)}},
		{"a graph resumed node by node", "[]", spans{
			tr.Step("g", "", 0, 40), tr.Step("n", "g", 2000, 2100), tr.Tool("t", "n", 2001, 2099), tr.Step("m", "g", 2101, 3000), tr.Chat("c", "m", 2102, 2990),
		}},
		{"a graph resumed twice, under its last node", "[]", spans{
			tr.Step("g", "", 0, 40), tr.Step("n", "g", 1, 39), tr.Step("h", "n", 2000, 2100), tr.Chat("c", "h", 2001, 2099),
			tr.Step("i", "h", 9000, 9500), tr.Agent("b", "i", 9001, 9499),
		}},
		{"a graph resumed under an agent", "[]", spans{agent(), tr.Step("g", "a", 5000, 6000), tr.Chat("c", "g", 5001, 5999)}},
		{"a resumed graph that ends early", "[h]", spans{tr.Step("g", "", 0, 40), tr.Step("h", "g", 2000, 2100), tr.Chat("c", "h", 2001, 2900)}},
		{"work in a tool that outlives", "[]", spans{agent(), tr.Tool("t", "a", 5, 2000), tr.Chat("c", "t", 6, 1900)}},
	},
	"missing_parent": {
		{"once an id", "[c s]", spans{tr.Chat("c", "x", 0, 9), tr.Tool("t", "x", 10, 19), tr.Step("s", "y", 20, 29), tr.Tool("u", "s", 21, 22)}},
		{"a loop", "[c]", spans{tr.Chat("c", "t", 0, 9), tr.Tool("t", "c", 10, 19)}},
		{"its own parent", "[t]", spans{tr.Tool("t", "t", 10, 19)}},
		{"above an agent", "[]", spans{tr.Agent("a", "x", 0, 99), tr.Tool("t", "a", 10, 19)}},
		{"above other spans", "[]", spans{agent(), tr.Other("db", "x", 0, 9)}},
	},
	"orphaned_tool": {
		{"the outermost, under a worker", "[t]", spans{tr.Other("w", "", 0, 99), tr.Tool("t", "w", 1, 90), tr.Tool("u", "t", 2, 9), tr.Chat("c", "t", 10, 19)}},
		{"the application's own call", "[]", spans{server(), tr.Tool("t", "w", 1, 90)}},
		{"a model's call under a server", "[t]", spans{server(), tr.Tool("t", "w", 1, 90).Call(idA)}},
		{"in a request from a traced client", "[]", spans{tr.Other("ui", "", 0, 99), tr.Other("w", "ui", 1, 98).WithKind(ptrace.SpanKindServer), tr.Tool("t", "w", 2, 90)}},
		{"cut off beside a model call", "[]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr2.Chat("d", "x", 1, 5), tr2.Tool("t", "x", 10, 19).Call(idA)}},
		{"under a consumer", "[t]", spans{server().WithKind(ptrace.SpanKindConsumer), tr.Tool("t", "w", 1, 90)}},
		{"a linked worker", "[]", spans{tr.Other("w", "", 0, 99).Link(tr2, "a"), tr.Tool("t", "w", 1, 90)}},
		{"an MCP server", "[]", spans{mcpServer(tr.Tool("t", "", 1, 90)), tr.Tool("u", "t", 2, 9)}},
		{"a loop written by hand", "[]", spans{tr.Other("w", "", 0, 99), tr.Chat("c", "w", 1, 9), tr.Tool("t", "w", 10, 90)}},
		{"cut off while its agent is open", "[t]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr2.Tool("t", "x", 10, 19).Call(idA)}},
		{"cut off after its agent", "[]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr2.Tool("t", "x", 5000, 5009).Call(idA)}},
	},
	"tool_without_agent": {
		{"under a step", "[t]", spans{tr.Step("s", "", 0, 99), tr.Chat("c", "s", 0, 1), tr.Tool("t", "s", 1, 9), tr.Tool("u", "t", 2, 8)}},
		{"the application's own call", "[t]", spans{server(), tr.Tool("t", "w", 1, 90)}},
		{"an orphan", "[]", spans{tr.Tool("t", "", 1, 9)}},
		{"a chain that breaks off", "[]", spans{tr.Tool("t", "x", 1, 9)}},
	},
	"tool_span_missing": {
		{"one of two", "[c]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA, idB), tr.Tool("t", "a", 10, 19).Call(idA), tr.Chat("d", "a", 20, 29)}},
		{"answered without an id", "[]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr.Tool("t", "a", 10, 19), tr.Chat("d", "a", 20, 29)}},
		{"answered in another trace", "[]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr2.Tool("t", "", 10, 19).Call(idA), tr.Chat("d", "a", 20, 29)}},
		{"the run stopped for approval", "[]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA)}},
	},
	"usage_ordering": {
		{"open at an event", "[t]", spans{agent().UsageEvent(10, 1, 1).UsageEvent(30, 1, 1), tr.Tool("t", "a", 20, 30.001)}},
		{"open at the only event", "[t]", spans{agent().UsageEvent(30, 1, 1), tr.Tool("t", "a", 20, 40)}},
		{"before the first", "[t]", spans{agent().UsageEvent(30, 1, 1).UsageEvent(50, 1, 1), tr.Tool("t", "a", 20, 25), tr.Tool("u", "a", 30, 50)}},
		{"the closing total", "[]", spans{agent().UsageEvent(999, 1, 1), tr.Tool("t", "a", 20, 40), tr.Tool("u", "a", 50, 60)}},
		{"an event that names the call", "[]", spans{agent().UsageEvent(30, 1, 1, idA), tr.Tool("t", "a", 20, 40).Call(idA)}},
		{"usage on the calls too", "[]", spans{agent().UsageEvent(30, 1, 1), tr.Chat("c", "a", 1, 9).Usage(1, 1), tr.Tool("t", "a", 20, 40)}},
		{"another process's clock", "[]", spans{agent().UsageEvent(30, 1, 1).UsageEvent(900, 1, 1), tr.Tool("t", "a", 20, 400).WithService("far")}},
	},
	"usage_on_agent_only": {
		{"with a tool", "[a]", spans{agent().Usage(1, 1), tr.Chat("c", "a", 1, 9), tr.Tool("t", "a", 20, 40)}},
		{"without tools", "[]", spans{agent().Usage(1, 1)}},
		{"with events", "[]", spans{agent().Usage(1, 1).UsageEvent(5, 1, 1), tr.Tool("t", "a", 20, 40)}},
	},
	"agent_usage_mismatch": {
		{"too high", "[a]", spans{agent().Usage(30, 3), tr.Chat("c", "a", 1, 9).Usage(10, 1)}},
		{"a call without usage", "[]", spans{agent().Usage(30, 3), tr.Chat("c", "a", 1, 9).Usage(10, 1), tr.Chat("d", "a", 10, 19)}},
		{"the sum of its calls as they were sent", "[]", spans{agent().Usage(10, 1), tr.Chat("c", "a", 1, 9).Usage(10, 1).Cached(500)}},
		{"with the cache beside its own input", "[]", spans{agent().Usage(10, 1).Cached(5), tr.Chat("c", "a", 1, 9).Usage(15, 1)}},
		{"with its cache hit", "[]", spans{agent().Usage(20, 2), tr.Chat("c", "a", 1, 9).Usage(10, 1).Response(idA), tr.Chat("d", "a", 10, 11).Usage(10, 1).Response(idA)}},
		{"without its cache hit", "[]", spans{agent().Usage(10, 1), tr.Chat("c", "a", 1, 9).Usage(10, 1).Response(idA), tr.Chat("d", "a", 10, 11).Usage(10, 1).Response(idA)}},
		{"with its sub-agent", "[]", spans{agent().Usage(30, 3), tr.Chat("c", "a", 1, 9).Usage(10, 1), tr.Agent("b", "a", 10, 19).Usage(20, 2)}},
		{"without its embeddings", "[]", spans{
			agent().Usage(10, 1), tr.Chat("c", "a", 1, 9).Usage(10, 1), tr.Chat("e", "a", 10, 19).Usage(5, 0).Set("gen_ai.operation.name", "embeddings"),
		}},
	},
	"duplicate_model_call": {
		{"two libraries", "[c]", spans{tr.Chat("c", "", 0, 99).Usage(9, 1), tr.Chat("d", "c", 1, 98).Usage(9, 1).WithLibrary("client")}},
		{"one asked for a deployment", "[c]", spans{
			tr.Chat("c", "x", 0, 99).Usage(9, 1).Model("my-deploy").Set("gen_ai.response.model", "gpt-4o-2024-08-06"),
			tr.Chat("d", "x", 1, 98).Usage(9, 1).Model("gpt-4o").WithLibrary("client"),
		}},
		{"without usage, side by side", "[c]", spans{tr.Chat("c", "", 0, 99), tr.Chat("d", "", 2, 97).WithLibrary("client")}},
		{"without usage, nested", "[c]", spans{tr.Chat("c", "", 0, 99), tr.Chat("d", "c", 2, 97).WithLibrary("client")}},
		{"without usage, and with other ends", "[]", spans{tr.Chat("c", "", 0, 99), tr.Chat("d", "", 2, 70).WithLibrary("client")}},
		{"an inference server", "[]", spans{tr.Chat("c", "", 0, 99).Usage(9, 1), tr.Other("d", "c", 1, 98).Usage(9, 1).WithService("vllm")}},
		{"one library", "[]", spans{tr.Chat("c", "", 0, 99).Usage(9, 1), tr.Chat("d", "c", 1, 98).Usage(9, 1)}},
		{"two responses", "[]", spans{tr.Chat("c", "x", 0, 99).Usage(9, 1).Response("1"), tr.Chat("d", "x", 1, 98).Usage(9, 1).Response("2").WithLibrary("client")}},
		{"one response in two processes", "[c]", spans{tr.Chat("c", "", 0, 99).Usage(9, 1).Response(idA), tr2.Chat("d", "", 1, 98).Usage(9, 1).Response(idA).WithService("proxy")}},
	},
	"usage_invalid": {
		{"negative", "[c]", spans{tr.Chat("c", "", 0, 9).Usage(-1, 1)}},
		{"parts above the total", "[c]", spans{tr.Chat("c", "", 0, 9).Usage(5, 3).Total(7)}},
		{"a total above the parts", "[c]", spans{tr.Chat("c", "", 0, 9).Usage(5, 3).Total(20)}},
		{"a total that another record explains", "[]", spans{tr.Chat("c", "", 0, 9).Usage(5, 3).Total(20), tr.Chat("d", "c", 1, 8).Usage(5, 3).Cached(12)}},
		{"an agent's total that its calls explain", "[]", spans{agent().Usage(5, 3).Total(20), tr.Chat("d", "a", 1, 8).Usage(5, 3).Cached(12)}},
		{"only a total", "[]", spans{tr.Chat("c", "", 0, 9).Total(20)}},
		{"reasoning above output", "[]", spans{tr.Chat("c", "", 0, 9).Usage(5, 1).Set("gen_ai.usage.reasoning.output_tokens", 2)}},
		{"all input cached", "[]", spans{tr.Chat("c", "", 0, 9).Usage(5, 1).Set("gen_ai.usage.cache_read.input_tokens", "5")}},
	},
	"usage_missing": {
		{"none or zero", "[c d]", spans{tr.Chat("c", "", 0, 9), tr.Chat("d", "", 10, 19).Usage(0, 0)}},
		{"a failed call", "[]", spans{tr.Chat("c", "", 0, 9).Failed()}},
		{"a wrapper", "[]", spans{tr.Chat("c", "", 0, 9), tr.Chat("d", "c", 1, 8).Usage(1, 1)}},
	},
	"tool_wrong_parent": {
		{"under the old turn", "[t]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr.Chat("d", "a", 10, 19).WithToolCalls(idB), tr.Tool("t", "c", 20, 29).Call(idB)}},
		{"the same without ids", "[t?]", spans{agent(), tr.Chat("c", "a", 1, 9), tr.Chat("d", "a", 10, 19), tr.Tool("t", "c", 20, 29)}},
		{"the same with a link", "[]", spans{agent(), tr.Chat("c", "a", 1, 9), tr.Chat("d", "a", 10, 19).WithToolCalls(idB), tr.Tool("t", "c", 20, 29).Call(idB).Link(tr, "a")}},
		{"queued while the next turn ran", "[]", spans{agent(), tr.Chat("c", "a", 1, 9), tr.Chat("d", "a", 10, 99), tr.Tool("t", "c", 20, 29)}},
		{"after a turn that stopped", "[]", spans{agent(), tr.Chat("c", "a", 1, 9), tr.Chat("d", "a", 10, 19).Finish("stop"), tr.Tool("t", "c", 20, 29)}},
		{"under a wrapper of its issuer", "[]", spans{agent(), tr.Chat("c", "a", 1, 99), tr.Chat("d", "c", 2, 9).Usage(1, 1).WithToolCalls(idA), tr.Tool("t", "c", 20, 29).Call(idA)}},
		{"parallel calls with one weak id", "[]", spans{
			agent(), tr.Chat("c", "a", 1, 19).WithToolCalls("call_0"), tr.Chat("d", "a", 2, 18).WithToolCalls("call_0"),
			tr.Tool("t", "c", 20, 29).Call("call_0"), tr.Tool("u", "d", 20, 29).Call("call_0"),
		}},
		{"two agents with one weak id", "[]", spans{
			agent(), tr.Agent("b", "", 0, 99), tr.Chat("c", "a", 1, 9).WithToolCalls("call_0"), tr.Chat("d", "b", 10, 18).WithToolCalls("call_0"),
			tr.Tool("t", "a", 20, 29).Call("call_0"), tr.Tool("u", "b", 20, 29).Call("call_0"),
		}},
		{"two agents whose ids are the tool's name", "[]", twoAgents("get_current_weather", true, true)},
		{"two agents that have yet to end", "[]", twoAgents("call_0", false, true)},
		{"two agents, one without content", "[]", twoAgents("call_0", true, false)},
		{"a weak id that a cut output may hold", "[]", spans{
			agent(), tr.Chat("c", "a", 1, 9).WithToolCalls("call_0"), tr.Chat("d", "a", 10, 19).Set("gen_ai.output.messages", `[{"parts":[{"type":"tool_call"`),
			tr.Tool("t", "d", 20, 29).Call("call_0"),
		}},
		{"a chain that may lead to its agent", "[]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr.Tool("t", "late", 20, 29).Call(idA)}},
		{"leaked into another open run", "[t]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr2.Agent("b", "", 0, 99), tr2.Tool("t", "b", 20, 29).Call(idA)}},
		{"leaked through a linked consumer", "[t]", spans{
			agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA),
			tr2.Agent("b", "", 0, 99), tr2.Other("q", "b", 10, 50).Link(tr2, "x"), tr2.Tool("t", "q", 20, 29).Call(idA),
		}},
		{"answered by its own run", "[]", spans{
			agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr.Tool("u", "a", 10, 19).Call(idA), tr2.Agent("b", "", 0, 99), tr2.Tool("t", "b", 20, 29).Call(idA),
		}},
		{"answered by its own run in the same trace", "[]", spans{
			agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr.Tool("u", "a", 10, 19).Call(idA), tr.Agent("b", "", 0, 99), tr.Tool("t", "b", 20, 29).Call(idA),
		}},
		{"a retry that leaked", "[t]", spans{
			agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr.Tool("u", "a", 10, 19).Call(idA).Failed(), tr2.Agent("b", "", 0, 99), tr2.Tool("t", "b", 20, 29).Call(idA),
		}},
		{"leaked into a run without ids", "[t]", spans{
			agent(), tr.Chat("c", "a", 1, 9).Usage(7, 1).WithToolCalls(idA), tr2.Agent("b", "", 0, 99), tr2.Chat("d", "b", 1, 9).Usage(8, 1), tr2.Tool("t", "b", 20, 29).Call(idA),
		}},
		{"a run that two libraries put in two traces", "[]", spans{
			agent(), tr.Chat("c", "a", 1, 9).Usage(7, 1).WithToolCalls(idA).WithLibrary("other"), tr2.Agent("b", "", 0, 99), tr2.Chat("d", "b", 1, 9).Usage(7, 1), tr2.Tool("t", "b", 20, 29).Call(idA),
		}},
		{"approved for a later run", "[]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr2.Agent("b", "", 2000, 2099), tr2.Tool("t", "b", 2020, 2029).Call(idA)}},
	},
	"usage_corrected": {
		{"a part above its whole", "[c]", spans{tr.Chat("c", "", 0, 9).Usage(5, 1).Cached(6)}},
		{"either form", "[]", spans{tr.Chat("c", "", 0, 9).Usage(6, 1).Cached(6)}},
		{"proved anywhere in the input", "[c d]", spans{tr.Chat("c", "", 0, 9).Usage(9, 1).Cached(6), tr2.Chat("d", "", 20, 29).Usage(5, 1).Cached(6)}},
		{"proved for others", "[d]", spans{
			tr.Chat("c", "", 0, 9).Usage(9, 1).Cached(6).WithService("far"), tr.Chat("e", "", 10, 19).Usage(9, 2).Cached(6).WithLibrary("other"),
			tr.Chat("f", "", 30, 39).Usage(9, 3).Cached(6).Model("m2"), tr.Chat("g", "", 40, 49).Usage(9, 4).Cached(6).Version("2"),
			tr2.Chat("d", "", 20, 29).Usage(5, 1).Cached(6),
		}},
		{"a total that speaks against the proof", "[d]", spans{tr.Chat("c", "", 0, 9).Usage(9, 1).Cached(6).Total(10), tr2.Chat("d", "", 20, 29).Usage(9, 1).Cached(6).Total(16)}},
		{"a total that the proof doesn't explain", "[d]", spans{tr.Chat("c", "", 0, 9).Usage(9, 1).Cached(6).Total(12), tr2.Chat("d", "", 20, 29).Usage(9, 1).Cached(6).Total(16)}},
		{"totals that leave the cache out too", "[c d]", spans{tr.Chat("c", "", 0, 9).Usage(9, 1).Cached(6).Total(10), tr2.Chat("d", "", 20, 29).Usage(5, 1).Cached(6).Total(6)}},
		{"a span that lacks its input proves nothing", "[d]", spans{tr.Chat("c", "", 0, 9).Usage(9, 1).Cached(6), tr2.Chat("d", "", 20, 29).Usage(0, 1).Cached(6)}},
	},
	"detached_model_call": {
		{"by the total", "[c d]", spans{server(), tr.Agent("a", "w", 0, 99).Usage(30, 3), tr.Chat("c", "w", 0, 9).Usage(10, 1), tr.Chat("d", "w", 10, 99).Usage(20, 2)}},
		{"by the total, with one call in its place", "[d]", spans{server(), tr.Agent("a", "w", 0, 99).Usage(30, 3), tr.Chat("c", "a", 1, 9).Usage(10, 1), tr.Chat("d", "w", 10, 19).Usage(20, 2)}},
		{"by an id", "[c]", spans{server(), tr.Agent("a", "w", 0, 99), tr.Chat("c", "w", 1, 9).WithToolCalls(idA), tr.Tool("t", "a", 10, 19).Call(idA)}},
		{"by an id from another trace", "[a]", spans{agent(), tr2.Chat("c", "", 1, 9).WithToolCalls(idA), tr.Tool("t", "a", 10, 19).Call(idA)}},
		{"after a turn without ids", "[a]", spans{agent(), tr.Chat("d", "a", 1, 9), tr2.Chat("c", "", 11, 19).WithToolCalls(idA), tr.Tool("t", "a", 20, 29).Call(idA)}},
		{"a plan that an agent carries out", "[]", spans{server(), tr.Chat("c", "w", 1, 9).Usage(10, 1).WithToolCalls(idA), tr.Agent("a", "w", 10, 99).Usage(10, 1), tr.Tool("t", "a", 11, 19).Call(idA)}},
		{"another agent's call", "[]", spans{server(), tr.Agent("a", "w", 0, 99).Usage(10, 1), tr.Agent("b", "w", 0, 99), tr.Chat("c", "b", 1, 9).Usage(10, 1)}},
		{"a second record beside the agent", "[]", spans{
			server(), tr.Agent("a", "w", 0, 99), tr.Chat("d", "a", 1, 60), tr.Chat("c", "w", 30, 59).WithToolCalls(idA).WithLibrary("client"), tr.Tool("t", "a", 70, 79).Call(idA),
		}},
		{"a second record in another trace", "[]", spans{agent(), tr.Chat("d", "a", 1, 60), tr2.Chat("c", "", 30, 59).WithToolCalls(idA).WithService("proxy"), tr.Tool("t", "a", 70, 79).Call(idA)}},
		{"a call whose agent may yet come", "[]", spans{agent(), tr2.Chat("c", "open", 1, 9).WithToolCalls(idA), tr.Tool("t", "a", 10, 19).Call(idA)}},
	},
	"detached_agent": {
		{"a fit", "[t?]", delegating(tr2.Agent("b", "", 150, 450))},
		{"a graph", "[t?]", delegating(tr2.Step("b", "", 101, 499), tr2.Chat("c", "b", 102, 498))},
		{"too short", "[]", delegating(tr2.Agent("b", "", 151, 499))},
		{"too long", "[]", delegating(tr2.Agent("b", "", 101, 510))},
		{"in another resource", "[]", delegating(tr2.Agent("b", "", 101, 499).WithService("far"))},
		{"with a parent", "[]", delegating(tr2.Agent("b", "x", 101, 499))},
		{"with a link", "[]", delegating(tr2.Agent("b", "", 101, 499).Link(tr, "t"))},
		{"for a request", "[]", delegating(tr2.Other("r", "", 101, 499).WithKind(ptrace.SpanKindServer), tr2.Agent("b", "r", 102, 498))},
		{"of the tool's own agent", "[]", delegating(tr2.Agent("a", "", 101, 499))},
		{"of that agent, in a workflow", "[]", delegating(tr2.Agent("b", "", 101, 499), tr2.Agent("a", "b", 102, 498))},
		{"one of two runs", "[]", delegating(tr2.Agent("b", "", 101, 499), tr3.Agent("c", "", 102, 498))},
		{"in one of two tools", "[]", delegating(tr2.Agent("b", "", 101, 499), tr.Tool("u", "a", 99, 501))},
		{"in a tool with a child", "[]", delegating(tr2.Agent("b", "", 101, 499), tr.Chat("c", "t", 200, 300))},
		{"of an agent that also runs alone", "[]", delegating(tr2.Agent("b", "", 101, 499), tr3.Agent("b", "", 600, 1100))},
		{"of an agent that is always lost", "[t? u?]", delegating(tr2.Agent("b", "", 101, 499), tr.Tool("u", "a", 590, 910), tr3.Agent("b", "", 600, 900))},
	},
	"model_calls_missing": {
		{"only tools", "[a]", delegating()},
		{"a sub-agent's calls in a tool", "[a]", delegating(tr.Chat("c", "t", 101, 109).Usage(1, 1))},
		{"a call without usage", "[]", delegating(tr.Chat("c", "a", 1, 9))},
		{"usage on the agent", "[]", spans{agent().Usage(1, 1), tr.Tool("t", "a", 20, 40)}},
		{"usage on the agent above", "[]", spans{agent().Usage(1, 1), tr.Agent("b", "a", 1, 99), tr.Tool("t", "b", 20, 40)}},
		{"calls that may lie beneath a missing step", "[]", delegating(tr.Chat("c", "x", 1, 9))},
		{"no tools", "[]", spans{agent()}},
	},
	"tool_not_under_model": {
		{"after Gemini's stop, in a run that went on", "[t]", spans{agent(), tr.Chat("c", "a", 1, 9).Model("gemini-2.5-pro").Finish("STOP"), tr.Tool("t", "a", 20, 29), tr.Chat("d", "a", 30, 39)}},
		{"after Gemini's last answer", "[]", spans{agent(), tr.Chat("c", "a", 1, 9).Model("gemini-2.5-pro").Finish("STOP"), tr.Tool("t", "a", 20, 29)}},
		{"a sibling, and not its layers", "[t]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr.Tool("t", "a", 20, 29).Call(idA), tr.Tool("u", "t", 21, 28).Call(idA)}},
		{"linked", "[]", spans{agent(), tr.Chat("c", "a", 1, 9), tr.Tool("t", "a", 20, 29).Link(tr, "c")}},
		{"after overlapping calls", "[]", spans{agent(), tr.Chat("c", "a", 1, 19), tr.Chat("d", "a", 5, 9), tr.Tool("t", "a", 20, 29)}},
		{"under a parent that may be its issuer", "[]", spans{tr.Chat("c", "a", 1, 9), tr.Tool("t", "open", 20, 29)}},
		{"made up by the framework", "[]", spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr.Tool("t", "a", 20, 29).Call(idB)}},
	},
	"tool_call_loop":   loopExamples,
	"output_truncated": truncationExamples,
	"run_over_budget": {
		{"once", "[d]", spans{agent(), tr.Chat("c", "a", 1, 9).Usage(6e8, 1), tr.Chat("d", "a", 10, 19).Usage(6e8, 1), tr.Chat("e", "a", 20, 29).Usage(6e8, 1)}},
		{"on an agent that alone has usage", "[a]", spans{agent().Usage(1e9, 1)}},
		{"at the limit, with a roll-up", "[]", spans{agent().Usage(9e8, 1e8), tr.Chat("c", "a", 1, 9).Usage(9e8, 1e8)}},
		{"two graphs", "[]", spans{server(), tr.Step("g", "w", 1, 9), tr.Chat("c", "g", 2, 8).Usage(6e8, 1), tr.Step("h", "w", 10, 19), tr.Chat("d", "h", 11, 18).Usage(7e8, 1)}},
	},
}

func TestRules(t *testing.T) {
	for _, r := range builtin.All() {
		require.NotEmpty(t, examples[r.ID], "%s needs examples", r.ID)
		for _, e := range examples[r.ID] {
			t.Run(r.ID+"/"+e.name, func(t *testing.T) { assert.Equal(t, e.expected, fmt.Sprint(listSubjects(t, r.ID, e.spans))) })
		}
	}
}

func TestAdviceFitsTheCause(t *testing.T) {
	call := func(trace tracetest.Trace, name string, start float64) tracetest.Span {
		return trace.Chat(name, "", start, start+9).Usage(9, 1).Response(idB)
	}
	for name, test := range map[string]struct {
		rule, fix string
		level     rule.Level
		spans     spans
	}{
		"a cache hit":                  {"duplicate_model_call", "Nothing is wrong", rule.Info, spans{call(tr, "c", 0), call(tr, "d", 20)}},
		"a cache hit in another trace": {"duplicate_model_call", "Nothing is wrong", rule.Info, spans{call(tr, "c", 0), call(tr2, "d", 20)}},
		"two callbacks":                {"duplicate_model_call", "Turn off", rule.Warning, spans{call(tr, "c", 0), call(tr, "d", 1)}},
		"a gateway":                    {"duplicate_model_call", "its gateway", rule.Warning, spans{call(tr, "c", 0), call(tr2, "d", 1).WithService("proxy").WithLibrary("proxy")}},
		"a response in parts":          {"duplicate_model_call", "one span for each response", rule.Warning, spans{call(tr, "c", 0), call(tr, "d", 20).Usage(9, 50)}},
		"an orphan of no run":          {"orphaned_tool", "Wrap the loop", rule.Violation, spans{call(tr, "c", 0).WithToolCalls(idA), tr2.Tool("t", "", 20, 29).Call(idA)}},
		"an orphan of an agent":        {"orphaned_tool", "Propagate the trace context", rule.Violation, spans{agent(), tr.Chat("c", "a", 1, 9).WithToolCalls(idA), tr2.Tool("t", "", 20, 29).Call(idA)}},
	} {
		t.Run(name, func(t *testing.T) {
			var fixes []string
			for result := range loadBatch(t, tracetest.Request(test.spans...)).Decide() {
				for _, f := range result.Findings {
					if _, fix := f.Explain(); f.Rule.ID == test.rule {
						fixes = append(fixes, fix)
						assert.Equal(t, test.level, f.Level)
					}
				}
			}
			require.Len(t, fixes, 1)
			assert.Contains(t, fixes[0], test.fix)
		})
	}
}
