package genai

import (
	"cmp"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

var genkit = dialect{
	attributes: map[string]attributeReader{
		"genkit:metadata:subtype": kindReader(map[string]kind{
			"flow": agentKind, "model": modelKind, "embedder": embeddingKind, "tool": toolKind, "tool.v2": toolKind,
		}),
		"genkit:type":   fixedKindReader(stepKind, priorityFallback),
		"genkit:name":   readGenkitName,
		"genkit:output": deferForModel(readGenkitOutput),
	},
}

func readGenkitName(a *parsedAttributes, v pcommon.Value) {
	readEntityName(a, v)
	a.model.setIfHigherPriority(v.Str(), priorityFallback)
}

// readGenkitOutput reads only a token limit from the finish reason, which is "stop" for tool calls too.
func readGenkitOutput(a *parsedAttributes, v pcommon.Value) {
	var usage, candidate string
	var hasMessage bool
	ok := a.parseCalls(v.Str(), func(j *jsonReader) {
		j.readMembers(func(key string) {
			switch key {
			case "usage":
				usage = j.readRaw()
			case "finishReason":
				a.checkTokenLimit(j.readString())
			case "message":
				hasMessage = readGenkitMessage(a, j)
			case "candidates":
				// Older releases have a list, of which the first is used.
				j.readElements(func() { candidate = cmp.Or(candidate, j.readRaw()) })
			}
		})
	})
	if !ok {
		return
	}
	a.providerResponse.usage = usage
	if !hasMessage {
		parseJSON(candidate, func(j *jsonReader) { j.readMember("message", func() { readGenkitMessage(a, j) }) })
	}
}

func readGenkitMessage(a *parsedAttributes, j *jsonReader) (hasContent bool) {
	j.readMember("content", func() {
		hasContent = true
		a.findCalls(outputValue{json: j}, false, maxCallDepth)
	})
	return hasContent
}
