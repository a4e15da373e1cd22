package genai

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// openLLMetry has the conventions' usage keys. A known operation name takes precedence
// over its kinds, since it labels some tools as tasks.
var openLLMetry = dialect{
	usageKeys: []string{"llm.usage."},
	attributes: map[string]attributeReader{
		"traceloop.span.kind":        readTraceloopKind,
		"traceloop.entity.name":      readEntityName,
		"llm.request.type":           readRequestType,
		"llm.response.finish_reason": readTokenLimit,
		"llm.response.stop_reason":   readTokenLimit,

		"llm.request.model":  stringReader(modelName, priorityDialect),
		"llm.response.model": chainReaders(stringReader(modelName, priorityFallback), stringReader(responseModel, priorityDialect)),

		"llm.usage.prompt_tokens":     countReader(Input, priorityDialect),
		"llm.usage.completion_tokens": countReader(Output, priorityDialect),
		"llm.usage.total_tokens":      totalReader(priorityDialect),
		"llm.usage.reasoning_tokens":  countReader(Reasoning, priorityDialect),
	},
	indexedKeys: []indexedKey{
		{prefix: "gen_ai.completion.", infix: ".tool_calls.", suffix: ".id", read: readIssuedCall},
		{prefix: "gen_ai.completion.", infix: ".tool_calls.", suffix: ".name", read: readIssuedCallName},
		{prefix: "gen_ai.completion.", suffix: ".finish_reason", read: readFinishReasons},
	},
}

func readTraceloopKind(a *parsedAttributes, v pcommon.Value) {
	switch v.Str() {
	case "agent", "workflow":
		a.kind.setIfHigherPriority(agentKind, priorityDialect)
	case "tool":
		a.kind.setIfHigherPriority(toolKind, priorityDialect)
	case "task":
		a.kind.setIfHigherPriority(stepKind, priorityFallback)
	}
}

func readRequestType(a *parsedAttributes, v pcommon.Value) {
	switch request := v.Str(); {
	case request == "":
	case strings.Contains(request, "embed"), strings.Contains(request, "rerank"):
		a.kind.setIfHigherPriority(embeddingKind, priorityDeprecated)
	default:
		a.kind.setIfHigherPriority(modelKind, priorityDeprecated)
	}
}
