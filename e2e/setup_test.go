package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

var (
	// longDecisionWait is a decision wait longer than the gaps between a trace's requests, even on a busy machine.
	longDecisionWait = newWaitOverlay(2 * time.Second)
	// shortDecisionWait is a decision wait for tests in which a trace may be released in parts.
	shortDecisionWait = newWaitOverlay(200 * time.Millisecond)
	// holdUntilStop releases nothing by a timer.
	holdUntilStop = newWaitOverlay(time.Hour)
)

const fileStorage = `
extensions::file_storage::directory: .
service::extensions: [file_storage]
processors::gen_ai_validator::storage: file_storage
`

func newWaitOverlay(wait time.Duration) string {
	return newValidatorOverlay(fmt.Sprintf("decision_wait: %s, decision_wait_after_root_received: %[1]s", wait))
}

// newValidatorOverlay makes an overlay of the processor's settings, given in flow style.
func newValidatorOverlay(settings string) string {
	return "processors::gen_ai_validator: {" + settings + "}"
}

// newPipelineOptions is testdata/collector.yaml with overlays, exporting to an address.
func newPipelineOptions(backend string, overlays ...string) harness.Options {
	return harness.Options{
		Files:    []string{"testdata/collector.yaml"},
		Overlays: overlays,
		Env:      map[string]string{"BACKEND_ENDPOINT": backend},
	}
}

// startPipeline runs the plain pipeline between a sender and a backend.
func startPipeline(t *testing.T, overlays ...string) (*harness.Sender, *harness.Collector, *harness.Backend) {
	t.Helper()
	backend := harness.StartBackend(t)
	collector := harness.StartCollector(t, newPipelineOptions(backend.Address, overlays...))
	return harness.NewSender(t, collector.GRPC), collector, backend
}

// postCases sends cases byte for byte as they were captured, and returns what it sent.
func postCases(t *testing.T, collector *harness.Collector, cases ...corpus.Case) []ptrace.Traces {
	t.Helper()
	var sent []ptrace.Traces
	for _, c := range cases {
		for _, line := range c.Lines(t) {
			response, err := http.Post("http://"+collector.HTTP+"/v1/traces", "application/json", bytes.NewReader(line))
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.Equal(t, http.StatusOK, response.StatusCode, c.Name)
		}
		sent = append(sent, c.Requests(t)...)
	}
	return sent
}

// findPlainSDKCase returns one scenario of the plain Python SDK.
func findPlainSDKCase(t *testing.T, scenario string) corpus.Case {
	t.Helper()
	for _, c := range corpus.Cases(t, "py-plain-sdk") {
		if c.Name == "py-plain-sdk/"+scenario {
			return c
		}
	}
	require.FailNow(t, "no such scenario", scenario)
	return corpus.Case{}
}

// waitUntilDrained waits until the Collector holds no span, checks that its counts
// add up, and returns its metrics.
func waitUntilDrained(t *testing.T, collector *harness.Collector) (metrics harness.Metrics) {
	t.Helper()
	harness.WaitUntil(t, "the Collector to hold no span", func() bool { return collector.Metrics().SumValidator("held_spans") == 0 })
	// A scrape is not atomic, so take another now that the counters are stable.
	metrics = collector.Metrics()
	completedCount := 0
	for _, outcome := range []string{"forwarded", "dropped", "discarded", "failed"} {
		completedCount += metrics.SumValidator("spans_" + outcome)
	}
	assert.Equal(t, metrics.SumValidator("spans_received"), completedCount, "received = forwarded + dropped + discarded + failed")
	return metrics
}
