package processor_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// sumConventionsUsage sums only the current keys of the conventions. Like a backend, it keeps one copy of a span that was sent again.
func sumConventionsUsage(batches []ptrace.Traces) (sum corpus.Tokens) {
	type identity struct {
		trace pcommon.TraceID
		span  pcommon.SpanID
		start pcommon.Timestamp
	}
	seen := map[identity]bool{}
	for span := range corpus.Spans(batches...) {
		id := identity{span.TraceID(), span.SpanID(), span.StartTimestamp()}
		if seen[id] && !id.span.IsEmpty() {
			continue
		}
		seen[id] = true
		if input, found := span.Attributes().Get("gen_ai.usage.input_tokens"); found {
			sum.Input += input.Int()
		}
		if output, found := span.Attributes().Get("gen_ai.usage.output_tokens"); found {
			sum.Output += output.Int()
		}
	}
	return sum
}

func sumCountedTokens(r *testProcessor) corpus.Tokens {
	return corpus.Tokens{Input: int64(r.sumMetric("tokens_counted", "type=input")), Output: int64(r.sumMetric("tokens_counted", "type=output"))}
}

func TestCorpusUsageRepairMakesTheSumEqualCountedTokensInEveryDialect(t *testing.T) {
	skipIfShort(t)
	const prices = "prices: {reported_cost: fallback, models: {gpt-4o-mini: {input: 1000000, output: 3000000, cache_read: 500000, per_request: 7}}}"
	forEachCase(t, func(t *testing.T, c *corpus.Case, requests []ptrace.Traces) {
		for name, gap := range map[string]time.Duration{"together": 0, "every request late": 2 * time.Second} {
			first := startProcessor(t, "repair: [usage], decision_wait: 1s, "+prices)
			for _, request := range requests {
				first.sendAll(request)
				advanceClock(gap)
			}
			advanceClock(pastRunTimeout)
			counted := sumCountedTokens(first)
			assert.Equal(t, counted, sumConventionsUsage(first.output()), name)
			if c.Tokens != nil {
				assert.Equal(t, *c.Tokens, counted, name)
			}

			second := processRequests(t, "repair: [usage], "+prices, first.output())
			advanceClock(pastRunTimeout)
			assert.Equal(t, counted, sumCountedTokens(second), name)
			assert.Equal(t, counted, sumConventionsUsage(second.output()), name)
			if gap == 0 {
				assert.InDelta(t, sumCost("cost", first), sumCost("cost", second), 1e-6, name)
			}
		}
	})
}

// assertGatewayAgreesWithCheck sends the output of sidecar to a second validator, at once and as late requests.
func assertGatewayAgreesWithCheck(t *testing.T, oracle checkOracle, sidecar *testProcessor) {
	for _, yaml := range []string{"", "repair: [usage]", "repair: [usage], hold: gen_ai"} {
		for _, gap := range []time.Duration{0, pastDecisionWait} {
			gateway := startProcessor(t, yaml)
			for _, batch := range sidecar.output() {
				gateway.sendAll(batch)
				advanceClock(gap)
			}
			advanceClock(pastRunTimeout)
			oracle.assertEqual(t, gateway)
			assert.EqualValues(t, sumConventionsUsage(sidecar.output()).Input, gateway.sumMetric("tokens_naive", "type=input"))
			if yaml != "" {
				assert.Equal(t, gateway.result().Tokens, sumConventionsUsage(gateway.output()), "%s, gap %v", yaml, gap)
			}
		}
	}
}

func TestASecondValidatorCountsRepairedLateSpansAsCheckCountsTheOriginals(t *testing.T) {
	for name, scenario := range newLateScenarios() {
		runWithFakeClock(t, name, func(t *testing.T) {
			early, late := scenario.split()
			sidecar := startProcessor(t, "repair: [usage]")
			sidecar.sendAndWait(early...)
			sidecar.sendAndWait(late...)
			assertGatewayAgreesWithCheck(t, newCheckOracle(t, "", tracetest.Request(scenario.spans...)), sidecar)
		})
	}
	runWithFakeClock(t, "tokens that the first counts only at its timeout", func(t *testing.T) {
		early, _ := newRunWithDeferredTokens(tr)
		sidecar := startProcessor(t, "repair: [usage]")
		sidecar.sendAndWait(early...)
		assertGatewayAgreesWithCheck(t, newCheckOracle(t, "", tracetest.Request(early...)), sidecar)
	})
}

func TestUsageRepairKeepsTheKeysOfCorrectCounts(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		r := startProcessor(t, "repair: [usage]")
		r.sendAndWait(
			tr.Chat("dialect", "", 0, 10).Set("llm.token_count.prompt", 100).Set("llm.token_count.completion", 10),
			tr2.Chat("old", "", 20, 30).Set("gen_ai.usage.prompt_tokens", 200).Set("gen_ai.usage.completion_tokens", 20),
			tr3.Chat("current", "", 40, 50).Set("gen_ai.usage.input_tokens", 400),
		)
		assert.Equal(t, corpus.Tokens{Input: 700, Output: 30}, sumConventionsUsage(r.output()))
		assert.Contains(t, r.findSpan("dialect").Attributes().AsRaw(), "llm.token_count.prompt")
		assert.Contains(t, r.findSpan("old").Attributes().AsRaw(), "gen_ai.usage.prompt_tokens")
		assert.NotContains(t, r.findSpan("current").Attributes().AsRaw(), "gen_ai.usage.output_tokens")
	})
}
