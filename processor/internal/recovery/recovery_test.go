package recovery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/ingest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/shard"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
)

// A testReplay replays one stored request per sender, and records the spans that reach the shards.
type testReplay struct {
	Replay
	*streamtest.Signals
	storage  *streamtest.Storage
	requests []*journal.Record

	mu            sync.Mutex
	bufferedNames []string
}

func makeIdentity(sender string) tenant.Identity {
	return tenant.Identity(pack.Text(pack.Text(nil, "x-tenant"), sender))
}

func newTestReplay(t *testing.T, senders ...string) *testReplay {
	r := &testReplay{Signals: streamtest.NewSignals(), storage: streamtest.NewStorage(nil)}
	var err error
	r.Telemetry, err = telemetry.New(r.Settings, nil, telemetry.Gauges{HeldBytes: streamtest.Zero, Limit: streamtest.Zero, TraceStates: streamtest.Zero, StalledTenants: streamtest.Zero, StalledRecords: streamtest.Zero})
	require.NoError(t, err)
	r.Journal, _, err = journal.Open(t.Context(), journal.Settings{Client: r.storage, OnError: r.Telemetry.RecordStorageError})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Journal.Close(context.WithoutCancel(t.Context()))) })
	r.Shards = shard.NewGroup(shard.Settings{Clock: clock.New()})
	r.Ingester = &ingest.Ingester{
		MaxBatchSpans: 10, Journal: r.Journal, Clock: clock.New(), Telemetry: r.Telemetry, Shards: r.recordSpans,
		Tenants: tenant.NewRegistry(0, memorylimit.NewBudget(memorylimit.NewLimits(1<<20), true, streamtest.Zero), sendqueue.New(sendqueue.Settings{}), nil),
	}
	for i, sender := range senders {
		spans := tracetest.Request(tracetest.Trace(1).Other(fmt.Sprint(sender, i), "", 0, 9))
		record, err := r.Journal.WriteRequest(t.Context(), journal.Request{Tenant: string(makeIdentity(sender)), Spans: spans}, 0)
		require.NoError(t, err)
		r.requests = append(r.requests, record)
	}
	synctest.Wait()
	return r
}

func (r *testReplay) recordSpans(batches []buffer.TraceBatch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, span := range streamtest.NewSpans(batches[0].Held).All() {
		r.bufferedNames = append(r.bufferedNames, tracetest.Name(span.SpanID()))
	}
}

func TestFullTenantKeepsItsOrderAndBlocksNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestReplay(t, "full", "fine", "full", "fine")
		full, err := r.Ingester.Tenants.Ref(makeIdentity("full"), 1, true)
		require.NoError(t, err)
		full.Memory.SetBacklog(memorylimit.Main, memorylimit.Backlog{Bytes: 800 << 10, Stalled: true})
		time.AfterFunc(time.Minute+retryInterval/2, func() { full.Memory.SetBacklog(memorylimit.Main, memorylimit.Backlog{}) })
		r.Run(t.Context(), r.requests)
		assert.Equal(t, []string{"fine1", "fine3", "full0", "full2"}, r.bufferedNames)
		assert.Zero(t, r.SumMetric(t, "spans_refused")+r.SumMetric(t, "storage_errors"))
	})
}

func TestOnlyCorruptRequestIsDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestReplay(t, "bad", "good")
		bad, good := r.requests[0].Key(), r.requests[1].Key()
		require.NoError(t, r.storage.Set(t.Context(), bad, []byte("noise")))
		r.storage.Fail(errors.New("down"))
		time.AfterFunc(retryInterval/2, func() { r.storage.Fail(nil) })
		r.Run(t.Context(), r.requests)
		synctest.Wait()
		assert.Equal(t, []string{"good1"}, r.bufferedNames)
		assert.Equal(t, []string{good, "state"}, r.storage.Keys())
		assert.Equal(t, 1, r.SumMetric(t, "damaged_records"))
		assert.Equal(t, 2, r.SumMetric(t, "storage_errors"))
	})
}

func TestShutdownKeepsRemainingRequestsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestReplay(t, "a", "b")
		before := r.storage.Keys()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		r.Ingester.Shards = func(batches []buffer.TraceBatch) {
			r.recordSpans(batches)
			cancel()
		}
		r.Run(ctx, r.requests)
		synctest.Wait()
		assert.Equal(t, []string{"a0"}, r.bufferedNames)
		assert.Equal(t, before, r.storage.Keys())
	})
}
