package genai

import "go.opentelemetry.io/collector/pdata/pcommon"

// claudeCode is also what the Claude Agent SDK writes. Its counts are Anthropic's, unchanged.
var claudeCode = dialect{
	usageKeys: []string{"input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens"},
	spanNames: map[string]prioritized[kind]{
		"claude_code.interaction":          {agentKind, priorityDialectKind},
		"claude_code.llm_request":          {modelKind, priorityDialectKind},
		"claude_code.tool":                 {toolKind, priorityDialectKind},
		"claude_code.tool.execution":       {otherKind, priorityDialectKind},
		"claude_code.tool.blocked_on_user": {otherKind, priorityDialectKind},
	},
	ambiguousKeys: map[string]attributeReader{
		"model":       stringReader(modelName, priorityDialect),
		"stop_reason": readFinishReasons,
		"tool_name":   stringReader(toolName, priorityDialect),
		"tool_use_id": stringReader(callID, priorityDialect),
		"success":     readClaudeCodeSuccess,

		"input_tokens":          chainReaders(countReader(Input, priorityDialect), func(a *parsedAttributes, _ pcommon.Value) { a.cacheExclusivePriority = priorityDialect }),
		"output_tokens":         countReader(Output, priorityDialect),
		"cache_read_tokens":     countReader(CacheRead, priorityDialect),
		"cache_creation_tokens": countReader(CacheWrite, priorityDialect),
	},
}

func readClaudeCodeSuccess(a *parsedAttributes, v pcommon.Value) {
	if v.AsString() == "false" {
		a.flags |= Failed
	}
}
