package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

func resolve(t *testing.T, change func(*Config)) *Settings {
	config := DefaultConfig()
	change(&config)
	settings, err := config.Resolve(rule.Builtin())
	require.NoError(t, err)
	return settings
}

func matchService(name string) map[string]any { return map[string]any{"service.name": name} }

func TestAnOverrideInheritsWhatItOmits(t *testing.T) {
	settings := resolve(t, func(c *Config) {
		c.Action = "quarantine"
		c.Budget.Tokens = new(int64(1000))
		c.Rules = map[string]RuleConfig{"usage_missing": {Level: "off"}}
		c.Overrides = []OverrideConfig{{Match: matchService("bank"), Profile: "strict", Budget: BudgetConfig{ToolCalls: new(int64(5))}}}
	})
	id := settings.Overrides[0].ID
	getSetting := func(override uint32, ruleID string) *rule.Setting {
		return settings.Policies.For(override).Of(settings.Rules.Lookup(ruleID))
	}
	assert.Equal(t, rule.Info, getSetting(0, "missing_parent").Level)
	assert.Equal(t, rule.Violation, getSetting(id, "missing_parent").Level)
	assert.Equal(t, rule.Quarantine, getSetting(id, "missing_parent").Action)
	assert.Equal(t, rule.Off, getSetting(id, "usage_missing").Level)
	assert.Equal(t, rule.Budget{rule.TokenLimit: 1000}, settings.BudgetOf(0))
	assert.Equal(t, rule.Budget{rule.TokenLimit: 1000, rule.ToolCallLimit: 5}, settings.BudgetOf(id))
}

func TestABudgetNeedsItsRule(t *testing.T) {
	settings := resolve(t, func(c *Config) {
		c.Budget.Tokens = new(int64(1000))
		c.Rules = map[string]RuleConfig{rule.RunOverBudget: {Level: "off"}}
	})
	assert.False(t, settings.HasBudgets)
	assert.Zero(t, settings.BudgetOf(0))
}

func TestWithRepairsKeepsAnOverridesOwn(t *testing.T) {
	settings, union := resolve(t, func(c *Config) {
		c.Overrides = []OverrideConfig{
			{Match: matchService("inherits")},
			{Match: matchService("usage"), Repair: &[]string{"usage"}},
			{Match: matchService("none"), Repair: &[]string{}},
		}
	}).WithRepairs(record.RepairLink)
	assert.Equal(t, record.RepairLink|record.RepairUsage, union)
	for i, expected := range []record.Repairs{record.RepairLink, record.RepairUsage, 0} {
		assert.Equal(t, expected, settings.RepairsOf(settings.Overrides[i].ID))
	}
}

func TestResolveNamesEveryInvalidSetting(t *testing.T) {
	config := DefaultConfig()
	config.Profile = "lax"
	config.Budget.Cost = new(1.0)
	config.CustomRules = map[string]CustomRuleConfig{"usage_missing": {}}
	config.Overrides = []OverrideConfig{{Match: matchService("bank")}, {Match: matchService("bank")}}
	_, err := config.Resolve(rule.Builtin())
	for _, key := range []string{"profile", "budget::cost", "custom_rules::usage_missing", "overrides::1::match"} {
		require.ErrorContains(t, err, key)
	}
}
