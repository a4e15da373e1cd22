package genai

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

var openInference = dialect{
	usageKeys: []string{"llm.token_count."},
	attributes: map[string]attributeReader{
		"openinference.span.kind": kindReader(map[string]kind{
			"agent": agentKind, "llm": modelKind, "embedding": embeddingKind, "tool": toolKind,
		}),
		"agent.name":           stringReader(agentName, priorityDialect),
		"graph.node.id":        stringReader(agentName, priorityFallback),
		"tool.name":            stringReader(toolName, priorityDialect),
		"llm.model_name":       stringReader(modelName, priorityDialect),
		"embedding.model_name": stringReader(modelName, priorityDialect),
		"tool.id":              stringReader(callID, priorityFallback),
		"tool_call.id":         stringReader(callID, priorityDeprecated),
		"tool.call_id":         stringReader(callID, priorityDialect),
		"session.id":           stringReader(conversationID, priorityDialect),
		"llm.finish_reason":    readFinishReasons,
		"llm.stop_reason":      readTokenLimit,
		"output.value":         deferForModel(readOpenInferenceOutput),

		"llm.token_count.prompt":                       countReader(Input, priorityDialect),
		"llm.token_count.completion":                   countReader(Output, priorityDialect),
		"llm.token_count.prompt_details.cache_read":    countReader(CacheRead, priorityDialect),
		"llm.token_count.prompt_details.cache_write":   countReader(CacheWrite, priorityDialect),
		"llm.token_count.completion_details.reasoning": countReader(Reasoning, priorityDialect),
		"llm.token_count.total":                        totalReader(priorityDialect),
	},
	indexedKeys: []indexedKey{
		{prefix: "llm.output_messages.", suffix: ".tool_call.id", read: readIssuedCall},
		{prefix: "llm.output_messages.", suffix: ".tool_call.function.name", read: readIssuedCallName},
		{prefix: "llm.output_messages.", suffix: ".finish_reason", read: readTokenLimit},
	},
}

func readOpenInferenceOutput(a *parsedAttributes, v pcommon.Value) {
	saveResponse(a, v)
	if a.flags&RequestedTools != 0 && len(a.issuedCalls) == 0 {
		readOutput(a, v)
	}
}

// preparesRequest recognizes the span in which LlamaIndex only builds a request. It has the kind of a model call.
func (a *parsedAttributes) preparesRequest(spanName string) bool {
	return strings.HasSuffix(spanName, "._prepare_chat_with_tools") && !a.hasTokens()
}
