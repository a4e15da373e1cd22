package processor_test

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const maxReplicaCount = 4

// A clusterSimulation changes a cluster at random while it receives traffic.
type clusterSimulation struct {
	*cluster
	random *rand.Rand
	// crashedDisks belong to the killed replicas that have yet to start again.
	crashedDisks []*fakeStorage
	faults       clusterFaults
	// redisError and redisLatency are the current faults of Redis.
	redisError   error
	redisLatency time.Duration
}

// clusterFaults are the events after which a replica can't know all released spans of a trace.
type clusterFaults uint8

const (
	noFaults clusterFaults = iota
	// leaseKills makes each kill wait for a lease, and redisFaults adds outages of Redis and allows a kill at any time.
	leaseKills
	redisFaults
)

func (s *clusterSimulation) changeCluster() {
	r := s.running[s.random.IntN(len(s.running))]
	event := s.random.IntN(8)
	s.Logf("%s: event %d on replica %d of %d", time.Now().Format(time.TimeOnly), event, r.address, len(s.running))
	switch {
	case event == 0:
		s.start(s.stop(r))
	case event == 1 && len(s.running) > 1 && (s.redisError != nil || s.redisLatency > time.Millisecond):
		// Without Redis, r can hand nothing over, so its deferred tokens need its disk.
		s.crashedDisks = append(s.crashedDisks, s.stop(r))
	case event == 1 && len(s.running) > 1:
		s.stop(r)
	case event == 2 && len(s.running)+len(s.crashedDisks) < maxReplicaCount:
		s.start(newFakeStorage())
	case event == 3:
		s.crashedDisks = append(s.crashedDisks, s.killAtRandomTime(r))
	case event == 4 && s.faults == redisFaults:
		s.redisError = []error{nil, errors.New("connection refused")}[s.random.IntN(2)]
		s.redis.Fail(s.redisError)
	case event == 5 && s.faults == redisFaults:
		s.redisLatency = []time.Duration{time.Millisecond, 300 * time.Millisecond, 3 * time.Second}[s.random.IntN(3)]
		s.redis.SetLatency(s.redisLatency)
	}
	if len(s.running) == 0 || s.random.IntN(2) == 0 {
		s.restartCrashed()
	}
}

func (s *clusterSimulation) killAtRandomTime(r *replica) *fakeStorage {
	// The metrics of a busy shard lag by up to a second.
	advanceClock(time.Second + time.Duration(s.random.Int64N(int64(time.Second))))
	for s.faults == noFaults && s.hasLease() {
		advanceClock(time.Millisecond)
	}
	if s.faults == leaseKills {
		s.waitForLease()
		advanceClock(time.Duration(s.random.IntN(4)) * time.Millisecond)
	}
	return s.kill(r)
}

// waitForLease returns once any replica holds a lease, or after the longest decision wait.
func (s *clusterSimulation) waitForLease() {
	for deadline := time.Now().Add(pastDecisionWait); time.Now().Before(deadline) && !s.hasLease(); {
		advanceClock(2 * time.Millisecond)
	}
}

func (s *clusterSimulation) restartCrashed() {
	for _, disk := range s.crashedDisks {
		s.start(disk)
	}
	s.crashedDisks = nil
}

// simulateCluster sends generated traffic through a changing cluster, until every trace has timed out.
func simulateCluster(t *testing.T, random *rand.Rand, faults clusterFaults) (*cluster, checkOracle) {
	tf := generateDelayedTraffic(random, 1+random.IntN(4), func(trace tracetest.Trace) tracetest.Run {
		if faults == redisFaults {
			// Without Redis, nothing shows that a model call has a second record on another replica.
			return tracetest.GenerateWithSingleRecords(random, trace, false)
		}
		return tracetest.Generate(random, trace, random.IntN(3) == 0)
	})
	yaml := []string{"", deferredNotesConfig}[len(tf.exports)%2]
	oracle := newCheckOracle(t, yaml, tf.requests...)
	advanceClockTo(-second)
	start := startClusterWithRecords
	if len(tf.exports)%3 == 0 {
		start = startCluster
	}
	s := &clusterSimulation{cluster: start(t, yaml, 1+random.IntN(maxReplicaCount)), random: random, faults: faults}
	for _, export := range tf.exports {
		advanceClock(max(time.Until(export.At), 0))
		if random.IntN(4) == 0 {
			s.changeCluster()
		}
		// Two balancers have different rings, and either may send a request that the other has sent.
		s.route(random.Uint64N(2), export.Request)
		if faults != redisFaults && random.IntN(8) == 0 {
			s.route(random.Uint64N(2), export.Request)
		}
		if random.IntN(8) == 0 {
			oracle.assertWithinTotal(t, s.listProcessors()...)
		}
	}
	s.changeCluster()
	s.restartCrashed()
	advanceClock(time.Minute)
	s.redis.Fail(nil)
	s.redis.SetLatency(time.Millisecond)
	advanceClock(pastRunTimeout)
	assert.Equal(t, countDistinctSpans(tf.requests...), countDistinctSpans(s.mergeOutput().output()...))
	return s.cluster, oracle
}

func TestReplicasAgreeWithCheck(t *testing.T) {
	forEachSeed(t, 200, func(t *testing.T, random *rand.Rand) {
		c, oracle := simulateCluster(t, random, noFaults)
		oracle.assertEqual(t, c.listProcessors()...)
		if c.emitsRecords {
			oracle.assertRecordedTokens(t, c.readEmitted())
			oracle.assertRecordedFindings(t, c.readEmitted())
		}
	})
}

// assertNoFalseReport fails if c has counted more tokens, warnings or violations than check.
func (o checkOracle) assertNoFalseReport(c *cluster) {
	o.assertWithinTotal(c, c.listProcessors()...)
	expected := selectOrderIndependent(o.expected)
	for series, count := range selectOrderIndependent(c.collectCounts()).selectPrefixes("findings") {
		assert.LessOrEqual(c, count, expected[series], series)
	}
}

func TestKillsDuringALeaseCountNoTokenTwiceAndLoseNone(t *testing.T) {
	forEachSeed(t, 50, func(t *testing.T, random *rand.Rand) {
		c, oracle := simulateCluster(t, random, leaseKills)
		oracle.assertNoFalseReport(c)
		// The metrics of the last release end with their process, whereas its records are stored.
		if c.emitsRecords {
			emitted, expected := c.readEmitted(), int64(oracle.expected["tokens_counted input"])
			assert.LessOrEqual(t, emitted.SumTokens().Input, expected)
			assert.GreaterOrEqual(t, emitted.SumTokens().Input+sumUnverifiedInput(emitted), expected)
		}
	})
}

func sumUnverifiedInput(emitted corpus.Emitted) (sum int64) {
	for _, run := range emitted.Runs {
		sum += corpus.Value(run.Attributes(), "usage.unverified_input_tokens").Int()
	}
	return sum
}

func TestRedisFaultsCountNoTokenTwiceAndFlagNoHealthyRun(t *testing.T) {
	forEachSeed(t, 200, func(t *testing.T, random *rand.Rand) {
		c, oracle := simulateCluster(t, random, redisFaults)
		oracle.assertNoFalseReport(c)
		counts := c.collectCounts()
		assert.GreaterOrEqual(t, counts["tokens_counted input"]+counts["tokens_unverified input"], oracle.expected["tokens_counted input"])
	})
}
