package input

import (
	"encoding/binary"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
)

// repeatingReader repeats text infinitely.
type repeatingReader struct {
	text string
	read int
}

func (r *repeatingReader) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.read%len(r.text):])
	r.read += n
	return n, nil
}

func TestInfiniteInputIsRejectedAtItsLimit(t *testing.T) {
	const spans = `{"resourceSpans":[{"scopeSpans":[{"spans":[`
	cases := []struct {
		head, rest, expected string
		maxBytes             int
	}{
		{spans + `{"name":"`, "x", ":1: a value, a line of text or a run of blank lines is over the limit of 64 MiB", maxValueBytes},
		{record, "\n", "a run of blank lines is over the limit", maxValueBytes},
		{"[", "\n", "a run of blank lines is over the limit", maxValueBytes},
		{"", "a line of text\n", ":1: this is not JSON", maxTextBytes},
		{"", `{"resourceSpans":[` + "\n", "invalid JSON", 1 << 20},
		{spans, "{},", ":1: one trace or resource is over the limit of 512 MiB", maxValueBytes},
	}
	for _, c := range sample.Subset(cases, 4, 0) {
		rest := &repeatingReader{text: strings.Repeat(c.rest, 1<<12)}
		_, _, err := readPaths(io.MultiReader(strings.NewReader(c.head), rest), stdinPath)
		require.ErrorContains(t, err, c.expected)
		assert.Less(t, rest.read, c.maxBytes+1<<20, c.expected)
	}
}

func TestInputOverMemoryLimitsIsRejected(t *testing.T) {
	field := func(tag byte, message string) string {
		return string(binary.AppendUvarint([]byte{tag}, uint64(len(message)))) + message
	}
	for text, expected := range map[string]string{
		field(firstField, field(secondField, strings.Repeat("\x12\x00", maxValues+1))):       "one protobuf message is over the limit of 5 million values",
		`{"span_id":"1","start_time":1,"events":[` + strings.Repeat("0,", maxValues) + "0]}": "a span is over the limit of 5 million values",
		addLengthPrefix(compressZstd(strings.Repeat("\n", maxMessageBytes+1))):               "message 1: decompressed, it is over the limit of 128 MiB",
	} {
		_, _, err := readText(text)
		require.ErrorContains(t, err, expected)
	}
}
