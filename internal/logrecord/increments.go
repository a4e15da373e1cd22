package logrecord

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// An increment is what a span has counted since it was last in a record.
type increment struct {
	usage                 record.RecordedUsage
	modelCalls, toolCalls int64
	// identity is a hash of the span, and of how much of it was recorded before.
	identity uint64
}

func (i *increment) isZero() bool {
	return i.modelCalls+i.toolCalls == 0 && i.usage == record.RecordedUsage{}
}

// An incrementTable compares the usage of a trace's spans with the emission state.
type incrementTable struct {
	trace *assembly.Trace
	// abandonsDeferred is set if no later release can count deferred tokens, which makes them unverified.
	abandonsDeferred bool
	// remainders has those of the current release.
	remainders map[*tree.Node]*usage.Remainder
	// reattributed replaces the counted tokens and the cost of some spans that are not recorded yet.
	reattributed map[*tree.Node]record.RecordedUsage
}

func (x *incrementTable) reset(t *assembly.Trace, abandonsDeferred bool) {
	*x = incrementTable{trace: t, abandonsDeferred: abandonsDeferred}
	if len(t.Usage.Remainders) > 0 {
		x.remainders = map[*tree.Node]*usage.Remainder{}
	}
	for i := range t.Usage.Remainders {
		x.remainders[t.Usage.Remainders[i].Span] = &t.Usage.Remainders[i]
	}
}

// reattribute moves counted tokens between the unrecorded spans for which isDue is true, to those that would have counted them had the
// trace arrived at once. It moves none if that would change their sum, as when a recorded total includes the calls of a late sub-agent.
func (x *incrementTable) reattribute(runs *runstats.CostAttribution, isDue func(*tree.Node) bool) {
	t := x.trace
	if t.FirstHeld == 0 {
		return
	}
	movable, surplusByRun := x.listMovableSpans(runs, isDue)
	if len(movable) == 0 {
		return
	}
	x.reattributed = map[*tree.Node]record.RecordedUsage{}
	var before, after genai.Usage
	var usesSurplus, movesTokens bool
	for _, n := range movable {
		run, counted, attributed := runs.RunOf(n), t.Usage.Of(n).Counted, t.Usage.GetAttributedTokens(n)
		tokens := attributed.SaturatingSub(surplusByRun[run])
		if !tokens.HasTokens() {
			tokens = genai.Usage{}
		}
		surplusByRun[run] = surplusByRun[run].SaturatingSub(attributed)
		x.reattributed[n] = record.RecordedUsage{Counted: tokens, Cost: t.Usage.PriceTokens(n, tokens)}
		before.Add(&counted)
		after.Add(&tokens)
		usesSurplus = usesSurplus || !tokens.HasSameTotals(attributed)
		movesTokens = movesTokens || !tokens.HasSameTotals(counted)
	}
	// Calls that only repeat a recorded total keep their decisions, which have what they add to its cost.
	if !after.HasSameTotals(before) || (usesSurplus && !movesTokens) {
		x.reattributed = nil
	}
}

// listMovableSpans returns the spans to reattribute, and the result of sumSurplus for the other misattributed ones.
// All spans of a call move together, since any of them can have a part of its cost.
func (x *incrementTable) listMovableSpans(runs *runstats.CostAttribution, isDue func(*tree.Node) bool) (movable []*tree.Node, surplusByRun map[*tree.Node]genai.Usage) {
	t := x.trace
	isMovable := func(n *tree.Node) bool { return !x.isRecorded(n) && !x.isCallRecorded(n) && isDue(n) }
	var fixed []*tree.Node
	for _, n := range t.Preorder {
		switch {
		case n.IsAggregate || !n.IsGenAI() || !t.Usage.IsMisattributed(n):
		case isMovable(n):
			movable = append(movable, n)
		default:
			fixed = append(fixed, n)
		}
	}
	if len(movable) == 0 {
		return nil, nil
	}
	surplusByRun = x.sumSurplus(fixed, runs)
	// A surplus also offsets the calls that have counted only because those of another run arrived first.
	for _, n := range t.Preorder {
		call, surplus := t.ModelCalls.Of(n), surplusByRun[runs.RunOf(n)]
		if call != nil && call.Usage.HasTokens() && surplus.HasTokens() && !t.Usage.IsMisattributed(n) && isMovable(n) {
			movable = append(movable, n)
		}
	}
	return movable, surplusByRun
}

// sumSurplus returns by run what spans have counted beyond their attributed tokens. A recorded total has such a surplus, which offsets its run's late calls.
func (x *incrementTable) sumSurplus(spans []*tree.Node, runs *runstats.CostAttribution) map[*tree.Node]genai.Usage {
	surplusByRun := map[*tree.Node]genai.Usage{}
	for _, n := range spans {
		surplusByRun[runs.RunOf(n)] = surplusByRun[runs.RunOf(n)].Plus(x.trace.Usage.Of(n).Counted)
	}
	for _, n := range spans {
		surplusByRun[runs.RunOf(n)] = surplusByRun[runs.RunOf(n)].SaturatingSub(x.trace.Usage.GetAttributedTokens(n))
	}
	return surplusByRun
}

func (x *incrementTable) isRecorded(n *tree.Node) bool {
	return x.trace.State.Emission.Recorded[record.GetSpanKey(&n.SpanMetadata)]
}

// isCallRecorded reports whether n is a span of a model call that is in a log record already.
func (x *incrementTable) isCallRecorded(n *tree.Node) bool {
	call := x.trace.ModelCalls.Of(n)
	return call != nil && slices.ContainsFunc(call.Records(), x.isRecorded)
}

// takeIncrement returns the increment of n, and adds to update that it is recorded.
func (x *incrementTable) takeIncrement(n *tree.Node, update *record.EmissionUpdate) (added increment) {
	key := record.GetSpanKey(&n.SpanMetadata)
	emission := &x.trace.State.Emission
	if n.Released {
		earlier := emission.Remainders[key]
		added.usage = x.sumRemainders(n, key).Minus(&earlier)
		if !added.isZero() {
			update.Remainders = append(update.Remainders, record.RecordedRemainder{Span: key, RecordedUsage: added.usage})
		}
		if emission.Recorded[key] {
			tokens := earlier.Counted.Plus(earlier.Unverified)
			added.identity = hashNumbers(key, uint64(tokens[genai.Input]), uint64(tokens[genai.Output]))
			return added
		}
	}
	update.Recorded = append(update.Recorded, key)
	d := x.trace.DecisionOf(n)
	added.usage.Add(&record.RecordedUsage{Counted: d.Usage.Counted, Unverified: d.Unverified, Cost: d.Usage.Cost})
	if moved, found := x.reattributed[n]; found {
		added.usage.Counted, added.usage.Cost = moved.Counted, moved.Cost
	}
	added.modelCalls, added.toolCalls = x.countCalls(n, d)
	added.identity = hashNumbers(key)
	return added
}

// sumRemainders returns the usage of the released span n that its decision lacks.
func (x *incrementTable) sumRemainders(n *tree.Node, key uint64) record.RecordedUsage {
	stored := x.trace.State.Remainders[key]
	sum := record.RecordedUsage{Counted: stored.Counted, Cost: stored.Cost}
	if current := x.remainders[n]; current != nil {
		sum.Add(&record.RecordedUsage{Counted: current.Counted, Cost: current.Cost})
	}
	if x.abandonsDeferred {
		sum.Unverified = x.trace.Usage.Of(n).Deferred
	}
	return sum
}

// countCalls also reads d, because the index may no longer show that a released span repeats one of another trace.
func (x *incrementTable) countCalls(n *tree.Node, d *record.Decision) (modelCalls, toolCalls int64) {
	if !n.IsWork() || d.Usage.Role == usage.RemoteDuplicate || d.Attempt > 1 || x.isCallRecorded(n) {
		return 0, 0
	}
	measure := runstats.MeasureSpan(x.trace, n)
	return measure.ModelCalls, measure.Executed
}
