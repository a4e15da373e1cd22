package rule

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

var outputTruncated = &Rule{
	ID: "output_truncated", Default: Info, Strict: Warning,
	Summary:    "A model call ended at its token limit.",
	Harm:       "The call is billed, but its answer or the arguments of its tool call are incomplete.",
	Fix:        "Raise the request's limit on output tokens, which may include reasoning, or request a shorter answer.",
	Healthy:    "Any other finish reason, a response from a cache, and further spans that record the same call.",
	NumberKeys: []string{outputTokens},

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for i := range p.ModelCalls.All {
			call := &p.ModelCalls.All[i]
			if call.Flags&genai.ReachedTokenLimit == 0 || call.IsCached || call.CrossTraceDuplicate != nil || p.Usage.Of(call.Primary).Role == usage.Rollup {
				continue
			}
			if subject := findTruncatedSpan(call); subject != nil {
				p.report(subject, nil).set(outputTokens, call.Usage[genai.Output])
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		message = f.formatSubject("The call to model") + " ended at its token limit"
		if tokens := f.Number(outputTokens); tokens > 0 {
			message += fmt.Sprintf(", after %d output tokens", tokens)
		}
		return message + ".", ""
	},
}

// findTruncatedSpan returns the first to end among the spans of call that have the finish reason. It
// returns nil if an earlier release had one of them, and so has reported the call.
func findTruncatedSpan(call *modelcall.Call) (first *tree.Node) {
	for _, n := range call.Spans {
		switch {
		case !n.HasAny(genai.ReachedTokenLimit):
		case n.Released:
			return nil
		case first == nil || n.End < first.End:
			first = n
		}
	}
	return first
}
