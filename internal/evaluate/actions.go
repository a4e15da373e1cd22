package evaluate

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// An actionTable determines each span's action. It reuses its memory.
type actionTable struct{ byNode []nodeActions }

// nodeActions has the strongest action on one span alone, and on the span with its subtree.
type nodeActions struct{ span, subtree rule.Action }

// apply sets Action in all decisions. It includes the findings of earlier releases,
// so that late spans and copies get the action of their subtree or trace.
func (a *actionTable) apply(t *assembly.Trace) {
	a.byNode = reuse.Zeroed(a.byNode, len(t.Nodes))
	var traceAction rule.Action
	for i, d := range t.Decisions {
		for j := range d.Findings {
			f := &d.Findings[j]
			if f.Action == rule.Annotate {
				continue
			}
			target := t.Nodes[i]
			subject := target
			if subject.ID != f.Span {
				subject = t.Find(f.Span)
			}
			action := t.Settings.Policies.GetEffectiveAction(f, subject, target)
			switch {
			case f.Scope == rule.TraceScope:
				traceAction = max(traceAction, action)
			case subject == nil:
			case f.Scope == rule.SubtreeScope:
				a.byNode[subject.Index].subtree = max(a.byNode[subject.Index].subtree, action)
			default:
				a.byNode[subject.Index].span = max(a.byNode[subject.Index].span, action)
			}
		}
	}
	for _, n := range t.Preorder {
		actions := &a.byNode[n.Index]
		if n.Parent != nil {
			actions.subtree = max(actions.subtree, a.byNode[n.Parent.Index].subtree)
		}
		t.Decisions[n.Index].Action = max(actions.span, actions.subtree, traceAction)
	}
}
