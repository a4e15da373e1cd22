package window

import (
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/loop"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// A loopIndex counts the tool calls of a log. A run whose span has arrived is one group, and is loaded
// whole, unless it is split. Of any other run a window has only the last calls, so the index has to tell when to load the rest.
type loopIndex struct {
	series map[seriesKey]seriesCount
	// deferredSince is the earliest start of the series whose findings wait for the parents of another finding.
	deferredSince int64
	// countByContent counts the spans with each content hash in all runs, and maxCount is its highest value.
	countByContent map[uint32]int32
	maxCount       int32
}

// A seriesKey is a [loop.Key] without a run.
type seriesKey struct {
	parent pcommon.SpanID
	record.CallSignature
}

// A seriesCount has an upper bound on the calls of a series, and a lower bound on their starts.
type seriesCount struct{ count, start int64 }

func newLoopIndex() loopIndex {
	return loopIndex{series: map[seriesKey]seriesCount{}, deferredSince: maxTime, countByContent: map[uint32]int32{}}
}

func (x *loopIndex) addContent(hash uint32) {
	if hash != 0 {
		x.countByContent[hash]++
		x.maxCount = max(x.maxCount, x.countByContent[hash])
	}
}

// CountRepeats returns the number of spans in x with a content hash, and the highest such number for any hash.
func (x *Index) CountRepeats(contentHash uint32) (count, maxCount int) {
	if x == nil {
		return 0, 0
	}
	return int(x.loops.countByContent[contentHash]), int(x.loops.maxCount)
}

// countSeries builds l.loops, and returns the count in the whole trace for each of its series. It is zero for one that is loaded whole or has no new call.
func (l *Loader) countSeries(x *loopIndex) []seriesCount {
	l.loops.Build(l.trace, false)
	isNew := l.findNewNodes()
	counts := make([]seriesCount, len(l.loops.Series))
	for _, call := range l.loops.Calls {
		if s := &l.loops.Series[call.Series]; l.window.mayLackWorkOf(s.Run) && isNew[call.Span.Index] {
			counts[call.Series].count++
		}
	}
	for i := range counts {
		if counts[i].count == 0 {
			continue
		}
		s := &l.loops.Series[i]
		if known, found := x.series[getSeriesKey(s)]; found && known.start <= l.window.evaluatedSince {
			counts[i] = seriesCount{known.count + counts[i].count, known.start}
		} else {
			counts[i] = seriesCount{s.Count, s.First.Start}
		}
	}
	// Calls are in the order of their ends, so the first need not have started first.
	for _, call := range l.loops.Calls {
		counts[call.Series].start = min(counts[call.Series].start, call.Span.Start)
	}
	return counts
}

func getSeriesKey(s *loop.Series) seriesKey { return seriesKey{s.Parent, s.CallSignature} }

// findLoopStart returns the time that the window must extend to for a loop that may be new, or maxTime.
func (l *Loader) findLoopStart() int64 {
	t, x := l.trace, &l.window.index.loops
	if len(x.countByContent) == 0 {
		return maxTime
	}
	since := maxTime
	totals := l.countSeries(x)
	// Another series of the same tool may have reached the limit before the one that the window reports.
	hasNewLoop := map[uint32]bool{}
	for _, reported := range l.loops.Loops {
		hasNewLoop[record.GetCallSignature(&reported.Span.SpanMetadata).Tool] = true
	}
	for i, total := range totals {
		s := &l.loops.Series[i]
		if total.count == 0 || total.count < t.Settings.RepeatLimitOf(s.Last.Override) {
			continue
		}
		if hasNewLoop[s.Tool] || (!l.loops.IsReported(s) && !l.loops.MayBeReported(s)) {
			// A tool has its context only if it starts after the window does.
			since = min(since, total.start-1)
		}
	}
	if x.deferredSince <= since && x.deferredSince != maxTime {
		isNew := l.findNewNodes()
		for _, state := range t.State.Loops {
			if n := t.Find(state.Span); n != nil && isNew[n.Index] {
				return x.deferredSince - 1
			}
		}
	}
	return since
}

// updateLoops adds the evaluated release to x. It must follow the indexing of its entries.
func (l *Loader) updateLoops(x *loopIndex) {
	if len(x.countByContent) == 0 {
		return
	}
	if x.deferredSince > l.window.evaluatedSince {
		x.deferredSince = maxTime
	}
	for i, total := range l.countSeries(x) {
		s := &l.loops.Series[i]
		if total.count > 0 {
			x.series[getSeriesKey(s)] = total
		}
		switch known := x.series[getSeriesKey(s)]; {
		case s.Run != nil && s.IsDeferred:
			x.deferredSince = min(x.deferredSince, s.Run.Start)
		case l.window.mayLackWorkOf(s.Run) && known.count > 0 && known.count >= l.trace.Settings.RepeatLimitOf(s.Last.Override) && l.loops.MayBeReported(s):
			x.deferredSince = min(x.deferredSince, known.start)
		}
	}
}

// listLoopSubjects returns the subjects of the loop findings in state whose runs are not loaded whole.
func (l *Loader) listLoopSubjects(state *record.TraceState) (subjects []*tree.Node) {
	for _, reported := range state.Loops {
		if n := l.trace.Find(reported.Span); n != nil && l.window.mayLackWorkOf(l.loops.ScopeOf(n).Run) {
			subjects = append(subjects, n)
		}
	}
	return subjects
}

// findNewNodes marks, by node, the spans that are not indexed, and those whose ancestor is not.
func (l *Loader) findNewNodes() []bool {
	isNew := make([]bool, len(l.trace.Nodes))
	for _, n := range l.trace.Preorder {
		isNew[n.Index] = l.window.entryOf(n) == nil || (n.Parent != nil && isNew[n.Parent.Index])
	}
	return isNew
}
