package genai

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIsContentKey(t *testing.T) {
	for key := range strings.FieldsSeq(`gen_ai.input.messages gen_ai.system_instructions gen_ai.prompt.0.content gen_ai.tool.call.result
		input.value output.value ai.prompt ai.response.text ai.response.toolCalls ai.toolCall.args genkit:input mlflow.spanOutputs
		gcp.vertex.agent.llm_request gcp.vertex.agent.tool_response llm.input_messages.12.message.content lk.pii.chat_ctx
		traceloop.entity.input langfuse.observation.output pydantic_ai.all_messages user_prompt process.command_args process.command_line`) {
		assert.True(t, IsContentKey(key), key)
	}
	for key := range strings.FieldsSeq(`user.id tenant.id session.id gen_ai.prompt.name messaging.message.id gen_ai.request.model
		http.route deployment.environment.name app.context`) {
		assert.False(t, IsContentKey(key), key)
	}
}
