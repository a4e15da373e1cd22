package harness

import (
	"context"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Sender is an OTLP/gRPC client that records which spans were acknowledged.
// It is safe for concurrent use.
type Sender struct {
	tb      testing.TB
	client  ptraceotlp.GRPCClient
	headers []string

	mutex        sync.Mutex
	acknowledged SpanCounts
}

// NewSender returns a sender. Headers are pairs of name and value.
func NewSender(tb testing.TB, address string, headers ...string) *Sender {
	tb.Helper()
	const reconnect = 20 * time.Millisecond
	connection, err := grpc.NewClient(address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: reconnect, Multiplier: 1, MaxDelay: reconnect},
			MinConnectTimeout: Timeout,
		}))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, connection.Close()) })
	return &Sender{tb: tb, client: ptraceotlp.NewGRPCClient(connection), headers: headers, acknowledged: SpanCounts{}}
}

// Export makes one attempt, once the server can be reached.
func (s *Sender) Export(traces ptrace.Traces) error {
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(s.tb.Context(), s.headers...), Timeout)
	defer cancel()
	if _, err := s.client.Export(ctx, ptraceotlp.NewExportRequestFromTraces(traces), grpc.WaitForReady(true)); err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.acknowledged.add(traces)
	return nil
}

// Deliver retries a request while the server is unavailable, as an SDK does.
func (s *Sender) Deliver(traces ptrace.Traces) (err error) {
	poll(func() bool {
		err = s.Export(traces)
		return status.Code(err) != codes.Unavailable
	})
	return err
}

// Send requires that each request is acknowledged at the first attempt.
func (s *Sender) Send(requests ...ptrace.Traces) {
	s.tb.Helper()
	for _, request := range requests {
		require.NoError(s.tb, s.Export(request))
	}
}

// Acknowledged returns how often each span was acknowledged.
func (s *Sender) Acknowledged() SpanCounts {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return maps.Clone(s.acknowledged)
}
