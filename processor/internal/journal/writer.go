package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"
)

const (
	retryInterval = time.Second
	// maxRetries is the number of consecutive failures that are treated as transient.
	maxRetries = 3
	// busyTimeout is the pause in requests that clears state.isBusy. A crash during the first write after it goes undetected.
	busyTimeout = time.Second
)

// A transaction is operations that are applied together, in order.
type transaction struct {
	ops []*storage.Operation
	// waiters are closed once the operations have been applied or abandoned.
	waiters []chan struct{}
	// setBytes is the size of the values from [writer.write].
	setBytes int64
}

// A writer counts the references to records, and writes and deletes in the
// background, in few transactions. It is safe for concurrent use.
type writer struct {
	client  storage.Client
	onError func(error)
	// lastNumber is the number of the newest record.
	lastNumber  atomic.Uint64
	queuedBytes atomic.Int64

	mu      sync.Mutex
	pending transaction
	// done goes into the next transaction's checkpoint.
	done []Part
	// state is written with the next transaction if stateChanged is set.
	state        state
	stateChanged bool
	// busyUntil is when state.isBusy is cleared.
	busyUntil time.Time

	wake, closing, closed chan struct{}
}

func newWriter(client storage.Client, onError func(error)) *writer {
	return &writer{client: client, onError: onError, wake: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{})}
}

// newRecord returns a record that is yet to be written, with one reference.
func (w *writer) newRecord(k kind) *Record {
	return (&Record{kind: k, number: w.lastNumber.Add(1)}).ref()
}

// update calls enqueue under the lock, and wakes the writer's goroutine.
func (w *writer) update(enqueue func()) {
	w.mu.Lock()
	enqueue()
	w.mu.Unlock()
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// write applies ops in one transaction. It closes written when that has succeeded or is abandoned.
func (w *writer) write(ops []*storage.Operation, written chan struct{}) {
	w.update(func() {
		w.pending.ops = append(w.pending.ops, ops...)
		w.pending.waiters = append(w.pending.waiters, written)
		for _, op := range ops {
			w.pending.setBytes += int64(len(op.Value))
			w.queuedBytes.Add(int64(len(op.Value)))
		}
	})
}

// Sync returns a channel that is closed once all writes and deletions that are queued now have succeeded or are abandoned.
func (w *writer) Sync() <-chan struct{} {
	synced := make(chan struct{})
	w.write(nil, synced)
	return synced
}

// QueuedBytes returns the size of the values that have yet to be written or abandoned.
func (w *writer) QueuedBytes() int { return int(w.queuedBytes.Load()) }

// finish marks parts as done, and releases their references.
func (w *writer) finish(parts []Part) {
	w.update(func() {
		for _, part := range parts {
			w.unrefLocked(part.record)
			if part.siblings == nil || part.siblings.Add(-1) == 0 {
				w.done = append(w.done, part)
			}
		}
	})
}

// Unref releases a reference to a record.
func (w *writer) Unref(r *Record) { w.update(func() { w.unrefLocked(r) }) }

func (w *writer) unrefLocked(r *Record) {
	if r.refs.Add(-1) == 0 {
		w.pending.ops = append(w.pending.ops, storage.DeleteOperation(r.Key()))
		for _, checkpoint := range r.checkpoints {
			w.unrefLocked(checkpoint)
		}
	}
}

// AdvanceWatermark raises to t the time since which the stored state logs are complete.
// It is for the eviction of an open trace whose last span arrived at t.
func (w *writer) AdvanceWatermark(t time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.After(w.state.since) {
		w.state.since = t
		w.stateChanged = true
	}
}

// RecordLoss stores that spans which were acknowledged up to now may be in no record.
func (w *writer) RecordLoss() { w.update(w.recordLossLocked) }

func (w *writer) recordLossLocked() {
	now := time.Now()
	w.state.since = now
	w.state.lastLoss = now.UnixNano()
	w.stateChanged = true
}

// LastLoss returns what [Contents.LastLoss] will be after a clean shutdown.
func (w *writer) LastLoss() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state.lastLoss
}

// markBusy must precede the write of a request that is acknowledged before it is stored.
func (w *writer) markBusy() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busyUntil = time.Now().Add(busyTimeout)
	w.stateChanged = w.stateChanged || !w.state.isBusy
	w.state.isBusy = true
}

// takePending moves all that is queued into a transaction. busyUntil is zero unless the state is still busy.
func (w *writer) takePending(into *transaction, isClosing bool) (busyUntil time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state.isBusy && (isClosing || !time.Now().Before(w.busyUntil)) {
		w.state.isBusy = false
		w.stateChanged = true
		w.busyUntil = time.Time{}
	}
	// A record that other traces keep stored needs a checkpoint for those that are done.
	parts := slices.DeleteFunc(w.done, func(p Part) bool { return p.record.refs.Load() == 0 })
	if len(parts) > 0 {
		checkpoint := w.newRecord(checkpointKind)
		done := make([]doneTrace, len(parts))
		for i, part := range parts {
			part.record.retainCheckpoint(checkpoint)
			done[i] = doneTrace{part.record.number, part.trace}
		}
		w.unrefLocked(checkpoint)
		into.ops = append(into.ops, storage.SetOperation(checkpoint.Key(), encodeCheckpoint(done)))
	}
	if w.stateChanged {
		into.ops = append(into.ops, storage.SetOperation(stateKey, encodeState(w.state)))
	}
	into.ops = append(into.ops, w.pending.ops...)
	into.waiters = append(into.waiters, w.pending.waiters...)
	into.setBytes += w.pending.setBytes
	w.pending = transaction{}
	w.done = nil
	w.stateChanged = false
	return w.busyUntil
}

func (w *writer) run() {
	defer close(w.closed)
	var retry, idle <-chan time.Time
	var t transaction
	failures := 0
	for closing := false; !closing; {
		wake := w.wake
		if retry != nil {
			wake = nil
		}
		select {
		case <-wake:
		case <-retry:
		case <-idle:
		case <-w.closing:
			closing = true
		}
		busyUntil := w.takePending(&t, closing)
		w.apply(&t, closing || failures >= maxRetries)
		idle = nil
		if len(t.ops) == 0 {
			retry = nil
			failures = 0
			if !busyUntil.IsZero() {
				idle = time.After(time.Until(busyUntil))
			}
		} else {
			retry = time.After(retryInterval)
			failures++
		}
	}
}

// apply leaves in t the operations to retry. On the last attempt it abandons the writes,
// because on a full disk only deletions free space, and spans must still be released.
func (w *writer) apply(t *transaction, isLastAttempt bool) {
	var err error
	if len(t.ops) > 0 {
		err = w.client.Batch(context.Background(), t.ops...)
	}
	if err != nil {
		w.onError(err)
		if !isLastAttempt && !errors.Is(err, storage.ErrStorageFull) {
			return
		}
		// Waking the writer would repeat the failure at once.
		w.mu.Lock()
		w.recordLossLocked()
		w.mu.Unlock()
		t.ops = w.applyDeletions(t.ops)
	} else {
		t.ops = nil
	}
	for _, written := range t.waiters {
		close(written)
	}
	t.waiters = nil
	w.queuedBytes.Add(-t.setBytes)
	t.setBytes = 0
}

func (w *writer) applyDeletions(ops []*storage.Operation) []*storage.Operation {
	ops = slices.DeleteFunc(ops, func(op *storage.Operation) bool { return op.Type != storage.Delete })
	// A smaller transaction needs less temporary disk space.
	for size := len(ops); len(ops) > 0 && size > 0; {
		size = min(size, len(ops))
		if w.client.Batch(context.Background(), ops[:size]...) == nil {
			ops = ops[size:]
		} else {
			size /= 8
		}
	}
	return ops
}

// Close finishes the work in the background, unless ctx ends first.
func (w *writer) Close(ctx context.Context) error {
	close(w.closing)
	select {
	case <-w.closed:
		return w.client.Close(ctx)
	case <-ctx.Done():
		return fmt.Errorf("storage is still busy, so some delivered spans will be sent again after a restart: %w", ctx.Err())
	}
}
