package traceformat

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// remoteParent is OTLP's pair of span flags for a parent in another process.
const remoteParent = 0x300

// decodeRecord decodes one object per span, with its attributes in a plain map. The Python and
// JavaScript SDKs, CloudWatch, Phoenix, MLflow and many eval tools write it.
func decodeRecord(b *batch, saved Span) {
	object := gjson.Parse(saved.Text)
	f := parseFields(object)
	span := b.appendSpan(f.get("resource", "resourceattributes"), f.get("scope", "instrumentationscope", "instrumentationlibrary"))
	span.SetName(f.get("name").Str)
	putRecordIDs(span, f)
	putRecordStatus(span.Status(), f)

	members := appendAttributes(b.members[:0], f.get("attributes"))
	if f.get("context.spanid").Exists() {
		members = appendColumns(members, object)
	}
	if role := putRecordKind(span, f); role != "" && !fields(members).get(openInferenceKind).Exists() {
		members = append(members, member{openInferenceKind, newString(role)})
	}
	b.members = members
	putMembers(span.Attributes(), members, 0)

	for _, link := range arrayElements(f.get("links")) {
		l := parseFields(link)
		ids := append(parseFields(l.get("context", "spancontext")), l...)
		b.putAttributes(addLink(span, ids.get("traceid"), ids.get("spanid")), l.get("attributes"))
	}
	putRecordTimes(b, span, f)
}

const openInferenceKind = "openinference.span.kind"

func putRecordIDs(span ptrace.Span, f fields) {
	ids := append(parseFields(f.get("context", "spancontext")), f...)
	span.SetTraceID(parseTraceID(ids.get("traceid", "context.traceid")))
	span.SetSpanID(parseSpanID(ids.get("spanid", "context.spanid", "id")))
	span.SetFlags(uint32(f.get("flags").Uint()))
	parent := ids.get("parentspanid", "parentid", "parent", "parentspancontext")
	if context := parseFields(parent); context != nil {
		parent = context.get("spanid")
		if context.get("isremote").Bool() {
			span.SetFlags(span.Flags() | remoteParent)
		}
	}
	span.SetParentSpanID(parseSpanID(parent))
}

// isConsoleObject reports whether f is what the JavaScript SDK's console exporter prints. Its times are microseconds.
func isConsoleObject(f fields) bool {
	return f.get("timestamp").Exists() && !f.get("spanid", "starttime", "starttimeunixnano", "context").Exists()
}

// putRecordKind returns the role that Phoenix stores instead of the kind, if any.
func putRecordKind(span ptrace.Span, f fields) (role string) {
	kind := f.get("kind", "spankind")
	span.SetKind(spanKinds[normalizeEnum(kind)])
	if kind.Type == gjson.Number || kind.Int() > 0 {
		// OTLP counts the kinds from 1, and the SDKs from 0.
		span.SetKind(ptrace.SpanKind(kind.Int()))
		if f.get("context", "spancontext").Exists() || f.get("starttime").IsArray() || isConsoleObject(f) {
			span.SetKind(span.Kind() + 1)
		}
	}
	own := f.get("spankind")
	if name := normalizeEnum(own); spanKinds[name] != 0 || name == "unknown" || name == "unspecified" {
		return ""
	}
	return own.Str
}

func putRecordStatus(status ptrace.Status, f fields) {
	code, message := f.get("status", "statuscode"), f.get("statusmessage")
	if inner := parseFields(code); inner != nil {
		code, message = inner.get("code", "statuscode"), inner.get("message", "description")
	}
	status.SetCode(statusCodes[normalizeEnum(code)])
	status.SetMessage(message.Str)
}

// appendColumns reads a row of Phoenix's data frame, which has a column for each attribute.
func appendColumns(members []member, row gjson.Result) []member {
	for column, value := range row.ForEach {
		if key, isAttribute := strings.CutPrefix(column.Str, "attributes."); isAttribute {
			members = appendFlat(members, key, trimFloatSuffix(value))
		}
	}
	return members
}

// putRecordTimes also adds the events.
func putRecordTimes(b *batch, span ptrace.Span, f fields) {
	start, end := f.get("starttimeunixnano"), f.get("endtimeunixnano")
	unit := time.Nanosecond
	length := f.get("durationnano")
	switch {
	case isConsoleObject(f):
		start, length = f.get("timestamp"), f.get("duration")
		unit = time.Microsecond
	case !start.Exists():
		start, end = f.get("starttime"), f.get("endtime")
		unit = inferTimeUnit(start, end)
		// A JavaScript span that has not ended has a duration of [-1, -1].
		if pair := f.get("duration"); pair.IsArray() && pair.Get("0").Int() >= 0 {
			length = pair
		}
	}
	span.SetStartTimestamp(b.parseTime("start time", start, unit))
	span.SetEndTimestamp(b.parseTime("end time", end, unit))
	if !end.Exists() && length.Exists() {
		span.SetEndTimestamp(span.StartTimestamp() + b.parseTime("duration", length, unit))
	}
	for _, saved := range arrayElements(f.get("events", "spanevents")) {
		e := parseFields(saved)
		event := span.Events().AppendEmpty()
		event.SetName(e.get("name", "eventname").Str)
		event.SetTimestamp(b.parseTime("time of an event", e.get("timeunixnano", "timestamp", "time"), unit))
		b.putAttributes(event.Attributes(), e.get("attributes"))
	}
}
