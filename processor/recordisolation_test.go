package processor_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// The tests in this file check that a slow or failing logs pipeline affects only log records.

// acceptAfter returns a response that accepts each request after delay.
func acceptAfter(delay time.Duration) func(context.Context, plog.Logs) error {
	return func(context.Context, plog.Logs) error {
		time.Sleep(delay)
		return nil
	}
}

// listRuns returns the result of newSpan for runCount traces from first on.
func listRuns(first, runCount tracetest.Trace, newSpan func(tracetest.Trace) tracetest.Span) (spans []tracetest.Span) {
	for offset := range runCount {
		spans = append(spans, newSpan(first+offset))
	}
	return spans
}

func newFinishedRun(trace tracetest.Trace) tracetest.Span {
	return trace.Agent("agent", "", 0, 100).Usage(100, 10)
}

func TestASlowLogsPipelineLeavesMemoryForSpans(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		const roundCount, runsPerRound = 200, 100
		r, sink := startWithRecords(t, "hold: none, memory_limit_mib: 4, decision_wait: 100ms, correlation: {enabled: false}")
		sink.setResponse(acceptAfter(1001 * time.Millisecond))
		for round := range tracetest.Trace(roundCount) {
			r.send(listRuns(1+round*runsPerRound, runsPerRound, newFinishedRun)...)
			advanceClock(50 * time.Millisecond)
		}
		advanceClock(time.Minute)
		assert.Zero(t, r.sumMetric("spans_unjudged"))
		assert.Equal(t, 100*roundCount*runsPerRound, r.sumMetric("tokens_counted", "type=input"))
	})
}

func TestASlowLogsPipelinePostponesTimeoutsOnlyBriefly(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		const roundCount, runsPerRound = 150, 100
		r, sink := startWithRecords(t, "memory_limit_mib: 16, decision_wait: 1s, max_trace_age: 10s, run_timeout: 1m, late_span_window: 10s, correlation: {enabled: false}")
		sink.setResponse(acceptAfter(1501 * time.Millisecond))
		r.send(newOpenRun(1))
		for round := range tracetest.Trace(roundCount) {
			r.send(listRuns(2+round*runsPerRound, runsPerRound, newFinishedRun)...)
			advanceClock(time.Second)
		}
		assert.Equal(t, 1, r.sumMetric("incomplete_traces"))
	})
}

func TestAFailingLogsPipelineDoesNotDelayAShutdownWithStorage(t *testing.T) {
	for _, first := range []string{"logs", "traces"} {
		runWithFakeClock(t, first, func(t *testing.T) {
			disk := newFakeStorage()
			r, sink := startWithRecords(t, "storage: store", disk)
			sink.failWith(errLogsUnavailable)
			r.sendAndWait(newHealthyRun(tr)...)
			startTime := time.Now()
			if first == "logs" {
				sink.stop()
			}
			r.stop()
			sink.stop()
			assert.Less(t, time.Since(startTime), 2*time.Second, "receivers are down for this long at a reload")

			_, sink = startWithRecords(t, "storage: store", disk)
			advanceClock(time.Second)
			assert.Equal(t, healthyRunTokens, sink.readEmitted().SumTokens())
		})
	}
}

func TestTheBacklogsOfManyTenantsAreSentWithinTheMemoryLimit(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		const limit, tenantCount, runsPerTenant = 8 << 20, 100, 40
		const yaml = "storage: store, memory_limit_mib: 8, metadata_keys: [x-tenant], late_span_window: 1s, num_shards: 1"
		disk := newFakeStorage()
		r, sink := startWithRecords(t, yaml, disk)
		sink.failWith(errLogsUnavailable)
		for tenant := range tenantCount {
			require.NoError(t, r.consumeAs(fmt.Sprint("tenant", tenant), tracetest.Request(listRuns(1, runsPerTenant, newFinishedRun)...)))
			advanceClock(pastDecisionWait)
		}
		r.stop()

		r, sink = startWithRecords(t, yaml, disk)
		sink.setResponse(acceptAfter(100 * time.Millisecond))
		for range 200 {
			advanceClock(50 * time.Millisecond)
			require.LessOrEqual(t, r.sumMetric("held_bytes"), limit)
		}
		assert.Zero(t, r.sumMetric("records_dropped"))
		assert.Equal(t, tenantCount*runsPerTenant, r.sumMetric("records_sent"))
	})
}

func TestWaitingRecordsRetainNoTraceState(t *testing.T) {
	runWithFakeClock(t, "of long runs that time out", func(t *testing.T) {
		const runCount, callCount = 100, 500
		r, sink := startWithRecords(t, "metadata_keys: [x-tenant], correlation: {enabled: false}")
		r.countAndDiscard()
		sink.setResponse(blockUntilCanceled)
		before := r.measureLiveMemory()
		for run := range tracetest.Trace(runCount) {
			spans := make([]tracetest.Span, callCount)
			for i := range spans {
				spans[i] = (run+1).Chat(fmt.Sprint(i), "missing", float64(i), float64(i+1)).Usage(int64(100+i), 10)
			}
			require.NoError(t, r.consumeAs("tenant", tracetest.Request(spans...)))
		}
		advanceClock(2 * time.Hour)
		require.GreaterOrEqual(t, r.sumMetric("stalled_records"), runCount)
		assert.Less(t, r.measureLiveMemory()-before, r.sumMetric("held_bytes")+1<<20)
	})
}
