package price

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

const fixture = "testdata/prices.json"

func newFinder(tb testing.TB, config Config) *Finder {
	table, err := config.Load()
	require.NoError(tb, err)
	return &Finder{Table: table}
}

// getInputPrice returns the price of a million tokens of short prompts.
func getInputPrice(f *Finder, response, request string) string {
	if cost := f.Price(&Call{Names: Names{response, request}, Tokens: genai.Usage{1e6}}).Cost; cost.PricedTokens > 0 {
		return cost.Amount.String()
	}
	return "unpriced"
}

func TestLookUp(t *testing.T) {
	f := newFinder(t, Config{File: fixture})
	for _, c := range []struct{ description, response, request, expected string }{
		{"the response comes first", "gpt-4o-2024-05-13", "gpt-4o", "5"},
		{"then the request", "gpt-4o-2024-08-06", "azure/gpt-4o", "2.2"},
		{"a deployment's name", "gpt-4o-mini-2024-07-18", "prod-chat", "0.15"},
		{"without a prefix", "", "openai/gpt-4o-mini", "0.15"},
		{"without a prefix after a colon", "", "openai:gpt-4o-mini", "0.15"},
		{"the provider's price without the date", "", "azure/gpt-4o-2024-11-20", "2.2"},
		{"a region's price", "", "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", "3.3"},
		{"another region", "", "eu.anthropic.claude-sonnet-4-5-20250929-v1:0", "3"},
		{"Vertex's date", "", "claude-sonnet-4-5@20250929", "3"},
		{"in another case", "", "GPT-4o", "2"},
		{"an entry in another case", "", "one/llama-3-70b", "0.5"},
		{"a tuned model", "ft:gpt-4o-2024-08-06:acme::a1", "", "3.75"},
		{"a tuned model is not its base", "ft:gpt-4o-mini-2024-07-18:acme::a1", "", "unpriced"},
		{"only the entry has a date", "", "claude-haiku-4-5", "1"},
		{"only the entry has a prefix", "", "qwen-plus-2025-07-28", "0.4"},
		{"the maker before a reseller", "", "gemini-2.5-flash", "0.3"},
		{"hosts disagree", "", "llama-3-70b", "unpriced"},
		{"another host", "", "third/qwen-plus", "unpriced"},
		{"another date", "", "claude-haiku-4-5-20260101", "unpriced"},
		{"another version", "", "deepseek/deepseek-v4", "unpriced"},
		{"a longer name", "", "gpt-4o-audio", "unpriced"},
		{"free on one host", "", "ollama/phi4", "0"},
		{"and not on others", "", "phi4", "unpriced"},
		{"billed by the query", "", "rerank-v3", "unpriced"},
		{"billed by the image", "", "1024-x-1024/painter", "unpriced"},
		{"the file's sample", "", "sample_spec", "unpriced"},
		{"no name", "", "", "unpriced"},
	} {
		assert.Equal(t, c.expected, getInputPrice(f, c.response, c.request), c.description)
	}
}

func TestModelsTakePrecedenceOverTheFile(t *testing.T) {
	f := newFinder(t, Config{File: fixture, Models: map[string]ModelConfig{
		"gpt-4o": {Input: new(1.0)}, "router": {Input: new(7.0)}, "azure/gpt-4o-mini": {Input: new(8.0)}, "Mine": {Input: new(0.0)},
	}})
	for _, c := range []struct{ description, response, request, expected string }{
		{"the same name", "", "gpt-4o", "1"},
		{"the file has the date", "gpt-4o-2024-05-13", "gpt-4o", "1"},
		{"a dialect with only the response", "", "gpt-4o-2024-05-13", "1"},
		{"another model answered", "gpt-4o-mini", "router", "0.15"},
		{"another one under a date that has no entry", "gpt-4o-mini-2030-01-01", "gpt-4o", "0.15"},
		{"another one of the user's", "mine-2030-01-01", "gpt-4o", "0"},
		{"an unknown one answered", "secret", "router", "7"},
		{"one provider's price", "gpt-4o-mini", "azure/gpt-4o-mini", "8"},
		{"is not the others'", "", "gpt-4o-mini", "0.15"},
		{"free", "", "mine", "0"},
	} {
		assert.Equal(t, c.expected, getInputPrice(f, c.response, c.request), c.description)
	}
}

func TestCost(t *testing.T) {
	f := newFinder(t, Config{File: fixture})
	for _, c := range []struct {
		description, model, expected string
		tokens                       genai.Usage
		unpriced                     int64
	}{
		{"plain", "gpt-4o-mini", "0.0001131", genai.Usage{522, 58}, 0},
		{"cached", "claude-sonnet-4-5", "0.00315", genai.Usage{1700, 20, 1000, 600}, 0},
		{"a cache without a price is input", "gpt-4o", "0.002", genai.Usage{1000, 0, 400, 100}, 0},
		{"the former key of cache hits", "deepseek/deepseek-v3", "0.00007", genai.Usage{1000, 0, 1000}, 0},
		{"parts above their whole", "claude-sonnet-4-5", "0.00003", genai.Usage{100, 0, 5000, 5000}, 0},
		{"at the threshold", "claude-sonnet-4-5", "0.615", genai.Usage{200_000, 1000}, 0},
		{"above it, the whole call", "claude-sonnet-4-5", "1.222506", genai.Usage{200_001, 1000}, 0},
		{"the cache counts toward it", "claude-sonnet-4-5", "0.495", genai.Usage{300_000, 0, 200_000, 100_000}, 0},
		{"reasoning follows output", "gemini/gemini-2.5-flash", "0.065", genai.Usage{200_000, 1000, 0, 0, 500}, 0},
		{"the first range", "dashscope/qwen-plus", "0.00092", genai.Usage{1000, 200, 0, 0, 100}, 0},
		{"past the last", "dashscope/qwen-plus", "2.4036", genai.Usage{2e6, 1000}, 0},
		{"output without a price", "text-embedding-3-small", "0.00002", genai.Usage{1000, 7}, 7},
		{"no price", "secret", "0", genai.Usage{1000, 7}, 1007},
	} {
		cost := f.Price(newCall(c.model, c.tokens, genai.Billing{})).Cost
		assert.Equal(t, c.expected, cost.Amount.String(), c.description)
		assert.Equal(t, c.unpriced, c.tokens[genai.Input]+c.tokens[genai.Output]-cost.PricedTokens, c.description)
	}
}

func TestModelNamesAreNormalized(t *testing.T) {
	var f Finder
	for expected, spellings := range map[string][]string{
		"gpt-4o-mini":            {"gpt-4o-mini-2024-07-18", "openai/gpt-4o-mini", "openai:gpt-4o-mini", " GPT-4o-mini", "openrouter/openai/gpt-4o-mini"},
		"claude-sonnet-4-5":      {"claude-sonnet-4-5-20250929", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5@20250929", "claude-sonnet-4-5-latest"},
		"gemini-2.0-flash":       {"models/gemini-2.0-flash", "gemini-2.0-flash-001"},
		"gpt-3.5-turbo":          {"gpt-3.5-turbo-0125"},
		"mistral-large":          {"mistral-large-2411", "mistral/mistral-large-latest"},
		"command-r":              {"command-r-08-2024"},
		"ft:gpt-4o":              {"ft:gpt-4o-2024-08-06:acme::a1"},
		"mistral":                {"mistral:latest"},
		"nova-pro-v1:0":          {"us.amazon.nova-pro-v1:0"},
		"deepseek-v3":            nil,
		"llama3-70b-8192":        nil,
		"text-embedding-ada-002": nil,
		"gemma:7b":               nil,
		"mistral:instruct":       nil,
		"glm-4.5":                nil,
		"-latest":                nil,
		"":                       nil,
	} {
		for _, name := range append(spellings, expected) {
			assert.Equal(t, expected, f.FindModelName(Names{Request: name}), name)
		}
	}
	assert.Equal(t, "gpt-4o", f.FindModelName(Names{"gpt-4o-2024-08-06", "prod-chat"}))
	assert.Equal(t, "gpt-4o", f.FindModelName(Names{"unknown", "gpt-4o"}))
}

func TestFinderCacheIsBounded(t *testing.T) {
	f := newFinder(t, Config{File: fixture})
	for i := range 3 * maxCacheEntries {
		require.Equal(t, "2", getInputPrice(f, strconv.Itoa(i), "gpt-4o"))
		f.FindModelName(Names{Request: strconv.Itoa(i)})
		require.LessOrEqual(t, max(len(f.entries.items), len(f.modelNames.items)), maxCacheEntries)
	}
}

func TestCacheHitDoesNotAllocate(t *testing.T) {
	f := newFinder(t, Config{File: fixture})
	call := newCall("OpenAI/GPT-4o", genai.Usage{100, 10, 5}, genai.Billing{Providers: "azure,openai", Tier: "default"})
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		f.FindModelName(call.Names)
		f.Price(call)
	}))
}

func BenchmarkPrice(b *testing.B) {
	f := newFinder(b, Config{File: fixture})
	for _, distinct := range []int{1, 10 * maxCacheEntries} {
		names := make([]Names, distinct)
		for i := range names {
			names[i] = Names{fmt.Sprintf("host%d/gpt-4o-mini-2024-07-18", i), "gpt-4o-mini"}
		}
		b.Run(fmt.Sprint(distinct, " names"), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				f.Price(&Call{Names: names[i%distinct], Tokens: genai.Usage{522, 58, 100}, PromptTokens: 522})
			}
		})
	}
}
