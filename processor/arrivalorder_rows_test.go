package processor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// A lateScenario is a trace with correct totals, of which the spans named in late miss the first release.
type lateScenario struct {
	spans []tracetest.Span
	late  []string
	// lowerBound is the input tokens that are counted without the late spans, and total those that were billed.
	lowerBound, total int
}

func (s lateScenario) split() (early, late []tracetest.Span) {
	for _, span := range s.spans {
		if slices.Contains(s.late, tracetest.Name(span.SpanID())) {
			late = append(late, span)
		} else {
			early = append(early, span)
		}
	}
	return early, late
}

func newSpringTool(name string, start float64) tracetest.Span {
	return tr.Other(name, "client", start, start+9).Set("spring.ai.kind", "tool_call").Set("gen_ai.operation.name", "framework")
}

func newLateScenarios() map[string]lateScenario {
	type spans = []tracetest.Span
	return map[string]lateScenario{
		"one model call of an agent that has a total": {newHealthyRun(tr), []string{"chat2"}, 100, 300},
		"the HTTP span between two records of one call": {spans{
			tr.Agent("agent", "", 0, 100), tr.Chat("outer", "agent", 10, 90).Usage(100, 10), tr.Other("http", "outer", 11, 89), tr.Chat("inner", "http", 12, 88).Usage(100, 10),
		}, []string{"http"}, 100, 100},
		"the HTTP span between two records with one response id": {spans{
			tr.Chat("outer", "", 10, 90).Usage(100, 10).Response(idA), tr.Other("http", "outer", 11, 89), tr.Chat("inner", "http", 12, 88).Usage(100, 10).Response(idA),
		}, []string{"http"}, 100, 100},
		"the HTTP span between an estimate and a server's record": {spans{
			tr.Chat("outer", "", 10, 90).Usage(120, 9), tr.Other("http", "outer", 11, 89),
			tr.Other("server", "http", 12, 88).Usage(100, 10).WithKind(ptrace.SpanKindServer).WithService("inference"),
		}, []string{"http"}, 100, 100},
		"a step and a sub-agent, under an agent whose total leaves sub-agents out": {spans{
			tr.Agent("agent", "", 0, 100).Usage(100, 10), tr.Step("step", "agent", 1, 99), tr.Chat("chat1", "step", 2, 10).Usage(100, 10),
			tr.Agent("sub", "step", 20, 90).Usage(250, 25), tr.Chat("chat2", "sub", 21, 89).Usage(250, 25),
		}, []string{"step", "sub"}, 350, 350},
		"the middle one of three nested agents": {spans{
			tr.Agent("outer", "", 0, 100).Usage(500, 50), tr.Agent("middle", "outer", 10, 90), tr.Chat("chat", "middle", 11, 19).Usage(290, 29).WithService("far"),
			tr.Agent("inner", "middle", 20, 80).Usage(290, 29),
		}, []string{"middle", "chat"}, 500, 1080},
		"the step between a wrapper and its calls": {spans{
			tr.Chat("loop", "", 0, 100).Usage(300, 30).Response(idB), tr.Step("step", "loop", 1, 99),
			tr.Chat("chat1", "step", 2, 40).Usage(100, 10).Response(idA), tr.Chat("chat2", "step", 50, 98).Usage(200, 20).Response(idB),
		}, []string{"step"}, 100, 300},
		"the graph of a call and of the parser that repeats its usage": {spans{
			tr.Step("graph", "", 0, 100), tr.Chat("chat", "graph", 1, 50).Usage(100, 10), tr.Step("parser", "graph", 51, 52).Usage(100, 10),
		}, []string{"graph"}, 100, 100},
		"the call that a parser repeats": {spans{
			tr.Step("graph", "", 0, 100), tr.Chat("chat", "graph", 1, 50).Usage(100, 10), tr.Step("parser", "graph", 51, 52).Usage(100, 10),
		}, []string{"chat"}, 100, 100},
		"the record that shows a call to be a cache hit": {spans{
			tr.Agent("agent", "", 0, 100), tr.Chat("outer", "agent", 10, 50).Usage(100, 10).Response(idA),
			tr.Chat("inner", "outer", 11, 49).Usage(100, 10).WithLibrary("client"), tr.Chat("hit", "agent", 60, 61).Usage(100, 10).Response(idA),
		}, []string{"outer"}, 100, 100},
		"the call that a step totals and a cache hit repeats": {spans{
			tr.Agent("agent", "", 0, 100), tr.Step("step", "agent", 10, 50).Usage(100, 10),
			tr.Chat("chat", "step", 11, 49).Usage(100, 10).Response(idA), tr.Chat("hit", "agent", 60, 61).Usage(100, 10).Response(idA),
		}, []string{"chat"}, 100, 100},
		"the call that a cache hit of another service repeats": {spans{
			tr.Agent("agent", "", 0, 100), tr.Chat("chat", "agent", 11, 49).Usage(100, 10).Response(idA),
			tr.Chat("hit", "agent", 60, 61).Usage(100, 10).Response(idA).WithService("far"),
		}, []string{"chat"}, 100, 100},
		"one of the calls beside an agent that has a total": {spans{
			tr.Other("root", "", 0, 100), tr.Agent("agent", "root", 1, 99).Usage(300, 30),
			tr.Chat("chat1", "root", 2, 40).Usage(100, 10), tr.Tool("tool", "agent", 41, 49), tr.Chat("chat2", "root", 50, 98).Usage(200, 20),
		}, []string{"chat2"}, 300, 300},
		"the tool and the first of the calls beside an agent that has a total": {spans{
			tr.Other("root", "", 0, 100), tr.Agent("agent", "root", 1, 99).Usage(300, 30), tr.Chat("chat1", "root", 2, 40).Usage(100, 10).Response(idA),
			tr.Tool("tool", "agent", 41, 49), tr.Chat("chat2", "root", 50, 98).Usage(200, 20).Response(idB).Finish("stop"),
		}, []string{"chat1", "tool"}, 300, 300},
		"the calls of a total, of which a cache hit repeats one": {spans{
			tr.Agent("agent", "", 0, 5000), tr.Agent("sub", "agent", 10, 4000).Usage(300, 30), tr.Chat("chat1", "sub", 20, 2000).Usage(200, 20),
			tr.Chat("chat2", "sub", 2010, 3990).Usage(100, 10).Response(idA), tr.Chat("hit", "agent", 4010, 4030).Usage(100, 10).Response(idA),
		}, []string{"chat1", "chat2"}, 300, 300},
		"the call whose cache hit an agent's total leaves out": {spans{
			tr.Agent("agent", "", 0, 5000).Usage(200, 20), tr.Chat("chat1", "agent", 20, 2000).Usage(200, 20), tr.Agent("sub", "agent", 2005, 4000),
			tr.Chat("chat2", "sub", 2010, 3990).Usage(100, 10).Response(idA), tr.Chat("hit", "agent", 4010, 4030).Usage(100, 10).Response(idA),
		}, []string{"sub", "chat2"}, 300, 300},
		"a tool between two running totals": {spans{
			tr.Other("client", "", 0, 100), tr.Chat("chat1", "client", 1, 9).Usage(100, 10), newSpringTool("tool1", 10),
			tr.Chat("chat2", "client", 20, 29).Usage(250, 20), newSpringTool("tool2", 30), tr.Chat("chat3", "client", 40, 49).Usage(450, 50),
		}, []string{"tool1"}, 450, 450},
		"the step above a call, under an agent whose total leaves nothing out": {spans{
			tr.Agent("agent", "", 0, 100).Usage(300, 30), tr.Step("step", "agent", 1, 99), tr.Agent("sub", "step", 2, 98), tr.Chat("chat", "sub", 3, 97).Usage(100, 10),
		}, []string{"step", "sub"}, 100, 300},
		"the parents of two parallel calls with equal counts": {spans{
			tr.Agent("agent", "", 0, 100), tr.Step("step1", "agent", 1, 99), tr.Step("step2", "agent", 1, 99),
			tr.Chat("chat1", "step1", 2, 98).Usage(100, 10), tr.Chat("chat2", "step2", 3, 97).Usage(100, 10),
		}, []string{"step1", "step2"}, 100, 200},
	}
}

func (r *testProcessor) sumCountedInput() int { return r.sumMetric("tokens_counted", "type=input") }

func TestLateRequestsCountALowerBoundAndThenTheRemainder(t *testing.T) {
	for name, scenario := range newLateScenarios() {
		runWithFakeClock(t, name, func(t *testing.T) {
			oracle := newCheckOracle(t, "", tracetest.Request(scenario.spans...))
			require.Equal(t, scenario.total, oracle.expected["tokens_counted input"])
			early, late := scenario.split()
			r := startProcessor(t, "repair: [usage]")
			r.sendAndWait(early...)
			assert.Equal(t, scenario.lowerBound, r.sumCountedInput())
			assert.EqualValues(t, scenario.lowerBound, r.result().Tokens.Input)

			r.sendAndWait(late...)
			assert.Equal(t, scenario.total, r.sumCountedInput())
			assert.EqualValues(t, scenario.total, r.result().Tokens.Input)
			naiveSum, _ := sumUsageAttributes(r.output(), "input_tokens")
			assert.EqualValues(t, scenario.total, naiveSum)

			advanceClock(pastRunTimeout)
			oracle.assertEqual(t, r)
			assert.Zero(t, r.sumMetric("findings", "rule=agent_usage_mismatch")+r.sumMetric("tokens_unexplained")+r.sumMetric("tokens_unverified"))
		})
		runWithFakeClock(t, name+", which is lost", func(t *testing.T) {
			early, _ := scenario.split()
			r := startProcessor(t, "")
			r.sendAndWait(early...)
			advanceClock(pastRunTimeout)
			newCheckOracle(t, "", tracetest.Request(early...)).assertEqual(t, r)
		})
	}
}

// newRunWithDeferredTokens returns a trace that counts 100 input tokens at once, and defers 200 until late arrives.
func newRunWithDeferredTokens(trace tracetest.Trace) (early, late []tracetest.Span) {
	early = []tracetest.Span{trace.Agent("agent", "", 0, 100).Usage(300, 30).Model("m2"), trace.Chat("chat", "sub", 3, 97).Usage(100, 10)}
	return early, []tracetest.Span{trace.Agent("sub", "agent", 2, 98)}
}

func TestDeferredTokens(t *testing.T) {
	const prices = "prices: {models: {m1: {input: 1000000, output: 0}, m2: {input: 2000000, output: 0}}}"
	early, late := newRunWithDeferredTokens(tr)
	runWithFakeClock(t, "are written on the span that proves them, with their own model and cost", func(t *testing.T) {
		r := startProcessor(t, prices)
		r.sendAndWait(early...)
		assert.Equal(t, "deferred", r.getAttribute("agent", "usage.role"))
		assert.EqualValues(t, 200, r.getAttribute("agent", "usage.deferred_input_tokens"))
		assert.EqualValues(t, 20, r.getAttribute("agent", "usage.deferred_output_tokens"))
		// The second pass is a redelivery.
		for range 2 {
			r.sendAndWait(late...)
			assert.EqualValues(t, 200, r.getAttribute("sub", "usage.input_tokens"))
			assert.Equal(t, "m2", r.getAttribute("sub", "usage.model"))
			assert.EqualValues(t, 400, r.getAttribute("sub", "usage.cost"))
			assert.Equal(t, tracetest.SpanID("agent").String(), r.getAttribute("sub", "usage.counted_for_span_id"))
			assert.EqualValues(t, 100, r.getAttribute("sub", "run.input_tokens"))
			assert.Equal(t, 200, r.sumMetric("tokens_counted", "type=input", "model=m2"))
			assert.Equal(t, 200, r.sumMetric("agent_tokens", "type=input", "agent=agent"))
			assert.Equal(t, 100, r.sumMetric("agent_tokens", "type=input", "agent=sub"))
		}
	})
	runWithFakeClock(t, "are counted at the timeout", func(t *testing.T) {
		r := startProcessor(t, "run_timeout: 20m")
		r.sendAndWait(early...)
		advanceClock(19 * time.Minute)
		assert.Equal(t, 100, r.sumCountedInput())
		advanceClock(2 * time.Minute)
		assert.Equal(t, 200, r.sumMetric("tokens_counted", "type=input", "model=m2"))
		assert.Equal(t, 200, r.sumMetric("agent_tokens", "type=input", "agent=agent"))
	})
	runWithFakeClock(t, "are counted at the timeout if the late span passes through", func(t *testing.T) {
		r := startProcessor(t, "hold: gen_ai")
		scenario := newLateScenarios()["the parents of two parallel calls with equal counts"]
		early, _ := scenario.split()
		r.sendAndWait(early...)
		r.sendAndWait(tr.Other("step1", "agent", 1, 99), tr.Other("step2", "agent", 1, 99))
		advanceClock(pastRunTimeout)
		assert.Equal(t, 200, r.sumCountedInput())
	})
	runWithFakeClock(t, "are unverified after a shutdown without storage", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(early...)
		buffered, _ := newRunWithDeferredTokens(tr2)
		r.send(buffered...)
		r.stop()
		assert.Equal(t, 200, r.sumCountedInput())
		assert.Equal(t, 400, r.sumMetric("tokens_unverified", "type=input"))
	})
	for restartAfter := range 3 {
		runWithFakeClock(t, fmt.Sprintf("count once with storage and a restart after step %d", restartAfter), func(t *testing.T) {
			disk := newFakeStorage()
			processors := []*testProcessor{startProcessor(t, storageConfig, disk)}
			// The second trace times out.
			lost, _ := newRunWithDeferredTokens(tr2)
			for step, spans := range [][]tracetest.Span{slices.Concat(early, lost), late, {tr.Other("more", "agent", 1, 2)}} {
				r := processors[len(processors)-1]
				r.sendAndWait(spans...)
				if step == restartAfter {
					r.stop()
					processors = append(processors, startProcessor(t, storageConfig, disk))
				}
			}
			advanceClock(pastRunTimeout)
			assert.Equal(t, seriesCounts{"tokens_counted input": 600, "tokens_counted output": 60}, collectCounts(processors...).selectPrefixes("tokens"))
		})
	}
	runWithFakeClock(t, "are not counted again after their timeout and a restart", func(t *testing.T) {
		disk := newFakeStorage()
		first := startProcessor(t, storageConfig, disk)
		// Both trace states are in one record, which the second trace keeps in storage.
		first.sendAndWait(append(slices.Clone(early), newPausedRun(tr2, 0)[0])...)
		advanceClock(50 * time.Minute)
		first.sendAndWait(newPausedRun(tr2, 0)[1])
		advanceClock(12 * time.Minute)
		second := startProcessor(t, storageConfig, disk.snapshot())
		second.sendAndWait(late...)
		assert.Equal(t, 500, first.sumCountedInput()+second.sumCountedInput())
	})
	runWithFakeClock(t, "are counted or unverified under memory pressure", func(t *testing.T) {
		const traceCount = 6000
		r := startProcessor(t, "memory_limit_mib: 1")
		r.countAndDiscard()
		for batch := range tracetest.Trace(traceCount / 50) {
			var spans []tracetest.Span
			for i := range tracetest.Trace(50) {
				early, _ := newRunWithDeferredTokens(1 + 50*batch + i)
				spans = append(spans, early...)
			}
			r.send(spans...)
			advanceClock(10 * time.Second)
		}
		advanceClock(pastRunTimeout)
		assert.Positive(t, r.sumMetric("outlines_dropped"))
		assert.Equal(t, 300*traceCount, r.sumCountedInput()+r.sumMetric("tokens_unverified", "type=input"))
	})
}

func TestOrdinaryTokensAndProvedFindingsAreNotDelayed(t *testing.T) {
	type spans = []tracetest.Span
	server := func(name, parent string, start, end float64) tracetest.Span {
		return tr.Other(name, parent, start, end).WithKind(ptrace.SpanKindServer)
	}
	for name, test := range map[string]struct {
		spans    spans
		input    int64
		findings []string
	}{
		"an agent with only a total": {spans: spans{server("server", "caller", 0, 100), tr.Agent("agent", "server", 1, 99).Usage(300, 30)}, input: 300},
		"nested agents with only totals": {
			spans: spans{tr.Agent("agent", "caller", 1, 99).Usage(300, 30), tr.Agent("sub", "agent", 2, 98).Usage(100, 10)}, input: 300,
		},
		"a guardrail's call beside an agent that has only a total": {spans: spans{
			server("server", "caller", 0, 100), tr.Agent("agent", "server", 1, 99).Usage(300, 30),
			tr.Chat("guard", "server", 2, 9).Usage(50, 5).Finish("stop"), tr.Tool("tool", "agent", 20, 29),
		}, input: 350},
		"a call after a sub-agent that has only a total": {spans: spans{
			tr.Agent("agent", "", 0, 9000), tr.Agent("sub", "agent", 10, 8000).Usage(300, 30), tr.Chat("chat", "agent", 8010, 8500).Usage(100, 10).Response(idA),
		}, input: 400},
		"a call after such a sub-agent, by a model that is always fast": {spans: spans{
			tr.Agent("agent", "", 0, 9000), tr.Chat("chat1", "agent", 1, 90).Usage(50, 5).Response(idA),
			tr.Agent("sub", "agent", 100, 8000).Usage(300, 30), tr.Chat("chat2", "agent", 8010, 8090).Usage(100, 10).Response(idB),
		}, input: 450},
		"a total of only the last call": {spans: spans{
			tr.Agent("agent", "", 0, 9000).Usage(200, 20),
			tr.Chat("chat1", "agent", 10, 8000).Usage(100, 10).Response(idA), tr.Chat("chat2", "agent", 8010, 8500).Usage(200, 20).Response(idB),
		}, input: 300, findings: []string{"warning agent_usage_mismatch agent"}},
		"two requests in a row": {spans: spans{tr.Agent("first", "caller1", 0, 99).Usage(300, 30), tr.Agent("second", "caller2", 200, 250).Usage(100, 10)}, input: 400},
		"two concurrent requests": {spans: spans{
			server("server1", "caller1", 0, 100), tr.Chat("chat1", "server1", 1, 99).Usage(100, 10), server("server2", "caller2", 10, 50), tr.Chat("chat2", "server2", 11, 49).Usage(100, 10),
		}, input: 200},
		"parallel calls of one open agent": {spans: spans{tr.Chat("chat1", "agent", 1, 99).Usage(100, 10), tr.Chat("chat2", "agent", 2, 98).Usage(100, 10)}, input: 200},
		"parallel calls of two open agents": {spans: spans{
			tr.Chat("chat1", "agent1", 1, 99).Usage(100, 10).Response(idA), tr.Chat("chat2", "agent2", 2, 98).Usage(70, 7).Response(idB),
		}, input: 170},
		"a total below its calls, and a tool that outlives its agent": {
			spans: spans{tr.Agent("agent", "caller", 0, 100).Usage(50, 5), tr.Chat("chat", "agent", 1, 9).Usage(100, 10), tr.Tool("tool", "agent", 10, 900)},
			input: 100, findings: []string{"violation tool_outlives_agent tool", "warning agent_usage_mismatch agent"},
		},
		"two libraries in an open agent": {
			spans: spans{tr.Chat("outer", "agent", 1, 99).Usage(100, 10), tr.Chat("inner", "outer", 2, 98).Usage(100, 10).WithLibrary("client")},
			input: 100, findings: []string{"warning duplicate_model_call outer"},
		},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, "")
			r.sendAndWait(test.spans...)
			assert.Equal(t, test.input, r.result().Tokens.Input)
			assert.Equal(t, test.findings, r.listFindings())
		})
	}
}

func TestATotalAboveItsCalls(t *testing.T) {
	spans := []tracetest.Span{tr.Agent("agent", "", 0, 100).Usage(300, 30), tr.Chat("chat", "agent", 1, 9).Usage(100, 10)}
	runWithFakeClock(t, "is reported at the timeout", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(spans...)
		assert.Zero(t, r.sumMetric("findings")+r.sumMetric("tokens_unexplained"))
		advanceClock(pastRunTimeout)
		assert.Equal(t, 1, r.sumMetric("findings", "rule=agent_usage_mismatch", "level=warning"))
		assert.Equal(t, 200, r.sumMetric("tokens_unexplained", "type=input"))
		assert.Equal(t, 100, r.sumCountedInput())
	})
	runWithFakeClock(t, "keeps its figure at a shutdown without storage", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(spans...)
		r.stop()
		assert.Equal(t, 200, r.sumMetric("tokens_unexplained", "type=input"))
	})
}

func TestASenderWhoseClockIsAhead(t *testing.T) {
	const offset = 30 * second
	// sendAcrossRestart sends each span offset before its end time, and restarts the processor after the first.
	sendAcrossRestart := func(t *testing.T, spans ...tracetest.Span) []*testProcessor {
		processors := []*testProcessor{startProcessor(t, "")}
		for i, span := range spans {
			advanceClock(time.Until(span.EndTimestamp().AsTime().Add(-offset * time.Millisecond)))
			processors[len(processors)-1].send(span)
			if i == 0 {
				advanceClock(time.Second)
				processors[0].stop()
				processors = append(processors, startProcessor(t, ""))
			}
		}
		advanceClock(pastRunTimeout)
		return processors
	}
	runAtSpanTime(t, "counts no token twice after a restart without storage", func(t *testing.T) {
		processors := sendAcrossRestart(t, tr.Chat("chat1", "agent", offset+10, offset+second).Usage(100, 10),
			tr.Chat("chat2", "agent", offset+5*second, offset+6*second), tr.Agent("agent", "", offset, offset+7*second).Usage(200, 20))
		assert.Equal(t, seriesCounts{"tokens_counted input": 100, "tokens_counted output": 10, "tokens_unverified input": 200, "tokens_unverified output": 20},
			collectCounts(processors...).selectPrefixes("tokens"))
	})
	runAtSpanTime(t, "gets no orphan after a restart without storage", func(t *testing.T) {
		processors := sendAcrossRestart(t, tr.Chat("chat", "job", offset+10, offset+second).Usage(100, 10),
			tr.Tool("tool", "job", offset+second, offset+6*second), tr.Other("job", "", offset, offset+7*second))
		assert.Empty(t, collectCounts(processors...).selectPrefixes("findings warning", "findings violation"))
	})
	runAtSpanTime(t, "is counted as usual in a run that starts after the restart", func(t *testing.T) {
		processors := sendAcrossRestart(t, tr2.Other("other", "", offset, offset+second), tr.Agent("agent", "", offset+10*second, offset+20*second).Usage(200, 20))
		assert.Equal(t, seriesCounts{"runs clean shop": 1, "tokens_counted input": 200, "tokens_counted output": 20}, collectCounts(processors...))
	})
}

func TestAToolOnAnotherClock(t *testing.T) {
	const hour = 60 * minute
	for name, test := range map[string]struct {
		start, end float64
		service    string
		expected   string
	}{
		"an hour ahead":                        {hour + 1100, hour + 2000, "tools", "warning tool_outlives_agent tool"},
		"an hour behind":                       {1100 - hour, 2000 - hour, "tools", "warning tool_precedes_agent tool"},
		"that takes longer than the run lasts": {1100, 3900, "tools", "violation tool_outlives_agent tool"},
		"in the agent's own resource":          {hour + 1100, hour + 2000, "shop", "violation tool_outlives_agent tool"},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, "action: quarantine")
			r.sendAndWait(
				tr.Agent("agent", "", 0, 3100), tr.Chat("chat1", "agent", 10, 1000).Usage(100, 10).WithToolCalls(idA),
				tr.Tool("tool", "agent", test.start, test.end).Call(idA).WithService(test.service), tr.Chat("chat2", "agent", 2100, 3000).Usage(200, 20),
			)
			require.Equal(t, []string{test.expected}, r.listFindings())
			event, isSuspected := r.findSpan("tool").Events().At(0).Attributes(), test.expected[0] == 'w'
			assert.Equal(t, isSuspected, corpus.Value(event, "suspected").Bool())
			assert.Equal(t, isSuspected, strings.Contains(corpus.Value(event, "fix").Str(), "clocks"))
			assert.Equal(t, isSuspected, r.sumMetric("spans_quarantined") == 0)
		})
	}
}

func TestVerdictAtShutdown(t *testing.T) {
	run := newHealthyRun(tr)
	for name, test := range map[string]struct {
		spans    []tracetest.Span
		expected string
	}{
		"a complete run":                      {run, "clean"},
		"a complete run with a remote caller": {append(slices.Clone(run[:3]), tr.Agent("agent", "caller", 0, 310).Usage(300, 30)), "clean"},
		"a run without its tool":              {[]tracetest.Span{run[0], run[2], run[3]}, "incomplete"},
		"a run without a call":                {run[2:], "incomplete"},
		"a tool that may be an orphan":        {[]tracetest.Span{tr.Other("job", "", 0, 100), tr.Tool("tool", "job", 10, 20)}, "incomplete"},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, "")
			r.send(test.spans...)
			r.stop()
			assert.Equal(t, test.expected, r.getAttribute(tracetest.Name(test.spans[len(test.spans)-1].SpanID()), "verdict"))
			assert.Equal(t, 1, r.sumMetric("runs", "verdict="+test.expected))
		})
	}
}
