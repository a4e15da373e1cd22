package modelcall

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/sorted"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Call is one call to a model, however many spans record it.
type Call struct {
	// Index is the call's index in [Table.All].
	Index int
	// Primary is the span that counts the call. It is the first of Spans, and does not change once it is released.
	Primary *tree.Node
	Spans   []*tree.Node
	// BilledSpan is the span that would be Primary had all spans arrived at once. The call's tokens are attributed to it.
	BilledSpan *tree.Node
	// MostCompleteSpan has the most tokens among the spans whose usage is not an estimate.
	MostCompleteSpan *tree.Node
	// Usage is that of MostCompleteSpan, plus the counts that only other spans report.
	Usage genai.Usage
	// Added is Usage minus what the outermost span reported. An agent's total may sum the reported counts.
	Added genai.Correction
	// Excess is the most by which any span's own total exceeds Usage.
	Excess int64
	// Issued is the longest list of tool call ids among Spans, and Flags is the union of their flags.
	Issued []genai.ID
	Flags  genai.Flags
	// IsCached is set if Spans only record a response from a cache, so that Usage was not billed.
	IsCached bool

	Remote
}

// Remote describes the records of a call in other traces.
type Remote struct {
	// CrossTraceDuplicate is set if another trace's record counts instead of this trace's.
	CrossTraceDuplicate *CrossTraceDuplicate
	// HasRemoteRecord is set if another trace has a record, and HasRemoteRecordInRun if one of those is in a run.
	HasRemoteRecord, HasRemoteRecordInRun bool
	// IsDistinct is set if a late span has shown that a remote record, which was matched by its time, is of another call.
	IsDistinct bool
}

// Equal reports whether r and o describe the same records.
func (r Remote) Equal(o Remote) bool {
	if r.CrossTraceDuplicate != nil && o.CrossTraceDuplicate != nil && *r.CrossTraceDuplicate == *o.CrossTraceDuplicate {
		o.CrossTraceDuplicate = r.CrossTraceDuplicate
	}
	return r == o
}

// CrossTraceDuplicate is a record of the same call in another trace.
type CrossTraceDuplicate struct {
	Trace pcommon.TraceID
	Span  pcommon.SpanID
	InRun bool
	// CacheHit is set if this trace only repeats that record's response.
	CacheHit bool
	// OtherResource is set if another process made that record.
	OtherResource bool
	// Counted is set once that record has been released as counted, with Input and Output tokens.
	Counted       bool
	Input, Output int64
}

// Records returns the first [tree.MaxNeighbors] of c.Spans.
func (c *Call) Records() []*tree.Node { return c.Spans[:min(len(c.Spans), tree.MaxNeighbors)] }

// RequestedCount returns how many tool calls the model is known to have requested.
func (c *Call) RequestedCount() int {
	if len(c.Issued) == 0 && c.Flags&genai.RequestedTools != 0 {
		return 1
	}
	return len(c.Issued)
}

// mergeUsage derives the usage of c from its members, of which there are several, and marks the cache hits.
func (c *Call) mergeUsage(members []*member) {
	mostComplete := slices.MinFunc(members, compareCompleteness)
	c.MostCompleteSpan = mostComplete.Node
	c.BilledSpan = slices.MinFunc(members, func(a, b *member) int { return cmp.Or(compareKind(a, b), compareDetail(a, b)) }).Node
	c.Usage = mostComplete.Usage
	outermost, firstToEnd := mostComplete, mostComplete
	var maxTotal int64
	for _, m := range members {
		if !m.Usage.HasTokens() {
			continue
		}
		// Libraries differ in the details that they record, and in whether their input or output is right.
		agrees := m.HasEquivalentCounts(&mostComplete.SpanMetadata)
		for kind, count := range m.Usage {
			if c.Usage[kind] == 0 || (agrees && genai.Count(kind) <= genai.Output) {
				c.Usage[kind] = max(c.Usage[kind], count)
			}
		}
		if m.Excess > 0 {
			maxTotal = max(maxTotal, m.tokenCount()+m.Excess)
		}
		if m.Duration() > outermost.Duration() {
			outermost = m
		}
		if agrees && m.End < firstToEnd.End {
			firstToEnd = m
		}
	}
	reported := outermost.ReportedUsage()
	c.Added = genai.Correction{c.Usage[genai.Input] - reported[genai.Input], c.Usage[genai.Output] - reported[genai.Output]}
	c.Excess = max(maxTotal-c.Usage[genai.Input]-c.Usage[genai.Output], 0)
	for _, m := range members {
		m.IsCacheHit = m != firstToEnd && firstToEnd.HasValidTimes() && m.Start >= firstToEnd.End &&
			m.findLeader().groupResponse != 0 && !firstToEnd.IsDescendantOf(m.Node) && m.HasEquivalentCounts(&firstToEnd.SpanMetadata)
	}
}

// compareCompleteness puts first the span with the most tokens that is not an estimate, then the inner one or the first to end.
func compareCompleteness(a, b *member) int {
	return cmp.Or(
		sorted.TrueFirst(!a.isEstimate, !b.isEstimate),
		cmp.Compare(b.tokenCount(), a.tokenCount()),
		sorted.TrueFirst(!a.HasAny(genai.LastCallOnly), !b.HasAny(genai.LastCallOnly)),
		sorted.TrueFirst(a.inner == nil || a.inner.IsServerRecord, b.inner == nil || b.inner.IsServerRecord),
		cmp.Compare(a.End, b.End),
		tree.CompareStart(b.Node, a.Node),
	)
}

// comparePrecedence sorts by group, and puts each group's primary span first: the
// first that was released as counted, or else the most complete that names its model.
func comparePrecedence(a, b *member) int {
	if x, y := a.findLeader(), b.findLeader(); x != y {
		return cmp.Or(compareStart(x, y), x.Index-y.Index)
	}
	return cmp.Or(
		compareKind(a, b),
		sorted.TrueFirst(a.Counted, b.Counted),
		sorted.TrueFirst(a.Counted && a.Index < b.Index, b.Counted && b.Index < a.Index),
		sorted.TrueFirst(a.Released, b.Released),
		compareDetail(a, b),
	)
}

// compareKind puts first the spans with usage, and among those the clients' records.
func compareKind(a, b *member) int {
	return cmp.Or(sorted.TrueFirst(a.Usage.HasTokens(), b.Usage.HasTokens()), sorted.TrueFirst(!a.IsServerRecord, !b.IsServerRecord))
}

// compareDetail puts first the most complete span that names its model.
func compareDetail(a, b *member) int {
	return cmp.Or(
		sorted.TrueFirst(a.Name == b.Name || genai.ParseModelName(a.Name).IdentifiesModel(), a.Name == b.Name || genai.ParseModelName(b.Name).IdentifiesModel()),
		compareCompleteness(a, b),
	)
}
