// Package callgraph holds a trace's tree together with its tables of model calls and tool calls.
package callgraph

import (
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/toolcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Graph is the input of token accounting, the index and the rules. It reuses its memory, and must not be copied.
type Graph struct {
	tree.Tree
	ModelCalls modelcall.Table
	ToolCalls  toolcall.Table
	// ExternalWork has the work that counts toward a node's totals and has no spans in the tree.
	// Every issuer with an execution in another trace has an entry.
	ExternalWork map[*tree.Node]tree.Totals
	// RemoteCalls has the [AgentJoin.RemoteCalls] of each agent that has any.
	RemoteCalls map[*tree.Node][][]genai.Usage
	// RemoteTotals and WaitingTraceIDs are those of [Joins].
	RemoteTotals    []RemoteTotal
	WaitingTraceIDs []pcommon.TraceID
	// RemoteViolations has the [IssuerJoin.Violations] of each issuer that has any.
	RemoteViolations map[*tree.Node][]genai.ID
}

// Reset empties g for the trace with the given id.
func (g *Graph) Reset(id pcommon.TraceID) {
	g.Tree.Reset(id)
	g.ExternalWork = nil
	g.RemoteCalls = nil
	g.RemoteTotals = nil
	g.WaitingTraceIDs = nil
	g.RemoteViolations = nil
}

// Build builds the tree and both tables from the nodes that were added.
func (g *Graph) Build() {
	g.Tree.Build()
	g.ModelCalls.Build(&g.Tree)
	g.ToolCalls.Build(&g.Tree, &g.ModelCalls)
}

// SetExternalWork sets the entry of n in g.ExternalWork.
func (g *Graph) SetExternalWork(n *tree.Node, work tree.Totals) {
	if g.ExternalWork == nil {
		g.ExternalWork = map[*tree.Node]tree.Totals{}
	}
	g.ExternalWork[n] = work
}

// Joins is what other traces show about a graph. It has entries only for the spans and calls that they affect.
type Joins struct {
	ModelCalls []modelcall.Join
	Tools      []toolcall.Join
	Issuers    []IssuerJoin
	Agents     []AgentJoin
	// RemoteTotals has an entry for each total that may include a model call, and each library of those calls.
	RemoteTotals []RemoteTotal
	// WaitingTraceIDs has the traces with a deferred total that may include a held call.
	WaitingTraceIDs []pcommon.TraceID
	// DependentTraceIDs has the sorted ids of the traces that may show more once they are published.
	DependentTraceIDs []pcommon.TraceID
}

// IssuerJoin describes the executions in other traces of the tool calls that Issuer requested.
type IssuerJoin struct {
	Issuer *tree.Node
	// AnswerCount is the number of those calls that only other traces executed.
	AnswerCount int
	// OrphanWork sums the executions that are outside every run or have leaked into another, and their descendants.
	OrphanWork tree.Totals
	// Violations has the keys of the rules that those executions violate.
	Violations []genai.ID
}

// AgentJoin describes the model calls that other traces record in the conversation and the time of Agent.
type AgentJoin struct {
	Agent *tree.Node
	// RemoteCalls has their usage, with one list for each library.
	RemoteCalls [][]genai.Usage
}

// RemoteTotal is the converse of an [AgentJoin]: an agent of another trace that has counted its total before LocalCalls arrived.
type RemoteTotal struct {
	// Counted is the input and the output that the agent has counted.
	Counted [genai.Output + 1]int64
	// Calls has the calls of one library in the agent's conversation and time, in the order of their arrival.
	Calls []genai.Usage
	// TraceIDs has the trace of each of Calls.
	TraceIDs []pcommon.TraceID
	// LocalCalls has those of Calls that the graph records.
	LocalCalls []LocalCall
}

// LocalCall is a model span with the index of its call in [RemoteTotal.Calls].
type LocalCall struct {
	Model *tree.Node
	Index int
}

// ApplyJoins stores joins in the tables of g. It is called at most once after [Graph.Build].
func (g *Graph) ApplyJoins(joins Joins) {
	g.ModelCalls.ApplyJoins(joins.ModelCalls)
	g.ToolCalls.ApplyJoins(joins.Tools)
	g.RemoteTotals = joins.RemoteTotals
	g.WaitingTraceIDs = joins.WaitingTraceIDs
	for _, join := range joins.Agents {
		if g.RemoteCalls == nil {
			g.RemoteCalls = map[*tree.Node][][]genai.Usage{}
		}
		g.RemoteCalls[join.Agent] = join.RemoteCalls
	}
	for _, join := range joins.Issuers {
		if call := g.ModelCalls.Of(join.Issuer); call != nil {
			g.ToolCalls.AnswersTo(call).RemoteCount += join.AnswerCount
		}
		g.SetExternalWork(join.Issuer, join.OrphanWork)
		if len(join.Violations) == 0 {
			continue
		}
		if g.RemoteViolations == nil {
			g.RemoteViolations = map[*tree.Node][]genai.ID{}
		}
		g.RemoteViolations[join.Issuer] = join.Violations
	}
}
