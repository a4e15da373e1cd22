package processor_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
)

const quarantineConfig = storageConfig + ", action: quarantine"

// crashAtEveryStage returns the storage after a crash with spans at every stage: delivered, delivered while
// their request has undelivered spans, evaluated but not delivered, and buffered.
func crashAtEveryStage(t *testing.T) *fakeStorage {
	const web, open, faulty tracetest.Trace = 4, 5, 6
	disk := newFakeStorage()
	r := startProcessor(t, quarantineConfig, disk)
	send := func(wait time.Duration, spans ...tracetest.Span) {
		require.NoError(t, r.consumeAs("acme", tracetest.Request(spans...)))
		advanceClock(wait)
	}
	send(pastDecisionWait, append(newHealthyRun(tr)[:3], newSpansDeliveredBeforeCrash()...)...)
	send(15*time.Second, web.Other("web", "", 0, 9), open.Chat("chat", "open", 0, 9).Usage(5, 1))
	r.setDownstream(failAndSpoil)
	send(pastDecisionWait, faulty.Agent("quick", "", 0, 100), faulty.Tool("slow", "quick", 50, 800))
	send(0, newHealthyRun(tr)[3])
	// A value this deep has its request stored as JSON.
	var deep any = "deep"
	for range 40 {
		deep = []any{deep}
	}
	send(0, tr2.Other("child", "outlives", 60, 70).Set("deep", deep))
	return disk.snapshot()
}

func newSpansDeliveredBeforeCrash() []tracetest.Span {
	return []tracetest.Span{
		tr2.Agent("other", "", 0, 100).UsageEvent(5, 7, 1, idB).Conversation("talk"),
		tr2.Tool("outlives", "other", 50, 800).Link(tr2, "other"), tr3.Tool("orphan", "", 10, 20).Call(idB),
	}
}

// Each fixture is the storage of a crash with spans at every stage, from the first release with its
// format version. They must never be rewritten.
func TestJournalVersion2Opens(t *testing.T) { checkJournalOpens(t, "../testdata/journal-v2.json") }
func TestJournalVersion3Opens(t *testing.T) { checkJournalOpens(t, "../testdata/journal-v3.json") }

func checkJournalOpens(t *testing.T, path string) {
	synctest.Test(t, func(t *testing.T) {
		disk := loadFakeStorage(t, path)
		r := startProcessor(t, quarantineConfig, disk)
		advanceClock(pastDecisionWait)
		assert.Equal(t, []string{"agent", "chat", "q:child", "q:slow", "quick"}, r.listSpanNames())
		assert.Equal(t, []string{"acme"}, slices.Compact(r.tenants))
		assert.Equal(t, "rollup", r.getAttribute("agent", "usage.role"))
		assert.EqualValues(t, 300, r.getAttribute("agent", "run.input_tokens"))
		assert.Contains(t, r.listFindings(), "violation tool_outlives_agent slow")
		assert.Empty(t, disk.listKeys("request"))

		// A redelivered span is forwarded with its stored decision, and is not counted again.
		require.NoError(t, r.consumeAs("acme", tracetest.Request(append(newHealthyRun(tr)[:3], newSpansDeliveredBeforeCrash()...)...)))
		advanceClock(pastDecisionWait)
		assert.Contains(t, r.listFindings(), "violation tool_outlives_agent outlives")
		assert.EqualValues(t, 200, r.getAttribute("chat2", "usage.input_tokens"))
		assert.EqualValues(t, 7, r.getAttribute("other", "run.input_tokens"))
		assert.Zero(t, r.sumMetric("damaged_records")+r.sumMetric("findings", "level=violation")+r.sumMetric("tokens_counted"))
	})
}

// The fixture is from a release with format version 2, behind a validator with repair: [usage]. Each
// service has a trace with released spans, and one more span in a stored request. It must never be rewritten either.
func TestJournalVersion2WithRepairedCountsOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startProcessor(t, "storage: store", loadFakeStorage(t, "../testdata/journal-v2-repaired.json"))
		advanceClock(pastRunTimeout)
		for service, expectedInput := range map[string]int{
			// A total of 1,300 was repaired to 950, for sub-agents with 200 and, in the request, 150.
			"remainder": 150,
			// A total of 500 was repaired to 300, before a sub-agent with 150 was repaired to 0.
			"offset": 0,
			// Running totals of 100, 220 and 360 were repaired to 100, 120 and 140.
			"loop": 140,
			// A total of 300 was repaired to 0, for calls with 100 and 200.
			"rollup": 200,
			// Of two spans of one call, the request has the one that counts, or the one that was repaired to 0.
			"inner": 100, "outer": 0,
		} {
			assert.Equal(t, expectedInput, r.sumMetric("tokens_counted", "type=input", "service="+service), service)
		}
		assert.Zero(t, r.sumMetric("damaged_records")+r.sumMetric("tokens_unverified")+r.sumMetric("tokens_unexplained"))
		assert.Equal(t, seriesCounts{"findings warning duplicate_model_call outer": 1}, collectCounts(r).selectPrefixes("findings warning", "findings violation"))
	})
}

const holdNoneConfig = storageConfig + ", hold: none"

// crashWithOutbox returns the storage after a crash under hold: none, with unsent log records,
// a transfer of usage from an orphan to tr, and the span metadata of the buffered trace tr3.
func crashWithOutbox(t *testing.T) (crashed *fakeStorage) {
	const finished tracetest.Trace = 4
	disk := newFakeStorage()
	isTransfer := func(op *storage.Operation) bool { return strings.HasPrefix(op.Key, "transfer/") }
	// A transfer may be deleted in the transaction that stores it, so the crash precedes that operation.
	disk.Before = func(ctx context.Context, ops []*storage.Operation) error {
		if !slices.ContainsFunc(ops, isTransfer) || crashed != nil {
			return nil
		}
		if end := slices.IndexFunc(ops, func(op *storage.Operation) bool { return isTransfer(op) && op.Type == storage.Delete }); end >= 0 {
			ops = ops[:end]
		}
		crashed = disk.snapshot()
		return crashed.Batch(ctx, ops...)
	}
	r, sink := startWithRecords(t, holdNoneConfig, disk)
	sink.failWith(errLogsUnavailable)
	send := func(wait time.Duration, spans ...tracetest.Span) {
		require.NoError(t, r.consumeAs("acme", newPodRequest(spans...)))
		advanceClock(wait)
	}
	send(0, newHealthyRun(finished)...)
	send(pastDecisionWait, tr.Agent("agent", "", 0, 900), tr.Chat("chat", "agent", 10, 100).Usage(100, 10).WithToolCalls(idA))
	send(time.Second, newOrphan(), tr2.Chat("inner", "orphan", 120, 190).Usage(50, 5))
	send(pastDecisionWait, newHealthyRun(tr3)[:3]...)
	sink.failWith(nil)
	require.NotNil(t, crashed, "no transfer was stored")
	return crashed
}

// The fixture is a result of crashWithOutbox, and must never be rewritten either.
func TestJournalVersion3WithOutboxOpens(t *testing.T) {
	runWithFakeClock(t, "fixture", func(t *testing.T) { checkOutboxOpens(t, loadFakeStorage(t, "../testdata/journal-v3-outbox.json")) })
	runWithFakeClock(t, "current format", func(t *testing.T) { checkOutboxOpens(t, crashWithOutbox(t)) })
}

func checkOutboxOpens(t *testing.T, disk *fakeStorage) {
	for _, prefix := range []string{"logs/", "transfer/", "request/"} {
		require.NotEmpty(t, disk.listKeys(prefix), prefix)
	}
	r, sink := startWithRecords(t, holdNoneConfig, disk)
	require.NoError(t, r.consumeAs("acme", newPodRequest(tr3.Agent("agent", "", 0, 310))))
	advanceClock(pastRunTimeout)
	assert.Equal(t, []string{"agent"}, r.listSpanNames(), "no span is sent again")
	assert.Equal(t, 300, r.sumMetric("tokens_counted", "type=input"), "only the usage in the stored request is counted")

	// The stored log records have 300 input tokens, the state log of tr 100, the transfer 50, and the request 300.
	assert.Equal(t, map[string]corpus.Tokens{"acme": {Input: 750, Output: 75}}, sink.sumByTenant())
	emitted := sink.readEmitted()
	assert.Equal(t, []string{fmt.Sprint("violation orphaned_tool ", tr2.ID(), " ", tracetest.SpanID("orphan"))}, emitted.ListFindings())
	assertPodResource(t, emitted.Runs...)
	assert.Zero(t, r.sumMetric("damaged_records")+r.sumMetric("records_dropped"))
	assert.Empty(t, disk.listKeys(""))
}

// crashWithUsageJoins returns the storage after a second crash under traffic with hold: none. It
// has a finished run in tr, a repaired span, and each kind of usage join, with 200 deferred input tokens.
func crashWithUsageJoins(t *testing.T) *fakeStorage {
	const explained, excluded, including, included, separated, distinct, repaired tracetest.Trace = 11, 12, 13, 14, 15, 16, 17
	disk := newFakeStorage()
	crash := func(r *testProcessor) {
		require.NoError(t, r.consumeAs("acme", newUnrelatedRequest(0)))
		synctest.Wait()
		disk = disk.snapshot()
	}
	crash(startProcessor(t, holdNoneConfig, disk))
	r, _ := startWithRecords(t, holdNoneConfig, disk)
	for _, spans := range [][]tracetest.Span{
		{
			explained.Agent("agent", "", 0, 5000).Usage(100, 10).Conversation("first"),
			including.Agent("agent", "", 0, 5000).Usage(500, 50).Conversation("second"),
			separated.Chat("outer", "", 6000, 7000).Usage(100, 11),
			repaired.Chat("chat", "", 0, 9).Usage(40, 4).Set("gen_ai_validator.original.gen_ai.usage.input_tokens", 60),
		},
		{
			excluded.Chat("chat", "", 2000, 2900).Usage(100, 10).Conversation("first"),
			included.Chat("chat", "", 11, 899).Usage(200, 20).Conversation("second").Response(idA).WithLibrary("client"),
			distinct.Chat("chat", "", 6300, 7500).Usage(100, 11).WithLibrary("client"),
		},
		{
			explained.Chat("chat", "agent", 10, 900).Usage(100, 10),
			including.Chat("chat", "agent", 10, 900).Usage(200, 20).Response(idA),
			including.Chat("next", "agent", 1000, 1900).Usage(300, 30),
			separated.Chat("inner", "outer", 6001, 6999).Usage(100, 11).WithLibrary("client"),
		},
		newHealthyRun(tr),
	} {
		require.NoError(t, r.consumeAs("acme", newPodRequest(spans...)))
		advanceClock(pastDecisionWait)
	}
	crash(r)
	return disk
}

// The fixture is a result of crashWithUsageJoins, and must never be rewritten either. Package journal checks its fields.
func TestJournalVersion3WithUsageJoinsOpens(t *testing.T) {
	runWithFakeClock(t, "fixture", func(t *testing.T) { checkUsageJoinsOpen(t, loadFakeStorage(t, "../testdata/journal-v3-joins.json")) })
	runWithFakeClock(t, "current format", func(t *testing.T) { checkUsageJoinsOpen(t, crashWithUsageJoins(t)) })
}

func checkUsageJoinsOpen(t *testing.T, disk *fakeStorage) {
	const including tracetest.Trace = 13
	r, sink := startWithRecords(t, holdNoneConfig, disk)
	require.NoError(t, r.consumeAs("acme", tracetest.Request(
		tr.Chat("late", "agent", 300, 305).Usage(7, 1).WithService("worker"),
		including.Agent("sub", "agent", 2000, 3000).WithService("worker"),
		including.Chat("subchat", "sub", 2010, 2900).Usage(70, 7).WithService("worker"),
	)))
	advanceClock(pastRunTimeout)
	assert.Equal(t, 200, r.sumMetric("tokens_counted", "type=input", "service=shop"), "the deferred tokens")
	assert.Equal(t, 77, r.sumMetric("tokens_counted", "type=input", "service=worker"), "the late calls")
	assertPodResource(t, slices.DeleteFunc(sink.readEmitted().Runs, func(run corpus.EmittedRecord) bool { return run.TraceID() != tr.ID() })...)
	assert.Zero(t, r.sumMetric("damaged_records")+r.sumMetric("tokens_unverified"))
	assert.Empty(t, disk.listKeys(""))
}

// addUnknownField adds a field to a message, and to the messages in it down to a depth.
func addUnknownField(t *testing.T, message []byte, depth int) []byte {
	changed := protowire.AppendString(protowire.AppendTag(nil, 900, protowire.BytesType), "from a later release")
	if depth == 0 {
		return append(changed, message...)
	}
	for len(message) > 0 {
		_, _, tag := protowire.ConsumeTag(message)
		inner, size := protowire.ConsumeBytes(message[tag:])
		require.Positive(t, size)
		changed = protowire.AppendBytes(append(changed, message[:tag]...), addUnknownField(t, inner, depth-1))
		message = message[tag+size:]
	}
	return changed
}

func TestARecordWithAnUnknownFieldAndAnUnknownRuleIsDelivered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const frame = 5
		known, unknown := []byte("tool_outlives_agent"), []byte("rule_of_next_summer")
		disk, renamed := crashAtEveryStage(t), 0
		for key, record := range disk.Records() {
			depth := 0
			if strings.HasPrefix(key, "outlines/") {
				depth = 1
			}
			renamed += bytes.Count(record, known)
			content := addUnknownField(t, bytes.ReplaceAll(record[frame:], known, unknown), depth)
			require.NoError(t, disk.Set(t.Context(), key, rewriteHeader(slices.Concat(record[:frame], content), 2)))
		}
		require.Positive(t, renamed)

		r := startProcessor(t, quarantineConfig, disk)
		advanceClock(pastDecisionWait)
		assert.ElementsMatch(t, []string{"agent", "chat", "child", "quick", "slow"}, streamtest.ListSpanNames(r.output()...))
		assert.Contains(t, r.listSpanNames(), "slow", "a span is not quarantined for an unknown rule")
		assert.Equal(t, "rollup", r.getAttribute("agent", "usage.role"), "the trace states were loaded")
		assert.Zero(t, r.sumMetric("damaged_records")+r.sumMetric("spans_unjudged")+r.sumMetric("tokens_counted"))
		assert.Empty(t, disk.listKeys("request"))
		r.assertSpanBalance()
	})
}
