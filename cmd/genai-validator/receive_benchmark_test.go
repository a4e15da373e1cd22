//go:build unix

package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
)

// benchmarkSpanCounts has the sizes of the inputs, which are healthy runs without prompts.
var benchmarkSpanCounts = []int{8, 100_000, 1_000_000}

// generateRequests returns the paths of protobuf requests of 512 spans, which is an SDK's default batch.
// They are not kept in memory, because a child's peak resident size includes that of its parent at the fork.
func generateRequests(b *testing.B, spanCount int) (requests []string) {
	generator, directory := sample.NewGenerator(), b.TempDir()
	for remaining := spanCount; remaining > 0; {
		traces := ptrace.NewTraces()
		for traces.SpanCount() < min(remaining, 512) {
			generator.AppendRun(traces, 2)
		}
		request, err := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
		require.NoError(b, err)
		path := filepath.Join(directory, strconv.Itoa(remaining))
		require.NoError(b, os.WriteFile(path, request, 0o600))
		requests = append(requests, path)
		remaining -= traces.SpanCount()
	}
	return requests
}

func postRequests(b *testing.B, endpoint string, requests []string) {
	for _, path := range requests {
		request, err := os.ReadFile(path)
		require.NoError(b, err)
		response, err := http.Post(endpoint+"/v1/traces", "application/x-protobuf", bytes.NewReader(request))
		require.NoError(b, err)
		require.NoError(b, response.Body.Close())
		require.Equal(b, http.StatusOK, response.StatusCode)
	}
}

// BenchmarkRun times the whole process. Its command only prints the endpoint, and exits at the end of its input.
func BenchmarkRun(b *testing.B) {
	for _, spanCount := range benchmarkSpanCounts {
		b.Run(fmt.Sprintf("%dSpans", spanCount), func(b *testing.B) {
			requests := generateRequests(b, spanCount)
			for b.Loop() {
				p := startReceivingProcess(b, "run", "sh", "-c", `echo "Report: $OTEL_EXPORTER_OTLP_ENDPOINT/"; cat`)
				postRequests(b, p.endpoint, requests)
				require.NoError(b, p.input.Close())
				p.readUntil(b, "Passed")
				require.NoError(b, p.command.Wait())
				reportResourceUsage(b, p.command.ProcessState)
			}
		})
	}
}

// BenchmarkListen times the whole process, with one HTML report before the summary.
func BenchmarkListen(b *testing.B) {
	for _, spanCount := range benchmarkSpanCounts {
		b.Run(fmt.Sprintf("%dSpans", spanCount), func(b *testing.B) {
			requests := generateRequests(b, spanCount)
			for b.Loop() {
				p := startListen(b, "--output", os.DevNull)
				lastOutput := make(chan time.Time)
				go func() { lastOutput <- p.findLastRunTime() }()
				start := time.Now()
				postRequests(b, p.endpoint, requests)
				received := time.Now()
				time.Sleep(2 * time.Second)
				pageStart := time.Now()
				p.getPage(b)
				b.ReportMetric(time.Since(pageStart).Seconds(), "page-s")
				require.NoError(b, p.command.Process.Signal(os.Interrupt))
				b.ReportMetric(received.Sub(start).Seconds(), "receive-s")
				b.ReportMetric((<-lastOutput).Sub(received).Seconds(), "latency-s")
				_ = p.command.Wait()
				reportResourceUsage(b, p.command.ProcessState)
			}
		})
	}
}

// findLastRunTime reads all output, and returns when the last clean run was printed.
func (p *receivingProcess) findLastRunTime() (last time.Time) {
	for {
		line, err := p.output.ReadBytes('\n')
		if err != nil {
			return last
		}
		if bytes.Contains(line, []byte("  clean  ")) {
			last = time.Now()
		}
	}
}
