package genai

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestInvalidCountInUsageObjectIsFlagged(t *testing.T) {
	for key, prefix := range map[string]string{
		"langfuse.observation.usage_details": `{"tier": "flex", "output": 9, "input": `,
		"mlflow.chat.tokenUsage":             `{"tier": "flex", "output_tokens": 9, "input_tokens":`,
	} {
		for _, count := range []string{`NaN`, `-Infinity`, `"NaN"`, `""`, `-5`, `1e999`} {
			metadata := readMetadata(t, makeModelCall(attributes{key: prefix + count + "}"}))
			assert.True(t, metadata.HasAny(InvalidCount), count)
			assert.Equal(t, Usage{Output: 9}, metadata.Usage, count)
		}
		for count, expected := range map[string]int64{`7`: 7, `7.0`: 7, `"7"`: 7, `0`: 0, `null`: 0} {
			metadata := readMetadata(t, makeModelCall(attributes{key: prefix + count + "}"}))
			assert.False(t, metadata.HasAny(InvalidCount), count)
			assert.Equal(t, Usage{Input: expected, Output: 9}, metadata.Usage, count)
		}
	}
}
