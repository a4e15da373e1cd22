package evaluate

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// StateLoss says which released spans of a trace may be missing from its state log.
// Times are in nanoseconds since the epoch.
type StateLoss struct {
	Watermark record.EvictionWatermark
	// Timeout is how long the state of an open trace is kept without a new span. Now is the current time.
	Timeout time.Duration
	Now     int64
	// LastArrival is the time at which the last held span arrived, or zero.
	LastArrival int64
	// ParentsSince is the time up to which the state of traces without GenAI spans may have been evicted.
	ParentsSince int64
	// HasGaps is set if some of this trace's state is known to be lost.
	HasGaps bool
	// LacksClaims is set if other replicas' claims on response ids could not be read.
	LacksClaims bool
	// UnreadSince is the time at which the first held span arrived if the state on other replicas could not be read, and otherwise zero.
	UnreadSince int64
	// CountableUntil is set with UnreadSince. Another replica may have counted, under a lease, the tokens of a call that ended before it.
	CountableUntil int64
	// LastLoss is the time up to which spans of any trace may have been forwarded that are not in the stored or shared state, or zero.
	LastLoss int64
}

const (
	// exportDelay is about how long an SDK may take to deliver a span.
	exportDelay = int64(time.Minute)
	// retryDelay adds the five minutes for which an upstream Collector retries by default.
	retryDelay = exportDelay + int64(5*time.Minute)
	// exportInterval is the SDKs' default, and so the error of a measured clock offset.
	exportInterval = int64(5 * time.Second)
	// maxClockOffset is above any time zone's. Times beyond it are not taken from a clock.
	maxClockOffset = int64(24 * time.Hour)
)

// lossEffects is what a [StateLoss] means for one trace.
type lossEffects struct {
	// unverified has the spans whose uncounted usage may include the tokens of lost spans.
	unverified []*tree.Node
	// hasLostDescendants is set if any span was open at a time from which state is lost.
	hasLostDescendants bool
	// mayLackSpans is set if rules must not report findings that depend on a span being absent.
	mayLackSpans bool
	// watermark is for the trace state. It is set only at the first release, and only if it can affect later ones.
	watermark record.EvictionWatermark
	// clockOffset is for the trace state too. It is set only if it exceeds the stored one.
	clockOffset int64
}

func (s *StateLoss) findEffects(t *assembly.Trace) (effects lossEffects) {
	if *s == (StateLoss{}) {
		return effects
	}
	// Evictions after the first release were of other traces, since this trace's state is here.
	isFirstRelease := !t.HasReleasedGenAI()
	watermark := t.State.Watermark
	if isFirstRelease {
		watermark = s.Watermark
	}
	// A span that was open for a whole timeout before any other ended may have had
	// children whose state expired. That does not apply to replayed traces with old times.
	timeout := int64(s.Timeout) - min(int64(s.Timeout)/10, exportDelay)
	expiredBefore := findFirstEnd(t) - timeout
	clockOffset := s.findClockOffset(t)
	for _, n := range t.Preorder {
		u := t.Usage.Of(n)
		addsTokens := u.Deferred.HasTokens() || (!n.Released && (u.Counted.HasTokens() || u.Unexplained.HasTokens())) || u.HasRemainder
		// A model call's usage is its own, whatever its descendants are. A gap may have had its other record.
		if n.Role == genai.Model {
			// A gateway's record is outside every run, and its client's may be on another replica.
			mayBeClaimed := s.LacksClaims && !n.Released && n.Response.IsUnique() && n.IsRooted() && n.Run() == nil
			if addsTokens && ((s.HasGaps && n.Released) || mayBeClaimed || s.mayBeCountedElsewhere(n)) {
				effects.unverified = append(effects.unverified, n)
			}
			continue
		}
		start := n.Start - clockOffset
		wasOpenAtEviction := start < watermark.Service && watermark.Service < n.End
		wasOpenAtExpiry := n.Start < expiredBefore && n.End > s.Now-int64(s.Timeout)
		isAffected := s.HasGaps || (n.HasValidTimes() && (wasOpenAtEviction || wasOpenAtExpiry))
		// A run that ended just before the restart, or whose lost spans would all be of other
		// services, is unverified only with evidence, such as a total above that of its calls.
		mayBeAffected := assembly.CanBeRun(&n.SpanMetadata) && n.HasValidTimes() &&
			((start < watermark.Tenant && n.End > watermark.Tenant-retryDelay) || s.precedesLoss(n, clockOffset))
		if addsTokens && (isAffected || mayBeAffected) {
			effects.unverified = append(effects.unverified, n)
		}
		effects.hasLostDescendants = effects.hasLostDescendants || isAffected
		effects.mayLackSpans = effects.mayLackSpans || u.Role == usage.Unverified
	}
	if t.CompactedCount > 0 || len(effects.unverified) > 0 || s.HasGaps || (effects.hasLostDescendants && !hasExactTotals(t)) {
		effects.mayLackSpans = true
	}
	if isFirstRelease && watermark.Tenant > expiredBefore-clockOffset {
		effects.watermark = watermark
	}
	if clockOffset > t.State.ClockOffset && watermark.Tenant > expiredBefore-clockOffset {
		effects.clockOffset = clockOffset
	}
	return effects
}

// mayBeCountedElsewhere reports whether another replica, whose state could not be read, may have counted the tokens of model:
// in its agent's total, on another record of the call, or on a copy. That is possible for any call. But if all were unverified,
// an outage would leave no token counted, so it takes a missing parent or a late arrival, and the time for such a release.
func (s *StateLoss) mayBeCountedElsewhere(model *tree.Node) bool {
	delay := s.UnreadSince - model.End
	if model.Released || s.UnreadSince == 0 || delay >= int64(s.Timeout) {
		return false
	}
	isLate, wasCountable := delay > 3*exportInterval, model.End < s.CountableUntil
	if model.IsRooted() {
		return isLate && wasCountable
	}
	return isLate || wasCountable
}

// precedesLoss reports whether n started before LastLoss. That does not apply to replayed traces with old times.
func (s *StateLoss) precedesLoss(n *tree.Node, clockOffset int64) bool {
	return s.LastLoss != 0 && n.HasValidTimes() && n.Start-clockOffset < s.LastLoss && n.End > s.Now-2*int64(s.Timeout)
}

// mayAwaitLostSpans reports whether a span that t still waits for may have been forwarded before LastLoss.
func (s *StateLoss) mayAwaitLostSpans(t *assembly.Trace) bool {
	clockOffset := s.findClockOffset(t)
	return slices.ContainsFunc(t.Preorder, func(n *tree.Node) bool { return s.precedesLoss(n, clockOffset) })
}

// findClockOffset returns an upper bound for how far the clock of a sender is ahead, or 0 if no span shows
// that one is. A span cannot end after it arrives, and it arrives up to exportInterval after it ends.
func (s *StateLoss) findClockOffset(t *assembly.Trace) int64 {
	offset := t.State.ClockOffset
	for _, n := range t.Nodes[t.FirstHeld:] {
		if lead := n.End - s.LastArrival; lead > exportInterval && lead < maxClockOffset {
			offset = max(offset, lead+exportInterval)
		}
	}
	return offset
}

// mayHaveLostParents reports whether the trace was in progress, or its spans were in transit, when the
// state of a parent that arrived first, such as a server span that answers 202, may have been evicted.
func (s *StateLoss) mayHaveLostParents(t *assembly.Trace) bool {
	if t.HasAllParents {
		return false
	}
	clockOffset, minEnd := s.findClockOffset(t), s.ParentsSince
	// At the timeout no span is held, and the last one has arrived a timeout ago.
	if cmp.Or(s.LastArrival, s.Now-int64(s.Timeout)) > s.ParentsSince {
		minEnd -= retryDelay
	}
	return slices.ContainsFunc(t.Preorder, func(n *tree.Node) bool { return n.HasValidTimes() && n.Start-clockOffset < s.ParentsSince }) &&
		slices.ContainsFunc(t.Preorder, func(n *tree.Node) bool { return n.HasValidTimes() && n.End > minEnd })
}

// findFirstEnd returns a lower bound for the ends of all spans. For compacted spans that is their start.
func findFirstEnd(t *assembly.Trace) int64 {
	first := int64(math.MaxInt64)
	for _, n := range t.Preorder {
		if t.IsCompacted(n) {
			first = min(first, n.Start)
		} else if n.HasValidTimes() {
			first = min(first, n.End)
		}
	}
	return first
}

// hasExactTotals reports whether the trace has agents, and each outermost agent's total
// equals the sum of its model calls, which proves that none of those is missing.
func hasExactTotals(t *assembly.Trace) bool {
	return len(t.Agents) > 0 && !slices.ContainsFunc(t.Agents, func(agent *tree.Node) bool {
		return agent.Agent == nil && !t.Usage.Of(agent).Explained
	})
}
