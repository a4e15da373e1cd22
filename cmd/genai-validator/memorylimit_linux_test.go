package main

import (
	"bytes"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
)

// A repeater returns text endlessly.
type repeater struct {
	text   []byte
	offset int
}

func (r *repeater) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.offset:])
	r.offset = (r.offset + n) % len(r.text)
	return n, nil
}

func TestEndlessInputIsRefusedAtMemoryLimit(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector can't start under a process limit")
	}
	traces, generator := ptrace.NewTraces(), sample.NewGenerator()
	for range 1000 {
		generator.AppendCall(traces)
	}
	request, err := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
	require.NoError(t, err)
	for script, expected := range map[string]string{
		"exec genai-validator cost --memory-limit-mib 64 -":           "64 MiB (--memory-limit-mib)",
		"ulimit -d 307200; GOMAXPROCS=2 exec genai-validator check -": "300 MiB (ulimit -d)",
	} {
		var output bytes.Buffer
		command := exec.CommandContext(t.Context(), "sh", "-c", script)
		command.Stdin, command.Stdout, command.Stderr = &repeater{text: request}, &output, &output
		require.Error(t, command.Run())
		assert.Equal(t, exitError, command.ProcessState.ExitCode())
		assert.Contains(t, output.String(), " spans: the input needs more memory than the limit of "+expected)
		assert.Equal(t, 2, strings.Count(output.String(), "\n"), output.String())
	}
}
