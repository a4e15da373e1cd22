package traceformat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

const processes = `{"processes":{"p.1":{"serviceName":"shop","tags":[{"key":"host","value":"a"}]}}}`

// decodeSpan decodes object, and requires its detected format to equal expected.
func decodeSpan(t *testing.T, expected Format, object string) (ptrace.Span, ptrace.ResourceSpans) {
	require.True(t, isJSON(object), object)
	var keys Keys
	for key := range gjson.Parse(object).ForEach {
		keys = append(keys, NormalizeKey(key.Str))
	}
	require.Equal(t, expected, Detect(keys))
	batch, err := Decode([]Span{{Format: expected, Text: object, Resource: &Header{Text: processes}}})
	traces := batch.Traces
	require.NoError(t, err)
	resource := traces.ResourceSpans().At(0)
	return resource.ScopeSpans().At(0).Spans().At(0), resource
}

func TestIDEncodings(t *testing.T) {
	for _, saved := range []string{
		`"0af7651916cd43dd8448eb211c80319c"`, `"0x0AF7651916CD43DD8448EB211C80319C"`, `"af7651916cd43dd8448eb211c80319c"`,
		`"0af76519-16cd-43dd-8448-eb211c80319c"`, `"CvdlGRbNQ92ESOshHIAxnA=="`,
		`14576827793038113322513871894673895836`, `"14576827793038113322513871894673895836"`, `14576827793038113322513871894673895836.0`,
	} {
		assert.Equal(t, "0af7651916cd43dd8448eb211c80319c", parseTraceID(gjson.Parse(saved)).String(), saved)
	}
	for _, none := range []string{`null`, `""`, `0`, `"0x0000000000000000"`, `"None"`} {
		assert.True(t, parseSpanID(gjson.Parse(none)).IsEmpty(), none)
	}
	ids := map[pcommon.SpanID]bool{{}: true}
	for _, text := range []string{`"tool-1"`, `"tool-2"`, `-7`, `7`, `18446744073709551616`, `"0af7651916cd43dd8448eb211c80319c"`} {
		id := parseSpanID(gjson.Parse(text))
		assert.False(t, ids[id], text)
		ids[id] = true
	}
}

func TestTimestampEncodings(t *testing.T) {
	for _, saved := range []string{
		`1798881453500000000`, `"1798881453500000000"`, `1798881453500000`, `1798881453500`, `1798881453.5`, `1.7988814535e18`, `[1798881453,500000000]`,
		`"2027-01-02T09:17:33.5Z"`, `"2027-01-02 09:17:33.500"`, `"2027-01-02T10:17:33.5+01:00"`, `"2027-01-02T10:17:33.5+0100"`,
	} {
		span, _ := decodeSpan(t, Record, fmt.Sprintf(`{"span_id":"1","start_time":%s,"end_time":%[1]s}`, saved))
		assert.InDelta(t, 0, int64(span.EndTimestamp())-1798881453500000000, 256, saved)
	}
	span, _ := decodeSpan(t, Record, `{"span_id":"1","start_time":2000000000,"end_time":3000000000}`)
	assert.EqualValues(t, 2000000000, span.StartTimestamp(), "a fixture's small numbers are nanoseconds")
}

func TestPythonSDKRecord(t *testing.T) {
	span, resource := decodeSpan(t, Record, `{"name":"a","kind":1,"context":{"trace_id":1,"span_id":2},"parent":{"span_id":3,"is_remote":true},
		"start_time":5,"status":{"status_code":"StatusCode.ERROR","description":"no"},"resource":{"service.name":"shop"},
		"links":[{"context":{"trace_id":"0x4","span_id":"0x5"},"attributes":{"n":1.5}}],
		"span_events":[{"event_name":"e","timestamp":6,"attributes":{"gen_ai.output.messages":[{"parts":[]}]}}]}`)
	assert.Equal(t, pcommon.SpanID{7: 3}, span.ParentSpanID())
	assert.Equal(t, ptrace.SpanKindServer, span.Kind())
	assert.EqualValues(t, remoteParent, span.Flags())
	assert.Equal(t, ptrace.StatusCodeError, span.Status().Code())
	assert.Equal(t, pcommon.SpanID{7: 5}, span.Links().At(0).SpanID())
	assert.Equal(t, map[string]any{"gen_ai.output.messages": []any{map[string]any{"parts": []any{}}}}, span.Events().At(0).Attributes().AsRaw())
	assert.Equal(t, map[string]any{"service.name": "shop"}, resource.Resource().Attributes().AsRaw())

	span, _ = decodeSpan(t, Record, `{"context":{"span_id":2},"parent":{"trace_id":null,"span_id":null},"start_time":5}`)
	assert.True(t, span.ParentSpanID().IsEmpty())
}

var javaScriptSpans = []string{
	`{"name":"a","kind":2,"spanContext":{"traceId":"1","spanId":"2"},"parentSpanId":"3","startTime":[1,5000],"endTime":[2,5000],
		"resource":{"_attributes":{"service.name":"shop"}},"instrumentationLibrary":{"name":"lib"}}`,
	`{"name":"a","kind":2,"_spanContext":{"traceId":"1","spanId":"2"},"parentSpanContext":{"spanId":"3"},"startTime":{"0":1,"1":5000},"_duration":[1,0],
		"resource":{"_rawAttributes":[["service.name","shop"],["service.name","unknown_service"]]},"instrumentationScope":{"name":"lib"}}`,
	`{"name":"a","kind":2,"traceId":"1","spanId":"2","parentSpanId":"3","startTime":[1,5000],"endTime":[2,5000],
		"resource":{"service.name":"shop"},"scope":{"name":"lib"}}`,
	`{"name":"a","kind":2,"traceId":"1","id":"2","parentId":"3","timestamp":1000005,"duration":1000000,"attributes":{},
		"resource":{"attributes":{"service.name":"shop"}},"instrumentationScope":{"name":"lib"}}`,
}

func TestJavaScriptSDKRecord(t *testing.T) {
	for _, object := range javaScriptSpans {
		span, resource := decodeSpan(t, Record, object)
		assert.Equal(t, pcommon.TraceID{15: 1}, span.TraceID(), object)
		assert.Equal(t, []pcommon.SpanID{{7: 2}, {7: 3}}, []pcommon.SpanID{span.SpanID(), span.ParentSpanID()}, object)
		assert.Equal(t, ptrace.SpanKindClient, span.Kind(), object)
		assert.Equal(t, []pcommon.Timestamp{1e9 + 5000, 2e9 + 5000}, []pcommon.Timestamp{span.StartTimestamp(), span.EndTimestamp()}, object)
		assert.Equal(t, map[string]any{"service.name": "shop"}, resource.Resource().Attributes().AsRaw(), object)
		assert.Equal(t, "lib", resource.ScopeSpans().At(0).Scope().Name(), object)
	}
}

func FuzzJavaScript(f *testing.F) { fuzzFormat(f, Record, javaScriptSpans...) }

func TestAttributeEncodings(t *testing.T) {
	expected := map[string]any{openInferenceKind: "LLM", "llm.token_count.prompt": int64(7), "llm.output_messages.0.message.role": "assistant"}
	for _, members := range []string{
		`"span_id":"1","attributes":{"llm.token_count.prompt":7,"llm.output_messages.0.message.role":"assistant"}`,
		`"span_id":"1","attributes":{"llm":{"token_count":{"prompt":7},"output_messages":[{"message":{"role":"assistant"}}]}}`,
		`"span_id":"1","attributes":"{\"llm.token_count.prompt\":7,\"llm.output_messages\":[{\"message.role\":\"assistant\"}]}"`,
		`"context.span_id":"1","attributes.llm.token_count.prompt":7.0,"attributes.tool.name":null,"attributes.llm.output_messages":[{"message.role":"assistant"}]`,
		`"spanId":"1","attributes":[{"key":"llm.token_count.prompt","value":{"intValue":"7"}},{"key":"llm.output_messages.0.message.role","value":{"stringValue":"assistant"}}]`,
	} {
		span, _ := decodeSpan(t, Record, `{"start_time":1,"span_kind":"LLM",`+members+`}`)
		assert.Equal(t, expected, span.Attributes().AsRaw(), members)
	}

	many := make([]string, 2*bulkInsertMinKeys)
	for i := range many {
		many[i] = fmt.Sprintf(`"k%d":%[1]d`, i)
	}
	span, _ := decodeSpan(t, Record, `{"span_id":"1","start_time":1,"span_kind":"CLIENT","attributes":{`+strings.Join(many, ",")+`}}`)
	assert.Equal(t, len(many), span.Attributes().Len())
	assert.Equal(t, int64(700), span.Attributes().AsRaw()["k700"])
}

const jaegerSpan = `{"traceID":"a","spanID":"2","operationName":"a","startTime":5,"duration":2,"processID":"p.1","references":[
	{"refType":"FOLLOWS_FROM","traceID":"a","spanID":"3"},{"refType":"CHILD_OF","traceID":"b","spanID":"4"},{"refType":"CHILD_OF","traceID":"a","spanID":"1"}],
	"logs":[{"timestamp":6,"fields":[{"key":"event","value":"retry"},{"key":"n","type":"int64","value":"9007199254740993"}]}],
	"tags":[{"key":"error","type":"string","value":"true"},{"key":"span.kind","value":"server"},{"key":"otel.library.name","value":"lib"},
	{"key":"gen_ai.tool.call.id","value":"[\"x\"]"}]}`

func TestJaegerTagsAndReferences(t *testing.T) {
	span, resource := decodeSpan(t, Jaeger, jaegerSpan)
	assert.Equal(t, pcommon.SpanID{7: 1}, span.ParentSpanID())
	assert.Equal(t, 2, span.Links().Len())
	assert.EqualValues(t, 7000, span.EndTimestamp())
	assert.Equal(t, ptrace.StatusCodeError, span.Status().Code())
	assert.Equal(t, ptrace.SpanKindServer, span.Kind())
	assert.Equal(t, map[string]any{"gen_ai.tool.call.id": []any{"x"}}, span.Attributes().AsRaw())
	assert.Equal(t, "retry", span.Events().At(0).Name())
	assert.Equal(t, map[string]any{"n": int64(9007199254740993)}, span.Events().At(0).Attributes().AsRaw())
	nameless, _ := decodeSpan(t, Jaeger, strings.Replace(jaegerSpan, `"operationName":"a",`, "", 1))
	assert.Equal(t, span.Attributes(), nameless.Attributes())
	assert.Equal(t, "lib", resource.ScopeSpans().At(0).Scope().Name())
	assert.Equal(t, map[string]any{"service.name": "shop", "host": "a"}, resource.Resource().Attributes().AsRaw())
}

func newObservation(members string) string {
	return `{"id":"1","traceId":"2","startTime":"2027-01-02T09:17:33.500Z",` + members + `}`
}

var observations = map[string]map[string]any{
	// Langfuse's own SDK.
	`"type":"GENERATION","model":"m","usageDetails":{"input":5,"input_cache_read":2},"output":{"a":1}`: {
		observationPrefix + "type": "generation", observationPrefix + "model.name": "m", observationPrefix + "output": `{"a":1}`,
		observationPrefix + "usage_details": `{"input":5,"input_cache_read":2}`,
	},
	`"type":"GENERATION","usage":{"input":5,"output":1,"total":6,"unit":"TOKENS"}`: {
		observationPrefix + "type": "generation", observationPrefix + "usage_details": `{"input":5,"output":1,"total":6}`,
	},
	`"type":"GENERATION","usageDetails":{"total":0},"usage":{"input":5,"output":1,"total":null}`: {
		observationPrefix + "type": "generation", observationPrefix + "usage_details": `{"input":5,"output":1}`,
	},
	`"type":"GENERATION","usage":{"promptTokens":5},"completionTokens":1`: {
		observationPrefix + "type": "generation", observationPrefix + "usage_details": `{"input":5,"output":1}`,
	},
	`"type":"GENERATION","usage":{"input":5,"unit":"CHARACTERS"}`: {observationPrefix + "type": "generation"},
	// Langfuse 4 flattens the metadata.
	`"type":"GENERATION","metadata":{"attributes.gen_ai.operation.name":"chat","attributes.gen_ai.usage.input_tokens":"7",` +
		`"attributes.gen_ai.response.finish_reasons":"[\"stop\"]","scope.name":"lib","user.key":"v"}`: {
		"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": int64(7), "gen_ai.response.finish_reasons": []any{"stop"},
	},
	// An agent that Langfuse took for a model call, with tokens that it estimated.
	`"type":"GENERATION","usageDetails":{"input":14},"metadata":"{\"attributes\":{\"ai.operationId\":\"ai.generateText\",\"ai.usage.promptTokens\":\"62\"}}"`: {
		"ai.operationId": "ai.generateText", "ai.usage.promptTokens": int64(62),
	},
	`"type":"SPAN","metadata":{"attributes":{"http.method":"GET"}}`: {"http.method": "GET"},
	// The output goes back to where its library had it.
	`"type":"GENERATION","output":[{"parts":[]}],"metadata":{"attributes":{"gen_ai.operation.name":"chat"}}`: {
		"gen_ai.operation.name": "chat", "gen_ai.output.messages": `[{"parts":[]}]`,
	},
	`"type":"GENERATION","output":{"tool_calls":"[{\"toolCallId\":\"c\"}]"},"metadata":{"attributes":{"ai.operationId":"a.doStream"}}`: {
		"ai.operationId": "a.doStream", "ai.response.toolCalls": `[{"toolCallId":"c"}]`,
	},
	`"type":"GENERATION","output":"hi","toolCalls":["{\"id\":\"c\"}"],"metadata":{"attributes":{"openinference.span.kind":"LLM"}}`: {
		openInferenceKind: "LLM", "output.value": "hi", "llm.output_messages.0.message.tool_calls.0.tool_call.id": "c",
	},
}

func TestLangfuseObservationsRestoreOriginalAttributes(t *testing.T) {
	for members, expected := range observations {
		span, _ := decodeSpan(t, Langfuse, newObservation(members))
		assert.Equal(t, expected, span.Attributes().AsRaw(), members)
	}
}

func TestLangfuseUsageDetailsGiveTotalTokens(t *testing.T) {
	for _, buckets := range []string{
		`"input":60,"input_cache_read":40`, `"input":60,"cache_read_input_tokens":40`,
		`"input":100,"prompt_details.cache_read":40`, `"input":100,"input_tokens.cached":40`, `"input": "100"`,
	} {
		span, _ := decodeSpan(t, Langfuse, newObservation(`"type":"GENERATION","metadata":"{}","usageDetails":{"output":9,"total":109,`+buckets+"}"))
		usage := new(genai.Reader).Read(span).Usage
		assert.Equal(t, []int64{100, 9}, []int64{usage[genai.Input], usage[genai.Output]}, buckets)
	}
}

// fuzzFormat requires one span that can be sent, or an error with its line.
func fuzzFormat(f *testing.F, traceFormat Format, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, object string) {
		if !isJSON(object) || object[0] != '{' {
			return
		}
		batch, err := Decode([]Span{{Format: traceFormat, Text: object, Line: 3, Resource: &Header{Text: processes}}})
		traces := batch.Traces
		if err != nil {
			var parseErr *Error
			require.ErrorAs(t, err, &parseErr)
			require.Equal(t, 3, parseErr.Line)
			return
		}
		message, err := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
		require.NoError(t, err)
		traces, err = new(ptrace.ProtoUnmarshaler).UnmarshalTraces(message)
		require.NoError(t, err)
		require.Equal(t, 1, traces.SpanCount())
	})
}

func FuzzRecord(f *testing.F) {
	fuzzFormat(f, Record,
		`{"context":{"trace_id":1,"span_id":"0x2"},"start_time":"2027-01-02 09:17:33","end_time":[1,2],"kind":2,"attributes":{"a":{"b":[{"c":1}]}},"links":[{}],"events":[{"time":1.5}]}`,
		`{"context.span_id":"a","attributes.n":1.0,"attributes":[{"key":"k","value":{"arrayValue":{"values":[{"kvlistValue":{"values":[{"key":"k","value":{}}]}}]}}}]}`)
}

func FuzzJaeger(f *testing.F) { fuzzFormat(f, Jaeger, jaegerSpan) }

func FuzzLangfuse(f *testing.F) {
	var seeds []string
	for members := range observations {
		seeds = append(seeds, newObservation(members))
	}
	fuzzFormat(f, Langfuse, seeds...)
}
