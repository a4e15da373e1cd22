package genai

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

var acmeMappings = NewMappings(
	map[string]string{
		"acme.kind": OperationKey, "acme.model": "gen_ai.request.model", "acme.engine": "gen_ai.request.model", "acme.tier": "gen_ai.response.service_tier",
		"acme.tokens.in": "gen_ai.usage.input_tokens", "acme.stop": "gen_ai.response.finish_reasons", "acme.calls": "gen_ai.tool.call.id",
	},
	map[string]map[string]string{OperationKey: {"llm": "chat", "2": "execute_tool"}, "gen_ai.response.finish_reasons": {"wants_tools": "tool_calls"}},
)

// readMapped also checks that the span is unchanged, and that the key ids are those of its own attributes.
func readMapped(t *testing.T, span tracetest.Span) *SpanMetadata {
	request := tracetest.Request(span)
	request.MarkReadOnly()
	sent := request.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0)
	var unmapped Reader
	unmapped.Read(sent)
	reader := Reader{Mappings: acmeMappings, ReadsBilling: true}
	metadata := reader.Read(sent)
	assert.Equal(t, unmapped.KeyIDs(), reader.KeyIDs())
	return metadata
}

func TestMappedAttributesAreReadAsTheirTargets(t *testing.T) {
	metadata := readMapped(t, makeSpan(attributes{
		"acme.kind": "llm", "acme.model": "m", "acme.tokens.in": 9, "acme.stop": []any{"wants_tools"}, "acme.calls": []any{call}, "acme.tier": "flex",
	}))
	assert.Equal(t, Model, metadata.Role)
	assert.Equal(t, "m", metadata.Name)
	assert.Equal(t, Usage{Input: 9}, metadata.Usage)
	assert.Equal(t, RequestedTools, metadata.Flags)
	assert.Equal(t, []ID{NewID(call)}, metadata.Issued)
	assert.Equal(t, "flex", metadata.Billing.Unpack().Tier)

	assert.Equal(t, Usage{Input: 9}, readMapped(t, makeModelCall(attributes{"acme.tokens.in": 9, "gen_ai.usage.input_tokens": 0})).Usage)

	inEvent := readMapped(t, withEvent(t, makeModelCall(nil), "acme.done", attributes{"acme.tokens.in": 9}))
	assert.Equal(t, Usage{Input: 9}, inEvent.Usage)
}

func TestValueMappingsMatchTextExactly(t *testing.T) {
	for value, expected := range map[any]Role{"llm": Model, "LLM": Step, 2: Tool, "invoke_agent": Agent, "": Other} {
		assert.Equal(t, expected, readMapped(t, makeSpan(attributes{"acme.kind": value})).Role, value)
		assert.Equal(t, expected, readMapped(t, makeSpan(attributes{OperationKey: value})).Role, value)
	}
}

func TestTargetOnTheSpanPrecedesItsSourcesInAlphabeticalOrder(t *testing.T) {
	for expected, a := range map[string]attributes{
		"own":    {"gen_ai.request.model": "own", "acme.model": "model", "acme.engine": "engine"},
		"engine": {"gen_ai.request.model": "", "acme.model": "model", "acme.engine": "engine"},
		"model":  {"acme.model": "model", "acme.engine": ""},
	} {
		assert.Equal(t, expected, readMapped(t, makeSpan(a).SetAll(attributes{"acme.kind": "llm"})).Name)
	}
}

func TestMappingsDoNotAllocate(t *testing.T) {
	var mapped mappedAttributes
	for _, a := range []attributes{{"http.request.method": "GET"}, {"acme.kind": "llm", "acme.model": "m", "acme.tokens.in": 9}} {
		sent := makeSpan(a).Attributes()
		assert.Zero(t, testing.AllocsPerRun(10, func() { mapped.apply(acmeMappings, sent) }))
	}
	assert.Nil(t, NewMappings(map[string]string{}, nil))
}

func TestMappingTargets(t *testing.T) {
	for _, key := range append([]string{"gen_ai.system", "gen_ai.usage.audio.input_tokens", "gen_ai.usage.cost", "a2a.task.state"}, MainMappingTargets...) {
		assert.True(t, IsMappingTarget(key), key)
	}
	for _, key := range []string{"", "gen_ai.usage.input_token", "gen_ai.request.temperature", "llm.model_name"} {
		assert.False(t, IsMappingTarget(key), key)
	}
}
