package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor/processortest"

	validator "github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

func TestCheckAgreesWithProcessorOnCorpus(t *testing.T) {
	for i, profile := range []string{"default", "strict"} {
		for _, c := range sample.Subset(corpus.Cases(t, "*"), 20, i) {
			t.Run(profile+"/"+c.Name, func(t *testing.T) {
				expected := corpus.Read(runProcessor(t, &c, func(config *validator.Config) { config.Evaluation.Profile = profile }), nil)
				actual, failed := runJSONCheck(t, "--profile", profile, c.Path)
				// The processor reports these at the end of the trace, when no span may be left to annotate.
				lacksParent := slices.ContainsFunc(actual.Findings, func(f corpus.Finding) bool { return f.Rule == "missing_parent" })
				onSpans := slices.DeleteFunc(slices.Clone(actual.Findings), func(f corpus.Finding) bool {
					isRefutable := f.Level != "info" && (f.Rule == "usage_on_agent_only" || f.Rule == "model_calls_missing")
					isDeferred := isRefutable || f.Rule == "tool_span_missing" || c.IsReportedAtTimeout(f.Rule) || (f.Rule == "tool_not_under_model" && lacksParent)
					return isDeferred && !slices.Contains(expected.Findings, f)
				})
				assert.ElementsMatch(t, expected.Findings, onSpans)
				assert.Equal(t, expected.Tokens, actual.Tokens)
				assert.Equal(t, slices.ContainsFunc(actual.Findings, func(f corpus.Finding) bool { return f.Level == "violation" }), failed)
				if profile == "default" {
					assert.Empty(t, c.ListMismatches(actual))
				}
			})
		}
	}
}

func TestEveryReportFormatIsDeterministicOnCorpus(t *testing.T) {
	directory := corpus.Dir()
	if testing.Short() {
		directory = filepath.Join(directory, "py-plain-sdk")
	}
	for _, format := range listFormatNames() {
		first, err := executeCommand("check", "--profile", "strict", "--format", format, directory)
		require.ErrorIs(t, err, errFindings)
		again, err := executeCommand("check", "--profile", "strict", "--format", format, directory)
		require.ErrorIs(t, err, errFindings)
		assert.Contains(t, first, "tool_wrong_parent")
		assert.Zero(t, bytes.Compare([]byte(first), []byte(again)), "%s differs from one run to the next", format)
	}
}

func runProcessor(t *testing.T, c *corpus.Case, configure func(*validator.Config)) []ptrace.Traces {
	sink := new(consumertest.TracesSink)
	synctest.Test(t, func(t *testing.T) {
		factory := validator.NewFactory()
		config := factory.CreateDefaultConfig().(*validator.Config)
		configure(config)
		processor, err := factory.CreateTraces(t.Context(), processortest.NewNopSettings(factory.Type()), config, sink)
		require.NoError(t, err)
		require.NoError(t, processor.Start(t.Context(), componenttest.NewNopHost()))
		for _, request := range c.Requests(t) {
			require.NoError(t, processor.ConsumeTraces(t.Context(), request))
		}
		// The fake clock advances past every timeout.
		time.Sleep(2 * config.MaxTraceAge)
		require.NoError(t, processor.Shutdown(t.Context()))
	})
	return sink.AllTraces()
}

func executeCommand(args ...string) (string, error) {
	var out bytes.Buffer
	command := newCommand()
	command.SetArgs(args)
	command.SetOut(&out)
	command.SetErr(new(bytes.Buffer))
	err := command.Execute()
	return out.String(), err
}

func runJSONCheck(t *testing.T, args ...string) (result corpus.Result, failed bool) {
	out, err := executeCommand(append([]string{"check", "--format", "json"}, args...)...)
	failed = errors.Is(err, errFindings)
	if !failed {
		require.NoError(t, err)
	}
	var report struct {
		Tokens   corpus.Tokens
		Findings []struct {
			Rule, Level string
			Span        string `json:"span_id"`
			IssuerTrace string `json:"issuer_trace_id"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(out), &report))
	result.Tokens = report.Tokens
	for _, f := range report.Findings {
		result.Findings = append(result.Findings, corpus.Finding(f))
	}
	return result, failed
}
