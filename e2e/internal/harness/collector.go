package harness

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

// telemetryConfig is the Collector's default for its own metrics, on another port.
const telemetryConfig = `
service::telemetry::metrics::readers:
  - pull:
      exporter:
        prometheus: {host: %s, port: %s, without_scope_info: true, without_type_suffix: true, without_units: true}
`

const readyMessage = "Everything is ready"

// ignoreInterruptsScript is a shell script that ignores SIGINT and execs its arguments. See Terminate for the reason.
const ignoreInterruptsScript = `trap '' INT; exec "$0" "$@"`

// processAttributes is set on systems that can end a child with its parent.
var processAttributes *syscall.SysProcAttr

// Options say how to run a Collector.
type Options struct {
	// Binary defaults to bin/otelcol-genai.
	Binary string
	// Files are configuration files, and Overlays YAML texts merged over them.
	Files, Overlays []string
	// Env is added to the environment. Its values may name $GRPC, $HTTP,
	// $METRICS_PORT and $DIR, which stand for the Collector's fields.
	Env map[string]string
	// Args are further arguments.
	Args []string
}

// Collector is a Collector process that can be started again after it ended.
type Collector struct {
	// GRPC and HTTP are free addresses for its receivers, passed as
	// OTLP_GRPC_LISTEN and OTLP_HTTP_LISTEN unless Env has these.
	GRPC, HTTP string
	// Telemetry is where it serves its own metrics, unless Files say otherwise.
	Telemetry string
	// Dir is a directory that persists across restarts.
	Dir string

	tb      testing.TB
	options Options
	logPath string
	// logStart is where the log of the latest start begins.
	logStart int
	command  *exec.Cmd
	exited   chan struct{}
}

// NewCollector prepares a Collector. Its log is shown if the test fails.
func NewCollector(tb testing.TB, options Options) *Collector {
	tb.Helper()
	if options.Binary == "" {
		options.Binary = Path("bin/otelcol-genai")
	}
	require.FileExists(tb, options.Binary, "run make collector")
	c := &Collector{
		GRPC: FindFreeAddress(tb), HTTP: FindFreeAddress(tb), Telemetry: FindFreeAddress(tb), Dir: tb.TempDir(),
		tb: tb, options: options, logPath: filepath.Join(tb.TempDir(), "log"),
	}
	tb.Cleanup(func() {
		if c.command == nil {
			return
		}
		c.Kill()
		if tb.Failed() {
			const shown = 16 << 10
			log := c.Log()
			tb.Logf("end of the log of the Collector at %s:\n%s", c.GRPC, log[max(0, len(log)-shown):])
		}
	})
	return c
}

// StartCollector prepares a Collector and starts it.
func StartCollector(tb testing.TB, options Options) *Collector {
	tb.Helper()
	c := NewCollector(tb, options)
	c.Start()
	return c
}

// Start starts the process, and waits until it is ready.
func (c *Collector) Start() {
	c.tb.Helper()
	require.True(c.tb, c.launch(), "the Collector did not start")
}

// FailToStart requires that the process ends with an error before it is ready,
// and returns its log.
func (c *Collector) FailToStart() string {
	c.tb.Helper()
	require.False(c.tb, c.TryToStart(), "the Collector started")
	return c.Log()
}

// TryToStart reports whether the process got ready. If not, it must have ended
// with an error, and not in a crash.
func (c *Collector) TryToStart() bool {
	c.tb.Helper()
	ready := c.launch()
	if !ready {
		require.Equal(c.tb, 1, c.command.ProcessState.ExitCode())
	}
	return ready
}

// Stop asks the process to end, and requires that it does so without an error.
func (c *Collector) Stop() {
	c.tb.Helper()
	require.Zero(c.tb, c.Terminate(), "exit code")
}

// Terminate signals the process to exit, and returns its exit code.
//
// A Collector logs that it is ready before it handles signals, and until then SIGTERM kills it. It handles
// SIGINT in the same way, but a Go program can be started with SIGINT ignored, so that signal is safe to
// repeat until it is handled.
func (c *Collector) Terminate() int {
	c.tb.Helper()
	WaitUntil(c.tb, "the Collector to handle the signal", func() bool {
		exited := c.hasExited()
		if c.hasLogged("Received signal from OS") {
			return true
		}
		require.False(c.tb, exited, "the Collector ended before it was asked to")
		_ = c.command.Process.Signal(os.Interrupt) // The next poll detects an exit.
		return false
	})
	WaitUntil(c.tb, "the Collector to stop", c.hasExited)
	return c.command.ProcessState.ExitCode()
}

// Reload makes the process read its configuration again, and waits until it is
// ready. A process that has only just started doesn't handle the signal yet.
func (c *Collector) Reload() {
	c.tb.Helper()
	c.logStart = len(c.Log())
	require.NoError(c.tb, c.command.Process.Signal(syscall.SIGHUP))
	WaitUntil(c.tb, "the Collector to reload", func() bool {
		require.False(c.tb, c.hasExited(), "the Collector ended")
		return c.hasLogged(readyMessage)
	})
	// Terminate must not take the line about this signal for that of its own.
	c.logStart = len(c.Log())
}

// AddOverlay changes the configuration from the next start on.
func (c *Collector) AddOverlay(overlay string) {
	c.options.Overlays = append(slices.Clip(c.options.Overlays), overlay)
}

// SetBinary changes the program from the next start on.
func (c *Collector) SetBinary(path string) { c.options.Binary = path }

// Kill ends the process as kill -9 does.
func (c *Collector) Kill() {
	_ = c.command.Process.Kill() // It may have ended already.
	<-c.exited
}

// Log returns what the process has written, over all its starts.
func (c *Collector) Log() string {
	log, err := os.ReadFile(c.logPath)
	require.NoError(c.tb, err)
	return string(log)
}

// PID returns the id of the process.
func (c *Collector) PID() int { return c.command.Process.Pid }

// Memory returns the resident bytes of the running process, now and at their
// peak. It needs Linux.
func (c *Collector) Memory() (current, peak uint64) {
	c.tb.Helper()
	process, err := procfs.NewProc(c.PID())
	require.NoError(c.tb, err)
	status, err := process.NewStatus()
	require.NoError(c.tb, err)
	return status.VmRSS, status.VmHWM
}

func (c *Collector) launch() (ready bool) {
	c.tb.Helper()
	log, err := os.OpenFile(c.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(c.tb, err)
	defer func() { require.NoError(c.tb, log.Close()) }()
	c.logStart = len(c.Log())

	arguments := append([]string{"-c", ignoreInterruptsScript, c.options.Binary}, c.buildArguments()...)
	command, exited := exec.Command("sh", arguments...), make(chan struct{})
	command.Dir = c.Dir
	command.Env = c.buildEnvironment()
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = processAttributes
	require.NoError(c.tb, command.Start())
	c.command, c.exited = command, exited
	go func() {
		_ = command.Wait() // ProcessState has the outcome.
		close(exited)
	}()
	WaitUntil(c.tb, "the Collector to start", func() bool {
		ready = c.hasLogged(readyMessage)
		return ready || c.hasExited()
	})
	return ready
}

func (c *Collector) buildArguments() []string {
	host, port, _ := net.SplitHostPort(c.Telemetry)
	arguments := []string{"--config=yaml:" + fmt.Sprintf(telemetryConfig, host, port)}
	for _, file := range c.options.Files {
		path, err := filepath.Abs(file)
		require.NoError(c.tb, err)
		arguments = append(arguments, "--config=file:"+path)
	}
	for _, overlay := range c.options.Overlays {
		arguments = append(arguments, "--config=yaml:"+overlay)
	}
	return append(arguments, c.options.Args...)
}

func (c *Collector) buildEnvironment() []string {
	_, port, _ := net.SplitHostPort(c.Telemetry)
	fields := strings.NewReplacer("$GRPC", c.GRPC, "$HTTP", c.HTTP, "$METRICS_PORT", port, "$DIR", c.Dir)
	variables := map[string]string{"OTLP_GRPC_LISTEN": c.GRPC, "OTLP_HTTP_LISTEN": c.HTTP}
	maps.Copy(variables, c.options.Env)
	environment := os.Environ()
	for name, value := range variables {
		environment = append(environment, name+"="+fields.Replace(value))
	}
	return environment
}

func (c *Collector) hasLogged(text string) bool { return strings.Contains(c.Log()[c.logStart:], text) }

func (c *Collector) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}
