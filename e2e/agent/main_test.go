package main

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// scriptHeader runs make in the repository. It disables docker, since a harness.Backend takes Jaeger's port.
const scriptHeader = `make() { command make -C "$REPOSITORY" "$@"; }
docker() { :; }
`

// scriptSeparator follows each block, and prints its exit status.
const scriptSeparator = "echo \"<exit status $?>\"\n"

var (
	// commandBlock matches a block of commands, and the block of output that may follow it.
	commandBlock = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")
	blockResult  = regexp.MustCompile(`(?s)(.*?)<exit status (\d+)>\n`)
	// variableText matches span ids and durations.
	variableText = regexp.MustCompile(`\b([0-9a-f]{16}|[\d.]+m?s)\b`)
)

func TestGettingStarted(t *testing.T) {
	jaeger := harness.StartBackend(t)
	blocks := commandBlock.FindAllStringSubmatch(readPageWithFreePorts(t, jaeger.Address), -1)
	require.NotEmpty(t, blocks)
	var script strings.Builder
	for _, block := range blocks {
		script.WriteString(block[1] + scriptSeparator)
	}

	results := blockResult.FindAllStringSubmatch(runScript(t, scriptHeader+script.String()), -1)
	require.Len(t, results, len(blocks))
	for i, block := range blocks {
		commands, shownOutput := block[1], block[2]
		output, exitStatus := results[i][1], results[i][2]
		expectedStatus := "0"
		if strings.Contains(shownOutput, "Failed:") {
			expectedStatus = "1"
		}
		assert.Equal(t, expectedStatus, exitStatus, "%s\n%s", commands, output)
		// An ellipsis stands for any text.
		assert.Regexp(t, strings.ReplaceAll(regexp.QuoteMeta(normalizeOutput(shownOutput)), " …", ".*"), normalizeOutput(output), commands)
	}

	spans := map[string]map[string]any{}
	for span := range corpus.Spans(jaeger.Traces()...) {
		spans[span.Name()] = span.Attributes().AsRaw()
	}
	assert.Equal(t, "faulty", spans["invoke_agent support"]["gen_ai_validator.verdict"])
	assert.InDelta(t, 0.00021, spans["invoke_agent support"]["gen_ai_validator.run.cost"], 1e-12)
	assert.Contains(t, spans["invoke_agent support"]["gen_ai_validator.rules"], "no_conversation_id")
	assert.Contains(t, spans["execute_tool send_receipt"]["gen_ai_validator.rules"], "tool_outlives_agent")
}

func readPageWithFreePorts(t *testing.T, jaegerAddress string) string {
	t.Helper()
	page, err := os.ReadFile(harness.Path("docs/getting-started.md"))
	require.NoError(t, err)
	_, metricsPort, err := net.SplitHostPort(harness.FindFreeAddress(t))
	require.NoError(t, err)
	return strings.NewReplacer(
		"localhost:5317", harness.FindFreeAddress(t),
		"localhost:5318", harness.FindFreeAddress(t),
		"localhost:4317", jaegerAddress,
		"9888", metricsPort,
	).Replace(string(page))
}

// runScript returns the output of script. It runs in a temporary directory with links to the repository's bin and e2e.
func runScript(t *testing.T, script string) string {
	t.Helper()
	directory := t.TempDir()
	for _, name := range []string{"bin", "e2e"} {
		require.NoError(t, os.Symlink(harness.Path(name), filepath.Join(directory, name)))
	}
	// The script may have to compile the agent.
	ctx, cancel := context.WithTimeout(t.Context(), 5*harness.Timeout)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-c", script)
	shell.Dir = directory
	shell.Env = append(shell.Environ(), "REPOSITORY="+harness.Path("."))
	// The process group includes the gateway.
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	output, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// normalizeOutput masks what differs between runs, including the line breaks that depend on it.
func normalizeOutput(output string) string {
	return variableText.ReplaceAllString(strings.Join(strings.Fields(output), " "), "#")
}
