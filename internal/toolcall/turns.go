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

// turn is a model span that can have requested the tools of its scope.
type turn struct {
	scope scope
	model *tree.Node
	call  *modelcall.Call
	// overlapped is set if another call of the scope ran at the same time.
	overlapped bool
	// scopeListsIDs is set if any call of the scope lists tool call ids.
	scopeListsIDs bool
}

// scope has the preorder indexes of a span's nearest tool and, optionally, of its agent.
type scope struct{ tool, agent int }

func scopeOf(n *tree.Node, withAgent bool) scope {
	if withAgent {
		return scope{n.Tool.PreorderIndex(), n.Agent.PreorderIndex()}
	}
	return scope{tool: n.Tool.PreorderIndex()}
}

func (s scope) compare(o scope) int { return cmp.Or(s.tool-o.tool, s.agent-o.agent) }

// Turns finds the model calls before and after a span, among those with the same agent and tool ancestors.
type Turns struct {
	trace *tree.Tree
	calls *modelcall.Table
	// withAgent serves the spans that have an agent. withoutAgent serves the others, and ignores the turns' agents.
	withAgent, withoutAgent turnList
}

// turnList is sorted by scope and start time. It is built on first use.
type turnList struct {
	turns   []turn
	isBuilt bool
}

func (x *Turns) reset(trace *tree.Tree, calls *modelcall.Table) {
	x.trace, x.calls = trace, calls
	x.withAgent.isBuilt, x.withoutAgent.isBuilt = false, false
}

// IsTurn reports whether n is a model span that timing can identify as an issuer.
func (x *Turns) IsTurn(n *tree.Node) bool {
	return n.Role == genai.Model && !n.HasAny(genai.Embedding) && !x.calls.RecordOf(n).IsWrapper && n.HasValidTimes()
}

// HasLaterModelCall reports whether the run of model made another model call after it.
func (x *Turns) HasLaterModelCall(model *tree.Node) bool {
	turns := x.findInScope(model)
	if len(turns) == 0 {
		return false
	}
	last := turns[len(turns)-1]
	return last.call != x.calls.Of(model) && last.model.Start > model.Start && !x.trace.IsOpenAtStartOf(model, last.model)
}

// LastTurnOverlaps reports whether the last turn before tool overlaps the interval from start to end.
func (x *Turns) LastTurnOverlaps(tool *tree.Node, start, end int64) bool {
	model := x.findLastBefore(tool).model
	return model != nil && model.Start < end && start < model.End
}

// findLastBefore returns the last turn to start before tool. Its model is nil if there is none.
func (x *Turns) findLastBefore(tool *tree.Node) turn {
	turns := x.findInScope(tool)
	if len(turns) == 0 {
		return turn{}
	}
	end := sort.Search(len(turns), func(i int) bool { return turns[i].model.Start >= tool.Start })
	if end == 0 || !tool.HasValidTimes() {
		return turn{scopeListsIDs: turns[0].scopeListsIDs}
	}
	return turns[end-1]
}

func (x *Turns) findInScope(n *tree.Node) []turn {
	hasAgent, list := n.Agent != nil, &x.withoutAgent
	if hasAgent {
		list = &x.withAgent
	}
	if !list.isBuilt {
		x.buildList(list, hasAgent)
	}
	target := scopeOf(n, hasAgent)
	return sorted.EqualRange(list.turns, func(t *turn) int { return t.scope.compare(target) })
}

func (x *Turns) buildList(list *turnList, withAgent bool) {
	*list = turnList{turns: list.turns[:0], isBuilt: true}
	for _, n := range x.trace.Models {
		if x.IsTurn(n) {
			list.turns = append(list.turns, turn{scope: scopeOf(n, withAgent), model: n, call: x.calls.Of(n)})
		}
	}
	slices.SortFunc(list.turns, func(a, b turn) int {
		if a.scope != b.scope {
			return a.scope.compare(b.scope)
		}
		return tree.CompareStart(a.model, b.model)
	})
	for turns := range sorted.Groups(list.turns, func(a, b turn) bool { return a.scope == b.scope }) {
		markTurns(turns, x.trace.Tolerances)
	}
}

// markTurns sets overlapped and scopeListsIDs on the turns of one scope.
func markTurns(turns []turn, tolerances tree.Tolerances) {
	listsIDs := slices.ContainsFunc(turns, func(t turn) bool { return len(t.call.Issued) > 0 })
	lastToEnd := &turns[0]
	for i := range turns {
		t := &turns[i]
		t.scopeListsIDs = listsIDs
		if t.call == lastToEnd.call {
			t.overlapped = lastToEnd.overlapped
		} else if tolerances.IsOpenAtStartOf(lastToEnd.model, t.model) {
			t.overlapped, lastToEnd.overlapped = true, true
		}
		if t.model.End > lastToEnd.model.End {
			lastToEnd = t
		}
	}
}
