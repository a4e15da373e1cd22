// Package traceformat converts spans in the JSON formats of various tools to OTLP. Each format has its own file.
package traceformat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Format is one encoding of a span as a JSON object.
type Format uint8

// The formats.
const (
	Unknown Format = iota
	OTLP
	Jaeger
	Langfuse
	Record
	// OTLPLog is a log record, and no span.
	OTLPLog
)

var decoders = [...]func(*batch, Span){
	OTLP: decodeOTLP, Jaeger: decodeJaeger, Langfuse: decodeLangfuse, Record: decodeRecord, OTLPLog: decodeOTLPLog,
}

// Detect returns the format of a span object with these keys. An OTLP span is detected from its enclosing request instead.
func Detect(keys Keys) Format {
	switch {
	case keys.Has("operationname", "references", "processid") && keys.Has("spanid") && !keys.Has("attributes"):
		return Jaeger
	case keys.Has("id") && keys.Has("type") && keys.Has("starttime") && keys.Has("traceid", "parentobservationid") && !keys.Has("spanid"):
		return Langfuse
	case keys.Has("spanid", "context.spanid") && keys.Has("starttime", "starttimeunixnano"),
		keys.Has("spanid", "context") && keys.Has("name") && keys.Has("attributes") && !keys.Has("body"),
		keys.Has("context") && keys.Has("starttime") && keys.Has("parentid", "parent"),
		// The JavaScript SDK's spans, and the objects that its console exporter prints.
		keys.Has("spancontext") && keys.Has("starttime") && keys.Has("name"),
		keys.Has("id") && keys.Has("traceid") && keys.Has("timestamp") && keys.Has("duration") && keys.Has("attributes"):
		return Record
	}
	return Unknown
}

// ParseKeys returns the keys of a valid JSON object.
func ParseKeys(object string) (keys Keys) {
	for key := range gjson.Parse(object).Keys() {
		keys = append(keys, NormalizeKey(key.Str))
	}
	return keys
}

// Span is a span as it was saved.
type Span struct {
	Format Format
	// Text is a valid JSON object, which starts on Line.
	Text string
	Line int
	// Resource and Scope are set if the format stores them outside the span.
	Resource, Scope *Header
}

// Header holds the members of an enclosing object, other than its spans.
type Header struct {
	// Text is a valid JSON object, which starts on Line.
	Text string
	Line int
}

// Error describes an invalid span. It never quotes a value, which may be a prompt.
type Error struct {
	Line  int
	Cause string
}

func (e *Error) Error() string { return e.Cause }

func errorf(line int, format string, args ...any) error {
	return &Error{line, fmt.Sprintf(format, args...)}
}

// Batch is a request of spans and one of log records.
type Batch struct {
	Traces ptrace.Traces
	Logs   plog.Logs
	// InvalidLogLine is the line of the first log record that could not be decoded, or zero.
	InvalidLogLine int
	// Observations describes the spans that came from a Langfuse export.
	Observations []Observation
}

// NewBatch returns an empty batch.
func NewBatch() Batch { return Batch{Traces: ptrace.NewTraces(), Logs: plog.NewLogs()} }

// Decode returns spans as one batch.
func Decode(spans []Span) (Batch, error) {
	b := &batch{Batch: NewBatch(), resources: map[sourceKey]ptrace.ResourceSpans{}, scopes: map[[2]sourceKey]ptrace.ScopeSpans{}}
	for _, span := range spans {
		b.line = span.Line
		decoders[span.Format](b, span)
		if b.err != nil {
			return b.Batch, b.err
		}
	}
	return b.Batch, nil
}

// A batch groups spans by resource and scope, and decodes each of those once.
type batch struct {
	Batch
	resources map[sourceKey]ptrace.ResourceSpans
	scopes    map[[2]sourceKey]ptrace.ScopeSpans
	// line is where the current span starts. err is set if that span is invalid.
	line int
	err  error
	// processes caches the processes of jaegerTrace, the last Jaeger trace read.
	jaegerTrace *Header
	processes   map[string]gjson.Result
	// scratch and members are buffers that the formats reuse.
	scratch []byte
	members []member
}

// A sourceKey identifies a resource or a scope by its source in the input.
type sourceKey struct {
	header *Header
	text   string
}

// getSpanSlice returns the spans of resource and scope. It calls newResource and newScope only for one that is new.
func (b *batch) getSpanSlice(resource, scope sourceKey, newResource func(ptrace.ResourceSpans), newScope func(ptrace.ScopeSpans)) ptrace.SpanSlice {
	s, known := b.scopes[[2]sourceKey{resource, scope}]
	if known {
		return s.Spans()
	}
	r, known := b.resources[resource]
	if !known {
		r = b.Traces.ResourceSpans().AppendEmpty()
		newResource(r)
		b.resources[resource] = r
	}
	s = r.ScopeSpans().AppendEmpty()
	newScope(s)
	b.scopes[[2]sourceKey{resource, scope}] = s
	return s.Spans()
}

// appendSpan appends a span whose resource and scope are plain objects of its own.
func (b *batch) appendSpan(resource, scope gjson.Result) ptrace.Span {
	return b.getSpanSlice(sourceKey{text: resource.Raw}, sourceKey{text: scope.Raw}, func(r ptrace.ResourceSpans) {
		attributes := resource
		if f := parseFields(resource); f.get("rawattributes", "attributes").Exists() {
			attributes = f.get("rawattributes", "attributes")
			r.SetSchemaUrl(f.get("schemaurl").Str)
		}
		b.putAttributes(r.Resource().Attributes(), attributes)
	}, func(s ptrace.ScopeSpans) {
		f := parseFields(scope)
		s.SetSchemaUrl(f.get("schemaurl").Str)
		s.Scope().SetName(f.get("name").Str)
		s.Scope().SetVersion(f.get("version").Str)
		b.putAttributes(s.Scope().Attributes(), f.get("attributes"))
	}).AppendEmpty()
}

// Keys are the keys of an object, each as [NormalizeKey] returns it.
type Keys []string

// Has reports whether any of keys is present.
func (k Keys) Has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(k, key) })
}

// NormalizeKey maps "trace_id", "traceId" and "traceID" to "traceid".
func NormalizeKey(key string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '_':
			return -1
		case 'A' <= r && r <= 'Z':
			return r + 'a' - 'A'
		}
		return r
	}, key)
}

type member struct {
	key   string
	value gjson.Result
}

// fields are an object's members that aren't null, with normalized keys.
type fields []member

func parseFields(object gjson.Result) fields {
	if !object.IsObject() {
		return nil
	}
	f := make(fields, 0, 12)
	for key, value := range object.ForEach {
		if value.Type != gjson.Null {
			f = append(f, member{NormalizeKey(key.Str), value})
		}
	}
	return f
}

// get returns the value of the first of keys that is present.
func (f fields) get(keys ...string) gjson.Result {
	for _, key := range keys {
		for i := range f {
			if f[i].key == key {
				return f[i].value
			}
		}
	}
	return gjson.Result{}
}

// arrayElements returns the elements of an array, and nil for any other value.
func arrayElements(array gjson.Result) []gjson.Result {
	if !array.IsArray() {
		return nil
	}
	return array.Array()
}

// parseEmbeddedJSON returns the object or array that a value is, or holds as JSON text.
func parseEmbeddedJSON(value gjson.Result) gjson.Result {
	if value.Type != gjson.String || !isJSON(value.Str) {
		return value
	}
	return gjson.Parse(value.Str)
}

func addLink(span ptrace.Span, trace, id gjson.Result) pcommon.Map {
	link := span.Links().AppendEmpty()
	link.SetTraceID(parseTraceID(trace))
	link.SetSpanID(parseSpanID(id))
	return link.Attributes()
}
