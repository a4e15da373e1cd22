package processor_test

import (
	"context"
	"errors"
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
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

var (
	errLogsUnavailable = errors.New("the log store is unavailable")
	openRunTokens      = corpus.Tokens{Input: 100, Output: 10}
)

// newOpenRun returns a model call whose agent has not ended.
func newOpenRun(trace tracetest.Trace) tracetest.Span {
	return trace.Chat("chat", "agent", 10, 100).Usage(100, 10)
}

// newPodRequest returns a request whose resources have more than a service's name.
func newPodRequest(spans ...tracetest.Span) ptrace.Traces {
	request := tracetest.Request(spans...)
	for _, resource := range request.ResourceSpans().All() {
		resource.Resource().Attributes().PutStr("k8s.pod.name", "pod-1")
	}
	return request
}

func assertPodResource(t *testing.T, records ...corpus.EmittedRecord) {
	t.Helper()
	require.NotEmpty(t, records)
	expected := newPodRequest(newOpenRun(tr)).ResourceSpans().At(0).Resource().Attributes().AsRaw()
	for _, record := range records {
		assert.Equal(t, expected, record.Resource.Attributes().AsRaw())
	}
}

func blockUntilCanceled(ctx context.Context, _ plog.Logs) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestRecordsHaveTheResourceAndTheTenantOfTheirRun(t *testing.T) {
	for _, hold := range []string{"all", "gen_ai", "none"} {
		runWithFakeClock(t, hold, func(t *testing.T) {
			r, sink := startWithRecords(t, "metadata_keys: [x-tenant], hold: "+hold)
			late := append(newHealthyRun(tr), tr2.Agent("agent", "", 0, 310), tr2.Tool("late", "agent", 220, 5000))
			require.NoError(t, r.consumeAs("acme", newPodRequest(late...)))
			require.NoError(t, r.consumeAs("globex", newPodRequest(newOpenRun(tr))))
			advanceClock(pastDecisionWait)
			assert.Equal(t, map[string]corpus.Tokens{"acme": healthyRunTokens}, sink.sumByTenant())

			advanceClock(pastRunTimeout)
			emitted := sink.readEmitted()
			assert.Equal(t, map[string]corpus.Tokens{"acme": healthyRunTokens, "globex": openRunTokens}, sink.sumByTenant())
			assert.Contains(t, emitted.ListFindings(), fmt.Sprint("violation tool_outlives_agent ", tr2.ID(), " ", tracetest.SpanID("late")))
			assertPodResource(t, append(emitted.Runs, emitted.Findings...)...)
			assert.Equal(t, "gen_ai_validator", sink.listRequests()[0].ResourceLogs().At(0).ScopeLogs().At(0).Scope().Name())
			assert.Equal(t, len(emitted.Runs)+len(emitted.Findings), r.sumMetric("records_sent"))
			assert.Zero(t, r.sumMetric("records_dropped")+r.sumMetric("held_bytes"))
		})
	}
}

func TestACommandLineIsInNoRecordAndNotInRedis(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		const prompt = "summarize the merger"
		c := startClusterWithRecords(t, "", 1)
		request := newPodRequest(newOpenRun(tr))
		attributes := request.ResourceSpans().At(0).Resource().Attributes()
		attributes.PutEmptySlice("process.command_args").AppendEmpty().SetStr(prompt)
		attributes.PutStr("process.command_line", "agent "+prompt)
		c.route(0, request)
		advanceClock(pastDecisionWait)
		c.redis.Update(func(key string, value []byte) []byte {
			assert.NotContains(t, string(value), prompt, key)
			return value
		})
		advanceClock(pastRunTimeout)
		assertPodResource(t, c.readEmitted().Runs...)
	})
}

func TestNoRecordIsEmittedIfTheyAreOff(t *testing.T) {
	for _, yaml := range []string{"queue_only: true", "records: {runs: false, findings: false}"} {
		runWithFakeClock(t, yaml, func(t *testing.T) {
			r, sink := startWithRecords(t, yaml)
			r.sendAndWait(append(newHealthyRun(tr), tr.Tool("late", "agent", 220, 5000), newOpenRun(tr2))...)
			r.stop()
			assert.Empty(t, sink.listRequests())
		})
	}
}

func TestEachLogsPipelineGetsEveryRecordOnce(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		r := newTestProcessor(t, genaivalidatorprocessor.NewFactory(), "")
		healthy, failing := newRecordSink(r), newRecordSink(r)
		require.NoError(t, r.Start(t.Context(), r))
		healthy.start()
		failing.start()
		failing.failWith(errLogsUnavailable)
		r.sendAndWait(newHealthyRun(tr)...)
		require.Len(t, healthy.listRequests(), 1)

		failing.failWith(nil)
		advanceClock(time.Minute)
		assert.Equal(t, healthy.listRequests(), failing.listRequests())
		assert.Equal(t, 1, r.logs.FilterMessageSnippet("several logs pipelines").Len())
	})
}

func TestRecordsWaitForTheLogsPipelineToStart(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		r := newTestProcessor(t, genaivalidatorprocessor.NewFactory(), "")
		sink := newRecordSink(r)
		require.NoError(t, r.Start(t.Context(), r))
		r.sendAndWait(newHealthyRun(tr)...)
		sink.start()
		advanceClock(time.Second)
		assert.Equal(t, healthyRunTokens, sink.readEmitted().SumTokens())
	})
}

func TestAShutdownInEitherOrderLosesNoRecord(t *testing.T) {
	for _, first := range []string{"logs", "traces"} {
		runWithFakeClock(t, first, func(t *testing.T) {
			r, sink := startWithRecords(t, "")
			r.sendAll(newPodRequest(newOpenRun(tr)))
			advanceClock(pastDecisionWait)
			r.sendAll(newPodRequest(append(newHealthyRun(tr2), newOpenRun(tr3))...))
			startTime := time.Now()
			if first == "logs" {
				sink.stop()
			}
			r.stop()
			sink.stop()

			emitted := sink.readEmitted()
			assert.Equal(t, corpus.Tokens{Input: 500, Output: 50}, emitted.SumTokens())
			assertPodResource(t, emitted.Runs...)
			assert.Zero(t, emitted.CopyCount+r.sumMetric("records_dropped"))
			assert.Len(t, r.listSpanNames(), 6)
			assert.Less(t, time.Since(startTime), time.Second)
		})
	}
}

func TestAShutdownWithStorageEmitsTheRunsThatHaveEnded(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		disk := newFakeStorage()
		r, first := startWithRecords(t, "storage: store", disk)
		r.send(append(newHealthyRun(tr), newOpenRun(tr2))...)
		r.stop()
		assert.Equal(t, healthyRunTokens, first.readEmitted().SumTokens())

		r, second := startWithRecords(t, "storage: store", disk)
		r.send(tr2.Agent("agent", "", 0, 900))
		advanceClock(pastRunTimeout)
		assert.Equal(t, openRunTokens, second.readEmitted().SumTokens())
	})
}

func TestFlushAtShutdownEmitsUnfinishedRunsOnce(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		const yaml = "storage: store, records: {flush_at_shutdown: true}"
		disk := newFakeStorage()
		r, first := startWithRecords(t, yaml, disk)
		r.sendAndWait(tr.Agent("agent", "caller", 0, 900), newOpenRun(tr), newOpenRun(tr2))
		first.failWith(errLogsUnavailable)
		time.AfterFunc(2*time.Second, func() { first.failWith(nil) })
		r.stop()
		assert.Equal(t, corpus.Tokens{Input: 200, Output: 20}, first.readEmitted().SumTokens())

		r, second := startWithRecords(t, yaml, disk)
		r.send(tr2.Chat("next", "agent", 200, 300).Usage(7, 1), tr2.Agent("agent", "", 0, 900).Usage(107, 11))
		advanceClock(pastRunTimeout)
		assert.Equal(t, corpus.Tokens{Input: 7, Output: 1}, second.readEmitted().SumTokens())
	})
}

func TestABurstOfRecordsWaitsForASlowPipeline(t *testing.T) {
	for _, trigger := range []string{"timeout", "shutdown"} {
		runWithFakeClock(t, trigger, func(t *testing.T) {
			const runCount = 3000
			r, sink := startWithRecords(t, "memory_limit_mib: 8")
			sink.setResponse(func(context.Context, plog.Logs) error {
				time.Sleep(20 * time.Millisecond)
				return nil
			})
			for trace := range tracetest.Trace(runCount) {
				r.send(newOpenRun(trace + 1))
			}
			advanceClock(map[string]time.Duration{"timeout": pastRunTimeout, "shutdown": pastDecisionWait}[trigger])
			r.stop()
			assert.Len(t, sink.readEmitted().Runs, runCount)
		})
	}
}

// A batch processor before the validator flushes its spans at its own shutdown, which can follow that of the logs pipeline.
func TestSpansAfterTheLogsPipelineHasStoppedAreDelivered(t *testing.T) {
	runWithFakeClock(t, "without storage", func(t *testing.T) {
		r, sink := startWithRecords(t, "")
		sink.stop()
		r.send(newHealthyRun(tr)...)
		r.stop()
		assert.Len(t, r.listSpanNames(), 4)
		assert.Equal(t, 1, r.sumMetric("records_dropped", "reason=shutdown"))
	})
	runWithFakeClock(t, "with storage", func(t *testing.T) {
		disk := newFakeStorage()
		r, sink := startWithRecords(t, "storage: store", disk)
		sink.stop()
		r.send(newHealthyRun(tr)...)
		r.stop()
		assert.Zero(t, r.sumMetric("records_dropped"))

		_, sink = startWithRecords(t, "storage: store", disk)
		advanceClock(time.Second)
		assert.Equal(t, healthyRunTokens, sink.readEmitted().SumTokens())
		assert.Empty(t, disk.listKeys("logs/"))
	})
}

func TestABlockedLogsPipelineLeavesTimeForSpansAtShutdown(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		r, sink := startWithRecords(t, "shutdown_timeout: 20s")
		sink.setResponse(blockUntilCanceled)
		r.send(newHealthyRun(tr)...)
		startTime := time.Now()
		sink.stop()
		r.send(newHealthyRun(tr2)...)
		r.stop()
		assert.LessOrEqual(t, time.Since(startTime), 20*time.Second)
		assert.Len(t, r.listSpanNames(), 8)
		assert.Equal(t, 2, r.sumMetric("records_dropped", "reason=shutdown"))
	})
}

func TestRecordsOutlastAnOutage(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		r, sink := startWithRecords(t, "")
		attemptCount := 0
		sink.setResponse(func(context.Context, plog.Logs) error {
			attemptCount++
			return errLogsUnavailable
		})
		for trace := range tracetest.Trace(20) {
			r.sendAndWait(newHealthyRun(trace + 1)...)
		}
		advanceClock(3 * time.Hour)
		assert.Less(t, attemptCount, 200, "the backoff reaches a minute")

		sink.failWith(nil)
		advanceClock(time.Minute)
		assert.Len(t, sink.readEmitted().Runs, 20)
		assert.Zero(t, sink.readEmitted().CopyCount+r.sumMetric("records_dropped"))
	})
}

func TestRejectedRecordsAreDroppedAndCounted(t *testing.T) {
	for yaml, err := range map[string]error{"": consumererror.NewPermanent(errLogsUnavailable), "retry_on_failure: {enabled: false}": errLogsUnavailable} {
		runWithFakeClock(t, yaml, func(t *testing.T) {
			disk := newFakeStorage()
			r, sink := startWithRecords(t, "storage: store, "+yaml, disk)
			sink.failWith(err)
			r.sendAndWait(newHealthyRun(tr)...)
			assert.Equal(t, 1, r.sumMetric("records_dropped", "reason=rejected"))
			assert.Empty(t, disk.listKeys("logs/"))

			sink.failWith(nil)
			r.sendAndWait(newHealthyRun(tr2)...)
			assert.Equal(t, healthyRunTokens, sink.readEmitted().SumTokens())
		})
	}
}

func TestARecordThatAlwaysFailsBlocksNoOther(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		r, sink := startWithRecords(t, "retry_on_failure: {max_elapsed_time: 5m}")
		sink.setResponse(func(_ context.Context, request plog.Logs) error {
			if corpus.ReadEmitted(request).Runs[0].TraceID() == tr.ID() {
				return errLogsUnavailable
			}
			return nil
		})
		for trace := range tracetest.Trace(20) {
			r.sendAndWait(newHealthyRun(trace + tr)...)
		}
		assert.Len(t, sink.readEmitted().Runs, 19)
		assert.Equal(t, 1, r.sumMetric("records_dropped", "reason=rejected"))
	})
}

func TestABlockedTenantsRecordsGiveWayToSpansAndToOtherTenants(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		const limit, roundCount, runsPerRound = 4 << 20, 100, 100
		r, sink := startWithRecords(t, "memory_limit_mib: 4, metadata_keys: [x-tenant], late_span_window: 1s, correlation: {enabled: false}")
		sink.setResponse(func(ctx context.Context, request plog.Logs) error {
			if getTenant(ctx) == "blocked" {
				return blockUntilCanceled(ctx, request)
			}
			return nil
		})
		for round := range tracetest.Trace(roundCount) {
			var spans []tracetest.Span
			for run := range tracetest.Trace(runsPerRound) {
				spans = append(spans, (1+round*runsPerRound+run).Agent("agent", "", 0, 100).Usage(100, 10))
			}
			require.NoError(t, r.consumeAs("blocked", tracetest.Request(spans...)))
			require.NoError(t, r.consumeAs("healthy", tracetest.Request(spans[0])))
			advanceClock(pastDecisionWait)
			require.LessOrEqual(t, r.sumMetric("held_bytes"), limit)
		}
		assert.Equal(t, map[string]corpus.Tokens{"healthy": {Input: 100 * roundCount, Output: 10 * roundCount}}, sink.sumByTenant())
		assert.Positive(t, r.sumMetric("records_dropped", "reason=memory"))
		assert.Equal(t, roundCount*(runsPerRound+1), r.sumMetric("spans_forwarded"))
		assert.Zero(t, r.sumMetric("releases", "cause=memory")+r.sumMetric("spans_refused")+r.sumMetric("outlines_dropped"))

		sink.stop()
		r.stop()
		assert.Equal(t, roundCount*runsPerRound, r.sumMetric("records_dropped"))
	})
}

func TestEvictedTracesEmitTheirRecords(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		const roundCount, runsPerRound = 240, 50
		r, sink := startWithRecords(t, "memory_limit_mib: 4")
		for round := range tracetest.Trace(roundCount) {
			var spans []tracetest.Span
			for run := range tracetest.Trace(runsPerRound) {
				spans = append(spans, newOpenRun(1+round*runsPerRound+run))
			}
			r.sendAll(newPodRequest(spans...))
			advanceClock(10 * time.Second)
		}
		require.Positive(t, r.sumMetric("outlines_dropped"))
		advanceClock(pastRunTimeout)
		emitted := sink.readEmitted()
		assert.Equal(t, corpus.Tokens{Input: 100 * roundCount * runsPerRound, Output: 10 * roundCount * runsPerRound}, emitted.SumTokens())
		assert.Zero(t, emitted.CopyCount+r.sumMetric("records_dropped"))
		assertPodResource(t, emitted.Runs...)
	})
}

func TestATimeoutAfterACrashHasTheResourceAndTheTenant(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		const yaml = "storage: store, metadata_keys: [x-tenant]"
		disk := newFakeStorage()
		r, _ := startWithRecords(t, yaml, disk)
		require.NoError(t, r.consumeAs("acme", newPodRequest(newOpenRun(tr))))
		advanceClock(pastDecisionWait)

		disk = disk.snapshot()
		_, sink := startWithRecords(t, yaml, disk)
		advanceClock(pastRunTimeout)
		assert.Equal(t, map[string]corpus.Tokens{"acme": openRunTokens}, sink.sumByTenant())
		assertPodResource(t, sink.readEmitted().Runs...)
		assert.Empty(t, disk.listKeys(""))
	})
}

// The late span is from another service, so the process that gets it has not seen the resource of the run.
func TestALateRecordOfAFinishedRunHasItsResource(t *testing.T) {
	late := tr.Chat("late", "agent", 300, 305).Usage(7, 1).WithService("worker")
	runWithFakeClock(t, "after a crash", func(t *testing.T) {
		const yaml = "storage: store, metadata_keys: [x-tenant], num_shards: 1"
		disk := newFakeStorage()
		r, _ := startWithRecords(t, yaml, disk)
		require.NoError(t, r.consumeAs("acme", newPodRequest(append(newHealthyRun(tr2), newHealthyRun(tr)...)...)))
		advanceClock(pastDecisionWait)

		r, sink := startWithRecords(t, yaml, disk.snapshot())
		require.NoError(t, r.consumeAs("acme", tracetest.Request(late)))
		advanceClock(pastRunTimeout)
		assertPodResource(t, sink.readEmitted().Runs...)
	})
	runWithFakeClock(t, "on another replica", func(t *testing.T) {
		c := startClusterWithRecords(t, "", 2)
		c.running[0].sendAll(newPodRequest(newHealthyRun(tr)...))
		advanceClock(pastDecisionWait)
		c.running[1].send(late)
		advanceClock(pastRunTimeout)
		assertPodResource(t, c.running[1].sink.readEmitted().Runs...)
	})
}

func TestAReplicaEmitsTheRecordsOfATraceThatItHasAdopted(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		c := startClusterWithRecords(t, "metadata_keys: [x-tenant]", 2)
		stopped, remaining := c.running[0], c.running[1]
		require.NoError(t, stopped.consumeAs("acme", newPodRequest(newOpenRun(tr))))
		advanceClock(pastDecisionWait)
		c.stop(stopped)
		advanceClock(pastRunTimeout)
		assert.Empty(t, stopped.sink.listRequests())
		assert.Equal(t, map[string]corpus.Tokens{"acme": openRunTokens}, remaining.sink.sumByTenant())
		assertPodResource(t, remaining.sink.readEmitted().Runs...)
	})
}

func TestReplicasEmitTheRecordsOfEvictedTracesOnce(t *testing.T) {
	skipIfShort(t)
	runWithFakeClock(t, "", func(t *testing.T) {
		const roundCount, runsPerRound = 50, 200
		c := startClusterWithRecords(t, "memory_limit_mib: 2", 2)
		// The first replica evicts most of the traces that the second then continues.
		for index, r := range c.running {
			for round := range tracetest.Trace(roundCount) {
				var spans []tracetest.Span
				for run := range tracetest.Trace(runsPerRound) {
					trace := 1 + round*runsPerRound + run
					spans = append(spans, []tracetest.Span{newOpenRun(trace), trace.Agent("agent", "", 0, 900)}[index])
				}
				r.send(spans...)
				advanceClock(pastDecisionWait)
			}
		}
		require.Positive(t, c.running[0].sumMetric("outlines_dropped"))
		advanceClock(pastRunTimeout)
		for _, r := range c.running {
			assert.Zero(t, r.sumMetric("records_dropped"))
		}
		assert.Equal(t, corpus.Tokens{Input: 100 * roundCount * runsPerRound, Output: 10 * roundCount * runsPerRound}, c.readEmitted().SumTokens())
	})
}

// A crashPoint is what a kill directly after a storage transaction leaves.
type crashPoint struct {
	disk     *fakeStorage
	accepted []plog.Logs
}

// assertEveryCrashKeepsTheBill sends requests a decision wait apart. For each storage transaction from the last
// request on, it restarts from there, and compares the distinct records of both processes with check.
func assertEveryCrashKeepsTheBill(t *testing.T, yaml string, requests ...ptrace.Traces) {
	disk := newFakeStorage()
	r := newTestProcessor(t, genaivalidatorprocessor.NewFactory(), "storage: store, "+yaml, disk)
	sink := newRecordSink(r)
	var mu sync.Mutex
	var points []crashPoint
	disk.After = func() {
		mu.Lock()
		defer mu.Unlock()
		// The records are listed last, so that none is missing whose deletion is on the disk.
		points = append(points, crashPoint{disk.snapshot(), sink.listRequests()})
	}
	require.NoError(t, r.Start(t.Context(), r))
	sink.start()
	for _, request := range requests {
		advanceClock(pastDecisionWait)
		mu.Lock()
		points = nil
		mu.Unlock()
		r.sendAll(request)
	}
	advanceClock(pastRunTimeout)
	r.stop()

	oracle := newCheckOracle(t, yaml, requests...)
	require.NotEmpty(t, points)
	for _, point := range points {
		restarted, restartedSink := startWithRecords(t, "storage: store, "+yaml, point.disk)
		advanceClock(pastRunTimeout)
		restarted.stop()
		oracle.assertRecordedTokens(t, corpus.ReadEmitted(append(point.accepted, restartedSink.listRequests()...)...))
		assert.Empty(t, point.disk.listKeys(""))
	}
}

func (o checkOracle) assertRecordedTokens(tb testing.TB, emitted corpus.Emitted) {
	tb.Helper()
	assert.Equal(tb, corpus.Tokens{Input: int64(o.expected["tokens_counted input"]), Output: int64(o.expected["tokens_counted output"])}, emitted.SumTokens())
}

// assertRecordedFindings compares the numbers of warnings and violations by rule.
func (o checkOracle) assertRecordedFindings(tb testing.TB, emitted corpus.Emitted) {
	tb.Helper()
	expected, actual := seriesCounts{}, seriesCounts{}
	for series, count := range o.expected.selectPrefixes("findings warning", "findings violation") {
		expected.add(count, strings.Fields(series)[1:3])
	}
	for _, finding := range emitted.ListFindings() {
		actual.add(1, strings.Fields(finding)[:2])
	}
	assert.Equal(tb, expected, actual)
}

func TestACrashAtAnyTimeLosesAndRepeatsNoUsage(t *testing.T) {
	forEachSeed(t, 60, func(t *testing.T, random *rand.Rand) {
		spans := tracetest.Generate(random, tr, random.IntN(2) == 0).Spans
		var requests []ptrace.Traces
		for part := range slices.Chunk(spans, 1+random.IntN(len(spans))) {
			requests = append(requests, tracetest.Request(part...))
		}
		assertEveryCrashKeepsTheBill(t, "", requests...)
	})
	runWithFakeClock(t, "usage beneath an orphan", func(t *testing.T) {
		issuer := tracetest.Request(tr.Agent("agent", "", 0, 900), tr.Chat("chat", "agent", 10, 100).Usage(100, 10).WithToolCalls(idA))
		assertEveryCrashKeepsTheBill(t, "", issuer, tracetest.Request(newOrphan(), tr2.Chat("inner", "orphan", 120, 190).Usage(50, 5)))
	})
	runWithFakeClock(t, "a compacted trace", func(t *testing.T) {
		skipIfShort(t)
		var requests []ptrace.Traces
		for part := range 6 {
			var spans []tracetest.Span
			for i := part * 4000; i < (part+1)*4000; i++ {
				spans = append(spans, tr.Chat(fmt.Sprint("c", i), "agent", float64(i), float64(i)+0.5).Usage(10, 1))
			}
			requests = append(requests, tracetest.Request(spans...))
		}
		assertEveryCrashKeepsTheBill(t, "memory_limit_mib: 32", append(requests, tracetest.Request(tr.Agent("agent", "", 0, 30000)))...)
	})
}

func TestADimensionThatOnlySpansHaveIsLoggedOnce(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		r := startProcessor(t, "metrics: {dimensions: [user.id, k8s.pod.name, absent]}")
		for trace := range tracetest.Trace(3) {
			r.sendAll(newPodRequest(newOpenRun(trace+1).Set("user.id", "ada").Set("k8s.pod.name", "pod-1")))
			advanceClock(time.Minute)
		}
		lines := r.logs.FilterMessageSnippet("records::attributes").All()
		require.Len(t, lines, 1)
		assert.Contains(t, lines[0].Message, `"user.id"`)
	})
}
