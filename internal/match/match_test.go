package match

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const tr = tracetest.Trace(1)

func newReader(t *testing.T, change func(*policy.Config)) *Reader {
	config := policy.DefaultConfig()
	change(&config)
	settings, err := config.Resolve(rule.Builtin())
	require.NoError(t, err)
	matcher, err := New(settings)
	require.NoError(t, err)
	return &Reader{Matcher: matcher}
}

// readMetadata panics if anything writes to the span.
func readMetadata(r *Reader, span tracetest.Span) (metadata genai.SpanMetadata) {
	request := tracetest.Request(span)
	request.MarkReadOnly()
	for _, current := range r.All(request.ResourceSpans().At(0)) {
		metadata = *current
	}
	return metadata
}

func TestWithoutSettingsNothingIsAdded(t *testing.T) {
	r := newReader(t, func(*policy.Config) {})
	plain := new(genai.Reader)
	tool := tr.Tool("t", "", 0, 9)
	assert.Nil(t, r.Matcher)
	assert.InDelta(t, testing.AllocsPerRun(100, func() { plain.Read(tool.Span) }), testing.AllocsPerRun(100, func() { r.Read(tool.Span) }), 0)
	assert.Equal(t, plain.Read(tool.Span).Pack(nil), r.Read(tool.Span).Pack(nil))
}

func TestConditions(t *testing.T) {
	const holds, doesNot, fails = "holds", "does not", "fails"
	tool := tr.Tool("search", "", 0, 9).Set("list", []any{"b", "a"}).Set("prompt", tracetest.Secret)
	openInference := tr.Other("t", "", 0, 9).Set("openinference.span.kind", "TOOL").Set("tool.name", "search")
	const unlisted = `not ContainsValue(["search"], span.attributes["gen_ai.tool.name"]) and not ContainsValue(["search"], span.attributes["tool.name"])`
	for _, test := range []struct {
		condition string
		span      tracetest.Span
		expected  string
	}{
		{`span.attributes["gen_ai.tool.name"] == "search"`, tool, holds},
		{`resource.attributes["service.name"] == "shop" and scope.name == "app" and IsRootSpan()`, tool, holds},
		{`Sort(span.attributes["list"])[0] == "a" and span.attributes["list"][0] == "b"`, tool, holds},
		{`true`, openInference, holds},
		{`true`, tr.Chat("c", "", 0, 9), doesNot},
		{unlisted, tool, doesNot},
		{unlisted, openInference, doesNot},
		{unlisted, tr.Tool("delete", "", 0, 9), holds},
		{`Len(span.attributes["absent"]) > 0`, tool, fails},
		{`not (ParseJSON(span.attributes["prompt"])["a"] == 1)`, tool, fails},
	} {
		r := newReader(t, func(c *policy.Config) {
			c.CustomRules = map[string]policy.CustomRuleConfig{"x": {Role: "tool", Condition: test.condition, Message: "m"}}
		})
		actual := doesNot
		if len(readMetadata(r, test.span).Matched) > 0 {
			actual = holds
		} else if len(r.Failures) > 0 {
			actual = fails
		}
		assert.Equal(t, test.expected, actual, test.condition)
	}
}

func TestMetadataDoesNotDependOnConfigurationOrder(t *testing.T) {
	always := policy.CustomRuleConfig{Role: "tool", Condition: "true", Message: "m"}
	never := policy.CustomRuleConfig{Role: "tool", Condition: "false", Message: "m"}
	shop, bank := policy.OverrideConfig{Match: map[string]any{"service.name": "shop"}}, policy.OverrideConfig{Match: map[string]any{"service.name": "bank"}}
	before := newReader(t, func(c *policy.Config) {
		c.CustomRules, c.Overrides = map[string]policy.CustomRuleConfig{"x": always}, []policy.OverrideConfig{shop}
	})
	after := newReader(t, func(c *policy.Config) {
		c.CustomRules, c.Overrides = map[string]policy.CustomRuleConfig{"a": never, "x": always}, []policy.OverrideConfig{bank, shop}
	})
	tool := tr.Tool("t", "", 0, 9)
	assert.NotZero(t, readMetadata(before, tool).Override)
	assert.Equal(t, readMetadata(before, tool), readMetadata(after, tool))
	assert.Zero(t, readMetadata(before, tool.WithService("bank")).Override)
}
