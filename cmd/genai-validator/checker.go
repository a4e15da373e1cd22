package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	validator "github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/baseline"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

// A checker holds the validated flags that check, run and listen share, and turns a result into their report.
type checker struct {
	flags   *checkFlags
	console *console
	config  *validator.Config
	format  report.Format
	failOn  rule.Level
	// baseline is nil without --baseline.
	baseline  *baseline.Baseline
	tolerance float64
	// settingsFiles are the paths of the configuration, the prices and the baseline.
	settingsFiles []string
}

// newChecker validates the flags and loads the files that they name. paths are the trace files that the command reads.
func (f *checkFlags) newChecker(command *cobra.Command, paths []string) (*checker, error) {
	var problems setting.Problems
	c := &checker{flags: f, console: newConsole(command)}
	c.format = formats[problems.CheckOneOf("--format", f.format, listFormatNames())]
	c.failOn = rule.Info + rule.Level(problems.CheckOneOf("--fail-on", f.failOn, failLevels))
	if f.profile != "" {
		problems.CheckOneOf("--profile", f.profile, profiles)
	}
	var err error
	c.tolerance, err = strconv.ParseFloat(strings.TrimSuffix(f.tolerance, "%"), 64)
	if inRange := 0 <= c.tolerance && c.tolerance <= 100; err != nil || !inRange {
		problems.Addf("--baseline-tolerance", "must be from 0%% to 100%%")
	}
	// An unset variable in a script must not silently disable the comparison.
	if flags := command.Flags(); f.baseline == "" && (flags.Changed("baseline") || flags.Changed("baseline-tolerance")) {
		problems.Addf("--baseline", "must name an earlier JSON report")
	}
	c.config, c.settingsFiles, err = f.loadConfig(c.console, problems)
	if err != nil {
		return nil, err
	}
	c.config.Evaluation.Profile = cmp.Or(f.profile, c.config.Evaluation.Profile)
	c.settingsFiles = append(c.settingsFiles, f.baseline)
	if err := validateOutputPath(command, f.output, paths, c.settingsFiles); err != nil {
		return nil, fmt.Errorf("--output: %w", err)
	}
	if f.baseline != "" {
		c.baseline, err = baseline.Load(f.baseline)
		if err != nil {
			return nil, fmt.Errorf("--baseline %s: %w", f.baseline, err)
		}
	}
	return c, nil
}

// getRetention returns what a result must retain for a report in format.
func (c *checker) getRetention(format report.Format) audit.Retention {
	retention := format.Retention
	retention.MinLevel = min(retention.MinLevel, c.failOn)
	retention.Runs = retention.Runs || c.baseline != nil
	retention.Attributes = c.flags.attributes
	if c.flags.verbose || c.baseline != nil {
		retention.MinLevel = rule.Info
	}
	return retention
}

func (c *checker) newReport(result *audit.Result, inputs ...string) *report.Report {
	r := &report.Report{
		Result: result, Version: currentVersion(), Profile: c.config.Evaluation.Profile, FailOn: c.failOn,
		Verbose: c.flags.verbose, Inputs: inputs, Notices: c.console.listNotices(),
	}
	if c.baseline != nil {
		r.Baseline = c.baseline.Compare(result, c.tolerance)
	}
	return r
}

func (c *checker) writesToStdout() bool { return c.flags.output == "" || c.flags.output == "-" }

// writeReport writes r to --output. It returns errFindings if r fails the check.
func (c *checker) writeReport(r *report.Report) error {
	if err := c.writeOutput(r); err != nil || r.Passed() {
		return err
	}
	return errFindings
}

func (c *checker) writeOutput(r *report.Report) error {
	if c.writesToStdout() {
		stdout := c.console.command.OutOrStdout()
		r.Color = usesColor(stdout)
		return r.Write(stdout, c.format)
	}
	file, err := os.Create(c.flags.output)
	if err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	return errors.Join(r.Write(file, c.format), file.Close())
}

func usesColor(w io.Writer) bool { return isTerminal(w) && os.Getenv("NO_COLOR") == "" }
