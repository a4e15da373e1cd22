package processor_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor/processortest"

	"github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// maxFindingDelay is twice the default decision_wait.
const maxFindingDelay = time.Minute

// wrapInSteps puts each span beneath a step of its own, as a graph does.
func wrapInSteps(spans []tracetest.Span) (wrapped []tracetest.Span) {
	for _, span := range spans {
		step := tr.Step("s"+tracetest.Name(span.SpanID()), tracetest.Name(span.ParentSpanID()), 0, 0)
		step.SetStartTimestamp(span.StartTimestamp())
		step.SetEndTimestamp(span.EndTimestamp())
		span.SetParentSpanID(step.SpanID())
		wrapped = append(wrapped, span, step)
	}
	return wrapped
}

// newPagingRun returns turns of four seconds like those of a loop, but with other arguments in each.
func newPagingRun(turnCount int, start float64) []tracetest.Span {
	spans := tr.Loop("p", "agent", turnCount, start, 4*second)
	for i := 1; i < len(spans); i += 2 {
		spans[i].Content("list", fmt.Sprintf(`{"page":%d}`, i), "ok")
	}
	return spans
}

// sendAndTimeFindings sends each span at its end. It returns, for each finding of rule, how long after the span in proofs at its index it was counted.
func sendAndTimeFindings(send func(ptrace.Traces), countFindings func() int, spans []tracetest.Span, proofs ...string) (delays []time.Duration) {
	var proofTimes []time.Time
	for _, span := range spans {
		advanceClock(time.Until(span.EndTimestamp().AsTime()))
		if countFindings() > len(delays) && len(proofTimes) > len(delays) {
			delays = append(delays, time.Since(proofTimes[len(delays)]))
		}
		if slices.Contains(proofs, tracetest.Name(span.SpanID())) {
			proofTimes = append(proofTimes, time.Now())
		}
		send(tracetest.Request(span))
	}
	return delays
}

func TestRunawaysAreReportedPromptly(t *testing.T) {
	const turn = 4 * second
	newLoops := func() []tracetest.Span {
		return slices.Concat(tr.Loop("a", "agent", 30, 0, turn), newPagingRun(200, 30*turn), tr.Loop("b", "agent", 40, 230*turn, turn))
	}
	for name, test := range map[string]struct {
		yaml, rule string
		spans      []tracetest.Span
		proofs     []string
	}{
		"two loops":              {"", "tool_call_loop", newLoops(), []string{"at10", "bt10"}},
		"two loops in a graph":   {"", "tool_call_loop", wrapInSteps(newLoops()), []string{"at10", "bt10"}},
		"strict":                 {"profile: strict", "tool_call_loop", newLoops(), []string{"at10", "bt10"}},
		"no held spans":          {"hold: none", "tool_call_loop", newLoops(), []string{"at10", "bt10"}},
		"only GenAI spans":       {"hold: gen_ai", "tool_call_loop", newLoops(), []string{"at10", "bt10"}},
		"a limit in an override": {"overrides: [{match: {service.name: shop}, budget: {repeated_tool_calls: 31}}]", "tool_call_loop", append(newLoops(), tr.Loop("c", "agent", 9, 270*turn, turn)...), []string{"bt31"}},
		"a budget":               {"budget: {tool_calls: 10}", "run_over_budget", newPagingRun(100, 0), []string{"pt11"}},
		"a budget, late":         {"budget: {tokens: 22000}", "run_over_budget", newPagingRun(250, 0), []string{"pc201"}},
	} {
		runAtSpanTime(t, name, func(t *testing.T) {
			r := startProcessor(t, test.yaml)
			countFindings := func() int { return r.sumMetric("findings", "rule="+test.rule) }
			delays := sendAndTimeFindings(func(request ptrace.Traces) { r.sendAll(request) }, countFindings, test.spans, test.proofs...)
			require.Len(t, delays, len(test.proofs))
			assert.LessOrEqual(t, slices.Max(delays), maxFindingDelay)
			assert.Equal(t, len(test.proofs), r.logs.FilterMessage("Example of "+test.rule).Len())

			r.sendAtEndTimes(tr.Agent("agent", "", 0, 280*turn))
			advanceClock(pastRunTimeout)
			assert.Equal(t, len(test.proofs), countFindings())
			assert.Equal(t, len(test.proofs), r.sumMetric("releases", "cause=runaway"))
			assert.Zero(t, r.sumMetric("runs", "verdict=incomplete"))
			for _, proof := range test.proofs {
				assert.Equal(t, test.yaml != "hold: none", slices.Contains(r.listFindings(), "warning "+test.rule+" "+proof), proof)
			}
		})
	}
}

func TestALoopIsInTheRecordsPromptly(t *testing.T) {
	for _, hold := range []string{"all", "none"} {
		runAtSpanTime(t, hold, func(t *testing.T) {
			factory, sink := genaivalidatorprocessor.NewFactory(), new(consumertest.LogsSink)
			r := newTestProcessor(t, factory, "records: {runs: false}, hold: "+hold)
			set := processortest.NewNopSettings(factory.Type())
			set.ID = component.NewID(factory.Type())
			logs, err := factory.CreateLogs(t.Context(), set, factory.CreateDefaultConfig(), sink)
			require.NoError(t, err)
			require.NoError(t, r.Start(t.Context(), r))
			require.NoError(t, logs.Start(t.Context(), r))

			delays := sendAndTimeFindings(func(request ptrace.Traces) { r.sendAll(request) }, sink.LogRecordCount, tr.Loop("", "agent", 40, 0, 4*second), "t10")
			r.sendAtEndTimes(tr.Agent("agent", "", 0, 161*second))
			advanceClock(pastRunTimeout)
			r.stop()
			require.NoError(t, logs.Shutdown(t.Context()))

			require.Len(t, delays, 1)
			assert.LessOrEqual(t, delays[0], maxFindingDelay)
			require.Equal(t, 1, sink.LogRecordCount())
			record := sink.AllLogs()[0].ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().At(0)
			assert.Equal(t, tracetest.SpanID("t10"), record.SpanID())
			assert.Contains(t, record.Body().Str(), `Tool "search" was called`)
			assert.NotContains(t, fmt.Sprint(record.Attributes().AsRaw()), tracetest.Secret)
		})
	}
}

func TestALoopIsReportedOnceByReplicas(t *testing.T) {
	runAtSpanTime(t, "with a restart before and after the proof", func(t *testing.T) {
		c := startCluster(t, "", 3)
		countFindings := func() int { return c.collectCounts()["findings warning tool_call_loop shop"] }
		spans := tr.Loop("", "agent", 60, 0, 4*second)
		sendAndTimeFindings(func(request ptrace.Traces) { c.route(0, request) }, countFindings, spans[:12])
		c.restartAll()
		delays := sendAndTimeFindings(func(request ptrace.Traces) { c.route(1, request) }, countFindings, spans[12:60], "t10")
		require.Len(t, delays, 1)
		assert.LessOrEqual(t, delays[0], maxFindingDelay)
		c.restartAll()
		sendAndTimeFindings(func(request ptrace.Traces) { c.route(2, request) }, countFindings, append(spans[60:], tr.Agent("agent", "", 0, 241*second)))
		advanceClock(pastRunTimeout)
		assert.Equal(t, 1, countFindings())
	})
}

func TestChecksDoNotReleaseOtherRuns(t *testing.T) {
	for yaml, spans := range map[string][]tracetest.Span{
		"budget: {tool_calls: 100}":                      newPagingRun(60, 0),
		"exempt: [{rule: tool_call_loop, tool: search}]": tr.Loop("", "agent", 60, 0, 4*second),
		"rules: {tool_call_loop: {level: off}}":          tr.Loop("", "agent", 60, 0, 4*second),
		"budget: {repeated_tool_calls: 0}":               tr.Loop("", "agent", 60, 0, 4*second),
	} {
		runAtSpanTime(t, yaml, func(t *testing.T) {
			r := exportAndCompare(t, yaml, append(spans, tr.Agent("agent", "", 0, 241*second))...)
			assert.Empty(t, r.listFindings())
			assert.Equal(t, 1, r.sumMetric("releases"))
		})
	}
}

func TestLoopsAgreeWithCheckInAnyOrder(t *testing.T) {
	const yaml = "budget: {repeated_tool_calls: 4}"
	loopCount := 0
	forEachSeed(t, 60, func(t *testing.T, random *rand.Rand) {
		spans := []tracetest.Span{tr.Agent("top", "", 0, 9000)}
		for i, parent := range []string{"top", "top", "one", "two", "top"} {
			start := float64(1000 * (i + 1))
			turns := tr.Loop(fmt.Sprint(i), parent, random.IntN(9), start, 100)
			for j := 1; j < len(turns); j += 2 {
				turns[j].Set("gen_ai.tool.name", fmt.Sprint("tool", random.IntN(2)))
			}
			if random.IntN(2) == 0 {
				turns = wrapInSteps(turns)
			}
			if parent != "top" {
				turns = append(turns, tr.Agent(parent, "top", start, start+950))
			}
			spans = append(spans, turns...)
		}
		random.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
		r := startProcessor(t, yaml)
		for part := range slices.Chunk(spans, 1+random.IntN(8)) {
			r.sendAndWait(part...)
		}
		advanceClock(pastRunTimeout)
		expected := evaluateWithConfig(t, yaml, tracetest.Request(spans...))["findings warning tool_call_loop shop"]
		assert.Equal(t, expected, r.sumMetric("findings", "rule=tool_call_loop"))
		loopCount += expected
	})
	assert.Positive(t, loopCount)
}

func TestWarningsDoNotSuppressTheExamplesOfViolations(t *testing.T) {
	runWithFakeClock(t, "with more services than the log has lines for", func(t *testing.T) {
		r := startProcessor(t, "rules: {output_truncated: {level: warning}}")
		for trace := range tracetest.Trace(1100) {
			r.send((trace+10).Chat("chat", "", 0, 9).Usage(9, 9).Finish("length").WithService(fmt.Sprint("service", trace)))
		}
		advanceClock(11 * time.Second)
		r.sendAndWait(tr.Agent("agent", "", 0, 100), tr.Tool("tool", "agent", 20, 900))
		assert.Equal(t, 1000, r.logs.FilterMessage("Example of output_truncated").Len())
		assert.Equal(t, 1, r.logs.FilterMessage("Example of tool_outlives_agent").Len())
	})
}
