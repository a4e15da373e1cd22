package genai

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
)

const (
	outputMessagesKey = "gen_ai.output.messages"
	// maxCallDepth is the deepest nesting of tool calls in any provider's response.
	maxCallDepth = 10
)

// outputEvents maps the name of each event that has a model's output, then a key, to the reader of its value.
// The events for a model's input repeat the call ids of earlier calls, and must not be listed.
var outputEvents = map[string]map[string]attributeReader{
	"gen_ai.client.inference.operation.details": {outputMessagesKey: readOutput},
	"gen_ai.choice": {"message": readOutput, "gen_ai.event.content": readOutput, "finish_reason": readFinishReasons},
}

// ReadLogRecord returns the sorted ids of the tool calls that a model requested, if record has the model's
// output. The result is valid until the next call of a method of r.
func (r *Reader) ReadLogRecord(record plog.LogRecord) []ID {
	name := record.EventName()
	if name == "" {
		if value, found := record.Attributes().Get("event.name"); found {
			name = value.Str()
		}
	}
	fields := outputEvents[name]
	if fields == nil {
		return nil
	}
	a := &r.eventAttributes
	a.reset()
	a.readFields(fields, &mappedAttributes{sent: record.Attributes()})
	if messages := getMember(record.Body(), outputMessagesKey); messages.Type() == pcommon.ValueTypeStr {
		readOutput(a, messages)
	} else {
		readOutput(a, record.Body())
	}
	if len(a.issuedCalls) == 0 {
		return nil
	}
	return sortUnique(a.issuedCalls)
}

// readOutput finds the tool calls that the application has to run in a model's output, which is JSON text or a
// structured value. It accepts a message, a list of messages or a whole response, in the format of the
// conventions, OpenAI, Anthropic, Bedrock, Gemini or LangChain.
func readOutput(a *parsedAttributes, v pcommon.Value) {
	if v.Type() != pcommon.ValueTypeSlice {
		a.readMessage(v)
		return
	}
	for _, message := range v.Slice().All() {
		a.readMessage(message)
	}
}

func (a *parsedAttributes) readMessage(v pcommon.Value) {
	if v.Type() != pcommon.ValueTypeStr {
		a.findCalls(outputValue{structured: v}, false, maxCallDepth)
		return
	}
	// A search for a marker avoids parsing most outputs. It is fastest if the marker's first byte is rare.
	for _, marker := range [...]string{"_call", `_use"`, `Use"`, `Call"`, `Calls"`} {
		if strings.Contains(v.Str(), marker) {
			a.parseCalls(v.Str(), func(j *jsonReader) { a.findCalls(outputValue{json: j}, false, maxCallDepth) })
			return
		}
	}
}

// readCallList reads an array of tool calls.
func readCallList(a *parsedAttributes, v pcommon.Value) {
	if v.Type() != pcommon.ValueTypeStr {
		a.findCalls(outputValue{structured: v}, true, maxCallDepth)
		return
	}
	a.parseCalls(v.Str(), func(j *jsonReader) { a.findCalls(outputValue{json: j}, true, maxCallDepth) })
}

// findCalls follows only the keys that lead to calls, so a call's arguments are never read.
func (a *parsedAttributes) findCalls(v outputValue, isCall bool, depth int) {
	if depth == 0 {
		return
	}
	if v.isList() {
		v.readElements(func(element outputValue) { a.findCalls(element, isCall, depth-1) })
		return
	}
	var itemID, callID string
	var isRunByProvider bool
	v.readMembers(func(key string, member outputValue) {
		switch key {
		case "id":
			itemID = member.readScalar()
		case "call_id", "toolUseId", "toolCallId", "ref":
			callID = member.readScalar()
		case "type":
			// Any other type is text, or a call that the provider runs.
			word := member.readScalar()
			isCall = word == "tool_use" || word == "function_call" || word == "tool_call" || word == "tool-call" ||
				(isCall && (word == "function" || word == "custom" || word == ""))
		case "name":
			isRunByProvider = isProviderToolName(member.readScalar()) || isRunByProvider
		case "builtin", "providerExecuted":
			isRunByProvider = member.readBool() || isRunByProvider
		case "tool_calls", "toolCalls", "toolUse", "toolRequest", "function_call", "functionCall":
			a.findCalls(member, true, depth-1)
		case "choices", "candidates", "generations", "output", "message", "kwargs", "content", "parts", outputMessagesKey:
			a.findCalls(member, false, depth-1)
		default:
			if isFinishReasonKey(key) {
				a.checkTokenLimit(member.readScalar())
			}
		}
	})
	if isCall && !isRunByProvider {
		a.addIssuedCall(cmp.Or(callID, itemID))
	}
}

func (a *parsedAttributes) addIssuedCall(id string) {
	if hash := NewID(id); hash != 0 {
		a.issuedCalls = append(a.issuedCalls, hash)
	}
}

// isProviderToolName recognizes the output items of OpenAI's built-in tools, which some libraries list as ordinary calls.
func isProviderToolName(name string) bool {
	switch name {
	case "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call", "mcp_list_tools":
		return true
	}
	return false
}

// isProviderCallID recognizes the ids that Anthropic and OpenAI give to the calls that they run themselves.
func isProviderCallID(id string) bool {
	const minHexDigits = 24
	switch prefix, rest, _ := strings.Cut(id, "_"); prefix {
	case "srvtoolu", "mcptoolu":
		return true
	case "ws", "fs", "ci", "ig", "mcp":
		return len(rest) >= minHexDigits && strings.Trim(rest, digits+"abcdef") == ""
	}
	return false
}

// readIssuedCall reads the id in an indexed attribute. Those have no type that marks a call that the provider runs.
func readIssuedCall(a *parsedAttributes, v pcommon.Value) {
	if id := getScalarString(v); !isProviderCallID(id) {
		a.addIssuedCall(id)
	}
}

// readIssuedCallName reads the tool's name of a call whose id is in another attribute.
func readIssuedCallName(a *parsedAttributes, v pcommon.Value) {
	a.listsProviderCall = a.listsProviderCall || isProviderToolName(v.Str())
}

// removeProviderCalls removes the calls that the provider runs from those in indexed attributes.
func (a *parsedAttributes) removeProviderCalls(attributes pcommon.Map) {
	idKeys := map[string]bool{}
	for key, value := range attributes.All() {
		if isProviderToolName(value.Str()) {
			idKeys[strings.TrimSuffix(strings.TrimSuffix(key, ".name"), ".function")+".id"] = true
		}
	}
	providerCalls := map[ID]bool{}
	for key, value := range attributes.All() {
		if idKeys[key] {
			providerCalls[NewID(getScalarString(value))] = true
		}
	}
	a.issuedCalls = slices.DeleteFunc(a.issuedCalls, func(id ID) bool { return providerCalls[id] })
}
