package shard

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// A stateManager keeps the states of a shard's released traces until they expire or are evicted.
type stateManager struct {
	settings   *Settings
	evaluator  *evaluator
	budget     *memorylimit.Shard
	flusher    *flusher
	store      tracestate.Store
	watermarks watermarks
	// sharedExpiry is nil without replicas.
	sharedExpiry *sharedExpiry
	// joinTimerBytes is the memory of the recounter's join timeouts, which counts as trace state.
	joinTimerBytes int
	// stateCount is store.Len() for the gauge, which another goroutine reads.
	stateCount atomic.Int64
}

func getService(t *buffer.Trace) string { return t.Held.Scopes[0].Scope.Service }

func (m *stateManager) getExpiry(flags tracestate.Flags, ttlStart time.Duration) time.Duration {
	return clock.After(ttlStart, m.settings.Timeouts.getStateTTL(flags))
}

// getTTLStart is the inverse of getExpiry.
func (m *stateManager) getTTLStart(entry *tracestate.Entry) time.Duration {
	return clock.Before(entry.Expires, m.settings.Timeouts.getStateTTL(entry.Flags))
}

// addReleased takes ownership of the state of t, which has been released at now.
func (m *stateManager) addReleased(t *buffer.Trace, now time.Duration) {
	m.store.Put(&t.State, getService(t), m.getExpiry(t.Flags, getTTLStart(t, now)))
}

// getWatermark returns the time up to which the state of t may have been lost.
func (m *stateManager) getWatermark(t *buffer.Trace) record.EvictionWatermark {
	local := m.watermarks.get(t.Key.Tenant, t.Held.Scopes)
	replicas := m.settings.Replicas
	if replicas == nil {
		return local
	}
	status := replicas.Status()
	if replicas.KeepsOpenTraces() {
		// What this replica has lost is still in the shared storage.
		return record.EvictionWatermark{Service: status.CompleteSince, Tenant: status.CompleteSince}
	}
	lastLoss := max(status.CompleteSince, status.LastChange)
	return record.EvictionWatermark{Service: max(local.Service, lastLoss), Tenant: max(local.Tenant, lastLoss)}
}

// addPassthrough adds a batch without held spans to the state of a trace that is not buffered.
func (m *stateManager) addPassthrough(batch *buffer.TraceBatch) {
	if batch.Key.Trace.IsEmpty() {
		return
	}
	m.store.Update(batch.Key, batch.Service, func(state *tracestate.Entry) {
		if maxSpans := m.settings.Budget.TraceSpans; int(state.SpanCount)+batch.PassthroughCount > maxSpans {
			m.evaluator.compactState(&state.State, maxSpans/2)
		}
		batch.MergeInto(&state.State)
		m.flusher.storePassthrough(&state.State, batch)
		state.Expires = m.getExpiry(state.Flags, batch.ArrivalTime)
	})
}

// restore appends part, which was read from source, to its trace's state, and sets extraFlags there.
func (m *stateManager) restore(part *journal.StateLogPart, source *journal.Record, extraFlags tracestate.Flags) {
	m.store.Update(part.Key, part.Service, func(state *tracestate.Entry) {
		if state.Journal == nil {
			state.Journal = m.settings.Journal.NewStateLog()
		}
		hasGap := state.Journal.Restore(part, source)
		hasGenAI := state.Flags.HasAny(tracestate.HasGenAI) || hasGap || part.Open
		for r := range record.ReadLog(string(part.Log), m.settings.Evaluation.Rules) {
			if r.Kind == record.KindSpan {
				state.SpanCount++
				hasGenAI = hasGenAI || r.Span.Metadata.IsGenAI()
			} else if len(r.Update.LoggedCalls) > 0 {
				state.Flags |= tracestate.HasLoggedCalls
			}
		}
		state.Log = append(state.Log, part.Log...)
		state.Journal.StoredBytes = len(state.Log)
		state.Flags |= tracestate.Recovered | extraFlags
		hasSpans := state.SpanCount > 0 || part.Open || !state.Flags.HasAny(tracestate.HasLoggedCalls)
		state.Flags.Set(tracestate.Released, hasSpans)
		state.Flags.Set(tracestate.HasGenAI, hasSpans && (hasGenAI || state.SpanCount == 0))
		state.Flags.Set(tracestate.HasOnlyLoggedCalls, !hasSpans)
		state.Flags.Set(tracestate.HasRoot, part.HasRoot)
		state.Flags.Set(tracestate.Open|tracestate.HasPending, part.Open)
		if hasGap || part.HasGaps {
			state.Flags |= tracestate.HasGaps
		}
		if maxSpans := m.settings.Budget.TraceSpans; part.IsCompacted {
			// Compacting at any other part would emit log records that a later part says were emitted.
			m.evaluator.repeatCompaction(&state.State, maxSpans/2)
		} else if int(state.SpanCount) > maxSpans {
			m.evaluator.compactState(&state.State, maxSpans/2)
		}
		state.Expires = m.getExpiry(state.Flags, m.settings.Clock.At(part.Time))
	})
	m.evictToLimit()
}

// indexRestored adds the restored states to the correlation index, and returns the traces that have pending tools.
func (m *stateManager) indexRestored(now time.Duration) (pendingJoins []evaluate.TraceKey) {
	for state := range m.store.All() {
		m.evaluator.runWithRecover(state.Key, func() { m.evaluator.core.Restore(state.Key, string(state.Log), now) })
		if m.evaluator.core.HasPendingJoin() {
			pendingJoins = append(pendingJoins, state.Key)
		}
		if index := m.settings.Index; index != nil && index.Bytes() > m.settings.Budget.Index {
			index.Trim(now, m.settings.Budget.Index)
		}
	}
	m.evaluator.finishRound()
	return pendingJoins
}

// refreshJoins discards the log index of state, and writes the correlation index's current joins to the log of an open trace.
func (m *stateManager) refreshJoins(state *tracestate.Entry) {
	state.LogIndex = nil
	if !state.Flags.HasAny(tracestate.Open) || state.LoadedForIndexing > maxIndexingLoads*state.SpanCount {
		return
	}
	state.LoadedForIndexing += state.SpanCount
	m.evaluator.runWithRecover(state.Key, func() {
		if log := m.evaluator.core.StoreJoins(state.Key, string(state.Log)); log != nil {
			state.ReplaceLog(log, int(state.SpanCount))
		}
	})
}

// removeExpired removes about one batch of expired states. It postpones the expiry of
// the restored states of pendingTenants, which have requests left to replay.
func (m *stateManager) removeExpired(now time.Duration, pendingTenants []correlate.Tenant) {
	var postponed []tracestate.Entry
	processedBytes := 0
	for entry := range m.store.TakeExpired(now) {
		switch {
		case entry.Flags.HasAny(tracestate.Recovered) && slices.Contains(pendingTenants, entry.Key.Tenant):
			postponed = append(postponed, entry)
		case m.sharedExpiry.needsLease(&entry):
			m.sharedExpiry.replicas.requestExpiry(&transaction{expired: new(entry)})
			processedBytes += leaseOverhead
		default:
			m.finishTrace(&entry, now)
		}
		processedBytes += entry.Bytes()
		if processedBytes > m.settings.Budget.Batch {
			break
		}
	}
	for _, entry := range postponed {
		m.store.Put(&entry.State, entry.Owner().Service, now+time.Minute)
	}
}

// finishTrace disposes of an expired state. For an open trace it first reports
// the tokens, findings and runs that were deferred to the trace's end.
func (m *stateManager) finishTrace(entry *tracestate.Entry, now time.Duration) {
	defer entry.Journal.Unref()
	if !entry.Flags.HasAll(tracestate.HasGenAI|tracestate.Open) || entry.Flags.HasAny(tracestate.TenantKeysChanged|tracestate.Unevaluated) {
		m.evaluator.abandonPending(&entry.State)
		return
	}
	var update []byte
	m.evaluator.runWithRecover(entry.Key, func() {
		release := evaluate.Release{Final: true, Overdue: m.settings.Timeouts.RunTimeout >= m.settings.Timeouts.MaxAge}
		evaluation := m.evaluator.analyze(&entry.State, nil, "")
		result := m.evaluator.decide(&entry.State, evaluation, release, record.EvictionWatermark{}, now)
		update = result.Log()
		if result.LacksParents {
			m.settings.Telemetry.IncompleteTraces.Add(1)
		}
	})
	m.flusher.writeTimeout(entry, update, now)
}

// evictToLimit reports the states' memory to the budget, and evicts states until it is within the limit. Waiting log records get the rest.
// While spans don't need the memory, it pauses for a congested logs pipeline, since an eviction emits records.
func (m *stateManager) evictToLimit() (isPaused bool) {
	usedBytes := func() int {
		return m.store.Bytes() + m.evaluator.savedDecisions.bytes + m.sharedExpiry.getTimerBytes() + m.joinTimerBytes
	}
	exceeds := func(limit int) bool { return usedBytes() > limit && m.store.Len() > 0 }
	for {
		limit := m.budget.SetStateBytes(usedBytes())
		if isPaused || !exceeds(limit) {
			break
		}
		for exceeds(limit) {
			isPaused = m.settings.LogQueue.IsCongested() && m.mayPostponeEviction(usedBytes())
			if isPaused {
				break
			}
			m.evictOne()
		}
	}
	m.stateCount.Store(int64(m.store.Len()))
	m.settings.LogQueue.Trim()
	return isPaused
}

// mayPostponeEviction reports whether spans can do without the memory for as long as the logs pipeline needs.
// It first reports stateBytes, which evictions have changed.
func (m *stateManager) mayPostponeEviction(stateBytes int) bool {
	m.budget.SetStateBytes(stateBytes)
	return !m.budget.HasWaitingRequests() && (m.budget.HasHeadroom() || m.settings.LogQueue.HasBurst())
}

// evictOne reduces the store's size. The state of an open GenAI trace first loses its
// log index, is compacted at its next turn, and is dropped only at its third.
func (m *stateManager) evictOne() {
	entry := m.store.Evict()
	isOpenGenAI := entry.Flags.HasAll(tracestate.HasGenAI | tracestate.Open)
	switch {
	case isOpenGenAI && entry.LogIndex != nil:
		// The index and the spare capacity only save time, whereas compaction loses findings.
		entry.Log = slices.Clone(entry.Log)
		entry.LogIndex = nil
	case isOpenGenAI && m.needsLeaseToEmit(&entry.State):
		m.evictShared(&entry)
		return
	case isOpenGenAI && m.sharedExpiry.tryUnload(&entry):
		return
	case isOpenGenAI && len(entry.Log) > 0 && !entry.Flags.HasAny(tracestate.Compacted):
		// Each span can become two records: a usage sum, and a placeholder for a custom rule.
		m.evaluator.compactState(&entry.State, 2*int(entry.SpanCount))
	default:
		m.dropState(&entry)
		return
	}
	m.store.Put(&entry.State, entry.Owner().Service, entry.Expires)
}

// needsLeaseToEmit reports whether the shared log has all of state, so that any replica may emit its log records.
func (m *stateManager) needsLeaseToEmit(state *tracestate.State) bool {
	replicas := m.settings.Replicas
	return m.flusher.emitter != nil && replicas != nil && replicas.IsAvailable() && replicas.KeepsOpenTraces() && state.Cursor.Covers(len(state.Log))
}

// evictShared first reduces entry to its timeout, as that of an adopted trace. At its next turn it has the trace abandoned under its lease.
func (m *stateManager) evictShared(entry *tracestate.Entry) {
	if len(entry.Log) == 0 {
		m.settings.Telemetry.RecordStateEviction(entry.Owner().Service)
		m.evaluator.group.postRecount(&recountRequest{key: entry.Key, isEviction: true, references: []reference{entry.Journal}})
		return
	}
	m.evaluator.saveDecisions(&entry.State)
	timeoutOnly := tracestate.State{Key: entry.Key, Flags: tracestate.HasGenAI | tracestate.Open | tracestate.Compacted}
	m.flusher.storeLog(&timeoutOnly, entry.Owner().Service, m.getTTLStart(entry))
	m.flusher.writeState()
	entry.Journal.Unref()
	m.store.Put(&timeoutOnly, entry.Owner().Service, entry.Expires)
}

// dropState disposes of an evicted state, and records the loss for later evaluations.
func (m *stateManager) dropState(entry *tracestate.Entry) {
	ttl := m.settings.Timeouts.getStateTTL(entry.Flags)
	lastActive := m.settings.Clock.Time(clock.Before(entry.Expires, ttl))
	switch {
	case entry.Flags.HasAny(tracestate.HasOnlyLoggedCalls):
	case !entry.Flags.HasAny(tracestate.HasGenAI):
		m.evaluator.parentsSince = max(m.evaluator.parentsSince, lastActive.UnixNano())
		if entry.Flags.HasAny(tracestate.HasGaps) {
			// The spans that were forwarded unevaluated may have had any role.
			m.watermarks.recordEviction(entry.Owner(), lastActive, ttl)
		}
	case entry.Flags.HasAny(tracestate.Open):
		m.watermarks.recordEviction(entry.Owner(), lastActive, ttl)
		if m.settings.Journal != nil {
			m.settings.Journal.AdvanceWatermark(lastActive)
		}
		m.settings.Telemetry.RecordStateEviction(entry.Owner().Service)
	}
	m.evaluator.saveDecisions(&entry.State)
	m.evaluator.abandonPending(&entry.State)
	entry.Journal.Unref()
}

// abandonUnstored reports the pending tokens and log records of the states that a shutdown discards. It also emits the records of
// a stored trace that has its root and nothing pending, or of any with FlushAtShutdown, since the storage may never be opened again.
// Until ctx is done, it waits for a congested logs pipeline.
func (m *stateManager) abandonUnstored(ctx context.Context) {
	for entry := range m.store.All() {
		isHandedOver := entry.Cursor != nil && m.settings.Replicas.IsAvailable()
		mayChange := !entry.Flags.HasAny(tracestate.HasRoot) || entry.Flags.HasAny(tracestate.HasPending) || m.settings.Replicas != nil
		if isHandedOver || (entry.Journal != nil && mayChange && !m.settings.FlushAtShutdown) {
			continue
		}
		for ctx.Err() == nil && m.settings.LogQueue.IsCongested() {
			time.Sleep(time.Millisecond)
		}
		// The trace can still get spans if a logs pipeline stops first.
		m.store.Update(entry.Key, "", func(entry *tracestate.Entry) {
			update := m.evaluator.abandonPending(&entry.State)
			entry.Log = append(entry.Log, update...)
			if entry.Journal != nil && update != "" {
				entry.Journal.StoredBytes = len(entry.Log)
			}
		})
	}
}
