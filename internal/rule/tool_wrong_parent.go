package rule

import (
	"fmt"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// The variants of tool_wrong_parent.
const (
	rightParent = iota
	underOtherModel
	underSiblingTool
	outsideItsAgent
	inOtherRun
)

var toolWrongParent = &Rule{
	ID: "tool_wrong_parent", Default: Violation, Strict: Violation,
	Summary: "A tool is parented under another model call, under another tool of the same response, or outside the agent that requested it.",
	Harm:    "Every join on parent ids attributes the tool, its time and its tokens to the wrong turn or the wrong run.",
	Fix: "Capture the context of the model span that returned the call, and start the tool's span from that context " +
		"instead of the current one. If it is gone, start it under the agent and link the model span.",
	Healthy: "A tool with no issuer, a tool that links to its issuer or its agent, MCP spans inside a tool's span, " +
		"a call that a later run executes, as after human approval, and one that its own run has answered, as when a cache repeats it. " +
		"A span within the time of that answer is the same execution, and is reported if it is in an unrelated run. " +
		"A conversation id that a tool inherits from its run is no evidence against a unique call id.",
	RelatedKey:  "issuer_span_id",
	lastVariant: inOtherRun,
	// Steps alone are no other run.
	yieldsTo: []string{orphanedTool.ID},

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		hasOwnRun := HasOwnRun(&p.Tree)
		for _, tool := range p.Tools {
			switch execution := p.ToolCalls.Of(tool); {
			case execution.IsNested:
			case execution.Issuer != nil:
				if variant := p.classifyParent(tool); variant != rightParent {
					r := p.report(tool, execution.Issuer)
					r.Variant = variant
					r.inferred = execution.IssuerInferred
				}
			case !hasOwnRun && tool.Agent == nil && tool.Tool == nil:
				// orphaned_tool reports a tool that has only steps above it.
			case p.isInWrongRun(tool):
				r := p.report(tool, nil)
				r.Variant = inOtherRun
				r.Related, r.RelatedTrace = execution.RemoteIssuer.Span, execution.RemoteIssuer.Trace
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		location := [...]string{
			underOtherModel:  "is under a model call that didn't request it",
			underSiblingTool: "is under another tool of the same response",
			outsideItsAgent:  "is outside the agent that was waiting for it",
			inOtherRun:       "is in another run than the one that was waiting for it",
		}[f.Variant]
		if f.Variant == inOtherRun {
			fix = "A queue or a pool has kept another run's context. Pass each job's own context with the job, and start the tool's span from it."
		}
		return fmt.Sprintf("%s %s. It belongs under %s.", f.formatSubject("Tool"), location, f.formatRelated("its issuer")), fix
	},

	draw: func(*Finding, *genai.SpanMetadata, *genai.SpanMetadata) Drawing {
		return Drawing{Related: Mark{Note: "correct parent", Tone: Right}, Ancestor: Mark{Note: "wrong parent", Tone: Wrong}}
	},
}

func (p *Pass) linksTo(tool, n *tree.Node) bool { return n != nil && tool.LinksTo(p.ID, n.ID) }

func (p *Pass) classifyParent(tool *tree.Node) uint8 {
	issuer, above := p.ToolCalls.Of(tool).Issuer, tool.GenAIAncestor
	if above == issuer || p.ToolCalls.LinksToIssuer(tool) {
		return rightParent
	}
	// An inferred issuer is evidence only if it had ended when the tool started.
	if p.ToolCalls.Of(tool).IssuerInferred && p.IsOpenAtStartOf(issuer, tool) {
		return rightParent
	}
	switch agent := issuer.IssuingAgent(); {
	case above != nil && above.Role == genai.Model && issuer.Role == genai.Model && p.isOtherCall(above, issuer, tool):
		return underOtherModel
	case above != nil && above.Role == genai.Tool && p.hasSameResponse(above, tool):
		return underSiblingTool
	case p.ToolCalls.IsOutsideWaitingAgent(tool) && (!p.ToolCalls.HasSucceededIn(agent, tool.Call) || p.isLeakedRecord(tool, agent)):
		return outsideItsAgent
	}
	return rightParent
}

// isLeakedRecord reports whether tool is a second span of an execution beneath agent,
// and is in an unrelated run. An agent of another library may be a second record of the same run.
func (p *Pass) isLeakedRecord(tool, agent *tree.Node) bool {
	if tool.Agent == nil || agent.IsDescendantOf(tool.Agent) || !tool.Agent.HasSameLibrary(&agent.SpanMetadata) ||
		p.Usage.Of(tool.Agent).OwnCallCount == 0 || !tool.HasUniqueCallID() || tool.Detached {
		return false
	}
	executions := p.ToolCalls.FindByCallID(tool.Call)
	return slices.ContainsFunc(executions[:min(len(executions), tree.MaxNeighbors)], func(n *tree.Node) bool {
		return n.IsDescendantOf(agent) && p.IsOpenAtStartOf(n, tool) && !p.EndsAfter(tool, n)
	})
}

// isOtherCall reports whether the model span above a tool is no record of its issuer.
func (p *Pass) isOtherCall(above, issuer, tool *tree.Node) bool {
	encloses := issuer.IsDescendantOf(above) && !p.EndsAfter(issuer, above)
	return p.ModelCalls.Of(above) != p.ModelCalls.Of(issuer) && !encloses &&
		(!above.HasIssued(tool.Call) || !tool.HasUniqueCallID() || !p.IsOpenAtStartOf(above, issuer))
}

func (p *Pass) hasSameResponse(a, b *tree.Node) bool {
	call := p.ToolCalls.IssuingCall(a)
	return call != nil && call == p.ToolCalls.IssuingCall(b) && a.Call != b.Call && !p.ToolCalls.Of(a).IssuerInferred && !p.ToolCalls.Of(b).IssuerInferred
}

// isInWrongRun reports whether a tool that another trace's open agent requested
// is beneath another open run. tool_outlives_agent reports it if that run had ended.
func (p *Pass) isInWrongRun(tool *tree.Node) bool {
	run := tool.Run()
	return run != nil && p.ToolCalls.IsLeaked(tool) && p.IsOpenAtStartOf(run, tool)
}
