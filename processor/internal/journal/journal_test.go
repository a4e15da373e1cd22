package journal

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
)

// A testJournal has been read as the processor reads it at its start.
type testJournal struct {
	*Journal
	*Contents
	disk        *streamtest.Storage
	parts       []StateLogPart
	stateLogs   map[evaluate.TraceKey]*StateLog
	gaps        int
	corruptKeys []string
}

func tryOpenJournal(t *testing.T, records map[string][]byte) (o *testJournal, err error) {
	o = &testJournal{disk: streamtest.NewStorage(records), stateLogs: map[evaluate.TraceKey]*StateLog{}}
	o.Journal, o.Contents, err = Open(t.Context(), Settings{
		Client: o.disk, Rules: rule.Builtin(), TenantKeys: "x-tenant", OnError: func(error) {},
		OnCorruption: func(key string, _ error) { o.corruptKeys = append(o.corruptKeys, key) },
	})
	if err != nil {
		return o, err
	}
	t.Cleanup(func() { assert.NoError(t, o.Close(context.WithoutCancel(t.Context()))) })
	return o, o.ReadStateLogs(t.Context(), func(part *StateLogPart, record *Record) {
		o.parts = append(o.parts, *part)
		if o.stateLogs[part.Key] == nil {
			o.stateLogs[part.Key] = o.NewStateLog()
		}
		if o.stateLogs[part.Key].Restore(part, record) {
			o.gaps++
		}
	})
}

func openJournal(t *testing.T, records map[string][]byte) *testJournal {
	o, err := tryOpenJournal(t, records)
	require.NoError(t, err)
	return o
}

// waitForRecords returns the records once the writer has caught up.
func (o *testJournal) waitForRecords() map[string][]byte {
	synctest.Wait()
	return o.disk.Records()
}

// writeTraces stores a request with one span for each trace, named by the trace's number.
func (o *testJournal) writeTraces(t *testing.T, traces ...tracetest.Trace) *Record {
	var spans []tracetest.Span
	for _, trace := range traces {
		spans = append(spans, trace.Other(fmt.Sprint(trace), "", 0, 9))
	}
	record, err := o.WriteRequest(t.Context(), Request{Tenant: "acme", Spans: tracetest.Request(spans...)}, 0)
	require.NoError(t, err)
	return record
}

func (o *testJournal) markDelivered(part Part) {
	o.NewFlush().NewCheckpoint([]Part{part}, nil, 1).MarkDelivered(1)
}

// appendPart stores a part of a trace's state log in a record of its own.
func (o *testJournal) appendPart(stateLog *StateLog, trace tracetest.Trace) {
	flush := o.NewFlush()
	flush.Add(stateLog, &StateLogPart{Key: evaluate.TraceKey{Trace: trace.ID()}, Time: time.Now()})
	flush.Write()
}

// listUndelivered lists the spans that are to be held again.
func (o *testJournal) listUndelivered(t *testing.T) (names []string) {
	for _, record := range o.Requests {
		request, delivered, err := o.ReadRequest(t.Context(), record)
		require.NoError(t, err)
		for span := range corpus.Spans(request.Spans) {
			if !delivered(span) {
				names = append(names, tracetest.Name(span.SpanID()))
			}
		}
	}
	return names
}

// requireEmptied releases all records found at startup, and checks that only the state record remains.
func (o *testJournal) requireEmptied(t *testing.T) {
	for _, record := range o.Requests {
		o.Unref(record)
	}
	for _, stateLog := range o.stateLogs {
		stateLog.Unref()
	}
	synctest.Wait()
	require.Equal(t, []string{stateKey}, o.disk.Keys())
}

func TestStorageKeepsExactlyTheUnfinishedRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random, o := rand.New(rand.NewPCG(1, 1)), openJournal(t, nil)
		held, retained := map[tracetest.Trace]*Checkpoint{}, map[tracetest.Trace]*StateLog{}
		for next := tracetest.Trace(1); next < 100 || len(held)+len(retained) > 0; {
			switch trace := tracetest.Trace(1 + random.IntN(int(next))); {
			case next < 100 && random.IntN(4) == 0:
				traces := []tracetest.Trace{next, next + 1, next + 2}[:1+random.IntN(3)]
				record, flush := o.writeTraces(t, traces...), o.NewFlush()
				for _, next = range traces {
					retained[next] = o.NewStateLog()
					flush.Add(retained[next], &StateLogPart{Key: evaluate.TraceKey{Trace: next.ID()}})
					held[next] = flush.NewCheckpoint([]Part{record.Part(next.ID())}, retained[next], 2)
					held[next].MarkDelivered(1)
				}
				flush.Write()
				o.Unref(record)
				next++
			case held[trace] != nil && random.IntN(2) == 0:
				held[trace].MarkDelivered(1)
				delete(held, trace)
			case retained[trace] != nil:
				retained[trace].Unref()
				delete(retained, trace)
			default:
				continue
			}

			reopened := openJournal(t, o.waitForRecords())
			var expectedSpans []string
			for trace := range next {
				if held[trace] != nil {
					expectedSpans = append(expectedSpans, fmt.Sprint(trace))
				}
				require.Equal(t, held[trace] != nil || retained[trace] != nil, reopened.stateLogs[evaluate.TraceKey{Trace: trace.ID()}] != nil)
			}
			require.Equal(t, expectedSpans, reopened.listUndelivered(t))
			require.Empty(t, reopened.corruptKeys)
			reopened.requireEmptied(t)
		}
		o.requireEmptied(t)
	})
}

func TestADividedPartIsDoneOnlyWithAllItsSiblings(t *testing.T) {
	for _, order := range [][3]int{{0, 1, 2}, {2, 1, 0}, {1, 0, 2}} {
		synctest.Test(t, func(t *testing.T) {
			o := openJournal(t, nil)
			record := o.writeTraces(t, 1, 2)
			parts := [3]Part{record.Part(tracetest.Trace(1).ID())}
			parts[1] = parts[0].Divide()
			parts[2] = parts[1].Divide()
			for _, i := range order {
				assert.Equal(t, []string{"1", "2"}, openJournal(t, o.waitForRecords()).listUndelivered(t))
				o.markDelivered(parts[i])
			}
			assert.Equal(t, []string{"2"}, openJournal(t, o.waitForRecords()).listUndelivered(t))
			o.Unref(record)
			o.requireEmptied(t)
		})
	}
}

func TestAMissingPartOfAStateLogIsAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := openJournal(t, nil)
		stateLog := o.NewStateLog()
		for range 3 {
			o.appendPart(stateLog, 1)
		}
		records := o.waitForRecords()
		assert.Zero(t, openJournal(t, records).gaps)
		delete(records, stateLog.parts[1].record.Key())
		assert.Equal(t, 1, openJournal(t, records).gaps)
	})
}

func TestSpansWaitForTheirStateLogUntilItCannotBeStored(t *testing.T) {
	for err, expected := range map[error]time.Duration{errors.New("down"): maxRetries * retryInterval, storage.ErrStorageFull: 0} {
		synctest.Test(t, func(t *testing.T) {
			o := openJournal(t, nil)
			stateLog, start := o.NewStateLog(), time.Now()
			synctest.Wait()
			o.disk.Fail(err)
			o.appendPart(stateLog, 1)
			o.NewFlush().NewCheckpoint(nil, stateLog, 1).WaitForTraceState(t.Context())
			assert.Equal(t, expected, time.Since(start))
		})
	}
}

func TestOnlyACrashWhileRequestsAreEnqueuedIsALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := openJournal(t, nil)
		enqueueRequest := func() {
			_, err := o.EnqueueRequest(Request{Spans: ptrace.NewTraces()}, 0)
			require.NoError(t, err)
		}
		for range 3 {
			enqueueRequest()
			<-time.After(busyTimeout - 1)
			assert.Equal(t, time.Now().UnixNano(), openJournal(t, o.waitForRecords()).LastLoss)
		}
		crashTime := time.Now()
		restarted := openJournal(t, o.waitForRecords())
		<-time.After(1)
		assert.Zero(t, openJournal(t, o.waitForRecords()).LastLoss, "after a pause")
		assert.Equal(t, crashTime.UnixNano(), openJournal(t, restarted.waitForRecords()).LastLoss, "after a second restart")
	})
}

func TestStateRecordKeepsTheEvictionWatermark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, start := openJournal(t, nil), time.Now()
		<-time.After(time.Hour)
		assert.WithinDuration(t, start, openJournal(t, o.waitForRecords()).Since, 0)

		o.AdvanceWatermark(start.Add(time.Minute))
		o.AdvanceWatermark(start.Add(time.Second))
		o.Unref(o.writeTraces(t, 1))
		assert.WithinDuration(t, start.Add(time.Minute), openJournal(t, o.waitForRecords()).Since, 0)

		reopened := openJournal(t, map[string][]byte{stateKey: encodeState(state{since: start, tenantKeys: "x-team"})})
		assert.True(t, reopened.OtherTenantKeys)
		assert.WithinDuration(t, time.Now(), reopened.Since, 0)
	})
}
