package genaivalidatorprocessor

import (
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/confmap"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/match"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

const (
	holdAll   = "all"
	holdGenAI = "gen_ai"
	holdNone  = "none"

	defaultMemoryLimitMiB = 512
	maxMemoryLimitMiB     = 1 << 20
	maxShards             = 256
)

// Config is the processor's configuration. `make generate` writes docs/configuration.md from the comments of its
// fields and of the structs within it, so those are Markdown and address users.
type Config struct {
	// DecisionWait is how long a trace must go without a new span before it is released: evaluated and forwarded. Any positive
	// value works without changing other settings. Keep it above the SDKs' export interval, 5s by default. It need not cover a
	// whole run, since later spans are evaluated against the trace state. A release can be up to 110ms late, so that traces
	// share a batch.
	DecisionWait time.Duration `mapstructure:"decision_wait"`
	// DecisionWaitAfterRootReceived is the shorter wait, capped at `decision_wait`, for a trace that meets all of these
	// conditions:
	//
	//   - Its root span and every span's parent have arrived.
	//   - Every requested tool call has a tool span, and every tool was requested within the trace.
	//   - No agent reports more tokens than its model calls, which would suggest that a call is still in transit.
	DecisionWaitAfterRootReceived time.Duration `mapstructure:"decision_wait_after_root_received"`
	// MaxTraceAge is how long spans are held if their trace keeps receiving new ones. If unset, it is at least twice
	// `decision_wait`.
	MaxTraceAge time.Duration `mapstructure:"max_trace_age"`
	// RunTimeout is how long the state of an open trace, such as one whose agent is still running, is kept after its last span.
	// If unset, it is at least `late_span_window` and twice `max_trace_age`.
	RunTimeout time.Duration `mapstructure:"run_timeout"`
	// LateSpanWindow is how long the state of any other trace is kept after its release, to evaluate late spans. `0s` keeps
	// none.
	LateSpanWindow time.Duration `mapstructure:"late_span_window"`
	// MemoryLimitMiB limits the memory of held spans, trace state and the correlation index together, from 1 to 1,048,576. If
	// unset, it is at most a quarter of `GOMEMLIMIT`. For sizing, see docs/operations.md.
	MemoryLimitMiB int `mapstructure:"memory_limit_mib"`
	// NumShards is how many traces are evaluated concurrently, from 1 to 256, and at most three per MiB of `memory_limit_mib`.
	// `0` means one per core, and at most one per 4 MiB. Results don't depend on it.
	NumShards int `mapstructure:"num_shards"`
	// RetryOnFailure sets the backoff after the next consumer returns an error, with the keys of an exporter. If one of two
	// exporters in a pipeline is down, each retry sends the other a duplicate, so the default intervals grow quickly. For the
	// retry policy, see docs/operations.md.
	//
	//   - `enabled: false` treats every error as permanent.
	//   - The interval starts at `initial_interval` and grows by `multiplier`, which is at least 1, up to `max_interval`. It
	//     varies by the fraction `randomization_factor`. Once a batch from a tenant's queue is accepted, the rest are retried at
	//     once.
	//   - `max_elapsed_time` limits the retries of spans that keep failing while others succeed. It is at least
	//     `max_interval`, or `0s` for no limit. While the backend accepts nothing, spans are retried without a time limit.
	RetryOnFailure configretry.BackOffConfig `mapstructure:"retry_on_failure"`
	// ShutdownTimeout limits the time to send held spans and log records at shutdown.
	ShutdownTimeout time.Duration `mapstructure:"shutdown_timeout"`
	// Hold selects the spans that wait for their trace's release: `all`, `gen_ai` or `none`. If it changes at a restart, stored
	// spans are still delivered, and stored metadata is evaluated.
	//
	// `gen_ai` forwards other spans at once and keeps only their position in the trace. It suits a gateway where most traffic is
	// not GenAI.
	//
	//   - A trace arrives downstream in two parts, so a tail sampler after the processor needs a wait that covers both.
	//   - Other spans can't be annotated, quarantined or dropped. `scope: trace` is refused, and so is `scope: subtree` with an
	//     action other than `annotate`. Use `scope: span`.
	//   - Other spans are neither stored nor retried. If the next consumer fails them, the whole request is refused.
	//
	// `none` forwards every request at once and unchanged, and returns the next consumer's response. The processor keeps only
	// span metadata, and reports the same metrics and log records as with `all`.
	//
	//   - Spans are not annotated, stored or retried, so keep the exporter's queue and retries on, or add a `queue_only`
	//     instance as deploy/collector/hold-none.yaml does. `action`, `scope`, `repair` and `queue_only` are refused.
	//   - A request that fails downstream is still evaluated. If it is resent while its trace state is kept, it counts once.
	//   - If memory is full, `metadata_cardinality_limit` is reached or `storage` falls behind, the request is forwarded and
	//     counted in `spans_unjudged`. Its traces are `incomplete`, and get no finding for a missing span.
	//   - `storage` gets metadata and resources in the background, and no prompts. A crash can lose the latest writes, so
	//     after one under traffic, the runs that were in progress get no finding for a missing span either. What their totals
	//     have beyond their calls is `unverified`.
	Hold string `mapstructure:"hold"`
	// QueueOnly turns evaluation off. The processor then forwards spans unchanged within 200ms. It batches and retries them,
	// isolates those that fail, and uses `storage`. Put such an instance directly before an exporter whose errors are hidden:
	// behind `tail_sampling`, which only logs them, or beside a second exporter.
	//
	// It needs `hold: all`, and ignores the settings for waits, rules, prices and correlation. When its memory or disk is full,
	// the caller blocks instead of being refused. Its `spans_*` metrics count the same spans again, under its own `processor`
	// label.
	QueueOnly bool `mapstructure:"queue_only"`

	// Evaluation holds the settings that the processor shares with the command.
	Evaluation policy.Config `mapstructure:",squash"`
	// Repair lists changes to spans that make a backend's own queries correct, as in `[link, usage]`. Replaced values are kept
	// under `gen_ai_validator.original.*`, and the finding stays. A tool's issuer is the span that requested it.
	//
	//   - `link` links each tool to its issuer, also across traces. The link has the attribute `gen_ai_validator.repair`.
	//   - `reparent` moves a tool under its proved issuer in the same trace, so that a query on parent ids finds each model
	//     call's tools. It never moves a tool that outlives its agent.
	//   - `usage` makes `gen_ai.usage.input_tokens` and `gen_ai.usage.output_tokens` sum to the counted tokens over all spans.
	//     It moves the counts of roll-ups and duplicates to other keys, and sets the two keys on counted spans of every dialect.
	//     A dialect's own keys stay, unless their counts were corrected, count only in part, or were strings. Tokens that are
	//     counted only at `run_timeout` are on no span. A later validator reads the original counts, so give it the same `mappings`.
	Repair []string `mapstructure:"repair"`
	// Correlation joins spans across traces. A tool that runs in a queue or a thread pool without the trace context is an orphan
	// in a trace of its own. It is joined to a run if exactly one model call issued its call id and their conversation ids don't
	// conflict. A weak id, such as `call_0`, is joined only within one conversation. A joined orphan is part of that run in run
	// counts and cost, as in examples/attribution-by-call-id.yaml. To rely on parent ids alone and quarantine orphans, see
	// examples/strict-parentage.yaml.
	Correlation CorrelationConfig `mapstructure:"correlation"`
	// Metrics configures the processor's own metrics.
	Metrics MetricsConfig `mapstructure:"metrics"`
	// Records configures the log records that the processor emits in a logs pipeline. See docs/records.md.
	Records RecordsConfig `mapstructure:"records"`

	// Storage names a storage extension, such as `file_storage`, that keeps held spans and trace state through a crash.
	Storage *component.ID `mapstructure:"storage"`
	// MetadataKeys lists the keys of client metadata, such as headers, that identify a tenant. Spans of different tenants are
	// never joined, and their metadata is forwarded. The receiver needs `include_metadata: true`.
	MetadataKeys []string `mapstructure:"metadata_keys"`
	// MetadataCardinalityLimit limits the tenants that have spans in the processor at once, not counting those whose spans can't
	// be exported. `0` means no limit.
	MetadataCardinalityLimit int `mapstructure:"metadata_cardinality_limit"`

	// prevent unkeyed literal initialization
	_ struct{}
}

// CorrelationConfig configures joins across traces.
type CorrelationConfig struct {
	// Enabled keeps an index of recent call ids and model calls, which joins orphans, numbers retries and finds calls that two
	// traces record.
	Enabled bool `mapstructure:"enabled"`
	// Window is how long a span stays in the index. If unset, it is at least four times `decision_wait`.
	Window time.Duration `mapstructure:"window"`
	// Storage names the storage extension through which replicas share trace state and the index. It needs `enabled`. See
	// docs/replicas.md.
	Storage *component.ID `mapstructure:"storage"`

	// prevent unkeyed literal initialization
	_ struct{}
}

var (
	_ confmap.Unmarshaler = (*Config)(nil)
	_ confmap.Validator   = (*Config)(nil)
)

func createDefaultConfig() component.Config {
	// A negative argument only reads the limit that GOMEMLIMIT has set.
	quarterOfGoLimitMiB := debug.SetMemoryLimit(-1) / 4 >> 20
	return &Config{
		DecisionWait:                  30 * time.Second,
		DecisionWaitAfterRootReceived: 10 * time.Second,
		MaxTraceAge:                   5 * time.Minute,
		RunTimeout:                    time.Hour,
		LateSpanWindow:                15 * time.Minute,
		MemoryLimitMiB:                int(max(min(defaultMemoryLimitMiB, quarterOfGoLimitMiB), 1)),
		ShutdownTimeout:               20 * time.Second,
		Hold:                          holdAll,
		Evaluation:                    policy.DefaultConfig(),
		Correlation:                   CorrelationConfig{Enabled: true, Window: 10 * time.Minute},
		Records:                       RecordsConfig{Runs: true, Findings: true},
		MetadataCardinalityLimit:      1000,
		// A span is then sent at most 15 times in ten minutes. If one of two exporters
		// is down, each of these is a duplicate for the other.
		RetryOnFailure: configretry.BackOffConfig{
			Enabled: true, InitialInterval: time.Second, Multiplier: 3, MaxInterval: time.Minute, MaxElapsedTime: time.Hour,
		},
	}
}

// Unmarshal reads the configuration. Waits that are not set are raised to fit a
// long decision_wait.
func (c *Config) Unmarshal(conf *confmap.Conf) error {
	raw := conf.ToStringMap()
	if err := errors.Join(setting.CheckShape(raw, c), restoreOffLevels(conf, raw)); err != nil {
		return err
	}
	if err := conf.Unmarshal(c); err != nil {
		return err
	}
	if !conf.IsSet("max_trace_age") {
		c.MaxTraceAge = max(c.MaxTraceAge, c.DecisionWait, 2*c.DecisionWait)
	}
	if !conf.IsSet("run_timeout") {
		c.RunTimeout = max(c.RunTimeout, c.LateSpanWindow, c.MaxTraceAge, 2*c.MaxTraceAge)
	}
	if !conf.IsSet("correlation::window") {
		c.Correlation.Window = max(c.Correlation.Window, c.DecisionWait, 4*c.DecisionWait)
	}
	return nil
}

// restoreOffLevels undoes what Helm and other readers of YAML 1.1 make of a bare off.
func restoreOffLevels(conf *confmap.Conf, raw map[string]any) error {
	restored := map[string]any{}
	for _, key := range []string{"rules", "custom_rules"} {
		for _, id := range listFalseLevels(raw[key]) {
			restored[key+"::"+id+"::level"] = rule.Off.String()
		}
	}
	// A list can only be replaced whole.
	overrides, _ := raw["overrides"].([]any)
	for _, override := range overrides {
		settings, _ := override.(map[string]any)
		for _, id := range listFalseLevels(settings["rules"]) {
			settings["rules"].(map[string]any)[id].(map[string]any)["level"] = rule.Off.String()
			restored["overrides"] = overrides
		}
	}
	return conf.Merge(confmap.NewFromStringMap(restored))
}

// listFalseLevels returns the ids of the rules whose level is false.
func listFalseLevels(section any) (ids []string) {
	rules, _ := section.(map[string]any)
	for id, settings := range rules {
		if settings, _ := settings.(map[string]any); settings["level"] == false {
			ids = append(ids, id)
		}
	}
	return ids
}

// Validate names every wrong setting, with the values that it allows.
func (c *Config) Validate() error {
	var problems setting.Problems
	problems.CheckPositive("decision_wait", c.DecisionWait)
	problems.CheckNotNegative("decision_wait_after_root_received", c.DecisionWaitAfterRootReceived)
	problems.CheckPositive("max_trace_age", c.MaxTraceAge)
	problems.CheckPositive("run_timeout", c.RunTimeout)
	problems.CheckNotNegative("late_span_window", c.LateSpanWindow)
	problems.CheckPositive("shutdown_timeout", c.ShutdownTimeout)
	problems.CheckOneOf("hold", c.Hold, []string{holdAll, holdGenAI, holdNone})
	if c.QueueOnly && (c.Hold == holdGenAI || c.Hold == holdNone) {
		problems.Addf("hold", "%q is not allowed with queue_only, which holds every span until it is delivered; use %q", c.Hold, holdAll)
	}
	if c.MemoryLimitMiB < 1 || c.MemoryLimitMiB > maxMemoryLimitMiB {
		problems.Addf("memory_limit_mib", "%d is not allowed; use 1 to %d", c.MemoryLimitMiB, maxMemoryLimitMiB)
	}
	if c.NumShards < 0 || c.NumShards > maxShards {
		problems.Addf("num_shards", "%d is not allowed; use 1 to %d, or 0 for one per core", c.NumShards, maxShards)
	}
	c.validateRetries(&problems)
	policy.ParseRepairs("repair", c.Repair, &problems)
	match.Check(c.Evaluation.CustomRules, &problems)
	c.validateCorrelation(&problems)
	c.validateTenants(&problems)
	c.Metrics.validate(&problems)
	settings, err := c.Evaluation.Resolve(rule.Builtin())
	c.Records.validate(settings, &problems)
	if c.Hold == holdGenAI && err == nil {
		c.validatePartialHold(settings, &problems)
	}
	if c.Hold == holdNone {
		c.validateNoHold(&problems)
	}
	return errors.Join(append(problems, err)...)
}

func (c *Config) validateCorrelation(problems *setting.Problems) {
	if c.Correlation.Enabled {
		problems.CheckPositive("correlation::window", c.Correlation.Window)
		return
	}
	problems.CheckNotNegative("correlation::window", c.Correlation.Window)
	if c.Correlation.Storage != nil {
		problems.Addf("correlation::storage", "needs correlation::enabled to be true")
	}
}

// validateRetries adds to the checks of configretry, which allows retries without a pause.
func (c *Config) validateRetries(problems *setting.Problems) {
	retry := &c.RetryOnFailure
	problems.CheckPositive("retry_on_failure::initial_interval", retry.InitialInterval)
	problems.CheckPositive("retry_on_failure::max_interval", retry.MaxInterval)
	if retry.Multiplier < 1 {
		problems.Addf("retry_on_failure::multiplier", "%v is not allowed; use 1 or more", retry.Multiplier)
	}
}

func (c *Config) validateTenants(problems *setting.Problems) {
	if c.MetadataCardinalityLimit < 0 {
		problems.Addf("metadata_cardinality_limit", "%d is not allowed; use a positive number, or 0 for no limit", c.MetadataCardinalityLimit)
	}
	for i, key := range c.MetadataKeys {
		if key == "" || slices.ContainsFunc(c.MetadataKeys[:i], func(earlier string) bool { return strings.EqualFold(earlier, key) }) {
			problems.Addf("metadata_keys", "%q is not allowed; list each non-empty key once, in any case", key)
		}
	}
}

// validateNoHold refuses the settings that would change or redirect spans which hold: none has already forwarded.
func (c *Config) validateNoHold(problems *setting.Problems) {
	refuse := func(key string, value any) {
		problems.Addf(key, "%q has no effect with hold: none, which forwards every span at once and unchanged; remove it, or use hold: all", value)
	}
	defaults := policy.DefaultConfig()
	checkAction := func(prefix, action, scope string) {
		if action != "" && action != defaults.Action {
			refuse(prefix+"action", action)
		}
		if scope != "" && scope != defaults.Scope {
			refuse(prefix+"scope", scope)
		}
	}
	checkRules := func(prefix string, rules map[string]policy.RuleConfig) {
		for _, id := range slices.Sorted(maps.Keys(rules)) {
			checkAction(prefix+"rules::"+id+"::", rules[id].Action, rules[id].Scope)
		}
	}
	checkAction("", c.Evaluation.Action, c.Evaluation.Scope)
	checkRules("", c.Evaluation.Rules)
	if len(c.Repair) > 0 {
		refuse("repair", c.Repair)
	}
	for i, override := range c.Evaluation.Overrides {
		prefix := policy.OverrideKey(i)
		checkAction(prefix, override.Action, override.Scope)
		checkRules(prefix, override.Rules)
		if override.Repair != nil && len(*override.Repair) > 0 {
			refuse(prefix+"repair", *override.Repair)
		}
	}
}

// validatePartialHold refuses the actions that would have to take spans which
// hold: gen_ai has already passed on.
func (c *Config) validatePartialHold(settings *policy.Settings, problems *setting.Problems) {
	refuse := func(key string, s *rule.Setting) {
		problems.Addf(key, "%q needs spans that hold: gen_ai passes on at once; use scope: span, or hold: all", s.Scope)
	}
	scopeKey := func(prefix string, rules map[string]policy.RuleConfig, s *rule.Setting) string {
		if rules[s.Rule.ID].Scope != "" {
			return fmt.Sprintf("%srules::%s::scope", prefix, s.Rule.ID)
		}
		return prefix + "scope"
	}
	if s := findMultiSpanAction(settings.Policies.For(0)); s != nil {
		refuse(scopeKey("", c.Evaluation.Rules, s), s)
		return
	}
	for i, override := range settings.Overrides {
		if s := findMultiSpanAction(settings.Policies.For(override.ID)); s != nil {
			rules := c.Evaluation.Overrides[i].Rules
			if c.Evaluation.Rules[s.Rule.ID].Scope != "" {
				// Only the override's setting for the rule comes before this one.
				rules = c.Evaluation.Rules
			}
			refuse(scopeKey(policy.OverrideKey(i), rules, s), s)
		}
	}
}

// findMultiSpanAction returns the first setting whose action applies to more than the subject span, or nil.
func findMultiSpanAction(policy rule.Policy) *rule.Setting {
	for i, s := range policy {
		acts := s.Action != rule.Annotate && (s.Level == rule.Violation || (s.OwnAction && s.Level != rule.Off))
		if s.Scope == rule.TraceScope || (acts && s.Scope == rule.SubtreeScope) {
			return &policy[i]
		}
	}
	return nil
}
