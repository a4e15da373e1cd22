package input

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// The limits prevent a small archive from exhausting memory when it is decompressed.
// docs/limits.md states them.
const (
	// maxValueBytes bounds a span, a resource, a string and a run of white space in JSON.
	maxValueBytes = 64 << 20
	// maxMessageBytes bounds a protobuf message, compressed and decompressed.
	maxMessageBytes = 128 << 20
	// maxPendingBytes bounds the spans that come before their resource, as in a Jaeger trace.
	maxPendingBytes = 512 << 20
	// maxValues bounds the values in one span or message, since a value of two bytes can take a hundred in memory.
	maxValues = 5_000_000
	// maxTextBytes bounds the text before the first span.
	maxTextBytes = 16 << 20
)

func newSizeError(line int, what string, limit int) *parseError {
	return parseErrorf(kindOversized, line, "%s is over the limit of %d MiB", what, limit>>20)
}

func newValueCountError(line int, what string) *parseError {
	return &parseError{kindOversized, line, fmt.Sprintf("%s is over the limit of %d million values", what, maxValues/1_000_000)}
}

// checkJSON returns an error if value exceeds maxValueBytes or maxValues.
func checkJSON(value []byte, line int, what string) error {
	if len(value) > maxValueBytes {
		return newSizeError(line, what, maxValueBytes)
	}
	if len(value) <= maxValues {
		return nil
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(value), lenient)
	for range maxValues {
		if tokens.PeekKind() == jsontext.KindInvalid {
			return nil
		}
		if _, err := tokens.ReadToken(); err != nil {
			return err
		}
	}
	return newValueCountError(line, what)
}

// messageFields has, for each message of OTLP, the fields that are messages.
var messageFields = map[string]map[protowire.Number]string{
	"request":       {1: "resourceSpans"},
	"resourceSpans": {1: "resource", 2: "scopeSpans", 1000: "scopeSpans"},
	"resource":      {1: "keyValue", 3: "entityRef"},
	"scopeSpans":    {1: "scope", 2: "span"},
	"scope":         {3: "keyValue"},
	"span":          {9: "keyValue", 11: "event", 13: "link"},
	"event":         {3: "keyValue"},
	"link":          {4: "keyValue"},
	"logsRequest":   {1: "resourceLogs"},
	"resourceLogs":  {1: "resource", 2: "scopeLogs", 1000: "scopeLogs"},
	"scopeLogs":     {1: "scope", 2: "logRecord"},
	"logRecord":     {5: "value", 6: "keyValue"},
	"keyValue":      {2: "value"},
	"value":         {5: "array", 6: "map"},
	"array":         {1: "value"},
	"map":           {1: "keyValue"},
}

// countValues counts the messages nested in message. Invalid data is left for the decoder to report.
func countValues(message []byte, kind string, depth int) (n int) {
	fields := messageFields[kind]
	for len(message) > 0 && n <= maxValues && depth < protowire.DefaultRecursionLimit {
		number, wire, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if inner := fields[number]; inner != "" && wire == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):size])
			n += 1 + countValues(value, inner, depth+1)
		}
		message = message[size:]
	}
	return n
}
