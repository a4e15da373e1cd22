package rule

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// ToolCallLoop is the id of the rule that reports a [Loop].
const ToolCallLoop = "tool_call_loop"

// Loop is a tool that a run has called too often with equal arguments and an equal result.
type Loop struct {
	// Span is the call that reached the limit. First is the first call, or nil if compaction has removed it.
	Span, First *tree.Node
	// Count is the number of calls so far, and Tokens what the run has spent from the end of the first to the end of the last.
	Count, Tokens int64
	// Inferred is set if the calls may yet turn out to be those of several runs.
	Inferred bool
}

// loopWithError is the variant for a call that fails each time.
const loopWithError = 1

var toolCallLoop = &Rule{
	ID: ToolCallLoop, Default: Warning, Strict: Warning,
	Summary: "An agent calls one tool 10 times with equal arguments and an equal result or error.",
	Harm:    "The agent makes no progress, and each turn is billed with a longer prompt.",
	Fix: "Limit the agent's turns, and have the tool's result say what to do next. If the tool is meant to be polled, " +
		"exempt it, or raise budget.repeated_tool_calls.",
	Healthy: "Paging, polling whose result changes, and retries of one call id. " +
		"A tool whose arguments or result are not recorded, redacted or truncated.",
	RelatedKey:  "first_span_id",
	NumberKeys:  []string{"tool_calls", "tokens"},
	lastVariant: loopWithError,
	timingOnly:  true,

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, loop := range p.Loops {
			r := p.report(loop.Span, loop.First)
			r.inferred = loop.Inferred
			r.certain = true
			if loop.Span.HasAny(genai.Failed) {
				r.Variant = loopWithError
			}
			r.set("tool_calls", loop.Count)
			r.set("tokens", loop.Tokens)
		}
	},

	explain: func(f *Finding) (message, fix string) {
		outcome := [...]string{"result", "error"}[f.Variant]
		return fmt.Sprintf("%s was called %d times with equal arguments and an equal %s. Its run has spent %d tokens since the first repeat.",
			f.formatSubject("Tool"), f.Number("tool_calls"), outcome, f.Number("tokens")), ""
	},

	draw: func(*Finding, *genai.SpanMetadata, *genai.SpanMetadata) Drawing {
		return Drawing{Related: Mark{Note: "first call", Tone: Neutral}}
	},
}

// IsRunaway reports whether r is about a run that keeps spending, so that its findings must not wait for the run's end.
func (r *Rule) IsRunaway() bool { return r.ID == ToolCallLoop || r.ID == RunOverBudget }
