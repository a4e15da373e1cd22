package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestReportsShowWhatLoopsCost(t *testing.T) {
	const trace tracetest.Trace = 1
	spans := append(trace.Loop("", "agent", 12, 0, 10), trace.Chat("answer", "agent", 130, 140).Usage(100, 10), trace.Agent("agent", "", 0, 150))
	path := writeTempFile(t, "loop.jsonl", marshalLine(t, tracetest.Request(spans...)))
	config := writeTempFile(t, "prices.yaml", []byte("processors: {gen_ai_validator: {prices: {models: {m1: {input: 1000, output: 10000}}}}}"))

	assert.Equal(t, []string{"repeated 1100", "useful 200"}, selectColumns(runCostCSV(t, "--by", "outcome", path), "outcome", "input_tokens"))
	for _, format := range []string{"text", "markdown", "html"} {
		out, err := executeCommand("check", "--config", config, "--format", format, path)
		require.NoError(t, err)
		assert.Contains(t, out, "11 repeated tool calls took 1,210 tokens, at a cost of 2.20", format)
		assert.NotContains(t, out, tracetest.Secret, format)
	}
	out, err := executeCommand("check", "--config", config, "--format", "json", path)
	require.NoError(t, err)
	var report struct{ Loops json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(out), &report))
	assert.JSONEq(t, `{"tool_calls": 11, "model_calls": 11, "tokens": {"input": 1100, "output": 110}, "cost": 2.2, "unpriced_tokens": 0}`, string(report.Loops))
}
