package processor_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// listCounters returns the value of each series of r's monotonic counters, and the count of each histogram series.
func listCounters(r *testProcessor) map[string]float64 {
	values := map[string]float64{}
	for _, m := range r.collectMetrics() {
		set := func(labels attribute.Set, value float64) {
			values[strings.TrimPrefix(m.Name, "otelcol_processor_gen_ai_validator_")+" "+labels.Encoded(attribute.DefaultEncoder())] = value
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				if data.IsMonotonic {
					set(point.Attributes, float64(point.Value))
				}
			}
		case metricdata.Sum[float64]:
			for _, point := range data.DataPoints {
				set(point.Attributes, point.Value)
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				set(point.Attributes, float64(point.Count))
			}
		}
	}
	return values
}

func countAlerts(r *testProcessor) int {
	return r.sumMetric("findings", "level=warning") + r.sumMetric("findings", "level=violation")
}

// formatRecords returns each distinct record of sink as text, with its resource.
func formatRecords(sink *recordSink) (records []string) {
	emitted := sink.readEmitted()
	for _, r := range slices.Concat(emitted.Runs, emitted.Findings) {
		records = append(records, fmt.Sprint(r.EventName(), r.TraceID(), r.SpanID(), r.Timestamp(), r.SeverityNumber(), r.Body().AsRaw(),
			r.Attributes().AsRaw(), r.Resource.Attributes().AsRaw()))
	}
	slices.Sort(records)
	return records
}

func TestHoldNoneReportsTheDefaultsMetricsAndRecordsOnTheCorpus(t *testing.T) {
	const settings = "prices: {models: {gpt-4o: {input: 3, output: 15}}}, metrics: {dimensions: [service.version]}, records: {attributes: [user.id, http.route]}"
	recordCount := 0
	caseIndex := 0
	forEachCase(t, func(t *testing.T, _ *corpus.Case, requests []ptrace.Traces) {
		caseIndex++
		if caseIndex%selectSize(1, 10) != 0 {
			return
		}
		held, expectedRecords := startWithRecords(t, settings)
		forwarded, actualRecords := startWithRecords(t, "hold: none, "+settings)
		held.sendAll(requests...)
		forwarded.sendAll(requests...)
		assert.Equal(t, encodeSpans(t, requests...), encodeSpans(t, forwarded.output()...))
		advanceClock(pastRunTimeout)
		assert.Len(t, forwarded.output(), len(requests), "nothing is sent again")
		expected, actual := listCounters(held), listCounters(forwarded)
		// Only the default mode can discard a copy instead of forwarding it.
		expected["spans_forwarded processor=gen_ai_validator"] += expected["spans_discarded processor=gen_ai_validator"]
		expected["spans_discarded processor=gen_ai_validator"] = 0
		assert.InDeltaMapValues(t, expected, actual, 1e-9)
		assert.Equal(t, formatRecords(expectedRecords), formatRecords(actualRecords))
		recordCount += len(formatRecords(actualRecords))
	})
	assert.Positive(t, recordCount)
}

func TestHoldNoneForwardsTheSameRequestAndReturnsTheSameError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startProcessor(t, "hold: none")
		assert.False(t, r.Capabilities().MutatesData)
		request := tracetest.Request(newHealthyRun(tr)...)
		for span := range corpus.Spans(request) {
			span.Attributes().PutStr("gen_ai_validator.verdict", "forged")
		}
		expected := encodeSpans(t, request)
		request.MarkReadOnly()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		retryable := errors.New("unavailable")
		for _, expectedErr := range []error{retryable, consumererror.NewTraces(retryable, ptrace.NewTraces()), consumererror.NewPermanent(retryable)} {
			r.setDownstream(func(actualCtx context.Context, actual ptrace.Traces) error {
				assert.Same(t, ctx, actualCtx)
				isSameRequest := actual == request
				assert.True(t, isSameRequest, "the pdata is the caller's")
				return expectedErr
			})
			assert.Equal(t, expectedErr, r.ConsumeTraces(ctx, request))
		}
		assert.Equal(t, expected, encodeSpans(t, request))
		advanceClock(pastRunTimeout)
		assert.Equal(t, 300, r.sumMetric("tokens_counted", "type=input"), "a resent request counts once")
		assert.Equal(t, 1, r.sumMetric("runs", "verdict=clean"))
		assert.Zero(t, r.sumMetric("spans_refused"))
		r.assertSpanBalance()
	})
}

func TestHoldNoneCountsARequestThatIsResentAfterItsEvaluationOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startProcessor(t, "hold: none")
		r.setDownstream(func(context.Context, ptrace.Traces) error { return errors.New("unavailable") })
		require.Error(t, r.consumeAs("", tracetest.Request(newHealthyRun(tr)...)))
		advanceClock(pastDecisionWait)
		r.setDownstream(nil)
		r.send(newHealthyRun(tr)...)
		advanceClock(pastRunTimeout)
		assert.Equal(t, 300, r.sumMetric("tokens_counted", "type=input"))
		assert.Equal(t, 1, r.sumMetric("runs"))
		assert.Equal(t, 4, r.sumMetric("spans_received"))
	})
}

func TestHoldNoneEvaluatesWhileTheNextConsumerMutatesAndBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startProcessor(t, "hold: none")
		unblocked := make(chan struct{})
		r.setDownstream(func(_ context.Context, request ptrace.Traces) error {
			request.MoveTo(ptrace.NewTraces())
			<-unblocked
			return nil
		})
		go func() { assert.NoError(t, r.ConsumeTraces(t.Context(), tracetest.Request(newHealthyRun(tr)...))) }()
		advanceClock(pastDecisionWait)
		assert.Equal(t, 1, r.sumMetric("runs", "verdict=clean"))
		close(unblocked)
		r.assertSpanBalance()
		assert.Equal(t, 4, r.sumMetric("spans_forwarded"))
	})
}

func TestHoldNoneJoinsAnOrphanByLoggedCallIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counters []map[string]float64
		for _, yaml := range []string{"", "hold: none"} {
			r := startProcessor(t, yaml)
			r.send(newUnlistedRun(tr)...)
			r.startLogs().send(tr.Logs("chat", idA))
			r.send(newOrphan())
			advanceClock(pastRunTimeout)
			assert.Equal(t, 1, r.sumMetric("runs"), "the orphan is part of its issuer's run")
			counters = append(counters, listCounters(r))
		}
		assert.Equal(t, counters[0], counters[1])
	})
}

func TestHoldNoneCountsARunAcrossReplicasOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startCluster(t, "hold: none", 3)
		for i, span := range newHealthyRun(tr) {
			c.running[i%3].sendAndWait(span)
		}
		reference := startProcessor(t, "")
		reference.send(newHealthyRun(tr)...)
		advanceClock(pastRunTimeout)
		assert.Equal(t, collectCounts(reference), c.collectCounts())
		assert.Equal(t, []string{"agent", "chat1", "chat2", "tool"}, c.mergeOutput().listSpanNames())
	})
}

func TestHoldNoneForwardsWhatOtherModesRefuse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startProcessor(t, "hold: none, metadata_keys: [x-tenant], metadata_cardinality_limit: 1")
		request := tracetest.Request(newHealthyRun(tr)...)
		require.NoError(t, r.consumeAs("a", request))
		require.NoError(t, r.consumeAs("b", request))
		r.stop()
		require.NoError(t, r.consumeAs("c", request))
		assert.Equal(t, []string{"a", "b", "c"}, r.tenants)
		assert.Equal(t, 1, r.sumMetric("runs"))
		assert.Equal(t, 4, r.sumMetric("spans_unjudged", "reason=tenants"))
		assert.Equal(t, 4, r.sumMetric("spans_unjudged", "reason=stopped"))
	})
}

// Each span of a healthy run is in a request of its own, so a skipped request leaves its trace incomplete.
func TestHoldNoneUnderMemoryPressureLosesNoSpanAndReportsNoFalseFinding(t *testing.T) {
	for name, yaml := range map[string]string{"memory": "", "blocked storage": "storage: store"} {
		runWithFakeClock(t, name, func(t *testing.T) {
			store, unblocked := newFakeStorage(), make(chan struct{})
			r := startProcessor(t, "hold: none, memory_limit_mib: 1, rules: {missing_parent: {level: warning}}, "+yaml, store)
			synctest.Wait()
			store.Before = func(context.Context, []*storage.Operation) error {
				<-unblocked
				return nil
			}
			const runsPerRound, roundCount = 200, 20
			random := rand.New(rand.NewPCG(1, 1))
			for round := range roundCount {
				var requests [4][]tracetest.Span
				for run := range runsPerRound {
					spans := newHealthyRun(tracetest.Trace(1 + round*runsPerRound + run))
					for i, spanIndex := range random.Perm(len(spans)) {
						requests[i] = append(requests[i], spans[spanIndex])
					}
				}
				for _, spans := range requests {
					r.send(spans...)
				}
				if round%5 == 4 {
					synctest.Wait()
				}
			}
			assert.Equal(t, 4*runsPerRound*roundCount, r.sumMetric("spans_forwarded"))
			close(unblocked)
			advanceClock(pastRunTimeout)
			assert.Positive(t, r.sumMetric("spans_unjudged", "reason=memory"))
			assert.Zero(t, countAlerts(r), collectCounts(r))
			assert.LessOrEqual(t, r.sumMetric("tokens_counted", "type=input"), 300*runsPerRound*roundCount)
		})
	}
}

// Skipping any of a healthy corpus case's requests must not make it look faulty. The limit on tenants forces the skip.
func TestHoldNoneReportsNoFalseFindingAfterASkippedRequest(t *testing.T) {
	const yaml = "hold: none, metadata_keys: [x-tenant], metadata_cardinality_limit: 1, decision_wait: 1s, rules: {missing_parent: {level: warning}}"
	caseIndex := 0
	forEachCase(t, func(t *testing.T, _ *corpus.Case, requests []ptrace.Traces) {
		caseIndex++
		if len(requests) < 2 || caseIndex%selectSize(1, 5) != 0 {
			return
		}
		process := func(skippedIndex int) *testProcessor {
			r := startProcessor(t, yaml)
			if skippedIndex >= 0 {
				require.NoError(t, r.consumeAs("other", tracetest.Request(tr.Other("http", "", 0, 9))))
				r.sendAll(requests[skippedIndex])
				require.Equal(t, requests[skippedIndex].SpanCount(), r.sumMetric("spans_unjudged", "reason=tenants"))
				advanceClock(pastDecisionWait)
			}
			for i, request := range requests {
				if i != skippedIndex {
					r.sendAll(request)
				}
			}
			advanceClock(pastRunTimeout)
			return r
		}
		whole := process(-1)
		if countAlerts(whole) > 0 {
			return
		}
		for _, skippedIndex := range []int{0, len(requests) / 2, len(requests) - 1} {
			r := process(skippedIndex)
			assert.Zero(t, countAlerts(r), "request %d of %d: %v", skippedIndex, len(requests), collectCounts(r))
			assert.LessOrEqual(t, r.sumMetric("findings", "rule=missing_parent"), whole.sumMetric("findings", "rule=missing_parent"))
		}
	})
}

func TestHoldNoneStoresOnlyMetadataAndEvaluatesItAfterACrash(t *testing.T) {
	for _, holdAfterCrash := range []string{"none", "all", "gen_ai"} {
		runWithFakeClock(t, holdAfterCrash, func(t *testing.T) {
			store, spans := newFakeStorage(), newHealthyRun(tr)
			request := tracetest.Request(spans[:3]...)
			for span := range corpus.Spans(request) {
				span.Attributes().PutStr("gen_ai.input.messages", tracetest.Secret)
			}
			startProcessor(t, "hold: none, storage: store", store).sendAll(request)
			synctest.Wait()
			crashed := store.snapshot()
			require.NotEmpty(t, crashed.listKeys("request/"))
			for _, value := range crashed.Records() {
				assert.NotContains(t, string(value), tracetest.Secret)
			}

			r, sink := startWithRecords(t, fmt.Sprintf("hold: %s, storage: store", holdAfterCrash), crashed)
			r.sendAndWait(spans[3])
			assert.Equal(t, []string{"agent"}, r.listSpanNames(), "no span is sent again")
			assert.Equal(t, 300, r.sumMetric("tokens_counted", "type=input"))
			assert.Equal(t, 1, r.sumMetric("runs", "verdict=clean"))
			r.assertSpanBalance()
			advanceClock(pastRunTimeout)
			assert.Equal(t, healthyRunTokens, sink.readEmitted().SumTokens())
			assert.Empty(t, crashed.listKeys(""))
		})
	}
}

func TestHoldNoneLosesNoRecordInACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newFakeStorage()
		r, sink := startWithRecords(t, "hold: none, storage: store", store)
		sink.failWith(errors.New("unavailable"))
		r.sendAndWait(newHealthyRun(tr)...)
		r.send(newHealthyRun(tr2)...)
		synctest.Wait()

		restarted, sinkAfterCrash := startWithRecords(t, "hold: none, storage: store", store.snapshot())
		sink.failWith(nil)
		advanceClock(pastRunTimeout)
		assert.Len(t, formatRecords(sinkAfterCrash), 2)
		assert.Equal(t, formatRecords(sink), formatRecords(sinkAfterCrash))
		assert.Empty(t, restarted.output())
	})
}

func TestHoldNoneDeliversWhatAnotherModeHasStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, spans := newFakeStorage(), newHealthyRun(tr)
		startProcessor(t, "storage: store", store).send(spans[:2]...)
		crashed := store.snapshot()
		r := startProcessor(t, "hold: none, storage: store", crashed)
		r.sendAndWait(spans[2:]...)
		assert.Equal(t, []string{"agent", "chat1", "chat2", "tool"}, r.listSpanNames())
		assert.Equal(t, 300, r.sumMetric("tokens_counted", "type=input"))
		r.assertSpanBalance()
		assert.Empty(t, crashed.listKeys("request/"))
	})
}
