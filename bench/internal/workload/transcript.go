package workload

import (
	"fmt"
	"math/rand/v2"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// content is how much of a conversation the spans record.
type content uint8

const (
	noContent content = iota
	callIDsOnly
	fullText
)

// The mean sizes of a conversation's texts, in bytes.
const (
	instructionBytes = 800
	questionBytes    = 600
	argumentBytes    = 100
	resultBytes      = 1200
	answerBytes      = 1000
)

type toolCall struct {
	id, tool, arguments string
}

// A transcript writes the conventions' message attributes. As in real traffic,
// each prompt repeats the conversation so far, and a service's runs share their
// instructions.
type transcript struct {
	random       *rand.Rand
	content      content
	instructions string
	history      string
}

func newTranscript(t *trace, c content, earlierBytes int) transcript {
	m := transcript{random: t.random, content: c}
	if c == fullText {
		m.instructions = "[" + formatTextPart(textPool()[t.service*instructionBytes:][:instructionBytes]) + "]"
		m.history = formatMessage("user", formatTextPart(sampleText(t.random, earlierBytes+questionBytes)))
	}
	return m
}

func formatMessage(role, part string) string { return `{"role":"` + role + `","parts":[` + part + `]}` }

func formatTextPart(text string) string { return `{"type":"text","content":"` + text + `"}` }

func (m *transcript) putToolRequest(chat pcommon.Map, call *toolCall) {
	if m.content == noContent {
		return
	}
	call.arguments = "{}"
	if m.content == fullText {
		call.arguments = `{"query":"` + sampleText(m.random, argumentBytes) + `"}`
	}
	m.putMessages(chat, fmt.Sprintf(`{"type":"tool_call","id":%q,"name":%q,"arguments":%s}`, call.id, call.tool, call.arguments))
}

func (m *transcript) putAnswer(chat pcommon.Map) {
	if m.content == fullText {
		m.putMessages(chat, formatTextPart(sampleText(m.random, answerBytes)))
	}
}

func (m *transcript) putMessages(chat pcommon.Map, part string) {
	reply := formatMessage("assistant", part)
	chat.PutStr("gen_ai.output.messages", "["+reply+"]")
	if m.content == fullText {
		chat.PutStr("gen_ai.system_instructions", m.instructions)
		chat.PutStr("gen_ai.input.messages", "["+m.history+"]")
		m.history += "," + reply
	}
}

func (m *transcript) putToolResult(tool pcommon.Map, call toolCall) {
	if m.content != fullText {
		return
	}
	result := sampleText(m.random, resultBytes)
	tool.PutStr("gen_ai.tool.call.arguments", call.arguments)
	tool.PutStr("gen_ai.tool.call.result", result)
	m.history += "," + formatMessage("tool", `{"type":"tool_call_response","id":"`+call.id+`","response":"`+result+`"}`)
}
