// Package loop finds the tool calls that a run repeats with equal arguments and an equal result.
//
// While a run is in progress its span is missing. Tools with the same missing parent then count together, also
// those beneath different steps, unless a step has a final answer and so may be a whole run.
package loop

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Scope identifies the spans of one run, without those of its sub-agents.
type Scope struct {
	// Run is an agent, a step, or a tool that calls other tools. If there is none, the spans are grouped by Parent, their fragment's parent id.
	Run    *tree.Node
	Parent pcommon.SpanID
}

// isOpen reports whether the span of the run may yet arrive.
func (s Scope) isOpen() bool { return s.Run == nil && !s.Parent.IsEmpty() }

// mayContain reports whether the tool n, which is in an open scope, may turn out to be in s.
func (s Scope) mayContain(n *tree.Node) bool {
	return s.Run == nil || (s.Run.Start <= n.End && n.Start <= s.Run.End)
}

// Key is equal for the tool calls that repeat each other.
type Key struct {
	Scope
	record.CallSignature
}

// Series has the tool calls with one key.
type Series struct {
	Key
	// Count includes the calls that compaction has removed.
	Count int64
	// First and Last are the first and the last call to end, and Proof the one that reached the limit. They are nil if compaction has removed them.
	First, Last, Proof *tree.Node
	// IsDeferred is set if Proof is not reported, because its run may be one that has a finding for the tool.
	IsDeferred bool

	// tokens is set by sumTokens. firstTokens is what the run had spent at First.
	tokens, firstTokens int64
	// anchor is the aggregate with the calls that compaction has removed, or nil.
	anchor *tree.Node
	// hasSeveralSteps is set if the calls are beneath different outermost steps.
	hasSeveralSteps bool
}

// A Call is a tool span that counts in a series.
type Call struct {
	Span *tree.Node
	// Series is an index in [Table.Series].
	Series int
}

// Table has the series of one trace. It reuses its memory.
type Table struct {
	Series []Series
	// Calls are in the order in which they ended.
	Calls []Call
	// Loops are those that no earlier release has reported, one for each run and tool.
	Loops []rule.Loop

	trace      *assembly.Trace
	indexByKey map[Key]int
	// isReported and subjectsByTool have the findings of this release and of earlier ones.
	isReported     map[runTool]bool
	subjectsByTool map[uint32][]*tree.Node
	// answerStarts is indexed by node. For an outermost step it has the start of its last model call that requested no tool.
	answerStarts []int64
	// hasCall is indexed by node. It is set for the outermost span of each execution in Calls.
	hasCall []bool
}

type runTool struct {
	Scope
	tool uint32
}

// Reset empties l.
func (l *Table) Reset() {
	l.Series, l.Calls, l.Loops = l.Series[:0], l.Calls[:0], l.Loops[:0]
}

// MayHaveLoops reports whether t has enough tool calls with content to need [Table.Build].
func MayHaveLoops(t *assembly.Trace) bool {
	limit := t.Settings.MinRepeatLimit
	if limit == 0 || (int64(len(t.Tools)) < limit && len(t.State.Loops) == 0) {
		return false
	}
	return slices.ContainsFunc(t.Tools, func(tool *tree.Node) bool { return tool.ContentHash != 0 })
}

// Build replaces the contents of l with the series of t. final is set if no more spans can arrive.
func (l *Table) Build(t *assembly.Trace, final bool) {
	l.Reset()
	l.trace = t
	l.indexByKey = reuse.EmptyMap(l.indexByKey)
	l.isReported = reuse.EmptyMap(l.isReported)
	l.subjectsByTool = reuse.EmptyMap(l.subjectsByTool)
	l.findAnswers()
	l.loadState()
	l.listCalls()

	var proven []int
	for i := range l.Calls {
		call := &l.Calls[i]
		call.Series = l.findOrAddSeries(Key{l.ScopeOf(call.Span), record.GetCallSignature(&call.Span.SpanMetadata)})
		if s := &l.Series[call.Series]; s.add(call.Span, t.Settings.RepeatLimitOf(call.Span.Override)) {
			proven = append(proven, call.Series)
		}
	}
	hasTokens := false
	for _, index := range proven {
		s := &l.Series[index]
		s.IsDeferred = !final && l.MayBeReported(s)
		if s.IsDeferred || l.IsReported(s) {
			continue
		}
		if !hasTokens {
			l.sumTokens()
			hasTokens = true
		}
		l.markReported(s.Proof, s.Tool)
		l.Loops = append(l.Loops, rule.Loop{Span: s.Proof, First: s.First, Count: s.Count, Tokens: s.tokens, Inferred: s.hasSeveralSteps && s.isOpen() && !final})
	}
}

// add counts the call n, and reports whether it is the first to reach limit.
func (s *Series) add(n *tree.Node, limit int64) (isProof bool) {
	if s.Count == 0 {
		s.First = n
	}
	s.Count++
	s.hasSeveralSteps = s.hasSeveralSteps || (s.Last != nil && s.Last.Step != n.Step)
	s.Last = n
	if s.Proof != nil || limit == 0 || s.Count < limit {
		return false
	}
	s.Proof = n
	return true
}

// ScopeOf returns the scope of n, which is in the trace that l was built from.
func (l *Table) ScopeOf(n *tree.Node) Scope {
	n = l.findOutermostSpan(n)
	run := n.Run()
	switch {
	case n.Tool != nil && !n.IsOwnedByAgent():
		run = n.Tool
	case run == nil && n.Step != nil && l.answerStarts[n.Step.Index] >= n.Start:
		run = n.Step
	case run == nil:
		return Scope{Parent: n.FragmentRoot.ParentID}
	}
	return Scope{Run: run}
}

// findOutermostSpan returns the outermost of the nested spans that record the same execution as n.
func (l *Table) findOutermostSpan(n *tree.Node) *tree.Node {
	for depth := 0; l.trace.ToolCalls.Of(n).IsNested && depth < tree.MaxNeighbors; depth++ {
		n = n.GenAIAncestor
	}
	return n
}

// IsReported reports whether the run of s has a finding for its tool.
func (l *Table) IsReported(s *Series) bool { return l.isReported[runTool{s.Scope, s.Tool}] }

// MayBeReported reports whether missing parents could show that the run of s, which has no finding for its tool, is one that has.
func (l *Table) MayBeReported(s *Series) bool {
	subjects := l.subjectsByTool[s.Tool]
	return !l.IsReported(s) && slices.ContainsFunc(subjects[max(len(subjects)-tree.MaxNeighbors, 0):], func(subject *tree.Node) bool {
		other := l.ScopeOf(subject)
		return (s.isOpen() && other.mayContain(s.Last)) || (other.isOpen() && s.mayContain(subject))
	})
}

func (l *Table) markReported(subject *tree.Node, tool uint32) {
	l.isReported[runTool{l.ScopeOf(subject), tool}] = true
	l.subjectsByTool[tool] = append(l.subjectsByTool[tool], subject)
}

func (l *Table) findAnswers() {
	t := l.trace
	l.answerStarts = reuse.Zeroed(l.answerStarts, len(t.Nodes))
	for _, n := range t.Models {
		call := t.ModelCalls.Of(n)
		if n.Step != nil && n.Tool == nil && !n.HasAny(genai.Embedding) && call.RequestedCount()+len(t.ToolCalls.AnswersTo(call).Tools) == 0 {
			l.answerStarts[n.Step.Index] = n.Start
		}
	}
}

// loadState adds the findings of earlier releases, and the calls that compaction has removed.
func (l *Table) loadState() {
	for _, state := range l.trace.State.Loops {
		n := l.trace.Find(state.Span)
		switch {
		case n == nil:
		case state.IsReported():
			l.markReported(n, state.Tool)
		default:
			s := &l.Series[l.findOrAddSeries(Key{l.ScopeOf(n), state.CallSignature})]
			s.anchor = n
			s.Count += state.Count
			s.tokens += state.Tokens
		}
	}
}

// listCalls lists one span for each tool call with content. The attempts of one call id are one call, as in every other count.
func (l *Table) listCalls() {
	t := l.trace
	l.hasCall = reuse.Zeroed(l.hasCall, len(t.Nodes))
	for _, n := range t.Preorder {
		if n.ContentHash == 0 || (t.HasContext != nil && !t.HasContext(n)) {
			continue
		}
		if outermost := l.findOutermostSpan(n); !l.hasCall[outermost.Index] && !t.ToolCalls.Of(outermost).IsRepeat {
			l.hasCall[outermost.Index] = true
			l.Calls = append(l.Calls, Call{Span: n})
		}
	}
	slices.SortFunc(l.Calls, func(a, b Call) int { return compareEnd(a.Span, b.Span) })
}

func compareEnd(a, b *tree.Node) int {
	return cmp.Or(cmp.Compare(a.End, b.End), tree.CompareStart(a, b))
}

func (l *Table) findOrAddSeries(key Key) int {
	index, found := l.indexByKey[key]
	if !found {
		index = len(l.Series)
		l.indexByKey[key] = index
		l.Series = append(l.Series, Series{Key: key})
	}
	return index
}

// sumTokens adds to each series what its run has spent from the end of its first call to that of its last. It must be called at most once.
func (l *Table) sumTokens() {
	t := l.trace
	spans := slices.DeleteFunc(slices.Clone(t.Preorder), func(n *tree.Node) bool { return !n.IsWork() || n.IsAggregate || t.ToolCalls.Of(n).IsNested })
	slices.SortFunc(spans, compareEnd)
	tokensByScope := map[Scope]int64{}
	for _, call := range l.Calls {
		for ; len(spans) > 0 && compareEnd(spans[0], l.findOutermostSpan(call.Span)) <= 0; spans = spans[1:] {
			// A tool's totals include its sub-agents.
			work := t.Usage.Of(spans[0]).Totals
			if spans[0].Role == genai.Model {
				work = t.Usage.WorkOf(spans[0])
			}
			tokensByScope[l.ScopeOf(spans[0])] += work.Input + work.Output
		}
		s := &l.Series[call.Series]
		if call.Span == s.First {
			s.firstTokens = tokensByScope[s.Scope]
		}
		if call.Span == s.Last {
			s.tokens += tokensByScope[s.Scope] - s.firstTokens
		}
	}
}
