package deploy

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestARunawayRaisesItsAlertBeforeItEnds(t *testing.T) {
	requireProgram(t, "prometheus")
	t.Parallel()
	const turnInterval, minTurnCount, maxTurnCount = 50 * time.Millisecond, 100, 1000
	backend := harness.StartBackend(t)
	backend.KeepCountsOnly()
	// The traces are never idle, and max_trace_age is longer than the test.
	gateway := startShippedCollector(t, "gateway", newBackendVariables(backend, nil), `processors::gen_ai_validator: {
  decision_wait: 2s, metrics: {dimensions: [team]}, overrides: [{match: {service.name: spending}, budget: {tool_calls: 10}}]}`)
	prometheus := startPrometheus(t, harness.Path(alertsFile), 250*time.Millisecond, gateway)

	services := []string{"looping", "spending", "healthy"}
	send := func(service string, spans ...tracetest.Span) {
		for i := range spans {
			spans[i] = spans[i].WithService(service)
		}
		request := tracetest.Request(spans...)
		request.ResourceSpans().At(0).Resource().Attributes().PutStr("team", "red")
		gateway.send(t, request)
	}
	const query = `count by (alertname, service, team) (last_over_time(ALERTS{service!=""}[1h]))`
	expected := []map[string]string{
		{"alertname": "GenAIToolCallLoop", "service": "looping", "team": "red"},
		{"alertname": "GenAIRunOverBudget", "service": "spending", "team": "red"},
	}
	start, ticks := harness.Now(), time.Tick(turnInterval)
	for turn := 0; turn < minTurnCount || (turn < maxTurnCount && len(prometheus.queryLabels(t, query)) < len(expected)); turn++ {
		<-ticks
		for i, service := range services {
			spans := tracetest.Trace(i+1).Loop(fmt.Sprint(turn), "agent", 1, harness.Now()-10, 10)
			page := turn * min(i, 1)
			send(service, spans[0], spans[1].Content("search", fmt.Sprintf(`{"page":%d}`, page), "no match"))
		}
	}
	assert.ElementsMatch(t, expected, prometheus.queryLabels(t, query))
	assert.Regexp(t, `Example of tool_call_loop.*"service": "looping".*"trace_id": "\w{32}"`, gateway.Log())

	for i, service := range services {
		trace := tracetest.Trace(i + 1)
		send(service, trace.Agent("agent", "", start, harness.Now()))
	}
	harness.WaitUntil(t, "the runs to be counted", func() bool {
		return len(prometheus.queryLabels(t, `sum_over_time(service:gen_ai_validator:delta{metric="runs", verdict="clean"}[1h]) == 1`)) == len(services)
	})
	assert.ElementsMatch(t, expected, prometheus.queryLabels(t, query))
	assert.Equal(t, 1, gateway.Metrics().SumValidator("findings", "rule=tool_call_loop"))
}

func TestSamplingKeepsALoopThatStartsLate(t *testing.T) {
	t.Parallel()
	backend := harness.StartBackend(t)
	gateway := startShippedCollector(t, "tail-sampling", newBackendVariables(backend, variables{"SAMPLING_PERCENTAGE": "0"}), shortWaits, shortSamplerWait)
	const trace tracetest.Trace = 1
	start := harness.Now()
	spans := slices.Concat(trace.Loop("", "agent", 12, start, 1), []tracetest.Span{trace.Agent("agent", "", start, start+13)})
	gateway.send(t, tracetest.Request(spans[:4]...))
	harness.WaitUntil(t, "the sampler to drop the first turns", func() bool {
		return gateway.Metrics().Sum("otelcol_processor_tail_sampling_global_count_traces_sampled") >= 1
	})
	for _, part := range [][]tracetest.Span{spans[4:24], spans[24:]} {
		request := tracetest.Request(part...)
		gateway.send(t, request)
		backend.WaitForSpans(harness.CountSpans(request))
	}
}
