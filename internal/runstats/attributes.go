package runstats

import (
	"cmp"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// AttributeTable resolves one of [genai.SpanMetadata.Attributes] for each span of a trace: the value is
// that of the span or its nearest ancestor, else of its resource, else of its first descendant. It reuses its memory.
type AttributeTable struct {
	// byNode is empty if no span has the attribute.
	byNode []attributeCandidates
}

type attributeCandidates struct{ inherited, resource, descendant *genai.Attribute }

func (c *attributeCandidates) selectFirst() *genai.Attribute {
	return cmp.Or(c.inherited, c.resource, c.descendant)
}

// Build replaces the contents of a with the values of key in t. They don't propagate between a leaked tool and its parent.
func (a *AttributeTable) Build(key string, t *tree.Tree, runs *RunTable) {
	a.byNode = a.byNode[:0]
	for _, n := range t.Preorder {
		for i := range n.Attributes {
			if attribute := &n.Attributes[i]; attribute.Key == key {
				a.setOwn(t, n, attribute)
			}
		}
	}
	if len(a.byNode) == 0 {
		return
	}
	calls := runs.toolCalls
	for _, n := range slices.Backward(calls.CorrectedPreorder()) {
		if v, parent := a.byNode[n.Index], calls.CorrectedParent(n); parent != nil && !runs.IsLeakedTool(n) {
			above := &a.byNode[parent.Index]
			above.descendant = cmp.Or(v.inherited, v.descendant, above.descendant)
		}
	}
	for _, n := range calls.CorrectedPreorder() {
		// A called service's resource attribute takes precedence over its caller's value.
		if v, parent := &a.byNode[n.Index], calls.CorrectedParent(n); parent != nil && !runs.IsLeakedTool(n) && (v.resource == nil || n.Resource == parent.Resource) {
			v.inherited = cmp.Or(v.inherited, a.byNode[parent.Index].inherited)
		}
	}
}

func (a *AttributeTable) setOwn(t *tree.Tree, n *tree.Node, attribute *genai.Attribute) {
	if len(a.byNode) == 0 {
		a.byNode = reuse.Zeroed(a.byNode, len(t.Nodes))
	}
	if attribute.IsResource {
		a.byNode[n.Index].resource = attribute
	} else {
		a.byNode[n.Index].inherited = attribute
	}
}

// Of returns the value for n, or the zero value. It falls back to the value of run, which some of its calls may lack, such as those that a gateway records. run may be nil.
func (a *AttributeTable) Of(n, run *tree.Node) genai.Value {
	if len(a.byNode) == 0 {
		return genai.Value{}
	}
	found := a.byNode[n.Index].selectFirst()
	if found == nil && run != nil {
		found = a.byNode[run.Index].selectFirst()
	}
	if found == nil {
		return genai.Value{}
	}
	return found.Value
}
