package genai

import (
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// A priority decides between two attributes for the same field, so that the order
// of attributes never matters. The higher one wins.
type priority uint8

const (
	priorityFallback priority = iota + 1
	priorityDialect
	priorityDeprecated
	priorityStandard
	// priorityDialectKind is above the operation name, which a normalizer may have added.
	priorityDialectKind
)

type prioritized[T any] struct {
	value    T
	priority priority
}

func (r *prioritized[T]) setIfHigherPriority(value T, level priority) {
	if level > r.priority {
		r.value, r.priority = value, level
	}
}

// parsedAttributes is the result of one pass over a span's attributes.
type parsedAttributes struct {
	kind prioritized[kind]
	// dialect is the dialect that set kind.
	dialect Dialect
	// operation is an operation name that implies no kind.
	operation string
	// isAnnotated is set by any of the validator's annotations.
	isAnnotated bool
	// inFramework makes a span without another role a step.
	inFramework bool
	// hasFinishReason is set by any finish reason, known or not.
	hasFinishReason bool
	// listsProviderCall is set if an indexed attribute names a tool that the provider runs.
	listsProviderCall bool
	// isLoop marks the span of a tool loop, and runsTools a span inside which its tool calls are executed.
	isLoop, runsTools bool
	// eventPath identifies the framework event that the span records, if it is not empty.
	eventPath string
	// provider is the model's provider, or the operation that only Gemini has.
	provider string
	flags    Flags

	tool, agent, model           prioritized[string]
	responseModel                prioritized[string]
	call, response, conversation prioritized[string]

	usage      [countKinds]prioritized[int64]
	total      prioritized[int64]
	modalities modalityCounts
	// cacheExclusivePriority is the priority of an input count that never includes cached tokens.
	cacheExclusivePriority priority
	providerResponse       providerResponse
	content                spanContent
	hasEmptyResult         bool

	// issuedCalls has the call ids in a model's output, and listedCalls those in an array attribute.
	issuedCalls, listedCalls []ID
	// deferred attributes are read only once the span is known to have their role.
	deferred []deferredAttribute
	// keyIDs is the result of [Reader.KeyIDs].
	keyIDs []KeyID
	// billingValues are read only once the span's role and dialect are known.
	billingValues []billingValue
}

type deferredAttribute struct {
	role  Role
	read  attributeReader
	value pcommon.Value
}

func (a *parsedAttributes) reset() {
	clear(a.deferred)
	clear(a.billingValues)
	billingValues := a.billingValues[:0]
	issued, listed, deferred, keyIDs := a.issuedCalls[:0], a.listedCalls[:0], a.deferred[:0], a.keyIDs[:0]
	*a = parsedAttributes{}
	a.issuedCalls, a.listedCalls, a.deferred, a.keyIDs = issued, listed, deferred, keyIDs
	a.billingValues = billingValues
}

func (a *parsedAttributes) getUsage() (u Usage) {
	for i := range u {
		u[i] = a.usage[i].value
	}
	return u
}

func (a *parsedAttributes) hasTokens() bool {
	tokens := a.getUsage()
	return tokens.HasTokens()
}

// hasResponse reports whether any attribute other than the usage describes a model's response.
func (a *parsedAttributes) hasResponse() bool {
	return a.hasFinishReason || a.response.priority > 0 || a.responseModel.priority > 0 || a.flags&CachedResponse != 0
}

// readFields reads the attributes that have a reader in fields.
func (a *parsedAttributes) readFields(fields map[string]attributeReader, attributes *mappedAttributes) {
	for key, value := range attributes.All() {
		if read := fields[key]; read != nil {
			read(a, value)
		}
	}
}

func (a *parsedAttributes) addFinishReason(reason string) {
	a.hasFinishReason = a.hasFinishReason || (reason != "" && reason != "[]")
	isKnown := a.addKnownFinishReason(reason)
	if isKnown {
		return
	}
	// Some libraries write a list as text, or the name of an enum's member.
	for word := range strings.SplitSeq(strings.ToLower(reason), ",") {
		a.addKnownFinishReason(strings.Trim(word[strings.LastIndexByte(word, '.')+1:], `[]"' `))
	}
}

func (a *parsedAttributes) addKnownFinishReason(reason string) bool {
	switch reason {
	case "stop", "end_turn":
		a.flags |= Stopped
	case "tool_call", "tool_calls", "tool-calls", "toolcalls", "tool_use", "function_call":
		a.flags |= RequestedTools
	default:
		a.checkTokenLimit(reason)
		return false
	}
	return true
}

// sortUnique sorts ids and removes duplicates.
func sortUnique(ids []ID) []ID {
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Dialects are built from the following readers.

func stringReader(target func(*parsedAttributes) *prioritized[string], level priority) attributeReader {
	return func(a *parsedAttributes, v pcommon.Value) {
		if s := getScalarString(v); s != "" {
			target(a).setIfHigherPriority(s, level)
		}
	}
}

func getScalarString(v pcommon.Value) string {
	if v.Type() == pcommon.ValueTypeInt {
		return v.AsString()
	}
	return v.Str()
}

// parseBool reads a boolean, which may be written as a string.
func parseBool(v pcommon.Value) bool { return v.Bool() || strings.EqualFold(v.Str(), "true") }

func toolName(a *parsedAttributes) *prioritized[string]       { return &a.tool }
func agentName(a *parsedAttributes) *prioritized[string]      { return &a.agent }
func modelName(a *parsedAttributes) *prioritized[string]      { return &a.model }
func responseModel(a *parsedAttributes) *prioritized[string]  { return &a.responseModel }
func callID(a *parsedAttributes) *prioritized[string]         { return &a.call }
func responseID(a *parsedAttributes) *prioritized[string]     { return &a.response }
func conversationID(a *parsedAttributes) *prioritized[string] { return &a.conversation }

// readEntityName reads a name that applies to a span of any role.
func readEntityName(a *parsedAttributes, v pcommon.Value) {
	if s := v.Str(); s != "" {
		a.tool.setIfHigherPriority(s, priorityFallback)
		a.agent.setIfHigherPriority(s, priorityFallback)
	}
}

// kindReader reads a dialect's own kind. A value that is not in known is a step,
// whatever the other attributes say.
func kindReader(known map[string]kind) attributeReader {
	return kindReaderWithDefault(known, fixedKindReader(stepKind, priorityDialectKind))
}

// sharedKindReader is [kindReader] for a dialect that also marks other libraries' spans.
func sharedKindReader(known map[string]kind) attributeReader {
	return kindReaderWithDefault(known, markFrameworkSpan)
}

func kindReaderWithDefault(known map[string]kind, unlisted attributeReader) attributeReader {
	names := slices.Sorted(maps.Keys(known))
	return func(a *parsedAttributes, v pcommon.Value) {
		name := trimQuotes(v)
		for _, listed := range names {
			if len(listed) == len(name) && strings.EqualFold(listed, name) {
				a.kind.setIfHigherPriority(known[listed], priorityDialectKind)
				return
			}
		}
		if name != "" {
			unlisted(a, v)
		}
	}
}

// fixedKindReader is for a key that implies a kind, whatever its value.
func fixedKindReader(k kind, level priority) attributeReader {
	return func(a *parsedAttributes, _ pcommon.Value) { a.kind.setIfHigherPriority(k, level) }
}

// claimSpan gives a span no role, but makes the dialect's ambiguous keys apply to it.
func claimSpan(a *parsedAttributes, _ pcommon.Value) {
	a.kind.setIfHigherPriority(otherKind, priorityFallback)
}

func markFrameworkSpan(a *parsedAttributes, _ pcommon.Value) { a.inFramework = true }

// trimQuotes returns a string value that may be JSON-encoded.
func trimQuotes(v pcommon.Value) string { return strings.Trim(v.Str(), `"`) }

func chainReaders(first, second attributeReader) attributeReader {
	return func(a *parsedAttributes, v pcommon.Value) {
		first(a, v)
		second(a, v)
	}
}

// totalReader reads a total. It is only compared, so an invalid one is not flagged.
func totalReader(level priority) attributeReader {
	return func(a *parsedAttributes, v pcommon.Value) {
		if n, _ := parseCount(v); n > 0 {
			a.total.setIfHigherPriority(n, level)
		}
	}
}

func countReader(count Count, level priority) attributeReader {
	return func(a *parsedAttributes, v pcommon.Value) {
		if v.Type() == pcommon.ValueTypeEmpty {
			return
		}
		n, ok := parseCount(v)
		if !ok {
			a.flags |= InvalidCount
			return
		}
		if v.Type() != pcommon.ValueTypeInt {
			a.flags |= TextCount
		}
		// A zero is often a default, with the real count under another key.
		if n > 0 {
			a.usage[count].setIfHigherPriority(n, level)
		}
	}
}

// readFinishReasons reads one reason, an array of them, or that array as JSON.
func readFinishReasons(a *parsedAttributes, v pcommon.Value) {
	if v.Type() != pcommon.ValueTypeSlice {
		a.addFinishReason(v.Str())
		return
	}
	for _, reason := range v.Slice().All() {
		a.addFinishReason(reason.Str())
	}
}

// deferForModel defers an expensive reader until the span is known to be a model call.
func deferForModel(read attributeReader) attributeReader { return deferForRole(Model, read) }

func deferForTool(read attributeReader) attributeReader { return deferForRole(Tool, read) }

func deferForRole(role Role, read attributeReader) attributeReader {
	return func(a *parsedAttributes, v pcommon.Value) {
		a.deferred = append(a.deferred, deferredAttribute{role, read, v})
	}
}
