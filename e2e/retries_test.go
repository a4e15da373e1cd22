package e2e

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

// newHTTPExporterOverlay returns an overlay that exports to the backend over OTLP/HTTP, where a refusal is the status 400.
func newHTTPExporterOverlay(t *testing.T, backend *harness.Backend) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := ptraceotlp.NewExportRequest()
		body, err := io.ReadAll(r.Body)
		if !assert.NoError(t, err) || !assert.NoError(t, request.UnmarshalProto(body)) {
			return
		}
		if _, err := backend.Export(r.Context(), request); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf(`
exporters::otlp_http: {endpoint: %q, compression: none, sending_queue: {wait_for_result: true}}
service::pipelines::traces::exporters: [otlp_http]`, server.URL)
}

func setService(service string, request ptrace.Traces) ptrace.Traces {
	request.ResourceSpans().At(0).Resource().Attributes().PutStr("service.name", service)
	return request
}

func TestSpanThatTheBackendRejectsIsTheOnlyLoss(t *testing.T) {
	t.Parallel()
	for name, position := range map[string]int{"first": 0, "in the middle": 50, "last": 100} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend, load := harness.StartBackend(t), harness.NewLoad(1)
			var healthy []ptrace.Traces
			for i := range 100 {
				healthy = append(healthy, setService(fmt.Sprintf("service-%d", i), load.Request(5)))
			}
			rejected := harness.NewLoad(2).Run().Agent
			backend.Refuse(func(request ptrace.Traces) error {
				if harness.CountSpans(request)[harness.KeyOf(rejected)] > 0 {
					return assert.AnError
				}
				return nil
			})
			// All are sent within one decision wait, so the first batches after the start include the rejected span.
			collector := harness.StartCollector(t, newPipelineOptions(backend.Address, longDecisionWait, newHTTPExporterOverlay(t, backend)))
			harness.NewSender(t, collector.GRPC).Send(slices.Insert(slices.Clone(healthy), position, setService("culprit", harness.Request(rejected)))...)

			require.Equal(t, 1, waitUntilDrained(t, collector).SumValidator("spans_failed"))
			assertEachOnce(t, harness.CountSpans(healthy...), backend.Spans())
			assertHealthy(t, backend, load.BilledTokens)
			assert.Regexp(t, `(?m)\t(warn|error)\t.*gen_ai_validator.*culprit`, collector.Log())
		})
	}
}

// startWithFailingExporter adds a second exporter, whose backend is out of service.
func startWithFailingExporter(t *testing.T, initial, maxInterval time.Duration) (sender *harness.Sender, collector *harness.Collector, healthy, failing *harness.Backend) {
	t.Helper()
	failing = harness.StartBackend(t)
	failing.Refuse(harness.Unavailable)
	sender, collector, healthy = startPipeline(t, shortDecisionWait,
		newValidatorOverlay(fmt.Sprintf("retry_on_failure: {initial_interval: %s, max_interval: %s}", initial, maxInterval)),
		fmt.Sprintf(`
exporters::otlp_grpc/failing: {endpoint: %q, tls: {insecure: true}, sending_queue: {enabled: false}, retry_on_failure: {enabled: false}}
service::pipelines::traces::exporters: [otlp_grpc/backend, otlp_grpc/failing]`, failing.Address))
	return sender, collector, healthy, failing
}

func TestOutageOfOneExporterSendsTheOtherFewCopies(t *testing.T) {
	t.Parallel()
	const scale = 60 // The default intervals and ten minutes are all divided by it.
	sender, collector, healthy, failing := startWithFailingExporter(t, time.Second/scale, time.Minute/scale)
	startTime := time.Now()
	sender.Send(harness.NewLoad(1).Request(50))
	// A slow machine makes fewer attempts in this time, never more.
	time.Sleep(time.Until(startTime.Add(10 * time.Minute / scale)))
	copies := slices.Collect(maps.Values(healthy.Spans()))
	require.Len(t, copies, len(sender.Acknowledged()))
	assert.LessOrEqual(t, slices.Max(copies), 15)
	assert.Greater(t, slices.Min(copies), 1, "every span is retried")

	failing.Refuse(nil)
	assert.Zero(t, waitUntilDrained(t, collector).SumValidator("spans_failed"))
	assertEachOnce(t, sender.Acknowledged(), failing.Spans())
}

func TestRetriesResumeOnceNewSpansAreAccepted(t *testing.T) {
	t.Parallel()
	sender, collector, healthy, failing := startWithFailingExporter(t, time.Hour, time.Hour)
	// One run is one batch, so no other send is in flight when the outage ends.
	load := harness.NewLoad(1)
	sender.Send(load.Request(1))
	healthy.WaitForSpans(sender.Acknowledged())
	harness.WaitUntil(t, "a failed attempt", func() bool { return failing.Refused() > 0 })

	failing.Refuse(nil)
	sender.Send(load.Request(1))

	assert.Zero(t, waitUntilDrained(t, collector).SumValidator("spans_failed"))
	assertEachOnce(t, sender.Acknowledged(), failing.Spans())
}
