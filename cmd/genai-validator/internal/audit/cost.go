package audit

import (
	"cmp"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/costtable"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
)

// CostItem is one trace's usage and cost for one key. Its Measure also counts tool calls.
type CostItem struct {
	CostItemKey
	runstats.Measure
	NaiveError NaiveError
	// Caller is a run in another trace whose totals include the item, as for a gateway's record of its call. It may be nil.
	Caller *Run
}

// CostItemKey identifies what a [CostItem] is attributed to.
type CostItemKey struct {
	// Run is nil for spans that are part of none.
	Run                   *Run
	Service, Agent, Model string
}

// newCostTable returns a table by service, agent, model and the given keys.
func newCostTable(keys []costtable.Key) *costtable.Table {
	all := []costtable.Key{costtable.Service, costtable.Agent, costtable.Model}
	for _, key := range keys {
		if !slices.Contains(all, key) {
			all = append(all, key)
		}
	}
	return costtable.NewTable(all...)
}

// listAttributeKeys returns the attributes that runs are to have, or that costs are grouped by.
func (r *Retention) listAttributeKeys() *genai.AttributeKeys {
	keys := slices.Concat(r.Attributes, costtable.AttributeNames(r.CostKeys))
	slices.Sort(keys)
	return &genai.AttributeKeys{Keys: slices.Compact(keys)}
}

func (a *Audit) addCosts(r *evaluate.Result, runs []*Run) {
	trace := costtable.NewTrace(r, a.reader.MetadataReader.RecordKeys.Keys)
	a.result.Costs.Add(r, &trace)
	for _, run := range runs {
		run.Attributes = trace.RunAttributes(run.Span)
	}
	if a.retention.CostItems {
		a.addCostItems(r, runs)
		a.linkCallers(r, runs)
	}
}

func (a *Audit) addCostItems(r *evaluate.Result, runs []*Run) {
	indexes := map[CostItemKey]int{}
	for spanCost := range r.SpanCosts() {
		key := CostItemKey{getRun(runs, spanCost.Run), intern(spanCost.Span.Service), intern(spanCost.Agent()), intern(spanCost.Model)}
		difference := a.naiveDifferences[spanCost.Span.Index]
		newItem := func() *CostItem {
			item := &CostItem{CostItemKey: key, Measure: spanCost.Measure}
			item.NaiveError.addDifference(difference)
			return item
		}
		if a.resolver.Add(r.Trace, &spanCost, newItem) {
			continue
		}
		index, known := indexes[key]
		if !known {
			index = len(a.result.CostItems)
			indexes[key] = index
			a.result.CostItems = append(a.result.CostItems, &CostItem{CostItemKey: key})
		}
		a.result.CostItems[index].Add(&spanCost.Measure)
		a.result.CostItems[index].NaiveError.addDifference(difference)
	}
}

func (a *Audit) finishCosts() {
	a.result.Costs.Finish()
	a.resolver.Finish(func(item *CostItem, callers []*CostItem) {
		for _, caller := range callers {
			item.Agent = cmp.Or(item.Agent, caller.Agent)
			item.Run = cmp.Or(item.Run, caller.Run)
			item.Caller = cmp.Or(item.Caller, caller.Run)
		}
		a.result.CostItems = append(a.result.CostItems, item)
	})
}

// UnpricedModels returns the rows, by model, that have tokens without a price. There are none without prices.
func (r *Result) UnpricedModels() []*costtable.Row {
	return slices.DeleteFunc(r.Costs.GroupBy(costtable.Model).Rows(), func(row *costtable.Row) bool { return !r.Priced || row.Spend().Unpriced() == 0 })
}
