package toolcall

import (
	"cmp"
	"slices"
	"sort"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/sorted"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// listing is one call id in the output of one span, its lister.
type listing struct {
	id genai.ID
	// namespace separates equal ids of agents that each count from zero. It is 0 for a unique id.
	namespace int
	lister    *tree.Node
}

// listingIndex finds the span that lists a tool's call id.
type listingIndex struct {
	tolerances tree.Tolerances
	calls      *modelcall.Table
	// listings is sorted by id, namespace, role (model spans first) and start time.
	listings []listing
	// toolNameIDs has the call ids that are only the name of a tool.
	toolNameIDs map[genai.ID]bool
}

func (x *listingIndex) build(trace *tree.Tree, calls *modelcall.Table) {
	*x = listingIndex{tolerances: trace.Tolerances, calls: calls, listings: x.listings[:0]}
	for _, tool := range trace.Tools {
		if tool.HasAny(genai.NamedCall) {
			if x.toolNameIDs == nil {
				x.toolNameIDs = map[genai.ID]bool{}
			}
			x.toolNameIDs[tool.Call] = true
		}
	}
	for _, spans := range [...][]*tree.Node{trace.Agents, trace.Models} {
		for _, n := range spans {
			for _, id := range n.Issued {
				x.listings = append(x.listings, listing{id, x.namespaceOf(id, n.IssuingAgent()), n})
			}
		}
	}
	slices.SortFunc(x.listings, func(a, b listing) int {
		if a.id != b.id {
			return cmp.Compare(a.id, b.id)
		}
		return cmp.Or(
			a.namespace-b.namespace,
			sorted.TrueFirst(a.lister.Role == genai.Model, b.lister.Role == genai.Model),
			tree.CompareStart(a.lister, b.lister),
		)
	})
}

func (x *listingIndex) namespaceOf(id genai.ID, agent *tree.Node) int {
	if id.IsUnique() && !x.toolNameIDs[id] {
		return 0
	}
	return agent.PreorderIndex()
}

// findLister returns the span whose output lists the call id of tool. It returns
// nil if there is none, and also sets ambiguous if there are several candidates.
func (x *listingIndex) findLister(tool *tree.Node) (lister *tree.Node, ambiguous bool) {
	all := sorted.EqualRange(x.listings, func(l *listing) int { return cmp.Compare(l.id, tool.Call) })
	if tool.Call == 0 || len(all) == 0 {
		return nil, false
	}
	namespace := x.namespaceOf(tool.Call, tool.Agent)
	candidates := sorted.EqualRange(all, func(l *listing) int { return l.namespace - namespace })
	if len(candidates) == 0 {
		if all[0].namespace != all[len(all)-1].namespace {
			return nil, true
		}
		candidates = all
	}
	// A model span takes precedence over an agent that repeats its id.
	role := candidates[0].lister.Role
	candidates = sorted.EqualRange(candidates, func(l *listing) int { return sorted.TrueFirst(l.lister.Role == role, true) })
	return x.findLastLister(tool, candidates)
}

// findLastLister chooses the last of candidates to start before tool.
func (x *listingIndex) findLastLister(tool *tree.Node, candidates []listing) (lister *tree.Node, ambiguous bool) {
	end := sort.Search(len(candidates), func(i int) bool { return candidates[i].lister.Start > tool.Start })
	if end == 0 {
		if tool.HasUniqueCallID() {
			return candidates[0].lister, false
		}
		return nil, false
	}
	last := candidates[end-1].lister
	for _, l := range slices.Backward(candidates[max(end-tree.MaxNeighbors, 0) : end-1]) {
		if last.Role == genai.Model && x.calls.Of(l.lister) == x.calls.Of(last) {
			continue
		}
		// If parallel calls use one id, only the tool's ancestors distinguish them.
		if x.tolerances.IsOpenAtStartOf(l.lister, last) {
			if tool.IsDescendantOf(l.lister) && !tool.IsDescendantOf(last) {
				return l.lister, false
			}
			ambiguous = !tool.HasUniqueCallID() && !tool.IsDescendantOf(last)
		}
	}
	if ambiguous {
		return nil, true
	}
	return last, false
}
