package sendqueue

import (
	"slices"
	"sync"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
)

// A span is one span of a batch, with the result of its last send.
type span struct {
	item     *Item
	scope    *resourcescope.Entry
	record   spancodec.Record
	decision encodedDecision
	// index is the span's in its item.
	index  int32
	result result
	// wasSentAlone is set if the last send had no other span.
	wasSentAlone bool
	// err is the error of the last send, unless the span was accepted.
	err error
}

// A batch is items of one state, with their spans in order. Batches are pooled, which saves much garbage collection.
type batch struct {
	state itemState
	items []*Item
	spans []*span
	// storage is what spans point to.
	storage []span
	// maxAcceptedSize is the most bytes that one send has delivered, or 0.
	maxAcceptedSize int
	// isSuspect is set for isolated items while nothing indicates throttling. A delay that is
	// requested for them is stored in delay, and ends their sends instead of pausing the queue.
	isSuspect bool
	delay     time.Duration
}

var batchPool = sync.Pool{New: func() any { return new(batch) }}

// listSpans sets b.spans. It decompresses the items, so the queue's lock must not be held.
func (b *batch) listSpans() {
	for _, item := range b.items {
		b.storage = slices.AppendSeq(b.storage, item.allSpans)
	}
	for i := range b.storage {
		b.spans = append(b.spans, &b.storage[i])
	}
}

func (b *batch) recycle() {
	clear(b.storage)
	clear(b.spans)
	*b = batch{storage: b.storage[:0], spans: b.spans[:0]}
	batchPool.Put(b)
}

// newBatchFilter returns a function that adds an item to a batch if it fits, as the first always does.
// request must be empty.
// maxSize leaves out resources and scopes, or a large one would fill each batch.
func newBatchFilter(request *requestSize, maxSize, maxDecodedBytes int) func(*Item) bool {
	size, decodedBytes := 0, 0
	return func(item *Item) bool {
		isFirst := size == 0
		size += item.spans.WireSize
		decodedBytes += item.decodedBytes()
		return (isFirst || (size <= maxSize && decodedBytes <= maxDecodedBytes)) &&
			request.tryAdd(item.spans.Scopes, item.spans.WireSize+item.annotationBytes)
	}
}

// newTestFilter is newBatchFilter for an isolation test. Its spans are decoded one at a
// time, so only their decompression counts toward maxBytes.
func newTestFilter(maxBytes int) func(*Item) bool {
	spanCount, bytes := 0, 0
	return func(item *Item) bool {
		isFirst := spanCount == 0
		spanCount += item.spans.Count
		bytes += max(item.spans.WireSize-item.spans.Bytes(), 0)
		return isFirst || (spanCount <= maxProbes && bytes <= maxBytes)
	}
}
