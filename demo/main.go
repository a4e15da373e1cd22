// Command demo runs the Collector on sample traces, and shows what came out.
// `make demo` builds the two binaries and runs it from the repository's root.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	collectorBinary = "bin/otelcol-genai"
	commandBinary   = "bin/genai-validator"
	configFile      = "demo/collector.yaml"
	demoTimeout     = 2 * time.Minute
)

// samples are cases of testdata/corpus.
var samples = []struct{ name, description string }{
	{"py-plain-sdk/containment-tool-outlives-agent", "a tool that is still running when its agent ends"},
	{"py-plain-sdk/context-orphan-root", "a tool that loses its trace context in a thread pool"},
	{"py-plain-sdk/usage-tool-opened-before-usage", "a tool that is open when its turn's usage is recorded"},
	{"py-plain-sdk/parent-parallel-models-shared-parent", "a tool under a model call that didn't request it"},
	{"py-plain-sdk/parent-parallel-models", "a healthy run"},
	{"py-strands/one-tool", "a healthy run of a framework that repeats its usage on the agent"},
}

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, log.New(os.Stdout, "", 0), filepath.Join("build", "demo"))
	stop()
	if err != nil {
		log.Fatal("demo: ", err)
	}
}

func run(ctx context.Context, out *log.Logger, dir string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, demoTimeout, fmt.Errorf("not done after %s", demoTimeout))
	defer cancel()
	outputs := []string{filepath.Join(dir, "accepted.jsonl"), filepath.Join(dir, "quarantined.jsonl")}
	reportPath := filepath.Join(dir, "report.html")

	c, err := startCollector(ctx, dir)
	if err != nil {
		return err
	}
	out.Printf("The Collector listens on %s, with %s. Sending:\n\n", c.endpoint, configFile)
	if err := errors.Join(sendSamples(ctx, out, c, outputs), c.stop()); err != nil {
		return err
	}

	out.Print("\nThe Collector has stopped. This is `genai-validator check` on what it wrote:\n\n")
	summary := newCheckCommand(ctx, outputs)
	summary.Stdout, summary.Stderr = out.Writer(), os.Stderr
	if err := summary.Run(); err != nil && summary.ProcessState.ExitCode() != 1 {
		return fmt.Errorf("%s: %w", summary, err)
	}
	if _, err := runCommand(newCheckCommand(ctx, outputs, "--format", "html", "--output", reportPath)); err != nil {
		return err
	}
	out.Printf("The samples are meant to fail.\n\nAnnotated spans:   %s\nQuarantined spans: %s\nReport:            %s", outputs[0], outputs[1], reportPath)
	return nil
}

// sendSamples sends the samples, and waits until the output files have every span. Stopping the Collector earlier
// would release traces before their decision wait.
func sendSamples(ctx context.Context, out *log.Logger, c *collector, outputs []string) error {
	var inputs []string
	for _, sample := range samples {
		out.Printf("  - %s", sample.description)
		inputs = append(inputs, filepath.Join("testdata", "corpus", sample.name+".jsonl.gz"))
	}
	sent, err := countSpans(ctx, inputs)
	if err != nil {
		return err
	}
	replay := exec.CommandContext(ctx, commandBinary, append([]string{"replay", "--endpoint", "http://" + c.endpoint}, inputs...)...)
	if _, err := runCommand(replay); err != nil {
		return err
	}
	return c.waitUntil(ctx, func() error {
		written, err := countSpans(ctx, outputs)
		if err == nil && written < sent {
			return fmt.Errorf("%d of %d spans were exported", written, sent)
		}
		return err
	})
}

func newCheckCommand(ctx context.Context, paths []string, flags ...string) *exec.Cmd {
	return exec.CommandContext(ctx, commandBinary, slices.Concat([]string{"check", "--config", configFile}, flags, paths)...)
}

func countSpans(ctx context.Context, paths []string) (int, error) {
	text, err := runCommand(newCheckCommand(ctx, paths, "--format", "json"))
	if err != nil {
		return 0, err
	}
	var result struct{ Spans int }
	err = json.Unmarshal(text, &result)
	return result.Spans, err
}

// runCommand runs command and returns its stdout. Exit code 1 means that there are findings, and is not an error.
func runCommand(command *exec.Cmd) ([]byte, error) {
	text, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if exit.ExitCode() == 1 {
			return text, nil
		}
		return nil, fmt.Errorf("%w: %s", err, exit.Stderr)
	}
	return text, err
}
