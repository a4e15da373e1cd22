package ingest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

const trace1, trace2 tracetest.Trace = 1, 2

var errDown = errors.New("down")

// A testIngester is an ingester with storage. It keeps the batches that the shards would get.
type testIngester struct {
	Ingester
	*streamtest.Signals
	budget  *memorylimit.Budget
	storage *streamtest.Storage
	next    streamtest.Consumer
	batches []buffer.TraceBatch
}

func newTestIngester(t *testing.T) *testIngester {
	r := &testIngester{Signals: streamtest.NewSignals(), storage: streamtest.NewStorage(nil), budget: memorylimit.NewBudget(memorylimit.NewLimits(1<<20), true, streamtest.Zero)}
	metrics, err := telemetry.New(r.Settings, nil, telemetry.Gauges{HeldBytes: streamtest.Zero, Limit: streamtest.Zero, TraceStates: streamtest.Zero, StalledTenants: streamtest.Zero, StalledRecords: streamtest.Zero})
	require.NoError(t, err)
	stored, _, err := journal.Open(t.Context(), journal.Settings{Client: r.storage, OnError: metrics.RecordStorageError})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, stored.Close(context.WithoutCancel(t.Context()))) })
	r.Ingester = Ingester{
		Hold: HoldGenAI, Next: &r.next, MaxBatchSpans: 5, Journal: stored, Clock: clock.New(), Telemetry: metrics,
		Tenants: tenant.NewRegistry(0, r.budget, sendqueue.New(sendqueue.Settings{}), nil),
		Shards:  func(batches []buffer.TraceBatch) { r.batches = append(r.batches, batches...) },
	}
	synctest.Wait()
	return r
}

func makeMixedRequest() ptrace.Traces {
	return tracetest.Request(trace1.Other("http", "", 0, 9), trace1.Chat("chat", "http", 1, 8), trace2.Tool("tool", "", 0, 9))
}

func TestEverySpanIsInOneBatchOfItsTraceInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random, r := rand.New(rand.NewPCG(1, 1)), newTestIngester(t)
		var passthroughNames []string
		for range 30 {
			var spans []tracetest.Span
			expected, actual := map[pcommon.TraceID][]string{}, map[pcommon.TraceID][]string{}
			for i := range random.IntN(40) {
				trace := tracetest.Trace(1 + random.IntN(3))
				name := fmt.Sprint(i)
				service := fmt.Sprint(random.IntN(3))
				if random.IntN(3) == 0 {
					spans = append(spans, trace.Other(name, "", 0, 9).WithService(service))
					passthroughNames = append(passthroughNames, name)
				} else {
					spans = append(spans, trace.Chat(name, "", 0, 9).WithService(service))
					expected[trace.ID()] = append(expected[trace.ID()], name+" in "+service)
				}
			}
			r.batches = nil
			require.NoError(t, r.Consume(t.Context(), tracetest.Request(spans...)))
			count := 0
			for _, batch := range r.batches {
				count += batch.SpanCount()
				require.LessOrEqual(t, batch.SpanCount(), r.MaxBatchSpans)
				require.Equal(t, batch.Held.Count > 0, batch.Request != journal.Part{})
				for scope, span := range streamtest.NewSpans(batch.Held).All() {
					actual[batch.Key.Trace] = append(actual[batch.Key.Trace], tracetest.Name(span.SpanID())+" in "+scope.Service)
				}
			}
			require.Equal(t, expected, actual)
			require.Len(t, spans, count)
			require.Equal(t, passthroughNames, streamtest.ListSpanNames(r.next.Accepted()...))
		}
	})
}

func TestBatchesOwnTheWholeReservation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestIngester(t)
		require.NoError(t, r.Consume(t.Context(), makeMixedRequest()))
		require.Len(t, r.batches, 2)
		state := r.batches[0].Tenant
		for _, batch := range r.batches {
			synctest.Wait()
			assert.Greater(t, len(r.storage.Keys()), 1)
			state.Memory.Add(memorylimit.Change{Incoming: -batch.ReservedBytes})
			state.Memory.Add(state.Scopes.Release(batch.Held.Scopes))
			state.Memory.Add(state.Scopes.Unref(batch.Held.Scopes))
			r.Journal.NewFlush().NewCheckpoint([]journal.Part{batch.Request}, nil, 1).MarkDelivered(1)
		}
		synctest.Wait()
		assert.Equal(t, []string{"state"}, r.storage.Keys())
		idle := memorylimit.NewBudget(r.budget.Limits, true, streamtest.Zero)
		idle.NewTenantQuota(0)
		assert.Equal(t, idle.Used(), r.budget.Used())
		state.Unref(2)
		assert.Zero(t, r.budget.Used())
	})
}

func TestRefusedRequestLeavesNoStateAndIsRetryable(t *testing.T) {
	failWith := func(err error) func(*testIngester) {
		return func(r *testIngester) { r.next.Respond = func(ptrace.Traces) error { return err } }
	}
	for _, c := range []struct {
		name, reason string
		injectFault  func(*testIngester)
	}{
		{"stopped", "stopped", func(r *testIngester) { r.Tenants.Close() }},
		{"storage fails", "storage", func(r *testIngester) { r.storage.Fail(errDown) }},
		{"passthrough spans fail", "downstream", failWith(errDown)},
		{"some of them fail", "downstream", failWith(consumererror.NewTraces(errDown, ptrace.NewTraces()))},
		{"one exporter rejects them and one is busy", "downstream", failWith(errors.Join(consumererror.NewPermanent(errDown), errDown))},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newTestIngester(t)
				c.injectFault(r)
				err := r.Consume(t.Context(), makeMixedRequest())
				require.Error(t, err)
				assert.False(t, consumererror.IsPermanent(err))
				assert.NotErrorAs(t, err, new(consumererror.Traces))
				synctest.Wait()
				assert.Empty(t, r.batches)
				assert.Empty(t, r.next.Accepted())
				assert.Zero(t, r.budget.Used()+r.SumMetric(t, "spans_received"))
				assert.Equal(t, []string{"state"}, r.storage.Keys())
				assert.Equal(t, map[string]int{c.reason: 3}, r.SumByLabel(t, "spans_refused", "reason"))
			})
		})
	}
}

func TestHeldSpansAreKeptIfPassthroughSpansAreRejected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestIngester(t)
		r.next.Respond = func(ptrace.Traces) error { return consumererror.NewPermanent(errDown) }
		assert.True(t, consumererror.IsPermanent(r.Consume(t.Context(), makeMixedRequest())))
		assert.Len(t, r.batches, 2)
		assert.Equal(t, 1, r.SumMetric(t, "spans_failed"))
	})
}

func TestRequestIsForwardedUnevaluatedIfOtherTenantsFillTheMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestIngester(t)
		r.budget.NewTenantQuota(0).SetBacklog(memorylimit.Main, memorylimit.Backlog{Bytes: r.budget.Total, Stalled: true})
		before := r.budget.Used()
		require.NoError(t, r.Consume(t.Context(), makeMixedRequest()))
		assert.Equal(t, []string{"http", "chat", "tool"}, streamtest.ListSpanNames(r.next.Accepted()...))
		require.Len(t, r.batches, 2)
		for _, batch := range r.batches {
			assert.Zero(t, batch.Held.Count)
			assert.Equal(t, tracestate.HasGaps, batch.Flags)
		}
		assert.Equal(t, before, r.budget.Used())
		assert.Equal(t, map[string]int{"memory": 2}, r.SumByLabel(t, "spans_unjudged", "reason"))
	})
}
