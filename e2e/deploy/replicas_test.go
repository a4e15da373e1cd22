package deploy

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// tiers is one balancer in front of replicas, which share a Redis and a backend.
type tiers struct {
	balancer *shippedCollector
	replicas []*shippedCollector
	redis    redis
	backend  *harness.Backend

	certificate        certificate
	overlay            string
	storageDirectories map[*shippedCollector]string
}

// replicaHostname is in the replicas' certificate which, as in Kubernetes, has no addresses.
const replicaHostname = "localhost"

// startTiers starts three replicas with overlay, and their balancer.
func startTiers(t *testing.T, overlay string) *tiers {
	t.Helper()
	c := &tiers{redis: startRedis(t), backend: harness.StartBackend(t), certificate: newCertificate(t, replicaHostname), overlay: overlay}
	c.storageDirectories = map[*shippedCollector]string{}
	for range 3 {
		replica := c.newReplica(t, t.TempDir())
		replica.Start()
		c.replicas = append(c.replicas, replica)
	}
	c.balancer = startShippedCollector(t, "balancer", variables{"REPLICA_HOSTNAME": replicaHostname, "REPLICA_CA_FILE": c.certificate.file}, c.getResolverOverlay())
	return c
}

// newReplica prepares a replica with a new address.
func (c *tiers) newReplica(t *testing.T, storageDirectory string) *shippedCollector {
	t.Helper()
	env := newBackendVariables(c.backend, c.redis.env)
	env["TLS_CERT_FILE"], env["TLS_KEY_FILE"] = c.certificate.file, c.certificate.keyFile
	env["STORAGE_DIR"] = storageDirectory
	replica := newShippedCollector(t, "replica", env, c.overlay)
	replica.AddOverlay(fmt.Sprintf("exporters::otlp_grpc::headers::replica: %q", replica.GRPC))
	c.storageDirectories[replica] = storageDirectory
	return replica
}

// getResolverOverlay lists c.replicas. Replicas on one host differ in port, which DNS can't say.
func (c *tiers) getResolverOverlay() string {
	var addresses []string
	for _, replica := range c.replicas {
		addresses = append(addresses, strconv.Quote(replica.GRPC))
	}
	return "exporters::load_balancing::resolver: {dns: {enabled: false}, static: {hostnames: [" + strings.Join(addresses, ", ") + "]}}"
}

// updateBalancer makes the balancer route to c.replicas.
func (c *tiers) updateBalancer() {
	c.balancer.Kill()
	c.balancer.AddOverlay(c.getResolverOverlay())
	c.balancer.Start()
}

// replaceReplicas ends each replica in turn, and starts another with its volume and a new address.
func (c *tiers) replaceReplicas(t *testing.T, end func(*harness.Collector)) {
	t.Helper()
	for i, replica := range c.replicas {
		end(replica.Collector)
		c.replicas[i] = c.newReplica(t, c.storageDirectories[replica])
		c.replicas[i].Start()
	}
	c.updateBalancer()
}

// sumMetric adds up one of the validator's metrics over c.replicas.
func (c *tiers) sumMetric(name string, labels ...string) (sum int) {
	for _, replica := range c.replicas {
		sum += replica.Metrics().SumValidator(name, labels...)
	}
	return sum
}

// spanResult is what must not depend on the number of replicas.
type spanResult struct {
	Findings                []string
	IssuerTrace, IssuerSpan string
}

func collectSpanResults(batches []ptrace.Traces) map[harness.SpanKey]spanResult {
	all := map[harness.SpanKey]spanResult{}
	for span := range corpus.Spans(batches...) {
		result := spanResult{
			IssuerTrace: corpus.Value(span.Attributes(), "issuer.trace_id").Str(),
			IssuerSpan:  corpus.Value(span.Attributes(), "issuer.span_id").Str(),
		}
		for _, finding := range corpus.Read([]ptrace.Traces{harness.Request(span)}, nil).Findings {
			result.Findings = append(result.Findings, finding.Rule+" "+finding.Level)
		}
		all[harness.KeyOf(span)] = result
	}
	return all
}

// corpusRequests has each case of the corpus as one request, so that no pause of this machine can make a span late.
type corpusRequests struct {
	requests  []ptrace.Traces
	spanNames map[harness.SpanKey]string
}

func loadCorpus(t *testing.T) corpusRequests {
	loaded := corpusRequests{spanNames: map[harness.SpanKey]string{}}
	for _, scenario := range corpus.StreamCases(t, "*") {
		whole := ptrace.NewTraces()
		for _, request := range scenario.Requests(t) {
			request.ResourceSpans().MoveAndAppendTo(whole.ResourceSpans())
		}
		for span := range corpus.Spans(whole) {
			loaded.spanNames[harness.KeyOf(span)] = scenario.Name + ": " + span.Name()
		}
		loaded.requests = append(loaded.requests, whole)
	}
	return loaded
}

// assertSameResults fails unless both backends have the same tokens, and the same findings and joins on each span.
func (r corpusRequests) assertSameResults(t *testing.T, single, replicated *harness.Backend) {
	t.Helper()
	expected, actual := collectSpanResults(single.Traces()), collectSpanResults(replicated.Traces())
	for key := range expected {
		assert.Equal(t, expected[key], actual[key], r.spanNames[key])
	}
	result := corpus.Read(single.Traces(), nil)
	assert.Equal(t, result.Tokens, corpus.Read(replicated.Traces(), nil).Tokens)
	t.Logf("%d cases, %d spans, %d findings", len(r.requests), len(expected), len(result.Findings))
}

func TestReplicasEvaluateTheCorpusAsOneCollectorDoes(t *testing.T) {
	c, singleBackend := startTiers(t, corpusWaits), harness.StartBackend(t)
	single := startShippedCollector(t, "gateway", newBackendVariables(singleBackend, nil), corpusWaits)
	loaded := loadCorpus(t)
	for _, request := range loaded.requests {
		single.send(t, request)
		c.balancer.send(t, request)
	}
	singleBackend.WaitForSpans(harness.CountSpans(loaded.requests...))
	c.backend.WaitForSpans(harness.CountSpans(loaded.requests...))
	loaded.assertSameResults(t, singleBackend, c.backend)

	actual := collectSpanResults(c.backend.Traces())
	replicaOf := c.mapTracesToReplicas(t)
	joins, acrossReplicas := 0, 0
	for key, j := range actual {
		if j.IssuerTrace != "" {
			joins++
			if replicaOf[j.IssuerTrace] != replicaOf[key.Trace.String()] {
				acrossReplicas++
			}
		}
	}
	t.Logf("%d joins across traces, %d of them across replicas", joins, acrossReplicas)
	assert.Positive(t, acrossReplicas)
	secondsLeft, err := strconv.Atoi(c.redis.runCommand(t, "TTL", c.redis.runCommand(t, "RANDOMKEY")))
	require.NoError(t, err)
	assert.Positive(t, secondsLeft, "keys must expire")
}

// mapTracesToReplicas requires that each trace came through one replica, and says which.
func (c *tiers) mapTracesToReplicas(t *testing.T) map[string]string {
	t.Helper()
	replicaOf := map[string]string{}
	for _, batch := range c.backend.Batches() {
		replica := batch.Metadata.Get("replica")[0]
		for id := range corpus.TraceIDs(batch.Traces) {
			require.Contains(t, []string{"", replica}, replicaOf[id.String()])
			replicaOf[id.String()] = replica
		}
	}
	require.Len(t, slices.Compact(slices.Sorted(maps.Values(replicaOf))), len(c.replicas))
	return replicaOf
}

func TestRestartsAndAnOutageOfRedisLoseNoAcknowledgedSpan(t *testing.T) {
	c := startTiers(t, "processors::gen_ai_validator::decision_wait: 1s")
	c.backend.KeepCountsOnly()
	load := startTraffic(t, c.balancer)
	waitForHeldSpans := func(replica *shippedCollector) {
		load.waitForAcknowledgments(t)
		harness.WaitUntil(t, "held spans", func() bool { return replica.Metrics().SumValidator("held_spans") > 0 })
	}

	waitForHeldSpans(c.replicas[0])
	c.replicas[0].Stop()
	c.replicas[0].Start()

	waitForHeldSpans(c.replicas[1])
	c.replicas[1].Kill()
	c.replicas[1].Start()

	waitForHeldSpans(c.replicas[2])
	c.redis.stop()
	for _, replica := range c.replicas {
		harness.WaitUntil(t, "the outage to be noticed", func() bool { return replica.Metrics().SumValidator("correlation_errors") > 0 })
	}
	load.waitForAcknowledgments(t)

	// A balancer that had acknowledged what it only queued would lose it here.
	c.replicas[2].Kill()
	failures := func() float64 {
		return c.balancer.Metrics().Sum("otelcol_loadbalancer_backend_outcome", "endpoint="+c.replicas[2].GRPC, "success=false")
	}
	earlier := failures()
	harness.WaitUntil(t, "the balancer to miss the replica", func() bool { return failures() > earlier })
	c.balancer.Kill()
	c.replicas[2].Start()
	c.balancer.Start()
	load.waitForAcknowledgments(t)

	acknowledged := load.stop()
	c.backend.WaitForSpans(acknowledged)
	t.Logf("all %d acknowledged spans arrived", len(acknowledged))
}

// The balancer retries a whole request when one replica fails its part of it.
func TestBalancerRetriesCountNoTokenTwice(t *testing.T) {
	c, load := startTiers(t, shortWaits), harness.NewLoad(1)
	stopped := c.replicas[0]
	stopped.Stop()
	request := load.Request(60)
	result := make(chan int, 1)
	go func() {
		statusCode, _ := c.balancer.post(request) // statusCode is 0 after an error.
		result <- statusCode
	}()
	harness.WaitUntil(t, "the balancer to retry", func() bool {
		return c.balancer.Metrics().Sum("otelcol_loadbalancer_backend_outcome", "endpoint="+stopped.GRPC, "success=false") >= 5
	})
	stopped.Start()
	require.Equal(t, http.StatusOK, <-result)
	c.backend.WaitForSpans(harness.CountSpans(request))

	harness.WaitUntil(t, "held_spans to be 0", func() bool { return c.sumMetric("held_spans") == 0 })
	// A shard flushes its metrics after it has passed the spans on.
	harness.WaitUntil(t, "the tokens to be counted", func() bool { return c.sumMetric("tokens_counted", "type=input") >= int(load.BilledTokens.Input) })
	assert.Positive(t, c.sumMetric("spans_redelivered"))
	assert.Equal(t, int(load.BilledTokens.Input), c.sumMetric("tokens_counted", "type=input"))
}

// traffic is a steady stream of healthy runs and orphans from several senders.
type traffic struct {
	acknowledged atomic.Int64
	stop         func() harness.SpanCounts
}

func startTraffic(t *testing.T, to *shippedCollector) *traffic {
	var senders sync.WaitGroup
	var stopped atomic.Bool
	load, delivered := new(traffic), make([][]ptrace.Traces, 4)
	for i := range delivered {
		senders.Go(func() {
			source := harness.NewLoad(uint64(i))
			for pace := time.Tick(20 * time.Millisecond); !stopped.Load(); <-pace {
				request := source.Request(4)
				newRunRequest(newRunWithOrphanedTool(source)).ResourceSpans().MoveAndAppendTo(request.ResourceSpans())
				if status, err := to.post(request); err == nil && status == http.StatusOK {
					delivered[i] = append(delivered[i], request)
					load.acknowledged.Add(1)
				}
			}
		})
	}
	load.stop = sync.OnceValue(func() harness.SpanCounts {
		stopped.Store(true)
		senders.Wait()
		return harness.CountSpans(slices.Concat(delivered...)...)
	})
	t.Cleanup(func() { load.stop() })
	return load
}

func (l *traffic) waitForAcknowledgments(t *testing.T) {
	t.Helper()
	expected := l.acknowledged.Load() + 200
	harness.WaitUntil(t, "more requests to be acknowledged", func() bool { return l.acknowledged.Load() >= expected })
}
