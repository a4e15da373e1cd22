package processor_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// newThrottleError returns an error with the message of exporterhelper.NewThrottleRetry.
// The end-to-end tests use a real exporter.
func newThrottleError(delay time.Duration) error {
	return fmt.Errorf("Throttle (%s), error: %w", delay, errDown)
}

// A delayChecker requests a delay whenever next fails, and counts the sends that ignore it.
type delayChecker struct {
	delay time.Duration
	next  downstream

	mu         sync.Mutex
	failedAt   time.Time
	earlyCount int
}

func (c *delayChecker) consume(ctx context.Context, batch ptrace.Traces) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A send at the time of the failure was already in progress.
	if elapsed := time.Since(c.failedAt); elapsed > 0 && elapsed < c.delay {
		c.earlyCount++
	}
	if c.next(ctx, batch) == nil {
		return nil
	}
	c.failedAt = time.Now()
	return newThrottleError(c.delay)
}

// limitRate is a token bucket in which a batch takes getCost tokens.
func limitRate(rate, burst float64, getCost func(ptrace.Traces) int) downstream {
	var mu sync.Mutex
	tokens := burst
	last := time.Now()
	return func(_ context.Context, batch ptrace.Traces) error {
		mu.Lock()
		defer mu.Unlock()
		tokens = min(burst, tokens+rate*time.Since(last).Seconds())
		last = time.Now()
		cost := float64(getCost(batch))
		if cost > tokens {
			return errDown
		}
		tokens -= cost
		return nil
	}
}

func TestARequestedDelayIsRespected(t *testing.T) {
	const runCount = 600
	for name, c := range map[string]struct {
		newBackend func() downstream
		// timeout is from the last request, and includes the decision wait of 10 s.
		timeout time.Duration
	}{
		// Each pause is followed by at least half a burst: 27 pauses for 6.6 MB, and 3 more to find the batch size.
		"a burst smaller than a batch": {func() downstream { return limitRate(500e3, 500e3, wireSize) }, 95 * time.Second},
		"one request in three seconds": {func() downstream { return limitRate(1.0/3, 1, func(ptrace.Traces) int { return 1 }) }, time.Minute},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, "")
			backend := &delayChecker{delay: 3 * time.Second, next: c.newBackend()}
			r.setDownstream(backend.consume)
			for i := range tracetest.Trace(runCount) {
				r.sendAll(largeRun(i + 1))
				if i%200 == 199 {
					advanceClock(5 * time.Second)
				}
			}
			advanceClock(c.timeout)
			assert.Equal(t, 4*runCount, r.sumMetric("spans_forwarded"))
			assert.Positive(t, r.sumMetric("send_retries"))
			assert.Zero(t, backend.earlyCount)
		})
	}
	runWithFakeClock(t, "one bad span delays the others only for its bisection, and is kept", func(t *testing.T) {
		r := startProcessor(t, "retry_on_failure: {max_elapsed_time: 1m}")
		backend := &delayChecker{delay: time.Second, next: failPoison(errDown)}
		r.setDownstream(backend.consume)
		r.send(append(runsOf(2, 100, 1), poison(tr))...)
		advanceClock(time.Minute)
		assert.Equal(t, 400, r.sumMetric("spans_forwarded"))
		for i := range tracetest.Trace(30) {
			r.sendAndWait(newHealthyRun(1000 + i)...)
		}
		assert.Equal(t, 1, r.sumMetric("held_spans"))
		assert.Zero(t, backend.earlyCount)
	})
	runWithFakeClock(t, "it delays neither another tenant nor a shutdown", func(t *testing.T) {
		r := startProcessor(t, "metadata_keys: [x-tenant]")
		r.setDownstream(failForStuck(always(newThrottleError(time.Hour))))
		require.NoError(t, r.consumeAs("stuck", largeRun(tr)))
		advanceClock(pastDecisionWait)
		require.NoError(t, r.consumeAs("fine", largeRun(tr2)))
		advanceClock(pastDecisionWait)
		assert.Equal(t, 4, r.sumMetric("spans_forwarded"))
		r.setDownstream(nil)
		r.stop()
		assert.Len(t, r.listSpanNames(), 8)
	})
}

// withRequestedDelay adds a requested delay to the errors of next.
func withRequestedDelay(delay time.Duration, next downstream) downstream {
	return (&delayChecker{delay: delay, next: next}).consume
}

func TestBadSpansThatAreThrottledLeaveTimeForOthers(t *testing.T) {
	runWithFakeClock(t, "four, with a delay of 30 s", func(t *testing.T) {
		r := startProcessor(t, "")
		r.setDownstream(withRequestedDelay(30*time.Second, failPoison(errDown)))
		const runCount = 600
		for i := range tracetest.Trace(runCount) {
			if i < 4 {
				r.send(poison(runCount + i + 1))
			}
			r.sendAll(largeRun(i + 1))
			advanceClock(time.Second)
		}
		assert.Greater(t, r.sumMetric("spans_forwarded"), 4*runCount*8/10)
		r.setDownstream(nil)
	})
}

func TestAnOutageCausesFewDuplicatesAfterThrottling(t *testing.T) {
	for name, outage := range map[string]func() downstream{
		"with a requested delay": func() downstream { return withRequestedDelay(5*time.Second, always(errDown)) },
		"without":                func() downstream { return always(errDown) },
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, "")
			r.setDownstream(tokenBucket(2, 4))
			var sends sendCounter
			for i := range tracetest.Trace(660) {
				if i == 60 {
					r.setDownstream(sends.wrap(outage()))
				}
				r.send(newHealthyRun(i + 1)...)
				advanceClock(time.Second)
			}
			_, most := sends.meanAndMax()
			// An outage alone causes 15. Isolated spans also get up to two tests, and each round one of them is a probe.
			assert.LessOrEqual(t, most, 20)
			r.setDownstream(nil)
		})
	}
}

func TestLargeSpansSurviveAByteLimitThatSmallOnesNearlyExhaust(t *testing.T) {
	skipIfShort(t)
	runWithFakeClock(t, "for two hours", func(t *testing.T) {
		r := startProcessor(t, "")
		r.setDownstream(limitRate(2400, 60e3, wireSize))
		for i := range tracetest.Trace(7200) {
			r.send((2*i+1).Other("small", "", 0, 9).Set("prompt", strings.Repeat("a", 2000)))
			if i%60 == 0 {
				r.send((2*i+2).Other("large", "", 0, 9).Set("prompt", strings.Repeat("a", 40_000)))
			}
			advanceClock(time.Second)
		}
		r.setDownstream(nil)
		advanceClock(5 * time.Minute)
		assert.Equal(t, 7200+120, r.sumMetric("spans_forwarded"))
	})
}

func TestARefusalDoesNotWaitForARequestedDelay(t *testing.T) {
	runWithFakeClock(t, "that a half-open probe gets", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 1")
		r.setDownstream(always(errDown))
		for i := range tracetest.Trace(400) {
			if i == 200 {
				r.setDownstream(withRequestedDelay(2*time.Minute, always(errDown)))
			}
			start := time.Now()
			err := r.consumeAs("", largeRun(i+1))
			if i >= 200 {
				require.Error(t, err)
				require.Zero(t, time.Since(start))
			}
			advanceClock(time.Second)
		}
		r.setDownstream(nil)
	})
}

func TestEveryTokenIsCountedIfTheBackendRecoversDuringAProbeThatTimesOut(t *testing.T) {
	runWithFakeClock(t, "after 5 s", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 8")
		var hasRecovered atomic.Bool
		r.setDownstream(func(ctx context.Context, _ ptrace.Traces) error {
			if hasRecovered.Load() {
				return nil
			}
			<-time.After(5 * time.Second)
			// Only a half-open probe has the context of the request.
			if getTenant(ctx) != "" {
				hasRecovered.Store(true)
			}
			return errDown
		})
		const runCount = 800
		deadline := time.Now().Add(time.Hour)
		for i := range tracetest.Trace(runCount) {
			for r.consumeAs("sender", largeRun(i+1)) != nil {
				require.True(t, time.Now().Before(deadline), "no half-open probe was made")
				advanceClock(time.Second)
			}
		}
		advanceClock(2 * pastDecisionWait)
		assert.EqualValues(t, runCount*healthyRunTokens.Input, r.sumMetric("tokens_counted", "type=input"))
	})
}

func TestABurstSmallerThanABatchKeepsUpWithoutARequestedDelay(t *testing.T) {
	runWithFakeClock(t, "400 kB/s to a backend of 500 kB/s", func(t *testing.T) {
		r := startProcessor(t, "")
		r.setDownstream(limitRate(500e3, 500e3, wireSize))
		// Each three seconds' runs are released together, in batches that exceed the burst.
		const runCount = 1100
		for i := range tracetest.Trace(runCount) {
			r.sendAll(largeRun(i + 1))
			if i%110 == 109 {
				advanceClock(3 * time.Second)
			}
		}
		advanceClock(30 * time.Second)
		assert.Equal(t, 4*runCount, r.sumMetric("spans_forwarded"))
	})
}

func TestEveryTokenIsCountedIfTheBackendRecoversWhileTheMemoryIsFull(t *testing.T) {
	for outage := 15 * time.Second; outage < 4*time.Minute; outage += 23 * time.Second {
		runWithFakeClock(t, outage.String(), func(t *testing.T) {
			r := startProcessor(t, "memory_limit_mib: 1")
			recoveryTime := time.Now().Add(outage)
			r.setDownstream(func(context.Context, ptrace.Traces) error {
				if time.Now().Before(recoveryTime) {
					return errDown
				}
				return nil
			})
			const runCount = 150
			for i := range tracetest.Trace(runCount) {
				for r.consumeAs("", largeRun(i+1)) != nil {
					advanceClock(7 * time.Second)
				}
			}
			advanceClock(pastDecisionWait)
			assert.Positive(t, r.sumMetric("spans_refused"))
			assert.Zero(t, r.sumMetric("spans_unjudged"))
			assert.EqualValues(t, runCount*healthyRunTokens.Input, r.sumMetric("tokens_counted", "type=input"))
		})
	}
}
