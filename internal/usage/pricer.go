package usage

import (
	"cmp"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// pricer finds the model that a span's tokens are for, and their cost.
type pricer struct {
	finder price.Finder
	table  *Table
	// ownCalls has a summary for each span with model calls of its own. It is built on first use.
	ownCalls map[*tree.Node]ownCalls
}

// priceSpans sets the model and the charge of the held spans and of the remainders.
// Tokens that were counted before keep their stored cost, whatever the prices are now.
func (p *pricer) priceSpans(t *Table) {
	p.table = t
	p.ownCalls = nil
	hasPrices := p.finder.Table != nil
	if hasPrices {
		// The charge for a total depends on those of its calls.
		for _, n := range t.graph.Models {
			if !n.Released && !p.isTotal(n) {
				t.Of(n).setCharge(p.chargeRecord(n))
			}
		}
	}
	for _, n := range t.graph.Preorder {
		u := t.Of(n)
		if n.Released || (n.Role != genai.Model && u.Role != Counted) {
			continue
		}
		u.Model = p.findModelName(n)
		if hasPrices && u.Role == Counted && p.isTotal(n) {
			u.setCharge(p.chargeTotal(n, u.Counted))
		}
	}
	for i := range t.Remainders {
		r := &t.Remainders[i]
		r.Model = p.findModelName(r.Span)
		if hasPrices {
			r.Charge = p.chargeRemainder(r)
			t.Of(r.Span).Cost.Add(r.Cost)
		}
	}
}

func (p *pricer) chargeRemainder(r *Remainder) price.Charge {
	if p.isTotal(r.Span) {
		return p.chargeTotal(r.Span, r.Counted)
	}
	call := p.table.graph.ModelCalls.Of(r.Span)
	described := describeCall(call)
	if call.Usage.HasSameTotals(r.Counted) {
		return p.finder.Price(&described)
	}
	return p.chargePart(&described, r.Counted)
}

func (e *Entry) setCharge(charge price.Charge) {
	e.Cost = charge.Cost
	e.PriceSource = charge.Source
	e.CacheSavings = charge.CacheSavings
}

// isTotal reports whether the usage of n can be the sum of several calls.
func (p *pricer) isTotal(n *tree.Node) bool {
	return n.Role != genai.Model || p.table.graph.ModelCalls.RecordOf(n).IsWrapper
}

func (p *pricer) findModelName(n *tree.Node) string {
	if names, isNamed := p.findOwnNames(n); isNamed {
		return p.finder.FindModelName(names)
	}
	// The span has the usage, and its model spans have the model's name.
	calls := p.getOwnCalls(n)
	if calls.sample == nil || calls.hasMixedModels {
		return ""
	}
	return p.finder.FindModelName(mergeNames(calls.sample.Records()))
}

func (p *pricer) findOwnNames(n *tree.Node) (names price.Names, isNamed bool) {
	if n.Role == genai.Model {
		return mergeNames(p.table.graph.ModelCalls.Of(n).Records()), true
	}
	return price.Names{Response: n.ResponseModel, Request: n.Model}, n.Model != ""
}

// mergeNames takes each name from the first span that has it, since libraries record different names.
func mergeNames(records []*tree.Node) price.Names {
	names := price.Names{Response: records[0].ResponseModel, Request: records[0].Name}
	for _, n := range records[1:] {
		names.Response = cmp.Or(names.Response, n.ResponseModel)
		switch {
		case n.Name == "" || n.Name == names.Request:
		case !genai.ParseModelName(names.Request).IdentifiesModel(), price.QualifiesName(n.Name, names.Request):
			names.Request = n.Name
		}
	}
	return names
}

func describeCall(call *modelcall.Call) price.Call {
	return describeRecords(call.Records(), call.Usage)
}

// describeRecords merges what some records of one call say about its price.
func describeRecords(records []*tree.Node, tokens genai.Usage) price.Call {
	first := records[0]
	described := price.Call{Names: mergeNames(records), Billing: first.Billing.Unpack(), Tokens: tokens, PromptTokens: tokens[genai.Input]}
	hasFailed := first.HasAny(genai.Failed)
	for _, n := range records[1:] {
		hasFailed = hasFailed || n.HasAny(genai.Failed)
		if n.Billing != first.Billing {
			described.Merge(new(n.Billing.Unpack()))
		}
	}
	if tokens.HasTokens() || !hasFailed {
		described.Requests = 1
	}
	return described
}

// priceCall returns the cost of all of call.
func (p *pricer) priceCall(call *modelcall.Call) price.Cost {
	if p.finder.Table == nil {
		return price.Cost{}
	}
	return p.finder.Price(new(describeCall(call))).Cost
}

// chargeRecord returns the part of a call's charge that falls to n, which is a record that is not released yet.
func (p *pricer) chargeRecord(n *tree.Node) price.Charge {
	u, call := p.table.Of(n), p.table.graph.ModelCalls.Of(n)
	if u.Role != Counted && !p.takesRemainingCharge(n, call) {
		return price.Charge{}
	}
	described := describeCall(call)
	released := p.sumReleasedRecords(call)
	if call.Usage.HasSameTotals(released.Counted.Plus(u.Counted)) && isFullyPriced(released.Cost, released.Counted) {
		charge := p.finder.Price(&described)
		if released.Cost.IsZero() {
			return charge
		}
		// The stored cost may be at other prices, which a late record must not revise.
		earlier := p.priceReleasedRecords(call, released.Counted)
		if isFullyPriced(charge.Cost, call.Usage) && isFullyPriced(earlier.Cost, released.Counted) {
			return subtractCharge(charge, earlier)
		}
	}
	return p.chargePart(&described, u.Counted)
}

// priceReleasedRecords returns the charge for call without the records that are not released yet.
func (p *pricer) priceReleasedRecords(call *modelcall.Call, counted genai.Usage) price.Charge {
	records := slices.DeleteFunc(slices.Clone(call.Records()), func(n *tree.Node) bool { return !n.Released })
	for _, n := range records {
		for count := genai.CacheRead; count <= genai.Reasoning; count++ {
			counted[count] = cmp.Or(counted[count], n.Usage[count])
		}
	}
	return p.finder.Price(new(describeRecords(records, counted)))
}

// takesRemainingCharge reports whether n, which counts no tokens, is the record for what is left to charge for
// call. That is the fee or the reported cost of a call without tokens, or what a late record adds to the price.
func (p *pricer) takesRemainingCharge(n *tree.Node, call *modelcall.Call) bool {
	// A repair has removed the counts of a record because another record has its charge.
	if call.CrossTraceDuplicate != nil || call.IsCached || n.HasAny(genai.UsesRepairedCounts) || !slices.Contains(call.Records(), n) {
		return false
	}
	var firstHeld *tree.Node
	for _, record := range call.Records() {
		u := p.table.Of(record)
		if u.Role == Rollup || p.isTotal(record) || (!record.Released && u.Role == Counted) {
			return false
		}
		if !record.Released {
			firstHeld = cmp.Or(firstHeld, record)
		}
	}
	return n == firstHeld && (call.Usage.HasTokens() || !p.isCoveredElsewhere(call.Primary))
}

// isCoveredElsewhere reports whether the tokens of n, a call without usage, are charged on a descendant or on a released total.
func (p *pricer) isCoveredElsewhere(n *tree.Node) bool {
	for agent := n.Agent; agent != nil; agent = agent.Agent {
		if agent.Released && p.table.Of(agent).PriceSource == price.ReportedSource {
			return true
		}
	}
	return p.table.Of(n).all.HasTokens() || slices.ContainsFunc([]*tree.Node{n.Parent, n.Step, n.Agent}, func(total *tree.Node) bool {
		return total != nil && total.Released && p.table.Of(total).Cost.PricedTokens > 0
	})
}

func (p *pricer) sumReleasedRecords(call *modelcall.Call) (sum Entry) {
	for _, n := range call.Records() {
		if u := p.table.Of(n); n.Released {
			sum.Counted.Add(&u.Counted)
			sum.Cost.Add(u.Cost)
		}
	}
	return sum
}

func isFullyPriced(cost price.Cost, tokens genai.Usage) bool {
	return cost.PricedTokens == tokens[genai.Input]+tokens[genai.Output]
}

// subtractCharge returns what charge adds to an earlier one, which can't be lowered.
func subtractCharge(charge, earlier price.Charge) price.Charge {
	charge.Cost.PricedTokens -= earlier.Cost.PricedTokens
	charge.Cost.Amount.Subtract(earlier.Cost.Amount)
	charge.CacheSavings.Subtract(earlier.CacheSavings)
	if charge.Cost.Amount.IsNegative() {
		charge.Cost.Amount = price.Amount{}
		charge.CacheSavings = price.Amount{}
	}
	if charge.Cost.IsZero() {
		return price.Charge{}
	}
	return charge
}

// chargePart prices some of the tokens of whole. The fees and the reported cost are for all of them, so they don't apply.
func (p *pricer) chargePart(whole *price.Call, tokens genai.Usage) price.Charge {
	if !tokens.HasTokens() || whole.Details.HasModalities() {
		// Nothing shows how many of these tokens are audio or images.
		return price.Charge{}
	}
	part := *whole
	part.Tokens = tokens
	part.Requests = 0
	part.ReportedCost = 0
	part.Details = genai.Details{genai.CacheWriteOneHour: min(whole.Details[genai.CacheWriteOneHour], tokens[genai.CacheWrite])}
	return p.finder.Price(&part)
}

// chargeTotal prices the counted tokens of an agent, a step or another span whose usage can be the sum of several calls.
func (p *pricer) chargeTotal(n *tree.Node, tokens genai.Usage) price.Charge {
	u, calls := p.table.Of(n), p.getOwnCalls(n)
	if calls.reportedCost != (price.Amount{}) && !calls.hasUnchargedCall {
		// The calls have the cost of these tokens.
		return price.Charge{Cost: price.Cost{PricedTokens: tokens[genai.Input] + tokens[genai.Output]}, Source: price.ReportedSource}
	}
	total := p.describeTotal(n, tokens, &calls)
	var charge price.Charge
	if tokens.HasSameTotals(n.Usage) && !u.all.HasTokens() {
		charge = p.finder.Price(&total)
	} else {
		charge = p.chargePart(&total, tokens)
	}
	charged := calls.reportedCost
	if charge.Source == price.ReportedSource {
		// A run's reported cost includes the fees of its calls and the cost of its sub-agents, unless it is less than those.
		if all := p.sumDescendantCosts(n); all.Compare(charge.Cost.Amount) <= 0 {
			charged = all
		}
	}
	return subtractCharge(charge, price.Charge{Cost: price.Cost{Amount: charged}})
}

// sumDescendantCosts returns what the model spans beneath n were charged, other than embeddings.
func (p *pricer) sumDescendantCosts(n *tree.Node) (sum price.Amount) {
	for _, descendant := range p.table.graph.Preorder[n.PreorderIndex()+1:] {
		if !descendant.IsDescendantOf(n) {
			break
		}
		if descendant.Role == genai.Model && !descendant.HasAny(genai.Embedding) {
			sum.Add(p.table.Of(descendant).Cost.Amount)
		}
	}
	return sum
}

// describeTotal leaves PromptTokens at 0, since the sum of several calls doesn't show that any of them had a long prompt.
func (p *pricer) describeTotal(n *tree.Node, tokens genai.Usage, calls *ownCalls) price.Call {
	names, isNamed := p.findOwnNames(n)
	total := price.Call{Names: names, Billing: n.Billing.Unpack(), Tokens: tokens}
	if calls.sample == nil {
		// Otherwise each call has its own fee.
		if !n.HasDescendant(genai.Model) {
			total.Requests = 1
		}
		return total
	}
	sample := describeCall(calls.sample)
	switch {
	case calls.hasMixedModels, isNamed && p.finder.FindModelName(names) != p.finder.FindModelName(sample.Names):
	case calls.hasMixedPrices:
		total.Names = price.Names{}
	default:
		total.Response = cmp.Or(total.Response, sample.Response)
		if !isNamed || price.QualifiesName(sample.Request, total.Request) {
			total.Request = sample.Request
		}
		total.Merge(&genai.Billing{Providers: sample.Providers, Region: sample.Region, Tier: sample.Tier, RequestedTier: sample.RequestedTier})
	}
	return total
}
