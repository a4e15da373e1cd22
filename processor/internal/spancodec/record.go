// Package spancodec is the in-memory encoding of held spans. A record consists of strings,
// whose size is known exactly, which can be compressed, and which the garbage collector never scans.
//
// OTLP's protobuf would be slower: pdata's decoder allocates each key and value, and
// copies each prompt. A record is never stored or sent, so its layout is free to change.
package spancodec

import (
	"hash/maphash"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// Record is an encoded span, scope or resource. Decoded pdata shares its memory.
type Record struct {
	// Fields starts with a header: len(Fields), len(Texts) and the wire overhead, which is
	// the most by which OTLP's protobuf, with its tags and lengths, exceeds the record.
	Fields string
	// Texts has the long strings. They are separate, so that their common prefixes can be stored once,
	// and so that a later component that retains a name or a label doesn't retain them too.
	Texts []string
}

// Omitted is a record with only a header. It stands for a span or a scope whose content is not kept, and can't be decoded.
var Omitted = Record{Fields: "\x0c\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"}

// MinTextLength is the length from which a string goes to [Record.Texts].
const MinTextLength = 256

const (
	headerSize = 12

	// The wire overhead of an attribute and of a protobuf message.
	attributeOverhead = 6
	messageOverhead   = 40
	// A resource or scope whose estimated overhead exceeds maxEstimatedOverhead is measured
	// instead, since its size decides whether any span fits in a request beside it.
	maxEstimatedOverhead = 16 << 10
)

var valueOverhead = [...]int{
	pcommon.ValueTypeEmpty: 1, pcommon.ValueTypeInt: 2, pcommon.ValueTypeDouble: 2, pcommon.ValueTypeBool: 2,
	pcommon.ValueTypeStr: 5, pcommon.ValueTypeBytes: 5, pcommon.ValueTypeMap: 8, pcommon.ValueTypeSlice: 8,
}

// ReadRecord consumes the next record from concatenated fields. The caller sets each element of its Texts.
func ReadRecord(fields *pack.Reader) Record {
	header := pack.Read(fields.Rest())
	record := Record{Fields: fields.Take(int(header.Fixed32()))}
	if textCount := header.Fixed32(); textCount > 0 {
		record.Texts = make([]string, textCount)
	}
	return record
}

// IsOmitted reports whether r is [Omitted].
func (r Record) IsOmitted() bool { return len(r.Fields) == headerSize }

// Size returns the record's length in bytes.
func (r Record) Size() int {
	size := len(r.Fields)
	for _, text := range r.Texts {
		size += len(text)
	}
	return size
}

// WireSize returns an upper bound on the record's size in an OTLP request.
func (r Record) WireSize() int {
	overhead := pack.Read(r.Fields[8:])
	return r.Size() + int(overhead.Fixed32())
}

// SpanID returns the id in a span's record.
func (r Record) SpanID() pcommon.SpanID {
	fields := pack.Read(r.Fields[headerSize+len(pcommon.TraceID{}):])
	return fields.SpanID()
}

var seed = maphash.MakeSeed()

// Hash returns a hash of the record and of parentHash. It is seeded, so a sender can't cause a collision.
func (r Record) Hash(parentHash uint64) uint64 {
	hash := maphash.Comparable(seed, [...]uint64{parentHash, maphash.String(seed, r.Fields)})
	for _, text := range r.Texts {
		hash = maphash.Comparable(seed, [...]uint64{hash, maphash.String(seed, text)})
	}
	return hash
}
