package processor_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

var seedFactor = flag.Uint64("seedfactor", 1, "multiplies the number of seeds of each property test")

// forEachSeed runs test with seedCount seeds, or with a fifth of them under -short.
func forEachSeed(t *testing.T, seedCount uint64, test func(*testing.T, *rand.Rand)) {
	runSeeds(t, selectSize(seedCount, (seedCount+4)/5)**seedFactor, test)
}

// runSeeds runs test on a fake clock with each seed below seedCount.
func runSeeds(t *testing.T, seedCount uint64, test func(*testing.T, *rand.Rand)) {
	for seed := range seedCount {
		runWithFakeClock(t, fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 7))) })
	}
}

// shuffleIntoRequests shuffles spans into requests of random sizes.
func shuffleIntoRequests(random *rand.Rand, spans []tracetest.Span) (requests []ptrace.Traces) {
	spans = slices.Clone(spans)
	random.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
	for len(spans) > 0 {
		size := 1 + random.IntN(min(len(spans), 8))
		requests, spans = append(requests, tracetest.Request(spans[:size]...)), spans[size:]
	}
	return requests
}

func getBilledTokens(run tracetest.Run) corpus.Tokens {
	return corpus.Tokens{Input: run.Input, Output: run.Output}
}

func assertExpectedFindings(t *testing.T, run tracetest.Run, r *testProcessor) {
	findings := slices.DeleteFunc(r.listFindings(), func(finding string) bool {
		return strings.HasPrefix(finding, "warning duplicate_model_call") || (run.Detached && strings.HasPrefix(finding, "warning detached_model_call"))
	})
	assert.Len(t, findings, run.ViolationCount)
	for _, finding := range findings {
		assert.Contains(t, finding, "violation tool_outlives_agent")
	}
}

func TestGeneratedRunsCountBilledTokens(t *testing.T) {
	forEachSeed(t, 300, func(t *testing.T, random *rand.Rand) {
		run := tracetest.Generate(random, tr, random.IntN(3) == 0)
		r := startProcessor(t, "repair: [usage]")
		r.sendAndWait(run.Spans...)
		assert.Equal(t, getBilledTokens(run), r.result().Tokens)
		assertExpectedFindings(t, run, r)
		input, _ := sumUsageAttributes(r.output(), "input_tokens")
		assert.Equal(t, run.Input, input)
	})
}

func TestOverlappingRunsCountBilledTokens(t *testing.T) {
	forEachSeed(t, 6, func(t *testing.T, random *rand.Rand) {
		traffic := tracetest.GenerateBusy(random, 300)
		r := startProcessor(t, "")
		r.sendAll(shuffleIntoRequests(random, traffic.Spans)...)
		advanceClock(pastDecisionWait)
		assert.Equal(t, getBilledTokens(traffic), r.result().Tokens)
		assertExpectedFindings(t, traffic, r)
	})
}

func TestOrderAndSplitWithinTheWaitChangeNothing(t *testing.T) {
	forEachSeed(t, 150, func(t *testing.T, random *rand.Rand) {
		run := tracetest.Generate(random, tr, random.IntN(2) == 0)
		whole, scattered := startProcessor(t, "profile: strict"), startProcessor(t, "profile: strict")
		whole.send(run.Spans...)
		withCopies := append(slices.Clone(run.Spans), run.Spans[:random.IntN(len(run.Spans))]...)
		for _, request := range shuffleIntoRequests(random, withCopies) {
			scattered.sendAll(request)
			advanceClock(time.Duration(random.IntN(2000)) * time.Millisecond)
		}
		advanceClock(pastDecisionWait)
		output := scattered.output()
		assert.Equal(t, encodeSpans(t, whole.output()...), encodeSpans(t, output...))
		assert.Equal(t, len(withCopies)-len(run.Spans), scattered.sumMetric("spans_discarded"))

		for _, batch := range output {
			action.Strip(batch)
		}
		assert.Equal(t, encodeSpans(t, tracetest.Request(run.Spans...)), encodeSpans(t, output...), "each span is forwarded once, unchanged except for the validator's attributes")
	})
}

func TestCompressedSpansAreForwardedUnchanged(t *testing.T) {
	forEachSeed(t, 3, func(t *testing.T, random *rand.Rand) {
		r := startProcessor(t, "memory_limit_mib: 4")
		var spans []tracetest.Span
		for trace := range tracetest.Trace(60) {
			for _, span := range tracetest.Generate(random, trace+1, false).Spans {
				spans = append(spans, span.Set("prompt", strings.Repeat(generateRandomText(random, 1+random.IntN(200)), 1<<random.IntN(11))))
			}
		}
		r.sendAll(shuffleIntoRequests(random, spans)...)
		advanceClock(pastDecisionWait)
		output := r.output()
		for _, batch := range output {
			action.Strip(batch)
		}
		assert.True(t, slices.Equal(encodeSpans(t, tracetest.Request(spans...)), encodeSpans(t, output...)))
	})
}

// Spans are exported as they end, and any export may miss its trace's release.
func TestLateSpansGiveTheSameTokensAndFindings(t *testing.T) {
	forEachSeed(t, 300, func(t *testing.T, random *rand.Rand) {
		run := tracetest.Generate(random, tr, random.IntN(2) == 0)
		r := startProcessor(t, "")
		for rest := run.Spans; len(rest) > 0; {
			size := 1 + random.IntN(len(rest))
			r.sendAndWait(rest[:size]...)
			rest = rest[size:]
		}
		assert.Equal(t, getBilledTokens(run), r.result().Tokens)
		assertExpectedFindings(t, run, r)
	})
}

// Each service exports in its own order, and any of them may lag.
func TestLaggingServicesGiveTheSameTokens(t *testing.T) {
	forEachSeed(t, 200, func(t *testing.T, random *rand.Rand) {
		run := tracetest.Generate(random, tr, false)
		r := startProcessor(t, "")
		for rest := slices.Clone(run.Spans); len(rest) > 0; {
			service := rest[random.IntN(len(rest))].Service()
			var export []tracetest.Span
			size := 1 + random.IntN(12)
			rest = slices.DeleteFunc(rest, func(s tracetest.Span) bool {
				taken := s.Service() == service && len(export) < size
				if taken {
					export = append(export, s)
				}
				return taken
			})
			r.sendAndWait(export...)
		}
		assert.Equal(t, getBilledTokens(run), r.result().Tokens)
		assertExpectedFindings(t, run, r)
	})
}

func TestSimulationAccountsForEverySpan(t *testing.T) {
	settings := []string{"action: annotate", "action: drop", "action: quarantine, scope: trace", "hold: gen_ai", "storage: store"}
	// Under -short, each setting still has one seed.
	runSeeds(t, uint64(len(settings))*selectSize[uint64](2, 1), func(t *testing.T, random *rand.Rand) {
		setting := settings[0]
		settings = append(settings[1:], setting)
		r := startProcessor(t, "memory_limit_mib: 1, decision_wait: 3s, max_trace_age: 10s, metadata_keys: [x-tenant], "+setting, newFakeStorage())
		var mu sync.Mutex
		backend, outage := rand.New(rand.NewPCG(random.Uint64(), 1)), false
		r.setDownstream(func(_ context.Context, batch ptrace.Traces) error {
			mu.Lock()
			defer mu.Unlock()
			switch roll := backend.IntN(40); {
			case outage || roll < 8:
				batch.ResourceSpans().RemoveIf(func(ptrace.ResourceSpans) bool { return true })
				return errors.New("busy")
			case roll == 8:
				return consumererror.NewPermanent(errors.New("rejected"))
			}
			return nil
		})
		accepted := 0
		for round := range 40 {
			mu.Lock()
			outage = round/10 == 2
			mu.Unlock()
			var spans []tracetest.Span
			for i := range 4 {
				spans = append(spans, tracetest.Generate(random, tracetest.Trace(1+round*3+i), i == 0).Spans...)
			}
			for _, span := range spans {
				span.Set("prompt", generateRandomText(random, random.IntN(4000)))
			}
			tenant := fmt.Sprint("tenant", random.IntN(3))
			for _, request := range shuffleIntoRequests(random, append(spans, spans[:random.IntN(5)]...)) {
				if err := r.consumeAs(tenant, request); err == nil || consumererror.IsPermanent(err) {
					accepted += request.SpanCount()
				}
				advanceClock(time.Duration(random.ExpFloat64() * float64(40*time.Millisecond)))
			}
			r.assertSpanBalance()
			assert.LessOrEqual(t, r.sumMetric("held_bytes"), 5<<18)
		}
		advanceClock(2 * time.Hour)
		r.assertSpanBalance()
		require.Zero(t, r.sumMetric("held_spans"))
		assert.Zero(t, r.sumMetric("held_bytes"), "all memory is freed")
		assert.Len(t, r.listSpanNames(), r.sumMetric("spans_forwarded"))
		assert.Positive(t, r.sumMetric("releases", "cause=memory")+r.sumMetric("spans_refused"), "the simulation reaches the limit")
		assert.Equal(t, accepted, r.sumMetric("spans_received"))
	})
}

// generateRandomText returns text that doesn't compress.
func generateRandomText(random *rand.Rand, size int) string {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(' ' + random.IntN(95))
	}
	return string(b)
}
