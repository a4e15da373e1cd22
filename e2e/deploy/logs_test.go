package deploy

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// postLogs requires that a request in OTLP/JSON is acknowledged.
func (s *shippedCollector) postLogs(t *testing.T, body []byte) {
	t.Helper()
	scheme := "https://"
	if s.name == "sidecar" {
		scheme = "http://"
	}
	request, err := http.NewRequest(http.MethodPost, scheme+s.HTTP+"/v1/logs", bytes.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+ingestToken)
	response, err := s.client.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
}

func marshalLogs(t *testing.T, logs plog.Logs) []byte {
	t.Helper()
	body, err := new(plog.JSONMarshaler).MarshalLogs(logs)
	require.NoError(t, err)
	return body
}

// assertCorpusWithLogs sends the cases that have log records to entry, and compares what backend receives with their expectations.
func assertCorpusWithLogs(t *testing.T, entry *shippedCollector, backend *harness.Backend) {
	t.Helper()
	cases := corpus.LogCases(t)
	var sent []ptrace.Traces
	for _, c := range cases {
		for _, line := range c.LogLines(t) {
			entry.postLogs(t, line)
		}
		// As one request, so that no pause of this machine can make a span late.
		whole := ptrace.NewTraces()
		for _, request := range c.Requests(t) {
			request.ResourceSpans().MoveAndAppendTo(whole.ResourceSpans())
		}
		entry.sendByGRPC(t, whole)
		sent = append(sent, whole)
	}
	backend.WaitForSpans(harness.CountSpans(sent...))
	for i, c := range cases {
		assert.Empty(t, c.ListMismatches(corpus.Read(backend.Traces(), corpus.TraceIDs(sent[i]))))
	}
}

// countApplicationLogs returns the number of log records in backend that no validator has emitted.
func countApplicationLogs(backend *harness.Backend) (count int) {
	requests := backend.Logs()
	for _, request := range requests {
		count += request.LogRecordCount()
	}
	emitted := corpus.ReadEmitted(requests...)
	return count - len(emitted.Runs) - len(emitted.Findings) - emitted.CopyCount
}

// assertLogsAreDiscarded checks that no application's log record was exported, and that no record's content is on disk.
func assertLogsAreDiscarded(t *testing.T, s *shippedCollector, backend *harness.Backend) {
	t.Helper()
	assert.Zero(t, countApplicationLogs(backend))
	assert.Zero(t, s.Metrics().Sum("otelcol_exporter_send_failed_log_records"))
	assert.NotContains(t, s.Log(), "Exporting failed")
	directory := os.DirFS(s.Dir)
	require.NoError(t, fs.WalkDir(directory, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(directory, path)
		assert.False(t, bytes.Contains(content, []byte(tracetest.LoggedContent)), path)
		return err
	}))
}

func TestShippedCollectorsReadLogsAndDiscardThem(t *testing.T) {
	names := slices.DeleteFunc(slices.Clone(processorConfigs), func(name string) bool { return name == "replica" })
	runConcurrently(t, names, func(t *testing.T, name string) {
		backend := harness.StartBackend(t)
		env := newBackendVariables(backend, variables{"SAMPLING_PERCENTAGE": "100", "SECOND_BACKEND_ENDPOINT": harness.StartBackend(t).Address})
		s := startShippedCollector(t, name, env, "processors::gen_ai_validator::decision_wait: 2s")
		// The instances that a reload creates must find each other too.
		s.Reload()
		s.postLogs(t, marshalLogs(t, tracetest.Trace(1).Logs("chat", "call_7f3a9c2e41d8a")))
		assertCorpusWithLogs(t, s, backend)
		assertLogsAreDiscarded(t, s, backend)
	})
}

func TestReplicasReadLogsThroughTheBalancer(t *testing.T) {
	c := startTiers(t, "processors::gen_ai_validator::decision_wait: 5s")
	c.balancer.postLogs(t, marshalLogs(t, tracetest.Trace(1).Logs("chat", "call_7f3a9c2e41d8a")))
	assertCorpusWithLogs(t, c.balancer, c.backend)
	for _, s := range append(c.replicas, c.balancer) {
		assertLogsAreDiscarded(t, s, c.backend)
	}
}

func TestLogsReachTheBackendOnlyWithLogsExporter(t *testing.T) {
	for exporter, expectedCount := range map[string]int{"": 0, "otlp_grpc": 1} {
		backend := harness.StartBackend(t)
		env := newBackendVariables(backend, nil)
		if exporter != "" {
			env["LOGS_EXPORTER"] = exporter
		}
		gateway := startShippedCollector(t, "gateway", env)
		gateway.postLogs(t, marshalLogs(t, tracetest.Trace(1).Logs("chat", "call_7f3a9c2e41d8a")))
		gateway.Stop()
		assert.Equal(t, expectedCount, countApplicationLogs(backend))
	}
}
