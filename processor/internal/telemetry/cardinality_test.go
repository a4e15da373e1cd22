package telemetry

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
)

func TestShardsShareATenantsQuotas(t *testing.T) {
	const excess = 10
	for label, limit := range map[string]int{"service": 500, "model": 500} {
		report, signals := newTelemetry(t)
		buffers := [...]*MetricBuffer{report.NewMetricBuffer(), report.NewMetricBuffer()}
		addCall := func(shard int, tenant correlate.Tenant, service, name string) {
			if label == "service" {
				service, name = name, "m1"
			}
			buffers[shard].AddResult(tenant, newModelCallResult(service, name))
			buffers[shard].Flush()
		}
		for i := range limit + excess {
			addCall(i%2, 1, "shop", fmt.Sprint(i))
		}
		addCall(1, 1, "shop", "0")
		addCall(0, 2, "bank", "another tenant's")
		calls := signals.SumByLabel(t, "model_calls", label)
		assert.Len(t, calls, limit+2)
		assert.Equal(t, []int{excess, 2, 1}, []int{calls[overflowValue], calls["0"], calls["another tenant's"]})
	}
}

// newRandomResult returns a result that adds 1 to one series of every metric that has the label service.
func newRandomResult(random *rand.Rand, serviceCount int, rules []*rule.Rule) *evaluate.Result {
	service, name := fmt.Sprint("s", random.IntN(serviceCount)), fmt.Sprint("n", random.IntN(50))
	dimensions := genai.Dimensions(fmt.Sprint("team\x00", random.IntN(4), "\x00"))
	violated := rules[random.IntN(len(rules))]
	finding := evaluate.Finding{Rule: violated, Level: rule.Info + rule.Level(random.IntN(2)), Service: service, Dimensions: dimensions}
	result := newModelCallResult(service, name)
	result.Measures[0].Dimensions = dimensions
	result.Measures[0].Counted[genai.Input] = 1
	result.Agents = []runstats.AgentSpend{{Service: service, Dimensions: dimensions, Agent: name, Input: 1}}
	result.RunCounts = []runstats.RunCount{
		{Service: service, Dimensions: dimensions, Verdict: record.Clean, Runs: 1},
		{Service: service, Dimensions: dimensions, Rule: violated, Runs: 1},
		{Service: service, Dimensions: dimensions, AnyViolation: true, Runs: 1},
	}
	result.Findings, result.Exempt = []evaluate.Finding{finding}, []evaluate.Finding{finding}
	result.Spans = make([]evaluate.Span, 1)
	return result
}

func TestNoInstrumentExceedsTheMeterProvidersLimit(t *testing.T) {
	const resultCount = 15000
	rules := rule.Builtin().All()
	for _, serviceCount := range []int{30, 3000} {
		random := rand.New(rand.NewPCG(uint64(serviceCount), 1))
		provider := componenttest.NewTelemetry()
		var buffers []*MetricBuffer
		// One id can be in several pipelines, each with a processor of its own.
		for _, name := range []string{"a", "a", "b", "c"} {
			settings := processor.Settings{ID: component.MustNewIDWithName("gen_ai_validator", name), TelemetrySettings: provider.NewTelemetrySettings()}
			report, err := New(settings, []string{"team"}, Gauges{HeldBytes: streamtest.Zero, Limit: streamtest.Zero, TraceStates: streamtest.Zero, StalledTenants: streamtest.Zero, StalledRecords: streamtest.Zero})
			require.NoError(t, err)
			t.Cleanup(func() { report.Shutdown(false) })
			buffers = append(buffers, report.NewMetricBuffer(), report.NewMetricBuffer())
		}
		for range resultCount {
			buffers[random.IntN(len(buffers))].AddResult(correlate.Tenant(random.IntN(40)), newRandomResult(random, serviceCount, rules))
		}
		for _, buffer := range buffers {
			buffer.Flush()
		}

		var collected metricdata.ResourceMetrics
		require.NoError(t, provider.Reader.Collect(t.Context(), &collected))
		totals := map[string]int64{}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			sum, _ := m.Data.(metricdata.Sum[int64])
			for _, point := range sum.DataPoints {
				require.False(t, point.Attributes.HasValue("otel.metric.overflow"), m.Name)
				totals[m.Name] += point.Value
			}
		}
		for _, name := range []string{"runs", "violating_runs", "faulty_runs", "findings", "exempt_findings", "model_calls", "tokens_counted", "agent_tokens"} {
			assert.EqualValues(t, resultCount, totals["otelcol_processor_gen_ai_validator_"+name], name)
		}
	}
}

func TestTheLastShutdownReleasesTheSharedLimiter(t *testing.T) {
	first, signals := newTelemetry(t)
	second, err := New(signals.Settings, nil, Gauges{HeldBytes: streamtest.Zero, Limit: streamtest.Zero, TraceStates: streamtest.Zero, StalledTenants: streamtest.Zero, StalledRecords: streamtest.Zero})
	require.NoError(t, err)
	limiter := first.admitter.limiter
	require.Same(t, limiter, second.admitter.limiter)
	first.Shutdown(false)
	assert.Same(t, limiter, sharedLimiters.byInstrument[limiter.instrument])
	second.Shutdown(false)
	assert.Nil(t, sharedLimiters.byInstrument[limiter.instrument])
}
