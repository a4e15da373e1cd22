package genaivalidatorprocessor

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
)

func TestWrongCustomRules(t *testing.T) {
	condition := func(text string) string {
		return "custom_rules: {x: {role: tool, message: m, condition: '" + text + "'}}"
	}
	const rest = "role: tool, message: m, condition: 'true'"
	for yaml, want := range map[string]string{
		condition(`span.name == `):                        "custom_rules::x::condition: 1:",
		condition(`span.name == "a" and Nope(span.name)`): "custom_rules::x::condition: 1:22",
		condition(`attributes["a"] == nil`):               "custom_rules::x::condition: 1:1",
		condition(``):                                     "custom_rules::x::condition: is missing",
		condition(`set(span.name, "a")`):                  "custom_rules::x::condition: ",
		condition(`append(span.attributes["a"], 1) == 1`): "custom_rules::x::condition: ",
		condition(`span.end_time < Now()`):                `"Now"`,
		condition(`otelcol.client.addr == "a"`):           "otelcol",

		"custom_rules: {orphaned_tool: {" + rest + "}}":                         "custom_rules::orphaned_tool: the id is used",
		"custom_rules: {'a b': {" + rest + "}}":                                 "custom_rules::a b: the id is not allowed",
		"custom_rules: {x: {" + rest + ", only_agent: [a], unless_agent: [b]}}": "custom_rules::x: only_agent and unless_agent",
		"custom_rules: {x: {" + rest + ", lvl: info}}":                          "custom_rules::x::lvl: unknown key",
		"custom_rules: {x: {role: llm, message: m, condition: 'true'}}":         `custom_rules::x::role: "llm" is not allowed; use one of agent, model, tool, step`,
		"custom_rules: {x: {role: tool, condition: 'true'}}":                    "custom_rules::x::message: is missing",

		"budget: {tokens: -1}":             "budget::tokens: -1 is not allowed",
		"budget: {cost: -1}":               "budget::cost: -1 is not allowed",
		"budget: {repeated_tool_calls: 1}": "budget::repeated_tool_calls: 1 is not allowed; use 2 or more",
		"budget: {cost: 5}":                "budget::cost: needs prices",

		"overrides: [{match: {a: b}, budget: {cost: 5}}]":        "overrides::0::budget::cost: needs prices",
		"overrides: [{profile: strict}]":                         "overrides::0::match: is missing",
		"overrides: [{match: {service.version: 1.10}}]":          "overrides::0::match::service.version: 1.1 is not allowed",
		"overrides: [{match: {a: b}}, {match: {a: b, c: d}}]":    "overrides::1::match: can never apply",
		"overrides: [{match: {a: b}, action: delete}]":           `overrides::0::action: "delete" is not allowed`,
		"overrides: [{match: {a: b}, repair: [all]}]":            `overrides::0::repair: "all" is not allowed`,
		"overrides: [{match: {a: b}, rules: {x: {level: off}}}]": `overrides::0::rules: "x" is not allowed`,
		"overrides: [{match: {a: b}, hold: all}]":                "overrides::0::hold: unknown key",

		"hold: gen_ai, overrides: [{match: {a: b}, action: drop}]":                           `overrides::0::scope: "subtree" needs spans`,
		"hold: gen_ai, overrides: [{match: {a: b}, rules: {orphaned_tool: {scope: trace}}}]": `overrides::0::rules::orphaned_tool::scope: "trace" needs`,
		"hold: gen_ai, rules: {x: {action: drop}}, custom_rules: {x: {" + rest + "}}":        `scope: "subtree" needs spans`,
	} {
		_, err := loadYAML(t, yaml)
		assert.ErrorContains(t, err, want, yaml)
	}
}

func TestOffSurvivesYAML11InCustomRules(t *testing.T) {
	config, err := loadYAML(t, `custom_rules: {x: {role: tool, message: m, condition: 'true', level: false}},
		overrides: [{match: {a.b: 1}, rules: {usage_missing: {level: false}}}]`)
	require.NoError(t, err)
	assert.Equal(t, "off", config.Evaluation.CustomRules["x"].Level)
	assert.Equal(t, "off", config.Evaluation.Overrides[0].Rules["usage_missing"].Level)
}

func TestCustomRulesInTheManualAreValid(t *testing.T) {
	page, err := os.ReadFile("docs/custom-rules.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		retrieved, err := confmap.NewRetrievedFromYAML(block[1])
		require.NoError(t, err)
		all, err := retrieved.AsConf()
		require.NoError(t, err)
		conf, err := all.Sub("processors::gen_ai_validator")
		require.NoError(t, err)
		_, err = load(conf)
		assert.NoError(t, err, "%s", block[1])
	}
}
