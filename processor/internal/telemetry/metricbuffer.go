package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
)

// MetricBuffer accumulates the metrics of one shard's released traces, and reports them in
// batches, since an addition to a counter costs more than evaluating a span. It is not
// safe for concurrent use.
type MetricBuffer struct {
	telemetry *Telemetry
	labels    []metric.RecordOption
	// releases reports releaseCounts.
	releases      seriesGroup
	releaseCounts [record.LastReason + 1]int64
	series        seriesCache
	// changed and staged have the groups with pending and with staged amounts.
	changed, staged []*seriesGroup
}

// NewMetricBuffer returns a buffer for one shard.
func (t *Telemetry) NewMetricBuffer() *MetricBuffer {
	b := &MetricBuffer{telemetry: t, labels: []metric.RecordOption{t.withLabels()}, series: seriesCache{telemetry: t, services: map[labelKey]*serviceSeries{}}}
	for cause := range b.releaseCounts {
		b.releases.bind(&b.releaseCounts[cause], t.newCounter(t.builder.ProcessorGenAiValidatorReleases, attribute.Stringer("cause", record.ReleaseReason(cause))))
	}
	return b
}

// markChanged has the next flush report g, and returns g.
func (b *MetricBuffer) markChanged(g *seriesGroup) *seriesGroup {
	if !g.isChanged {
		g.isChanged = true
		b.changed = append(b.changed, g)
	}
	return g
}

// Flush reports what has been added.
func (b *MetricBuffer) Flush() {
	b.Stage()
	b.FlushStaged()
	b.FlushReleases()
}

// Stage selects the results that have been added so far for [MetricBuffer.FlushStaged], and reports whether there are any.
func (b *MetricBuffer) Stage() (hasChanges bool) {
	for _, g := range b.changed {
		g.stage()
	}
	b.staged = append(b.staged, b.changed...)
	b.changed = b.changed[:0]
	return len(b.staged) > 0
}

// FlushStaged reports the results that were added before the last [MetricBuffer.Stage].
func (b *MetricBuffer) FlushStaged() {
	for _, g := range b.staged {
		g.flushStaged()
	}
	b.staged = b.staged[:0]
}

// FlushReleases reports only the releases, which have few series.
func (b *MetricBuffer) FlushReleases() {
	b.releases.stage()
	b.releases.flushStaged()
}

// AddRelease adds one release of a trace.
func (b *MetricBuffer) AddRelease(cause record.ReleaseReason, waitTime time.Duration) {
	b.releaseCounts[cause]++
	b.telemetry.builder.ProcessorGenAiValidatorTimeToDecide.Record(context.Background(), waitTime.Seconds(), b.labels...)
}

// AddResult adds what is new in one release's result, and logs examples of its findings.
func (b *MetricBuffer) AddResult(tenant correlate.Tenant, result *evaluate.Result) {
	b.series.tenant = tenant
	for i := range result.Measures {
		m := &result.Measures[i]
		b.addMeasure(b.series.getServiceSeries(m.Service, m.Dimensions), m, result.Priced)
	}
	for i := range result.Agents {
		spend := &result.Agents[i]
		agent := b.markChanged(b.series.getAgentGroup(b.series.getServiceSeries(spend.Service, spend.Dimensions), spend.Agent))
		agent.Counted[genai.Input] += spend.Input
		agent.Counted[genai.Output] += spend.Output
		if result.Priced {
			agent.Cost.Add(spend.Cost)
		}
	}
	for i := range result.RunCounts {
		count := &result.RunCounts[i]
		b.addRuns(b.series.getServiceSeries(count.Service, count.Dimensions), count)
	}
	for i := range result.Exempt {
		f := &result.Exempt[i]
		s := b.series.getServiceSeries(f.Service, f.Dimensions)
		b.markChanged(b.series.getFindingGroup(s, groupKey{exemptFindingQuota, f.Rule.ID, f.Level})).count++
	}
	for i := range result.Findings {
		f := &result.Findings[i]
		s := b.series.getServiceSeries(f.Service, f.Dimensions)
		b.markChanged(b.series.getFindingGroup(s, groupKey{findingQuota, f.Rule.ID, f.Level})).count++
		if tail, ok := f.Tail(); ok {
			b.telemetry.builder.ProcessorGenAiValidatorToolTail.Record(context.Background(), time.Duration(tail).Seconds(), s.toolTailLabels...)
		}
		// A finding at a trace's end is on no span, so only the log has its trace id.
		if f.Level >= rule.Warning || len(result.Spans) == 0 {
			b.telemetry.logExample(tenant, result.Trace, f)
		}
	}
}

func (b *MetricBuffer) addMeasure(s *serviceSeries, m *runstats.ModelMeasure, priced bool) {
	b.markChanged(&s.seriesGroup)
	s.Requested += m.Requested
	s.Executed += m.Executed
	if !m.HasUsage {
		return
	}
	model := b.markChanged(b.series.getModelGroup(s, m.Model, priced))
	model.Add(&m.Measure)
	if unpriced := m.Spend().Unpriced(); priced && unpriced > 0 {
		model.count += unpriced
		b.telemetry.logUnpricedModel(m.Service, m.Model)
	}
}

func (b *MetricBuffer) addRuns(s *serviceSeries, count *runstats.RunCount) {
	b.markChanged(&s.seriesGroup)
	switch runs := int64(count.Runs); {
	case count.AnyViolation:
		s.count += runs
	case count.Rule != nil:
		b.markChanged(b.series.getFaultyRunGroup(s, count.Rule.ID)).count += runs
	default:
		s.runs[count.Verdict] += runs
	}
}
