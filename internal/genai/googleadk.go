package genai

import (
	"cmp"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// googleADK has, in older releases, usage and ids only inside the response.
var googleADK = dialect{
	attributes: map[string]attributeReader{
		"gcp.vertex.agent.llm_response": deferForModel(readADKResponse),
	},
}

const adkAgentOperation = "agent_run"

// isADKSummary recognizes the span that summarizes parallel tools and executes none.
func isADKSummary(spanName, tool string) bool {
	return spanName == "execute_tool (merged)" || tool == "(merged tools)"
}

func readADKResponse(a *parsedAttributes, v pcommon.Value) {
	var usage string
	ok := a.parseCalls(v.Str(), func(j *jsonReader) {
		j.readMembers(func(key string) {
			switch key {
			case "usage_metadata", "usageMetadata":
				usage = cmp.Or(usage, j.readRaw())
			case "finish_reason", "finishReason", "error_code", "errorCode":
				a.checkTokenLimit(j.readString())
			case "content":
				a.findCalls(outputValue{json: j}, false, maxCallDepth)
			}
		})
	})
	if ok {
		a.providerResponse.usage = usage
	}
}
