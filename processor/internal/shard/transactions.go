package shard

import (
	"math"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sharedstate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

const (
	// evictionLeaseTimeout applies to a release for lack of memory, for which requests may be waiting.
	evictionLeaseTimeout = time.Second
	// leaseOverhead is about the memory of a lease's goroutine.
	leaseOverhead = 16 << 10
	// maxBacklogDuration is how long due traces may queue for leases before they are released without.
	maxBacklogDuration = time.Minute
)

// A synchronizer keeps a shard's traces in step with their state on other replicas. Before a
// trace is evaluated, it gets the trace's lease and merges the shared state log into the local one.
//
// A shard without replicas has a nil synchronizer. The methods that allow it say so.
type synchronizer struct {
	settings  *Settings
	client    *sharedstate.Client
	inbox     *inbox
	evaluator *evaluator
	publisher *publisher

	pending map[evaluate.TraceKey]*transaction
	// evictingBytes is the sum of the evictedBytes in pending.
	evictingBytes int
	// backlogSince is when due traces began to queue for the client's capacity, or zero.
	backlogSince time.Duration
}

// A transaction is one request for a trace's lease, up to its commit. Meanwhile the trace's state must not change.
type transaction struct {
	// trigger is that of the release. For a state that has expired, expired is set instead.
	trigger record.ReleaseReason
	expired *tracestate.Entry
	// requestTime is when the lease for a release was requested.
	requestTime time.Duration
	// isPrefetch is set if no release follows.
	isPrefetch bool
	// recount is set if the state in expired is only to be recounted. isLocal is then set if it is from this shard's store.
	recount *recountRequest
	isLocal bool
	// isRetry is set if a previous transaction has changed the local log, and
	// isConfirmation if its lookupCount timing lookups have given a candidate.
	isRetry, isConfirmation bool
	lookupCount             int
	evictedBytes            int
	// deferred are the trace's batches that have arrived since the request.
	deferred []buffer.TraceBatch

	// lease is nil if the request has failed, if the trace is not shared, and after the commit.
	lease  *sharedstate.Lease
	failed bool
	// changes is set by [synchronizer.merge]. Its header then describes the merged state.
	changes sharedstate.Changes
}

func newSynchronizer(settings *Settings, in *inbox, e *evaluator, p *publisher) *synchronizer {
	return &synchronizer{settings: settings, client: settings.Replicas, inbox: in, evaluator: e, publisher: p, pending: map[evaluate.TraceKey]*transaction{}}
}

// hasTransaction reports whether the state of key is waiting for its lease. s may be nil.
func (s *synchronizer) hasTransaction(key evaluate.TraceKey) bool {
	return s != nil && s.pending[key] != nil
}

// deferBatch keeps a copy of batch and returns true if its trace has a transaction. s may be nil.
func (s *synchronizer) deferBatch(batch *buffer.TraceBatch) bool {
	if !s.hasTransaction(batch.Key) {
		return false
	}
	tx := s.pending[batch.Key]
	batch.Held.CloneTexts()
	tx.deferred = append(tx.deferred, *batch)
	return true
}

// takeTransaction removes the transaction of key, and returns its deferred batches to the inbox. It returns nil if there is none. s may be nil.
func (s *synchronizer) takeTransaction(key evaluate.TraceKey) *transaction {
	if !s.hasTransaction(key) {
		return nil
	}
	tx := s.pending[key]
	delete(s.pending, key)
	s.evictingBytes -= tx.evictedBytes
	if len(tx.deferred) > 0 {
		s.inbox.addBatches(tx.deferred, func(int) bool { return true })
	}
	return tx
}

// isSaturated reports whether requests that can wait should. s may be nil.
func (s *synchronizer) isSaturated() bool {
	return s != nil && s.client.IsAvailable() && !s.client.HasCapacity()
}

// mustPostpone reports whether the next step of t, which is due, has to wait for other traces' requests. s may be nil.
func (s *synchronizer) mustPostpone(t *buffer.Trace, trigger record.ReleaseReason, now time.Duration) bool {
	switch {
	case s == nil || t.Phase == buffer.Ready:
		return false
	case trigger == record.ReasonMemory:
		// Without a bound, every trace would be released early before the first has freed its memory.
		return s.evictingBytes > s.settings.Budget.Total/16/s.settings.Shards
	case !s.isSaturated():
		return false
	case s.backlogSince == 0:
		s.backlogSince = now
	case now-s.backlogSince > maxBacklogDuration:
		s.client.RecordOverload()
	}
	return true
}

// clearBacklog must be called when no due trace is postponed. s may be nil.
func (s *synchronizer) clearBacklog() {
	if s != nil {
		s.backlogSince = 0
	}
}

// prefetch starts a transaction that only merges the shared log of t. With that log, the
// held spans can complete index entries that other replicas need before t is released.
func (s *synchronizer) prefetch(t *buffer.Trace) {
	t.Phase = buffer.QueryingReplicas
	t.SetDeadline(clock.Never)
	s.start(&t.State, &transaction{isPrefetch: true}, sharedstate.LeaseRequest{Trace: t.Key})
}

// finishPrefetch takes the response of tx, and publishes t again if its log has changed. It must be called within runWithRecover.
func (s *synchronizer) finishPrefetch(t *buffer.Trace, tx *transaction, now time.Duration) {
	s.mergeBuffered(tx, t, now)
	s.commit(tx, &t.State, nil)
	if len(tx.changes.Added) > 0 {
		s.publisher.publish(t, now)
	}
}

// mergeBuffered is [synchronizer.merge] for a buffered trace. Added spans can change the entries that t has published.
func (s *synchronizer) mergeBuffered(tx *transaction, t *buffer.Trace, now time.Duration) (next *transaction) {
	next = s.merge(tx, &t.State, t.FirstArrival, now)
	if len(tx.changes.Added) > 0 {
		t.PublishedCount = 0
	}
	return next
}

// confirmCandidates commits tx and returns the next transaction if tx has found a candidate for a join by time, and otherwise nil.
func (s *synchronizer) confirmCandidates(t *buffer.Trace, evaluation *evaluate.Evaluation, tx *transaction) (next *transaction) {
	if tx.lease == nil || tx.isConfirmation {
		return nil
	}
	lookups, awaitsRootRun := s.publisher.listTimingLookups(t, evaluation)
	if len(lookups) <= tx.lookupCount && (!awaitsRootRun || tx.trigger.IsEarly()) {
		return nil
	}
	s.commit(tx, &t.State, nil)
	return &transaction{trigger: tx.trigger, isRetry: true, isConfirmation: true}
}

// requestRelease starts tx for the release of t, and suspends t until the response. It invalidates evaluation.
func (s *synchronizer) requestRelease(t *buffer.Trace, evaluation *evaluate.Evaluation, tx *transaction, now time.Duration) {
	lookups, awaitsRootRun := s.publisher.listTimingLookups(t, evaluation)
	tx.lookupCount = len(lookups)
	tx.requestTime = now
	unlistedSpans := s.publisher.listUnlistedSpans(evaluation)
	request := sharedstate.LeaseRequest{Request: s.publisher.buildRequest(t, evaluation, 0, now), UnlistedSpans: unlistedSpans}
	request.Lookups = lookups
	switch {
	case tx.isConfirmation && awaitsRootRun && !tx.trigger.IsEarly():
		// If the run's trace has moved, its replica may learn only at its own release, which is due now, that it has the run's root.
		request.PublishTime = s.settings.Clock.Time(now)
	case t.PublishedCount > 0:
		request.PublishTime = s.settings.Clock.Time(t.PublishTime)
	}
	if tx.trigger == record.ReasonMemory {
		request.Timeout = evictionLeaseTimeout
		tx.evictedBytes = t.Held.WireSize + leaseOverhead
	}
	t.Phase = buffer.QueryingReplicas
	t.SetDeadline(clock.Never)
	s.start(&t.State, tx, request)
}

// requestExpiry starts tx for the state tx.expired.
func (s *synchronizer) requestExpiry(tx *transaction) {
	state := &tx.expired.State
	request := sharedstate.LeaseRequest{Trace: state.Key}
	// The unresolved calls can be anywhere in the log.
	state.LogIndex = nil
	if state.Flags.HasAny(tracestate.HasLoggedCalls) {
		s.evaluator.indexTrace(state, nil, s.settings.Clock.Now())
	}
	s.evaluator.runWithRecover(state.Key, func() {
		if !s.client.IsAvailable() {
			return
		}
		evaluation := s.evaluator.analyze(state, nil, "")
		request.UnlistedSpans = s.publisher.listUnlistedSpans(evaluation)
		if g := evaluation.Graph(); g != nil {
			request.Keys = correlate.ListUnresolvedKeys(state.Key.Tenant, g)
		}
	})
	s.start(state, tx, request)
}

func (s *synchronizer) start(state *tracestate.State, tx *transaction, request sharedstate.LeaseRequest) {
	request.Cursor = state.Cursor
	request.LocalSize = len(state.Log)
	request.OnlyIfShared = !state.Flags.HasAny(tracestate.HasGenAI)
	key := state.Key
	s.pending[key] = tx
	s.evictingBytes += tx.evictedBytes
	s.client.Acquire(request, func(lease *sharedstate.Lease, err error) { s.inbox.post(leaseResponse{key, lease, err != nil}) })
}

// merge applies the response of tx to state, whose TTL counts from ttlStart. It returns the
// transaction to start next if the trace can't be evaluated with this one, and otherwise nil.
func (s *synchronizer) merge(tx *transaction, state *tracestate.State, ttlStart, now time.Duration) (next *transaction) {
	if tx.lease == nil {
		return nil
	}
	next = &transaction{trigger: tx.trigger, expired: tx.expired, recount: tx.recount, isLocal: tx.isLocal, isRetry: tx.isRetry, isConfirmation: tx.isConfirmation}
	if !tx.lease.Begin() {
		tx.lease = nil
		return next
	}
	tx.changes = tx.lease.Merge(state.Log)
	s.mergeHeader(&tx.changes, state, ttlStart)
	if tx.changes.ReplacesLog {
		state.Journal.Unref()
		state.Journal = nil
		state.ReplaceLog(nil, 0)
		state.Flags &^= tracestate.NeedsCompaction
	}
	if len(tx.changes.Added) > 0 {
		state.AppendLog(tx.changes.Added, s.settings.Evaluation.Rules)
		state.Flags |= tracestate.HasGenAI | tracestate.Released
		state.Flags.Set(tracestate.HasPending, tx.changes.Open)
		s.evaluator.core.Restore(state.Key, string(tx.changes.Added), now)
	}
	if len(tx.lease.LoggedCalls) > 0 {
		state.AppendLoggedCalls(packLoggedCalls(tx.lease.LoggedCalls))
	}
	// The added spans and calls can have index entries that the request has not exchanged.
	needsExchange := !tx.isRetry && len(tx.changes.Added)+len(tx.lease.LoggedCalls) > 0
	maxSpans := s.settings.Budget.TraceSpans
	needsCompaction := state.Flags.HasAny(tracestate.NeedsCompaction) || (needsExchange && int(state.SpanCount) > maxSpans/4*3)
	if !needsExchange && !needsCompaction {
		return nil
	}
	if needsCompaction && s.settings.LogQueue != nil {
		// The shared log has to say which records the compaction has emitted.
		state.Log = append(state.Log, s.evaluator.reportDeferred(state, s.evaluator.core.PrepareCompaction)...)
	}
	s.commit(tx, state, nil)
	if needsCompaction {
		s.evaluator.compactState(state, maxSpans/2)
	}
	next.isRetry = true
	return next
}

// mergeHeader makes the header in changes and the flags of state agree. The side that was active last decides whether the trace is open.
func (s *synchronizer) mergeHeader(changes *sharedstate.Changes, state *tracestate.State, ttlStart time.Duration) {
	lastActive := s.settings.Clock.Time(ttlStart).UnixNano()
	if !changes.Exists || (!changes.TimedOut && state.Flags.HasAny(tracestate.Open) && lastActive > changes.LastActive) {
		changes.Open = state.Flags.HasAny(tracestate.Open)
		changes.LastActive = lastActive
	}
	changes.HasGaps = changes.HasGaps || changes.MayLackSpans || state.Flags.HasAny(tracestate.HasGaps)
	state.Flags.Set(tracestate.Open, changes.Open)
	state.Flags.Set(tracestate.HasGaps, changes.HasGaps)
	state.Flags.Set(tracestate.BufferedElsewhere, changes.BufferedSince != 0)
}

// recordLoss describes in loss and in t's flags what t may lack of the other replicas' state.
func (s *synchronizer) recordLoss(loss *evaluate.StateLoss, t *buffer.Trace, tx *transaction, evaluation *evaluate.Evaluation) {
	firstArrival := s.settings.Clock.Time(t.FirstArrival).UnixNano()
	loss.LacksClaims = tx.failed || firstArrival < s.client.Status().CompleteSince
	if !tx.failed || !t.Flags.HasAny(tracestate.HasGenAI) {
		return
	}
	s.client.RecordSkip()
	loss.UnreadSince = firstArrival
	loss.CountableUntil = math.MaxInt64
	if outageStart, isDown := s.client.OutageStart(); isDown {
		// No replica has had a lease since, and none releases a trace before its wait.
		loss.CountableUntil = outageStart.Add(-min(s.settings.Timeouts.ShortWait, s.settings.Timeouts.FullWait)).UnixNano()
	}
	if !evaluation.HasAllModelCalls() {
		t.Flags |= tracestate.HasGaps
	}
}

// commitRelease commits tx, which may be nil, for t, whose log has just received result. result is nil if t was not evaluated.
func (s *synchronizer) commitRelease(tx *transaction, t *buffer.Trace, result *evaluate.Result, now time.Duration) {
	switch {
	case tx == nil || tx.lease == nil:
	case result == nil:
		tx.lease.Abort()
	default:
		tx.changes.Header = sharedstate.Header{
			Open: t.Flags.HasAny(tracestate.Open), HasGaps: t.Flags.HasAny(tracestate.HasGaps), LastActive: s.settings.Clock.Time(getTTLStart(t, now)).UnixNano(),
		}
		var keys []correlate.SharedKey
		if result.HasGenAI {
			keys = correlate.ListReleasedKeys(t.Key.Tenant, result.Graph())
		}
		s.commit(tx, &t.State, keys)
	}
}

// commit shares the log of state and the header of tx, and frees the lease, if tx has one. tx may be nil.
func (s *synchronizer) commit(tx *transaction, state *tracestate.State, keys []correlate.SharedKey) {
	if tx != nil && tx.lease != nil {
		// No replica emits a log record again once the shared log says that it was emitted.
		tx.lease.Prerequisite = s.evaluator.flusher.emitter.getWritten()
		state.Cursor = tx.lease.Commit(state.Log, tx.changes.Header, keys)
		tx.lease = nil
	}
}
