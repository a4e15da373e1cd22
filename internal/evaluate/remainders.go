package evaluate

import (
	"cmp"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/sorted"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// Abandon returns the measures that a state log has deferred to its trace's end, for a
// log that is discarded before that. Its deferred tokens are unverified, and its
// pending tools count in its own trace.
// It also returns the records of all runs.
func (ev *Evaluator) Abandon(key TraceKey, log string) *Result {
	return ev.abandon(key, log, logrecord.Ended)
}

// PrepareCompaction is [Evaluator.Abandon] for a log that is compacted next, with [Result.Log] appended.
// The records that a missing parent could complete stay in that log.
func (ev *Evaluator) PrepareCompaction(key TraceKey, log string) *Result {
	return ev.abandon(key, log, logrecord.Compacting)
}

func (ev *Evaluator) abandon(key TraceKey, log string, stage logrecord.Stage) *Result {
	e := ev.load(key, Input{Log: log})
	e.update.Reset()
	e.result.reset(e)
	if e.trace.HasGenAI {
		e.trace.CountTokens()
		e.result.Measures = runstats.AppendPendingMeasures(e.result.Measures, e.trace)
	}
	if e.trace.HasGenAI && e.trace.State.HasPendingJoin() {
		e.joins.Build(e.trace, runstats.TraceEnded)
		e.recountRuns(nil)
	}
	e.addAbandonedRecords(stage)
	return &e.result
}

// maxTargetSearch bounds how many held spans are compared as targets of one remainder.
const maxTargetSearch = 64

// attachRemainders adds what released spans count in this release to update, and to the
// decisions of held spans, so that the sum over all spans includes it. The decisions must be annotated.
func attachRemainders(t *assembly.Trace, update *record.StateUpdate) {
	if len(t.Usage.Remainders) == 0 {
		return
	}
	var targets []*tree.Node
	for _, n := range t.Preorder {
		if !n.Released && len(targets) < maxTargetSearch {
			targets = append(targets, n)
		}
	}
	for i := range t.Usage.Remainders {
		r := &t.Usage.Remainders[i]
		update.Remainders = append(update.Remainders, record.Remainder{Span: record.GetSpanKey(&r.Span.SpanMetadata), Counted: r.Counted, Cost: r.Cost})
		if len(targets) == 0 {
			continue
		}
		target := slices.MinFunc(targets, func(a, b *tree.Node) int { return compareTargets(t, r, a, b) })
		d := t.DecisionOf(target)
		d.Carried = append(d.Carried, record.CarriedUsage{Span: r.Span.ID, Model: r.Model, Counted: r.Counted, Charge: r.Charge})
		d.Priced = t.Settings.Prices != nil
		d.Repairs &^= record.KeepUsageKeys
		d.Repairs |= record.RepairUsage & t.Settings.RepairsOf(target.Override)
	}
}

// compareTargets puts first the span on which sums by destination, model and service count r as on its own span.
func compareTargets(t *assembly.Trace, r *usage.Remainder, a, b *tree.Node) int {
	keepsModel := func(n *tree.Node) bool {
		d := t.DecisionOf(n)
		return (!d.Usage.Counted.HasTokens() || d.Usage.Model == r.Model) && (len(d.Carried) == 0 || d.Carried[0].Model == r.Model)
	}
	return cmp.Or(
		sorted.TrueFirst(t.DecisionOf(a).Action == rule.Annotate, t.DecisionOf(b).Action == rule.Annotate),
		sorted.TrueFirst(keepsModel(a), keepsModel(b)),
		sorted.TrueFirst(a.Service == r.Span.Service, b.Service == r.Span.Service),
		sorted.TrueFirst(!a.Usage.HasTokens(), !b.Usage.HasTokens()),
	)
}
