package processor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// cachePriceConfig has a different price for each kind of token.
const cachePriceConfig = "prices: {models: {m1: {input: 1000000, output: 3000000, cache_read: 250000}}}"

// sendEachLate sends each span after the release of the previous one, and waits for all timeouts.
// With restarts it stops the processor after each release.
func sendEachLate(t *testing.T, spans []tracetest.Span, restarts bool) []*testProcessor {
	const yaml = cachePriceConfig + ", storage: store"
	disk := newFakeStorage()
	processors := []*testProcessor{startProcessor(t, yaml, disk)}
	for _, span := range spans {
		r := processors[len(processors)-1]
		r.sendAndWait(span)
		if restarts {
			r.stop()
			processors = append(processors, startProcessor(t, yaml, disk))
		}
	}
	advanceClock(pastRunTimeout)
	return processors
}

// assertBillInEveryOrder checks that check counts expectedInput tokens for spans, and that the
// processor has the tokens of check and the cost of one request, whichever order they arrive in. It
// also distributes the traces across replicaCount replicas that emit log records.
func assertBillInEveryOrder(t *testing.T, replicaCount, expectedInput int, spans ...tracetest.Span) {
	expected := evaluateWithConfig(t, "", tracetest.Request(spans...)).selectPrefixes("tokens")
	require.Equal(t, expectedInput, expected["tokens_counted input"])
	var expectedCost float64
	runWithFakeClock(t, "together", func(t *testing.T) {
		r := startProcessor(t, cachePriceConfig)
		r.sendAndWait(spans...)
		advanceClock(pastRunTimeout)
		expectedCost = sumCost("cost", r)
	})
	var names []string
	spansByName := map[string]tracetest.Span{}
	for _, span := range spans {
		names = append(names, tracetest.Name(span.SpanID()))
		spansByName[tracetest.Name(span.SpanID())] = span
	}
	for i, order := range slices.Collect(permute(names)) {
		if len(names) > 4 && i%selectSize(1, 7) != 0 {
			continue
		}
		var ordered []tracetest.Span
		for _, name := range order {
			ordered = append(ordered, spansByName[name])
		}
		for _, restarts := range []bool{false, true} {
			runWithFakeClock(t, fmt.Sprint(order, " restarts ", restarts), func(t *testing.T) {
				processors := sendEachLate(t, ordered, restarts)
				assert.Equal(t, expected, collectCounts(processors...).selectPrefixes("tokens"))
				assert.InDelta(t, expectedCost, sumCost("cost", processors...), 1e-9)
			})
		}
		runWithFakeClock(t, fmt.Sprint(order, " on replicas"), func(t *testing.T) {
			c := startClusterWithRecords(t, cachePriceConfig, replicaCount)
			for _, span := range ordered {
				c.running[int(span.TraceID()[15])%replicaCount].sendAndWait(span)
				advanceClock(time.Second)
			}
			advanceClock(pastRunTimeout)
			assert.Equal(t, expected, c.collectCounts().selectPrefixes("tokens"))
			assert.EqualValues(t, expectedInput, c.readEmitted().SumTokens().Input)
		})
	}
}

func TestATotalAndItsCallsInOtherTracesCountOnceInAnyOrder(t *testing.T) {
	newAgent := func(input, output int64) tracetest.Span {
		return tr.Agent("agent", "", 0, 5000).Model("m1").Usage(input, output).Conversation("talk")
	}
	newCall := func(trace tracetest.Trace, name string, start float64, input int64) tracetest.Span {
		return trace.Chat(name, "", start, start+900).Usage(input, 10).Conversation("talk").WithLibrary("client")
	}
	for name, test := range map[string]struct {
		spans         []tracetest.Span
		expectedInput int
	}{
		"in one trace":            {[]tracetest.Span{newAgent(300, 20), newCall(tr2, "first", 10, 100), newCall(tr2, "second", 1000, 200)}, 300},
		"each in its own trace":   {[]tracetest.Span{newAgent(300, 20), newCall(tr2, "first", 10, 100), newCall(tr3, "second", 1000, 200)}, 300},
		"a total without cache":   {[]tracetest.Span{newAgent(170, 20), newCall(tr2, "first", 10, 100).Cached(50), newCall(tr3, "second", 1000, 200).Cached(80)}, 300},
		"an unrelated call":       {[]tracetest.Span{newAgent(300, 20), newCall(tr2, "title", 10, 70)}, 370},
		"one of two equal calls":  {[]tracetest.Span{newAgent(100, 10), newCall(tr2, "first", 10, 100), newCall(tr3, "second", 1000, 100)}, 200},
		"a call after the agent":  {[]tracetest.Span{newAgent(100, 10), newCall(tr2, "next", 6000, 100)}, 200},
		"in another conversation": {[]tracetest.Span{newAgent(100, 10), newCall(tr2, "other", 10, 100).Conversation("other")}, 200},
		"a total without reasoning": {[]tracetest.Span{
			newAgent(300, 13), newCall(tr2, "first", 10, 100).Reasoning(3), newCall(tr3, "second", 1000, 200).Reasoning(4),
		}, 300},
		"beside an unrelated call": {[]tracetest.Span{
			newAgent(300, 20), newCall(tr2, "first", 10, 100), newCall(tr3, "second", 1000, 200), newCall(4, "title", 2000, 7).Usage(7, 1),
		}, 307},
	} {
		t.Run(name, func(t *testing.T) { assertBillInEveryOrder(t, 2, test.expectedInput, test.spans...) })
	}
}

func TestATotalOfItsOwnLateCallsIncludesNoCallOfAnotherRun(t *testing.T) {
	newRun := func(trace tracetest.Trace, start float64, input int64) (agent, call tracetest.Span) {
		return trace.Agent("agent", "", start, 5000-start).Usage(input, input/10).Conversation("talk"),
			trace.Chat("chat", "agent", start+10, start+900).Usage(input, input/10).Conversation("talk")
	}
	for name, input := range map[string]int64{"equal counts": 100, "smaller counts": 50} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, "")
			agent, call := newRun(tr, 0, 100)
			r.sendAndWait(agent)
			r.sendAndWait(call)
			r.sendAndWait(newRun(tr2, 1000, input))
			assert.EqualValues(t, 100+input, r.sumCountedInput(), "no tokens are deferred")
			advanceClock(pastRunTimeout)
			assert.EqualValues(t, 100+input, r.sumCountedInput())
		})
	}
}

func TestCallsThatEqualAnEarlyTotalCountOnceItsOwnCallsArrive(t *testing.T) {
	newAgent := func(trace tracetest.Trace, name string, input int64) tracetest.Span {
		return trace.Agent(name, "", 0, 5000).Model("m1").Usage(input, input/10).Conversation("talk")
	}
	newCall := func(trace tracetest.Trace, name, parent string, start float64) tracetest.Span {
		return trace.Chat(name, parent, start, start+900).Usage(100, 10)
	}
	newOwnCall := func() tracetest.Span { return newCall(tr, "own", "agent", 10) }
	newOtherCall := func(trace tracetest.Trace, name, parent string, start float64) tracetest.Span {
		return newCall(trace, name, parent, start).Conversation("talk")
	}
	for name, test := range map[string]struct {
		spans         []tracetest.Span
		expectedInput int
	}{
		"a call outside any run": {[]tracetest.Span{newAgent(tr, "agent", 100), newOwnCall(), newOtherCall(tr2, "other", "", 2000)}, 200},
		"a call of another run": {[]tracetest.Span{
			newAgent(tr, "agent", 100), newOwnCall().Conversation("talk"), newAgent(tr2, "peer", 100), newOtherCall(tr2, "other", "peer", 2000),
		}, 200},
		"a call with two spans": {[]tracetest.Span{
			newAgent(tr, "agent", 100), newOwnCall(),
			newOtherCall(tr2, "outer", "", 2000).Response(idB), newOtherCall(tr2, "inner", "outer", 2000).Response(idB).WithLibrary("client"),
		}, 200},
		"two calls in two traces": {[]tracetest.Span{
			newAgent(tr, "agent", 200), newOwnCall().Usage(200, 20), newOtherCall(tr2, "first", "", 2000), newOtherCall(tr3, "second", "", 3000),
		}, 400},
		"unless it records the same call": {[]tracetest.Span{
			newAgent(tr, "agent", 100), newOwnCall().Response(idA), newOtherCall(tr2, "other", "", 11).Response(idA).WithLibrary("client"),
		}, 100},
		"unless it records the same call without a response id": {[]tracetest.Span{
			newAgent(tr, "agent", 100), newOwnCall(), newOtherCall(tr3, "other", "", 11).WithLibrary("client"),
		}, 100},
	} {
		t.Run(name, func(t *testing.T) { assertBillInEveryOrder(t, 2, test.expectedInput, test.spans...) })
	}
}

// The client's spans are deferred after the total has counted, and the agent's own spans are then their duplicates.
func TestAnEarlyTotalIncludesTheDeferredRecordsOfItsOwnCalls(t *testing.T) {
	for name, test := range map[string]struct {
		order         string
		totalInput    int64
		expectedInput int
	}{
		"the first call":        {"agent client1 own1 own2 client2", 300, 300},
		"the last call":         {"agent own1 client1 client2 own2", 300, 300},
		"a total without cache": {"agent client1 own1 own2 client2", 250, 300},
		"a later sub-agent":     {"agent client1 own1 own2 sub subchat", 300, 370},
		"an earlier sub-agent":  {"agent client1 client2 sub subchat own1 own2", 300, 370},
	} {
		spansByName := map[string]tracetest.Span{
			"agent":   tr.Agent("agent", "", 0, 5000).Model("m1").Usage(test.totalInput, 30).Conversation("talk"),
			"own1":    tr.Chat("own1", "agent", 10, 900).Usage(100, 10).Cached(50).Response(idA),
			"own2":    tr.Chat("own2", "agent", 1000, 1900).Usage(200, 20),
			"client1": tr2.Chat("client1", "", 11, 899).Usage(100, 10).Cached(50).Response(idA).Conversation("talk").WithLibrary("client"),
			"client2": tr3.Chat("client2", "", 1001, 1899).Usage(200, 20).Conversation("talk").WithLibrary("client"),
			"sub":     tr.Agent("sub", "agent", 2000, 3000),
			"subchat": tr.Chat("subchat", "sub", 2010, 2900).Usage(70, 7),
		}
		var spans []tracetest.Span
		for spanName := range strings.FieldsSeq(test.order) {
			spans = append(spans, spansByName[spanName])
		}
		expected := evaluateWithConfig(t, "", tracetest.Request(spans...)).selectPrefixes("tokens")
		require.Equal(t, test.expectedInput, expected["tokens_counted input"], name)
		for _, restarts := range []bool{false, true} {
			runWithFakeClock(t, fmt.Sprint(name, " restarts ", restarts), func(t *testing.T) {
				assert.Equal(t, expected, collectCounts(sendEachLate(t, spans, restarts)...).selectPrefixes("tokens"))
			})
		}
	}
}

// The first release has the same input for a framework without model spans, and for one whose total includes earlier runs.
func TestATotalThatIsTooHighIsIndistinguishableUntilItsCallsArrive(t *testing.T) {
	agent := tr.Agent("agent", "", 0, 100).Usage(300, 30)
	call := tr.Chat("chat", "agent", 1, 99).Usage(100, 10)
	assert.Equal(t, 300, evaluateWithConfig(t, "", tracetest.Request(agent))["tokens_counted input"])
	assert.Equal(t, 100, evaluateWithConfig(t, "", tracetest.Request(agent, call))["tokens_counted input"])
	runWithFakeClock(t, "", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(agent)
		assert.Equal(t, corpus.Tokens{Input: 300, Output: 30}, r.result().Tokens)
		r.sendAndWait(call)
		advanceClock(pastRunTimeout)
		assert.Equal(t, 300, r.sumCountedInput())
		assert.Equal(t, 200, r.sumMetric("tokens_unexplained", "type=input"), "the excess has its own figure")
		assert.Equal(t, 1, r.sumMetric("findings", "rule=agent_usage_mismatch"))
	})
}

func TestASecondSpanSeparatesItsCallFromAConcurrentOneWithEqualCounts(t *testing.T) {
	newCall := func(trace tracetest.Trace, name, parent string, start, end float64) tracetest.Span {
		return trace.Chat(name, parent, start, end).Usage(100, 10)
	}
	newSpans := func() (outer, inner, unrelated tracetest.Span) {
		return newCall(tr, "outer", "", 10, 1000), newCall(tr, "inner", "outer", 11, 999).WithLibrary("client"),
			newCall(tr2, "unrelated", "", 300, 1500).WithLibrary("client")
	}
	t.Run("without response ids", func(t *testing.T) {
		outer, inner, unrelated := newSpans()
		assertBillInEveryOrder(t, 1, 200, outer, inner, unrelated)
	})
	t.Run("with the client's response ids", func(t *testing.T) {
		outer, inner, unrelated := newSpans()
		assertBillInEveryOrder(t, 1, 200, outer, inner.Response(idA), unrelated.Response(idB))
	})
	t.Run("by a third library's response id", func(t *testing.T) {
		outer, inner, unrelated := newSpans()
		assertBillInEveryOrder(t, 1, 200, outer.Response(idA), inner, unrelated.WithLibrary("other").Response(idB))
	})
	t.Run("in a run", func(t *testing.T) {
		_, inner, unrelated := newSpans()
		assertBillInEveryOrder(t, 1, 200, tr.Agent("agent", "", 0, 2000), newCall(tr, "outer", "agent", 10, 1000), inner, unrelated)
	})
	t.Run("which has a second span too", func(t *testing.T) {
		outer, inner, unrelated := newSpans()
		assertBillInEveryOrder(t, 1, 200, outer, inner, unrelated, newCall(tr3, "framework", "", 299, 1501))
	})
	t.Run("which has a second span in its own trace", func(t *testing.T) {
		outer, inner, unrelated := newSpans()
		assertBillInEveryOrder(t, 1, 200, outer, inner, unrelated, newCall(tr2, "framework", "", 299, 1501))
	})
	t.Run("but not from a third library's record", func(t *testing.T) {
		outer, inner, _ := newSpans()
		assertBillInEveryOrder(t, 1, 100, outer, inner, newCall(tr2, "third", "", 12, 998).WithLibrary("http"))
	})
}

func TestTwoSpansOfACallInOneRequestAreNoDuplicateOfAReleasedCall(t *testing.T) {
	outer := tr.Chat("outer", "", 10, 1000).Usage(100, 10)
	inner := tr.Chat("inner", "outer", 11, 999).Usage(100, 10).WithLibrary("client")
	unrelated := tr2.Chat("unrelated", "", 300, 1500).Usage(100, 10).WithLibrary("client")
	require.Equal(t, 200, evaluateWithConfig(t, "", tracetest.Request(unrelated, outer, inner))["tokens_counted input"])
	for name, spans := range map[string][]tracetest.Span{"outer first": {outer, inner}, "inner first": {inner, outer}} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, "")
			r.sendAndWait(unrelated)
			r.sendAndWait(spans...)
			advanceClock(pastRunTimeout)
			assert.Equal(t, 200, r.sumCountedInput())
			assert.Equal(t, 2, r.sumMetric("model_calls"))
		})
	}
}

func TestTwoRecordsOfARunCountOnceInAnyOrder(t *testing.T) {
	newRun := func(library string) []tracetest.Span {
		return []tracetest.Span{
			tr.Agent(library, "root", 1, 999).Model("m1").Usage(100, 10).WithLibrary(library),
			tr.Chat(library+"chat", library, 10, 900).Usage(100, 10).Response(idA).WithLibrary(library),
		}
	}
	assertBillInEveryOrder(t, 1, 100, slices.Concat(newRun("old"), newRun("new"))...)
}

func TestAWrapperAndItsCallsCountOnceInAnyOrder(t *testing.T) {
	assertBillInEveryOrder(t, 1, 300,
		tr.Chat("wrapper", "", 0, 2000).Usage(300, 30).Response(idB), tr.Step("loop", "wrapper", 1, 1999).Model("m1").Usage(300, 30),
		tr.Chat("first", "loop", 10, 900).Usage(100, 10).Response(idA), tr.Tool("tool", "loop", 910, 990),
		tr.Chat("second", "loop", 1000, 1900).Usage(200, 20).Response(idB),
	)
}
