package genai

import (
	"slices"
	"strings"
	"unicode"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

var (
	// modelCallKeyPrefixes start the keys of a call's parameters and content, which baggage has no reason to copy.
	modelCallKeyPrefixes = []string{
		"gen_ai.request.temperature", "gen_ai.request.max_tokens", "gen_ai.request.top_", "gen_ai.request.stream", ConventionsUsagePrefix,
		"gen_ai.input.messages", outputMessagesKey, "gen_ai.prompt.0.", "gen_ai.completion", "gcp.vertex.agent.llm_", "lk.response.",
	}
	// modelCallWords are the words that libraries put in the names of their model spans.
	modelCallWords = []string{"chat", "completion", "completions", "converse", "generate", "inference", "llm", "messages", "responses"}
	// protocolNamespaces start the keys of spans that describe a transport or another kind of service.
	protocolNamespaces = []string{"db", "faas", "http", "messaging", "net", "network", "rpc", "url"}
)

// recordsModelCall reports whether more than its requested model shows span to be a model call.
// Baggage copies the model, and possibly the provider, to every span of a request.
func (a *parsedAttributes) recordsModelCall(span ptrace.Span) bool {
	if a.hasCallResult(span) {
		return true
	}
	if hasProtocolKey(span.Attributes()) {
		return false
	}
	for key := range span.Attributes().All() {
		if key == "gen_ai.prompt" || slices.ContainsFunc(modelCallKeyPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			return true
		}
	}
	return slices.Contains(strings.Fields(span.Name()), a.model.value) ||
		(a.provider != "" && (span.Kind() == ptrace.SpanKindClient || (span.Kind() <= ptrace.SpanKindInternal && hasModelCallWord(span.Name()))))
}

// hasCallResult reports whether span has usage or anything else of a model's response.
func (a *parsedAttributes) hasCallResult(span ptrace.Span) bool {
	if a.hasTokens() || a.modalities.hasAny || a.flags&InvalidCount != 0 || a.hasResponse() || len(a.issuedCalls)+len(a.listedCalls) > 0 {
		return true
	}
	for _, event := range span.Events().All() {
		if outputEvents[event.Name()] != nil || hasUsageKey(&mappedAttributes{sent: event.Attributes()}) {
			return true
		}
	}
	return false
}

func hasProtocolKey(attributes pcommon.Map) bool {
	for key := range attributes.All() {
		if namespace, _, _ := strings.Cut(key, "."); slices.Contains(protocolNamespaces, namespace) {
			return true
		}
	}
	return false
}

func hasModelCallWord(spanName string) bool {
	words := strings.FieldsFunc(strings.ToLower(spanName), func(c rune) bool { return !unicode.IsLetter(c) })
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(modelCallWords, word) })
}
