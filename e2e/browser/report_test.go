package browser

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// TestReport runs each scenario on the HTML report, in each browser.
func TestReport(t *testing.T) {
	corpusReport := runCheck(t, listCasePaths(t, "*")...)
	for _, engine := range engines {
		t.Run(engine.name, func(t *testing.T) {
			b := engine.start(t, false)
			for _, step := range []struct {
				name string
				test func(*testing.T, *tab, *report)
			}{
				{"rankings by findings", testRankings},
				{"filters apply to every section", testFilters},
				{"nothing matches", testNothingMatches},
				{"token rankings", testTokens},
				{"cost rankings", testCost},
				{"search for a trace", testSearch},
				{"search for an attribute", testAttributes},
				{"each run once", testEachRunOnce},
				{"findings outside any run", testOutsideAnyRun},
				{"sampled waterfalls", testSampling},
				{"links", testLinks},
				{"baseline", testBaseline},
				{"threshold", testThreshold},
				{"healthy run", testHealthyRun},
				{"waterfalls show the faults", testWaterfalls},
				{"waterfall on a phone", testPhone},
				{"forty late tools", testManyLateTools},
				{"tool in another service", testOtherService},
				{"worst service on the first screen", testFirstScreen},
				{"naive sum", testNaiveSum},
				{"tokens counted in another service", testTokensElsewhere},
				{"copy a trace id", testCopyTraceID},
				{"graph and node names", testGraphNames},
				{"search from the list of runs", testSearchFromRuns},
				{"search for a finding's span id", testSearchForFinding},
				{"back restores the view", testBack},
				{"baseline with orphans", testBaselineWithOrphans},
				{"keyboard", testKeyboard},
				{"names are escaped", testNameEscaping},
				{"without scripts", testWithoutScripts},
				{"print", testPrint},
			} {
				t.Run(step.name, func(t *testing.T) { step.test(t, b.newTab(t), corpusReport) })
			}
			t.Run("light and dark", func(t *testing.T) {
				red := func(p *tab) []int {
					p.open(corpusReport.url)
					return evaluateOne[[]int](p, "body", "[getComputedStyle(e).color, getComputedStyle(e).backgroundColor].map(c => parseInt(c.slice(4)))")
				}
				light, dark := red(b.newTab(t)), red(engine.start(t, true).newTab(t))
				assert.Greater(t, light[1]-light[0], 150, "dark text on a light page")
				assert.Greater(t, dark[0]-dark[1], 150, "light text on a dark page")
			})
		})
	}
}
