package modelcall

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/sorted"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Record describes one model span. It is zero for a span with another role.
type Record struct {
	// Call is the call that the span records.
	Call *Call
	// IsWrapper marks a span that covers several calls, such as a tool loop, a batch or a hosted run.
	IsWrapper bool
	// MatchedByTime marks a span that was matched with another library's span by its times.
	MatchedByTime bool
	// IsCacheHit marks a span that repeats a response after its call had ended, or that records a cached response.
	IsCacheHit bool
}

// Table has the model calls of a trace. It reuses its memory.
type Table struct {
	// All is sorted by the start time of each call's earliest span.
	All []Call

	// members is indexed by [tree.Node.Index].
	members []member
	// models points to the members that are model spans.
	models []*member
	// spans is the backing array of every [Call.Spans].
	spans []*tree.Node

	responses responseMatcher
	overlaps  overlapMatcher
}

// Build replaces the contents of t with the model calls of trace, which must be built.
func (t *Table) Build(trace *tree.Tree) {
	t.members = reuse.Zeroed(t.members, len(trace.Nodes))
	t.models = t.models[:0]
	for _, n := range trace.Models {
		m := &t.members[n.Index]
		m.Node = n
		m.groupResponse = n.Response
		t.models = append(t.models, m)
	}
	markHostedRuns(trace, t.members)
	if len(t.models) > 1 {
		nested := findNested(trace, t.members)
		markWrappers(nested)
		t.responses.merge(t.models)
		mergeNested(nested)
		t.overlaps.merge(t.models)
	}
	if slices.ContainsFunc(t.models, func(m *member) bool { return m.leader != nil }) {
		slices.SortFunc(t.models, comparePrecedence)
	}

	// Neither slice may grow after this, since pointers into them are kept.
	t.All = reuse.Empty(t.All, len(t.models))
	t.spans = reuse.Empty(t.spans, len(t.models))
	for group := range sorted.Groups(t.models, func(a, b *member) bool { return a.findLeader() == b.findLeader() }) {
		t.addCall(group)
	}
}

func (t *Table) addCall(group []*member) {
	primary := group[0].Node
	t.All = append(t.All, Call{
		Index: len(t.All), Primary: primary, BilledSpan: primary, MostCompleteSpan: primary,
		Usage: primary.Usage, Added: primary.Added, Excess: max(primary.Excess, 0),
	})
	c := &t.All[len(t.All)-1]
	for _, m := range group {
		m.Call = c
		t.spans = append(t.spans, m.Node)
		c.Flags |= m.Flags
		if len(m.Issued) > len(c.Issued) {
			c.Issued = m.Issued
		}
	}
	c.Spans = t.spans[len(t.spans)-len(group):]
	if len(group) > 1 {
		c.mergeUsage(group)
	}
	if c.Flags&genai.CachedResponse != 0 {
		c.markCachedResponses(group)
	}
}

// Of returns the call that n records, or nil if n is not a model span.
func (t *Table) Of(n *tree.Node) *Call { return t.members[n.Index].Call }

// RecordOf returns the record of n.
func (t *Table) RecordOf(n *tree.Node) Record { return t.members[n.Index].Record }

// IsNestedBySameLibrary reports whether the model span n repeats its call only
// because one library records the call at two depths.
func (t *Table) IsNestedBySameLibrary(n *tree.Node) bool {
	m := &t.members[n.Index]
	primary := &t.members[m.Call.Primary.Index]
	return (m.inner != nil && m.inner.HasSameLibrary(&n.SpanMetadata)) || (primary.inner == n && primary.HasSameLibrary(&n.SpanMetadata))
}

// Join is what other traces add to one call.
type Join struct {
	// CallIndex is an index in [Table.All].
	CallIndex int
	// Usage is the call's usage, with the cache and reasoning counts that only remote records have.
	Usage genai.Usage
	Remote
}

// ApplyJoins stores joins in their calls.
func (t *Table) ApplyJoins(joins []Join) {
	for _, join := range joins {
		call := &t.All[join.CallIndex]
		call.Usage = join.Usage
		call.Remote = join.Remote
	}
}
