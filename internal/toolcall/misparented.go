package toolcall

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// A tool is misparented if its unique call id proves that an agent of its own trace was waiting for it, and it is
// outside that agent. Its work belongs to that agent, so totals use the corrected tree, in which its parent is its issuer.
type correctedTree struct {
	// issuerByTool has the misparented tools. All fields are nil if there are none.
	issuerByTool map[*tree.Node]*tree.Node
	preorder     []*tree.Node
	// anchors is indexed by [tree.Node.Index].
	anchors []*tree.Node
}

// correctParents sets t.corrected. It corrects nothing if the issuers would make a cycle.
func (t *Table) correctParents() {
	issuerByTool := t.findMisparented()
	if issuerByTool == nil {
		return
	}
	c := &t.corrected
	*c = correctedTree{issuerByTool: issuerByTool, anchors: make([]*tree.Node, len(t.trace.Nodes))}
	children := map[*tree.Node][]*tree.Node{}
	for _, n := range slices.Backward(t.trace.Preorder) {
		parent := t.CorrectedParent(n)
		children[parent] = append(children[parent], n)
	}
	for stack := children[nil]; len(stack) > 0; {
		n := stack[len(stack)-1]
		stack = append(stack[:len(stack)-1], children[n]...)
		c.preorder = append(c.preorder, n)
		c.anchors[n.Index] = n
		if parent := t.CorrectedParent(n); parent != nil && (t.IsMisparented(n) || c.anchors[parent.Index] != parent) {
			c.anchors[n.Index] = c.anchors[parent.Index]
		}
	}
	if len(c.preorder) < len(t.trace.Preorder) {
		*c = correctedTree{}
	}
}

func (t *Table) findMisparented() (issuerByTool map[*tree.Node]*tree.Node) {
	for _, tool := range t.trace.Tools {
		issuer := t.findUnlinkedIssuer(tool)
		if issuer == nil || !t.IsOutsideWaitingAgent(tool) || t.HasSucceededIn(issuer.IssuingAgent(), tool.Call) {
			continue
		}
		if issuerByTool == nil {
			issuerByTool = map[*tree.Node]*tree.Node{}
		}
		issuerByTool[tool] = issuer
	}
	return issuerByTool
}

// findUnlinkedIssuer returns the issuer of tool if a unique call id proves it, it may have another agent, and no link explains that. Otherwise it returns nil.
func (t *Table) findUnlinkedIssuer(tool *tree.Node) *tree.Node {
	e := t.Of(tool)
	if e.Issuer == nil || (e.Issuer.IssuingAgent() == tool.Agent && e.Issuer.FragmentRoot == tool.FragmentRoot) ||
		e.IssuerInferred || e.IsNested || !tool.HasUniqueCallID() || t.LinksToIssuer(tool) {
		return nil
	}
	return e.Issuer
}

// listIssuerSpans returns the spans that record the issuer of tool, which must have one.
func (t *Table) listIssuerSpans(tool *tree.Node) []*tree.Node {
	if call := t.IssuingCall(tool); call != nil {
		return call.Records()
	}
	return []*tree.Node{t.Of(tool).Issuer}
}

// LinksToIssuer reports whether tool links to a record of its issuer, or to that record's agent. tool must have an issuer.
func (t *Table) LinksToIssuer(tool *tree.Node) bool {
	return len(tool.Links) > 0 && slices.ContainsFunc(t.listIssuerSpans(tool), func(record *tree.Node) bool {
		agent := record.IssuingAgent()
		return tool.LinksTo(t.trace.ID, record.ID) || (agent != nil && tool.LinksTo(t.trace.ID, agent.ID))
	})
}

// IsOutsideWaitingAgent reports whether the issuer's agent was open when tool started, and tool is outside
// the agent of each record of the issuer. tool must have an issuer.
func (t *Table) IsOutsideWaitingAgent(tool *tree.Node) bool {
	agent := t.Of(tool).Issuer.IssuingAgent()
	mayContainTool := func(record *tree.Node) bool {
		return record.IssuingAgent() != nil && !tool.IsOutside(record.IssuingAgent())
	}
	return agent != nil && t.trace.IsOpenAtStartOf(agent, tool) && !slices.ContainsFunc(t.listIssuerSpans(tool), mayContainTool)
}

// MayBeMisparented reports whether tool is in a run, and a missing parent could show it to be misparented.
// A parent in another process is not waited for, since it may never be exported.
func (t *Table) MayBeMisparented(tool *tree.Node) bool {
	issuer := t.findUnlinkedIssuer(tool)
	if issuer == nil || tool.Run() == nil || issuer.FragmentRoot.ParentID == tool.FragmentRoot.ParentID || (tool.HasLocalRoot() && !tool.IsRooted()) {
		return false
	}
	if agent := issuer.IssuingAgent(); agent != nil {
		return !tool.IsRooted() && t.trace.IsOpenAtStartOf(agent, tool)
	}
	return !issuer.HasLocalRoot()
}

// HasMisparented reports whether any tool is misparented.
func (t *Table) HasMisparented() bool { return t.corrected.issuerByTool != nil }

// IsMisparented reports whether n is a tool outside the agent of this trace that was waiting for it.
func (t *Table) IsMisparented(n *tree.Node) bool {
	return t.HasMisparented() && t.corrected.issuerByTool[n] != nil
}

// CorrectedParent returns the issuer of a misparented tool, and the parent of any other span.
func (t *Table) CorrectedParent(n *tree.Node) *tree.Node {
	if t.IsMisparented(n) {
		return t.corrected.issuerByTool[n]
	}
	return n.Parent
}

// CorrectedPreorder is [tree.Tree.Preorder] for the parents of [Table.CorrectedParent].
func (t *Table) CorrectedPreorder() []*tree.Node {
	if t.HasMisparented() {
		return t.corrected.preorder
	}
	return t.trace.Preorder
}

// AnchorOf returns the span whose enclosing runs are charged for n. That is n, unless it is at or beneath
// a misparented tool. Then it is the anchor of that tool's issuer.
func (t *Table) AnchorOf(n *tree.Node) *tree.Node {
	if t.HasMisparented() {
		return t.corrected.anchors[n.Index]
	}
	return n
}
