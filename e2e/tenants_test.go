package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// tenantOverlay identifies a tenant by a header, and forwards that header. It must follow fileStorage.
const tenantOverlay = `
processors::gen_ai_validator::metadata_keys: [X-Tenant]
extensions::headers_setter::headers: [{action: upsert, key: x-tenant, from_context: x-tenant}]
exporters::otlp_grpc/backend::auth::authenticator: headers_setter
service::extensions: [file_storage, headers_setter]
`

// countTenantSpans returns the spans that reached a backend under a tenant's header.
func countTenantSpans(backend *harness.Backend, tenant string) harness.SpanCounts {
	spans := harness.SpanCounts{}
	for _, batch := range backend.Batches() {
		if strings.Join(batch.Metadata.Get("x-tenant"), ",") == tenant {
			for span := range corpus.Spans(batch.Traces) {
				spans[harness.KeyOf(span)]++
			}
		}
	}
	return spans
}

func TestTenantsAreIsolated(t *testing.T) {
	t.Parallel()
	for name, killed := range map[string]bool{"in one process": false, "over a kill": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			defaultTenant, collector, backend := startPipeline(t, longDecisionWait, fileStorage, tenantOverlay)
			acme, zenith := harness.NewSender(t, collector.GRPC, "x-tenant", "acme"), harness.NewSender(t, collector.GRPC, "x-tenant", "zenith")
			load := harness.NewLoad(1)
			own, foreign := load.Run(), load.Run()
			ownOrphan, foreignOrphan := makeToolOrphan(own), makeToolOrphan(foreign)
			sameIDs := load.Request(3)

			backend.Down()
			acme.Send(harness.Request(own.Spans()...), newRequestWithout(foreign, foreignOrphan), sameIDs)
			zenith.Send(harness.Request(foreignOrphan), sameIDs)
			defaultTenant.Send(sameIDs)
			if killed {
				collector.Kill()
				collector.Start()
			}
			backend.Up()
			sent := len(acme.Acknowledged()) + len(zenith.Acknowledged()) + len(defaultTenant.Acknowledged())
			harness.WaitUntil(t, "every tenant's spans", func() bool { return collector.Metrics().SumValidator("spans_forwarded") >= sent })

			assertEachOnce(t, acme.Acknowledged(), countTenantSpans(backend, "acme"))
			assertEachOnce(t, zenith.Acknowledged(), countTenantSpans(backend, "zenith"))
			assertEachOnce(t, defaultTenant.Acknowledged(), countTenantSpans(backend, ""))
			assert.ElementsMatch(t, []corpus.Finding{
				{Rule: "orphaned_tool", Level: "violation", Span: ownOrphan.SpanID().String(), IssuerTrace: own.Agent.TraceID().String()},
				{Rule: "orphaned_tool", Level: "violation", Span: foreignOrphan.SpanID().String()},
			}, listFindings(backend.Traces()...), "only a tenant's own orphan is joined")
		})
	}
}

func TestTenantOverTheLimitWaitsForAFreeSlot(t *testing.T) {
	t.Parallel()
	_, collector, backend := startPipeline(t, shortDecisionWait, fileStorage, tenantOverlay, newValidatorOverlay("metadata_cardinality_limit: 1"))
	acme, zenith := harness.NewSender(t, collector.GRPC, "x-tenant", "acme"), harness.NewSender(t, collector.GRPC, "x-tenant", "zenith")
	load := harness.NewLoad(1)
	backend.Down()
	acme.Send(load.Request(1))

	request := load.Request(1)
	require.Equal(t, codes.Unavailable, status.Code(zenith.Export(request)))
	assert.Equal(t, request.SpanCount(), collector.Metrics().SumValidator("spans_refused", "reason=tenants"))

	backend.Up()
	require.NoError(t, zenith.Deliver(request))
	waitUntilDrained(t, collector)
	assertEachOnce(t, zenith.Acknowledged(), countTenantSpans(backend, "zenith"))
}
