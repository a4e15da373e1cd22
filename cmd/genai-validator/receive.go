package main

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/receiver"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
)

// receiveFlags holds the flags that run and listen share.
type receiveFlags struct {
	checkFlags
	save string
}

func (f *receiveFlags) addReceiveFlags(command *cobra.Command) {
	f.addReportFlags(command)
	command.Flags().StringVar(&f.save, "save", "", "write the received spans and log records to this `file` as OTLP/JSON lines, replacing it, with mode 0600")
}

// validateFlags finds the errors that would otherwise show only after the spans were received.
func (f *receiveFlags) validateFlags(command *cobra.Command) (*checker, error) {
	if f.save == "-" || (f.save == "" && command.Flags().Changed("save")) {
		return nil, errors.New("--save: must name a file")
	}
	c, err := f.newChecker(command, nil)
	if err != nil || c.writesToStdout() {
		return c, err
	}
	if err := probeOutputPath(f.output); err != nil {
		return nil, fmt.Errorf("--output: %w", err)
	}
	return c, nil
}

// A capture is a running receiver, with its --save file.
type capture struct {
	checker *checker
	server  *receiver.Server
	save    *saveFile
	// dataLoss is set by stop if any export is missing from the result or from the --save file.
	dataLoss error
}

// startCapture serves on listeners. It sets config.Notice, and saves each export before config's callbacks get it.
func (f *receiveFlags) startCapture(c *checker, config receiver.Config, listeners ...net.Listener) (*capture, error) {
	var save *saveFile
	if f.save != "" {
		var err error
		save, err = createSaveFile(f.save, append(slices.Clone(c.settingsFiles), f.output), func(err error) {
			c.console.printNotice(fmt.Sprintf("--save: %v; further exports are not saved", err))
		})
		if err != nil {
			return nil, fmt.Errorf("--save: %w", err)
		}
	}
	consumeTraces, consumeLogs := config.Traces, config.Logs
	config.Traces = func(traces ptrace.Traces) {
		save.writeTraces(traces)
		consumeTraces(traces)
	}
	config.Logs = func(logs plog.Logs) {
		save.writeLogs(logs)
		consumeLogs(logs)
	}
	config.Notice = c.console.printNotice
	return &capture{checker: c, server: receiver.Start(config, listeners...), save: save}, nil
}

// stop waits for the exports in flight, and closes the receiver and the file.
func (c *capture) stop() {
	c.server.Drain()
	if count := c.server.Close(); count > 0 {
		c.dataLoss = fmt.Errorf("the result is incomplete: it lacks %s that failed", report.FormatCount(count, "export"))
	}
	c.dataLoss = errors.Join(c.dataLoss, c.save.close())
}

// writeReport reports on result, or returns errNoSpans if that is empty. Data loss is an error even if the check passed.
func (c *capture) writeReport(result *audit.Result, source string, errNoSpans error) error {
	if result.Spans == 0 {
		return errors.Join(c.dataLoss, errNoSpans)
	}
	err := validateResult(c.checker.console, result, source)
	if err == nil {
		err = c.checker.writeReport(c.checker.newReport(result, source))
	}
	if c.dataLoss != nil && errors.Is(err, errFindings) {
		return c.dataLoss
	}
	return errors.Join(err, c.dataLoss)
}
