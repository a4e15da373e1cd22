package usage

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/toolcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Role classifies a span's usage.
type Role uint8

// The roles. Their numbers are stored.
const (
	None Role = iota
	Counted
	// Rollup repeats what descendants have counted.
	Rollup
	// Duplicate repeats what another record of the call has counted.
	Duplicate
	// RemoteDuplicate is a duplicate of a span in another trace.
	RemoteDuplicate
	// Unverified may repeat what evicted spans have counted.
	Unverified
	// Deferred has counted nothing so far, because a missing span could show that other spans count its tokens.
	Deferred
	// Offset would count, had spans that were released earlier not counted its tokens.
	Offset

	// LastRole is the highest role that this release knows.
	LastRole Role = iota - 1
)

func (r Role) String() string {
	return [...]string{"", "counted", "rollup", "duplicate", "duplicate", "unverified", "deferred", "duplicate"}[r]
}

// IsBilled reports whether the span's tokens were its own when it was released, whichever span has counted them.
func (r Role) IsBilled() bool { return r == Counted || r == Deferred || r == Offset }

// Entry is the part of a [SpanUsage] that is stored with the span's decision.
type Entry struct {
	Role Role
	// IsCountFinal is set if the span never counts more, because its tokens depend on spans that are not in the trace state.
	IsCountFinal bool
	// Deferred is what the span will count in addition if no other span arrives.
	Counted, Deferred genai.Usage
	// Model is the canonical name of the model, and Cost is the cost of Counted. A record that counts
	// no tokens has a Cost if it adds to the price of its call.
	Model string
	Cost  price.Cost
	// PriceSource and CacheSavings are as in [price.Charge].
	PriceSource  string
	CacheSavings price.Amount
	// Share is a tool's part of the output tokens of the turn that requested it.
	Share int64
}

// SpanUsage is the token accounting of one span.
type SpanUsage struct {
	Entry
	// DescendantUsage is read-only. Spans without usage among their descendants share one zero value.
	*DescendantUsage

	// MayIncludeEvicted is an input. The caller sets it if descendants may have been released and
	// evicted. Tokens that would be counted or unexplained are then Unverified instead.
	MayIncludeEvicted bool
	// LacksContext is an input. The caller sets it on a released span if spans that affect it are not
	// loaded. It spreads to the spans whose tokens depend on that one. They have no remainder and no Deferred.
	LacksContext bool
	// HasUncertainDescendant is set if a missing span could lower the usage of the descendants.
	HasUncertainDescendant bool
	// HasRemainder is set if the span is in [Table.Remainders].
	HasRemainder bool
	// MayBeWrapper is set on a model span that a missing parent could show to cover several calls.
	MayBeWrapper bool
	// Explained is set if a roll-up equals the sum of its own calls or of all its descendants.
	Explained bool
	// HasDetachedCall is set on an agent that is the Owner of a model call, or has a RemoteCall.
	HasDetachedCall bool
	// SumsRemoteCalls is set on an agent whose usage is that of calls in other traces, and AwaitsRemoteCalls if only some have arrived.
	// If that agent has counted before them, AwaitsRemoteCalls is set on those that have arrived instead.
	SumsRemoteCalls, AwaitsRemoteCalls bool
	// IsOutsideTotal is an input. The caller sets it on a model span whose CountedElsewhere is void, because the
	// agent's own calls have since explained that total. It is cleared if another total includes the call.
	IsOutsideTotal bool
	// hasDetachedTokens is set if a call id proves such a call, and that call has usage.
	hasDetachedTokens bool
	// hasInferredChild is set if the span is an InferredParent.
	hasInferredChild bool
	// mayExcludeCalls is set if the usage could leave out exactly the calls in the time of sub-agents, were there more calls.
	mayExcludeCalls bool
	// isRemovedFromParent is set by [Calculator.RemoveFromParents].
	isRemovedFromParent bool
	// isRollup is set if the span would be a roll-up had the whole trace arrived at once.
	isRollup bool

	// CountedElsewhere is the part of the span's tokens that other traces count: the calls that an agent
	// sums, or a total that has counted before a call arrived. The caller sets it to its earlier value.
	CountedElsewhere Counts
	// CountedForOtherTraces is an input. It is the part of an agent's Counted that is the CountedElsewhere of other traces' spans.
	CountedForOtherTraces Counts
	// Unexplained is a roll-up's excess over its descendants. Its input also holds the excess of a span's own total.
	Unexplained, Unverified genai.Usage
	// attributable is what the span would count had the whole trace arrived at once.
	attributable genai.Usage
	// uncertain is the part of attributable that a missing span could show to be counted by other spans.
	uncertain genai.Usage

	// Owner is the agent that a model call belongs to, if the call is not its descendant.
	Owner *tree.Node
	// RemoteCall is a model call in another trace that belongs to this agent.
	RemoteCall *toolcall.RemoteIssuer
	// InferredParent stands in for a missing parent. It encloses the span in time.
	InferredParent *tree.Node

	// Totals covers the span and its descendants.
	Totals tree.Totals
	// LastWork is the model span, tool or agent that ends last among the descendants.
	LastWork *tree.Node
	// OwnToolCount is the number of an agent's own tools. The last of them started at lastToolStart.
	OwnToolCount  int
	lastToolStart int64
}

// MayHaveForeignCalls reports whether a late span could show that some own calls belong to a sub-agent:
// a parent is missing within the span's time, or its own or a descendant's total lacks calls.
func (u *SpanUsage) MayHaveForeignCalls() bool {
	return u.OwnCallCount > 1 && (u.mayExcludeCalls || u.hasInferredChild || u.HasUnparentedCalls || u.unexplained.HasTokens())
}

// Table has a [SpanUsage] for each node of a graph. It reuses its memory.
type Table struct {
	// IsFinal is an input. The caller sets it if no more spans can arrive, so that no tokens are deferred.
	IsFinal bool
	// Remainders has what released spans count in this release. Their entries include it.
	Remainders []Remainder
	// Overlaps relates the spans whose counted tokens depend on each other.
	Overlaps []Overlap

	hasUncertainTokens bool
	// mayHaveBilledTotal is set if a span that is no model span is billed, or was at its release.
	mayHaveBilledTotal bool
	// mayHavePending is set if [Table.IsPending] can be true for any span.
	mayHavePending bool
	// foreignCalls has, for an agent, the calls in the position of its own that have another Owner.
	foreignCalls map[*tree.Node][]*modelcall.Call

	graph *callgraph.Graph
	// spans is indexed by [tree.Node.Index].
	spans []*SpanUsage
	// descendants has the values that spans point to, other than noDescendantUsage.
	descendants []*DescendantUsage
}

var noDescendantUsage DescendantUsage

// Reset gives each node of g an empty [SpanUsage].
func (t *Table) Reset(g *callgraph.Graph) {
	t.graph = g
	t.Remainders, t.Overlaps = t.Remainders[:0], t.Overlaps[:0]
	t.hasUncertainTokens, t.mayHavePending = false, false
	t.mayHaveBilledTotal = false
	t.foreignCalls = nil
	t.spans, t.descendants = t.spans[:0], t.descendants[:0]
	for i := range g.Nodes {
		t.spans = reuse.Extend(t.spans)
		*t.spans[i] = SpanUsage{}
		t.spans[i].DescendantUsage = &noDescendantUsage
	}
}

// Of returns the usage of n.
func (t *Table) Of(n *tree.Node) *SpanUsage { return t.spans[n.Index] }

// MayHavePending reports whether any span can be pending, or lack its context.
func (t *Table) MayHavePending() bool { return t.mayHavePending }

// IsPending reports whether n has deferred tokens, or an excess that late calls could explain.
func (t *Table) IsPending(n *tree.Node) bool {
	u := t.Of(n)
	return u.Deferred.HasTokens() || t.HasRefutableExcess(n)
}

// HasRefutableExcess reports whether n is a roll-up with Unexplained tokens. They are reported at the trace's end.
func (t *Table) HasRefutableExcess(n *tree.Node) bool {
	u := t.Of(n)
	return u.isRollup && u.Unexplained.HasTokens() && !u.IsCountFinal
}

// ensureDescendantUsage returns a writable DescendantUsage for n.
func (t *Table) ensureDescendantUsage(n *tree.Node) *DescendantUsage {
	u := t.Of(n)
	if u.DescendantUsage == &noDescendantUsage {
		t.descendants = reuse.Extend(t.descendants)
		u.DescendantUsage = t.descendants[len(t.descendants)-1]
		*u.DescendantUsage = DescendantUsage{}
	}
	return u.DescendantUsage
}

// parentOf returns the span whose descendant usage includes n, or nil.
func (t *Table) parentOf(n *tree.Node) *tree.Node {
	switch {
	case n.Resumed:
		return nil
	case n.Parent != nil:
		return n.Parent
	}
	return t.Of(n).InferredParent
}
