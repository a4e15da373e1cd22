package rule

import "fmt"

const toolsRun = "tools"

var usageOnAgentOnly = &Rule{
	ID: "usage_on_agent_only", Default: Info, Strict: Warning,
	Summary:    "An agent has tools and usage attributes, but neither usage events nor model calls with usage.",
	Harm:       "The total is correct, but turns can't be distinguished, so no cost can be attributed to a tool.",
	Fix:        "Record a chat span with gen_ai.usage.* for each model call, and keep only the total on the agent.",
	Healthy:    "An agent without tools.",
	NumberKeys: []string{inputTokens, outputTokens, toolsRun},

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, agent := range p.Agents {
			a := p.Usage.Of(agent)
			if !p.Early && !a.HasUnparentedCalls && agent.Usage.HasTokens() && a.OwnToolCount > 0 && len(agent.Events) == 0 && a.OwnCallCount == a.OwnUnknownCount {
				r := p.report(agent, nil)
				r.refutable = true
				r.setTokens(&agent.Usage)
				r.set(toolsRun, int64(a.OwnToolCount))
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		return fmt.Sprintf("%s reports %d input and %d output tokens only as a total, so they can't be split by turn or by tool (it ran %d).",
			f.formatSubject("Agent"), f.Number(inputTokens), f.Number(outputTokens), f.Number(toolsRun)), ""
	},
}
