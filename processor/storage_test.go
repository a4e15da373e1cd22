package processor_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const storageConfig = "storage: store, metadata_keys: [x-tenant]"

func TestStorage(t *testing.T) {
	runWithFakeClock(t, "has a request until it is delivered, and trace state until it expires", func(t *testing.T) {
		disk := newFakeStorage()
		r := startProcessor(t, storageConfig, disk)
		r.setDownstream(failAndSpoil)
		r.sendAndWait(newHealthyRun(tr)...)
		assert.Len(t, disk.listKeys("request"), 1)
		r.setDownstream(nil)
		advanceClock(time.Minute)
		assert.Empty(t, disk.listKeys("request"))
		assert.Len(t, disk.listKeys(""), 1)
		advanceClock(15 * time.Minute)
		assert.Empty(t, disk.listKeys(""))
	})
	runWithFakeClock(t, "recovers a crash with its tenant, and repeats nothing delivered", func(t *testing.T) {
		disk := newFakeStorage()
		crashed := startProcessor(t, storageConfig+", late_span_window: 1s", disk)
		require.NoError(t, crashed.consumeAs("a", tracetest.Request(append(newHealthyRun(tr), tr3.Other("web", "", 0, 9), tr2.Chat("held", "open", 0, 9))...)))
		advanceClock(15 * time.Second)
		require.Len(t, crashed.listSpanNames(), 5)
		require.Zero(t, crashed.sumMetric("outlines"))
		crashedAgain := disk.snapshot()
		startProcessor(t, storageConfig+", late_span_window: 1s", crashedAgain)
		advanceClock(time.Second)
		found := crashedAgain.snapshot()
		r := startProcessor(t, storageConfig, found)
		advanceClock(2 * time.Hour)
		assert.Empty(t, found.listKeys(""))
		assert.Equal(t, []string{"held"}, r.listSpanNames())
		assert.Equal(t, []string{"a"}, r.tenants)
		r.assertSpanBalance()
	})
	runWithFakeClock(t, "recovers values at any depth, wherever they are", func(t *testing.T) {
		disk := newFakeStorage()
		crashed := startProcessor(t, storageConfig, disk)
		var sent []ptrace.Traces
		for depth := 25; depth < 55; depth++ {
			for index := range 5 {
				request := tracetest.Request(tr.Tool(fmt.Sprint(depth, index), "", 0, 9).Link(tr2, "other").UsageEvent(1, 1, 1).Set("odd", "\xff\x00").Set("nan", math.NaN()))
				resource := request.ResourceSpans().At(0)
				scope := resource.ScopeSpans().At(0)
				span := scope.Spans().At(0)
				value := [...]pcommon.Map{
					resource.Resource().Attributes(), scope.Scope().Attributes(), span.Attributes(), span.Events().At(0).Attributes(), span.Links().At(0).Attributes(),
				}[index].PutEmpty("nested")
				for range depth {
					value = value.SetEmptyMap().PutEmpty("key")
				}
				value.SetEmptyMap()
				sent = append(sent, request)
			}
		}
		crashed.sendAll(sent...)
		r := startProcessor(t, storageConfig, disk.snapshot())
		advanceClock(time.Hour)
		output := r.output()
		for _, batch := range output {
			action.Strip(batch)
		}
		assert.True(t, slices.Equal(encodeSpans(t, sent...), encodeSpans(t, output...)))
		assert.Zero(t, r.sumMetric("damaged_records"))
	})
	runWithFakeClock(t, "keeps a long run's tokens from counting twice", func(t *testing.T) {
		disk, run := newFakeStorage(), newHealthyRun(tr)
		before := startProcessor(t, storageConfig, disk)
		before.send(run[:3]...)
		before.stop()
		after := startProcessor(t, storageConfig, disk)
		after.sendAndWait(run[3])
		assert.Equal(t, healthyRunTokens, corpus.Read(append(before.output(), after.output()...), nil).Tokens)
	})
	runWithFakeClock(t, "keeps spans that the backend didn't accept, even past the memory limit", func(t *testing.T) {
		disk := newFakeStorage()
		before := startProcessor(t, storageConfig, disk)
		before.setDownstream(failAndSpoil)
		random := rand.New(rand.NewPCG(1, 1))
		for i := range 300 {
			before.sendAll(newUnfinishedRequest(i, generateRandomText(random, 20_000)))
		}
		before.stop()
		assert.Zero(t, before.sumMetric("spans_failed"))
		after := startProcessor(t, storageConfig+", memory_limit_mib: 1", disk)
		after.stop()
		assert.Len(t, after.listSpanNames(), 300)
		assert.Empty(t, disk.listKeys("request"))
	})
	runWithFakeClock(t, "refuses while the disk is full, and still deletes", func(t *testing.T) {
		disk := newFakeStorage()
		r := startProcessor(t, storageConfig, disk)
		r.send(newHealthyRun(tr)...)
		disk.Fail(storage.ErrStorageFull)
		err := r.consumeAs("", tracetest.Request(newHealthyRun(tr2)...))
		require.ErrorIs(t, err, storage.ErrStorageFull)
		assert.False(t, consumererror.IsPermanent(err))
		advanceClock(pastDecisionWait)
		assert.Len(t, r.listSpanNames(), 4)
		assert.Empty(t, disk.listKeys(""))
		assert.Equal(t, 4, r.sumMetric("spans_refused", "reason=storage"))
	})
	runWithFakeClock(t, "keeps trace state for the spans that still need it", func(t *testing.T) {
		disk, run := newFakeStorage(), newHealthyRun(tr)
		before := startProcessor(t, storageConfig, disk)
		before.sendAndWait(run[:3]...)
		before.setDownstream(failAndSpoil)
		before.sendAndWait(run[3])
		advanceClock(time.Hour)
		before.stop()
		after := startProcessor(t, storageConfig, disk)
		advanceClock(pastDecisionWait)
		assert.Equal(t, "rollup", after.getAttribute("agent", "usage.role"))
	})
	runWithFakeClock(t, "retries a checkpoint write, and a read", func(t *testing.T) {
		disk, run := newFakeStorage(), newHealthyRun(tr)
		crashed := startProcessor(t, storageConfig, disk)
		crashed.send(run[:3]...)
		disk.Fail(errDown)
		advanceClock(pastDecisionWait)
		disk.Fail(nil)
		crashed.send(run[3])
		advanceClock(5 * time.Second)
		found := disk.snapshot()
		first, failed := found.listKeys("request")[0], new(atomic.Bool)
		found.onRead(func(key string) error {
			if key == first && !failed.Swap(true) {
				return errDown
			}
			return nil
		})
		after := startProcessor(t, storageConfig, found)
		advanceClock(pastDecisionWait)
		assert.Equal(t, []string{"agent"}, after.listSpanNames())
		assert.Equal(t, "rollup", after.getAttribute("agent", "usage.role"))
		assert.Equal(t, 1, after.sumMetric("storage_errors"))
	})
	runWithFakeClock(t, "recovers one tenant while another is stuck", func(t *testing.T) {
		disk, random := newFakeStorage(), rand.New(rand.NewPCG(1, 1))
		crashed := startProcessor(t, storageConfig, disk)
		for i := range 200 {
			require.NoError(t, crashed.consumeAs("stuck", newUnfinishedRequest(i, generateRandomText(random, 20_000))))
		}
		require.NoError(t, crashed.consumeAs("fine", tracetest.Request(newHealthyRun(tr)...)))
		r := newTestProcessor(t, genaivalidatorprocessor.NewFactory(), storageConfig+", memory_limit_mib: 2", disk.snapshot())
		r.setDownstream(failForStuck(failAndSpoil))
		require.NoError(t, r.Start(t.Context(), r))
		advanceClock(pastDecisionWait)
		assert.Len(t, r.listSpanNames(), 4)
		r.setDownstream(nil)
		advanceClock(2 * pastDecisionWait)
		assert.Len(t, r.listSpanNames(), 204)
	})
	runWithFakeClock(t, "doesn't report a missing parent that was forwarded before a crash", func(t *testing.T) {
		const yaml = storageConfig + ", hold: gen_ai, profile: strict"
		disk := newFakeStorage()
		startProcessor(t, yaml, disk).send(tr.Agent("agent", "", 0, 99), tr.Other("http", "agent", 1, 98), tr.Chat("chat", "http", 2, 97).Usage(1, 1))
		r := startProcessor(t, yaml, disk.snapshot())
		advanceClock(time.Hour)
		assert.Len(t, r.listSpanNames(), 2)
		assert.Empty(t, r.listFindings())
	})
	for _, yaml := range []string{"action: annotate", "action: quarantine, exempt: [{tool: tool}]", "action: quarantine, rules: {tool_outlives_agent: {level: warning}}"} {
		runWithFakeClock(t, "lets a span out of quarantine after a change to "+yaml, func(t *testing.T) {
			disk, tool := newFakeStorage(), tr.Tool("tool", "agent", 50, 800)
			before := startProcessor(t, storageConfig+", action: quarantine", disk)
			before.sendAndWait(tr.Agent("agent", "", 0, 100), tool)
			before.stop()
			require.Equal(t, []string{"agent", "q:tool"}, before.listSpanNames())
			after := startProcessor(t, storageConfig+", "+yaml, disk)
			after.sendAndWait(tool)
			assert.Equal(t, []string{"tool"}, after.listSpanNames())
		})
	}
	runWithFakeClock(t, "skips corrupt records", func(t *testing.T) {
		disk := newFakeStorage()
		crashed := startProcessor(t, storageConfig, disk)
		crashed.sendAndWait(tracetest.Trace(9).Agent("done", "", 0, 9))
		for _, trace := range []tracetest.Trace{tr, tr2, tr3} {
			crashed.send(newHealthyRun(trace)...)
		}
		keys, records := disk.listKeys(""), disk.Records()
		records[keys[0]] = rewriteHeader(records[keys[0]][:40], 2)
		records[keys[1]] = records[keys[1]][:3]
		records[keys[2]] = append([]byte("noise"), records[keys[2]][5:]...)
		found := newFakeStorageWith(records)
		r := startProcessor(t, storageConfig, found)
		advanceClock(pastDecisionWait)
		assert.Len(t, r.listSpanNames(), 4)
		assert.Equal(t, 3, r.sumMetric("damaged_records"))
		assert.Positive(t, r.logs.FilterMessageSnippet("corrupt").Len())
		assert.Empty(t, found.listKeys("request"))
	})
}

// rewriteHeader returns a copy of record with the given version and a valid checksum.
func rewriteHeader(record []byte, version byte) []byte {
	record = append([]byte{0, 0, 0, 0, version}, record[5:]...)
	binary.LittleEndian.PutUint32(record, crc32.Checksum(record[4:], crc32.MakeTable(crc32.Castagnoli)))
	return record
}

func TestStartFailsClearly(t *testing.T) {
	unwalkable, newer := newFakeStorage(), newFakeStorageWith(map[string][]byte{"request/01": rewriteHeader(make([]byte, 9), 3)})
	unwalkable.unwalkable = true
	for message, stores := range map[string][]*fakeStorage{"not among service::extensions": nil, "can't list its keys": {unwalkable}, "format version 3": {newer}} {
		r := newTestProcessor(t, genaivalidatorprocessor.NewFactory(), storageConfig, stores...)
		require.ErrorContains(t, r.Start(t.Context(), r), message)
	}
	assert.Len(t, newer.listKeys(""), 1)

	factory, disk := genaivalidatorprocessor.NewFactory(), newFakeStorage()
	first := newTestProcessor(t, factory, storageConfig, disk)
	second := newTestProcessor(t, factory, storageConfig, disk)
	reloaded := newTestProcessor(t, factory, storageConfig, disk)
	require.NoError(t, first.Start(t.Context(), first))
	require.ErrorContains(t, second.Start(t.Context(), second), "more than one pipeline")
	first.stop()
	require.NoError(t, reloaded.Start(t.Context(), reloaded))
}

// The fixture is the storage after a crash: trace states with every kind of metadata and decision, and
// requests that were partly delivered or undelivered. It was written by a release with format version 1,
// and must never be rewritten.
func TestJournalVersion1Opens(t *testing.T) {
	const yaml = storageConfig + ", action: quarantine"
	delivered := func() []tracetest.Span {
		return append(newHealthyRun(tr)[:3],
			tr2.Agent("other", "", 0, 100).UsageEvent(5, 7, 1, idB).Conversation("talk").Set("gen_ai.tool.call.id", []any{idB}),
			tr2.Tool("outlives", "other", 50, 800).Link(tr2, "other"), tr3.Tool("orphan", "", 10, 20).Call(idB))
	}
	runWithFakeClock(t, "read", func(t *testing.T) {
		disk := loadFakeStorage(t, "../testdata/journal-v1.json")
		r := startProcessor(t, yaml, disk)
		advanceClock(pastDecisionWait)
		assert.Equal(t, []string{"agent", "q:child"}, r.listSpanNames())
		assert.Equal(t, []string{"acme", "acme"}, r.tenants)
		assert.Equal(t, "rollup", r.getAttribute("agent", "usage.role"))
		assert.EqualValues(t, 300, r.getAttribute("agent", "run.input_tokens"))

		// A redelivered span gets its stored decision. If no parent was open, that equals the current decision
		// without the run.own_ attributes.
		require.NoError(t, r.consumeAs("acme", tracetest.Request(delivered()[3:]...)))
		fresh := startProcessor(t, yaml, newFakeStorage())
		fresh.sendAndWait(delivered()[3:]...)
		fresh.findSpan("other").Attributes().RemoveIf(func(key string, _ pcommon.Value) bool { return strings.Contains(key, "run.own_") })
		assert.Equal(t, encodeSpans(t, fresh.output()...), encodeSpans(t, r.output()[2:]...))
		require.NoError(t, r.consumeAs("acme", tracetest.Request(delivered()[:3]...)))
		advanceClock(pastDecisionWait)
		assert.Equal(t, "incomplete", r.getAttribute("chat1", "verdict"))
		assert.EqualValues(t, 200, r.getAttribute("chat2", "usage.input_tokens"))
		assert.Zero(t, r.sumMetric("damaged_records")+r.sumMetric("findings", "level=violation")+r.sumMetric("tokens_counted"))
	})
}
