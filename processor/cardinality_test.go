package processor_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestSeriesLimits(t *testing.T) {
	runWithFakeClock(t, "150 services with 10 models each keep their names and exact totals", func(t *testing.T) {
		r := startProcessor(t, "")
		var trace tracetest.Trace
		for service := range 150 {
			var spans []tracetest.Span
			for model := range 10 {
				trace++
				spans = append(spans, trace.Chat("chat", "", 0, 9).Usage(100, 10).Model(fmt.Sprint("m", model)).WithService(fmt.Sprint("s", service)))
			}
			r.send(spans...)
		}
		advanceClock(pastDecisionWait)
		assert.Equal(t, 150_000, r.sumMetric("tokens_counted", "type=input"))
		assert.Equal(t, 15_000, r.sumMetric("tokens_counted", "type=output"))
		for service := range 150 {
			assert.Equal(t, 1000, r.sumMetric("tokens_counted", "type=input", fmt.Sprint("service=s", service)))
		}
		assert.Positive(t, r.sumMetric("tokens_counted", "model=_other"))
		assert.Equal(t, 1, r.logs.FilterField(zap.String("label", "model")).Len())
		assert.Zero(t, r.logs.FilterField(zap.String("label", "service")).Len())
	})
	runWithFakeClock(t, "a service with 1,100 agents leaves series for another", func(t *testing.T) {
		r := startProcessor(t, "")
		for trace := range tracetest.Trace(1100) {
			r.send((trace+2).Agent("agent", "", 0, 9).Usage(1, 1).Set("gen_ai.agent.name", fmt.Sprint(trace)).WithService("noisy"))
		}
		advanceClock(pastDecisionWait)
		r.sendAndWait(tr.Agent("agent", "", 0, 9).Usage(100, 10).Set("gen_ai.agent.name", "planner").WithService("quiet"))
		assert.Equal(t, 100, r.sumMetric("agent_tokens", "service=quiet", "agent=planner", "type=input"))
		assert.Equal(t, 1100, r.sumMetric("agent_tokens", "service=noisy", "type=input"))
		assert.Equal(t, 1, r.logs.FilterField(zap.String("label", "agent")).FilterField(zap.String("service", "noisy")).Len())
	})
}

func TestViolatingRunsCountsARunOnce(t *testing.T) {
	const customRule = `custom_rules: {restricted: {role: tool, condition: 'span.attributes["restricted"] == "yes"', level: violation, message: m, fix: f}}`
	agent := tr.Agent("agent", "", 0, 400)
	restrictedTool := tr.Tool("restricted", "agent", 10, 20).Set("restricted", "yes")
	lateTool := tr.Tool("late", "agent", 110, 400+minute)
	for name, test := range map[string]struct {
		releases                  [][]tracetest.Span
		violatingRuns, faultyRuns int
	}{
		"without a violation":                {[][]tracetest.Span{{agent}}, 0, 0},
		"with two violations in one release": {[][]tracetest.Span{{agent, restrictedTool, lateTool}}, 1, 2},
		"with a violation after its release": {[][]tracetest.Span{{agent}, {lateTool}}, 1, 1},
		"with a violation in each release":   {[][]tracetest.Span{{agent, restrictedTool}, {lateTool}}, 1, 2},
		"with a violation before its agent":  {[][]tracetest.Span{{restrictedTool}, {agent}, {lateTool}}, 1, 2},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, customRule)
			for _, spans := range test.releases {
				r.sendAndWait(spans...)
			}
			advanceClock(pastRunTimeout)
			assert.Equal(t, 1, r.sumMetric("runs"))
			assert.Equal(t, test.violatingRuns, r.sumMetric("violating_runs", "service=shop"))
			assert.Equal(t, test.faultyRuns, r.sumMetric("faulty_runs"))
		})
	}
}
