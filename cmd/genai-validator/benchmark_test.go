//go:build unix

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
)

const (
	runsPerLine  = 25
	spansPerLine = 128
)

// BenchmarkCheck times the whole command, as a process, against pdata's
// decoding of the same lines on one core.
func BenchmarkCheck(b *testing.B) {
	for _, megabytes := range []int{100, 1000} {
		b.Run(fmt.Sprintf("%dMB", megabytes), func(b *testing.B) {
			path := writeRuns(b, func(_, size int) bool { return size >= megabytes*1e6 })
			decoding := measureDecoding(b, path)
			for b.Loop() {
				runCheck(b, path)
			}
			reportDecoding(b, decoding)
		})
	}
}

// BenchmarkSmallSpans times the command on a gigabyte of spans without prompts,
// which is where its memory is greatest.
func BenchmarkSmallSpans(b *testing.B) {
	for _, traffic := range []struct {
		name     string
		add      func(*sample.Generator, ptrace.Traces)
		commands []string
	}{
		{"runs", func(p *sample.Generator, to ptrace.Traces) { p.AppendRun(to, 2) }, []string{"check", "cost", "check --format json", "check --format html"}},
		{"calls", (*sample.Generator).AppendCall, []string{"check", "cost"}},
		{"long", func(p *sample.Generator, to ptrace.Traces) { p.AppendRun(to, 4000) }, []string{"check", "cost"}},
	} {
		b.Run(traffic.name, func(b *testing.B) {
			plain := sample.NewGenerator()
			path := writeLines(b, func(size int) []byte {
				if size >= 1e9 {
					return nil
				}
				traces := ptrace.NewTraces()
				for traces.SpanCount() < spansPerLine {
					traffic.add(plain, traces)
				}
				return marshalLine(b, traces)
			})
			decoding := measureDecoding(b, path)
			for _, traceFormat := range traffic.commands {
				b.Run(traceFormat, func(b *testing.B) {
					for b.Loop() {
						runCommand(b, exitPassed, append(strings.Fields(traceFormat), path)...)
					}
					reportDecoding(b, decoding)
				})
			}
		})
	}
}

func reportDecoding(b *testing.B, decoding time.Duration) {
	b.ReportMetric(decoding.Seconds(), "pdata-s")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/decoding.Seconds(), "x-pdata")
}

// BenchmarkTraceFormats times the command on the same runs in each trace format.
func BenchmarkTraceFormats(b *testing.B) {
	for _, runs := range []int{runsPerLine, 10_000} {
		b.Run(fmt.Sprintf("%d-runs", runs), func(b *testing.B) { benchmarkTraceFormats(b, runs) })
	}
}

func benchmarkTraceFormats(b *testing.B, runs int) {
	otlp := sample.Format{Name: "otlp", Marshal: func(traces ptrace.Traces) []byte { return marshalLine(b, traces) }}
	for _, traceFormat := range append([]sample.Format{otlp}, sample.Formats...) {
		b.Run(traceFormat.Name, func(b *testing.B) {
			var size int
			path := writeRunsWith(b, traceFormat.Marshal, func(written, bytes int) bool { size = bytes; return written >= runs })
			b.SetBytes(int64(size))
			for b.Loop() {
				runCheck(b, path)
			}
		})
	}
}

// BenchmarkReportFormats times each report on 100,000 runs, reading included.
func BenchmarkReportFormats(b *testing.B) {
	path := writeRuns(b, func(runs, _ int) bool { return runs >= 100_000 })
	for _, format := range listFormatNames() {
		b.Run(format, func(b *testing.B) {
			output := filepath.Join(b.TempDir(), "report")
			for b.Loop() {
				runCheck(b, "--format", format, "--output", output, path)
			}
			info, err := os.Stat(output)
			require.NoError(b, err)
			b.ReportMetric(float64(info.Size())/1e6, "report-MB")
		})
	}
}

// writeRuns writes runs with prompts as OTLP/JSON lines. Three in twenty are faulty.
func writeRuns(b *testing.B, isLargeEnough func(runs, size int) bool) string {
	return writeRunsWith(b, func(traces ptrace.Traces) []byte { return marshalLine(b, traces) }, isLargeEnough)
}

func writeRunsWith(b *testing.B, write func(ptrace.Traces) []byte, isLargeEnough func(runs, size int) bool) string {
	runs := 0
	return writeLines(b, func(size int) []byte {
		if isLargeEnough(runs, size) {
			return nil
		}
		traces := ptrace.NewTraces()
		for range runsPerLine {
			run := sample.Run{Number: runs, Service: fmt.Sprint("service-", runs%7), Tool: "search"}
			if fault := sample.Fault(runs % 20); fault <= sample.WrongParent {
				run.Fault = fault
			}
			run.AppendTo(traces)
			runs++
		}
		return write(traces)
	})
}

// writeLines fills a file with what next returns, given the size so far, until that is nil.
func writeLines(b *testing.B, next func(size int) []byte) string {
	file, err := os.Create(filepath.Join(b.TempDir(), "traces.jsonl"))
	require.NoError(b, err)
	size := 0
	for text := next(size); text != nil; text = next(size) {
		_, err := file.Write(text)
		require.NoError(b, err)
		size += len(text)
	}
	require.NoError(b, file.Close())
	return file.Name()
}

// measureDecoding excludes the time to read the file and to find its lines.
func measureDecoding(b *testing.B, path string) (total time.Duration) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	file, err := os.Open(path)
	require.NoError(b, err)
	defer func() { require.NoError(b, file.Close()) }()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		start := time.Now()
		_, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(lines.Bytes())
		total += time.Since(start)
		require.NoError(b, err)
	}
	require.NoError(b, lines.Err())
	return total
}

// runCheck runs check, and requires the exit status exitFindings.
func runCheck(b *testing.B, args ...string) {
	runCommand(b, exitFindings, append([]string{"check"}, args...)...)
}

func runCommand(b *testing.B, status int, args ...string) {
	var stderr bytes.Buffer
	command := exec.Command("genai-validator", args...)
	command.Stdout, command.Stderr = io.Discard, &stderr
	err := command.Run()
	require.Equal(b, status, command.ProcessState.ExitCode(), "%v: %s", err, &stderr)
	reportResourceUsage(b, command.ProcessState)
}

func reportResourceUsage(b *testing.B, state *os.ProcessState) {
	usage := state.SysUsage().(*syscall.Rusage)
	peak := float64(usage.Maxrss)
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	b.ReportMetric(peak/1e6, "peak-MB")
	b.ReportMetric((state.UserTime() + state.SystemTime()).Seconds(), "cpu-s")
}
