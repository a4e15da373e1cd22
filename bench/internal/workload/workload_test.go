package workload

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor/processortest"

	"github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

func generate(t *testing.T, w Workload, spans int) (requests []ptrace.Traces) {
	for request, err := range w.Requests(spans) {
		require.NoError(t, err)
		requests = append(requests, request)
	}
	return requests
}

func countSpans(requests []ptrace.Traces) (spans int) {
	for _, request := range requests {
		spans += request.SpanCount()
	}
	return spans
}

// runValidator returns the validator's output. It consumes requests.
func runValidator(t *testing.T, requests []ptrace.Traces) []ptrace.Traces {
	factory, sink := genaivalidatorprocessor.NewFactory(), new(consumertest.TracesSink)
	synctest.Test(t, func(t *testing.T) {
		validator, err := factory.CreateTraces(t.Context(), processortest.NewNopSettings(factory.Type()), factory.CreateDefaultConfig(), sink)
		require.NoError(t, err)
		require.NoError(t, validator.Start(t.Context(), componenttest.NewNopHost()))
		for _, request := range requests {
			require.NoError(t, validator.ConsumeTraces(t.Context(), request))
		}
		time.Sleep(time.Minute)
		require.NoError(t, validator.Shutdown(t.Context()))
	})
	require.NotZero(t, sink.SpanCount())
	return sink.AllTraces()
}

func TestTraceAndRequestSizes(t *testing.T) {
	for _, c := range []struct {
		Workload
		spans, traceSpans, requestSpans int
	}{
		{Plain, 16_000, 8, 128},
		{Prompts, 8000, 8, 128},
		{Mixed, 16_000, 8, 128},
		{Single, 8000, 8, 1},
		{Long, 20_000, 10_000, 128},
	} {
		t.Run(c.Name, func(t *testing.T) {
			requests := generate(t, c.Workload, c.spans)
			assert.Equal(t, c.spans, countSpans(requests))
			assert.Equal(t, c.requestSpans, requests[0].SpanCount())
			sizes, parts := map[pcommon.TraceID]int{}, 0
			for _, request := range requests {
				parts += len(corpus.TraceIDs(request))
				for span := range corpus.Spans(request) {
					sizes[span.TraceID()]++
				}
			}
			for _, size := range sizes {
				require.Equal(t, c.traceSpans, size)
			}
			assert.Greater(t, parts, 3*len(sizes), "a trace comes in several requests")
			assert.Greater(t, len(corpus.TraceIDs(requests[:2]...)), 1, "traces are interleaved")
		})
	}
}

func TestWholeWorkloadsHaveEachTraceInOneRequest(t *testing.T) {
	for _, w := range []Workload{WholePlain, WholePrompts} {
		for _, request := range generate(t, w, 5120) {
			assert.Equal(t, 512, request.SpanCount())
			assert.Len(t, corpus.TraceIDs(request), 512/8)
			assert.Equal(t, 1, request.ResourceSpans().At(0).Resource().Attributes().Len())
		}
	}
}

func TestConversationRepeatsLongPrompts(t *testing.T) {
	previousByTrace := map[pcommon.TraceID]string{}
	var callCount, promptBytes int
	for span := range corpus.Spans(generate(t, Conversation, 1200)...) {
		if prompt, found := span.Attributes().Get("gen_ai.input.messages"); found {
			require.True(t, strings.HasPrefix(prompt.Str(), previousByTrace[span.TraceID()]))
			previousByTrace[span.TraceID()] = strings.TrimSuffix(prompt.Str(), "]")
			callCount++
			promptBytes += len(prompt.Str())
		}
	}
	assert.InEpsilon(t, 100_000, promptBytes/callCount, 0.15)
}

func TestMappedIsPlainUnderItsMappings(t *testing.T) {
	plainByID := map[pcommon.SpanID]ptrace.Span{}
	for span := range corpus.Spans(generate(t, Plain, 800)...) {
		plainByID[span.SpanID()] = span
	}
	for span := range corpus.Spans(generate(t, Mapped, 800)...) {
		attributes := map[string]any{}
		for key, value := range span.Attributes().All() {
			require.NotContains(t, slices.Collect(maps.Values(TargetByKey)), key)
			attributes[cmp.Or(TargetByKey[key], key)] = value.AsRaw()
			if key == kindKey {
				attributes[TargetByKey[key]] = OperationByKind[value.Str()]
			}
		}
		require.Equal(t, plainByID[span.SpanID()].Attributes().AsRaw(), attributes)
	}
}

func TestLoggedWorkloadsHaveCallIDsOnlyInLogs(t *testing.T) {
	const runCount = 100
	for _, w := range []Workload{Logged, LoggedPrompts} {
		var reader genai.Reader
		callCount := 0
		for _, request := range generate(t, w, runCount*8) {
			for _, logged := range reader.ReadLogs(w.ExtractLogs(request)) {
				callCount += len(logged.Calls)
			}
			for span := range corpus.Spans(request) {
				require.Empty(t, reader.Read(span).Issued)
			}
		}
		assert.Equal(t, runCount*runTurns, callCount, w.Name)
	}
}

func TestIDsAreUnique(t *testing.T) {
	for _, w := range []Workload{Plain, Prompts, Mixed, Single, Long, Faulty} {
		t.Run(w.Name, func(t *testing.T) {
			seen := map[string]bool{}
			requests := generate(t, w, 8000)
			for span := range corpus.Spans(requests...) {
				for _, id := range append(listTextIDs(span), span.SpanID().String()) {
					require.False(t, seen[id], id)
					seen[id] = true
				}
			}
			assert.Greater(t, len(seen), countSpans(requests), "there are call and response ids")
		})
	}
}

// listTextIDs leaves out short ones, such as counters, and placeholders, which recur in real traffic too.
func listTextIDs(span ptrace.Span) (ids []string) {
	for _, key := range []string{"gen_ai.tool.call.id", "gen_ai.response.id"} {
		if id, ok := span.Attributes().Get(key); ok && len(id.Str()) >= textIDBytes && id.Str() != "<not specified>" {
			ids = append(ids, id.Str())
		}
	}
	return ids
}

func TestHealthyRunsAreClean(t *testing.T) {
	for _, c := range []struct {
		Workload
		spans, runs int
	}{{Plain, 2000, 250}, {Prompts, 2000, 250}, {Single, 2000, 250}, {Long, 10_000, 1}, {Mixed, 40_000, 250}} {
		t.Run(c.Name, func(t *testing.T) {
			verdicts := map[string]int{}
			for span := range corpus.Spans(runValidator(t, generate(t, c.Workload, c.spans))...) {
				require.Contains(t, []string{"", "info"}, corpus.Value(span.Attributes(), "level").Str())
				verdicts[corpus.Value(span.Attributes(), "verdict").Str()]++
			}
			assert.InDelta(t, c.runs, verdicts["clean"], float64(c.runs/5))
			assert.Zero(t, verdicts["faulty"]+verdicts["incomplete"])
		})
	}
}

func TestEveryFaultyTraceIsFaulty(t *testing.T) {
	output := runValidator(t, generate(t, Faulty, 2000))
	withoutFaultyVerdict := corpus.TraceIDs(output...)
	for span := range corpus.Spans(output...) {
		if corpus.Value(span.Attributes(), "verdict").Str() == "faulty" {
			delete(withoutFaultyVerdict, span.TraceID())
		}
	}
	assert.Empty(t, withoutFaultyVerdict)
	violated := map[string]bool{}
	for _, finding := range corpus.Read(output, nil).Findings {
		if finding.Level == "violation" {
			violated[finding.Rule] = true
		}
	}
	assert.Equal(t, map[string]bool{"tool_outlives_agent": true, "tool_wrong_parent": true, "orphaned_tool": true}, violated)
}

func TestTextPoolIsHardToCompress(t *testing.T) {
	text := []byte(textPool()[:1<<20])
	assert.Less(t, len(text), 2*len(s2.Encode(nil, text)))
}

func TestCorpusIterationsShareNoID(t *testing.T) {
	first := generate(t, Corpus, 1)
	both := generate(t, Corpus, countSpans(first)+1)
	require.Len(t, both, 2*len(first))
	ids := func(requests []ptrace.Traces) int {
		seen := map[string]bool{}
		for span := range corpus.Spans(requests...) {
			for _, id := range append(listTextIDs(span), span.SpanID().String(), span.TraceID().String()) {
				seen[id] = true
			}
		}
		return len(seen)
	}
	assert.Equal(t, 2*ids(first), ids(both))
}

func TestCorpusReplayKeepsFindingsAndTokens(t *testing.T) {
	var requests []ptrace.Traces
	for _, c := range corpus.Cases(t, "*") {
		requests = append(requests, c.Requests(t)...)
	}
	expected := corpus.Read(runValidator(t, requests), nil)
	actual := corpus.Read(runValidator(t, generate(t, Corpus, 1)), nil)
	byRule := func(result corpus.Result) map[string]int {
		counts := map[string]int{}
		for _, finding := range result.Findings {
			counts[finding.Rule+" "+finding.Level]++
		}
		return counts
	}
	assert.Equal(t, byRule(expected), byRule(actual))
	assert.Equal(t, expected.Tokens.Input, actual.Tokens.Input)
}
