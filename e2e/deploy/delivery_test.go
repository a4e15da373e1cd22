package deploy

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

// newMixedRequest returns cleanRuns clean runs, one faulty run, and extraSpans.
// tail-sampling.yaml exports clean and faulty runs through different pipelines.
func newMixedRequest(load *harness.Load, cleanRuns int, extraSpans ...ptrace.Span) ptrace.Traces {
	request := load.Request(cleanRuns)
	tool, rest := newRunWithLateTool(load)
	newRunRequest(tool, append(rest, extraSpans...)).ResourceSpans().MoveAndAppendTo(request.ResourceSpans())
	return request
}

// failRequestsWith returns an argument for Backend.Refuse that fails with code
// each request that contains one of badSpans.
func failRequestsWith(badSpans harness.SpanCounts, code codes.Code) func(ptrace.Traces) error {
	return func(request ptrace.Traces) error {
		for key := range harness.CountSpans(request) {
			if badSpans[key] > 0 {
				return status.Error(code, "bad span")
			}
		}
		return nil
	}
}

func excludeSpans(spans, excluded harness.SpanCounts) harness.SpanCounts {
	maps.DeleteFunc(spans, func(key harness.SpanKey, _ int) bool { return excluded[key] > 0 })
	return spans
}

// newThrottleError returns the error with which an OTLP backend requests a delay.
func newThrottleError(t *testing.T, delay time.Duration) error {
	throttled, err := status.New(codes.ResourceExhausted, "throttled").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(delay)})
	require.NoError(t, err)
	return throttled.Err()
}

func TestSpansThatAlwaysFailBlockNoOthers(t *testing.T) {
	runConcurrently(t, deploymentNames, func(t *testing.T, name string) {
		backend, load := harness.StartBackend(t), harness.NewLoad(1)
		faultyTool, faultyRun := newRunWithLateTool(load)
		badSpans := []ptrace.Span{load.Run().Agent, load.Run().Agent, load.Run().Agent, faultyTool}
		badKeys := harness.CountSpans(harness.Request(badSpans...))
		backend.Refuse(failRequestsWith(badKeys, codes.Unavailable))
		d := startDeployment(t, name, backend.Address, shortRetries)

		// Each bad span is in a batch of its own with 100 other runs. max_elapsed_time
		// is still an hour, so those runs can't arrive because the span was dropped.
		for _, spans := range [][]ptrace.Span{badSpans[0:1], badSpans[1:2], badSpans[2:3], append(faultyRun, faultyTool)} {
			request := d.sendRequest(t, newMixedRequest(load, 99, spans...))
			backend.WaitForSpans(excludeSpans(harness.CountSpans(request), badKeys))
		}
		backend.WaitForSpans(harness.CountSpans(d.sendRequest(t, newMixedRequest(load, 99))))
		harness.WaitUntil(t, "held_spans to count only the bad spans", func() bool { return d.sumMetric("held_spans") == len(badSpans) })
		assert.Positive(t, d.sumMetric("send_retries"))
		assert.Zero(t, d.sumMetric("spans_failed"))

		d.collector.Kill()
		d.collector.AddOverlay(overlayInstances(t, d.collector.name, "retry_on_failure::max_elapsed_time: 2s"))
		d.collector.Start()
		var laterRequests []ptrace.Traces
		interval := time.Tick(100 * time.Millisecond)
		harness.WaitUntil(t, "spans_failed to count the bad spans", func() bool {
			<-interval
			laterRequests = append(laterRequests, d.sendRequest(t, newMixedRequest(load, 1)))
			return d.sumMetric("spans_failed") >= len(badSpans)
		})
		backend.WaitForSpans(harness.CountSpans(laterRequests...))
		d.waitUntilDrained(t)
		assert.Equal(t, len(badSpans), d.sumMetric("spans_failed"))
	})
}

// limitByteRate returns an argument for Backend.Refuse: a token bucket whose
// burst size is bytesPerSecond.
func limitByteRate(bytesPerSecond float64) func(ptrace.Traces) error {
	availableBytes := bytesPerSecond
	lastRefill := time.Now()
	return func(request ptrace.Traces) error {
		availableBytes = min(bytesPerSecond, availableBytes+time.Since(lastRefill).Seconds()*bytesPerSecond)
		lastRefill = time.Now()
		size := float64(new(ptrace.ProtoMarshaler).TracesSize(request))
		if size > availableBytes {
			return status.Error(codes.Unavailable, "rate limit exceeded")
		}
		availableBytes -= size
		return nil
	}
}

// newPaddedRun returns one run whose encoded size is about size bytes.
func newPaddedRun(load *harness.Load, size int) ptrace.Traces {
	run := load.Run()
	padding := size - new(ptrace.ProtoMarshaler).TracesSize(harness.Request(run.Spans()...))
	run.Agent.Attributes().PutStr("padding", strings.Repeat("x", padding))
	return harness.Request(run.Spans()...)
}

func TestBatchesShrinkToTheBurstSizeOfARateLimit(t *testing.T) {
	runConcurrently(t, deploymentNames, func(t *testing.T, name string) {
		backend, load := harness.StartBackend(t), harness.NewLoad(1)
		backend.Refuse(harness.Unavailable)
		d := startDeployment(t, name, backend.Address, "retry_on_failure::max_interval: 2s")

		// 150 runs at 400 kB/s. With short decision waits, only a backlog fills a batch
		// beyond the burst size, so the backend is unavailable for the first 40 runs.
		var requests []ptrace.Traces
		interval := time.Tick(100 * time.Millisecond)
		for i := range 150 {
			if i == 40 {
				backend.Refuse(limitByteRate(500_000))
			}
			<-interval
			requests = append(requests, d.sendRequest(t, newPaddedRun(load, 40_000)))
		}
		backend.WaitForSpans(harness.CountSpans(requests...))
		assert.Zero(t, d.sumMetric("spans_failed"))
	})
}

func TestThrottledTenantsBlockNoOthers(t *testing.T) {
	const throttledTenants = 25
	runConcurrently(t, []string{"error", "delay", "hang"}, func(t *testing.T, failure string) {
		var mutex sync.Mutex
		attemptedTenants := map[string]bool{}
		recovered := make(chan struct{})
		backend, address := startBackendProxy(t, func(ctx context.Context, request ptraceotlp.ExportRequest, backend *harness.Backend) (ptraceotlp.ExportResponse, error) {
			tenant := strings.Join(metadata.ValueFromIncomingContext(ctx, "x-scope-orgid"), ",")
			if tenant == "healthy" || isClosed(recovered) {
				return backend.Export(ctx, request)
			}
			mutex.Lock()
			attemptedTenants[tenant] = true
			mutex.Unlock()
			switch failure {
			case "delay":
				return ptraceotlp.NewExportResponse(), newThrottleError(t, 3*time.Second)
			case "hang":
				select {
				case <-recovered:
				case <-ctx.Done():
				}
			}
			return ptraceotlp.NewExportResponse(), status.Error(codes.Unavailable, "throttled")
		})
		d, load := startDeployment(t, "multi-tenant", address, shortRetries), harness.NewLoad(1)

		// Each round is released separately, so a tenant has as many concurrent sends as it can.
		var throttledRequests []ptrace.Traces
		for range 6 {
			for i := range throttledTenants {
				throttledRequests = append(throttledRequests, d.sendRequest(t, load.Request(1), "x-scope-orgid", fmt.Sprint("throttled-", i)))
			}
			harness.WaitUntil(t, "the round's release", func() bool { return d.sumMetric("runs") == len(throttledRequests) })
		}
		harness.WaitUntil(t, "a send of each throttled tenant", func() bool {
			mutex.Lock()
			defer mutex.Unlock()
			return len(attemptedTenants) == throttledTenants
		})

		// If each run waited for a delay of 3 s or a timeout of 10 s, all would take 30 s or more.
		start := time.Now()
		for range 10 {
			backend.WaitForSpans(harness.CountSpans(d.sendRequest(t, load.Request(1), "x-scope-orgid", "healthy")))
		}
		assert.Less(t, time.Since(start), 9*time.Second, "time to deliver 10 runs in sequence")

		close(recovered)
		backend.WaitForSpans(harness.CountSpans(throttledRequests...))
	})
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func TestRequestedDelayIsRespected(t *testing.T) {
	const (
		delay      = 3 * time.Second
		delayCount = 3
		// A send that started before the throttling response arrived can't be recalled.
		inFlightTime = time.Second
		// A queue has at most this many sends in flight.
		maxConcurrentSends = 4
	)
	runConcurrently(t, deploymentNames, func(t *testing.T, name string) {
		var startedDelays, earlySends atomic.Int64
		var delayStart time.Time
		backend, load := harness.StartBackend(t), harness.NewLoad(1)
		backend.Refuse(func(ptrace.Traces) error {
			if elapsed := time.Since(delayStart); elapsed < delay {
				if elapsed > inFlightTime {
					earlySends.Add(1)
				}
				return newThrottleError(t, delay-elapsed)
			}
			if startedDelays.Add(1) > delayCount {
				return nil
			}
			delayStart = time.Now()
			return newThrottleError(t, delay)
		})
		d := startDeployment(t, name, backend.Address, shortRetries)

		var requests []ptrace.Traces
		interval := time.Tick(100 * time.Millisecond)
		harness.WaitUntil(t, "the last delay to end", func() bool {
			<-interval
			requests = append(requests, d.sendRequest(t, newMixedRequest(load, 1)))
			return startedDelays.Load() > delayCount
		})
		backend.WaitForSpans(harness.CountSpans(requests...))
		t.Logf("%d requests, %d throttled sends, %d of them early", len(requests), backend.Refused(), earlySends.Load())
		maxEarlySends := maxConcurrentSends
		if name == "tail-sampling" { // It has two queues for one backend, and each learns of a delay separately.
			maxEarlySends *= delayCount
		}
		assert.LessOrEqual(t, int(earlySends.Load()), maxEarlySends, "sends during a requested delay")
		assert.LessOrEqual(t, backend.Refused(), delayCount*2*maxConcurrentSends, "throttled sends")
	})
}

func TestEveryTokenIsCountedAfterMemoryWasFull(t *testing.T) {
	const retryInterval = 3 * time.Second
	runConcurrently(t, deploymentNames, func(t *testing.T, name string) {
		backend, load := harness.StartBackend(t), harness.NewLoad(1)
		backend.Refuse(harness.Unavailable)
		d := startDeployment(t, name, backend.Address, "memory_limit_mib: 2",
			fmt.Sprintf("retry_on_failure: {initial_interval: %s, max_interval: %[1]s}", retryInterval))

		// The sender runs in the background, since a balancer retries instead of refusing.
		load.PromptBytes = 8 << 10
		var requests []ptrace.Traces
		var sender sync.WaitGroup
		senderContext, cancelSender := context.WithCancel(t.Context())
		sender.Go(func() {
			for interval := time.Tick(20 * time.Millisecond); ; <-interval {
				requests = append(requests, load.Request(5))
				if d.exportWithRetries(senderContext, requests[len(requests)-1]) != nil {
					return
				}
			}
		})
		harness.WaitUntil(t, "spans_refused to rise", func() bool { return d.sumMetric("spans_refused") > 0 })
		cancelSender()
		sender.Wait()

		// The backend recovers, and the sender resumes, early in the interval between two retries.
		time.Sleep(retryInterval)
		waitForFailedSends(t, backend, 1)
		time.Sleep(retryInterval / 6)
		backend.Refuse(nil)
		d.sendRequest(t, requests[len(requests)-1])
		for range 10 {
			requests = append(requests, d.sendRequest(t, load.Request(5)))
		}

		backend.WaitForSpans(harness.CountSpans(requests...))
		d.waitUntilDrained(t)
		assert.Zero(t, d.sumMetric("spans_unjudged"))
		assert.Equal(t, int(load.BilledTokens.Input), d.sumMetric("tokens_counted", "type=input"))
		assert.Equal(t, int(load.BilledTokens.Output), d.sumMetric("tokens_counted", "type=output"))
	})
}

func TestRejectedSpanIsTheOnlyLoss(t *testing.T) {
	runConcurrently(t, deploymentNames, func(t *testing.T, name string) {
		backend, load := harness.StartBackend(t), harness.NewLoad(1)
		run := load.Run()
		badKeys := harness.CountSpans(harness.Request(run.Children[0]))
		backend.Refuse(failRequestsWith(badKeys, codes.InvalidArgument))
		d := startDeployment(t, name, backend.Address)
		request := d.sendRequest(t, newMixedRequest(load, 200, run.Spans()...))
		expected := excludeSpans(harness.CountSpans(request), badKeys)
		backend.WaitForSpans(expected)
		d.waitUntilDrained(t)

		metrics := d.collector.Metrics()
		require.Equal(t, 1, metrics.SumValidator("spans_failed"))
		assert.Equal(t, expected, backend.Spans())
		assert.Greater(t, metrics.Sum("otelcol_exporter_send_failed_spans"), 1.0)
		assert.NotContains(t, metrics.Families, "otelcol_exporter_queue_capacity", "the alerts infer from its absence that the processor gets the errors")
		if name == "two-backends" {
			assert.Equal(t, harness.CountSpans(request), d.secondBackend.Spans())
		}
	})
}

// docs/deployment.md tells operators to look for this log message.
func TestPartialSuccessIsOnlyLogged(t *testing.T) {
	_, address := startBackendProxy(t, func(context.Context, ptraceotlp.ExportRequest, *harness.Backend) (ptraceotlp.ExportResponse, error) {
		response := ptraceotlp.NewExportResponse()
		response.PartialSuccess().SetRejectedSpans(2)
		return response, nil
	})
	d := startDeployment(t, "gateway", address)
	request := d.sendRequest(t, harness.NewLoad(1).Request(1))
	harness.WaitUntil(t, "spans_forwarded to count every span", func() bool { return d.sumMetric("spans_forwarded") == request.SpanCount() })

	assert.Regexp(t, `Partial success response.*"dropped_spans": 2`, d.collector.Log())
	metrics := d.collector.Metrics()
	assert.Zero(t, metrics.SumValidator("spans_failed"))
	assert.Zero(t, metrics.Sum("otelcol_exporter_send_failed_spans"))
	assert.Equal(t, request.SpanCount(), int(metrics.Sum("otelcol_exporter_sent_spans")))
}
