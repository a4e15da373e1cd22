// Package match adds the span metadata that depends on the configuration: mapped attributes, the override that
// a span's resource matches, and the custom rules whose conditions are true for it. All need pdata, so the
// processor and the command compute them while they read spans.
package match

import (
	"fmt"
	"iter"
	"slices"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlspan"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// Matcher has the parsed conditions. It is safe for concurrent use.
type Matcher struct {
	// overrides has the overrides in configuration order, followed by one that matches any resource.
	overrides []overrideRules
	mappings  *genai.Mappings
}

// overrideRules is an override with the custom rules that are enabled under it.
type overrideRules struct {
	policy.Override
	rules []customRule
	// skipsContent is set if tool_call_loop is off.
	skipsContent bool
}

type customRule struct {
	*rule.Rule
	condition condition
}

// New returns nil if the settings have no overrides, custom rules or mappings, and tool_call_loop is on.
func New(settings *policy.Settings) (*Matcher, error) {
	var rules []customRule
	for _, r := range settings.Policies.EnabledRules() {
		if r.Custom == nil {
			continue
		}
		parsed, err := parseCondition(r.Custom.Condition)
		if err != nil {
			return nil, fmt.Errorf("custom_rules::%s::condition: %w", r.ID, err)
		}
		rules = append(rules, customRule{r, parsed})
	}
	if len(rules)+len(settings.Overrides) == 0 && settings.Mappings == nil && settings.MinRepeatLimit > 0 {
		return nil, nil
	}
	m := &Matcher{mappings: settings.Mappings}
	for _, override := range append(slices.Clone(settings.Overrides), policy.Override{}) {
		policy := settings.Policies.For(override.ID)
		enabled := slices.DeleteFunc(slices.Clone(rules), func(r customRule) bool { return policy.Of(r.Rule).Level == rule.Off })
		m.overrides = append(m.overrides, overrideRules{override, enabled, settings.RepeatLimitOf(override.ID) == 0})
	}
	return m, nil
}

func (o *overrideRules) matches(attributes pcommon.Map) bool {
	for key, expected := range o.Match {
		if value, found := attributes.Get(key); !found || value.AsString() != expected {
			return false
		}
	}
	return true
}

// Reader is a [genai.Reader] that also sets Override and Matched. It is not safe for concurrent use.
type Reader struct {
	// Matcher may be nil.
	Matcher        *Matcher
	MetadataReader genai.Reader
	// Failures has one entry for each rule whose condition has failed. The caller clears it.
	Failures []Failure

	resource ptrace.ResourceSpans
	scope    ptrace.ScopeSpans
	override *overrideRules
}

// Failure counts the spans on which a rule's condition has failed, and identifies the first one.
type Failure struct {
	Rule  *rule.Rule
	Spans int
	Trace pcommon.TraceID
	Span  pcommon.SpanID
}

// All yields each span of resource with its metadata, which is valid until the next iteration.
func (r *Reader) All(resource ptrace.ResourceSpans) iter.Seq2[ptrace.Span, *genai.SpanMetadata] {
	return func(yield func(ptrace.Span, *genai.SpanMetadata) bool) {
		r.SetResource(resource)
		for _, scope := range resource.ScopeSpans().All() {
			r.SetScope(scope)
			for _, span := range scope.Spans().All() {
				if !yield(span, r.Read(span)) {
					return
				}
			}
		}
	}
}

// SetResource sets the resource for subsequent calls of Read.
func (r *Reader) SetResource(resource ptrace.ResourceSpans) {
	r.MetadataReader.SetResource(resource.Resource())
	r.override = nil
	r.MetadataReader.Mappings = nil
	r.MetadataReader.SkipsContent = false
	if r.Matcher == nil {
		return
	}
	r.MetadataReader.Mappings = r.Matcher.mappings
	i := slices.IndexFunc(r.Matcher.overrides, func(o overrideRules) bool { return o.matches(resource.Resource().Attributes()) })
	r.override = &r.Matcher.overrides[i]
	r.MetadataReader.SkipsContent = r.override.skipsContent
	r.resource = resource
}

// SetScope sets the scope for subsequent calls of Read.
func (r *Reader) SetScope(scope ptrace.ScopeSpans) {
	r.MetadataReader.SetScope(scope.Scope())
	r.scope = scope
}

// Read returns a span's metadata, which is valid until the next call.
func (r *Reader) Read(span ptrace.Span) *genai.SpanMetadata {
	metadata := r.MetadataReader.Read(span)
	if r.override != nil {
		r.evaluateConditions(span, metadata)
	}
	return metadata
}

// Reset drops the references to pdata, and clears Failures.
func (r *Reader) Reset() {
	r.MetadataReader.Annotated = false
	r.Failures = nil
	r.resource = ptrace.ResourceSpans{}
	r.scope = ptrace.ScopeSpans{}
}

func (r *Reader) evaluateConditions(span ptrace.Span, metadata *genai.SpanMetadata) {
	metadata.Override = r.override.ID
	var context spanContext
	for _, c := range r.override.rules {
		if c.Custom.Role != metadata.Role {
			continue
		}
		if context == nil {
			context = ottlspan.NewTransformContext(r.resource, r.scope, span)
		}
		if matched, failed := c.condition.eval(context); matched {
			metadata.Matched = append(metadata.Matched, c.Custom.Key)
		} else if failed {
			r.recordFailure(c.Rule, span)
		}
	}
	if context != nil {
		context.Close()
	}
}

func (r *Reader) recordFailure(failed *rule.Rule, span ptrace.Span) {
	i := slices.IndexFunc(r.Failures, func(f Failure) bool { return f.Rule == failed })
	if i < 0 {
		i = len(r.Failures)
		r.Failures = append(r.Failures, Failure{Rule: failed, Trace: span.TraceID(), Span: span.SpanID()})
	}
	r.Failures[i].Spans++
}
