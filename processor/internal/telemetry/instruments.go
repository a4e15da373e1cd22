package telemetry

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/metadata"
)

// instruments creates the series of one processor.
type instruments struct {
	builder   *metadata.TelemetryBuilder
	processor attribute.KeyValue
}

// newCounter starts a series at zero, so that an alert sees its first increase.
func (i instruments) newCounter(instrument metric.Int64Counter, labels ...attribute.KeyValue) Counter {
	c := Counter{instrument, []metric.AddOption{i.withLabels(labels...)}}
	instrument.Add(context.Background(), 0, c.labels...)
	return c
}

func (i instruments) newGaugeCallback(read func() int) metric.Int64Callback {
	return func(_ context.Context, o metric.Int64Observer) error {
		o.Observe(int64(read()), i.withLabels())
		return nil
	}
}

func (i instruments) withLabels(labels ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append(slices.Clip(labels), i.processor)...))
}

// Counter is one series of a counter.
type Counter struct {
	instrument metric.Int64Counter
	labels     []metric.AddOption
}

// Add increases the counter.
func (c Counter) Add(n int) {
	if n != 0 {
		c.instrument.Add(context.Background(), int64(n), c.labels...)
	}
}
