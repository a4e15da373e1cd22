package htmlreport

import (
	"bufio"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io/fs"
	"slices"
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/waterfall"
)

// Format is the report as HTML.
var Format = report.Format{Name: "html", Retention: audit.RetainAll, Write: limits{runs: 250_000, waterfalls: 2000}.write}

// limits has the maximum numbers of runs and of charts on a page.
type limits struct{ runs, waterfalls int }

//go:embed page.html.tmpl page.css script/*.js
var files embed.FS

// A page is the template's data.
type page struct {
	summary
	Style   template.CSS
	Script  template.JS
	Index   template.HTML
	Details []template.HTML
	// FindingIDs is separate from Index, because only a search for an id needs it.
	FindingIDs template.HTML
	// Listed counts the runs in the index.
	Listed int
}

func (l limits) write(r *report.Report, out *bufio.Writer) error {
	// The files share one scope, so nothing may run before all are read.
	p := &page{summary: summary{r}, Style: template.CSS(concatFiles("page.css")), Script: template.JS(concatFiles("script/*.js") + "start();\n")}
	list := newRunList(r.Result, l)
	p.Listed = list.runCount
	dict := newDictionary()
	generator := waterfall.NewGenerator(r.Result)
	for entries := range slices.Chunk(list.entries, blockSize) {
		encoded, err := encodePayload(buildDetails(r, entries, generator, dict))
		if err != nil {
			return err
		}
		p.Details = append(p.Details, encoded)
	}
	// The index comes last, since it holds the dictionary.
	index, err := encodePayload(newIndex(r, list, dict))
	if err != nil {
		return err
	}
	p.Index = index
	p.FindingIDs, err = encodePayload(mapSlice(list.entries, listFindingIDs))
	if err != nil {
		return err
	}
	return template.Must(template.New("page.html.tmpl").Funcs(functions).ParseFS(files, "page.html.tmpl")).Execute(out, p)
}

// concatFiles joins the embedded files that match pattern. Reading an embedded file can't fail.
func concatFiles(pattern string) string {
	names, _ := fs.Glob(files, pattern)
	var joined strings.Builder
	for _, name := range names {
		text, _ := files.ReadFile(name)
		joined.Write(text)
	}
	// A checkout may have carriage returns, which a browser drops before it hashes.
	return strings.ReplaceAll(joined.String(), "\r", "")
}

// SecurityPolicy lets the page use its own script and style sheet, and nothing else.
// With trusted types, not even that script can turn text into markup.
func (p *page) SecurityPolicy() string {
	return "default-src 'none'; script-src " + computeCSPHash(string(p.Script)) + "; style-src " + computeCSPHash(string(p.Style)) +
		"; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
}

func computeCSPHash(text string) string {
	hash := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'"
}

// Partial reports whether there are more runs than the page lists.
func (p *page) Partial() bool { return p.Listed < len(p.Runs) }

var functions = template.FuncMap{
	"number":     report.FormatNumber[int64],
	"count":      report.FormatNumber[int],
	"plural":     report.FormatCount[int],
	"printable":  report.EscapeUnprintable,
	"service":    report.ServiceName,
	"role":       report.RoleName,
	"tokens":     audit.NewTokens,
	"naiveError": report.FormatNaiveError,

	"truncateTexts":       truncateList[string],
	"truncateGroups":      truncateList[*audit.Group],
	"truncateQuarantined": truncateList[audit.Quarantined],
}
