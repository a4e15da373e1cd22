package evaluate

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/loop"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
)

// HasRunaway reports whether a release of input would have a new finding of a loop or of an exceeded budget. It modifies
// nothing. Without budgets it assembles the trace only if enough tool spans have equal content. loadCount is the number of spans unpacked.
func (ev *Evaluator) HasRunaway(key TraceKey, input Input) (found bool, loadCount int) {
	if !ev.settings.HasBudgets {
		found, loadCount = ev.hasRepeatedContent(&input)
		if !found {
			return false, loadCount
		}
	}
	e := ev.Analyze(key, input)
	return e.hasRunaway(), loadCount + ev.LoadCount()
}

// hasRepeatedContent is a necessary condition for a loop.
func (ev *Evaluator) hasRepeatedContent(input *Input) (found bool, loadCount int) {
	counts := map[uint32]int{}
	_, maxCount := input.Index.CountRepeats(0)
	addSpan := func(span *genai.SpanMetadata) {
		loadCount++
		if span.ContentHash != 0 {
			counts[span.ContentHash]++
			indexedCount, _ := input.Index.CountRepeats(span.ContentHash)
			maxCount = max(maxCount, indexedCount+counts[span.ContentHash])
		}
	}
	for r := range record.ReadLog(input.Log, ev.settings.Rules) {
		switch r.Kind {
		case record.KindSpan:
			addSpan(&r.Span.Metadata)
		case record.KindSummary:
			// Compaction keeps counts instead of the spans.
			return true, loadCount
		default:
		}
	}
	var span genai.SpanMetadata
	for r := pack.Read(input.Held); r.More(); {
		span.Unpack(&r)
		addSpan(&span)
	}
	return int64(maxCount) >= ev.settings.MinRepeatLimit, loadCount
}

func (e *Evaluation) hasRunaway() bool {
	t := e.trace
	if !t.HasGenAI || t.FindFirstHeld() == nil {
		return false
	}
	e.findRunaways(false)
	if len(e.pass.Overruns)+len(e.pass.Loops) == 0 {
		return false
	}
	// The rules apply levels and exemptions.
	e.loss = lossEffects{}
	reports, _ := e.runRules(&Release{Reason: record.ReasonRunaway})
	return slices.ContainsFunc(reports, func(r rule.Report) bool { return r.Rule.IsRunaway() && !hasLostEvidence(t, &r) })
}

// findRunaways sets the overruns and the loops of e.pass.
func (e *Evaluation) findRunaways(final bool) {
	if e.trace.Settings.HasBudgets {
		e.budgets.Build(e.trace, final)
		e.pass.Overruns = e.budgets.Overruns
	}
	e.loops.Reset()
	if loop.MayHaveLoops(e.trace) {
		e.loops.Build(e.trace, final)
	}
	e.pass.Loops = e.loops.Loops
}

// addRunaways adds to update the subjects of the run_over_budget and tool_call_loop findings in reports.
func addRunaways(update *record.StateUpdate, reports []rule.Report) {
	for i := range reports {
		switch r := &reports[i]; r.Rule.ID {
		case rule.RunOverBudget:
			update.OverBudget = append(update.OverBudget, record.KeyOf(r.Span))
		case rule.ToolCallLoop:
			update.Loops = append(update.Loops, record.LoopState{Span: r.Span, Tool: r.SubjectSpan.Identity()})
		}
	}
}

// MeasureLoops sums the held spans in the turns of loops, without the first turn of each.
func (r *Result) MeasureLoops() (sum runstats.Measure) {
	if !r.HasGenAI {
		return sum
	}
	t := r.evaluation.trace
	for index, isRepeat := range loop.MarkRepeats(t) {
		if n := t.Nodes[index]; isRepeat && !n.Released {
			sum.Add(new(runstats.MeasureSpan(t, n)))
		}
	}
	return sum
}
