package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/receiver"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/session"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// peakBytesPerRetainedByte bounds the memory of listen while it audits all retained traces at once, or writes their report.
const peakBytesPerRetainedByte = 6

type listenFlags struct {
	receiveFlags
	grpcAddress, httpAddress string
	allowedHosts             []string
	retainMiB                uint16
}

func newListenCommand() *cobra.Command {
	var f listenFlags
	command := &cobra.Command{
		Use:   "listen [flags]",
		Short: "Receive traces, and print each run and finding as it arrives",
		Long: "Receive OTLP traces and logs. Print a line for each run and a waterfall for each finding, and serve\n" +
			"the current HTML report. Ctrl-C prints the report of check, to which --format and --output apply.\n" +
			"There is no TLS and no authentication.\n\n" +
			"Exit status: 0 passed; 1 findings at or above --fail-on; 2 no spans, or some were lost.",
		Example: "  genai-validator listen\n" +
			"  genai-validator listen --save traces.jsonl --grpc-address 127.0.0.1:5317 --http-address 127.0.0.1:5318",
		Args: cobra.NoArgs,
		RunE: f.listen,
	}
	flags := command.Flags()
	flags.StringVar(&f.grpcAddress, "grpc-address", "127.0.0.1:4317", "the `host:port` for OTLP/gRPC; port 0 selects a free one")
	flags.StringVar(&f.httpAddress, "http-address", "127.0.0.1:4318", "the `host:port` for OTLP/HTTP and the HTML report")
	flags.StringSliceVar(&f.allowedHosts, "allow-host", nil, "also accept requests for this host `name`, such as host.docker.internal")
	flags.Uint16Var(&f.retainMiB, "retain-mib", 256, "the `MiB` of span metadata to retain, by default at most a sixth of the memory limit; the oldest traces are evicted first, which makes the exit status 2")
	f.addReceiveFlags(command)
	return command
}

func (f *listenFlags) listen(command *cobra.Command, _ []string) error {
	if f.retainMiB == 0 {
		return errors.New("--retain-mib: must be positive")
	}
	c, err := f.validateFlags(command)
	if err != nil {
		return err
	}
	recorder, err := audit.NewRecorder(&c.config.Evaluation, getCorrelationWindow(c.config), c.getRetention(c.format))
	if err != nil {
		return err
	}
	minLevel := min(rule.Warning, c.failOn)
	if f.verbose {
		minLevel = rule.Info
	}
	setGCPercent(listenGCPercent)
	traces := session.New(recorder, f.computeRetainedBytes(command), minLevel)

	grpcListener, err := openListener(command, "--grpc-address", f.grpcAddress)
	if err != nil {
		return err
	}
	defer func() { _ = grpcListener.Close() }()
	httpListener, err := openListener(command, "--http-address", f.httpAddress)
	if err != nil {
		return err
	}
	defer func() { _ = httpListener.Close() }()
	ctx, stopSignals := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stopSignals()
	capture, err := f.startCapture(c, receiver.Config{
		Traces: func(batch ptrace.Traces) { traces.Add(batch, time.Now()) },
		Logs:   func(logs plog.Logs) { traces.AddLogs(logs, time.Now()) },
		Page:   &reportPage{checker: c, session: traces}, AllowedHosts: f.allowedHosts,
	}, grpcListener, httpListener)
	if err != nil {
		return err
	}
	command.PrintErrf("Receiving OTLP at %s (gRPC) and http://%s (HTTP)\nReport: http://%[2]s/\nPress Ctrl-C for the summary.\n\n",
		formatAddress(grpcListener), formatAddress(httpListener))

	printer := newLivePrinter(c, traces)
	printer.printUntilDone(ctx)
	// A second Ctrl-C ends the process at once.
	stopSignals()
	capture.stop()
	printer.printLastUpdate()
	if count := traces.EvictedTraces(); count > 0 {
		capture.dataLoss = errors.Join(capture.dataLoss, errors.New(describeEviction(count)))
	}
	return capture.writeReport(traces.Snapshot(c.getRetention(c.format)).Finish(), "the received exports",
		fmt.Errorf("no spans were received; start the application with OTEL_EXPORTER_OTLP_ENDPOINT=http://%s", formatAddress(httpListener)))
}

// computeRetainedBytes lowers the default of --retain-mib, so that listen evicts traces before it reaches the memory limit.
func (f *listenFlags) computeRetainedBytes(command *cobra.Command) int {
	bytes := int64(f.retainMiB) << 20
	if headroom := memoryWatcher.Headroom(); headroom > 0 && !command.Flags().Changed("retain-mib") {
		bytes = min(bytes, headroom/peakBytesPerRetainedByte)
	}
	return int(bytes)
}

func describeEviction(traceCount int) string {
	return "the report lacks the oldest " + report.FormatCount(traceCount, "trace") + "; raise --retain-mib, or use --save and check"
}

func openListener(command *cobra.Command, flag, address string) (net.Listener, error) {
	// net.Listen would take an empty host for all interfaces.
	if host, _, err := net.SplitHostPort(address); err != nil || host == "" {
		return nil, fmt.Errorf("%s: %q is not a host and a port, such as 127.0.0.1:5317", flag, address)
	}
	listener, err := net.Listen("tcp", address)
	if opErr, isOpErr := errors.AsType[*net.OpError](err); isOpErr {
		return nil, fmt.Errorf("can't listen on %s (%w); stop the program that uses the port, or choose another address with %s", address, opErr.Err, flag)
	}
	if err == nil && !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		printDiagnostic(command, flag+" "+address+" is not loopback: whoever can reach it can send spans and read the report")
	}
	return listener, err
}

// formatAddress returns an address at which this machine reaches listener.
func formatAddress(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address.String()
}

// A livePrinter prints a session's runs and findings as they become known.
type livePrinter struct {
	console            *console
	session            *session.Session
	out                io.Writer
	hasPrintedEviction bool
}

func newLivePrinter(c *checker, traces *session.Session) *livePrinter {
	out := c.console.command.OutOrStdout()
	// Standard output must hold only the report if a program is to parse it.
	if c.writesToStdout() && c.format.Name != report.Formats[0].Name {
		out = c.console.command.ErrOrStderr()
	}
	return &livePrinter{console: c.console, session: traces, out: out}
}

func (p *livePrinter) printUntilDone(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(session.PollInterval):
			p.printUpdate(p.session.Poll(time.Now()))
		}
		if !p.hasPrintedEviction && p.session.EvictedTraces() > 0 {
			p.hasPrintedEviction = true
			printDiagnostic(p.console.command, "--retain-mib is reached; from now on, the oldest traces are evicted from the report")
		}
	}
}

func (p *livePrinter) printLastUpdate() {
	p.printUpdate(p.session.Flush(time.Now()))
	p.writeText("\n")
}

func (p *livePrinter) printUpdate(update *session.Update) {
	if update != nil {
		r := report.Report{Result: update.Result, Color: usesColor(p.out)}
		p.writeText(r.FormatLive(update.Entries, time.Now()))
	}
}

func (p *livePrinter) writeText(text string) {
	if _, err := io.WriteString(p.out, text); err != nil {
		p.console.printNotice("can't print the runs: " + err.Error())
	}
}
