package genai

import (
	"encoding/binary"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// Fields is the schema of the metadata. A new field goes at the end of optionalFields with
// the next number. Numbers are stored, so none is ever reused.
func (s *SpanMetadata) Fields(c *pack.Coder) {
	c.SpanID(1, (*[8]byte)(&s.ID))
	c.SpanID(2, (*[8]byte)(&s.ParentID))
	c.Time(3, &s.Start)
	c.Offset(4, &s.End, s.Start)
	c.Hash32(5, &s.Resource)
	pack.Flags(c, 6, &s.Flags)
	c.Enum(7, (*uint8)(&s.Role), lastRole)
	c.Hash32(8, &s.Scope)
	c.Text(9, &s.Service)
	c.Text(10, &s.Name)
	s.Usage.Field(c, 11)
	c.Hash64(12, (*uint64)(&s.Response))
	c.Hash64(13, (*uint64)(&s.Call))
	pack.Hashes(c, 14, &s.Issued)
	c.Hash64(15, (*uint64)(&s.Conversation))
	s.listFields(c)
	c.Enum(18, (*uint8)(&s.Dialect), uint8(len(dialects)-1))
	s.optionalFields(c)
}

func (s *SpanMetadata) listFields(c *pack.Coder) {
	pack.Records(c, 16, &s.Links, func(link *Link) {
		c.TraceID(1, (*[16]byte)(&link.Trace))
		c.SpanID(2, (*[8]byte)(&link.Span))
	})
	pack.Records(c, 17, &s.Events, func(event *UsageEvent) {
		c.Time(1, &event.Time)
		event.Usage.Field(c, 2)
		pack.Hashes(c, 3, &event.Calls)
	})
}

func (s *SpanMetadata) optionalFields(c *pack.Coder) {
	c.Hash32(19, &s.SpanNameHash)
	pack.Flags(c, 20, &s.Convention)
	c.Hash32(21, &s.Version)
	if c.Has(22, s.IsCorrected()) {
		c.Numbers(22, s.Added[:])
	}
	c.Number(23, &s.Excess)
	c.Text(24, &s.Model)
	c.Text(25, &s.ResponseModel)
	c.Text(26, (*string)(&s.Dimensions))
	c.Hash32(27, &s.Override)
	pack.Hashes(c, 28, &s.Matched)
	c.Text(29, (*string)(&s.Billing))
	if c.Has(30, s.MediaTokens != Correction{}) {
		c.Numbers(30, s.MediaTokens[:])
	}
	c.Hash32(31, &s.ContentHash)
	if c.Has(40, len(s.Attributes) > 0) {
		AttributesField(c, 40, &s.Attributes)
	}
	if c.Has(41, s.RepairedCounts != Correction{}) {
		c.Numbers(41, s.RepairedCounts[:])
	}
}

// Field codes the counts as the field with the given number.
func (u *Usage) Field(c *pack.Coder, number int) {
	if c.Has(number, *u != Usage{}) {
		c.Numbers(number, u[:])
	}
}

// The encoding, which is also stored, starts with 16 bits: the role, and these presence bits. The
// frequent fields follow without a [pack.Coder], which would take three times as long.
const (
	roleMask  = 1<<3 - 1
	hasParent = 1 << (iota + 2)
	hasFlags
	hasNames
	hasUsage
	hasResponse
	hasCall
	hasIssued
	hasConversation
	// hasCodedFields announces listFields and optionalFields, as a record of a [pack.Coder].
	hasCodedFields
)

// Pack appends the encoding of s to b.
func (s *SpanMetadata) Pack(b []byte) []byte {
	start := len(b)
	header := uint16(s.Role)
	b = pack.Fixed16(b, 0)
	b = append(b, s.ID[:]...)
	b = pack.Fixed64(b, uint64(s.Start))
	b = pack.Int(b, s.End-s.Start)
	b = pack.Fixed32(b, s.Resource)
	if !s.ParentID.IsEmpty() {
		header |= hasParent
		b = append(b, s.ParentID[:]...)
	}
	if s.Flags != 0 {
		header |= hasFlags
		b = pack.Uint(b, uint64(s.Flags))
	}
	if s.Scope != 0 || s.Dialect != 0 || s.Service != "" || s.Name != "" {
		header |= hasNames
		b = pack.Fixed32(b, s.Scope)
		b = append(b, byte(s.Dialect))
		b = pack.Text(b, s.Service)
		b = pack.Text(b, s.Name)
	}
	if s.Usage != (Usage{}) {
		header |= hasUsage
		for _, tokens := range &s.Usage {
			b = pack.Int(b, tokens)
		}
	}
	if s.Response != 0 {
		header |= hasResponse
		b = pack.Fixed64(b, uint64(s.Response))
	}
	if s.Call != 0 {
		header |= hasCall
		b = pack.Fixed64(b, uint64(s.Call))
	}
	if len(s.Issued) > 0 {
		header |= hasIssued
		b = pack.Uint(b, uint64(len(s.Issued)))
		for _, id := range s.Issued {
			b = pack.Fixed64(b, uint64(id))
		}
	}
	if s.Conversation != 0 {
		header |= hasConversation
		b = pack.Fixed64(b, uint64(s.Conversation))
	}
	var c pack.Coder
	c.Pack(b)
	s.listFields(&c)
	s.optionalFields(&c)
	// An empty record has one byte.
	if len(c.Packed()) > len(b)+1 {
		header |= hasCodedFields
		b = c.Packed()
	}
	binary.LittleEndian.PutUint16(b[start:], header)
	return b
}

// Unpack replaces s with the next span in r, which [SpanMetadata.Pack] has encoded.
func (s *SpanMetadata) Unpack(r *pack.Reader) {
	s.reset()
	header := r.Fixed16()
	s.Role = Role(header & roleMask)
	s.ID = r.SpanID()
	s.Start = int64(r.Fixed64())
	s.End = s.Start + r.Int()
	s.Resource = r.Fixed32()
	if header&hasParent != 0 {
		s.ParentID = r.SpanID()
	}
	if header&hasFlags != 0 {
		s.Flags = Flags(r.Uint())
	}
	if header&hasNames != 0 {
		s.Scope = r.Fixed32()
		s.Dialect = Dialect(r.Byte())
		s.Service = r.Text()
		s.Name = r.Text()
	}
	if header&hasUsage != 0 {
		for i := range s.Usage {
			s.Usage[i] = r.Int()
		}
	}
	if header&hasResponse != 0 {
		s.Response = ID(r.Fixed64())
	}
	if header&hasCall != 0 {
		s.Call = ID(r.Fixed64())
	}
	if header&hasIssued != 0 {
		for range r.Uint() {
			s.Issued = append(s.Issued, ID(r.Fixed64()))
		}
	}
	if header&hasConversation != 0 {
		s.Conversation = ID(r.Fixed64())
	}
	if header&hasCodedFields != 0 {
		var c pack.Coder
		c.Unpack(r)
		s.listFields(&c)
		s.optionalFields(&c)
	}
}
