// Package segment stores a trace's encoded spans compactly, and compresses them.
//
// The spans' metadata and short fields are in a few strings, the segments. Their long strings, the texts, are
// front-coded: each model call's prompt repeats the previous one's, so a text stores only what follows the longest
// prefix that it shares with an earlier text of its list. Candidates are found by a hash of their first bytes,
// whatever their attribute, and are then compared byte by byte. Both directions take linear time.
// No list refers to another, so each can be counted, compressed and freed by itself.
package segment

import (
	"strings"
	"unsafe"

	"github.com/klauspost/compress/s2"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
)

// Segment is an immutable sequence of spans of one trace, without their texts.
type Segment struct {
	// data has metadataSize bytes with the spans' packed metadata, and then each [spancodec.Record.Fields].
	data         string
	metadataSize int
}

// A later component that retains a substring of a segment retains all of it.
// So a segment exceeds maxSegmentBytes only if it has a single span.
const maxSegmentBytes = 4 << 10

// estimateAllocation returns the memory of a string of size bytes, with an estimate of the allocator's rounding.
func estimateAllocation(size int) int { return size + size/16 }

// sumBytes returns the memory of segments.
func sumBytes(segments []Segment) (bytes int) {
	for _, s := range segments {
		bytes += estimateAllocation(len(s.data)) + int(unsafe.Sizeof(s))
	}
	return bytes
}

// List is a trace's spans in arrival order. The zero value is empty.
type List struct {
	segments []Segment
	// texts is nil if there are none.
	texts *textList
	// The first compressedCount segments are compressed.
	compressedCount int
	dictionary      *s2.Dict
}

// Bytes returns the list's memory.
func (l *List) Bytes() int { return sumBytes(l.segments) + l.texts.bytes() }

// addTexts appends values to l.texts, and returns the increase of its memory.
func (l *List) addTexts(values []string) (addedBytes int) {
	if len(values) == 0 {
		return 0
	}
	bytesBefore := l.texts.bytes()
	if l.texts == nil {
		l.texts = new(textList)
	}
	l.texts.add(values, l.dictionary)
	return l.texts.bytes() - bytesBefore
}

// CopyMetadata returns a new string with prefix followed by the spans' packed metadata.
func (l *List) CopyMetadata(prefix []byte) string {
	size := len(prefix)
	for _, s := range l.segments {
		size += s.metadataSize
	}
	var metadata strings.Builder
	metadata.Grow(size)
	metadata.Write(prefix)
	for i, s := range l.segments {
		if i < l.compressedCount {
			s.data = decompress(l.dictionary, s.data)
		}
		metadata.WriteString(s.data[:s.metadataSize])
	}
	return metadata.String()
}

// allRecords yields each span's record.
func (l *List) allRecords(yield func(spancodec.Record) bool) {
	texts := l.texts.decompressAll(l.dictionary)
	decodedCount := 0
	for i, s := range l.segments {
		isMerged := false
		if i < l.compressedCount {
			s.data = decompress(l.dictionary, s.data)
			isMerged = len(s.data) > maxSegmentBytes
		}
		for fields := pack.Read(s.data[s.metadataSize:]); fields.More(); {
			record := spancodec.ReadRecord(&fields)
			if isMerged {
				// Compression merges many segments, and a substring would retain all of them.
				record.Fields = strings.Clone(record.Fields)
			}
			for j := range record.Texts {
				decodedCount++
				record.Texts[j] = decodeLast(texts[:decodedCount])
			}
			if !yield(record) {
				return
			}
		}
	}
}
