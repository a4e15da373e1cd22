package shard

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/ingest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// A testPipeline is shards between a real ingester and real send queues. It needs a fake clock.
type testPipeline struct {
	*testing.T
	*streamtest.Signals
	group    *Group
	ingester *ingest.Ingester
	next     streamtest.Consumer
}

var testWaits = Timeouts{FullWait: 30 * time.Second, ShortWait: 10 * time.Second, MaxAge: 5 * time.Minute, RunTimeout: time.Hour, LateWindow: 10 * time.Minute}

func startPipeline(t *testing.T, shards int, options ...func(*policy.Config)) *testPipeline {
	p := &testPipeline{T: t, Signals: streamtest.NewSignals()}
	config := policy.DefaultConfig()
	for _, option := range options {
		option(&config)
	}
	monotonicClock := clock.New()
	evaluationSettings, err := config.Resolve(rule.Builtin())
	require.NoError(t, err)
	metrics, err := telemetry.New(p.Settings, nil, telemetry.Gauges{HeldBytes: streamtest.Zero, Limit: streamtest.Zero, TraceStates: streamtest.Zero, StalledTenants: streamtest.Zero, StalledRecords: streamtest.Zero})
	require.NoError(t, err)
	budget := memorylimit.NewBudget(memorylimit.NewLimits(64<<20), false, streamtest.Zero)
	sendQueues := sendqueue.New(sendqueue.Settings{Next: &p.next, Rules: evaluationSettings.Rules, Limits: budget.Limits, Clock: monotonicClock, Observer: metrics})
	p.group = NewGroup(Settings{Shards: shards, Timeouts: testWaits, Evaluation: evaluationSettings, Budget: budget, Clock: monotonicClock, Telemetry: metrics})
	p.ingester = &ingest.Ingester{
		MaxBatchSpans: 1000, Tenants: tenant.NewRegistry(0, budget, sendQueues, metrics.Spans.AddSendOutcome), Shards: p.group.Add, Clock: monotonicClock, Telemetry: metrics,
	}
	p.group.Start(t.Context())
	t.Cleanup(func() {
		p.group.Wait()
		sendQueues.Stop()
	})
	return p
}

// sendAndWait sends spans, and returns the requests that are forwarded within wait.
func (p *testPipeline) sendAndWait(wait time.Duration, spans ...tracetest.Span) []ptrace.Traces {
	before := len(p.next.Accepted())
	require.NoError(p, p.ingester.Consume(p.Context(), tracetest.Request(spans...)))
	<-time.After(wait)
	synctest.Wait()
	return p.next.Accepted()[before:]
}

// truncateLog corrupts the state of key, so that its next evaluation panics.
type truncateLog struct{ key evaluate.TraceKey }

func (m truncateLog) handle(s *shard) {
	state := s.states.store.Find(m.key)
	state.Log = state.Log[:5]
}

func TestPanicForwardsTraceUnchangedAndShardContinues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const corrupted, healthy tracetest.Trace = 1, 2
		p := startPipeline(t, 1)
		p.sendAndWait(time.Minute, corrupted.Chat("chat", "agent", 1, 8).Usage(100, 10))
		p.group.broadcast(truncateLog{evaluate.TraceKey{Trace: corrupted.ID()}})
		synctest.Wait()

		// The second span shows that the trace is not evaluated again without its earlier spans.
		for _, span := range []tracetest.Span{corrupted.Agent("agent", "", 0, 9).Usage(100, 10), corrupted.Chat("late", "agent", 2, 7).Usage(5, 5)} {
			output := p.sendAndWait(time.Minute, span)
			require.Len(t, output, 1)
			expected, err := new(ptrace.JSONMarshaler).MarshalTraces(tracetest.Request(span))
			require.NoError(t, err)
			actual, err := new(ptrace.JSONMarshaler).MarshalTraces(output[0])
			require.NoError(t, err)
			assert.JSONEq(t, string(expected), string(actual))
		}
		assert.Equal(t, map[string]int{"panic": 2}, p.SumByLabel(t, "spans_unjudged", "reason"))
		assert.Equal(t, 1, p.Logs.FilterMessageSnippet("Evaluating a trace failed").Len())

		output := p.sendAndWait(time.Minute, healthy.Chat("chat", "agent", 1, 8).Usage(7, 3), healthy.Agent("agent", "", 0, 9).Usage(7, 3))
		assert.Equal(t, corpus.Tokens{Input: 7, Output: 3}, corpus.Read(output, nil).Tokens)
		p.sendAndWait(2 * testWaits.RunTimeout)
		assert.Zero(t, p.group.settings.Budget.Used())
		assert.Equal(t, 5, p.SumMetric(t, "spans_forwarded"))
	})
}

// blockShard keeps a shard from reading its inbox until it is closed.
type blockShard chan struct{}

func (m blockShard) handle(*shard) { <-m }

func TestGapsAboveTheBacklogTakeNoMemoryAndLeaveRunsIncomplete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const gapCount, skipped = 10 * maxGapBacklog, tracetest.Trace(1)
		<-time.After(time.Until(tracetest.Time(-1).AsTime()))
		p := startPipeline(t, 1)
		p.sendAndWait(time.Second, skipped.Chat("chat", "agent", 1, 8).Usage(100, 10))
		unblocked := make(blockShard)
		p.group.broadcast(unblocked)
		synctest.Wait()
		for trace := tracetest.Trace(gapCount); trace >= skipped; trace-- {
			p.group.Add([]buffer.TraceBatch{{Key: evaluate.TraceKey{Trace: trace.ID()}, ArrivalTime: p.group.settings.Clock.Now(), Flags: tracestate.HasGaps}})
		}
		assert.Equal(t, maxGapBacklog, p.group.shards[0].inbox.countBatches())
		close(unblocked)

		p.sendAndWait(2*testWaits.RunTimeout, skipped.Agent("agent", "", 0, 2000).Usage(300, 30))
		assert.Equal(t, map[string]int{"input": 200, "output": 20}, p.SumByLabel(t, "tokens_unverified", "type"))
		assert.Equal(t, 1, p.SumByLabel(t, "runs", "verdict")["incomplete"])
	})
}

func TestEachTraceHasOneShardAndKeepsItsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const traceCount = 200
		p := startPipeline(t, 4)
		for _, name := range []string{"first", "second", "third"} {
			var spans []tracetest.Span
			for trace := range tracetest.Trace(traceCount) {
				spans = append(spans, (trace+1).Chat(name, "open", 0, 9))
			}
			require.Empty(t, p.sendAndWait(time.Second, spans...))
		}
		p.group.Flush(t.Context())
		synctest.Wait()
		names := map[pcommon.TraceID][]string{}
		for span := range corpus.Spans(p.next.Accepted()...) {
			names[span.TraceID()] = append(names[span.TraceID()], tracetest.Name(span.SpanID()))
		}
		require.Len(t, names, traceCount)
		for _, actual := range names {
			require.Equal(t, []string{"first", "second", "third"}, actual)
		}
		assert.Equal(t, map[string]int{"shutdown": traceCount}, p.SumByLabel(t, "releases", "cause"))
		assert.Equal(t, traceCount, p.group.TraceStateCount())
		for _, s := range p.group.shards {
			assert.Positive(t, s.states.stateCount.Load())
		}
	})
}

func TestRecoverySuspendsTimersAndThenOnlyExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startPipeline(t, 2)
		p.group.SetRecovery(Reading)
		assert.Empty(t, p.sendAndWait(time.Hour, tracetest.Trace(1).Agent("agent", "", 0, 9)))
		p.group.SetRecovery(Retrying)
		p.sendAndWait(2 * testWaits.RunTimeout)
		assert.Len(t, p.next.Accepted(), 1)
		assert.Equal(t, 1, p.group.TraceStateCount())
		p.group.SetRecovery(Recovered)
		synctest.Wait()
		assert.Zero(t, p.group.TraceStateCount())
	})
}

// getPhase reports the phase of the buffered trace with key.
type getPhase struct {
	key    evaluate.TraceKey
	result chan<- buffer.Phase
}

func (m getPhase) handle(s *shard) { m.result <- s.buffer.Find(m.key).Phase }

func TestTraceWaitsInThePhasesThatApplyToIt(t *testing.T) {
	const trace tracetest.Trace = 1
	agent := trace.Agent("agent", "", 0, 9)
	for name, test := range map[string]struct {
		spans []tracetest.Span
		// phases has the phase after the spans' arrival, after the short wait, and after the full wait, until the release.
		phases []buffer.Phase
		reason string
	}{
		"complete": {
			[]tracetest.Span{agent, trace.Chat("chat", "agent", 1, 8)},
			[]buffer.Phase{buffer.WaitingShort},
			"complete",
		},
		"incomplete by its evaluation": {
			[]tracetest.Span{agent, trace.Other("http", "missing", 1, 8)},
			[]buffer.Phase{buffer.WaitingShort, buffer.WaitingFull},
			"decision_wait",
		},
		"incomplete by its flags": {
			[]tracetest.Span{agent, trace.Chat("chat", "agent", 1, 8).Set("gen_ai.response.finish_reasons", "tool_calls")},
			[]buffer.Phase{buffer.WaitingFull, buffer.WaitingFull},
			"decision_wait",
		},
		"missing parent": {
			[]tracetest.Span{trace.Tool("tool", "missing", 1, 8)},
			[]buffer.Phase{buffer.WaitingFull, buffer.WaitingFull, buffer.WaitingForParents},
			"max_trace_age",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := startPipeline(t, 1, func(config *policy.Config) { config.Profile = "strict" })
				waits := []time.Duration{testWaits.ShortWait, testWaits.FullWait - testWaits.ShortWait, testWaits.MaxAge - testWaits.FullWait}
				output := p.sendAndWait(time.Second, test.spans...)
				for i, expected := range test.phases {
					require.Empty(t, output)
					phase := make(chan buffer.Phase)
					p.group.broadcast(getPhase{evaluate.TraceKey{Trace: trace.ID()}, phase})
					require.Equal(t, expected, <-phase)
					output = p.sendAndWait(waits[i])
				}
				assert.Len(t, streamtest.ListSpanNames(output...), len(test.spans))
				assert.Equal(t, map[string]int{test.reason: 1}, p.SumByLabel(t, "releases", "cause"))
			})
		})
	}
}
