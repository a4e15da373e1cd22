package processor_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestQueueOnly(t *testing.T) {
	runWithFakeClock(t, "forwards annotated spans unchanged, and counts nothing twice", func(t *testing.T) {
		validator := startProcessor(t, "")
		validator.sendAndWait(append(newHealthyRun(tr), tr2.Agent("agent", "", 0, 100), tr2.Tool("tool", "agent", 50, 800))...)
		assert.NotEmpty(t, validator.listFindings())

		r := startProcessor(t, "queue_only: true")
		// A span that arrives twice leaves twice, as it would without this instance.
		sent := append(validator.output(), validator.output()...)
		withoutTraceID := tr.Other("other", "", 0, 9)
		withoutTraceID.SetTraceID(pcommon.NewTraceIDEmpty())
		sent = append(sent, tracetest.Request(withoutTraceID))
		r.sendAll(sent...)
		advanceClock(200 * time.Millisecond)
		assert.Equal(t, encodeSpans(t, sent...), encodeSpans(t, r.output()...))
		for _, name := range []string{"tokens_counted", "runs", "findings", "spans_unjudged", "spans_late", "outlines", "held_bytes"} {
			assert.Zero(t, r.sumMetric(name), name)
		}
	})
	runWithFakeClock(t, "isolates a bad span, and keeps it through a crash", func(t *testing.T) {
		disk := newFakeStorage()
		r := startProcessor(t, storageConfig+", queue_only: true", disk)
		r.setDownstream(failPoison(errDown))
		r.send(append(runsOf(2, 20, 1), poison(tr))...)
		advanceClock(2 * time.Second)
		assert.Len(t, r.listSpanNames(), 80)

		restarted := startProcessor(t, storageConfig+", queue_only: true", disk.snapshot())
		advanceClock(time.Second)
		assert.Equal(t, []string{"poison"}, restarted.listSpanNames())
	})
	runWithFakeClock(t, "makes a request wait while the storage fails", func(t *testing.T) {
		disk := newFakeStorage()
		r := startProcessor(t, storageConfig+", queue_only: true", disk)
		disk.Fail(errDown)
		time.AfterFunc(time.Minute, func() { disk.Fail(nil) })
		r.sendAndWait(newHealthyRun(tr)...)
		assert.Len(t, r.listSpanNames(), 4)
		assert.Positive(t, r.sumMetric("storage_errors"))
	})
	runWithFakeClock(t, "makes a request wait while the memory is full", func(t *testing.T) {
		r := startProcessor(t, "queue_only: true, memory_limit_mib: 1")
		r.setDownstream(always(errDown))
		const runCount = 300
		go func() {
			for i := range tracetest.Trace(runCount) {
				assert.NoError(t, r.consumeAs("", largeRun(i+1)))
			}
		}()
		advanceClock(10 * time.Minute)
		assert.Less(t, r.sumMetric("spans_received"), 4*runCount)
		assert.LessOrEqual(t, r.sumMetric("held_bytes"), 1<<20)
		r.setDownstream(nil)
		advanceClock(2 * time.Minute)
		synctest.Wait()
		assert.Len(t, r.listSpanNames(), 4*runCount)
		assert.Zero(t, r.sumMetric("spans_refused"))
	})
}

// stopWithFullQueue stops a validator while a caller is blocked on a full queue_only instance of the same factory, and
// stops that instance once the caller has finished, as the Collector does. It returns the number of refused requests.
func stopWithFullQueue(t *testing.T, requestCount tracetest.Trace, yaml string, stores ...*fakeStorage) (refusedCount int) {
	factory := genaivalidatorprocessor.NewFactory()
	validator := newTestProcessor(t, factory, "")
	queue := newTestProcessor(t, factory, "queue_only: true, memory_limit_mib: 1, "+yaml, stores...)
	queue.setDownstream(always(errDown))
	require.NoError(t, queue.Start(t.Context(), queue))
	require.NoError(t, validator.Start(t.Context(), validator))
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		for i := range requestCount {
			if queue.consumeAs("", largeRun(i+1)) != nil {
				refusedCount++
			}
		}
	}()
	advanceClock(10 * time.Minute)
	require.Less(t, queue.sumMetric("spans_received"), 4*int(requestCount))

	validator.stop()
	select {
	case <-finished:
	case <-time.After(21 * time.Second):
		assert.Fail(t, "the caller is still blocked after shutdown_timeout")
	}
	queue.stop()
	<-finished
	return refusedCount
}

func TestAShutdownUnblocksTheCallerOfAFullQueue(t *testing.T) {
	const requestCount = 300
	runWithFakeClock(t, "with storage, the next start delivers every span once", func(t *testing.T) {
		disk := newFakeStorage()
		assert.Zero(t, stopWithFullQueue(t, requestCount, storageConfig, disk))
		restarted := startProcessor(t, storageConfig+", queue_only: true, memory_limit_mib: 1", disk.snapshot())
		advanceClock(time.Minute)
		assert.Len(t, restarted.listSpanNames(), 4*requestCount)
	})
	runWithFakeClock(t, "without storage, requests are refused after shutdown_timeout", func(t *testing.T) {
		assert.Positive(t, stopWithFullQueue(t, requestCount, ""))
	})
}
