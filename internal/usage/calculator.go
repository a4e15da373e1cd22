package usage

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Calculator fills in a [Table]. The caller calls [Table.Reset], sets the
// [Entry] of each released span, and then calls [Calculator.Count].
type Calculator struct {
	Table

	reconciler reconciler
	pricer     pricer
}

// SetPrices sets the prices of the counted tokens. prices is nil if there are none.
func (c *Calculator) SetPrices(prices *price.Table) { c.pricer.finder = price.Finder{Table: prices} }

// Count computes the usage of every span. A released span keeps its role and what it has counted.
func (c *Calculator) Count() {
	t, g := &c.Table, c.graph
	if !g.HasAllParents {
		inferParents(t)
	}
	markDetachedCallsByID(t)
	for i := range g.RemoteTotals {
		matchRemoteTotal(t, &g.RemoteTotals[i])
	}

	classifier := classifier{Table: t}
	for _, n := range slices.Backward(g.Preorder) {
		classifier.classify(n)
		addToParent(t, n)
	}
	hasReleasedSpan := slices.ContainsFunc(g.Preorder, func(n *tree.Node) bool { return n.Released })
	if hasReleasedSpan || !t.IsFinal {
		findBounds(t)
	}
	// Most traces are released once and whole, and count their attributable tokens.
	if hasReleasedSpan || t.hasUncertainTokens {
		c.reconciler.reconcile(t)
	}

	markUnverified(t)
	c.pricer.priceSpans(t)
	c.sumTotals()
	assignShares(t)
}

// markUnverified moves the tokens of each held span with MayIncludeEvicted to Unverified.
func markUnverified(t *Table) {
	for _, n := range t.graph.Preorder {
		if u := t.Of(n); u.MayIncludeEvicted && !n.Released && (u.Counted.HasTokens() || u.Deferred.HasTokens() || u.Unexplained.HasTokens()) {
			u.Role = Unverified
			u.IsCountFinal = true
			u.Unverified = u.Counted.Plus(u.Deferred).Plus(u.Unexplained)
			u.Counted, u.Deferred, u.Unexplained = genai.Usage{}, genai.Usage{}, genai.Usage{}
		}
	}
}

// sumTotals sets Totals, LastWork and OwnToolCount.
func (c *Calculator) sumTotals() {
	g := c.graph
	for n, work := range g.ExternalWork {
		c.Of(n).Totals.Add(work)
	}
	for _, n := range slices.Backward(g.Preorder) {
		u := c.Of(n)
		c.addWork(&u.Totals, n)
		if n.Role == genai.Tool && n.IsOwnedByAgent() {
			agent := c.Of(n.Agent)
			agent.OwnToolCount++
			agent.lastToolStart = max(agent.lastToolStart, n.Start)
		}
		if n.Parent == nil || n.Resumed {
			continue
		}
		parent := c.Of(n.Parent)
		if c.isInParentTotals(n) {
			parent.Totals.Add(u.Totals)
		}
		parent.LastWork = lastToEnd(parent.LastWork, u.LastWork)
		if n.Role >= genai.Agent && n.HasValidTimes() {
			parent.LastWork = lastToEnd(parent.LastWork, n)
		}
	}
	for _, n := range g.Models {
		if owner := c.Of(n).Owner; owner != nil {
			c.addWork(&c.Of(owner).Totals, n)
		}
	}
}

// RemoveFromParents removes the totals of spans from those of their ancestors, after [Calculator.Count].
// It adds those of a misparented tool among them to its issuer's.
func (c *Calculator) RemoveFromParents(spans []*tree.Node) {
	for _, n := range spans {
		c.Of(n).isRemovedFromParent = true
	}
	for _, u := range c.spans {
		u.Totals = tree.Totals{}
		u.OwnToolCount = 0
	}
	c.sumTotals()
	if c.graph.ToolCalls.HasMisparented() {
		c.addMisparentedTotals()
	}
}

// isInParentTotals is false for a resumed run, for a leaked tool, and after [Calculator.RemoveFromParents].
func (c *Calculator) isInParentTotals(n *tree.Node) bool {
	calls := &c.graph.ToolCalls
	return !n.Resumed && !c.Of(n).isRemovedFromParent && (n.Role != genai.Tool || calls.Of(n).IsNested || !calls.IsLeaked(n))
}

// addMisparentedTotals adds the totals of each removed, misparented tool to those of its issuer and the issuer's ancestors.
func (c *Calculator) addMisparentedTotals() {
	calls := &c.graph.ToolCalls
	added := make([]tree.Totals, len(c.graph.Nodes))
	for _, n := range slices.Backward(calls.CorrectedPreorder()) {
		totals := &c.Of(n).Totals
		totals.Add(added[n.Index])
		if parent := calls.CorrectedParent(n); calls.IsMisparented(n) && c.Of(n).isRemovedFromParent {
			added[parent.Index].Add(*totals)
		} else if parent != nil && c.isInParentTotals(n) {
			added[parent.Index].Add(added[n.Index])
		}
	}
}

// lastToEnd returns the node that ends later, or a if both end together. Either may be nil.
func lastToEnd(a, b *tree.Node) *tree.Node {
	if a == nil || (b != nil && b.End > a.End) {
		return b
	}
	return a
}

// WorkOf returns what n alone adds to the totals of its run.
func (c *Calculator) WorkOf(n *tree.Node) (work tree.Totals) {
	c.addWork(&work, n)
	return work
}

func (c *Calculator) addWork(totals *tree.Totals, n *tree.Node) {
	u := c.Of(n)
	tokens, cost := &u.Counted, u.Cost
	switch call := c.graph.ModelCalls.Of(n); {
	case n.Role == genai.Tool && !c.graph.ToolCalls.Of(n).IsRepeat:
		totals.ToolCalls++
	case call == nil || call.Primary != n || u.Role == Rollup || call.IsCached:
	case call.CrossTraceDuplicate == nil:
		totals.ModelCalls++
	case !call.CrossTraceDuplicate.InRun && !call.CrossTraceDuplicate.CacheHit && n.Run() != nil:
		// The counted record is outside every run, so the call still belongs to this run.
		totals.ModelCalls++
		tokens = &call.Usage
		cost = c.pricer.priceCall(call)
	}
	totals.Input += tokens[genai.Input]
	totals.Output += tokens[genai.Output]
	totals.Cost.Add(cost)
}

// ModelOf returns the canonical name of the model that the usage of n is for, or "". It is valid after [Calculator.Count].
func (c *Calculator) ModelOf(n *tree.Node) string { return c.pricer.findModelName(n) }

// ModelOfSpan is like [Calculator.ModelOf], for a span without its trace.
func (c *Calculator) ModelOfSpan(s *genai.SpanMetadata) string {
	return c.pricer.finder.FindModelName(price.Names{Response: s.ResponseModel, Request: s.ModelName()})
}
