package audit

import (
	"slices"
	"strings"
)

// The limits of an identifier. They exclude sentences without spaces, ids, numbers and keys.
const (
	maxIdentifierBytes = 48
	maxWordBytes       = 16
	maxWords           = 4
	// maxHyphenatedWords is lower, since a slug of a title has hyphens.
	maxHyphenatedWords = 3
	maxDigits          = 2
)

// defaultWorkflowName is a constant of the OpenAI Agents SDK.
const defaultWorkflowName = "Agent workflow"

// namingOperations precede a graph's or a node's name in a span name.
var namingOperations = []string{"invoke_agent", "invoke_workflow", "execute_task", "workflow"}

// extractIdentifier returns the part of spanName that a report may show, or "". A span name can hold
// a prompt or user data, so only what has the syntax of a name in source code is accepted.
func extractIdentifier(spanName string) string {
	if spanName == defaultWorkflowName {
		return spanName
	}
	if operation, subject, found := strings.Cut(spanName, " "); found && slices.Contains(namingOperations, operation) {
		spanName = subject
	}
	if !isIdentifier(spanName) {
		return ""
	}
	return spanName
}

// isIdentifier reports whether name is a few ASCII words in snake case, camel case or kebab case, or a qualified name.
func isIdentifier(name string) bool {
	if len(name) > maxIdentifierBytes || name == "" || strings.Trim(name, ".-") != name || isDigit(name[0]) {
		return false
	}
	var wordCount, digitCount, wordLength int
	isCamelCase := false
	for i := range len(name) {
		switch c := name[i]; {
		case isUpper(c) && i > 0 && isLower(name[i-1]):
			isCamelCase = true
			wordCount++
			wordLength = 1
		case isUpper(c) || isLower(c) || isDigit(c):
			if wordLength == 0 {
				wordCount++
			}
			wordLength++
		case c == '_' || c == '.' || c == '-':
			wordLength = 0
		default:
			return false
		}
		if isDigit(name[i]) {
			digitCount++
		}
		if wordLength > maxWordBytes {
			return false
		}
	}
	// Without camel case or an underscore, a dot suggests a host name, a file name or a login.
	if strings.Contains(name, ".") && !isCamelCase && !strings.Contains(name, "_") {
		return false
	}
	if strings.Contains(name, "-") && wordCount > maxHyphenatedWords {
		return false
	}
	return wordCount > 0 && wordCount <= maxWords && digitCount <= maxDigits
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }
