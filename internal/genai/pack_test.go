package genai

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// makeTypicalSpans are a span without GenAI content, a model call and a tool.
func makeTypicalSpans() []SpanMetadata {
	plain := SpanMetadata{ID: [8]byte{1}, ParentID: [8]byte{2}, Start: 1.8e18, End: 1.8e18 + 3e8, Resource: 0xfeedbeef}
	model, tool := plain, plain
	model.Role, model.Scope, model.Service, model.Name, model.Flags = Model, 0xabcdef01, "support", "gpt-4o-mini", RequestedTools
	model.Usage, model.Response, model.Issued = Usage{1200, 80}, NewID("chatcmpl-8f3a9c2e41d8a"), []ID{NewID("call_7f3a9c2e41d8a")}
	tool.Role, tool.Scope, tool.Service, tool.Name, tool.Call = Tool, model.Scope, "support", "search", model.Issued[0]
	return []SpanMetadata{plain, model, tool}
}

func BenchmarkPack(b *testing.B) {
	spans := makeTypicalSpans()
	var packed []byte
	for b.Loop() {
		packed = packed[:0]
		for i := range spans {
			packed = spans[i].Pack(packed)
		}
	}
	b.ReportMetric(float64(len(packed)), "bytes/op")
}

func BenchmarkUnpack(b *testing.B) {
	var packed []byte
	for _, span := range makeTypicalSpans() {
		packed = span.Pack(packed)
	}
	data, span := string(packed), new(SpanMetadata)
	for b.Loop() {
		for r := pack.Read(data); r.More(); {
			span.Unpack(&r)
		}
	}
}

// setNonzero sets v, and each field or element in it, to a value that is valid for its type.
func setNonzero(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			setNonzero(field)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			setNonzero(v.Index(i))
		}
	case reflect.String:
		v.SetString("text")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int64:
		v.SetInt(300)
	default:
		v.SetUint(uint64(lastRole))
	}
}

// Pack encodes some fields without the schema, so a field could be in one and not in the other.
func TestEveryCombinationOfFieldsIsPacked(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		var span, unpacked SpanMetadata
		oneIn := 1 + random.IntN(20)
		for _, field := range reflect.ValueOf(&span).Elem().Fields() {
			if random.IntN(oneIn) == 0 {
				setNonzero(field)
			}
		}
		r := pack.Read(string(span.Pack([]byte("prefix"))))
		r.Take(len("prefix"))
		unpacked.Unpack(&r)
		require.False(t, r.More())
		require.Equal(t, span, unpacked)
	}
}
