package main

import (
	"fmt"
	"os"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/memwatch"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
)

const maxMemoryLimitMiB = 1 << 30

// The memory limit applies to the process, so its state is global.
var (
	memoryWatcher   memwatch.Watcher
	memoryLimitHook atomic.Pointer[func()]
)

// onMemoryLimit sets the function that runs, on another goroutine, before the process exits at its memory limit.
func onMemoryLimit(hook func()) (remove func()) {
	memoryLimitHook.Store(&hook)
	return func() { memoryLimitHook.Store(nil) }
}

// addMemoryLimit makes every subcommand of root exit with exitError when the process exceeds its memory limit.
func addMemoryLimit(root *cobra.Command) {
	limitMiB := root.PersistentFlags().Int("memory-limit-mib", 0,
		"exit with status 2 rather than use more `MiB` of memory (default: on Linux, the lower of free memory and the container's limit; elsewhere 4096)")
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		if *limitMiB != 0 && (*limitMiB < memwatch.MinLimitMiB || *limitMiB > maxMemoryLimitMiB) {
			return fmt.Errorf("--memory-limit-mib: must be from %d to %d", memwatch.MinLimitMiB, maxMemoryLimitMiB)
		}
		memoryWatcher.Start(*limitMiB, func(err error, spanCount int) {
			if isTerminal(command.ErrOrStderr()) {
				command.PrintErr(eraseLine)
			}
			if spanCount > 0 {
				err = fmt.Errorf("stopped after %s: %w", report.FormatCount(spanCount, "span"), err)
			}
			printDiagnostic(command, err.Error())
			if hook := memoryLimitHook.Load(); hook != nil {
				(*hook)()
			}
			os.Exit(exitError)
		})
		return nil
	}
}
