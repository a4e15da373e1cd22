package collector

import (
	"context"
	"errors"
	"io"
	"regexp"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/wire"
)

const (
	sendersPerCore = 4
	// overrunTimeout is how long a measurement may take beyond its load and its decision wait.
	overrunTimeout = time.Minute
)

// The series in a Collector's metrics.
var (
	cpuSeconds        = regexp.MustCompile(`^otelcol_process_cpu_seconds`)
	correlationErrors = regexp.MustCompile(`^otelcol_processor_gen_ai_validator_correlation_errors`)
	memoryReleases    = regexp.MustCompile(`^otelcol_processor_gen_ai_validator_releases.*cause="memory`)
)

// ErrShortInput means that the Collector consumed the whole input before its rate could be measured.
var ErrShortInput = errors.New("the input ran out in the first half of the window")

// A Load describes a measurement.
type Load struct {
	Binary string
	Setup  contender.Setup
	// Rate is in spans a second, or 0 for as many as the Collector accepts.
	Rate           int
	WarmUp, Window time.Duration
	// UsesHTTP sends requests over HTTP instead of gRPC.
	UsesHTTP bool
	// ReplicaCount, if it is above 1, is the number of Collectors behind a balancer.
	ReplicaCount int
}

// An exportFunc sends one request, and returns once the Collector has accepted it.
type exportFunc func(ctx context.Context, request []byte) error

func getSenderCount() int { return sendersPerCore * runtime.GOMAXPROCS(0) }

// Result is the throughput and memory of a Collector that lost no span.
type Result struct {
	// Accepted and Delivered are in spans a second, during the window.
	Accepted, Delivered float64
	// The remaining fields are totals since the end of the startup, over all replicas.
	PeakResidentBytes, SpanCount                      int
	CPUSeconds, BalancerCPUSeconds, CorrelationErrors float64
	// MemoryReleases is the number of traces that the validator has released early because of its memory limit.
	MemoryReleases float64
}

// Run starts the Collectors, and sends it requests from [wire.Write].
func (l Load) Run(ctx context.Context, input io.Reader) (result Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, l.WarmUp+l.Window+l.Setup.DecisionWait+overrunTimeout)
	defer cancel()
	sink, err := startBackend()
	if err != nil {
		return result, err
	}
	defer sink.Stop()
	replicas := make([]*process, max(l.ReplicaCount, 1))
	for i := range replicas {
		if replicas[i], err = startCollector(ctx, l.Binary, newContenderConfig(l.Setup, sink.endpoint)); err != nil {
			return result, err
		}
		defer replicas[i].stop()
	}
	if len(replicas) == 1 {
		result, err = l.sendInput(input, replicas[0], sink)
	} else {
		result, err = l.sendThroughBalancer(ctx, input, replicas, sink)
	}
	for _, replica := range replicas {
		err = errors.Join(err, result.addUsage(replica))
	}
	return result, err
}

func (r *Result) addUsage(replica *process) error {
	peakBytes, err := replica.peakResidentBytes()
	r.PeakResidentBytes += peakBytes
	r.CPUSeconds -= replica.startupCPUSeconds
	return errors.Join(err, replica.sumMetrics(map[*regexp.Regexp]*float64{
		cpuSeconds: &r.CPUSeconds, correlationErrors: &r.CorrelationErrors, memoryReleases: &r.MemoryReleases,
	}))
}

func (l Load) sendThroughBalancer(ctx context.Context, input io.Reader, replicas []*process, sink *backend) (result Result, err error) {
	balancer, err := startCollector(ctx, l.Binary, newBalancerConfig(replicas))
	if err != nil {
		return result, err
	}
	defer balancer.stop()
	if result, err = l.sendInput(input, balancer, sink); err != nil {
		return result, err
	}
	err = balancer.sumMetrics(map[*regexp.Regexp]*float64{cpuSeconds: &result.BalancerCPUSeconds})
	result.BalancerCPUSeconds -= balancer.startupCPUSeconds
	return result, err
}

// sendInput returns the rates and the span count, once sink has every span that was sent to collector.
func (l Load) sendInput(input io.Reader, collector *process, sink *backend) (result Result, err error) {
	connection, err := newGRPCClient(collector.endpoint)
	if err != nil {
		return result, err
	}
	defer func() { _ = connection.Close() }()
	export := func(ctx context.Context, request []byte) error { return exportWithRetry(ctx, connection, request) }
	if l.UsesHTTP {
		export = newHTTPExporter(collector.httpEndpoint, getSenderCount())
	}

	requests := wire.NewReader(input, l.Rate)
	if err := sendRequests(collector.ctx, export, requests, l.WarmUp); err != nil {
		return result, err
	}
	accepted := requests.Sent.Spans()
	delivered := sink.delivered.Spans()
	startTime := time.Now()
	if err := sendRequests(collector.ctx, export, requests, l.Window); err != nil {
		return result, err
	}
	elapsed := time.Since(startTime)
	if elapsed < l.Window/2 {
		return result, ErrShortInput
	}
	result.Accepted = float64(requests.Sent.Spans()-accepted) / elapsed.Seconds()
	result.Delivered = float64(sink.delivered.Spans()-delivered) / elapsed.Seconds()
	result.SpanCount = requests.Sent.Spans()
	return result, sink.delivered.WaitFor(requests.Sent.Checksum())
}

// sendRequests exports requests concurrently, until duration has passed or the input ends.
func sendRequests(processCtx context.Context, export exportFunc, requests *wire.Reader, duration time.Duration) error {
	senders, ctx := errgroup.WithContext(processCtx)
	senders.SetLimit(getSenderCount())
	for startTime := time.Now(); time.Since(startTime) < duration && ctx.Err() == nil; {
		request, err := requests.Next(nil)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return errors.Join(err, senders.Wait())
		}
		senders.Go(func() error { return export(ctx, request) })
	}
	return errors.Join(senders.Wait(), context.Cause(processCtx))
}
