package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

func TestLateToolIsEvaluatedWithItsRun(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*harness.Collector){"no restart": nil, "stop": stopMethods["stop"], "kill": stopMethods["kill"]} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sender, collector, backend := startPipeline(t, shortDecisionWait, fileStorage)
			run := harness.NewLoad(1).Run()
			tool := makeToolOutliveAgent(run)
			sender.Send(newRequestWithout(run, tool))
			waitUntilDrained(t, collector)
			if end != nil {
				end(collector)
				collector.Start()
			}

			require.NoError(t, sender.Deliver(harness.Request(tool)))
			waitUntilDrained(t, collector)

			assert.Equal(t, []corpus.Finding{{Rule: "tool_outlives_agent", Level: "violation", Span: tool.SpanID().String()}}, listFindings(backend.Traces()...))
			// A kill may undo the release, and then the agent has the verdict.
			spans := indexSpans(backend)
			assert.Contains(t, []string{getAnnotation(spans[harness.KeyOf(tool)], "verdict"), getAnnotation(spans[harness.KeyOf(run.Agent)], "verdict")}, "faulty")
		})
	}
}

func TestLateSpanFollowsItsDroppedTraceOverARestart(t *testing.T) {
	t.Parallel()
	sender, collector, backend := startPipeline(t, shortDecisionWait, fileStorage, newValidatorOverlay("action: drop, scope: trace"))
	run := harness.NewLoad(1).Run()
	makeToolOutliveAgent(run)
	late := run.Children[2]
	sender.Send(newRequestWithout(run, late))
	waitUntilDrained(t, collector)
	collector.Stop()
	collector.Start()

	require.NoError(t, sender.Deliver(harness.Request(late)))

	assert.Equal(t, 1, waitUntilDrained(t, collector).SumValidator("spans_dropped"))
	assert.Empty(t, backend.Spans())
}

func TestOtherSpansPassWhileGenAISpansAreHeld(t *testing.T) {
	t.Parallel()
	sender, collector, backend := startPipeline(t, holdUntilStop, newValidatorOverlay("hold: gen_ai"))
	load := harness.NewLoad(1)
	run, plain := load.Run(), load.Run().Agent
	plain.SetName("GET /cart")
	plain.Attributes().Clear()
	sender.Send(harness.Request(append(run.Spans(), plain)...))

	backend.WaitForSpans(harness.CountSpans(harness.Request(plain)))
	assert.Len(t, backend.Spans(), 1)
	assert.JSONEq(t, encodeJSON(t, plain), encodeJSON(t, indexSpans(backend)[harness.KeyOf(plain)]))

	collector.Stop()
	assertEachOnce(t, sender.Acknowledged(), backend.Spans())
}
