package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	validator "github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/htmlreport"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/input"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// failLevels are the values of --fail-on, from [rule.Info] to [report.Never].
var failLevels = append(slices.Clone(rule.LevelNames[rule.Info:]), "never")

var formats = append(slices.Clone(report.Formats), htmlreport.Format)

var profiles = []string{"default", "strict"}

type checkFlags struct {
	settingsFlags
	format, output, failOn, profile string
	baseline, tolerance             string
	attributes                      []string
	verbose                         bool
}

func newCheckCommand() *cobra.Command {
	var f checkFlags
	command := &cobra.Command{
		Use:   "check [flags] PATH...",
		Short: "Check saved traces",
		Long: "Check the traces in files, in directories, or on standard input (-).\n\n" +
			"Supported formats, plain or compressed with gzip or zstd:\n" + input.Formats + ".\nA trace may span files. OTLP logs are read too, for the ids of the tool calls that a model requested.\n\n" +
			"Exit status: 0 passed; 1 findings at or above --fail-on; 2 invalid arguments or input.",
		Example: "  genai-validator check traces.jsonl\n" +
			"  genai-validator check --baseline main.json --format markdown traces/\n" +
			"  genai-validator check --config collector.yaml --format junit --output junit.xml traces/",
		Args: requirePaths,
		RunE: f.run,
	}
	f.addReportFlags(command)
	return command
}

func (f *checkFlags) addReportFlags(command *cobra.Command) {
	addEnumFlag(command, &f.format, "format", formats[0].Name, "the report's `format`", listFormatNames())
	addEnumFlag(command, &f.failOn, "fail-on", rule.Violation.String(), "the lowest `level` that fails the check", failLevels)
	addEnumFlag(command, &f.profile, "profile", "", "the `profile` of rule levels, which replaces the key profile of --config", profiles)
	command.Flags().StringVarP(&f.output, "output", "o", "", "write the report to this `file` instead of standard output")
	f.addFlags(command)
	command.Flags().StringVar(&f.baseline, "baseline", "", "fail only on findings that are new or worse than in this JSON `report`")
	command.Flags().StringVar(&f.tolerance, "baseline-tolerance", "5%", "how many percentage `points` a known finding's share of runs may rise")
	command.Flags().BoolVarP(&f.verbose, "verbose", "v", false, "in text and Markdown, also explain findings of level info and those in the baseline")
	command.Flags().StringSliceVar(&f.attributes, "attribute", nil, "add this span or resource attribute `key` to each run in the JSON report; repeatable")
}

func listFormatNames() (names []string) {
	for _, format := range formats {
		names = append(names, format.Name)
	}
	return names
}

func (f *checkFlags) run(command *cobra.Command, paths []string) error {
	c, err := f.newChecker(command, paths)
	if err != nil {
		return err
	}
	result, err := evaluatePaths(c.console, paths, c.config, c.getRetention(c.format))
	if err != nil {
		return err
	}
	var inputs []string
	for _, path := range paths {
		inputs = append(inputs, describePaths([]string{path}))
	}
	return c.writeReport(c.newReport(result, inputs...))
}

// getCorrelationWindow returns zero if correlation is off.
func getCorrelationWindow(config *validator.Config) time.Duration {
	if !config.Correlation.Enabled {
		return 0
	}
	return config.Correlation.Window
}

func evaluatePaths(console *console, paths []string, config *validator.Config, retention audit.Retention) (*audit.Result, error) {
	spans, err := audit.New(&config.Evaluation, getCorrelationWindow(config), retention)
	if err != nil {
		return nil, err
	}
	err = console.readInput(paths, func(batch ptrace.Traces) error {
		memoryWatcher.CountSpans(batch)
		spans.Add(batch)
		return nil
	}, func(logs plog.Logs) error {
		spans.AddLogs(logs)
		return nil
	})
	memoryWatcher.StartEvaluation()
	if err != nil {
		return nil, err
	}
	result := spans.Finish()
	return result, validateResult(console, result, describePaths(paths))
}

// validateResult prints a notice for each part of source that was not evaluated. It fails if no part was.
func validateResult(console *console, result *audit.Result, source string) error {
	if result.SpansWithoutTraceID > 0 {
		console.printNotice(report.FormatCount(result.SpansWithoutTraceID, "span") + " without a trace id could not be evaluated")
	}
	if count := result.UnusedLogRecords; count > 0 {
		console.printNotice(report.FormatCount(count, "log record") + " with tool calls could not be used: no model span in the input has the same trace id and span id")
	}
	for _, f := range result.ConditionFailures {
		console.printNotice(fmt.Sprintf("the condition of %s failed on %s, which it did not check; the first is span %s in trace %s",
			f.Rule.ID, report.FormatCount(f.Spans, "span"), f.Span, f.Trace))
	}
	if result.OnlyQuarantined() {
		console.printNotice("every span is from a quarantine; the findings are those that the spans carry. To evaluate the traces again, add the accepted spans")
	}
	if result.Spans == 0 {
		return fmt.Errorf("nothing to evaluate: no spans in %s", source)
	}
	if !result.HasGenAI() {
		return fmt.Errorf("nothing to evaluate: no agent, model call or tool among the %s in %s; "+
			"for a framework with attributes of its own, set mappings and value_mappings in --config",
			report.FormatCount(result.Spans-result.SpansWithoutTraceID, "span"), source)
	}
	reportUnpricedModels(console, result)
	return nil
}

func describePaths(paths []string) string {
	switch {
	case len(paths) > 1:
		return report.FormatCount(len(paths), "path")
	case paths[0] == "-":
		return "standard input"
	}
	return paths[0]
}
