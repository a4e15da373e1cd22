package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/replay"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

type replayFlags struct {
	replay.Config
	spanFilter
}

func newReplayCommand() *cobra.Command {
	var f replayFlags
	command := &cobra.Command{
		Use:   "replay --endpoint URL [flags] PATH...",
		Short: "Send saved traces to a Collector or a backend",
		Long: "Send saved traces to an OTLP receiver, over HTTP or gRPC. It accepts the same input as check.\n\n" +
			"Ids, times and the validator's annotations are unchanged. Only the quarantine attribute\n" +
			"is removed, so that quarantined spans can be sent to the backend. A span is sent if it\n" +
			"matches each of --service, --rule and --trace-id that is set.\n\n" +
			"Requests are at most 1,000 KiB, and are halved while the receiver rejects them as too large.\n" +
			"A span that is too large by itself is reported, and the rest are still sent.\n\n" +
			"Exit status: 0 the receiver confirmed every span; 2 it did not.",
		Example: "  genai-validator replay --endpoint http://localhost:4318 quarantine.jsonl\n" +
			"  genai-validator replay --protocol grpc --endpoint backend:4317 --rule orphaned_tool quarantine/",
		Args: requirePaths,
		RunE: f.run,
	}
	flags := command.Flags()
	flags.StringVar(&f.Endpoint, "endpoint", "", "the receiver's `URL` (required); for HTTP, the path defaults to /v1/traces; for gRPC, host:port uses TLS and http://host:port does not")
	addEnumFlag(command, &f.Protocol, "protocol", replay.Protocols[0], "the receiver's `protocol`", replay.Protocols)
	flags.StringArrayVarP(&f.Headers, "header", "H", nil, "add a `header`, as 'Name: value'; with gRPC, Host also sets the TLS server name; repeatable")
	flags.StringVar(&f.CAFile, "ca-file", "", "trust the CA in this PEM `file` instead of the system's")
	flags.DurationVar(&f.RetryFor, "retry-for", time.Minute, "the `duration` for which to retry a request after a lost connection or a retryable response")
	flags.BoolVar(&f.TrustStatus, "trust-status", false, "treat any HTTP 2xx status as success, even without an OTLP response")
	flags.StringArrayVar(&f.services, "service", nil, "send only the spans of the service with this `name`; repeatable")
	flags.StringSliceVar(&f.rules, "rule", nil, "send only traces with a finding of the rule with this `id`, buffering piped input in memory; repeatable")
	flags.StringSliceVar(&f.traceIDs, "trace-id", nil, "send only the trace with this `id`; repeatable")
	cobra.CheckErr(command.MarkFlagRequired("endpoint"))
	return command
}

func (f *replayFlags) run(command *cobra.Command, paths []string) error {
	var problems setting.Problems
	problems.CheckOneOf("--protocol", f.Protocol, replay.Protocols)
	// An unset variable in a script must not silently disable the filter.
	for name, values := range map[string][]string{"rule": f.rules, "trace-id": f.traceIDs} {
		if command.Flags().Changed(name) && len(values) == 0 {
			problems.Addf("--"+name, "must not be empty")
		}
	}
	if len(problems) > 0 {
		return errors.Join(problems...)
	}
	console := newConsole(command)
	sender, err := replay.NewSender(&f.Config, console.printNotice)
	if err != nil {
		return err
	}
	defer func() { _ = sender.Close() }()
	err = f.readSpans(console, paths, func(batch ptrace.Traces) error {
		for _, resource := range batch.ResourceSpans().All() {
			action.Unquarantine(resource.Resource())
		}
		return sender.Send(command.Context(), batch)
	})
	switch {
	case err != nil:
		return fmt.Errorf("stopped after %s: %w", report.FormatCount(sender.Sent, "span"), err)
	case sender.TooLarge > 0:
		return fmt.Errorf("sent %s, but not %d more: they are too large for the receiver", report.FormatCount(sender.Sent, "span"), sender.TooLarge)
	case sender.Sent == 0 && f.isActive():
		return fmt.Errorf("nothing to send: no span in %s is selected by --service, --rule and --trace-id", describePaths(paths))
	case sender.Sent == 0:
		return fmt.Errorf("nothing to send: no spans in %s", describePaths(paths))
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "Sent %s to %s.\n", report.FormatCount(sender.Sent, "span"), sender)
	return err
}
