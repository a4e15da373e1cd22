package usage

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// IsMisattributed reports whether n, or the billed span of its call, has counted other tokens than it would have had the
// trace arrived at once. That follows the release of a total before the calls that it sums, or of a duplicate before its call.
func (t *Table) IsMisattributed(n *tree.Node) bool {
	isDifferent := func(span *tree.Node) bool {
		attributed, counted := t.GetAttributedTokens(span), t.Of(span).Counted
		// A late duplicate can add cache and reasoning counts, which have prices of their own.
		return !attributed.HasSameTotals(counted) || attributed.SaturatingSub(counted) != genai.Usage{}
	}
	return isDifferent(n) || isDifferent(t.getBilledSpan(n))
}

// PriceTokens returns the cost of tokens as a part of the usage of n.
func (c *Calculator) PriceTokens(n *tree.Node, tokens genai.Usage) price.Cost {
	if !tokens.HasTokens() || c.pricer.finder.Table == nil {
		return price.Cost{}
	}
	return c.pricer.chargeRemainder(&Remainder{Span: n, Counted: tokens}).Cost
}

// GetAttributedTokens returns what n would have counted so far had the trace arrived at once.
func (t *Table) GetAttributedTokens(n *tree.Node) genai.Usage {
	u := t.Of(n)
	if u.IsCountFinal {
		return u.Counted
	}
	return t.getUpperBound(n).SaturatingSub(u.Deferred)
}
