package rule

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

// The variants of detached_model_call.
const (
	besideAgent = iota
	callInOtherTrace
)

var detachedModelCall = &Rule{
	ID: "detached_model_call", Default: Warning, Strict: Violation,
	Summary: "A model call is outside the agent that it belongs to: it requested the agent's tool, " +
		"or the agent's total is exactly the sum of its own calls and of some that are beside it or under its caller, " +
		"or its caller's total excludes exactly the calls made while it ran.",
	Harm: "The agent seems to make no model calls, and a backend that adds its total to theirs shows twice the bill. " +
		"The counted tokens come from the calls, and are attributed to the agent that they belong to.",
	Fix: "Make the agent's span the current one while it runs (start_as_current_span, startActiveSpan), and propagate the " +
		"context into the threads and tasks that call the model.",
	Healthy: "A call before or after the agent's span, a call of an agent that is not its ancestor, and a second record of a call that has " +
		"its agent, which is only a duplicate. For a call in another trace, the finding is on the agent.",
	RelatedKey:  "other_span_id",
	lastVariant: callInOtherTrace,

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, model := range p.Models {
			if agent := p.Usage.Of(model).Owner; agent != nil && !p.ModelCalls.Of(model).HasRemoteRecordInRun {
				p.report(model, agent)
			}
		}
		for _, agent := range p.Agents {
			if join := p.Usage.Of(agent).RemoteCall; join != nil {
				r := p.report(agent, nil)
				r.Variant = callInOtherTrace
				r.Related, r.RelatedTrace = join.Span, join.Trace
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		if f.Variant == callInOtherTrace {
			return fmt.Sprintf("%s ran a tool for %s, which was made while it ran but is in no run.", f.formatSubject("Agent"), f.formatRelated("a model call")), ""
		}
		return fmt.Sprintf("%s belongs to %s, but is not beneath it.", f.formatSubject("This call to model"), f.formatRelated("the agent")), ""
	},

	draw: func(*Finding, *genai.SpanMetadata, *genai.SpanMetadata) Drawing {
		return Drawing{Related: Mark{Note: "its agent", Tone: Right}}
	},
}
