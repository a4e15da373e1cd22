package rule

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

var modelCallsMissing = &Rule{
	ID: "model_calls_missing", Default: Info, Strict: Info,
	Summary: "An agent ran tools, and has neither model spans nor usage.",
	Harm:    "The run's cost is unknown, and every total treats it as zero.",
	Fix:     "Turn on the model client's instrumentation, or set gen_ai.usage.* on the agent's span.",
	Healthy: "An agent whose tools a known model call requested, one whose sub-agents call a model for it, " +
		"and one inside an agent that has usage.",
	NumberKeys: []string{toolsRun},

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		if p.Early {
			return
		}
		var withoutUsage map[*tree.Node]bool
		for _, agent := range p.Agents {
			a := p.Usage.Of(agent)
			if a.OwnToolCount > 0 && !a.CallsModel() && !a.HasDetachedCall && (p.HasAllParents || len(p.FragmentRoots) == 1) && !agent.HasAny(genai.InvalidCount) &&
				!agent.Usage.HasTokens() && agent.FindEnclosingRun(func(run *tree.Node) bool { return run.Usage.HasTokens() }) == nil {
				if withoutUsage == nil {
					withoutUsage = map[*tree.Node]bool{}
				}
				withoutUsage[agent] = true
			}
		}
		if withoutUsage == nil {
			return
		}
		for _, tool := range p.Tools {
			if tool.IsOwnedByAgent() && (p.ToolCalls.Of(tool).RemoteIssuer != nil || p.ToolCalls.IssuingCall(tool) != nil) {
				delete(withoutUsage, tool.Agent)
			}
		}
		for _, agent := range p.Agents {
			if withoutUsage[agent] {
				r := p.report(agent, nil)
				r.fromAbsence = true
				r.refutable = true
				r.set(toolsRun, int64(p.Usage.Of(agent).OwnToolCount))
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		return fmt.Sprintf("%s has neither model spans nor usage, though it ran tools (%d). Its cost is unknown.", f.formatSubject("Agent"), f.Number(toolsRun)), ""
	},
}
