package shard

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sharedstate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// A releaser advances due traces through their phases, and finally moves their spans
// to the flusher and their state to the state manager.
//
// Its methods take the trigger of a release. An early reason forces the release, and
// any other means that a deadline has passed.
type releaser struct {
	settings  *Settings
	group     *Group
	inbox     *inbox
	buffer    *buffer.Buffer
	states    *stateManager
	evaluator *evaluator
	flusher   *flusher
	replicas  *synchronizer
	publisher *publisher
	recounter *recounter
}

// releaseFront processes about maxBytes of q's traces in deadline order: those that
// are due, or any if trigger is early. It returns the time from which it can continue.
func (r *releaser) releaseFront(q *buffer.Queue, maxBytes int, trigger record.ReleaseReason, now time.Duration) (next time.Duration) {
	next = now
	for maxBytes > 0 {
		t, deadline := q.Front()
		if t == nil || deadline == clock.Never || (deadline > now && !trigger.IsEarly()) {
			break
		}
		if r.replicas.mustPostpone(t, trigger, now) {
			next = now + 1
			break
		}
		// freedBytes exceeds the size of the spans if the trace has a large resource of its own.
		freedBytes := r.tryRelease(t, trigger, now)
		maxBytes -= max(t.Held.WireSize, freedBytes)
	}
	r.flush(q)
	return next
}

// releaseOversized releases t without querying other shards. Without replicas, it does so at once.
func (r *releaser) releaseOversized(t *buffer.Trace, now time.Duration) {
	q := t.Queue()
	t.Phase = buffer.Ready
	r.tryRelease(t, record.ReasonTraceSize, now)
	r.flush(q)
}

func (r *releaser) flush(q *buffer.Queue) {
	r.evaluator.finishRound()
	r.flusher.flush(q.Tenant)
	r.buffer.ReportMemory()
}

// tryRelease releases t, or else moves it to another phase and returns 0.
func (r *releaser) tryRelease(t *buffer.Trace, trigger record.ReleaseReason, now time.Duration) (freedBytes int) {
	var result *evaluate.Result
	tx := r.replicas.takeTransaction(t.Key)
	if !t.Flags.HasAny(tracestate.Unevaluated) {
		succeeded := r.evaluator.runWithRecover(t.Key, func() { result = r.evaluateTrace(t, trigger, tx, now) })
		if succeeded && result == nil {
			return 0
		}
	}
	freedBytes = r.buffer.Remove(t)
	t.Flags |= tracestate.Released
	// The shared log, which could not be read, may have tokens and findings that wait for this replica's timeout.
	mustStayOpen := tx != nil && tx.failed && t.Flags.HasAny(tracestate.Open)
	if result == nil {
		r.markUnevaluated(t)
	} else {
		r.evaluator.appendResult(&t.State, result)
	}
	if mustStayOpen {
		t.Flags |= tracestate.Open
	}
	r.replicas.commitRelease(tx, t, result, now)
	r.flusher.addTrace(t, result, now)
	if !t.Key.Trace.IsEmpty() {
		r.states.addReleased(t, now)
	}
	return freedBytes
}

func (r *releaser) markUnevaluated(t *buffer.Trace) {
	reason := telemetry.UnevaluatedPanic
	switch {
	case t.Key.Trace.IsEmpty():
		reason = telemetry.UnevaluatedNoTraceID
	case t.Flags.HasAny(tracestate.DecisionsLost):
		reason = telemetry.UnevaluatedMemoryLimit
	default:
		// Evaluating the late spans without these could count tokens twice.
		t.Flags |= tracestate.Unevaluated
		r.evaluator.abandonPending(&t.State)
		t.ReplaceLog(nil, 0)
	}
	if !r.settings.QueueOnly {
		r.settings.Telemetry.RecordUnevaluated(reason, t.Held.Count)
	}
}

// evaluateTrace returns the result for t, or nil if it has moved t to another phase. tx is
// t's transaction, whose request has been answered, or nil.
func (r *releaser) evaluateTrace(t *buffer.Trace, trigger record.ReleaseReason, tx *transaction, now time.Duration) *evaluate.Result {
	isWaiting := tx == nil && t.Phase < buffer.QueryingShards && !trigger.IsEarly()
	if isWaiting && !t.HasRunaway && now >= t.CheckDeadline {
		r.evaluator.checkRunaway(t, now)
		// If t is due for another reason too, it is next in its queue.
		r.settings.Timeouts.setPhase(t, t.Phase)
		return nil
	}
	if t.HasRunaway && !trigger.IsEarly() {
		trigger = record.ReasonRunaway
	}
	if t.Phase == buffer.WaitingToPublish && !trigger.IsEarly() {
		awaitsLoggedCalls := r.publisher.publish(t, now)
		r.settings.Timeouts.startWait(t, buffer.WaitingShort)
		if awaitsLoggedCalls {
			// They are fetched again at the end of that phase, even if t can't be complete.
			r.settings.Timeouts.setPhase(t, buffer.WaitingShort)
		}
		if t.PublishedCount > 0 {
			// Waiting here takes none of the client's capacity.
			t.SetDeadline(max(r.settings.Timeouts.getDeadline(t), now+sharedstate.PublishDelay))
		}
		return nil
	}
	if tx != nil && tx.isPrefetch {
		r.buffer.UpdateState(t, func() { r.replicas.finishPrefetch(t, tx, now) })
		r.settings.Timeouts.startWait(t, buffer.WaitingShort)
		return nil
	}
	var nextTx *transaction
	if tx != nil {
		trigger = max(trigger, tx.trigger)
		r.buffer.UpdateState(t, func() { nextTx = r.replicas.mergeBuffered(tx, t, now) })
	} else if r.replicas != nil {
		nextTx = &transaction{trigger: trigger}
	}
	evaluation := r.evaluator.analyze(&t.State, &t.Held, t.SavedDecisions)
	release, nextPhase := r.settings.Timeouts.checkWait(t, evaluation, now)
	if nextPhase != buffer.Ready {
		if !trigger.IsEarly() {
			r.replicas.commit(tx, &t.State, nil)
			r.publisher.fetchLoggedCalls(t, evaluation)
			r.publisher.publishLeaks(t, evaluation, now)
			r.settings.Timeouts.startWait(t, nextPhase)
			return nil
		}
		release.Reason = trigger
	}
	if !trigger.IsEarly() && r.postponeForRemoteViolations(t, evaluation, tx) {
		return nil
	}
	if t.Phase < buffer.QueryingShards && len(evaluation.DependentTraceIDs()) > 0 {
		evaluation.PublishIssuers(now)
		r.queryShards(t, evaluation.DependentTraceIDs())
		return nil
	}
	if tx != nil && nextTx == nil {
		nextTx = r.replicas.confirmCandidates(t, evaluation, tx)
	}
	if nextTx != nil {
		r.replicas.requestRelease(t, evaluation, nextTx, now)
		return nil
	}
	if tx != nil {
		r.replicas.recordLoss(&release.StateLoss, t, tx, evaluation)
	}

	release.StateLoss.LastArrival = r.evaluator.getUnixTime(t.LastArrival)
	r.flusher.emitter.cacheOrigin(t)
	result := r.evaluator.decide(&t.State, evaluation, release, r.states.getWatermark(t), now)
	r.evaluator.metrics.AddRelease(release.Reason, now-t.FirstArrival)
	if t.HasRunaway {
		r.evaluator.metrics.requestFlush()
	}
	if result.HasPendingJoin {
		r.recounter.startJoinTimeout(t.Key, now)
	}
	if evaluation.HasRemoteExecutions() {
		for _, traceID := range evaluation.DependentTraceIDs() {
			r.group.requestRecount(evaluate.TraceKey{Tenant: t.Key.Tenant, Trace: traceID}, nil)
		}
	}
	if related := evaluation.DependentTraceIDs(); len(related) > 0 {
		r.notifyIndexChanged(t.Key.Tenant, append(related, t.Key.Trace))
	}
	return result
}

// postponeForRemoteViolations reports whether t, which is due, must be released after a trace that executes its tool calls. Another
// replica may learn only at that trace's release that the tool has leaked, which makes the run of t faulty. It commits tx if so.
func (r *releaser) postponeForRemoteViolations(t *buffer.Trace, evaluation *evaluate.Evaluation, tx *transaction) bool {
	if tx == nil || tx.lease == nil || !evaluation.MayLackRemoteViolations() {
		return false
	}
	timeouts := &r.settings.Timeouts
	deadline := min(clock.After(clock.After(t.LastArrival, timeouts.FullWait), sharedstate.PublishDelay), clock.After(t.FirstArrival, timeouts.MaxAge))
	// The index entries are read before the lock is taken, which takes seconds if the other replica contends for it.
	if tx.requestTime >= deadline {
		return false
	}
	r.replicas.commit(tx, &t.State, nil)
	t.Phase = buffer.WaitingFull
	t.SetDeadline(deadline)
	return true
}

// queryShards has the related traces indexed by their shards, and suspends t until they are.
func (r *releaser) queryShards(t *buffer.Trace, related []pcommon.TraceID) {
	t.Phase = buffer.QueryingShards
	t.SetDeadline(clock.Never)
	query := &shardQuery{replyTo: r.inbox, trace: t}
	query.pendingCount.Store(int64(len(related)))
	for _, traceID := range related {
		key := evaluate.TraceKey{Tenant: t.Key.Tenant, Trace: traceID}
		r.group.getOwner(key).inbox.post(indexRequest{key, query})
	}
}

func (r *releaser) notifyIndexChanged(tenant correlate.Tenant, traceIDs []pcommon.TraceID) {
	for _, traceID := range traceIDs {
		key := evaluate.TraceKey{Tenant: tenant, Trace: traceID}
		r.group.getOwner(key).inbox.post(indexChanged{key})
	}
}
