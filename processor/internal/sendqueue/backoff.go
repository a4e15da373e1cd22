package sendqueue

import (
	"math"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/collector/config/configretry"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
)

// A backoff is an exponential backoff timer. The zero value is due at once.
type backoff struct {
	// count is the number of intervals since the last reset.
	count int
	due   time.Duration
}

// schedule sets due to now plus the next interval.
func (b *backoff) schedule(config *configretry.BackOffConfig, now time.Duration) {
	interval := float64(config.InitialInterval) * math.Pow(config.Multiplier, float64(b.count))
	interval = min(interval, float64(config.MaxInterval))
	interval *= 1 + config.RandomizationFactor*(2*rand.Float64()-1)
	b.due = clock.After(now, time.Duration(min(interval, float64(clock.Never/2))))
	b.count++
}

// batchesPerRound is the retry budget of a round. With it, most spans of a large
// backlog are sent only once or twice during an outage.
const batchesPerRound = 8

// A retryList holds failed items, and has them retried in rounds with a backoff
// between two rounds. An item that fails in a round waits for the next.
type retryList struct {
	fifo
	backoff backoff
	// isWaiting is set while backoff.due is the start of the next round.
	isWaiting bool
	round     uint64
	// batchCount is how much of batchesPerRound the current round has used.
	batchCount int
}

func (l *retryList) add(item *Item) {
	item.retry.round = l.round
	l.push(item)
}

// restart resets the backoff, and starts a round.
func (l *retryList) restart() {
	l.backoff = backoff{}
	l.startRound()
}

func (l *retryList) startRound() {
	l.round++
	l.batchCount = 0
	l.isWaiting = false
}

// postpone ends the current round, and starts none before resumeAt.
func (l *retryList) postpone(config *configretry.BackOffConfig, now, resumeAt time.Duration) {
	if !l.isWaiting {
		l.backoff.schedule(config, now)
	}
	l.backoff.due = max(l.backoff.due, resumeAt)
	l.batchCount = batchesPerRound
	l.isWaiting = true
}

// advance starts a round if it is due, and returns when the next one starts.
func (l *retryList) advance(config *configretry.BackOffConfig, now time.Duration) time.Duration {
	if l.isWaiting && l.backoff.due <= now {
		l.startRound()
	}
	if !l.isWaiting && l.front() != nil && !l.isReady() {
		l.backoff.schedule(config, now)
		l.isWaiting = true
	}
	if l.isWaiting {
		return l.backoff.due
	}
	return clock.Never
}

// isReady reports whether the current round allows another batch.
func (l *retryList) isReady() bool {
	return l.front() != nil && l.batchCount < batchesPerRound && l.front().retry.round < l.round
}

// popBatch removes the items of the round's next batch, for as long as fits accepts them.
func (l *retryList) popBatch(fits func(*Item) bool) []*Item {
	l.batchCount++
	return l.popWhile(func(item *Item) bool { return item.retry.round < l.round && fits(item) })
}

// probeLimit returns how many probes a batch gets in the current round. It grows while nothing is accepted.
func (l *retryList) probeLimit() int {
	return min(minProbes<<(2*min(max(l.backoff.count-1, 0), 8)), maxProbes)
}
