package tree

import (
	"cmp"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
)

// This file defines a run: an agent span, or the outermost step where there is no
// agent, with its descendants. Runs nest, so a span is in up to three that matter:
//
//   - [Node.Run] is the innermost one. Rules compare the span's times with it.
//   - [Node.TopLevelRun] is the outermost one. Budgets apply to it.
//   - [ServiceRuns] has the outermost one in each service. Metrics and reports count those.

const (
	// resumeGap is the delay after a run's end beyond which a descendant agent or step starts a separate run.
	resumeGap = int64(time.Second)
	// maxRunDepth bounds how many enclosing runs [Node.FindEnclosingRun] visits.
	maxRunDepth = 64
)

// IsAgent reports whether n is the span of an agent, as opposed to an aggregate with that role.
func (n *Node) IsAgent() bool { return n.Role == genai.Agent && !n.IsAggregate }

// IsRun reports whether n is the root span of a run: an agent, a resumed step, or a
// step that has no GenAI ancestor and cannot get one in its own process.
func (n *Node) IsRun() bool {
	if n.Role != genai.Step {
		return n.IsAgent()
	}
	return n.Resumed || (!n.InGenAI && n.HasLocalRoot())
}

// IsRunInFinalTree is [Node.IsRun] for a tree to which no span will be added, so that no step can get a GenAI ancestor.
func (n *Node) IsRunInFinalTree() bool { return n.IsRun() || (n.Role == genai.Step && !n.InGenAI) }

// HasLocalRoot reports whether all ancestors of n in its own process have arrived.
// The spans of a calling process may never be exported to this Collector.
func (n *Node) HasLocalRoot() bool { return n.IsRooted() || n.FragmentRoot.HasAny(genai.Entry) }

// Run returns the innermost run among the ancestors of n, or nil. That is the nearest
// agent, or else the outermost step once no step above it can arrive.
func (n *Node) Run() *Node {
	if n.Agent != nil || !n.HasLocalRoot() {
		return n.Agent
	}
	return n.Step
}

// FindEnclosingRun returns the innermost enclosing run that matches, or nil.
// The search ends at a resumed run, and at a run that does not wait for n.
func (n *Node) FindEnclosingRun(matches func(run *Node) bool) *Node {
	for run, depth := n.Run(), 0; run != nil && depth < maxRunDepth && n.IsAwaitedBy(run); depth++ {
		if matches(run) {
			return run
		}
		if run.Role != genai.Agent || run.Resumed {
			break
		}
		run = run.Agent
	}
	return nil
}

// MayResume reports whether n starts so long after the end of run, a workflow, that the workflow may have been
// suspended. Its span is then exported again with a later end, possibly after n has been released.
func (n *Node) MayResume(run *Node) bool {
	return run.HasAny(genai.Workflow) && n.Start-run.End > resumeGap
}

// TopLevelRun returns the outermost run that contains n, which may be n. A resumed run
// is a top-level run. The result is nil if the outermost GenAI span is not a run.
func (n *Node) TopLevelRun() *Node { return n.topLevelRun }

// runActivity holds the times of a run's descendants that precede the current node in preorder.
type runActivity struct {
	// lastEnd is the latest end of a span that continues the run.
	lastEnd int64
	// firstResume is the earliest start of a resumed run, or 0.
	firstResume int64
	// firstTransfer is the start of the first span that passes control, or 0.
	firstTransfer int64
}

// assignRun sets n.Resumed and n.topLevelRun. It is called in preorder.
func (n *Node) assignRun() {
	n.detectResume()
	if n.InGenAI && (!n.Resumed || n.IsAggregate) {
		n.topLevelRun = n.Parent.topLevelRun
	} else if n.IsRun() {
		n.topLevelRun = n
	}
}

func (n *Node) detectResume() {
	run := cmp.Or(n.Agent, n.Step)
	if run == nil || n.Role == genai.Other || !run.HasValidTimes() {
		return
	}
	a := &run.activity
	switch {
	case n.IsWork():
	case n.Role == genai.Agent && run.Role == genai.Agent:
		n.Resumed = n.Start-run.End > resumeGap
	case run.Role == genai.Agent && !n.HasDescendant(genai.Model):
		// A step that only wraps a late tool is not a graph.
	default:
		n.Resumed = n.Start-max(run.End, a.lastEnd) > resumeGap || (a.firstResume != 0 && n.Start >= a.firstResume)
	}
	if !n.Resumed {
		a.lastEnd = max(a.lastEnd, n.End)
	} else if a.firstResume == 0 || n.Start < a.firstResume {
		a.firstResume = n.Start
	}
}

// NoRun is the index that [ServiceRuns.IndexOf] returns for a span outside every run.
const NoRun = -1

// ServiceRun is the outermost run of one service. It includes that service's sub-agents and resumed runs.
type ServiceRun struct {
	// Span is the run's root span. For an implicit run it is the first GenAI span in preorder.
	Span *Node
	// Implicit marks a run without a root span: the GenAI spans outside every other
	// run whose fragments have the same parent id.
	Implicit bool
	// Outermost is the index of the outermost service run that contains this one, which may be its own.
	Outermost int
	// hasForeignAncestor is set for an agent that another service has called.
	hasForeignAncestor bool
}

// IsFinal reports whether r stays a separate run whichever spans still arrive. An
// agent whose ancestors leave its process cannot become a sub-agent in its own service.
func (r *ServiceRun) IsFinal() bool {
	n := r.Span
	return n.IsRooted() || (n.IsAgent() && (r.hasForeignAncestor || n.HasLocalRoot()))
}

// ServiceRuns partitions the GenAI spans of a tree into service runs. It reuses its memory.
type ServiceRuns struct {
	// All is in preorder.
	All []ServiceRun

	indexByNode []int32
	// implicitByParentID maps a fragment's parent id to the index of its implicit run.
	implicitByParentID map[pcommon.SpanID]int
}

// Build replaces the contents of s with the service runs of t, which must be built.
func (s *ServiceRuns) Build(t *Tree) {
	s.All = s.All[:0]
	s.indexByNode = reuse.Zeroed(s.indexByNode, len(t.Nodes))
	s.implicitByParentID = nil
	for _, n := range t.Preorder {
		s.indexByNode[n.Index] = int32(s.findOrAddRun(n) - NoRun)
	}
}

// IndexOf returns the index in s.All of the run that contains n, or [NoRun].
func (s *ServiceRuns) IndexOf(n *Node) int { return int(s.indexByNode[n.Index]) + NoRun }

// Of returns the run that contains n, or nil.
func (s *ServiceRuns) Of(n *Node) *ServiceRun {
	if index := s.IndexOf(n); index != NoRun {
		return &s.All[index]
	}
	return nil
}

func (s *ServiceRuns) findOrAddRun(n *Node) int {
	added := ServiceRun{Span: n, Outermost: len(s.All)}
	switch {
	case n.InGenAI:
		enclosing := s.IndexOf(n.Parent)
		if !n.IsAgent() || n.Service == s.All[enclosing].Span.Service {
			return enclosing
		}
		added.Outermost = s.All[enclosing].Outermost
		// The first span of an implicit run may be in a sibling fragment.
		added.hasForeignAncestor = !s.All[enclosing].Implicit || n.FragmentRoot.Service != n.Service
	case n.Role == genai.Other:
		return NoRun
	case n.IsAgent(), n.IsRun() && n.IsRooted():
	default:
		parentID := n.FragmentRoot.ParentID
		if index, found := s.implicitByParentID[parentID]; found {
			return index
		}
		if s.implicitByParentID == nil {
			s.implicitByParentID = map[pcommon.SpanID]int{}
		}
		s.implicitByParentID[parentID] = len(s.All)
		added.Implicit = true
	}
	s.All = append(s.All, added)
	return len(s.All) - 1
}
