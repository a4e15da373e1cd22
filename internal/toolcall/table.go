package toolcall

import (
	"cmp"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/sorted"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Answers has the executions of the tool calls that one model call requested.
type Answers struct {
	// Tools has the first execution in this trace of each tool call, sorted by start time.
	Tools []*tree.Node
	// RemoteCount is the number of tool calls that only other traces executed.
	RemoteCount int
}

// Table has the tool executions of a trace. It reuses its memory.
type Table struct {
	// Turns orders the trace's model calls in time.
	Turns Turns

	trace *tree.Tree
	calls *modelcall.Table
	// executions is indexed by [tree.Node.Index], and answers by [modelcall.Call.Index].
	executions []Execution
	answers    []Answers
	// byCallID has the tools with a call id, sorted by that id, proven issuer and start time.
	byCallID []*tree.Node
	// byIssuer is the backing array of every [Answers.Tools].
	byIssuer  []*tree.Node
	listings  listingIndex
	corrected correctedTree
}

// Build replaces the contents of t with the tool executions of trace, whose model calls are in calls.
func (t *Table) Build(trace *tree.Tree, calls *modelcall.Table) {
	t.trace = trace
	t.calls = calls
	t.corrected = correctedTree{}
	t.executions = reuse.Zeroed(t.executions, len(trace.Nodes))
	t.answers = reuse.Zeroed(t.answers, len(calls.All))
	t.byCallID = t.byCallID[:0]
	t.Turns.reset(trace, calls)
	if len(trace.Tools) == 0 {
		return
	}
	t.listings.build(trace, calls)
	finder := issuerFinder{trace, calls, &t.listings, &t.Turns}
	for _, tool := range trace.Tools {
		e := t.Of(tool)
		e.Issuer, e.IssuerInferred = finder.findIssuer(tool)
		e.IsNested = isNested(tool)
		e.IsRepeat = e.IsNested
		e.Attempt = 1
		if tool.Call != 0 {
			t.byCallID = append(t.byCallID, tool)
		}
	}
	t.numberAttempts(trace.SameResource)
	t.listAnswers(trace.Tools)
	t.correctParents()
}

// isNested recognizes the spans that MCP, or a second library, puts inside a tool's span.
func isNested(tool *tree.Node) bool {
	outer := tool.GenAIAncestor
	switch {
	case outer == nil || outer.Role != genai.Tool:
		return false
	case tool.Call != 0 && outer.Call != 0:
		// MCP may use its own request number as the call id.
		return tool.Call == outer.Call || (tool.HasAny(genai.MCP) && tool.Call.IsUnique() != outer.Call.IsUnique())
	}
	return tool.HasAny(genai.MCP) || (tool.Name != "" && tool.Name == outer.Name)
}

// numberAttempts sorts byCallID, and sets Attempt and IsRepeat.
func (t *Table) numberAttempts(tolerance int64) {
	slices.SortFunc(t.byCallID, func(a, b *tree.Node) int {
		if a.Call != b.Call {
			return cmp.Compare(a.Call, b.Call)
		}
		return cmp.Or(t.findProvenIssuer(a).PreorderIndex()-t.findProvenIssuer(b).PreorderIndex(), tree.CompareStart(a, b))
	})
	var attempts AttemptCounter
	var previous *tree.Node
	for _, tool := range t.byCallID {
		e, issuer := t.Of(tool), t.findProvenIssuer(tool)
		// Unrelated calls can share an id that is not unique, so only a common issuer makes them one call.
		if e.IsNested || tool.HasAny(genai.NamedCall) || (!tool.Call.IsUnique() && issuer == nil) {
			continue
		}
		e.IsRepeat = previous != nil && previous.Call == tool.Call && t.findProvenIssuer(previous) == issuer
		if !e.IsRepeat {
			attempts = AttemptCounter{}
		}
		e.Attempt = attempts.Next(tool.Start, tool.End, tolerance)
		previous = tool
	}
}

// findProvenIssuer returns the issuer of tool unless it is inferred. For a model call it returns the primary span.
func (t *Table) findProvenIssuer(tool *tree.Node) *tree.Node {
	e := t.Of(tool)
	if e.IssuerInferred {
		return nil
	}
	if call := t.IssuingCall(tool); call != nil {
		return call.Primary
	}
	return e.Issuer
}

func (t *Table) listAnswers(tools []*tree.Node) {
	t.byIssuer = slices.DeleteFunc(append(t.byIssuer[:0], tools...), func(tool *tree.Node) bool {
		return t.Of(tool).IsRepeat || t.IssuingCall(tool) == nil
	})
	slices.SortStableFunc(t.byIssuer, func(a, b *tree.Node) int { return t.IssuingCall(a).Index - t.IssuingCall(b).Index })
	for group := range sorted.Groups(t.byIssuer, func(a, b *tree.Node) bool { return t.IssuingCall(a) == t.IssuingCall(b) }) {
		t.AnswersTo(t.IssuingCall(group[0])).Tools = group
	}
}

// Of returns the execution of n.
func (t *Table) Of(n *tree.Node) *Execution { return &t.executions[n.Index] }

// IssuingCall returns the model call in this trace that requested tool, or nil.
func (t *Table) IssuingCall(tool *tree.Node) *modelcall.Call {
	if issuer := t.Of(tool).Issuer; issuer != nil {
		return t.calls.Of(issuer)
	}
	return nil
}

// AnswersTo returns the executions of the tool calls that call requested.
func (t *Table) AnswersTo(call *modelcall.Call) *Answers { return &t.answers[call.Index] }

// CountUnanswered returns how many tool calls that call requested have no execution in any trace.
func (t *Table) CountUnanswered(call *modelcall.Call) int {
	answers := t.AnswersTo(call)
	return max(call.RequestedCount()-len(answers.Tools)-answers.RemoteCount, 0)
}

// FindByCallID returns the tool spans with the given call id.
func (t *Table) FindByCallID(id genai.ID) []*tree.Node {
	return sorted.EqualRange(t.byCallID, func(n **tree.Node) int { return cmp.Compare((*n).Call, id) })
}

// HasSucceededIn reports whether a descendant of run has executed the call with the given id without an error.
func (t *Table) HasSucceededIn(run *tree.Node, id genai.ID) bool {
	tools := t.FindByCallID(id)
	return slices.ContainsFunc(tools[:min(len(tools), tree.MaxNeighbors)], func(n *tree.Node) bool {
		return n.IsDescendantOf(run) && !n.HasAny(genai.Failed)
	})
}

// IsLeaked reports whether an agent in another trace was waiting for tool, and no link says that it is meant to run apart.
func (t *Table) IsLeaked(tool *tree.Node) bool {
	issuer := t.Of(tool).RemoteIssuer
	return issuer != nil && issuer.AgentOpen && hasUnlinkedIssuer(tool, issuer)
}

// MayBeLeaked reports whether [Table.IsLeaked] depends on an agent that has not arrived.
func (t *Table) MayBeLeaked(tool *tree.Node) bool {
	issuer := t.Of(tool).RemoteIssuer
	return issuer != nil && issuer.Agent.IsEmpty() && !issuer.NoAgent && hasUnlinkedIssuer(tool, issuer)
}

// hasUnlinkedIssuer reports whether tool is the only answer to issuer, and shows no intent to run outside the issuer's trace.
func hasUnlinkedIssuer(tool *tree.Node, issuer *RemoteIssuer) bool {
	return !issuer.Answered && tool.HasUniqueCallID() && !tool.HasAny(genai.MCPServer) &&
		!tool.LinksTo(issuer.Trace, issuer.Span) && !tool.LinksTo(issuer.Trace, issuer.Agent) && (tool.Run() == nil || !tool.Run().HasAny(genai.Linked))
}

// Join is the execution of Tool, revised with what other traces show. Its Issuer is unchanged or nil.
type Join struct {
	Tool *tree.Node
	Execution
}

// ApplyJoins replaces the executions of the tools in joins.
func (t *Table) ApplyJoins(joins []Join) {
	for _, join := range joins {
		if call := t.IssuingCall(join.Tool); call != nil && join.Issuer == nil {
			answers := t.AnswersTo(call)
			answers.Tools = slices.DeleteFunc(answers.Tools, func(tool *tree.Node) bool { return tool == join.Tool })
		}
		*t.Of(join.Tool) = join.Execution
	}
}
