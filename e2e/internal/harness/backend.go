package harness

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip" // The Collector's exporter compresses by default.
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Batch is one request that a Backend accepted.
type Batch struct {
	Traces   ptrace.Traces
	Metadata metadata.MD
}

// Backend is an OTLP/gRPC server that records what it gets. It keeps gRPC's
// default limit of 4 MiB a request, as most backends do.
type Backend struct {
	ptraceotlp.UnimplementedGRPCServer
	Address string

	tb     testing.TB
	server *grpc.Server

	mutex      sync.Mutex
	batches    []Batch
	spans      SpanCounts
	countsOnly bool
	latency    time.Duration
	refuse     func(ptrace.Traces) error
	refused    int
	logs       logsService
}

// StartBackend starts a backend on a free address.
func StartBackend(tb testing.TB) *Backend {
	tb.Helper()
	b := &Backend{Address: FindFreeAddress(tb), tb: tb, spans: SpanCounts{}}
	b.Up()
	tb.Cleanup(b.Down)
	return b
}

// Up brings the backend back, at the same address.
func (b *Backend) Up() {
	b.tb.Helper()
	listener, err := net.Listen("tcp", b.Address)
	require.NoError(b.tb, err)
	server := grpc.NewServer()
	ptraceotlp.RegisterGRPCServer(server, b)
	plogotlp.RegisterGRPCServer(server, &b.logs)
	b.server = server
	go func() { _ = server.Serve(listener) }() // It returns when Down stops it.
}

// Down closes the backend's port and connections.
func (b *Backend) Down() { b.server.Stop() }

// KeepCountsOnly makes the backend count spans without keeping them, for large loads.
func (b *Backend) KeepCountsOnly() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.countsOnly = true
}

// SetLatency delays each response, so that the backend has spans whose delivery is not yet acknowledged.
func (b *Backend) SetLatency(latency time.Duration) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.latency = latency
}

// Refuse makes the backend discard each request for which refuse returns an error, and respond with that
// error. With nil it accepts every request again.
func (b *Backend) Refuse(refuse func(ptrace.Traces) error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.refuse = refuse
}

// Refused returns how many requests were refused.
func (b *Backend) Refused() int {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.refused
}

// Unavailable simulates an outage when it is passed to Refuse. Unlike with Down, the next attempt after
// the outage succeeds, with no wait for gRPC to reconnect.
func Unavailable(ptrace.Traces) error { return status.Error(codes.Unavailable, "out of service") }

// Export implements the OTLP service.
func (b *Backend) Export(ctx context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	latency, err := b.record(ctx, request)
	time.Sleep(latency)
	return ptraceotlp.NewExportResponse(), err
}

func (b *Backend) record(ctx context.Context, request ptraceotlp.ExportRequest) (latency time.Duration, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.refuse != nil {
		if err := b.refuse(request.Traces()); err != nil {
			b.refused++
			return b.latency, err
		}
	}
	b.spans.add(request.Traces())
	if !b.countsOnly {
		headers, _ := metadata.FromIncomingContext(ctx)
		b.batches = append(b.batches, Batch{request.Traces(), headers})
	}
	return b.latency, nil
}

// Batches returns the requests so far.
func (b *Backend) Batches() []Batch {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return slices.Clone(b.batches)
}

// Traces returns the content of the requests so far.
func (b *Backend) Traces() []ptrace.Traces {
	var traces []ptrace.Traces
	for _, batch := range b.Batches() {
		traces = append(traces, batch.Traces)
	}
	return traces
}

// Spans returns how often each span has arrived.
func (b *Backend) Spans() SpanCounts {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return maps.Clone(b.spans)
}

// WaitForSpans waits until each of the spans has arrived.
func (b *Backend) WaitForSpans(spans SpanCounts) {
	b.tb.Helper()
	missing := slices.Collect(maps.Keys(spans))
	arrived := poll(func() bool {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		missing = slices.DeleteFunc(missing, func(key SpanKey) bool { return b.spans[key] > 0 })
		return len(missing) == 0
	})
	require.True(b.tb, arrived, "%d of %d spans never arrived, among them %v", len(missing), len(spans), missing[:min(3, len(missing))])
}
