package segment

import (
	"iter"
	"unsafe"

	"github.com/klauspost/compress/s2"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

const (
	// maxMergedBytes is the most bytes of several segments, or texts, that are compressed as one. A later
	// component that retains a decompressed text retains all of those.
	maxMergedBytes = 256 << 10

	// One trace is too small to compress well, but shares most of its keys, and often
	// its instructions, with others. So a sample of recent traces serves as a
	// dictionary, and is replaced periodically.
	sampleBytes          = 56 << 10
	sampleBytesPerString = 4 << 10
	listsPerDictionary   = 1 << 13
)

// Compressor compresses lists, and reuses its buffers. The zero value is ready for use.
type Compressor struct {
	dictionary    *s2.Dict
	listCount     int
	input, output []byte
}

// Compress compresses the uncompressed segments and texts of l. sample yields lists of recent
// traffic, and is read only to build a new dictionary.
func (c *Compressor) Compress(l *List, sample iter.Seq[*List]) (savedBytes int) {
	if l.dictionary == nil {
		if c.listCount%listsPerDictionary == 0 {
			c.dictionary = newDictionary(sample)
		}
		c.listCount++
		l.dictionary = c.dictionary
	}
	remaining := l.segments[l.compressedCount:]
	savedBytes = sumBytes(remaining) + l.texts.bytes()
	l.segments = l.segments[:l.compressedCount]
	if l.compressedCount == 0 {
		// Most traces compress to one segment, and need no spare capacity.
		l.segments = nil
	}
	for len(remaining) > 0 {
		merged, count := c.compressPrefix(l.dictionary, remaining)
		clear(remaining[:count])
		remaining = remaining[count:]
		l.segments = append(l.segments, merged)
	}
	if l.texts != nil {
		c.compressTexts(l.dictionary, l.texts)
	}
	savedBytes -= sumBytes(l.segments[l.compressedCount:]) + l.texts.bytes()
	l.compressedCount = len(l.segments)
	return savedBytes
}

// CompressLike compresses l, which was copied from original, if original is compressed.
func (c *Compressor) CompressLike(l, original *List) {
	if original.compressedCount > 0 {
		l.dictionary = original.dictionary
		c.Compress(l, nil)
	}
}

func newDictionary(lists iter.Seq[*List]) *s2.Dict {
	sample := make([]byte, s2.MinDictSize, sampleBytes+sampleBytesPerString)
	for l := range lists {
		for data := range l.allUncompressed {
			sample = append(sample, data[:min(len(data), sampleBytesPerString)]...)
			if len(sample) >= sampleBytes {
				return s2.MakeDict(sample, nil)
			}
		}
	}
	return s2.MakeDict(sample, nil)
}

// allUncompressed yields the data of the segments, and the suffixes of the texts, that are not compressed.
func (l *List) allUncompressed(yield func(string) bool) {
	for _, s := range l.segments[l.compressedCount:] {
		if !yield(s.data) {
			return
		}
	}
	if l.texts == nil {
		return
	}
	for _, t := range l.texts.texts {
		if !yield(t.suffix) {
			return
		}
	}
}

// compressPrefix merges the first count segments into one compressed segment.
func (c *Compressor) compressPrefix(dictionary *s2.Dict, segments []Segment) (merged Segment, count int) {
	size := 0
	for count < len(segments) && (count == 0 || size+len(segments[count].data) <= maxMergedBytes) {
		s := segments[count]
		c.input = append(c.input, s.data[:s.metadataSize]...)
		size += len(s.data)
		count++
	}
	merged.metadataSize = len(c.input)
	for _, s := range segments[:count] {
		c.input = append(c.input, s.data[s.metadataSize:]...)
	}
	merged.data = c.compressInput(dictionary)
	return merged, count
}

// compressTexts moves l.texts to l.blocks.
func (c *Compressor) compressTexts(dictionary *s2.Dict, l *textList) {
	for i, t := range l.texts {
		c.input = t.pack(c.input)
		l.contentBytes -= estimateAllocation(len(t.suffix))
		if i == len(l.texts)-1 || len(c.input)+len(l.texts[i+1].suffix) > maxMergedBytes {
			block := c.compressInput(dictionary)
			l.blocks = append(l.blocks, block)
			l.contentBytes += estimateAllocation(len(block))
		}
	}
	l.texts = nil
}

// compressInput returns c.input compressed, and empties it.
func (c *Compressor) compressInput(dictionary *s2.Dict) string {
	c.output = dictionary.Encode(c.output[:cap(c.output)], c.input)
	compressed := string(c.output)
	if len(c.input) > maxMergedBytes {
		c.input, c.output = nil, nil
	}
	c.input = c.input[:0]
	return compressed
}

// getDecompressedSize reads the length with which an S2 block begins.
func getDecompressedSize(compressed string) int {
	header := pack.Read(compressed)
	return int(header.Uint())
}

func decompress(dictionary *s2.Dict, compressed string) string {
	data, err := dictionary.Decode(nil, []byte(compressed))
	if err != nil {
		panic("decompressing an in-memory segment: " + err.Error())
	}
	// There is no other reference to data, so it is immutable.
	return unsafe.String(unsafe.SliceData(data), len(data))
}
