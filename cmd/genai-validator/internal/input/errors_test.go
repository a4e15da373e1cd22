package input

import (
	"archive/tar"
	"archive/zip"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const record = `{"trace_id":"1","span_id":"2","name":"a","start_time":1}`

func TestInvalidInputReportsLineAndCause(t *testing.T) {
	good := marshalJSON(newRequest(1)) + "\n"
	span := func(members string) string {
		return `{"resourceSpans":[{"scopeSpans":[{"spans":[{` + members + "}]}]}]}"
	}
	archive := compressGzip(good)
	for text, expected := range map[string]string{
		good + "\noops\n":                                                      ":3: this is not JSON",
		"oops\n" + good:                                                        ":1: this is not JSON",
		good + "{\"a\":\"\\ua prompt\"}\n":                                     ":2: invalid JSON: invalid escape sequence",
		indentJSON(good)[:400] + "\x01":                                        ":21: invalid JSON in the document that starts on line 1",
		indentJSON(good)[:400]:                                                 ":1: the JSON that starts here is truncated",
		"{\"spans\": [\n" + record + ",\n" + record:                            ":1: the JSON that starts here is truncated",
		"[\n" + record + "\n":                                                  ":1: the JSON that starts here is truncated",
		good + `{"level":"info"}`:                                              `:2: this JSON contains no span`,
		good + "{\"level\":1}\n" + good[:50]:                                   `:2: this JSON contains no span`,
		good + good[:len(good)-1] + "}\n" + good:                               ":2: this is not JSON",
		record + "\n{\"name\":}\n" + record:                                    ":2: invalid JSON",
		good + span(`"spanId":"ab"`) + "\n" + good:                             `:2: invalid "spanId" in a span`,
		`{"events":[{"message":"a prompt"},{"message":"{\"span_id\":\"1\""}]}`: ":1: this JSON contains no span",
		`{"events":[{"message":"{\"span_id\":\"1\",\"start_time\":\"a prompt\"}"}]}`: ":1: invalid start time in a span",

		`{"resourceSpans":{}}`:              `:1: "resourceSpans" must be an array`,
		`{"resourceSpans":[1]}`:             `:1: "resourceSpans" must hold objects`,
		good + span(`"traceId":"a prompt"`): `:2: invalid "traceId" in a span: it is not 32 hex digits`,

		indentJSON(span(`"name":"a","endTimeUnixNano":"a prompt"`)):  `:9: invalid "endTimeUnixNano" in a span`,
		span(`"attributes":[{"key":1,"secret":"a prompt"}]`):         `:1: invalid "attributes" in a span`,
		span(`"attributes":[{"value":{"intValue":"a prompt"}}]`):     `:1: invalid "attributes" in a span`,
		span(`"flags":"a prompt"`):                                   `:1: invalid span`,
		`{"batches":[{"resource":7,"scopeSpans":[{"spans":[{}]}]}]}`: `:1: invalid "resource" in a resource`,
		"\n" + `{"span_id":"1","start_time":"a prompt"}`:             ":2: invalid start time in a span",

		`[{"traceId":"1","id":"2","name":"get"}]`:             ":1: this is Zipkin's JSON",
		`[[{"id":"2","traceId":"1"}]]`:                        ":1: this is Zipkin's JSON",
		`{"Name":"a","SpanContext":{},"Parent":{}}`:           ":1: this is the output of the Go SDK's console exporter",
		"ready\n{\n  resource: {\n  },\n  traceId: 'a',\n}\n": ":5: this is the output of the JavaScript SDK's console exporter",
		`{"resourceMetrics":[]}{"resourceProfiles":[]}`:       ": it holds only metrics and profiles",
		strings.Repeat("[", 100) + strings.Repeat("]", 100):   ":1: this JSON contains no span",

		marshalProto(newRequest(1))[:900]: ": this protobuf is truncated",
		archive[:len(archive)-20]:         ": the compressed data is corrupt or truncated",
		compressZstd(good)[:100]:          ": the compressed data is corrupt or truncated",
		addLengthPrefix(marshalProto(newRequest(1))) + addLengthPrefix("\x0a\x7f"): ": message 2: not OTLP traces in protobuf",
		addLengthPrefix(marshalProto(newRequest(1))) + "\x7f\xff\xff\xff.":         ": message 2: one protobuf message is over the limit",
	} {
		if _, _, err := readText(text); assert.ErrorContains(t, err, "standard input"+expected) {
			assert.NotContains(t, err.Error(), "a pr")
		}
	}
}

func TestUnsupportedArchivesAreIdentified(t *testing.T) {
	var zipped strings.Builder
	archive := zip.NewWriter(&zipped)
	must(archive.Create("a.jsonl"))
	require.NoError(t, archive.Close())
	tarred := func(format tar.Format) string {
		var out strings.Builder
		require.NoError(t, tar.NewWriter(&out).WriteHeader(&tar.Header{Name: "a.jsonl", Format: format}))
		return out.String()
	}
	for text, expected := range map[string]string{
		zipped.String():                     "a zip archive",
		tarred(tar.FormatUSTAR):             "a tar archive",
		compressGzip(tarred(tar.FormatGNU)): "a tar archive",
		"BZh91AY&SY\x00":                    "compressed with bzip2",
		"\xfd7zXZ\x00\x00":                  "compressed with xz",
	} {
		_, _, err := readText(text)
		require.EqualError(t, err, "standard input: it is "+expected+", and must be extracted first\n"+supportedFormatsHelp)
	}
}

func TestTruncatedArchiveIsNotReportedAsTruncatedLine(t *testing.T) {
	archive := compressGzip(`{"resourceSpans":[]}` + "\n")
	_, _, err := readText(archive[:len(archive)-4])
	require.ErrorContains(t, err, "the compressed data is corrupt or truncated")
}

func TestTruncatedEndIsSkippedWithNotice(t *testing.T) {
	first, last := marshalJSON(newRequest(1))+"\n", marshalJSON(newRequest(2))
	firstFrame, lastFrame := addLengthPrefix(marshalProto(newRequest(1))), addLengthPrefix(marshalProto(newRequest(2)))
	cuts := map[string]string{
		firstFrame + lastFrame[:2]:   "standard input: message 2, the last, is truncated; it is skipped",
		firstFrame + lastFrame[:4]:   "standard input: message 2, the last, is truncated; it is skipped",
		firstFrame + lastFrame[:900]: "standard input: message 2, the last, is truncated; it is skipped",
	}
	for length := range last {
		if length > 0 && (length < 400 || length > len(last)-50) {
			cuts[first+last[:length]] = "standard input:2: this line is truncated; it is skipped"
		}
	}
	expected := flattenSpans(newRequest(1))
	for text, notice := range cuts {
		spans, notices, err := readText(text)
		require.NoError(t, err)
		require.Equal(t, []string{notice}, notices)
		require.Equal(t, expected, spans)
	}
}

func TestTruncatedLineIsSkippedAndReadingContinues(t *testing.T) {
	first, truncated, last := marshalJSON(newRequest(1))+"\n", marshalJSON(newRequest(2)), marshalJSON(newRequest(3))+"\n"
	expected := flattenSpans(newRequest(1), newRequest(3), newRequest(3))
	for length := 1; length < len(truncated); length++ {
		// After a key or a bracket, the next line would parse as a part of this one.
		if length > 20 && length%997 != 0 && (length > 900 && length < len(truncated)-50 || !strings.ContainsAny(truncated[length-1:length], ":[}]")) {
			continue
		}
		// The exporter appends where it stopped. A file system may have left zeros.
		for _, gap := range []string{"\n", "\r\n\r\n", "", "\x00\x00\x00"} {
			spans, notices, err := readText(first + truncated[:length] + gap + last + last)
			require.NoError(t, err, "%d %q", length, gap)
			require.Equal(t, []string{"standard input:2: this line is truncated; it is skipped"}, notices)
			require.Equal(t, expected, spans)
		}
	}
	for length := 1; length < len(record); length++ {
		spans, notices, err := readText(strings.Repeat(record[:length]+"\n"+record+"\n", 2*maxTruncationNotices))
		require.NoError(t, err, length)
		require.Len(t, spans, 2*maxTruncationNotices)
		require.Len(t, notices, maxTruncationNotices+1)
		require.Contains(t, notices[2], "standard input:5: ")
	}
}

func TestSpanRecordsAreFoundAmongOtherOutput(t *testing.T) {
	span := indentJSON(record) + "\n"
	text := "Starting\n[INFO] up\n" + span + "{'answer': 42}\n12:00 done\n" + `{"level":"info"}` + "\nno break: " + span + "\r\n" +
		strings.Replace(span, `"name"`, `"attributes": {"a": NaN, "b": -Infinity, "c": "k\": NaN"}, "name"`, 1) + "Bye"
	spans, notices, err := readPaths(iotest.OneByteReader(strings.NewReader(text)), stdinPath)
	require.NoError(t, err)
	require.Len(t, spans, 3)
	assert.Contains(t, spans[2], `k\": NaN`)
	assert.Equal(t, []string{"standard input:1: this is not a span; it is skipped, as are all such lines and values (7 in all)"}, notices)

	const log = `{"raw_otel_json":{"traceId":"1","spanId":"2","severityNumber":9,"attributes":{}}},{"raw_otel_json":{"level":"INFO"}}`
	spans, notices, err = readText("[" + log + `,{"raw_otel_json":` + record + "}]")
	require.NoError(t, err)
	assert.Len(t, spans, 1)
	assert.Empty(t, notices)
}

// The parts are of every size around those of the buffers.
func TestGapsOfAnySizeChangeNeitherSpansNorLineNumbers(t *testing.T) {
	seedCount := uint64(30)
	if testing.Short() {
		seedCount = 6
	}
	for seed := range seedCount {
		random := rand.New(rand.NewPCG(seed, 0))
		repeatRandomly := func(text string) string { return strings.Repeat(text, random.IntN(1<<random.IntN(19))) }
		text, spans := record+"\n", 1
		expected := []string{}
		for range maxTruncationNotices {
			complete := `{"span_id":"1","start_time":1,"name":"` + repeatRandomly("x") + `"}`
			text += repeatRandomly("\n")
			switch random.IntN(3) {
			case 0:
				expected = append(expected, fmt.Sprintf("standard input:%d: this line is truncated; it is skipped", strings.Count(text, "\n")+1))
				text += complete[:1+random.IntN(len(complete)-1)] + "\n" + repeatRandomly("\n")
			case 1:
				text += "[" + repeatRandomly(" ") + complete + repeatRandomly("\n") + "]" + repeatRandomly(" ") + "\n"
				spans++
			}
			text += complete + "\n"
			spans++
		}
		actual, notices, err := readText(text)
		require.NoError(t, err, seed)
		require.Len(t, actual, spans, seed)
		require.ElementsMatch(t, expected, notices, seed)
	}
}

func TestLangfuseFullObservationsReplaceSummaries(t *testing.T) {
	list := func(name string) string {
		return `"observations":[{"id":"1","traceId":"2","type":"SPAN","startTime":"2027-01-01T00:00:00Z","name":"` + name + `"}]`
	}
	brief := `"trace":{"id":"2",` + list("brief") + "}"
	for text, expected := range map[string]string{
		"{" + brief + "," + list("full") + "}": "full",
		"{" + list("full") + "," + brief + "}": "full",
		"{" + brief + `,"observations":[]}`:    "brief",
	} {
		spans, _, err := readText(text)
		require.NoError(t, err)
		require.Len(t, spans, 1)
		assert.Contains(t, spans[0], expected)
	}
}

func TestPartialTempoTraceGivesNotice(t *testing.T) {
	spans, notices, err := readText(`{"trace":` + marshalJSON(newRequest(1)) + `,"status":"PARTIAL","message":"too large"}`)
	require.NoError(t, err)
	assert.Equal(t, flattenSpans(newRequest(1)), spans)
	assert.Equal(t, []string{"standard input:1: Tempo marks this trace as partial, so spans may be missing"}, notices)
}

func FuzzRead(f *testing.F) {
	const small = `{"batches":[{"resource":{},"scopeSpans":[{"scope":{},"spans":[{"spanId":"AAAAAAAAAAE=","links":[{}],"kind":1}]}]}]}`
	for _, seed := range []string{
		small, `{"resourceSpans":[{"scopeSpans":[{"spans":[{}]}]}]}` + "\n", "[" + small + "]", addLengthPrefix(small), addLengthPrefix("\x0a\x02\x12\x00"),
		"\x0a\x02\x12\x00", "text\n" + record + "\n" + record[:9] + "\n" + record, `{"trace":{"observations":[]},"spans":[{"spanID":"1","operationName":"a"}],"processes":{}}`,
		"\ufeff" + record + "\ufeff" + record, `{"data":[` + record + `],"meta":{"page":1,"totalPages":2,"cursor":"a"},"next_cursor":null}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, _, err := readText(text); err != nil {
			assert.ErrorContains(t, err, "standard input")
		}
	})
}
