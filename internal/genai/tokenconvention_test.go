package genai

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const (
	anthropicUsage = `"usage": {"input_tokens": 100, "cache_creation": {"ephemeral_5m_input_tokens": 20}, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 30, "output_tokens": 10}`
	anthropic      = `{"id": "msg_1", ` + anthropicUsage + `}`
	cacheWrite     = "gen_ai.usage.cache_write.input_tokens"
)

func makeCallWithUsage(input, output int64) tracetest.Span {
	return makeModelCall(nil).Usage(input, output)
}

func TestCountsAreCorrectedOnlyIfConfirmed(t *testing.T) {
	long := `"content": "` + strings.Repeat(`say \"usage\": {\"input_tokens\": 1} `, 3000) + `"`
	recorded := func(s tracetest.Span, response string) tracetest.Span { return s.Set("output.value", response) }
	langfuse := func(details string) tracetest.Span {
		return makeModelCall(attributes{"langfuse.observation.usage_details": details})
	}
	claude := makeSpan(attributes{"input_tokens": 100, "output_tokens": 10, "cache_read_tokens": 30})
	claude.SetName("claude_code.llm_request")
	for name, test := range map[string]struct {
		span     tracetest.Span
		expected Usage
		added    Correction
		excess   int64
	}{
		"either form":                   {span: makeCallWithUsage(100, 10).Cached(30).Reasoning(4), expected: Usage{100, 10, 30, 0, 4}},
		"all input cached":              {span: makeCallWithUsage(100, 10).Cached(100).Total(110), expected: Usage{100, 10, 100}},
		"both parts above":              {span: makeCallWithUsage(1, 2).Cached(30).Reasoning(4), expected: Usage{31, 6, 30, 0, 4}, added: Correction{30, 4}},
		"a total without the cache":     {span: makeCallWithUsage(1, 2).Cached(30).Total(3), expected: Usage{31, 2, 30}, added: Correction{30}},
		"reasoning by the total":        {span: makeCallWithUsage(100, 10).Cached(30).Reasoning(4).Total(114), expected: Usage{100, 14, 30, 0, 4}, added: Correction{0, 4}},
		"only the writes beside":        {span: makeCallWithUsage(100, 10).Cached(90).Set(cacheWrite, 20).Total(130), expected: Usage{120, 10, 90, 20}, added: Correction{20}},
		"two ways to the total":         {span: makeCallWithUsage(100, 10).Cached(4).Reasoning(4).Total(114), expected: Usage{100, 10, 4, 0, 4}, excess: 4},
		"more than the parts explain":   {span: makeCallWithUsage(1, 10).Cached(30).Total(50), expected: Usage{31, 10, 30}, added: Correction{30}, excess: 9},
		"parts above the total":         {span: makeCallWithUsage(100, 10).Total(105), expected: Usage{100, 10}, excess: -5},
		"an embedding's total":          {span: makeModelCall(attributes{"gen_ai.operation.name": "embeddings"}).Total(8), expected: Usage{8}},
		"the response":                  {span: recorded(makeCallWithUsage(100, 10).Total(110), anthropic), expected: Usage{150, 10, 30, 20}, added: Correction{50}},
		"a response that agrees":        {span: recorded(makeCallWithUsage(150, 10), anthropic), expected: Usage{150, 10, 30, 20}},
		"writes only in the response":   {span: recorded(makeCallWithUsage(130, 10).Cached(30), anthropic), expected: Usage{150, 10, 30, 20}, added: Correction{20}},
		"another call's response":       {span: recorded(makeCallWithUsage(70, 3), anthropic), expected: Usage{70, 3}},
		"a cut response":                {span: recorded(makeCallWithUsage(100, 10), anthropic[:len(anthropic)-9]), expected: Usage{100, 10}},
		"only the response":             {span: recorded(makeModelCall(nil), anthropic), expected: Usage{150, 10, 30, 20}, added: Correction{50}},
		"only an earlier one inside it": {span: recorded(makeModelCall(nil), `{"history": [`+anthropic+`]}`)},
		"counts after long content":     {span: recorded(makeCallWithUsage(100, 10), `{`+long+`, `+anthropicUsage+`}`), expected: Usage{150, 10, 30, 20}, added: Correction{50}},
		"counts before long content":    {span: recorded(makeCallWithUsage(100, 10), `{`+anthropicUsage+`, `+long+`}`), expected: Usage{150, 10, 30, 20}, added: Correction{50}},
		"counts that the total asks for": {
			span: recorded(makeCallWithUsage(100, 10).Total(160), `{`+long+`, `+anthropicUsage+`, `+long+`}`), expected: Usage{150, 10, 30, 20}, added: Correction{50},
		},
		"a gateway's response": {
			span: recorded(makeCallWithUsage(100, 10), `{"usage":{"prompt_tokens":100,"completion_tokens":10,"cache_read_input_tokens":30}}`), expected: Usage{100, 10, 30},
		},
		"thoughts that are counted in": {
			span: recorded(makeCallWithUsage(100, 10), `{"usageMetadata":{"promptTokenCount":100,"candidatesTokenCount":10,"thoughtsTokenCount":4,"totalTokenCount":110}}`), expected: Usage{100, 10, 0, 0, 4},
		},
		"Gemini's own tools": {
			span: recorded(makeCallWithUsage(100, 10), `{"usage_metadata":{"prompt_token_count":100,"candidates_token_count":10,"tool_use_prompt_token_count":7}}`), expected: Usage{107, 10}, added: Correction{7},
		},
		"cache counts alone in Vercel's metadata": {
			span: makeCallWithUsage(5, 10).Set("ai.response.providerMetadata", `{"anthropic":{"cacheCreationInputTokens":20,"cacheReadInputTokens":0}}`), expected: Usage{25, 10, 0, 20}, added: Correction{20},
		},
		"Claude Code":               {span: claude, expected: Usage{130, 10, 30}, added: Correction{30}},
		"Langfuse's bare reasoning": {span: langfuse(`{"input":100,"output":10,"reasoning_tokens":5,"total":115}`), expected: Usage{100, 15, 0, 0, 5}},
		"Langfuse's buckets":        {span: langfuse(`{"input":100,"input_cache_read":30,"input_cache_creation":20,"input_audio":1,"output":10,"output_reasoning":4}`), expected: Usage{151, 14, 30, 20, 4}},
		"with Anthropic's key":      {span: langfuse(`{"input":100,"cache_read_input_tokens":30,"output":10}`), expected: Usage{130, 10, 30}},
		"buckets that overlap":      {span: langfuse(`{"input":100,"input_cache_read":30,"output":10,"total":110}`), expected: Usage{100, 10, 30}},
		"OpenAI's object":           {span: langfuse(`{"prompt_tokens":100,"completion_tokens":10,"prompt_tokens_details":{"cached_tokens":30}}`), expected: Usage{100, 10, 30}},
	} {
		t.Run(name, func(t *testing.T) {
			metadata := readMetadata(t, test.span)
			assert.Equal(t, test.expected, metadata.Usage)
			assert.Equal(t, test.added, metadata.Added)
			assert.Equal(t, test.excess, metadata.Excess)
		})
	}
}

func TestRepairedCountsAreNotCorrectedTwice(t *testing.T) {
	metadata := readMetadata(t, makeCallWithUsage(130, 10).Cached(30).SetAll(attributes{
		OriginalPrefix + RepairedKeys[Input]: 100, OriginalPrefix + RepairedKeys[Output]: 10, OriginalPrefix + RepairedKeys[CacheRead]: 30,
	}))
	metadata.ApplyConvention(InputExcludesCache)
	assert.Equal(t, Usage{Input: 130, Output: 10, CacheRead: 30}, metadata.Usage)
	assert.Equal(t, Usage{Input: 130, Output: 10}, metadata.NaiveUsage())
}

func TestModelNames(t *testing.T) {
	for pair, expected := range map[[2]string]bool{
		{"gpt-4o", "openai/GPT-4o-2024-08-06"}:                                true,
		{"claude-sonnet-4-5", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"}: true,
		{"claude-3.5-haiku-latest", "claude-3-5-haiku@20241022"}:              true,
		{"anthropic", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"}:         true,
		{"google-gla:gemini-2.0-flash", "models/gemini-2.0-flash-001"}:        true,
		{"", "m1"}:                                                     true,
		{"openai", "my-deployment"}:                                    true,
		{"gpt-4o", "gpt-4o-mini"}:                                      false,
		{"gpt-4o-2024-05-13", "gpt-4o-2024-08-06"}:                     false,
		{"claude-sonnet-4", "claude-sonnet-4-5"}:                       false,
		{"text-embedding-004", "text-embedding-005"}:                   false,
		{"amazon.titan-embed-text-v1", "amazon.titan-embed-text-v2:0"}: false,
		{"mistral:7b", "gemma:7b"}:                                     false,
		{"cohere", "text-embedding-3-small"}:                           false,
		{"command-r", "command-r-08-2024"}:                             true,
		{"command-r-03-2024", "command-r-08-2024"}:                     false,
		{"gemini-2.5-flash-preview", "gemini-2.5-flash-preview-05-20"}: true,
		{"claude-sonnet-4-0", "claude-sonnet-4-20250514"}:              true,
		{"azure_openai", "gpt-4o"}:                                     true,
		{"xai", "gpt-4o"}:                                              false,
		{"openrouter", "grok-4"}:                                       true,
		{"cohere", "openai"}:                                           false,
	} {
		assert.Equal(t, expected, ParseModelName(pair[0]).IsCompatible(ParseModelName(pair[1])), pair)
		assert.Equal(t, expected, ParseModelName(pair[1]).IsCompatible(ParseModelName(pair[0])), pair)
	}
}
