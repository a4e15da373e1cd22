package shard

import (
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/collection"
)

// A timerHeap has traces by their expiry times. The zero value is empty.
type timerHeap struct {
	collection.Heap[evaluate.TraceKey, time.Duration]
}

// timerBytes is the memory of one entry of a [timerHeap].
var timerBytes = new(timerHeap).EntryBytes()

// getNextExpiry returns [clock.Never] if h is empty.
func (h *timerHeap) getNextExpiry() time.Duration {
	if h.Len() == 0 {
		return clock.Never
	}
	_, expires := h.Min()
	return expires
}
