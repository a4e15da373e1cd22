package policy

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

// OverrideConfig changes settings for the spans of some resources. What it leaves out is inherited.
type OverrideConfig struct {
	// Match lists resource attributes, which must all have exactly these values. A value is a string, an integer or a boolean,
	// so quote `"1.10"`. Required.
	Match map[string]any `mapstructure:"match"`
	// Profile replaces the top-level `profile`. A level under the top-level `rules` still takes precedence.
	Profile string `mapstructure:"profile"`
	// Action replaces the top-level `action`, with the same precedence.
	Action string `mapstructure:"action"`
	// Scope replaces the top-level `scope`, with the same precedence.
	Scope string `mapstructure:"scope"`
	// Rules is applied last, key by key.
	Rules map[string]RuleConfig `mapstructure:"rules"`
	// Repair replaces the top-level list. `[]` turns repairs off.
	Repair *[]string `mapstructure:"repair"`
	// Budget replaces the limits that it sets.
	Budget BudgetConfig `mapstructure:"budget"`
}

// BudgetConfig has the most that one run may use. A limit that is nil is inherited, and zero is no limit.
type BudgetConfig struct {
	// ModelCalls limits model calls. A call that two libraries record counts once.
	ModelCalls *int64 `mapstructure:"model_calls"`
	// ToolCalls limits tool calls. A call and its retries count once.
	ToolCalls *int64 `mapstructure:"tool_calls"`
	// Tokens limits the sum of counted input and output tokens.
	Tokens *int64 `mapstructure:"tokens"`
	// Cost limits the cost, to a millionth of the prices' currency. It needs `prices`, and excludes unpriced tokens.
	Cost *float64 `mapstructure:"cost"`
	// RepeatedToolCalls is the number of equal calls, at least 2, at which `tool_call_loop` fires. The default is 10.
	RepeatedToolCalls *int64 `mapstructure:"repeated_tool_calls"`
}

// OverrideKey returns the prefix of an override's keys in error messages.
func OverrideKey(index int) string { return fmt.Sprintf("overrides::%d::", index) }

// resolveMatch resolves o.Match. earlier has the overrides that are tried first.
func (o *OverrideConfig) resolveMatch(key string, earlier []Override, problems *setting.Problems) Override {
	if len(o.Match) == 0 {
		problems.Addf(key, "is missing; name resource attributes, as in {service.namespace: payments}")
	}
	match := map[string]string{}
	hash := xxhash.New()
	for _, name := range slices.Sorted(maps.Keys(o.Match)) {
		switch value := o.Match[name].(type) {
		case string, bool, int, int64:
			match[name] = fmt.Sprint(value)
			_, _ = fmt.Fprintf(hash, "%q%q", name, match[name])
		default:
			// Floats are rejected: the YAML parser has already read the version 1.10 as 1.1.
			problems.Addf(key+"::"+name, "%v is not allowed; use a quoted string, an integer, true or false", value)
		}
	}
	override := Override{ID: max(uint32(hash.Sum64()), 1), Match: match}
	if i := slices.IndexFunc(earlier, override.isShadowedBy); i >= 0 && len(match) == len(o.Match) {
		problems.Addf(key, "can never apply, since %smatch comes first and covers it; put the narrower one first", OverrideKey(i))
	}
	return override
}

func (o Override) isShadowedBy(earlier Override) bool {
	for name, value := range earlier.Match {
		if actual, found := o.Match[name]; !found || actual != value {
			return false
		}
	}
	return len(earlier.Match) > 0
}

// resolve returns budget with the limits replaced that c sets.
func (c *BudgetConfig) resolve(budget rule.Budget, key string, priced bool, problems *setting.Problems) rule.Budget {
	setLimit := func(limit rule.Limit, name string, n *int64) {
		if n == nil {
			return
		}
		budget[limit] = *n
		if *n < 0 {
			problems.Addf(key+"::"+name, "%d is not allowed; use a positive number, or 0 for no limit", *n)
		}
	}
	setLimit(rule.ModelCallLimit, "model_calls", c.ModelCalls)
	setLimit(rule.ToolCallLimit, "tool_calls", c.ToolCalls)
	setLimit(rule.TokenLimit, "tokens", c.Tokens)
	switch cost := c.Cost; {
	case cost == nil:
	case *cost != 0 && (math.IsNaN(*cost) || rule.Millionths(max(*cost, 0)) == 0):
		problems.Addf(key+"::cost", "%v is not allowed; use 0.000001 or more, or 0 for no limit", *cost)
	case *cost != 0 && !priced:
		problems.Addf(key+"::cost", "needs prices, without which no run has a cost")
	default:
		budget[rule.CostLimit] = rule.Millionths(*cost)
	}
	return budget
}

const defaultRepeatLimit = 10

// resolveRepeatLimit returns c.RepeatedToolCalls, or inherited if that is nil.
func (c *BudgetConfig) resolveRepeatLimit(inherited int64, key string, problems *setting.Problems) int64 {
	if c.RepeatedToolCalls == nil {
		return inherited
	}
	limit := *c.RepeatedToolCalls
	if limit < 0 || limit == 1 {
		problems.Addf(key+"::repeated_tool_calls", "%d is not allowed; use 2 or more, or 0 for no limit", limit)
	}
	return limit
}

// ParseRepairs converts names to a set of repairs. It reports an unknown name under key.
func ParseRepairs(key string, names []string, problems *setting.Problems) (repairs record.Repairs) {
	for _, name := range names {
		repairs |= 1 << problems.CheckOneOf(key, name, record.RepairNames)
	}
	return repairs
}
