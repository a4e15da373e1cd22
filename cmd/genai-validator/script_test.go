package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"genai-validator": main, "export-files": exportFiles})
}

func marshalLine(tb testing.TB, traces ptrace.Traces) []byte {
	text, err := new(ptrace.JSONMarshaler).MarshalTraces(traces)
	require.NoError(tb, err)
	return append(text, '\n')
}

// TestScripts gives each script the files below, $CORPUS, and at $ENDPOINT a
// receiver that writes received.jsonl. UPDATE=1 rewrites the expected output.
func TestScripts(t *testing.T) {
	files := map[string][]byte{
		"healthy.jsonl":  marshalLine(t, sample.NewTraces(sample.Run{Number: 1, Service: "shop", Tool: "search"})),
		"outlives.jsonl": marshalLine(t, sample.NewTraces(sample.Run{Number: 2, Service: "shop", Tool: "export", Fault: sample.Outlives})),
		"orphan.jsonl":   marshalLine(t, sample.NewTraces(sample.Run{Number: 3, Service: "billing", Tool: "charge", Fault: sample.Orphan})),
	}
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"), UpdateScripts: os.Getenv("UPDATE") != "", RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": assertExitStatus, "redirect": runWithStdinFile},
		Setup: func(env *testscript.Env) error {
			server := httptest.NewServer(newReceiver(t, filepath.Join(env.WorkDir, "received.jsonl")))
			env.Defer(server.Close)
			env.Setenv("ENDPOINT", server.URL)
			env.Setenv("CORPUS", corpus.Dir())
			// The race detector would wait a second at each exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			for name, content := range files {
				if err := os.WriteFile(filepath.Join(env.WorkDir, name), content, 0o600); err != nil {
					return err
				}
			}
			return nil
		},
	})
}

// assertExitStatus runs genai-validator with the arguments after the first, which is the
// exit status that it must have.
func assertExitStatus(script *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := script.Exec("genai-validator", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	script.Check(err)
	if strconv.Itoa(status) != args[0] {
		script.Fatalf("exit status %d, expected %s", status, args[0])
	}
}

// runWithStdinFile runs genai-validator with a file itself as standard input, as a shell's "<" does.
func runWithStdinFile(script *testscript.TestScript, negated bool, args []string) {
	file, err := os.Open(script.MkAbs(args[0]))
	script.Check(err)
	command := exec.Command("genai-validator", args[1:]...)
	command.Dir, command.Stdin, command.Stdout, command.Stderr = script.MkAbs("."), file, script.Stdout(), script.Stderr()
	if err := errors.Join(command.Run(), file.Close()); (err != nil) != negated {
		script.Fatalf("unexpected outcome: %v", err)
	}
}

func newReceiver(tb testing.TB, path string) http.Handler {
	var received []byte
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/traces", func(w http.ResponseWriter, r *http.Request) {
		body, readErr := io.ReadAll(r.Body)
		traces, decodeErr := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
		received = append(received, marshalLine(tb, traces)...)
		if err := errors.Join(readErr, decodeErr, os.WriteFile(path, received, 0o600)); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
		w.Header().Set("Content-Type", "application/x-protobuf")
	})
	mux.HandleFunc("/health", func(http.ResponseWriter, *http.Request) {})
	return mux
}
