package segment

import (
	"iter"
	"unsafe"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
)

// Spans is a list and the scopes that its spans refer to. The zero value is empty.
type Spans struct {
	List List
	// Scopes is run-length encoded, in the order of the spans.
	Scopes []resourcescope.Use
	// Count is the number of spans, and WireSize an upper bound on their size in an OTLP request.
	Count, WireSize int
}

// typicalSegmentCount is about the number of requests in which a trace arrives.
const typicalSegmentCount = 4

// Append adds the spans of batch, and returns the increase of the memory of s.List.
func (s *Spans) Append(batch *Batch) (addedBytes int) {
	if s.List.segments == nil {
		s.List.segments = make([]Segment, 0, max(len(batch.Segments), typicalSegmentCount))
		s.Scopes = make([]resourcescope.Use, 0, len(batch.Scopes))
	}
	s.List.segments = append(s.List.segments, batch.Segments...)
	textBytes := s.List.addTexts(batch.Texts)
	for _, use := range batch.Scopes {
		s.Scopes = resourcescope.AddUse(s.Scopes, use)
	}
	s.Count += batch.Count
	s.WireSize += batch.WireSize
	return sumBytes(batch.Segments) + textBytes
}

// Bytes returns the memory of the spans. Their scopes are counted by their table.
func (s *Spans) Bytes() int { return s.List.Bytes() + s.ScopeBytes() }

// ScopeBytes returns the memory of the list of scopes.
func (s *Spans) ScopeBytes() int { return cap(s.Scopes) * int(unsafe.Sizeof(resourcescope.Use{})) }

// All yields each span with its scope.
func (s *Spans) All() iter.Seq2[*resourcescope.Entry, spancodec.Record] {
	return func(yield func(*resourcescope.Entry, spancodec.Record) bool) {
		run, yieldedCount := 0, 0
		s.List.allRecords(func(span spancodec.Record) bool {
			if yieldedCount == s.Scopes[run].SpanCount {
				run++
				yieldedCount = 0
			}
			yieldedCount++
			return yield(s.Scopes[run].Scope, span)
		})
	}
}
