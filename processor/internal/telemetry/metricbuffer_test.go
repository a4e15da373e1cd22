package telemetry

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
)

func newModelCallResult(service, modelName string) *evaluate.Result {
	m := runstats.ModelMeasure{
		Service: service, Model: modelName, HasUsage: true,
		ModelCalls: 1,
	}
	return &evaluate.Result{Measures: []runstats.ModelMeasure{m}}
}

func TestMetricBufferReportsEachAdditionOnce(t *testing.T) {
	report, signals := newTelemetry(t)
	buffer := report.NewMetricBuffer()
	for range 3 {
		buffer.AddResult(0, newModelCallResult("shop", "m1"))
		buffer.AddResult(0, newModelCallResult("shop", "m1"))
		buffer.AddRelease(record.ReasonShutdown, time.Second)
		buffer.Flush()
		buffer.Flush()
	}
	assert.Equal(t, map[string]int{"m1": 6}, signals.SumByLabel(t, "model_calls", "model"))
	assert.Equal(t, map[string]int{"shutdown": 3}, signals.SumByLabel(t, "releases", "cause"))
}

func TestADimensionNamedLeIsOmittedFromHistograms(t *testing.T) {
	signals := streamtest.NewSignals()
	report, err := New(signals.Settings, []string{"le", "team"}, Gauges{HeldBytes: streamtest.Zero, Limit: streamtest.Zero, TraceStates: streamtest.Zero, StalledTenants: streamtest.Zero, StalledRecords: streamtest.Zero})
	require.NoError(t, err)
	labels := metric.NewRecordConfig(report.NewMetricBuffer().series.getServiceSeries("shop", "").toolTailLabels).Attributes()
	assert.False(t, labels.HasValue("le"))
	assert.True(t, labels.HasValue("team"))
}
