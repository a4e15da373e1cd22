package htmlreport

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// The tests in e2e/browser use the page. These check the data that is written into it.

func newTestReport(tb testing.TB, traces ptrace.Traces) *report.Report {
	config := policy.DefaultConfig()
	a, err := audit.New(&config, time.Minute, audit.RetainAll)
	require.NoError(tb, err)
	a.Add(traces)
	return &report.Report{Result: a.Finish(), FailOn: rule.Violation}
}

var templates = regexp.MustCompile(`<template [^>]*>([^<]*)</template>`)

// renderPage returns a page, and the JSON that is embedded in it, with the index first.
func renderPage(t *testing.T, r *report.Report, l limits) (html string, data []string) {
	var out strings.Builder
	require.NoError(t, r.Write(&out, report.Format{Write: l.write}))
	for _, match := range templates.FindAllStringSubmatch(out.String(), -1) {
		reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(match[1])))
		require.NoError(t, err)
		text, err := io.ReadAll(reader)
		require.NoError(t, err)
		data = append(data, string(text))
	}
	return out.String(), data
}

var highLimits = limits{runs: 1000, waterfalls: 1000}

func TestSpanTextIsEscapedAndPromptsAreOmitted(t *testing.T) {
	const name = "<script></template></style>\x1b\u202e\xff"
	r := newTestReport(t, sample.NewTraces(
		sample.Run{Number: 1, Service: name, Tool: name, Fault: sample.Outlives},
		sample.Run{Number: 2, Service: name, Tool: name, Fault: sample.Orphan},
	))
	r.Inputs, r.Notices = []string{name}, []string{name}
	html, data := renderPage(t, r, highLimits)
	require.Len(t, data, 3)
	assert.Regexp(t, `^[][",0-9a-f ]+$`, data[2], "the findings' ids")
	for _, text := range []string{data[0], data[1], html} {
		assert.NotContains(t, text, sample.Secret)
		assert.NotRegexp(t, "[\x1b\u202e]", text)
		assert.Contains(t, text, `\u202e`)
	}
	for _, tag := range []string{"<script", "</script", "</style"} {
		assert.Equal(t, 1, strings.Count(html, tag), tag)
	}
}

func TestChartSampleIncludesRareFindingsAndCleanRuns(t *testing.T) {
	runs := []sample.Run{{Number: 1000, Service: "quiet", Fault: sample.WrongParent}, {Number: 500, Service: "noisy"}}
	for i := range 100 {
		runs = append(runs, sample.Run{Number: i, Service: "noisy", Fault: sample.Outlives}, sample.Run{Number: 2000 + i, Service: "noisy", Fault: sample.Outlives})
	}
	drawn := map[string]int{}
	for _, e := range newRunList(newTestReport(t, sample.NewTraces(runs...)).Result, limits{runs: 1000, waterfalls: 10}).entries {
		if e.hasChart {
			drawn[e.Service+" "+e.Verdict.String()]++
		}
	}
	assert.Equal(t, map[string]int{"noisy faulty": 8, "quiet faulty": 1, "noisy clean": 1}, drawn)
}

func TestRunLimitKeepsMostSevereRuns(t *testing.T) {
	r := newTestReport(t, sample.NewTraces(sample.Run{Number: 1}, sample.Run{Number: 2}, sample.Run{Number: 3, Fault: sample.Outlives}))
	html, data := renderPage(t, r, limits{runs: 2, waterfalls: 2})
	var index struct {
		Runs    struct{ Verdict []record.Verdict }
		Spend   struct{ Input []int }
		Partial bool
	}
	require.NoError(t, json.Unmarshal([]byte(data[0]), &index))
	assert.Equal(t, []record.Verdict{record.Faulty, record.Clean}, index.Runs.Verdict)
	assert.ElementsMatch(t, []int{300, 0, 300, 0}, index.Spend.Input, "the calls and the tools of two runs")
	assert.True(t, index.Partial)
	assert.Contains(t, html, "covers all 3 runs. The rest covers the worst 2,")

	html, _ = renderPage(t, r, limits{runs: 3, waterfalls: 2})
	assert.NotContains(t, html, `id="partial"`)
}

func TestOrderOfInputDoesNotChangeOrderOfRuns(t *testing.T) {
	var runs []sample.Run
	for i := range 40 {
		runs = append(runs, sample.Run{Number: i, Service: fmt.Sprint(i % 3), Fault: sample.Fault(i % 4)})
	}
	order := func() []string {
		return mapSlice(newRunList(newTestReport(t, sample.NewTraces(runs...)).Result, highLimits).entries, func(e *entry) string { return e.Trace.String() })
	}
	expected := order()
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(runs), func(i, j int) { runs[i], runs[j] = runs[j], runs[i] })
	assert.Equal(t, expected, order())
}

func TestSpanWithoutIDOrTimesIsDrawn(t *testing.T) {
	traces := ptrace.NewTraces()
	span := traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans().AppendEmpty()
	span.SetTraceID([16]byte{1})
	span.SetName("execute_tool bare")
	html, data := renderPage(t, newTestReport(t, traces), highLimits)
	assert.NotContains(t, html, `id="period"`)
	var details []detail
	require.NoError(t, json.Unmarshal([]byte(data[1]), &details))
	require.Len(t, details[0].Chart.Lanes[0].Rows, 1)
	assert.Empty(t, details[0].Chart.Lanes[0].Rows[0].Time)
}

func TestOutcomeIsGreenOnlyWithoutWarningsOrViolations(t *testing.T) {
	faulty, healthy := newTestReport(t, sample.NewTraces(sample.Run{Fault: sample.Outlives})), newTestReport(t, sample.NewTraces(sample.Run{}))
	describe := func(r *report.Report, failOn rule.Level) string {
		r.FailOn = failOn
		s := summary{r}
		return strings.Join([]string{s.OutcomeClass(), s.Threshold(), s.Reason()}, "; ")
	}
	assert.Equal(t, "violation; warning; The input has 1 violation.", describe(faulty, rule.Warning))
	assert.Equal(t, "warning; never; The input has 1 violation. At this threshold nothing fails the check.", describe(faulty, report.Never))
	assert.Equal(t, "clean; violation; The input has no violation and no warning.", describe(healthy, rule.Violation))
}

// BenchmarkJoinedOrphans evaluates and reports 25,000 orphans, whose waterfalls all show one large trace.
func BenchmarkJoinedOrphans(b *testing.B) {
	const issuer tracetest.Trace = 1
	spans := []tracetest.Span{issuer.Agent("agent", "", 0, 1e6)}
	for i := range 25_000 {
		call, at := fmt.Sprintf("call_%016xAbc", i), float64(i)
		spans = append(spans, issuer.Chat(fmt.Sprint(i), "agent", at, at+0.5).Usage(100, 10).WithToolCalls(call),
			tracetest.Trace(2+i).Tool("tool", "", at+0.6, at+0.9).Call(call))
	}
	traces := tracetest.Request(spans...)
	for _, format := range []report.Format{report.Formats[0], Format} {
		b.Run(format.Name, func(b *testing.B) {
			for b.Loop() {
				r := newTestReport(b, traces)
				require.Equal(b, issuer.ID(), r.Groups[0].Findings[0].RelatedTrace)
				require.NoError(b, r.Write(io.Discard, format))
			}
		})
	}
}
