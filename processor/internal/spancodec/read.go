package spancodec

import (
	"math"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/xpdata"
	"go.opentelemetry.io/collector/pdata/xpdata/entity"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// Reader decodes records into pdata. The zero value is ready for use.
type Reader struct {
	fields pack.Reader
	// texts has those of the record that have not been read.
	texts   []string
	builder xpdata.MapBuilder
}

func (r *Reader) reset(record Record) {
	r.fields, r.texts = pack.Read(record.Fields[headerSize:]), record.Texts
}

// ReadSpan decodes record into an empty span, with capacity for extraAttributes more attributes.
func (r *Reader) ReadSpan(record Record, span ptrace.Span, extraAttributes int) {
	r.reset(record)
	span.SetTraceID(r.fields.TraceID())
	span.SetSpanID(r.fields.SpanID())
	span.TraceState().FromRaw(r.readString())
	span.SetFlags(r.readUint32())
	span.SetParentSpanID(r.fields.SpanID())
	span.SetStartTimestamp(r.readTimestamp())
	span.SetEndTimestamp(r.readTimestamp())
	span.SetName(r.readString())
	span.SetKind(ptrace.SpanKind(r.readUint32()))
	span.Status().SetCode(ptrace.StatusCode(r.readUint32()))
	span.Status().SetMessage(r.readString())
	r.readMap(span.Attributes(), extraAttributes)
	span.SetDroppedAttributesCount(r.readUint32())

	eventCount := int(r.readUint32())
	span.Events().EnsureCapacity(eventCount)
	for range eventCount {
		event := span.Events().AppendEmpty()
		event.SetTimestamp(r.readTimestamp())
		event.SetName(r.readString())
		r.readMap(event.Attributes(), 0)
		event.SetDroppedAttributesCount(r.readUint32())
	}
	span.SetDroppedEventsCount(r.readUint32())

	for range r.readUint32() {
		link := span.Links().AppendEmpty()
		link.SetTraceID(r.fields.TraceID())
		link.SetSpanID(r.fields.SpanID())
		link.TraceState().FromRaw(r.readString())
		link.SetFlags(r.readUint32())
		r.readMap(link.Attributes(), 0)
		link.SetDroppedAttributesCount(r.readUint32())
	}
	span.SetDroppedLinksCount(r.readUint32())
}

// ReadResource decodes record into an empty resource.
func (r *Reader) ReadResource(record Record, spans ptrace.ResourceSpans) {
	r.reset(record)
	resource := spans.Resource()
	spans.SetSchemaUrl(r.readString())
	r.readMap(resource.Attributes(), 0)
	resource.SetDroppedAttributesCount(r.readUint32())
	for range r.readUint32() {
		ref := entity.ResourceEntityRefs(resource).AppendEmpty()
		ref.SetSchemaUrl(r.readString())
		ref.SetType(r.readString())
		r.readEntityKeys(ref.IdKeys())
		r.readEntityKeys(ref.DescriptionKeys())
	}
}

func (r *Reader) readEntityKeys(keys pcommon.StringSlice) {
	for range r.readUint32() {
		keys.Append(r.readString())
	}
}

// ReadScope decodes record into an empty scope.
func (r *Reader) ReadScope(record Record, spans ptrace.ScopeSpans) {
	r.reset(record)
	scope := spans.Scope()
	spans.SetSchemaUrl(r.readString())
	scope.SetName(r.readString())
	scope.SetVersion(r.readString())
	r.readMap(scope.Attributes(), 0)
	scope.SetDroppedAttributesCount(r.readUint32())
}

func (r *Reader) readUint32() uint32 { return uint32(r.fields.Uint()) }

func (r *Reader) readTimestamp() pcommon.Timestamp { return pcommon.Timestamp(r.fields.Fixed64()) }

func (r *Reader) readString() string {
	size := int(r.fields.Uint())
	if size < MinTextLength {
		return r.fields.Take(size)
	}
	text := r.texts[0]
	r.texts = r.texts[1:]
	return text
}

func (r *Reader) readKey() string {
	id := genai.KeyID(r.fields.Fixed16())
	if id != genai.NotInterned {
		return id.Key()
	}
	return r.readString()
}

// readMap keeps repeated keys, as pdata's decoders do, and takes linear time.
func (r *Reader) readMap(attributes pcommon.Map, extraAttributes int) {
	count := int(r.readUint32())
	r.builder.EnsureCapacity(count + extraAttributes)
	for range count {
		r.readValue(r.builder.AppendEmpty(r.readKey()))
	}
	r.builder.UnsafeIntoMap(attributes)
}

func (r *Reader) readValue(v pcommon.Value) {
	switch pcommon.ValueType(r.fields.Byte()) {
	case pcommon.ValueTypeEmpty:
	case pcommon.ValueTypeStr:
		v.SetStr(r.readString())
	case pcommon.ValueTypeInt:
		v.SetInt(r.fields.Int())
	case pcommon.ValueTypeDouble:
		v.SetDouble(math.Float64frombits(r.fields.Fixed64()))
	case pcommon.ValueTypeBool:
		v.SetBool(r.readUint32() != 0)
	case pcommon.ValueTypeBytes:
		v.SetEmptyBytes().FromRaw([]byte(r.readString()))
	case pcommon.ValueTypeMap:
		// r.builder is in use for the enclosing map.
		inner := Reader{fields: r.fields, texts: r.texts}
		inner.readMap(v.SetEmptyMap(), 0)
		r.fields, r.texts = inner.fields, inner.texts
	case pcommon.ValueTypeSlice:
		elements := v.SetEmptySlice()
		count := int(r.readUint32())
		elements.EnsureCapacity(count)
		for range count {
			r.readValue(elements.AppendEmpty())
		}
	}
}
