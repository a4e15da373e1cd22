package genai

import (
	"cmp"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// langSmith has the conventions' usage keys. Its own kind takes precedence, since its
// operation name is "chat" for prompts and "embeddings" for retrievers.
var langSmith = dialect{
	attributes: map[string]attributeReader{
		"langsmith.span.kind":               kindReader(map[string]kind{"llm": modelKind, "embedding": embeddingKind, "tool": toolKind}),
		"gen_ai.usage.input_token_details":  readLangSmithInputDetails,
		"gen_ai.usage.output_token_details": readUsageObject,
	},
}

// readLangSmithInputDetails reads cache writes as one figure, or as one for each lifetime.
func readLangSmithInputDetails(a *parsedAttributes, v pcommon.Value) {
	var r usageObject
	var byLifetime int64
	ok := r.parse(v.Str(), func(key string, n int64) {
		if strings.HasPrefix(key, "ephemeral_") {
			byLifetime += n
		}
	})
	r.usage[CacheWrite] = cmp.Or(r.usage[CacheWrite], byLifetime)
	if ok {
		r.mergeInto(a, priorityDialect)
	}
}
