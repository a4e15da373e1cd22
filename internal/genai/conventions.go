package genai

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// ConventionsUsagePrefix starts the usage keys of the GenAI conventions.
const ConventionsUsagePrefix = "gen_ai.usage."

// CountNames holds the conventions' name for each [Count].
var CountNames = [countKinds]string{
	Input:      "input_tokens",
	Output:     "output_tokens",
	CacheRead:  "cache_read.input_tokens",
	CacheWrite: "cache_write.input_tokens",
	Reasoning:  "reasoning.output_tokens",
}

// conventions are OpenTelemetry's GenAI conventions, with their deprecated keys
// and the keys that libraries have added under the same prefix.
var conventions = dialect{
	usageKeys: []string{ConventionsUsagePrefix},
	attributes: map[string]attributeReader{
		OperationKey:                     readOperation,
		"gen_ai.agent.name":              stringReader(agentName, priorityStandard),
		"gen_ai.workflow.name":           stringReader(agentName, priorityDeprecated),
		"gen_ai.tool.name":               nameReader(toolName),
		"gen_ai.tool.call.id":            readToolCallID,
		"gen_ai.request.model":           nameReader(modelName),
		"gen_ai.response.model":          chainReaders(stringReader(modelName, priorityDeprecated), stringReader(responseModel, priorityStandard)),
		"gen_ai.response.id":             stringReader(responseID, priorityStandard),
		"gen_ai.response.finish_reasons": readFinishReasons,
		"gen_ai.response.finish_reason":  readFinishReasons,
		"gen_ai.response.tool_calls":     deferForModel(readCallList),
		"gen_ai.provider.name":           readProvider,
		"gen_ai.system":                  readProvider,
		"gen_ai.tool.call_id":            stringReader(callID, priorityDeprecated),
		"anthropic.message.stop_reason":  readFinishReasons,
		"gen_ai.conversation.id":         stringReader(conversationID, priorityStandard),
		outputMessagesKey:                deferForModel(readOutput),
		"gen_ai.response.cached":         readResponseCached,
		"gen_ai.transfer.mode":           readTransferMode,
		"a2a.task.state":                 readTaskState,
		"mcp.method.name":                func(a *parsedAttributes, _ pcommon.Value) { a.flags |= MCP },

		"gen_ai.response.stop_reason":               readTokenLimit,
		"gen_ai.response.incomplete_reason":         readTokenLimit,
		"gen_ai.response.incomplete_details.reason": readTokenLimit,
		"openai.response.incomplete_details.reason": readTokenLimit,

		"gen_ai.usage.input_tokens":                countReader(Input, priorityStandard),
		"gen_ai.usage.prompt_tokens":               countReader(Input, priorityDeprecated),
		"gen_ai.usage.output_tokens":               countReader(Output, priorityStandard),
		"gen_ai.usage.completion_tokens":           countReader(Output, priorityDeprecated),
		"gen_ai.usage.cache_read.input_tokens":     countReader(CacheRead, priorityStandard),
		"gen_ai.usage.cache_read_input_tokens":     countReader(CacheRead, priorityDeprecated),
		"gen_ai.usage.details.cache_read_tokens":   countReader(CacheRead, priorityDialect),
		"gen_ai.usage.cache_write.input_tokens":    countReader(CacheWrite, priorityStandard),
		"gen_ai.usage.cache_creation.input_tokens": countReader(CacheWrite, priorityDeprecated),
		"gen_ai.usage.cache_creation_input_tokens": countReader(CacheWrite, priorityDialect),
		"gen_ai.usage.cache_write_input_tokens":    countReader(CacheWrite, priorityDialect),
		"gen_ai.usage.details.cache_write_tokens":  countReader(CacheWrite, priorityFallback),
		"gen_ai.usage.reasoning.output_tokens":     countReader(Reasoning, priorityStandard),
		"gen_ai.usage.reasoning_tokens":            countReader(Reasoning, priorityDeprecated),
		"gen_ai.usage.details.reasoning_tokens":    countReader(Reasoning, priorityDialect),
		"gen_ai.usage.total_tokens":                totalReader(priorityStandard),

		"gen_ai.usage.prompt_tokens_details.cached_tokens":         countReader(CacheRead, priorityFallback),
		"gen_ai.usage.input_tokens.cached":                         countReader(CacheRead, priorityFallback),
		"gen_ai.usage.input_cached_tokens":                         countReader(CacheRead, priorityFallback),
		"gen_ai.usage.cached_tokens":                               countReader(CacheRead, priorityFallback),
		"gen_ai.usage.cache_read_tokens":                           countReader(CacheRead, priorityFallback),
		"gen_ai.usage.prompt_tokens_details.cache_creation_tokens": countReader(CacheWrite, priorityFallback),
		"gen_ai.usage.input_tokens.cache_write":                    countReader(CacheWrite, priorityFallback),
		"gen_ai.usage.cache_creation_tokens":                       countReader(CacheWrite, priorityFallback),
		"gen_ai.usage.completion_tokens_details.reasoning_tokens":  countReader(Reasoning, priorityFallback),
		"gen_ai.usage.thoughts_tokens":                             countReader(Reasoning, priorityFallback),
		"gen_ai.usage.output_tokens.reasoning":                     countReader(Reasoning, priorityFallback),
	},
	modelEvents: outputEvents,
}

// getOperationKind returns the kind for one of the conventions' operations, which also start span names.
func getOperationKind(name string) (k kind, known bool) {
	switch name {
	case "chat", "generate_content", "text_completion", "realtime_inference":
		return modelKind, true
	case "embeddings":
		return embeddingKind, true
	case "execute_tool":
		return toolKind, true
	case "invoke_agent", "invoke_runner":
		return agentKind, true
	case "invoke_workflow":
		return kind{Agent, Workflow}, true
	case "create_agent":
		return otherKind, true
	}
	return k, false
}

const fetchOperation = "fetch_response"

// isStepOperation recognizes the conventions' operations that run no inference, even if their span names a model.
func isStepOperation(name string) bool {
	return name == "retrieval" || strings.HasSuffix(name, "_memory") || strings.HasSuffix(name, "_memory_store")
}

// IsOperation reports whether name is one of the conventions' operations.
func IsOperation(name string) bool {
	_, hasKind := getOperationKind(name)
	return hasKind || isStepOperation(name) || name == fetchOperation || name == "plan"
}

// nonstandardOperations are those of Gemini CLI and Spring AI, and reranking.
var nonstandardOperations = map[string]kind{
	"user_prompt": agentKind, "agent_call": agentKind, "llm_call": modelKind, "tool_call": toolKind,
	"schedule_tool_calls": stepKind, "embedding": embeddingKind, "rerank": embeddingKind,
}

func readOperation(a *parsedAttributes, v pcommon.Value) {
	k, known := getOperationKind(v.Str())
	if !known {
		k, known = nonstandardOperations[v.Str()]
	}
	if !known {
		a.operation = v.Str()
		return
	}
	a.kind.setIfHigherPriority(k, priorityStandard)
	if v.Str() == "generate_content" {
		a.provider = "gemini"
	}
}

func readProvider(a *parsedAttributes, v pcommon.Value) { a.provider = cmp.Or(a.provider, v.Str()) }

// isGemini reports whether a model is one that finishes with "stop" for tool calls too.
func isGemini(provider, model string) bool {
	return strings.Contains(model, "gemini") || slices.ContainsFunc([]string{"gcp.", "google", "gemini", "vertex"}, func(prefix string) bool {
		return strings.HasPrefix(provider, prefix)
	})
}

// nameReader reads a name that implies a role, so unlike [stringReader] it accepts no number.
func nameReader(target func(*parsedAttributes) *prioritized[string]) attributeReader {
	return func(a *parsedAttributes, v pcommon.Value) {
		if v.Str() != "" {
			target(a).setIfHigherPriority(v.Str(), priorityStandard)
		}
	}
}

// readToolCallID reads a tool's own id, or the array of ids that a span issued.
func readToolCallID(a *parsedAttributes, v pcommon.Value) {
	if v.Type() != pcommon.ValueTypeSlice {
		stringReader(callID, priorityStandard)(a, v)
		return
	}
	for _, element := range v.Slice().All() {
		if id := NewID(getScalarString(element)); id != 0 {
			a.listedCalls = append(a.listedCalls, id)
		}
	}
}

func readResponseCached(a *parsedAttributes, v pcommon.Value) {
	if parseBool(v) {
		a.flags |= CachedResponse
	}
}

func readTransferMode(a *parsedAttributes, v pcommon.Value) {
	if v.Str() == "pass_control" {
		a.flags |= PassesControl
	}
}

func readTaskState(a *parsedAttributes, v pcommon.Value) {
	if state := strings.TrimPrefix(strings.ToLower(v.Str()), "task_state_"); state == "submitted" || state == "working" {
		a.flags |= NonBlocking
	}
}
