package genai

import (
	"math"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

const (
	// ConversationKey is the conventions' key for a conversation id.
	ConversationKey = "gen_ai.conversation.id"
	// maxValueBytes truncates attribute values. It is far longer than any id or name.
	maxValueBytes = 1024
)

// AttributeKeys selects the attributes that a [Reader] copies to [SpanMetadata.Attributes].
type AttributeKeys struct {
	Keys []string
	// HasConversation adds the conversation id of any dialect, under the empty key.
	HasConversation bool
}

// Attribute is a selected attribute of a span, or of its resource.
type Attribute struct {
	Key string
	Value
	IsResource bool
}

// Value is a scalar attribute value. The zero value means none.
type Value struct {
	// Text is the value of a string, and Number has the bits of any other type.
	Text   string
	Number int64
	// Type is a [pcommon.ValueType], or zero for a string.
	Type uint8
}

// newValue converts a list, a map or bytes to text, which it truncates like any string.
func newValue(v pcommon.Value) Value {
	switch v.Type() {
	case pcommon.ValueTypeInt:
		return Value{Number: v.Int(), Type: uint8(v.Type())}
	case pcommon.ValueTypeDouble:
		return Value{Number: int64(math.Float64bits(v.Double())), Type: uint8(v.Type())}
	case pcommon.ValueTypeBool:
		value := Value{Type: uint8(v.Type())}
		if v.Bool() {
			value.Number = 1
		}
		return value
	default:
		return newTextValue(v.AsString())
	}
}

func newTextValue(text string) Value {
	return Value{Text: strings.ToValidUTF8(text[:min(len(text), maxValueBytes)], "")}
}

// CopyTo sets target to v. A string is cloned, so that target does not retain a trace's memory.
func (v Value) CopyTo(target pcommon.Value) {
	switch pcommon.ValueType(v.Type) {
	case pcommon.ValueTypeInt:
		target.SetInt(v.Number)
	case pcommon.ValueTypeDouble:
		target.SetDouble(math.Float64frombits(uint64(v.Number)))
	case pcommon.ValueTypeBool:
		target.SetBool(v.Number != 0)
	default:
		target.SetStr(strings.Clone(v.Text))
	}
}

// String returns v as text, which is empty for the zero value.
func (v Value) String() string {
	if v.Type == 0 {
		return v.Text
	}
	converted := pcommon.NewValueEmpty()
	v.CopyTo(converted)
	return converted.AsString()
}

// AttributesField codes attributes as the field with the given number.
func AttributesField(c *pack.Coder, number int, attributes *[]Attribute) {
	pack.Records(c, number, attributes, func(a *Attribute) {
		c.Text(1, &a.Key)
		c.Text(2, &a.Text)
		c.Number(3, &a.Number)
		c.Enum(4, &a.Type, uint8(pcommon.ValueTypeBool))
		c.Bool(5, &a.IsResource)
	})
}

// appendSelected appends the attributes that k selects, except those with an empty value.
func (k *AttributeKeys) appendSelected(selected []Attribute, attributes pcommon.Map, isResource bool) []Attribute {
	for _, key := range k.Keys {
		if value, found := attributes.Get(key); found && !isEmptyValue(value) {
			selected = append(selected, Attribute{key, newValue(value), isResource})
		}
	}
	return selected
}

// readSelected sets the span's Attributes. r.RecordKeys must not be nil.
func (r *Reader) readSelected(attributes pcommon.Map) {
	s := &r.span
	s.Attributes = r.RecordKeys.appendSelected(append(s.Attributes, r.resourceAttributes...), attributes, false)
	if id := r.spanAttributes.conversation.value; r.RecordKeys.HasConversation && s.Role != Tool && !isPlaceholder(id) {
		s.Attributes = append(s.Attributes, Attribute{Value: newTextValue(id)})
	}
}
