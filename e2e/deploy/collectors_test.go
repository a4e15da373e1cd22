package deploy

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

func TestSidecarFlushesToTheBackendWhenItStops(t *testing.T) {
	backend := harness.StartBackend(t)
	sidecar := startShippedCollector(t, "sidecar", newBackendVariables(backend, variables{"BACKEND_AUTHORIZATION": "Basic c2VjcmV0"}), longWaits)
	sidecar.waitUntilHealthy(t)
	request := newRunRequest(newRunWithLateTool(harness.NewLoad(1)))
	harness.NewSender(t, sidecar.GRPC).Send(request)
	sidecar.Stop()

	require.Equal(t, harness.CountSpans(request), backend.Spans())
	assert.Equal(t, []string{"tool_outlives_agent"}, listViolatedRules(backend.Traces()...))
	assert.Equal(t, []string{"Basic c2VjcmV0"}, backend.Batches()[0].Metadata.Get("authorization"))
}

func TestGatewayJoinsSpansFromSeparateSidecars(t *testing.T) {
	backend := harness.StartBackend(t)
	gateway := startShippedCollector(t, "gateway", newBackendVariables(backend, nil), longWaits)
	gateway.waitUntilHealthy(t)
	tool, rest := newRunWithLateTool(harness.NewLoad(1))
	for _, part := range []ptrace.Traces{harness.Request(tool), harness.Request(rest...)} {
		sidecar := startShippedCollector(t, "sidecar", variables{
			"BACKEND_ENDPOINT": gateway.GRPC, "BACKEND_CA_FILE": gateway.certificate.file, "BACKEND_AUTHORIZATION": "Bearer " + ingestToken,
		})
		harness.NewSender(t, sidecar.GRPC).Send(part)
		sidecar.Stop()
	}
	gateway.Stop()

	backend.WaitForSpans(harness.CountSpans(newRunRequest(tool, rest)))
	assert.Equal(t, []string{"tool_outlives_agent"}, listViolatedRules(backend.Traces()...))
}

func TestGatewayQuarantineFileSurvivesACrash(t *testing.T) {
	backend, load := harness.StartBackend(t), harness.NewLoad(1)
	gateway := startShippedCollector(t, "gateway", newBackendVariables(backend, variables{"VALIDATOR_ACTION": "quarantine"}), shortWaits)
	tool, rest := newRunWithLateTool(load)
	gateway.send(t, newRunRequest(tool, rest))
	backend.WaitForSpans(harness.CountSpans(harness.Request(rest...)))
	harness.WaitUntil(t, "the quarantine", func() bool { return gateway.Metrics().SumValidator("spans_quarantined") == 1 })
	gateway.Kill()
	gateway.Start()
	gateway.Stop()

	line, _, _ := bytes.Cut(readFile(t, filepath.Join(gateway.Dir, "storage/quarantine/spans.jsonl")), []byte("\n"))
	quarantined, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line)
	require.NoError(t, err)
	assert.Equal(t, harness.CountSpans(harness.Request(tool)), harness.CountSpans(quarantined))
	assert.NotContains(t, backend.Spans(), harness.KeyOf(tool))
}

// An exporter with the default queue fails this test: it takes the spans from
// the validator, and has them only in memory.
func TestACrashDuringAnOutageOfTheBackendLosesNothing(t *testing.T) {
	runConcurrently(t, processorConfigs, func(t *testing.T, name string) {
		backend := harness.StartBackend(t)
		backend.Down()
		d := startDeployment(t, name, backend.Address, shortRetries)
		request := d.sendRequest(t, newRunRequest(newRunWithLateTool(harness.NewLoad(1))))
		harness.WaitUntil(t, "several failed sends", func() bool { return d.sumMetric("send_retries") > 3 })
		d.collector.Kill()
		backend.Up()
		d.collector.Start()
		backend.WaitForSpans(harness.CountSpans(request))
	})
}

func TestTransformRemovesPromptsAfterValidation(t *testing.T) {
	backend := harness.StartBackend(t)
	sidecar := startShippedCollector(t, "sidecar", newBackendVariables(backend, nil), shortWaits,
		`processors::transform::trace_statements: ['delete_matching_keys(span.attributes, "^gen_ai[.](input|output)[.]messages$")']`,
		"service::pipelines::traces::processors: [memory_limiter, gen_ai_validator, transform]")
	request := newRunRequest(newRunWithLateTool(harness.NewLoad(1)))
	sidecar.sendByGRPC(t, request)
	backend.WaitForSpans(harness.CountSpans(request))

	assert.Equal(t, []string{"tool_outlives_agent"}, listViolatedRules(backend.Traces()...))
	for span := range corpus.Spans(backend.Traces()...) {
		assert.NotContains(t, span.Attributes().AsRaw(), "gen_ai.input.messages")
		assert.NotContains(t, span.Attributes().AsRaw(), "gen_ai.output.messages")
	}
}

func TestTenantsStayIsolatedUpToTheBackend(t *testing.T) {
	backend, load := harness.StartBackend(t), harness.NewLoad(1)
	gateway := startShippedCollector(t, "multi-tenant", newBackendVariables(backend, variables{"BACKEND_AUTHORIZATION": "Bearer backend"}), longWaits)
	ownTool, ownRun := newRunWithOrphanedTool(load)
	foreignTool, foreignRun := newRunWithOrphanedTool(load)
	requests := map[string]ptrace.Traces{
		"acme":      harness.Request(append(append(ownRun, ownTool), foreignRun...)...),
		"globex":    harness.Request(foreignTool),
		"anonymous": load.Request(1),
	}
	gateway.send(t, requests["acme"], "X-Scope-OrgID", "acme")
	require.NoError(t, gateway.export(t, requests["globex"], "authorization", "Bearer "+ingestToken, "x-scope-orgid", "globex"))
	gateway.send(t, requests["anonymous"])
	gateway.Stop()

	actual := map[string][]ptrace.Traces{}
	for _, batch := range backend.Batches() {
		assert.Equal(t, []string{"Bearer backend"}, batch.Metadata.Get("authorization"))
		tenant := strings.Join(batch.Metadata.Get("x-scope-orgid"), ",")
		actual[tenant] = append(actual[tenant], batch.Traces)
	}
	for tenant, request := range requests {
		assert.Equal(t, harness.CountSpans(request), harness.CountSpans(actual[tenant]...), tenant)
	}
	joined := map[harness.SpanKey]string{}
	for span := range corpus.Spans(backend.Traces()...) {
		if issuer := corpus.Value(span.Attributes(), "issuer.trace_id").Str(); issuer != "" {
			joined[harness.KeyOf(span)] = issuer
		}
	}
	assert.Equal(t, map[harness.SpanKey]string{harness.KeyOf(ownTool): ownRun[0].TraceID().String()}, joined)
}

func TestSamplingKeepsEveryFaultyTrace(t *testing.T) {
	const healthyRuns = 500
	backend, load := harness.StartBackend(t), harness.NewLoad(1)
	gateway := startShippedCollector(t, "tail-sampling", newBackendVariables(backend, nil), shortWaits, shortSamplerWait)
	healthy := load.Request(healthyRuns)
	gateway.send(t, healthy)
	var faulty []ptrace.Traces
	var lateTools []ptrace.Span
	for range 20 {
		whole := newRunRequest(newRunWithLateTool(load))
		gateway.send(t, whole)
		faulty = append(faulty, whole)

		tool, rest := newRunWithLateTool(load)
		gateway.send(t, harness.Request(rest...))
		lateTools = append(lateTools, tool)
	}
	backend.WaitForSpans(harness.CountSpans(faulty...))

	harness.WaitUntil(t, "the sampler to decide on the runs that look healthy", func() bool {
		return gateway.Metrics().Sum("otelcol_processor_tail_sampling_global_count_traces_sampled") >= float64(healthyRuns+len(lateTools))
	})
	late := harness.Request(lateTools...)
	gateway.send(t, late)
	backend.WaitForSpans(harness.CountSpans(late))

	kept, arrived := 0, corpus.TraceIDs(backend.Traces()...)
	for id := range corpus.TraceIDs(healthy) {
		if arrived[id] {
			kept++
		}
	}
	assert.InDelta(t, healthyRuns/10, kept, healthyRuns/20)
}

func TestBalancerFindsAReplicaThroughItsResolver(t *testing.T) {
	backend := harness.StartBackend(t)
	replica := startShippedCollector(t, "replica", newBackendVariables(backend, nil), shortWaits)
	balancer := startBalancer(t, replica)
	replica.waitUntilHealthy(t)
	balancer.waitUntilHealthy(t)
	request := harness.NewLoad(1).Request(3)
	balancer.send(t, request)
	backend.WaitForSpans(harness.CountSpans(request))
}
