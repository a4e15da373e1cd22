package deploy

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

var previousBinary = flag.String("previous-binary", "", "a Collector of the previous release, to run beside this one")

const (
	runsInFlight = 200
	// replicaWaits leaves time for index entries to reach Redis on a busy machine.
	replicaWaits = "processors::gen_ai_validator::decision_wait: 3s"
	// corpusWaits does so for the entries of the whole corpus.
	corpusWaits = "processors::gen_ai_validator::decision_wait: 8s"
)

// newHalvedRuns returns the first and the second halves of healthy runs.
func newHalvedRuns(load *harness.Load) (first, second ptrace.Traces) {
	var firstSpans, secondSpans []ptrace.Span
	for range runsInFlight {
		spans := load.Run().Spans()
		firstSpans = append(firstSpans, spans[:len(spans)/2]...)
		secondSpans = append(secondSpans, spans[len(spans)/2:]...)
	}
	return harness.Request(firstSpans...), harness.Request(secondSpans...)
}

// countVerdicts counts the distinct agent spans of batches by verdict.
func countVerdicts(batches []ptrace.Traces) map[string]int {
	verdicts := map[harness.SpanKey]string{}
	for span := range corpus.Spans(batches...) {
		if span.ParentSpanID().IsEmpty() {
			verdicts[harness.KeyOf(span)] = corpus.Value(span.Attributes(), "verdict").Str()
		}
	}
	counts := map[string]int{}
	for _, verdict := range verdicts {
		counts[verdict]++
	}
	return counts
}

func listWarnings(batches []ptrace.Traces) (rules []string) {
	for _, finding := range corpus.Read(batches, nil).Findings {
		if finding.Level != "info" {
			rules = append(rules, finding.Rule)
		}
	}
	return rules
}

// findHeldLock is a Redis script that returns the key of any trace's lock that is held.
const findHeldLock = `for _, key in ipairs(redis.call("KEYS", "*/holder")) do if redis.call("GET", key) ~= "-" then return key end end`

func (c *tiers) waitForReleases(t *testing.T) {
	t.Helper()
	harness.WaitUntil(t, "the releases to end", func() bool {
		return c.sumMetric("held_spans") == 0 && c.redis.runCommand(t, "EVAL", findHeldLock, "0") == ""
	})
}

func (c *tiers) countWarnings() int {
	return c.sumMetric("findings", "level=warning") + c.sumMetric("findings", "level=violation")
}

// deleteHandover is a Redis script. The traces that it deletes would keep their original timeouts.
const deleteHandover = `for _, key in ipairs(redis.call("KEYS", "*/handover")) do redis.call("DEL", key) end`

// assertNoWarningAtTimeouts restarts the replicas with a short run_timeout, and reads the findings of the
// timeouts, which are on no span. It adds one run with such a finding, to show that they have been reported.
func (c *tiers) assertNoWarningAtTimeouts(t *testing.T, load *harness.Load) {
	t.Helper()
	mismatched := load.Run()
	mismatched.Agent.Attributes().PutInt("gen_ai.usage.input_tokens", 1e6)
	mismatched.Agent.Attributes().PutInt("gen_ai.usage.output_tokens", 1e6)
	c.balancer.send(t, harness.Request(mismatched.Spans()...))
	c.waitForReleases(t)
	assert.Zero(t, c.countWarnings())

	c.redis.runCommand(t, "EVAL", deleteHandover, "0")
	for _, replica := range c.replicas {
		replica.Kill()
		replica.AddOverlay("processors::gen_ai_validator: {decision_wait: 1s, max_trace_age: 1s, run_timeout: 2s, late_span_window: 1s}")
		replica.Start()
	}
	harness.WaitUntil(t, "the timeouts", func() bool { return c.sumMetric("outlines") == 0 && c.countWarnings() > 0 })
	c.waitForReleases(t)
	assert.Equal(t, 1, c.countWarnings())
}

func TestRunsInFlightSurviveAChangeOfReplicas(t *testing.T) {
	for name, change := range map[string]func(*testing.T, *tiers){
		"a rolling restart with new addresses": func(t *testing.T, c *tiers) { c.replaceReplicas(t, (*harness.Collector).Stop) },
		"kill -9 of every replica": func(t *testing.T, c *tiers) {
			// A replica that is killed during a release makes that run incomplete.
			c.waitForReleases(t)
			c.replaceReplicas(t, (*harness.Collector).Kill)
		},
		"a scale-down": func(_ *testing.T, c *tiers) {
			c.replicas[0].Stop()
			c.replicas = c.replicas[1:]
			c.updateBalancer()
		},
		"a scale-up": func(t *testing.T, c *tiers) {
			added := c.newReplica(t, t.TempDir())
			added.Start()
			c.replicas = append(c.replicas, added)
			c.updateBalancer()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, load := startTiers(t, replicaWaits), harness.NewLoad(1)
			first, second := newHalvedRuns(load)
			c.balancer.send(t, first)
			change(t, c)
			c.balancer.send(t, second)
			c.backend.WaitForSpans(harness.CountSpans(first, second))

			batches := c.backend.Traces()
			assert.Equal(t, load.BilledTokens, corpus.Read(batches, nil).Tokens)
			assert.Empty(t, listWarnings(batches))
			assert.Equal(t, map[string]int{"clean": runsInFlight}, countVerdicts(batches))
			c.assertNoWarningAtTimeouts(t, load)
		})
	}
}

func TestARollingRestartWithoutRedisCountsNoTokenTwice(t *testing.T) {
	c, load := startTiers(t, replicaWaits), harness.NewLoad(1)
	first, second := newHalvedRuns(load)
	c.redis.stop()
	c.balancer.send(t, first)
	c.replaceReplicas(t, (*harness.Collector).Stop)
	c.balancer.send(t, second)
	c.backend.WaitForSpans(harness.CountSpans(first, second))

	batches := c.backend.Traces()
	assert.Equal(t, load.BilledTokens, corpus.Read(batches, nil).Tokens)
	assert.Empty(t, listWarnings(batches))
	assert.Equal(t, map[string]int{"incomplete": runsInFlight}, countVerdicts(batches))
	assert.Zero(t, c.countWarnings())
}

func TestTheCorpusCutInHalfAroundARollingRestart(t *testing.T) {
	c, singleBackend := startTiers(t, corpusWaits), harness.StartBackend(t)
	single := startShippedCollector(t, "gateway", newBackendVariables(singleBackend, nil), corpusWaits)
	loaded := loadCorpus(t)
	var sent []ptrace.Traces
	for _, isFirstHalf := range []bool{true, false} {
		half := ptrace.NewTraces()
		for _, request := range loaded.requests {
			selectHalf(request, isFirstHalf).ResourceSpans().MoveAndAppendTo(half.ResourceSpans())
		}
		single.send(t, half)
		c.balancer.send(t, half)
		sent = append(sent, half)
		singleBackend.WaitForSpans(harness.CountSpans(sent...))
		c.backend.WaitForSpans(harness.CountSpans(sent...))
		if isFirstHalf {
			c.replaceReplicas(t, (*harness.Collector).Stop)
		}
	}
	loaded.assertSameResults(t, singleBackend, c.backend)
}

// selectHalf returns a copy of request with the first or the second half of its spans.
func selectHalf(request ptrace.Traces, isFirstHalf bool) ptrace.Traces {
	half := ptrace.NewTraces()
	request.CopyTo(half)
	firstHalfSize, spanCount := request.SpanCount()/2, 0
	for _, resource := range half.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			scope.Spans().RemoveIf(func(ptrace.Span) bool {
				spanCount++
				return (spanCount <= firstHalfSize) != isFirstHalf
			})
		}
	}
	return half
}

func TestACallThatAGatewayRecordsInAnotherTraceCountsOnce(t *testing.T) {
	c, load := startTiers(t, replicaWaits), harness.NewLoad(1)
	var applicationSpans, gatewaySpans []ptrace.Span
	for range runsInFlight {
		run := load.Run()
		applicationSpans = append(applicationSpans, run.Spans()...)
		gateway := ptrace.NewSpan()
		run.Children[0].CopyTo(gateway)
		traceID := gateway.TraceID()
		slices.Reverse(traceID[:])
		gateway.SetTraceID(traceID)
		gateway.SetParentSpanID(pcommon.NewSpanIDEmpty())
		gateway.SetEndTimestamp(gateway.EndTimestamp() - 1)
		gatewaySpans = append(gatewaySpans, gateway)
	}
	application, gateway := harness.Request(applicationSpans...), harness.Request(gatewaySpans...)
	gateway.ResourceSpans().At(0).Resource().Attributes().PutStr("service.name", "gateway")
	c.balancer.send(t, application)
	c.balancer.send(t, gateway)
	c.backend.WaitForSpans(harness.CountSpans(application, gateway))
	assert.Equal(t, load.BilledTokens, corpus.Read(c.backend.Traces(), nil).Tokens)
}

func TestReplicasOfThePreviousReleaseRunBesideThisOne(t *testing.T) {
	if *previousBinary == "" {
		t.Skip("needs -previous-binary")
	}
	c, load := startTiers(t, replicaWaits), harness.NewLoad(1)
	previous := c.replicas[0]
	previous.Stop()
	previous.SetBinary(*previousBinary)
	previous.Start()
	var spans []ptrace.Span
	for range runsInFlight {
		tool, rest := newRunWithOrphanedTool(load)
		spans = append(append(spans, rest...), tool)
	}
	request := harness.Request(spans...)
	c.balancer.send(t, request)
	c.backend.WaitForSpans(harness.CountSpans(request))

	joinCount := 0
	for _, result := range collectSpanResults(c.backend.Traces()) {
		if result.IssuerTrace != "" {
			joinCount++
		}
	}
	assert.Equal(t, runsInFlight, joinCount)
	assert.Equal(t, load.BilledTokens, corpus.Read(c.backend.Traces(), nil).Tokens)
	assert.Positive(t, previous.Metrics().SumValidator("spans_received"))
}
