package spancodec

import (
	"encoding/binary"
	"math"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/xpdata/entity"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// Writer appends records to its buffers. The zero value is ready for use.
//
// Its unexported methods pass fields along as b, which is faster than storing it at each step.
type Writer struct {
	// MaxDepth is the deepest nesting in maps and arrays of any value since the caller has zeroed it.
	MaxDepth int

	// fields is the concatenation of each record's [Record.Fields].
	fields []byte
	// texts has the long strings, which still share the memory of the pdata.
	texts []string
	// The rest describes the current record, which begins at fieldsStart and textsStart.
	fieldsStart, textsStart int
	textBytes, wireOverhead int
}

// FieldBytes returns the total length of the records' fields.
func (w *Writer) FieldBytes() int { return len(w.fields) }

// TakeFields removes the first size bytes of fields, and returns them after prefix.
func (w *Writer) TakeFields(prefix []byte, size int) string {
	var fields strings.Builder
	fields.Grow(len(prefix) + size)
	fields.Write(prefix)
	fields.Write(w.fields[:size])
	w.fields = append(w.fields[:0], w.fields[size:]...)
	return fields.String()
}

// MoveTexts removes all texts, and appends them to texts.
func (w *Writer) MoveTexts(texts []string) []string {
	texts = append(texts, w.texts...)
	clear(w.texts)
	w.texts = w.texts[:0]
	return texts
}

// takeRecord removes the only record. It copies the texts, since a substring would retain all of its source, uncounted.
func (w *Writer) takeRecord() Record {
	record := Record{w.TakeFields(nil, len(w.fields)), w.MoveTexts(nil)}
	for i, text := range record.Texts {
		record.Texts[i] = strings.Clone(text)
	}
	return record
}

// AppendRecord appends a record that is already encoded.
func (w *Writer) AppendRecord(record Record) {
	w.fields = append(w.fields, record.Fields...)
	w.texts = append(w.texts, record.Texts...)
}

// AppendSpan appends the record of span, and returns its [Record.WireSize]. keyIDs is
// [genai.Reader.KeyIDs] for span, which saves looking those keys up again, or nil.
func (w *Writer) AppendSpan(span ptrace.Span, keyIDs []genai.KeyID) (wireSize int) {
	b := w.beginRecord()
	b = w.appendSpanContext(b, span.TraceID(), span.SpanID(), span.TraceState(), span.Flags())
	parentID := span.ParentSpanID()
	b = append(b, parentID[:]...)
	b = pack.Fixed64(b, uint64(span.StartTimestamp()))
	b = pack.Fixed64(b, uint64(span.EndTimestamp()))
	b = w.appendString(b, span.Name())
	b = appendVarint(b, span.Kind())
	b = appendVarint(b, span.Status().Code())
	b = w.appendString(b, span.Status().Message())
	b = w.appendMap(b, span.Attributes(), keyIDs, 0)
	b = appendVarint(b, span.DroppedAttributesCount())

	b = appendVarint(b, span.Events().Len())
	for _, event := range span.Events().All() {
		w.wireOverhead += messageOverhead
		b = pack.Fixed64(b, uint64(event.Timestamp()))
		b = w.appendString(b, event.Name())
		b = w.appendMap(b, event.Attributes(), nil, 0)
		b = appendVarint(b, event.DroppedAttributesCount())
	}
	b = appendVarint(b, span.DroppedEventsCount())

	b = appendVarint(b, span.Links().Len())
	for _, link := range span.Links().All() {
		w.wireOverhead += messageOverhead
		b = w.appendSpanContext(b, link.TraceID(), link.SpanID(), link.TraceState(), link.Flags())
		b = w.appendMap(b, link.Attributes(), nil, 0)
		b = appendVarint(b, link.DroppedAttributesCount())
	}
	b = appendVarint(b, span.DroppedLinksCount())
	return w.finishRecord(b)
}

// EncodeResource returns the record of spans without its scopes. The writer must be empty, and is empty afterwards.
func (w *Writer) EncodeResource(spans ptrace.ResourceSpans) Record {
	resource := spans.Resource()
	b := w.beginRecord()
	b = w.appendString(b, spans.SchemaUrl())
	b = w.appendMap(b, resource.Attributes(), nil, 0)
	b = appendVarint(b, resource.DroppedAttributesCount())
	entities := entity.ResourceEntityRefs(resource)
	b = appendVarint(b, entities.Len())
	for _, ref := range entities.All() {
		w.wireOverhead += messageOverhead
		b = w.appendString(b, ref.SchemaUrl())
		b = w.appendString(b, ref.Type())
		b = w.appendEntityKeys(b, ref.IdKeys())
		b = w.appendEntityKeys(b, ref.DescriptionKeys())
	}
	if w.wireOverhead > maxEstimatedOverhead {
		withoutScopes := ptrace.NewResourceSpans()
		withoutScopes.SetSchemaUrl(spans.SchemaUrl())
		resource.CopyTo(withoutScopes.Resource())
		w.setMeasuredOverhead(b, new(ptrace.ProtoMarshaler).ResourceSpansSize(withoutScopes))
	}
	w.finishRecord(b)
	return w.takeRecord()
}

// EncodeScope is [Writer.EncodeResource] for a scope without its spans.
func (w *Writer) EncodeScope(spans ptrace.ScopeSpans) Record {
	scope := spans.Scope()
	b := w.beginRecord()
	b = w.appendString(b, spans.SchemaUrl())
	b = w.appendString(b, scope.Name())
	b = w.appendString(b, scope.Version())
	b = w.appendMap(b, scope.Attributes(), nil, 0)
	b = appendVarint(b, scope.DroppedAttributesCount())
	if w.wireOverhead > maxEstimatedOverhead {
		withoutSpans := ptrace.NewScopeSpans()
		withoutSpans.SetSchemaUrl(spans.SchemaUrl())
		scope.CopyTo(withoutSpans.Scope())
		w.setMeasuredOverhead(b, new(ptrace.ProtoMarshaler).ScopeSpansSize(withoutSpans))
	}
	w.finishRecord(b)
	return w.takeRecord()
}

// BufferBytes returns the capacity of the writer's buffers in bytes.
func (w *Writer) BufferBytes() int { return cap(w.fields) + 16*cap(w.texts) }

// beginRecord returns w.fields with space for a header.
func (w *Writer) beginRecord() []byte {
	w.fieldsStart = len(w.fields)
	w.textsStart = len(w.texts)
	w.textBytes = 0
	w.wireOverhead = messageOverhead
	return append(w.fields, make([]byte, headerSize)...)
}

// setMeasuredOverhead replaces the estimate for the only record in b, given its size in protobuf.
func (w *Writer) setMeasuredOverhead(b []byte, protoSize int) {
	w.wireOverhead = max(protoSize-len(b)-w.textBytes, 0) + messageOverhead
}

func (w *Writer) finishRecord(b []byte) (wireSize int) {
	w.fields = b
	fields := b[w.fieldsStart:]
	binary.LittleEndian.PutUint32(fields, uint32(len(fields)))
	binary.LittleEndian.PutUint32(fields[4:], uint32(len(w.texts)-w.textsStart))
	binary.LittleEndian.PutUint32(fields[8:], uint32(w.wireOverhead))
	return len(fields) + w.textBytes + w.wireOverhead
}

func appendVarint[T ~int | ~int32 | ~uint32](b []byte, n T) []byte { return pack.Uint(b, uint64(n)) }

func (w *Writer) appendSpanContext(b []byte, traceID pcommon.TraceID, spanID pcommon.SpanID, state pcommon.TraceState, flags uint32) []byte {
	b = append(b, traceID[:]...)
	b = append(b, spanID[:]...)
	b = w.appendString(b, state.AsRaw())
	return appendVarint(b, flags)
}

func (w *Writer) appendString(b []byte, s string) []byte {
	b = appendVarint(b, len(s))
	if len(s) < MinTextLength {
		return append(b, s...)
	}
	w.texts = append(w.texts, s)
	w.textBytes += len(s)
	return b
}

func (w *Writer) appendEntityKeys(b []byte, keys pcommon.StringSlice) []byte {
	b = appendVarint(b, keys.Len())
	for _, key := range keys.All() {
		w.wireOverhead += valueOverhead[pcommon.ValueTypeStr]
		b = w.appendString(b, key)
	}
	return b
}

func (w *Writer) appendMap(b []byte, attributes pcommon.Map, keyIDs []genai.KeyID, depth int) []byte {
	w.wireOverhead += attributeOverhead * attributes.Len()
	b = appendVarint(b, attributes.Len())
	for key, value := range attributes.All() {
		var id genai.KeyID
		if len(keyIDs) > 0 {
			id, keyIDs = keyIDs[0], keyIDs[1:]
		} else {
			id = genai.InternKey(key)
		}
		b = pack.Fixed16(b, uint16(id))
		if id == genai.NotInterned {
			b = w.appendString(b, key)
		} else {
			w.wireOverhead += len(key)
		}
		b = w.appendValue(b, value, depth)
	}
	return b
}

// appendValue recurses no deeper than pdata did to decode the span, and will to encode it.
func (w *Writer) appendValue(b []byte, v pcommon.Value, depth int) []byte {
	valueType := v.Type()
	w.wireOverhead += valueOverhead[valueType]
	w.MaxDepth = max(w.MaxDepth, depth)
	b = append(b, byte(valueType))
	switch valueType {
	case pcommon.ValueTypeEmpty:
	case pcommon.ValueTypeStr:
		return w.appendString(b, v.Str())
	case pcommon.ValueTypeInt:
		return pack.Int(b, v.Int())
	case pcommon.ValueTypeDouble:
		return pack.Fixed64(b, math.Float64bits(v.Double()))
	case pcommon.ValueTypeBool:
		if v.Bool() {
			return append(b, 1)
		}
		return append(b, 0)
	case pcommon.ValueTypeBytes:
		return w.appendString(b, string(v.Bytes().AsRaw()))
	case pcommon.ValueTypeMap:
		return w.appendMap(b, v.Map(), nil, depth+1)
	case pcommon.ValueTypeSlice:
		b = appendVarint(b, v.Slice().Len())
		for _, element := range v.Slice().All() {
			b = w.appendValue(b, element, depth+1)
		}
	}
	return b
}
