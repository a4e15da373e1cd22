// Package buffer holds one shard's spans by tenant and trace, and accounts for their
// memory. The caller sets each trace's phase and deadline.
package buffer

import (
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/collection"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/segment"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// Buffer is not safe for concurrent use. The zero value is empty.
type Buffer struct {
	traces     collection.Map[evaluate.TraceKey, *Trace]
	queues     map[*memorylimit.TenantQuota]*Queue
	schedule   collection.Heap[*Queue, time.Duration]
	candidates compressionCandidates
	compressor segment.Compressor
	// dirtyQueues have memory changes that [Buffer.ReportMemory] has yet to report.
	dirtyQueues []*Queue
}

// Find returns the buffered trace with key, or nil.
func (b *Buffer) Find(key evaluate.TraceKey) *Trace {
	t, _ := b.traces.Get(key)
	return t
}

// Queue returns a tenant's queue, or nil if the buffer has none of its spans.
func (b *Buffer) Queue(tenant *memorylimit.TenantQuota) *Queue { return b.queues[tenant] }

// ListDueQueues returns the queues that may have a trace whose deadline is at most cutoff, and a lower
// bound on the deadlines in all others. Its time does not depend on the number of those others.
func (b *Buffer) ListDueQueues(cutoff time.Duration) (due []*Queue, next time.Duration) {
	return b.schedule.ListUpTo(cutoff, clock.Never)
}

// IsEmpty reports whether no trace is buffered.
func (b *Buffer) IsEmpty() bool { return len(b.queues) == 0 }

// CreateTrace adds a trace without spans or a deadline. The caller passes batch to [Buffer.AddBatch] next.
func (b *Buffer) CreateTrace(state *tracestate.State, batch *TraceBatch) *Trace {
	if b.queues == nil {
		b.queues = map[*memorylimit.TenantQuota]*Queue{}
	}
	q := b.queues[batch.Tenant.Memory]
	if q == nil {
		q = &Queue{Tenant: batch.Tenant, schedule: &b.schedule}
		b.queues[batch.Tenant.Memory] = q
	}
	t := &Trace{State: *state, FirstArrival: batch.ArrivalTime, CheckDeadline: clock.Never, deadline: clock.Never}
	q.enqueue(t)
	b.traces.Set(t.Key, t)
	b.addTraceBytes(t, t.incompressibleBytes(), 0)
	return t
}

// AddBatch adds batch to t, and converts its memory reservation to held memory.
func (b *Buffer) AddBatch(t *Trace, batch *TraceBatch) {
	bytesBefore := t.incompressibleBytes()
	batch.MergeInto(&t.State)
	listBytes := t.Held.Append(&batch.Held)
	if batch.Request != (journal.Part{}) {
		t.Requests = append(t.Requests, batch.Request)
	}
	t.LastArrival = max(t.LastArrival, batch.ArrivalTime)
	b.addTraceBytes(t, t.incompressibleBytes()-bytesBefore+listBytes, listBytes)
	b.recordChange(t.queue, memorylimit.Change{Incoming: -batch.ReservedBytes})
}

// UpdateState calls update, which may change the size of t.State.
func (b *Buffer) UpdateState(t *Trace, update func()) {
	bytesBefore := t.incompressibleBytes()
	update()
	b.addTraceBytes(t, t.incompressibleBytes()-bytesBefore, 0)
}

// Compress compresses about inputBytes of traces, and reports whether there were any.
// The newest hotBytes are compressed last. A trace larger than maxTraceSize is skipped,
// since it has to fit in memory uncompressed when it is sent.
func (b *Buffer) Compress(inputBytes, hotBytes, maxTraceSize int) bool {
	t := b.candidates.selectNext(hotBytes)
	found := t != nil
	for t != nil && inputBytes > 0 {
		savedBytes := 0
		if t.Held.WireSize <= maxTraceSize {
			savedBytes = b.compressor.Compress(&t.Held.List, b.candidates.allLists)
		}
		inputBytes -= t.uncompressedBytes
		b.addTraceBytes(t, -savedBytes, -t.uncompressedBytes)
		t = b.candidates.selectNext(hotBytes)
	}
	return found
}

// Remove removes t. It returns the decrease in held memory: t's own, and that of
// the scopes that no other held span refers to.
func (b *Buffer) Remove(t *Trace) (freedBytes int) {
	q := t.queue
	scopeChange := q.Tenant.Scopes.Release(t.Held.Scopes)
	freedBytes = t.bytes - scopeChange.Held
	b.recordChange(q, scopeChange)
	b.addTraceBytes(t, -t.bytes, -t.uncompressedBytes)
	b.traces.Delete(t.Key)
	q.remove(t)
	if q.traces.Len() == 0 {
		delete(b.queues, q.Tenant.Memory)
	}
	return freedBytes
}

// ReportMemory applies the memory changes since its last call to the tenants' quotas.
func (b *Buffer) ReportMemory() {
	for _, q := range b.dirtyQueues {
		q.Tenant.Memory.Add(q.unreported)
		q.unreported = memorylimit.Change{}
	}
	clear(b.dirtyQueues)
	b.dirtyQueues = b.dirtyQueues[:0]
}

func (b *Buffer) addTraceBytes(t *Trace, bytes, uncompressedBytes int) {
	t.bytes += bytes
	b.candidates.addBytes(t, uncompressedBytes)
	b.recordChange(t.queue, memorylimit.Change{Held: bytes, Uncompressed: uncompressedBytes})
}

func (b *Buffer) recordChange(q *Queue, change memorylimit.Change) {
	if q.unreported == (memorylimit.Change{}) {
		b.dirtyQueues = append(b.dirtyQueues, q)
	}
	q.unreported.Add(change)
}
