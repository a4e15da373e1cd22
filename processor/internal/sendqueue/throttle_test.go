package sendqueue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
)

var errThrottled = errors.New("throttled")

func TestASendThatIsAcceptedDuringAPauseLeavesTheBurstUnused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newThrottle(clock.New(), 1<<20)
		go func() {
			assert.NoError(t, limiter.send(t.Context(), nil, false, func() (time.Duration, error) {
				<-time.After(time.Second)
				return 0, nil
			}))
		}()
		synctest.Wait()
		pauseCount := 0
		err := limiter.send(t.Context(), nil, true, func() (time.Duration, error) {
			pauseCount++
			return time.Minute, errThrottled
		})
		assert.Equal(t, errThrottled, err)
		assert.Equal(t, 2, pauseCount)
	})
}

func TestARepeatedSendPrecedesThoseThatWaitedBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newThrottle(clock.New(), 1<<20)
		order := make(chan string, 3)
		var senders sync.WaitGroup
		isFirstSend := true
		senders.Go(func() {
			assert.NoError(t, limiter.send(t.Context(), nil, false, func() (time.Duration, error) {
				if isFirstSend {
					isFirstSend = false
					<-time.After(time.Second)
					return time.Minute, errThrottled
				}
				order <- "repeated"
				return 0, nil
			}))
		})
		synctest.Wait()
		limiter.recordResult(time.Minute, errThrottled)
		require.NoError(t, limiter.send(t.Context(), nil, false, func() (time.Duration, error) {
			order <- "waiting"
			return 0, nil
		}))
		senders.Wait()
		assert.Equal(t, "repeated", <-order)
	})
}

// The backend accepts one request per second, and each sender always has a further batch.
func TestNoSenderStarvesBehindRepeatedSends(t *testing.T) {
	for senderCount := 2; senderCount <= maxSenders; senderCount++ {
		synctest.Test(t, func(t *testing.T) {
			limiter := newThrottle(clock.New(), 1<<20)
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
			defer cancel()
			var mu sync.Mutex
			var refillTime time.Time
			tryAccept := func() bool {
				mu.Lock()
				defer mu.Unlock()
				isAccepted := !time.Now().Before(refillTime)
				if isAccepted {
					refillTime = time.Now().Add(time.Second)
				}
				return isAccepted
			}
			export := func() (time.Duration, error) {
				isAccepted := tryAccept()
				<-time.After(20 * time.Millisecond)
				if isAccepted {
					return 0, nil
				}
				return time.Second, errThrottled
			}
			longestWaits := make([]time.Duration, senderCount)
			var senders sync.WaitGroup
			for i := range senderCount {
				senders.Go(func() {
					for ctx.Err() == nil {
						start := time.Now()
						_ = limiter.send(ctx, nil, false, export)
						longestWaits[i] = max(longestWaits[i], time.Since(start))
						<-time.After(time.Millisecond)
					}
				})
				<-time.After(37 * time.Millisecond)
			}
			senders.Wait()
			assert.Less(t, slices.Max(longestWaits), 30*time.Second, "%d senders", senderCount)
		})
	}
}
