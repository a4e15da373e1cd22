package sendqueue

import (
	"context"
	"sync"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
)

const (
	// A batch that is throttled directly after the requested delay is larger than the backend's
	// burst. The size limit then falls to 1/shrinkDivisor of it, but not below minBatchSize, and
	// grows by 1/growthDivisor with each accepted send. Small batches leave little of a burst unused.
	shrinkDivisor, growthDivisor = 8, 32
	minBatchSize                 = 16 << 10
)

// A throttle pauses all sends of a queue for the delay that the backend has requested,
// and adapts the batch size to what the backend accepts at once. It is safe for concurrent use.
type throttle struct {
	clock clock.Clock
	// turn is a semaphore. Senders that have waited go one at a time, so that the first has the backend's whole burst.
	turn chan struct{}

	mu       sync.Mutex
	resumeAt time.Duration
	// After a failed retry, retries wait twice the delay, until retryResumeAt. Otherwise
	// the search for a span that is always throttled would leave no time for new spans.
	retryResumeAt time.Duration
	// resumed is closed when the pause is canceled.
	resumed chan struct{}
	// isBurstUnused is set if nothing has been accepted since the last pause ended.
	isBurstUnused bool
	// batchSize is at most maxBatchSize.
	batchSize, maxBatchSize int
}

func newThrottle(c clock.Clock, maxBatchSize int) *throttle {
	return &throttle{
		clock: c, turn: make(chan struct{}, 1), resumed: make(chan struct{}),
		batchSize: maxBatchSize, maxBatchSize: maxBatchSize,
	}
}

// send calls next, which sends spans and returns the pause that the backend requests, outside of any pause.
// If that has only used up the backend's burst, it calls next again after the pause, so that the batch stays whole.
func (t *throttle) send(ctx context.Context, spans []*span, isRetry bool, next func() (time.Duration, error)) error {
	hasTurn := t.waitForTurn(ctx, isRetry)
	for {
		var pause time.Duration
		err := ctx.Err()
		hadFullBurst := t.isFirstAfterPause()
		if err == nil {
			pause, err = next()
			t.recordResult(pause, err)
		}
		if pause > 0 && hadFullBurst {
			t.recordFullBurstFailure(spans, isRetry)
		}
		if pause == 0 || hadFullBurst {
			if hasTurn {
				<-t.turn
			}
			return err
		}
		hasTurn = t.waitForRepeat(ctx, isRetry, hasTurn)
	}
}

// waitForTurn returns once a send is allowed, or ctx ends. If it had to wait, it holds t.turn.
func (t *throttle) waitForTurn(ctx context.Context, isRetry bool) (hasTurn bool) {
	for t.isPaused(isRetry) {
		t.waitForResume(ctx, isRetry)
		if !t.acquireTurn(ctx) {
			break
		}
		if !t.isPaused(isRetry) {
			return true
		}
		<-t.turn
	}
	return false
}

// waitForRepeat is waitForTurn for a send that has only used up the burst. It holds the turn during the pause, so that it is
// the first after it. Behind an accepted send it would again lack the full burst, and could pause the queue any number of times.
//
// If hadTurn is set, it keeps that turn. Those that wait for it would otherwise get it during each pause, and starve.
func (t *throttle) waitForRepeat(ctx context.Context, isRetry, hadTurn bool) (hasTurn bool) {
	if !hadTurn && !t.acquireTurn(ctx) {
		return false
	}
	t.waitForResume(ctx, false)
	if !t.isPaused(isRetry) {
		return true
	}
	<-t.turn
	return t.waitForTurn(ctx, isRetry)
}

// acquireTurn returns false if ctx has ended.
func (t *throttle) acquireTurn(ctx context.Context) (hasTurn bool) {
	if ctx.Err() != nil {
		return false
	}
	select {
	case t.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (t *throttle) recordResult(pause time.Duration, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if pause > 0 {
		t.resumeAt = max(t.resumeAt, t.clock.Now()+pause)
		t.isBurstUnused = true
	} else if err == nil {
		t.batchSize = min(t.batchSize+t.batchSize/growthDivisor, t.maxBatchSize)
		// A send that is accepted during a pause began before it.
		t.isBurstUnused = t.clock.Now() < t.resumeAt
	}
}

func (t *throttle) isFirstAfterPause() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.isBurstUnused
}

// recordFullBurstFailure is for a send that was throttled although it was the first after a pause.
func (t *throttle) recordFullBurstFailure(spans []*span, isRetry bool) {
	failedSize := 0
	for _, s := range spans {
		failedSize += s.record.WireSize()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if isRetry {
		t.retryResumeAt = t.resumeAt + (t.resumeAt - t.clock.Now())
	}
	if failedSize > minBatchSize {
		t.batchSize = min(t.batchSize, max(failedSize/shrinkDivisor, minBatchSize))
	}
}

// waitForResume returns when the pause or ctx ends.
func (t *throttle) waitForResume(ctx context.Context, isRetry bool) {
	for ctx.Err() == nil {
		remaining, resumed := t.currentPause(isRetry)
		if remaining <= 0 {
			break
		}
		select {
		case <-time.After(remaining):
		case <-resumed:
		case <-ctx.Done():
		}
	}
}

func (t *throttle) currentPause(isRetry bool) (remaining time.Duration, resumed <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if isRetry {
		return max(t.resumeAt, t.retryResumeAt) - t.clock.Now(), t.resumed
	}
	return t.resumeAt - t.clock.Now(), t.resumed
}

func (t *throttle) isPaused(isRetry bool) bool {
	remaining, _ := t.currentPause(isRetry)
	return remaining > 0
}

// cancelPause ends the current pause.
func (t *throttle) cancelPause() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resumeAt = 0
	t.retryResumeAt = 0
	close(t.resumed)
	t.resumed = make(chan struct{})
}

// batchLimit returns the most bytes that a batch should have.
func (t *throttle) batchLimit() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.batchSize
}
