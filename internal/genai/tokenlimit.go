package genai

import (
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// tokenLimitReasons are the providers' finish reasons for a response that ended at a token limit.
var tokenLimitReasons = []string{
	"length", "max_tokens", "max-tokens", "maxtokens", "max_tokens_reached", "max_output_tokens", "max_completion_tokens",
	"finish_reason_max_tokens", "token_limit", "token_limit_reached", "model_length", "model_context_window_exceeded",
}

// isFinishReasonKey recognizes the key of a finish reason in a model's output.
func isFinishReasonKey(key string) bool {
	return key == "finish_reason" || key == "finishReason" || key == "stop_reason" || key == "stopReason" || key == "done_reason"
}

// checkTokenLimit sets [ReachedTokenLimit] for such a reason. Unlike addFinishReason, it implies
// nothing about tool calls or the span's role, so it suits a source that is wrong about those.
func (a *parsedAttributes) checkTokenLimit(reason string) {
	// Some libraries write the name of an enum's member.
	reason = reason[strings.LastIndexByte(reason, '.')+1:]
	if slices.ContainsFunc(tokenLimitReasons, func(known string) bool { return len(known) == len(reason) && strings.EqualFold(known, reason) }) {
		a.flags |= ReachedTokenLimit
	}
}

func readTokenLimit(a *parsedAttributes, v pcommon.Value) { a.checkTokenLimit(v.Str()) }

// findTokenLimit searches the ends of a model's output for its finish reason, which providers put before or after the content.
func (a *parsedAttributes) findTokenLimit(output string) {
	if len(output) > 2*searchWindowBytes {
		a.findTokenLimitInRange(output[:searchWindowBytes])
		output = output[len(output)-searchWindowBytes:]
	}
	a.findTokenLimitInRange(output)
}

// findTokenLimitInRange needs no complete JSON. Inside a JSON string a key's quotes would be escaped, so content can't match.
func (a *parsedAttributes) findTokenLimitInRange(text string) {
	for before, rest, found := strings.Cut(text, ":"); found; before, rest, found = strings.Cut(rest, ":") {
		if !strings.HasSuffix(before, `eason"`) {
			continue
		}
		start, key, _ := strings.CutLast(before[:len(before)-1], `"`)
		// The Responses API has "incomplete_details": {"reason": ...}.
		preceding := text[:len(text)-len(rest)-len(before)-1]
		isIncompleteReason := key == "reason" && strings.TrimSpace(start) == "{" && strings.HasSuffix(preceding, `"incomplete_details":`)
		if isIncompleteReason || isFinishReasonKey(key) {
			reason, _, _ := strings.Cut(strings.TrimLeft(rest, ` "`), `"`)
			a.checkTokenLimit(reason)
		}
	}
}
