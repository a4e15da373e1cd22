package shard

import (
	"math/rand/v2"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// Timeouts determine when a trace is released, and when its state expires.
type Timeouts struct {
	// FullWait and ShortWait are idle timeouts: times without a new span. ShortWait is for a complete trace.
	FullWait, ShortWait time.Duration
	// MaxAge is the longest that a span is held.
	MaxAge time.Duration
	// RunTimeout is how long the state of an open trace is kept after its last span, and
	// LateWindow how long that of any other is kept after its release.
	RunTimeout, LateWindow time.Duration
}

// Tick is the timer resolution. Traces that are due within one tick share a batch.
func (w *Timeouts) Tick() time.Duration {
	return min(max(min(w.ShortWait, w.MaxAge)/20, time.Millisecond), 100*time.Millisecond)
}

// startWait puts t in one of the waiting phases, and sets its deadline. It skips the
// short wait, and with it an evaluation, if t's flags show that t is incomplete.
func (w *Timeouts) startWait(t *buffer.Trace, phase buffer.Phase) {
	if phase == buffer.WaitingShort && !t.Flags.MayBeComplete() {
		phase = buffer.WaitingFull
	}
	w.setPhase(t, phase)
}

func (w *Timeouts) setPhase(t *buffer.Trace, phase buffer.Phase) {
	t.Phase = phase
	t.SetDeadline(min(w.getDeadline(t), t.CheckDeadline))
}

func (w *Timeouts) getDeadline(t *buffer.Trace) time.Duration {
	ageLimit := clock.After(t.FirstArrival, w.MaxAge)
	switch {
	case t.Flags.HasAny(tracestate.Unevaluated):
		return t.LastArrival
	case t.Phase == buffer.WaitingToPublish:
		return min(ageLimit, w.getPublishDeadline(t))
	case t.Phase == buffer.WaitingShort:
		return min(ageLimit, clock.After(t.LastArrival, w.ShortWait))
	case t.Phase == buffer.WaitingFull:
		return min(ageLimit, clock.After(t.LastArrival, w.FullWait))
	case w.arrivedInOneWait(t):
		return clock.After(t.LastArrival, w.MaxAge)
	}
	return ageLimit
}

// getPublishDeadline is early enough for the traces that have arrived with t to find its index entries at their
// release. It is random, so that two replicas rarely write the entries of one request at the same time.
func (w *Timeouts) getPublishDeadline(t *buffer.Trace) time.Duration {
	quarterWait := min(w.ShortWait, w.FullWait) / 4
	idleDeadline := clock.After(t.LastArrival, quarterWait+rand.N(quarterWait*2+1))
	return min(idleDeadline, clock.After(max(t.FirstArrival, t.PublishTime), w.FullWait/2))
}

// arrivedInOneWait reports whether t's held spans arrived within one full wait. MaxAge then
// counts from the last of them, so that a missing parent can be reported on them.
func (w *Timeouts) arrivedInOneWait(t *buffer.Trace) bool {
	return t.LastArrival-t.FirstArrival <= w.FullWait
}

// checkWait returns [buffer.Ready] and the release if t's wait is over, and otherwise the phase to wait in.
func (w *Timeouts) checkWait(t *buffer.Trace, evaluation *evaluate.Evaluation, now time.Duration) (evaluate.Release, buffer.Phase) {
	idleTime := now - t.LastArrival
	reachedMaxAge := now-t.FirstArrival >= w.MaxAge
	awaitsParents := evaluation.AwaitsParents()
	switch {
	case idleTime >= w.ShortWait && t.Flags.HasAny(tracestate.HasRoot) && !t.Flags.HasAny(tracestate.BufferedElsewhere) && evaluation.IsComplete():
		return evaluate.Release{Reason: record.ReasonComplete}, buffer.Ready
	case idleTime >= w.FullWait && !awaitsParents:
		return evaluate.Release{Reason: record.ReasonDecisionWait}, buffer.Ready
	case awaitsParents && idleTime >= w.MaxAge:
		return evaluate.Release{Reason: record.ReasonMaxTraceAge, Overdue: true}, buffer.Ready
	case reachedMaxAge && (!awaitsParents || !w.arrivedInOneWait(t)):
		return evaluate.Release{Reason: record.ReasonMaxTraceAge}, buffer.Ready
	case reachedMaxAge || idleTime >= w.FullWait:
		return evaluate.Release{}, buffer.WaitingForParents
	}
	return evaluate.Release{}, buffer.WaitingFull
}

// getStateTTL returns the time to live of a trace state with these flags.
func (w *Timeouts) getStateTTL(flags tracestate.Flags) time.Duration {
	if flags.IsOpen() {
		return w.RunTimeout
	}
	if flags.HasAny(tracestate.HasOnlyLoggedCalls) {
		return max(w.LateWindow, w.FullWait)
	}
	return w.LateWindow
}

// getTTLStart returns the time from which the TTL of t, which is released at now, counts.
func getTTLStart(t *buffer.Trace, now time.Duration) time.Duration {
	if t.Flags.IsOpen() {
		return t.LastArrival
	}
	return now
}
