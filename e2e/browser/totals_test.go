package browser

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func testRankings(t *testing.T, p *tab, r *report) {
	p.open(r.url)
	assert.Equal(t, []int{len(r.Runs), r.Verdicts.Faulty, r.Verdicts.Incomplete, r.Verdicts.Clean}, parseNumbers(p.text("#card-runs")))
	assert.Equal(t, countByLevel(r.Findings), parseNumbers(p.text("#card-findings")))
	assert.Equal(t, []int{r.Tokens.sum(), r.Tokens.Input, r.Tokens.Output}, parseNumbers(p.text("#card-tokens"))[:3])
	assert.Equal(t, []int{r.Executed, r.Requested}, parseNumbers(p.text("#card-tools"))[:2])
	assert.Contains(t, p.text("#card-latency"), fmt.Sprintf("outlived %d of %d agents", r.Latency.Outlived, r.Latency.Agents))

	for section, nameOf := range map[string]func(finding) string{
		"#services": func(f finding) string { return formatService(f.Service) },
		"#rules":    func(f finding) string { return f.Rule },
	} {
		var ranks [][]int
		counted := 0
		for _, row := range p.readRanking(section) {
			own := filterItems(r.Findings, func(f finding) bool { return nameOf(f) == row.Name })
			assert.Equal(t, countByLevel(own), parseNumbers(row.Cells)[:3], row.Name)
			ranks = append(ranks, countByLevel(own)[:2])
			counted += len(own)
		}
		assert.Len(t, r.Findings, counted)
		assert.True(t, slices.IsSortedFunc(ranks, func(a, b []int) int { return slices.Compare(b, a) }), "%s by violations, then warnings", section)
	}
	assert.Len(t, p.readRanking("#services"), len(r.Services), "also those without findings")

	violations := filterItems(r.Findings, func(f finding) bool { return f.Level == "violation" })
	first := filterItems(violations, func(f finding) bool { return f.Rule == p.texts("#fixes h3 .rule")[0] })
	assert.Equal(t, []int{len(first), len(listRunKeys(first))}, parseNumbers(p.texts("#fixes .extent")[0]))
	for _, row := range p.readRanking("#rules") {
		assert.LessOrEqual(t, len(listRunKeys(filterItems(violations, func(f finding) bool { return f.Rule == row.Name }))), len(listRunKeys(first)))
	}
	p.click("#fixes li:first-child .extent a")
	assert.Contains(t, listRunKeys(first), evaluateOne[string](p, ".opened", "e.dataset.run"))
	assert.True(t, p.inView(".opened .chart"))

	p.click("#card-tokens summary")
	assert.Contains(t, p.text("#card-tokens"), "A naive sum adds up every span")
}

func formatService(name string) string { return cmp.Or(name, "(no service name)") }

func listRunKeys(findings []finding) []string {
	keys := map[string]bool{}
	for _, f := range findings {
		keys[f.runKey()] = true
	}
	return slices.Collect(maps.Keys(keys))
}

func testFilters(t *testing.T, p *tab, r *report) {
	const service = "plain-sdk-demo"
	p.open(r.url)
	p.selectOption("service", service)
	for _, s := range r.Services {
		if s.Service == service {
			assert.Equal(t, []int{s.Tokens.sum(), s.Tokens.Input, s.Tokens.Output}, parseNumbers(p.text("#card-tokens"))[:3])
			assert.Equal(t, []int{s.Executed, s.Requested}, parseNumbers(p.text("#card-tools"))[:2])
		}
	}
	for i, level := range []string{"violation", "warning", "info"} {
		p.selectOption("level", level)
		findings := filterItems(r.Findings, func(f finding) bool { return f.Service == service && f.Level == level })
		runs := filterItems(r.Runs, func(r run) bool { return slices.Contains(listRunKeys(findings), r.key()) })
		require.NotEmpty(t, runs, level)
		tokenCount := 0
		for _, run := range runs {
			tokenCount += run.Own.sum()
		}
		faulty := filterItems(runs, func(r run) bool { return r.Verdict == "faulty" })
		assert.Equal(t, []int{len(runs), len(r.Runs)}, parseNumbers(p.text("#chosen b")))
		assert.Equal(t, []int{len(runs), len(faulty)}, parseNumbers(p.text("#card-runs"))[:2])
		assert.Equal(t, []int{len(runs)}, parseNumbers(p.text("#runs h2")))
		assert.Equal(t, countByLevel(findings), parseNumbers(p.text("#card-findings")))
		assert.Equal(t, tokenCount, parseNumbers(p.text("#card-tokens"))[0])
		assert.Equal(t, []string{service}, p.texts("#services tbody a"))
		assert.Equal(t, append(countByLevel(findings), len(faulty), len(runs)), parseNumbers(p.readRanking("#services")[0].Cells))
		assert.Equal(t, len(findings), sumColumn(p.readRanking("#rules"), i))
		for _, by := range []string{"#by-service", "#by-model", "#by-agent"} {
			assert.Equal(t, tokenCount, sumColumn(p.readRanking(by), 0), by)
		}
		assert.Equal(t, []string{level}, slices.Compact(p.texts("#fixes .badge, .problem .badge")), "no example of another level")
		assert.ElementsMatch(t, listRunKeys(findings), p.listRuns())
	}
	p.click("#clear")
	assert.Equal(t, []int{len(r.Runs)}, parseNumbers(p.text("#runs h2")))
}

func sumColumn(rows []row, column int) (sum int) {
	for _, row := range rows {
		sum += parseNumbers(row.Cells)[column]
	}
	return sum
}

func testNothingMatches(t *testing.T, p *tab, r *report) {
	for _, filters := range []string{"#q=no+such+name", "#service=gone", "#level=violation&verdict=clean", "#rule=%&sort=constructor&page=-1"} {
		p.open(r.url + filters)
		assert.Equal(t, []string{"Nothing matches"}, p.texts("h2"), filters)
	}
	p.click("#nothing a")
	assert.Equal(t, len(r.Runs), parseNumbers(p.text("#card-runs"))[0])
}

func testTokens(t *testing.T, p *tab, r *report) {
	p.open(r.url)
	expected, actual := map[string]int{}, map[string]int{}
	for _, s := range r.Services {
		if s.Tokens.sum() > 0 || s.Naive.sum() > 0 {
			expected[formatService(s.Service)] = s.Tokens.sum()
		}
	}
	rows := p.readRanking("#by-service")
	for _, row := range rows {
		actual[row.Name] = parseNumbers(row.Cells)[0]
	}
	assert.Equal(t, expected, actual)
	assert.True(t, slices.IsSortedFunc(rows, func(a, b row) int { return actual[b.Name] - actual[a.Name] }), "by counted tokens")
	assert.NotRegexp(t, "(?i)cost|money|priced", p.text("main"), "without prices")

	model := p.readRanking("#by-model")[0]
	p.click("#by-model tr:first-child a")
	assert.Equal(t, parseNumbers(model.Cells)[0], parseNumbers(p.text("#card-tokens"))[0])
	p.click("#by-service tr:first-child a")
	assert.InDelta(t, height/2, p.box("#by-service :focus").Top, 50, "the link keeps the focus, and stays centered")
}

func testCost(t *testing.T, p *tab, _ *report) {
	r := runCheck(t, append([]string{"--config", savePrices(t, "gpt-4o-mini", "claude-sonnet-4-5")}, listCasePaths(t, "*")...)...)
	assertCost := func(expected float64, shown string) {
		actual, err := strconv.ParseFloat(strings.TrimPrefix(shown, "<"), 64)
		require.NoError(t, err)
		_, decimals, _ := strings.Cut(shown, ".")
		assert.InDelta(t, expected, actual, math.Pow10(-len(decimals)), "to the last digit that is shown")
		assert.Positive(t, actual)
	}
	p.open(r.url)
	assertCost(r.Cost, p.text("#card-cost .figure"))
	assert.Equal(t, []int{r.Unpriced}, parseNumbers(p.text("#card-cost .quiet")))
	for section, usageRows := range map[string][]usageRow{"#by-service": r.Services, "#by-model": r.Models, "#by-agent": r.Agents} {
		expected := map[row]usageRow{}
		for _, s := range filterItems(usageRows, func(s usageRow) bool { return s.Tokens.sum() > 0 || s.Naive.sum() > 0 }) {
			expected[map[string]row{
				"#by-service": {Name: formatService(s.Service)},
				"#by-model":   {Name: cmp.Or(s.Model, "(no model name)")},
				"#by-agent":   {Name: cmp.Or(s.Agent, "(no agent name)"), Service: formatService(s.Service)},
			}[section]] = s
		}
		rows, before := p.readRanking(section), r.Cost
		assert.Len(t, rows, len(expected), section)
		for _, actual := range rows {
			s, cells := expected[row{Name: actual.Name, Service: actual.Service}], strings.Fields(actual.Cells)
			assert.Equal(t, []int{s.Tokens.sum()}, parseNumbers(cells[0]), actual)
			assert.Equal(t, s.Unpriced > 0, slices.Contains(cells, "unpriced"), actual)
			if s.Cost > 0 {
				assertCost(s.Cost, cells[1])
			}
			assert.LessOrEqual(t, s.Cost, before, "highest first")
			before = s.Cost
		}
	}
	p.selectOption("sort", "cost")
	assertCost(slices.MaxFunc(r.Runs, func(a, b run) int { return cmp.Compare(a.Cost, b.Cost) }).Cost, p.texts(".run .cost")[0])
	p.resize(phoneWidth)
	p.assertNothingOverflows()
}

func testBaseline(t *testing.T, p *tab, _ *report) {
	earlier := runCheck(t, saveSpans(t, slices.Concat(newRun(1, "shop", "export", 400), newRun(2, "bank", "audit", 400))...))
	p.open(runCheck(t, "--baseline", earlier.jsonPath, saveSpans(t, slices.Concat(newRun(1, "shop", "export", 400), newRun(2, "bank", "audit", 90), newRun(3, "mail", "send", 400))...)).url)
	assert.Contains(t, p.text("#changes .heading"), "1 new, 0 worse, 1 fixed")
	assert.Equal(t, []string{
		"new tool_outlives_agent violation in mail, agent planner, tool send 1 of 1 run, before no runs",
		"fixed tool_outlives_agent violation in bank, agent planner, tool audit 0 of 1 run, before 1 of 1 run",
	}, p.texts("#changes li"))
	p.click("#changes li a")
	assert.Equal(t, []string{"agent planner in mail tool_outlives_agent"}, p.texts(".run .who"))
	assert.Equal(t, []string{"violation", "new"}, p.texts(".problem .badge"))
}

func testThreshold(t *testing.T, p *tab, _ *report) {
	r := runCheck(t, append([]string{"--fail-on", "never"}, listCasePaths(t, "py-plain-sdk")...)...)
	p.open(r.url)
	assert.Contains(t, p.text("#outcome"), fmt.Sprintf("Passed at --fail-on never The input has %d violations", countByLevel(r.Findings)[0]))
	color := parseNumbers(evaluateOne[string](p, "#outcome strong", "getComputedStyle(e).color"))
	assert.Greater(t, color[0], color[1], "not green")
}

func testHealthyRun(t *testing.T, p *tab, _ *report) {
	path := saveSpans(t, newRun(1, "shop", "search", 90)...)
	r := runCheck(t, path)
	require.Equal(t, []int{0, 0, 1}, countByLevel(r.Findings))
	p.open(r.url)
	assert.Equal(t, path, p.text("#input"))
	assert.Equal(t, "2027-01-15 08:00:00 to 08:00:00 UTC", p.text("#period"))
	assert.Equal(t, "No problems found", p.text("#fixes h2"))
	assert.True(t, p.inView("#fixes"))
	assert.NotRegexp(t, "Impact|Fix", p.text("main"))
	assert.Empty(t, p.texts(".run .mark"))
	p.click(".notes summary")
	assert.Contains(t, p.text(".notes"), r.Findings[0].Message)
	assert.Contains(t, p.texts(".waterfall .mark"), r.Findings[0].Rule)

	p.open(runCheck(t, "--fail-on", "info", path).url)
	assert.Equal(t, "Failed at --fail-on info The input has 1 note.", p.text("#outcome"))
	assert.Equal(t, r.Findings[0].Rule, p.text("#fixes .rule"), "an info finding that fails the check is listed as one to fix")
}
