package window

import (
	"maps"
	"slices"
	"sort"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/budget"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// findMissingContext returns the time that the built tree shows the window must extend to, or maxTime if it suffices.
func (l *Loader) findMissingContext() int64 {
	t, w := l.trace, &l.window
	if !l.isIndexable(len(w.entries)) || hasCallIDs(t) != w.index.hasCallIDs {
		return minTime
	}
	since := maxTime
	for _, n := range t.Nodes[len(w.entries):] {
		if n.CopyOf != nil || !usage.CanBeCacheHit(&t.ModelCalls, n) {
			continue
		}
		start := w.index.findRepeatedStart(&n.SpanMetadata)
		if usage.IsFastCall(n) {
			start = min(start, w.index.firstTotalStart)
		}
		if start < w.evaluatedSince {
			since = min(since, start)
		}
	}
	for _, tool := range t.Tools {
		issuer, found := w.index.lastIssuerByID[tool.Call]
		if !found || !w.hasContextOf(tool) || l.hasIssuerOf(tool) {
			continue
		}
		groupStart := w.index.findGroup(issuer).groupStart
		if groupStart >= w.evaluatedSince {
			return minTime
		}
		since = min(since, groupStart)
	}
	return since
}

// maxIssuerSearch bounds how many model spans before a tool are searched for its call id.
const maxIssuerSearch = 64

// hasIssuerOf reports whether no span outside the window can be the issuer of a tool whose call id is not unique.
func (l *Loader) hasIssuerOf(tool *tree.Node) bool {
	t := l.trace
	if tool.Agent != nil && tool.Agent.HasIssued(tool.Call) {
		return true
	}
	count := sort.Search(len(t.Models), func(i int) bool { return t.Models[i].Start > tool.Start })
	for _, model := range slices.Backward(t.Models[max(count-maxIssuerSearch, 0):count]) {
		if model.Agent == tool.Agent && model.HasIssued(tool.Call) && (!l.window.mayLackWorkOf(model.Agent) || l.window.hasContextOf(model)) {
			return true
		}
	}
	// The held spans cannot affect an earlier tool, so it suffices that it has the issuer that it was released with.
	issuer, released := t.ToolCalls.Of(tool).Issuer, t.DecisionOf(tool).Issuer
	return tool.Start < l.affectedSince && ((issuer == nil && released.IsEmpty()) || (issuer != nil && issuer.ID == released))
}

// isIndexable reports whether the tree is free of what lets any span affect any other.
// The nodes before firstUnchecked are known to be.
func (l *Loader) isIndexable(firstUnchecked int) bool {
	t := l.trace
	for _, n := range t.Nodes[firstUnchecked:] {
		if n.CopyOf != nil && !n.Released {
			continue
		}
		if !n.HasValidTimes() || t.Find(n.ID) != n || n.HasAny(genai.RunningTotals) {
			return false
		}
	}
	// Any tool with the same call id answers an agent's call, even if that id is not unique.
	awaitsAmbiguousID := func(agent *tree.Node) bool {
		return l.window.hasContextOf(agent) &&
			slices.ContainsFunc(agent.Issued, func(call genai.ID) bool { return !call.IsUnique() && !t.ToolCalls.HasSucceededIn(agent, call) })
	}
	return t.CompactedCount == 0 && !t.OverridesChanged && len(t.Redelivered) == 0 &&
		!slices.ContainsFunc(t.Agents, awaitsAmbiguousID) && !slices.ContainsFunc(t.FragmentRoots, func(root *tree.Node) bool { return root.BreaksCycle })
}

// hasCrossTraceJoins reports whether other traces, or a misparented tool, can change what is known of the released spans.
func hasCrossTraceJoins(t *assembly.Trace) bool {
	hasRemoteIssuer := func(tool *tree.Node) bool { return t.ToolCalls.Of(tool).RemoteIssuer != nil }
	mayAwaitIssuer := func(tool *tree.Node) bool {
		return t.ToolCalls.Of(tool).Joinable && tool.IsRooted() && tool.Agent == nil && tool.Tool == nil
	}
	return len(t.DependentTraceIDs) > 0 || t.State.HasJoins() || t.ToolCalls.HasMisparented() || slices.ContainsFunc(t.Tools, hasRemoteIssuer) ||
		(slices.ContainsFunc(t.Tools, mayAwaitIssuer) && !rule.HasOwnRun(&t.Tree))
}

// mayExceedBudget reports whether work outside any run, or in a split run, may be newly over budget. A window has only part of that work.
func (l *Loader) mayExceedBudget() bool {
	if !l.trace.Settings.HasBudgets {
		return false
	}
	l.budgets.Build(l.trace, false)
	for _, overrun := range l.budgets.Overruns {
		if l.window.mayLackWorkOf(overrun.Run) {
			return true
		}
	}
	workByBudget := maps.Clone(l.window.index.workByBudget)
	l.addNewWork(workByBudget, &l.budgets)
	for i := range l.budgets.Accounts {
		a := &l.budgets.Accounts[i]
		key, isPartial := l.window.getWorkKey(a.Key)
		work := workByBudget[key]
		if _, exceeded := a.Budget.Exceeded(&work); exceeded && isPartial && !a.Reported && !l.budgets.IsDeferred(a) {
			return true
		}
	}
	return false
}

// addNewWork adds to workByBudget the work that a window can lack and that is new to its account. If the whole log is loaded, that is all of it.
func (l *Loader) addNewWork(workByBudget map[budget.Key]tree.Totals, budgets *budget.Table) {
	t := l.trace
	maps.DeleteFunc(workByBudget, func(key budget.Key, _ tree.Totals) bool { return t.Find(key.Parent) != nil })
	// A span changes its account when an ancestor arrives.
	isNew := l.findNewNodes()
	for _, n := range budgets.Spans {
		key, isPartial := l.window.getWorkKey(budget.KeyOf(t, n))
		if !isPartial || (!isNew[n.Index] && !t.Usage.Of(n).HasRemainder) {
			continue
		}
		work := t.Usage.WorkOf(n)
		// A span that now repeats another call may yet turn out to be a separate one.
		if n.Role == genai.Model && t.ModelCalls.Of(n).Primary == n {
			work.ModelCalls = 1
		} else if n.Role == genai.Tool && !t.ToolCalls.Of(n).IsNested {
			work.ToolCalls = 1
		}
		work.Add(workByBudget[key])
		workByBudget[key] = work
	}
}
