package genai

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

var langfuse = dialect{
	namedBySpan: true,
	usageKeys:   []string{"langfuse.observation.usage_details"},
	attributes: map[string]attributeReader{
		"langfuse.observation.type": sharedKindReader(map[string]kind{
			"agent": agentKind, "tool": toolKind, "generation": modelKind, "embedding": embeddingKind,
		}),
		"langfuse.observation.level":         readLangfuseLevel,
		"langfuse.observation.model.name":    stringReader(modelName, priorityDialect),
		"langfuse.observation.usage_details": readLangfuseUsage,
		"langfuse.observation.output":        chainReaders(deferForModel(chainReaders(saveResponse, readOutput)), deferForTool(readToolMessage)),
	},
}

func readLangfuseLevel(a *parsedAttributes, v pcommon.Value) {
	if v.Str() == "ERROR" {
		a.flags |= Failed
	}
}

// readLangfuseUsage sums disjoint buckets: each with "input" in its name is input.
// The attribute may also contain a provider's own usage object.
func readLangfuseUsage(a *parsedAttributes, v pcommon.Value) {
	var plain, sum Usage
	var r usageObject
	ok := r.parse(getUsageJSON(v), func(name string, n int64) {
		switch {
		case name == "input":
			plain[Input] = n
		case name == "output":
			plain[Output] = n
		case strings.Contains(name, "input"):
			sum[Input] += n
			if strings.Contains(name, "cache_creation") || strings.Contains(name, "cache_write") {
				sum[CacheWrite] += n
			} else if strings.Contains(name, "cache") {
				sum[CacheRead] += n
			}
		case strings.Contains(name, "output"), strings.Contains(name, "reasoning"):
			sum[Output] += n
			if strings.Contains(name, "reasoning") {
				sum[Reasoning] += n
			}
		}
	})
	switch {
	case !ok:
		return
	case r.usage.HasTokens():
		a.providerResponse.usage = v.Str()
	case r.total == plain[Input]+plain[Output]:
		// The total shows that the other buckets only detail these two.
		r.usage = sum
		r.usage[Input], r.usage[Output] = plain[Input], plain[Output]
	default:
		r.usage = sum.Plus(plain)
	}
	r.mergeInto(a, priorityDialect)
}
