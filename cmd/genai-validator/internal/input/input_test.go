package input

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func marshalJSON(traces ptrace.Traces) string {
	return string(must(new(ptrace.JSONMarshaler).MarshalTraces(traces)))
}

// flattenSpans lists each span with its resource and scope, however they were batched.
func flattenSpans(batches ...ptrace.Traces) (spans []string) {
	for _, batch := range batches {
		for _, resource := range batch.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					single := ptrace.NewTraces()
					r := single.ResourceSpans().AppendEmpty()
					resource.Resource().CopyTo(r.Resource())
					s := r.ScopeSpans().AppendEmpty()
					scope.Scope().CopyTo(s.Scope())
					span.CopyTo(s.Spans().AppendEmpty())
					spans = append(spans, resource.SchemaUrl()+scope.SchemaUrl()+marshalJSON(single))
				}
			}
		}
	}
	return spans
}

func readPaths(stdin io.Reader, paths ...string) (spans, notices []string, err error) {
	options := Options{Stdin: stdin, Notice: func(n string) { notices = append(notices, n) }, Progress: func(_, _ int64) {}}
	err = Read(context.Background(), paths, options, func(batch ptrace.Traces) error {
		spans = append(spans, flattenSpans(batch)...)
		return nil
	})
	return spans, notices, err
}

func readText(text string) (spans, notices []string, err error) {
	return readPaths(strings.NewReader(text), stdinPath)
}

// newRequest has a link, schema URLs, and text beyond ASCII.
func newRequest(number int) ptrace.Traces {
	traces := sample.NewTraces(sample.Run{Number: number, Service: "café ☕", Tool: "search"})
	resource := traces.ResourceSpans().At(0)
	resource.SetSchemaUrl("resource-schema")
	resource.ScopeSpans().At(0).SetSchemaUrl("scope-schema")
	link := resource.ScopeSpans().At(0).Spans().At(4).Links().AppendEmpty()
	link.SetTraceID(pcommon.TraceID{0xff, 0xff, 0xff})
	link.SetSpanID(pcommon.SpanID{0xfb, 0xef})
	return traces
}

func indentJSON(text string) string {
	var out bytes.Buffer
	must(0, json.Indent(&out, []byte(text), "", "  "))
	return out.String()
}

func compressGzip(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(io.WriteString(w, text))
	must(0, w.Close())
	return out.String()
}

func compressZstd(text string) string {
	return string(must(zstd.NewWriter(nil)).EncodeAll([]byte(text), nil))
}

func addLengthPrefix(message string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(message)))) + message
}

func marshalProto(traces ptrace.Traces) string {
	return string(must(new(ptrace.ProtoMarshaler).MarshalTraces(traces)))
}

func toTempoJSON(text string) string {
	text = regexp.MustCompile(`Id":"[0-9a-f]+`).ReplaceAllStringFunc(text, func(id string) string {
		return id[:5] + base64.StdEncoding.EncodeToString(must(hex.DecodeString(id[5:])))
	})
	return strings.NewReplacer("resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans", `"scope":`, `"instrumentationLibrary":`).Replace(text)
}

func TestEveryEncodingGivesSameSpans(t *testing.T) {
	a, b := marshalJSON(newRequest(1)), marshalJSON(newRequest(2))
	protoA, protoB := marshalProto(newRequest(1)), marshalProto(newRequest(2))
	lines := a + "\n" + b + "\n"
	utf16 := func(order unicode.Endianness) string {
		return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(lines, "\n", "\r\n")))
	}
	resources := func(text string) string { return text[len(`{"resourceSpans":[`) : len(text)-2] }
	scopeLast := func(text string) string {
		const scope = `"scope":{"name":"sample"}`
		return strings.NewReplacer(scope+",", "", `"schemaUrl":"scope-schema"`, `"schemaUrl":"scope-schema",`+scope).Replace(text)
	}
	for name, text := range map[string]string{
		"lines":                     lines,
		"no last line break":        a + "\n" + b,
		"no line break at all":      a + b,
		"CRLF and blank lines":      "\r\n" + a + "\r\n\r\n  \r\n" + b + "\r\n\r\n",
		"byte-order mark":           "\ufeff" + lines,
		"concatenated, with marks":  "\ufeff" + a + "\r\n\ufeff\ufeff\n" + "\ufeff{}\ufeff" + indentJSON(b) + "\ufeff",
		"concatenated UTF-16":       must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\n\ufeff" + b)),
		"UTF-16LE":                  utf16(unicode.LittleEndian),
		"UTF-16BE":                  utf16(unicode.BigEndian),
		"two on a line":             a + b + "\n",
		"document over lines":       a[:len(a)-2] + "\n]}\n" + b + "\n",
		"unknown fields":            strings.ReplaceAll(lines, `"name":"invoke`, `"future":[1],"name":"invoke`),
		"old name for scopes":       strings.ReplaceAll(lines, "scopeSpans", "instrumentationLibrarySpans"),
		"one document":              indentJSON(`{"resourceSpans":[` + resources(a) + "," + resources(b) + "]}"),
		"documents":                 indentJSON(a) + "\n" + indentJSON(b),
		"array":                     indentJSON("[" + a + "," + b + "]"),
		"among other signals":       `{"resourceLogs":[{}]}` + "\n" + lines + "{}\n" + `{"resourceMetrics":[]}`,
		"snake case":                strings.NewReplacer("resourceSpans", "resource_spans", "scopeSpans", "scope_spans", "traceId", "trace_id").Replace(lines),
		"nulls":                     strings.ReplaceAll(lines, `"name":"invoke`, `"parentSpanId":null,"name":"invoke`) + `{"resourceSpans":null}`,
		"scope after its spans":     scopeLast(lines),
		"Tempo":                     toTempoJSON(lines),
		"Tempo, escaped":            strings.ReplaceAll(toTempoJSON(lines), "/", `\/`),
		"Tempo's second API":        `{"trace":` + a + `,"metrics":{}}` + `{"trace":` + b + "}",
		"Jaeger's third API":        `{"result":` + a + "}" + `{"result":` + b + "}",
		"gzip":                      compressGzip(a+"\n") + compressGzip(b),
		"gzip of UTF-16":            compressGzip(utf16(unicode.LittleEndian)),
		"zstd":                      compressZstd(a+"\n") + compressZstd(b),
		"protobuf":                  addLengthPrefix(protoA) + addLengthPrefix("") + addLengthPrefix(protoB),
		"bare protobuf":             protoA + protoB,
		"blank line, then indented": "\n" + indentJSON(a) + b,
		"protobuf in zstd":          compressZstd(addLengthPrefix(protoA) + addLengthPrefix(protoB)),
		"zstd protobuf frames":      addLengthPrefix(compressZstd(protoA)) + addLengthPrefix(compressZstd(protoB)),
		"zstd JSON frames":          addLengthPrefix(compressZstd(a)) + addLengthPrefix(compressZstd(b)),
	} {
		t.Run(name, func(t *testing.T) {
			spans, notices, err := readText(text)
			require.NoError(t, err)
			assert.Empty(t, notices)
			assert.Equal(t, flattenSpans(newRequest(1), newRequest(2)), spans)
		})
	}
}

// limitedRepeater repeats text, and returns an error after twice maxBufferedBytes.
type limitedRepeater struct {
	text string
	read int
}

func (e *limitedRepeater) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	if e.read > 2*maxBufferedBytes {
		return 0, io.ErrNoProgress
	}
	return n, nil
}

func TestSchemaURLsAfterALargeResourceAreKept(t *testing.T) {
	const spanCount, nameBytes = 20, maxBufferedBytes / 16
	spans := strings.Repeat(`,{"name":"`+strings.Repeat("x", nameBytes)+`"}`, spanCount)[1:]
	text := `{"resourceSpans":[{"resource":{},"scopeSpans":[{"scope":{},"spans":[` + spans + `],"schemaUrl":"inner"}],"schemaUrl":"outer"}]}`
	countByURLs := map[string]int{}
	options := Options{Stdin: strings.NewReader(text), NeedsSchemaURLs: true, Notice: func(notice string) { t.Error(notice) }, Progress: func(_, _ int64) {}}
	require.NoError(t, Read(t.Context(), []string{stdinPath}, options, func(batch ptrace.Traces) error {
		for _, resource := range batch.ResourceSpans().All() {
			scope := resource.ScopeSpans().At(0)
			countByURLs[resource.SchemaUrl()+" "+scope.SchemaUrl()] += scope.Spans().Len()
		}
		return nil
	}))
	assert.Equal(t, map[string]int{"outer inner": spanCount}, countByURLs)
}

func TestHugeDocumentIsStreamed(t *testing.T) {
	span := `{"name":"` + strings.Repeat("x", 50_000) + `"}`
	for name, c := range map[string]struct{ head, repeated string }{
		"one scope":      {`{"resourceSpans":[{"schemaUrl":"kept","resource":{},"scopeSpans":[{"scope":{},"spans":[`, span + ","},
		"many resources": {`{"resourceSpans":[`, `{"scopeSpans":[{"spans":[` + span + `]}],"schemaUrl":"kept"},`},
		"span records":   {`{"spans":[`, `{"span_id":"1","start_time":1,"resource":{"attributes":{},"schema_url":"kept"},` + span[1:] + ","},
	} {
		rest := &limitedRepeater{text: c.repeated}
		var decoded int
		err := splitJSON(io.MultiReader(strings.NewReader(c.head), rest), maxBufferedBytes, func(p chunk) error {
			traces := must(p.decode()).Traces
			for _, resource := range traces.ResourceSpans().All() {
				assert.Equal(t, "kept", resource.SchemaUrl(), name)
			}
			decoded += traces.SpanCount() * len(rest.text)
			assert.Less(t, rest.read-decoded, maxBufferedBytes+chunkBytes, name)
			return nil
		})
		require.ErrorIs(t, err, io.ErrNoProgress)
		assert.InDelta(t, rest.read, decoded, 2*chunkBytes, name)
	}
}
