package traceformat

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

const observationPrefix = "langfuse.observation."

// An Observation says which optional fields a Langfuse export has for one span.
type Observation struct {
	Trace       pcommon.TraceID
	HasMetadata bool
	// ExpectsUsage is set for a model call that did not fail.
	ExpectsUsage, HasUsage bool
}

// decodeLangfuse converts an observation in a Langfuse trace export back to the span that Langfuse received.
// A third-party span has its attributes in the metadata; a span of Langfuse's SDK is built from the fields.
func decodeLangfuse(b *batch, saved Span) {
	f := parseFields(gjson.Parse(saved.Text))
	metadata := parseLangfuseMetadata(parseEmbeddedJSON(f.get("metadata")))
	span := b.appendSpan(metadata.get("resourceattributes"), parseEmbeddedJSON(metadata.get("scope")))
	span.SetName(f.get("name").Str)
	span.SetTraceID(parseTraceID(f.get("traceid")))
	span.SetSpanID(parseSpanID(f.get("id")))
	span.SetParentSpanID(parseSpanID(f.get("parentobservationid")))
	if f.get("level").Str == "ERROR" {
		span.Status().SetCode(ptrace.StatusCodeError)
		span.Status().SetMessage(f.get("statusmessage").Str)
	}
	kind := strings.ToLower(f.get("type").Str)
	start, end := f.get("starttime"), f.get("endtime")
	if kind == "event" && !end.Exists() {
		end = start
	}
	unit := inferTimeUnit(start, end)
	span.SetStartTimestamp(b.parseTime("start time", start, unit))
	span.SetEndTimestamp(b.parseTime("end time", end, unit))

	original := parseEmbeddedJSON(metadata.get("attributes"))
	members := appendLangfuseAttributes(b.members[:0], original)
	members = appendLangfuseContent(members, f)
	b.members = members
	putMembers(span.Attributes(), members, 0)

	// Langfuse infers types, and estimates tokens for spans that it classifies as model calls.
	// Its fields are therefore used only where the original attributes have no value.
	spanMetadata := new(genai.SpanMetadata)
	if original.IsObject() {
		spanMetadata = new(genai.Reader).Read(span)
	}
	typed := spanMetadata.Role == genai.Other && (!original.IsObject() || kind != "span" && kind != "event")
	if typed {
		span.Attributes().PutStr(observationPrefix+"type", kind)
		if model := f.get("model", "providedmodelname").Str; model != "" {
			span.Attributes().PutStr(observationPrefix+"model.name", model)
		}
	}
	hasUsage := spanMetadata.Usage.HasTokens()
	if (typed || spanMetadata.Role == genai.Model) && !hasUsage {
		hasUsage = putLangfuseUsage(span, f)
	}
	b.Observations = append(b.Observations, Observation{
		Trace: span.TraceID(), HasMetadata: len(metadata) > 0,
		ExpectsUsage: kind == "generation" && span.Status().Code() != ptrace.StatusCodeError, HasUsage: hasUsage,
	})
}

// langfuseScopePrefix starts the scope name of the spans whose attributes Langfuse does not keep in the metadata.
const langfuseScopePrefix = "langfuse-sdk"

// flattenedObjects are the objects in the metadata that hold parts of the original span.
var flattenedObjects = [...]string{"attributes", "resourceAttributes", "scope"}

// parseLangfuseMetadata returns the fields of metadata, and restores the objects that Langfuse 4 flattens to dotted keys.
func parseLangfuseMetadata(metadata gjson.Result) (f fields) {
	if !metadata.IsObject() {
		return nil
	}
	var objects [len(flattenedObjects)][]string
	isThirdParty := false
	for key, value := range metadata.ForEach {
		prefix, rest, isDotted := strings.Cut(key.Str, ".")
		switch index := slices.Index(flattenedObjects[:], prefix); {
		case value.Type == gjson.Null:
		case isDotted && index >= 0:
			isThirdParty = isThirdParty || key.Str == "scope.name" && !strings.HasPrefix(value.Str, langfuseScopePrefix)
			objects[index] = append(objects[index], string(appendQuoted(nil, rest))+":"+value.Raw)
		default:
			f = append(f, member{NormalizeKey(key.Str), value})
		}
	}
	for index, members := range objects {
		if len(members) > 0 {
			f = slices.Insert(f, 0, member{NormalizeKey(flattenedObjects[index]), gjson.Parse("{" + strings.Join(members, ",") + "}")})
		}
	}
	// Flattening leaves nothing of the empty attributes of another library's span.
	if isThirdParty {
		f = append(f, member{"attributes", gjson.Parse("{}")})
	}
	return f
}

// appendLangfuseAttributes undoes Langfuse's quoting of counts and lists.
func appendLangfuseAttributes(members []member, attributes gjson.Result) []member {
	if !attributes.IsObject() {
		return members
	}
	for key, value := range attributes.ForEach {
		if value.Type == gjson.String && (strings.Contains(key.Str, "token") || strings.Contains(key.Str, "Token")) {
			if _, err := strconv.ParseInt(value.Str, 10, 64); err == nil {
				value = gjson.Parse(value.Str)
			}
		}
		// One kind of export parses all JSON text. The dialects read it as text.
		if value.IsObject() || value.IsArray() && value.Get("0").IsObject() {
			value = newString(value.Raw)
		}
		members = append(members, member{key.Str, restoreList(key.Str, value)})
	}
	return members
}

// outputKeys maps a key that only one library writes to that library's output key.
var outputKeys = [][2]string{
	{"ai.operationId", "ai.response.toolCalls"},
	{"gcp.vertex.agent.invocation_id", "gcp.vertex.agent.llm_response"},
	{"mlflow.spanType", "mlflow.spanOutputs"},
	{openInferenceKind, "output.value"},
}

// appendLangfuseContent restores the input and the output, which Langfuse removes from
// the attributes. The output has the ids of the tool calls that a model requested.
func appendLangfuseContent(members fields, f fields) fields {
	isThirdParty := len(members) > 0
	if input := f.get("input"); input.Exists() {
		members = append(members, member{observationPrefix + "input", newString(input.String())})
	}
	if members.get(openInferenceKind).Exists() && !members.hasKeyWithPrefix("llm.output_messages.") {
		for i, call := range arrayElements(f.get("toolcalls")) {
			members = append(members, member{"llm.output_messages.0.message.tool_calls." + strconv.Itoa(i) + ".tool_call.id", parseEmbeddedJSON(call).Get("id")})
		}
	}
	output := f.get("output")
	if !output.Exists() {
		return members
	}
	key := observationPrefix + "output"
	if isThirdParty {
		key, output = findOutputKey(members, output)
	}
	switch {
	case members.hasKeyWithPrefix(key):
		return members
	case key == "llm.output_messages" || key == "gen_ai.completion":
		return appendFlat(members, key, output)
	}
	return append(members, member{key, newString(output.String())})
}

// findOutputKey finds the key that another library's output had.
func findOutputKey(members fields, output gjson.Result) (string, gjson.Result) {
	parsed := parseEmbeddedJSON(output)
	var first gjson.Result
	if parsed.IsArray() {
		first = parsed.Get("0")
	}
	switch {
	case first.Get("parts").Exists():
		return "gen_ai.output.messages", output
	case first.Get("message.role").Exists() && members.get(openInferenceKind).Exists():
		return "llm.output_messages", parsed
	case first.Get("role").Exists() && members.get("llm.request.type").Exists():
		return "gen_ai.completion", parsed
	case parsed.IsObject() && members.get("ai.operationId").Exists():
		if calls := parsed.Get("tool_calls"); calls.Exists() {
			output = calls
		}
	}
	for _, keys := range outputKeys {
		isCalls := keys[0] != "ai.operationId" || strings.Contains(output.String(), `"toolCallId"`)
		if isCalls && members.get(keys[0]).Exists() {
			return keys[1], output
		}
	}
	return observationPrefix + "output", output
}

func (f fields) hasKeyWithPrefix(prefix string) bool {
	return slices.ContainsFunc(f, func(m member) bool { return strings.HasPrefix(m.key, prefix) })
}

// putLangfuseUsage writes the usage details as Langfuse's SDK sends them, and reports whether f has any.
func putLangfuseUsage(span ptrace.Span, f fields) bool {
	usage := findLangfuseUsage(f)
	if usage != "" {
		span.Attributes().PutStr(observationPrefix+"usage_details", quotedCount.ReplaceAllString(usage, ":$1"))
	}
	return usage != ""
}

// legacyUsageKeys has, for each bucket, its keys in "usage" and in the observation itself.
var legacyUsageKeys = []struct {
	bucket                 string
	inUsage, inObservation []string
}{
	{"input", []string{"input", "prompttokens"}, []string{"inputusage", "prompttokens"}},
	{"output", []string{"output", "completiontokens"}, []string{"outputusage", "completiontokens"}},
	{"total", []string{"total", "totaltokens"}, []string{"totalusage", "totaltokens"}},
}

// findLangfuseUsage returns a JSON object of buckets, or "" if every count is absent or zero.
func findLangfuseUsage(f fields) string {
	for _, key := range []string{"usagedetails", "providedusagedetails"} {
		details := parseEmbeddedJSON(f.get(key))
		if slices.ContainsFunc(parseFields(details), func(m member) bool { return isNonzero(m.value) }) {
			return details.Raw
		}
	}
	usage := parseFields(parseEmbeddedJSON(f.get("usage")))
	if cmp.Or(usage.get("unit").Str, f.get("unit").Str, "TOKENS") != "TOKENS" {
		return ""
	}
	var buckets []string
	for _, keys := range legacyUsageKeys {
		count := usage.get(keys.inUsage...)
		if !isNonzero(count) {
			count = f.get(keys.inObservation...)
		}
		if isNonzero(count) {
			buckets = append(buckets, strconv.Quote(keys.bucket)+":"+count.Raw)
		}
	}
	if len(buckets) == 0 {
		return ""
	}
	return "{" + strings.Join(buckets, ",") + "}"
}

// isNonzero is true for an invalid count too, so that usage_invalid reports it.
func isNonzero(count gjson.Result) bool { return count.Exists() && count.String() != "0" }

// quotedCount matches a 64-bit integer that a database exported as a string.
var quotedCount = regexp.MustCompile(`:\s*"(0|[1-9]\d*)"`)
