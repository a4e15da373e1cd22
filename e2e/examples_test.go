package e2e

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// startExample runs a shipped file with nothing changed but its waits.
func startExample(t *testing.T, name, waits string) (collector *harness.Collector, backend, quarantine *harness.Backend) {
	t.Helper()
	backend, quarantine = harness.StartBackend(t), harness.StartBackend(t)
	return harness.StartCollector(t, harness.Options{
		Files:    []string{harness.Path("examples/" + name)},
		Overlays: []string{waits},
		Env:      map[string]string{"BACKEND_ENDPOINT": "http://" + backend.Address, "QUARANTINE_ENDPOINT": "http://" + quarantine.Address},
	}), backend, quarantine
}

func TestStrictParentageExample(t *testing.T) {
	t.Parallel()
	collector, backend, quarantine := startExample(t, "strict-parentage.yaml", longDecisionWait)
	orphans, siblings := findPlainSDKCase(t, "context-orphan-retries"), findPlainSDKCase(t, "parent-tools-siblings-of-chat")
	healthy := harness.CountSpans(postCases(t, collector, findPlainSDKCase(t, "parent-tools-under-ended-chat"), findPlainSDKCase(t, "parent-tools-under-agent-linked"))...)
	faulty := harness.CountSpans(postCases(t, collector, orphans, siblings)...)
	metrics := waitUntilDrained(t, collector)

	for _, must := range append(orphans.Must, siblings.Must...) {
		tool := findSpan(t, quarantine, must.OnAnyOf[0])
		assert.Contains(t, getAnnotation(tool, "rules"), must.Rule)
		assert.Empty(t, getAnnotation(tool, "issuer.trace_id"), "nothing is joined across traces")
	}
	accepted, quarantined := backend.Spans(), quarantine.Spans()
	for key := range healthy {
		assert.Equal(t, []int{1, 0}, []int{accepted[key], quarantined[key]}, "a healthy span is accepted")
	}
	for key := range faulty {
		assert.Equal(t, 1, accepted[key]+quarantined[key], "a span has one destination")
	}
	for span := range corpus.Spans(backend.Traces()...) {
		assert.NotEqual(t, "violation", getAnnotation(span, "level"))
		assert.NotContains(t, quarantined, harness.SpanKey{Trace: span.TraceID(), Span: span.ParentSpanID()}, "quarantine leaves no new orphan")
	}
	assert.Len(t, quarantined, metrics.SumValidator("spans_quarantined"))
}

func TestAcceptedSpansFlowWhileQuarantineIsDown(t *testing.T) {
	t.Parallel()
	collector, backend, quarantine := startExample(t, "strict-parentage.yaml", shortDecisionWait)
	sender, load := harness.NewSender(t, collector.GRPC), harness.NewLoad(1)
	quarantine.Down()

	// Each iteration has its own batches, and adds one blocked quarantine batch.
	orphans := harness.SpanCounts{}
	for range 10 {
		orphan, model := makeToolOrphan(load.Run()), load.Run().Children[0]
		model.SetParentSpanID(pcommon.NewSpanIDEmpty())
		orphans[harness.KeyOf(orphan)]++
		sender.Send(harness.Request(orphan, model))
		backend.WaitForSpans(harness.CountSpans(harness.Request(model)))
	}

	quarantine.Up()
	quarantine.WaitForSpans(orphans)
}

func TestAttributionByCallIDExample(t *testing.T) {
	t.Parallel()
	collector, backend, _ := startExample(t, "attribution-by-call-id.yaml", longDecisionWait)
	retries := findPlainSDKCase(t, "context-orphan-retries")
	sent := harness.CountSpans(postCases(t, collector, retries)...)
	waitUntilDrained(t, collector)

	assertEachOnce(t, sent, backend.Spans())
	assert.Empty(t, retries.ListMismatches(corpus.Read(backend.Traces(), nil)))
	var attempts []string
	for _, must := range retries.Must {
		tool := findSpan(t, backend, must.OnAnyOf[0])
		attempts = append(attempts, getAnnotation(tool, "attempt"))
		issuer := findSpan(t, backend, getAnnotation(tool, "issuer.span_id"))
		require.Equal(t, 1, tool.Links().Len())
		assert.Equal(t, issuer.TraceID(), tool.Links().At(0).TraceID())
		assert.Equal(t, issuer.SpanID(), tool.Links().At(0).SpanID())

		// In this capture the agent itself lists the call id.
		assert.Equal(t, strconv.FormatInt(retries.Tokens.Input, 10), getAnnotation(issuer, "run.input_tokens"), "the run's tokens include its orphans'")
		assert.Equal(t, "1", getAnnotation(issuer, "run.tool_calls"), "retries are one call")
	}
	assert.ElementsMatch(t, []string{"", "2", "3"}, attempts)
}
