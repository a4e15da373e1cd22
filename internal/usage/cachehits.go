package usage

import (
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// A late record with its response id can show any model call to be a cache hit. Where no span has its counts, a call is
// treated as a possible hit only if it took at most maxCacheHitDuration, and its original can have taken minCacheSpeedup times as long.
const (
	maxCacheHitDuration = int64(250 * time.Millisecond)
	minCacheSpeedup     = 5
)

// Counts are the input and output tokens of a span.
type Counts [genai.Output + 1]int64

// CountsOf returns the counts of s.
func CountsOf(s *genai.SpanMetadata) Counts {
	return Counts{s.Usage[genai.Input], s.Usage[genai.Output]}
}

// MayRecordCall reports whether s has usage, and is a model span or can turn out to be a server's record of one.
func MayRecordCall(s *genai.SpanMetadata) bool {
	return (s.Role == genai.Model || s.Role == genai.Other) && s.Usage.HasTokens()
}

// CanBeCacheHit reports whether n is a model span with a response id, whose call no other library has recorded.
func CanBeCacheHit(calls *modelcall.Table, n *tree.Node) bool {
	return n.Role == genai.Model && n.Response != 0 &&
		!slices.ContainsFunc(calls.Of(n).Records(), func(record *tree.Node) bool { return !record.HasSameLibrary(&n.SpanMetadata) })
}

// IsFastCall reports whether n is short enough for a cache hit.
func IsFastCall(n *tree.Node) bool { return n.HasValidTimes() && n.Duration() <= maxCacheHitDuration }

// mayRepeatCallBetween reports whether hit can be a cache hit whose missing original ran between start and end.
func (t *Table) mayRepeatCallBetween(hit *tree.Node, start, end int64) bool {
	calls := &t.graph.ModelCalls
	if !IsFastCall(hit) || !leavesTimeForOriginal(hit, start, end) || !CanBeCacheHit(calls, hit) || calls.RecordOf(hit).IsCacheHit {
		return false
	}
	// A first call that cannot be a hit shows how long the trace's billed calls take.
	first := t.graph.Models[0]
	return first.Duration() >= minCacheSpeedup*hit.Duration() || leavesTimeForOriginal(first, getTraceStart(first), first.Start)
}

func leavesTimeForOriginal(hit *tree.Node, start, end int64) bool {
	return start < hit.Start && min(end, hit.Start)-start >= minCacheSpeedup*hit.Duration()
}

// getTraceStart returns the start of the root of n, or 0 if that has not arrived.
func getTraceStart(n *tree.Node) int64 {
	if !n.IsRooted() {
		return 0
	}
	return n.FragmentRoot.Start
}

// MayOmitCacheHits reports whether late calls could show that the usage of agent is below that of its own calls only by cache hits.
func (t *Table) MayOmitCacheHits(agent *tree.Node) bool {
	g := t.graph
	total := agent.Usage
	first, _ := slices.BinarySearchFunc(g.Models, agent.Start, compareStart)
	for _, n := range g.Models[first:min(first+maxDetachedCandidates, len(g.Models))] {
		if n.Agent == agent && n.IsOwnedByAgent() && t.mayRepeatCallBetween(n, getTraceStart(n), n.Start) {
			total.Add(&g.ModelCalls.Of(n).Usage)
		}
	}
	return total.IsAtLeast(t.Of(agent).GetMinTotal())
}

// MayIncludeMissingCall reports whether n is an agent or a step that was billed for calls of which no span has arrived.
func (t *Table) MayIncludeMissingCall(n *tree.Node) bool {
	return (n.Role == genai.Agent || n.Role == genai.Step) && t.Of(n).Role.IsBilled() && !t.Of(n).Explained
}

// IsBilledTotal reports whether n is an agent or a step that is the only record of some of its usage.
func (t *Table) IsBilledTotal(n *tree.Node) bool {
	return (n.Role == genai.Agent || n.Role == genai.Step) && t.Of(n).attributable.HasTokens()
}

// boundCacheHits handles the calls that have the counts of an earlier call, of which only another library's
// record or a total has arrived. A late record with the response id would show them to be cache hits.
func (f *boundFinder) boundCacheHits() {
	g := f.graph
	hasBilledTotal := f.mayHaveBilledTotal && slices.ContainsFunc(g.Preorder, f.IsBilledTotal)
	if len(g.Models) == 0 || (!hasBilledTotal && !hasSeveralLibraries(g.Preorder)) {
		return
	}
	spans := slices.DeleteFunc(slices.Clone(g.Preorder), func(n *tree.Node) bool {
		return n.IsAggregate || (!MayRecordCall(&n.SpanMetadata) && !f.IsBilledTotal(n))
	})
	slices.SortFunc(spans, tree.CompareStart)
	lastByCounts := make(map[Counts]*tree.Node, len(spans))
	for _, n := range spans {
		counts := CountsOf(&n.SpanMetadata)
		earlier := lastByCounts[counts]
		// Two spans that have both counted need no bound. A window may also lack the spans between them.
		if earlier != nil && (f.hasUncountedTokens(n) || f.hasUncountedTokens(earlier)) && mayRepeatResponse(&g.ModelCalls, n, earlier) {
			f.addOverlap(n, earlier)
			f.markUncertain(n, g.ModelCalls.Of(n).Usage)
		}
		lastByCounts[counts] = n
	}
}

// boundHitsAfterTotals handles the fast calls that may repeat one of the calls in an earlier total.
func (f *boundFinder) boundHitsAfterTotals() {
	g := f.graph
	if !f.mayHaveBilledTotal {
		return
	}
	// Most traces have no such call, and so no pair to compare.
	var fastCalls []*tree.Node
	for _, n := range g.Models {
		if f.mayRepeatCallBetween(n, 0, n.Start) {
			fastCalls = append(fastCalls, n)
		}
	}
	examinedCount := 0
	for _, total := range g.Preorder {
		if total.IsAggregate || !f.MayIncludeMissingCall(total) || !total.HasValidTimes() {
			continue
		}
		first, _ := slices.BinarySearchFunc(fastCalls, total.Start, compareStart)
		for _, n := range fastCalls[first:] {
			examinedCount++
			if examinedCount > maxHitComparisons {
				return
			}
			if leavesTimeForOriginal(n, total.Start, total.End) && f.mayBeBilledTwice(n, total) {
				f.addOverlap(n, total)
				f.markUncertain(n, g.ModelCalls.Of(n).Usage)
			}
		}
	}
}

// maxHitComparisons bounds the pairs of a total and a call that one evaluation compares.
const maxHitComparisons = 1 << 20

// mayBeBilledTwice reports whether total is large enough to include the tokens of hit, and one of them has yet to count.
func (t *Table) mayBeBilledTwice(hit, total *tree.Node) bool {
	tokens := t.Of(t.getBilledSpan(hit)).attributable
	return tokens.HasTokens() && total.Usage.IsAtLeast(tokens) && (t.hasUncountedTokens(hit) || t.hasUncountedTokens(total))
}

// hasUncountedTokens reports whether n is held, or its call has attributable tokens that no release has counted.
func (t *Table) hasUncountedTokens(n *tree.Node) bool {
	billed := t.Of(t.getBilledSpan(n))
	return !n.Released || !billed.Counted.IsAtLeast(billed.attributable)
}

// mayRepeatResponse reports whether the library of hit can have an outstanding record of the call that earlier records.
func mayRepeatResponse(calls *modelcall.Table, hit, earlier *tree.Node) bool {
	if !CanBeCacheHit(calls, hit) || hit.Start < earlier.End || calls.Of(hit) == calls.Of(earlier) {
		return false
	}
	call := calls.Of(earlier)
	if call == nil {
		return earlier.Role != genai.Other || lacksClient(earlier)
	}
	return earlier.HasCompatibleModel(hit) && !slices.ContainsFunc(call.Records(), func(record *tree.Node) bool {
		// A proxy may assign a response id of its own.
		mayBeProxy := record.Resource != hit.Resource && (lacksClient(record) || (record.GenAIAncestor != nil && record.GenAIAncestor.Role == genai.Model))
		return record.HasSameLibrary(&hit.SpanMetadata) || (record.Response != 0 && !mayBeProxy)
	})
}

// lacksClient reports whether a missing parent could put n directly inside a model span.
func lacksClient(n *tree.Node) bool { return n.GenAIAncestor == nil && !n.IsRooted() }

// hasSeveralLibraries reports whether more than one library may record model calls among spans.
func hasSeveralLibraries(spans []*tree.Node) bool {
	var first *tree.Node
	for _, n := range spans {
		switch {
		case !MayRecordCall(&n.SpanMetadata):
		case first == nil:
			first = n
		case !n.HasSameLibrary(&first.SpanMetadata):
			return true
		}
	}
	return false
}
