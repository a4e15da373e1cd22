package deploy

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

// validatorLabel selects the metrics of the instance that validates.
const validatorLabel = "processor=gen_ai_validator"

// overlaySmallQueue returns an overlay that limits the queue_only instance with
// the given id to 1 MiB.
func overlaySmallQueue(id string) string {
	return "processors::" + id + "::memory_limit_mib: 1"
}

// waitForFailedSends waits until backend has refused count more requests.
func waitForFailedSends(t *testing.T, backend *harness.Backend, count int) {
	t.Helper()
	expected := backend.Refused() + count
	harness.WaitUntil(t, "more failed sends", func() bool { return backend.Refused() >= expected })
}

// overflowQueue sends about 6 MB, and requires that the small queue with the id
// queueID has admitted less than half of it after further sends to failing.
func overflowQueue(t *testing.T, gateway *shippedCollector, failing *harness.Backend, queueID string) (requests []ptrace.Traces) {
	t.Helper()
	load := harness.NewLoad(2)
	load.PromptBytes = 10 << 10
	expectedRuns := gateway.Metrics().SumValidator("runs")
	for range 20 {
		requests = append(requests, load.Request(10))
		gateway.send(t, requests[len(requests)-1])
		expectedRuns += 10
	}
	harness.WaitUntil(t, "every run's release", func() bool { return gateway.Metrics().SumValidator("runs") == expectedRuns })
	waitForFailedSends(t, failing, 15)
	queuedSpans := gateway.Metrics().SumValidator("held_spans", "processor="+queueID)
	require.Positive(t, queuedSpans)
	require.Less(t, queuedSpans, len(harness.CountSpans(requests...))/2)
	return requests
}

func TestSamplerLosesNothingWhenTheQueueIsFull(t *testing.T) {
	const queueID = "gen_ai_validator/queue"
	backend := harness.StartBackend(t)
	backend.Refuse(harness.Unavailable)
	gateway := startShippedCollector(t, "tail-sampling", newBackendVariables(backend, variables{"SAMPLING_PERCENTAGE": "100"}),
		shortWaits, shortSamplerWait, overlaySmallQueue(queueID), overlayInstances(t, "tail-sampling", shortRetries))
	expected := harness.CountSpans(overflowQueue(t, gateway, backend, queueID)...)
	// An instance without queue_only would start to refuse after 2 s of errors.
	waitForFailedSends(t, backend, 25)

	backend.Refuse(nil)
	backend.WaitForSpans(expected)
	assert.Zero(t, gateway.Metrics().SumValidator("spans_refused"))
	assert.True(t, maps.Equal(expected, backend.Spans()), "each span must arrive once")
}

func TestSamplerLosesNothingAtAStopWithAFullQueue(t *testing.T) {
	const queueID = "gen_ai_validator/queue"
	backend := harness.StartBackend(t)
	backend.Refuse(harness.Unavailable)
	gateway := startShippedCollector(t, "tail-sampling", newBackendVariables(backend, variables{"SAMPLING_PERCENTAGE": "100"}),
		shortWaits, shortSamplerWait, overlaySmallQueue(queueID),
		overlayInstances(t, "tail-sampling", shortRetries), overlayInstances(t, "tail-sampling", "shutdown_timeout: 2s"))
	expected := harness.CountSpans(overflowQueue(t, gateway, backend, queueID)...)
	waitForFailedSends(t, backend, 25)
	gateway.Terminate()

	backend.Refuse(nil)
	gateway.Start()
	backend.WaitForSpans(expected)
}

func TestSampledSpansInTheQueueSurviveACrash(t *testing.T) {
	backend := harness.StartBackend(t)
	backend.Refuse(harness.Unavailable)
	d := startDeployment(t, "tail-sampling", backend.Address, shortRetries)
	request := d.sendRequest(t, harness.NewLoad(1).Request(20))
	harness.WaitUntil(t, "the queue to hold every span", func() bool {
		return d.sumMetric("held_spans", "processor=gen_ai_validator/queue") == request.SpanCount()
	})
	waitForFailedSends(t, backend, 5)
	d.collector.Kill()
	backend.Refuse(nil)
	d.collector.Start()
	backend.WaitForSpans(harness.CountSpans(request))
}

// startTwoBackends starts two-backends.yaml. The backend behind the instance
// failingQueueID is unavailable, and that instance is limited to 1 MiB.
func startTwoBackends(t *testing.T, failingQueueID string) (gateway *shippedCollector, healthy, failing *harness.Backend) {
	t.Helper()
	healthy, failing = harness.StartBackend(t), harness.StartBackend(t)
	failing.Refuse(harness.Unavailable)
	first, second := failing, healthy
	if failingQueueID == "gen_ai_validator/second" {
		first, second = healthy, failing
	}
	gateway = startShippedCollector(t, "two-backends", newBackendVariables(first, variables{"SECOND_BACKEND_ENDPOINT": second.Address}),
		shortWaits, overlaySmallQueue(failingQueueID),
		overlayInstances(t, "two-backends", shortRetries), overlayInstances(t, "two-backends", "shutdown_timeout: 2s"))
	return gateway, healthy, failing
}

// sendWithinQueueLimit sends a request that fits in a small queue, and waits
// until healthy has it and only the other backend's queue holds it.
func sendWithinQueueLimit(t *testing.T, gateway *shippedCollector, healthy *harness.Backend) ptrace.Traces {
	t.Helper()
	request := harness.NewLoad(1).Request(20)
	gateway.send(t, request)
	healthy.WaitForSpans(harness.CountSpans(request))
	harness.WaitUntil(t, "only one queue to hold the spans", func() bool {
		metrics := gateway.Metrics()
		return metrics.SumValidator("held_spans", validatorLabel) == 0 && metrics.SumValidator("held_spans") == request.SpanCount()
	})
	return request
}

func TestOutageOfOneBackendSendsTheOtherNoCopies(t *testing.T) {
	runConcurrently(t, []string{"gen_ai_validator/first", "gen_ai_validator/second"}, func(t *testing.T, queueID string) {
		gateway, healthy, failing := startTwoBackends(t, queueID)
		queued := sendWithinQueueLimit(t, gateway, healthy)
		waitForFailedSends(t, failing, 5)
		gateway.Stop()
		gateway.Start()
		expected := harness.CountSpans(append(overflowQueue(t, gateway, failing, queueID), queued)...)
		assert.Zero(t, gateway.Metrics().SumValidator("send_retries", validatorLabel))

		failing.Refuse(nil)
		failing.WaitForSpans(expected)
		healthy.WaitForSpans(expected)
		gateway.Stop()
		assert.True(t, maps.Equal(expected, healthy.Spans()), "each span must arrive once at the healthy backend")
		assert.True(t, maps.Equal(expected, failing.Spans()), "each span must arrive once at the recovered backend")
	})
}

func TestRestartWithAFullQueueRepeatsOnlyBlockedSpans(t *testing.T) {
	const queueID = "gen_ai_validator/second"
	runConcurrently(t, []string{"stop", "kill"}, func(t *testing.T, method string) {
		gateway, healthy, failing := startTwoBackends(t, queueID)
		queued := sendWithinQueueLimit(t, gateway, healthy)
		blocked := overflowQueue(t, gateway, failing, queueID)
		if method == "kill" {
			gateway.Kill()
		} else {
			gateway.Terminate()
		}
		failing.Refuse(nil)
		gateway.Start()

		requests := append(slices.Clone(blocked), queued)
		failing.WaitForSpans(harness.CountSpans(requests...))
		healthy.WaitForSpans(harness.CountSpans(requests...))
		gateway.Stop()
		maxCopies := harness.CountSpans(append(requests, blocked...)...)
		for key, copies := range healthy.Spans() {
			require.LessOrEqual(t, copies, maxCopies[key])
		}
	})
}
