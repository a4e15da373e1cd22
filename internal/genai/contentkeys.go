package genai

import (
	"maps"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// A contentPart is a part of what a span has recorded of its call.
type contentPart uint8

const (
	argumentsPart contentPart = iota
	// resultPart is a tool's result, or a model's output.
	resultPart
	errorTypePart
	errorMessagePart

	contentPartCount
)

// spanContent refers to the value of each part. It is valid while the span is read.
type spanContent [contentPartCount]prioritized[pcommon.Value]

// contentKeys has the keys of each part in all dialects, in descending priority. The
// values are used only once the span's role is known, so a key may be one that any program uses.
var contentKeys = [contentPartCount][]string{
	argumentsPart: {
		"gen_ai.tool.call.arguments", "gen_ai.tool.input", "ai.toolCall.args", "ai.toolCall.input", "spring.ai.tool.call.arguments",
		"lk.pii.function_tool.arguments", "lk.function_tool.arguments", "gcp.vertex.agent.tool_call_args", "tool_arguments", "tool_input",
		"input.value", "traceloop.entity.input", "langfuse.observation.input", "langwatch.input", "lmnr.span.input", "mlflow.spanInputs",
		"genkit:input", "gen_ai.input.messages", "gen_ai.prompt", "input",
	},
	resultPart: {
		"gen_ai.tool.call.result", "gen_ai.tool.output", "ai.toolCall.result", "ai.toolCall.output", "spring.ai.tool.call.result",
		"lk.pii.function_tool.output", "lk.function_tool.output", "gcp.vertex.agent.tool_response", "tool_response", "anthropic.tool_result.content",
		"llm.openai.choices", "output.value", "traceloop.entity.output", "langfuse.observation.output", "langwatch.output", "lmnr.span.output",
		"mlflow.spanOutputs", "genkit:output", outputMessagesKey, "gen_ai.completion", "output",
	},
	errorTypePart:    {"error.type"},
	errorMessagePart: {"exception.message", "langfuse.observation.status_message"},
}

// contentEvents maps an event's name, then a key, to its part. An attribute of the span takes precedence.
var contentEvents = map[string]map[string]contentPart{
	"gen_ai.client.inference.operation.details": {"gen_ai.input.messages": argumentsPart, outputMessagesKey: resultPart},
	"gen_ai.tool.message":                       {"content": argumentsPart, "args": argumentsPart, "result": resultPart},
	"gen_ai.choice":                             {"message": resultPart, "gen_ai.event.content": resultPart},
	"tool.output":                               {"output": resultPart, "content": resultPart},
	"data.input":                                {"input": argumentsPart},
	"data.output":                               {"response": resultPart},
	"exception":                                 {"exception.type": errorTypePart, "exception.message": errorMessagePart},
}

// addContentReaders adds the readers of contentKeys and contentEvents to those of the dialects.
func (m *mergedDialects) addContentReaders() {
	for part, keys := range contentKeys {
		for i, key := range keys {
			known := m.attributes[key]
			known.read = addContentReader(known.read, contentPart(part), getContentPriority(contentPart(part), i))
			m.attributes[key] = known
		}
	}
	for _, role := range [...]Role{Model, Tool} {
		for name, parts := range contentEvents {
			fields := map[string]attributeReader{}
			maps.Copy(fields, m.events[role][name])
			for key, part := range parts {
				fields[key] = addContentReader(fields[key], part, priorityFallback)
			}
			m.events[role][name] = fields
		}
	}
}

// getContentPriority returns the priority of contentKeys[part][index].
func getContentPriority(part contentPart, index int) priority {
	return priorityFallback + priority(len(contentKeys[part])-index)
}

// addContentReader returns a reader that saves its value as part, and then calls next, which may be nil.
func addContentReader(next attributeReader, part contentPart, level priority) attributeReader {
	return func(a *parsedAttributes, v pcommon.Value) {
		if !isEmptyValue(v) {
			a.content[part].setIfHigherPriority(v, level)
		} else if part == resultPart {
			a.hasEmptyResult = true
		}
		if next != nil {
			next(a, v)
		}
	}
}

// getText returns the part if it is a string, and otherwise "".
func (c *spanContent) getText(part contentPart) string {
	if c[part].priority == 0 {
		return ""
	}
	return c[part].value.Str()
}
