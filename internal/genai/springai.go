package genai

import "go.opentelemetry.io/collector/pdata/pcommon"

// springAI leaves model calls to the conventions, and calls the operation of its other spans "framework".
var springAI = dialect{
	attributes: map[string]attributeReader{
		"spring.ai.kind": sharedKindReader(map[string]kind{"chat_client": agentKind, "tool_call": toolKind}),

		"spring.ai.tool.definition.name":        stringReader(toolName, priorityDialect),
		"spring.ai.tool.call.id":                stringReader(callID, priorityDialect),
		"spring.ai.chat.client.conversation.id": stringReader(conversationID, priorityDialect),
	},
	ambiguousKeys: map[string]attributeReader{"gen_ai.operation.name": readSpringOperation},
}

// readSpringOperation detects version 1, whose tools are not yet execute_tool.
func readSpringOperation(a *parsedAttributes, v pcommon.Value) {
	if v.Str() == "framework" && a.kind.value.role == Tool {
		a.flags |= RunningTotals
	}
}
