package processor_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

var errRejected = consumererror.NewPermanent(errors.New("400 Bad Request"))

// sendCounter counts how often each span has been sent.
type sendCounter struct {
	mu     sync.Mutex
	counts map[string]int
}

func idOf(span ptrace.Span) string { return span.TraceID().String() + span.SpanID().String() }

// wrap counts a batch's spans, and then lets next decide.
func (o *sendCounter) wrap(next downstream) downstream {
	return func(ctx context.Context, batch ptrace.Traces) error {
		o.mu.Lock()
		if o.counts == nil {
			o.counts = map[string]int{}
		}
		for span := range corpus.Spans(batch) {
			o.counts[idOf(span)]++
		}
		o.mu.Unlock()
		return next(ctx, batch)
	}
}

func (o *sendCounter) meanAndMax() (mean float64, most int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	sum := 0
	for _, n := range o.counts {
		sum += n
		most = max(most, n)
	}
	return float64(sum) / float64(len(o.counts)), most
}

func poison(trace tracetest.Trace) tracetest.Span {
	return trace.Other("poison", "", 0, 9).WithService("culprit")
}

func isPoison(span ptrace.Span) bool { return span.SpanID() == tracetest.SpanID("poison") }

// failPoison fails every batch that holds a poisoned span.
func failPoison(err error) downstream {
	return func(_ context.Context, batch ptrace.Traces) error {
		for span := range corpus.Spans(batch) {
			if isPoison(span) {
				return err
			}
		}
		return nil
	}
}

func always(err error) downstream { return func(context.Context, ptrace.Traces) error { return err } }

// runsOf returns healthy runs with the trace ids from first on, spread over some services.
func runsOf(first tracetest.Trace, runs, services int) (spans []tracetest.Span) {
	for i := range runs {
		for _, span := range newHealthyRun(first + tracetest.Trace(i)) {
			spans = append(spans, span.WithService(fmt.Sprint("service", i%services)))
		}
	}
	return spans
}

func TestPermanentErrors(t *testing.T) {
	runWithFakeClock(t, "lose only the bad span, right after the start", func(t *testing.T) {
		r := startProcessor(t, "")
		r.setDownstream(failPoison(errRejected))
		r.sendAndWait(append(runsOf(2, 500, 100), poison(tr))...)
		assert.Len(t, r.listSpanNames(), 2000)
		assert.Equal(t, 1, r.sumMetric("spans_failed"))
		assert.Equal(t, 1, r.logs.FilterField(zap.String("service", "culprit")).FilterField(zap.Stringer("trace_id", tr.ID())).Len())
		assert.Less(t, len(r.output()), 30, "the others still leave in batches")
		r.assertSpanBalance()
	})
	runWithFakeClock(t, "spare one healthy run among many bad spans", func(t *testing.T) {
		r := startProcessor(t, "")
		r.setDownstream(failPoison(errRejected))
		for round := range tracetest.Trace(3) {
			var spans []tracetest.Span
			for i := range tracetest.Trace(1000) {
				spans = append(spans, poison(10+1000*round+i))
			}
			r.sendAndWait(spans...)
		}
		r.sendAndWait(append(newHealthyRun(tr), poison(tr2))...)
		assert.Len(t, r.listSpanNames(), 4)
	})
	for _, poisonCount := range []int{20, 1000} {
		runWithFakeClock(t, fmt.Sprint("spare a run of the same service after ", poisonCount, " bad spans"), func(t *testing.T) {
			r := startProcessor(t, "")
			r.setDownstream(failPoison(errRejected))
			var spans []tracetest.Span
			for i := range tracetest.Trace(poisonCount) {
				spans = append(spans, poison(10+i).WithService("shop"))
			}
			r.sendAndWait(spans...)
			r.sendAndWait(append(newHealthyRun(tr), poison(tr2).WithService("shop"))...)
			assert.Len(t, r.listSpanNames(), 4)
		})
	}
	runWithFakeClock(t, "for everything cost few further sends, with batches of two spans", func(t *testing.T) {
		r := startProcessor(t, "")
		var sends sendCounter
		r.setDownstream(sends.wrap(always(errRejected)))
		for i := range tracetest.Trace(100) {
			r.sendAndWait(poison(2*i+1), poison(2*i+2).WithService("shop"))
		}
		mean, _ := sends.meanAndMax()
		assert.LessOrEqual(t, mean, 1.2)
	})
	for _, runs := range []int{1, 3, 50} {
		runWithFakeClock(t, fmt.Sprint("for everything cost few further sends, with batches of ", runs, " runs"), func(t *testing.T) {
			r := startProcessor(t, "")
			var sends sendCounter
			r.setDownstream(sends.wrap(always(errRejected)))
			for batch := range 100 {
				r.sendAndWait(runsOf(tracetest.Trace(1+batch*runs), runs, 10)...)
			}
			mean, _ := sends.meanAndMax()
			assert.LessOrEqual(t, mean, 1.2)
			assert.Equal(t, 400*runs, r.sumMetric("spans_failed"))

			r.setDownstream(failPoison(errRejected))
			r.sendAndWait(append(runsOf(1e6, 5, 1), poison(2e6))...)
			assert.Len(t, r.listSpanNames(), 20, "the search begins again")
		})
	}
}

func TestPersistentRetryableErrors(t *testing.T) {
	runWithFakeClock(t, "delay no other trace, and are dropped after an hour", func(t *testing.T) {
		disk := newFakeStorage()
		r := startProcessor(t, storageConfig, disk)
		r.setDownstream(failPoison(errDown))
		for i := range tracetest.Trace(4) {
			r.send(append(runsOf(100*(i+1), 20, 1), poison(i+1).WithService("service0"))...)
			advanceClock(200 * time.Millisecond)
		}
		advanceClock(12 * time.Second)
		assert.Len(t, r.listSpanNames(), 320)

		restarted := startProcessor(t, storageConfig, disk.snapshot())
		restarted.setDownstream(failPoison(errDown))
		restarted.send(newHealthyRun(1000)...)
		advanceClock(12 * time.Second)
		assert.Len(t, restarted.listSpanNames(), 4)

		for i := range tracetest.Trace(118) {
			r.sendAndWait(newHealthyRun(2000 + i)...)
			if i == 110 {
				assert.Equal(t, 4, r.sumMetric("held_spans"))
			}
		}
		advanceClock(2 * time.Minute)
		assert.Equal(t, 4, r.sumMetric("spans_failed"))
		assert.Positive(t, r.logs.FilterMessageSnippet("Discarding spans that keep failing").FilterField(zap.String("service", "service0")).Len())
		assert.Empty(t, disk.listKeys("request"))
		r.assertSpanBalance()
	})
	runWithFakeClock(t, "for a batch that is too large have it split", func(t *testing.T) {
		r := startProcessor(t, "")
		r.setDownstream(func(_ context.Context, batch ptrace.Traces) error {
			if batch.SpanCount() > 3 {
				return errors.New("element size too large")
			}
			return nil
		})
		r.send(runsOf(1, 100, 1)...)
		advanceClock(12 * time.Second)
		assert.Len(t, r.listSpanNames(), 400)
	})
	runWithFakeClock(t, "can't fill the memory", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 2")
		r.setDownstream(failPoison(errDown))
		prompt := generateRandomText(rand.New(rand.NewPCG(1, 1)), 10_000)
		for i := range tracetest.Trace(600) {
			r.send(append(newHealthyRun(2*i+1), poison(2*i+2).Set("prompt", prompt))...)
			advanceClock(time.Second)
		}
		advanceClock(pastDecisionWait)
		assert.Len(t, r.listSpanNames(), 2400)
		assert.Zero(t, r.sumMetric("spans_unjudged"))
	})
	runWithFakeClock(t, "are final if retries are off", func(t *testing.T) {
		r := startProcessor(t, "retry_on_failure: {enabled: false}")
		r.setDownstream(failPoison(errDown))
		r.sendAndWait(append(newHealthyRun(tr), poison(tr2))...)
		assert.Len(t, r.listSpanNames(), 4)
		assert.Equal(t, 1, r.sumMetric("spans_failed"))
	})
}

func TestOutages(t *testing.T) {
	runWithFakeClock(t, "count as a stall, unlike an isolated span", func(t *testing.T) {
		r := startProcessor(t, "")
		r.setDownstream(failPoison(errDown))
		r.send(append(newHealthyRun(tr), poison(tr2))...)
		advanceClock(10 * time.Minute)
		assert.Equal(t, 1, r.sumMetric("held_spans"))
		assert.Zero(t, r.sumMetric("stalled_tenants"))
		r.setDownstream(always(errDown))
		r.sendAndWait(newHealthyRun(tr3)...)
		for range 40 {
			assert.Equal(t, 1, r.sumMetric("stalled_tenants"))
			advanceClock(15 * time.Second)
		}
		r.setDownstream(nil)
	})
	for name, runs := range map[string]int{"one run": 1, "steady traffic": 600} {
		runWithFakeClock(t, "give another exporter few copies of "+name, func(t *testing.T) {
			r := startProcessor(t, "")
			var sends sendCounter
			r.setDownstream(sends.wrap(always(errDown)))
			for i := range tracetest.Trace(610) {
				if int(i) < runs {
					r.send(newHealthyRun(i + 1)...)
				}
				advanceClock(time.Second)
			}
			_, most := sends.meanAndMax()
			assert.LessOrEqual(t, most, 15)

			r.setDownstream(nil)
			r.send(newHealthyRun(1000)...)
			advanceClock(10*time.Second + 200*time.Millisecond)
			assert.Len(t, r.listSpanNames(), 4*runs+4, "what waits is tried at once")
		})
	}
	runWithFakeClock(t, "of any length lose nothing", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(newHealthyRun(tr)...)
		r.setDownstream(always(errDown))
		for i := range tracetest.Trace(5) {
			r.send(newHealthyRun(i + 2)...)
			advanceClock(time.Hour)
		}
		r.setDownstream(nil)
		advanceClock(time.Minute)
		assert.Len(t, r.listSpanNames(), 24)
	})
	runWithFakeClock(t, "are cut short by a shutdown", func(t *testing.T) {
		r := startProcessor(t, "")
		r.setDownstream(always(errDown))
		r.send(newHealthyRun(tr)...)
		advanceClock(2 * time.Minute)
		r.setDownstream(nil)
		r.stop()
		assert.Len(t, r.listSpanNames(), 4)
	})
	runWithFakeClock(t, "of a queue with few slots leave batches whole, and lose nothing", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 8")
		var mu sync.Mutex
		var free time.Time
		r.setDownstream(func(context.Context, ptrace.Traces) error {
			mu.Lock()
			defer mu.Unlock()
			if time.Now().Before(free) {
				return errors.New("sending queue is full")
			}
			free = time.Now().Add(3 * time.Second)
			return nil
		})
		r.send(runsOf(1, 2000, 1)...)
		advanceClock(30 * time.Minute)
		assert.Len(t, r.listSpanNames(), 8000)
		assert.Less(t, len(r.output()), 200)
	})
}

// copyMatchingSpans returns the spans of a batch that match.
func copyMatchingSpans(batch ptrace.Traces, matches func(ptrace.Span) bool) ptrace.Traces {
	part := ptrace.NewTraces()
	batch.CopyTo(part)
	for _, resource := range part.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			scope.Spans().RemoveIf(func(span ptrace.Span) bool { return !matches(span) })
		}
	}
	return part
}

func TestJoinedErrors(t *testing.T) {
	runWithFakeClock(t, "are retried if any branch is retryable", func(t *testing.T) {
		r := startProcessor(t, "")
		r.setDownstream(always(fmt.Errorf("fan-out: %w", errors.Join(errRejected, errDown))))
		r.sendAndWait(newHealthyRun(tr)...)
		assert.Zero(t, r.sumMetric("spans_failed"))
		r.setDownstream(nil)
		advanceClock(time.Minute)
		assert.Len(t, r.listSpanNames(), 4)
	})
	runWithFakeClock(t, "refuse spans that pass at once with an error that senders retry", func(t *testing.T) {
		r := startProcessor(t, "hold: gen_ai")
		r.setDownstream(always(errors.Join(errRejected, errDown)))
		err := r.consumeAs("", tracetest.Request(append(newHealthyRun(tr), poison(tr2))...))
		require.Error(t, err)
		assert.False(t, consumererror.IsPermanent(err))
	})
	runWithFakeClock(t, "with a part have only that retried", func(t *testing.T) {
		r := startProcessor(t, "")
		var failed atomic.Bool
		r.setDownstream(func(_ context.Context, batch ptrace.Traces) error {
			if failed.Swap(true) {
				return nil
			}
			return consumererror.NewTraces(errDown, copyMatchingSpans(batch, func(span ptrace.Span) bool { return span.SpanID() == tracetest.SpanID("chat2") }))
		})
		r.sendAndWait(newHealthyRun(tr)...)
		assert.Equal(t, []string{"chat2"}, r.listSpanNames())
		assert.EqualValues(t, 200, r.getAttribute("chat2", "usage.input_tokens"))
		assert.Equal(t, 4, r.sumMetric("spans_forwarded"))
	})
}

func TestStalledTenantsLeaveMemoryForOthers(t *testing.T) {
	const limit = 32 << 20
	prompt := generateRandomText(rand.New(rand.NewPCG(1, 1)), 50_000)
	for name, test := range map[string]struct {
		tenants, requests, prompt int
		fail                      downstream
	}{
		"20 throttled after a burst": {20, 60, 50_000, always(errDown)},
		"20 that hang":               {20, 60, 50_000, hang},
		"1,000 with almost nothing":  {1000, 1, 10, always(errDown)},
		"1,000 that hang":            {1000, 1, 10, hang},
		"2,000 with more":            {2000, 1, 25_000, always(errDown)},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, "memory_limit_mib: 32, metadata_keys: [x-tenant]")
			r.setDownstream(func(ctx context.Context, batch ptrace.Traces) error {
				if getTenant(ctx) != "fine" {
					return test.fail(ctx, batch)
				}
				return nil
			})
			for i := range test.tenants * test.requests {
				// These tenants are expected to be refused.
				_ = r.consumeAs(fmt.Sprint(i%test.tenants), newUnfinishedRequest(i, prompt[:test.prompt]))
				if i%100 == 99 {
					advanceClock(time.Duration(i/1000) * 10 * time.Second)
					require.LessOrEqual(t, r.sumMetric("held_bytes"), limit)
				}
			}
			advanceClock(time.Minute)
			for i := range tracetest.Trace(100) {
				run := newHealthyRun(i + 1)
				run[0].Set("prompt", prompt)
				require.NoError(t, r.consumeAs("fine", tracetest.Request(run...)))
				advanceClock(time.Second)
				require.LessOrEqual(t, r.sumMetric("held_bytes"), limit)
			}
			advanceClock(pastDecisionWait)
			assert.Len(t, r.listSpanNames(), 400)
			r.assertSpanBalance()
		})
	}
}

func TestBillIsExactAfterACrashAtAnyPoint(t *testing.T) {
	// crashAtEachPoint runs a scenario, and calls check with what is delivered in all if
	// the process dies at any of its writes to storage or its deliveries.
	crashAtEachPoint := func(t *testing.T, fail downstream, scenario func(*testProcessor), check func([]ptrace.Traces)) {
		type moment struct {
			disk   *fakeStorage
			output []ptrace.Traces
		}
		var mu sync.Mutex
		var moments []moment
		var delivered []ptrace.Traces
		disk := newFakeStorage()
		recordSnapshot := func() {
			mu.Lock()
			defer mu.Unlock()
			moments = append(moments, moment{disk.snapshot(), delivered})
		}
		disk.After = recordSnapshot
		r := startProcessor(t, storageConfig, disk)
		r.setDownstream(func(ctx context.Context, batch ptrace.Traces) error {
			err := fail(ctx, batch)
			if err == nil {
				mu.Lock()
				delivered = append(slices.Clip(delivered), copyMatchingSpans(batch, func(ptrace.Span) bool { return true }))
				mu.Unlock()
				recordSnapshot()
			}
			return err
		})
		scenario(r)
		r.stop()
		for _, m := range moments {
			after := startProcessor(t, storageConfig, m.disk)
			advanceClock(time.Minute)
			after.stop()
			check(slices.Concat(m.output, after.output()))
		}
	}
	runWithFakeClock(t, "an agent is retried while its late calls leave", func(t *testing.T) {
		checked := 0
		crashAtEachPoint(t, failPoison(errDown), func(r *testProcessor) {
			r.sendAndWait(tr.Agent("poison", "", 0, 100).Usage(200, 20))
			r.sendAndWait(tr.Chat("chat1", "poison", 1, 9).Usage(100, 10), tr.Chat("chat2", "poison", 11, 19).Usage(100, 10))
		}, func(output []ptrace.Traces) {
			if len(corpus.TraceIDs(output...)) > 0 {
				checked++
				assert.Equal(t, corpus.Tokens{Input: 200, Output: 20}, corpus.Read(output, nil).Tokens)
			}
		})
		assert.Greater(t, checked, 3)
	})
	forEachSeed(t, 20, func(t *testing.T, random *rand.Rand) {
		run := tracetest.Generate(random, tr, false)
		var mu sync.Mutex
		backend := rand.New(rand.NewPCG(random.Uint64(), 1))
		crashAtEachPoint(t, func(context.Context, ptrace.Traces) error {
			mu.Lock()
			defer mu.Unlock()
			return []error{nil, errDown, errDown}[backend.IntN(3)]
		}, func(r *testProcessor) {
			for rest := run.Spans; len(rest) > 0; {
				size := 1 + random.IntN(len(rest))
				r.sendAndWait(rest[:size]...)
				rest = rest[size:]
			}
		}, func(output []ptrace.Traces) {
			// Each copy of a span has the same figure, and all spans together have the bill.
			counted := map[string]int64{}
			for span := range corpus.Spans(output...) {
				tokens := corpus.Value(span.Attributes(), "usage.input_tokens").Int()
				if earlier, repeated := counted[idOf(span)]; repeated {
					assert.Equal(t, earlier, tokens)
				}
				counted[idOf(span)] = tokens
			}
			if len(counted) == len(run.Spans) {
				assert.Equal(t, getBilledTokens(run), corpus.Read(output, nil).Tokens)
			}
		})
	})
}

// An unreliableConsumer fails by content, by time, permanently and partially.
type unreliableConsumer struct {
	mu     sync.Mutex
	random *rand.Rand
	down   bool
	// maxSpans is the largest batch that it takes, and reportsFailedSpans has it name the spans that fail.
	maxSpans           int
	reportsFailedSpans bool
	acceptCounts       map[string]int
}

func getInjectedError(span ptrace.Span) error {
	bad, _ := span.Attributes().Get("bad")
	return map[string]error{"for good": errRejected, "for now": errDown}[bad.Str()]
}

func (c *unreliableConsumer) consume(_ context.Context, batch ptrace.Traces) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer batch.MoveTo(ptrace.NewTraces())
	if c.down || c.random.IntN(20) == 0 || batch.SpanCount() > c.maxSpans {
		return errDown
	}
	var errs []error
	for _, kind := range []error{errRejected, errDown} {
		if part := copyMatchingSpans(batch, func(span ptrace.Span) bool {
			return errors.Is(getInjectedError(span), kind) && errors.Is(kind, getInjectedError(span))
		}); part.SpanCount() > 0 {
			if c.reportsFailedSpans {
				kind = consumererror.NewTraces(kind, part)
			}
			errs = append(errs, kind)
		}
	}
	for span := range corpus.Spans(batch) {
		if getInjectedError(span) == nil && (c.reportsFailedSpans || errs == nil) {
			c.acceptCounts[idOf(span)]++
		}
	}
	return errors.Join(errs...)
}

func TestEverySpanThatWouldBeAcceptedAloneArrives(t *testing.T) {
	forEachSeed(t, 40, func(t *testing.T, random *rand.Rand) {
		disk := newFakeStorage()
		r := startProcessor(t, []string{"", storageConfig}[random.IntN(2)], disk)
		c := &unreliableConsumer{
			random: rand.New(rand.NewPCG(random.Uint64(), 1)), maxSpans: 1 + random.IntN(300), reportsFailedSpans: random.IntN(3) == 0, acceptCounts: map[string]int{},
		}
		r.setDownstream(c.consume)
		good, bad, badOneIn := map[string]int{}, 0, 3+random.IntN(60)
		for round := range tracetest.Trace(20) {
			c.mu.Lock()
			c.down = round < 19 && random.IntN(4) == 0
			c.mu.Unlock()
			var spans []tracetest.Span
			for i := range tracetest.Trace(1 + random.IntN(5)) {
				spans = append(spans, tracetest.Generate(random, 1+10*round+i, false).Spans...)
			}
			for _, span := range spans {
				span.Set("bad", "")
				if random.IntN(badOneIn) == 0 {
					span.Set("bad", []string{"for good", "for now"}[random.IntN(2)])
					bad++
				} else {
					good[idOf(span.Span)] = 1
				}
			}
			r.send(spans...)
			advanceClock(time.Duration(random.ExpFloat64() * float64(time.Minute)))
			r.assertSpanBalance()
		}
		for i := range tracetest.Trace(20) {
			span := (1000+i).Other("later", "", 0, 9).Set("bad", "")
			good[idOf(span.Span)] = 1
			r.send(span)
			advanceClock(10 * time.Minute)
		}
		synctest.Wait()
		assert.Equal(t, good, c.acceptCounts, "each arrives once")
		assert.Equal(t, len(good), r.sumMetric("spans_forwarded"))
		assert.Equal(t, bad, r.sumMetric("spans_failed"))
		assert.Empty(t, disk.listKeys("request"))
		advanceClock(pastRunTimeout)
		assert.Zero(t, r.sumMetric("held_spans")+r.sumMetric("held_bytes"))
	})
}
