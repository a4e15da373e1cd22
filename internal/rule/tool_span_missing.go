package rule

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

const (
	callsRequested  = "calls_requested"
	callsUnanswered = "calls_unanswered"
)

// ToolSpanMissing is the id of the rule.
const ToolSpanMissing = "tool_span_missing"

var toolSpanMissing = &Rule{
	ID: ToolSpanMissing, Default: Info, Strict: Warning,
	Summary: "A model requested a tool call, the run continued with another model call, and no tool span records it.",
	Harm:    "Tool counts and tool latency are too low, and evals never see the call.",
	Fix: "Record an execute_tool span with gen_ai.tool.call.id for every call that is run, " +
		"including those that fail or are refused.",
	Healthy: "A call that the provider runs, a call that ends the run (as for human approval), " +
		"and a call executed in another trace.",
	NumberKeys: []string{callsRequested, callsUnanswered},

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		// Until the trace is over, the tool may be still running.
		if p.Early || !p.Final {
			return
		}
		// A tool with no known model call could be the answer to any before it.
		var lastUnclaimed int64
		for _, tool := range p.Tools {
			if execution := p.ToolCalls.Of(tool); !execution.IsNested && execution.RemoteIssuer == nil && p.ToolCalls.IssuingCall(tool) == nil {
				lastUnclaimed = tool.Start
			}
		}
		for i := range p.ModelCalls.All {
			call := &p.ModelCalls.All[i]
			model, unanswered := call.Primary, p.ToolCalls.CountUnanswered(call)
			if unanswered > 0 && call.Flags&genai.ExecutesTools == 0 && model.Start > lastUnclaimed && (p.HasAllParents || model.Agent != nil) && p.ToolCalls.Turns.HasLaterModelCall(model) {
				r := p.report(model, nil)
				r.set(callsRequested, int64(call.RequestedCount()))
				r.set(callsUnanswered, int64(unanswered))
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		return fmt.Sprintf("%s requested tool calls and the run continued, but no tool span records %d of %d.",
			f.formatSubject("Model"), f.Number(callsUnanswered), f.Number(callsRequested)), ""
	},
}
