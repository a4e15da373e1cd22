package processor_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// A blockableStorage is a disk whose transactions can be suspended.
type blockableStorage struct {
	*fakeStorage
	isBlocked atomic.Bool
	unblocked chan struct{}
}

func newBlockableStorage() *blockableStorage {
	s := &blockableStorage{fakeStorage: newFakeStorage(), unblocked: make(chan struct{})}
	s.Before = func(context.Context, []*storage.Operation) error {
		if s.isBlocked.Load() {
			<-s.unblocked
		}
		return nil
	}
	return s
}

// newUnrelatedRequest returns a span without a GenAI role, whose resource has paddingBytes.
func newUnrelatedRequest(paddingBytes int) ptrace.Traces {
	request := tracetest.Request(tracetest.Trace(99).Other("http", "", 0, 1))
	request.ResourceSpans().At(0).Resource().Attributes().PutStr("padding", strings.Repeat("x", paddingBytes))
	return request
}

// One request of healthy traffic is acknowledged while the storage is blocked. It is skipped, or else lost in a crash.
func TestHoldNoneReportsNoFalseFindingForARequestThatIsNotStored(t *testing.T) {
	const yaml = "hold: none, memory_limit_mib: 2"
	for name, test := range map[string]struct{ isSkipped, isCrash, hasReplicas bool }{
		"skip and restart":     {isSkipped: true},
		"skip and crash":       {isSkipped: true, isCrash: true},
		"crash":                {isCrash: true},
		"skip and replacement": {isSkipped: true, hasReplicas: true},
		"crash of a replica":   {isCrash: true, hasReplicas: true},
	} {
		t.Run(name, func(t *testing.T) {
			forEachSeed(t, 50, func(t *testing.T, random *rand.Rand) {
				tf := newTraffic(random, 3, 55*time.Minute, func(trace tracetest.Trace) tracetest.Run {
					return tracetest.GenerateWithSingleRecords(random, trace, false)
				})
				advanceClockTo(-second)
				c, disk := startCluster(t, yaml, 0), newBlockableStorage()
				start := func(disk *fakeStorage) *testProcessor {
					if test.hasReplicas {
						return c.start(disk).testProcessor
					}
					return startProcessor(t, "storage: store, "+yaml, disk)
				}
				send := func(r *testProcessor, exports []tracetest.Export) {
					for _, export := range exports {
						advanceClock(time.Until(export.At))
						r.sendAll(export.Request)
					}
				}
				lostIndex := random.IntN(len(tf.exports))
				r := start(disk.fakeStorage)
				send(r, tf.exports[:lostIndex])
				advanceClock(time.Until(tf.exports[lostIndex].At))
				r.sendAll(newUnrelatedRequest(0))
				synctest.Wait()
				disk.isBlocked.Store(true)
				if test.isSkipped {
					r.sendAll(newUnrelatedRequest(300_000))
				}
				r.sendAll(tf.requests[lostIndex])
				synctest.Wait()
				require.Equal(t, test.isSkipped, r.sumMetric("spans_unjudged") > 0)

				nextDisk := disk.fakeStorage
				var countsAtCrash seriesCounts
				if test.isCrash {
					nextDisk = disk.snapshot()
					countsAtCrash = collectCounts(r)
					for _, crashed := range c.running {
						crashed.client.Disconnect()
					}
				}
				close(disk.unblocked)
				r.stop()
				actual := collectCounts(r)
				if test.isCrash {
					actual = countsAtCrash
				}
				if test.hasReplicas {
					// The traces move to a replica with another disk.
					if test.isCrash {
						start(nextDisk)
					}
					nextDisk = newFakeStorage()
				}
				restarted := start(nextDisk)
				send(restarted, tf.exports[lostIndex+1:])
				advanceClock(pastRunTimeout)

				running := []*testProcessor{restarted}
				if test.hasReplicas {
					running = c.listProcessors()[1:]
				}
				for series, n := range collectCounts(running...) {
					actual[series] += n
				}
				expected := evaluateWithProfile(t, "default", tf.requests...)
				assert.LessOrEqual(t, actual["tokens_counted input"], expected["tokens_counted input"])
				for finding, n := range actual.selectPrefixes("findings warning", "findings violation") {
					assert.LessOrEqual(t, n, expected[finding], finding)
				}
			})
		})
	}
}

// The result is lost in the crash, so the next start evaluates the trace again.
func TestMetricsCountOnceIfACrashPrecedesTheWriteOfTheirResult(t *testing.T) {
	for name, test := range map[string]struct {
		spans []tracetest.Span
		// The storage is blocked from blockTime after the request, and the crash is crashDelay later.
		blockTime, crashDelay time.Duration
	}{
		"release": {
			[]tracetest.Span{tr.Agent("agent", "", 0, 1000), tr.Chat("chat", "agent", 10, 900).Usage(100, 10)},
			2 * time.Second, time.Minute,
		},
		"timeout with deferred tokens": {
			[]tracetest.Span{tr.Agent("agent", "", 0, 1000).Model("m1").Usage(100, 10), tr.Chat("chat", "missing", 10, 900).Usage(40, 4)},
			time.Minute, pastRunTimeout,
		},
	} {
		for _, hold := range []string{"all", "none"} {
			runAtSpanTime(t, name+" with hold "+hold, func(t *testing.T) {
				yaml := cachePriceConfig + ", storage: store, hold: " + hold
				disk := newBlockableStorage()
				r := startProcessor(t, yaml, disk.fakeStorage)
				r.send(test.spans...)
				advanceClock(test.blockTime)
				disk.isBlocked.Store(true)
				advanceClock(test.crashDelay)
				actual, actualCost := collectCounts(r), sumCost("cost", r)
				restarted := startProcessor(t, yaml, disk.snapshot())
				close(disk.unblocked)
				advanceClock(pastRunTimeout)

				for series, n := range collectCounts(restarted) {
					actual[series] += n
				}
				// r stands for a processor whose storage recovers instead.
				require.Equal(t, 100, r.sumCountedInput())
				assert.Equal(t, collectCounts(r), actual)
				assert.InDelta(t, sumCost("cost", r), actualCost+sumCost("cost", restarted), 1e-9)
			})
		}
	}
}

func TestHoldNoneStaysExactAfterAShutdownOrAnIdleCrash(t *testing.T) {
	for _, ending := range []string{"shutdown", "crash"} {
		runAtSpanTime(t, ending, func(t *testing.T) {
			const yaml = "hold: none, storage: store"
			disk := newFakeStorage()
			r := startProcessor(t, yaml, disk)
			r.sendAtEndTimes(tr.Tool("tool", "agent", 10, 100))
			if ending == "shutdown" {
				r.stop()
			} else {
				advanceClock(2 * time.Second)
			}
			restarted := startProcessor(t, yaml, disk.snapshot())
			restarted.sendAtEndTimes(tr.Agent("agent", "", 0, minute).Usage(300, 30))
			advanceClock(pastRunTimeout)
			assert.Equal(t, 300, restarted.sumMetric("tokens_counted", "type=input"))
			assert.Equal(t, 1, restarted.sumMetric("runs", "verdict=clean"))
		})
	}
}

// Each request is sent twice, up to five minutes apart, and hold can change in between.
func TestResentRequestsAgreeWithCheckAcrossChangesOfHold(t *testing.T) {
	forEachSeed(t, 50, func(t *testing.T, random *rand.Rand) {
		tf := newTraffic(random, 3, 50*time.Minute, func(trace tracetest.Trace) tracetest.Run {
			return tracetest.Generate(random, trace, random.IntN(3) == 0)
		})
		advanceClockTo(-second)
		disk := newFakeStorage()
		r := startProcessor(t, "hold: none, storage: store", disk)
		processors := []*testProcessor{r}
		for i, export := range tf.exports {
			advanceClock(time.Until(export.At))
			r.sendAll(export.Request)
			if random.IntN(10) == 0 {
				r.stop()
				r = startProcessor(t, "storage: store, hold: "+[]string{"none", "all", "gen_ai"}[random.IntN(3)], disk)
				processors = append(processors, r)
			}
			if i+1 < len(tf.exports) {
				advanceClock(time.Duration(random.Int64N(int64(min(time.Until(tf.exports[i+1].At), 5*time.Minute)) + 1)))
			}
			r.sendAll(export.Request)
		}
		advanceClock(pastRunTimeout)
		assert.Equal(t, evaluateWithProfile(t, "default", tf.requests...).normalizeOrder(), collectCounts(processors...).normalizeOrder())
		assert.Equal(t, listSpanKeys(tf.requests), listSpanKeys(collectOutput(processors)))
	})
}

func listSpanKeys(requests []ptrace.Traces) map[string]bool {
	keys := map[string]bool{}
	for span := range corpus.Spans(requests...) {
		keys[span.TraceID().String()+span.SpanID().String()] = true
	}
	return keys
}
