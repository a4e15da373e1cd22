package sendqueue

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configretry"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
)

const testMaxIsolatedBytes = 1 << 20

func newTestPolicy() *retryPolicy {
	config := configretry.BackOffConfig{Enabled: true, InitialInterval: time.Second, Multiplier: 3, MaxInterval: time.Minute, MaxElapsedTime: time.Hour}
	return new(newRetryPolicy(&config, testMaxIsolatedBytes))
}

func newItem() *Item { return packItems(new(resourcescope.Table), newSpans("a")...)[0] }

func acceptAll(*Item) bool { return true }

// newIsolatedItem returns an item that was isolated at time 0, and is in no list.
func newIsolatedItem(t *testing.T, p *retryPolicy) *Item {
	item := newItem()
	p.recordFailure(item, 0)
	p.recordAcceptance(acceptance{}, 0)
	require.Len(t, p.retrying.popBatch(acceptAll), 1)
	p.recordFailure(item, 0)
	require.Equal(t, []*Item{item}, p.isolated.popWhile(acceptAll))
	return item
}

func TestAnOutageBacksOffAndIsolatesNothing(t *testing.T) {
	p := newTestPolicy()
	item := newItem()
	var now time.Duration
	var retrySeconds []float64
	for range 6 {
		p.recordFailure(item, now)
		require.Nil(t, p.nextRetryList())
		now = p.advance(now)
		p.advance(now)
		require.Same(t, &p.retrying, p.nextRetryList())
		require.Len(t, p.retrying.popBatch(acceptAll), 1)
		retrySeconds = append(retrySeconds, now.Seconds())
	}
	assert.Equal(t, []float64{1, 4, 13, 40, 100, 160}, retrySeconds)
}

func TestARoundRetriesOnlyItsBudgetUntilASpanIsAccepted(t *testing.T) {
	p := newTestPolicy()
	for range 2 * batchesPerRound {
		p.recordFailure(newItem(), 0)
	}
	countBatches := func() (count int) {
		for ; p.nextRetryList() != nil; count++ {
			first := p.retrying.front()
			p.retrying.popBatch(func(item *Item) bool { return item == first })
		}
		return count
	}
	p.advance(p.advance(0))
	assert.Equal(t, batchesPerRound, countBatches())
	p.recordAcceptance(acceptance{}, time.Second)
	assert.Equal(t, batchesPerRound, countBatches())
}

func TestIsolatedItemsAreRetriedAtOnceOnlyAfterARecovery(t *testing.T) {
	for a, expected := range map[acceptance]bool{
		{state: stateFresh, isWholeBatch: true}:    false,
		{state: stateRetrying}:                     false,
		{state: stateRetrying, isWholeBatch: true}: true,
		{state: stateIsolated}:                     true,
	} {
		p := newTestPolicy()
		p.recordFailure(newIsolatedItem(t, p), 0)
		p.recordAcceptance(a, 0)
		assert.Equal(t, expected, p.nextRetryList() != nil, a)
	}
}

func TestFailedTestsUntilAnItemIsDropped(t *testing.T) {
	const never = 0
	for name, c := range map[string]struct {
		start          time.Duration
		isolatedBytes  int
		noMaxAge       bool
		acceptanceTest int
		expected       int
	}{
		"within both limits":                      {expected: never},
		"past max_elapsed_time":                   {start: time.Hour, expected: failedTestsForAge},
		"without max_elapsed_time":                {start: time.Hour, noMaxAge: true, expected: never},
		"past the memory limit":                   {isolatedBytes: testMaxIsolatedBytes + 1, expected: failedTestsForMemory},
		"an early acceptance may be random":       {start: time.Hour, acceptanceTest: 2, expected: failedTestsForAge},
		"a later one suspends the age limit":      {start: time.Hour, acceptanceTest: 5, expected: never},
		"an acceptance suspends the memory limit": {isolatedBytes: testMaxIsolatedBytes + 1, acceptanceTest: 1, expected: never},
	} {
		p := newTestPolicy()
		if c.noMaxAge {
			p.config.MaxElapsedTime = 0
		}
		item := newIsolatedItem(t, p)
		droppedAt := never
		for test := 1; test < 100 && droppedAt == never; test++ {
			now := c.start + time.Duration(test)*time.Second
			if p.recordFailedTest(item, c.isolatedBytes, now) {
				droppedAt = test
			}
			if test == c.acceptanceTest {
				p.recordAcceptance(acceptance{state: stateIsolated, wasTested: test >= failedTestsForMemory}, now)
			}
		}
		assert.Equal(t, c.expected, droppedAt, name)
	}
}

func TestNoHalfOpenProbeWhileSpansAreAccepted(t *testing.T) {
	p := newTestPolicy()
	assert.Nil(t, p.halfOpenList(0), "nothing has failed")
	p.recordFailure(newItem(), 0)
	assert.NotNil(t, p.halfOpenList(0))
	p.startHalfOpenProbe(0)
	assert.Nil(t, p.halfOpenList(0))
	p.recordAcceptance(acceptance{}, time.Second)
	assert.Nil(t, p.halfOpenList(time.Minute))
	assert.NotNil(t, p.halfOpenList(time.Minute+time.Second))
}

func TestBackoffIsRandomizedAndNeverOverflows(t *testing.T) {
	config := configretry.BackOffConfig{InitialInterval: time.Second, Multiplier: 3, MaxInterval: clock.Never, RandomizationFactor: 0.5}
	intervals := map[time.Duration]bool{}
	for range 20 {
		var b backoff
		b.schedule(&config, 0)
		assert.InDelta(t, time.Second, b.due, float64(time.Second/2))
		intervals[b.due] = true
	}
	assert.Greater(t, len(intervals), 1)
	b := backoff{count: 1 << 20}
	b.schedule(&config, time.Hour)
	assert.Greater(t, b.due, time.Hour)
}
