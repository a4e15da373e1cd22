package shard

import (
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sharedstate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

const (
	// expiryRetryInterval is how long the timeout of a trace is postponed while the shared state is unavailable.
	expiryRetryInterval = 10 * time.Second
	// expiryTolerance covers the error of converting between the wall clock and the monotonic one.
	expiryTolerance = 100 * time.Millisecond
	openGenAI       = tracestate.HasGenAI | tracestate.Open
)

// A sharedExpiry decides what happens to an expired state that other replicas may have too. Any of them
// can end the trace: the first to find, under the lease, that it has been idle on all for run_timeout.
type sharedExpiry struct {
	settings *Settings
	replicas *synchronizer
	states   *stateManager
	buffer   *buffer.Buffer
	// timers has the states that were stored out of order, for which the store's own timers would be late.
	timers timerHeap
	// unloaded has the timeouts of the open traces whose state is only in the shared storage.
	unloaded timerHeap
}

// needsLease reports whether entry, which has expired, can affect a report of any replica. e may be nil.
func (e *sharedExpiry) needsLease(entry *tracestate.Entry) bool {
	switch {
	case e == nil || entry.Flags.HasAny(tracestate.TenantKeysChanged|tracestate.Unevaluated|tracestate.HasOnlyLoggedCalls):
		return false
	case entry.Flags.IsOpen():
		return true
	}
	// A root that has left alone, as after a 202, can be the parent of a run on another replica if the trace has moved.
	lastChange := time.Unix(0, e.replicas.client.Status().LastChange)
	return !entry.Flags.HasAny(tracestate.HasGenAI) && e.settings.Clock.Time(e.states.getTTLStart(entry)).Sub(lastChange) < e.settings.Timeouts.LateWindow
}

// finish takes the response of tx, and ends its trace or stores its state again.
func (e *sharedExpiry) finish(tx *transaction, now time.Duration) {
	entry := tx.expired
	ttlStart := e.states.getTTLStart(entry)
	if next := e.replicas.merge(tx, &entry.State, ttlStart, now); next != nil {
		entry.Expires = e.states.getExpiry(entry.Flags, ttlStart)
		e.replicas.requestExpiry(next)
		return
	}
	changes := &tx.changes
	expires := e.states.getExpiry(entry.Flags, e.settings.Clock.At(time.Unix(0, changes.LastActive)))
	if changes.BufferedSince != 0 {
		expires = max(expires, clock.After(e.settings.Clock.At(time.Unix(0, changes.BufferedSince)), e.settings.Timeouts.MaxAge)+sharedstate.Timeout)
	}
	switch {
	case tx.failed && entry.Flags.HasAny(tracestate.HasGenAI):
		e.store(&entry.State, entry.Owner().Service, now+expiryRetryInterval)
	case !changes.Open || (!changes.Exists && e.hasExpiredInStorage(ttlStart, now)):
		changes.Open = false
		e.replicas.commit(tx, &entry.State, nil)
		entry.Journal.Unref()
	case expires > now+expiryTolerance:
		e.replicas.commit(tx, &entry.State, nil)
		e.store(&entry.State, entry.Owner().Service, expires)
	default:
		mayHaveMoved := !changes.Exists && e.replicas.client.Status().LastChange > changes.LastActive
		if mayHaveMoved || changes.BufferedSince != 0 {
			entry.Flags |= tracestate.HasGaps
		}
		e.states.finishTrace(entry, now)
		changes.Header = sharedstate.Header{TimedOut: true, LastActive: changes.LastActive}
		entry.ReplaceLog(nil, 0)
		e.replicas.commit(tx, &entry.State, nil)
	}
}

// hasExpiredInStorage reports whether a trace that has been idle here since ttlStart would have been ended
// by another replica so long ago that nothing is left of it. That follows a long downtime of this replica.
func (e *sharedExpiry) hasExpiredInStorage(ttlStart, now time.Duration) bool {
	client := e.replicas.client
	return client.KeepsOpenTraces() && now-ttlStart > client.Expiration()
}

func (e *sharedExpiry) store(state *tracestate.State, service string, expires time.Duration) {
	e.states.store.Put(state, service, expires)
	if e.canAddTimer() {
		e.timers.Push(state.Key, expires)
	}
}

// getTimerBytes returns the memory of the timers. e may be nil.
func (e *sharedExpiry) getTimerBytes() int {
	if e == nil {
		return 0
	}
	return (e.timers.Len() + e.unloaded.Len()) * timerBytes
}

// canAddTimer bounds the timers, which cannot be evicted.
func (e *sharedExpiry) canAddTimer() bool {
	return e.getTimerBytes() < e.settings.Budget.Total/8/e.settings.Shards
}

// tryUnload replaces entry, which is open and evicted, with a timer if the shared storage has its log. Nothing
// is lost then, since the trace's next span or its timeout reads that log again. e may be nil.
func (e *sharedExpiry) tryUnload(entry *tracestate.Entry) bool {
	if e == nil || !e.needsLease(entry) || !e.canAddTimer() {
		return false
	}
	isAdopted := len(entry.Log) == 0 && !entry.Flags.HasAny(tracestate.HasGaps)
	if !isAdopted && !e.replicas.client.HasLog(entry.Cursor, len(entry.Log)) {
		return false
	}
	e.unloaded.Push(entry.Key, entry.Expires)
	e.states.evaluator.saveDecisions(&entry.State)
	entry.Journal.Unref()
	return true
}

// fireUnloadedTimers starts the transactions of the unloaded traces that have expired, and have no newer state.
func (e *sharedExpiry) fireUnloadedTimers(now time.Duration) {
	for e.unloaded.getNextExpiry() <= now && e.replicas.client.IsAvailable() && !e.replicas.isSaturated() {
		key, expires := e.unloaded.Pop()
		if e.buffer.Find(key) != nil || e.replicas.hasTransaction(key) {
			e.unloaded.Push(key, now+expiryRetryInterval)
		} else if entry := e.states.store.Find(key); entry == nil {
			e.replicas.requestExpiry(&transaction{expired: &tracestate.Entry{Key: key, Flags: openGenAI, Expires: expires}})
		} else if !entry.Flags.HasAny(tracestate.HasGenAI) {
			e.adopt(key, "", expires)
		}
	}
}

// fireTimers starts the transactions of the timers that have expired. e may be nil.
func (e *sharedExpiry) fireTimers(now time.Duration) (next time.Duration) {
	if e == nil {
		return clock.Never
	}
	e.fireUnloadedTimers(now)
	for e.timers.getNextExpiry() <= now && !e.replicas.isSaturated() {
		key, _ := e.timers.Pop()
		if entry := e.states.store.Find(key); entry != nil && entry.Expires <= now && e.needsLease(entry) {
			tx := &transaction{expired: new(*entry)}
			e.states.store.Take(key)
			e.replicas.requestExpiry(tx)
		}
	}
	return max(min(e.timers.getNextExpiry(), e.unloaded.getNextExpiry()), now+1)
}

// adopt takes over the timeout of the open trace key, whose log is in the shared storage, unless this shard has one for it.
func (e *sharedExpiry) adopt(key evaluate.TraceKey, service string, expires time.Duration) {
	if entry := e.states.store.Find(key); entry == nil || !entry.Flags.HasAll(openGenAI) {
		state := e.states.store.Take(key)
		state.Flags |= openGenAI
		e.store(&state, service, expires)
	}
}

// listHandover returns the states that other replicas need once this one has stopped. Their logs are not copied.
func (e *sharedExpiry) listHandover() (entries []sharedstate.HandoverEntry) {
	states := slices.Collect(e.states.store.All())
	for _, tx := range e.replicas.pending {
		if tx.expired != nil && (tx.recount == nil || tx.isLocal) {
			states = append(states, tx.expired)
		}
	}
	for _, state := range states {
		if !e.needsLease(state) && (state.Flags.HasAny(tracestate.HasGenAI|tracestate.HasOnlyLoggedCalls) || len(state.Log) == 0) {
			continue
		}
		entry := sharedstate.HandoverEntry{Trace: state.Key, Service: state.Owner().Service, Expires: e.settings.Clock.Time(state.Expires).UnixNano()}
		if !state.Flags.HasAny(tracestate.HasGenAI) {
			entry.Log = state.Log
		}
		entries = append(entries, entry)
	}
	for key, expires := range e.unloaded.All() {
		entries = append(entries, sharedstate.HandoverEntry{Trace: key, Expires: e.settings.Clock.Time(expires).UnixNano()})
	}
	return entries
}
