package processor_test

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// inputPriceConfig makes the cost of a call equal to its input tokens.
const inputPriceConfig = "prices: {models: {m1: {input: 1000000, output: 0}}}"

// collectRunCounts sums runs, violating_runs, faulty_runs by rule and the input of agent_tokens by agent, all by service.
func collectRunCounts(processors ...*testProcessor) seriesCounts {
	counts := seriesCounts{}
	for _, r := range processors {
		for _, m := range r.collectMetrics() {
			sum, _ := m.Data.(metricdata.Sum[int64])
			for _, point := range sum.DataPoints {
				service := getLabel(point.Attributes, "service")
				switch name := strings.TrimPrefix(m.Name, "otelcol_processor_gen_ai_validator_"); {
				case name == "runs", name == "violating_runs":
					counts.add(int(point.Value), name, service)
				case name == "faulty_runs":
					counts.add(int(point.Value), name, service, getLabel(point.Attributes, "rule"))
				case name == "agent_tokens" && getLabel(point.Attributes, "type") == "input":
					counts.add(int(point.Value), name, service, getLabel(point.Attributes, "agent"))
				}
			}
		}
	}
	return counts
}

// A joinScenario has requests by name, and the counts that they give in any order.
type joinScenario struct {
	requests map[string][]tracetest.Span
	expected seriesCounts
	// adjust, if set, changes expected for an order in which the stream cannot give it.
	adjust func(order []string, expected seriesCounts)
}

func withService(service string, spans ...tracetest.Span) (moved []tracetest.Span) {
	for _, span := range spans {
		moved = append(moved, span.WithService(service))
	}
	return moved
}

func newNamedAgent(trace tracetest.Trace, name, parent string, start, end float64) tracetest.Span {
	return trace.Agent(name, parent, start, end).Set("gen_ai.agent.name", name)
}

func listJoinScenarios() map[string]joinScenario {
	chat := withService("shop", tr.Chat("chat", "planner", 10, 100).Usage(1000, 1).WithToolCalls(idA))
	agent := withService("shop", newNamedAgent(tr, "planner", "", 0, 900))
	newOrphan := func(trace tracetest.Trace, start float64, input int64) []tracetest.Span {
		return withService("worker", trace.Tool("tool", "", start, start+90).Call(idA), trace.Chat("inner", "tool", start+10, start+80).Usage(input, 1))
	}
	newHost := func(end float64) []tracetest.Span {
		return withService("shop", newNamedAgent(tr2, "host", "", 0, end), tr2.Chat("own", "host", 10, 40).Usage(500, 1).Finish("stop"),
			tr2.Tool("tool", "host", 110, 200).Call(idA), tr2.Chat("inner", "tool", 120, 190).Usage(30, 1))
	}
	keepSpendInHost := func(order []string, expected seriesCounts) {
		if slices.Index(order, "host") < slices.Index(order, "chat") {
			expected["agent_tokens shop planner"] -= 30
			expected["agent_tokens shop host"] += 30
		}
	}
	return map[string]joinScenario{
		"two attempts": {
			requests: map[string][]tracetest.Span{"chat": chat, "agent": agent, "try1": newOrphan(tr2, 110, 30), "try2": newOrphan(tr3, 310, 4)},
			expected: seriesCounts{"runs shop": 1, "violating_runs shop": 1, "faulty_runs shop orphaned_tool": 1, "agent_tokens shop planner": 1034},
		},
		"run with its own violation": {
			requests: map[string][]tracetest.Span{
				"run": slices.Concat(chat, agent), "orphan": newOrphan(tr2, 110, 30), "tail": withService("shop", tr.Tool("slow", "planner", 800, 2000)),
			},
			expected: seriesCounts{
				"runs shop": 1, "violating_runs shop": 1, "faulty_runs shop orphaned_tool": 1, "faulty_runs shop tool_outlives_agent": 1, "agent_tokens shop planner": 1030,
			},
		},
		"late call of an orphan": {
			requests: map[string][]tracetest.Span{"run": slices.Concat(chat, agent), "tool": newOrphan(tr2, 110, 30)[:1], "inner": newOrphan(tr2, 110, 30)[1:]},
			expected: seriesCounts{"runs shop": 1, "violating_runs shop": 1, "faulty_runs shop orphaned_tool": 1, "agent_tokens shop planner": 1030},
		},
		"orphan under a step": {
			requests: map[string][]tracetest.Span{
				"chat": chat, "agent": agent,
				"orphan": withService("worker", tr2.Step("task", "", 105, 210), tr2.Tool("tool", "task", 110, 200).Call(idA), tr2.Chat("inner", "tool", 120, 190).Usage(30, 1)),
			},
			expected: seriesCounts{"runs shop": 1, "violating_runs shop": 1, "faulty_runs shop orphaned_tool": 1, "agent_tokens shop planner": 1030},
		},
		"linked tool": {
			requests: map[string][]tracetest.Span{
				"run": slices.Concat(chat, agent), "tool": withService("worker", tr2.Tool("tool", "", 110, 200).Call(idA).Usage(30, 1).Link(tr, "planner")),
			},
			expected: seriesCounts{"runs shop": 1, "agent_tokens shop planner": 1030},
		},
		"step as the run": {
			requests: map[string][]tracetest.Span{"chat": chat, "step": withService("shop", tr.Step("planner", "", 0, 900)), "orphan": newOrphan(tr2, 110, 30)},
			expected: seriesCounts{"runs shop": 1, "violating_runs shop": 1, "faulty_runs shop orphaned_tool": 1, "agent_tokens shop": 1030},
		},
		"orphan of an orphan's sub-agent": {
			requests: map[string][]tracetest.Span{
				"run": slices.Concat(chat, agent),
				"first": withService("worker", tr2.Tool("tool", "", 110, 800).Call(idA), newNamedAgent(tr2, "helper", "tool", 120, 790),
					tr2.Chat("inner", "helper", 130, 190).Usage(30, 1).WithToolCalls(idB)),
				"second": withService("worker", tr3.Tool("tool", "", 200, 300).Call(idB).Usage(4, 1)),
			},
			expected: seriesCounts{
				"runs shop": 1, "violating_runs shop": 1, "faulty_runs shop orphaned_tool": 1, "agent_tokens shop planner": 1000, "agent_tokens worker helper": 34,
			},
		},
		"leak into an open run": {
			requests: map[string][]tracetest.Span{"chat": chat, "agent": agent, "host": newHost(900)},
			expected: seriesCounts{
				"runs shop": 2, "violating_runs shop": 2, "faulty_runs shop tool_wrong_parent": 2, "agent_tokens shop planner": 1030, "agent_tokens shop host": 500,
			},
			adjust: keepSpendInHost,
		},
		"leak into a run that has ended": {
			requests: map[string][]tracetest.Span{"chat": chat, "agent": agent, "host": newHost(50)},
			expected: seriesCounts{
				"runs shop": 2, "violating_runs shop": 2, "faulty_runs shop tool_outlives_agent": 2, "agent_tokens shop planner": 1030, "agent_tokens shop host": 500,
			},
			adjust: keepSpendInHost,
		},
		"call that a later run executes": {
			requests: map[string][]tracetest.Span{"chat": chat, "agent": withService("shop", newNamedAgent(tr, "planner", "", 0, 102)), "host": newHost(900)},
			expected: seriesCounts{"runs shop": 2, "agent_tokens shop planner": 1000, "agent_tokens shop host": 530},
		},
	}
}

// permute yields every order of names.
func permute(names []string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		if len(names) == 0 {
			yield(nil)
		}
		for i, first := range names {
			for rest := range permute(slices.Delete(slices.Clone(names), i, i+1)) {
				if !yield(append([]string{first}, rest...)) {
					return
				}
			}
		}
	}
}

// A joinDeployment sends each request after the previous one's release, and returns every processor once all traces have timed out.
type joinDeployment func(t *testing.T, requests []ptrace.Traces) []*testProcessor

func sendToOneProcessor(t *testing.T, requests []ptrace.Traces) []*testProcessor {
	r := startProcessor(t, inputPriceConfig)
	for _, request := range requests {
		r.sendAll(request)
		advanceClock(pastDecisionWait + time.Second)
	}
	advanceClock(pastRunTimeout)
	return []*testProcessor{r}
}

func sendWithRestarts(t *testing.T, requests []ptrace.Traces) (processors []*testProcessor) {
	disk := newFakeStorage()
	for _, request := range requests {
		r := startProcessor(t, "storage: store, "+inputPriceConfig, disk)
		r.sendAll(request)
		advanceClock(pastDecisionWait + time.Second)
		r.stop()
		processors = append(processors, r)
	}
	last := startProcessor(t, "storage: store, "+inputPriceConfig, disk)
	advanceClock(pastRunTimeout)
	return append(processors, last)
}

func sendToReplicaPerTrace(t *testing.T, requests []ptrace.Traces) []*testProcessor {
	c := startCluster(t, inputPriceConfig, 3)
	for _, request := range requests {
		for i, trace := range []tracetest.Trace{tr, tr2, tr3} {
			if corpus.TraceIDs(request)[trace.ID()] {
				c.running[i].sendAll(request)
			}
		}
		advanceClock(pastDecisionWait + time.Second)
	}
	advanceClock(pastRunTimeout)
	return c.listProcessors()
}

func TestJoinedToolsCountOnceForTheirIssuerInAnyOrder(t *testing.T) {
	deployments := map[string]joinDeployment{"one processor": sendToOneProcessor, "restarts": sendWithRestarts, "replicas": sendToReplicaPerTrace}
	for scenarioName, scenario := range listJoinScenarios() {
		orders := slices.Collect(permute(slices.Sorted(maps.Keys(scenario.requests))))
		for deploymentName, deploy := range deployments {
			for i, order := range orders {
				if testing.Short() && i%5 != 0 {
					continue
				}
				runAtSpanTime(t, fmt.Sprint(scenarioName, "/", deploymentName, "/", order), func(t *testing.T) {
					var requests []ptrace.Traces
					for _, name := range order {
						requests = append(requests, tracetest.Request(scenario.requests[name]...))
					}
					expected := maps.Clone(scenario.expected)
					if scenario.adjust != nil {
						scenario.adjust(order, expected)
					}
					advanceClock(5 * time.Second)
					processors := deploy(t, requests)
					assert.Equal(t, expected, collectRunCounts(processors...))
					newCheckOracle(t, "", requests...).assertEqual(t, processors...)
				})
			}
		}
	}
}

func TestRunIsFaultyIfItsJoinedToolArrivesWithinTheWait(t *testing.T) {
	for name, scenario := range listJoinScenarios() {
		for order := range permute(slices.Sorted(maps.Keys(scenario.requests))) {
			runAtSpanTime(t, fmt.Sprint(name, "/", order), func(t *testing.T) {
				advanceClock(5 * time.Second)
				r := startProcessor(t, inputPriceConfig)
				for _, name := range order {
					r.send(scenario.requests[name]...)
					advanceClock(200 * time.Millisecond)
				}
				advanceClock(pastDecisionWait)
				assert.Equal(t, scenario.expected, collectRunCounts(r))
				assert.Equal(t, scenario.expected["violating_runs shop"], r.sumMetric("runs", "verdict=faulty"))
				assert.InDelta(t, sumCost("cost", r), sumCost("agent_cost", r), 1e-12)
			})
		}
	}
}

func TestReplicasCountToolsThatArriveWithTheirRun(t *testing.T) {
	for name, scenario := range listJoinScenarios() {
		for _, isShutdown := range []bool{false, true} {
			runAtSpanTime(t, fmt.Sprint(name, "/shutdown ", isShutdown), func(t *testing.T) {
				c := startCluster(t, inputPriceConfig, 3)
				advanceClock(5 * time.Second)
				for _, spans := range scenario.requests {
					c.running[slices.IndexFunc([]tracetest.Trace{tr, tr2, tr3}, func(trace tracetest.Trace) bool { return trace.ID() == spans[0].TraceID() })].send(spans...)
				}
				if isShutdown {
					advanceClock(10 * time.Second)
					c.restartAll()
					advanceClock(pastRunTimeout)
				}
				// Two replicas that ask for one lease at the same instant wait for seconds.
				advanceClock(pastDecisionWait + 10*time.Second)
				assert.Equal(t, scenario.expected, collectRunCounts(c.listProcessors()...))
			})
		}
	}
}

func TestOrphanWithoutAnIssuerIsARunOfItsOwn(t *testing.T) {
	orphan := tr2.Tool("tool", "", 110, 200).Call(idA).WithService("worker")
	expected := seriesCounts{"runs worker": 1, "violating_runs worker": 1, "faulty_runs worker orphaned_tool": 1}
	runWithFakeClock(t, "at once if it has no call id", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(tr2.Tool("tool", "", 110, 200).WithService("worker"))
		assert.Equal(t, expected, collectRunCounts(r))
	})
	runWithFakeClock(t, "after correlation.window", func(t *testing.T) {
		r := startProcessor(t, "correlation: {window: 3m}")
		r.sendAndWait(orphan)
		assert.Equal(t, 1, r.sumMetric("findings", "rule=orphaned_tool"))
		assert.Empty(t, collectRunCounts(r))
		advanceClock(3 * time.Minute)
		assert.Equal(t, expected, collectRunCounts(r))
		assert.Equal(t, 1, r.sumMetric("runs", "verdict=faulty"))
		advanceClock(pastRunTimeout)
		assert.Equal(t, expected, collectRunCounts(r))
	})
	runWithFakeClock(t, "at a shutdown without storage", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(orphan)
		r.stop()
		assert.Equal(t, expected, collectRunCounts(r))
	})
	runWithFakeClock(t, "once across restarts with storage", func(t *testing.T) {
		disk := newFakeStorage()
		var processors []*testProcessor
		for i, uptime := range []time.Duration{time.Minute, 11 * time.Minute, pastRunTimeout} {
			r := startProcessor(t, "storage: store", disk)
			if i == 0 {
				r.send(orphan)
			}
			advanceClock(uptime)
			r.stop()
			processors = append(processors, r)
		}
		assert.Equal(t, expected, collectRunCounts(processors[1]))
		assert.Equal(t, expected, collectRunCounts(processors...))
	})
}

func TestShutdownCountsABufferedOrphanForItsIssuer(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		scenario := listJoinScenarios()["two attempts"]
		r := startProcessor(t, "")
		for _, spans := range scenario.requests {
			r.send(spans...)
		}
		r.stop()
		assert.Equal(t, scenario.expected, collectRunCounts(r))
	})
}

func TestLongRunGetsOrphansWhoseIndexEntriesHaveExpired(t *testing.T) {
	runAtSpanTime(t, "", func(t *testing.T) {
		const turnCount, turnMillis = 50, 60_000
		r := startProcessor(t, "")
		for turn := range turnCount {
			start, call := float64(turn*turnMillis), fmt.Sprint(idA, turn, "x")
			advanceClockTo(start + 300)
			r.send(tr.Chat(fmt.Sprint("c", turn), "planner", start+10, start+100).Usage(100, 1).WithToolCalls(call).WithService("shop"),
				(tr2+tracetest.Trace(turn)).Tool("tool", "", start+110, start+200).Call(call).Usage(7, 1).WithService("worker"))
		}
		// The last orphan must be released before the run. Shards release traces with one deadline in any
		// order, and a recount of a trace that has been loaded this often is postponed by seconds.
		advanceClock(time.Second)
		r.sendAndWait(newNamedAgent(tr, "planner", "", 0, (turnCount-1)*turnMillis+250).WithService("shop"))
		expected := seriesCounts{"runs shop": 1, "violating_runs shop": 1, "faulty_runs shop orphaned_tool": 1, "agent_tokens shop planner": turnCount * 107}
		require.Equal(t, expected, collectRunCounts(r))
		assert.Equal(t, "faulty", r.getAttribute("planner", "verdict"))
		advanceClock(pastRunTimeout)
		assert.Equal(t, expected, collectRunCounts(r))
	})
}

func TestManyLateOrphansOfOneRunAreAllCounted(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		const orphanCount = 100
		r := startProcessor(t, "")
		var calls []string
		for i := range orphanCount {
			calls = append(calls, fmt.Sprint(idA, i, "x"))
		}
		r.sendAndWait(withService("shop", newNamedAgent(tr, "planner", "", 0, 900), tr.Chat("chat", "planner", 10, 100).Usage(100, 1).WithToolCalls(calls...))...)
		for i, call := range calls {
			r.send((tr2+tracetest.Trace(i)).Tool("tool", "", 110, 200).Call(call).Usage(7, 1))
			advanceClock(time.Second)
		}
		advanceClock(time.Minute)
		expected := seriesCounts{"runs shop": 1, "violating_runs shop": 1, "faulty_runs shop orphaned_tool": 1, "agent_tokens shop planner": 100 + orphanCount*7}
		assert.Equal(t, expected, collectRunCounts(r))
	})
}

func TestCorpusRunCountsAgreeWithCheck(t *testing.T) {
	skipIfShort(t)
	var requests []ptrace.Traces
	for _, c := range corpus.StreamCases(t, "*") {
		requests = append(requests, c.Requests(t)...)
	}
	runWithFakeClock(t, "", func(t *testing.T) {
		r := processRequests(t, "", requests)
		advanceClock(pastRunTimeout)
		expected := evaluateWithConfig(t, "", requests...)
		assert.Equal(t, expected.selectPrefixes("runs ", "faulty_runs "), collectCounts(r).selectPrefixes("runs ", "faulty_runs "))
	})
}
