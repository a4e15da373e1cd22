package rule

// NewRepeatedToolRule returns a rule that needs the whole run: it reports a tool that has the name of an earlier one.
func NewRepeatedToolRule(needs Needs) *Rule {
	return &Rule{
		ID: "repeated_tool", Default: Warning, Needs: needs,
		check: func(p *Pass) {
			seen := map[string]bool{}
			for _, tool := range p.Tools {
				if seen[tool.Name] {
					p.report(tool, nil)
				}
				seen[tool.Name] = true
			}
		},
	}
}
