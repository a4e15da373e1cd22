package rule

import "github.com/genaivalidator/genaivalidatorprocessor/internal/genai"

var usageMissing = &Rule{
	ID: "usage_missing", Default: Info, Strict: Warning,
	Summary: "A successful model call has no usage, or zero input and output tokens.",
	Harm:    "The call is billed but not counted.",
	Fix: "Set gen_ai.usage.input_tokens and gen_ai.usage.output_tokens. For a stream, ask the provider for usage " +
		"(stream_options.include_usage) and end the span after the last chunk.",
	Healthy:  "A failed call, a response from a cache (gen_ai.response.cached), and a call whose usage is on another span that records it.",
	yieldsTo: []string{usageInvalid.ID},

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for i := range p.ModelCalls.All {
			call := &p.ModelCalls.All[i]
			if model := call.Primary; !model.Usage.HasTokens() && call.Flags&genai.Failed == 0 && !call.IsCached && !p.Usage.Of(model).Own.HasTokens() {
				p.report(model, nil).fromAbsence = true
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		return f.formatSubject("The call to model") + " succeeded, but reports no tokens.", ""
	},
}
