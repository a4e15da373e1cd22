package sample

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Format is the trace format of another tool.
type Format struct {
	Name string
	// Marshal returns one document, or a series of them.
	Marshal func(ptrace.Traces) []byte
	// unsupported lists the fields that the format can't store, and precision is the resolution of its timestamps.
	unsupported []string
	precision   time.Duration
}

// Formats are those that the command reads besides OTLP.
var Formats = []Format{
	{"flat", marshalLines(toFlatRecord), nil, 1},
	{"cloudwatch", marshalLines(toCloudWatchRecord), nil, 1},
	{"aws-cli", marshalList("events", toLogEvent), nil, 1},
	{"python-dump", marshalList("spans", toPythonDump), []string{"scope"}, 1},
	{"python-console", marshalPythonConsole, []string{"scope", "flags"}, time.Microsecond},
	{"phoenix", marshalList("data", toPhoenixRecord), []string{"resource", "scope", "flags", "kind", "links"}, time.Microsecond},
	{"jaeger", marshalJaeger, []string{"flags"}, time.Microsecond},
	{"langfuse", marshalList("observations", toLangfuseObservation), []string{"flags", "kind", "links", "events"}, time.Millisecond},
	{"langfuse-4", marshalList("observations", toFlattenedObservation), []string{"flags", "kind", "links", "events"}, time.Millisecond},
	{"js-dump", marshalLines(toJavaScriptDump), nil, 1},
	{"mlflow", marshalMLflow, []string{"resource", "scope", "flags", "kind", "links"}, 1},
	{"phoenix-csv", marshalPhoenixCSV(formatJSON), []string{"resource", "scope", "flags", "kind", "links"}, time.Microsecond},
	{"phoenix-pandas", marshalPhoenixCSV(formatPython), []string{"resource", "scope", "flags", "kind", "links"}, time.Microsecond},
}

// RemoveUnsupported removes from traces the data that the format can't store.
func (f Format) RemoveUnsupported(traces ptrace.Traces) {
	lacks := func(part string) bool { return slices.Contains(f.unsupported, part) }
	truncate := func(t pcommon.Timestamp) pcommon.Timestamp { return t - t%pcommon.Timestamp(f.precision) }
	for _, s := range listSpans(traces) {
		if lacks("resource") {
			s.resource.Attributes().Clear()
		}
		if lacks("scope") {
			pcommon.NewInstrumentationScope().CopyTo(s.scope)
		}
		if lacks("flags") {
			s.SetFlags(0)
		}
		if lacks("kind") {
			s.SetKind(ptrace.SpanKindUnspecified)
		}
		s.Links().RemoveIf(func(ptrace.SpanLink) bool { return lacks("links") })
		s.Events().RemoveIf(func(event ptrace.SpanEvent) bool {
			event.SetTimestamp(truncate(event.Timestamp()))
			return lacks("events")
		})
		s.SetStartTimestamp(truncate(s.StartTimestamp()))
		s.SetEndTimestamp(truncate(s.EndTimestamp()))
	}
}

type object = map[string]any

type span struct {
	ptrace.Span
	resource pcommon.Resource
	scope    pcommon.InstrumentationScope
}

func listSpans(traces ptrace.Traces) (spans []span) {
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, s := range scope.Spans().All() {
				spans = append(spans, span{s, resource.Resource(), scope.Scope()})
			}
		}
	}
	return spans
}

func marshal(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

func isFinite(value pcommon.Value) bool {
	return !math.IsNaN(value.Double()) && !math.IsInf(value.Double(), 0)
}

// toJSONAttributes converts attributes, with NaN and infinities as strings.
func toJSONAttributes(attributes pcommon.Map) object {
	raw := attributes.AsRaw()
	for key, value := range attributes.All() {
		if !isFinite(value) {
			raw[key] = value.AsString()
		}
	}
	return raw
}

func marshalLines(record func(span) object) func(ptrace.Traces) []byte {
	return func(traces ptrace.Traces) (text []byte) {
		for _, s := range listSpans(traces) {
			text = append(append(text, marshal(record(s))...), '\n')
		}
		return text
	}
}

func marshalList(key string, record func(span) object) func(ptrace.Traces) []byte {
	return func(traces ptrace.Traces) []byte {
		var records []object
		for _, s := range listSpans(traces) {
			records = append(records, record(s))
		}
		return append(marshal(object{key: records}), '\n')
	}
}

func toNanoseconds(t pcommon.Timestamp) any { return uint64(t) }

func toISO8601(t pcommon.Timestamp) any { return t.AsTime().Format("2006-01-02T15:04:05.000000Z07:00") }

func toUpperName(enum interface{ String() string }) string { return strings.ToUpper(enum.String()) }

func (s span) scopeObject() object {
	return object{"name": s.scope.Name(), "version": s.scope.Version()}
}

// newRecord returns the fields that all span records share, merged with own.
func (s span) newRecord(timeOf func(pcommon.Timestamp) any, own object) object {
	events, links := []object{}, []object{}
	for _, e := range s.Events().All() {
		events = append(events, object{"name": e.Name(), "timestamp": timeOf(e.Timestamp()), "attributes": e.Attributes().AsRaw()})
	}
	for _, l := range s.Links().All() {
		links = append(links, object{"context": object{"trace_id": l.TraceID().String(), "span_id": l.SpanID().String()}, "attributes": l.Attributes().AsRaw()})
	}
	record := object{
		"name": s.Name(), "start_time": timeOf(s.StartTimestamp()), "end_time": timeOf(s.EndTimestamp()), "events": events, "links": links,
		"attributes": toJSONAttributes(s.Attributes()), "resource": object{"attributes": s.resource.Attributes().AsRaw()},
	}
	maps.Copy(record, own)
	maps.DeleteFunc(record, func(_ string, value any) bool { return value == nil })
	return record
}

func toFlatRecord(s span) object {
	return s.newRecord(toNanoseconds, object{
		"trace_id": s.TraceID().String(), "span_id": s.SpanID().String(), "parent_span_id": s.ParentSpanID().String(), "flags": s.Flags(),
		"kind": "SPAN_KIND_" + toUpperName(s.Kind()), "status": object{"code": "STATUS_CODE_" + toUpperName(s.Status().Code())}, "scope": s.scopeObject(),
	})
}

func toCloudWatchRecord(s span) object {
	return object{"raw_otel_json": s.newRecord(toNanoseconds, object{
		"traceId": s.TraceID().String(), "spanId": s.SpanID().String(), "parentSpanId": s.ParentSpanID().String(), "flags": s.Flags(),
		"startTimeUnixNano": s.StartTimestamp(), "endTimeUnixNano": s.EndTimestamp(), "start_time": nil, "end_time": nil,
		"kind": toUpperName(s.Kind()), "status": object{"code": toUpperName(s.Status().Code())}, "scope": s.scopeObject(),
	})}
}

func toLogEvent(s span) object {
	return object{"logStreamName": "default", "timestamp": s.EndTimestamp() / 1e6, "message": string(marshal(toCloudWatchRecord(s)["raw_otel_json"]))}
}

func toPythonDump(s span) object {
	const remoteParent = 0x300
	trace, id, parent := s.TraceID(), s.SpanID(), s.ParentSpanID()
	decimal := func(id []byte) *big.Int { return new(big.Int).SetBytes(id) }
	return s.newRecord(toNanoseconds, object{
		"context": object{"trace_id": decimal(trace[:]), "span_id": decimal(id[:])},
		"parent":  object{"span_id": decimal(parent[:]), "is_remote": s.Flags()&remoteParent == remoteParent},
		"kind":    strings.ToLower(s.Kind().String()), "status": object{"status_code": strings.ToLower(s.Status().Code().String())},
	})
}

func marshalPythonConsole(traces ptrace.Traces) (text []byte) {
	for _, s := range listSpans(traces) {
		indented, _ := json.MarshalIndent(s.newRecord(toISO8601, object{
			"context": object{"trace_id": "0x" + s.TraceID().String(), "span_id": "0x" + s.SpanID().String()}, "parent_id": "0x" + s.ParentSpanID().String(),
			"kind": "SpanKind." + toUpperName(s.Kind()), "status": object{"status_code": toUpperName(s.Status().Code())},
		}), "", "    ")
		text = append(append(text, indented...), '\n')
	}
	return text
}

func toPhoenixRecord(s span) object {
	attributes := toJSONAttributes(s.Attributes())
	role := attributes["openinference.span.kind"]
	delete(attributes, "openinference.span.kind")
	if role == nil {
		role = "UNKNOWN"
	}
	return s.newRecord(toISO8601, object{
		"context": object{"trace_id": s.TraceID().String(), "span_id": s.SpanID().String()}, "parent_id": s.ParentSpanID().String(),
		"span_kind": role, "status_code": toUpperName(s.Status().Code()), "attributes": attributes, "resource": nil, "links": nil,
	})
}

func toJaegerTags(attributes pcommon.Map, more ...string) (tags []object) {
	for key, value := range attributes.All() {
		tag := object{"key": key, "type": "string", "value": value.AsString()}
		if kind, typed := map[string]string{"Int": "int64", "Double": "float64", "Bool": "bool"}[value.Type().String()]; typed && isFinite(value) {
			tag["type"], tag["value"] = kind, value.AsRaw()
		}
		tags = append(tags, tag)
	}
	for pair := range slices.Chunk(more, 2) {
		tags = append(tags, object{"key": pair[0], "type": "string", "value": pair[1]})
	}
	return tags
}

// marshalJaeger puts the processes after the spans, as Jaeger does.
func marshalJaeger(traces ptrace.Traces) []byte {
	type trace struct {
		Spans     []object `json:"spans"`
		Processes object   `json:"processes"`
	}
	var data []*trace
	byID, processIDs := map[pcommon.TraceID]*trace{}, map[pcommon.Resource]string{}
	for _, s := range listSpans(traces) {
		t := byID[s.TraceID()]
		if t == nil {
			t = &trace{Processes: object{}}
			byID[s.TraceID()] = t
			data = append(data, t)
		}
		if processIDs[s.resource] == "" {
			processIDs[s.resource] = "p" + strconv.Itoa(len(processIDs))
		}
		tags := pcommon.NewMap()
		s.resource.Attributes().CopyTo(tags)
		tags.Remove("service.name")
		t.Processes[processIDs[s.resource]] = object{"serviceName": s.resource.Attributes().AsRaw()["service.name"], "tags": toJaegerTags(tags)}

		var references, logs []object
		if !s.ParentSpanID().IsEmpty() {
			references = append(references, object{"refType": "CHILD_OF", "traceID": s.TraceID().String(), "spanID": s.ParentSpanID().String()})
		}
		for _, l := range s.Links().All() {
			references = append(references, object{"refType": "FOLLOWS_FROM", "traceID": l.TraceID().String(), "spanID": l.SpanID().String()})
		}
		for _, e := range s.Events().All() {
			logs = append(logs, object{"timestamp": e.Timestamp() / 1000, "fields": toJaegerTags(e.Attributes(), "event", e.Name())})
		}
		t.Spans = append(t.Spans, object{
			"traceID": s.TraceID().String(), "spanID": s.SpanID().String(), "operationName": s.Name(), "references": references, "logs": logs,
			"startTime": s.StartTimestamp() / 1000, "duration": int64(s.EndTimestamp()/1000 - s.StartTimestamp()/1000), "processID": processIDs[s.resource],
			"tags": toJaegerTags(s.Attributes(), "otel.scope.name", s.scope.Name(), "otel.scope.version", s.scope.Version(),
				"span.kind", strings.ToLower(s.Kind().String()), "otel.status_code", toUpperName(s.Status().Code())),
		})
	}
	return append(marshal(object{"data": data}), '\n')
}

func toLangfuseObservation(s span) object {
	const prefix = "langfuse.observation."
	attributes := object{}
	for key, value := range s.Attributes().All() {
		attributes[key] = value.AsString()
	}
	milliseconds := func(t pcommon.Timestamp) string { return t.AsTime().Format("2006-01-02T15:04:05.000Z") }
	metadata := object{"resourceAttributes": s.resource.Attributes().AsRaw(), "scope": s.scopeObject()}
	observation := object{
		"id": s.SpanID().String(), "traceId": s.TraceID().String(), "parentObservationId": s.ParentSpanID().String(), "name": s.Name(),
		"startTime": milliseconds(s.StartTimestamp()), "endTime": milliseconds(s.EndTimestamp()), "type": "SPAN", "level": attributes[prefix+"level"],
	}
	if s.Status().Code() == ptrace.StatusCodeError {
		observation["level"] = "ERROR"
	}
	if kind, isOwn := attributes[prefix+"type"].(string); isOwn {
		observation["type"], observation["model"] = strings.ToUpper(kind), attributes[prefix+"model.name"]
		observation["input"], observation["output"] = attributes[prefix+"input"], attributes[prefix+"output"]
		if usage, ok := attributes[prefix+"usage_details"].(string); ok {
			observation["usageDetails"] = json.RawMessage(usage)
		}
	} else {
		observation["input"], observation["output"] = attributes["gen_ai.input.messages"], attributes["gen_ai.output.messages"]
		delete(attributes, "gen_ai.input.messages")
		delete(attributes, "gen_ai.output.messages")
		metadata["attributes"] = attributes
	}
	observation["metadata"] = string(marshal(metadata))
	return observation
}

// toFlattenedObservation writes the metadata as Langfuse 4 does: with dotted keys, and every value as text.
func toFlattenedObservation(s span) object {
	observation, flattened := toLangfuseObservation(s), object{}
	var metadata map[string]object
	if err := json.Unmarshal([]byte(observation["metadata"].(string)), &metadata); err != nil {
		panic(err)
	}
	for prefix, members := range metadata {
		for key, value := range members {
			flattened[prefix+"."+key] = formatCell(value, formatJSON)
		}
	}
	observation["metadata"] = flattened
	return observation
}

func toJavaScriptDump(s span) object {
	const remoteParent = 0x300
	toPair := func(t pcommon.Timestamp) any { return []pcommon.Timestamp{t / 1e9, t % 1e9} }
	var resource [][]any
	for key, value := range s.resource.Attributes().All() {
		resource = append(resource, []any{key, value.AsRaw()})
	}
	return s.newRecord(toPair, object{
		"_spanContext":      object{"traceId": s.TraceID().String(), "spanId": s.SpanID().String()},
		"parentSpanContext": object{"spanId": s.ParentSpanID().String(), "isRemote": s.Flags()&remoteParent == remoteParent},
		"startTime":         toPair(s.StartTimestamp()), "endTime": toPair(s.EndTimestamp()), "start_time": nil, "end_time": nil,
		"kind": max(s.Kind()-1, 0), "status": object{"code": s.Status().Code()},
		"resource": object{"_rawAttributes": resource}, "instrumentationScope": s.scopeObject(),
	})
}

// marshalMLflow writes one line per trace, as Trace.to_json does.
func marshalMLflow(traces ptrace.Traces) (text []byte) {
	var order []pcommon.TraceID
	byID := map[pcommon.TraceID][]object{}
	for _, s := range listSpans(traces) {
		trace, id, parent := s.TraceID(), s.SpanID(), s.ParentSpanID()
		if byID[trace] == nil {
			order = append(order, trace)
		}
		encode := base64.StdEncoding.EncodeToString
		byID[trace] = append(byID[trace], s.newRecord(toNanoseconds, object{
			"trace_id": encode(trace[:]), "span_id": encode(id[:]), "parent_span_id": encode(parent[:]),
			"start_time_unix_nano": s.StartTimestamp(), "end_time_unix_nano": s.EndTimestamp(), "start_time": nil, "end_time": nil,
			"status": object{"code": "STATUS_CODE_" + toUpperName(s.Status().Code())}, "resource": nil, "links": nil,
		}))
	}
	for _, trace := range order {
		text = append(append(text, marshal(object{"info": object{"trace_id": "tr-" + trace.String()}, "data": object{"spans": byID[trace]}})...), '\n')
	}
	return text
}
