package processor_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func newModelCalls(trace tracetest.Trace, calls int) (spans []tracetest.Span) {
	for i := range calls {
		spans = append(spans, trace.Chat(fmt.Sprint(i), "agent", float64(2*i), float64(2*i+1)).Usage(10, 1))
	}
	return spans
}

func TestARestartDuringAnOutage(t *testing.T) {
	runWithFakeClock(t, "counts a compacted trace once", func(t *testing.T) {
		const calls, yaml = 3000, "memory_limit_mib: 4, storage: store"
		disk := newFakeStorage()
		first := startProcessor(t, yaml, disk)
		first.setDownstream(always(errDown))
		for part := range slices.Chunk(newModelCalls(tr, calls), 100) {
			first.send(part...)
		}
		advanceClock(time.Minute)
		r := startProcessor(t, yaml, disk.snapshot())
		first.setDownstream(nil)
		advanceClock(time.Minute)
		r.send(tr.Agent("agent", "", 0, 2*calls).Usage(10*calls, calls))
		advanceClock(pastRunTimeout)
		assert.Equal(t, 10*calls, collectCounts(first, r)["tokens_counted input"])
		assert.EqualValues(t, 10*calls, r.getAttribute("agent", "run.input_tokens"))
		assert.EqualValues(t, 10, r.getAttribute("0", "usage.input_tokens"))
		assert.Empty(t, r.listFindings())
	})
	for _, limitAfter := range selectSize([]int{2, 1}, []int{1}) {
		runWithFakeClock(t, fmt.Sprintf("counts nothing twice if trace states are evicted, with %d MiB", limitAfter), func(t *testing.T) {
			disk := newFakeStorage()
			first := startProcessor(t, "memory_limit_mib: 2, storage: store", disk)
			first.setDownstream(always(errDown))
			for i := range tracetest.Trace(2000) {
				_ = first.consumeAs("", tracetest.Request(newModelCalls(i+1, 10)...))
				advanceClock(100 * time.Millisecond)
			}
			advanceClock(time.Minute)
			first.stop()
			r := startProcessor(t, fmt.Sprint("storage: store, memory_limit_mib: ", limitAfter), disk)
			r.countAndDiscard()
			advanceClock(pastRunTimeout)
			assert.Equal(t, 10*first.sumMetric("spans_received"), collectCounts(first, r)["tokens_counted input"])
			assert.Equal(t, first.sumMetric("spans_received"), r.sumMetric("spans_forwarded"))
			if limitAfter == 2 {
				assert.Zero(t, r.sumMetric("spans_unjudged"), "the stored decisions fit in the same limit")
			}
		})
	}
	runAtSpanTime(t, "reports a timeout once", func(t *testing.T) {
		disk := newFakeStorage()
		first := startProcessor(t, storageConfig, disk)
		first.setDownstream(always(errDown))
		first.sendAtEndTimes(newPausedRun(tr, 0)[0])
		advanceClock(pastRunTimeout)
		r := startProcessor(t, storageConfig, disk.snapshot())
		advanceClock(pastRunTimeout)
		first.setDownstream(nil)
		assert.Equal(t, 1, first.sumMetric("runs")+r.sumMetric("runs"))
	})
	runWithFakeClock(t, "doesn't delay other tenants' timeouts", func(t *testing.T) {
		const yaml = "storage: store, metadata_keys: [x-tenant], memory_limit_mib: "
		disk, random := newFakeStorage(), rand.New(rand.NewPCG(1, 2))
		first := startProcessor(t, yaml+"2", disk)
		first.setDownstream(always(errDown))
		for i := range 400 {
			_ = first.consumeAs("stuck", newUnfinishedRequest(i, generateRandomText(random, 10_000)))
		}
		advanceClock(time.Minute)
		r := startProcessor(t, yaml+"1", disk.snapshot())
		r.setDownstream(failForStuck(always(errDown)))
		advanceClock(time.Minute)
		require.NoError(t, r.consumeAs("fine", tracetest.Request(tracetest.Trace(9999).Chat("chat", "agent", 0, 9).Usage(1, 1).WithService("fine"))))
		advanceClock(pastRunTimeout)
		assert.Equal(t, 1, r.sumMetric("runs", "service=fine"))
	})
}

func TestRootForwardedBeforeARestartCausesNoFinding(t *testing.T) {
	for name, callEnd := range map[string]float64{"as after a 202": 62 * second, "with a call that is delayed": 15} {
		runAtSpanTime(t, name, func(t *testing.T) {
			const yaml = "storage: store, profile: strict"
			disk := newFakeStorage()
			first := startProcessor(t, yaml, disk)
			first.sendAtEndTimes(tr.Other("root", "", 0, 20))
			advanceClock(20 * time.Second)
			first.stop()
			r := startProcessor(t, yaml, disk)
			advanceClockTo(62 * second)
			r.send(tr.Chat("chat", "root", 10, callEnd).Usage(5, 1))
			advanceClock(pastRunTimeout)
			assert.Empty(t, r.listFindings())
			assert.Zero(t, r.sumMetric("faulty_runs"))
			assert.Equal(t, 5, collectCounts(r)["tokens_counted input"])
		})
	}
}

func TestUnevaluatedSpansCauseNoFinding(t *testing.T) {
	runWithFakeClock(t, "at the memory limit", func(t *testing.T) {
		r, random := startProcessor(t, "memory_limit_mib: 2, metadata_keys: [x-tenant]"), rand.New(rand.NewPCG(1, 2))
		r.setDownstream(failForStuck(always(errDown)))
		for i := range 400 {
			_ = r.consumeAs("stuck", newUnfinishedRequest(100+i, generateRandomText(random, 10_000)))
		}
		advanceClock(time.Minute)
		run := newPausedRun(tr, 0)
		run[0].Set("prompt", generateRandomText(random, 900_000))
		require.NoError(t, r.consumeAs("fine", tracetest.Request(run[0])))
		require.NoError(t, r.consumeAs("fine", tracetest.Request(run[1:]...)))
		advanceClock(pastDecisionWait)
		require.Equal(t, 1, r.sumMetric("spans_unjudged"))
		assert.Equal(t, "incomplete", r.getAttribute("agent", "verdict"))
		assert.Empty(t, r.listFindings())
	})
}

func TestAnAgentThatIsRetriedAfterMinutesOfDowntimeCountsOnce(t *testing.T) {
	runAtSpanTime(t, "without storage", func(t *testing.T) {
		first := startProcessor(t, "")
		first.sendAtEndTimes(tr.Chat("chat1", "agent", 10, second).Usage(100, 10))
		advanceClock(40 * time.Second)
		first.stop()
		advanceClock(4 * time.Minute)
		r := startProcessor(t, "")
		r.send(tr.Agent("agent", "", 0, 50*second).Usage(100, 10))
		advanceClock(pastRunTimeout)
		assert.Equal(t, 100, collectCounts(first, r)["tokens_counted input"])
	})
}
