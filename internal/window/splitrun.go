package window

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/budget"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// A run is normally one group. If its agent span is released before its work, each later release would load all of it.
// Such a run is split: its agent is a neutral span that every window includes, and its turns are groups, as they are while
// an agent is missing. This file has the conditions under which the agent has the same results with only some of its turns.
// They are checked at each release, and if one fails the whole log is loaded and indexed again.

// findSplitRun returns the agent whose run is to be split in the index of a whole log, or nil. previous may be nil.
func (l *Loader) findSplitRun(previous *Index) *tree.Node {
	t := l.trace
	if len(t.Agents) == 0 {
		return nil
	}
	agent := t.Agents[0]
	isSplit := previous != nil && previous.splitRunID == agent.ID
	hasLateWork := agent.Released && slices.ContainsFunc(t.Nodes[t.FirstHeld:], func(n *tree.Node) bool { return n.CopyOf == nil && n.IsDescendantOf(agent) })
	if (isSplit || hasLateWork) && l.canSplitRun(agent) {
		return agent
	}
	return nil
}

// canSplitRun reports whether agent is the only run of its level in the loaded spans, and its turns affect each other only by their times and ids.
func (l *Loader) canSplitRun(agent *tree.Node) bool {
	t, u := l.trace, l.trace.Usage.Of(agent)
	if agent.Role != genai.Agent || agent.InGenAI || agent.MayBeMarker || len(agent.Issued)+len(agent.Events) > 0 ||
		u.HasDetachedCall || u.OwnCallCount == 0 || t.Usage.Of(agent.FragmentRoot).InferredParent != nil {
		return false
	}
	for _, n := range t.Preorder {
		isDirectSubAgent := n.Role == genai.Agent && n.Agent == agent && n.Tool == nil
		affectsLaterTurns := n.Resumed || n.HasAny(genai.PassesControl)
		if affectsLaterTurns || (n != agent && n.IsGenAI() && (n.IsOutside(agent) || isDirectSubAgent)) {
			return false
		}
	}
	return !agent.Usage.HasTokens() || l.exceedsAllCalls(agent)
}

// exceedsAllCalls reports whether the total of agent is above the sum of the trace's calls, loaded or not, and no other span
// has a total. The agent's excess is then pending, and whether a new call counts its tokens doesn't depend on that sum.
func (l *Loader) exceedsAllCalls(agent *tree.Node) bool {
	t, u := l.trace, l.trace.Usage.Of(agent)
	if u.OwnCallCount == u.OwnUnknownCount || u.HasUncertainDescendant || u.IsCountFinal {
		return false
	}
	for _, n := range t.Preorder {
		if n != agent && (n.Role == genai.Model || n.Usage.HasTokens()) && !l.isPlainCallOf(n, agent) {
			return false
		}
	}
	sum, reported := l.sumCallUsage(agent), agent.ReportedUsage()
	for count, counted := range u.Counted {
		if counted > 0 && sum[count] >= counted {
			return false
		}
	}
	return sum[genai.Input] < reported[genai.Input] && sum[genai.Output] < reported[genai.Output]
}

// isPlainCallOf reports whether n is the only record of one model call, which is summed with the descendants of agent.
func (l *Loader) isPlainCallOf(n, agent *tree.Node) bool {
	t := l.trace
	call := t.ModelCalls.Of(n)
	return call != nil && len(call.Spans) == 1 && !call.IsCached && !n.HasDescendant(genai.Model) &&
		(n.IsDescendantOf(agent) || t.Usage.Of(n.FragmentRoot).InferredParent == agent)
}

// sumCallUsage returns the usage of all spans of the trace but agent, including those outside the window.
func (l *Loader) sumCallUsage(agent *tree.Node) (sum genai.Usage) {
	if l.IsPartial() {
		sum = l.window.index.callUsage
	}
	for _, n := range l.trace.Preorder {
		if n != agent && l.window.entryOf(n) == nil {
			sum.Add(&n.Usage)
			sum[genai.Input] += max(n.Excess, 0)
		}
	}
	return sum
}

// needsWholeRun reports whether the window has a split run, and doesn't suffice for it.
func (l *Loader) needsWholeRun() bool {
	return l.window.splitRun != nil && (l.lacksPrecedingTurn() || !l.canSplitRun(l.window.splitRun))
}

// lacksPrecedingTurn reports whether the window's turns and tools of the split run's agent don't begin with a turn before all new
// spans. The window begins with the last turn of any scope, which may be that of a fragment, and timing relates only those of one scope.
func (l *Loader) lacksPrecedingTurn() bool {
	t, w := l.trace, &l.window
	var first *tree.Node
	for _, n := range t.Preorder {
		isOwnWork := n.Agent == w.splitRun && n.Tool == nil && (n.Role == genai.Tool || isTurn(t, n))
		if isOwnWork && w.hasContextOf(n) && (first == nil || n.Start < first.Start) {
			first = n
		}
	}
	return first != nil && (first.Role == genai.Tool || first.Start >= l.affectedSince)
}

// mayLackWorkOf reports whether w can have only a part of the work in run, which is nil for work outside any run.
func (w *window) mayLackWorkOf(run *tree.Node) bool { return run == nil || run == w.splitRun }

// getWorkKey returns the key in [Index.workByBudget] for an account, or false if the account is loaded whole.
func (w *window) getWorkKey(key budget.Key) (workKey budget.Key, isPartial bool) {
	return budget.Key{Parent: key.Parent, Budget: key.Budget}, w.mayLackWorkOf(key.Run)
}
