package rule

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// The variants of agent_ended_early.
const (
	lateSubAgent  = 2
	lateModelCall = 3
)

var agentEndedEarly = &Rule{
	ID: "agent_ended_early", Default: Warning, Strict: Violation,
	Summary: "A model call or a sub-agent ends after its agent, or after its graph where it has no agent.",
	Harm:    "The agent's duration excludes work that it caused, and totals written at its end miss those tokens.",
	Fix: "End the agent's span when its stream is exhausted or closed, not when the stream object is returned, " +
		"and await sub-agents before returning.",
	Healthy: "A tail under 100 ms, since streams close late on a busy host. A resumed run: a sub-agent, or a workflow's model call, that starts over a " +
		"second after its parent ended, or a graph that starts after over a second in which nothing in the run happened. " +
		"Work inside a tool that itself outlives the agent is reported by tool_outlives_agent. " + runHealthy + clockHealthy,
	RelatedKey: "work_span_id", NumberKeys: []string{tailNS},
	lastVariant: lateModelCall | otherClock,
	timingOnly:  true,

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		var last map[*tree.Node]*tree.Node
		for _, spans := range [...][]*tree.Node{p.Models, p.Agents} {
			for _, work := range spans {
				run := work.Run()
				if run == nil || work.Resumed || !work.IsAwaitedBy(run) || !p.EndsAfterCloseDelay(work, run) || (work.Tool != run.Tool && p.EndsAfter(work.Tool, run)) {
					continue
				}
				if work.MayResume(run) {
					continue
				}
				if last == nil {
					last = map[*tree.Node]*tree.Node{}
				}
				if known := last[run]; known == nil || work.End > known.End {
					last[run] = work
				}
			}
		}
		if last == nil {
			return
		}
		for _, run := range p.Preorder {
			if work := last[run]; work != nil {
				r := p.report(run, work)
				r.set(tailNS, work.End-run.End)
				r.provisional = run.MayBeMarker
				r.Variant = lateModelCall
				if work.Role == genai.Agent {
					r.Variant = lateSubAgent
				}
				p.suspectClock(r, work, run)
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		work := "its call to model"
		if f.Variant&^otherClock == lateSubAgent {
			work = "its sub-agent"
		}
		return f.explainClock(fmt.Sprintf("%s ended %s before %s did.", f.formatSubject("Agent"), formatDuration(f.Number(tailNS)), f.formatRelated(work)), "")
	},

	draw: func(_ *Finding, agent, work *genai.SpanMetadata) Drawing {
		return Drawing{Related: Mark{Note: "ended later", Tone: Neutral, Excess: getIntervalAfter(work, agent.End)}, Guides: []int64{agent.End}}
	},
}
