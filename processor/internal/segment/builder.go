package segment

import (
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
)

// Builder encodes spans of one trace into segments, and reuses its buffers. The zero value is ready for use.
type Builder struct {
	// Writer and metadata have the spans that are not in finished. Writer also has the texts of those that are.
	Writer   spancodec.Writer
	metadata []byte
	finished []Segment
}

// AddSpan appends span and its packed metadata. keyIDs and wireSize are as in [spancodec.Writer.AppendSpan].
func (b *Builder) AddSpan(span ptrace.Span, metadata []byte, keyIDs []genai.KeyID) (wireSize int) {
	start := b.Writer.FieldBytes()
	wireSize = b.Writer.AppendSpan(span, keyIDs)
	b.finishSpan(metadata, start)
	return wireSize
}

// AddRecord appends a span from another segment. It has been evaluated, so it needs no metadata.
func (b *Builder) AddRecord(span spancodec.Record) { b.addRecord(span, nil) }

// AddMetadata appends a span of which only the packed metadata is kept. Its record is [spancodec.Omitted].
func (b *Builder) AddMetadata(metadata []byte) { b.addRecord(spancodec.Omitted, metadata) }

func (b *Builder) addRecord(span spancodec.Record, metadata []byte) {
	start := b.Writer.FieldBytes()
	b.Writer.AppendRecord(span)
	b.finishSpan(metadata, start)
}

// finishSpan completes the span whose record begins at start. If it doesn't fit in the segment, it begins the next one.
func (b *Builder) finishSpan(metadata []byte, start int) {
	isFull := len(b.metadata)+len(metadata)+b.Writer.FieldBytes() > maxSegmentBytes
	if isFull && start > 0 {
		b.finished = append(b.finished, b.takeSegment(start))
	}
	b.metadata = append(b.metadata, metadata...)
}

// MoveTo appends all segments and texts to those of batch, and empties the builder.
func (b *Builder) MoveTo(batch *Batch) {
	batch.Segments = append(batch.Segments, b.finished...)
	if end := b.Writer.FieldBytes(); end > 0 {
		batch.Segments = append(batch.Segments, b.takeSegment(end))
	}
	b.finished = nil
	batch.Texts = b.Writer.MoveTexts(batch.Texts)
}

// TakeList returns all spans as a list, and empties the builder.
func (b *Builder) TakeList() List {
	batch := Batch{Segments: make([]Segment, 0, len(b.finished)+1)}
	b.MoveTo(&batch)
	list := List{segments: batch.Segments}
	list.addTexts(batch.Texts)
	return list
}

// takeSegment moves b.metadata and the first fieldBytes of the writer's fields to a new segment.
func (b *Builder) takeSegment(fieldBytes int) Segment {
	taken := Segment{b.Writer.TakeFields(b.metadata, fieldBytes), len(b.metadata)}
	b.metadata = b.metadata[:0]
	return taken
}
