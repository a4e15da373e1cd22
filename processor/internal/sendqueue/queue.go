package sendqueue

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
)

const (
	// maxSenders hides the round trip of a synchronous exporter. Retries leave one sender to fresh items.
	maxSenders = 4

	// A queue is stalled once nothing has been accepted for errorStallTimeout while
	// sends fail, or for responseStallTimeout while they get no response.
	errorStallTimeout    = 2 * time.Second
	responseStallTimeout = 5 * time.Second

	// memoryPollInterval is how often a queue checks again for memory to decode a batch in.
	memoryPollInterval = 20 * time.Millisecond
	// decodedPerBatchByte bounds a batch's pdata, which is largest for small spans.
	decodedPerBatchByte = 8
	// jobOverhead is about what a job takes besides its spans, most of it for its goroutine's stack.
	jobOverhead = 10 << 10
)

// Outcome counts spans that have left a queue.
type Outcome struct {
	Destination    memorylimit.Destination
	Accepted, Lost int
	// Scopes are those of all of them.
	Scopes []resourcescope.Use
}

// Queue sends the spans of one tenant to one destination, so that a failing one
// delays no other. It is safe for concurrent use.
type Queue struct {
	pool *Pool
	// withTenant is called for each job, since client metadata is large for a queue that only waits.
	withTenant func(context.Context) context.Context
	key        queueKey
	quota      *memorylimit.TenantQuota
	throttle   *throttle
	onDone     func(Outcome)

	mu     sync.Mutex
	policy retryPolicy
	// freshSince is when the oldest fresh item was enqueued.
	freshSince time.Duration
	// jobs are those in progress.
	jobs []*job
	// progressAt is when spans last left, or the queue last had nothing in progress or retrying.
	progressAt time.Duration
	// isRetrying is what the pool was last told.
	isRetrying  bool
	requestSize requestSize
	timer       *time.Timer
}

// NewQueue returns a queue. withTenant adds the tenant's metadata to a context.
// onDone is called for the spans that have left, but not for those abandoned by [Pool.Stop].
func (p *Pool) NewQueue(tenant correlate.Tenant, destination memorylimit.Destination, quota *memorylimit.TenantQuota, withTenant func(context.Context) context.Context, onDone func(Outcome)) *Queue {
	return &Queue{
		pool: p, withTenant: withTenant, key: queueKey{tenant, destination}, quota: quota, onDone: onDone,
		throttle: newThrottle(p.Clock, p.Limits.Batch), policy: newRetryPolicy(&p.Retry, p.Limits.MaxIsolatedBytes),
	}
}

// Enqueue adds items.
func (q *Queue) Enqueue(items []*Item) {
	q.update(func(now time.Duration) {
		if q.policy.fresh.front() == nil {
			q.freshSince = now
		}
		for _, item := range items {
			q.policy.fresh.push(item)
		}
	})
}

// RetryNow ends the current backoff and the current pause.
func (q *Queue) RetryNow() {
	q.throttle.cancelPause()
	q.update(func(time.Duration) { q.policy.retryAll() })
}

// ProbeHalfOpen is for a request that the memory limit refuses. If the memory is full of
// spans that always fail, only new spans can show that the next consumer works.
//
// If a probe is due, it first sends some queued spans, since an outage may just have
// ended. Only if those fail does it call forward, which sends the request and reports success.
func (q *Queue) ProbeHalfOpen(ctx context.Context, forward func() bool) (hasRecovered bool) {
	var j *job
	q.update(func(now time.Duration) {
		list := q.policy.halfOpenList(now)
		if list == nil || q.throttle.isPaused(false) {
			return
		}
		if reservedBytes := q.reserve(list.front()); reservedBytes > 0 {
			q.policy.startHalfOpenProbe(now)
			j = q.newJob()
			j.test.state = list.front().state()
			j.test.items = list.popWhile(newBatchFilter(&q.requestSize, q.pool.Limits.Batch, reservedBytes))
			// The request must not wait for a requested delay.
			j.test.isSuspect = true
			q.addJob(j, reservedBytes)
		}
	})
	if j == nil {
		return false
	}
	allFailed, latency := j.runTest(ctx, minProbes)
	// A slow failure, such as a timeout, doesn't show that the next consumer is still failing.
	if allFailed && latency < q.pool.Retry.InitialInterval && forward() {
		q.recordAcceptance(acceptance{})
		q.recordFailedTest(j.test, 0)
	}
	hasRecovered = j.test.maxAcceptedSize > 0
	q.finishJob(j)
	return hasRecovered
}

// update makes a change under the lock, and then starts jobs, reports the backlog and sets the timer.
func (q *Queue) update(change func(now time.Duration)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.pool.Clock.Now()
	if q.stallTime() == clock.Never {
		q.progressAt = now
	}
	change(now)
	if q.pool.ctx.Err() != nil {
		return
	}
	q.policy.advance(now)
	next := q.startJobs(now)
	next = min(next, q.policy.advance(now))
	stallTime := q.stallTime()
	if stallTime > now {
		next = min(next, stallTime)
	}
	q.reportBacklog(stallTime <= now)
	if q.timer != nil {
		q.timer.Stop()
	}
	if next != clock.Never {
		q.timer = time.AfterFunc(next-now, func() { q.update(func(time.Duration) {}) })
	}
}

// stallTime returns when the queue is stalled unless it makes progress. It needs the lock, as do the methods up to addJob.
func (q *Queue) stallTime() time.Duration {
	switch {
	case q.policy.retrying.front() != nil || slices.ContainsFunc(q.jobs, func(j *job) bool { return j.main.state == stateRetrying }):
		return q.progressAt + errorStallTimeout
	case len(q.jobs) > 0:
		return q.progressAt + responseStallTimeout
	}
	return clock.Never
}

func (q *Queue) reportBacklog(isStalled bool) {
	p := &q.policy
	backlog := memorylimit.Backlog{Bytes: p.fresh.bytes + p.retrying.bytes + p.isolated.bytes, IsolatedBytes: p.isolated.bytes, Stalled: isStalled}
	isRetrying := p.retrying.front() != nil || p.isolated.front() != nil || q.throttle.isPaused(false)
	for _, j := range q.jobs {
		backlog.Bytes += j.itemBytes
		isRetrying = isRetrying || j.main.state != stateFresh || len(j.test.items) > 0
	}
	q.quota.SetBacklog(q.key.destination, backlog)
	if isRetrying != q.isRetrying {
		q.isRetrying = isRetrying
		q.pool.setRetrying(isRetrying)
	}
}

// startJobs returns when to call it again, if nothing changes before.
func (q *Queue) startJobs(now time.Duration) time.Duration {
	for len(q.jobs) < maxSenders {
		list := q.policy.nextRetryList()
		if q.countRetryJobs() >= maxSenders-1 {
			list = nil
		}
		if list == nil {
			if q.policy.fresh.front() == nil {
				break
			}
			lingerEnd := q.freshSince + q.pool.Linger
			if now < lingerEnd && q.policy.fresh.wireSize < q.pool.Limits.Batch {
				return lingerEnd
			}
		}
		if !q.startJob(list, now) {
			return now + memoryPollInterval
		}
	}
	return clock.Never
}

func (q *Queue) countRetryJobs() (count int) {
	for _, j := range q.jobs {
		if j.main.state != stateFresh {
			count++
		}
	}
	return count
}

// startJob sends a batch of list, or of fresh items if list is nil. It reports whether there was memory for that.
func (q *Queue) startJob(list *retryList, now time.Duration) bool {
	p := &q.policy
	first := p.fresh.front()
	if list != nil {
		first = list.front()
	}
	state := first.state()
	hasTest := state != stateIsolated && p.isTestDue(now)
	if hasTest && p.isolated.front().decodedBytes() > first.decodedBytes() {
		first = p.isolated.front()
	}
	reservedBytes := q.reserve(first)
	if reservedBytes == 0 {
		return false
	}
	j := q.newJob()
	j.main.state = state
	j.main.isSuspect = state == stateIsolated && !p.isThrottlingLikely(now)
	if hasTest {
		p.startTest(now)
		// Without probes, one bad span in a fresh batch would leave the test without a result.
		j.probeLimit = minProbes
		j.test.state = stateIsolated
		j.test.isSuspect = !p.isThrottlingLikely(now)
		j.test.items = p.isolated.popWhile(newTestFilter(reservedBytes))
	}
	fits := newBatchFilter(&q.requestSize, q.throttle.batchLimit(), reservedBytes)
	if list == nil {
		j.main.items = p.fresh.popWhile(fits)
	} else {
		j.main.items = list.popBatch(fits)
		j.probeLimit = list.probeLimit()
	}
	q.addJob(j, reservedBytes)
	q.pool.startSender(j.run)
	return true
}

// reserve reserves memory for a job whose batch begins with first. It returns the bytes, or 0 if there are too few.
func (q *Queue) reserve(first *Item) int {
	return q.quota.ReserveSending(q.key.destination, jobOverhead+first.decodedBytes(), decodedPerBatchByte*q.pool.Limits.Batch)
}

func (q *Queue) newJob() *job {
	return &job{queue: q, test: new(batch), main: batchPool.Get().(*batch), outcome: Outcome{Destination: q.key.destination}}
}

// addJob counts a job as in progress, and frees the part of reservedBytes that it doesn't need.
func (q *Queue) addJob(j *job, reservedBytes int) {
	// The job's batch is complete, and the next one starts with an empty request.
	q.requestSize.reset()
	for _, items := range [...][]*Item{j.test.items, j.main.items} {
		decodedBytes := 0
		for _, item := range items {
			decodedBytes += item.decodedBytes()
		}
		j.itemBytes += sumBytes(items)
		j.reservedBytes = max(j.reservedBytes, min(jobOverhead+decodedBytes, reservedBytes))
	}
	q.quota.FreeSending(q.key.destination, reservedBytes-j.reservedBytes)
	q.jobs = append(q.jobs, j)
}

func (q *Queue) recordAcceptance(a acceptance) {
	q.update(func(now time.Duration) {
		q.progressAt = now
		q.policy.recordAcceptance(a, now)
	})
}

func (q *Queue) recordRetry(err error) {
	if q.pool.ctx.Err() == nil {
		q.pool.Observer.RecordRetry(err)
	}
}

// recordFailedTest counts a failed isolation test for the spans that it has sent, and marks those to drop.
// acceptedSize is that of the largest send that was accepted after them.
func (q *Queue) recordFailedTest(test *batch, acceptedSize int) {
	testedBytes := sumBytes(test.items)
	q.update(func(now time.Duration) {
		var counted *Item
		drop := false
		for _, s := range test.spans {
			if !s.wasSentAlone || s.result != retryable || s.item.state() != stateIsolated {
				continue
			}
			if s.item != counted {
				counted = s.item
				drop = q.policy.recordFailedTest(s.item, testedBytes, now)
			}
			if s.record.WireSize() > acceptedSize {
				// A limit on bytes may explain the failure, so the span goes before the next batch too.
				q.policy.expediteTest(now)
			}
			if drop {
				s.result = exhausted
			}
		}
	})
}

// finishJob takes back the spans of a job that are to be retried, and reports the others.
func (q *Queue) finishJob(j *job) {
	failed := append(j.collectResults(j.test), j.collectResults(j.main)...)
	for _, loss := range j.losses {
		q.pool.Observer.LogLoss(*loss)
	}
	q.quota.FreeSending(q.key.destination, j.reservedBytes)
	q.update(func(now time.Duration) {
		q.jobs = slices.DeleteFunc(q.jobs, func(other *job) bool { return other == j })
		if j.outcome.Lost > 0 {
			q.progressAt = now
		}
		for _, item := range failed {
			q.policy.recordFailure(item, now)
		}
		if delay := max(j.test.delay, j.main.delay); delay > 0 {
			q.policy.postponeIsolated(now, now+delay)
		}
		if len(failed) > 0 && j.err != nil {
			q.recordRetry(j.err)
		}
	})
	j.main.recycle()
	if len(j.outcome.Scopes) > 0 {
		q.onDone(j.outcome)
	}
}
