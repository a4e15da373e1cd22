package browser

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// A report is a page, and the JSON report of the same check.
type report struct {
	path, url, jsonPath string

	totals
	Verdicts                 struct{ Clean, Incomplete, Faulty int }
	Latency                  struct{ Agents, Outlived int } `json:"agent_latency"`
	Services, Models, Agents []usageRow
	Runs                     []run
	Findings                 []finding
}

type usageRow struct {
	Service, Model, Agent string
	totals
}

type totals struct {
	Tokens     tokens
	Naive      tokens     `json:"naive_tokens"`
	NaiveError naiveError `json:"naive_error"`
	Cost       float64
	Unpriced   int `json:"unpriced_tokens"`
	Requested  int `json:"tool_calls_requested"`
	Executed   int `json:"tool_calls_executed"`
}

type naiveError struct {
	TooMany int `json:"too_many"`
	TooFew  int `json:"too_few"`
}

type tokens struct{ Input, Output int }

func (t tokens) sum() int { return t.Input + t.Output }

type run struct {
	Trace            string `json:"trace_id"`
	Span             string `json:"span_id"`
	Service, Verdict string
	Tokens           tokens
	Own              tokens `json:"own_tokens"`
	Cost             float64
}

func (r run) key() string { return r.Trace + "-" + r.Span }

type finding struct {
	Trace                         string `json:"trace_id"`
	Span                          string `json:"span_id"`
	Run                           string `json:"run_span_id"`
	RunTrace                      string `json:"run_trace_id"`
	Service, Rule, Level, Message string
}

func (f finding) runKey() string { return cmp.Or(f.RunTrace, f.Trace) + "-" + f.Run }

func runCheck(tb testing.TB, args ...string) *report {
	r := &report{path: writeReport(tb, "html", args), jsonPath: writeReport(tb, "json", args)}
	r.url = "file://" + r.path
	data, err := os.ReadFile(r.jsonPath)
	require.NoError(tb, err)
	require.NoError(tb, json.Unmarshal(data, r))
	return r
}

func writeReport(tb testing.TB, format string, args []string) (path string) {
	path = filepath.Join(tb.TempDir(), "report."+format)
	args = append([]string{"check", "--format", format, "--output", path}, args...)
	out, err := exec.CommandContext(tb.Context(), harness.Path("bin/genai-validator"), args...).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		require.NoError(tb, err, "`make cli` builds the command\n%s", out)
	}
	return path
}

func filterItems[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}

// countByLevel returns the numbers of findings at the levels violation, warning and info.
func countByLevel(findings []finding) []int {
	counts := make([]int, 3)
	for _, f := range findings {
		counts[slices.Index([]string{"violation", "warning", "info"}, f.Level)]++
	}
	return counts
}

// listCasePaths returns the files of a framework's cases: those named, or else all.
func listCasePaths(tb testing.TB, framework string, names ...string) (paths []string) {
	for _, c := range corpus.Cases(tb, framework) {
		if len(names) == 0 || slices.Contains(names, filepath.Base(c.Name)) {
			paths = append(paths, c.Path)
		}
	}
	require.GreaterOrEqual(tb, len(paths), max(len(names), 1))
	return paths
}

func saveFile(tb testing.TB, name string, content []byte) (path string) {
	path = filepath.Join(tb.TempDir(), name)
	require.NoError(tb, os.WriteFile(path, content, 0o600))
	return path
}

func saveSpans(tb testing.TB, spans ...tracetest.Span) (path string) {
	line, err := new(ptrace.JSONMarshaler).MarshalTraces(tracetest.Request(spans...))
	require.NoError(tb, err)
	return saveFile(tb, "traces.jsonl", line)
}

// savePrices writes a Collector's configuration with prices for some models.
func savePrices(tb testing.TB, models ...string) (path string) {
	config := "processors:\n  gen_ai_validator:\n    prices:\n      models:\n"
	for i, model := range models {
		config += fmt.Sprintf("        %s: {input: %d.15, output: %d}\n", model, 3*i, 15*i+1)
	}
	return saveFile(tb, "collector.yaml", []byte(config))
}

// newRun returns an agent of 100 ms with a model call, and a tool that ends at the given time.
func newRun(trace tracetest.Trace, service, tool string, toolEnd float64) []tracetest.Span {
	return []tracetest.Span{
		trace.Agent("planner", "", 0, 100).WithService(service),
		trace.Chat("chat", "planner", 1, 40).Usage(100, 10).WithToolCalls("call").WithService(service),
		trace.Tool("tool", "planner", 45, toolEnd).Call("call").Set("gen_ai.tool.name", tool).WithService(service),
	}
}
