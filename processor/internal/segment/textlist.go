package segment

import (
	"slices"
	"unsafe"

	"github.com/klauspost/compress/s2"
)

const (
	// maxGroupBytes is the total length of strings after which a new group of texts begins. No text has a base
	// in an earlier group. The send queue divides a larger trace into requests, each with a list of its own,
	// and those would otherwise take many times the memory that was counted for the trace.
	maxGroupBytes = 4 << 20
	// To find bases, at most decompressionFactor bytes are decompressed for each byte that is added.
	decompressionFactor = 4
)

// A textList has the long strings of a trace's spans, in order.
type textList struct {
	// Each of blocks is some packed texts, compressed. They precede texts.
	blocks []string
	texts  []text
	// contentBytes is the memory of the blocks and of the suffixes in texts.
	contentBytes int
	// groupCount is the number of texts in the last group, and groupBytes the total length of their strings.
	groupCount, groupBytes int32
}

// bytes returns the memory of l, which may be nil.
func (l *textList) bytes() int {
	if l == nil {
		return 0
	}
	return int(unsafe.Sizeof(*l)) + cap(l.blocks)*int(unsafe.Sizeof("")) + cap(l.texts)*textOverhead + l.contentBytes
}

// add appends values, of which it copies the parts that earlier texts lack. dictionary is that of l.blocks.
func (l *textList) add(values []string, dictionary *s2.Dict) {
	l.texts = slices.Grow(l.texts, len(values))
	earlier := l.texts
	if decompressed := l.decompressLast(decompressionFactor*sumLengths(values), dictionary); len(decompressed) > 0 {
		earlier = slices.Concat(decompressed, l.texts)
	}
	for _, value := range values {
		if int(l.groupBytes) >= maxGroupBytes {
			l.groupCount, l.groupBytes = 0, 0
		}
		encoded := encodeText(value, earlier, int(l.groupCount))
		earlier = append(earlier, encoded)
		l.texts = append(l.texts, encoded)
		l.contentBytes += estimateAllocation(len(encoded.suffix))
		l.groupCount++
		l.groupBytes += int32(min(len(value), maxGroupBytes))
	}
}

// decompressLast returns the texts of as many of the last blocks as fit in maxBytes. It returns none if they are too distant to be searched.
func (l *textList) decompressLast(maxBytes int, dictionary *s2.Dict) (texts []text) {
	if len(l.texts) >= maxSearchDistance {
		return nil
	}
	first := len(l.blocks)
	for ; first > 0; first-- {
		maxBytes -= getDecompressedSize(l.blocks[first-1])
		if maxBytes < 0 {
			break
		}
	}
	for _, block := range l.blocks[first:] {
		texts = unpackTexts(texts, decompress(dictionary, block))
	}
	return texts
}

// decompressAll returns all texts of l, which may be nil. The caller must not modify them.
func (l *textList) decompressAll(dictionary *s2.Dict) (texts []text) {
	if l == nil {
		return nil
	}
	if len(l.blocks) == 0 {
		return l.texts
	}
	for _, block := range l.blocks {
		texts = unpackTexts(texts, decompress(dictionary, block))
	}
	return append(texts, l.texts...)
}

func sumLengths(values []string) (length int) {
	for _, value := range values {
		length += len(value)
	}
	return length
}
