package processor_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

var errRedisDown = errors.New("connection refused")

// startPair returns a cluster with its two replicas.
func startPair(t *testing.T, yaml string) (c *cluster, a, b *replica) {
	c = startCluster(t, yaml, 2)
	return c, c.running[0], c.running[1]
}

func TestStateFollowsATraceThatMoves(t *testing.T) {
	run := newPausedRun(tr, 20*minute)
	// Each event comes after the first span, and returns the replica that gets the others.
	for name, move := range map[string]func(c *cluster, a, b *replica) *replica{
		"while both replicas run": func(_ *cluster, _, b *replica) *replica { return b },
		"after a scale-down":      func(c *cluster, a, b *replica) *replica { c.stop(a); return b },
		"after a restart":         func(c *cluster, a, b *replica) *replica { c.start(c.stop(a)); return b },
		"after a crash":           func(c *cluster, a, b *replica) *replica { c.start(c.kill(a)); return b },
		"to a replica that has just started": func(c *cluster, a, b *replica) *replica {
			c.stop(a)
			c.stop(b)
			return c.start(newFakeStorage())
		},
	} {
		for _, delay := range []time.Duration{0, 9 * time.Second, time.Minute} {
			runAtSpanTime(t, fmt.Sprint(name, ", ", delay, " after its first span"), func(t *testing.T) {
				c, a, b := startPair(t, "")
				a.sendAtEndTimes(run[0])
				advanceClock(delay)
				move(c, a, b).sendAtEndTimes(run[1:]...)
				advanceClock(pastRunTimeout)
				assert.Equal(t, pausedRunCounts, c.collectCounts())
				assert.EqualValues(t, 200, c.mergeOutput().getAttribute("agent", "run.input_tokens"))
			})
		}
	}
	runAtSpanTime(t, "and back", func(t *testing.T) {
		c, a, b := startPair(t, "")
		run := newPausedRun(tr, 0)
		for i, r := range []*replica{a, b, a} {
			advanceClock(time.Minute)
			r.send(run[i])
		}
		advanceClock(pastRunTimeout)
		assert.Equal(t, pausedRunCounts, c.collectCounts())
	})
	runAtSpanTime(t, "and waits for the spans that the old replica still has", func(t *testing.T) {
		c, a, b := startPair(t, "")
		a.sendAtEndTimes(tr.Chat("chat1", "agent", 10, second).Usage(100, 10))
		b.sendAtEndTimes(tr.Chat("chat2", "agent", second, 2*second).Usage(100, 10), tr.Agent("agent", "", 0, 3*second))
		advanceClock(pastRunTimeout)
		assert.Equal(t, pausedRunCounts, c.collectCounts())
		assert.EqualValues(t, 200, b.getAttribute("agent", "run.input_tokens"))
	})
	runAtSpanTime(t, "but not to another tenant", func(t *testing.T) {
		c, a, b := startPair(t, "metadata_keys: [x-tenant]")
		require.NoError(t, a.consumeAs("acme", tracetest.Request(newHealthyRun(tr)...)))
		require.NoError(t, b.consumeAs("zenith", tracetest.Request(newHealthyRun(tr)...)))
		advanceClock(pastRunTimeout)
		assert.EqualValues(t, 2*healthyRunTokens.Input, c.collectCounts()["tokens_counted input"])
	})
}

func TestSpansWithoutGenAIRoleFollowTheirTrace(t *testing.T) {
	work := []tracetest.Span{tr.Chat("chat", "root", 30, 500).Usage(5, 1)}
	root := tr.Other("root", "", 0, 20)
	expected := evaluateWithProfile(t, "default", tracetest.Request(append(work, root)...))
	for name, send := range map[string]func(c *cluster, a, b *replica){
		"root last":                     func(_ *cluster, a, b *replica) { a.sendAndWait(work...); b.sendAndWait(root) },
		"root first":                    func(_ *cluster, a, b *replica) { a.sendAndWait(root); b.sendAndWait(work...) },
		"root first, then a scale-down": func(c *cluster, a, b *replica) { a.sendAndWait(root); c.stop(a); b.sendAndWait(work...) },
	} {
		runAtSpanTime(t, name, func(t *testing.T) {
			c, a, b := startPair(t, "")
			send(c, a, b)
			advanceClock(pastRunTimeout)
			assert.Equal(t, expected, c.collectCounts())
		})
	}
}

func TestOneReplicaReportsATimeout(t *testing.T) {
	calls := newPausedRun(tr, 30*minute)[:2]
	expected := seriesCounts{"runs incomplete shop": 1, "findings info missing_parent shop": 1}
	for name, end := range map[string]func(c *cluster, last *replica){
		"while all run":              func(*cluster, *replica) {},
		"after a rolling restart":    func(c *cluster, _ *replica) { c.restartAll() },
		"after the last has crashed": func(c *cluster, last *replica) { c.kill(last) },
		"after all are replaced": func(c *cluster, _ *replica) {
			for _, r := range slices.Clone(c.running) {
				c.start(newFakeStorage())
				c.stop(r)
			}
		},
	} {
		runAtSpanTime(t, name, func(t *testing.T) {
			c, a, b := startPair(t, "")
			a.sendAtEndTimes(calls[0])
			b.sendAtEndTimes(calls[1])
			advanceClock(time.Minute)
			end(c, b)
			advanceClock(58 * time.Minute)
			assert.Empty(t, c.collectCounts().excludePrefixes("tokens"), "an hour has passed only since the first span")
			advanceClock(2 * time.Minute)
			assert.Equal(t, expected, c.collectCounts().excludePrefixes("tokens"))
			advanceClock(pastRunTimeout)
			assert.Equal(t, expected, c.collectCounts().excludePrefixes("tokens"))
		})
	}
	runAtSpanTime(t, "and none does for a trace that ended while its replica was down for a day", func(t *testing.T) {
		c, a, b := startPair(t, "")
		run := newPausedRun(tr, minute)
		a.sendAtEndTimes(run[0])
		disk := c.stop(a)
		b.sendAtEndTimes(run[1:]...)
		advanceClock(24 * time.Hour)
		c.start(disk)
		advanceClock(pastRunTimeout)
		assert.Equal(t, pausedRunCounts, c.collectCounts())
	})
}

func TestARequestThatReachesTwoReplicasCountsOnce(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Millisecond, time.Second, time.Minute} {
		runWithFakeClock(t, fmt.Sprint(delay, " apart"), func(t *testing.T) {
			const runCount = 50
			c, a, b := startPair(t, "")
			var spans []tracetest.Span
			for trace := range tracetest.Trace(runCount) {
				spans = append(spans, newHealthyRun(trace+1)...)
			}
			a.send(spans...)
			advanceClock(delay)
			b.send(spans...)
			advanceClock(pastRunTimeout)
			assert.Equal(t, seriesCounts{"runs clean shop": runCount, "tokens_counted input": runCount * 300, "tokens_counted output": runCount * 30},
				c.collectCounts().excludePrefixes("findings info"))
		})
	}
}

// newGatewayRecords returns a run, and an LLM gateway's record of its call in another trace.
func newGatewayRecords(trace tracetest.Trace) (application []tracetest.Span, gateway tracetest.Span) {
	response := idB + trace.ID().String()
	application = []tracetest.Span{trace.Chat("outer", "agent", 10, 100).Usage(100, 10).Response(response), trace.Agent("agent", "", 0, 200)}
	return application, (trace+1<<7).Chat("inner", "", 20, 90).Usage(100, 10).Response(response).WithLibrary("gateway")
}

func TestAResponseCountsOnceAcrossReplicas(t *testing.T) {
	const runCount = 100
	sendRecords := func(a, b *replica, delay time.Duration) {
		var applications, gateways []tracetest.Span
		for trace := range tracetest.Trace(runCount) {
			application, gateway := newGatewayRecords(trace + 1)
			applications, gateways = append(applications, application...), append(gateways, gateway)
		}
		if delay < 0 {
			a, b = b, a
			applications, gateways = gateways, applications
		}
		a.send(applications...)
		advanceClock(delay.Abs())
		b.send(gateways...)
	}
	for _, yaml := range []string{"", "decision_wait: 10ms"} {
		for _, delay := range []time.Duration{-time.Minute, -10 * time.Second, -4 * time.Second, 0, 4 * time.Second, 10 * time.Second, time.Minute} {
			runWithFakeClock(t, fmt.Sprint(delay, " apart with {", yaml, "}"), func(t *testing.T) {
				c, a, b := startPair(t, yaml)
				sendRecords(a, b, delay)
				advanceClock(pastRunTimeout)
				assert.Equal(t, runCount*100, c.collectCounts()["tokens_counted input"])
				assert.Equal(t, runCount, c.collectCounts()["findings warning duplicate_model_call shop"])
			})
		}
	}
	runWithFakeClock(t, "when both replicas stop at once", func(t *testing.T) {
		c, a, b := startPair(t, "")
		sendRecords(a, b, 0)
		var stopping sync.WaitGroup
		stopping.Go(a.stop)
		stopping.Go(b.stop)
		stopping.Wait()
		assert.Equal(t, runCount*100, c.collectCounts()["tokens_counted input"])
	})
	runWithFakeClock(t, "while Redis is down", func(t *testing.T) {
		c, a, b := startPair(t, "")
		c.redis.Fail(errRedisDown)
		sendRecords(a, b, 0)
		advanceClock(time.Minute)
		assert.Equal(t, runCount*100, c.collectCounts()["tokens_counted input"])
		assert.Equal(t, runCount*100, c.collectCounts()["tokens_unverified input"])
	})
}

// Each trace is on a replica of its own.
func TestResultsThatDependOnTwoTracesAreThoseOfOneCollector(t *testing.T) {
	orphan := func(trace tracetest.Trace, name, call string, start float64) []tracetest.Span {
		return []tracetest.Span{trace.Tool(name, "", start, start+90).Call(call).Usage(7, 1)}
	}
	inConversation := func(spans []tracetest.Span) []tracetest.Span {
		spans[0].Conversation("talk")
		return spans
	}
	cachedCall := func(trace tracetest.Trace, input int64) []tracetest.Span {
		return []tracetest.Span{trace.Chat(fmt.Sprint("chat", input), "", 0, 90).Usage(input, 1).Set("gen_ai.usage.cache_read.input_tokens", 1500)}
	}
	for name, traces := range map[string][][]tracetest.Span{
		"attempts and run totals": {newIssuingRun(tr, idA), orphan(tr2, "try1", idA, 110), orphan(tr3, "try2", idA, 210)},
		"a weak call id":          {inConversation(newIssuingRun(tr, "call_0")), inConversation(orphan(tr2, "orphan", "call_0", 110))},
		"an id with two issuers":  {newIssuingRun(tr, idA), newIssuingRun(tr2, idA), orphan(tr3, "orphan", idA, 110)},
		"a token convention":      {cachedCall(tr, 12), cachedCall(tr2, 4000)},
		"a tool in a run without call ids": {newIssuingRun(tr, idA), {
			tr2.Agent("other", "", 0, 900), tr2.Chat("turn", "other", 20, 105).Usage(9, 1), tr2.Tool("leaked", "other", 110, 200).Call(idA),
		}},
	} {
		runAtSpanTime(t, name, func(t *testing.T) {
			c, single := startCluster(t, "", len(traces)), startProcessor(t, "")
			for i, spans := range traces {
				c.running[i].send(spans...)
				single.send(spans...)
			}
			advanceClock(pastRunTimeout)
			assert.Equal(t, encodeSpans(t, single.output()...), encodeSpans(t, c.mergeOutput().output()...))
			assert.Equal(t, collectCounts(single), c.collectCounts())
		})
	}
	runAtSpanTime(t, "an issuer whose agent arrives on another replica, together with a leaked tool", func(t *testing.T) {
		c, run := startCluster(t, "", 3), newIssuingRun(tr, idA)
		c.running[0].sendAndWait(run[1])
		c.running[2].send(tr2.Agent("other", "", 0, 900), tr2.Chat("turn", "other", 20, 105).Usage(9, 1), tr2.Tool("leaked", "other", 110, 200).Call(idA))
		advanceClock(time.Second)
		c.running[1].sendAndWait(run[0])
		assert.Equal(t, []string{"violation tool_wrong_parent leaked"}, c.mergeOutput().listFindings())
	})
	runAtSpanTime(t, "a call that is answered after its run has left", func(t *testing.T) {
		c, a, b := startPair(t, "")
		a.sendAndWait(newIssuingRun(tr, idA)...)
		b.sendAndWait(orphan(tr2, "orphan", idA, 110)...)
		advanceClock(pastRunTimeout)
		assert.Equal(t, seriesCounts{"findings violation orphaned_tool shop": 1}, c.collectCounts().selectPrefixes("findings"))
	})
}

func TestTheCorpusCutInHalfAroundARestart(t *testing.T) {
	for _, scenario := range corpus.StreamCases(t, selectSize("*", "constructed")) {
		runWithFakeClock(t, scenario.Name, func(t *testing.T) {
			requests := scenario.Requests(t)
			half := countDistinctSpans(requests...) / 2
			c, single := startCluster(t, "", 1), startProcessor(t, "storage: store", newFakeStorage())
			for _, isFirstHalf := range []bool{true, false} {
				part := selectSpans(requests, func(spanIndex int, _ ptrace.Span) bool { return spanIndex < half == isFirstHalf })
				single.sendAll(part...)
				c.running[0].sendAll(part...)
				advanceClock(time.Minute)
				c.start(newFakeStorage())
				c.stop(c.running[0])
			}
			advanceClock(pastRunTimeout)
			expected, actual := collectCounts(single), c.collectCounts()
			// A run keeps the verdict that it was released with, if it learns of an orphan from another replica's state.
			if len(expected.selectPrefixes("faulty_runs orphaned_tool")) > 0 {
				expected, actual = expected.normalizeOrder(), actual.normalizeOrder()
			}
			assert.Equal(t, expected, actual)
		})
	}
}

func TestTheCorpusWithEachTraceOnItsOwnReplica(t *testing.T) {
	for _, scenario := range corpus.StreamCases(t, selectSize("*", "py-llamaindex-openinference")) {
		requests := scenario.Requests(t)
		traceIDs := slices.Collect(maps.Keys(corpus.TraceIDs(requests...)))
		if len(traceIDs) == 1 {
			continue
		}
		runWithFakeClock(t, scenario.Name, func(t *testing.T) {
			yaml := fmt.Sprintf("prices: {file: %q}", corpus.PriceFile())
			c, single := startCluster(t, yaml, len(traceIDs)), startProcessor(t, yaml)
			single.sendAll(requests...)
			for i, r := range c.running {
				r.sendAll(selectSpans(requests, func(_ int, span ptrace.Span) bool { return span.TraceID() == traceIDs[i] })...)
			}
			advanceClock(pastRunTimeout)
			assert.Equal(t, collectCounts(single), c.collectCounts())
			assert.Equal(t, single.listFindings(), c.mergeOutput().listFindings())
			assert.InDelta(t, sumSpanCosts(single.output()), sumSpanCosts(c.mergeOutput().output()), 1e-12)
		})
	}
}

// The release of the tool's trace recounts the issuer's, so both replicas ask for that lock. About one round in four has a collision.
func TestALeakedToolMakesItsRunFaultyDespiteContentionForTheLock(t *testing.T) {
	scenarios := corpus.StreamCases(t, "js-otel-openai-genai-util")
	index := slices.IndexFunc(scenarios, func(c corpus.Case) bool { return strings.HasSuffix(c.Name, "/queue-context-leak") })
	requests := scenarios[index].Requests(t)
	for round := range 20 {
		runWithFakeClock(t, fmt.Sprint("round ", round), func(t *testing.T) {
			c := startCluster(t, "", 0)
			for traceID := range corpus.TraceIDs(requests...) {
				c.start(newFakeStorage()).sendAll(selectSpans(requests, func(_ int, span ptrace.Span) bool { return span.TraceID() == traceID })...)
			}
			advanceClock(pastRunTimeout)
			assert.Equal(t, seriesCounts{"runs faulty js-otel-openai-genai-util-app": 2}, c.collectCounts().selectPrefixes("runs"))
		})
	}
}

// The two runs have nearly equal times, and so one key. The wait is shorter than a round trip, so both replicas read it before either writes.
func TestTimingEntriesThatReplicasWriteAtOnceAreKept(t *testing.T) {
	for attempt := range tracetest.Trace(10) {
		runWithFakeClock(t, fmt.Sprint(attempt), func(t *testing.T) {
			c := startCluster(t, "decision_wait_after_root_received: 20ms", 2)
			c.redis.SetLatency(20 * time.Millisecond)
			caller, callee := 2*attempt+1, 2*attempt+2
			c.running[0].send(caller.Agent("caller", "", 1, 200).Set("gen_ai.agent.name", "caller"), caller.Tool("tool", "caller", 10, 190))
			c.running[1].send(callee.Agent("callee", "", 11, 189).Set("gen_ai.agent.name", "callee"), callee.Chat("chat", "callee", 12, 188).Usage(100, 10))
			advanceClock(pastRunTimeout)
			assert.Equal(t, 1, c.collectCounts()["findings warning detached_agent shop"])
		})
	}
}

func sumSpanCosts(requests []ptrace.Traces) (sum float64) {
	for span := range corpus.Spans(requests...) {
		sum += corpus.Value(span.Attributes(), "usage.cost").Double()
	}
	return sum
}

func TestWhatRedisLacksIsUnverified(t *testing.T) {
	run := newPausedRun(tr, 20*minute)
	expected := seriesCounts{
		"runs incomplete shop": 1, "tokens_counted input": 200, "tokens_counted output": 20, "tokens_unverified input": 100, "tokens_unverified output": 10,
	}
	updateState := func(c *cluster, update func([]byte) []byte) {
		c.redis.Update(func(key string, value []byte) []byte {
			if strings.HasSuffix(key, tr.ID().String()) {
				return update(value)
			}
			return value
		})
	}
	// Each fault comes after the first span has arrived at a, and a then stops.
	for name, inject := range map[string]func(c *cluster, a *replica){
		"down throughout": func(c *cluster, _ *replica) { c.redis.Fail(errRedisDown) },
		"slow throughout": func(c *cluster, _ *replica) { c.redis.SetLatency(time.Minute) },
		"down while the first replica stops": func(c *cluster, a *replica) {
			c.redis.Fail(errRedisDown)
			advanceClock(time.Minute)
			c.kill(a)
			c.redis.Fail(nil)
		},
		"emptied": func(c *cluster, _ *replica) {
			advanceClock(time.Minute)
			c.redis.Update(func(string, []byte) []byte { return nil })
		},
		"a truncated value": func(c *cluster, _ *replica) {
			advanceClock(time.Minute)
			updateState(c, func(value []byte) []byte { return value[:len(value)/2] })
		},
		"a changed byte": func(c *cluster, _ *replica) {
			advanceClock(time.Minute)
			updateState(c, func(value []byte) []byte { value[len(value)/2]++; return value })
		},
	} {
		runAtSpanTime(t, name, func(t *testing.T) {
			c, a, b := startPair(t, "")
			a.sendAtEndTimes(run[0])
			inject(c, a)
			advanceClock(time.Minute)
			if slices.Contains(c.running, a) {
				c.kill(a)
			}
			b.sendAtEndTimes(run[1:]...)
			advanceClock(pastRunTimeout)
			assert.Equal(t, expected, c.collectCounts())
			assert.Equal(t, []string{"agent", "chat1", "chat2"}, c.mergeOutput().listSpanNames())
		})
	}
	runAtSpanTime(t, "but a run whose total proves it whole is clean", func(t *testing.T) {
		c := startCluster(t, "", 1)
		c.redis.Fail(errRedisDown)
		c.running[0].sendAndWait(newHealthyRun(tr)...)
		assert.Equal(t, seriesCounts{"runs clean shop": 1}, c.collectCounts().selectPrefixes("runs"))
		assert.Positive(t, c.running[0].sumMetric("correlation_errors"))
	})
	runAtSpanTime(t, "a call that arrives after its agent's total has been counted", func(t *testing.T) {
		c, a, b := startPair(t, "")
		a.sendAtEndTimes(tr.Agent("agent", "", 0, second).Usage(100, 10))
		advanceClock(time.Minute)
		c.redis.Fail(errRedisDown)
		b.sendAndWait(tr.Chat("chat", "agent", 10, 900).Usage(100, 10))
		assert.Equal(t, seriesCounts{"tokens_counted input": 100, "tokens_unverified input": 100}, c.collectCounts().selectPrefixes("tokens_counted input", "tokens_unverified input"))
	})
	runAtSpanTime(t, "keys that expire before run_timeout", func(t *testing.T) {
		c := startCluster(t, "", 0)
		c.expiration = 10 * time.Minute
		a, b := c.start(newFakeStorage()), c.start(newFakeStorage())
		assert.Equal(t, 1, a.logs.FilterMessageSnippet("expiration").Len())
		a.sendAtEndTimes(run[0])
		c.stop(a)
		b.sendAtEndTimes(run[1:]...)
		advanceClock(pastRunTimeout)
		assert.Equal(t, expected, c.collectCounts())

		advanceClockTo(2 * 60 * minute)
		b.sendAtEndTimes(tr2.Chat("chat", "agent", 121*minute, 122*minute).Usage(1, 1), tr2.Agent("agent", "", 120*minute, 150*minute))
		advanceClock(time.Minute)
		assert.Equal(t, 1, c.collectCounts()["runs clean shop"], "a run that stays on its replica needs nothing from Redis")
	})
	runAtSpanTime(t, "a replica that is killed with a lease", func(t *testing.T) {
		c, a, b := startPair(t, "")
		a.sendAtEndTimes(run[0])
		advanceClock(29 * time.Second)
		for !c.hasLease() {
			advanceClock(100 * time.Microsecond)
		}
		c.kill(a)
		b.sendAtEndTimes(run[1:]...)
		advanceClock(pastRunTimeout)
		assert.Equal(t, seriesCounts{"runs incomplete shop": 1, "tokens_unverified input": 100}, c.collectCounts().selectPrefixes("runs", "findings", "tokens_unverified input"))
	})
}

func TestSlowRedisRefusesNoSpanAndKeepsTheMemoryLimit(t *testing.T) {
	for _, latency := range []time.Duration{time.Millisecond, 200 * time.Millisecond, time.Minute} {
		runWithFakeClock(t, latency.String(), func(t *testing.T) {
			const runCount = 3000
			c := startCluster(t, "memory_limit_mib: 1", 1)
			r := c.running[0]
			c.redis.SetLatency(latency)
			for trace := range tracetest.Trace(runCount) {
				r.send(newHealthyRun(trace + 1)...)
				advanceClock(2 * time.Millisecond)
				if trace%100 == 0 {
					require.LessOrEqual(t, r.sumMetric("held_bytes"), 1<<20)
				}
			}
			advanceClock(2 * time.Minute)
			assert.Equal(t, 4*runCount, r.sumMetric("spans_forwarded"))
			assert.Positive(t, r.sumMetric("releases", "cause=memory"))
			assert.Equal(t, seriesCounts{"tokens_counted input": 300 * runCount}, c.collectCounts().selectPrefixes("tokens_counted input", "findings warning", "findings violation"))
			assert.Equal(t, latency > time.Millisecond, r.sumMetric("correlation_errors") > 0)
		})
	}
}

// newRunWithIDs returns a run of three model calls and two tools, all with unique ids.
func newRunWithIDs(trace tracetest.Trace) []tracetest.Span {
	spans := []tracetest.Span{trace.Agent("agent", "", 0, 1000).Usage(300, 30)}
	for turn := range 3 {
		start, suffix := float64(300*turn), fmt.Sprint(trace.ID(), turn)
		chat := trace.Chat(fmt.Sprint("chat", turn), "agent", start, start+100).Usage(100, 10).Response(idB + suffix)
		spans = append(spans, chat)
		if turn < 2 {
			chat.WithToolCalls(idA + suffix)
			spans = append(spans, trace.Tool(fmt.Sprint("tool", turn), "agent", start+110, start+200).Call(idA+suffix))
		}
	}
	return spans
}

func TestRedisCommandsPerTrace(t *testing.T) {
	const traceCount = 100
	for name, test := range map[string]struct {
		newTrace      func(tracetest.Trace) []tracetest.Span
		reads, writes int
	}{
		"no GenAI span": {func(trace tracetest.Trace) []tracetest.Span { return []tracetest.Span{trace.Other("root", "", 0, 9)} }, 1, 0},
		"no ids":        {func(trace tracetest.Trace) []tracetest.Span { return newPausedRun(trace, 0) }, 4, 5},
		"a call id":     {newHealthyRun, 7, 6},
		"a response id": {func(trace tracetest.Trace) []tracetest.Span { run, _ := newGatewayRecords(trace); return run }, 7, 7},
		"five ids":      {newRunWithIDs, 16, 13},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			c := startCluster(t, "", 1)
			// For run_timeout after a replica has started, each trace takes one more read.
			advanceClock(pastRunTimeout)
			before := c.redis.Stats()
			for trace := range tracetest.Trace(traceCount) {
				spans := test.newTrace(trace + 1)
				// Runs with equal times would share their timing entries.
				offset := pcommon.Timestamp(trace) * pcommon.Timestamp(4096*time.Millisecond)
				for _, span := range spans {
					span.SetStartTimestamp(span.StartTimestamp() + offset)
					span.SetEndTimestamp(span.EndTimestamp() + offset)
				}
				c.running[0].send(spans...)
			}
			advanceClock(time.Minute)
			assert.Equal(t, test.reads, (c.redis.Stats().Reads-before.Reads)/traceCount)
			assert.Equal(t, test.writes, (c.redis.Stats().Writes-before.Writes)/traceCount)
			advanceClock(c.expiration)
			assert.Len(t, c.redis.Keys(), 1, "only the status is refreshed")
		})
	}
}

func TestALongRunCostsRedisLinearly(t *testing.T) {
	measureBytes := func(releaseCount int) (bytes int) {
		runWithFakeClock(t, fmt.Sprint(releaseCount, " releases"), func(t *testing.T) {
			c := startCluster(t, "decision_wait: 1s", 2)
			calls := newModelCalls(tr, 20*releaseCount)
			for i, part := range slices.Collect(slices.Chunk(calls, 20)) {
				c.running[i/10%2].send(part...)
				advanceClock(3 * time.Second)
			}
			c.running[0].sendAndWait(tr.Agent("agent", "", 0, float64(2*len(calls))).Usage(int64(10*len(calls)), int64(len(calls))))
			assert.Equal(t, seriesCounts{"runs clean shop": 1, "tokens_counted input": 10 * len(calls), "tokens_counted output": len(calls)}, c.collectCounts())
			bytes = c.redis.Stats().Bytes
		})
		return bytes
	}
	assert.Less(t, measureBytes(200), 5*measureBytes(50))
}

func TestARunOutlastsTheExpirationOfItsFirstChunks(t *testing.T) {
	runWithFakeClock(t, "for five hours", func(t *testing.T) {
		c, a, b := startPair(t, "")
		calls := newModelCalls(tr, 1200)
		for part := range slices.Chunk(calls, 200) {
			a.send(part...)
			advanceClock(50 * time.Minute)
		}
		c.kill(a)
		b.sendAndWait(tr.Agent("agent", "", 0, 2400).Usage(12000, 1200))
		assert.Equal(t, seriesCounts{"runs clean shop": 1, "tokens_counted input": 12000, "tokens_counted output": 1200}, c.collectCounts())
	})
}

func TestAnOversizedTraceCountsOnceOnReplicas(t *testing.T) {
	skipIfShort(t)
	runWithFakeClock(t, "in two halves", func(t *testing.T) {
		const callCount = 40_000
		c, a, b := startPair(t, "memory_limit_mib: 32")
		calls := newModelCalls(tr, callCount)
		a.sendAndWait(calls[:callCount/2]...)
		b.sendAndWait(calls[callCount/2:]...)
		a.sendAndWait(tr.Agent("agent", "", 0, 2*callCount).Usage(10*callCount, callCount))
		advanceClock(pastRunTimeout)
		assert.Equal(t, seriesCounts{"runs incomplete shop": 1, "tokens_counted input": 10 * callCount, "tokens_counted output": callCount}, c.collectCounts())
	})
}
