package processor_test

import (
	"context"
	"encoding/binary"
	"hash/fnv"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
)

// A cluster is replicas that share a Redis, each with a disk of its own.
type cluster struct {
	*testing.T
	yaml  string
	redis *streamtest.Redis
	// expiration applies to the replicas that start next. The default is that of deploy/collector/replica.yaml.
	expiration time.Duration
	running    []*replica
	// ended has the metrics and output of the replicas that were stopped or killed.
	ended      []*testProcessor
	startCount uint64
	// emitsRecords gives each replica a logs pipeline. records has what the replicas in ended have emitted.
	emitsRecords bool
	records      []plog.Logs
}

type replica struct {
	*testProcessor
	// address differs after each start.
	address uint64
	disk    *fakeStorage
	client  *streamtest.RedisClient
	// sink is nil unless the cluster emits records.
	sink *recordSink
}

type redisExtension struct {
	component.StartFunc
	component.ShutdownFunc
	client storage.Client
}

func (e *redisExtension) GetClient(context.Context, component.Kind, component.ID, string) (storage.Client, error) {
	return e.client, nil
}

func startCluster(t *testing.T, yaml string, replicaCount int) *cluster {
	c := &cluster{T: t, yaml: yaml, redis: streamtest.NewRedis(1), expiration: 90 * time.Minute}
	c.redis.SetLatency(time.Millisecond)
	for range replicaCount {
		c.start(newFakeStorage())
	}
	return c
}

func startClusterWithRecords(t *testing.T, yaml string, replicaCount int) *cluster {
	c := startCluster(t, yaml, 0)
	c.emitsRecords = true
	for range replicaCount {
		c.start(newFakeStorage())
	}
	return c
}

func (c *cluster) start(disk *fakeStorage) *replica {
	c.startCount++
	r := &replica{address: c.startCount, disk: disk, client: c.redis.NewClient(c.expiration)}
	r.testProcessor = newTestProcessor(c, genaivalidatorprocessor.NewFactory(), "storage: store, correlation: {storage: redis}, "+c.yaml, disk)
	r.extensions[component.MustNewID("redis")] = &redisExtension{client: r.client}
	if c.emitsRecords {
		r.sink = newRecordSink(r.testProcessor)
		r.sink.start()
	}
	require.NoError(c, r.Start(c.Context(), r))
	c.running = append(c.running, r)
	return r
}

// stop shuts r down, and returns its disk.
func (c *cluster) stop(r *replica) *fakeStorage {
	r.stop()
	c.remove(r, r.testProcessor)
	return r.disk
}

// kill ends r as kill -9 does, and returns its disk. What r does from then on is invisible.
func (c *cluster) kill(r *replica) *fakeStorage {
	synctest.Wait()
	disk := r.disk.snapshot()
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(frozenMetrics(r.collectMetrics())))
	sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	c.remove(r, &testProcessor{TB: c, metrics: reader, batches: r.output()})
	// This fails the pending leases, so r goes on to release their traces. That must not be in its disk or its metrics.
	r.client.Disconnect()
	r.stop()
	return disk
}

type frozenMetrics []metricdata.Metrics

func (m frozenMetrics) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	return []metricdata.ScopeMetrics{{Metrics: m}}, nil
}

func (c *cluster) remove(r *replica, remains *testProcessor) {
	c.running = slices.DeleteFunc(c.running, func(other *replica) bool { return other == r })
	c.ended = append(c.ended, remains)
	if r.sink != nil {
		c.records = append(c.records, r.sink.listRequests()...)
	}
}

// readEmitted returns the records of every replica that has ever run.
func (c *cluster) readEmitted() corpus.Emitted {
	requests := slices.Clone(c.records)
	for _, r := range c.running {
		requests = append(requests, r.sink.listRequests()...)
	}
	return corpus.ReadEmitted(requests...)
}

// restartAll restarts each replica in turn, with its disk and a new address.
func (c *cluster) restartAll() {
	for _, r := range slices.Clone(c.running) {
		c.start(c.stop(r))
	}
}

// hasLease reports whether any replica holds a trace's lock.
func (c *cluster) hasLease() (isHeld bool) {
	c.redis.Update(func(key string, value []byte) []byte {
		isHeld = isHeld || (strings.HasSuffix(key, "/holder") && string(value) != "-")
		return value
	})
	return isHeld
}

// listProcessors returns every replica that has ever run.
func (c *cluster) listProcessors() []*testProcessor {
	all := slices.Clone(c.ended)
	for _, r := range c.running {
		all = append(all, r.testProcessor)
	}
	return all
}

func (c *cluster) collectCounts() seriesCounts { return collectCounts(c.listProcessors()...) }

// mergeOutput returns a processor that has only the output of all replicas.
func (c *cluster) mergeOutput() *testProcessor {
	return &testProcessor{TB: c, batches: collectOutput(c.listProcessors())}
}

// route sends each trace of request to one of the running replicas. As with load_balancing, that
// depends on their addresses. Balancers whose rings differ have different values of ring.
func (c *cluster) route(ring uint64, request ptrace.Traces) {
	getWeight := func(r *replica, id pcommon.TraceID) uint64 {
		hash := fnv.New64a()
		_, _ = hash.Write(binary.BigEndian.AppendUint64(id[:], r.address<<8|ring)) // It never fails.
		return hash.Sum64() * 0x9e3779b97f4a7c15
	}
	for _, r := range c.running {
		r.sendAll(selectSpans([]ptrace.Traces{request}, func(_ int, span ptrace.Span) bool {
			return !slices.ContainsFunc(c.running, func(other *replica) bool { return getWeight(other, span.TraceID()) > getWeight(r, span.TraceID()) })
		})...)
	}
}

// selectSpans returns copies of requests with only the spans that match. spanIndex counts across requests.
func selectSpans(requests []ptrace.Traces, matches func(spanIndex int, span ptrace.Span) bool) (selected []ptrace.Traces) {
	spanIndex := -1
	for _, request := range requests {
		part := ptrace.NewTraces()
		request.CopyTo(part)
		removeSpans(part, func(span ptrace.Span) bool {
			spanIndex++
			return !matches(spanIndex, span)
		})
		selected = append(selected, part)
	}
	return selected
}

// countDistinctSpans returns the number of spans in batches, without copies.
func countDistinctSpans(batches ...ptrace.Traces) int {
	type identity struct {
		trace pcommon.TraceID
		span  pcommon.SpanID
	}
	seen := map[identity]bool{}
	for span := range corpus.Spans(batches...) {
		seen[identity{span.TraceID(), span.SpanID()}] = true
	}
	return len(seen)
}
