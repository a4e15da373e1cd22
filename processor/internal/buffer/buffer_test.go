package buffer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// A testBuffer is a buffer with its own memory budget.
type testBuffer struct {
	Buffer
	budget *memorylimit.Budget
}

func newTestBuffer() *testBuffer {
	return &testBuffer{budget: memorylimit.NewBudget(memorylimit.NewLimits(1<<30), true, streamtest.Zero)}
}

func (b *testBuffer) newTenant() *tenant.State {
	return &tenant.State{Memory: b.budget.NewTenantQuota(0)}
}

// addSpans adds spans of one trace, as ingest and a shard do together.
func (b *testBuffer) addSpans(owner *tenant.State, spans ...tracetest.Span) *Trace {
	const reserved = 1000
	held, change := streamtest.EncodeSpans(&owner.Scopes, spans...)
	change.Incoming += reserved
	owner.Memory.Add(change)
	batch := &TraceBatch{Key: evaluate.TraceKey{Tenant: owner.ID, Trace: spans[0].TraceID()}, Held: held, Tenant: owner, ReservedBytes: reserved}
	t := b.Find(batch.Key)
	if t == nil {
		t = b.CreateTrace(&tracestate.State{Key: batch.Key}, batch)
	}
	b.AddBatch(t, batch)
	b.ReportMemory()
	return t
}

// discard removes t without forwarding its spans, and returns the bytes freed.
func (b *testBuffer) discard(t *Trace) int {
	owner := t.Queue().Tenant
	freed := b.Remove(t)
	b.ReportMemory()
	owner.Memory.Add(owner.Scopes.Unref(t.Held.Scopes))
	return freed
}

func TestBufferShrinksAfterBurst(t *testing.T) {
	const burstCount, retainedCount = 20_000, 10
	b := newTestBuffer()
	owner, before := b.newTenant(), tracetest.LiveHeap()
	for trace := tracetest.Trace(1); trace <= burstCount; trace++ {
		b.addSpans(owner, trace.Other("root", "", 0, 9).WithService(trace.ID().String())).SetDeadline(time.Duration(trace % 1000))
	}
	queue := b.Queue(owner.Memory)
	for range burstCount - retainedCount {
		front, _ := queue.Front()
		b.discard(front)
	}
	assert.Less(t, tracetest.LiveHeap()-before, 100<<10)
	assert.Equal(t, retainedCount, queue.traces.Len())
	assert.Same(t, queue, b.Queue(owner.Memory))
}

func TestAllAccountedMemoryIsFreed(t *testing.T) {
	random, b := rand.New(rand.NewPCG(1, 1)), newTestBuffer()
	tenants := []*tenant.State{b.newTenant(), b.newTenant()}
	tenants[1].ID = 1
	empty, spans := b.budget.Used(), map[*Trace]int{}
	discard := func(trace *Trace) {
		before := b.budget.Used()
		require.Equal(t, spans[trace], trace.TotalSpanCount())
		freed := b.discard(trace)
		require.Equal(t, before-freed, b.budget.Used())
		require.Nil(t, b.Find(trace.Key))
		delete(spans, trace)
	}
	for range 3000 {
		span := tracetest.Trace(1+random.IntN(30)).Chat("chat", "", 0, 9).WithService(fmt.Sprint(random.IntN(40))).Set("prompt", strings.Repeat("word ", random.IntN(200)))
		trace := b.addSpans(tenants[random.IntN(2)], span)
		spans[trace]++
		switch random.IntN(8) {
		case 0:
			b.Compress(random.IntN(20_000), random.IntN(10_000), 5000)
			b.ReportMemory()
		case 1:
			discard(trace)
		}
	}
	for trace := range spans {
		discard(trace)
	}
	assert.Equal(t, empty, b.budget.Used())
	assert.True(t, b.IsEmpty())
	assert.Zero(t, b.schedule.Len())
	assert.False(t, b.Compress(1, 0, 1))
}

func TestCompressSelectsNewestColdTraceAndSkipsLargeOnes(t *testing.T) {
	b := newTestBuffer()
	owner := b.newTenant()
	addTrace := func(trace tracetest.Trace, words int) *Trace {
		return b.addSpans(owner, trace.Chat("chat", "", 0, 9).Set("prompt", strings.Repeat("word ", words)))
	}
	traces := []*Trace{addTrace(1, 1000), addTrace(2, 10_000), addTrace(3, 1000), addTrace(4, 1000), addTrace(5, 1000)}
	hotBytes := traces[3].Held.Bytes() + traces[4].Held.Bytes()
	for _, expected := range [][]int{{2}, {2}, {0, 2}, {0, 2, 3}, {0, 2, 3, 4}} {
		require.True(t, b.Compress(1, hotBytes, 20_000))
		for i, trace := range traces {
			assert.Equal(t, slices.Contains(expected, i), trace.Held.Bytes() < 1000, "trace %d", i)
		}
	}
	assert.False(t, b.Compress(1, hotBytes, 20_000))
}
