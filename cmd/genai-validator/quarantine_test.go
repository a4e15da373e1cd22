package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	validator "github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

func withoutInfoFindings(result corpus.Result) []corpus.Finding {
	return slices.DeleteFunc(result.Findings, func(f corpus.Finding) bool { return f.Level == "info" })
}

func TestQuarantineFileReportsProcessorFindings(t *testing.T) {
	const minQuarantines = 20
	cases := corpus.Cases(t, "*")
	if testing.Short() {
		cases = slices.DeleteFunc(cases, func(c corpus.Case) bool { return len(c.Must) == 0 })
	}
	quarantines := 0
	for _, c := range sample.Subset(cases, 3, 0) {
		output := mergeRequests(runProcessor(t, &c, func(config *validator.Config) { config.Evaluation.Action = "quarantine" }))
		complete := writeTempFile(t, "traces", marshalLine(t, output))
		output.ResourceSpans().RemoveIf(func(resource ptrace.ResourceSpans) bool { return !action.IsQuarantined(resource.Resource()) })
		if output.SpanCount() == 0 {
			continue
		}
		quarantines++
		quarantine := writeTempFile(t, "traces", marshalLine(t, output))
		actual, failed := runJSONCheck(t, quarantine)
		assert.True(t, failed, c.Name)
		assert.ElementsMatch(t, withoutInfoFindings(corpus.Read([]ptrace.Traces{output}, nil)), withoutInfoFindings(actual), c.Name)
		for _, format := range listFormatNames() {
			_, err := executeCommand("check", "--format", format, quarantine)
			require.ErrorIs(t, err, errFindings, "%s as %s", c.Name, format)
		}

		expected, _ := runJSONCheck(t, c.Path)
		actual, _ = runJSONCheck(t, complete)
		assert.ElementsMatch(t, expected.Findings, actual.Findings, "%s, with the accepted spans", c.Name)
	}
	assert.Greater(t, quarantines, minQuarantines)
}
