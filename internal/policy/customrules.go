package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

// CustomRuleConfig is a user-defined rule.
type CustomRuleConfig struct {
	// Role selects the spans to check: `agent`, `model`, `tool` or `step`. Required.
	Role string `mapstructure:"role"`
	// Condition is an OTTL condition that is true for a span that violates the rule. Required.
	Condition string `mapstructure:"condition"`
	// OnlyAgent restricts the rule to spans whose nearest agent has one of these names. An agent's nearest agent is itself.
	OnlyAgent []string `mapstructure:"only_agent"`
	// UnlessAgent excludes the spans whose nearest agent has one of these names. It can't be combined with `only_agent`.
	UnlessAgent []string `mapstructure:"unless_agent"`
	// Level is `off`, `info`, `warning` or `violation`, under both profiles. The default is `warning`.
	Level string `mapstructure:"level"`
	// Message is the finding's message, of up to 1,000 bytes. It is constant, so that no prompt can get into a finding.
	// Required.
	Message string `mapstructure:"message"`
	// Fix is the finding's advice, of up to 1,000 bytes.
	Fix string `mapstructure:"fix"`
}

var (
	customRoles     = []genai.Role{genai.Agent, genai.Model, genai.Tool, genai.Step}
	customRoleNames = []string{"agent", "model", "tool", "step"}
)

// addCustomRules returns rules, followed by the custom ones in the order of their ids.
func (c *Config) addCustomRules(rules *rule.Set, problems *setting.Problems) *rule.Set {
	if len(c.CustomRules) == 0 {
		return rules
	}
	all := rules.All()
	for _, id := range slices.Sorted(maps.Keys(c.CustomRules)) {
		key := "custom_rules::" + id
		custom := c.CustomRules[id]
		switch {
		case !rule.IsID(id):
			problems.Addf(key, "the id is not allowed; use up to 64 letters, digits and the characters _ - . /")
		case rules.Lookup(id) != nil:
			problems.Addf(key, "the id is used by a built-in rule; choose another, or change that rule under rules")
		default:
			all = append(all, custom.resolve(id, key, problems))
		}
	}
	extended, err := rule.NewSet(all...)
	if err != nil {
		problems.Addf("custom_rules", "%v", err)
		return rules
	}
	return extended
}

func (c *CustomRuleConfig) resolve(id, key string, problems *setting.Problems) *rule.Rule {
	role := customRoles[problems.CheckOneOf(key+"::role", c.Role, customRoleNames)]
	level := rule.Level(problems.CheckOneOf(key+"::level", cmp.Or(c.Level, rule.Warning.String()), rule.LevelNames))
	message, fix := joinLines(c.Message), joinLines(c.Fix)
	if message == "" {
		problems.Addf(key+"::message", "is missing; describe the problem in a sentence")
	}
	if max(len(message), len(fix)) > rule.MaxTextBytes {
		problems.Addf(key, "the message and the fix are written on every span with the finding; keep each within %d bytes", rule.MaxTextBytes)
	}
	if len(c.OnlyAgent) > 0 && len(c.UnlessAgent) > 0 {
		problems.Addf(key, "only_agent and unless_agent are mutually exclusive; use one")
	}
	return rule.NewCustom(id, level, message, cmp.Or(fix, "Ask the maintainers of the Collector's custom_rules."), rule.Custom{
		Role: role, Condition: strings.TrimSpace(c.Condition), OnlyAgent: truncateNames(c.OnlyAgent), UnlessAgent: truncateNames(c.UnlessAgent),
	})
}

// joinLines removes the line breaks of a YAML block scalar.
func joinLines(text string) string { return strings.Join(strings.Fields(text), " ") }

// truncateNames truncates names as the span metadata does.
func truncateNames(names []string) (truncated []string) {
	for _, name := range names {
		truncated = append(truncated, genai.TruncateName(name))
	}
	return truncated
}
