package processor_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processortest"

	"github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// A recordSink is the processor in a logs pipeline, and the consumer after it.
type recordSink struct {
	testing.TB
	processor.Logs

	mu       sync.Mutex
	requests []plog.Logs
	tenants  []string
	// respond, if set, decides each request's result.
	respond   func(context.Context, plog.Logs) error
	isRunning bool
}

// newRecordSink creates a logs pipeline for r, which must not have started.
func newRecordSink(r *testProcessor) *recordSink {
	s := &recordSink{TB: r.TB}
	set := processortest.NewNopSettings(r.factory.Type())
	set.ID = component.NewID(r.factory.Type())
	next, err := consumer.NewLogs(s.recordRequest)
	require.NoError(r, err)
	s.Logs, err = r.factory.CreateLogs(r.Context(), set, r.factory.CreateDefaultConfig(), next)
	require.NoError(r, err)
	r.Cleanup(s.stop)
	return s
}

// startWithRecords starts the processor in a traces pipeline and in a logs pipeline.
func startWithRecords(tb testing.TB, yaml string, stores ...*fakeStorage) (*testProcessor, *recordSink) {
	r := newTestProcessor(tb, genaivalidatorprocessor.NewFactory(), yaml, stores...)
	s := newRecordSink(r)
	require.NoError(tb, r.Start(tb.Context(), r))
	s.start()
	return r, s
}

func (s *recordSink) start() {
	s.setRunning(true)
	require.NoError(s, s.Start(s.Context(), nil))
}

func (s *recordSink) stop() {
	defer s.setRunning(false)
	assert.NoError(s, s.Shutdown(context.Background()))
}

func (s *recordSink) setRunning(isRunning bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isRunning = isRunning
}

func (s *recordSink) setResponse(respond func(context.Context, plog.Logs) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.respond = respond
}

// failWith makes all requests return err, which may be nil.
func (s *recordSink) failWith(err error) {
	s.setResponse(func(context.Context, plog.Logs) error { return err })
}

// recordRequest empties request even if it fails, as a consumer may.
func (s *recordSink) recordRequest(ctx context.Context, request plog.Logs) error {
	kept := plog.NewLogs()
	request.MoveTo(kept)
	s.mu.Lock()
	respond := s.respond
	assert.True(s, s.isRunning, "the consumer was called before its start or after its shutdown")
	s.mu.Unlock()
	if respond != nil {
		if err := respond(ctx, kept); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, kept)
	s.tenants = append(s.tenants, getTenant(ctx))
	return nil
}

func (s *recordSink) listRequests() []plog.Logs {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *recordSink) readEmitted() corpus.Emitted { return corpus.ReadEmitted(s.listRequests()...) }

// sumByTenant returns the tokens of all run records, with any copies.
func (s *recordSink) sumByTenant() map[string]corpus.Tokens {
	s.mu.Lock()
	defer s.mu.Unlock()
	sums := map[string]corpus.Tokens{}
	for i, tenant := range s.tenants {
		added := corpus.ReadEmitted(s.requests[i]).SumTokens()
		sums[tenant] = corpus.Tokens{Input: sums[tenant].Input + added.Input, Output: sums[tenant].Output + added.Output}
	}
	return sums
}
