package genai

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// OperationKey is the attribute that has a span's operation.
const OperationKey = "gen_ai.operation.name"

// MainMappingTargets lists the targets that most frameworks need. [IsMappingTarget] accepts more.
var MainMappingTargets = []string{
	OperationKey, "gen_ai.agent.name", "gen_ai.conversation.id", "gen_ai.tool.name", "gen_ai.tool.call.id",
	"gen_ai.provider.name", "gen_ai.request.model", "gen_ai.response.model", "gen_ai.response.id", "gen_ai.response.finish_reasons",
	outputMessagesKey, "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "gen_ai.usage.cache_read.input_tokens",
	"gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.total_tokens",
}

// IsMappingTarget reports whether key is an attribute of the conventions that a [Reader] reads.
func IsMappingTarget(key string) bool {
	return conventions.attributes[key] != nil ||
		(strings.HasPrefix(key, "gen_ai.") && (allDialects.attributes[key].read != nil || billingKeys[key] != nil))
}

// Mappings makes a [Reader] read a framework's own attributes as those of the conventions. It is immutable.
type Mappings struct {
	targetBySource map[string]string
	targets        []mappingTarget
}

// A mappingTarget is a key that has sources, value mappings, or both.
type mappingTarget struct {
	key string
	// sources are sorted, since the order of a span's attributes must not decide between two of them.
	sources []string
	// replacements maps a value, as text, to the string that is read instead.
	replacements map[string]pcommon.Value
}

// NewMappings returns nil if both maps are empty. Every target must pass [IsMappingTarget].
func NewMappings(targetBySource map[string]string, valuesByTarget map[string]map[string]string) *Mappings {
	if len(targetBySource)+len(valuesByTarget) == 0 {
		return nil
	}
	sourcesByTarget := map[string][]string{}
	for key := range valuesByTarget {
		sourcesByTarget[key] = nil
	}
	for _, source := range slices.Sorted(maps.Keys(targetBySource)) {
		key := targetBySource[source]
		sourcesByTarget[key] = append(sourcesByTarget[key], source)
	}
	m := &Mappings{targetBySource: maps.Clone(targetBySource)}
	for _, key := range slices.Sorted(maps.Keys(sourcesByTarget)) {
		target := mappingTarget{key, sourcesByTarget[key], map[string]pcommon.Value{}}
		for text, replacement := range valuesByTarget[key] {
			target.replacements[text] = pcommon.NewValueStr(replacement)
		}
		m.targets = append(m.targets, target)
	}
	return m
}

// TargetOf returns the key that source is read as, or "". m may be nil.
func (m *Mappings) TargetOf(source string) string {
	if m == nil {
		return ""
	}
	return m.targetBySource[source]
}

// findValue returns the value to read as the target of attributes. isMapped is false if no mapping applies.
func (t *mappingTarget) findValue(attributes pcommon.Map) (value pcommon.Value, isMapped bool) {
	value, found := attributes.Get(t.key)
	for _, key := range t.sources {
		if found && !isEmptyValue(value) && !isZeroCount(t.key, value) {
			break
		}
		if source, hasSource := attributes.Get(key); hasSource && !isEmptyValue(source) {
			value = source
			found, isMapped = true, true
		}
	}
	if found && len(t.replacements) > 0 {
		return t.replaceValue(value), true
	}
	return value, isMapped
}

// replaceValue returns v, with a scalar or each element of an array replaced if its text is in t.replacements.
func (t *mappingTarget) replaceValue(v pcommon.Value) pcommon.Value {
	if v.Type() != pcommon.ValueTypeSlice {
		return t.replaceScalar(v)
	}
	replaced := pcommon.NewValueSlice()
	for _, element := range v.Slice().All() {
		t.replaceScalar(element).CopyTo(replaced.Slice().AppendEmpty())
	}
	return replaced
}

func (t *mappingTarget) replaceScalar(v pcommon.Value) pcommon.Value {
	if replacement, found := t.replacements[v.AsString()]; found {
		return replacement
	}
	return v
}

// mappedAttributes is a read-only view of attributes under mappings. It reuses its memory.
type mappedAttributes struct {
	sent pcommon.Map
	// replaced has the mapped values of keys that sent has, and added those of other keys.
	replaced, added []keyValue
}

type keyValue struct {
	key   string
	value pcommon.Value
}

// apply makes a the view of sent under m, which may be nil.
func (a *mappedAttributes) apply(m *Mappings, sent pcommon.Map) {
	a.sent = sent
	a.replaced, a.added = a.replaced[:0], a.added[:0]
	if m == nil {
		return
	}
	for i := range m.targets {
		target := &m.targets[i]
		value, isMapped := target.findValue(sent)
		if !isMapped {
			continue
		}
		if _, isSent := sent.Get(target.key); isSent {
			a.replaced = append(a.replaced, keyValue{target.key, value})
		} else {
			a.added = append(a.added, keyValue{target.key, value})
		}
	}
}

// All yields the keys of a.sent in their order, and then the added ones.
func (a *mappedAttributes) All() iter.Seq2[string, pcommon.Value] {
	return func(yield func(string, pcommon.Value) bool) {
		for key, value := range a.sent.All() {
			for _, replaced := range a.replaced {
				if replaced.key == key {
					value = replaced.value
				}
			}
			if !yield(key, value) {
				return
			}
		}
		for _, added := range a.added {
			if !yield(added.key, added.value) {
				return
			}
		}
	}
}

func isEmptyValue(v pcommon.Value) bool {
	return v.Type() == pcommon.ValueTypeEmpty || (v.Type() == pcommon.ValueTypeStr && v.Str() == "")
}

// isZeroCount reports whether the attribute is a count of 0, which is often a default.
func isZeroCount(key string, v pcommon.Value) bool {
	return strings.HasPrefix(key, ConventionsUsagePrefix) && parseNumber(v) == 0
}
