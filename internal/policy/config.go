// Package policy validates the evaluation settings that users write, and resolves them
// to immutable [Settings]. The processor and the command share it, so their results agree.
package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Config holds the settings that determine findings, actions and costs.
type Config struct {
	// Profile selects the rules' levels: `default` or `strict`. `strict` also requires each tool to be a descendant of, or
	// linked to, the model call that requested it, which most frameworks don't do. docs/rules.md lists both sets of levels.
	Profile string `mapstructure:"profile"`
	// Action is what happens to a span with a violation, besides the finding that is written on it.
	//
	//   - `annotate` removes, moves and retimes nothing.
	//   - `quarantine` exports the spans in separate batches, under a copy of their resource with `gen_ai_validator.quarantined:
	//     true`. The `routing` connector can send those to another pipeline, as in examples/strict-parentage.yaml.
	//   - `drop` removes the spans, and counts them in `spans_dropped`.
	//
	// A suspected violation gets no action. At an early release, only the violations and the findings of custom rules that no
	// later span could refute get one.
	Action string `mapstructure:"action"`
	// Scope selects the spans that an action applies to. Late spans get the action of their subtree or trace, but an exported
	// span can't be recalled.
	//
	//   - `span` is only the span with the finding.
	//   - `subtree` adds its descendants, so that none loses its parent.
	//   - `trace` is the whole trace.
	Scope string `mapstructure:"scope"`
	// Rules configures single rules by id, built-in or custom, as in `{orphaned_tool: {action: quarantine, scope: trace}}`.
	// Unset keys are inherited.
	Rules map[string]RuleConfig `mapstructure:"rules"`
	// Exempt suppresses the findings that match every key of an entry, as in `[{rule: tool_outlives_agent, service: billing,
	// tool: audit_log}]`. They are on no span and in no verdict, but the metric `exempt_findings` and the command's reports
	// count them.
	Exempt []Exemption `mapstructure:"exempt"`
	// CustomRules adds rules. An id has up to 64 letters, digits and `_ - . /`, and can't be that of a built-in rule. See
	// docs/custom-rules.md.
	CustomRules map[string]CustomRuleConfig `mapstructure:"custom_rules"`
	// Budget limits what one run may use, including its sub-agents. `run_over_budget` reports a run that exceeds a limit. `0`
	// means no limit.
	Budget BudgetConfig `mapstructure:"budget"`
	// Overrides changes settings for some resources. Only the first entry that matches applies, and an entry that an earlier one
	// always shadows is refused. Unset keys are inherited.
	//
	// A finding's level and action come from the resource of its span, and a span's repairs from its own resource. An action
	// applies to other resources' spans within its scope. If a run crosses resources with different budgets, each budget is
	// compared with the spans that have it.
	Overrides []OverrideConfig `mapstructure:"overrides"`
	// Mappings maps a framework's own attribute to the attribute of the GenAI conventions that it is read as, as in
	// `{acme.model: gen_ai.request.model}`. Any attribute of the conventions that the processor reads is a valid target, and any
	// other is refused. The main ones are:
	//
	//   - Role: `gen_ai.operation.name`, with a value such as `invoke_agent`, `chat`, `embeddings` or `execute_tool`.
	//   - Usage: `gen_ai.usage.input_tokens`, `.output_tokens`, `.cache_read.input_tokens`, `.cache_write.input_tokens`,
	//     `.reasoning.output_tokens` and `.total_tokens`.
	//   - Prices: `gen_ai.request.model`, `gen_ai.response.model` and `gen_ai.provider.name`.
	//   - Names: `gen_ai.agent.name` and `gen_ai.tool.name`.
	//   - Call ids: `gen_ai.output.messages` and `gen_ai.tool.call.id`, which on a model call lists the requested ids as an
	//     array or separated by commas.
	//   - Duplicates, issuers and runs: `gen_ai.response.id`, `gen_ai.response.finish_reasons` and `gen_ai.conversation.id`.
	//
	// If a span has the target itself, that is read, and otherwise the first source in alphabetical order. An empty value, or a
	// token count of 0 in the target, counts as missing.
	//
	// Mappings apply to span attributes and to usage in span events, for every tenant, and not to resources or log records. They
	// never change a span, so custom rules see your keys and `repair: [usage]` keeps them. To rewrite the attributes for your
	// backend, use contrib's `gen_ai_normalizer`, whose user-defined sources have the same form.
	Mappings map[string]string `mapstructure:"mappings"`
	// ValueMappings replaces values of a target attribute when it is read, as in `{gen_ai.operation.name: {llm: chat}}`, with or
	// without an entry in `mappings`. The match is exact, and each element of an array is matched separately. Numbers and
	// booleans are matched as strings, so quote them. An operation that the conventions lack is refused.
	ValueMappings map[string]map[string]string `mapstructure:"value_mappings"`
	// ClockTolerance is how far a span may start before or end after another of the same resource without a finding. In
	// JavaScript, healthy spans overshoot by up to 1ms.
	ClockTolerance time.Duration `mapstructure:"clock_tolerance"`
	// CrossProcessClockTolerance is the same tolerance for spans of different resources, whose clocks differ more. Beyond it, a
	// violation is only suspected if the span is short enough for a clock offset to explain it.
	CrossProcessClockTolerance time.Duration `mapstructure:"cross_process_clock_tolerance"`
	// Prices converts counted tokens to cost. Prices are read at start and at a configuration reload. None are bundled or
	// fetched, because a stale price gives a wrong result. See docs/cost.md.
	Prices price.Config `mapstructure:"prices"`
}

// RuleConfig overrides one rule's settings. Empty fields are inherited.
type RuleConfig struct {
	// Level is `off`, `info`, `warning` or `violation`.
	Level string `mapstructure:"level"`
	// Action replaces the top-level `action`, and applies to the rule's findings at any level.
	Action string `mapstructure:"action"`
	// Scope replaces the top-level `scope`.
	Scope string `mapstructure:"scope"`
}

// Exemption suppresses the findings that match all of its non-empty fields.
type Exemption struct {
	// Rule is a rule's id.
	Rule string `mapstructure:"rule"`
	// Service is the resource's `service.name`.
	Service string `mapstructure:"service"`
	// Tool is a tool's name.
	Tool string `mapstructure:"tool"`
}

var profiles = []string{"default", "strict"}

// DefaultConfig returns a configuration that annotates spans and removes none.
func DefaultConfig() Config {
	return Config{
		Profile:                    profiles[0],
		Action:                     rule.Annotate.String(),
		Scope:                      rule.SubtreeScope.String(),
		ClockTolerance:             2 * time.Millisecond,
		CrossProcessClockTolerance: 100 * time.Millisecond,
	}
}

// Load calls [Config.Resolve] and then loads the prices, which may be in a file.
func (c *Config) Load(rules *rule.Set) (*Settings, error) {
	settings, err := c.Resolve(rules)
	if err != nil {
		return nil, err
	}
	settings.Prices, err = c.Prices.Load()
	if err != nil {
		return nil, err
	}
	return settings, nil
}

// Resolve applies c to rules and to its own custom rules. The error names every invalid
// setting. It does not parse the custom rules' conditions.
func (c *Config) Resolve(rules *rule.Set) (*Settings, error) {
	var problems setting.Problems
	problems.CheckNotNegative("clock_tolerance", c.ClockTolerance)
	problems.CheckNotNegative("cross_process_clock_tolerance", c.CrossProcessClockTolerance)
	s := &Settings{
		Rules:      c.addCustomRules(rules, &problems),
		Mappings:   c.resolveMappings(&problems),
		Tolerances: tree.Tolerances{SameResource: int64(c.ClockTolerance), CrossProcess: int64(c.CrossProcessClockTolerance)},
		repairs:    record.RepairLink | record.RepairReparent | record.RepairUsage,
		byOverride: map[uint32]Override{},
	}
	basePolicy := c.resolvePolicy(s.Rules, &problems)
	baseBudget := c.Budget.resolve(rule.Budget{}, "budget", c.Prices.IsSet(), &problems)
	s.budget = getIfEnabled(baseBudget, rule.RunOverBudget, basePolicy)
	baseRepeatLimit := c.Budget.resolveRepeatLimit(defaultRepeatLimit, "budget", &problems)
	s.repeatLimit = getIfEnabled(baseRepeatLimit, rule.ToolCallLoop, basePolicy)
	s.MinRepeatLimit = s.repeatLimit
	s.HasBudgets = s.budget != rule.Budget{}

	policies := map[uint32]rule.Policy{}
	for i := range c.Overrides {
		config, key := &c.Overrides[i], OverrideKey(i)
		override := config.resolveMatch(key+"match", s.Overrides, &problems)
		policy := c.resolveOverridePolicy(config, key, s.Rules, &problems)
		budget := config.Budget.resolve(baseBudget, key+"budget", c.Prices.IsSet(), &problems)
		override.budget = getIfEnabled(budget, rule.RunOverBudget, policy)
		override.repeatLimit = getIfEnabled(config.Budget.resolveRepeatLimit(baseRepeatLimit, key+"budget", &problems), rule.ToolCallLoop, policy)
		if override.repeatLimit > 0 && (s.MinRepeatLimit == 0 || override.repeatLimit < s.MinRepeatLimit) {
			s.MinRepeatLimit = override.repeatLimit
		}
		if config.Repair != nil {
			override.repairs = new(ParseRepairs(key+"repair", *config.Repair, &problems))
		}
		policies[override.ID] = policy
		s.Overrides = append(s.Overrides, override)
		s.byOverride[override.ID] = override
		s.HasBudgets = s.HasBudgets || override.budget != rule.Budget{}
	}
	c.Prices.Check(&problems)
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	s.Policies = rule.NewPolicies(basePolicy, policies)
	return s, nil
}

// resolvePolicy applies the profile, the per-rule settings and the exemptions.
func (c *Config) resolvePolicy(rules *rule.Set, problems *setting.Problems) (policy rule.Policy) {
	strict := problems.CheckOneOf("profile", c.Profile, profiles) == 1
	action := rule.Action(problems.CheckOneOf("action", c.Action, rule.ActionNames))
	scope := rule.Scope(problems.CheckOneOf("scope", c.Scope, rule.ScopeNames))
	for _, r := range rules.All() {
		s := rule.Setting{Rule: r, Level: r.Default, Action: action, Scope: scope}
		if strict {
			s.Level = r.Strict
		}
		policy = append(policy, s)
	}
	applyRules(c.Rules, policy, "rules", rules, problems)
	for i, e := range c.Exempt {
		e.addTo(policy, rules.IDs(), fmt.Sprintf("exempt::%d", i), problems)
	}
	return policy
}

// resolveOverridePolicy resolves c with the profile, action and scope of o, and then applies o.Rules.
func (c *Config) resolveOverridePolicy(o *OverrideConfig, key string, rules *rule.Set, problems *setting.Problems) rule.Policy {
	merged := *c
	replace := func(name string, inherited *string, value string, allowed []string) {
		if value != "" {
			*inherited = allowed[problems.CheckOneOf(key+name, value, allowed)]
		}
	}
	replace("profile", &merged.Profile, o.Profile, profiles)
	replace("action", &merged.Action, o.Action, rule.ActionNames)
	replace("scope", &merged.Scope, o.Scope, rule.ScopeNames)
	// The problems of the top-level settings are already reported.
	policy := merged.resolvePolicy(rules, new(setting.Problems))
	applyRules(o.Rules, policy, key+"rules", rules, problems)
	return policy
}

// getIfEnabled returns limit, or its zero value if policy turns the rule with ruleID off.
func getIfEnabled[T any](limit T, ruleID string, policy rule.Policy) (effective T) {
	if slices.ContainsFunc(policy, func(s rule.Setting) bool { return s.Rule.ID == ruleID && s.Level != rule.Off }) {
		return limit
	}
	return effective
}

func applyRules(configs map[string]RuleConfig, policy rule.Policy, key string, rules *rule.Set, problems *setting.Problems) {
	for _, id := range slices.Sorted(maps.Keys(configs)) {
		configs[id].applyTo(&policy[problems.CheckOneOf(key, id, rules.IDs())], key+"::"+id, problems)
	}
}

func (c RuleConfig) applyTo(s *rule.Setting, key string, problems *setting.Problems) {
	if c.Level != "" {
		s.Level = rule.Level(problems.CheckOneOf(key+"::level", c.Level, rule.LevelNames))
	}
	if c.Action != "" {
		s.Action = rule.Action(problems.CheckOneOf(key+"::action", c.Action, rule.ActionNames))
		s.OwnAction = true
	}
	if c.Scope != "" {
		s.Scope = rule.Scope(problems.CheckOneOf(key+"::scope", c.Scope, rule.ScopeNames))
	}
}

func (e Exemption) addTo(policy rule.Policy, ids []string, key string, problems *setting.Problems) {
	if e == (Exemption{}) {
		problems.Addf(key, "an empty exemption would suppress every finding; set rule, service or tool")
	}
	if e.Rule != "" {
		i := problems.CheckOneOf(key+"::rule", e.Rule, ids)
		policy = policy[i : i+1]
	}
	for i := range policy {
		policy[i].Exempt = append(policy[i].Exempt, rule.Exemption{Service: e.Service, Tool: e.Tool})
	}
}
