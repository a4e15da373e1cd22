package batch

import (
	"iter"
	"slices"
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

const logChunkBytes = 64 << 10

// A spanLog has packed spans in the order of their arrival, each linked to the previous
// span of its trace. A buffer for each trace would waste a quarter on spare capacity.
type spanLog struct {
	// A span that is larger than a chunk has a larger one to itself. The first freedCount chunks are nil.
	chunks     []*strings.Builder
	freedCount int

	entry []byte
	parts []string
}

// A logOffset is a chunk's number times logChunkBytes, plus an offset in that chunk.
type logOffset int64

const noOffset logOffset = -1

type logEntry struct {
	trace int32
	// distance is the number of bytes back to the trace's previous span.
	distance logOffset
	span     string
}

func readLogEntry(r *pack.Reader) logEntry {
	return logEntry{int32(r.Int()), logOffset(r.Int()), r.Text()}
}

// add appends a span to a trace whose last span is at previous, and returns its offset.
func (l *spanLog) add(trace int32, previous logOffset, span []byte) logOffset {
	const maxHeaderBytes = 32
	size := maxHeaderBytes + len(span)
	if len(l.chunks) == 0 || l.chunks[len(l.chunks)-1].Len()+size > logChunkBytes {
		l.chunks = append(l.chunks, new(strings.Builder))
		l.chunks[len(l.chunks)-1].Grow(max(size, logChunkBytes))
	}
	chunk := l.chunks[len(l.chunks)-1]
	offset := logOffset(len(l.chunks)-1)*logChunkBytes + logOffset(chunk.Len())
	l.entry = pack.Text(pack.Int(pack.Int(l.entry[:0], int64(trace)), int64(offset-previous)), span)
	chunk.Write(l.entry)
	return offset
}

// all yields each span's trace number and packed metadata. Nothing may have been freed.
func (l *spanLog) all() iter.Seq2[int32, string] {
	return func(yield func(int32, string) bool) {
		for _, chunk := range l.chunks {
			for r := pack.Read(chunk.String()); r.More(); {
				if entry := readLogEntry(&r); !yield(entry.trace, entry.span) {
					return
				}
			}
		}
	}
}

// readTrace returns the spans of the trace whose last span is at last, and the offset of its first.
func (l *spanLog) readTrace(last logOffset) (spans string, first logOffset) {
	l.parts = l.parts[:0]
	for offset := last; offset != noOffset; {
		r := pack.Read(l.chunks[offset/logChunkBytes].String()[offset%logChunkBytes:])
		entry := readLogEntry(&r)
		l.parts = append(l.parts, entry.span)
		first = offset
		offset -= entry.distance
	}
	slices.Reverse(l.parts)
	return strings.Join(l.parts, ""), first
}

// freeBefore frees the chunks that end before offset.
func (l *spanLog) freeBefore(offset logOffset) {
	for ; l.freedCount < int(offset/logChunkBytes); l.freedCount++ {
		l.chunks[l.freedCount] = nil
	}
}
