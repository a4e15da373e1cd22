package e2e

import (
	"bytes"
	"compress/gzip"
	"flag"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

const version1File = "testdata/storage/version1.db.gz"

var version1Binary = flag.String("version1-binary", "", "a Collector that stores format version 1, with which to write "+version1File+" again")

// version1Traffic is what the Collector that wrote version1File was sent.
type version1Traffic struct {
	// delivered was forwarded completely, and shared its request with the children of open, which are buffered.
	delivered, open harness.Run
	// unfinished has had its children delivered, so only its trace state remains.
	unfinished harness.Run
	// acme and zenith are whole runs that could not be delivered.
	acme, zenith ptrace.Traces
	// billedTokens is the total of all these runs.
	billedTokens corpus.Tokens
}

func newVersion1Traffic() version1Traffic {
	load := harness.NewLoad(1)
	traffic := version1Traffic{delivered: load.Run(), open: load.Run(), unfinished: load.Run(), acme: load.Request(10), zenith: load.Request(10)}
	traffic.billedTokens = load.BilledTokens
	return traffic
}

func TestWriteVersion1File(t *testing.T) {
	if *version1Binary == "" {
		t.Skip("needs -version1-binary")
	}
	traffic, backend := newVersion1Traffic(), harness.StartBackend(t)
	options := newPipelineOptions(backend.Address, fileStorage, tenantOverlay, newValidatorOverlay("decision_wait: 1h, decision_wait_after_root_received: 100ms"))
	options.Binary = *version1Binary
	collector := harness.StartCollector(t, options)
	acme, zenith := harness.NewSender(t, collector.GRPC, "x-tenant", "acme"), harness.NewSender(t, collector.GRPC, "x-tenant", "zenith")

	zenith.Send(harness.Request(traffic.unfinished.Children...))
	collector.Stop()
	collector.Start()
	require.NoError(t, acme.Deliver(harness.Request(append(traffic.delivered.Spans(), traffic.open.Children...)...)))
	backend.WaitForSpans(harness.CountSpans(harness.Request(traffic.delivered.Spans()...)))
	backend.Down()
	acme.Send(traffic.acme)
	require.NoError(t, zenith.Deliver(traffic.zenith))
	harness.WaitUntil(t, "retries", func() bool { return collector.Metrics().SumValidator("send_retries") > 4 })
	collector.Kill()

	content, err := os.ReadFile(getStoragePath(collector))
	require.NoError(t, err)
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err = writer.Write(content)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	require.NoError(t, os.WriteFile(version1File, compressed.Bytes(), 0o644))
}

func TestVersion1FileIsRecoveredWhole(t *testing.T) {
	t.Parallel()
	compressed, err := os.ReadFile(version1File)
	require.NoError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	require.NoError(t, err)
	content, err := io.ReadAll(reader)
	require.NoError(t, err)

	for name, killed := range map[string]bool{"at the first start": false, "after another crash": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			traffic, backend := newVersion1Traffic(), harness.StartBackend(t)
			// Trace states expire by the wall clock, so the window must exceed the file's age.
			collector := harness.NewCollector(t, newPipelineOptions(backend.Address, shortDecisionWait, fileStorage, tenantOverlay, newValidatorOverlay("late_span_window: 876000h")))
			require.NoError(t, os.WriteFile(getStoragePath(collector), content, 0o600))
			if killed {
				backend.Refuse(harness.Unavailable)
				collector.Start()
				harness.WaitUntil(t, "an attempt to deliver", func() bool { return backend.Refused() > 0 })
				collector.Kill()
				backend.Down() // No request of the killed process is answered from here on.
				backend.Refuse(nil)
				backend.Up()
			}
			collector.Start()
			backend.WaitForSpans(harness.CountSpans(traffic.acme, traffic.zenith, harness.Request(traffic.open.Children...)))
			harness.NewSender(t, collector.GRPC, "x-tenant", "acme").Send(harness.Request(traffic.open.Agent))
			harness.NewSender(t, collector.GRPC, "x-tenant", "zenith").Send(harness.Request(traffic.unfinished.Agent))
			assert.Zero(t, waitUntilDrained(t, collector).SumValidator("damaged_records"))

			assertEachOnce(t, harness.CountSpans(traffic.acme, harness.Request(traffic.open.Spans()...)), countTenantSpans(backend, "acme"))
			assertEachOnce(t, harness.CountSpans(traffic.zenith, harness.Request(traffic.unfinished.Agent)), countTenantSpans(backend, "zenith"))
			rest := traffic.billedTokens
			for _, before := range []corpus.Tokens{traffic.delivered.BilledTokens, traffic.unfinished.BilledTokens} {
				rest.Input, rest.Output = rest.Input-before.Input, rest.Output-before.Output
			}
			assertHealthy(t, backend, rest)
			agent := indexSpans(backend)[harness.KeyOf(traffic.unfinished.Agent)]
			assert.Equal(t, "rollup", getAnnotation(agent, "usage.role"))
			assert.Equal(t, traffic.unfinished.BilledTokens.Input, corpus.Value(agent.Attributes(), "run.input_tokens").Int())
		})
	}
}
