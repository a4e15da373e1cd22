package genaivalidatorprocessor

import (
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/confmaptest"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
)

func load(conf *confmap.Conf) (*Config, error) {
	config := NewFactory().CreateDefaultConfig().(*Config)
	if err := conf.Unmarshal(config); err != nil {
		return nil, err
	}
	return config, confmap.Validate(config)
}

func loadYAML(t *testing.T, yaml string) (*Config, error) {
	retrieved, err := confmap.NewRetrievedFromYAML([]byte("{" + yaml + "}"))
	require.NoError(t, err)
	conf, err := retrieved.AsConf()
	require.NoError(t, err)
	return load(conf)
}

func TestLoadConfig(t *testing.T) {
	redis, file := component.MustNewID("redis_storage"), component.MustNewIDWithName("file_storage", "spans")
	for id, want := range map[string]*Config{
		"gen_ai_validator": {
			DecisionWait: 30 * time.Second, DecisionWaitAfterRootReceived: 10 * time.Second, MaxTraceAge: 5 * time.Minute,
			RunTimeout: time.Hour, LateSpanWindow: 15 * time.Minute, MemoryLimitMiB: 512, ShutdownTimeout: 20 * time.Second, Hold: "all",
			RetryOnFailure: configretry.BackOffConfig{
				Enabled: true, InitialInterval: time.Second, Multiplier: 3, MaxInterval: time.Minute, MaxElapsedTime: time.Hour,
			},
			Evaluation: policy.Config{
				Profile: "default", Action: "annotate", Scope: "subtree",
				ClockTolerance: 2 * time.Millisecond, CrossProcessClockTolerance: 100 * time.Millisecond,
			},
			Correlation: CorrelationConfig{Enabled: true, Window: 10 * time.Minute}, MetadataCardinalityLimit: 1000,
			Records: RecordsConfig{Runs: true, Findings: true},
		},
		"gen_ai_validator/all": {
			DecisionWait: time.Minute, DecisionWaitAfterRootReceived: 5 * time.Second, MaxTraceAge: 3 * time.Minute,
			MemoryLimitMiB: 64, ShutdownTimeout: 5 * time.Second, Hold: "gen_ai", RunTimeout: 2 * time.Hour, NumShards: 4,
			RetryOnFailure: configretry.BackOffConfig{
				Enabled: true, InitialInterval: 2 * time.Second, Multiplier: 2, MaxInterval: 30 * time.Second, RandomizationFactor: 0.5,
			},
			Evaluation: policy.Config{
				Profile: "strict", Action: "quarantine", Scope: "span", CrossProcessClockTolerance: time.Second,
				Rules: map[string]policy.RuleConfig{
					"usage_missing": {Level: "off"},
					"orphaned_tool": {Level: "violation", Action: "drop", Scope: "span"},
				},
				Exempt: []policy.Exemption{{Rule: "tool_outlives_agent", Service: "billing", Tool: "audit_log"}},
			},
			Repair:      []string{"link", "usage"},
			Correlation: CorrelationConfig{Enabled: true, Window: 2 * time.Minute, Storage: &redis},
			Storage:     &file, MetadataKeys: []string{"x-tenant"}, MetadataCardinalityLimit: 10,
			Records: RecordsConfig{Runs: true, Attributes: []string{"user.id"}},
		},
	} {
		all, err := confmaptest.LoadConf("testdata/config.yaml")
		require.NoError(t, err)
		conf, err := all.Sub(id)
		require.NoError(t, err)
		got, err := load(conf)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestWrongSettingsNameTheKeyAndWhatIsAllowed(t *testing.T) {
	for yaml, want := range map[string]string{
		"decide_after: 1s":                        "decide_after: unknown key; use one of action, budget, clock_tolerance,",
		"correlation: {windw: 1s}":                "correlation::windw: unknown key; use one of enabled, storage, window",
		"rules: {orphaned_tool: {lvl: off}}":      "rules::orphaned_tool::lvl: unknown key; use one of action, level, scope",
		"exempt: [{tools: x}]":                    "exempt::0::tools: unknown key; use one of rule, service, tool",
		"rules: {orphan: {level: off}}":           `rules: "orphan" is not allowed; use one of tool_outlives_agent,`,
		"rules: {orphaned_tool: {level: high}}":   `rules::orphaned_tool::level: "high" is not allowed; use one of off, info, warning, violation`,
		"rules: {orphaned_tool: off}":             "rules::orphaned_tool: off is not allowed; use a map with the keys action, level, scope",
		"exempt: [{rule: orphan}]":                `exempt::0::rule: "orphan" is not allowed`,
		"exempt: [{}]":                            "exempt::0: an empty exemption would suppress every finding",
		"action: delete":                          `action: "delete" is not allowed; use one of annotate, quarantine, drop`,
		"scope: all":                              "use one of span, subtree, trace",
		"prices: {models: {m: {input: -1}}}":      "prices::models::m::input: -1 is not allowed",
		"prices: {models: {m: }}":                 "prices::models::m: has no price",
		"prices: {model: {}}":                     "prices::model: unknown key; use one of file, models, reported_cost",
		"records: {attributes: [input.value]}":    `records::attributes: "input.value" can hold a prompt`,
		"records: {attributes: [log.record.uid]}": `records::attributes: "log.record.uid" is a key that the processor writes itself`,
		"records: {attributes: [a, a]}":           `records::attributes: "a" is not allowed; list each non-empty key once`,
		"metrics: {dimensions: [model]}":          `metrics::dimensions: "model" is a label of the metrics already`,
		"metrics: {dimensions: [a.b, a_b]}":       `"a.b" and "a_b" are the same label`,
		"metrics: {dimensions: ['']}":             `"" can't be a label`,
		"profile: lax":                            "use one of default, strict",
		"hold: some":                              "use one of all, gen_ai, none",
		"repair: [links]":                         `repair: "links" is not allowed; use one of link, reparent, usage`,
		"decision_wait: -1s":                      "decision_wait: -1s is not allowed; use a positive duration",
		"memory_limit_mib: 1.5":                   "memory_limit_mib: 1.5 is not allowed; use an integer",
		"decision_wait: 30":                       "decision_wait: 30 has no unit",
		"max_trace_age: 0s":                       "max_trace_age: 0s is not allowed",
		"late_span_window: -1s":                   "late_span_window: -1s is not allowed",
		"clock_tolerance: -1ms":                   "clock_tolerance: -1ms is not allowed",
		"correlation: {window: 0s}":               "correlation::window: 0s is not allowed",
		"memory_limit_mib: 0":                     "memory_limit_mib: 0 is not allowed; use 1 to",
		"metadata_keys: [a, A]":                   `metadata_keys: "A" is not allowed`,
		"metadata_cardinality_limit: -1":          "metadata_cardinality_limit: -1 is not allowed",
		"hold: gen_ai, action: drop":              `scope: "subtree" needs spans that hold: gen_ai passes on at once; use scope: span`,

		"hold: gen_ai, rules: {orphaned_tool: {scope: trace}}": `rules::orphaned_tool::scope: "trace" needs spans`,
		"run_timeout: 0s": "run_timeout: 0s is not allowed",
		"num_shards: -1":  "num_shards: -1 is not allowed; use 1 to 256",
		"retry_on_failure: {initial_interval: 0s}":      "retry_on_failure::initial_interval: 0s is not allowed",
		"retry_on_failure: {multiplier: 0.5}":           "retry_on_failure::multiplier: 0.5 is not allowed",
		"retry_on_failure: {max_elapsed_time: 1s}":      "'max_elapsed_time' must not be less than 'max_interval'",
		"correlation: {enabled: false, storage: redis}": "correlation::storage: needs correlation::enabled",
	} {
		_, err := loadYAML(t, yaml)
		assert.ErrorContains(t, err, want, yaml)
	}
}

func TestHoldNoneRefusesSettingsThatNeedHeldSpans(t *testing.T) {
	const customRule = "custom_rules: {own: {role: tool, condition: 'true', message: m}}, "
	for yaml, expected := range map[string]string{
		"action: drop":     `action: "drop" has no effect with hold: none`,
		"scope: trace":     `scope: "trace" has no effect with hold: none`,
		"repair: [usage]":  `repair: ["usage"] has no effect with hold: none`,
		"queue_only: true": `hold: "none" is not allowed with queue_only`,

		"rules: {orphaned_tool: {action: quarantine}}":                         `rules::orphaned_tool::action: "quarantine" has no effect`,
		customRule + "rules: {own: {action: drop}}":                            `rules::own::action: "drop" has no effect`,
		"overrides: [{match: {a: b}, action: drop}]":                           `overrides::0::action: "drop" has no effect`,
		"overrides: [{match: {a: b}, repair: [link]}]":                         `overrides::0::repair: ["link"] has no effect`,
		"overrides: [{match: {a: b}, rules: {orphaned_tool: {action: drop}}}]": `overrides::0::rules::orphaned_tool::action: "drop" has no effect`,
	} {
		_, err := loadYAML(t, "hold: none, "+yaml)
		require.ErrorContains(t, err, expected, yaml)
	}
	_, err := loadYAML(t, "hold: none, action: annotate, profile: strict, "+customRule+"overrides: [{match: {a: b}, repair: []}]")
	assert.NoError(t, err)
}

func TestOffSurvivesYAML11(t *testing.T) {
	config, err := loadYAML(t, "rules: {usage_missing: {level: false, scope: span}}")
	require.NoError(t, err)
	assert.Equal(t, policy.RuleConfig{Level: "off", Scope: "span"}, config.Evaluation.Rules["usage_missing"])
}

func TestDecisionWaitAloneIsValid(t *testing.T) {
	for _, wait := range []string{"1ns", "1s", "5m", "24h", "2000000h"} {
		config, err := loadYAML(t, "decision_wait: "+wait)
		require.NoError(t, err)
		options := config.options(nil, nil)
		assert.LessOrEqual(t, options.ShortWait, options.Wait)
		assert.GreaterOrEqual(t, options.MaxAge, options.Wait)
		assert.GreaterOrEqual(t, options.CorrelationWindow, options.Wait)
	}
}

func TestMemoryLimitFollowsTheGoLimitUnlessSet(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(400 << 20))
	for yaml, want := range map[string]int{"": 100, "memory_limit_mib: 300": 300} {
		config, err := loadYAML(t, yaml)
		require.NoError(t, err)
		assert.Equal(t, want, config.MemoryLimitMiB)
	}
}
