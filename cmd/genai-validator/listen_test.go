//go:build unix

package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
)

// A receivingProcess is a running listen or run command. Its standard error and output are one stream.
type receivingProcess struct {
	command  *exec.Cmd
	input    io.Closer
	output   *bufio.Reader
	endpoint string
}

func startListen(tb testing.TB, args ...string) *receivingProcess {
	return startReceivingProcess(tb, append([]string{"listen", "--grpc-address", "127.0.0.1:0", "--http-address", "127.0.0.1:0"}, args...)...)
}

// startReceivingProcess returns once the process has printed the report's address.
func startReceivingProcess(tb testing.TB, args ...string) *receivingProcess {
	command := exec.CommandContext(tb.Context(), "genai-validator", args...)
	input, err := command.StdinPipe()
	require.NoError(tb, err)
	output, err := command.StdoutPipe()
	require.NoError(tb, err)
	command.Stderr = command.Stdout
	require.NoError(tb, command.Start())
	p := &receivingProcess{command: command, input: input, output: bufio.NewReader(output)}
	p.endpoint = regexp.MustCompile(`Report: (http://\S+)/`).FindStringSubmatch(p.readUntil(tb, "Report: "))[1]
	return p
}

// readUntil returns the output up to the end of the next line that contains text.
func (p *receivingProcess) readUntil(tb testing.TB, text string) string {
	var output strings.Builder
	for {
		line, err := p.output.ReadString('\n')
		output.WriteString(line)
		require.NoError(tb, err, "no %q in %s", text, &output)
		if strings.Contains(line, text) {
			return output.String()
		}
	}
}

func (p *receivingProcess) exportRuns(tb testing.TB, runs ...sample.Run) {
	require.NoError(tb, postLine(p.endpoint, marshalLine(tb, sample.NewTraces(runs...))))
}

func (p *receivingProcess) getPage(tb testing.TB) string {
	response, err := http.Get(p.endpoint)
	require.NoError(tb, err)
	defer func() { require.NoError(tb, response.Body.Close()) }()
	page, err := io.ReadAll(response.Body)
	require.NoError(tb, err)
	require.Equal(tb, http.StatusOK, response.StatusCode)
	return string(page)
}

// interrupt returns the remaining output and the exit status.
func (p *receivingProcess) interrupt(tb testing.TB) (string, int) {
	require.NoError(tb, p.command.Process.Signal(os.Interrupt))
	output, err := io.ReadAll(p.output)
	require.NoError(tb, err)
	_ = p.command.Wait()
	return string(output), p.command.ProcessState.ExitCode()
}

func TestListenPrintsRunsServesTheReportAndSummarizes(t *testing.T) {
	t.Parallel()
	saved := filepath.Join(t.TempDir(), "saved.jsonl")
	p := startListen(t, "--save", saved)
	assert.Contains(t, p.getPage(t), "Waiting for the first run")

	p.exportRuns(t, sample.Run{Number: 1, Service: "shop\x1b[2J", Agent: "line\nbreak", Tool: "search"})
	assert.Regexp(t, `\n\d\d:\d\d:\d\d  clean   shop\\x1b\[2J: agent line\\nbreak, 100ms, 2 model calls, 1 tool call, 330 tokens  01000000\n$`, p.readUntil(t, "clean"))
	p.exportRuns(t, sample.Run{Number: 2, Service: "billing", Tool: "export\x1b]0;title\a", Fault: sample.Outlives})
	output := p.readUntil(t, "Fix: ")
	assert.Regexp(t, `(?s)^\S+  faulty  billing: .*\nVIOLATION  tool_outlives_agent in billing\n.*█.*← tool_outlives_agent`, output)
	assert.NotContains(t, output, "\x1b")
	page := p.getPage(t)
	assert.Contains(t, page, "tool_outlives_agent")
	assert.NotContains(t, page, sample.Secret)

	p.exportRuns(t, sample.Run{Number: 3, Service: "last", Tool: "search"})
	output, status := p.interrupt(t)
	assert.Equal(t, exitFindings, status)
	assert.Contains(t, output, "clean   last: ")
	expected, err := executeCommand("check", saved)
	require.ErrorIs(t, err, errFindings)
	assert.Contains(t, output, "\n\n"+expected)
}

func TestListenSavesAndUsesLogRecords(t *testing.T) {
	t.Parallel()
	c, directory := findJoinedOrphanCase(t), t.TempDir()
	saved, summary := filepath.Join(directory, "saved.jsonl"), filepath.Join(directory, "summary.json")
	p := startListen(t, "--save", saved, "--format", "json", "--attribute", "service.name", "--output", summary)
	for _, line := range slices.Concat(c.Lines(t), c.LogLines(t)) {
		require.NoError(t, postLine(p.endpoint, line))
	}
	_, status := p.interrupt(t)
	assert.Equal(t, exitFindings, status)
	result, _ := runJSONCheck(t, saved)
	assert.Empty(t, c.ListMismatches(result))
	expected, err := executeCommand("check", "--format", "json", "--attribute", "service.name", saved)
	require.ErrorIs(t, err, errFindings)
	actual, err := os.ReadFile(summary)
	require.NoError(t, err)
	assert.JSONEq(t, expected, string(actual))
}

func TestListenDoesNotPassAfterEviction(t *testing.T) {
	t.Parallel()
	p := startListen(t, "--retain-mib", "1")
	var runs []sample.Run
	for number := range 2000 {
		runs = append(runs, sample.Run{Number: number, Service: "shop", Tool: "search"})
	}
	p.exportRuns(t, runs...)
	p.readUntil(t, "--retain-mib is reached")
	output, status := p.interrupt(t)
	assert.Equal(t, exitError, status)
	assert.Regexp(t, `the report lacks the oldest [\d,]+ traces`, output)
}

func TestListenEvictsBeforeTheMemoryLimit(t *testing.T) {
	t.Parallel()
	p := startListen(t, "--memory-limit-mib", "64", "--output", os.DevNull)
	output := make(chan string)
	go func() {
		text, _ := io.ReadAll(p.output)
		output <- string(text)
	}()
	for batch := range 40 {
		var runs []sample.Run
		for number := range 100 {
			runs = append(runs, sample.Run{Number: batch*100 + number, Service: "shop", Tool: "search"})
		}
		p.exportRuns(t, runs...)
	}
	require.NoError(t, p.command.Process.Signal(os.Interrupt))
	assert.Regexp(t, `the report lacks the oldest [\d,]+ traces`, <-output)
	require.Error(t, p.command.Wait())
}

func TestListenWithoutSpansIsAnError(t *testing.T) {
	t.Parallel()
	p := startListen(t)
	output, status := p.interrupt(t)
	assert.Equal(t, exitError, status)
	assert.Contains(t, output, "no spans were received; start the application with OTEL_EXPORTER_OTLP_ENDPOINT="+p.endpoint)
}

func TestListenNamesTheFlagOfAnUnusableAddress(t *testing.T) {
	occupied, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, occupied.Close()) }()
	content := []byte("an earlier session")
	saved := writeTempFile(t, "saved.jsonl", content)
	for _, flag := range []string{"--grpc-address", "--http-address"} {
		for address, expected := range map[string]string{occupied.Addr().String(): "address already in use", ":0": "is not a host and a port", "5317": "is not a host and a port"} {
			_, err := executeCommand("listen", "--save", saved, "--grpc-address", "127.0.0.1:0", "--http-address", "127.0.0.1:0", flag, address)
			require.ErrorContains(t, err, expected)
			require.ErrorContains(t, err, flag)
		}
	}
	actual, err := os.ReadFile(saved)
	require.NoError(t, err)
	assert.Equal(t, content, actual, "the --save file was truncated")
}
