package browser

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func testKeyboard(t *testing.T, p *tab, r *report) {
	focused := func() string {
		return evaluate[string](p, "document.activeElement.id || document.activeElement.name || document.activeElement.innerText")
	}
	p.open(r.url + "#verdict=faulty")
	p.press(tabKey)
	assert.Equal(t, "Skip to the content", focused())
	assert.True(t, p.inView("#jumps"))
	p.press(tabKey + enterKey)
	assert.Equal(t, "runs", focused())
	assert.Equal(t, "#verdict=faulty", evaluate[string](p, "location.hash"), "a jump keeps the filters")

	p.press(tabKey + tabKey + enterKey)
	assert.Empty(t, p.texts(".detail"), "the first run is closed")
	p.press(tabKey + enterKey)
	assert.Len(t, p.texts(".run:nth-child(2).opened > :focus"), 1, "the second is open, and has the focus")

	p.press("/" + tabKey + tabKey + downKey)
	assert.Equal(t, "level", focused())
	assert.Equal(t, []int{countByLevel(r.Findings)[0], 0, 0}, parseNumbers(p.text("#card-findings")))
}

// serveReport serves r over HTTP with policy as its Content-Security-Policy.
func serveReport(t *testing.T, r *report, policy string) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		http.ServeFile(w, request, r.path)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/"
}

func testNameEscaping(t *testing.T, p *tab, _ *report) {
	long := strings.Repeat("W", 60)
	// Each name, and how it is shown.
	names := map[string]string{
		`</template></script><img src=x onerror=alert(1)>`: "",
		`"><style>*{display:none}</style>&amp;#a=b&c+%41`:  "",
		"__proto__":         "",
		"שלום 12 עולם":      "",
		long + "a" + long:   "",
		long + "b" + long:   "",
		"gpj.\u202eexe\x00": `gpj.\u202eexe\x00`,
	}
	var spans []tracetest.Span
	for name := range names {
		run := newRun(tracetest.Trace(len(spans)+1), name, name, 400)
		run[0].Set("gen_ai.agent.name", name)
		run[1].Set("gen_ai.request.model", name)
		spans = append(spans, run...)
	}
	url := serveReport(t, runCheck(t, saveSpans(t, spans...)), "")
	p.resize(phoneWidth)
	for name, shown := range names {
		if shown == "" {
			shown = name
		}
		p.open(url)
		p.selectOption("service", shown)
		p.open(evaluate[string](p, "location.href"))
		assert.Equal(t, []string{shown}, slices.Compact(evaluateAll[string](p, "#content :is(#services, #by-service, #by-agent, .who, .label, h4) .name", "e.textContent")))
		assert.Empty(t, evaluateAll[string](p, "img, body style", "e.tagName"))
		assert.NotContains(t, p.text("body"), tracetest.Secret)
		p.assertNothingOverflows()
	}
	for _, request := range p.requests {
		assert.Regexp(t, "^(data:.*|"+url+"(#.*)?)$", request, "the page asks for nothing but itself")
	}
	assert.NotEmpty(t, p.requests)
}

func testWithoutScripts(t *testing.T, p *tab, r *report) {
	p.load(serveReport(t, r, "script-src 'none'"))
	assert.Contains(t, p.text("#outcome"), "Failed at --fail-on violation")
	cards := p.texts("#summary .card")
	require.Len(t, cards, 3)
	assert.Equal(t, []int{len(r.Runs), r.Verdicts.Faulty, r.Verdicts.Incomplete, r.Verdicts.Clean}, parseNumbers(cards[0]))
	assert.Equal(t, r.Tokens.sum(), parseNumbers(cards[1])[0])
	assert.Equal(t, "violation", p.texts("#summary .badge")[0])
	assert.Contains(t, p.text("#no-script"), "need this page’s script")
	assert.Empty(t, p.texts("input, select, button"))
	// A browser may log that it blocked the script.
	p.errors = nil
}

func testPrint(t *testing.T, p *tab, r *report) {
	reader := requireProgram(t, "poppler-utils", "pdftotext")
	p.open(r.url)
	var printed struct{ Data []byte }
	p.call(t, "browsingContext.print", object{"context": p.context, "shrinkToFit": false}, &printed)
	out, err := exec.CommandContext(t.Context(), reader, "-layout", saveFile(t, "report.pdf", printed.Data), "-").Output()
	require.NoError(t, err)
	text := strings.Join(strings.Fields(strings.ReplaceAll(string(out), "✓", "")), " ")
	rows := slices.Concat(p.readRanking("#services"), p.readRanking("#rules"))
	require.Greater(t, len(rows), 50)
	assert.Empty(t, filterItems(rows, func(r row) bool { return !strings.Contains(text, r.Name+" "+r.Cells) }), "rows that are not printed to their last column")
}
