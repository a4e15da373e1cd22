package genai

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func makeToolCall(arguments, result any) tracetest.Span {
	return testTrace.Tool("t", "", 0, 9).Content("search", arguments, result)
}

func makeFailedToolCall(message string) tracetest.Span {
	span := testTrace.Tool("t", "", 0, 9).Set("gen_ai.tool.call.arguments", `{"page":1}`).Failed()
	span.Status().SetMessage(message)
	return span
}

func TestContentHashIsEqualOnlyForEqualCalls(t *testing.T) {
	const arguments, firstID, secondID = `{"page":1}`, "call_7f3a9c2e41d8a", "call_5b1e8d7c93f2b"
	large := strings.Repeat("x", 1<<20)
	withIDs := func(argumentFormat, resultFormat string) (pair [2]tracetest.Span) {
		for i, id := range []string{firstID, secondID} {
			pair[i] = makeToolCall(strings.ReplaceAll(argumentFormat, "ID", id), strings.ReplaceAll(resultFormat, "ID", id))
		}
		return pair
	}
	withOwnIDs := func(argumentFormat, resultFormat string) [2]tracetest.Span {
		pair := withIDs(argumentFormat, resultFormat)
		return [2]tracetest.Span{pair[0].Call(firstID), pair[1].Call(secondID)}
	}
	for name, pair := range map[string][2]tracetest.Span{
		"a large result":         withIDs(arguments, large),
		"no arguments":           withIDs("{}", "idle"),
		"a flag named truncated": withIDs(arguments, `{"rows":[],"truncated":false}`),
		"order and white space":  {makeToolCall(`{"a":1,"b":[2]}`, "ok"), makeToolCall(`{ "b": [2], "a": 1 }`, "ok")},
		"a nested order":         {makeToolCall(`{'k': {'a': 1, 'b': 'x'}}`, "ok"), makeToolCall(`{'k': {'b': 'x', 'a': 1}}`, "ok")},
		"structured values":      {makeToolCall(attributes{"a": 1, "b": "x"}, []any{1}), makeToolCall(attributes{"b": "x", "a": 1}, []any{1})},
		"an error":               {makeFailedToolCall("timeout"), makeFailedToolCall("timeout")},
		"a ToolMessage":          withIDs(arguments, `{"kwargs":{"content":"`+large+`","tool_call_id":"ID"}}`),
		"ids of two forms":       {makeToolCall(arguments, "id "+firstID).Call(firstID), makeToolCall(arguments, "id 9d41c07be2").Call("9d41c07be2")},
		"a ToolMessage as text":  withIDs(arguments, `content='ok' name='search' tool_call_id='ID'`),
		"a ToolCall":             withIDs(`{"name": "search", "args": {"page": 1}, "id": "ID", "type": "tool_call"}`, "ok"),
		"OpenLLMetry":            withIDs(`{"input_str": "{'page': 1}", "metadata": {"checkpoint_ns": "ID"}}`, "ok"),
		"messages": withOwnIDs(`[{"role": "tool", "parts": [{"type": "tool_call", "id": "ID", "arguments": {"page": 1}}]}]`,
			`[{"role": "tool", "parts": [{"type": "tool_call_response", "id": "ID", "response": "ok"}]}]`),
	} {
		first, second := readMetadata(t, pair[0]).ContentHash, readMetadata(t, pair[1]).ContentHash
		assert.NotZero(t, first, name)
		assert.Equal(t, first, second, name)
	}
	for name, pair := range map[string][2]tracetest.Span{
		"paging":         {makeToolCall(arguments, "ok"), makeToolCall(`{"page":2}`, "ok")},
		"polling":        {makeToolCall(arguments, "10%"), makeToolCall(arguments, "20%")},
		"swapped values": {makeToolCall(`{"a":1,"b":2}`, "ok"), makeToolCall(`{"a":2,"b":1}`, "ok")},
		"nested values":  {makeToolCall(`{"a":{"x":1},"b":{"x":2}}`, "ok"), makeToolCall(`{"a":{"x":2},"b":{"x":1}}`, "ok")},
		"a JSON array":   {makeToolCall(`{"a":[1,2]}`, "ok"), makeToolCall(`{"a":[2,1]}`, "ok")},
		"digits":         {makeToolCall(`{"a":12}`, "ok"), makeToolCall(`{"a":21}`, "ok")},
		"a string":       {makeToolCall(`{"a":"\"x y"}`, "ok"), makeToolCall(`{"a":"\"xy"}`, "ok")},
		"two objects":    {makeToolCall(`{"a":1}{"b":1}`, "ok"), makeToolCall(`{"a":1}{"b":2}`, "ok")},
		"a list's order": {makeToolCall(attributes{"a": []any{1, 2}}, "ok"), makeToolCall(attributes{"a": []any{2, 1}}, "ok")},
		"a large result": {makeToolCall(arguments, large+"a"+large), makeToolCall(arguments, large+"b"+large)},
		"errors":         {makeFailedToolCall("timeout"), makeFailedToolCall("denied")},
		"a failure":      {makeToolCall(arguments, "ok"), makeToolCall(arguments, "ok").Failed()},
		"a conversation as arguments": {
			makeToolCall(`[{"role":"assistant","arguments":{}},{"role":"user","content":"a"}]`, "ok"),
			makeToolCall(`[{"role":"assistant","arguments":{}},{"role":"user","content":"b"}]`, "ok"),
		},
		"an argument as call id": withOwnIDs(`{"id":"ID"}`, "ok"),
		"traces":                 {makeToolCall(arguments, "ok"), (testTrace+1).Tool("t", "", 0, 9).Content("search", arguments, "ok")},
	} {
		first, second := readMetadata(t, pair[0]).ContentHash, readMetadata(t, pair[1]).ContentHash
		assert.NotZero(t, first, name)
		assert.NotZero(t, second, name)
		assert.NotEqual(t, first, second, name)
	}
}

func TestIncompleteContentHasNoHash(t *testing.T) {
	for _, value := range []any{
		attributes{"user": "[REDACTED]"},
		"__REDACTED__", "<redacted>", "[HIDDEN]", "<not specified>", `"[object Object]"`, "***", `{"card":"****"}`,
		`{"query":"a long`, `[{"a":1},`, `"open`, "rows... [truncated]", `{"a":{"b":"` + strings.Repeat("x", 51) + `"}`,
		strings.Repeat("x", 128), strings.Repeat("é", 4095),
	} {
		assert.Zero(t, readMetadata(t, makeToolCall(value, "ok")).ContentHash, "arguments %v", value)
		assert.Zero(t, readMetadata(t, makeToolCall(`{"page":1}`, value)).ContentHash, "result %v", value)
	}
	for _, arguments := range []any{"", nil, "<private>", strings.Repeat("x", 70) + "..."} {
		assert.Zero(t, readMetadata(t, makeToolCall(arguments, "ok")).ContentHash, "arguments %v", arguments)
	}
	for name, span := range map[string]tracetest.Span{
		"one constant":     makeToolCall("private", "private"),
		"empty objects":    makeToolCall("{}", "{}"),
		"personal data":    makeToolCall(`{"to":"<EMAIL_ADDRESS>"}`, "sent"),
		"a structured one": makeToolCall(attributes{"to": "<EMAIL_ADDRESS>"}, "sent"),
		"no result":        testTrace.Tool("t", "", 0, 9).Set("gen_ai.tool.call.arguments", `{"page":1}`),
		"a closure":        makeToolCall(`{"args":[],"kwargs":{}}`, "ok"),
		"a failure alone":  testTrace.Tool("t", "", 0, 9).Failed(),
		"a failure in ADK": testTrace.Tool("t", "", 0, 9).Set("gcp.vertex.agent.tool_call_args", "{}").Failed(),
		"a model call":     makeModelCall(attributes{"input.value": "a", "output.value": "b"}),
	} {
		assert.Zero(t, readMetadata(t, span).ContentHash, name)
	}
}

func TestOrdinaryContentHasAHash(t *testing.T) {
	for _, arguments := range []string{
		"{}", "ls", `"exact phrase" site:example.com`, "[ -f go.mod ] && ls", `{"command":"grep -F [ERROR] app.log"}`,
		`{"query":"why is the log truncated"}`, strings.Repeat("a", 32), `{'query': '` + strings.Repeat("x", 87) + `'}`,
	} {
		assert.NotZero(t, readMetadata(t, makeToolCall(arguments, "ok")).ContentHash, "arguments %s", arguments)
	}
	const arguments = `{"page":1}`
	rows := strings.Repeat("row\n", 251)
	for _, result := range []any{
		"", nil, "null", "[]", "{}", arguments, "[No results]", "<empty>", `"orders" was not found`, "[ 1/3] Building", rows, rows + "...",
		rows + "[truncated]", "******** FAILURES ********\n" + rows, `{"card":"****","rows":"` + strings.Repeat("x", 100) + `"}`,
	} {
		assert.NotZero(t, readMetadata(t, makeToolCall(arguments, result)).ContentHash, "result %v", result)
	}
}

func TestPagesHaveDistinctHashes(t *testing.T) {
	const pageCount = 10_000
	isSeen := map[uint32]bool{}
	for page := range pageCount {
		isSeen[readMetadata(t, makeToolCall(fmt.Sprintf(`{"row":%d,"columns":[%d]}`, page/100, page%100), "ok")).ContentHash] = true
	}
	assert.Len(t, isSeen, pageCount)
}

func TestReadingContentDoesNotAllocate(t *testing.T) {
	var reader Reader
	span := makeToolCall(`{"query":"orders","page":1}`, strings.Repeat("x", 3001)).Call("call_7f3a9c2e41d8a")
	assert.Zero(t, testing.AllocsPerRun(100, func() { reader.Read(span.Span) }))
	reader.SkipsContent = true
	assert.Zero(t, reader.Read(span.Span).ContentHash)
}

func TestCountCharacters(t *testing.T) {
	for count := range 20 {
		text := strings.Repeat("aé€😀", count)
		assert.Equal(t, utf8.RuneCountInString(text), countCharacters(text))
	}
}

func TestTokenLimitInEveryDialect(t *testing.T) {
	text := strings.Repeat("word ", 2000)
	for _, format := range []struct{ key, value string }{
		{"gen_ai.response.finish_reasons", "%s"},
		{"gen_ai.response.finish_reasons", `["%s"]`},
		{"gen_ai.response.finish_reason", "FinishReason.%s"},
		{"gen_ai.response.incomplete_details.reason", "%s"},
		{"gen_ai.completion.0.finish_reason", "%s"},
		{"llm.finish_reason", "%s"},
		{"llm.None.stop_reason", "%s"},
		{"ai.response.finishReason", "%s"},
		{"anthropic.message.stop_reason", "%s"},
		{"gen_ai.output.messages", `[{"role":"assistant","parts":[{"type":"text","content":"` + text + `"}],"finish_reason":"%s"}]`},
		{"output.value", `{"status": "incomplete", "incomplete_details": {"reason": "%s"}, "output": "` + text + `"}`},
		{"mlflow.spanOutputs", `{"content": "` + text + `", "stop_reason": "%s"}`},
		{"langfuse.observation.output", `{"stopReason":"%s"}`},
		{"genkit:output", `{"message":{"content":"` + text + `"},"finishReason":"%s","custom":"` + text + `"}`},
		{"gcp.vertex.agent.llm_response", `{"content":{},"finish_reason":"%s"}`},
	} {
		for reason, expected := range map[string]bool{"length": true, "max_tokens": true, "MAX_TOKENS": true, "max_output_tokens": true, "stop": false, "content_filter": false} {
			span := readMetadata(t, makeModelCall(attributes{format.key: fmt.Sprintf(format.value, reason)}))
			assert.Equal(t, expected, span.HasAny(ReachedTokenLimit), "%s in %s", reason, format.key)
		}
	}
	for name, span := range map[string]tracetest.Span{
		"a structured message": makeModelCall(attributes{outputMessagesKey: []any{attributes{"finish_reason": "length"}}}),
		"a choice":             withEvent(t, makeModelCall(nil), "gen_ai.choice", attributes{"finish_reason": "length"}),
		"a choice as JSON":     withEvent(t, makeModelCall(nil), "gen_ai.choice", attributes{"gen_ai.event.content": `{"finish_reason":"length"}`}),
	} {
		assert.NotZero(t, readMetadata(t, span).Flags&ReachedTokenLimit, name)
	}
	for _, output := range []string{`{"content":"{\"finish_reason\":\"length\"}"}`, `{"arguments":{"reason":"length"}}`} {
		assert.Zero(t, readMetadata(t, makeModelCall(attributes{"output.value": output})).Flags&ReachedTokenLimit, output)
	}
}

// BenchmarkToolContent compares reading a tool span with copying its result, as holding the span does.
func BenchmarkToolContent(b *testing.B) {
	for _, size := range []int{201, 4001, 1<<20 + 1} {
		for format, result := range map[string]string{
			"text": strings.Repeat("a call is, for once, correct. ", size)[:size],
			"json": "[" + strings.Repeat(`{"order_id":1207,"ship_city":"Oslo"},`, size/37) + "{}]",
		} {
			span := makeToolCall(`{"query":"orders","page":1}`, result).Call("call_7f3a9c2e41d8a")
			for name, reader := range map[string]*Reader{"hashed": {}, "skipped": {SkipsContent: true}} {
				b.Run(fmt.Sprint(size, "/", format, "/", name), func(b *testing.B) {
					for b.Loop() {
						reader.Read(span.Span)
					}
				})
			}
			b.Run(fmt.Sprint(size, "/", format, "/copied"), func(b *testing.B) {
				for b.Loop() {
					_ = strings.Clone(result)
				}
			})
		}
	}
}
