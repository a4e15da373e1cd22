package rule

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// The variants of usage_invalid.
const (
	notACount = iota
	cacheAboveInput
	reasoningAboveOutput
	totalAboveParts
	totalBelowParts
)

const (
	cachedTokens    = "cached_tokens"
	reasoningTokens = "reasoning_tokens"
	totalTokens     = "total_tokens"
)

var usageInvalid = &Rule{
	ID: "usage_invalid", Default: Warning, Strict: Warning,
	Summary: "A count is negative or not a number, or a span's counts can't be reconciled with its own total.",
	Harm:    "One NaN corrupts a backend's sum, and a total that disagrees with its parts means that one of them is not the bill.",
	Fix: "Send counts as non-negative integers, and omit those that are unknown. " +
		"Input includes cached tokens, and output includes reasoning tokens.",
	Healthy:     "Counts sent as strings or doubles, which are read, and counts with another definition, which usage_corrected reports.",
	NumberKeys:  []string{inputTokens, outputTokens, cachedTokens, reasoningTokens, totalTokens},
	lastVariant: totalBelowParts,

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, n := range p.Preorder {
			u := &n.Usage
			cached := u.DetailTokens(genai.Input)
			var variant uint8
			switch {
			case n.HasAny(genai.InvalidCount):
				variant = notACount
			case cached > u[genai.Input] && u.HasTokens():
				variant = cacheAboveInput
			case u[genai.Reasoning] > u[genai.Output] && u.HasTokens():
				variant = reasoningAboveOutput
			case n.Excess < 0:
				variant = totalBelowParts
			case n.Excess > 0 && u.HasTokens() && p.hasUnexplainedExcess(n):
				variant = totalAboveParts
			default:
				continue
			}
			r := p.report(n, nil)
			r.Variant = variant
			r.setTokens(u)
			r.set(cachedTokens, cached)
			r.set(reasoningTokens, u[genai.Reasoning])
			if n.Excess != 0 {
				r.set(totalTokens, u[genai.Input]+u[genai.Output]+n.Excess)
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		switch f.Variant {
		case cacheAboveInput:
			return fmt.Sprintf("Span %s reports %d cached tokens but only %d input tokens.", f.Span, f.Number(cachedTokens), f.Number(inputTokens)),
				"Add cache reads and writes to gen_ai.usage.input_tokens. Some providers report them separately."
		case reasoningAboveOutput:
			return fmt.Sprintf("Span %s reports %d reasoning tokens but only %d output tokens.", f.Span, f.Number(reasoningTokens), f.Number(outputTokens)),
				"Add reasoning tokens to gen_ai.usage.output_tokens. Some providers report them separately."
		case totalAboveParts, totalBelowParts:
			message = fmt.Sprintf("Span %s reports %d input and %d output tokens, but a total of %d.",
				f.Span, f.Number(inputTokens), f.Number(outputTokens), f.Number(totalTokens))
			if f.Variant == totalBelowParts {
				return message, "Add cached and reasoning tokens to input and output only where the provider reports them separately."
			}
			return message + " The rest is unexplained, and is not counted.",
				"Record the cached and reasoning tokens, and include them in the input and the output."
		}
		return fmt.Sprintf("Span %s has a token count that is negative or not a number. It is not counted.", f.Span), ""
	},
}

// hasUnexplainedExcess reports whether no other span accounts for a total above its parts.
func (p *Pass) hasUnexplainedExcess(n *tree.Node) bool {
	if record := p.ModelCalls.RecordOf(n); record.Call != nil && !record.IsWrapper {
		return record.Call.Excess > 0
	}
	return p.Usage.Of(n).Role == usage.Counted
}
