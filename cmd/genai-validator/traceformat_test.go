package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

func mergeRequests(requests []ptrace.Traces) ptrace.Traces {
	all := ptrace.NewTraces()
	for _, request := range requests {
		request.ResourceSpans().MoveAndAppendTo(all.ResourceSpans())
	}
	return all
}

// Each format must give the same result as OTLP without the fields that the format does not support. The test logs
// the cases that need those fields.
func TestEveryTraceFormatMatchesOTLPResult(t *testing.T) {
	for i, traceFormat := range sample.Formats {
		t.Run(traceFormat.Name, func(t *testing.T) {
			t.Parallel()
			var changed []string
			cases := sample.Subset(corpus.Cases(t, "*"), 50, i)
			for _, c := range cases {
				traces := mergeRequests(c.Requests(t))
				actual, _ := runJSONCheck(t, writeTempFile(t, "traces", traceFormat.Marshal(traces)))
				traceFormat.RemoveUnsupported(traces)
				expected, _ := runJSONCheck(t, writeTempFile(t, "traces", marshalLine(t, traces)))
				assert.ElementsMatch(t, expected.Findings, actual.Findings, c.Name)
				assert.Equal(t, expected.Tokens, actual.Tokens, c.Name)
				if complete, _ := runJSONCheck(t, c.Path); len(c.ListMismatches(actual)) > len(c.ListMismatches(complete)) {
					changed = append(changed, c.Name)
				}
			}
			t.Logf("%d of %d cases need fields that the format does not support: %v", len(changed), len(cases), changed)
		})
	}
}

func TestThirdPartyExportsMatchTheirCorpusCases(t *testing.T) {
	const outlives = "py-plain-sdk/containment-tool-outlives-agent"
	for file, name := range map[string]string{
		"flat-spans.jsonl": outlives, "python-dump.json": outlives, "python-console.txt": outlives, "cloudwatch.jsonl": outlives, "jaeger.json": outlives,
		"phoenix.json":       "js-langchain-openinference/two-turn",
		"langfuse.json":      "js-langfuse-openai/fire-and-forget-tool",
		"langfuse-v4.json":   "constructed/sibling-duplicate",
		"js-dump.jsonl":      outlives,
		"mlflow.json":        "py-mlflow/fire-and-forget-tool",
		"phoenix.csv":        "js-langchain-openinference/two-turn",
		"phoenix-pandas.csv": "js-langchain-openinference/two-turn",
	} {
		expected, _ := runJSONCheck(t, filepath.Join(corpus.Dir(), name+".jsonl.gz"))
		actual, _ := runJSONCheck(t, filepath.Join("testdata", "traceformats", file))
		assert.ElementsMatch(t, expected.Findings, actual.Findings, file)
		assert.Equal(t, expected.Tokens, actual.Tokens, file)
	}
	_, err := executeCommand("check", filepath.Join("testdata", "traceformats", "js-console.txt"))
	require.ErrorContains(t, err, "JavaScript SDK's console exporter")
}

func TestPreviousReportInInputDirectoryIsOverwritten(t *testing.T) {
	for _, format := range listFormatNames() {
		dir := filepath.Dir(writeTempFile(t, "traces", marshalLine(t, sample.NewTraces(sample.Run{}))))
		for range 2 {
			_, err := executeCommand("check", "--format", format, "--output", filepath.Join(dir, "report"), dir)
			require.NoError(t, err, format)
		}
	}
}

func TestEveryReportFormatHasNotices(t *testing.T) {
	text, err := os.ReadFile(filepath.Join("testdata", "traceformats", "langfuse-v4.json"))
	require.NoError(t, err)
	path := writeTempFile(t, "page.json", []byte(strings.Replace(string(text), `"observations"`, `"meta": {"cursor": "a"}, "data"`, 1)))
	for _, format := range listFormatNames() {
		output, err := executeCommand("check", "--fail-on", "never", "--format", format, path)
		require.NoError(t, err, format)
		assert.Contains(t, output, "this export is paginated", format)
		assert.Contains(t, output, "sibling-duplicate", format)
	}
}

func TestNaNInLangfuseUsageIsFinding(t *testing.T) {
	for _, usage := range []string{`"usageDetails": {"input": NaN, "output": 2}`, `"usage": {"input": NaN, "output": 2}`} {
		actual, _ := runJSONCheck(t, writeTempFile(t, "traces", []byte(`{"id": "1", "traceId": "2", "type": "GENERATION", `+
			`"startTime": "2027-01-01T00:00:00Z", "endTime": "2027-01-01T00:00:01Z", `+usage+"}")))
		require.Len(t, actual.Findings, 1, usage)
		assert.Equal(t, "usage_invalid", actual.Findings[0].Rule, usage)
	}
}
