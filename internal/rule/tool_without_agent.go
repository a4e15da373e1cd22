package rule

var toolWithoutAgent = &Rule{
	ID: "tool_without_agent", Default: Info, Strict: Violation,
	Summary: "A tool has a complete chain of parents with no agent in it, and is not an orphan.",
	Harm:    "Queries that group by agent omit the tool.",
	Fix:     "Wrap the loop that calls the model and its tools in a span with gen_ai.operation.name set to invoke_agent.",
	Healthy: "A tool that has a link or is under a span with one, and an MCP server span. " +
		"Some frameworks emit no agent above their tools, which is why the default is info.",
	yieldsTo: []string{orphanedTool.ID, toolWrongParent.ID},

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, tool := range p.Tools {
			if tool.IsRooted() && tool.Agent == nil && tool.Tool == nil && !tool.Detached {
				p.report(tool, nil)
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		return f.formatSubject("Tool") + " has no agent among its ancestors.", ""
	},
}
