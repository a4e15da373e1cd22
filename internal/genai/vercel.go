package genai

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// vercel is the AI SDK before version 7, which follows the conventions.
var vercel = dialect{
	usageKeys: []string{"ai.usage."},
	attributes: map[string]attributeReader{
		"ai.operationId":               readVercelOperation,
		"ai.telemetry.functionId":      stringReader(agentName, priorityDialect),
		"ai.toolCall.name":             stringReader(toolName, priorityDialect),
		"ai.toolCall.id":               stringReader(callID, priorityDialect),
		"ai.model.id":                  stringReader(modelName, priorityDialect),
		"ai.response.id":               stringReader(responseID, priorityDialect),
		"ai.response.finishReason":     readFinishReasons,
		"ai.finishReason":              readTokenLimit,
		"ai.response.finish_reason":    readTokenLimit,
		"ai.response.model":            stringReader(responseModel, priorityDialect),
		"ai.response.toolCalls":        deferForModel(readCallList),
		"ai.response.providerMetadata": deferForModel(readVercelMetadata),

		"ai.usage.inputTokens":                        countReader(Input, priorityDialect),
		"ai.usage.promptTokens":                       countReader(Input, priorityFallback),
		"ai.usage.tokens":                             countReader(Input, priorityFallback),
		"ai.usage.outputTokens":                       countReader(Output, priorityDialect),
		"ai.usage.completionTokens":                   countReader(Output, priorityFallback),
		"ai.usage.inputTokenDetails.cacheReadTokens":  countReader(CacheRead, priorityDialect),
		"ai.usage.cachedInputTokens":                  countReader(CacheRead, priorityFallback),
		"ai.usage.inputTokenDetails.cacheWriteTokens": countReader(CacheWrite, priorityDialect),
		"ai.usage.outputTokenDetails.reasoningTokens": countReader(Reasoning, priorityDialect),
		"ai.usage.reasoningTokens":                    countReader(Reasoning, priorityFallback),
		"ai.usage.totalTokens":                        totalReader(priorityDialect),
	},
}

func readVercelOperation(a *parsedAttributes, v pcommon.Value) {
	k := stepKind
	switch id := v.Str(); {
	case id == "":
		return
	case id == "ai.toolCall":
		k = toolKind
	case strings.HasSuffix(id, ".doGenerate"), strings.HasSuffix(id, ".doStream"):
		k = modelKind
	case strings.HasSuffix(id, ".doEmbed"):
		k = embeddingKind
	case id == "ai.generateText", id == "ai.streamText", id == "ai.generateObject", id == "ai.streamObject":
		k = agentKind
	}
	// The SDK's own operation takes precedence over a kind that a bridge derived from it.
	a.kind.setIfHigherPriority(k, priorityDialectKind+1)
}

// readVercelMetadata reads the provider's usage, which in version 4 is only Anthropic's two cache counts.
func readVercelMetadata(a *parsedAttributes, v pcommon.Value) {
	saveResponse(a, v)
	if strings.HasPrefix(v.Str(), `{"anthropic":{"cache`) && !strings.Contains(v.Str(), `"usage"`) {
		a.providerResponse.usage = findTopLevelObject(v.Str(), "anthropic")
	}
}
