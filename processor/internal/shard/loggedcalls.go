package shard

import (
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

const (
	// maxLoggedBacklog is the number of unread batches in an inbox above which logged calls are dropped. They reserve no memory before they are read.
	maxLoggedBacklog = 16 * maxUnreadBatches
	// logBytesPerSpan, times the most spans of a trace, is the size up to which a state log takes logged calls.
	logBytesPerSpan = 256
)

// AddLoggedCalls passes the call ids in a tenant's log records to the shards and to the other replicas. It never waits.
func (g *Group) AddLoggedCalls(tenant correlate.Tenant, traces []buffer.LoggedTrace) {
	if g.settings.QueueOnly {
		return
	}
	isOverloaded := false
	for _, s := range g.shards {
		isOverloaded = isOverloaded || s.inbox.countBatches() > maxLoggedBacklog
	}
	if isOverloaded {
		g.settings.Telemetry.Log.Warn("Call ids from log records were dropped, because they arrive faster than they are processed")
		return
	}
	now := g.settings.Clock.Now()
	batches := make([]buffer.TraceBatch, len(traces))
	callCount := 0
	for i, t := range traces {
		batches[i] = newLoggedBatch(evaluate.TraceKey{Tenant: tenant, Trace: t.Trace}, t.Service, t.Spans, now)
		callCount += genai.CountCalls(t.Spans)
		if g.settings.Replicas != nil {
			g.settings.Replicas.ShareLoggedCalls(batches[i].Key, t.Spans)
		}
	}
	g.settings.Telemetry.LoggedCallIDs.Add(callCount)
	g.Add(batches)
}

func newLoggedBatch(key evaluate.TraceKey, service string, spans []genai.LoggedCalls, now time.Duration) buffer.TraceBatch {
	return buffer.TraceBatch{Key: key, Service: service, ArrivalTime: now, Flags: tracestate.HasLoggedCalls, PassthroughLog: packLoggedCalls(spans)}
}

func packLoggedCalls(spans []genai.LoggedCalls) []byte {
	return record.AppendUpdate(nil, &record.StateUpdate{LoggedCalls: spans})
}

// A loggedCallWriter appends the call ids from log records to their traces' state logs, from where they go to
// storage and to other replicas as spans do. They are no spans: they extend no wait, and cause no early release.
type loggedCallWriter struct {
	shard *shard
	// batches, and unindexed with the traces whose new spans may have logged calls, are collected until [loggedCallWriter.flush].
	batches   []buffer.TraceBatch
	unindexed []evaluate.TraceKey
	// isIndexed is scratch space that skips the repeated keys of unindexed.
	isIndexed map[evaluate.TraceKey]bool
}

// flush processes what has been collected from the inbox.
func (w *loggedCallWriter) flush(now time.Duration) {
	s := w.shard
	for i := range w.batches {
		batch := &w.batches[i]
		if s.replicas.deferBatch(batch) {
			continue
		}
		if i > 0 && batch.Key.Tenant != w.batches[i-1].Key.Tenant {
			s.states.flusher.writeState()
		}
		if t := s.buffer.Find(batch.Key); t != nil {
			w.addToBuffered(t, batch, now)
		} else {
			w.addToStored(batch, now)
		}
	}
	s.states.flusher.writeState()
	w.isIndexed = reuse.EmptyMap(w.isIndexed)
	for _, key := range w.unindexed {
		if t := s.buffer.Find(key); t != nil && !w.isIndexed[key] {
			w.isIndexed[key] = true
			w.indexCalls(t, now)
		}
	}
	w.batches, w.unindexed = nil, nil
}

// indexCalls adds the logged calls of t to the index, which is where a tool in another trace finds its issuer.
func (w *loggedCallWriter) indexCalls(t *buffer.Trace, now time.Duration) {
	e := w.shard.evaluator
	isNeeded := w.shard.settings.Index != nil && t.Flags.HasAny(tracestate.HasGenAI) && !t.Flags.HasAny(tracestate.Indexed|tracestate.Unevaluated)
	// Half of the loads are left for the queries of other traces.
	if !isNeeded || int(t.LoadedForIndexing) > maxIndexingLoads/2*t.TotalSpanCount() {
		return
	}
	e.runWithRecover(t.Key, func() { e.core.IndexLoggedCalls(t.Key, buildInput(&t.State, &t.Held), now) })
	t.LoadedForIndexing += int32(e.core.LoadCount())
}

func (w *loggedCallWriter) hasCapacity(state *tracestate.State, batch *buffer.TraceBatch) bool {
	return !state.Flags.HasAny(tracestate.Unevaluated) && len(state.Log)+len(batch.PassthroughLog) <= w.shard.settings.Budget.TraceSpans*logBytesPerSpan
}

func (w *loggedCallWriter) addToBuffered(t *buffer.Trace, batch *buffer.TraceBatch, now time.Duration) {
	s := w.shard
	if !w.hasCapacity(&t.State, batch) {
		return
	}
	s.buffer.UpdateState(t, func() {
		t.AppendLoggedCalls(batch.PassthroughLog)
		s.states.flusher.storeLog(&t.State, getService(t), now)
	})
	w.unindexed = append(w.unindexed, t.Key)
	// The trace may be complete now, and has new index entries to publish.
	if t.Phase < buffer.QueryingShards {
		t.PublishedCount = 0
		s.settings.Timeouts.startWait(t, s.getFirstPhase(t))
	}
}

// addToStored adds batch to the state of a trace whose spans have all been released, or have yet to arrive.
func (w *loggedCallWriter) addToStored(batch *buffer.TraceBatch, now time.Duration) {
	states := w.shard.states
	states.store.Update(batch.Key, batch.Service, func(entry *tracestate.Entry) {
		if entry.Expires == clock.Never || entry.Flags.HasAny(tracestate.HasOnlyLoggedCalls) {
			entry.Flags |= tracestate.HasOnlyLoggedCalls
			entry.Expires = states.getExpiry(entry.Flags, now)
		}
		if !w.hasCapacity(&entry.State, batch) {
			return
		}
		entry.AppendLoggedCalls(batch.PassthroughLog)
		if entry.Flags.HasAny(tracestate.HasGenAI) {
			w.reviseReleased(entry, now)
		}
		states.flusher.storeLog(&entry.State, batch.Service, clock.Before(entry.Expires, states.settings.Timeouts.getStateTTL(entry.Flags)))
	})
}

// reviseReleased indexes the calls of released spans. If they contradict a finished trace's decisions, it
// opens that trace again, so that the next span or the trace's timeout reports what they prove.
func (w *loggedCallWriter) reviseReleased(entry *tracestate.Entry, now time.Duration) {
	s := w.shard
	if entry.LoadedForIndexing > maxIndexingLoads*entry.SpanCount {
		return
	}
	s.evaluator.runWithRecover(entry.Key, func() {
		evaluation := s.evaluator.core.AnalyzeLateCalls(entry.Key, buildInput(&entry.State, nil), now)
		entry.LoadedForIndexing += int32(s.evaluator.core.LoadCount())
		entry.Flags |= tracestate.Indexed
		if !entry.Flags.HasAny(tracestate.Open) && evaluation.HasRevisedCalls() {
			entry.Flags |= tracestate.Open
			entry.Expires = s.states.getExpiry(entry.Flags, now)
		} else if len(evaluation.DependentTraceIDs()) == 0 {
			return
		}
		s.releaser.notifyIndexChanged(entry.Key.Tenant, append(evaluation.DependentTraceIDs(), entry.Key.Trace))
	})
}
