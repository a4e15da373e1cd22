package rule

import (
	"fmt"
	"math"
	"strconv"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// RunOverBudget is the id of the rule that checks a [Budget].
const RunOverBudget = "run_over_budget"

// Limit is one of a budget's limits.
type Limit uint8

// The limits. Their numbers are stored, as variants of a finding.
const (
	ModelCallLimit Limit = iota
	ToolCallLimit
	TokenLimit
	CostLimit
)

// Budget has the most that a run may use, by [Limit]. Zero is no limit. Cost is in millionths.
type Budget [CostLimit + 1]int64

const millionths = 1e6

// Millionths converts a cost to the unit of a budget.
func Millionths(money float64) int64 {
	return int64(min(math.Round(money*millionths), math.MaxInt64/2))
}

func getUsed(work *tree.Totals) Budget {
	return Budget{work.ModelCalls, work.ToolCalls, work.Input + work.Output, Millionths(work.Cost.Amount.Float())}
}

// Exceeded returns the first limit that work exceeds.
func (b *Budget) Exceeded(work *tree.Totals) (Limit, bool) {
	for limit, n := range getUsed(work) {
		if b[limit] > 0 && n > b[limit] {
			return Limit(limit), true
		}
	}
	return 0, false
}

// Overrun is a run that has gone over its budget.
type Overrun struct {
	// Span took the run over budget. Run is its agent or its step, or nil if that has not arrived.
	Span, Run *tree.Node
	// Work is the run's, up to and including Span.
	Work   tree.Totals
	Budget Budget
	// Inferred is set if the work may yet turn out to be that of several runs.
	Inferred bool
}

var runOverBudget = &Rule{
	ID: RunOverBudget, Default: Warning, Strict: Warning,
	Summary: "A run has more model calls, tool calls, tokens or cost than its budget allows.",
	Harm:    "An agent in a loop spends money until someone stops it.",
	Fix: "Look for a loop in the run, and limit the agent's turns. If the usage is expected, " +
		"raise the budget, for one team in overrides.",
	Healthy: "Any run, unless budget is set. Tokens that several spans repeat count once. " +
		"The cost is in millionths in used and limit.",
	RelatedKey:  "run_span_id",
	NumberKeys:  []string{"used", "limit", "model_calls", "tool_calls", "tokens"},
	lastVariant: uint8(CostLimit),
	timingOnly:  true,

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for i := range p.Overruns {
			o := &p.Overruns[i]
			limit, _ := o.Budget.Exceeded(&o.Work)
			work := getUsed(&o.Work)
			r := p.report(o.Span, o.Run)
			r.Variant = uint8(limit)
			r.inferred = o.Inferred
			r.certain = !o.Inferred
			r.set("used", work[limit])
			r.set("limit", o.Budget[limit])
			r.set("model_calls", work[ModelCallLimit])
			r.set("tool_calls", work[ToolCallLimit])
			r.set("tokens", work[TokenLimit])
		}
	},

	explain: func(f *Finding) (message, fix string) {
		run := "its run"
		if !f.Related.IsEmpty() {
			run = f.formatRelated("the run")
		}
		reached, limit := f.Number("used"), f.Number("limit")
		if Limit(f.Variant) == CostLimit {
			money := func(n int64) string { return strconv.FormatFloat(float64(n)/millionths, 'f', -1, 64) }
			return fmt.Sprintf("Span %s took %s to a cost of %s, over the budget of %s.", f.Span, run, money(reached), money(limit)), ""
		}
		unit := [...]string{"model calls", "tool calls", "tokens"}[f.Variant]
		return fmt.Sprintf("Span %s took %s to %d %s, over the budget of %d.", f.Span, run, reached, unit, limit), ""
	},
}
