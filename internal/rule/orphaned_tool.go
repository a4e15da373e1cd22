package rule

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// The variants of orphaned_tool.
const (
	rootOrphan = iota
	workerOrphan
	cutOffOrphan
	runlessOrphan
)

// minModelCallDuration is shorter than a call to a model, and longer than the dispatch of a tool.
const minModelCallDuration = int64(50 * time.Millisecond)

var orphanedTool = &Rule{
	ID: "orphaned_tool", Default: Violation, Strict: Violation,
	Summary: "A tool runs in a trace of its own, with no agent or model call, whatever steps are above it.",
	Harm:    "The tool's time and tokens land in a trace that no agent owns, and each retry looks like another call.",
	Fix: "Propagate the trace context across the hand-off: copy it into the thread or task (contextvars.copy_context, " +
		"context.bind), or inject traceparent into the message and extract it in the worker. " +
		"If the tool is meant to run independently, add a span link to the agent.",
	Healthy: "A tool that has a link or is under a span with one, an MCP server span, and a tool with no call id " +
		"beneath a server's root span, which may be the application's own call. A step with usage represents its model calls. Of nested tool spans only " +
		"the outermost is reported. A tool whose parent is missing is an orphan only if an agent that was open at its " +
		"start issued its call id in another trace. If a step began 50 ms or more before its first tool and no issuer is known, " +
		"a late model span could clear the finding, so the processor reports it at run_timeout, in its metrics and its log.",
	RelatedKey:  "issuer_span_id",
	lastVariant: runlessOrphan,

	Needs: Needs{Local: true, AnyOf: []SpanClass{showsRun}},
	check: func(p *Pass) {
		if len(p.Tools) == 0 || HasOwnRun(&p.Tree) {
			return
		}
		firstToolStarts := map[*tree.Node]int64{}
		for _, tool := range p.Tools {
			firstToolStarts[tool.Step] = cmp.Or(firstToolStarts[tool.Step], tool.Start)
			var variant uint8
			issuer := p.ToolCalls.Of(tool).RemoteIssuer
			switch {
			case tool.Detached || tool.Tool != nil || tool.Agent != nil:
				continue
			case !tool.IsRooted() && issuer != nil && issuer.AgentOpen && tool.HasUniqueCallID():
				variant = cutOffOrphan
			case !tool.IsRooted():
				continue
			case tool.Parent == nil:
				variant = rootOrphan
			case tool.Call == 0 && tool.InRequest:
				continue
			default:
				variant = workerOrphan
			}
			r := p.report(tool, nil)
			r.Variant = variant
			r.fromAbsence = variant == workerOrphan
			// A model span may be outstanding if work continues after the root has ended, or if a graph had time for a call before its first tool.
			mayHaveModelCall := p.EndsAfter(tool, tool.FragmentRoot) || (tool.Step != nil && firstToolStarts[tool.Step]-tool.Step.Start >= minModelCallDuration)
			r.provisional = variant == workerOrphan && issuer == nil && (p.Early || mayHaveModelCall)
			if issuer != nil {
				r.Related, r.RelatedTrace = issuer.Span, issuer.Trace
				if issuer.NoRun {
					r.Variant = runlessOrphan
				}
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		if f.Variant == runlessOrphan {
			return fmt.Sprintf("%s ran in a trace of its own, and %s is in no run either.", f.formatSubject("Tool"), f.formatRelated("its issuer")),
				"Wrap the loop that calls the model and its tools in a span, with gen_ai.operation.name set to invoke_agent. " +
					"With no span open, each call starts a trace of its own."
		}
		location := [...]string{
			rootOrphan:   "is the root of a trace with no agent",
			workerOrphan: "ran in a trace with no agent or model call",
			cutOffOrphan: "ran outside the trace of the agent that was waiting for it",
		}[f.Variant]
		if f.Related.IsEmpty() {
			return fmt.Sprintf("%s %s. No run could be matched to it by call id.", f.formatSubject("Tool"), location), ""
		}
		return fmt.Sprintf("%s %s. Its call id leads to %s.", f.formatSubject("Tool"), location, f.formatRelated("its issuer")), ""
	},

	draw: func(*Finding, *genai.SpanMetadata, *genai.SpanMetadata) Drawing {
		return Drawing{Related: Mark{Note: "requested the tool", Tone: Right}}
	},
}

// HasOwnRun reports whether t has an agent, a model span or a step with usage that is not beneath a tool.
func HasOwnRun(t *tree.Tree) bool { return slices.ContainsFunc(t.Preorder, showsRun) }

// showsRun reports whether n is outside every tool, and is an agent, a model span, or a step with the usage of model calls.
func showsRun(n *tree.Node) bool {
	return n.Tool == nil && (n.Role == genai.Agent || n.Role == genai.Model || (n.Role == genai.Step && n.Usage.HasTokens()))
}
