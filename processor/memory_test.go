package processor_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// newUnfinishedRequest returns a request with one model call of a run whose agent has not ended.
func newUnfinishedRequest(i int, prompt string) ptrace.Traces {
	return tracetest.Request(tracetest.Trace(i+1).Chat("chat", "agent", 0, 9).Usage(10, 1).Set("gen_ai.input.messages", prompt))
}

// countAndDiscard makes the consumer count spans and discard them, since recording them would take more memory than
// the processor does.
func (r *testProcessor) countAndDiscard() *atomic.Int64 {
	var spans atomic.Int64
	r.setDownstream(func(_ context.Context, batch ptrace.Traces) error {
		spans.Add(int64(batch.SpanCount()))
		batch.MoveTo(ptrace.NewTraces())
		return nil
	})
	return &spans
}

func TestMemoryLimit(t *testing.T) {
	const limit = 4 << 20
	const yaml = "memory_limit_mib: 4, profile: strict, action: drop, metadata_keys: [x-tenant]"
	prompt := generateRandomText(rand.New(rand.NewPCG(1, 1)), 20_000)

	runWithFakeClock(t, "compresses before it releases", func(t *testing.T) {
		r := startProcessor(t, yaml)
		for i := range 1000 {
			r.sendAll(newUnfinishedRequest(i, strings.Repeat("a prompt ", 2000)))
		}
		assert.Equal(t, 1000, r.sumMetric("held_spans"))
		r.stop()
		assert.Len(t, r.listSpanNames(), 1000)
		assert.Contains(t, r.findSpan("chat").Attributes().AsRaw()["gen_ai.input.messages"], "a prompt a prompt")
	})
	runWithFakeClock(t, "releases early from the tenant that holds most", func(t *testing.T) {
		r := startProcessor(t, yaml)
		require.NoError(t, r.consumeAs("small", newUnfinishedRequest(0, prompt)))
		for i := range 1000 {
			require.NoError(t, r.consumeAs("large", newUnfinishedRequest(i, prompt)))
			require.LessOrEqual(t, r.sumMetric("held_bytes"), limit+limit/8)
		}
		advanceClock(time.Second)
		assert.NotContains(t, r.tenants, "small")
		assert.Equal(t, "memory", r.getAttribute("chat", "release"))
		assert.Empty(t, r.listFindings())
		r.stop()
		assert.Len(t, r.listSpanNames(), 1001)
	})
	for name, fail := range map[string]downstream{"failing": failAndSpoil, "hanging": hang} {
		runWithFakeClock(t, "refuses one tenant whose consumer is "+name, func(t *testing.T) {
			r := startProcessor(t, yaml)
			r.setDownstream(failForStuck(fail))
			var err error
			for i := 0; err == nil; i++ {
				require.Less(t, i, 1000)
				err = r.consumeAs("stuck", newUnfinishedRequest(i, prompt))
			}
			require.ErrorContains(t, err, "memory_limit_mib")
			assert.False(t, consumererror.IsPermanent(err))
			assert.LessOrEqual(t, r.sumMetric("held_bytes"), limit+limit/8)
			early := r.sumMetric("releases", "cause=memory")
			for i := range 5 {
				require.NoError(t, r.consumeAs("fine", tracetest.Request(newHealthyRun(tracetest.Trace(i+1))...)))
			}
			assert.Equal(t, early, r.sumMetric("releases", "cause=memory"), "other tenants still have memory")
			for i := range 300 {
				require.NoError(t, r.consumeAs("fine", newUnfinishedRequest(i, prompt)))
			}
			r.assertSpanBalance()
		})
	}
	runWithFakeClock(t, "continues while quarantine is down", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 4, action: quarantine")
		r.setDownstream(failQuarantine)
		r.sendAndWait(tr.Agent("agent", "", 0, 100), tr.Tool("tool", "agent", 50, 800).Set("result", strings.Repeat(prompt, 20)))
		for i := range 500 {
			r.sendAll(newUnfinishedRequest(i+1, prompt))
		}
		r.stop()
		assert.Len(t, r.listSpanNames(), 501)
	})
	runWithFakeClock(t, "paces the release of many tenants' compressed traces", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 4, metadata_keys: [x-tenant]")
		peak := 0
		r.setDownstream(func(context.Context, ptrace.Traces) error {
			<-time.After(time.Second)
			return nil
		})
		for i := range 200 {
			require.NoError(t, r.consumeAs(fmt.Sprint(i), newUnfinishedRequest(i, strings.Repeat("a prompt ", 10_000))))
		}
		for range 1000 {
			advanceClock(time.Second / 2)
			peak = max(peak, r.sumMetric("held_bytes"))
		}
		assert.Len(t, r.listSpanNames(), 200)
		assert.LessOrEqual(t, peak, limit+limit/8)
	})
	runWithFakeClock(t, "holds a resource once", func(t *testing.T) {
		r := startProcessor(t, yaml)
		var spans []tracetest.Span
		for i := range 500 {
			spans = append(spans, tr.Other(fmt.Sprint(i), "", 0, 9).WithLibrary(fmt.Sprint(i)))
		}
		request := tracetest.Request(spans...)
		request.ResourceSpans().At(0).Resource().Attributes().PutStr("large", strings.Repeat(prompt, 100))
		r.sendAll(request)
		assert.Less(t, r.sumMetric("held_bytes"), limit)
		advanceClock(pastDecisionWait)
		assert.Len(t, r.output(), 1)
	})
	runWithFakeClock(t, "counts the trace state of spans that are forwarded immediately", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 1, hold: gen_ai")
		r.countAndDiscard()
		for trace := tr; trace <= 50; trace++ {
			r.send(trace.Chat("chat", "open", 0, 9))
		}
		for trace := tr; trace <= 50; trace++ {
			spans := make([]tracetest.Span, 1000)
			for i := range spans {
				spans[i] = trace.Other(fmt.Sprint(i), "open", 0, 9)
			}
			r.send(spans...)
		}
		assert.LessOrEqual(t, r.sumMetric("held_bytes"), 1<<20)
	})
	runWithFakeClock(t, "waits for a slow consumer instead of refusing", func(t *testing.T) {
		r := startProcessor(t, yaml)
		r.setDownstream(func(context.Context, ptrace.Traces) error {
			<-time.After(2 * time.Second)
			return nil
		})
		for i := range 500 {
			r.sendAll(newUnfinishedRequest(i, prompt))
		}
		advanceClock(time.Hour)
	})
	runWithFakeClock(t, "evicts trace states without GenAI content first", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 1")
		r.sendAndWait(tr.Agent("agent", "", 0, 100))
		for i := range 10_000 {
			r.send(tracetest.Trace(i+2).Other("root", "", 0, 9))
			advanceClock(10 * time.Millisecond)
		}
		advanceClock(pastDecisionWait)
		assert.LessOrEqual(t, r.sumMetric("held_bytes"), 3<<18)
		assert.Less(t, r.sumMetric("outlines"), 10_000)
		r.sendAndWait(tr.Tool("tool", "agent", 50, 800))
		assert.Len(t, r.listFindings(), 1)
	})
}

func TestReportedBytesMatchTheHeap(t *testing.T) {
	skipIfShort(t)
	for name, test := range map[string]struct {
		runs, prompt int
		release      bool
	}{
		"held": {10_000, 0, false}, "compressed": {30_000, 0, false}, "prompts": {2000, 20_000, false}, "trace states": {20_000, 0, true},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(2, 2))
			r := startProcessor(t, "memory_limit_mib: 32")
			r.countAndDiscard()
			before := tracetest.LiveHeap()
			for i := range test.runs {
				run := newHealthyRun(tracetest.Trace(i + 1))
				run[0].Set("gen_ai.input.messages", generateRandomText(random, test.prompt))
				r.send(run...)
			}
			advanceClock(time.Second)
			if test.release {
				advanceClock(pastDecisionWait)
			}
			assert.InEpsilon(t, tracetest.LiveHeap()-before, r.sumMetric("held_bytes"), 0.25)
		})
	}
}

func TestManyShardsStayWithinTheLimit(t *testing.T) {
	runWithFakeClock(t, "while they compress", func(t *testing.T) {
		random := rand.New(rand.NewPCG(2, 2))
		before := tracetest.LiveHeap()
		r := startProcessor(t, "memory_limit_mib: 16, num_shards: 256")
		r.countAndDiscard()
		for i := range 3000 {
			r.sendAll(newUnfinishedRequest(i, generateRandomText(random, 10_000)))
		}
		advanceClock(time.Second)
		assert.LessOrEqual(t, tracetest.LiveHeap()-before, 16<<20)
	})
}
