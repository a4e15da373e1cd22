package genai

import (
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// liteLLM has input and output in the conventions' attributes. The details, which have
// their own prices, are only in the string form of a Python dictionary.
var liteLLM = dialect{
	attributes: map[string]attributeReader{"metadata.usage_object": readLiteLLMUsage},
	// The middle of the key is the provider.
	indexedKeys: []indexedKey{{prefix: "llm.", suffix: ".stop_reason", read: readTokenLimit}},
}

var liteLLMDetailKeys = [countKinds]string{CacheRead: "'cached_tokens': ", CacheWrite: "'cache_creation_input_tokens': ", Reasoning: "'reasoning_tokens': "}

func readLiteLLMUsage(a *parsedAttributes, v pcommon.Value) {
	for count := CacheRead; count <= Reasoning; count++ {
		_, rest, _ := strings.Cut(v.Str(), liteLLMDetailKeys[count])
		number := rest[:len(rest)-len(strings.TrimLeft(rest, digits))]
		if number == "" {
			continue
		}
		if n, _ := strconv.ParseInt(number, 10, 64); n > 0 && n <= maxCount {
			a.usage[count].setIfHigherPriority(n, priorityFallback)
		}
	}
}
