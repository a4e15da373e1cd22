package shard

import (
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

const (
	// recountDelay is how long a recount is postponed if its trace has been loaded too often, or its lease has failed.
	recountDelay = 5 * time.Second
	// maxRecountTimers bounds a shard's postponed recounts, and also its join timeouts.
	maxRecountTimers = 1 << 16
)

// A recountRequest says that the runs of a trace may have changed without a new span.
type recountRequest struct {
	key evaluate.TraceKey
	// records are state updates to append to the trace's log.
	records []byte
	// references keep in the journal what would repeat the request after a crash.
	references []reference
	// isEviction is set if this replica no longer has a timeout for the trace, which must then emit its log records.
	isEviction bool
	// timedOut is set if the trace's pending tools can wait no longer.
	timedOut bool
	// sharesLog is set if the trace needs a lease in any case, because the shared log lacks some of the local one.
	sharesLog bool
	// hasGenAI is set if the trace is known to have GenAI spans, whichever replica has its state.
	hasGenAI bool
	// isPostponed is set once the request has waited for recountDelay.
	isPostponed bool
}

// A reference keeps something in the journal.
type reference interface{ Unref() }

// A recounter applies to a shard's traces what tools in other traces add to their runs, and resolves their
// own pending tools. With replicas it does so under the trace's lease, so the trace may be any replica's.
type recounter struct {
	settings  *Settings
	group     *Group
	buffer    *buffer.Buffer
	states    *stateManager
	evaluator *evaluator
	flusher   *flusher
	replicas  *synchronizer

	// requests has one merged request per trace, each with a timer in due.
	requests map[evaluate.TraceKey]*recountRequest
	due      timerHeap
	// joinTimeouts has the traces with pending tools.
	joinTimeouts timerHeap
	shuttingDown bool
}

// schedule has request processed at dueTime, or with the trace's earlier request. The group must have counted it.
func (r *recounter) schedule(request *recountRequest, dueTime time.Duration) {
	earlier := r.requests[request.key]
	if earlier == nil {
		r.requests[request.key] = request
		r.due.Push(request.key, dueTime)
		return
	}
	earlier.records = append(earlier.records, request.records...)
	earlier.references = append(earlier.references, request.references...)
	earlier.isEviction = earlier.isEviction || request.isEviction
	earlier.timedOut = earlier.timedOut || request.timedOut
	earlier.sharesLog = earlier.sharesLog || request.sharesLog
	earlier.hasGenAI = earlier.hasGenAI || request.hasGenAI
	r.group.recountCount.Add(-1)
}

// startJoinTimeout ends the wait of the pending tools of key once they have left the correlation index.
// Timers cannot be evicted, so they get at most 1/16 of the memory limit. A trace without one waits for its end.
func (r *recounter) startJoinTimeout(key evaluate.TraceKey, now time.Duration) {
	maxTimers := min(maxRecountTimers, r.settings.Budget.Total/16/r.settings.Shards/timerBytes)
	if r.settings.Index != nil && r.joinTimeouts.Len() < maxTimers {
		r.joinTimeouts.Push(key, clock.After(now, r.settings.Index.Window()))
		r.states.joinTimerBytes += timerBytes
	}
}

// startShutdown makes all requests due, now and later.
func (r *recounter) startShutdown() {
	r.shuttingDown = true
	var due timerHeap
	for key := range r.due.All() {
		due.Push(key, 0)
	}
	r.due = due
}

// shareOpenLogs requests a lease for each open trace that has had a release without one.
func (r *recounter) shareOpenLogs() {
	if r.replicas == nil || !r.replicas.client.IsAvailable() {
		return
	}
	for entry := range r.states.store.All() {
		if entry.Flags.HasAll(openGenAI) && !entry.Cursor.Covers(len(entry.Log)) {
			r.group.postRecount(&recountRequest{key: entry.Key, sharesLog: true})
		}
	}
}

// processDue processes the requests that are due at now.
func (r *recounter) processDue(now time.Duration) {
	for r.joinTimeouts.getNextExpiry() <= now {
		r.group.recountCount.Add(1)
		r.states.joinTimerBytes -= timerBytes
		key, _ := r.joinTimeouts.Pop()
		r.schedule(&recountRequest{key: key, timedOut: true}, now)
	}
	for r.due.getNextExpiry() <= now && !r.replicas.isSaturated() {
		key, _ := r.due.Pop()
		request := r.requests[key]
		delete(r.requests, key)
		r.process(request, now)
	}
}

// getNextTime returns the time after now at which processDue next has work.
func (r *recounter) getNextTime(now time.Duration) time.Duration {
	return max(min(r.due.getNextExpiry(), r.joinTimeouts.getNextExpiry()), now+1)
}

func (r *recounter) process(request *recountRequest, now time.Duration) {
	key := request.key
	t, entry := r.buffer.Find(key), r.states.store.Find(key)
	switch {
	case r.replicas.hasTransaction(key):
		r.schedule(request, now+1)
		return
	case t != nil:
		// The trace's release counts the records, and starts another timeout.
		r.buffer.UpdateState(t, func() {
			t.AppendLog(request.records, r.settings.Evaluation.Rules)
			if len(request.references) > 0 {
				r.flusher.storeLog(&t.State, getService(t), now)
			}
		})
		r.flusher.writeState()
		r.buffer.ReportMemory()
	case entry != nil && entry.Flags.HasAny(tracestate.TenantKeysChanged|tracestate.Unevaluated), entry == nil && r.replicas == nil:
		r.abandon(request)
	case entry != nil && isLoadedOften(&entry.State) && r.tryPostpone(request, now):
		return
	case r.replicas == nil:
		r.states.store.Update(key, "", func(entry *tracestate.Entry) { r.recount(entry, request, now) })
	case entry == nil || len(request.records) > 0 || request.timedOut || request.sharesLog || r.evaluator.needsRecount(&entry.State, now):
		r.requestLease(request, entry, now)
		return
	}
	r.complete(request)
}

// complete must be called once the effects of request are in the journal.
func (r *recounter) complete(request *recountRequest) {
	for _, stored := range request.references {
		stored.Unref()
	}
	r.group.recountCount.Add(-1)
}

// isLoadedOften reports whether recounting state for each request would take time that is quadratic in its size.
func isLoadedOften(state *tracestate.State) bool {
	return state.LoadedForEvaluation > maxIndexingLoads*state.SpanCount
}

// tryPostpone schedules request for recountDelay later, unless it has just waited that long or cannot wait.
func (r *recounter) tryPostpone(request *recountRequest, now time.Duration) bool {
	if request.isPostponed || r.shuttingDown || r.due.Len() >= maxRecountTimers {
		return false
	}
	request.isPostponed = true
	r.schedule(request, now+recountDelay)
	return true
}

// recount applies request to entry, reports the changes, and writes them to the journal.
func (r *recounter) recount(entry *tracestate.Entry, request *recountRequest, now time.Duration) {
	entry.AppendLog(request.records, r.settings.Evaluation.Rules)
	needsTimeout := r.evaluator.recount(&entry.State, request.timedOut, now)
	if needsTimeout && !entry.Flags.HasAny(tracestate.Open) {
		entry.Flags |= tracestate.Open
		entry.Expires = r.states.getExpiry(entry.Flags, now)
	}
	isFirstTransfer := entry.Journal == nil && len(request.references) > 0 && r.replicas == nil
	if isFirstTransfer || (entry.Journal != nil && entry.Journal.StoredBytes < len(entry.Log)) {
		r.flusher.storeLog(&entry.State, entry.Owner().Service, r.states.getTTLStart(entry))
	}
	r.flusher.writeState()
}

// abandon emits the log records in request, whose trace has no state to append them to.
func (r *recounter) abandon(request *recountRequest) {
	if len(request.records) > 0 {
		r.evaluator.abandonPending(&tracestate.State{Key: request.key, Log: request.records, Flags: tracestate.Open})
	}
}

// requestLease starts the transaction for request. entry is nil if this shard has no state of the trace.
func (r *recounter) requestLease(request *recountRequest, entry *tracestate.Entry, now time.Duration) {
	tx := &transaction{recount: request, isLocal: entry != nil}
	if entry != nil {
		tx.expired = new(*entry)
		r.states.store.Take(request.key)
	} else {
		tx.expired = &tracestate.Entry{Key: request.key, Flags: tracestate.HasRoot}
		// Without this flag, the lease is taken only if the trace has a shared log.
		tx.expired.Flags.Set(tracestate.HasGenAI, request.hasGenAI || len(request.records) > 0)
		tx.expired.Expires = r.states.getExpiry(tx.expired.Flags, now)
	}
	r.replicas.requestExpiry(tx)
}

// finish takes the response of tx. If no replica has released a span of the trace, it shares only the request's records.
func (r *recounter) finish(tx *transaction, now time.Duration) {
	entry, request := tx.expired, tx.recount
	ttlStart := r.states.getTTLStart(entry)
	next := r.replicas.merge(tx, &entry.State, ttlStart, now)
	entry.Expires = r.states.getExpiry(entry.Flags, ttlStart)
	if next != nil {
		r.replicas.requestExpiry(next)
		return
	}
	wasOpen := entry.Flags.HasAny(tracestate.Open)
	isRecounted := !tx.failed && !tx.changes.TimedOut
	if isRecounted {
		r.recount(entry, request, now)
		tx.changes.Open = entry.Flags.HasAny(tracestate.Open)
	}
	if isRecounted && request.isEviction && !tx.isLocal {
		entry.Log = append(entry.Log, r.evaluator.abandonPending(&entry.State)...)
	}
	r.replicas.commit(tx, &entry.State, nil)
	if tx.isLocal {
		r.states.sharedExpiry.store(&entry.State, entry.Owner().Service, entry.Expires)
	} else if entry.Flags.HasAny(tracestate.Open) && !wasOpen {
		// No other replica has a timeout for the trace.
		r.states.sharedExpiry.store(&entry.State, "", entry.Expires)
	}
	request.isPostponed = false
	if tx.failed && r.tryPostpone(request, now) {
		return
	}
	if !isRecounted {
		r.abandon(request)
	}
	r.complete(request)
}
