package rule

import "fmt"

var detachedAgent = &Rule{
	ID: "detached_agent", Default: Warning, Strict: Warning,
	Summary: "A run is the root of its own trace, and fits inside a tool of the same resource that has no GenAI " +
		"children, within 50 ms at both ends.",
	Harm: "The sub-agent's tokens and time are missing from the run that caused them, and it counts as a run of its own.",
	Fix: "Propagate the trace context from the tool into the thread or task that runs the sub-agent " +
		"(contextvars.copy_context, context.bind). If it is meant to run independently, add a span link to its root.",
	Healthy: "An ambiguous match, another run of the tool's own agent, a run that serves a request or has " +
		"a link, and an agent that has similar runs outside any tool. The finding is inferred from timing, so it is always " +
		"suspected, and no tokens are moved.",
	RelatedKey: "run_span_id", NumberKeys: []string{leadNS, tailNS},
	timingOnly: true,

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, tool := range p.Tools {
			if run := p.ToolCalls.Of(tool).DetachedRun; run != nil {
				r := p.report(tool, nil)
				r.Related, r.RelatedTrace = run.Span, run.Trace
				r.Suspected = true
				r.inferred = true
				r.set(leadNS, max(run.Lead, 0))
				r.set(tailNS, max(run.Tail, 0))
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		return fmt.Sprintf("%s has no GenAI spans beneath it, and %s began %s after it and ended %s before it. "+
			"By this timing, the tool started that run without its context.",
			f.formatSubject("Tool"), f.formatRelated("a run"), formatDuration(f.Number(leadNS)), formatDuration(f.Number(tailNS))), ""
	},
}
