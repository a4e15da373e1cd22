package action

import (
	"encoding/hex"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// IsQuarantined reports whether a resource has the mark of [Quarantine].
func IsQuarantined(resource pcommon.Resource) bool {
	mark, marked := resource.Attributes().Get(QuarantinedKey)
	return marked && mark.Bool()
}

// Unquarantine removes that mark, and no other annotation.
func Unquarantine(resource pcommon.Resource) { resource.Attributes().Remove(QuarantinedKey) }

// CarriedRules returns the ids of the rules that [Annotate] has listed on a span, of every level.
func CarriedRules(span ptrace.Span) (ids []string) {
	if rules, ok := span.Attributes().Get(RulesKey); ok && rules.Type() == pcommon.ValueTypeSlice {
		for _, id := range rules.Slice().All() {
			ids = append(ids, id.Str())
		}
	}
	return ids
}

// Carried is a finding as [Annotate] has written it on a span. The span may be
// from anywhere, so its texts are input like any other.
type Carried struct {
	rule.Finding
	Message, Fix string
	Issuer       pcommon.SpanID
	IssuerTrace  pcommon.TraceID
}

// CarriedFindings reads a span's finding events. findRule returns the rule with an
// id, or nil to have its findings left out.
func CarriedFindings(span ptrace.Span, findRule func(id string) *rule.Rule) (findings []Carried) {
	for _, event := range span.Events().All() {
		if event.Name() != FindingEvent {
			continue
		}
		attributes := event.Attributes()
		level := slices.Index(rule.LevelNames, getValue(attributes, LevelKey).Str())
		r := findRule(getValue(attributes, RuleKey).Str())
		if r == nil || level < int(rule.Info) {
			continue
		}
		f := Carried{
			Message: getValue(attributes, MessageKey).Str(), Fix: getValue(attributes, FixKey).Str(),
			Rule:      r,
			Level:     rule.Level(level),
			Suspected: getValue(attributes, SuspectedKey).Bool(),
			Span:      span.SpanID(),
		}
		readID(f.Span[:], attributes, OffenderKey)
		readID(f.Related[:], attributes, genai.KeyPrefix+r.RelatedKey)
		readID(f.RelatedTrace[:], attributes, relatedTraceKey(r))
		readID(f.Issuer[:], span.Attributes(), IssuerSpanKey)
		readID(f.IssuerTrace[:], span.Attributes(), IssuerTraceKey)
		for _, key := range r.NumberKeys {
			f.SetNumber(key, getValue(attributes, genai.KeyPrefix+key).Int())
		}
		findings = append(findings, f)
	}
	return findings
}

func relatedTraceKey(r *rule.Rule) string {
	return genai.KeyPrefix + strings.Replace(r.RelatedKey, "span_id", "trace_id", 1)
}

func getValue(attributes pcommon.Map, key string) pcommon.Value {
	if value, ok := attributes.Get(key); ok {
		return value
	}
	return pcommon.NewValueEmpty()
}

// readID leaves id as it is unless the attribute holds one.
func readID(id []byte, attributes pcommon.Map, key string) {
	if decoded, err := hex.DecodeString(getValue(attributes, key).Str()); err == nil && len(decoded) == len(id) {
		copy(id, decoded)
	}
}
