package memorylimit

import (
	"context"
	"errors"
	"sync"
)

var (
	// ErrFull refuses a request of a tenant whose send queue is stalled.
	ErrFull = errors.New("gen_ai_validator has reached memory_limit_mib, and the next consumer is not accepting spans")
	// ErrFullOfOtherSpans is for a tenant whose queue is not stalled, if blocked spans of others fill the memory.
	ErrFullOfOtherSpans = errors.New("gen_ai_validator has reached memory_limit_mib with spans that the next consumer is not accepting")
	// errWait is for a request that waits while memory is being freed.
	errWait = errors.New("memory is being freed")
)

// Budget is safe for concurrent use. Its lock is taken once per request, batch
// or round of a shard, never per span.
type Budget struct {
	Limits
	isMultiTenant bool
	indexBytes    func() int

	mu sync.Mutex
	// quotas are ordered by their evictable bytes.
	quotas       SizeHeap[*TenantQuota]
	totals       totals
	stateBytes   int
	waitingBytes int
	// recordBytes is in no snapshot, so that log records affect no decision about spans or trace state.
	recordBytes int
	// changed is closed at the next change. It is nil while no request waits.
	changed chan struct{}
	shards  []*Shard
}

// NewBudget returns a budget. isMultiTenant is set if there can be several tenants.
func NewBudget(limits Limits, isMultiTenant bool, indexBytes func() int) *Budget {
	return &Budget{Limits: limits, isMultiTenant: isMultiTenant, indexBytes: indexBytes}
}

// Used returns the memory in use, without the fixed amount that is set aside for each shard.
func (b *Budget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.snapshot()
	return now.usedBytes() - now.shardBytes + b.recordBytes
}

// SetRecordBytes sets the memory of the emitted log records, and returns what all else leaves for them. That may be negative.
func (b *Budget) SetRecordBytes(bytes int) (available int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recordBytes = bytes
	return b.admissionLimit - b.snapshot().usedBytes() - b.waitingBytes
}

// Stalled returns the number of tenants from which the next consumer takes nothing.
func (b *Budget) Stalled() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.totals.stalledCount
}

// HasCapacity reports whether any tenant's request would be admitted.
func (b *Budget) HasCapacity() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.snapshot().requiredBytes() <= b.stalledTenantLimit
}

// snapshot needs the lock.
func (b *Budget) snapshot() *snapshot {
	return &snapshot{Limits: &b.Limits, totals: b.totals, stateBytes: b.stateBytes, indexBytes: b.indexBytes(), shardBytes: max(len(b.shards)-uncountedShards, 0) * shardBytes, waitingBytes: b.waitingBytes}
}

// notifyChanged wakes the requests and shards that wait for a change in usage. It needs the lock.
func (b *Budget) notifyChanged() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
	b.wakeShards()
}

// wakeShards needs the lock.
func (b *Budget) wakeShards() {
	pressure := b.snapshot().isUnderPressure()
	for _, shard := range b.shards {
		if pressure || shard.paused {
			shard.paused = false
			select {
			case shard.wake <- struct{}{}:
			default:
			}
		}
	}
}

// waitForChange releases the lock until the usage changes. Meanwhile the shards free memory for size bytes.
func (b *Budget) waitForChange(ctx context.Context, size int) {
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	changed := b.changed
	b.waitingBytes += size
	b.wakeShards()
	b.mu.Unlock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
	b.mu.Lock()
	b.waitingBytes -= size
}
