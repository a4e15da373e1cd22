package browser

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// A laptop with a screen of 1366x768 has about this viewport.
const laptopWidth, laptopHeight = 1366, 640

func testFirstScreen(t *testing.T, p *tab, r *report) {
	p.setViewport(laptopWidth, laptopHeight)
	p.open(r.url)
	assert.True(t, p.inView("#services tbody tr:first-child"))
	assert.True(t, p.inView("#fixes li:first-child h3"))

	earlier := runCheck(t, listCasePaths(t, "py-plain-sdk")...)
	p.open("file://" + writeReport(t, "html", append([]string{"--baseline", earlier.jsonPath, "--config", savePrices(t, "gpt-4o-mini")}, listCasePaths(t, "*")...)))
	assert.True(t, p.inView("#services tbody tr:first-child"), "with prices and a baseline")
	assert.True(t, p.inView("#changes li:first-child"))
}

func testSearchFromRuns(t *testing.T, p *tab, r *report) {
	expected := r.Runs[len(r.Runs)/2]
	for _, width := range []int{laptopWidth, phoneWidth} {
		p.setViewport(width, laptopHeight)
		p.open(r.url + "#q=" + expected.Trace)
		assert.True(t, p.inView(".run:first-child > .line"), "a link at width %d", width)
		for _, query := range []string{expected.Trace[:6], "demo", "?"} {
			p.selectOption("q", "")
			p.click(".run:last-child .line")
			p.press("/" + query)
			assert.True(t, p.inView(".run:first-child > .line, #nothing"), "%q at width %d", query, width)
			assert.True(t, p.inView("[name=q]:focus"), "%q at width %d", query, width)
		}
	}

	p.setViewport(laptopWidth, laptopHeight)
	p.selectOption("q", "")
	p.click(".run:last-child .line")
	p.selectOption("verdict", "clean")
	assert.True(t, p.inView(".run:first-child > .line"), "another filter keeps the runs in view too")
}

func testSearchForFinding(t *testing.T, p *tab, r *report) {
	p.open(r.url)
	for _, level := range []string{"violation", "warning", "info"} {
		findings := filterItems(r.Findings, func(f finding) bool { return f.Level == level && f.Span != f.Run })
		for _, f := range []finding{findings[0], findings[len(findings)/2]} {
			p.selectOption("q", "#"+f.Span)
			assert.Contains(t, p.listRuns(), f.runKey(), f.Rule)
		}
	}
	orphan := filterItems(r.Findings, func(f finding) bool { return f.RunTrace != "" && f.Rule == "orphaned_tool" })[0]
	for _, id := range []string{orphan.Trace, orphan.Span} {
		p.selectOption("q", id)
		assert.Equal(t, []string{orphan.runKey()}, p.listRuns(), "a joined orphan's ids lead to its run")
		assert.True(t, p.inView(".opened > .line"))
	}
	assert.Contains(t, p.texts(".messages [aria-current]"), orphan.Message+" #"+orphan.Span)
	assert.Len(t, p.texts(".span[aria-current]"), 1)
}

func testBack(t *testing.T, p *tab, r *report) {
	type view struct {
		ScrollTop             int
		RowCount, DetailCount int
	}
	readView := func() view {
		return view{evaluate[int](p, "Math.round(scrollY)"), len(p.texts("tbody tr, .problems li")), len(p.texts("details[open]"))}
	}
	p.open(r.url)
	p.click("#card-tokens summary")
	for _, section := range []string{"#services", "#fixes", "#by-model"} {
		p.click(section + " .more")
	}
	for _, link := range []string{"#fixes li:last-child .extent a", "#services tr:nth-child(40) a", ".run:last-child .line"} {
		linkText := evaluateOne[string](p, link, "(e.scrollIntoView({block: 'center'}), e.textContent)")
		before := readView()
		require.Positive(t, before.ScrollTop)
		p.click(link)
		p.click(".opened .run-link")
		after := readView()

		p.traverseHistory(-2)
		assert.Equal(t, before, readView(), link)
		assert.Equal(t, linkText, evaluate[string](p, "document.activeElement.textContent"), "the link has the focus again")
		p.traverseHistory(2)
		assert.Equal(t, after, readView(), "%s, forward", link)
		p.traverseHistory(-2)
	}
	before := readView()
	p.sendCommand("browsingContext.reload", object{"wait": "complete"})
	p.waitUntilIdle()
	assert.Equal(t, before, readView(), "reloaded")
}

// pasteIntoSearch presses Ctrl-V in the search field, and returns its value.
func (p *tab) pasteIntoSearch() string {
	const controlKey = "\ue009"
	p.press("/")
	p.performActions("key", object{"type": "keyDown", "value": controlKey}, object{"type": "keyDown", "value": "v"},
		object{"type": "keyUp", "value": "v"}, object{"type": "keyUp", "value": controlKey})
	return evaluateOne[string](p, "[name=q]", "e.value")
}

func testCopyTraceID(t *testing.T, p *tab, _ *report) {
	const button = ".facts .trace-id button"
	for i, copyID := range []func(){
		func() { p.click(button) },
		func() { p.press(tabKey + tabKey + enterKey) },
		func() {
			evaluate[any](p, "delete Navigator.prototype.clipboard")
			p.click(button)
		},
	} {
		r := runCheck(t, saveSpans(t, newRun(tracetest.Trace(0xabc0+i), "shop", "export", 400)...))
		p.open(r.url + "#run=" + r.Runs[0].key())
		copyID()
		p.waitUntil(fmt.Sprintf("document.querySelector(%q).textContent === 'Copied'", button))
		assert.Equal(t, r.Runs[0].Trace, p.pasteIntoSearch(), "method %d", i)
	}

	b := p.box(".facts .trace-id code")
	y := int(b.Top+b.Bottom) / 2
	p.performActions("pointer", object{"type": "pointerMove", "x": int(b.Left) + 1, "y": y}, object{"type": "pointerDown", "button": 0},
		object{"type": "pointerMove", "x": int(b.Right) - 1, "y": y}, object{"type": "pointerUp", "button": 0})
	assert.Equal(t, p.text(".facts .trace-id code"), evaluate[string](p, "getSelection().toString()"), "dragging selects the id")
}
