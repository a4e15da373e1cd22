package browser

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

const (
	desktopWidth = 1280
	phoneWidth   = 390
	height       = 900

	// These are WebDriver's codes.
	tabKey   = "\ue004"
	enterKey = "\ue007"
	downKey  = "\ue015"
)

// A tab is a browser as one test uses it.
type tab struct {
	tb testing.TB
	*browser
}

// newTab returns a tab for one test, which fails if a page logs an error during it.
func (b *browser) newTab(tb testing.TB) *tab {
	b.requests, b.errors = nil, nil
	tb.Cleanup(func() { assert.Empty(tb, b.errors) })
	page := &tab{tb, b}
	page.resize(desktopWidth)
	return page
}

func (p *tab) sendCommand(method string, params object) {
	p.tb.Helper()
	params["context"] = p.context
	p.call(p.tb, method, params, nil)
}

func (p *tab) resize(width int) { p.setViewport(width, height) }

func (p *tab) setViewport(width, height int) {
	p.sendCommand("browsingContext.setViewport", object{"viewport": object{"width": width, "height": height}})
}

// load reloads the page, even if only the URL's fragment differs.
func (p *tab) load(url string) {
	p.sendCommand("browsingContext.navigate", object{"url": "about:blank", "wait": "complete"})
	p.sendCommand("browsingContext.navigate", object{"url": url, "wait": "complete"})
}

// traverseHistory goes back or forward, and waits until the page shows that entry.
func (p *tab) traverseHistory(delta int) {
	p.tb.Helper()
	evaluate[any](p, fmt.Sprintf("new Promise(done => { addEventListener('popstate', () => done(), {once: true}); history.go(%d) })", delta))
	p.waitUntilIdle()
}

func (p *tab) open(url string) {
	p.tb.Helper()
	p.load(url)
	p.waitUntilIdle()
}

const idleCondition = `document.querySelector('#explorer:not([hidden]) [aria-busy=false]') !== null`

func (p *tab) waitUntilIdle() {
	p.tb.Helper()
	p.waitUntil(idleCondition)
}

func (p *tab) waitUntil(condition string) {
	p.tb.Helper()
	harness.WaitUntil(p.tb, condition, func() bool {
		holds := evaluate[bool](p, condition)
		require.Empty(p.tb, p.errors)
		return holds
	})
}

func evaluate[T any](p *tab, expression string) (value T) {
	p.tb.Helper()
	var response struct {
		Result           struct{ Value string }
		ExceptionDetails struct{ Text string }
	}
	p.call(p.tb, "script.evaluate", object{
		"expression": "(async () => JSON.stringify(await (" + expression + ") ?? null))()", "awaitPromise": true, "target": object{"context": p.context},
	}, &response)
	require.Empty(p.tb, response.ExceptionDetails.Text, expression)
	require.NoError(p.tb, json.Unmarshal([]byte(response.Result.Value), &value))
	return value
}

// evaluateAll evaluates an expression of e for every visible element that a selector finds.
func evaluateAll[T any](p *tab, selector, expression string) []T {
	p.tb.Helper()
	return evaluate[[]T](p, fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => %s)", selector, expression))
}

func evaluateOne[T any](p *tab, selector, expression string) T {
	p.tb.Helper()
	values := evaluateAll[T](p, selector, expression)
	require.Len(p.tb, values, 1, selector)
	return values[0]
}

const elementTextScript = `e.innerText.replace(/\s+/g, ' ').trim()`

func (p *tab) texts(selector string) []string {
	p.tb.Helper()
	return evaluateAll[string](p, selector, elementTextScript)
}

func (p *tab) text(selector string) string {
	p.tb.Helper()
	return evaluateOne[string](p, selector, elementTextScript)
}

var integerPattern = regexp.MustCompile(`\d[\d,]*`)

func parseNumbers(text string) (numbers []int) {
	for _, digits := range integerPattern.FindAllString(text, -1) {
		n, _ := strconv.Atoi(strings.ReplaceAll(digits, ",", ""))
		numbers = append(numbers, n)
	}
	return numbers
}

// A row is a row of a ranking table: a name, optionally its service, and the text of its numeric cells.
type row struct {
	Name, Service, Cells string
}

// readRanking expands a section's table, and returns its rows.
func (p *tab) readRanking(section string) []row {
	p.tb.Helper()
	for more := section + " .more"; len(p.texts(more)) > 0 && p.text(more) != "Show fewer"; {
		p.click(more)
	}
	return evaluateAll[row](p, section+" tbody tr", `({name: e.querySelector('a').textContent, service: e.querySelector('small bdi')?.textContent,
		cells: [...e.querySelectorAll('td')].map(cell => cell.innerText).join(' ')})`)
}

type box struct{ Left, Right, Top, Bottom float64 }

func (p *tab) box(selector string) box {
	p.tb.Helper()
	return evaluateOne[box](p, selector, "e.getBoundingClientRect()")
}

// inView reports whether all of an element can be seen without scrolling.
func (p *tab) inView(selector string) bool {
	p.tb.Helper()
	b := p.box(selector)
	return b.Left >= 0 && b.Top >= 0 && b.Right <= evaluate[float64](p, "document.documentElement.clientWidth") && b.Bottom <= evaluate[float64](p, "innerHeight")+1
}

// assertNothingOverflows fails if content overflows the page or its container.
func (p *tab) assertNothingOverflows() {
	p.tb.Helper()
	boxes := evaluateAll[string](p, "html, .panel, .card, .chart, #outcome", "e.scrollWidth > e.clientWidth + 1 ? e.tagName + e.id + e.className : ''")
	assert.Empty(p.tb, strings.Join(boxes, ""))
}

func (p *tab) performActions(kind string, actions ...object) {
	p.tb.Helper()
	p.sendCommand("input.performActions", object{"actions": []object{{"type": kind, "id": kind, "actions": actions}}})
	p.waitUntilIdle()
}

// click uses the mouse, on the first line of an element.
func (p *tab) click(selector string) {
	p.tb.Helper()
	b := evaluateOne[box](p, selector, "(e.scrollIntoView({block: 'center'}), e.getClientRects()[0])")
	p.performActions("pointer", object{"type": "pointerMove", "x": int(b.Left+b.Right) / 2, "y": int(b.Top+b.Bottom) / 2},
		object{"type": "pointerDown", "button": 0}, object{"type": "pointerUp", "button": 0})
}

func (p *tab) press(keys string) {
	p.tb.Helper()
	var actions []object
	for _, key := range keys {
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	p.performActions("key", actions...)
}

// buildSetFieldScript returns a script that selects an option, since the browser's drop-down list is not part of the page.
func buildSetFieldScript(name, value string) string {
	quoted, _ := json.Marshal(value)
	return fmt.Sprintf(`(e => { e.value = %s; if (e.value !== %[1]s) throw 'no such option'; e.dispatchEvent(new Event('input', {bubbles: true})) })(document.querySelector('[name=%s]'))`, quoted, name)
}

func (p *tab) selectOption(name, value string) {
	p.tb.Helper()
	evaluate[any](p, buildSetFieldScript(name, value))
	p.waitUntilIdle()
}

// listRuns pages through the runs, and returns their keys.
func (p *tab) listRuns() (keys []string) {
	const next = "a[data-key=Next]"
	for {
		keys = append(keys, evaluateAll[string](p, ".run", "e.dataset.run")...)
		if len(p.texts(next)) == 0 {
			return keys
		}
		p.click(next)
	}
}
