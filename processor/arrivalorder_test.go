package processor_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// maxRequestDelay is below the default late_span_window, so that no trace state expires before a delayed request.
const maxRequestDelay = 10 * time.Minute

// deferredNotesConfig raises the three rules that are reported at once at info, and at the timeout above that.
const deferredNotesConfig = "rules: {usage_on_agent_only: {level: warning}, model_calls_missing: {level: warning}, tool_not_under_model: {level: warning}}"

// generateDelayedTraffic returns the exports of runCount runs, sorted by arrival time. The spans of
// a run are divided among several exporters, and about one request in three is delayed.
func generateDelayedTraffic(random *rand.Rand, runCount int, generate func(tracetest.Trace) tracetest.Run) (tf traffic) {
	spansByExporter := make([][]tracetest.Span, 1+random.IntN(6))
	for trace := range tracetest.Trace(runCount) {
		spans := generate(trace + 1).Spans
		tracetest.DistributeAcrossServices(random, spans)
		tracetest.RescaleTimes(random, spans, time.Duration(random.Int64N(int64(time.Minute))), time.Minute)
		for _, span := range spans {
			exporter := random.IntN(len(spansByExporter))
			spansByExporter[exporter] = append(spansByExporter[exporter], span)
		}
	}
	for _, spans := range spansByExporter {
		tf.exports = append(tf.exports, tracetest.Exports(random, spans)...)
	}
	for i := range tf.exports {
		if random.IntN(3) == 0 {
			tf.exports[i].At = tf.exports[i].At.Add(time.Duration(random.Int64N(int64(maxRequestDelay))))
		}
	}
	slices.SortStableFunc(tf.exports, func(a, b tracetest.Export) int { return a.At.Compare(b.At) })
	for _, export := range tf.exports {
		tf.requests = append(tf.requests, export.Request)
	}
	return tf
}

// getAttributeText returns "" if span has no attribute with key.
func getAttributeText(span ptrace.Span, key string) string {
	if value, found := span.Attributes().Get(key); found {
		return value.AsString()
	}
	return ""
}

func removeSpans(request ptrace.Traces, matches func(ptrace.Span) bool) {
	for _, resource := range request.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			scope.Spans().RemoveIf(matches)
		}
	}
}

// A checkOracle has the counts that the command check gives for a set of requests.
type checkOracle struct{ expected seriesCounts }

func newCheckOracle(tb testing.TB, yaml string, requests ...ptrace.Traces) checkOracle {
	return checkOracle{evaluateWithConfig(tb, yaml, requests...)}
}

// assertWithinTotal fails if processors have counted more tokens than check, in
// their metrics or on the spans that they have forwarded. It may be called at any time.
func (o checkOracle) assertWithinTotal(tb testing.TB, processors ...*testProcessor) {
	counts, onSpans := collectCounts(processors...), corpus.Read(collectOutput(processors), nil).Tokens
	for series, onSpans := range map[string]int64{"tokens_counted input": onSpans.Input, "tokens_counted output": onSpans.Output} {
		assert.LessOrEqual(tb, counts[series], o.expected[series], series)
		assert.LessOrEqual(tb, int(onSpans), o.expected[series], "%s, summed over spans", series)
	}
}

// assertEqual fails unless the metrics of processors have the tokens, runs and findings of check.
// Every trace must have timed out.
func (o checkOracle) assertEqual(tb testing.TB, processors ...*testProcessor) {
	o.assertWithinTotal(tb, processors...)
	assert.Equal(tb, selectOrderIndependent(o.expected), selectOrderIndependent(collectCounts(processors...)))
	omitted := []string{"findings info usage_on_agent_only", "findings info model_calls_missing", "findings info tool_not_under_model"}
	// At info these are written on their spans at once, so a late span can refute some. With deferredNotesConfig they are exact too.
	for series, count := range o.expected.selectPrefixes(omitted...) {
		assert.GreaterOrEqual(tb, collectCounts(processors...)[series], count, series)
	}
	if len(processors) > 1 && slices.ContainsFunc(processors, hasTraceWithoutGenAI) {
		// A restart loses such spans, which then look like parents that were never sent.
		omitted = append(omitted, "findings info missing_parent")
	}
	assert.Equal(tb, o.expected.selectPrefixes("findings info").excludePrefixes(omitted...), collectCounts(processors...).selectPrefixes("findings info").excludePrefixes(omitted...))
}

// hasTraceWithoutGenAI reports whether r has forwarded spans of a trace, and none of them has a GenAI operation.
func hasTraceWithoutGenAI(r *testProcessor) bool {
	hasGenAI := map[pcommon.TraceID]bool{}
	for span := range corpus.Spans(r.output()...) {
		hasGenAI[span.TraceID()] = hasGenAI[span.TraceID()] || getAttributeText(span, "gen_ai.operation.name") != ""
	}
	return slices.Contains(slices.Collect(maps.Values(hasGenAI)), false)
}

// selectOrderIndependent omits the findings at the level info. They are written on a span
// when it is released, and describe the spans that have arrived by then.
func selectOrderIndependent(counts seriesCounts) seriesCounts {
	// This finding is on the span that proves it first, whichever service it is from.
	const overBudget = "findings warning run_over_budget"
	selected := counts.normalizeOrder().excludePrefixes("findings info", overBudget)
	for _, count := range counts.selectPrefixes(overBudget) {
		selected.add(count, overBudget)
	}
	return selected
}

func TestDelayedRequestsAgreeWithCheck(t *testing.T) {
	for name, test := range map[string]struct {
		yaml         string
		restartOneIn int
		seedCount    uint64
	}{
		"in one process":      {seedCount: 350},
		"across restarts":     {yaml: "storage: store", restartOneIn: 6, seedCount: 150},
		"holding only GenAI":  {yaml: "hold: gen_ai", seedCount: 150},
		"with deferred notes": {yaml: deferredNotesConfig, seedCount: 150},
		"with a budget":       {yaml: "budget: {tokens: 12000}", seedCount: 150},
	} {
		t.Run(name, func(t *testing.T) {
			forEachSeed(t, test.seedCount, func(t *testing.T, random *rand.Rand) {
				tf := generateDelayedTraffic(random, 1, func(trace tracetest.Trace) tracetest.Run {
					return tracetest.Generate(random, trace, random.IntN(3) == 0)
				})
				newCheckOracle(t, test.yaml, tf.requests...).assertEqual(t, tf.replay(t, random, test.yaml, test.restartOneIn)...)
			})
		})
	}
}

// lateCorpusLimits has the series in which a corpus case differs from check when one request is late.
// Each rests on a span of another trace, which arrives after the subject's trace has had its last evaluation.
var lateCorpusLimits = map[string][]string{
	"reported/cache-form-shown-earlier":     {"tokens_counted input"},
	"reported/cached-call-id-in-second-run": {"findings violation tool_wrong_parent", "faulty_runs"},
	"reported/leak-into-run-without-ids":    {"findings violation tool_wrong_parent", "faulty_runs"},
	"reported/model-call-in-other-trace":    {"findings warning detached_model_call"},

	"js-openai-openinference/queue-context-leak-into-open-run": {"findings violation tool_wrong_parent", "faulty_runs"},
}

func TestCorpusWithOneLateRequestAgreesWithCheck(t *testing.T) {
	for caseIndex, c := range corpus.Cases(t, "*") {
		if testing.Short() && caseIndex%20 != 0 {
			continue
		}
		runWithFakeClock(t, c.Name, func(t *testing.T) {
			requests := c.Requests(t)
			expected := selectOrderIndependent(evaluateWithConfig(t, "", requests...)).excludePrefixes(lateCorpusLimits[c.Name]...)
			check := func(late int) {
				r := processRequests(t, "", slices.Delete(slices.Clone(requests), late, late+1))
				r.sendAll(requests[late])
				advanceClock(pastRunTimeout)
				r.stop()
				assert.Equal(t, expected, selectOrderIndependent(collectCounts(r)).excludePrefixes(lateCorpusLimits[c.Name]...), "request %d", late)
			}
			for late := range requests {
				check(late)
			}
		})
	}
}
