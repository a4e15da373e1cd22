package main

import (
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/term"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/input"
)

const (
	progressInterval = 200 * time.Millisecond
	progressCells    = 30
	eraseLine        = "\r\x1b[K"
)

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// A console is standard error, shared by notices and a progress bar.
type console struct {
	command *cobra.Command
	// showProgress is set on a terminal.
	showProgress    bool
	progressVisible bool
	nextDraw        time.Time

	// mu guards the notices, which a receiver's goroutines add.
	mu      sync.Mutex
	notices []string
	printed map[string]bool
}

func newConsole(command *cobra.Command) *console {
	return &console{command: command, printed: map[string]bool{}, showProgress: isTerminal(command.ErrOrStderr()), nextDraw: time.Now().Add(progressInterval)}
}

// readInput passes the traces at paths to consume and the log records to consumeLogs, and displays the progress.
func (c *console) readInput(paths []string, consume func(ptrace.Traces) error, consumeLogs func(plog.Logs) error) error {
	return c.readWithOptions(paths, input.Options{Logs: consumeLogs}, consume)
}

func (c *console) readWithOptions(paths []string, options input.Options, consume func(ptrace.Traces) error) error {
	defer c.eraseProgress()
	options.Stdin = c.command.InOrStdin()
	options.Notice = c.printNotice
	options.Progress = c.updateProgress
	return input.Read(c.command.Context(), paths, options, consume)
}

// readTraces is readInput for a command that sends the spans on. It keeps their schema URLs, and skips log records.
func (c *console) readTraces(paths []string, consume func(ptrace.Traces) error) error {
	skipLogs := func(plog.Logs) error {
		c.printNotice("the input has log records; " + c.command.Name() + " skips them")
		return nil
	}
	return c.readWithOptions(paths, input.Options{Logs: skipLogs, NeedsSchemaURLs: true}, consume)
}

// printNotice prints and records message, unless it is a duplicate.
func (c *console) printNotice(message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.printed[message] {
		return
	}
	c.eraseProgress()
	c.printed[message] = true
	c.notices = append(c.notices, message)
	printDiagnostic(c.command, message)
}

func (c *console) listNotices() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.notices)
}

func (c *console) updateProgress(done, total int64) {
	if !c.showProgress || time.Now().Before(c.nextDraw) {
		return
	}
	c.progressVisible = true
	c.nextDraw = time.Now().Add(progressInterval)
	if total == 0 {
		c.command.PrintErrf("%sReading %d MB", eraseLine, done/1e6)
		return
	}
	filled := int(min(done, total) * progressCells / total)
	c.command.PrintErrf("%sReading %s%s %d of %d MB", eraseLine, strings.Repeat("█", filled), strings.Repeat("░", progressCells-filled), done/1e6, total/1e6)
}

func (c *console) eraseProgress() {
	if c.progressVisible {
		c.progressVisible = false
		c.command.PrintErr(eraseLine)
	}
}

// Write prints one log entry.
func (c *console) Write(entry []byte) (int, error) {
	printDiagnostic(c.command, string(entry))
	return len(entry), nil
}
