package usage

import (
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// MaxParserDelay is how long after a model call a step outside any known run is taken to repeat its usage.
const MaxParserDelay = int64(time.Second)

// An Overlap says that the usage of one span includes that of another, or may turn
// out to. Spans that are related by their parents, or that record one call, need none.
type Overlap struct{ Including, Included *tree.Node }

// A boundFinder finds the attributable tokens that a missing span could show to be counted by other spans.
type boundFinder struct {
	*Table
	fragments fragmentIndex
}

// findBounds sets the uncertain tokens of the spans in t, and adds to t.Overlaps.
func findBounds(t *Table) {
	f := boundFinder{Table: t, fragments: newFragmentIndex(t.graph)}
	for _, total := range t.graph.RunningTotals {
		f.addOverlap(total.Span, total.Previous)
		f.markUncertain(total.Span, total.Unsubtracted)
	}
	f.boundCacheHits()
	f.boundHitsAfterTotals()
	// A call can be billed on a span of another fragment, so all model spans precede the totals.
	for _, n := range t.graph.Models {
		if n.Usage.HasTokens() && !n.IsAggregate {
			f.boundModelSpan(n)
		}
	}
	for _, n := range slices.Backward(t.graph.Preorder) {
		switch {
		case !n.Usage.HasTokens() || n.IsAggregate || n.Role == genai.Model:
		case t.Of(n).attributable.HasTokens() || t.Of(n).Counted.HasTokens() || len(f.fragments.parents) > 0:
			// A roll-up has no bound, but still relates the spans that it may include.
			f.boundTotal(n)
		}
		if t.hasUncertainTokens {
			t.propagateUncertainty(n)
		}
	}
}

func (t *Table) propagateUncertainty(n *tree.Node) {
	isUncertain := t.Of(n).HasUncertainDescendant || t.Of(t.getBilledSpan(n)).uncertain.HasTokens()
	if parent := t.parentOf(n); parent != nil && isUncertain {
		t.Of(parent).HasUncertainDescendant = true
	}
}

// getBilledSpan returns the span that the usage of n is attributed to.
func (t *Table) getBilledSpan(n *tree.Node) *tree.Node {
	if call := t.graph.ModelCalls.Of(n); call != nil {
		return call.BilledSpan
	}
	return n
}

func (t *Table) addOverlap(including, included *tree.Node) {
	t.Overlaps = append(t.Overlaps, Overlap{including, included})
}

// markUncertain marks up to tokens of the attributable usage of n, or of the call that n records.
func (f *boundFinder) markUncertain(n *tree.Node, tokens genai.Usage) {
	u := f.Of(f.getBilledSpan(n))
	u.uncertain = u.uncertain.Plus(tokens).Min(u.attributable)
	f.hasUncertainTokens = f.hasUncertainTokens || u.uncertain.HasTokens()
}

// boundModelSpan handles a model span that a missing parent may show to be a second record of a call, or a wrapper of several.
func (f *boundFinder) boundModelSpan(outer *tree.Node) {
	// Tokens that are counted before their model is known get no price.
	if (outer.HasModelOnAncestor() && lacksClient(outer)) || f.Of(outer).AwaitsRemoteCalls {
		f.markUncertain(outer, outer.Usage)
	}
	// The calls of a hosted run that have arrived may be only some of those that outer sums.
	if u := f.Of(outer); u.direct != u.parts && u.direct.HasTokens() && outer.HasDescendant(genai.Agent) && outer.Usage.IsAtLeast(u.direct) {
		f.markUncertain(outer, u.all)
	}
	if len(f.fragments.parents) == 0 {
		return
	}
	enclosed, isTruncated := f.fragments.findEnclosed(outer)
	call := f.graph.ModelCalls.Of(outer)
	if isTruncated {
		f.markUncertain(outer, call.Usage)
	}
	if len(enclosed) == 0 {
		return
	}
	// A hosted run's total includes the sub-agents beneath its tools.
	hosted := f.Of(outer).all
	for _, inner := range enclosed {
		hosted.Add(&f.Of(inner).attributable)
	}
	enclosed = slices.DeleteFunc(enclosed, func(inner *tree.Node) bool {
		return !isBeneathOnlyAgents(inner) || inner.Role == genai.Tool || inner.IsAggregate
	})
	mayRepeat := false
	// The root of a process ends last, so a parent that is missing after it is late.
	hasLateParent := false
	var others genai.Usage
	for _, inner := range enclosed {
		if f.graph.ModelCalls.Of(inner) != call {
			others.Add(&f.Of(inner).attributable)
			hasLateParent = hasLateParent || (outer.IsRooted() && inner.Resource == outer.Resource)
			mayRepeat = mayRepeat || (inner.GenAIAncestor == nil && modelcall.MayRecordSameCall(outer, inner))
		}
	}
	// A wrapper has the sum of its calls, and may have the response id of one.
	mayWrap := others.HasTokens() && (f.Of(outer).equalsSum(outer, others.Plus(f.Of(outer).parts)) || f.Of(outer).equalsSum(outer, hosted) ||
		(hasLateParent && outer.Usage.IsAtLeast(others)) ||
		slices.ContainsFunc(call.Records(), func(record *tree.Node) bool { return !record.Usage.IsAtLeast(outer.Usage) }))
	if mayRepeat || mayWrap {
		f.Of(outer).MayBeWrapper = mayWrap
		f.markUncertain(outer, call.Usage)
		for _, inner := range enclosed {
			f.addOverlap(outer, inner)
		}
	}
}

// isBeneathOnlyAgents reports whether no ancestor of n is a tool or a model span.
func isBeneathOnlyAgents(n *tree.Node) bool {
	ancestor := n.GenAIAncestor
	for depth := 0; ancestor != nil && ancestor.Role == genai.Agent && depth < tree.MaxNeighbors; depth++ {
		ancestor = ancestor.GenAIAncestor
	}
	return ancestor == nil
}

// boundTotal handles any other span, whose usage may include that of spans which are not yet known to belong to it.
func (f *boundFinder) boundTotal(n *tree.Node) {
	u := f.Of(n)
	enclosed, mayBeRollup := f.fragments.findEnclosed(n)
	var included genai.Usage
	isUncertain := u.HasUncertainDescendant
	for _, inner := range enclosed {
		if inner.Role == genai.Tool && n.Role != genai.Tool {
			continue
		}
		isUncertain = true
		f.addOverlap(n, inner)
		if billed := f.getBilledSpan(inner); billed.IsOutside(n) {
			included.Add(&f.Of(billed).attributable)
		} else if !f.isInferredDescendant(inner, n) {
			included.Add(&f.Of(inner).attributable)
		}
		mayBeRollup = mayBeRollup || mayBeOwnCall(inner, n)
	}
	switch n.Role {
	case genai.Agent:
		if other := f.findSecondRecord(n); other != nil {
			f.addOverlap(n, other)
			mayBeRollup = mayBeRollup || f.Of(other).isRollup || tree.CompareStart(other, n) < 0
		}
		candidates := findDetachedCandidates(f.Table, n, f.mayBeMisplaced)
		for _, model := range candidates.primaries {
			f.addOverlap(n, model)
		}
		// With more calls beside it, some candidates may add up to its total.
		if len(candidates.primaries) <= maxSubsetSize {
			candidates = candidates.filter(f.Table, func(i int) bool { return n.Usage.IsAtLeast(candidates.primaries[i].ReportedUsage()) })
		}
		if (len(candidates.primaries) <= maxSubsetSize || n.Usage.IsAtLeast(candidates.chats)) && f.mayBeDetachedCalls(n, candidates.primaries) {
			isUncertain = true
			included.Add(&candidates.chats)
		}
	case genai.Step:
		if model := f.findCallToRepeat(n); model != nil {
			f.addOverlap(n, model)
			mayBeRollup = true
		}
	default:
	}
	switch {
	case mayBeRollup || u.AwaitsRemoteCalls:
		f.markUncertain(n, u.attributable)
	case isUncertain:
		f.markUncertain(n, u.attributable.SaturatingSub(n.Usage.SaturatingSub(u.all.Plus(included))))
	}
}

// findSecondRecord returns another library's agent span with the times and the counts of agent, or nil.
// Once their model spans arrive, those show that the two record one run.
func (f *boundFinder) findSecondRecord(agent *tree.Node) *tree.Node {
	agents := f.graph.Agents
	first, _ := slices.BinarySearchFunc(agents, agent.Start-tree.CoincidenceTolerance, compareStart)
	for _, other := range agents[first:min(first+tree.MaxNeighbors, len(agents))] {
		if !other.HasSameLibrary(&agent.SpanMetadata) && other.Resource == agent.Resource && other.Coincides(agent.Start, agent.End) &&
			other.HasEquivalentCounts(&agent.SpanMetadata) && other.IsOutside(agent) && agent.IsOutside(other) {
			return other
		}
	}
	return nil
}

// mayBeMisplaced is like isMisplaced, and also holds if a missing parent could put agent beneath the agent of n.
func (f *boundFinder) mayBeMisplaced(n, agent *tree.Node) bool {
	return isMisplaced(n, agent) || (n.IsOwnedByAgent() && n.Resource == agent.Resource &&
		!agent.IsOutside(n.Agent) && f.graph.ContainsInterval(n.Agent, agent.Start, agent.End))
}

// mayBeDetachedCalls reports whether models, which ran beside agent, can be some of its calls. That takes a tool loop, or
// instrumentation of the model's client, which would record the agent's calls too: it shows in a response id or another library.
func (f *boundFinder) mayBeDetachedCalls(agent *tree.Node, models []*tree.Node) bool {
	if len(models) == 0 {
		return false
	}
	g := f.graph
	var lastToolStart int64
	first, _ := slices.BinarySearchFunc(g.Tools, agent.Start, compareStart)
	for _, tool := range g.Tools[first:min(first+maxDetachedCandidates, len(g.Tools))] {
		if tool.Start <= agent.End && tool.Tool == agent.Tool && (tool.Agent == agent || tool.Agent == agent.Agent) {
			lastToolStart = tool.Start
		}
	}
	hasEvidence := lastToolStart > 0
	for _, model := range models {
		call := g.ModelCalls.Of(model)
		// A loop ends with its final answer.
		isFinalAnswer := call.Flags&(genai.Stopped|genai.StopsForTools) == genai.Stopped && call.RequestedCount() == 0
		if isFinalAnswer && model.End < lastToolStart {
			return false
		}
		hasEvidence = hasEvidence || call.RequestedCount() > 0 || model.Response != 0 || !model.HasSameLibrary(&agent.SpanMetadata)
	}
	return hasEvidence
}

// mayBeOwnCall reports whether a missing parent could make inner a call of run, whose usage would then be a roll-up.
func mayBeOwnCall(inner, run *tree.Node) bool {
	return inner.Role == genai.Model && !inner.HasAny(genai.Embedding) && inner.Agent == nil && inner.Tool == nil &&
		inner.Resource == run.Resource && (run.Role == genai.Agent || run.Role == genai.Step)
}

// isInferredDescendant reports whether inferred parents lead from n to ancestor.
func (f *boundFinder) isInferredDescendant(n, ancestor *tree.Node) bool {
	for range tree.MaxNeighbors {
		n = f.Of(n.FragmentRoot).InferredParent
		if n == nil {
			return false
		}
		if n == ancestor || n.IsDescendantOf(ancestor) {
			return true
		}
	}
	return false
}

// findCallToRepeat returns a model span whose response step only passes on, if their
// missing parents put the two in one run. It returns nil if there is none.
func (f *boundFinder) findCallToRepeat(step *tree.Node) *tree.Node {
	g := f.graph
	if g.HasAllParents || f.Of(step).all.HasTokens() {
		return nil
	}
	lacksRun := func(n *tree.Node) bool { return n.Agent == nil && !n.IsRooted() }
	end, _ := slices.BinarySearchFunc(g.Models, step.Start+1, compareStart)
	for _, model := range slices.Backward(g.Models[max(end-maxDetachedCandidates, 0):end]) {
		if step.Start-model.End < MaxParserDelay && (lacksRun(step) || lacksRun(model)) &&
			(step.Usage.HasSameTotals(model.Usage) || step.Usage.HasSameTotals(model.ReportedUsage())) {
			return model
		}
	}
	return nil
}
