// Command genai-validator evaluates saved or received traces with the processor's evaluator.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/memwatch"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
)

// The exit statuses.
const (
	exitPassed   = 0
	exitFindings = 1
	exitError    = 2
)

// Decoding allocates much garbage, while the retained span metadata grows slowly and has few pointers
// to scan. A low gcPercent therefore costs little CPU, and bounds peak memory. The ballast is never
// written, so it uses no physical memory, and it avoids hundreds of collections while the heap is small.
const (
	gcPercent    = 15
	ballastBytes = 160 << 20
)

// listenGCPercent replaces gcPercent for listen, whose retained traces have more pointers to scan, and whose every audit leaves garbage.
const listenGCPercent = 40

// errFindings is returned by a check that completed and has findings that fail it.
var errFindings = errors.New("findings at or above the level of --fail-on")

// version is set by the linker.
var version string

func main() { os.Exit(run()) }

func run() int {
	isTuned := setGCPercent(gcPercent)
	if isTuned && !memwatch.HasProcessLimit() {
		defer runtime.KeepAlive(make([]byte, ballastBytes))
	}
	command := newCommand()
	addMemoryLimit(command)
	err := command.Execute()
	if failure, isCommandError := errors.AsType[*commandError](err); isCommandError {
		printDiagnostic(command, err.Error())
		return failure.exitStatus
	}
	switch {
	case errors.Is(err, errFindings):
		return exitFindings
	case err != nil:
		printDiagnostic(command, err.Error())
		return exitError
	}
	return exitPassed
}

// setGCPercent does nothing, and returns false, if the environment sets GOGC.
func setGCPercent(percent int) (isSet bool) {
	if os.Getenv("GOGC") != "" {
		return false
	}
	debug.SetGCPercent(percent)
	return true
}

func newCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "genai-validator",
		Short: "Check the traces of GenAI agents as the gen_ai_validator processor would",
		Example: "  genai-validator run -- pytest evals/\n" +
			"  genai-validator listen\n" +
			"  genai-validator check traces.jsonl\n" +
			"  genai-validator check --format html --output report.html traces/\n" +
			"  genai-validator cost --by agent,model traces/\n" +
			"  genai-validator explain orphaned_tool",
		Version:       currentVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
	})
	root.AddCommand(newRunCommand(), newListenCommand(), newCheckCommand(), newCostCommand(), newExplainCommand(), newReplayCommand())
	return root
}

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// printDiagnostic prints an error or a notice to standard error. It escapes message, which may quote the input.
func printDiagnostic(command *cobra.Command, message string) {
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(message, "\t", "  ")), "\n")
	for i, line := range lines {
		lines[i] = report.EscapeUnprintable(line)
	}
	command.PrintErrln("genai-validator:", strings.Join(lines, "\n  "))
}

func requirePaths(_ *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return errors.New("name a file or a directory of traces, or - for standard input")
	}
	return nil
}

// addEnumFlag adds a string flag with help text and completions for the allowed values.
func addEnumFlag(command *cobra.Command, value *string, name, defaultValue, usage string, allowed []string) {
	command.Flags().StringVar(value, name, defaultValue, usage+": "+strings.Join(allowed, ", "))
	cobra.CheckErr(command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
}
