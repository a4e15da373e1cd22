package input

import (
	"encoding/json/jsontext"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/traceformat"
)

const (
	// chunkBytes is the amount of JSON that one decoding job receives.
	chunkBytes = 256 << 10
	// maxBufferedBytes is how much of a document is buffered until its end, in case it is truncated.
	maxBufferedBytes = 16 << 20
	// maxResourceBytes is how much of a resource is buffered under [Options.NeedsSchemaURLs].
	maxResourceBytes = maxPendingBytes / 2
	// spanOverhead is the approximate memory size of an empty span.
	spanOverhead = 256
)

// A header holds the members of an enclosing object, other than its spans. It grows while the object is read.
type header struct {
	line int
	// members are JSON members, separated by commas.
	members []byte
	// identified is set once the resource or the scope itself has been read.
	identified bool
	// used is set once a span refers to the header.
	used bool
	// snapshot is the immutable copy for the decoders, or nil if it is stale.
	snapshot *traceformat.Header
}

func (h *header) add(key string, value []byte) {
	if len(h.members) > 0 {
		h.members = append(h.members, ',')
	}
	// The only error is invalid UTF-8, which is replaced.
	h.members, _ = jsontext.AppendQuote(h.members, key)
	h.members = append(append(h.members, ':'), value...)
	h.snapshot = nil
}

func (h *header) getSnapshot() *traceformat.Header {
	if h == nil {
		return nil
	}
	if h.snapshot == nil {
		h.snapshot = &traceformat.Header{Text: "{" + string(h.members) + "}", Line: h.line}
	}
	return h.snapshot
}

// isIncomplete reports whether the spans under a header can't be decoded yet.
func (h *header) isIncomplete() bool { return h != nil && !h.identified }

func (h *header) size() int {
	if h == nil {
		return 0
	}
	return len(h.members)
}

type bufferedSpan struct {
	traceformat.Span
	resource, scope *header
}

func (s *bufferedSpan) size() int { return len(s.Text) + spanOverhead }

// A batcher groups spans into chunks.
type batcher struct {
	emit emitter
	// resourceLimit is how many bytes of a resource are buffered until its end, since its schema URLs may follow its spans.
	resourceLimit int
	// buffered has the spans of the current document, and ready those of complete documents.
	buffered                  []bufferedSpan
	ready                     []traceformat.Span
	bufferedBytes, readyBytes int
	// spanCount counts all spans added.
	spanCount int
	// resourceBytes is the size of the current resource so far.
	resourceBytes int
	// streaming is set if part of the current document has been emitted.
	streaming bool
}

func (b *batcher) add(span bufferedSpan) error {
	b.buffered = append(b.buffered, span)
	b.spanCount++
	if err := b.addBytes(span.size(), span.Line); err != nil {
		return err
	}
	switch {
	case span.resource == nil:
		return b.endResource()
	case span.resource.isIncomplete() || span.scope.isIncomplete() || b.resourceBytes < b.resourceLimit || b.bufferedBytes < chunkBytes:
		return nil
	}
	b.streaming = true
	return b.commitBuffered()
}

// addBytes accounts for memory that the current document uses.
func (b *batcher) addBytes(bytes, line int) error {
	b.bufferedBytes += bytes
	b.resourceBytes += bytes
	if b.bufferedBytes > maxPendingBytes {
		return newSizeError(line, "one trace or resource", maxPendingBytes)
	}
	return nil
}

func (b *batcher) endResource() error {
	b.resourceBytes = 0
	b.streaming = b.streaming || b.bufferedBytes >= maxBufferedBytes
	if b.streaming {
		return b.commitBuffered()
	}
	return nil
}

func (b *batcher) endDocument() error {
	b.streaming, b.resourceBytes = false, 0
	return b.commitBuffered()
}

// dropDocument discards the buffered spans.
func (b *batcher) dropDocument() {
	b.buffered, b.bufferedBytes = slices.Delete(b.buffered, 0, len(b.buffered)), 0
}

func (b *batcher) commitBuffered() error {
	defer b.dropDocument()
	for _, span := range b.buffered {
		span.Resource, span.Scope = span.resource.getSnapshot(), span.scope.getSnapshot()
		headers := span.resource.size() + span.scope.size()
		if last := len(b.ready) - 1; last < 0 || b.ready[last].Resource != span.Resource {
			b.readyBytes += headers
		} else if b.ready[last].Scope != span.Scope {
			b.readyBytes += span.scope.size()
		}
		b.ready = append(b.ready, span.Span)
		b.readyBytes += span.size()
		// Each chunk decodes its headers again, so they must not be most of it.
		if b.readyBytes < max(chunkBytes, 2*headers) {
			continue
		}
		if err := b.flush(); err != nil {
			return err
		}
	}
	return nil
}

func (b *batcher) flush() error {
	spans, size := b.ready, b.readyBytes
	b.ready, b.readyBytes = nil, 0
	if len(spans) == 0 {
		return nil
	}
	return b.emit(chunk{size: size, decode: func() (traceformat.Batch, error) { return traceformat.Decode(spans) }})
}
