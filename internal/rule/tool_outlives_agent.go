package rule

import (
	"fmt"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

const (
	awaitFix = "await the tool, or cancel it and end its span, before ending the agent's span " +
		"(asyncio.gather or Promise.allSettled in a finally block)."
	eitherFix = "If the agent needs the result, " + awaitFix + " If the tool is fire-and-forget, " +
		"parent it to the trace's root or to a background span, and add a span link to the agent."
)

const runHealthy = "An agent span of under 1 ms that ends before its children start, inside an agent that contains them all, " +
	"is a marker and not a run. A run does not wait for what is beneath an A2A task that is returned as submitted or working " +
	"(a2a.task.state), or for the target of a transfer that passes control (gen_ai.transfer.mode). "

// The variants of tool_outlives_agent, as bits.
const (
	notYetStarted = 1 << iota
	resultRequested
)

var toolOutlivesAgent = &Rule{
	ID: "tool_outlives_agent", Default: Violation, Strict: Violation,
	Summary: "A tool ends after any of its enclosing runs.",
	Harm: "The agent's latency is under-reported by the tool's tail, and anything that rebuilds turns from " +
		"timestamps attributes the tool to the next request or drops it.",
	Fix: eitherFix,
	Healthy: "A tool that starts after its parent model span has ended, a tool that links to an agent which is not " +
		"its ancestor, and a tail within the clock tolerance. Of the nested spans of one execution, only the outermost " +
		"that outlives the run is reported. A tool that an invoke_workflow span requested, and that starts over a second " +
		"after that span's end, is only noted at info: a durable workflow exports its span when it is suspended. " + runHealthy + clockHealthy,
	RelatedKey: "run_span_id", NumberKeys: []string{tailNS},
	lastVariant: notYetStarted | resultRequested | otherClock,
	timingOnly:  true,

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, tool := range p.Tools {
			run := tool.FindEnclosingRun(func(run *tree.Node) bool { return p.EndsAfter(tool, run) })
			// Where the tool's own span outlives the run, its nested spans are not reported.
			if run == nil || (p.ToolCalls.Of(tool).IsNested && p.EndsAfter(tool.GenAIAncestor, run)) || p.isFireAndForget(tool) {
				continue
			}
			r := p.report(tool, run)
			r.set(tailNS, tool.End-run.End)
			r.provisional = run.MayBeMarker
			if tool.Start >= run.End {
				r.Variant |= notYetStarted
			}
			if issuer := p.ToolCalls.Of(tool).Issuer; issuer != nil && (issuer == run || issuer.IsDescendantOf(run)) {
				r.premature = tool.MayResume(run)
				if !p.ToolCalls.Of(tool).IssuerInferred {
					r.Variant |= resultRequested
				}
			}
			p.suspectClock(r, tool, run)
		}
	},

	explain: func(f *Finding) (message, fix string) {
		state := "was still running"
		if f.Variant&notYetStarted != 0 {
			state = "had not yet started"
		}
		message = fmt.Sprintf("%s ended %s after %s, and %s when that run ended.",
			f.formatSubject("Tool"), formatDuration(f.Number(tailNS)), f.formatRelated("its run"), state)
		switch f.Variant &^ otherClock {
		case resultRequested, resultRequested | notYetStarted:
			fix = "The run's model requested this result, so " + awaitFix
		case notYetStarted:
			fix = eitherFix + " If a queue's consumer kept an old context, pass each job's own context with the job."
		}
		return f.explainClock(message, fix)
	},

	draw: func(_ *Finding, tool, run *genai.SpanMetadata) Drawing {
		return Drawing{
			Subject: Mark{Excess: getIntervalAfter(tool, run.End)}, Related: Mark{Note: "ended first", Tone: Neutral}, Guides: []int64{run.End},
		}
	},
}

// Tail returns how long a tool outlived its run, if that is what f found.
func (f *Finding) Tail() (ns int64, ok bool) {
	return f.Number(tailNS), f.Rule.ID == toolOutlivesAgent.ID
}

// isFireAndForget reports whether the tool links to an agent that is not above
// it. A span that has not been seen may be one.
func (p *Pass) isFireAndForget(tool *tree.Node) bool {
	return slices.ContainsFunc(tool.Links, func(link genai.Link) bool {
		if link.Trace != p.ID {
			issuer := p.ToolCalls.Of(tool).RemoteIssuer
			return issuer == nil || link.Span != issuer.Span || link.Span == issuer.Agent
		}
		target := p.Find(link.Span)
		return target == nil || (target.Role == genai.Agent && !tool.IsDescendantOf(target))
	})
}
