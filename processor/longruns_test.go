package processor_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// Times of spans, in milliseconds.
const (
	second = 1000.0
	minute = 60 * second
)

// pastRunTimeout is longer than the default run_timeout.
const pastRunTimeout = time.Hour + 6*time.Minute

// advanceClockTo advances the fake clock to a span timestamp, given in milliseconds.
func advanceClockTo(ms float64) { advanceClock(time.Until(tracetest.Time(ms).AsTime())) }

// runAtSpanTime runs a subtest whose fake clock starts one second before the spans' time 0.
func runAtSpanTime(t *testing.T, name string, test func(*testing.T)) {
	runWithFakeClock(t, name, func(t *testing.T) {
		advanceClockTo(-second)
		test(t)
	})
}

// sendAtEndTimes sends each span when it ends.
func (r *testProcessor) sendAtEndTimes(spans ...tracetest.Span) {
	for _, span := range spans {
		advanceClock(time.Until(span.EndTimestamp().AsTime()))
		r.send(span)
	}
}

// newPausedRun returns a healthy run with 200 billed input tokens, and a pause between its two calls.
func newPausedRun(trace tracetest.Trace, pause float64) []tracetest.Span {
	return []tracetest.Span{
		trace.Chat("chat1", "agent", 10, second).Usage(100, 10),
		trace.Chat("chat2", "agent", second+pause, 2*second+pause).Usage(100, 10),
		trace.Agent("agent", "", 0, 3*second+pause).Usage(200, 20),
	}
}

var pausedRunCounts = seriesCounts{"runs clean shop": 1, "tokens_counted input": 200, "tokens_counted output": 20}

func TestLongRuns(t *testing.T) {
	runAtSpanTime(t, "a tool that ends a minute after its agent makes one faulty run", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAtEndTimes(
			tr.Chat("chat1", "agent", 10, 100).Usage(100, 10).WithToolCalls(idA), tr.Chat("chat2", "agent", 200, 300).Usage(100, 10),
			tr.Agent("agent", "", 0, 400), tr.Tool("tool", "chat1", 110, 400+minute).Call(idA),
		)
		advanceClock(pastRunTimeout)
		assert.Equal(t, seriesCounts{"runs clean shop": 1, "faulty_runs tool_outlives_agent shop": 1, "findings violation tool_outlives_agent shop": 1},
			collectCounts(r).excludePrefixes("tokens"))
	})
	for _, profile := range []string{"default", "strict"} {
		runAtSpanTime(t, "calls of 62 seconds make one clean run under the profile "+profile, func(t *testing.T) {
			r := startProcessor(t, "action: quarantine, profile: "+profile)
			const calls = 12
			for i := 0.0; i < calls; i++ {
				r.sendAtEndTimes(tr.Chat(fmt.Sprint("chat", i), "agent", i*62*second, (i+1)*62*second).Usage(10, 1))
			}
			r.sendAtEndTimes(tr.Agent("agent", "", 0, calls*62*second+10).Usage(10*calls, calls))
			advanceClock(pastRunTimeout)
			assert.Equal(t, seriesCounts{"runs clean shop": 1, "tokens_counted input": 10 * calls, "tokens_counted output": calls}, collectCounts(r))
			assert.Equal(t, "pending", r.getAttribute("chat0", "verdict"))
			assert.Equal(t, "clean", r.getAttribute("agent", "verdict"))
			assert.Zero(t, r.sumMetric("spans_quarantined"))
		})
	}
	for _, pause := range []float64{16 * minute, 59 * minute} {
		runAtSpanTime(t, fmt.Sprint("trace state is kept for ", pause/minute, " idle minutes"), func(t *testing.T) {
			r := startProcessor(t, "")
			r.sendAtEndTimes(newPausedRun(tr, pause)...)
			advanceClock(pastRunTimeout)
			assert.Equal(t, pausedRunCounts, collectCounts(r))
		})
	}
	runAtSpanTime(t, "a parent that never arrives is reported at the timeout", func(t *testing.T) {
		r := startProcessor(t, "run_timeout: 20m")
		r.sendAtEndTimes(newPausedRun(tr, 0)[:2]...)
		advanceClock(19 * time.Minute)
		assert.Empty(t, collectCounts(r).excludePrefixes("tokens"))
		assert.Nil(t, r.getAttribute("chat1", "rules"))
		advanceClock(2 * time.Minute)
		assert.Equal(t, seriesCounts{"runs incomplete shop": 1, "findings info missing_parent shop": 1}, collectCounts(r).excludePrefixes("tokens"))
		assert.Equal(t, 1, r.logs.FilterField(zap.String("rule", "missing_parent")).FilterField(zap.Stringer("trace_id", tr.ID())).Len())
		assert.Zero(t, r.sumMetric("outlines"))
	})
	runAtSpanTime(t, "a tool that never arrives is reported at the timeout", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(slices.Delete(newHealthyRun(tr), 1, 2)...)
		assert.Zero(t, r.sumMetric("findings"))
		advanceClock(pastRunTimeout)
		assert.Equal(t, seriesCounts{"runs clean shop": 1, "findings info tool_span_missing shop": 1}, collectCounts(r).excludePrefixes("tokens"))
	})
	for _, call := range []float64{15 * second, 5 * minute, 40 * minute} {
		runAtSpanTime(t, fmt.Sprint("a tool under a root that answered 202 waits for a call of ", call/second, " seconds"), func(t *testing.T) {
			r := startProcessor(t, "")
			spans := []tracetest.Span{tr.Other("root", "", 0, 20), tr.Tool("tool", "root", 30, 500), tr.Chat("chat", "root", 510, 510+call).Usage(5, 1)}
			r.sendAtEndTimes(spans...)
			advanceClock(pastRunTimeout)
			assert.Empty(t, r.listFindings())
			assert.Equal(t, evaluateWithProfile(t, "default", tracetest.Request(spans...)), collectCounts(r))
		})
	}
	runAtSpanTime(t, "such a tool is an orphan if no call arrives", func(t *testing.T) {
		r := startProcessor(t, "")
		spans := []tracetest.Span{tr.Other("root", "", 0, 20), tr.Tool("tool", "root", 30, 500)}
		r.sendAtEndTimes(spans...)
		advanceClock(pastRunTimeout)
		assert.Equal(t, 1, r.sumMetric("faulty_runs", "rule=orphaned_tool"))
		assert.Equal(t, evaluateWithProfile(t, "default", tracetest.Request(spans...)).normalizeOrder(), collectCounts(r).normalizeOrder())
	})
}

func TestRunsAcrossServices(t *testing.T) {
	for _, rest := range []float64{second, 10 * minute} {
		runAtSpanTime(t, fmt.Sprint("a sub-agent's fault is its own service's, with a caller that continues for ", rest, " ms"), func(t *testing.T) {
			r := startProcessor(t, "")
			r.sendAtEndTimes(
				tr.Chat("chat", "agent", 10, 100).Usage(10, 1).WithToolCalls(idA),
				tr.Agent("sub", "ask", 120, 200).WithService("research"), tr.Tool("slow", "sub", 130, 900).WithService("research"),
				tr.Tool("ask", "chat", 110, 950).Call(idA), tr.Agent("agent", "", 0, 950+rest),
			)
			advanceClock(pastRunTimeout)
			assert.Equal(t, seriesCounts{"runs clean shop": 1, "runs faulty research": 1, "faulty_runs tool_outlives_agent research": 1},
				collectCounts(r).selectPrefixes("runs", "faulty_runs"))
		})
		for name, asks := range map[string]func(tracetest.Span) tracetest.Span{
			"with ids": func(s tracetest.Span) tracetest.Span { return s.WithToolCalls(idA) }, "without": func(s tracetest.Span) tracetest.Span { return s.Finish("tool_calls") },
		} {
			runAtSpanTime(t, fmt.Sprint("a tool counts under the service that asked, ", name, ", in ", rest, " ms"), func(t *testing.T) {
				r := startProcessor(t, "")
				r.sendAtEndTimes(
					asks(tr.Chat("chat", "agent", 10, 100).Usage(10, 1)), tr.Tool("tool", "serve", 120, 200).Call(idA).WithService("tools"),
					tr.Other("serve", "agent", 110, 210).WithService("tools"), tr.Agent("agent", "", 0, 210+rest),
				)
				advanceClock(pastRunTimeout)
				assert.Equal(t, 1, r.sumMetric("tool_calls_requested", "service=shop"))
				assert.Equal(t, 1, r.sumMetric("tool_calls_executed", "service=shop"))
				assert.Zero(t, r.sumMetric("tool_calls_executed", "service=tools")+r.sumMetric("runs", "service=tools"))
			})
		}
	}
	runAtSpanTime(t, "sub-agents that are released before their parent arrives are one run with it", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAtEndTimes(tr.Agent("first", "flow", 10, minute), tr.Agent("second", "flow", minute, 2*minute), tr.Agent("flow", "", 0, 3*minute))
		advanceClock(pastRunTimeout)
		assert.Equal(t, seriesCounts{"runs clean shop": 1}, collectCounts(r))
	})
	runAtSpanTime(t, "an agent whose root is exported elsewhere counts at once", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(tr.Agent("agent", "elsewhere", 0, 100))
		assert.Equal(t, "clean", r.getAttribute("agent", "verdict"))
		assert.Equal(t, 1, r.sumMetric("runs"))
		advanceClock(pastRunTimeout)
		assert.Equal(t, seriesCounts{"runs clean shop": 1}, collectCounts(r))
	})
}

func TestTraceStateLoss(t *testing.T) {
	// sendAcrossRestart sends run[0], restarts the processor, and sends the rest.
	sendAcrossRestart := func(t *testing.T, before, after string, run []tracetest.Span) (*testProcessor, seriesCounts) {
		disk := newFakeStorage()
		first := startProcessor(t, before, disk)
		first.sendAtEndTimes(run[0])
		advanceClock(time.Minute)
		first.stop()
		r := startProcessor(t, after, disk)
		r.sendAtEndTimes(run[1:]...)
		advanceClock(pastRunTimeout)
		return r, collectCounts(first, r)
	}
	unverified := seriesCounts{
		"runs incomplete shop": 1, "tokens_counted input": 200, "tokens_counted output": 20, "tokens_unverified input": 100, "tokens_unverified output": 10,
	}
	runAtSpanTime(t, "a restart with storage loses no trace state", func(t *testing.T) {
		_, actual := sendAcrossRestart(t, "storage: store", "storage: store", newPausedRun(tr, 5*minute))
		assert.Equal(t, pausedRunCounts, actual)
	})
	for name, settings := range map[string][2]string{
		"without storage": {"", ""}, "that turns storage on": {"", "storage: store"}, "that changes metadata_keys": {"storage: store", storageConfig},
	} {
		runAtSpanTime(t, "a restart "+name+" counts no token twice", func(t *testing.T) {
			r, actual := sendAcrossRestart(t, settings[0], settings[1], newPausedRun(tr, 5*minute))
			assert.Equal(t, unverified, actual)
			assert.Equal(t, "unverified", r.getAttribute("agent", "usage.role"))
			assert.Equal(t, "incomplete", r.getAttribute("agent", "verdict"))
		})
	}
	runAtSpanTime(t, "an agent that arrives alone after a restart is unverified", func(t *testing.T) {
		r, actual := sendAcrossRestart(t, "", "", []tracetest.Span{newPausedRun(tr, 0)[0], tr.Agent("agent", "", 0, 5*minute).Usage(100, 10)})
		assert.Equal(t, 100, actual["tokens_counted input"])
		assert.Equal(t, 100, actual["tokens_unverified input"])
		assert.Nil(t, r.getAttribute("agent", "usage.input_tokens"))
	})
	runAtSpanTime(t, "an agent that ended while the Collector was down is not counted again", func(t *testing.T) {
		_, actual := sendAcrossRestart(t, "", "", []tracetest.Span{newPausedRun(tr, 0)[0], tr.Agent("agent", "", 0, 55*second).Usage(100, 10)})
		assert.Equal(t, 100, actual["tokens_counted input"])
	})
	runAtSpanTime(t, "a tool whose model call was forwarded before a restart is not an orphan", func(t *testing.T) {
		r, _ := sendAcrossRestart(t, "", "", []tracetest.Span{tr.Chat("chat", "job", 10, 100).Usage(1, 1), tr.Tool("tool", "job", 110, 5*minute), tr.Other("job", "", 0, 5*minute+10)})
		assert.Empty(t, r.listFindings())
		assert.Zero(t, r.sumMetric("faulty_runs"))
	})
	runAtSpanTime(t, "a run that is idle for longer than run_timeout counts no token twice", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAtEndTimes(newPausedRun(tr, 70*minute)...)
		advanceClock(pastRunTimeout)
		assert.Equal(t, unverified.selectPrefixes("tokens"), collectCounts(r).selectPrefixes("tokens"))
		assert.Empty(t, r.listFindings())
	})
	runAtSpanTime(t, "saved traces with their old times are counted", func(t *testing.T) {
		advanceClockTo(24 * 60 * minute)
		r := startProcessor(t, "")
		r.sendAndWait(tr.Agent("agent", "", 0, 180*minute).Usage(100, 10))
		assert.Equal(t, seriesCounts{"runs clean shop": 1, "tokens_counted input": 100, "tokens_counted output": 10}, collectCounts(r))
	})
	runAtSpanTime(t, "a timeout is reported once, whatever restarts follow", func(t *testing.T) {
		disk := newFakeStorage()
		first := startProcessor(t, storageConfig, disk)
		// Both trace states are in one record, which the second trace keeps in storage.
		first.sendAndWait(newPausedRun(tr, 0)[0], newPausedRun(tr2, 0)[0])
		first.sendAtEndTimes(newPausedRun(tr2, 50*minute)[1])
		advanceClock(20 * time.Minute)
		second := startProcessor(t, storageConfig, disk.snapshot())
		advanceClock(time.Minute)
		assert.Equal(t, 1, first.sumMetric("runs")+second.sumMetric("runs"))
	})
}

// newRunWithExternalRoot returns a run whose root is exported to another backend, so that its trace stays open.
func newRunWithExternalRoot(trace tracetest.Trace, service string, at float64) (spans []tracetest.Span) {
	for i := range 4 {
		spans = append(spans, trace.Chat(fmt.Sprint(i), "agent", at-90, at-10).Usage(int64(trace), int64(i+1)).WithService(service))
	}
	return append(spans, trace.Agent("agent", "away", at-100, at).WithService(service))
}

func TestTraceStateEviction(t *testing.T) {
	skipIfShort(t)
	// flood sends runs for half an hour, between a paused run's first call and the rest.
	flood := func(t *testing.T, r *testProcessor, tenant string, other func(tracetest.Trace, float64) []tracetest.Span) {
		r.countAndDiscard()
		run := newPausedRun(tr, 30*minute)
		run[2].Set("gen_ai.agent.name", "paused")
		r.sendAtEndTimes(run[0])
		for i := range 600 {
			at := float64(i+1) * 3 * second
			advanceClockTo(at)
			var spans []tracetest.Span
			for j := range 10 {
				spans = append(spans, other(tracetest.Trace(2+10*i+j), at)...)
			}
			require.NoError(t, r.consumeAs(tenant, tracetest.Request(spans...)))
		}
		assert.Greater(t, r.sumMetric("held_bytes"), 1<<19, "trace states use the free memory")
		assert.LessOrEqual(t, r.sumMetric("held_bytes"), 1<<20)
		r.setDownstream(nil)
		r.sendAtEndTimes(run[1:]...)
		advanceClock(pastDecisionWait)
	}
	pausedAgent := func(r *testProcessor, key string) any {
		for span := range corpus.Spans(r.output()...) {
			if span.TraceID() == tr.ID() && span.SpanID() == tracetest.SpanID("agent") {
				return corpus.Value(span.Attributes(), key).AsRaw()
			}
		}
		return "not delivered"
	}
	const yaml = "memory_limit_mib: 1, metadata_keys: [x-tenant]"
	for name, test := range map[string]struct {
		tenant  string
		other   func(tracetest.Trace, float64) []tracetest.Span
		dropped bool
	}{
		"another tenant's open runs":      {"other", func(t tracetest.Trace, at float64) []tracetest.Span { return newRunWithExternalRoot(t, "shop", at) }, true},
		"another service's open runs":     {"", func(t tracetest.Trace, at float64) []tracetest.Span { return newRunWithExternalRoot(t, "batch", at) }, true},
		"its own service's finished runs": {"", func(t tracetest.Trace, _ float64) []tracetest.Span { return newHealthyRun(t) }, false},
	} {
		runAtSpanTime(t, "a paused run keeps its token totals under memory pressure from "+name, func(t *testing.T) {
			r := startProcessor(t, yaml)
			flood(t, r, test.tenant, test.other)
			assert.Equal(t, "clean", pausedAgent(r, "verdict"))
			assert.Equal(t, "rollup", pausedAgent(r, "usage.role"))
			assert.EqualValues(t, 200, pausedAgent(r, "run.input_tokens"))
			assert.Equal(t, test.dropped, r.sumMetric("outlines_dropped") > 0)
			assert.Equal(t, test.dropped, r.logs.FilterMessageSnippet("Evicting open traces").Len() > 0)
		})
	}
	runAtSpanTime(t, "an open run is compacted to its token totals before it is evicted", func(t *testing.T) {
		r := startProcessor(t, yaml)
		flood(t, r, "", func(t tracetest.Trace, at float64) []tracetest.Span {
			if t%5 != 0 {
				return nil
			}
			spans := newRunWithExternalRoot(t, "shop", at)
			for i := range 10 {
				spans = append(spans, t.Other(fmt.Sprint("db", i), "agent", at-50, at-40))
			}
			return spans
		})
		assert.Zero(t, r.sumMetric("outlines_dropped"))
		assert.Equal(t, "incomplete", pausedAgent(r, "verdict"))
		assert.Equal(t, "rollup", pausedAgent(r, "usage.role"))
		assert.EqualValues(t, 200, pausedAgent(r, "run.input_tokens"))
		assert.EqualValues(t, 2, pausedAgent(r, "run.model_calls"))
	})
	runAtSpanTime(t, "an evicted run counts no token twice", func(t *testing.T) {
		r := startProcessor(t, yaml)
		flood(t, r, "", func(t tracetest.Trace, at float64) []tracetest.Span { return newRunWithExternalRoot(t, "shop", at) })
		assert.Equal(t, "unverified", pausedAgent(r, "usage.role"))
		assert.Zero(t, r.sumMetric("findings", "level=warning"))
	})
}

var fullSize = flag.Bool("full-size", false, "also run the tests that take minutes, at the default memory limit")

func TestPausedRunKeepsItsTokenTotalsAtFullSize(t *testing.T) {
	if !*fullSize {
		t.Skip("needs -full-size")
	}
	runAtSpanTime(t, "with 5,000 spans a second of its own service", func(t *testing.T) {
		r := startProcessor(t, "")
		r.countAndDiscard()
		run := newPausedRun(tr, 30*minute)
		r.sendAtEndTimes(run[0])
		other := tr
		for at := second; at <= 30*minute; at += second {
			advanceClockTo(at)
			for range 10 {
				var spans []tracetest.Span
				for len(spans) < 500 {
					// One run in twenty stays open.
					other++
					if other%20 == 0 {
						spans = append(spans, newRunWithExternalRoot(other, "shop", at)...)
					} else {
						spans = append(spans, newHealthyRun(other)...)
					}
				}
				r.send(spans...)
			}
		}
		t.Logf("%d spans, %d MiB held, %d trace states evicted", r.sumMetric("spans_received"), r.sumMetric("held_bytes")>>20, r.sumMetric("outlines_dropped"))
		advanceClock(pastDecisionWait)
		r.setDownstream(nil)
		r.sendAtEndTimes(run[1:]...)
		advanceClock(pastDecisionWait)
		assert.Equal(t, "rollup", r.getAttribute("agent", "usage.role"))
		assert.EqualValues(t, 200, r.getAttribute("agent", "run.input_tokens"))
		assert.Zero(t, r.sumMetric("tokens_unverified"))
		t.Log("verdict:", r.getAttribute("agent", "verdict"))
	})
}

func TestOversizedTraces(t *testing.T) {
	const calls = 40_000
	for name, order := range map[string]func([]tracetest.Span) [][]tracetest.Span{
		"in one request": func(s []tracetest.Span) [][]tracetest.Span { return [][]tracetest.Span{s} },
		"in many":        func(s []tracetest.Span) [][]tracetest.Span { return slices.Collect(slices.Chunk(s, 500)) },
		"agent first": func(s []tracetest.Span) [][]tracetest.Span {
			return append([][]tracetest.Span{s[calls:]}, slices.Collect(slices.Chunk(s[:calls], 500))...)
		},
	} {
		runWithFakeClock(t, "are evaluated in parts, "+name, func(t *testing.T) {
			if name != "in many" {
				skipIfShort(t)
			}
			disk := newFakeStorage()
			r := startProcessor(t, "memory_limit_mib: 32, storage: store", disk)
			delivered := r.countAndDiscard()
			var spans []tracetest.Span
			for i := 0.0; i < calls; i++ {
				spans = append(spans, tr.Chat(fmt.Sprint(i), "agent", 2*i, 2*i+1).Usage(10, 1))
			}
			for _, part := range order(append(spans, tr.Agent("agent", "", 0, 2*calls).Usage(10*calls, calls))) {
				r.send(part...)
			}
			advanceClock(pastRunTimeout)
			assert.EqualValues(t, calls+1, delivered.Load())
			assert.Equal(t, seriesCounts{"runs incomplete shop": 1, "tokens_counted input": 10 * calls, "tokens_counted output": calls}, collectCounts(r))
			assert.Equal(t, calls, r.sumMetric("model_calls"))
			assert.Equal(t, 1, r.logs.FilterMessageSnippet("evaluated in parts").Len())
			assert.Empty(t, disk.listKeys(""))
		})
	}
}

func TestOrphanIsReportedWhenItsAgentEndsAfterItsRelease(t *testing.T) {
	runAtSpanTime(t, "under a worker that never ends", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAtEndTimes(tr.Chat("chat", "agent", 5, 100).Usage(9, 1).WithToolCalls(idA), tracetest.Trace(2).Tool("tool", "worker", 110, 300).Call(idA), tr.Agent("agent", "", 0, 3*minute))
		advanceClock(pastRunTimeout)
		assert.Equal(t, 1, r.sumMetric("findings", "rule=orphaned_tool", "level=violation"))
		assert.Equal(t, 1, r.sumMetric("findings"))
		assert.Equal(t, 1, r.sumMetric("faulty_runs"))
	})
}

func TestSubAgentsOfAnOversizedTraceAreAllCounted(t *testing.T) {
	runWithFakeClock(t, "in their own service", func(t *testing.T) {
		const subAgents = 2000
		r := startProcessor(t, "memory_limit_mib: 8")
		r.countAndDiscard()
		var spans []tracetest.Span
		for i := 0.0; i < subAgents; i++ {
			ask, sub := fmt.Sprint("t", i), fmt.Sprint("s", i)
			spans = append(spans, tr.Chat(fmt.Sprint("c", i), sub, 10*i+2, 10*i+3).Usage(10, 1).WithService("research"),
				tr.Agent(sub, ask, 10*i+1, 10*i+4).WithKind(ptrace.SpanKindServer).WithService("research"), tr.Tool(ask, "agent", 10*i, 10*i+5))
		}
		for part := range slices.Chunk(append(spans, tr.Agent("agent", "", 0, 10*subAgents)), 150) {
			r.send(part...)
		}
		advanceClock(pastRunTimeout)
		assert.Equal(t, subAgents, r.sumMetric("runs", "service=research"))
		assert.Equal(t, 1, r.sumMetric("runs", "service=shop"))
	})
}

func TestTenantsShareTheLabelsThatTheyHaveInCommon(t *testing.T) {
	runWithFakeClock(t, "900 tenants with the same six services", func(t *testing.T) {
		r := startProcessor(t, "metadata_keys: [x-tenant]")
		r.countAndDiscard()
		for i := range 900 {
			var spans []tracetest.Span
			for j := range 6 {
				spans = append(spans, tracetest.Trace(1+6*i+j).Agent("agent", "", 0, 9).WithService(fmt.Sprint("service", j)))
			}
			require.NoError(t, r.consumeAs(fmt.Sprint(i), tracetest.Request(spans...)))
		}
		advanceClock(pastDecisionWait)
		assert.Equal(t, 900, r.sumMetric("runs", "service=service5"))
	})
}

func TestExamplesInTheLog(t *testing.T) {
	runWithFakeClock(t, "one a minute for each service and rule", func(t *testing.T) {
		r := startProcessor(t, "")
		for trace := range tracetest.Trace(120) {
			for i, service := range []string{"shop", "bad\n\x1bname"} {
				id := 1 + 2*trace + tracetest.Trace(i)
				r.send(id.Agent("agent", "", 0, 100).WithService(service), id.Tool("tool", "agent", 50, 800).WithService(service))
			}
			advanceClock(time.Second)
		}
		advanceClock(pastDecisionWait)
		examples := r.logs.FilterField(zap.String("rule", "tool_outlives_agent"))
		assert.Equal(t, 2, examples.FilterField(zap.String("service", "bad__name")).Len())
		fields := examples.FilterField(zap.String("service", "shop")).All()[0].ContextMap()
		assert.Equal(t, tr.ID().String(), fields["trace_id"])
		assert.Contains(t, fields["finding"], "ended 700ms after its run")
		assert.Contains(t, fields["fix"], "await the tool")
		assert.Equal(t, 120, r.sumMetric("faulty_runs", "service=bad__name"))
	})
	runWithFakeClock(t, "one tenant can't exhaust another's labels", func(t *testing.T) {
		r := startProcessor(t, "metadata_keys: [x-tenant]")
		for i := range 600 {
			require.NoError(t, r.consumeAs("many", tracetest.Request(tracetest.Trace(i+1).Agent("agent", "", 0, 9).WithService(fmt.Sprint(i)))))
		}
		advanceClock(pastDecisionWait)
		r.sendAndWait(newHealthyRun(tr)...)
		assert.Equal(t, 1, r.sumMetric("runs", "service=shop"))
		assert.Equal(t, 100, r.sumMetric("runs", "service=_other"))
	})
}

// traffic is generated runs of seconds to hours, as their SDKs export them.
type traffic struct {
	exports  []tracetest.Export
	requests []ptrace.Traces
}

func newTraffic(random *rand.Rand, runs int, maxGap time.Duration, generate func(tracetest.Trace) tracetest.Run) traffic {
	var spans []tracetest.Span
	for trace := range tracetest.Trace(runs) {
		run := generate(trace + 1).Spans
		tracetest.DistributeAcrossServices(random, run)
		tracetest.RescaleTimes(random, run, time.Duration(random.Int64N(int64(20*time.Minute))), maxGap)
		spans = append(spans, run...)
	}
	tf := traffic{exports: tracetest.Exports(random, spans)}
	for _, export := range tf.exports {
		tf.requests = append(tf.requests, export.Request)
	}
	return tf
}

// replay sends the traffic, and restarts the processor before about one request in restartOneIn. It waits
// past run_timeout, and returns every processor instance.
func (tf traffic) replay(t *testing.T, random *rand.Rand, yaml string, restartOneIn int) (processors []*testProcessor) {
	advanceClockTo(-second)
	disk := newFakeStorage()
	r := startProcessor(t, yaml, disk)
	for i, export := range tf.exports {
		if restartOneIn > 0 && random.IntN(restartOneIn) == 0 && (strings.Contains(yaml, "storage") || !tf.splitsCallerFromCallee(i)) {
			advanceClock(time.Duration(random.Int64N(int64(time.Until(export.At)) + 1)))
			r.stop()
			processors = append(processors, r)
			r = startProcessor(t, yaml, disk)
		}
		advanceClock(time.Until(export.At))
		r.sendAll(export.Request)
	}
	advanceClock(pastRunTimeout)
	return append(processors, r)
}

// splitsCallerFromCallee reports whether the requests just before index have a span that ended after a
// span of the same trace in the next ones. Without storage, it is unknown that a caller's total includes a
// sub-agent whose service exports it just after a restart.
func (tf traffic) splitsCallerFromCallee(index int) bool {
	const services = 5
	ends := map[pcommon.TraceID]pcommon.Timestamp{}
	for span := range corpus.Spans(tf.requests[max(index-services, 0):index]...) {
		ends[span.TraceID()] = max(ends[span.TraceID()], span.EndTimestamp())
	}
	for span := range corpus.Spans(tf.requests[index:min(index+services, len(tf.requests))]...) {
		if span.EndTimestamp() < ends[span.TraceID()] {
			return true
		}
	}
	return false
}

func collectOutput(processors []*testProcessor) (output []ptrace.Traces) {
	for _, r := range processors {
		output = append(output, r.output()...)
	}
	return output
}

func TestLongRunsAgreeWithCheck(t *testing.T) {
	skipIfShort(t)
	for name, test := range map[string]struct {
		yaml         string
		restartOneIn int
	}{"in one process": {}, "across restarts": {"storage: store", 10}} {
		t.Run(name, func(t *testing.T) {
			forEachSeed(t, 400, func(t *testing.T, random *rand.Rand) {
				tf := newTraffic(random, 3, 55*time.Minute, func(trace tracetest.Trace) tracetest.Run {
					return tracetest.Generate(random, trace, random.IntN(3) == 0)
				})
				processors := tf.replay(t, random, test.yaml, test.restartOneIn)
				expected := evaluateWithProfile(t, "default", tf.requests...)
				assert.Equal(t, expected.normalizeOrder(), collectCounts(processors...).normalizeOrder())
				assert.EqualValues(t, expected["tokens_counted input"], corpus.Read(collectOutput(processors), nil).Tokens.Input)
			})
		})
	}
}

func TestStateLossCausesNoDoubleCountOrFalsePositive(t *testing.T) {
	skipIfShort(t)
	for name, test := range map[string]struct {
		yaml               string
		runs, restartOneIn int
		maxGap             time.Duration
		seeds              uint64
	}{
		"long gaps":                {runs: 3, maxGap: 3 * time.Hour, seeds: 400},
		"restarts without storage": {runs: 3, restartOneIn: 10, maxGap: 55 * time.Minute, seeds: 400},
		"too little memory":        {yaml: "memory_limit_mib: 1", runs: 4000, maxGap: 55 * time.Minute, seeds: 1},
	} {
		t.Run(name, func(t *testing.T) {
			unverifiedTokens := 0
			forEachSeed(t, test.seeds, func(t *testing.T, random *rand.Rand) {
				tf := newTraffic(random, test.runs, test.maxGap, func(trace tracetest.Trace) tracetest.Run {
					return tracetest.GenerateWithSingleRecords(random, trace, false)
				})
				processors := tf.replay(t, random, test.yaml, test.restartOneIn)
				expected, actual := evaluateWithProfile(t, "default", tf.requests...), collectCounts(processors...)
				assert.LessOrEqual(t, actual["tokens_counted input"], expected["tokens_counted input"])
				assert.GreaterOrEqual(t, actual["tokens_counted input"]+actual["tokens_unverified input"], expected["tokens_counted input"])
				for finding, n := range actual.selectPrefixes("findings warning", "findings violation") {
					assert.LessOrEqual(t, n, expected[finding], finding)
				}
				unverifiedTokens += actual["tokens_unverified input"]
			})
			assert.Positive(t, unverifiedTokens)
		})
	}
}

func TestCorpusAgreesWithCheckAfterRunTimeout(t *testing.T) {
	skipIfShort(t)
	forEachCase(t, func(t *testing.T, _ *corpus.Case, requests []ptrace.Traces) {
		for _, profile := range []string{"default", "strict"} {
			r := processRequests(t, "profile: "+profile, requests)
			advanceClock(pastRunTimeout)
			assert.Equal(t, evaluateWithProfile(t, profile, requests...).normalizeOrder(), collectCounts(r).normalizeOrder(), profile)
		}
	})
}
