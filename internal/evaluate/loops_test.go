package evaluate

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// repeatTurns returns the spans of count turns, which start 20 ms apart.
func repeatTurns(count int, makeTurn func(suffix string, start float64) spans) (all spans) {
	for turn := 1; turn <= count; turn++ {
		all = append(all, makeTurn(fmt.Sprint(turn), float64(20*turn))...)
	}
	return all
}

func makeSearch(name, parent string, start float64) tracetest.Span {
	return tr.Tool(name, parent, start+5, start+9).Content("search", `{"query":"a"}`, "no match")
}

var loopExamples = []example{
	{"once", "[t10]", append(tr.Loop("", "a", 40, 0, 20), agent())},
	{"below the limit", "[]", append(tr.Loop("", "a", 9, 0, 20), agent())},
	{"two tools", "[t10 xt10]", slices.Concat(tr.Loop("", "a", 12, 0, 20), tr.Loop("x", "a", 12, 300, 20), spans{agent()})},
	{"two series of one tool", "[t10]", append(repeatTurns(12, func(i string, start float64) spans {
		return spans{makeSearch("t"+i, "a", start), makeSearch("u"+i, "a", start+5).Content("search", `{"query":"b"}`, "no match")}
	}), agent())},
	{"without its agent", "[t10]", tr.Loop("", "a", 12, 0, 20)},
	{"paging", "[]", append(repeatTurns(12, func(i string, start float64) spans {
		return spans{makeSearch("t"+i, "a", start).Content("search", `{"page":`+i+`}`, "no match")}
	}), agent())},
	{"polling", "[]", append(repeatTurns(12, func(i string, start float64) spans {
		return spans{makeSearch("t"+i, "a", start).Content("search", `{"job":1}`, i+"% done")}
	}), agent())},
	{"retries of one call", "[]", append(repeatTurns(12, func(i string, start float64) spans {
		return spans{makeSearch("t"+i, "a", start).Call(idA).Failed()}
	}), agent())},
	{"copies", "[]", slices.Concat(tr.Loop("", "a", 9, 0, 20), tr.Loop("", "a", 9, 0, 20), spans{agent()})},
	{"nested and adjacent spans of one execution", "[]", append(repeatTurns(9, func(i string, start float64) spans {
		return spans{makeSearch("t"+i, "a", start), mcpServer(makeSearch("u"+i, "t"+i, start)), makeSearch("v"+i, "a", start).WithLibrary("second")}
	}), agent())},
	{"content on the inner span", "[u10]", append(repeatTurns(10, func(i string, start float64) spans {
		return spans{tr.Tool("t"+i, "a", start, start+10), mcpServer(makeSearch("u"+i, "t"+i, start))}
	}), agent())},
	{"sub-agents", "[]", append(repeatTurns(12, func(i string, start float64) spans {
		return spans{tr.Agent("b"+i, "a", start, start+10), makeSearch("t"+i, "b"+i, start)}
	}), agent())},
	{"a helper of other tools", "[]", append(repeatTurns(12, func(i string, start float64) spans {
		return spans{tr.Tool("u"+i, "a", start, start+10), makeSearch("t"+i, "u"+i, start)}
	}), agent())},
	{"the nodes of a graph that has not arrived", "[t10]", repeatTurns(12, func(i string, start float64) spans {
		return spans{tr.Step("s"+i, "graph", start, start+10), makeSearch("t"+i, "s"+i, start)}
	})},
	{"the graphs of a batch job that has not arrived", "[]", repeatTurns(12, func(i string, start float64) spans {
		return spans{tr.Step("s"+i, "job", start, start+19), makeSearch("t"+i, "s"+i, start), tr.Chat("c"+i, "s"+i, start+10, start+15).Finish("stop")}
	})},
}

var truncationExamples = []example{
	{"at the limit", "[c]", spans{agent(), tr.Chat("c", "a", 1, 9).Usage(9, 99).Finish("length"), tr.Chat("d", "a", 11, 19).Usage(9, 1).Finish("stop")}},
	{"two records of a call", "[d]", spans{
		agent(), tr.Chat("c", "a", 1, 9).Usage(9, 99).Finish("length"), tr.Chat("d", "c", 2, 8).Usage(9, 99).Finish("max_tokens").WithLibrary("inner"),
	}},
	{"an agent that repeats the reason", "[]", spans{agent().Finish("length")}},
}

func TestALoopHasItsCountAndItsTokens(t *testing.T) {
	trace := append(tr.Loop("", "a", 12, 0, 20), agent(), tr.Chat("end", "a", 900, 909).Usage(5000, 1),
		tr.Agent("sub", "t3", 51, 57), tr.Chat("inner", "sub", 52, 56).Usage(7, 0))
	for result := range loadBatch(t, tracetest.Request(trace...)).Decide() {
		i := slices.IndexFunc(result.Findings, func(f Finding) bool { return f.Rule.ID == rule.ToolCallLoop })
		require.GreaterOrEqual(t, i, 0)
		message, _ := result.Findings[i].Explain()
		assert.Equal(t, `Tool "search" was called 12 times with equal arguments and an equal result. Its run has spent 1217 tokens since the first repeat.`, message)

		assert.Equal(t, genai.Usage{1107, 110}, result.MeasureLoops().Counted)
	}
}

func TestALoopIsReportedOnceAcrossCompactions(t *testing.T) {
	for _, turnsPerRelease := range []int{1, 3, 11} {
		ev := New(getDefaultSettings(t), nil)
		var log []byte
		var loops []string
		for part := range slices.Chunk(append(tr.Loop("", "a", 33, 0, 20), agent()), 2*turnsPerRelease) {
			var r *Result
			r, log = releaseSpans(ev, log, part...)
			for _, f := range r.Findings {
				if f.Rule.ID == rule.ToolCallLoop {
					loops = append(loops, tracetest.Name(f.Span))
					assert.Equal(t, 110*(f.Number("tool_calls")-1), f.Number("tokens"))
				}
			}
			log, _ = ev.CompactState(TraceKey{}, string(log))
		}
		assert.Equal(t, []string{"t10"}, loops, "%d turns per release", turnsPerRelease)
	}
}

// The cases of a framework call the same tools with the same arguments, under other call ids.
func TestRecordedToolCallsOfEachFrameworkCanBeCompared(t *testing.T) {
	for _, framework := range []string{
		"cli-gemini-logs", "go-genkit", "js-anthropic-native", "js-claude-agent-sdk-openinference", "js-genkit", "js-google-adk", "js-laminar",
		"js-langchain-openinference", "js-langfuse-openai", "js-langsmith", "js-langwatch", "js-livekit", "js-mcp", "js-openai-agents", "js-tanstack-ai",
		"js-traceloop-openai", "js-vercel-ai-v5", "js-vercel-ai-v7", "js-voltagent", "py-google-adk", "py-langgraph-openinference", "py-langgraph-openllmetry",
		"py-llamaindex-openinference", "py-openai-agents-otel-v2", "py-pydantic-ai", "py-strands",
	} {
		var reader genai.Reader
		counts, maxCount := map[uint32]int{}, 0
		for _, c := range corpus.Cases(t, framework) {
			for span := range corpus.Spans(c.Requests(t)...) {
				span.SetTraceID(tr.ID())
				if hash := reader.Read(span).ContentHash; hash != 0 {
					counts[hash]++
					maxCount = max(maxCount, counts[hash])
				}
			}
		}
		assert.Greater(t, maxCount, 1, "%s has the hashes %v", framework, counts)
	}
}
