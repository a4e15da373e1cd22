// Package window loads a trace for evaluation. Of a long run that is released in many parts, it loads
// only the released spans that can affect the held ones, which keeps the cost per span constant.
// The result of the evaluation is the same as with all spans loaded.
//
// Spans that are related by more than time, as a tool is to its issuer or its agent, form a group.
// Going back in time from the held spans, a window has:
//
//  1. the groups that the held spans belong to or overlap;
//  2. the groups since the preceding model turn;
//  3. as context only, the groups that overlap that turn, and the required spans of required.go.
//
// The context of context spans is not loaded, so nothing is concluded about them.
// splitrun.go describes how a run is divided into groups if its agent arrives first.
package window

import (
	"maps"
	"slices"
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/budget"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/loop"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Input is a trace in packed form. Its state log is IndexedLog followed by Log.
type Input struct {
	assembly.Input
	// IndexedLog is the prefix that Index covers. Only the records in the window are copied.
	IndexedLog []byte
	// Index is nil unless [Loader.UpdateIndex] returned one for the previous release.
	Index *Index
	// IsShared is set if other replicas may have released spans that the state log lacks.
	IsShared bool
}

// Loader fills one [assembly.Trace]. It reuses its memory.
type Loader struct {
	trace *assembly.Trace
	key   assembly.TraceKey
	input Input
	// loadCount counts the spans unpacked for input.
	loadCount int

	window window
	// affectedSince is the earliest start of the groups that the spans outside the index can affect.
	affectedSince int64
	// neutralParents are the neutral entries that are parents of spans outside the index.
	neutralParents []int32
	// pending is set by [Loader.FindPending].
	pending []*tree.Node
	// conventionVersion is that of the correlation index before the trace was built.
	conventionVersion int64
	budgets           budget.Table
	loops             loop.Table
	required          *requiredSpans
}

// A window says which entries of an index are loaded.
type window struct {
	// index is nil if the whole log is loaded.
	index *Index
	// entries has the index in index.entries of each of the first nodes.
	entries []int32
	// Spans from evaluatedSince on have all of their context. Groups that end at or after groupsSince are loaded whole.
	evaluatedSince, groupsSince int64
	// splitRun is the agent of the split run, or nil. For a whole log, only [Loader.UpdateIndex] sets it.
	splitRun *tree.Node
}

func (w *window) isPartial() bool { return w.index != nil }

// hasContextOf reports whether all spans that affect n are loaded.
func (w *window) hasContextOf(n *tree.Node) bool {
	return !w.isPartial() || n.Start > w.evaluatedSince || (n.Start == w.evaluatedSince && n.Role != genai.Tool)
}

// entryOf returns nil if n is not indexed, or if the whole log is loaded.
func (w *window) entryOf(n *tree.Node) *entry {
	if !w.isPartial() || n.Index >= len(w.entries) {
		return nil
	}
	return &w.index.entries[w.entries[n.Index]]
}

// lacksGroupOf reports whether n is loaded without its group.
func (w *window) lacksGroupOf(n *tree.Node) bool {
	return n != w.splitRun && w.entryOf(n) != nil && w.index.findGroup(w.entries[n.Index]).groupEnd < w.groupsSince
}

// NewLoader returns a loader that fills t. If the trace has a span of one of classes, every window has one too.
func NewLoader(t *assembly.Trace, classes ...rule.SpanClass) *Loader {
	return &Loader{trace: t, required: newRequiredSpans(t, classes)}
}

// Load builds the tree for input, without joins or token usage.
func (l *Loader) Load(key assembly.TraceKey, input Input) {
	l.key = key
	l.input = input
	l.loadCount = 0
	if l.trace.Index != nil {
		l.conventionVersion = l.trace.Index.ConventionVersion()
	}
	since := minTime
	// A newly confirmed convention can correct any span.
	if len(input.IndexedLog) > 0 && input.Index.conventionVersion == l.conventionVersion {
		since = l.findRelatedStart()
		l.affectedSince = input.Index.findOverlapStart(since)
	}
	l.loadSince(since)
}

// Join calls [assembly.Trace.Join]. It loads the whole log if a span outside the window
// can be affected by another trace, can affect a split run, or can be part of an exceeded budget. It extends
// the window to the first call of a loop that may be new.
func (l *Loader) Join() {
	l.trace.Join()
	if l.IsPartial() && (hasCrossTraceJoins(l.trace) || l.needsWholeRun() || l.mayExceedBudget()) {
		l.loadSince(minTime)
		l.trace.Join()
	}
	if l.IsPartial() {
		l.extendTo(l.findLoopStart())
	}
}

// LoadAll loads and joins the whole log, unless it is loaded already.
func (l *Loader) LoadAll() { l.extendTo(minTime) }

// LoadDeferred extends the window to the spans whose findings earlier releases may have
// deferred. It is called for a release that is not early.
func (l *Loader) LoadDeferred() {
	switch {
	case !l.IsPartial():
	case isFragmented(l.trace):
		l.extendTo(l.window.index.earlySince)
	default:
		l.extendTo(l.window.index.fragmentedSince)
	}
}

// IsPartial reports whether some released spans are not loaded.
func (l *Loader) IsPartial() bool { return l.window.isPartial() }

// CopyLog returns the whole state log of the last input.
func (l *Loader) CopyLog() string { return string(l.input.IndexedLog) + l.input.Log }

// LoadCount returns the number of spans unpacked since the start of the last [Loader.Load].
func (l *Loader) LoadCount() int { return l.loadCount }

// ReleaseInput drops the references to the last input, so that it can be garbage collected.
func (l *Loader) ReleaseInput() {
	l.input = Input{}
	l.window.index = nil
	l.trace.State = record.TraceState{}
}

func (l *Loader) extendTo(since int64) {
	if l.IsPartial() && since < l.window.evaluatedSince {
		l.loadSince(since)
		l.Join()
	}
}

// maxPartialLoads bounds how often a window is tried before the whole log is loaded.
const maxPartialLoads = 2

// loadSince builds the tree from a window that has the context of all spans from since on.
func (l *Loader) loadSince(since int64) {
	for range maxPartialLoads {
		l.buildTree(since)
		if !l.IsPartial() {
			return
		}
		since = l.findMissingContext()
		if since == maxTime {
			l.removeUnresolvedFindings()
			return
		}
	}
	l.buildTree(minTime)
}

func (l *Loader) buildTree(since int64) {
	l.window = l.selectWindow(since)
	input := l.input.Input
	if l.IsPartial() {
		input.Log = l.copyWindow()
		input.LoggedCalls = l.window.index.state.LoggedCalls
	} else {
		input.Log = l.CopyLog()
	}
	l.trace.Build(l.key, &input)
	if l.IsPartial() {
		l.trace.State = l.window.index.state
		l.trace.HasContext = l.window.hasContextOf
		l.window.splitRun = l.trace.Find(l.window.index.splitRunID)
	}
	l.loadCount += len(l.trace.Nodes)
}

// selectWindow returns the zero window if the whole log is to be loaded.
func (l *Loader) selectWindow(since int64) window {
	if since <= minTime {
		return window{}
	}
	x := l.input.Index
	turnStart, groupStart := x.findPrecedingTurn(x.findOverlapStart(since))
	var members []int32
	for group := range x.groupsEndingAfter(groupStart) {
		members = append(members, group.laterMember)
		for index := group.nextMember; index != group.laterMember; index = x.entries[index].nextMember {
			members = append(members, index)
		}
	}
	// A window this large saves little, and may yet prove too small.
	if len(members) > len(x.entries)/4*3 {
		return window{}
	}
	withAncestors := make(map[int32]bool, len(members))
	for _, index := range slices.Concat(members, x.required, l.neutralParents) {
		for ; index != noEntry && !withAncestors[index]; index = x.entries[index].parent {
			withAncestors[index] = true
		}
	}
	return window{index: x, entries: slices.Sorted(maps.Keys(withAncestors)), evaluatedSince: turnStart, groupsSince: groupStart}
}

// copyWindow returns a log with the window's records, followed by those outside the index.
func (l *Loader) copyWindow() string {
	var log strings.Builder
	for _, index := range l.window.entries {
		log.Write(l.window.index.getRecords(l.input.IndexedLog, index))
	}
	log.WriteString(l.input.Log)
	return log.String()
}

// findRelatedStart returns the earliest start of the spans outside the index and of the
// indexed spans that they are related to. It sets l.neutralParents.
func (l *Loader) findRelatedStart() int64 {
	l.neutralParents = l.neutralParents[:0]
	if l.input.Log == "" && l.input.Held == "" {
		return minTime
	}
	since := l.input.Index.duplicatesSince
	for r := range record.ReadLog(l.input.Log, l.trace.Settings.Rules) {
		if r.Kind == record.KindSpan {
			since = min(since, l.findRelatedStartOf(&r.Span.Metadata))
			continue
		}
		for _, logged := range r.Update.LoggedCalls {
			since = min(since, l.input.Index.findLoggedStart(logged))
		}
	}
	var span genai.SpanMetadata
	for r := pack.Read(l.input.Held); r.More() && since > minTime; {
		span.Unpack(&r)
		since = min(since, l.findRelatedStartOf(&span))
	}
	return since
}

func (l *Loader) findRelatedStartOf(s *genai.SpanMetadata) int64 {
	x := l.input.Index
	if _, isReusedID := x.firstByID[record.KeyOf(s.ID)]; isReusedID {
		return minTime
	}
	since, _ := getInterval(s, l.trace.Tolerances)
	if start, found := x.startByMissingID[s.ID]; found {
		since = min(since, start)
	}
	if start, found := x.startByEnclosedParent[s.ParentID]; found {
		since = min(since, start)
	}
	includeGroup := func(id genai.ID) { since = min(since, x.findGroupStart(id)) }
	for _, call := range x.state.LoggedCalls[s.ID] {
		includeGroup(call)
	}
	if parent, found := x.firstByID[record.KeyOf(s.ParentID)]; found && x.entries[parent].isNeutral {
		l.neutralParents = append(l.neutralParents, parent)
	} else {
		includeGroup(record.KeyOf(s.ParentID))
	}
	for id := range uniqueCallIDs(s) {
		includeGroup(id)
	}
	for _, link := range s.Links {
		if link.Trace == l.key.Trace {
			includeGroup(record.KeyOf(link.Span))
		}
	}
	return since
}

// removeUnresolvedFindings removes from spans without their group the findings about spans that are not loaded.
func (l *Loader) removeUnresolvedFindings() {
	t := l.trace
	for i := range l.window.entries {
		if d := t.Decisions[i]; len(d.Findings) > 0 && l.window.lacksGroupOf(t.Nodes[i]) {
			d.Findings = slices.DeleteFunc(d.Findings, func(f rule.Finding) bool { return t.Find(f.Span) == nil })
		}
	}
}
