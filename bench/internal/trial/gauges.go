package trial

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

const metricPrefix = "otelcol_processor_gen_ai_validator_"

// gauges holds the validator's own metrics. For other contenders it is zero.
type gauges struct {
	heldSpans, heldBytes, limitBytes, releases, loggedCalls int
}

func (p *pipeline) readGauges(ctx context.Context) (gauges, error) {
	var collected metricdata.ResourceMetrics
	err := p.metrics.Collect(ctx, &collected)
	sums := map[string]int{}
	for _, scope := range collected.ScopeMetrics {
		for _, metric := range scope.Metrics {
			sum, _ := metric.Data.(metricdata.Sum[int64])
			for _, point := range sum.DataPoints {
				sums[strings.TrimPrefix(metric.Name, metricPrefix)] += int(point.Value)
			}
		}
	}
	return gauges{sums["held_spans"], sums["held_bytes"], sums["memory_limit_bytes"], sums["releases"], sums["call_ids_logged"]}, err
}
