package genai

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file recognizes the values that may be equal although the originals differ. A span doesn't say that a value was
// redacted or truncated. For arguments these tests err towards assuming it, because many tools always return "ok".
// For a result they don't: its arguments are equal already, and tools themselves mask and truncate what the model gets.

const (
	// markerWindowBytes is how much of each end of the arguments is searched for a marker.
	markerWindowBytes = 256
	// maxPlaceholderResultBytes is the size up to which a result with a marker has too little else to compare.
	maxPlaceholderResultBytes = 96
	// Length limits are assumed to be between minLengthLimit and maxLengthLimit characters.
	minLengthLimit, maxLengthLimit = 50, 64 << 10
)

var (
	// markerWords are markers next to a bracket, as in [Filtered] or "... (truncated)".
	markerWords = []string{"filtered", "hidden", "masked", "omitted", "scrubbed", "truncated"}
	// placeholderResults are what libraries write for a result that they can't serialize.
	placeholderResults = []string{"[object Object]", "<not specified>", "<not serializable>"}
	// ordinaryLabels look like entity labels, but are what an agent searches logs and code for.
	ordinaryLabels = []string{"DEBUG", "INFO", "WARN", "WARNING", "ERROR", "FATAL", "TODO"}
)

// lacksArguments recognizes what libraries write if they have not seen the arguments, as of a function that takes them from a closure.
func lacksArguments(text string) bool {
	return isPlaceholder(text) || text == `""` || text == `{"args":[],"kwargs":{}}` || text == `{"args": [], "kwargs": {}}`
}

func isIncompleteArgument(text string) bool {
	head := text[:min(len(text), markerWindowBytes)]
	tail := text[max(len(text)-markerWindowBytes, 0):]
	if hasMarker(head) || (len(text) > len(head) && hasMarker(tail)) || hasEntityLabel(head) || isBracketedLabel(strings.Trim(text, `"`)) {
		return true
	}
	if getJSONCloser(text) != "" {
		return isTruncatedJSON(text)
	}
	return len(text) >= minLengthLimit && (strings.HasSuffix(text, "...") || strings.HasSuffix(text, "…") || hasLimitLength(text))
}

func isIncompleteResult(text string) bool {
	switch {
	case isTruncatedJSON(text):
		return true
	case len(text) <= maxPlaceholderResultBytes:
		return hasMarker(text) || slices.Contains(placeholderResults, strings.Trim(text, `"`))
	}
	// A polled log grows only beyond the SDK's length limit.
	return getJSONCloser(text) == "" && hasLimitLength(text)
}

// hasLimitLength reports whether the length of text is common as a limit. SDKs count characters, and some processors bytes.
func hasLimitLength(text string) bool {
	return isCommonLimit(len(text)) || (len(text) <= utf8.UTFMax*maxLengthLimit && isCommonLimit(countCharacters(text)))
}

// hasMarker reports whether text has a run of asterisks, the word "redacted", or one of markerWords as a marker.
func hasMarker(text string) bool {
	const minMarkerBytes = len("hidden")
	for start := 0; start < len(text); start++ {
		end := start
		for end < len(text) && isLetter(text[end]) {
			end++
		}
		if end-start >= minMarkerBytes && isMarkerWord(text, start, end) {
			return true
		}
		start = end
	}
	return strings.Contains(text, "***") && (text == "***" || strings.Contains(text, "****") || strings.Contains(text, `"***"`))
}

func isMarkerWord(text string, start, end int) bool {
	isWord := func(known string) bool { return len(known) == end-start && strings.EqualFold(known, text[start:end]) }
	isDelimited := (start > 0 && strings.IndexByte("<[(.", text[start-1]) >= 0) || (end < len(text) && strings.IndexByte(">])", text[end]) >= 0)
	return isWord("redacted") || (isDelimited && slices.ContainsFunc(markerWords, isWord))
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// hasEntityLabel reports whether text has a label such as <EMAIL_ADDRESS> or [PHONE], which replaces personal data.
func hasEntityLabel(text string) bool {
	const minLabelBytes = 3
	for _, brackets := range [...]string{"<>", "[]"} {
		for _, rest, found := strings.Cut(text, brackets[:1]); found; _, rest, found = strings.Cut(rest, brackets[:1]) {
			after := strings.TrimLeftFunc(rest, func(r rune) bool { return r == '_' || ('A' <= r && r <= 'Z') })
			label := rest[:len(rest)-len(after)]
			if len(label) >= minLabelBytes && strings.HasPrefix(after, brackets[1:]) && !slices.Contains(ordinaryLabels, label) {
				return true
			}
		}
	}
	return false
}

// isBracketedLabel recognizes a value such as <private> or [object Object].
func isBracketedLabel(text string) bool {
	if len(text) < len("<a>") || len(text) > markerWindowBytes {
		return false
	}
	brackets, label := [2]byte{text[0], text[len(text)-1]}, text[1:len(text)-1]
	return (brackets == [2]byte{'<', '>'} || brackets == [2]byte{'[', ']'}) && isLetter(label[0]) && !strings.ContainsAny(label, `<>[](,`)
}

// isTruncatedJSON reports whether text is JSON without its end.
func isTruncatedJSON(text string) bool {
	switch closer := getJSONCloser(text); {
	case closer == "":
		return false
	case !strings.HasSuffix(strings.TrimRightFunc(text, unicode.IsSpace), closer):
		// Plain text may start with a quotation.
		return closer != `"` || measureQuotedString(text[:min(len(text), markerWindowBytes)]) == 0
	}
	// A limit can fall on the end of an inner value.
	return isCommonLimit(len(text)) && strings.Count(text, "{")+strings.Count(text, "[") > strings.Count(text, "}")+strings.Count(text, "]")
}

// getJSONCloser returns the last character that text must have if it starts as JSON or a Python literal does, and otherwise "".
func getJSONCloser(text string) string {
	switch {
	case len(text) < 2:
		return ""
	case text[0] == '"':
		return `"`
	case text[0] == '{' && strings.IndexByte("\"' \n", text[1]) >= 0:
		return "}"
	case text[0] == '[' && strings.IndexByte("\"'{[\n", text[1]) >= 0:
		return "]"
	}
	return ""
}

// isCommonLimit recognizes lengths such as 50, 128, 250, 1000, 4095 and 12288.
func isCommonLimit(length int) bool {
	switch {
	case length < minLengthLimit || length > maxLengthLimit:
		return false
	case length&(length-1) == 0, length >= 255 && length&(length+1) == 0:
		return true
	case length <= 300:
		return length%50 == 0
	case length <= 1000:
		return length%100 == 0
	}
	return length%500 == 0 || length%1024 == 0
}

// countCharacters counts the bytes of text that start a UTF-8 sequence, eight at a time. utf8.RuneCountInString would take longer than the hash.
func countCharacters(text string) int {
	count := len(text)
	for ; len(text) >= 8; text = text[8:] {
		word := binary.LittleEndian.Uint64([]byte(text[:8]))
		if highBits := word & 0x8080808080808080; highBits != 0 {
			count -= bits.OnesCount64(highBits &^ (word << 1))
		}
	}
	for i := range len(text) {
		if text[i]&0xc0 == 0x80 {
			count--
		}
	}
	return count
}
