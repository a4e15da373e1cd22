// Package shard buffers traces until they are due, evaluates them, and passes them to
// the send queues. Each trace belongs to one shard, and each shard's state to one
// goroutine, so it needs no lock. Other goroutines reach a shard only through its inbox.
package shard

import (
	"context"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// maxEvaluationLoads bounds how often a trace of the maximum size is loaded, over all its releases.
const maxEvaluationLoads = 64

// A shard is the event loop for a subset of the traces.
type shard struct {
	settings    *Settings
	budget      *memorylimit.Shard
	inbox       inbox
	buffer      buffer.Buffer
	evaluator   *evaluator
	states      *stateManager
	releaser    *releaser
	loggedCalls loggedCallWriter
	recounter   *recounter
	// replicas is nil without shared state.
	replicas *synchronizer

	recovery recoveryProgress
	// shuttingDown makes every trace due.
	shuttingDown bool
	// spareBatches is the memory of the last batches taken from the inbox.
	spareBatches []buffer.TraceBatch
}

func newShard(g *Group) *shard {
	settings := &g.settings
	flusher := newFlusher(g)
	s := &shard{settings: settings, inbox: inbox{wake: make(chan struct{}, 1), textsAdded: make(chan struct{}, 1)}, evaluator: newEvaluator(g, flusher)}
	s.budget = settings.Budget.NewShard(s.inbox.wake)
	s.loggedCalls.shard = s
	s.states = &stateManager{settings: settings, evaluator: s.evaluator, budget: s.budget, flusher: flusher}
	var entryPublisher *publisher
	if settings.Replicas != nil {
		entryPublisher = &publisher{settings: settings, client: settings.Replicas, inbox: &s.inbox, evaluator: s.evaluator}
		s.replicas = newSynchronizer(settings, &s.inbox, s.evaluator, entryPublisher)
		s.states.sharedExpiry = &sharedExpiry{settings: settings, replicas: s.replicas, states: s.states, buffer: &s.buffer}
	}
	s.recounter = &recounter{
		settings: settings, group: g, buffer: &s.buffer, states: s.states, evaluator: s.evaluator, flusher: flusher, replicas: s.replicas,
		requests: map[evaluate.TraceKey]*recountRequest{},
	}
	s.releaser = &releaser{
		recounter: s.recounter, publisher: entryPublisher,
		settings: settings, group: g, inbox: &s.inbox, buffer: &s.buffer, states: s.states, evaluator: s.evaluator, flusher: flusher, replicas: s.replicas,
	}
	return s
}

// run does about one batch of work per tenant in each iteration, and sleeps while nothing is due.
func (s *shard) run(ctx context.Context) {
	timer := time.NewTimer(clock.Never)
	defer timer.Stop()
	defer s.evaluator.metrics.Flush()
	defer s.states.abandonUnstored(ctx)
	tick := s.settings.Timeouts.Tick()
	// The shard polls its inbox until a tick has passed without batches.
	var pollUntil time.Duration
	for ctx.Err() == nil {
		batchCount := s.drainInbox()
		now := s.settings.Clock.Now()
		if batchCount > 0 {
			pollUntil = now + tick
		}
		// Each step returns the time at which it next has work.
		s.recounter.processDue(now)
		next := s.reclaimMemory(now)
		next = min(next, s.releaseDueTraces(now))
		next = min(next, s.expireState(now), s.recounter.getNextTime(now))
		s.evaluator.metrics.flushIfDue(now)
		if next <= now {
			continue
		}
		if now < pollUntil || !s.inbox.tryStopPolling() {
			next = now + 1
		} else {
			s.spareBatches = nil
			s.evaluator.metrics.requestFlush()
			s.evaluator.metrics.flushIfDue(now)
		}
		// All shards wake at multiples of tick, so that their traces share outgoing batches.
		next = (min(next, clock.Never-tick) + tick - 1).Truncate(tick)
		timer.Reset(next - s.settings.Clock.Now())
		s.waitForWork(ctx, timer)
	}
}

// waitForWork returns when timer fires, the shard is woken or ctx is done. Until then it buffers the batches
// with texts, and reports the metrics of stored results.
func (s *shard) waitForWork(ctx context.Context, timer *time.Timer) {
	for {
		select {
		case <-s.inbox.textsAdded:
			s.drainInbox()
			continue
		case <-s.evaluator.metrics.synced:
			s.evaluator.metrics.flushIfDue(s.settings.Clock.Now())
			continue
		case <-timer.C:
		case <-s.inbox.wake:
		case <-ctx.Done():
		}
		return
	}
}

// isIdle reports whether no trace is buffered or waits for a lease.
func (s *shard) isIdle() bool {
	return s.buffer.IsEmpty() && (s.replicas == nil || len(s.replicas.pending) == 0)
}

// drainInbox processes the inbox's batches and then its messages.
func (s *shard) drainInbox() (batchCount int) {
	batches, messages, lastDroppedGap := s.inbox.takeAll(s.spareBatches)
	if lastDroppedGap > 0 {
		s.recordLoss(s.settings.Clock.Time(lastDroppedGap).UnixNano())
	}
	now := s.settings.Clock.Now()
	lateSpanCount := 0
	for i := range batches {
		lateSpanCount += s.addBatch(&batches[i], now)
	}
	s.loggedCalls.flush(now)
	clear(batches)
	s.spareBatches = batches
	s.settings.Telemetry.LateSpans.Add(lateSpanCount)
	s.buffer.ReportMemory()
	for _, m := range messages {
		m.handle(s)
	}
	return len(batches)
}

// recordLoss records that any trace may lack spans that arrived up to lossTime, in nanoseconds since the epoch.
func (s *shard) recordLoss(lossTime int64) {
	s.evaluator.lastLoss = max(s.evaluator.lastLoss, lossTime)
	s.states.watermarks.global = max(s.states.watermarks.global, lossTime)
}

// addBatch adds batch to its trace, and restarts the trace's wait.
func (s *shard) addBatch(batch *buffer.TraceBatch, now time.Duration) (lateSpanCount int) {
	if batch.Flags.HasAny(tracestate.HasLoggedCalls) {
		s.loggedCalls.batches = append(s.loggedCalls.batches, *batch)
		return 0
	}
	if s.replicas.deferBatch(batch) {
		return 0
	}
	t := s.buffer.Find(batch.Key)
	if t != nil && t.TotalSpanCount()+batch.SpanCount() > s.settings.Budget.TraceSpans {
		s.releaser.releaseOversized(t, now)
		// With replicas, the release has only begun.
		return s.addBatch(batch, now)
	}
	if t == nil && batch.Held.Count == 0 {
		s.states.addPassthrough(batch)
		return 0
	}
	if t == nil {
		t = s.createTrace(batch)
	}
	if batch.Flags.HasAny(tracestate.Recovered) {
		s.evaluator.savedDecisions.loadInto(t)
	}
	s.buffer.AddBatch(t, batch)
	if batch.PassthroughCount > 0 {
		s.buffer.UpdateState(t, func() { s.states.flusher.storePassthrough(&t.State, batch) })
	}
	s.settings.scheduleRunawayCheck(t, batch.ArrivalTime)
	if t.Phase != buffer.QueryingShards {
		s.settings.Timeouts.startWait(t, s.getFirstPhase(t))
	}
	if batch.Flags.HasAny(tracestate.HasAgent|tracestate.HasIssuer) && s.needsEarlyIndexing(t.Flags) {
		s.evaluator.indexTrace(&t.State, &t.Held, now)
	}
	if t.Flags.HasAny(tracestate.HasLoggedCalls) && batch.Flags.HasAny(tracestate.HasGenAI) {
		s.loggedCalls.unindexed = append(s.loggedCalls.unindexed, t.Key)
	}
	if t.Flags.HasAny(tracestate.Released) {
		return batch.Held.Count
	}
	return 0
}

// createTrace moves the state of batch's trace, if there is any, to a new trace in the buffer.
func (s *shard) createTrace(batch *buffer.TraceBatch) *buffer.Trace {
	maxSpans := s.settings.Budget.TraceSpans
	state := s.states.store.Take(batch.Key)
	isLarge := state.SpanCount > 0 && int(state.SpanCount)+batch.SpanCount() > maxSpans/4*3
	if isLarge || int(state.LoadedForEvaluation) > maxEvaluationLoads*maxSpans {
		s.settings.Telemetry.LogOversizedTrace(batch.Key.Trace, batch.Service)
		s.compactOrDefer(&state)
	}
	if batch.Key.Trace.IsEmpty() {
		state.Flags |= tracestate.Unevaluated
	}
	return s.buffer.CreateTrace(&state, batch)
}

// compactOrDefer leaves a compaction that emits log records to the trace's next lease, since another
// replica may have emitted them. It does so only once, in case no lease is granted.
func (s *shard) compactOrDefer(state *tracestate.State) {
	if s.replicas != nil && s.settings.LogQueue != nil && s.settings.Replicas.IsAvailable() && !state.Flags.HasAny(tracestate.NeedsCompaction) {
		state.Flags |= tracestate.NeedsCompaction
		return
	}
	s.evaluator.compactState(state, s.settings.Budget.TraceSpans/2)
}

func (s *shard) getFirstPhase(t *buffer.Trace) buffer.Phase {
	if s.replicas != nil && t.Flags.HasAny(tracestate.HasGenAI) {
		return buffer.WaitingToPublish
	}
	return buffer.WaitingShort
}

// needsEarlyIndexing reports whether a trace with these flags has a call id that is unique only
// with its agent's conversation id. An orphan can't query for that trace until it is indexed.
func (s *shard) needsEarlyIndexing(flags tracestate.Flags) bool {
	return s.settings.Index != nil && flags.HasAll(tracestate.HasConversation|tracestate.AwaitsAgent)
}

// reclaimMemory compresses traces under memory pressure, or else releases the largest tenant's early.
func (s *shard) reclaimMemory(now time.Duration) (next time.Duration) {
	pressure := s.budget.Pressure()
	if pressure.Compress {
		limits := &s.settings.Budget.Limits
		compressed := s.buffer.Compress(limits.Batch/4, limits.Growing/s.settings.Shards, limits.Compressible)
		if compressed {
			s.buffer.ReportMemory()
			return now
		}
	}
	if q := s.buffer.Queue(pressure.Evict); q != nil && s.budget.MayRelease(pressure.Evict) {
		if _, deadline := q.Front(); deadline != clock.Never {
			return s.releaser.releaseFront(q, pressure.EvictBytes, record.ReasonMemory, now)
		}
	}
	return clock.Never
}

func (s *shard) releaseDueTraces(now time.Duration) (next time.Duration) {
	if s.recovery.stage == Reading {
		return clock.Never
	}
	reason, cutoff := record.ReasonDecisionWait, now
	if s.shuttingDown {
		reason, cutoff = record.ReasonShutdown, clock.Never-1
	}
	hasDueTraces := false
	queues, next := s.buffer.ListDueQueues(cutoff)
	for _, q := range queues {
		if _, deadline := q.Front(); deadline > cutoff {
			next = min(next, deadline)
		} else if s.budget.MayRelease(q.Tenant.Memory) {
			next = min(next, s.releaser.releaseFront(q, s.settings.Budget.Batch, reason, now))
			hasDueTraces = true
		}
	}
	if !hasDueTraces {
		s.replicas.clearBacklog()
	}
	return next
}

// expireState trims the trace states and the correlation index, by age and by size.
func (s *shard) expireState(now time.Duration) (next time.Duration) {
	next = clock.Never
	// A request that has yet to be replayed may need a state that has expired since it was stored.
	switch {
	case s.replicas.isSaturated() || s.settings.LogQueue.IsCongested():
		next = now + 1
	case s.recovery.stage == Recovered || len(s.recovery.pendingTenants) > 0:
		s.states.removeExpired(now, s.recovery.pendingTenants)
		next = min(s.states.sharedExpiry.fireTimers(now), s.states.store.NextExpiry())
	}
	isPaused := s.states.evictToLimit()
	if isPaused {
		next = min(next, now+1)
	}
	s.evaluator.finishRound()
	if s.settings.Index != nil {
		expiry, hasEntries := s.settings.Index.Trim(now, s.settings.Budget.Index)
		if hasEntries {
			next = min(next, expiry)
		}
	}
	return next
}
