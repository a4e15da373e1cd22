package browser

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func testSearch(t *testing.T, p *tab, r *report) {
	alone := filterItems(r.Runs, func(a run) bool { return len(filterItems(r.Runs, func(b run) bool { return a.Trace == b.Trace })) == 1 })
	clean := filterItems(alone, func(r run) bool { return r.Verdict == "clean" && r.Tokens.sum() > 0 })
	assertFound := func(expected run) {
		assert.Equal(t, []string{expected.key()}, p.listRuns())
		assert.Equal(t, expected.Verdict, p.text(".run .verdict"))
		assert.Equal(t, []int{expected.Tokens.sum()}, parseNumbers(p.text(".run .tokens")))
		assert.True(t, p.inView(".run .line"))
		assert.NotEmpty(t, p.texts(".run .lane"))
	}
	p.open(r.url)
	p.press("/" + clean[0].Trace)
	assertFound(clean[0])
	for i := 0; i < len(alone); i += len(alone) / 5 {
		p.selectOption("q", " 00-"+strings.ToUpper(alone[i].Trace)+"-"+alone[i].Span+"-01")
		assertFound(alone[i])
	}
}

func testAttributes(t *testing.T, p *tab, _ *report) {
	spans := slices.Concat(newRun(1, "shop", "search", 90), newRun(2, "shop", "search", 90))
	spans[3].Set("eval.case", "Refund")
	r := runCheck(t, "--attribute", "eval.case", saveSpans(t, spans...))
	p.open(r.url + "#q=refund")
	assert.Equal(t, []string{r.Runs[1].key()}, p.listRuns())
	assert.Contains(t, p.text(".facts"), "eval.case=Refund")
}

func testEachRunOnce(t *testing.T, p *tab, r *report) {
	p.open(r.url)
	var all []string
	for _, run := range r.Runs {
		all = append(all, run.key())
	}
	outside := listRunKeys(filterItems(r.Findings, func(f finding) bool { return f.Run == "" }))
	assert.ElementsMatch(t, append(all, outside...), p.listRuns())

	p.selectOption("sort", "tokens")
	most := slices.MaxFunc(r.Runs, func(a, b run) int { return a.Tokens.sum() - b.Tokens.sum() })
	assert.Equal(t, []int{most.Tokens.sum()}, parseNumbers(p.texts(".run .tokens")[0]))
}

func testOutsideAnyRun(t *testing.T, p *tab, _ *report) {
	r := runCheck(t, saveSpans(t, tracetest.Trace(1).Other("job", "", 0, 10).Usage(-5, 20)))
	require.Empty(t, r.Runs)
	p.open(r.url)
	assert.Equal(t, countByLevel(r.Findings), parseNumbers(p.text("#card-findings")))
	assert.Equal(t, r.Tokens.sum(), parseNumbers(p.text("#card-tokens"))[0])
	assert.Contains(t, p.text("#runs .heading"), "0 runs and 1 trace with findings outside any run")
	assert.Contains(t, p.text(".detail"), r.Findings[0].Message)
	assert.Equal(t, r.Findings[0].Rule, p.text(".waterfall .mark"))
}

func testSampling(t *testing.T, p *tab, _ *report) {
	const runs = 2100
	var spans []tracetest.Span
	for i := range runs {
		spans = append(spans, newRun(tracetest.Trace(i+1), "shop", "export", 400)...)
	}
	r := runCheck(t, saveSpans(t, spans...))
	p.open(r.url)
	assert.Equal(t, []int{runs}, parseNumbers(p.text("#runs h2")))
	assert.Contains(t, p.text("#sampled"), "waterfalls are sampled: 2,000 of these")
	last := r.Runs[runs-1]
	p.selectOption("q", last.Trace)
	assert.Empty(t, p.texts(".chart"))
	assert.Contains(t, p.text(".detail"), "not in the sample")
	assert.Contains(t, p.text(".detail"), filterItems(r.Findings, func(f finding) bool { return f.Trace == last.Trace && f.Level == "violation" })[0].Message)
}

func testLinks(t *testing.T, p *tab, corpusReport *report) {
	r := runCheck(t, listCasePaths(t, "py-plain-sdk")...)
	p.open(r.url)
	p.selectOption("service", "plain-sdk-demo")
	p.selectOption("level", "violation")
	p.click(".run:last-child .line")
	p.click(".problem:nth-child(1 of .problem):not(.notes *) .permalink")
	hash := evaluate[string](p, "location.hash")
	opened := evaluateOne[string](p, ".opened", "e.dataset.run")
	message := p.text(".messages [aria-current]")
	assert.True(t, slices.ContainsFunc(r.Findings, func(f finding) bool { return f.runKey() == opened && message == f.Message+" #"+f.Span }), message)
	assertOpened := func() {
		assert.Equal(t, []string{"", "plain-sdk-demo", "violation", "", ""}, evaluateAll[string](p, "#filters > *", "e.value"))
		assert.Equal(t, opened, evaluateOne[string](p, ".opened", "e.dataset.run"))
		assert.Equal(t, message, p.text(".messages [aria-current]"))
		assert.True(t, p.inView(".messages [aria-current]"))
		assert.Len(t, p.texts(".span[aria-current]"), 1)
	}
	p.sendCommand("browsingContext.reload", object{"wait": "complete"})
	p.waitUntilIdle()
	assertOpened()
	p.open(corpusReport.url + hash)
	assertOpened()

	p.selectOption("service", "")
	p.traverseHistory(-1)
	assertOpened()

	p.open(runCheck(t, listCasePaths(t, "py-strands")...).url + "#run=" + opened)
	assert.Equal(t, "The run in the link is not in this report.", p.text("#runs .notice"))
	assert.True(t, p.inView("#runs .notice"))
}
