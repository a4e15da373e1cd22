// Package logqueue holds the log records that the processor emits until its logs pipelines accept them.
//
// Each tenant has a partition per pipeline, with a goroutine while it has records, so one that fails or blocks
// delays no other. Adding records never waits. Over the memory limit, the largest partition drops its oldest.
// A request that is rejected, or whose retries are exhausted, is bisected, so that an invalid record loses only itself.
package logqueue

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/config/configretry"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
)

const (
	// pdataFactor is about the memory of a request that is being sent, divided by its size in protobuf.
	pdataFactor = 5
	// stallTimeout is how long a partition can go without an accepted request and still count as congested.
	stallTimeout = 2 * time.Second
	// failureTimeout is how long a partition can go without an accepted request before its records are reported as stalled.
	failureTimeout = time.Minute
	// congestionTimeout is how long a partition counts as congested without interruption. Waiting doesn't help one that stays behind.
	congestionTimeout = 30 * time.Second
	// burstTimeout is how long a pipeline that keeps up may take to catch up with a burst.
	burstTimeout = 50 * time.Millisecond
)

// Settings are those of a queue.
type Settings struct {
	Pipelines []*Pipeline
	Retry     configretry.BackOffConfig
	Budget    *memorylimit.Budget
	Telemetry *telemetry.Telemetry
	// IsDurable is set if the next start finds the records that a shutdown leaves undelivered.
	IsDurable bool
	// ExpectsLogs is set if the configuration asks for records, so that a backend without logs is a failure.
	ExpectsLogs bool
}

type partitionKey struct {
	pipeline *Pipeline
	tenant   string
}

// A partition has the requests of one tenant for one pipeline.
type partition struct {
	partitionKey
	waiting      []*request
	waitingBytes int
	// hasFullRequest is signaled when the waiting records fill a request, which ends the linger.
	hasFullRequest chan struct{}
	// sending is nil between two sends.
	sending *request
	// progressTime is when it was created, or a request was last accepted.
	progressTime time.Time
	// backlogSince is when waitingBytes was last at most the congestion threshold.
	backlogSince time.Time
}

// Queue is safe for concurrent use.
type Queue struct {
	settings Settings
	// draining ends with the first call of Drain, and running with that of Stop.
	draining, running          context.Context
	startDraining, stopRunning context.CancelFunc
	// sendSlots has a semaphore for each pipeline, which bounds the memory of large requests that are being sent.
	sendSlots map[*Pipeline]chan struct{}

	mu                         sync.Mutex
	partitions                 map[partitionKey]*partition
	waitingBytes, sendingBytes int
	senderCount                int
	// idle is closed when senderCount falls to zero.
	idle chan struct{}
}

// New returns an empty queue.
func New(settings Settings) *Queue {
	q := &Queue{settings: settings, partitions: map[partitionKey]*partition{}, idle: make(chan struct{})}
	close(q.idle)
	q.sendSlots = map[*Pipeline]chan struct{}{}
	for _, pipeline := range settings.Pipelines {
		q.sendSlots[pipeline] = make(chan struct{}, max(settings.Budget.SendingRecords/(q.MaxRequestBytes()*pdataFactor), 1))
	}
	q.draining, q.startDraining = context.WithCancel(context.Background())
	q.running, q.stopRunning = context.WithCancel(context.Background())
	return q
}

// MaxRequestBytes is the size up to which batches are merged. A larger batch is sent alone.
func (q *Queue) MaxRequestBytes() int { return q.settings.Budget.Batch / 4 }

// Enqueue takes ownership of batch, and of its reference to the journal.
func (q *Queue) Enqueue(batch *Batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer batch.Stored.Unref()
	for _, pipeline := range q.settings.Pipelines {
		batch.Stored.Ref()
		if q.running.Err() != nil {
			q.abandon(batch)
			continue
		}
		p := q.getOrCreatePartition(partitionKey{pipeline, batch.Tenant})
		bytes := batch.getBytes()
		if last := len(p.waiting) - 1; last < 0 || p.waiting[last].wasSent || p.waiting[last].bytes+bytes > q.MaxRequestBytes() {
			p.waiting = append(p.waiting, new(request))
		}
		p.waiting[len(p.waiting)-1].add(batch)
		q.addWaitingBytes(p, bytes)
		if p.waitingBytes >= q.MaxRequestBytes() {
			select {
			case p.hasFullRequest <- struct{}{}:
			default:
			}
		}
	}
	q.trimLocked()
}

// getOrCreatePartition requires q.mu.
func (q *Queue) getOrCreatePartition(key partitionKey) *partition {
	p := q.partitions[key]
	if p == nil {
		p = &partition{partitionKey: key, progressTime: time.Now(), hasFullRequest: make(chan struct{}, 1)}
		q.partitions[key] = p
		if q.senderCount == 0 {
			q.idle = make(chan struct{})
		}
		q.senderCount++
		go sender{queue: q, partition: p}.run()
	}
	return p
}

func (q *Queue) removeSender() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.senderCount--
	if q.senderCount == 0 {
		close(q.idle)
	}
}

// addWaitingBytes requires q.mu.
func (q *Queue) addWaitingBytes(p *partition, bytes int) {
	if p.waitingBytes <= q.getCongestionThreshold() {
		p.backlogSince = time.Now()
	}
	p.waitingBytes += bytes
	q.waitingBytes += bytes
}

// popRequest requires q.mu.
func (q *Queue) popRequest(p *partition) *request {
	r := p.waiting[0]
	p.waiting[0] = nil
	p.waiting = p.waiting[1:]
	q.addWaitingBytes(p, -r.bytes)
	return r
}

func (q *Queue) getCongestionThreshold() int { return q.settings.Budget.RecordReserve / 4 }

// IsCongested reports whether the caller should postpone records, because a pipeline that accepts them is behind.
// It is false for one that fails, blocks or has been behind for congestionTimeout. q may be nil.
func (q *Queue) IsCongested() bool { return q.isCongestedWithin(congestionTimeout) }

// HasBurst is [Queue.IsCongested] for a caller that can't wait for a slow pipeline.
func (q *Queue) HasBurst() bool { return q.isCongestedWithin(burstTimeout) }

func (q *Queue) isCongestedWithin(timeout time.Duration) bool {
	if q == nil {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	threshold := q.getCongestionThreshold()
	if q.waitingBytes <= threshold {
		return false
	}
	for _, p := range q.partitions {
		if p.waitingBytes > threshold && time.Since(p.progressTime) < stallTimeout && time.Since(p.backlogSince) < timeout {
			return true
		}
	}
	return false
}

// CountStalledRecords returns the number of records in the partitions that have had no request accepted for failureTimeout. q may be nil.
func (q *Queue) CountStalledRecords() (recordCount int) {
	if q == nil {
		return 0
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, p := range q.partitions {
		if time.Since(p.progressTime) < failureTimeout {
			continue
		}
		if p.sending != nil {
			recordCount += p.sending.recordCount
		}
		for _, r := range p.waiting {
			recordCount += r.recordCount
		}
	}
	return recordCount
}

// Trim drops records whose memory is needed for spans. q may be nil.
func (q *Queue) Trim() {
	if q == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waitingBytes > q.settings.Budget.RecordReserve {
		q.trimLocked()
	}
}

// trimLocked reports the queue's memory to the budget, and drops requests until it is within the limit.
// Requests that are being sent don't count against the reserve, since a blocked consumer keeps them.
func (q *Queue) trimLocked() {
	budget := q.settings.Budget
	for {
		availableBytes := budget.SetRecordBytes(q.waitingBytes + q.sendingBytes)
		if q.waitingBytes <= max(availableBytes-q.sendingBytes, budget.RecordReserve) {
			return
		}
		var largest *partition
		for _, p := range q.partitions {
			if largest == nil || p.waitingBytes > largest.waitingBytes {
				largest = p
			}
		}
		q.drop(q.popRequest(largest), telemetry.DroppedMemory, nil)
	}
}

// getNextRequestBytes returns the size of the request that p sends next, or 0 if it has none.
func (q *Queue) getNextRequestBytes(p *partition) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(p.waiting) == 0 {
		return 0
	}
	return p.waiting[0].bytes
}

// startSend returns the next request of p. If there is none, it removes p and returns nil.
func (q *Queue) startSend(p *partition) *request {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(p.waiting) == 0 {
		delete(q.partitions, p.partitionKey)
		return nil
	}
	p.sending = q.popRequest(p)
	p.sending.wasSent = true
	q.sendingBytes += p.sending.bytes * pdataFactor
	q.trimLocked()
	return p.sending
}

// A sendResult says what becomes of a request after it was sent.
type sendResult struct {
	err   error
	class errorClass
	// retry puts the request last, so that it blocks no other.
	retry bool
	// halves, if any, replace the request and go first.
	halves []*request
}

// finishSend disposes of the request that p is sending.
func (q *Queue) finishSend(p *partition, result sendResult) {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := p.sending
	if r == nil {
		// Stop has abandoned it.
		return
	}
	p.sending = nil
	q.sendingBytes -= r.bytes * pdataFactor
	switch {
	case result.class == noError:
		q.settings.Telemetry.SentRecords.Add(r.recordCount)
		r.unref()
		p.progressTime = time.Now()
		p.pipeline.hasAccepted.Store(true)
	case result.retry:
		p.waiting = append(p.waiting, r)
		q.addWaitingBytes(p, r.bytes)
	case len(result.halves) > 0:
		p.waiting = slices.Insert(p.waiting, 0, result.halves...)
		for _, half := range result.halves {
			half.ref()
			q.addWaitingBytes(p, half.bytes)
		}
		r.unref()
	case result.class == unsupportedSignal:
		q.drop(r, telemetry.DroppedUnsupported, result.err)
	default:
		q.drop(r, telemetry.DroppedRejected, result.err)
	}
	q.trimLocked()
}

func (q *Queue) drop(r *request, reason telemetry.DropReason, err error) {
	q.settings.Telemetry.RecordDroppedRecords(reason, r.recordCount, err)
	r.unref()
}

// Drain retries all requests at once, and returns when all are done, their pipelines have stopped, or ctx ends.
// It does not wait for a partition that fails again with a permanent error, or with IsDurable with any error.
func (q *Queue) Drain(ctx context.Context) {
	q.startDraining()
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	select {
	case <-idle:
	case <-ctx.Done():
	}
}

// Stop abandons all records, also those that are added later. It doesn't wait for a consumer that ignores its context. q may be nil.
func (q *Queue) Stop() {
	if q == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stopRunning()
	for _, p := range q.partitions {
		if p.sending != nil {
			q.abandon(p.sending.batches...)
			p.sending = nil
		}
		for len(p.waiting) > 0 {
			q.abandon(q.popRequest(p).batches...)
		}
	}
	q.sendingBytes = 0
	q.trimLocked()
}

// abandon leaves batches in storage for the next start. Without storage they are lost.
func (q *Queue) abandon(batches ...*Batch) {
	for _, batch := range batches {
		if batch.Stored == nil {
			q.settings.Telemetry.RecordDroppedRecords(telemetry.DroppedShutdown, batch.RecordCount, nil)
		} else {
			q.settings.Telemetry.Log.Warn("Log records that were not delivered before shutdown stay in storage")
		}
	}
}
