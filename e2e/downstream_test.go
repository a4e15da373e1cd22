package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

func TestBackendOutageLosesNothing(t *testing.T) {
	sender, collector, backend := startPipeline(t, shortDecisionWait, fileStorage)
	load := harness.NewLoad(1)
	finish := startStream(t, sender, load)
	harness.WaitUntil(t, "the first spans", func() bool { return len(backend.Batches()) > 0 })

	backend.Down()
	harness.WaitUntil(t, "a backlog", func() bool {
		metrics := collector.Metrics()
		return metrics.SumValidator("send_retries") >= 3 && metrics.SumValidator("held_spans") > 10_000
	})
	backend.Up()
	finish()

	backend.WaitForSpans(sender.Acknowledged())
	assert.Zero(t, waitUntilDrained(t, collector).SumValidator("spans_failed"))
	assertHealthy(t, backend, load.BilledTokens)
}

func TestRefusalWhenFullIsRetryable(t *testing.T) {
	t.Parallel()
	for reason, overlays := range map[string][]string{
		"storage":    {shortDecisionWait, fileStorage, "extensions::file_storage::max_size: 4194304"},
		"downstream": {shortDecisionWait, newValidatorOverlay("memory_limit_mib: 4")},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			sender, collector, backend := startPipeline(t, overlays...)
			backend.Down()
			load := harness.NewLoad(1)
			load.PromptBytes = 8 << 10

			var refused ptrace.Traces
			var err error
			for i := 0; err == nil; i++ {
				require.Less(t, i, 200, "accepted several times the limit")
				refused = load.Request(5)
				err = sender.Export(refused)
			}
			require.Equal(t, codes.Unavailable, status.Code(err), err)
			require.NotEmpty(t, sender.Acknowledged())
			assert.Equal(t, refused.SpanCount(), collector.Metrics().SumValidator("spans_refused", "reason="+reason))

			backend.Up()
			waitUntilDrained(t, collector)
			assertEachOnce(t, sender.Acknowledged(), backend.Spans())

			require.NoError(t, sender.Deliver(refused), "the request fits again")
			waitUntilDrained(t, collector)
			assertEachOnce(t, sender.Acknowledged(), backend.Spans())
			assertHealthy(t, backend, load.BilledTokens)
		})
	}
}

func TestOversizedSpanIsTheOnlyLoss(t *testing.T) {
	t.Parallel()
	sender, collector, backend := startPipeline(t, shortDecisionWait, "receivers::otlp::protocols::grpc::max_recv_msg_size_mib: 64")
	load := harness.NewLoad(1)
	before, after := load.Request(20), load.Request(20)
	load.PromptBytes = 30e6 // More than the backend takes in a request.
	oversized := harness.Request(load.Run().Children[0])
	others := harness.CountSpans(before, after)

	oversized.ResourceSpans().MoveAndAppendTo(before.ResourceSpans())
	after.ResourceSpans().MoveAndAppendTo(before.ResourceSpans())
	sender.Send(before)

	assert.Equal(t, 1, waitUntilDrained(t, collector).SumValidator("spans_failed"))
	assertEachOnce(t, others, backend.Spans())
}

func TestShutdownTimesOutWhenTheBackendIsDown(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	stopWithDeadBackend := func(t *testing.T, hangs bool, overlays ...string) (*harness.Sender, *harness.Collector, *harness.Backend) {
		sender, collector, backend := startPipeline(t, append(overlays, shortDecisionWait, newValidatorOverlay("shutdown_timeout: "+timeout.String()))...)
		backend.Down()
		if hangs {
			listener := listenWithoutResponding(t, backend.Address)
			defer func() { require.NoError(t, listener.Close()) }()
		}
		sender.Send(harness.NewLoad(1).Request(50))

		startTime := time.Now()
		collector.Terminate()
		// The bound only distinguishes this timeout from the default and from gRPC's, both 20 s.
		assert.Less(t, time.Since(startTime), 10*timeout)
		t.Logf("stopped in %s", time.Since(startTime))
		return sender, collector, backend
	}
	for name, hangs := range map[string]bool{"refusing": false, "hanging": true} {
		t.Run(name+", the log counts the loss", func(t *testing.T) {
			t.Parallel()
			sender, collector, _ := stopWithDeadBackend(t, hangs)
			assert.Regexp(t, fmt.Sprintf(`(warn|error).*"spans": %d\b`, len(sender.Acknowledged())), collector.Log())
		})
		t.Run(name+", storage keeps the spans", func(t *testing.T) {
			t.Parallel()
			sender, collector, backend := stopWithDeadBackend(t, hangs, fileStorage)
			backend.Up()
			collector.Start()
			backend.WaitForSpans(sender.Acknowledged())
		})
	}
}
