package audit

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// NaiveError is how a sum over all spans differs from the counted tokens. The two directions have
// different causes, and can cancel out, so they are summed separately.
type NaiveError struct {
	// TooMany counts the tokens that the sum over all spans repeats.
	TooMany int64 `json:"too_many"`
	// TooFew counts the tokens that it omits.
	TooFew int64 `json:"too_few"`
}

// addDifference adds the naive sum of one call or span, minus its counted tokens.
func (e *NaiveError) addDifference(difference int64) {
	e.TooMany += max(difference, 0)
	e.TooFew += max(-difference, 0)
}

// addNaiveErrors adds the errors of r to the total and to the services, and sets a.naiveDifferences.
func (a *Audit) addNaiveErrors(r *evaluate.Result) {
	if !r.HasGenAI {
		return
	}
	t := r.Tree()
	a.naiveDifferences = append(a.naiveDifferences[:0], make([]int64, len(t.Nodes))...)
	for spanCost := range r.UsageCosts() {
		a.naiveDifferences[findCallRepresentative(&spanCost).Index] += NewTokens(spanCost.Naive).Sum() - NewTokens(spanCost.Counted).Sum()
	}
	for _, n := range t.Preorder {
		if difference := a.naiveDifferences[n.Index]; difference != 0 {
			a.result.NaiveError.addDifference(difference)
			a.getService(n.Service).NaiveError.addDifference(difference)
		}
	}
}

// findCallRepresentative returns the same span for all spans of one call in one service. One of them
// may count the tokens that another reports, which is no error of the sum.
func findCallRepresentative(c *evaluate.SpanCost) *tree.Node {
	if c.Call != nil {
		if i := slices.IndexFunc(c.Call.Spans, func(n *tree.Node) bool { return n.Service == c.Span.Service }); i >= 0 {
			return c.Call.Spans[i]
		}
	}
	return c.Span
}
