package genai

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func withEvent(t *testing.T, span tracetest.Span, name string, a attributes) tracetest.Span {
	event := span.Events().AppendEmpty()
	event.SetName(name)
	require.NoError(t, event.Attributes().FromRaw(a))
	return span
}

func makeNamedSpan(name string, a attributes) tracetest.Span {
	span := makeSpan(a)
	span.SetName(name)
	return span
}

// makeCounts adds the conventions' prefix to each key.
func makeCounts(counts attributes) attributes {
	prefixed := attributes{}
	for key, value := range counts {
		prefixed[ConventionsUsagePrefix+key] = value
	}
	return prefixed
}

func TestRequestedModelNeedsMoreEvidenceOfACall(t *testing.T) {
	model := attributes{"gen_ai.request.model": "m1"}
	withProvider := attributes{"gen_ai.request.model": "m1", "gen_ai.system": "openai"}
	assert.Equal(t, Model, readMetadata(t, makeSpan(withProvider).WithKind(ptrace.SpanKindClient)).Role)
	assert.Equal(t, Model, readMetadata(t, makeNamedSpan("openai m1", model)).Role)
	assert.Equal(t, Model, readMetadata(t, withEvent(t, makeSpan(model), "usage", makeCounts(attributes{"input_tokens": 1}))).Role)
	assert.Equal(t, Model, readMetadata(t, makeNamedSpan("openai.chat", withProvider)).Role)
	assert.Equal(t, Model, readMetadata(t, makeSpan(model).SetAll(attributes{"gen_ai.prompt": "x"})).Role)
	assert.Equal(t, Step, readMetadata(t, makeNamedSpan("retrieval docs", withProvider).WithKind(ptrace.SpanKindClient)).Role)
	assert.Equal(t, Other, readMetadata(t, makeNamedSpan("chat", withProvider).SetAll(attributes{"url.full": "u"})).Role)
	assert.Equal(t, Other, readMetadata(t, makeSpan(model).WithKind(ptrace.SpanKindClient)).Role)
	assert.Equal(t, Other, readMetadata(t, makeSpan(withProvider).WithKind(ptrace.SpanKindClient).SetAll(attributes{"http.request.method": "GET"})).Role)
}

func TestOnlyTheOutcomeEventOfACallHasItsRole(t *testing.T) {
	for event, expected := range map[string]Role{"start": Other, "finish": Other, "success": Tool, "error": Tool} {
		path := "tool.dynamic.search." + event
		metadata := readMetadata(t, makeNamedSpan(path+"-12", attributes{"openinference.span.kind": "TOOL", "target": path}))
		assert.Equal(t, expected, metadata.Role, event)
		assert.Equal(t, expected == Tool, metadata.Name == "search", event)
	}
	assert.Equal(t, Tool, readMetadata(t, makeNamedSpan("deploy", attributes{"openinference.span.kind": "TOOL", "target": "eu.start"})).Role)
}

func TestMonocleHasUsageInAnEvent(t *testing.T) {
	span := makeSpan(attributes{"monocle_apptrace.version": "0.5.1", "span.type": "inference", "entity.2.name": "gemini-2.0-flash"})
	metadata := readMetadata(t, withEvent(t, span, "metadata", attributes{"prompt_tokens": 196, "completion_tokens": 33, "total_tokens": 229, "finish_reason": "STOP"}))
	assert.Equal(t, "gemini-2.0-flash", metadata.Name)
	assert.Equal(t, Usage{Input: 196, Output: 33}, metadata.Usage)
	assert.Equal(t, Stopped|StopsForTools, metadata.Flags)

	tool := readMetadata(t, makeSpan(attributes{"monocle_apptrace.version": "0.5.1", "span.type": "agentic.tool.invocation", "entity.1.name": "book", "entity.2.name": "agent"}))
	assert.Equal(t, [2]any{Tool, "book"}, [2]any{tool.Role, tool.Name})
}

func TestCountsAreReconciledInAttributesAndInEvents(t *testing.T) {
	for name, test := range map[string]struct {
		counts   attributes
		expected Usage
		excess   int64
	}{
		"audio above its count":      {attributes{"input_tokens": 45, "output_tokens": 28, "input_audio_tokens": 910, "output_audio_tokens": 640}, Usage{955, 668}, 0},
		"audio within its count":     {attributes{"input_tokens": 1911, "output_tokens": 148, "audio.input_tokens": 1200, "audio.output_tokens": 100}, Usage{1911, 148}, 0},
		"audio only in the total":    {attributes{"input_tokens": 900, "output_tokens": 80, "audio.input_tokens": 100, "audio.output_tokens": 20, "total_tokens": 1100}, Usage{1000, 100}, 0},
		"text equals the count":      {attributes{"input_tokens": 900, "text.input_tokens": 900, "image.input_tokens": 100}, Usage{1000}, 0},
		"text is part of the count":  {attributes{"input_tokens": 900, "text.input_tokens": 800, "image.input_tokens": 100}, Usage{900}, 0},
		"cached audio":               {attributes{"input_tokens": 45, "audio.input_tokens": 910, "cache_read.input_tokens": 500}, Usage{955, 0, 500}, 0},
		"audio in an excluded cache": {attributes{"input_tokens": 45, "audio.input_tokens": 910, "cache_read.input_tokens": 900, "total_tokens": 945}, Usage{945, 0, 900}, 0},
		"only parts":                 {attributes{"text.input_tokens": 5, "audio.input_tokens": 90, "audio.output_tokens": 7, "audio.cache_read.input_tokens": 64}, Usage{95, 7, 64}, 0},
		"thoughts beside the output": {attributes{"input_tokens": 311, "output_tokens": 27, "thoughts_tokens": 8, "total_tokens": 346}, Usage{311, 35, 0, 0, 8}, 0},
		"unexplained total":          {attributes{"input_tokens": 215, "output_tokens": 35, "total_tokens": 346}, Usage{215, 35}, 96},
	} {
		inAttributes := readMetadata(t, makeModelCall(makeCounts(test.counts)))
		assert.Equal(t, test.expected, inAttributes.Usage, name)
		assert.Equal(t, test.excess, inAttributes.Excess, name)

		span := withEvent(t, makeModelCall(nil), "gen_ai.usage", makeCounts(attributes{"input_tokens": 1}))
		inEvent := readMetadata(t, withEvent(t, span, "gen_ai.usage", makeCounts(test.counts)))
		assert.Equal(t, inAttributes, inEvent, name)
	}
}

func TestExcludedAudioIsConfirmedForOtherCalls(t *testing.T) {
	proof := readMetadata(t, makeModelCall(makeCounts(attributes{"input_tokens": 45, "input_audio_tokens": 910})))
	other := readMetadata(t, makeModelCall(makeCounts(attributes{"input_tokens": 500, "output_tokens": 50, "input_audio_tokens": 100, "output_audio_tokens": 10})))
	require.True(t, other.HasAmbiguousConvention())
	for range 2 {
		other.ApplyConvention(proof.Convention.ConfirmedConvention())
		assert.Equal(t, Usage{Input: 600, Output: 50}, other.Usage)
	}
}

func TestCompactionIsBilledOnce(t *testing.T) {
	const compaction = `{"type":"compaction","input_tokens":150000,"output_tokens":2700,"cache_read_input_tokens":1000}`
	const message = `{"type":"message","input_tokens":19000,"output_tokens":800}`
	const emptyMessage = `{"type":"message","input_tokens":0,"output_tokens":0},`
	billed := Usage{Input: 170000, Output: 3500, CacheRead: 1000}
	for name, test := range map[string]struct {
		reported, topLevel Usage
		iterations         string
		expected           Usage
	}{
		"excluded":              {Usage{19000, 800}, Usage{19000, 800}, compaction + "," + message, billed},
		"only in the response":  {Usage{}, Usage{19000, 800}, compaction + "," + message, billed},
		"summed by the library": {Usage{170000, 3500}, Usage{19000, 800}, compaction + "," + message, billed},
		"summed by a gateway":   {Usage{169000, 3500}, Usage{169000, 3500}, compaction + "," + message, Usage{169000, 3500}},
		"many iterations":       {Usage{19000, 800}, Usage{19000, 800}, compaction + "," + strings.Repeat(emptyMessage, 50) + message, billed},
		"on demand":             {Usage{}, Usage{}, compaction, Usage{151000, 2700, 1000}},
		"no compaction":         {Usage{19000, 800}, Usage{19000, 800}, message, Usage{19000, 800}},
	} {
		response := fmt.Sprintf(`{"usage":{"input_tokens":%d,"output_tokens":%d,"iterations":[%s]}}`, test.topLevel[Input], test.topLevel[Output], test.iterations)
		for _, key := range []string{"output.value", "langfuse.observation.output", "mlflow.spanOutputs"} {
			span := makeModelCall(attributes{"llm.token_count.prompt": test.reported[Input], "llm.token_count.completion": test.reported[Output], key: response})
			assert.Equal(t, test.expected, readMetadata(t, span).Usage, "%s in %s", name, key)
		}
	}
}

func TestEachCountComesFromItsLastEvent(t *testing.T) {
	start, end := makeCounts(attributes{"input_tokens": 100, "output_tokens": 1, "total_tokens": 101}), makeCounts(attributes{"output_tokens": 20, "total_tokens": 20})
	for name, span := range map[string]tracetest.Span{
		"two events":               withEvent(t, withEvent(t, makeModelCall(nil), "start", start), "end", end),
		"attribute and event":      withEvent(t, makeModelCall(makeCounts(attributes{"input_tokens": 100})), "end", end),
		"attributes that disagree": withEvent(t, makeModelCall(makeCounts(attributes{"input_tokens": 100, "output_tokens": 20})), "start", start),
	} {
		metadata := readMetadata(t, span)
		assert.Equal(t, Usage{Input: 100, Output: 20}, metadata.Usage, name)
		assert.Zero(t, metadata.Excess, name)
	}
}
