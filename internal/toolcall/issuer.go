package toolcall

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// issuerFinder finds the issuer of a tool by its links, then by its call id, then by timing.
type issuerFinder struct {
	trace    *tree.Tree
	calls    *modelcall.Table
	listings *listingIndex
	turns    *Turns
}

// findIssuer returns the issuer of tool or nil, and whether only timing indicates it.
func (f issuerFinder) findIssuer(tool *tree.Node) (issuer *tree.Node, inferred bool) {
	if linked := f.findLinkedModel(tool); linked != nil {
		return linked, false
	}
	lister, ambiguous := f.listings.findLister(tool)
	switch {
	case ambiguous:
		return nil, false
	case lister == nil:
	case !tool.HasUniqueCallID() && !tool.IsRooted() && lister.FragmentRoot.ParentID != tool.FragmentRoot.ParentID:
		// The missing parents may put tool and lister in different runs.
		if ancestor := tool.GenAIAncestor; ancestor != nil && ancestor.HasIssued(tool.Call) {
			return ancestor, false
		}
		return nil, false
	case tool.HasUniqueCallID() || lister.Role == genai.Agent:
		return f.preferAncestor(tool, lister), false
	}

	last := f.turns.findLastBefore(tool)
	byTiming := f.inferIssuer(last, tool)
	if lister != nil && lister.Agent != tool.Agent && tool.Agent != nil && last.model != nil {
		// The tool's own agent has turns, so an id that is not unique proves nothing about another agent.
		lister = nil
	}
	switch {
	case lister == nil && tool.Call != 0 && last.scopeListsIDs:
		return nil, false
	case lister == nil:
		return byTiming, byTiming != nil
	case last.model != nil && last.model.Start > lister.Start && len(last.call.Issued) == 0 && (byTiming != nil || last.overlapped):
		// A later turn, whose output is unknown, may have reused the id.
		return byTiming, byTiming != nil
	}
	return f.preferAncestor(tool, lister), false
}

// findLinkedModel returns the model span that tool links to. It returns nil if the links lead to several calls.
func (f issuerFinder) findLinkedModel(tool *tree.Node) *tree.Node {
	var found *tree.Node
	for _, link := range tool.Links {
		n := f.trace.Find(link.Span)
		if link.Trace != f.trace.ID || n == nil || n.Role != genai.Model {
			continue
		}
		if found != nil && f.calls.Of(found) != f.calls.Of(n) {
			return nil
		}
		found = n
	}
	return found
}

// preferAncestor returns the GenAI ancestor of tool if that records the same model call as issuer, and else issuer.
func (f issuerFinder) preferAncestor(tool, issuer *tree.Node) *tree.Node {
	if ancestor := tool.GenAIAncestor; ancestor != nil && ancestor.Role == genai.Model && f.calls.Of(ancestor) == f.calls.Of(issuer) {
		return ancestor
	}
	return issuer
}

// inferIssuer returns the span of last if that turn can have requested tool, and else nil.
func (f issuerFinder) inferIssuer(last turn, tool *tree.Node) *tree.Node {
	// A missing parent that only the tool has may be its issuer, still streaming.
	if last.model == nil || last.overlapped || (!tool.IsRooted() && tool.FragmentRoot.ParentID != last.model.FragmentRoot.ParentID) {
		return nil
	}
	issuer, flags := f.preferAncestor(tool, last.model), last.call.Flags
	isFinalAnswer := flags&(genai.Stopped|genai.RequestedTools) == genai.Stopped &&
		(flags&genai.StopsForTools == 0 || !f.turns.HasLaterModelCall(last.model))
	if isFinalAnswer && len(last.call.Issued) == 0 && !tool.IsDescendantOf(issuer) {
		return nil
	}
	return issuer
}
