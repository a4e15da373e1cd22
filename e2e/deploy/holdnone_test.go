package deploy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

func readHoldNoneOverlay(t *testing.T) string {
	t.Helper()
	return string(readFile(t, harness.Path("deploy/collector/hold-none.yaml")))
}

// newAnnotatedRequest returns a run as an earlier validator exports it from its quarantine.
func newAnnotatedRequest(load *harness.Load) ptrace.Traces {
	request := load.Request(1)
	for span, resource := range corpus.Spans(request) {
		resource.Attributes().PutBool("gen_ai_validator.quarantined", true)
		span.Attributes().PutStr("gen_ai_validator.verdict", "faulty")
	}
	return request
}

func assertSameRequests(t *testing.T, expected ptrace.Traces, actual []ptrace.Traces) {
	t.Helper()
	require.Len(t, actual, 1)
	expectedJSON, err := new(ptrace.JSONMarshaler).MarshalTraces(expected)
	require.NoError(t, err)
	actualJSON, err := new(ptrace.JSONMarshaler).MarshalTraces(actual[0])
	require.NoError(t, err)
	assert.JSONEq(t, string(expectedJSON), string(actualJSON))
}

func TestHoldNoneForwardsWhatAnEarlierValidatorHasQuarantined(t *testing.T) {
	runConcurrently(t, []string{"gateway", "replica"}, func(t *testing.T, name string) {
		backend, request := harness.StartBackend(t), newAnnotatedRequest(harness.NewLoad(1))
		startDeployment(t, name, backend.Address, "hold: none").sendRequest(t, request)
		assertSameRequests(t, request, backend.Traces())
	})
}

func TestHoldNoneOverlayKeepsSpansThroughAnOutageAReloadAndACrash(t *testing.T) {
	runConcurrently(t, []string{"gateway", "multi-tenant", "replica", "sidecar"}, func(t *testing.T, name string) {
		backend, load := harness.StartBackend(t), harness.NewLoad(1)
		backend.Refuse(harness.Unavailable)
		collector := startShippedCollector(t, name, newBackendVariables(backend, nil), readHoldNoneOverlay(t), shortWaits,
			"processors::gen_ai_validator/queue: {shutdown_timeout: 1s, "+shortRetries+"}")
		d := &deployment{collector: collector}
		d.connectTo(t, collector)
		request := d.sendRequest(t, newAnnotatedRequest(load), "x-scope-orgid", "acme")
		harness.WaitUntil(t, "the run's record", func() bool { return corpus.ReadEmitted(backend.Logs()...).SumTokens() == load.BilledTokens })
		collector.Reload()
		collector.Kill()
		backend.Refuse(nil)
		collector.Start()

		backend.WaitForSpans(harness.CountSpans(request))
		assertSameRequests(t, request, backend.Traces())
		if name == "multi-tenant" {
			assert.Equal(t, []string{"acme"}, backend.Batches()[0].Metadata.Get("x-scope-orgid"))
		}
	})
}

func TestHoldNoneRecordsMatchTheCommand(t *testing.T) {
	t.Parallel()
	backend, traffic := harness.StartBackend(t), newBillingTraffic(t)
	gateway := startShippedCollector(t, "gateway", newBackendVariables(backend, nil), readHoldNoneOverlay(t), newBillingOverlay())
	for _, request := range traffic.listRequests() {
		gateway.send(t, request)
	}
	backend.WaitForSpans(harness.CountSpans(traffic.listRequests()...))
	// held_spans omits the spans that are buffered as metadata.
	harness.WaitUntil(t, "the first release", func() bool { return gateway.Metrics().SumValidator("outlines") > 0 })
	assertRecordsMatchTheCommand(t, traffic, backend, gateway)
}
