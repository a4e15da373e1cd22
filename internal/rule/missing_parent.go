package rule

import (
	"fmt"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

const (
	missingParentID = "missing_parent"
	// parentLoop is the variant in which the parents loop.
	parentLoop = 1
)

var missingParent = &Rule{
	ID: missingParentID, Default: Info, Strict: Violation,
	Summary: "A tool's or a model call's chain of parents is broken or cyclic before it reaches an agent.",
	Harm:    "The work belongs to no run, so its tokens and its time are missing from every figure by agent.",
	Fix: "End the parent span on every path, including errors, cancellation and abandoned streams, and flush the " +
		"tracer provider before the process exits. Send all spans of a trace to one Collector, and sample after it.",
	Healthy: "An agent whose own parent never arrives. A lost parent looks like one that is still open, so the " +
		"processor reports this at run_timeout, in its metrics and its log. Above info it also marks the spans, " +
		"once the trace has gone max_trace_age without a new one.",
	RelatedKey:  "parent_span_id",
	yieldsTo:    []string{orphanedTool.ID},
	lastVariant: parentLoop,

	Needs: Needs{Local: true, AnyOf: []SpanClass{IsWorkWithoutAgent}},
	check: func(p *Pass) {
		if p.HasAllParents {
			return
		}
		var reported map[pcommon.SpanID]bool
		for _, work := range p.Preorder {
			root := work.FragmentRoot
			if !isCutOff(work) || reported[root.ParentID] {
				continue
			}
			if reported == nil {
				reported = map[pcommon.SpanID]bool{}
			}
			reported[root.ParentID] = true
			r := p.report(root, work)
			r.Related, r.RelatedName = root.ParentID, ""
			if root.BreaksCycle {
				r.Variant = parentLoop
			} else {
				r.provisional = !p.Overdue
				r.premature = !p.Overdue || p.MayLackSpans
				r.fromAbsence = p.HasGaps
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		if f.Variant == parentLoop {
			return fmt.Sprintf("Span %s is its own ancestor through its parent %s, so the work beneath it reaches no agent.", f.Span, f.Related),
				"Give every span a unique id, and set a parent only from a span that started earlier."
		}
		return fmt.Sprintf("The parent %s of span %s has not arrived, so the work beneath it reaches no agent.", f.Related, f.Span), ""
	},
}

// IsWorkWithoutAgent reports whether n is a tool or a model call with no agent among its ancestors.
func IsWorkWithoutAgent(n *tree.Node) bool { return n.IsWork() && n.Agent == nil }

// isCutOff reports whether n is a tool or a model call whose ancestors end at a missing parent or a cycle before any agent.
func isCutOff(n *tree.Node) bool { return IsWorkWithoutAgent(n) && !n.IsRooted() }

// awaitsParent reports whether work is cut off by a parent that may still be open.
func awaitsParent(n *tree.Node) bool { return isCutOff(n) && !n.FragmentRoot.BreaksCycle }

// AwaitsParents reports whether any work in the trace is cut off by a parent that may still be open.
func AwaitsParents(t *tree.Tree) bool {
	return !t.HasAllParents && slices.ContainsFunc(t.Preorder, awaitsParent)
}

// LacksParents reports whether any work in the trace is cut off from its agent.
func LacksParents(t *tree.Tree) bool {
	return !t.HasAllParents && slices.ContainsFunc(t.Preorder, isCutOff)
}

// IsMissingParent reports whether the finding makes its trace incomplete.
func (f *Finding) IsMissingParent() bool { return f.Rule.ID == missingParentID }
