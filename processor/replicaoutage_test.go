package processor_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestAnOutageAfterAScaleUpFlagsNoHealthyRun(t *testing.T) {
	// The new replica starts while the first spans are buffered, or before the balancers route to it.
	for _, startTime := range []float64{second, -20 * second} {
		runWithFakeClock(t, fmt.Sprint("a scale-up at ", startTime, " ms"), func(t *testing.T) {
			run := newHealthyRun(tr)
			advanceClockTo(-10 * minute)
			c := startCluster(t, "", 1)
			if startTime < 0 {
				advanceClockTo(startTime)
				c.start(newFakeStorage())
			}
			c.running[0].sendAtEndTimes(run[0], run[1], run[3])
			if startTime > 0 {
				advanceClockTo(startTime)
				c.start(newFakeStorage())
			}
			advanceClock(time.Minute)
			c.redis.Fail(errRedisDown)
			c.running[1].sendAndWait(run[2])
			c.redis.Fail(nil)
			advanceClock(pastRunTimeout)
			assert.Empty(t, c.collectCounts().selectPrefixes("findings warning", "findings violation"))
		})
	}
}

func TestAParentThatLeavesDuringAnOutageIsNotMissing(t *testing.T) {
	call := tr.Chat("chat1", "agent", 11*second, 12*second).Usage(100, 10)
	agent := tr.Agent("agent", "", 10*second, 83*second).Usage(100, 10)
	releaseAgentInOutage := func(c *cluster, r *replica) {
		advanceClockTo(70 * second)
		c.redis.Fail(errRedisDown)
		r.sendAtEndTimes(agent)
		advanceClock(time.Minute)
		c.redis.Fail(nil)
	}
	for name, send := range map[string]func(c *cluster, a, b *replica){
		"while its call is held": func(c *cluster, a, b *replica) { a.sendAtEndTimes(call); releaseAgentInOutage(c, b) },
		"before its call":        func(c *cluster, a, b *replica) { releaseAgentInOutage(c, b); advanceClock(time.Minute); a.send(call) },
	} {
		runAtSpanTime(t, name, func(t *testing.T) {
			c, a, b := startPair(t, "profile: strict")
			send(c, a, b)
			advanceClock(pastRunTimeout)
			assert.Equal(t, seriesCounts{"tokens_counted input": 100},
				c.collectCounts().selectPrefixes("tokens_counted input", "findings warning", "findings violation", "runs faulty"))
		})
	}
}

func TestAReplicaThatLosesRedisAloneCausesNoFalseMismatch(t *testing.T) {
	runWithFakeClock(t, "long after any start or stop", func(t *testing.T) {
		advanceClockTo(-20 * minute)
		c, a, b := startPair(t, "")
		run := newHealthyRun(tr)
		a.sendAtEndTimes(run[0], run[1], run[3])
		advanceClock(time.Minute)
		b.client.SetPartitioned(true)
		b.sendAndWait(run[2])
		advanceClock(30 * time.Minute)
		b.client.SetPartitioned(false)
		advanceClock(pastRunTimeout)
		assert.Empty(t, c.collectCounts().selectPrefixes("findings warning", "findings violation"))
	})
}

func TestWhatCountedBeforeAnOutageDoesNotCountAgain(t *testing.T) {
	call := tr.Chat("chat", "agent", 10, 900).Usage(100, 10).Response(idB)
	agent := tr.Agent("agent", "", 0, second).Usage(100, 10)
	secondRecord := tr.Chat("inner", "chat", 20, 890).Usage(100, 10).WithLibrary("client")
	for name, test := range map[string]struct {
		first, second []tracetest.Span
		delay         time.Duration
	}{
		"an agent's total, and then its call": {[]tracetest.Span{agent}, []tracetest.Span{call}, 12 * time.Second},
		"two records of a call":               {[]tracetest.Span{call, agent}, []tracetest.Span{secondRecord}, 12 * time.Second},
		"a request that is sent again":        {[]tracetest.Span{call, agent}, []tracetest.Span{call, agent}, 20 * time.Second},
	} {
		runAtSpanTime(t, name, func(t *testing.T) {
			c, a, b := startPair(t, "")
			advanceClockTo(second)
			a.send(test.first...)
			advanceClock(test.delay)
			c.redis.Fail(errRedisDown)
			b.sendAndWait(test.second...)
			c.redis.Fail(nil)
			advanceClock(pastRunTimeout)
			assert.Equal(t, 100, c.collectCounts()["tokens_counted input"])
		})
	}
}

func TestATotalThatArrivesLongAfterAnOutageDoesNotCountAgain(t *testing.T) {
	runAtSpanTime(t, "on another replica than its call", func(t *testing.T) {
		c, a, b := startPair(t, "")
		c.redis.Fail(errRedisDown)
		a.sendAtEndTimes(tr.Chat("chat", "agent", 10*second, 11*second).Usage(100, 10))
		advanceClock(10 * time.Minute)
		c.redis.Fail(nil)
		advanceClock(time.Minute)
		b.sendAndWait(tr.Agent("agent", "", 9*second, 12*second).Usage(100, 10))
		advanceClock(pastRunTimeout)
		assert.Equal(t, 100, c.collectCounts()["tokens_counted input"])
	})
}

func TestAReplicaThatStopsAsRedisReturnsHandsOver(t *testing.T) {
	runAtSpanTime(t, "before its next probe", func(t *testing.T) {
		c, a, _ := startPair(t, "")
		a.sendAndWait(tr.Chat("chat", "agent", 10, 900).Usage(100, 10))
		c.redis.Fail(errRedisDown)
		advanceClock(10500 * time.Millisecond)
		c.redis.Fail(nil)
		c.stop(a)
		advanceClock(pastRunTimeout)
		assert.Equal(t, seriesCounts{"runs incomplete shop": 1}, c.collectCounts().selectPrefixes("runs"))
	})
}

func TestAReplicaThatStopsAfterAnOutageHandsOverWhatItReleasedInIt(t *testing.T) {
	runAtSpanTime(t, "a call of an open run", func(t *testing.T) {
		c := startClusterWithRecords(t, "", 2)
		c.redis.Fail(errRedisDown)
		advanceClock(time.Minute)
		c.running[0].sendAtEndTimes(tr.Chat("chat", "agent", 70*second, 71*second).Usage(100, 10))
		advanceClock(5 * time.Minute)
		c.redis.Fail(nil)
		advanceClock(time.Minute)
		c.stop(c.running[0])
		advanceClock(pastRunTimeout)
		assert.Equal(t, seriesCounts{"runs incomplete shop": 1}, c.collectCounts().selectPrefixes("runs"))
		assert.EqualValues(t, 100, c.readEmitted().SumTokens().Input+sumUnverifiedInput(c.readEmitted()))
	})
}

func TestDeferredTokensOfAStoppedReplicaOutlastAnOutage(t *testing.T) {
	// The agent defers its tokens, since the call may turn out to be its own.
	spans := []tracetest.Span{tr.Agent("agent", "root", 0, 100).Usage(300, 30), tr.Chat("chat", "sub", 3, 97).Usage(100, 10)}
	for name, send := range map[string]func(c *cluster, a, b *replica){
		"in which the adopting replica releases a span": func(c *cluster, a, b *replica) {
			a.sendAndWait(spans...)
			c.stop(a)
			advanceClock(time.Minute)
			c.redis.Fail(errRedisDown)
			b.sendAndWait(tr.Agent("root", "", 0, 200))
		},
		"in which it releases a span that it held at the handover": func(c *cluster, a, b *replica) {
			a.sendAndWait(spans...)
			b.send(tr.Other("root", "", 0, 200))
			c.stop(a)
			advanceClock(7 * time.Second)
			c.redis.Fail(errRedisDown)
			advanceClock(time.Minute)
		},
	} {
		runAtSpanTime(t, name, func(t *testing.T) {
			c, a, b := startPair(t, "")
			send(c, a, b)
			c.redis.Fail(nil)
			advanceClock(pastRunTimeout)
			counts := c.collectCounts()
			assert.GreaterOrEqual(t, counts["tokens_counted input"]+counts["tokens_unverified input"], 300)
			assert.LessOrEqual(t, counts["tokens_counted input"], 300)
			assert.Empty(t, counts.selectPrefixes("findings warning", "findings violation"))
		})
	}
}

func TestAnEvictedTraceContinuesFromRedis(t *testing.T) {
	skipIfShort(t)
	const runCount, runsPerRequest = 3000, 50
	for _, hasLateSpans := range []bool{true, false} {
		runWithFakeClock(t, fmt.Sprint("with late spans: ", hasLateSpans), func(t *testing.T) {
			c := startCluster(t, "memory_limit_mib: 1", 1)
			var earlyRequests, lateRequests [runCount / runsPerRequest][]tracetest.Span
			for i := range runCount {
				early, late := newRunWithDeferredTokens(tracetest.Trace(i + 1))
				earlyRequests[i/runsPerRequest] = append(earlyRequests[i/runsPerRequest], early...)
				lateRequests[i/runsPerRequest] = append(lateRequests[i/runsPerRequest], late...)
			}
			requests := earlyRequests[:]
			if hasLateSpans {
				requests = append(requests, lateRequests[:]...)
			}
			for _, request := range requests {
				c.running[0].send(request...)
				advanceClock(5 * time.Second)
			}
			assert.Less(t, c.running[0].sumMetric("outlines"), runCount)
			advanceClock(pastRunTimeout)
			assert.Equal(t, seriesCounts{"tokens_counted input": 300 * runCount}, c.collectCounts().selectPrefixes("tokens_counted input", "tokens_unverified"))
		})
	}
}
