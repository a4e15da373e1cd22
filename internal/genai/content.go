package genai

import (
	"regexp"
	"strings"
)

var (
	wordBoundary = regexp.MustCompile(`([a-z])([A-Z])|[^a-zA-Z]+`)
	// contentWords matches the last words of the keys under which libraries record content. Earlier
	// words don't decide, so that keys such as prompt.version and messaging.message.id are allowed.
	contentWords = regexp.MustCompile(` (prompts?|prompt template|template variables|instructions?|messages?|messages ui|msg|history|chat ctx|snapshot|` +
		`completions?|choices|contents?|text|reasoning|thinking|documents?|query|body|data|stacktrace|` +
		`inputs?|outputs?|(input|output|chunk) value|request|response|response object|` +
		`arguments|args|command line|parameters|results?|(tool|function) calls?)$`)
)

// IsContentKey reports whether an attribute with key can hold a prompt, a model's output, or a tool's arguments or result.
func IsContentKey(key string) bool {
	words := strings.Fields(strings.ToLower(wordBoundary.ReplaceAllString(key, "$1 $2")))
	return contentWords.MatchString(" " + strings.Join(words, " "))
}
