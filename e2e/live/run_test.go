// Package live tests the built command's run with programs on the real OpenTelemetry SDKs.
package live

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

const nodeDirectory = "testdata/node"

// protocols has the values of OTEL_EXPORTER_OTLP_PROTOCOL. The empty one selects the program's default.
var protocols = []string{"", "grpc", "http/protobuf", "http/json"}

// runValidator returns the output and the exit status of genai-validator.
func runValidator(t *testing.T, environment []string, args ...string) (string, int) {
	command := exec.CommandContext(t.Context(), harness.Path("bin/genai-validator"), args...)
	command.Env = append(os.Environ(), environment...)
	output, err := command.CombinedOutput()
	require.NotNil(t, command.ProcessState, "%v; run make cli first", err)
	return string(output), command.ProcessState.ExitCode()
}

// buildEnvironment selects protocol, and has variables that would lose the spans unless run overrides them.
func buildEnvironment(t *testing.T, protocol string) []string {
	backend := harness.StartBackend(t)
	t.Cleanup(func() { assert.Empty(t, backend.Spans()) })
	address := "http://" + backend.Address
	return []string{
		"OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=" + address,
		"OTEL_TRACES_SAMPLER=always_off", "OTEL_TRACES_EXPORTER=none", "OTEL_SDK_DISABLED=true",
		"http_proxy=" + address, "https_proxy=" + address, "no_proxy=", "NO_PROXY=", "NODE_USE_ENV_PROXY=1",
	}
}

// assertRun runs command under run. The report must have the text expected, and equal that of check on the saved file.
func assertRun(t *testing.T, environment, command []string, expectedStatus int, expected string) {
	saved := filepath.Join(t.TempDir(), "saved.jsonl")
	output, status := runValidator(t, environment, slices.Concat([]string{"run", "--save", saved, "--"}, command)...)
	require.Equal(t, expectedStatus, status, output)
	assert.Contains(t, output, "3 spans in 1 trace")
	assert.Contains(t, output, expected)
	assert.NotContains(t, output, "rejected")
	report, _ := runValidator(t, nil, "check", saved)
	assert.Contains(t, output, report)
}

func TestGoProgram(t *testing.T) {
	agent := filepath.Join(t.TempDir(), "agent")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", agent, "../agent").CombinedOutput()
	require.NoError(t, err, string(output))
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			environment := buildEnvironment(t, protocol)
			assertRun(t, environment, []string{agent, "-fixed"}, 0, "Passed: 0 violations")
			assertRun(t, environment, []string{agent}, 1, "VIOLATION  tool_outlives_agent in shop")
		})
	}
}

func TestNodeTestRun(t *testing.T) {
	if _, err := os.Stat(filepath.Join(nodeDirectory, "node_modules")); err != nil {
		require.Empty(t, os.Getenv("CI"), "the SDK is not installed: %v", err)
		t.Skip("install the SDK with: npm ci --prefix e2e/live/" + nodeDirectory)
	}
	command := []string{"node", "--test", filepath.Join(nodeDirectory, "agent.test.js")}
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			environment := append(buildEnvironment(t, protocol), "OTEL_METRICS_EXPORTER=otlp")
			assertRun(t, environment, command, 0, "Passed: 0 violations")
			assertRun(t, append(environment, "FAULT=trace"), command, 1, "VIOLATION  tool_outlives_agent in evals")
			assertRun(t, append(environment, "FAULT=assertion"), command, 1, "node failed: exit status 1")
		})
	}
}
