package rule

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

const (
	sentInputTokens  = "sent_input_tokens"
	sentOutputTokens = "sent_output_tokens"
)

var usageCorrected = &Rule{
	ID: "usage_corrected", Default: Info, Strict: Warning,
	Summary: "A span's counts are provably not defined as in the conventions, and were corrected.",
	Harm:    "A backend that reads the span's own counts shows a wrong bill. The counted tokens are correct.",
	Fix: "Include cache reads and writes in gen_ai.usage.input_tokens, and reasoning in gen_ai.usage.output_tokens. " +
		"Anthropic, Bedrock and Gemini report them separately. The usage repair writes the corrected counts in the Collector.",
	Healthy: "Counts that fit either definition, unless another call of the same service, library, version and " +
		"model has shown which.",
	NumberKeys: []string{inputTokens, outputTokens, sentInputTokens, sentOutputTokens},

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, n := range p.Preorder {
			if n.IsCorrected() {
				sent := n.ReportedUsage()
				r := p.report(n, nil)
				r.setTokens(&n.Usage)
				r.set(sentInputTokens, sent[genai.Input])
				r.set(sentOutputTokens, sent[genai.Output])
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		cause := "which excludes tokens that were billed"
		if f.Number(sentInputTokens) > f.Number(inputTokens) {
			cause = "which is the running total of its tool loop"
			fix = "Give each model span the counts of its own call. The usage repair writes them in the Collector."
		}
		return fmt.Sprintf("Span %s reports %d input and %d output tokens, %s. They were corrected to %d and %d.",
			f.Span, f.Number(sentInputTokens), f.Number(sentOutputTokens), cause, f.Number(inputTokens), f.Number(outputTokens)), fix
	},
}
