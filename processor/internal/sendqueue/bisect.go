package sendqueue

import (
	"context"
	"slices"
)

// A bisector sends a batch. If that fails, it finds out whether only some spans are
// the cause, and delivers the others.
//
// If one of two exporters has failed, every further send is a duplicate for the other.
// So a group is split only once a probe, which is one of its spans alone, has been accepted.
type bisector struct {
	ctx context.Context
	// send sets each span's result, and reports whether any was accepted.
	send func([]*span) bool
	// selectProbes returns the probes for a group of spans that have failed with one result.
	selectProbes func(group []*span) []*span

	hasAcceptance bool
}

// run leaves each span with its result.
func (b *bisector) run(spans []*span) {
	b.bisect(b.sendGroup(spans), false)
	if b.ctx.Err() == nil {
		return
	}
	// A shutdown has interrupted the search, so spans that have not failed alone may be valid.
	for _, s := range spans {
		if s.result == rejected && !s.wasSentAlone {
			s.result = retryable
		}
	}
}

// sendGroup returns the spans that were not accepted.
func (b *bisector) sendGroup(spans []*span) (failed []*span) {
	if len(spans) > 0 && b.send(spans) {
		b.hasAcceptance = true
	}
	for _, s := range spans {
		if s.result != accepted {
			failed = append(failed, s)
		}
	}
	return failed
}

// bisect delivers what it can of spans that have failed together. siblingAccepted is
// set if spans of the group that they were split from have just been accepted.
func (b *bisector) bisect(failed []*span, siblingAccepted bool) {
	if b.ctx.Err() != nil {
		return
	}
	var groups [retryable + 1][]*span
	for _, s := range failed {
		if !s.wasSentAlone {
			groups[s.result] = append(groups[s.result], s)
		}
	}
	// A permanent error leaves no later chance, so any earlier acceptance is reason to search on.
	if group := groups[rejected]; len(group) > 0 && (b.hasAcceptance || b.probe(group)) {
		b.split(group)
	}
	if group := groups[retryable]; len(group) > 0 && (siblingAccepted || b.probe(group)) {
		b.split(group)
	}
}

// probe sends some spans of a group one by one, and reports whether one was accepted.
func (b *bisector) probe(group []*span) bool {
	for _, s := range b.selectProbes(group) {
		if len(b.sendGroup([]*span{s})) == 0 {
			return true
		}
	}
	return false
}

// split sends the spans of a group that were no probes in two halves.
func (b *bisector) split(group []*span) {
	group = slices.DeleteFunc(group, func(s *span) bool { return s.wasSentAlone })
	middle := findSplitIndex(group)
	first := b.sendGroup(group[:middle])
	second := b.sendGroup(group[middle:])
	anyAccepted := len(first)+len(second) < len(group)
	b.bisect(first, anyAccepted)
	b.bisect(second, anyAccepted)
}

// findSplitIndex returns the boundary between two items that is nearest to the middle, or else the middle.
func findSplitIndex(group []*span) int {
	middle := len(group) / 2
	for distance := range middle {
		for _, i := range [...]int{middle - distance, middle + distance + 1} {
			if i < len(group) && group[i-1].item != group[i].item {
				return i
			}
		}
	}
	return middle
}
