package genai

import (
	"math/bits"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const (
	// maxParsedArgumentBytes is the size up to which arguments are compared as JSON, and not byte by byte.
	maxParsedArgumentBytes = 1024
	// idWindowBytes is how much of each end of a result is searched for its call id. The recorded frameworks have it within 160 bytes.
	idWindowBytes = 384
	// minRemovedIDBytes excludes call ids such as "12", which a result could contain by chance.
	minRemovedIDBytes = 6
	// maxContentDepth is the deepest nesting of a value that is hashed.
	maxContentDepth = 32
)

// hashContent returns [SpanMetadata.ContentHash] for a tool span. It is seeded with the trace id and has 32 bits, so that
// stored state relates no two traces, and can't be inverted as 64 bits of xxHash can for a short value.
func (a *parsedAttributes) hashContent(span ptrace.Span, hasFailed bool) uint32 {
	hasResult := a.content[resultPart].priority > 0
	hasOutcome := hasResult || a.hasEmptyResult || hasFailed
	if a.content[argumentsPart].priority == 0 || !hasOutcome || a.content.isPlaceholderPair() {
		return 0
	}
	traceID := span.TraceID()
	h := contentHasher{seed: xxhash.Sum64(traceID[:])}
	sum := h.hashArguments(a.content[argumentsPart].value)

	h.callID = a.call.value
	if hasResult {
		sum = mixHashes(sum, h.hashResult(a.content[resultPart].value))
	}
	if hasFailed {
		for _, text := range [...]string{span.Status().Message(), a.content.getText(errorTypePart), a.content.getText(errorMessagePart)} {
			sum = mixHashes(sum, h.hashText(text))
		}
	}
	if h.isIncomplete {
		return 0
	}
	return max(uint32(sum), 1)
}

// isPlaceholderPair recognizes content capture that is off by a constant in both parts. Google ADK and LangSmith write {}.
func (c *spanContent) isPlaceholderPair() bool {
	arguments := c.getText(argumentsPart)
	if arguments != "{}" {
		// A tool may return the object that it was given.
		return arguments != "" && arguments[0] != '{' && arguments == c.getText(resultPart)
	}
	// Only the conventions' key, which has the highest priority, is known to be omitted instead.
	isStandardKey := c[argumentsPart].priority == getContentPriority(argumentsPart, 0)
	return c.getText(resultPart) == "{}" || (c[resultPart].priority == 0 && !isStandardKey)
}

// A contentHasher hashes the values of one span.
type contentHasher struct {
	seed uint64
	// callID is left out of the values.
	callID string
	// isIncomplete is set once a value is redacted, truncated or malformed, so that equal hashes prove nothing.
	isIncomplete bool
}

func (h *contentHasher) hashArguments(v pcommon.Value) uint64 {
	if v.Type() != pcommon.ValueTypeStr {
		return h.hashStructured(v, isIncompleteArgument, maxContentDepth)
	}
	text := unwrap(v.Str(), argumentEnvelopes)
	if lacksArguments(text) || isIncompleteArgument(text) {
		h.isIncomplete = true
		return 0
	}
	if len(text) <= maxParsedArgumentBytes && text[0] == '{' {
		if sum, length := h.hashContainer(text); length == len(text) {
			return sum
		}
	}
	return h.hashText(text)
}

func (h *contentHasher) hashResult(v pcommon.Value) uint64 {
	if v.Type() != pcommon.ValueTypeStr {
		return h.hashStructured(v, isIncompleteResult, maxContentDepth)
	}
	text := unwrap(v.Str(), resultEnvelopes)
	if text == "" || isIncompleteResult(text) {
		h.isIncomplete = true
		return 0
	}
	if id := findMessageCallID(text); id != "" {
		h.callID = id
	}
	return h.hashText(text)
}

// hashContainer hashes the object or array that text starts with, as JSON or in Python's notation. White space and the order of
// an object's members don't matter. length is 0 if the container has no end. A [jsonReader] would double the cost of a typical span.
func (h *contentHasher) hashContainer(text string) (sum uint64, length int) {
	var item uint64
	for offset := 1; offset < len(text); {
		token, tokenLength := uint64(text[offset]), 1
		switch text[offset] {
		case ' ', '\t', '\r', '\n':
			offset++
			continue
		case ',', '}', ']':
			if text[0] == '[' {
				sum = mixHashes(sum, h.seed)
			}
			sum += mixHashes(item, h.seed)
			if text[offset] != ',' {
				return sum + uint64(text[0]), offset + 1
			}
			item = 0
			offset++
			continue
		case '"', '\'':
			tokenLength = measureQuotedString(text[offset:])
			token = xxhash.Sum64String(text[offset : offset+tokenLength])
		case '{', '[':
			token, tokenLength = h.hashContainer(text[offset:])
		}
		if tokenLength == 0 {
			break
		}
		item = mixHashes(item, token)
		offset += tokenLength
	}
	return 0, 0
}

// measureQuotedString returns the length of the string literal that text starts with, or 0 if it has no closing quote.
func measureQuotedString(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case text[0]:
			return i + 1
		}
	}
	return 0
}

// hashStructured is hashContainer for a value of pdata. An SDK's length limit applies to each string in it.
func (h *contentHasher) hashStructured(v pcommon.Value, isIncomplete func(string) bool, depth int) (sum uint64) {
	switch {
	case depth == 0:
		h.isIncomplete = true
	case v.Type() == pcommon.ValueTypeMap:
		for key, member := range v.Map().All() {
			sum += mixHashes(xxhash.Sum64String(key), h.hashStructured(member, isIncomplete, depth-1))
		}
	case v.Type() == pcommon.ValueTypeSlice:
		sum = h.seed
		for _, element := range v.Slice().All() {
			sum = mixHashes(sum, h.hashStructured(element, isIncomplete, depth-1))
		}
	default:
		text := v.AsString()
		h.isIncomplete = h.isIncomplete || isIncomplete(text)
		sum = h.hashText(text)
	}
	return mixHashes(sum, h.seed)
}

// hashText hashes text without the occurrences of h.callID near its ends, where frameworks put it.
func (h *contentHasher) hashText(text string) uint64 {
	sum := h.seed
	prefix, suffix := splitCallID(h.callID)
	for len(suffix) >= minRemovedIDBytes {
		offset := indexNearEnds(text, suffix)
		if offset < 0 {
			break
		}
		sum = mixHashes(sum, xxhash.Sum64String(strings.TrimSuffix(text[:offset], prefix)))
		text = text[offset+len(suffix):]
	}
	return mixHashes(sum, xxhash.Sum64String(text))
}

// splitCallID splits an id such as "call_7f3a9c" before its first underscore. A search is several times as fast if its first byte is rare.
func splitCallID(id string) (prefix, suffix string) {
	offset := strings.IndexByte(id, '_')
	if offset < 0 || len(id)-offset <= minRemovedIDBytes {
		return "", id
	}
	return id[:offset], id[offset:]
}

// indexNearEnds returns the offset of the first substring in the first or the last idWindowBytes of text, or -1.
func indexNearEnds(text, substring string) int {
	if len(text) <= 2*idWindowBytes {
		return strings.Index(text, substring)
	}
	for _, start := range [...]int{0, len(text) - idWindowBytes} {
		if offset := strings.Index(text[start:start+idWindowBytes], substring); offset >= 0 {
			return start + offset
		}
	}
	return -1
}

// findMessageCallID returns the call id in a LangChain ToolMessage, as JSON or in Python's notation, or "".
func findMessageCallID(text string) string {
	const key = "_call_id"
	offset := indexNearEnds(text, key)
	if offset < 0 || !strings.HasSuffix(text[:offset], "tool") {
		return ""
	}
	id := strings.TrimLeft(text[offset+len(key):min(offset+maxNameBytes, len(text))], `\"':= `)
	return id[:max(strings.IndexAny(id, `\"',}`), 0)]
}

// mixHashes is the mixing step of wyhash. The order of its arguments matters.
func mixHashes(first, second uint64) uint64 {
	high, low := bits.Mul64(first^0xa0761d6478bd642f, second^0xe7037ed1a0b428db)
	return high ^ low
}

// An envelope is a JSON value in which a framework records content beside ids, counters or times of the call.
type envelope struct {
	// prefix and suffix identify it. The content is the value after the first key, and starts with valuePrefix.
	prefix, suffix, key, valuePrefix string
}

var (
	argumentEnvelopes = []envelope{
		// OpenLLMetry's LangChain callback.
		{prefix: `{"input_str":`, key: `"input_str":`},
		// Gemini CLI.
		{prefix: `{"callId":`, key: `,"args":`},
		// A message of the conventions with the call.
		{prefix: `[{"role": "tool"`, key: `"arguments":`},
		{prefix: `[{"role":"tool"`, key: `"arguments":`},
		// LangChain's ToolCall.
		{suffix: `"type": "tool_call"}`, key: `"args":`},
		{suffix: `"type":"tool_call"}`, key: `"args":`},
	}
	// resultEnvelopes has Gemini CLI's.
	resultEnvelopes = []envelope{{prefix: `{"status":"`, key: `,"response":`, valuePrefix: `{"callId":`}}
)

// maxEnvelopeKeyOffset bounds the search for an envelope's key.
const maxEnvelopeKeyOffset = 16 << 10

// unwrap returns the content of text if that is one of envelopes, and otherwise text. It returns "" if the content is truncated.
func unwrap(text string, envelopes []envelope) string {
	for i := range envelopes {
		e := &envelopes[i]
		if !strings.HasPrefix(text, e.prefix) || !strings.HasSuffix(text, e.suffix) {
			continue
		}
		marker := e.key + e.valuePrefix
		if offset := strings.Index(text[:min(len(text), maxEnvelopeKeyOffset)], marker); offset >= 0 {
			var content string
			parseFirstValue(text[offset+len(e.key):], func(j *jsonReader) { content = j.readRaw() })
			return content
		}
	}
	return text
}
