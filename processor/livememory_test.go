package processor_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// measureLiveMemory returns the bytes of the live heap and of the goroutines' stacks.
func (r *testProcessor) measureLiveMemory() int {
	r.mu.Lock()
	r.batches, r.tenants = nil, nil
	r.mu.Unlock()
	heapBytes := tracetest.LiveHeap()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return heapBytes + int(stats.StackInuse)
}

func TestManyTenantsStayWithinTheLimit(t *testing.T) {
	const limit, tenantCount = 32 << 20, 5000
	for name, test := range map[string]struct {
		runsPerTenant, metadataBytes int
		sendLatency                  time.Duration
	}{
		"one run each":    {runsPerTenant: 1},
		"ten runs each":   {runsPerTenant: 10},
		"long metadata":   {runsPerTenant: 1, metadataBytes: 8 << 10},
		"a slow consumer": {runsPerTenant: 1, sendLatency: 100 * time.Millisecond},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			if name != "one run each" {
				skipIfShort(t)
			}
			r := startProcessor(t, "memory_limit_mib: 32, metadata_keys: [x-tenant], metadata_cardinality_limit: 0, decision_wait_after_root_received: 1s")
			var sendCount atomic.Int64
			r.setDownstream(func(_ context.Context, batch ptrace.Traces) error {
				sendCount.Add(1)
				<-time.After(test.sendLatency)
				batch.MoveTo(ptrace.NewTraces())
				return nil
			})
			before := r.measureLiveMemory()
			assertWithinLimit := func(stage string) {
				used := r.measureLiveMemory() - before
				t.Logf("%s: %.1f MiB live, %.1f MiB in held_bytes", stage, float64(used)/(1<<20), float64(r.sumMetric("held_bytes"))/(1<<20))
				assert.LessOrEqual(t, used, limit+limit/8, stage)
			}
			for tenant := range tenantCount {
				var spans []tracetest.Span
				for run := range test.runsPerTenant {
					spans = append(spans, newHealthyRun(tracetest.Trace(tenant*test.runsPerTenant+run+1))...)
				}
				require.NoError(t, r.consumeAs(fmt.Sprint(tenant, strings.Repeat("x", test.metadataBytes)), tracetest.Request(spans...)))
			}
			advanceClock(time.Second / 2)
			assertWithinLimit("holding")
			for sendCount.Load() < tenantCount/2 {
				advanceClock(10 * time.Millisecond)
			}
			assertWithinLimit("sending")
			advanceClock(pastDecisionWait)
			assertWithinLimit("idle")
			assert.Equal(t, tenantCount*test.runsPerTenant*4, r.sumMetric("spans_forwarded"))
		})
	}
}

// A held trace stores the prefix that its prompts share once. A request that is being sent has it in every span, and again in its encoding.
func TestSendsWithoutResponseStayWithinTheLimit(t *testing.T) {
	const limit, tenantCount, callCount = 32 << 20, 100, 30
	prompt := generateRandomText(rand.New(rand.NewPCG(1, 1)), 32_000)
	runWithFakeClock(t, "with many tenants and repeated prompts", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 32, metadata_keys: [x-tenant]")
		recovered := make(chan struct{})
		r.setDownstream(func(ctx context.Context, batch ptrace.Traces) error {
			if batch.SpanCount() < callCount {
				return nil
			}
			encoded, err := new(ptrace.ProtoMarshaler).MarshalTraces(batch)
			defer runtime.KeepAlive(encoded)
			defer batch.MoveTo(ptrace.NewTraces())
			select {
			case <-recovered:
			case <-ctx.Done():
			}
			return errors.Join(err, ctx.Err())
		})
		before := r.measureLiveMemory()
		for tenant := range tenantCount {
			spans := make([]tracetest.Span, callCount)
			for i := range spans {
				spans[i] = tracetest.Trace(tenant+1).Chat(fmt.Sprint(i), "", 0, 9).Set("gen_ai.input.messages", fmt.Sprint(prompt, i))
			}
			require.NoError(t, r.consumeAs(fmt.Sprint(tenant), tracetest.Request(spans...)))
		}
		advanceClock(pastDecisionWait + 2*time.Minute)
		assert.Greater(t, r.sumMetric("held_bytes"), limit)
		assert.LessOrEqual(t, r.measureLiveMemory()-before, limit+limit/8)

		healthyRun := newHealthyRun(tenantCount + 1)
		require.NoError(t, r.consumeAs("healthy", tracetest.Request(healthyRun...)))
		assert.Equal(t, len(healthyRun), r.sumMetric("spans_forwarded"), "a tenant whose backend responds is not blocked")
		close(recovered)
		advanceClock(pastDecisionWait)
		assert.Equal(t, len(healthyRun)+tenantCount*callCount, r.sumMetric("spans_forwarded"))
	})
}

// Small traces keep the pooled buffers in use, so a garbage collection would never free them.
func TestBuffersOfALargeTraceAreFreed(t *testing.T) {
	// A sync.Pool has a cache per processor, in which a buffer could stay unused until two collections have run.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	runWithFakeClock(t, "while small traces follow", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 32, num_shards: 1, late_span_window: 1s")
		r.countAndDiscard()
		measureHeapWithPools := func() int {
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return int(stats.HeapAlloc)
		}
		before := tracetest.LiveHeap()
		spans := []tracetest.Span{tr.Agent("agent", "", 0, 100)}
		for i := range 12_000 {
			spans = append(spans, tr.Tool(fmt.Sprint(i), "agent", 10, 20))
		}
		r.sendAndWait(spans...)
		// No collection runs between the traces, as on a busy processor.
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		for i := range 200 {
			r.sendAndWait(newHealthyRun(tracetest.Trace(i + 2))...)
		}
		assert.Less(t, measureHeapWithPools()-before, 4<<20)
	})
}

func TestJoinTimeoutsStayWithinTheLimit(t *testing.T) {
	skipIfShort(t)
	runWithFakeClock(t, "with many orphans", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 1, num_shards: 1, decision_wait: 1s, decision_wait_after_root_received: 1s")
		r.countAndDiscard()
		sendOrphans := func(firstTrace, count int) {
			for trace := firstTrace; trace < firstTrace+count; trace++ {
				r.send(tracetest.Trace(trace).Tool("tool", "", 0, 9).Call(fmt.Sprintf("%s%xz", idA, trace)))
				advanceClock(2 * time.Millisecond)
			}
		}
		// These fill the memory.
		sendOrphans(1, 5000)
		before := r.measureLiveMemory()
		sendOrphans(5001, 25_000)
		assert.Less(t, r.measureLiveMemory()-before, 256<<10)
	})
}
