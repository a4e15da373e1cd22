package rule

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

const (
	agentInputTokens  = "agent_input_tokens"
	agentOutputTokens = "agent_output_tokens"
	callsInputTokens  = "calls_input_tokens"
	callsOutputTokens = "calls_output_tokens"
)

var agentUsageMismatch = &Rule{
	ID: "agent_usage_mismatch", Default: Warning, Strict: Warning,
	Summary: "An agent's total matches neither its own model calls nor its whole subtree.",
	Harm:    "A dashboard that reads agents' totals disagrees with the bill. The counted tokens come from the calls, so they are correct.",
	Fix: "Set the agent's usage to the sum of this run's calls, or omit it. A total that is too high is often a " +
		"counter shared between runs or agents. One that is too low is often the last call alone.",
	Healthy: "A total with or without sub-agents, cache hits or cached input tokens, a sum of calls as they were sent, " +
		"and an agent with a call that lacks usage. A late call could explain a total that is too high, " +
		"so the processor reports that at run_timeout, in its metrics and its log.",
	NumberKeys: []string{agentInputTokens, agentOutputTokens, callsInputTokens, callsOutputTokens},

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, agent := range p.Agents {
			a := p.Usage.Of(agent)
			if !agent.Usage.HasTokens() || a.OwnCallCount == 0 || a.OwnUnknownCount > 0 || a.Explained || a.HasDetachedCall || agent.HasAny(genai.InvalidCount) {
				continue
			}
			// More calls could explain an excess, but never a shortfall.
			if agent.Usage.IsAtLeast(a.Own) && a.HasUnparentedCalls {
				continue
			}
			r := p.report(agent, nil)
			r.provisional = agent.Usage.IsAtLeast(a.GetMinTotal()) || a.HasUncertainDescendant || a.MayHaveForeignCalls() || p.Usage.MayOmitCacheHits(agent)
			r.fromAbsence = r.provisional
			r.set(agentInputTokens, agent.Usage[genai.Input])
			r.set(agentOutputTokens, agent.Usage[genai.Output])
			r.set(callsInputTokens, a.Own[genai.Input])
			r.set(callsOutputTokens, a.Own[genai.Output])
		}
	},

	explain: func(f *Finding) (message, fix string) {
		return fmt.Sprintf("%s reports %d input and %d output tokens, but its own model calls add up to %d and %d.",
			f.formatSubject("Agent"), f.Number(agentInputTokens), f.Number(agentOutputTokens), f.Number(callsInputTokens), f.Number(callsOutputTokens)), ""
	},
}
