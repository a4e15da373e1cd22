package streamtest

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// Signals records a processor's own metrics and logs.
type Signals struct {
	Settings processor.Settings
	Logs     *observer.ObservedLogs

	metrics *componenttest.Telemetry
}

// NewSignals returns signals with nothing recorded.
func NewSignals() *Signals {
	core, logs := observer.New(zap.DebugLevel)
	s := &Signals{Logs: logs, metrics: componenttest.NewTelemetry()}
	s.Settings = processor.Settings{ID: component.MustNewID("gen_ai_validator"), TelemetrySettings: s.metrics.NewTelemetrySettings()}
	s.Settings.Logger = zap.New(core)
	return s
}

// SumByLabel returns the sums of a metric's series by the values of one label.
// Series without that label are under the empty string.
func (s *Signals) SumByLabel(tb testing.TB, name, label string) map[string]int {
	m, err := s.metrics.GetMetric("otelcol_processor_gen_ai_validator_" + name)
	require.NoError(tb, err)
	sums := map[string]int{}
	for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
		if value, _ := point.Attributes.Value(attribute.Key(label)); point.Value != 0 {
			sums[value.AsString()] += int(point.Value)
		}
	}
	return sums
}

// SumMetric returns the sum of all of a metric's series.
func (s *Signals) SumMetric(tb testing.TB, name string) int { return s.SumByLabel(tb, name, "")[""] }

// Zero is a gauge or size callback for tests that don't use the value.
func Zero() int { return 0 }
