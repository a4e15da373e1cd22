package genai

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// A responseFormat is how a dialect records a response. Its templates are for [fmt.Sprintf].
type responseFormat struct {
	name, key string
	// envelope takes the parts, text a string, and call an id and arguments.
	envelope, text, call string
}

const geminiUsage = `"usage_metadata":{"candidates_token_count":10,"prompt_token_count":100,"total_token_count":110}`

var responseFormats = []responseFormat{
	{
		"conventions", "gen_ai.output.messages", `[{"role":"assistant","parts":[%s],"finish_reason":"stop"}]`,
		`{"type":"text","content":%s}`, `{"type":"tool_call","id":%q,"name":"write","arguments":%s}`,
	},
	{
		"genkit", "genkit:output", `{"message":{"role":"model","content":[%s]},"finishReason":"stop","usage":{"inputTokens":100,"outputTokens":10}}`,
		`{"text":%s}`, `{"toolRequest":{"name":"write","input":%[2]s,"ref":%[1]q}}`,
	},
	{
		"adk", "gcp.vertex.agent.llm_response", `{"content":{"parts":[%s],"role":"model"},"finish_reason":"STOP",` + geminiUsage + `}`,
		`{"text":%s}`, `{"function_call":{"id":%q,"args":%s,"name":"write"}}`,
	},
	{
		"mlflow", "mlflow.spanOutputs", `{"id": "msg_1", "content": [%s], "role": "assistant", "type": "message", ` + anthropicUsage + `}`,
		`{"citations": null, "text": %s, "type": "text"}`, `{"id": %q, "input": %s, "name": "write", "type": "tool_use"}`,
	},
	{
		"langfuse", "langfuse.observation.output", `[%s]`,
		`{"id":"msg_1","content":[{"annotations":[],"text":%s,"type":"output_text"}],"role":"assistant","type":"message"}`,
		`{"arguments":%[2]q,"call_id":%[1]q,"name":"write","type":"function_call","id":"fc_1"}`,
	},
	{
		"openinference", "output.value", `{"id":"chatcmpl-1","choices":[%s],"usage":{"completion_tokens":10,"prompt_tokens":100}}`,
		`{"index":0,"message":{"content":%s,"role":"assistant","tool_calls":null}}`,
		`{"index":0,"message":{"content":null,"tool_calls":[{"id":%q,"function":{"arguments":%q,"name":"write"},"type":"function"}]}}`,
	},
	{
		"langchain", "langfuse.observation.output", `{"generations":[[%s]],"llm_output":null}`,
		`{"message":{"lc":1,"kwargs":{"content":%s,"type":"ai","tool_calls":[]}}}`,
		`{"message":{"lc":1,"kwargs":{"content":"","type":"ai","tool_calls":[{"name":"write","args":%[2]s,"id":%[1]q,"type":"tool_call"}]}}}`,
	},
	{"vercel", "ai.response.toolCalls", `[%s]`, "", `{"type":"tool-call","toolCallId":%q,"toolName":"write","input":%s}`},
	{"strands", "message", `[%s]`, `{"text": %s}`, `{"toolUse": {"toolUseId": %q, "name": "write", "input": %s}}`},
	// LangSmith has only its counts in JSON that is read.
	{"langsmith", "gen_ai.completion", `{"generations":[[%s]]}`, `{"text":%s}`, ""},
}

// A response has some parts of text, and then a call if it has arguments.
type response struct {
	name                       string
	parts, textBytes, argBytes int
}

var responses = []response{
	{"answer", 1, 100_000, 0},
	{"text+call", 1, 100_000, 50},
	{"arguments", 0, 0, 100_000},
	{"chunks", 2000, 20, 0},
	{"chunks+call", 2000, 20, 50},
	{"small", 1, 200, 100},
}

// generateText returns a JSON string with the escapes and the punctuation of an answer about code.
func generateText(random *rand.Rand, size int) string {
	words := strings.Fields(`the a of to and in is that for it with as on be this order Customer refund policy, parcel. which returns
		should value when you can "quoted" user_id items[0] {braces} C:\temp naïve 42 (see above) **Note:** function request`)
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(words[random.IntN(len(words))] + "           \n"[random.IntN(12):][:1])
	}
	quoted, _ := json.Marshal(text.String())
	return string(quoted)
}

// makeSpan returns a model call with the response, or false if the dialect doesn't record it so.
func (s responseFormat) makeSpan(r response) (makeSpan tracetest.Span, ok bool) {
	if (r.parts > 0 && s.text == "") || (r.argBytes > 0 && s.call == "") {
		return makeSpan, false
	}
	random := rand.New(rand.NewPCG(1, 2))
	makeSpan = makeCallWithUsage(100, 10)
	var parts []string
	for range r.parts {
		parts = append(parts, fmt.Sprintf(s.text, generateText(random, r.textBytes)))
	}
	if r.argBytes > 0 {
		parts = append(parts, fmt.Sprintf(s.call, call, `{"path":"a.md","text":`+generateText(random, r.argBytes)+`}`))
		makeSpan.Set("llm.finish_reason", "tool_calls")
	}
	switch s.name {
	case "langsmith":
		makeSpan.Set("gen_ai.usage.input_token_details", `{"audio":0,"cache_read":30}`)
	case "strands":
		makeSpan.Events().AppendEmpty().SetName("gen_ai.choice")
	}
	s.getResponseValue(makeSpan).SetStr(fmt.Sprintf(s.envelope, strings.Join(parts, ",")))
	return makeSpan, true
}

// getResponseValue returns the value that holds a span's response.
func (s responseFormat) getResponseValue(span tracetest.Span) pcommon.Value {
	holder := span.Attributes()
	if span.Events().Len() > 0 {
		holder = span.Events().At(0).Attributes()
	}
	value, _ := holder.GetOrPutEmpty(s.key)
	return value
}

func (r response) listIssuedCalls() []ID {
	if r.argBytes == 0 {
		return nil
	}
	return []ID{NewID(call)}
}

func TestOnlyCompleteResponsesYieldIDs(t *testing.T) {
	for _, s := range responseFormats {
		for _, r := range []response{{"answer", 2, 30, 0}, {"call", 0, 0, 30}, {"both", 2, 30, 30}} {
			span, ok := s.makeSpan(r)
			if !ok {
				continue
			}
			require.ElementsMatch(t, r.listIssuedCalls(), readMetadata(t, span).Issued, s.name)
			value := s.getResponseValue(span)
			complete := value.Str()
			broken := []string{complete + "x", complete + complete, strings.Replace(complete, "write", "wr\nite", 1), strings.Replace(complete, "write", `wr\ite`, 1)}
			for cut := range len(complete) {
				broken = append(broken, complete[:cut])
			}
			for _, text := range broken {
				value.SetStr(text)
				require.Empty(t, readMetadata(t, span).Issued, text)
			}
		}
	}
}

func TestContentIsNeverParsedAsACall(t *testing.T) {
	for _, s := range responseFormats {
		span, ok := s.makeSpan(response{argBytes: 30})
		if !ok {
			continue
		}
		value := s.getResponseValue(span)
		posing := strings.ReplaceAll(value.Str(), call, "posing")
		parts := fmt.Sprintf(s.call, call, posing)
		if s.text != "" {
			parts += "," + fmt.Sprintf(s.text, strconv.Quote(posing))
		}
		value.SetStr(fmt.Sprintf(s.envelope, parts))
		require.Equal(t, []ID{NewID(call)}, readMetadata(t, span).Issued, s.name)
	}
}

func TestUnusualWellFormedOutputIsRead(t *testing.T) {
	for id, a := range map[string]attributes{
		"a/b":   {"gen_ai.output.messages": ` {"parts": {"\u0069d": "a\/b", "type": "tool_call", "builtin": false}}` + "\n"},
		"7":     {"gen_ai.output.messages": `[null, 1, [], {"parts": [{"content": "` + "\xff" + `\ud800"}, {"type": "tool_call", "id": 7}]}]`},
		"first": {"genkit:output": `{"candidates": [{"message": {"content": [{"toolRequest": {"ref": "first"}}]}}, {"message": {"content": [{"toolRequest": {"ref": "x"}}]}}]}`},
		"used":  {"genkit:output": `{"candidates": [{"message": {"content": [{"toolRequest": {"ref": "x"}}]}}], "message": {"content": [{"toolRequest": {"ref": "used"}}]}}`},
	} {
		require.Equal(t, []ID{NewID(id)}, readMetadata(t, makeModelCall(a)).Issued, a)
	}
}

// BenchmarkResponses times the reading of a model call against pdata's protobuf
// decoding and encoding of it, which any Collector spends.
func BenchmarkResponses(b *testing.B) {
	// This simulates a Collector's heap. Without it, pdata's time would be mostly garbage collection.
	defer runtime.KeepAlive(make([]byte, 64<<20))
	for _, s := range responseFormats {
		for _, r := range responses {
			span, ok := s.makeSpan(r)
			if !ok {
				continue
			}
			b.Run(s.name+"/"+r.name, func(b *testing.B) {
				var reader Reader
				require.ElementsMatch(b, r.listIssuedCalls(), reader.Read(span.Span).Issued)
				b.ReportAllocs()
				for b.Loop() {
					reader.Read(span.Span)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(timeProtobuf(b, tracetest.Request(span))), "x-protobuf")
			})
		}
	}
}

// timeProtobuf returns the mean time to decode and encode a request.
func timeProtobuf(b *testing.B, request ptrace.Traces) time.Duration {
	const rounds = 1000
	encoded, err := new(ptrace.ProtoMarshaler).MarshalTraces(request)
	start := time.Now()
	for i := 0; i < rounds && err == nil; i++ {
		request, err = new(ptrace.ProtoUnmarshaler).UnmarshalTraces(encoded)
		if err == nil {
			encoded, err = new(ptrace.ProtoMarshaler).MarshalTraces(request)
		}
	}
	require.NoError(b, err)
	return time.Since(start) / rounds
}
