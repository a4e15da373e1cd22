package loop

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// maxCompactedSeries bounds the series that a compacted trace keeps.
const maxCompactedSeries = 8

// Compact returns the loop states for a summary of t: its findings, and the longest and latest series
// of runs in progress. getReplacement returns the id of the node that replaces a tool span.
func Compact(t *assembly.Trace, getReplacement func(*tree.Node) pcommon.SpanID) (states []record.LoopState) {
	isListed := map[record.LoopState]bool{}
	for _, state := range t.State.Loops {
		n := t.Find(state.Span)
		if n == nil || !state.IsReported() {
			continue
		}
		state.Span = getReplacement(n)
		if !isListed[state] {
			isListed[state] = true
			states = append(states, state)
		}
	}

	var l Table
	l.Build(t, false)
	if len(l.Loops) == 0 {
		l.sumTokens()
	}
	series := slices.DeleteFunc(l.Series, func(s Series) bool { return s.Run != nil || l.IsReported(&s) })
	getLast := func(s *Series) *tree.Node { return cmp.Or(s.Last, s.anchor) }
	slices.Reverse(series)
	slices.SortStableFunc(series, func(a, b Series) int { return cmp.Compare(b.Count, a.Count) })
	for _, s := range series[:min(len(series), maxCompactedSeries)] {
		states = append(states, record.LoopState{Span: getReplacement(getLast(&s)), CallSignature: s.CallSignature, Count: s.Count, Tokens: s.tokens})
	}
	return states
}
