package spancodec

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/xpdata"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// A generator assigns a random value target every field of pdata's own structures. It
// finds them by reflection, so a field that is added target knownFields fails the
// tests until records encode it too.
type generator struct{ *rand.Rand }

func (g generator) makeRequest() ptrace.Traces {
	request := ptrace.NewTraces()
	resource := request.ResourceSpans().AppendEmpty()
	scope := resource.ScopeSpans().AppendEmpty()
	for _, wrapper := range []any{resource, scope, scope.Spans().AppendEmpty()} {
		orig := reflect.ValueOf(wrapper).FieldByName(messageField)
		g.fillField(reflect.NewAt(orig.Type().Elem(), orig.UnsafePointer()).Elem())
	}
	return request
}

func (g generator) fillField(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			switch field.Name {
			case "ScopeSpans", "DeprecatedScopeSpans", "Spans":
			case "Attributes":
				attributes := pcommon.NewMap()
				g.fillMap(attributes, 3)
				value.Set(reflect.NewAt(value.Type(), reflect.ValueOf(attributes).FieldByName(messageField).UnsafePointer()).Elem())
			default:
				g.fillField(value)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		g.fillField(v.Elem())
	case reflect.Slice:
		size := g.IntN(3)
		v.Set(reflect.MakeSlice(v.Type(), size, size))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			g.fillField(v.Index(i))
		}
	case reflect.String:
		v.SetString(g.makeString())
	case reflect.Int32:
		v.SetInt(int64(int32(g.makeNumber())))
	default:
		v.SetUint(g.makeNumber())
	}
}

func (g generator) makeNumber() uint64 { return g.Uint64() >> g.IntN(65) }

func (g generator) makeString() string {
	if g.IntN(4) == 0 {
		return [...]string{"gen_ai.operation.name", "gen_ai.usage.input_tokens", "gen_ai.usage.input_tokenz", "http.route"}[g.IntN(4)]
	}
	text := make([]byte, [...]int{0, 1, 20, 127, 128, MinTextLength - 1, MinTextLength, 20_000}[g.IntN(8)])
	for i := range text[:min(len(text), MinTextLength)] {
		text[i] = byte(g.Uint32())
	}
	return string(text)
}

// fillMap repeats keys, as senders can.
func (g generator) fillMap(attributes pcommon.Map, depth int) {
	var builder xpdata.MapBuilder
	for range g.IntN(6) {
		g.fillValue(builder.AppendEmpty(g.makeString()), depth)
	}
	builder.UnsafeIntoMap(attributes)
}

func (g generator) fillValue(v pcommon.Value, depth int) {
	switch kind := pcommon.ValueType(g.IntN(int(pcommon.ValueTypeBytes) + 1)); {
	case kind == pcommon.ValueTypeStr:
		v.SetStr(g.makeString())
	case kind == pcommon.ValueTypeInt:
		v.SetInt(int64(g.makeNumber()))
	case kind == pcommon.ValueTypeDouble:
		v.SetDouble([...]float64{0, math.Copysign(0, -1), math.NaN(), math.Inf(1), g.NormFloat64()}[g.IntN(5)])
	case kind == pcommon.ValueTypeBool:
		v.SetBool(g.IntN(2) == 0)
	case kind == pcommon.ValueTypeBytes:
		v.SetEmptyBytes().FromRaw([]byte(g.makeString()))
	case kind == pcommon.ValueTypeMap && depth > 0:
		g.fillMap(v.SetEmptyMap(), depth-1)
	case kind == pcommon.ValueTypeSlice && depth > 0:
		elements := v.SetEmptySlice()
		for range g.IntN(4) {
			g.fillValue(elements.AppendEmpty(), depth-1)
		}
	}
}

func marshalProto(t *testing.T, request ptrace.Traces) []byte {
	encoded, err := new(ptrace.ProtoMarshaler).MarshalTraces(request)
	require.NoError(t, err)
	return encoded
}

func encodeSpan(t *testing.T, writer *Writer, span ptrace.Span) Record {
	var reader genai.Reader
	reader.Read(span)
	wireSize := writer.AppendSpan(span, reader.KeyIDs())
	record := writer.takeRecord()
	require.Equal(t, wireSize, record.WireSize())
	return record
}

func TestRecordsKeepEveryByteOfOTLP(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 1))}
	var writer Writer
	var reader Reader
	for range 1000 {
		request := g.makeRequest()
		source := request.ResourceSpans().At(0)
		var fields strings.Builder
		var texts []string
		for _, record := range []Record{
			writer.EncodeResource(source), writer.EncodeScope(source.ScopeSpans().At(0)), encodeSpan(t, &writer, source.ScopeSpans().At(0).Spans().At(0)),
		} {
			fields.WriteString(record.Fields)
			texts = append(texts, record.Texts...)
		}

		fieldsLeft := pack.Read(fields.String())
		readRecord := func() Record {
			record := ReadRecord(&fieldsLeft)
			texts = texts[copy(record.Texts, texts):]
			return record
		}
		resource, scope, span := readRecord(), readRecord(), readRecord()
		require.False(t, fieldsLeft.More())
		require.Empty(t, texts)
		decoded := ptrace.NewTraces()
		target := decoded.ResourceSpans().AppendEmpty()
		reader.ReadResource(resource, target)
		reader.ReadScope(scope, target.ScopeSpans().AppendEmpty())
		reader.ReadSpan(span, target.ScopeSpans().At(0).Spans().AppendEmpty(), g.IntN(3))

		expected := marshalProto(t, request)
		require.Equal(t, expected, marshalProto(t, decoded))
		require.GreaterOrEqual(t, resource.WireSize()+scope.WireSize()+span.WireSize(), len(expected))
	}
}

func TestWireSizeIsCloseForArraysOfNumbers(t *testing.T) {
	span := ptrace.NewSpan()
	vector := span.Attributes().PutEmptySlice("embedding")
	for i := range 1000 {
		vector.AppendEmpty().SetDouble(float64(i))
	}
	record := encodeSpan(t, new(Writer), span)
	assert.InEpsilon(t, new(ptrace.ProtoMarshaler).SpanSize(span), record.WireSize(), 0.02)
}

func TestWireSizeIsCloseForLargeResourcesAndScopes(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(2, 2))}
	for range 20 {
		request := g.makeRequest()
		resource := request.ResourceSpans().At(0)
		scope := resource.ScopeSpans().At(0)
		scope.Spans().RemoveIf(func(ptrace.Span) bool { return true })
		for _, attributes := range []pcommon.Map{resource.Resource().Attributes(), scope.Scope().Attributes()} {
			names := attributes.PutEmptySlice("names")
			for range 10_000 {
				names.AppendEmpty().SetStr("a")
			}
		}
		var writer Writer
		excess := writer.EncodeResource(resource).WireSize() + writer.EncodeScope(scope).WireSize() - len(marshalProto(t, request))
		assert.InDelta(t, messageOverhead, excess, messageOverhead)
	}
}

func TestHashesOfDifferentRecordsDiffer(t *testing.T) {
	prompt := strings.Repeat("a", MinTextLength)
	var writer Writer
	hash := func(parentHash uint64, first, second string) uint64 {
		span := ptrace.NewSpan()
		span.Attributes().PutStr("first", first)
		span.Attributes().PutStr("second", second)
		return encodeSpan(t, &writer, span).Hash(parentHash)
	}
	base := hash(1, prompt+"a", prompt+"b")
	assert.Equal(t, base, hash(1, prompt+"a", prompt+"b"))
	for _, other := range []uint64{hash(2, prompt+"a", prompt+"b"), hash(1, prompt+"b", prompt+"a"), hash(1, prompt+"a", prompt+"c"), hash(1, "a", "b")} {
		assert.NotEqual(t, base, other)
	}

	// The same bytes can be a resource and a scope.
	var nestedHashes []uint64
	for range 2 {
		span := ptrace.NewSpan()
		span.SetFlags(uint32(len(nestedHashes)))
		record := encodeSpan(t, &writer, span)
		nestedHashes = append(nestedHashes, record.Hash(record.Hash(0)))
	}
	assert.NotEqual(t, nestedHashes[0], nestedHashes[1])
}
