package evaluate

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// storeCountedElsewhere adds to the update each [usage.SpanUsage.CountedElsewhere] that the trace state lacks.
func (e *Evaluation) storeCountedElsewhere() {
	t := e.trace
	if len(t.RemoteCalls)+len(t.RemoteTotals) == 0 {
		return
	}
	for _, n := range t.Preorder {
		key := record.GetSpanKey(&n.SpanMetadata)
		if counted := t.Usage.Of(n).CountedElsewhere; counted != (usage.Counts{}) && counted != t.State.UsageJoins[key].CountedElsewhere {
			e.update.UsageJoins = append(e.update.UsageJoins, record.UsageJoin{Span: key, CountedElsewhere: counted})
		}
	}
}

// requestRecounts adds to the result the traces whose deferred tokens the held calls may show to be repeats.
func (e *Evaluation) requestRecounts() {
	t := e.trace
	if len(t.WaitingTraceIDs)+len(t.RemoteTotals) == 0 {
		return
	}
	ids := slices.Clone(t.WaitingTraceIDs)
	isNewlyIncluded := func(call callgraph.LocalCall) bool {
		return !call.Model.Released && t.Usage.Of(call.Model).CountedElsewhere != usage.Counts{}
	}
	for _, total := range t.RemoteTotals {
		if slices.ContainsFunc(total.LocalCalls, isNewlyIncluded) {
			ids = append(ids, total.TraceIDs...)
		}
	}
	isRequested := map[pcommon.TraceID]bool{t.ID: true}
	for _, id := range ids {
		if !isRequested[id] {
			isRequested[id] = true
			e.result.Recounts = append(e.result.Recounts, logrecord.Transfer{Trace: id})
		}
	}
}

// storeExplainedTotals tells the calls of other traces whether the totals that held spans explain have counted them.
func (e *Evaluation) storeExplainedTotals() {
	t := e.trace
	var own record.StateUpdate
	for _, total := range t.Index.ListExplainedTotals(t.Tenant, &t.Graph, &t.Usage.Table) {
		e.storeUsageJoin(record.UsageJoin{IsOutsideTotal: true}, total.Excluded...)
		var sum usage.Counts
		for _, call := range total.Included {
			sum[genai.Input] += call.Counted[genai.Input]
			sum[genai.Output] += call.Counted[genai.Output]
		}
		// The index may have lost calls that an earlier release has included.
		stored := t.Usage.Of(total.Agent).CountedForOtherTraces
		if sum[genai.Input]+sum[genai.Output] <= stored[genai.Input]+stored[genai.Output] {
			continue
		}
		for _, call := range total.Included {
			e.storeUsageJoin(record.UsageJoin{CountedElsewhere: call.Counted}, call.ReleasedSpan)
		}
		own.UsageJoins = append(own.UsageJoins, record.UsageJoin{Span: record.GetSpanKey(&total.Agent.SpanMetadata), CountedForOtherTraces: sum})
	}
	if len(own.UsageJoins) > 0 {
		e.update.UsageJoins = append(e.update.UsageJoins, own.UsageJoins...)
		t.State.Apply(&own)
		t.CountTokens(e.loss.unverified...)
	}
}

// storeUsageJoin passes join, for each of spans, to the state of that span's trace.
func (e *Evaluation) storeUsageJoin(join record.UsageJoin, spans ...correlate.ReleasedSpan) {
	for _, span := range spans {
		join.Span = record.GetSpanKey(&genai.SpanMetadata{ID: span.ID, Start: span.Start})
		if span.Trace == e.trace.ID {
			e.update.UsageJoins = append(e.update.UsageJoins, join)
			continue
		}
		update := record.AppendUpdate(nil, &record.StateUpdate{UsageJoins: []record.UsageJoin{join}})
		e.result.Recounts = append(e.result.Recounts, logrecord.Transfer{Trace: span.Trace, Update: update})
	}
}

// hasDeferredDistinctCall reports whether a call that was released as a duplicate, or as
// a part of another trace's total, has tokens left for the trace's end.
func (e *Evaluation) hasDeferredDistinctCall() bool {
	t := e.trace
	return slices.ContainsFunc(t.Models, func(n *tree.Node) bool {
		call := t.ModelCalls.Of(n)
		return (call.IsDistinct || t.Usage.Of(n).IsOutsideTotal) && t.Usage.Of(call.BilledSpan).Deferred.HasTokens()
	})
}
