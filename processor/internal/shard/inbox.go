package shard

import (
	"sync"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// An inbox is a shard's input queue. The memory budget bounds its batches with spans. It is safe for concurrent use.
type inbox struct {
	wake chan struct{}
	// textsAdded has the shard read the inbox before its tick. A batch's texts
	// may be substrings, which retain uncounted memory until the shard has copied them.
	textsAdded chan struct{}

	mu       sync.Mutex
	batches  []buffer.TraceBatch
	messages []message
	// polling is set while the shard reads the inbox at each tick. Waking it for
	// each request would cost more than a small request does.
	polling bool
	// lastDroppedGap is the arrival time of the last batch that was dropped because of maxGapBacklog, or 0.
	lastDroppedGap time.Duration
}

const (
	// maxUnreadBatches is the number of batches above which the shard is woken before its tick.
	maxUnreadBatches = 1024
	// maxGapBacklog is the number of batches above which those that only mark a gap are dropped. They reserve
	// no memory, and under overload they can arrive faster than the shard reads them.
	maxGapBacklog = 4 * maxUnreadBatches
)

func (in *inbox) wakeShard() { notify(in.wake) }

func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// addBatches copies the batches whose index isSelected accepts.
func (in *inbox) addBatches(batches []buffer.TraceBatch, isSelected func(index int) bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	hasTexts := false
	for i := range batches {
		switch {
		case !isSelected(i):
		case len(in.batches) >= maxGapBacklog && batches[i].Flags == tracestate.HasGaps:
			in.lastDroppedGap = max(in.lastDroppedGap, batches[i].ArrivalTime)
		default:
			in.batches = append(in.batches, batches[i])
			hasTexts = hasTexts || len(batches[i].Held.Texts) > 0
		}
	}
	if !in.polling || len(in.batches) > maxUnreadBatches {
		in.polling = true
		in.wakeShard()
	} else if hasTexts {
		notify(in.textsAdded)
	}
}

func (in *inbox) countBatches() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.batches)
}

// post adds a message, which is handled after the batches that have been added so far.
func (in *inbox) post(m message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.messages = append(in.messages, m)
	in.wakeShard()
}

// takeAll empties the inbox, which then reuses the memory of spare. spare must be zeroed.
func (in *inbox) takeAll(spare []buffer.TraceBatch) (batches []buffer.TraceBatch, messages []message, lastDroppedGap time.Duration) {
	if cap(spare) > 4*maxUnreadBatches {
		spare = nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	batches, messages = in.batches, in.messages
	in.batches, in.messages = spare[:0], nil
	lastDroppedGap = in.lastDroppedGap
	in.lastDroppedGap = 0
	return batches, messages, lastDroppedGap
}

// tryStopPolling makes the next batch wake the shard. It returns false if there are unread batches.
func (in *inbox) tryStopPolling() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.polling = len(in.batches) > 0
	if !in.polling {
		in.batches = nil
	}
	return !in.polling
}
