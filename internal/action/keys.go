// Package action writes decisions on spans: annotations, repairs and the mark
// of quarantine. It also removes such marks from what comes in.
package action

import "github.com/genaivalidator/genaivalidatorprocessor/internal/genai"

// The keys on spans.
const (
	RulesKey             = genai.KeyPrefix + "rules"
	LevelKey             = genai.KeyPrefix + "level"
	VerdictKey           = genai.KeyPrefix + "verdict"
	ReleaseKey           = genai.KeyPrefix + "release"
	UsagePrefix          = genai.KeyPrefix + "usage."
	UsageRoleKey         = UsagePrefix + "role"
	UsageModelKey        = UsagePrefix + "model"
	UsageCostKey         = UsagePrefix + "cost"
	UsageUnpricedKey     = UsagePrefix + "unpriced_tokens"
	UsagePriceSourceKey  = UsagePrefix + "price_source"
	UsageCacheSavingsKey = UsagePrefix + "cache_savings"
	DeferredInputKey     = UsagePrefix + "deferred_input_tokens"
	DeferredOutputKey    = UsagePrefix + "deferred_output_tokens"
	CountedForKey        = UsagePrefix + "counted_for_span_id"
	IssuerSpanKey        = genai.KeyPrefix + "issuer.span_id"
	IssuerTraceKey       = genai.KeyPrefix + "issuer.trace_id"
	IssuerTokensKey      = genai.KeyPrefix + "issuer.output_tokens"
	AttemptKey           = genai.KeyPrefix + "attempt"
	RunModelCallsKey     = genai.KeyPrefix + "run.model_calls"
	RunToolCallsKey      = genai.KeyPrefix + "run.tool_calls"
	RunInputKey          = genai.KeyPrefix + "run.input_tokens"
	RunOutputKey         = genai.KeyPrefix + "run.output_tokens"
	RunCostKey           = genai.KeyPrefix + "run.cost"
	RunUnpricedKey       = genai.KeyPrefix + "run.unpriced_tokens"
	RunOwnInputKey       = genai.KeyPrefix + "run.own_input_tokens"
	RunOwnOutputKey      = genai.KeyPrefix + "run.own_output_tokens"
	RunOwnCostKey        = genai.KeyPrefix + "run.own_cost"
	EffectiveDurationKey = genai.KeyPrefix + "run.effective_duration_ns"
	OriginalParentKey    = genai.OriginalPrefix + "parent_span_id"
)

// The finding event and its keys.
const (
	FindingEvent = genai.KeyPrefix + "finding"
	RuleKey      = genai.KeyPrefix + "rule"
	MessageKey   = genai.KeyPrefix + "message"
	FixKey       = genai.KeyPrefix + "fix"
	SuspectedKey = genai.KeyPrefix + "suspected"
	OffenderKey  = genai.KeyPrefix + "span_id"
)

// QuarantinedKey marks the resource of quarantined spans.
const QuarantinedKey = genai.KeyPrefix + "quarantined"

var countedKeys = genai.NewCountKeys(UsagePrefix)

// originalInputKey is 0 on a span that had no usage key before its repair.
var originalInputKey = genai.OriginalPrefix + genai.RepairedKeys[genai.Input]
