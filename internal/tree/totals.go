package tree

import "github.com/genaivalidator/genaivalidatorprocessor/internal/price"

// Totals sums the calls, tokens and cost of a run or a part of one.
type Totals struct {
	ModelCalls, ToolCalls, Input, Output int64
	Cost                                 price.Cost
}

// Add adds o to t.
func (t *Totals) Add(o Totals) {
	t.ModelCalls += o.ModelCalls
	t.ToolCalls += o.ToolCalls
	t.Input += o.Input
	t.Output += o.Output
	t.Cost.Add(o.Cost)
}
