package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/child"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/receiver"
)

var errNoSpansFromCommand = errors.New(`no spans were received. Likely causes:
- The command starts no OpenTelemetry SDK with an OTLP exporter; in Python, try: run -- opentelemetry-instrument COMMAND
- It exits before its spans are exported; shut the tracer provider down first
- Its code sets an endpoint instead of reading OTEL_EXPORTER_OTLP_ENDPOINT; for localhost:4317 or :4318, use listen
- It runs in a container, or under a tool such as tox or sudo that removes the OTEL_ variables`)

const environmentHelp = `The command's environment changes as follows. To set a variable yourself, use: run -- env NAME=value COMMAND

- OTEL_EXPORTER_OTLP_ENDPOINT is a free port on 127.0.0.1, and OTEL_EXPORTER_OTLP_INSECURE is true.
  The other variables of that exporter are removed, except protocols and timeouts.
- OTEL_TRACES_EXPORTER and OTEL_LOGS_EXPORTER are otlp, OTEL_TRACES_SAMPLER is always_on, and
  OTEL_SDK_DISABLED is false. OTEL_CONFIG_FILE, TRACEPARENT and TRACESTATE are removed.
- The batch processors get a delay of 200ms and a queue of 65,536, unless their variables are inherited.
- NO_PROXY and no_proxy include 127.0.0.1 if a proxy is set.

SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1 and SIGUSR2 are forwarded, except the first two in a terminal's
foreground, where the command already gets them. After it exits, exports in flight get 3 seconds.
`

// A commandError is the failure of the command that run started. Its exitStatus takes precedence over the check's.
type commandError struct {
	exitStatus int
	error
}

func newRunCommand() *cobra.Command {
	var f receiveFlags
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run a command, and check the traces that it exports",
		Long: "Run a command with the standard OTEL_ variables pointing to a local receiver, and print the report\n" +
			"of check when it exits. The receiver accepts OTLP over gRPC, HTTP/protobuf and HTTP/JSON.\n\n" +
			environmentHelp + "\n" +
			"Exit status: the command's if it failed (128 + the signal's number, or 126 or 127 if it can't start);\n" +
			"otherwise 0 passed; 1 findings at or above --fail-on; 2 no spans, or some were lost.",
		Example: "  genai-validator run -- pytest evals/\n" +
			"  genai-validator run --format junit --output junit.xml --save traces.jsonl -- npm test",
		Args: func(_ *cobra.Command, arguments []string) error {
			if len(arguments) == 0 || arguments[0] == "" {
				return errors.New("name the command to run, as in: genai-validator run -- pytest evals/")
			}
			return nil
		},
		RunE: f.runCommand,
	}
	// The flags after COMMAND are its own, with or without "--".
	command.Flags().SetInterspersed(false)
	f.addReceiveFlags(command)
	return command
}

func (f *receiveFlags) runCommand(command *cobra.Command, arguments []string) error {
	c, err := f.validateFlags(command)
	if err != nil {
		return err
	}
	spans, err := audit.New(&c.config.Evaluation, getCorrelationWindow(c.config), c.getRetention(c.format))
	if err != nil {
		return err
	}
	// A mistyped command must not truncate the --save file.
	if _, err := exec.LookPath(arguments[0]); err != nil {
		return &commandError{child.GetStartStatus(err), err}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	addSpans := func(batch ptrace.Traces) {
		memoryWatcher.CountSpans(batch)
		spans.Add(batch)
	}
	capture, err := f.startCapture(c, receiver.Config{Traces: addSpans, Logs: spans.AddLogs}, listener)
	if err != nil {
		return err
	}
	process := newProcess(command, arguments, listener.Addr())
	removeHook := onMemoryLimit(func() {
		if process.Process != nil {
			_ = process.Process.Signal(syscall.SIGTERM)
		}
	})
	exitStatus, processErr := child.Run(process, capture.stop)
	removeHook()
	memoryWatcher.StartEvaluation()
	if process.Process == nil {
		return &commandError{exitStatus, processErr}
	}
	// The arguments are omitted from the report, since they may contain credentials.
	name := filepath.Base(arguments[0])
	err = capture.writeReport(spans.Finish(), "the exports of "+name, errNoSpansFromCommand)
	if exitStatus == 0 {
		return err
	}
	if err != nil && !errors.Is(err, errFindings) {
		printDiagnostic(command, err.Error())
	}
	return &commandError{exitStatus, fmt.Errorf("%s failed: %w", name, processErr)}
}

// newProcess returns the command in arguments, with this process's standard streams and an environment that exports to address.
func newProcess(command *cobra.Command, arguments []string, address net.Addr) *exec.Cmd {
	environment, overridden := child.BuildEnvironment(os.Environ(), address.String())
	if len(overridden) > 0 {
		printDiagnostic(command, "the command does not inherit "+strings.Join(overridden, ", "))
	}
	process := exec.Command(arguments[0], arguments[1:]...)
	process.Env = environment
	process.Stdin = os.Stdin
	process.Stdout = os.Stdout
	process.Stderr = os.Stderr
	return process
}
