package logqueue

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
)

const (
	// linger is how long the first batch of a partition waits for those of other shards.
	linger = 10 * time.Millisecond
	// smallRequestCount is the number of small requests that take as much memory as all send slots. It is the default limit on tenants.
	smallRequestCount = 1000
)

// A sender is the goroutine of one partition. It changes the partition only through the queue's methods.
type sender struct {
	queue     *Queue
	partition *partition
}

// run sends the partition's requests until it has none, or its pipeline or the queue stops.
func (s sender) run() {
	q, p := s.queue, s.partition
	defer q.removeSender()
	ctx, cancel := context.WithCancel(tenant.Identity(p.tenant).Context(p.pipeline.stopped))
	defer cancel()
	defer context.AfterFunc(q.running, cancel)()
	if !s.waitForStart(ctx) {
		return
	}
	select {
	case <-time.After(linger):
	case <-p.hasFullRequest:
	case <-q.draining.Done():
	}

	config := &q.settings.Retry
	intervals := backoff.ExponentialBackOff{
		InitialInterval: config.InitialInterval, RandomizationFactor: config.RandomizationFactor, Multiplier: config.Multiplier, MaxInterval: config.MaxInterval,
	}
	policy := retryPolicy{config: config}
	for ctx.Err() == nil {
		// The start of a shutdown ends only the backoff that it interrupts.
		var interrupt <-chan struct{}
		if q.draining.Err() == nil {
			interrupt = q.draining.Done()
		}
		releaseSlot := s.acquireSendSlot(ctx)
		r := q.startSend(p)
		if r == nil {
			releaseSlot()
			return
		}
		err := r.send(ctx, p.pipeline)
		result := sendResult{err: err, class: classifyError(err, q.settings.ExpectsLogs || p.pipeline.hasAccepted.Load())}
		if err != nil && ctx.Err() != nil {
			result.retry = true
		} else {
			result.retry, result.halves = policy.decideRetry(r, result.class)
		}
		q.finishSend(p, result)
		releaseSlot()
		if !result.retry {
			intervals.Reset()
			continue
		}
		q.settings.Telemetry.LogRecordRetry(err)
		if q.draining.Err() != nil && (q.settings.IsDurable || !sendqueue.IsRetryable(err)) {
			// The receivers refuse spans until a reload or a restart is over, and no credential or URL is corrected during one.
			return
		}
		sleep(ctx, max(intervals.NextBackOff(), sendqueue.GetRequestedDelay(err)), interrupt)
	}
}

// acquireSendSlot waits until the next request may be decoded, or ctx ends.
// A small request takes no slot, so that it never waits for other tenants' blocked requests.
func (s sender) acquireSendSlot(ctx context.Context) (release func()) {
	q := s.queue
	if q.getNextRequestBytes(s.partition)*pdataFactor <= q.settings.Budget.SendingRecords/smallRequestCount {
		return func() {}
	}
	slots := q.sendSlots[s.partition.pipeline]
	select {
	case slots <- struct{}{}:
		return func() { <-slots }
	case <-ctx.Done():
		return func() {}
	}
}

// waitForStart returns false if the pipeline has not started by the shutdown, as after another component has failed to start.
func (s sender) waitForStart(ctx context.Context) bool {
	pipeline := s.partition.pipeline
	select {
	case <-pipeline.started.Done():
	case <-s.queue.draining.Done():
	case <-ctx.Done():
	}
	return pipeline.started.Err() != nil
}

// sleep returns after duration, or earlier when ctx ends or interrupt is closed.
func sleep(ctx context.Context, duration time.Duration, interrupt <-chan struct{}) {
	select {
	case <-time.After(duration):
	case <-interrupt:
	case <-ctx.Done():
	}
}
