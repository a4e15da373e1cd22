package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/metric"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
)

// A seriesGroup has the series of one service, model, agent or rule, and the amounts that they have yet to report.
type seriesGroup struct {
	runstats.Measure
	// count is a number of runs, findings or unpriced tokens.
	count    int64
	counters []bufferedCounter
	// costCounter reports Cost only once it has a price, since a zero would read as free.
	costCounter metric.Float64Counter
	costLabels  metric.AddOption
	stagedCost  price.Cost
	// isChanged is set while the group is in its buffer's list of changes.
	isChanged bool
}

type bufferedCounter struct {
	Counter
	pending *int64
	staged  int64
}

// bind has counter report the amount in pending.
func (g *seriesGroup) bind(pending *int64, counter Counter) {
	g.counters = append(g.counters, bufferedCounter{Counter: counter, pending: pending})
}

// stage moves the pending amounts to the staged ones.
func (g *seriesGroup) stage() {
	for i := range g.counters {
		c := &g.counters[i]
		c.staged += *c.pending
		*c.pending = 0
	}
	g.stagedCost.Add(g.Cost)
	g.Measure = runstats.Measure{}
	g.isChanged = false
}

func (g *seriesGroup) flushStaged() {
	for i := range g.counters {
		c := &g.counters[i]
		c.Add(int(c.staged))
		c.staged = 0
	}
	if !g.stagedCost.IsZero() {
		g.costCounter.Add(context.Background(), g.stagedCost.Amount.Float(), g.costLabels)
	}
	g.stagedCost = price.Cost{}
}
