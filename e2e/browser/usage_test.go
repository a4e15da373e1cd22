package browser

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// listNaiveNumbers returns the naive sum, and its nonzero errors.
func (t totals) listNaiveNumbers() []int {
	return append([]int{t.Naive.sum()}, filterItems([]int{t.NaiveError.TooMany, t.NaiveError.TooFew}, func(n int) bool { return n > 0 })...)
}

func testNaiveSum(t *testing.T, p *tab, r *report) {
	p.open(r.url)
	require.Len(t, r.listNaiveNumbers(), 3, "the corpus has errors in both directions")
	assert.Equal(t, r.listNaiveNumbers(), parseNumbers(p.text("#card-tokens"))[3:6])
	rows, texts := p.readRanking("#by-service"), p.texts("#by-service .naive")
	for _, s := range filterItems(r.Services, func(s usageRow) bool { return s.Naive.sum() > 0 }) {
		i := slices.IndexFunc(rows, func(r row) bool { return r.Name == formatService(s.Service) })
		require.GreaterOrEqual(t, i, 0, s.Service)
		assert.Equal(t, s.listNaiveNumbers(), parseNumbers(texts[i]), s.Service)
	}

	// One agent repeats its call's 1,100 tokens, and another call's input leaves out as many cached tokens.
	a, b := tracetest.Trace(1), tracetest.Trace(2)
	p.open(runCheck(t, saveSpans(t,
		a.Agent("planner", "", 0, 100).Usage(1000, 100), a.Chat("chat", "planner", 1, 40).Usage(1000, 100),
		b.Agent("planner", "", 0, 100), b.Chat("chat", "planner", 1, 40).Usage(10, 10).Cached(1100),
	)).url)
	assert.Contains(t, p.text("#card-tokens"), "Naive sum: 2,220 1,100 too many, 1,100 too few")
	assert.Equal(t, "naive sum 2,220: 1,100 too many, 1,100 too few", p.text("#by-service .naive"))
}

func testTokensElsewhere(t *testing.T, p *tab, r *report) {
	p.open(r.url + "#service=gateway-litellm-app")
	assert.NotContains(t, p.text("#spend"), "No tokens")
	assert.Contains(t, p.text("#spend"), "5,940 tokens of these runs are counted in litellm-gateway.")
	p.click("#card-tokens .quiet a")
	assert.GreaterOrEqual(t, parseNumbers(p.text("#card-tokens"))[0], 5940, "the link selects that service")

	// The run in shop calls an agent that calls another. Its orphan calls a third.
	const call = "call_7f3a9c2e41d8a"
	a, b := tracetest.Trace(1), tracetest.Trace(2)
	p.open(runCheck(t, saveSpans(t,
		a.Agent("planner", "", 0, 100), a.Chat("c1", "planner", 1, 9).Usage(1, 1).WithToolCalls(call),
		a.Agent("critic", "planner", 10, 90).WithService("review"), a.Chat("c2", "critic", 11, 19).Usage(10, 10).WithService("review"),
		a.Agent("finder", "critic", 20, 80).WithService("search"), a.Chat("c3", "finder", 21, 29).Usage(100, 100).WithService("search"),
		b.Tool("orphan", "", 10, 90).Call(call),
		b.Agent("writer", "orphan", 20, 80).WithService("mail"), b.Chat("c4", "writer", 21, 29).Usage(1000, 1000).WithService("mail"),
	)).url)
	for service, expected := range map[string]string{
		"shop":   "2,220 tokens of these runs are counted in mail (2,000), search (200), review (20).",
		"review": "200 tokens of these runs are counted in search.",
	} {
		p.selectOption("service", service)
		assert.Contains(t, p.text("#spend"), expected)
	}
	p.selectOption("service", "search")
	assert.NotContains(t, p.text("#content"), "are counted in")
}

func testBaselineWithOrphans(t *testing.T, p *tab, _ *report) {
	saveRunsWithOrphans := func(orphanCount tracetest.Trace) string {
		spans := slices.Concat(newRun(1, "shop", "search", 90), newRun(2, "shop", "search", 90))
		for i := range orphanCount {
			spans = append(spans, (10+i).Tool("export", "", 50, 60))
		}
		return saveSpans(t, spans...)
	}
	p.open(runCheck(t, "--baseline", runCheck(t, saveRunsWithOrphans(3)).jsonPath, saveRunsWithOrphans(8)).url)
	assert.Equal(t, []string{"worse orphaned_tool violation in shop, tool export 8 of 10 runs, before 3 of 5 runs"}, p.texts("#changes li"))
	assert.Equal(t, 10, parseNumbers(p.text("#card-runs"))[0])
}
