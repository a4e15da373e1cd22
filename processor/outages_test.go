package processor_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// tokenBucket takes some spans a second, and a burst at once.
func tokenBucket(rate, burst float64) downstream {
	return limitRate(rate, burst, ptrace.Traces.SpanCount)
}

// acceptOneIn accepts a random one of n sends.
func acceptOneIn(n int) downstream {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 1))
	return func(context.Context, ptrace.Traces) error {
		mu.Lock()
		defer mu.Unlock()
		if random.IntN(n) > 0 {
			return errDown
		}
		return nil
	}
}

// largeRun is a healthy run with a prompt of 10 kB that doesn't compress.
func largeRun(trace tracetest.Trace) ptrace.Traces {
	run := newHealthyRun(trace)
	run[0].Set("prompt", generateRandomText(rand.New(rand.NewPCG(uint64(trace), 1)), 10_000))
	return tracetest.Request(run...)
}

func TestAThrottledBackendLosesNothing(t *testing.T) {
	for name, backend := range map[string]func() downstream{
		"3 spans a minute":  func() downstream { return tokenBucket(0.05, 10) },
		"5 spans a second":  func() downstream { return tokenBucket(5, 50) },
		"20 spans a second": func() downstream { return tokenBucket(20, 50) },
		"one send in ten":   func() downstream { return acceptOneIn(10) },
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, "memory_limit_mib: 2")
			r.setDownstream(backend())
			for i := range tracetest.Trace(120) {
				r.sendAll(largeRun(i + 1))
			}
			advanceClock(4 * time.Hour)
			assert.Zero(t, r.sumMetric("spans_failed"))
			assert.Equal(t, 480, r.sumMetric("spans_forwarded"))
		})
	}
}

// New spans compete with the retries, and may get all that the backend has to give.
func TestAThrottledBackendThatTakesNewSpansLosesNothing(t *testing.T) {
	for _, c := range []struct{ takesEvery, newEvery time.Duration }{
		{20 * time.Second, 20 * time.Second},
		{5 * time.Minute, 3 * time.Minute},
		{5 * time.Minute, 5 * time.Minute},
		{20 * time.Minute, 13 * time.Second},
		{time.Hour, time.Hour},
	} {
		for _, yaml := range []string{"", "memory_limit_mib: 1"} {
			runWithFakeClock(t, fmt.Sprint("one in ", c.takesEvery, ", a new one in ", c.newEvery, " ", yaml), func(t *testing.T) {
				r := startProcessor(t, yaml)
				r.setDownstream(tokenBucket(1.001/c.takesEvery.Seconds(), 1))
				for i := range tracetest.Trace(30) {
					r.sendAll(largeRun(i + 1))
				}
				accepted := 120
				for i := range tracetest.Trace(max(2*time.Hour, 12*c.takesEvery) / c.newEvery) {
					if r.consumeAs("", tracetest.Request((1000+i).Other("new", "", 0, 9))) == nil {
						accepted++
					}
					advanceClock(c.newEvery)
				}
				r.setDownstream(nil)
				advanceClock(5 * time.Minute)
				assert.Zero(t, r.sumMetric("spans_failed"))
				assert.Equal(t, accepted, r.sumMetric("spans_forwarded"))
			})
		}
	}
}

func TestAnIntermittentBackendLosesNothing(t *testing.T) {
	for _, gap := range []time.Duration{time.Minute, 20 * time.Minute, 2 * time.Hour} {
		runWithFakeClock(t, fmt.Sprint("one span is accepted in ", gap), func(t *testing.T) {
			r := startProcessor(t, "memory_limit_mib: 1")
			var allowed atomic.Bool
			r.setDownstream(func(_ context.Context, batch ptrace.Traces) error {
				if batch.SpanCount() == 1 && allowed.Swap(false) {
					return nil
				}
				return errDown
			})
			for i := range tracetest.Trace(30) {
				r.sendAll(largeRun(i + 1))
			}
			for range 7 {
				allowed.Store(true)
				advanceClock(gap)
			}
			r.setDownstream(nil)
			advanceClock(5 * time.Minute)
			assert.Zero(t, r.sumMetric("spans_failed"))
			assert.Equal(t, 120, r.sumMetric("spans_forwarded"))
		})
	}
}

func TestSpansThatAlwaysFailAreDroppedAmidOtherFailures(t *testing.T) {
	for name, c := range map[string]struct{ poisoned, failOneIn int }{
		"most new spans are like them":  {12, math.MaxInt},
		"other sends fail now and then": {1, 20},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, "retry_on_failure: {max_elapsed_time: 4m}")
			byChance := acceptOneIn(c.failOneIn)
			r.setDownstream(func(ctx context.Context, batch ptrace.Traces) error {
				// The sends that acceptOneIn would accept are the ones that fail here.
				if byChance(ctx, batch) == nil {
					return errDown
				}
				return failPoison(errDown)(ctx, batch)
			})
			const requests = 60
			for i := range tracetest.Trace(requests) {
				spans := newHealthyRun(100 * (i + 1))
				for j := range tracetest.Trace(c.poisoned) {
					spans = append(spans, poison(100*(i+1)+j+1))
				}
				r.send(spans...)
				advanceClock(15 * time.Second)
			}
			assert.Positive(t, r.sumMetric("spans_failed"))
			r.setDownstream(failPoison(errDown))
			advanceClock(5 * time.Minute)
			assert.Len(t, r.listSpanNames(), 4*requests)
		})
	}
}

func TestAFullMemory(t *testing.T) {
	// fill sends ten requests a second for a minute, which is more than fits.
	fill := func(r *testProcessor, request func(tracetest.Trace) ptrace.Traces) {
		for i := range tracetest.Trace(600) {
			_ = r.consumeAs("", request(i+1))
			advanceClock(100 * time.Millisecond)
		}
		require.Positive(r, r.sumMetric("spans_refused"))
	}
	for _, yaml := range []string{"memory_limit_mib: 2", "memory_limit_mib: 2, metadata_keys: [x-tenant]"} {
		for _, gap := range []time.Duration{5 * time.Second, time.Minute} {
			runWithFakeClock(t, fmt.Sprint("of spans that always fail blocks no others: ", yaml, ", every ", gap), func(t *testing.T) {
				r := startProcessor(t, yaml)
				r.setDownstream(failPoison(errDown))
				fill(r, func(trace tracetest.Trace) ptrace.Traces {
					return tracetest.Request(poison(trace).Set("prompt", generateRandomText(rand.New(rand.NewPCG(uint64(trace), 2)), 10_000)))
				})
				accepted, unjudged := 0, 0
				for i := range tracetest.Trace(60) {
					if r.consumeAs("", largeRun(1000+i)) == nil {
						accepted++
					} else {
						assert.Less(t, time.Duration(i)*gap, 2*time.Minute, "a refusal")
					}
					if i == 40 {
						unjudged = r.sumMetric("spans_unjudged")
					}
					advanceClock(gap)
				}
				advanceClock(pastDecisionWait)
				assert.Len(t, r.listSpanNames(), 4*accepted)
				assert.Equal(t, unjudged, r.sumMetric("spans_unjudged"), "runs are judged again")
				r.assertSpanBalance()
			})
		}
	}
	runWithFakeClock(t, "in an outage forwards few requests, and none unjudged at its end", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 2")
		var sends sendCounter
		r.setDownstream(sends.wrap(always(errDown)))
		fill(r, largeRun)
		for range 540 {
			require.ErrorContains(t, r.consumeAs("", largeRun(1000)), "memory_limit_mib")
			advanceClock(time.Second)
		}
		_, most := sends.meanAndMax()
		assert.LessOrEqual(t, most, 15)

		r.setDownstream(nil)
		for r.consumeAs("", largeRun(1000)) != nil {
			advanceClock(time.Second)
		}
		advanceClock(pastDecisionWait)
		assert.Zero(t, r.sumMetric("spans_unjudged")+r.sumMetric("spans_failed")+r.sumMetric("held_spans"))
	})
}
