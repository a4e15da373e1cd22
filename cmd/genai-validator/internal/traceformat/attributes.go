package traceformat

import (
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/pcommon"
)

const (
	// maxDepth bounds nesting, since each level reads its text again. Deeper values remain JSON text.
	maxDepth = 32
	// maxFlatKeyBytes bounds the prefix that flattening repeats.
	maxFlatKeyBytes = 256
	// bulkInsertMinKeys is the key count from which pcommon.Map's linear search per insertion is too slow.
	bulkInsertMinKeys = 512
)

// isJSON reports whether a text is a JSON object or array.
func isJSON(text string) bool {
	return (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")) &&
		jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// putAttributes fills an empty map.
func (b *batch) putAttributes(target pcommon.Map, attributes gjson.Result) {
	b.members = appendAttributes(b.members[:0], attributes)
	putMembers(target, b.members, 0)
}

// appendAttributes takes a plain map, that map as JSON text, or a list of pairs.
func appendAttributes(members []member, attributes gjson.Result) []member {
	attributes = parseEmbeddedJSON(attributes)
	if !attributes.IsObject() {
		return appendPairs(members, arrayElements(attributes))
	}
	for key, value := range attributes.ForEach {
		// Phoenix nests OpenInference's dotted keys. Any other dotted key is not flattened.
		if !strings.Contains(key.Str, ".") && value.IsObject() || strings.HasPrefix(key.Str, "llm.") {
			members = appendFlat(members, key.Str, value)
		} else {
			members = append(members, member{key.Str, value})
		}
	}
	return members
}

// appendPairs takes OTLP's objects, or the [key, value] arrays of a resource in the JavaScript SDK.
func appendPairs(members []member, pairs []gjson.Result) []member {
	if len(pairs) > 0 && pairs[0].IsArray() {
		// The first value of a key takes precedence.
		for _, pair := range slices.Backward(pairs) {
			if value := pair.Get("1"); value.Type != gjson.Null {
				members = append(members, member{pair.Get("0").Str, value})
			}
		}
		return members
	}
	for _, pair := range pairs {
		members = append(members, member{pair.Get("key").Str, toPlainJSON(pair.Get("value"), 0)})
	}
	return members
}

// appendFlat flattens objects, and arrays of objects, into dotted keys.
func appendFlat(members []member, key string, value gjson.Result) []member {
	switch {
	case value.Type == gjson.Null:
		return members
	case value.Type != gjson.JSON || len(key) > maxFlatKeyBytes:
	case value.IsObject():
		for name, inner := range value.ForEach {
			members = appendFlat(members, key+"."+name.Str, inner)
		}
		return members
	case value.Get("0").IsObject() && !strings.HasSuffix(key, ".messages"):
		// The conventions' gen_ai.input.messages and gen_ai.output.messages are arrays.
		for i, inner := range value.Array() {
			members = appendFlat(members, key+"."+strconv.Itoa(i), inner)
		}
		return members
	}
	return append(members, member{key, value})
}

// toPlainJSON rewrites a value of OTLP, such as {"intValue":"3"}, as plain JSON.
func toPlainJSON(value gjson.Result, depth int) gjson.Result {
	if !value.IsObject() || depth > maxDepth {
		return value
	}
	f := parseFields(value)
	var parts []string
	switch {
	case len(f) == 0:
		return gjson.Parse("null")
	case f[0].key == "intvalue":
		return gjson.Parse(strconv.FormatInt(f[0].value.Int(), 10))
	case f[0].key == "arrayvalue":
		for _, element := range arrayElements(f[0].value.Get("values")) {
			parts = append(parts, toPlainJSON(element, depth+1).Raw)
		}
		return gjson.Parse("[" + strings.Join(parts, ",") + "]")
	case f[0].key == "kvlistvalue":
		for _, pair := range arrayElements(f[0].value.Get("values")) {
			if key, inner := pair.Get("key"), pair.Get("value"); key.Type == gjson.String && inner.Exists() {
				parts = append(parts, key.Raw+":"+toPlainJSON(inner, depth+1).Raw)
			}
		}
		return gjson.Parse("{" + strings.Join(parts, ",") + "}")
	}
	return f[0].value
}

// putMembers fills an empty map.
func putMembers(target pcommon.Map, members []member, depth int) {
	if len(members) < bulkInsertMinKeys {
		target.EnsureCapacity(len(members))
		for i := range members {
			putValue(target.PutEmpty(members[i].key), members[i].value, depth)
		}
		return
	}
	keys, values := make(map[string]any, len(members)), make(map[string]*gjson.Result, len(members))
	for i := range members {
		keys[members[i].key], values[members[i].key] = nil, &members[i].value
	}
	// Only a value of an unknown type is an error.
	_ = target.FromRaw(keys)
	for key, value := range target.All() {
		putValue(value, *values[key], depth)
	}
}

func putValue(target pcommon.Value, value gjson.Result, depth int) {
	switch {
	case value.Type == gjson.String:
		target.SetStr(value.Str)
	case value.Type == gjson.Number:
		if n, err := strconv.ParseInt(value.Raw, 10, 64); err == nil {
			target.SetInt(n)
		} else {
			target.SetDouble(value.Num)
		}
	case value.IsBool():
		target.SetBool(value.Bool())
	case value.Type == gjson.Null:
	case depth == maxDepth:
		target.SetStr(value.Raw)
	case value.IsArray():
		slice := target.SetEmptySlice()
		for _, element := range value.ForEach {
			putValue(slice.AppendEmpty(), element, depth+1)
		}
	default:
		var members []member
		for key, inner := range value.ForEach {
			members = append(members, member{key.Str, inner})
		}
		putMembers(target.SetEmptyMap(), members, depth+1)
	}
}

// restoreList parses an array that a backend without array values stored as a string. It applies only to gen_ai
// string arrays, such as finish reasons and call ids.
func restoreList(key string, value gjson.Result) gjson.Result {
	if strings.HasPrefix(key, "gen_ai") && strings.HasPrefix(value.Str, `["`) {
		return parseEmbeddedJSON(value)
	}
	return value
}

func newString(s string) gjson.Result { return gjson.Result{Type: gjson.String, Str: s} }

// appendQuoted appends text as a JSON string.
func appendQuoted(target []byte, text string) []byte {
	// The only error is invalid UTF-8, which is replaced.
	target, _ = jsontext.AppendQuote(target, text)
	return target
}
