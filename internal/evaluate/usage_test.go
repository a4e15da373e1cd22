package evaluate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func sumUsage(t *testing.T, trace spans) (total runstats.Measure, shares map[string]int64) {
	shares = map[string]int64{}
	for c := range loadBatch(t, tracetest.Request(trace...)).Decide() {
		for _, m := range c.Measures {
			total.Add(&m.Measure)
		}
		for _, s := range c.Spans {
			if share := s.Decision.Usage.Share; share != 0 {
				shares[tracetest.Name(s.ID)] = share
			}
		}
	}
	return total, shares
}

func voltAgent(s tracetest.Span, spanType string, input int64) tracetest.Span {
	if s.Set("entity.type", "agent"); spanType == "" {
		return s.Set("usage.prompt_tokens", input)
	}
	return s.Set("span.type", spanType).Set("llm.usage.prompt_tokens", input)
}

func springTool(operation string) tracetest.Span {
	return tr.Other("t", "a", 10, 19).Set("spring.ai.kind", "tool_call").Set("gen_ai.operation.name", operation)
}

func TestAccounting(t *testing.T) {
	chat := func(name, parent string, input int64) tracetest.Span {
		return tr.Chat(name, parent, 10, 20).Usage(input, 1)
	}
	embedding := chat("e", "a", 5).Set("gen_ai.usage.output_tokens", 0).Set("gen_ai.operation.name", "embeddings")
	fan := spans{agent()}
	for i := range 100 {
		fan = append(fan, tr.Chat(fmt.Sprint(i), "a", float64(i), 200).Usage(10, 1).WithLibrary(fmt.Sprint(i/50)))
	}
	for name, test := range map[string]struct {
		counted, unexplained int64
		spans                spans
	}{
		"a roll-up with an excess":                       {10, 20, spans{agent().Usage(30, 3), chat("c", "a", 10)}},
		"an excess that a step has too":                  {10, 20, spans{agent().Usage(30, 3), tr.Step("s", "a", 1, 99).Usage(30, 3), chat("c", "s", 10)}},
		"the only record":                                {30, 0, spans{agent().Usage(30, 3)}},
		"less its sub-agent":                             {30, 0, spans{agent().Usage(30, 3), tr.Tool("t", "a", 1, 99), tr.Agent("b", "t", 2, 98).Usage(10, 1)}},
		"too small to include it":                        {35, 0, spans{agent().Usage(5, 3), tr.Tool("t", "a", 1, 99), tr.Agent("b", "t", 2, 98).Usage(30, 1)}},
		"beside its tool's":                              {40, 0, spans{agent().Usage(30, 3), tr.Tool("t", "a", 1, 99).Usage(10, 1)}},
		"beside its embeddings":                          {35, 0, spans{agent().Usage(30, 3), embedding}},
		"a tool that repeats its call":                   {10, 0, spans{tr.Tool("t", "", 1, 99).Usage(10, 1), chat("c", "t", 10)}},
		"two layers of one tool":                         {10, 0, spans{tr.Tool("t", "", 1, 99).Usage(10, 1), tr.Tool("u", "t", 2, 98).Usage(10, 1)}},
		"a wrapper of two attempts":                      {30, 0, spans{tr.Chat("w", "", 0, 99).Usage(30, 2), chat("c", "w", 10), chat("d", "w", 20)}},
		"equal counts across a tool":                     {20, 0, spans{chat("c", "", 10), tr.Tool("t", "c", 11, 19), chat("d", "t", 10)}},
		"a wrapper of two steps":                         {30, 0, spans{tr.Chat("w", "", 0, 99).Usage(30, 2), tr.Step("s", "w", 1, 9).Usage(10, 1), tr.Step("r", "w", 10, 19).Usage(20, 1)}},
		"a step that passes an answer on":                {10, 0, spans{tr.Step("s", "", 0, 99), chat("c", "s", 10), tr.Step("p", "s", 21, 22).Usage(10, 1)}},
		"beside a resumed run":                           {40, 0, spans{agent().Usage(30, 3), tr.Agent("b", "a", 5000, 6000).Usage(10, 1)}},
		"a wide fan, two libraries":                      {500, 0, fan},
		"a turn and its closing total":                   {10, 0, spans{agent().UsageEvent(1, 10, 1).UsageEvent(2, 10, 1)}},
		"a total above the parts":                        {10, 9, spans{chat("c", "", 10).Total(20)}},
		"a tool that repeats its call as sent":           {60, 0, spans{tr.Tool("t", "", 1, 99).Usage(10, 1), chat("c", "t", 10).Cached(50)}},
		"a wrapper of a call with usage and one without": {30, 0, spans{tr.Chat("w", "", 0, 99).Usage(30, 2), chat("c", "w", 10), tr.Chat("d", "w", 30, 40)}},
		"a wrapper with more than its calls":             {30, 5, spans{tr.Chat("w", "", 0, 99).Usage(35, 2), chat("c", "w", 10), chat("d", "w", 20)}},
		"two wrappers with the last id": {30, 0, spans{
			tr.Chat("v", "", 0, 99).Usage(30, 2).Response(idA), tr.Chat("w", "v", 1, 98).Usage(30, 2).Response(idA), chat("c", "w", 10), chat("d", "w", 20).Response(idA),
		}},
		"an estimate that is too high":               {10, 0, spans{tr.Chat("w", "", 0, 99).Usage(90, 9), chat("c", "w", 10).WithLibrary("client")}},
		"another model inside a call":                {100, 0, spans{tr.Chat("w", "", 0, 99).Usage(90, 9), chat("c", "w", 10).Model("guard")}},
		"the next call under a stale parent":         {100, 0, spans{tr.Chat("w", "", 0, 5).Usage(90, 9), chat("c", "w", 10)}},
		"a library's next response inside its first": {100, 0, spans{tr.Chat("w", "", 0, 99).Usage(90, 9).Response(idA), chat("c", "w", 10).Response(idB)}},
		"a proxy with an alias and an id of its own": {10, 0, spans{chat("w", "", 10).Response(idA), chat("c", "w", 10).Response(idB).Model("m2").WithService("proxy")}},
		"a proxy whose parent is missing":            {10, 0, spans{chat("w", "", 10).Response(idA), tr.Chat("c", "http", 11, 19).Usage(10, 1).Response(idB).WithService("proxy").WithLibrary("proxy")}},
		"a server whose parent is missing":           {10, 0, spans{chat("w", "", 10), tr.Other("c", "http", 11, 19).Usage(10, 1).WithService("vllm").WithLibrary("vllm")}},
		"two services with two responses":            {20, 0, spans{agent(), chat("w", "a", 10).Response(idA), tr.Chat("c", "a", 11, 19).Usage(10, 1).Response(idB).WithService("far").WithLibrary("other")}},
		"a step that passes an answer on as sent":    {60, 0, spans{tr.Step("s", "", 0, 99), chat("c", "s", 10).Cached(50), tr.Step("p", "s", 21, 22).Usage(10, 1)}},
		"a server with an agent's name from baggage": {10, 0, spans{chat("w", "", 10), tr.Other("c", "w", 11, 19).Usage(10, 1).Set("gen_ai.agent.name", "a").WithService("vllm")}},
		"an inner record without the cache":          {60, 0, spans{chat("w", "", 60).Cached(50), chat("c", "w", 10).WithLibrary("client")}},
		"two forms side by side, neither proved":     {150, 0, spans{chat("w", "", 150).Cached(50), chat("c", "", 100).Cached(50).WithLibrary("client")}},
		"two forms in two traces":                    {60, 0, spans{chat("w", "", 10).Cached(50), tr2.Chat("c", "", 11, 19).Usage(10, 1).WithLibrary("client")}},
		"a dated name with a prefix":                 {10, 0, spans{chat("w", "", 10).Model("gpt-4o"), chat("c", "", 10).Model("openai/gpt-4o-2024-08-06").WithLibrary("client")}},
		"two providers in two traces":                {20, 0, spans{chat("w", "", 10).Model("voyage-3"), tr2.Chat("c", "", 11, 19).Usage(10, 1).WithLibrary("client")}},
		"one response with more in a later trace":    {30, 0, spans{chat("c", "", 10).Response(idA), tr2.Chat("d", "", 30, 39).Usage(30, 1).Response(idA)}},
		"a weak response id with other counts":       {30, 0, spans{chat("c", "", 10).Response("1"), chat("d", "", 20).Response("1")}},
		"an agent whose calls are in other traces": {30, 0, spans{
			agent().Usage(30, 3), tr2.Chat("c", "", 1, 9).Usage(10, 1).WithToolCalls(idA), tr.Tool("t", "a", 10, 19).Call(idA), tr3.Chat("d", "", 20, 29).Usage(20, 2),
		}},
		"an agent with more than the calls beside it": {10, 20, spans{
			tr.Agent("a", "w", 0, 99).Usage(30, 3), chat("c", "w", 10).WithToolCalls(idA), tr.Tool("t", "a", 30, 39).Call(idA), server(),
		}},
		"a loop's last call, and a sub-agent": {70, 0, spans{
			voltAgent(tr.Other("a", "", 0, 99), "", 50), voltAgent(tr.Other("c", "a", 1, 98), "llm", 30),
			tr.Tool("t", "a", 10, 50), voltAgent(tr.Other("b", "t", 11, 49), "", 20),
		}},
		"running totals":                           {30, 0, spans{tr.Chat("c", "a", 1, 9).Usage(10, 1), springTool("framework"), tr.Chat("d", "a", 30, 39).Usage(30, 2)}},
		"no running totals in Spring AI 2":         {40, 0, spans{tr.Chat("c", "a", 1, 9).Usage(10, 1), springTool("execute_tool"), tr.Chat("d", "a", 30, 39).Usage(30, 2)}},
		"none in a loop that the application runs": {25, 0, spans{tr.Chat("c", "a", 1, 9).Usage(10, 1), springTool("framework"), tr.Chat("d", "a", 30, 39).Usage(15, 2)}},
		"turns in events only":                     {30, 0, spans{agent().UsageEvent(1, 10, 1).UsageEvent(2, 20, 2)}},
		"turns and a closing total":                {30, 0, spans{agent().UsageEvent(1, 10, 1).UsageEvent(2, 20, 2).UsageEvent(3, 30, 3)}},
		"parallel calls, two libraries":            {20, 0, spans{agent(), chat("c", "a", 10), chat("d", "a", 10), chat("e", "a", 10).WithLibrary("x"), chat("f", "a", 10).WithLibrary("x")}},
	} {
		t.Run(name, func(t *testing.T) {
			total, _ := sumUsage(t, test.spans)
			assert.Equal(t, test.counted, total.Counted[genai.Input])
			assert.Equal(t, test.unexplained, total.Unexplained[genai.Input])
		})
	}
}

func TestManyCallsInFlightWithEqualCounts(t *testing.T) {
	const pairs = 500
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 1))
		// The calls start all at once, close together or spread out, in one trace or each record in its own.
		spread, apart, shuffled := []float64{0, 20, 3000}[seed%3], seed/3%2 == 0, seed/6%2 == 0
		var outer, inner spans
		for i := range tracetest.Trace(pairs) {
			first, second := tr, tr
			if apart {
				first, second = 2*i+1, 2*i+2
			}
			start := random.Float64() * spread
			end := start + 400 + random.Float64()*spread
			outer = append(outer, first.Chat(fmt.Sprint("o", i), "", start, end).Usage(100, 1))
			inner = append(inner, second.Chat(fmt.Sprint("i", i), "", start+random.Float64()*15, end-random.Float64()*3).Usage(100, 1).WithLibrary("client"))
		}
		all := slices.Concat(outer, inner)
		if shuffled {
			random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		}
		total, _ := sumUsage(t, all)
		assert.EqualValues(t, 100*pairs, total.Counted[genai.Input], "seed %d", seed)
	}
}

// However the clocks stand, two traces must never each leave a call to the other.
func TestRecordsInSeveralTracesCountOnce(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 2))
		record := func(trace tracetest.Trace, name, parent string) tracetest.Span {
			return trace.Chat(name, parent, 1+random.Float64(), 90+random.Float64()).Usage(100, 1).WithLibrary(name)
		}
		all := spans{agent(), record(tr, "outer", "a").Response(idA), record(tr, "inner", "outer"), record(tr2, "gateway", "").Response(idA).WithService("proxy")}
		if seed%2 == 0 {
			all = append(all, record(tr3, "client", ""))
		}
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		total, _ := sumUsage(t, all)
		assert.EqualValues(t, 100, total.Counted[genai.Input], "seed %d", seed)
	}
}

func TestCacheHitsCountOnce(t *testing.T) {
	var hits spans
	for i := range tracetest.Trace(300) {
		at := float64(i) * 20e3
		hits = append(hits, (i/2+1).Chat(fmt.Sprint(i), "", at, at+5).Usage(100, 1).Response(idA))
	}
	total, _ := sumUsage(t, hits)
	assert.Equal(t, runstats.Measure{Counted: genai.Usage{100, 1}, Naive: genai.Usage{30000, 300}, ModelCalls: 1}, total)
}

func TestDuplicateLendsItsDetails(t *testing.T) {
	outer := tr.Chat("c", "", 0, 99).Usage(10, 1).Set("gen_ai.usage.cache_read.input_tokens", 4)
	total, _ := sumUsage(t, spans{outer, tr.Chat("d", "c", 1, 98).Usage(10, 1)})
	assert.Equal(t, genai.Usage{genai.Input: 10, genai.Output: 1, genai.CacheRead: 4}, total.Counted)
}

func TestSharesAndCalls(t *testing.T) {
	tools := spans{tr.Tool("t", "a", 20, 29), tr.Tool("u", "a", 21, 29)}
	total, shares := sumUsage(t, append(tools, agent(), tr.Chat("c", "a", 1, 9).Usage(5, 11).Finish("tool_calls")))
	assert.Equal(t, map[string]int64{"t": 6, "u": 5}, shares)
	assert.Equal(t, [2]int64{2, 2}, [2]int64{total.Requested, total.Executed})

	_, shares = sumUsage(t, append(tools, agent().UsageEvent(10, 5, 8).UsageEvent(40, 5, 3), tr.Tool("v", "a", 50, 59)))
	assert.Equal(t, map[string]int64{"t": 4, "u": 4, "v": 3}, shares)

	_, shares = sumUsage(t, spans{agent().UsageEvent(30, 5, 8).UsageEvent(60, 5, 3), tr.Tool("t", "a", 20, 29), tr.Tool("u", "a", 50, 59)})
	assert.Empty(t, shares, "events that lag by a turn belong to no tool")
}
