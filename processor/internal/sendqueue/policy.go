package sendqueue

import (
	"time"

	"go.opentelemetry.io/collector/config/configretry"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
)

// itemState names the list that an item waits in.
type itemState uint8

const (
	// stateFresh is for an item that has not failed. It is sent as soon as its batch is full.
	stateFresh itemState = iota
	// stateRetrying is for an item whose failures an outage explains. It is retried
	// after a backoff, and at once when the next consumer accepts any span.
	stateRetrying
	// stateIsolated is for an item that fails while other spans are accepted. It is
	// retried after a backoff of its own, and never shares a batch with other states.
	stateIsolated
	stateCount
)

// transitions gives an item's state after a failure. An item leaves any state when it
// is accepted or gets a permanent error, and stateIsolated also by [retryPolicy.isExhausted].
var transitions = [stateCount]struct {
	// afterSuccess applies if any span was accepted since the item's previous failure.
	afterOutage, afterSuccess itemState
}{
	stateFresh:    {afterOutage: stateRetrying, afterSuccess: stateRetrying},
	stateRetrying: {afterOutage: stateRetrying, afterSuccess: stateIsolated},
	stateIsolated: {afterOutage: stateIsolated, afterSuccess: stateIsolated},
}

const (
	// An isolated item is dropped for its age only after failedTestsForAge failed
	// isolation tests, and for memory only after failedTestsForMemory.
	failedTestsForAge, failedTestsForMemory = 8, 3
	// throttleGracePeriod is how long no item is dropped for memory after an isolated span was
	// accepted, and for its age after one that had failed several tests.
	throttleGracePeriod = 10 * time.Minute
	// maxTestsPerOutage bounds the isolation tests without an acceptance between them.
	maxTestsPerOutage = 2
	// probeInterval is the least time between two probes of one span during an outage.
	probeInterval = 10 * time.Minute
)

// A retryRecord is the retry state of an item that has failed.
type retryRecord struct {
	state itemState
	// acceptCount is the policy's, and round the list's, at the item's last failure.
	acceptCount, round uint64
	isolatedAt         time.Duration
	// failedTests counts the isolation tests that the item has failed.
	failedTests int
	// probed has the indexes of the spans that have been probes since probedSince.
	probed      map[int32]bool
	probedSince time.Duration
}

func (i *Item) state() itemState {
	if i.retry == nil {
		return stateFresh
	}
	return i.retry.state
}

// An acceptance describes a send of which the next consumer accepted some spans.
type acceptance struct {
	// state is that of the batch's items.
	state itemState
	// isWholeBatch is set if the send had all spans of the batch, and all were accepted.
	isWholeBatch bool
	// wasTested is set if an accepted span had failed several isolation tests, which a random failure doesn't explain.
	wasTested bool
}

// A retryPolicy decides which of a queue's items to send when, and which to drop.
// It sends nothing, and is not safe for concurrent use.
//
// A backend that throttles also fails some spans while it accepts others, and must lose
// none. An isolation test tells the two apart: isolated spans are sent one by one, directly
// before another batch. They fail the test if all of them fail and spans of that batch are
// then accepted. A rate limiter would have accepted them first, unless they are larger than
// the batch. It then accepts one now and then, which suspends the drops.
type retryPolicy struct {
	config           *configretry.BackOffConfig
	maxIsolatedBytes int

	fresh              fifo
	retrying, isolated retryList

	// acceptCount counts acceptances. The last was at acceptedAt, and the last of an isolated span at isolatedAcceptedAt.
	acceptCount                    uint64
	acceptedAt, isolatedAcceptedAt time.Duration
	// testedAcceptedAt is the time of the last acceptance with wasTested.
	testedAcceptedAt time.Duration

	testBackoff, halfOpenBackoff backoff
	// testCount counts the isolation tests since the last acceptance.
	testCount int
}

func newRetryPolicy(config *configretry.BackOffConfig, maxIsolatedBytes int) retryPolicy {
	return retryPolicy{config: config, maxIsolatedBytes: maxIsolatedBytes, acceptedAt: -clock.Never, isolatedAcceptedAt: -clock.Never, testedAcceptedAt: -clock.Never}
}

// recordFailure takes back an item that got a retryable error.
func (p *retryPolicy) recordFailure(item *Item, now time.Duration) {
	if item.retry == nil {
		item.retry = &retryRecord{probedSince: now}
	}
	record := item.retry
	othersAccepted := record.acceptCount < p.acceptCount
	record.acceptCount = p.acceptCount
	if othersAccepted || now-record.probedSince >= probeInterval {
		record.probed = nil
		record.probedSince = now
	}

	previous := record.state
	record.state = transitions[previous].afterOutage
	if othersAccepted {
		record.state = transitions[previous].afterSuccess
	}
	if record.state == stateRetrying {
		p.retrying.add(item)
		return
	}
	if previous != stateIsolated {
		record.isolatedAt = now
		// The item no longer delays those behind it, so its batch doesn't use the round's budget.
		p.retrying.batchCount = 0
		p.expediteTest(now)
	}
	if p.isolated.front() == nil && previous != stateIsolated {
		p.isolated.restart()
	}
	p.isolated.add(item)
}

func (p *retryPolicy) recordAcceptance(a acceptance, now time.Duration) {
	p.acceptCount++
	p.acceptedAt = now
	p.testCount = 0
	p.halfOpenBackoff = backoff{}
	p.retrying.restart()
	if a.state == stateIsolated {
		p.isolatedAcceptedAt = now
	}
	if a.wasTested {
		p.testedAcceptedAt = now
	}
	// If a whole batch is accepted after a failure, the isolated items may have had the same transient cause.
	if a.state == stateIsolated || (a.state == stateRetrying && a.isWholeBatch) {
		p.isolated.restart()
	}
}

// retryAll resets the backoff of all failed items.
func (p *retryPolicy) retryAll() {
	p.retrying.restart()
	p.isolated.restart()
}

// advance starts the retry rounds that are due, and returns when the next one starts.
func (p *retryPolicy) advance(now time.Duration) time.Duration {
	return min(p.retrying.advance(p.config, now), p.isolated.advance(p.config, now))
}

// nextRetryList returns a list that has a batch to retry now, or nil.
func (p *retryPolicy) nextRetryList() *retryList {
	switch {
	case p.retrying.isReady():
		return &p.retrying
	case p.isolated.isReady():
		return &p.isolated
	}
	return nil
}

// isTestDue reports whether an isolation test should precede the next batch of another state.
func (p *retryPolicy) isTestDue(now time.Duration) bool {
	return p.isolated.front() != nil && p.testBackoff.due <= now && p.testCount < maxTestsPerOutage
}

// startTest postpones the next isolation test.
func (p *retryPolicy) startTest(now time.Duration) {
	p.testBackoff.schedule(p.config, now)
	p.testCount++
}

// expediteTest has the next isolation test due within half of the initial interval.
// Slow tests would let spans that always fail fill the memory.
func (p *retryPolicy) expediteTest(now time.Duration) {
	p.testBackoff = backoff{due: min(p.testBackoff.due, clock.After(now, p.config.InitialInterval/2))}
}

// recordFailedTest counts a failed isolation test of an item, and reports whether to drop it.
// testedBytes is the memory of all items of the test, which are in no list.
func (p *retryPolicy) recordFailedTest(item *Item, testedBytes int, now time.Duration) (drop bool) {
	record := item.retry
	record.failedTests++
	drop = p.isExhausted(record, p.isolated.bytes+testedBytes, now)
	if drop || record.failedTests < failedTestsForAge {
		p.expediteTest(now)
	}
	return drop
}

// isExhausted reports whether an isolated item is past the limit on its age or on isolatedBytes.
func (p *retryPolicy) isExhausted(record *retryRecord, isolatedBytes int, now time.Duration) bool {
	maxAge := p.config.MaxElapsedTime
	isTooOld := record.failedTests >= failedTestsForAge && maxAge > 0 && now-record.isolatedAt >= maxAge
	isOverMemory := record.failedTests >= failedTestsForMemory && isolatedBytes > p.maxIsolatedBytes
	return (isTooOld && p.testedAcceptedAt < clock.Before(now, throttleGracePeriod)) || (isOverMemory && !p.isThrottlingLikely(now))
}

// isThrottlingLikely reports whether an isolated span was accepted within the grace period.
func (p *retryPolicy) isThrottlingLikely(now time.Duration) bool {
	return p.isolatedAcceptedAt >= clock.Before(now, throttleGracePeriod)
}

// postponeIsolated sends no isolated span before resumeAt.
func (p *retryPolicy) postponeIsolated(now, resumeAt time.Duration) {
	p.isolated.postpone(p.config, now, resumeAt)
	p.testBackoff.due = max(p.testBackoff.due, resumeAt)
}

// halfOpenList returns the list whose spans precede a half-open probe, or nil if none is due.
// There is none while spans are being accepted, as from a backend that throttles.
func (p *retryPolicy) halfOpenList(now time.Duration) *retryList {
	switch {
	case now < p.halfOpenBackoff.due || p.acceptedAt > clock.Before(now, p.config.MaxInterval):
		return nil
	case p.retrying.front() != nil:
		return &p.retrying
	case p.isolated.front() != nil:
		return &p.isolated
	}
	return nil
}

// startHalfOpenProbe postpones the next half-open probe.
func (p *retryPolicy) startHalfOpenProbe(now time.Duration) {
	p.halfOpenBackoff.schedule(p.config, now)
}
