package workload

import (
	"maps"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

const kindKey = "acme.kind"

// TargetByKey and OperationByKind are the mappings and the value mappings under which [Mapped] is read as [Plain].
var (
	TargetByKey = map[string]string{
		kindKey: "gen_ai.operation.name", "acme.model": "gen_ai.request.model", "acme.tool": "gen_ai.tool.name", "acme.call_id": "gen_ai.tool.call.id",
		"acme.tokens.in": "gen_ai.usage.input_tokens", "acme.tokens.out": "gen_ai.usage.output_tokens",
	}
	OperationByKind = map[string]string{"agent": "invoke_agent", "llm": "chat", "tool": "execute_tool"}
)

var mappedKeys = slices.Sorted(maps.Keys(TargetByKey))

// withOwnKeys returns a function that calls build, and then applies the inverse of the mappings.
func withOwnKeys(build func(*trace)) func(*trace) {
	return func(t *trace) {
		build(t)
		for _, span := range t.ended {
			renameAttributes(span.Attributes())
		}
	}
}

func renameAttributes(attributes pcommon.Map) {
	for _, key := range mappedKeys {
		if value, found := attributes.Get(TargetByKey[key]); found {
			raw := value.AsRaw()
			attributes.Remove(TargetByKey[key])
			_ = attributes.PutEmpty(key).FromRaw(raw) // It accepts every result of AsRaw.
		}
	}
	for kind, operation := range OperationByKind {
		if value, found := attributes.Get(kindKey); found && value.Str() == operation {
			value.SetStr(kind)
		}
	}
}
