package report

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
)

type jsonLoops struct {
	ToolCalls  int64        `json:"tool_calls"`
	ModelCalls int64        `json:"model_calls"`
	Tokens     audit.Tokens `json:"tokens"`
	Cost       jsonCost     `json:",embed"`
}

func (r *Report) loopsAsJSON() jsonLoops {
	if r.Loops.Executed == 0 {
		return jsonLoops{}
	}
	return jsonLoops{r.Loops.Executed, r.Loops.ModelCalls, audit.NewTokens(r.Loops.Counted), r.costAsJSON(r.Loops.Spend())}
}

// LoopSummary says what loops have cost. It returns "" if there are none.
func (r *Report) LoopSummary() string {
	if r.Loops.Executed == 0 {
		return ""
	}
	spend := r.Loops.Spend()
	text := fmt.Sprintf("%s took %s", FormatCount(r.Loops.Executed, "repeated tool call"), FormatCount(spend.Input+spend.Output, "token"))
	if r.Priced && !spend.Cost.IsZero() {
		text += ", at a cost of " + formatCost(spend, countDecimalPlaces(spend.Cost.Amount))
	}
	return text
}
