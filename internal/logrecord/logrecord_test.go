package logrecord_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord/logrecordtest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const (
	trace, otherTrace tracetest.Trace = 1, 2

	callID = "id_7f3a9c2e41d8a"
)

func newStream(t *testing.T) *logrecordtest.Stream {
	return logrecordtest.NewStream(logrecordtest.NewSettings(t, "user.id"))
}

func releaseSpans(stream *logrecordtest.Stream, spans ...tracetest.Span) *logrecordtest.Stream {
	return stream.Add(tracetest.Request(spans...)).Release(record.ReasonDecisionWait)
}

// describeRuns returns the span, sequence, user, input tokens and verdict of each run record.
func describeRuns(stream *logrecordtest.Stream) (runs []string) {
	for _, r := range stream.Records {
		if r.IsFinding() {
			continue
		}
		var user string
		if len(r.Run.Attributes) > 0 {
			user = r.Run.Attributes[0].String()
		}
		runs = append(runs, fmt.Sprintf("%s/%d user=%s %d %s", tracetest.Name(r.Span), r.Run.Sequence, user, r.Run.Usage.Counted[genai.Input], r.Run.Verdict))
	}
	return runs
}

func TestAttributesKeepTheirTypes(t *testing.T) {
	expected := map[string]any{"long": strings.Repeat("é", 200), "negative": int64(-1), "zero": int64(0), "double": -0.5, "true": true, "false": false}
	agent := trace.Agent("a", "", 0, 1000)
	for key, value := range expected {
		require.NoError(t, agent.Attributes().PutEmpty(key).FromRaw(value))
	}
	stream := logrecordtest.NewStream(logrecordtest.NewSettings(t, slices.Collect(maps.Keys(expected))...))
	releaseSpans(stream, agent, trace.Chat("c", "a", 1, 9).Usage(100, 1), trace.Tool("t", "a", 20, 3000)).TimeOut()
	written := plog.NewLogRecord()
	stream.Records[slices.IndexFunc(stream.Records, func(r logrecord.Record) bool { return !r.IsFinding() })].WriteTo(written)
	assert.Subset(t, written.Attributes().AsRaw(), expected)
	assert.Equal(t, []any{"tool_outlives_agent"}, written.Attributes().AsRaw()["gen_ai_validator.rules"])
}

func TestRunRecordHasTheDocumentedKeys(t *testing.T) {
	stream := releaseSpans(newStream(t),
		trace.Other("w", "", 0, 2000).Set("user.id", int64(4711)),
		trace.Agent("a", "w", 0, 1000).Conversation("conversation-1").Failed(),
		trace.Chat("c", "a", 1, 9).Model("gpt-4o-mini").Usage(1_000_000, 0),
		trace.Chat("d", "a", 10, 19).Model("unlisted").Usage(30, 4),
	)
	require.Len(t, stream.Records, 1)
	written := plog.NewLogRecord()
	stream.Records[0].WriteTo(written)
	assert.Equal(t, "Run of a: clean, failed", written.Body().Str())
	assert.Equal(t, "INFO", written.SeverityText())
	assert.Equal(t, "gen_ai_validator.run", written.EventName())
	assert.Equal(t, trace.ID(), written.TraceID())
	assert.Equal(t, tracetest.SpanID("a"), written.SpanID())
	assert.Equal(t, tracetest.Time(1000), written.Timestamp())
	attributes := written.Attributes().AsRaw()
	assert.Len(t, attributes["log.record.uid"], 32)
	delete(attributes, "log.record.uid")
	assert.Equal(t, map[string]any{
		"gen_ai.agent.name": "a", "gen_ai.conversation.id": "conversation-1", "user.id": int64(4711),
		"gen_ai_validator.verdict": "clean", "gen_ai_validator.outcome": "failed",
		"gen_ai_validator.run.sequence": int64(0), "gen_ai_validator.run.top_level": true,
		"gen_ai_validator.run.start_time_unix_nano": int64(tracetest.Time(0)), "gen_ai_validator.run.duration_ns": int64(1e9),
		"gen_ai_validator.run.own_model_calls": int64(2), "gen_ai_validator.run.own_tool_calls": int64(0),
		"gen_ai_validator.usage.input_tokens": int64(1_000_030), "gen_ai_validator.usage.output_tokens": int64(4),
		"gen_ai_validator.usage.cost": 0.15, "gen_ai_validator.usage.unpriced_tokens": int64(34),
	}, attributes)
}

func TestLateSpansAddIncrements(t *testing.T) {
	stream := releaseSpans(newStream(t), trace.Agent("a", "", 0, 1000).Set("user.id", "ann"), trace.Chat("c", "a", 1, 9).Usage(100, 1))
	releaseSpans(stream, trace.Chat("d", "a", 10, 19).Usage(20, 1))
	releaseSpans(stream, trace.Chat("d", "a", 10, 19).Usage(20, 1))
	releaseSpans(stream, trace.Tool("t", "a", 20, 3000)).TimeOut()
	assert.Equal(t, []string{"a/0 user=ann 100 clean", "a/1 user=ann 20 clean", "a/2 user=ann 0 faulty"}, describeRuns(stream))

	written := plog.NewLogRecord()
	for _, r := range stream.Records {
		if r.IsFinding() {
			r.WriteTo(written)
		}
	}
	assert.Equal(t, "gen_ai_validator.finding", written.EventName())
	assert.Equal(t, plog.SeverityNumberError, written.SeverityNumber())
	assert.Equal(t, tracetest.SpanID("t"), written.SpanID())
	assert.Equal(t, "tool_outlives_agent", written.Attributes().AsRaw()["gen_ai_validator.rule"])
	assert.Equal(t, []string{"tool_outlives_agent"}, stream.Records[len(stream.Records)-1].Run.Rules)
}

func TestRecordsHaveWhatALateRecordAddsToThePriceOfACallOnce(t *testing.T) {
	const requestedTierKey, tierKey = "gen_ai.request.service_tier", "gen_ai.response.service_tier"
	newCall := func(name, parent string) tracetest.Span {
		return trace.Chat(name, parent, 1, 900).Model("gpt-4o-mini").Response(callID).WithLibrary(name)
	}
	for name, releases := range map[string][][]tracetest.Span{
		"after the call's run record": {
			{trace.Agent("a", "", 0, 1000), newCall("outer", "a").Usage(1_000_000, 0).Set(requestedTierKey, "batch")},
			{newCall("inner", "outer").Usage(1_000_000, 0).Cached(1000).Set(tierKey, "default")},
		},
		"without usage, in an open trace": {
			{trace.Agent("a", "root", 0, 1000), newCall("outer", "a").Usage(1_000_000, 0).Set(requestedTierKey, "batch")},
			{newCall("inner", "outer").Set(tierKey, "default")},
			{newCall("innermost", "inner").Usage(1_000_000, 0).Cached(1000)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			stream := newStream(t)
			for _, spans := range releases {
				releaseSpans(stream, spans...)
			}
			var total record.RecordedUsage
			for _, r := range stream.TimeOut().Records {
				total.Add(&r.Run.Usage)
			}
			assert.Equal(t, "0.149925", total.Cost.Amount.String())
		})
	}
}

func TestCompactedUsageGetsItsRunAndTheRootsAttribute(t *testing.T) {
	stream := releaseSpans(newStream(t), trace.Chat("c", "a", 1, 9).Usage(100, 1)).Compact()
	releaseSpans(stream, trace.Agent("a", "w", 0, 1000)).Compact()
	assert.Empty(t, describeRuns(stream))
	releaseSpans(stream, trace.Other("w", "", 0, 2000).Set("user.id", "ann")).TimeOut()
	for _, r := range stream.Records {
		assert.True(t, r.IsFinding() || len(r.Run.Attributes) == 1, "%+v", r)
	}
	assert.Equal(t, map[string]int64{"a ann": 100}, sumByRun(stream))
}

func TestUsageBeneathAJoinedToolWaitsForTheIssuersRun(t *testing.T) {
	stream := releaseSpans(newStream(t),
		trace.Chat("c", "a", 1, 9).Usage(100, 1).WithToolCalls(callID),
		otherTrace.Tool("t", "", 10, 90).Call(callID), otherTrace.Chat("d", "t", 20, 30).Usage(7, 1),
	)
	assert.Empty(t, describeRuns(stream))
	releaseSpans(stream, trace.Agent("a", "", 0, 1000).Set("user.id", "ann")).TimeOut()
	var tokens int64
	for _, r := range stream.Records {
		if !r.IsFinding() {
			assert.Equal(t, tracetest.SpanID("a"), r.Span)
			assert.Len(t, r.Run.Attributes, 1)
			tokens += r.Run.Usage.Counted[genai.Input]
		}
	}
	assert.EqualValues(t, 107, tokens)
}

// sumByRun returns the input tokens by agent and user.
func sumByRun(stream *logrecordtest.Stream) map[string]int64 {
	tokensByRun := map[string]int64{}
	for _, r := range stream.Records {
		if key := r.Run.Agent; r.Run.Usage.Counted.HasTokens() {
			for _, attribute := range r.Run.Attributes {
				key += " " + attribute.String()
			}
			tokensByRun[key] += r.Run.Usage.Counted[genai.Input]
		}
	}
	return tokensByRun
}

func TestARecordedTotalCoversOnlyTheLateCallsOfItsOwnRun(t *testing.T) {
	stream := releaseSpans(newStream(t), trace.Agent("a", "", 0, 1000).Usage(100, 10))
	releaseSpans(stream, trace.Chat("d", "b", 30, 39).Usage(70, 7))
	releaseSpans(stream, trace.Chat("c", "a", 1, 9).Usage(100, 10), trace.Tool("t", "a", 10, 90))
	releaseSpans(stream, trace.Agent("b", "t", 20, 80)).TimeOut()
	assert.Equal(t, map[string]int64{"a": 100, "b": 70}, sumByRun(stream))
}

func TestACallThatAGatewayBillsHasTheResourceAttributeOfItsRun(t *testing.T) {
	application := tracetest.Request(trace.Agent("a", "", 0, 1000), trace.Chat("c", "a", 1, 900).Usage(100, 10))
	application.ResourceSpans().At(0).Resource().Attributes().PutStr("user.id", "ann")
	gateway := tracetest.Request(trace.Chat("g", "c", 2, 890).Usage(100, 10).WithService("gateway").WithLibrary("gateway"))
	stream := newStream(t).Add(application, gateway).Release(record.ReasonDecisionWait)
	assert.Equal(t, map[string]int64{"a ann": 100}, sumByRun(stream))
}

func TestAGatewaysOpenTracePassesItsUsageToTheRunBeforeThatExpires(t *testing.T) {
	stream := newStream(t).Add(tracetest.Request(trace.Agent("a", "", 0, 1000).Set("user.id", "ann"))).Release(record.ReasonMaxTraceAge)
	stream.Add(tracetest.Request(otherTrace.Chat("g", "", 2, 890).Usage(100, 10).Response(callID).WithService("gateway").WithLibrary("gateway")))
	stream.Release(record.ReasonMaxTraceAge)
	releaseSpans(stream, trace.Chat("c", "a", 1, 900).Usage(100, 10).Response(callID))
	stream.Add(tracetest.Request(trace.Tool("t", "a", 910, 920))).Release(record.ReasonMaxTraceAge).TimeOut()
	assert.Equal(t, map[string]int64{"a ann": 100}, sumByRun(stream))
}

func TestStateWithoutEmissionsGivesOneWholeRecord(t *testing.T) {
	settings := logrecordtest.NewSettings(t, "user.id")
	stream := logrecordtest.NewStream(settings.WithRecords(policy.Records{}))
	releaseSpans(stream, trace.Agent("a", "", 0, 1000), trace.Chat("c", "a", 1, 9).Usage(100, 1))
	require.Empty(t, stream.Records)
	stream.Restart(settings)
	releaseSpans(stream, trace.Chat("d", "a", 10, 19).Usage(20, 1)).TimeOut()
	assert.Equal(t, []string{"a/0 user= 120 clean"}, describeRuns(stream))
}

func TestLongRunHasOneRecordAndLoadsInLinearTime(t *testing.T) {
	const turnCount = 500
	stream := newStream(t)
	for i := range turnCount {
		start, call := float64(i*100), fmt.Sprintf("%s%dx", callID, i)
		stream.Add(tracetest.Request(
			trace.Chat(fmt.Sprint("c", i), "a", start+1, start+9).Usage(10, 1).WithToolCalls(call),
			trace.Tool(fmt.Sprint("t", i), "a", start+10, start+19).Call(call),
		)).Release(record.ReasonMaxTraceAge)
	}
	releaseSpans(stream, trace.Agent("a", "", 0, turnCount*100).Set("user.id", "ann"))
	assert.Equal(t, []string{"a/0 user=ann 5000 clean"}, describeRuns(stream))
	assert.Less(t, stream.LoadCount, 100*turnCount)
}

func TestPartialLoadThatClosesATraceRecordsAllRuns(t *testing.T) {
	const runCount = 500
	stream := newStream(t).Add(tracetest.Request(trace.Other("w", "", 0, runCount*100).Set("user.id", "ann")))
	var expected []string
	for i := range runCount {
		start, agent, reason := float64(i*100), fmt.Sprint("a", i), record.ReasonMaxTraceAge
		if i == runCount-1 {
			reason = record.ReasonDecisionWait
		}
		stream.Add(tracetest.Request(trace.Agent(agent, "w", start, start+20), trace.Chat(fmt.Sprint("c", i), agent, start+1, start+9).Usage(10, 1))).Release(reason)
		expected = append(expected, agent+"/0 user=ann 10 clean")
	}
	assert.Equal(t, expected, describeRuns(stream))
	assert.Equal(t, expected, describeRuns(releaseSpans(stream, trace.Other("o", "w", 1, 2)).TimeOut()))
}
