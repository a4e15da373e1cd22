package window

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// The methods in this file extend a stage's result from the window to the whole trace.

// FilterReports removes, in place, the reports that depend on context spans.
func (l *Loader) FilterReports(reports []rule.Report) []rule.Report {
	w := &l.window
	if !w.isPartial() {
		return reports
	}
	isContext := func(n *tree.Node) bool { return n != nil && n != w.splitRun && !w.hasContextOf(n) }
	return slices.DeleteFunc(reports, func(r rule.Report) bool {
		return r.SubjectSpan.Released && (isContext(r.SubjectSpan) || isContext(r.RelatedSpan))
	})
}

// HasUnansweredCall reports whether any span of the trace requested a tool call that no span executes.
func (l *Loader) HasUnansweredCall() bool {
	t, w := l.trace, &l.window
	isUnanswered := func(n *tree.Node) bool { return t.HasUnansweredCall(n) && w.hasContextOf(n) }
	return (w.isPartial() && w.index.firstUnansweredStart < w.evaluatedSince) ||
		slices.ContainsFunc(t.Models, isUnanswered) || slices.ContainsFunc(t.Agents, isUnanswered)
}

// FindPending reports whether any span of the trace has deferred tokens, an excess that
// a late call could explain, or one of the deferred reports. It must precede [Loader.UpdateIndex].
func (l *Loader) FindPending(deferred []rule.Report) bool {
	t, w := l.trace, &l.window
	l.pending = l.pending[:0]
	if len(deferred) == 0 && !t.Usage.MayHavePending() && !w.isPartial() {
		return false
	}
	for _, r := range l.FilterReports(slices.Clone(deferred)) {
		l.pending = append(l.pending, r.SubjectSpan)
	}
	for _, n := range t.Preorder {
		isPending := t.Usage.IsPending(n)
		if t.Usage.Of(n).LacksContext {
			isPending = w.entryOf(n) != nil && w.entryOf(n).isPending
		}
		if isPending {
			l.pending = append(l.pending, n)
		}
	}
	return len(l.pending) > 0 || (w.isPartial() && w.index.firstPendingStart < w.evaluatedSince)
}

// AddOmittedRuns adds to counter the final runs whose groups are not loaded. Provisional and
// implicit runs need no such correction, because required spans represent them.
func (l *Loader) AddOmittedRuns(counter *runstats.Counter) {
	w := &l.window
	if !w.isPartial() {
		return
	}
	// These runs are in both the counter and the index.
	duplicates := map[genai.ID]int{}
	for _, run := range counter.FinalRuns {
		if w.lacksGroupOf(run.Span) {
			duplicates[run.Key]++
		}
	}
	for i, index := range w.entries {
		if !w.lacksGroupOf(l.trace.Nodes[i]) {
			for _, key := range w.index.finalRunKeys[index] {
				duplicates[key]++
			}
		}
	}
	counter.AddFinalRuns(func(key genai.ID) int { return w.index.finalRunCounts[key] - duplicates[key] })
}
