package genai

import (
	"regexp"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// A usageObject is a JSON object of token counts, with a provider's or a library's keys.
type usageObject struct {
	usage Usage
	total int64
	// toolInput is the input from Gemini's built-in tools, which its input count excludes.
	toolInput int64
	// providerKeys marks the details that have the keys of a provider that excludes them from its counts.
	providerKeys TokenConvention
	// hasPromptKey is set by OpenAI's key for input, which always includes the cache.
	hasPromptKey bool
	// hasInvalidCount is set by a count that is negative or not a number.
	hasInvalidCount bool
}

// parseUsageObject returns the zero value if object is malformed.
func parseUsageObject(object string) (r usageObject) {
	if !r.parse(object, func(string, int64) {}) {
		return usageObject{}
	}
	return r
}

// parse calls visit for each top-level count, and reports whether object is well formed.
func (r *usageObject) parse(object string, visit func(key string, n int64)) bool {
	return parseJSON(object, func(j *jsonReader) {
		j.readMembers(func(key string) {
			if j.isNext('{') && (strings.HasSuffix(key, "_details") || strings.HasSuffix(key, "Details")) {
				j.readMembers(func(details string) { r.readCount(j, details) })
				return
			}
			n := r.readCount(j, key)
			if n > 0 {
				visit(key, n)
			}
		})
	})
}

func (r *usageObject) readCount(j *jsonReader, key string) int64 {
	if !j.isNext('0') && !j.isNext('"') {
		return 0
	}
	number, err := strconv.ParseFloat(strings.Trim(j.readRaw(), `"`), 64)
	n, isValid := validateCount(number)
	if err != nil || !isValid {
		r.hasInvalidCount = r.hasInvalidCount || isCountKey(key)
		return 0
	}
	if n > 0 {
		r.setCount(key, n)
	}
	return n
}

// isCountKey reports whether key names a token count other than the total, as a provider's key or a Langfuse bucket.
func isCountKey(key string) bool {
	var probe usageObject
	probe.setCount(key, 1)
	return probe.usage != Usage{} || strings.Contains(key, "input") || strings.Contains(key, "output")
}

// nonFinitePattern matches the floats that Python's json module writes and JSON lacks.
var nonFinitePattern = regexp.MustCompile(`":\s*(NaN|-?Infinity)`)

// getUsageJSON returns the text of an attribute that holds a library's counts, with non-finite numbers quoted.
func getUsageJSON(v pcommon.Value) string {
	text := v.Str()
	if strings.Contains(text, "NaN") || strings.Contains(text, "Infinity") {
		return nonFinitePattern.ReplaceAllString(text, `":"NaN"`)
	}
	return text
}

func (r *usageObject) setCount(key string, n int64) {
	u := &r.usage
	switch key {
	case "input_tokens", "inputTokens", "prompt_token_count", "promptTokenCount":
		u[Input] = n
	case "prompt_tokens", "promptTokens":
		u[Input] = n
		r.hasPromptKey = true
	case "output_tokens", "outputTokens", "completion_tokens", "completionTokens", "candidates_token_count", "candidatesTokenCount":
		u[Output] = n
	case "total", "total_tokens", "totalTokens", "total_token_count", "totalTokenCount":
		r.total = n
	case "cache_read_input_tokens", "cacheReadInputTokens":
		u[CacheRead] = n
		r.providerKeys |= InputExcludesCache
	case "cache_creation_input_tokens", "cacheCreationInputTokens", "cacheWriteInputTokens":
		u[CacheWrite] = n
		r.providerKeys |= InputExcludesCache
	case "cache_read", "cached_tokens", "cachedTokens", "cached_content_token_count", "cachedContentTokenCount", "cachedContentTokens":
		u[CacheRead] = n
	case "cache_creation", "cache_write_tokens":
		u[CacheWrite] = n
	case "thoughts_token_count", "thoughtsTokenCount", "thoughtsTokens":
		u[Reasoning] = n
		r.providerKeys |= OutputExcludesReasoning
	case "reasoning", "reasoning_tokens", "reasoningTokens":
		u[Reasoning] = n
	case "tool_use_prompt_token_count", "toolUsePromptTokenCount":
		r.toolInput = n
	}
}

// getBilledUsage returns the counts of a provider's response with their details included.
// A gateway may keep a provider's keys but include the details, which its total shows.
func (r *usageObject) getBilledUsage() Usage {
	u := r.usage
	add := func(count Count, tokens int64) {
		if r.total == 0 || r.total >= u[Input]+u[Output]+tokens {
			u[count] += tokens
		}
	}
	if r.providerKeys&OutputExcludesReasoning != 0 {
		add(Output, u.DetailTokens(Output))
	}
	add(Input, r.toolInput)
	if r.providerKeys&InputExcludesCache != 0 && !r.hasPromptKey {
		add(Input, u.DetailTokens(Input))
	}
	return u
}

// mergeInto adds the counts to a as if they were the span's own attributes.
func (r *usageObject) mergeInto(a *parsedAttributes, level priority) {
	if r.hasInvalidCount {
		a.flags |= InvalidCount
	}
	for count, n := range r.usage {
		if n > 0 {
			a.usage[count].setIfHigherPriority(n, level)
		}
	}
	if r.total > 0 {
		a.total.setIfHigherPriority(r.total, level)
	}
}

// readUsageObject reads an attribute that holds a library's counts as JSON.
func readUsageObject(a *parsedAttributes, v pcommon.Value) {
	r := parseUsageObject(getUsageJSON(v))
	r.mergeInto(a, priorityDialect)
}
