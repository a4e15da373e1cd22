package spancodec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// knownFields lists the fields of pdata's messages that [Writer] and [Reader]
// handle. They encode all but two: decoders move DeprecatedScopeSpans to
// ScopeSpans, and KeyStrindex has a meaning only in profiles.
var knownFields = map[string][]string{
	"ExportTraceServiceRequest": {"ResourceSpans"},
	"ResourceSpans":             {"Resource", "ScopeSpans", "SchemaUrl", "DeprecatedScopeSpans"},
	"Resource":                  {"Attributes", "DroppedAttributesCount", "EntityRefs"},
	"EntityRef":                 {"SchemaUrl", "Type", "IdKeys", "DescriptionKeys"},
	"ScopeSpans":                {"Scope", "Spans", "SchemaUrl"},
	"InstrumentationScope":      {"Name", "Version", "Attributes", "DroppedAttributesCount"},
	"Span": {
		"TraceId", "SpanId", "TraceState", "ParentSpanId", "Flags", "Name", "Kind", "StartTimeUnixNano", "EndTimeUnixNano",
		"Attributes", "DroppedAttributesCount", "Events", "DroppedEventsCount", "Links", "DroppedLinksCount", "Status",
	},
	"SpanEvent": {"TimeUnixNano", "Name", "Attributes", "DroppedAttributesCount"},
	"SpanLink":  {"TraceId", "SpanId", "TraceState", "Attributes", "DroppedAttributesCount", "Flags"},
	"Status":    {"Message", "Code"},
	"KeyValue":  {"Key", "Value", "KeyStrindex"},
	"AnyValue":  {"Value"},
}

// CheckPdata returns an error that names the fields that the linked pdata has and a
// record lacks. A Collector may be built with a later pdata than this module's,
// and would then silently lose the new fields of every span.
func CheckPdata() error {
	return checkPdata(reflect.TypeFor[ptrace.Traces](), pcommon.ValueTypeBytes)
}

func checkPdata(traces reflect.Type, lastKnown pcommon.ValueType) error {
	const remedy = "use a later gen_ai_validator, or the Collector version that this one was released for"
	request, found := traces.FieldByName(messageField)
	if !found {
		return errors.New("this Collector's pdata has an unknown memory layout, so spans could lose fields; " + remedy)
	}
	unknown := findUnknownFields(request.Type)
	for valueType := lastKnown + 1; valueType.String() != ""; valueType++ {
		unknown = append(unknown, "values of the type "+valueType.String())
	}
	if len(unknown) == 0 {
		return nil
	}
	slices.Sort(unknown)
	return fmt.Errorf("this Collector's pdata has %s, which spans would lose; %s", strings.Join(slices.Compact(unknown), ", "), remedy)
}

// messageField is where each of pdata's public types points to its OTLP message.
const messageField = "orig"

// findUnknownFields terminates because messages nest in themselves only through an interface.
func findUnknownFields(message reflect.Type) (unknown []string) {
	for message.Kind() == reflect.Pointer || message.Kind() == reflect.Slice {
		message = message.Elem()
	}
	if message.Kind() != reflect.Struct {
		return nil
	}
	for field := range message.Fields() {
		if slices.Contains(knownFields[message.Name()], field.Name) {
			unknown = append(unknown, findUnknownFields(field.Type)...)
		} else {
			unknown = append(unknown, message.Name()+"."+field.Name)
		}
	}
	return unknown
}
