package harness

import (
	"context"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// LogsBatch is one request of log records that a Backend accepted.
type LogsBatch struct {
	Logs     plog.Logs
	Metadata metadata.MD
}

// A logsService is the part of a Backend that takes logs.
type logsService struct {
	plogotlp.UnimplementedGRPCServer

	mutex   sync.Mutex
	batches []LogsBatch
	code    codes.Code
}

// Export implements the OTLP service.
func (s *logsService) Export(ctx context.Context, request plogotlp.ExportRequest) (plogotlp.ExportResponse, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.code == codes.OK {
		headers, _ := metadata.FromIncomingContext(ctx)
		s.batches = append(s.batches, LogsBatch{request.Logs(), headers})
	}
	return plogotlp.NewExportResponse(), status.Error(s.code, "logs are refused")
}

// RefuseLogs makes the backend respond to logs with code. With codes.OK it accepts them again.
func (b *Backend) RefuseLogs(code codes.Code) {
	b.logs.mutex.Lock()
	defer b.logs.mutex.Unlock()
	b.logs.code = code
}

// LogsBatches returns the requests of log records so far.
func (b *Backend) LogsBatches() []LogsBatch {
	b.logs.mutex.Lock()
	defer b.logs.mutex.Unlock()
	return slices.Clone(b.logs.batches)
}

// Logs returns the content of those requests.
func (b *Backend) Logs() (requests []plog.Logs) {
	for _, batch := range b.LogsBatches() {
		requests = append(requests, batch.Logs)
	}
	return requests
}
