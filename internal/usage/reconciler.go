package usage

import (
	"cmp"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Remainder is what a released span counts in addition to its earlier releases.
type Remainder struct {
	Span    *tree.Node
	Counted genai.Usage
	// Model is the canonical name of the model, and Charge is for Counted.
	Model string
	price.Charge
}

// A reconciler decides how many of their attributable tokens the spans count in this release.
//
// Counted tokens cannot be subtracted. So spans that may record the same tokens share a group,
// which counts up to the sum of their lower bounds, less what they have counted before. The
// rest of their attributable tokens is deferred. It reuses its memory.
type reconciler struct {
	*Table
	// groups is a union-find structure, indexed by [tree.Node.Index].
	groups []spanGroup
	// enclosing is indexed in the same way. It has the nearest ancestor with usage.
	enclosing []*tree.Node
}

// A spanGroup is valid for the leader of its spans. Any other span only points toward the leader.
type spanGroup struct {
	leader *spanGroup
	// counted, lowerBound and attributable are sums over the spans.
	counted, lowerBound, attributable genai.Usage
	// lacksContext is set if that of any span is.
	lacksContext bool
}

func (rc *reconciler) findGroup(n *tree.Node) *spanGroup {
	group := &rc.groups[n.Index]
	for group.leader != nil {
		group.leader = cmp.Or(group.leader.leader, group.leader)
		group = group.leader
	}
	return group
}

func (rc *reconciler) mergeGroups(a, b *tree.Node) {
	if first, second := rc.findGroup(a), rc.findGroup(b); first != second {
		second.leader = first
		first.counted.Add(&second.counted)
		first.lowerBound.Add(&second.lowerBound)
		first.attributable.Add(&second.attributable)
		first.lacksContext = first.lacksContext || second.lacksContext
	}
}

// reconcile sets Counted and Deferred for the spans of t, and t.Remainders.
func (rc *reconciler) reconcile(t *Table) {
	rc.Table = t
	t.mayHavePending = true
	spans := t.graph.Preorder
	rc.groups = reuse.Zeroed(rc.groups, len(t.graph.Nodes))
	for _, n := range spans {
		rc.initGroup(n)
	}
	rc.mergeRelatedGroups()
	rc.rejoinSplitGroups()
	// Held spans come first, so that tokens are written on their own spans where possible.
	hasHeldSpan := false
	for _, n := range slices.Backward(spans) {
		if !n.Released {
			hasHeldSpan = true
			t.Of(n).Counted = t.Of(n).Counted.Plus(rc.countUpToBound(n))
		}
	}
	for _, n := range slices.Backward(spans) {
		// Only a release with a new span, or the last evaluation, is recorded in the trace state.
		if n.Released && (hasHeldSpan || t.IsFinal) && !rc.findGroup(n).lacksContext {
			rc.addRemainder(n)
		}
	}
	// A span that becomes unverified reports its tokens now or never, so no other span may defer them in its place.
	for _, isUnverified := range [...]bool{true, false} {
		for _, n := range slices.Backward(spans) {
			if isUnverified == (!n.Released && t.Of(n).MayIncludeEvicted) {
				rc.deferRest(n)
			}
		}
	}
}

// mergeRelatedGroups merges the groups of the spans that may record the same tokens.
func (rc *reconciler) mergeRelatedGroups() {
	g := rc.graph
	rc.enclosing = reuse.Zeroed(rc.enclosing, len(g.Nodes))
	for _, n := range g.Preorder {
		parent := rc.parentOf(n)
		if parent != nil && !parent.Usage.HasTokens() {
			parent = rc.enclosing[parent.Index]
		}
		rc.enclosing[n.Index] = parent
		// A tool's own usage is not part of an agent's total.
		if parent != nil && (n.Role != genai.Tool || parent.Role == genai.Tool || rc.Of(n).all.HasTokens()) {
			rc.mergeGroups(parent, n)
		}
		if call := g.ModelCalls.Of(n); call != nil {
			rc.mergeGroups(call.Primary, n)
		}
		if owner := rc.Of(n).Owner; owner != nil {
			rc.mergeGroups(owner, n)
		}
	}
	for _, overlap := range rc.Overlaps {
		rc.mergeGroups(overlap.Including, overlap.Included)
	}
}

// rejoinSplitGroups merges each group that has counted too much with the concurrent ones that have counted too
// little. They were one group while a parent was missing, so the surplus of one may stand for the tokens of another.
func (rc *reconciler) rejoinSplitGroups() {
	var mismatched []*tree.Node
	hasSurplus := map[*tree.Node]bool{}
	for _, n := range rc.graph.Preorder {
		u, group := rc.Of(n), rc.findGroup(n)
		switch {
		case !n.Released || group.lacksContext || !n.Usage.HasTokens():
		case !group.attributable.IsAtLeast(group.counted) && !u.attributable.IsAtLeast(u.Counted):
			hasSurplus[n] = true
			mismatched = append(mismatched, n)
		case !group.counted.IsAtLeast(group.attributable) && !u.Counted.IsAtLeast(rc.getUpperBound(n)):
			mismatched = append(mismatched, n)
		}
	}
	if len(hasSurplus) == 0 {
		return
	}
	slices.SortFunc(mismatched, tree.CompareStart)
	lastToEndBySurplus := map[bool]*tree.Node{}
	for _, n := range mismatched {
		if other := lastToEndBySurplus[!hasSurplus[n]]; other != nil && n.Start <= other.End {
			rc.addOverlap(n, other)
			rc.mergeGroups(n, other)
		}
		lastToEndBySurplus[hasSurplus[n]] = lastToEnd(lastToEndBySurplus[hasSurplus[n]], n)
	}
}

// initGroup gives n a group of its own.
func (rc *reconciler) initGroup(n *tree.Node) {
	u := rc.Of(n)
	if !n.Released && !u.IsCountFinal {
		u.Counted = genai.Usage{}
	}
	group := &rc.groups[n.Index]
	group.lacksContext = u.LacksContext
	group.counted = u.Counted
	if u.attributable.IsAtLeast(u.Counted) && !u.uncertain.HasTokens() {
		// Cache and reasoning counts from another trace's record are no surplus.
		group.counted = u.Counted.Min(u.attributable)
	}
	for count, tokens := range u.CountedForOtherTraces {
		group.counted[count] -= tokens
	}
	group.lowerBound = rc.getLowerBound(n)
	group.attributable = rc.getUpperBound(n)
}

// getUpperBound returns what n counts in total if no other span arrives.
func (t *Table) getUpperBound(n *tree.Node) genai.Usage {
	u := t.Of(n)
	if u.IsCountFinal {
		return u.attributable.Min(u.Counted)
	}
	if counted := t.findCountedElsewhere(n); counted != (Counts{}) {
		return subtractCounts(u.attributable, counted)
	}
	return u.attributable
}

// getLowerBound returns what n counts in total whichever missing spans arrive.
func (rc *reconciler) getLowerBound(n *tree.Node) genai.Usage {
	u, bound := rc.Of(n), rc.getUpperBound(n)
	if n.Released && u.MayIncludeEvicted {
		bound = bound.Min(u.Counted)
	}
	if rc.IsFinal {
		return bound
	}
	return bound.Min(u.attributable.SaturatingSub(u.uncertain))
}

// countUpToBound returns the tokens that n adds to its group.
func (rc *reconciler) countUpToBound(n *tree.Node) genai.Usage {
	group := rc.findGroup(n)
	return group.addUpTo(rc.getLowerBound(n).SaturatingSub(rc.Of(n).Counted), group.lowerBound)
}

// addUpTo adds as many of tokens to group.counted as limit allows, and returns those.
func (group *spanGroup) addUpTo(tokens, limit genai.Usage) genai.Usage {
	tokens = tokens.Min(limit.SaturatingSub(group.counted))
	if !tokens.HasTokens() {
		return genai.Usage{}
	}
	group.counted.Add(&tokens)
	return tokens
}

func (rc *reconciler) addRemainder(n *tree.Node) {
	if tokens := rc.countUpToBound(n); tokens.HasTokens() {
		rc.Of(n).Counted.Add(&tokens)
		rc.Of(n).HasRemainder = true
		rc.Remainders = append(rc.Remainders, Remainder{Span: n, Counted: tokens})
	}
}

// deferRest sets Deferred, and the role of a held span that counts nothing.
func (rc *reconciler) deferRest(n *tree.Node) {
	u, group := rc.Of(n), rc.findGroup(n)
	u.Deferred = genai.Usage{}
	u.LacksContext = n.Released && group.lacksContext
	if !u.LacksContext {
		u.Deferred = group.addUpTo(rc.getUpperBound(n).SaturatingSub(u.Counted), group.attributable)
	}
	switch {
	case n.Released || u.Role != Counted || u.Counted.HasTokens():
	case u.Deferred.HasTokens():
		u.Role = Deferred
	default:
		u.Role = Offset
	}
}
