package window

import (
	"maps"
	"math"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/budget"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// minIndexedSpans is about the trace size from which a window is cheaper than the whole log.
const minIndexedSpans = 32

// Release has the tables and the outcome of the evaluation of the loaded trace.
type Release struct {
	Runs    *tree.ServiceRuns
	Counter *runstats.Counter
	Budgets *budget.Table
	// IsEarly is set if the rules have deferred findings because spans may still arrive.
	IsEarly bool
	// IsOpen is set if a later release is expected, and HasLostState if that must load the whole log anyway.
	IsOpen, HasLostState bool
}

// UpdateIndex returns the index for the trace's next release, or nil if that is to load the whole
// log. log must end with this release's records. The input's index must not be used again.
func (l *Loader) UpdateIndex(log []byte, release *Release) *Index {
	t, x := l.trace, l.input.Index
	switch {
	case x == nil && (len(t.Nodes) < minIndexedSpans || !t.HasReleasedGenAI() || l.required.needsWholeTrace):
		return nil
	case t.FindFirstHeld() == nil:
		return x
	case release.HasLostState, hasCrossTraceJoins(t), len(log) > math.MaxInt32:
		return nil
	case !l.IsPartial() && !l.isIndexable(0):
		return nil
	}
	if !l.IsPartial() {
		x = l.prepareIndex(x)
	}
	// A split run looks complete after each turn. The log records of a complete trace need the whole log.
	if !release.IsOpen && (l.window.splitRun == nil || t.Settings.Records.Runs) {
		return nil
	}
	if l.window.splitRun != nil {
		x.callUsage = l.sumCallUsage(l.window.splitRun)
	}
	if t.Settings.HasBudgets && !l.updateBudgets(x, release.Budgets) {
		return nil
	}
	b := indexBuilder{index: x, trace: t, window: &l.window, entries: make([]int32, len(t.Nodes))}
	b.addEntries(log)
	b.updateFinalRuns(release.Counter)
	b.updateEntries(l.pending)
	x.conventionVersion = l.conventionVersion
	if b.hasUnloadedRelation {
		return nil
	}
	l.updateLoops(&x.loops)
	x.required = x.required[:0]
	for _, n := range l.required.find(&l.window, release.Runs, &x.state, l.listLoopSubjects(&x.state)) {
		x.required = append(x.required, b.entries[n.Index])
	}
	b.updateDeferredTimes(release.IsEarly)
	return x
}

// prepareIndex chooses the split run of a whole log. It returns x, or an empty index if x is nil or has another split run.
func (l *Loader) prepareIndex(x *Index) *Index {
	var splitRunID pcommon.SpanID
	l.window.splitRun = l.findSplitRun(x)
	if l.window.splitRun != nil {
		splitRunID = l.window.splitRun.ID
	}
	if x == nil || x.splitRunID != splitRunID {
		x = newIndex()
		x.splitRunID = splitRunID
	}
	return x
}

// updateBudgets sets x.workByBudget, and reports whether later releases can rely on it.
func (l *Loader) updateBudgets(x *Index, budgets *budget.Table) bool {
	if !l.IsPartial() {
		x.workByBudget = map[budget.Key]tree.Totals{}
	}
	l.addNewWork(x.workByBudget, budgets)
	// A rooted run with a deferred finding would not be loaded when another fragment's parent arrives.
	return !slices.ContainsFunc(budgets.Accounts, func(a budget.Account) bool { return a.Rooted && a.ExceededBy != nil && !a.Reported })
}

// An indexBuilder adds an evaluated release to an index.
type indexBuilder struct {
	index  *Index
	trace  *assembly.Trace
	window *window
	// entries has the index in index.entries of each node.
	entries []int32
	// hasUnloadedRelation is set if a span is related to one whose group is not loaded.
	hasUnloadedRelation bool
}

// addEntries indexes the records of log that the index does not cover, each span as a group of its own, and fills b.entries.
func (b *indexBuilder) addEntries(log []byte) {
	x, t := b.index, b.trace
	for r := range record.ReadLog(string(log[x.size:]), t.Settings.Rules) {
		if r.Kind == record.KindUpdate {
			x.state.Apply(&r.Update)
		} else {
			span, index := &r.Span.Metadata, int32(len(x.entries))
			x.entries = append(x.entries, entry{
				start: span.Start, groupStart: span.Start, groupEnd: span.Start, offset: int32(x.size), laterMember: index, nextMember: index,
			})
			x.firstByID[record.KeyOf(span.ID)] = index
			delete(x.startByMissingID, span.ID)
			x.loops.addContent(span.ContentHash)
		}
		x.size += len(r.Packed)
	}
	for i, n := range t.Nodes {
		b.entries[i] = x.firstByID[record.KeyOf(n.ID)]
	}
}

func (b *indexBuilder) entryOf(n *tree.Node) *entry { return &b.index.entries[b.entries[n.Index]] }

// updateEntries updates the entries and the groups of the spans that have their context.
func (b *indexBuilder) updateEntries(pending []*tree.Node) {
	x, t, w := b.index, b.trace, b.window
	for _, start := range [...]*int64{&x.firstModelStart, &x.firstTurnStart, &x.firstUnansweredStart, &x.firstPendingStart} {
		if *start >= w.evaluatedSince {
			*start = maxTime
		}
	}
	x.hasCallIDs = hasCallIDs(t)
	firstChanged := len(x.entries)
	for _, n := range t.Preorder {
		if w.hasContextOf(n) {
			firstChanged = min(firstChanged, int(b.entries[n.Index]))
			b.updateEntry(n)
			b.indexIDs(n)
			b.mergeByRelations(n)
			b.mergeByIDs(n)
		}
		if !w.lacksGroupOf(n) {
			b.mergeByFindings(n)
		}
	}
	for _, n := range pending {
		b.entryOf(n).isPending = true
		x.firstPendingStart = min(x.firstPendingStart, n.Start)
	}
	b.mergeByOverlaps()
	for i := firstChanged; i < len(x.entries); i++ {
		x.entries[i].maxGroupEnd = max(x.entries[i].groupEnd, x.entries[max(i-1, 0)].maxGroupEnd)
	}
}

func (b *indexBuilder) updateEntry(n *tree.Node) {
	x, e := b.index, b.entryOf(n)
	e.parent = noEntry
	e.isNeutral = !n.IsGenAI() && b.trace.Usage.Of(n).InferredParent == nil
	if n.Parent != nil {
		e.parent = b.entries[n.Parent.Index]
		e.isNeutral = e.isNeutral && b.entryOf(n.Parent).isNeutral && !n.InGenAI
	}
	e.isNeutral = e.isNeutral || n == b.window.splitRun
	// A neutral span's duration affects no other span.
	if !e.isNeutral {
		group := x.findGroup(b.entries[n.Index])
		start, end := getInterval(&n.SpanMetadata, b.trace.Tolerances)
		group.groupStart = min(group.groupStart, start)
		group.groupEnd = max(group.groupEnd, end)
	}
	if usage.MayRecordCall(&n.SpanMetadata) {
		x.addCounts(&n.SpanMetadata)
	} else if b.trace.Usage.IsBilledTotal(n) {
		x.addCounts(&n.SpanMetadata)
		x.hasBilledTotal = true
	}
	// Every window has the agent of a split run.
	if b.trace.Usage.MayIncludeMissingCall(n) && n != b.window.splitRun {
		x.firstTotalStart = min(x.firstTotalStart, n.Start)
	}
	e.isPending = false
	e.isModel = n.Role == genai.Model
	if e.isModel {
		x.firstModelStart = min(x.firstModelStart, n.Start)
	}
	e.isTurn = isTurn(b.trace, n)
	if e.isTurn {
		x.firstTurnStart = min(x.firstTurnStart, n.Start)
	}
	e.hasUnansweredCall = b.trace.HasUnansweredCall(n)
	if e.hasUnansweredCall {
		x.firstUnansweredStart = min(x.firstUnansweredStart, n.Start)
	}
}

// indexIDs adds n to startByMissingID and lastIssuerByID.
func (b *indexBuilder) indexIDs(n *tree.Node) {
	x, t := b.index, b.trace
	addMissing := func(id [8]byte) {
		if start, found := x.startByMissingID[id]; !found || n.Start < start {
			x.startByMissingID[id] = n.Start
		}
	}
	if !n.IsRooted() {
		addMissing(n.FragmentRoot.ParentID)
	}
	for _, link := range n.Links {
		if link.Trace == t.ID && t.Find(link.Span) == nil {
			addMissing(link.Span)
		}
	}
	for _, call := range n.Issued {
		if call.IsUnique() {
			continue
		}
		if last, found := x.lastIssuerByID[call]; !found || x.entries[last].start < n.Start {
			x.lastIssuerByID[call] = b.entries[n.Index]
		}
	}
}

func (b *indexBuilder) mergeByRelations(n *tree.Node) {
	u := b.trace.Usage.Of(n)
	for _, other := range [...]*tree.Node{b.trace.ToolCalls.Of(n).Issuer, u.Owner, u.InferredParent} {
		if other != nil {
			b.merge(n, b.entries[other.Index])
		}
	}
	if n.Parent != nil && !b.entryOf(n.Parent).isNeutral {
		b.merge(n, b.entries[n.Parent.Index])
	}
	if call := b.trace.ModelCalls.Of(n); call != nil {
		b.merge(n, b.entries[call.Primary.Index])
	}
}

// mergeByOverlaps keeps the spans whose counted tokens depend on each other in one group, and updates startByEnclosedParent.
func (b *indexBuilder) mergeByOverlaps() {
	starts := b.index.startByEnclosedParent
	maps.DeleteFunc(starts, func(_ pcommon.SpanID, start int64) bool { return start >= b.window.evaluatedSince })
	for _, overlap := range b.trace.Usage.Overlaps {
		outer, parent := overlap.Including, overlap.Included.FragmentRoot.ParentID
		if !b.window.hasContextOf(outer) || outer == b.window.splitRun {
			continue
		}
		b.merge(outer, b.entries[overlap.Included.Index])
		if start, found := starts[parent]; !parent.IsEmpty() && parent != outer.FragmentRoot.ParentID && (!found || outer.Start < start) {
			starts[parent] = outer.Start
		}
	}
}

func (b *indexBuilder) mergeByIDs(n *tree.Node) {
	firstByID := b.index.firstByID
	for id := range uniqueCallIDs(&n.SpanMetadata) {
		if first, found := firstByID[id]; found {
			b.merge(n, first)
		} else {
			firstByID[id] = b.entries[n.Index]
		}
	}
	for _, link := range n.Links {
		if linked, found := firstByID[record.KeyOf(link.Span)]; found && link.Trace == b.trace.ID {
			b.merge(n, linked)
		}
	}
}

// mergeByFindings keeps each finding in the group of its subject, so that it is not reported again.
func (b *indexBuilder) mergeByFindings(target *tree.Node) {
	findings := b.trace.DecisionOf(target).Findings
	for i := range findings {
		if subject, found := b.index.firstByID[record.KeyOf(findings[i].Span)]; found {
			b.merge(target, subject)
		}
	}
}

// merge joins the groups of n and of the entry at other. Groups are never split: one that is too large only costs time.
func (b *indexBuilder) merge(n *tree.Node, other int32) {
	if run := b.window.splitRun; run != nil && (n == run || other == b.entries[run.Index]) {
		return
	}
	otherGroup := b.index.findGroup(other)
	b.hasUnloadedRelation = b.hasUnloadedRelation || otherGroup.groupEnd < b.window.groupsSince
	mergeGroups(b.index.findGroup(b.entries[n.Index]), otherGroup)
}

// updateFinalRuns replaces the index's final runs with those of counter, for the groups that are loaded.
func (b *indexBuilder) updateFinalRuns(counter *runstats.Counter) {
	x := b.index
	for _, n := range b.trace.Preorder {
		if index := b.entries[n.Index]; assembly.CanBeRun(&n.SpanMetadata) && !b.window.lacksGroupOf(n) {
			for _, key := range x.finalRunKeys[index] {
				x.finalRunCounts[key]--
			}
			delete(x.finalRunKeys, index)
		}
	}
	for _, run := range counter.FinalRuns {
		if index := b.entries[run.Span.Index]; !b.window.lacksGroupOf(run.Span) {
			x.finalRunKeys[index] = append(x.finalRunKeys[index], run.Key)
			x.finalRunCounts[run.Key]++
		}
	}
}

// updateDeferredTimes records from which times a later release has to evaluate spans again.
func (b *indexBuilder) updateDeferredTimes(isEarly bool) {
	x := b.index
	x.earlySince = min(x.earlySince, b.window.evaluatedSince)
	if !isEarly {
		x.earlySince = maxTime
	}
	x.fragmentedSince = min(x.fragmentedSince, b.window.evaluatedSince)
	if !isEarly && !isFragmented(b.trace) {
		x.fragmentedSince = maxTime
	}
	x.duplicatesSince = maxTime
	for _, n := range b.trace.Models {
		if call := b.trace.ModelCalls.Of(n); !n.Released && len(call.Spans) > 1 {
			x.duplicatesSince = min(x.duplicatesSince, call.Primary.Start, n.Start)
		}
	}
}
