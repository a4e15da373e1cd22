package contender

import "fmt"

// buildCustomRules returns ten typical custom rules. No generated run violates one.
func buildCustomRules() map[string]any {
	rules := map[string]any{}
	for role, conditions := range map[string][]string{
		"agent": {
			`span.attributes["gen_ai.conversation.id"] == nil`,
			`resource.attributes["service.name"] == nil or span.attributes["gen_ai.agent.name"] == nil`,
		},
		"model": {
			`span.attributes["gen_ai.provider.name"] != "example"`,
			`IsMatch(span.attributes["gen_ai.request.model"], "-(preview|experimental)$")`,
			`span.attributes["gen_ai.request.temperature"] > 1.0`,
			`span.attributes["gen_ai.usage.output_tokens"] > 100000`,
		},
		"tool": {
			`span.attributes["gen_ai.tool.name"] == "delete_account"`,
			`span.attributes["gen_ai.tool.call.id"] == nil`,
			`not ContainsValue(["function", "datastore"], span.attributes["gen_ai.tool.type"])`,
			`span.end_time - span.start_time > Duration("1h")`,
		},
	} {
		for i, condition := range conditions {
			rules[fmt.Sprint(role, "_", i)] = map[string]any{"role": role, "condition": condition, "message": "The span violates a custom rule."}
		}
	}
	return rules
}
