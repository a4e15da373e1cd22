package traceformat

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// An envelope is the JSON that encloses a resource, scope or span in an OTLP request. pdata decodes only complete requests.
type envelope struct{ name, prefix, suffix string }

var (
	resourceEnvelope = envelope{"resource", `{"resourceSpans":[`, `]}`}
	scopeEnvelope    = envelope{"scope", `{"resourceSpans":[{"scopeSpans":[`, `]}]}`}
	spanEnvelope     = envelope{"span", `{"resourceSpans":[{"scopeSpans":[{"spans":[`, `]}]}]}`}
)

// idBytes has the length of each id.
var idBytes = map[string]int{
	"traceId": 16, "spanId": 8, "parentSpanId": 8,
	"trace_id": 16, "span_id": 8, "parent_span_id": 8,
}

// decodeOTLP decodes OTLP/JSON, and Tempo's and Phoenix's variants of it.
func decodeOTLP(b *batch, span Span) {
	target := b.getSpanSlice(sourceKey{header: span.Resource}, sourceKey{header: span.Scope}, func(resource ptrace.ResourceSpans) {
		resourceEnvelope.decode(b, span.Resource.Text, span.Resource.Line).MoveTo(resource)
	}, func(scope ptrace.ScopeSpans) {
		scopeEnvelope.decode(b, span.Scope.Text, span.Scope.Line).ScopeSpans().At(0).MoveTo(scope)
	})
	spanEnvelope.decode(b, span.Text, span.Line).ScopeSpans().At(0).Spans().MoveAndAppendTo(target)
}

// unmarshal decodes object inside the envelope.
func (l envelope) unmarshal(b *batch, object string) (ptrace.Traces, error) {
	b.scratch = append(append(append(b.scratch[:0], l.prefix...), object...), l.suffix...)
	return new(ptrace.JSONUnmarshaler).UnmarshalTraces(b.scratch)
}

// decode returns the one resource around an object that starts on the given line. If the object is invalid, it
// sets b.err and decodes an empty one.
func (l envelope) decode(b *batch, object string, line int) ptrace.ResourceSpans {
	traces, err := l.unmarshal(b, object)
	if err != nil {
		traces, err = l.unmarshal(b, fromProtoJSON("", gjson.Parse(object), 0))
	}
	if err != nil {
		b.err = cmp.Or(b.err, l.findInvalidField(b, gjson.Parse(object), line))
		return l.decode(b, "{}", line)
	}
	return traces.ResourceSpans().At(0)
}

// fromProtoJSON returns the value of key without what protobuf's own JSON allows and OTLP's doesn't: null
// members, as Phoenix writes them at every depth, and ids in base64, as Tempo writes them.
func fromProtoJSON(key string, value gjson.Result, depth int) string {
	if size := idBytes[key]; size > 0 {
		if id, err := base64.StdEncoding.DecodeString(value.Str); err == nil && len(id) == size {
			return strconv.Quote(hex.EncodeToString(id))
		}
	}
	// Only the top level and the links have ids.
	mayHaveIDs := key == "" || key == "links"
	if value.Type != gjson.JSON || depth > maxDepth || (!mayHaveIDs && !strings.Contains(value.Raw, "null")) {
		return value.Raw
	}
	var parts []string
	if value.IsArray() {
		for _, element := range value.ForEach {
			parts = append(parts, fromProtoJSON(key, element, depth+1))
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	for name, inner := range value.ForEach {
		if inner.Type != gjson.Null {
			parts = append(parts, name.Raw+":"+fromProtoJSON(name.Str, inner, depth+1))
		}
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// findInvalidField returns an error for the member that pdata rejects, with its line. pdata's error
// quotes the input, so it is not included.
func (l envelope) findInvalidField(b *batch, object gjson.Result, line int) error {
	for key, value := range object.ForEach {
		_, err := l.unmarshal(b, "{"+key.Raw+":"+fromProtoJSON(key.Str, value, 1)+"}")
		if err == nil || value.Type == gjson.Null {
			continue
		}
		// Only a span is kept with its line breaks.
		if l == spanEnvelope {
			line += strings.Count(object.Raw[:key.Index], "\n")
		}
		if size := idBytes[key.Str]; size > 0 {
			return errorf(line, "invalid %q in a %s: it is not %d hex digits", key.Str, l.name, 2*size)
		}
		if cause, known := fieldRequirements[NormalizeKey(key.Str)]; known {
			return errorf(line, "invalid %q in a %s: %s", key.Str, l.name, cause)
		}
		break
	}
	return errorf(line, "invalid %s: a field doesn't have the type that OTLP gives it", l.name)
}

const (
	notNanoseconds = "it is not an integer number of nanoseconds"
	notAttributes  = `attributes must be a list of {"key": ..., "value": {"stringValue": ...}} or the like`
)

// fieldRequirements has the error text for an invalid OTLP field, by normalized key.
var fieldRequirements = map[string]string{
	"starttimeunixnano": notNanoseconds,
	"endtimeunixnano":   notNanoseconds,
	"name":              "it is not a string",
	"kind":              "it is neither a number nor a name such as SPAN_KIND_CLIENT",
	"status":            "it is not an object with a code such as 2 or STATUS_CODE_ERROR",
	"attributes":        notAttributes,
	"resource":          "it must be an object, and its " + notAttributes,
	"scope":             "it must be an object, and its " + notAttributes,
	"events":            "times must be nanoseconds, and " + notAttributes,
	"links":             "ids must be hex digits, and " + notAttributes,
}
