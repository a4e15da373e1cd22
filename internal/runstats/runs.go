package runstats

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/toolcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Run has the statistics of a [tree.ServiceRun].
type Run struct {
	// Span is the run's root span. Service, Name and Role are that span's.
	Span          pcommon.SpanID
	Service, Name string
	Role          genai.Role
	// Verdict is Faulty if the run's service is responsible for any violation in the trace.
	Verdict record.Verdict
	// Totals of an agent include the tools that were joined to it. No run's include those that were joined to another.
	Totals tree.Totals
	// Own is the part of the counted tokens that is on the run's own spans, and OwnCost their cost.
	Own     genai.Usage
	OwnCost price.Cost
	// Start is in nanoseconds since the epoch, or zero.
	Start int64
	// Reported is the root span's duration. Effective lasts until the run's last work ends.
	Reported, Effective time.Duration
}

// RunTable has the runs of one trace. It reuses its memory.
type RunTable struct {
	// ServiceRuns includes the runs of earlier releases.
	ServiceRuns tree.ServiceRuns
	// Held has the runs whose root span is held, except those that are only a part of other traces' runs.
	Held []Run

	// heldIndexes maps an index in ServiceRuns.All to one in Held, or to [tree.NoRun].
	heldIndexes []int
	joins       *JoinTable
	toolCalls   *toolcall.Table
}

// Build replaces the contents of r with the runs of t. The held spans' decisions must have their run totals.
func (r *RunTable) Build(t *assembly.Trace, joins *JoinTable) {
	r.ServiceRuns.Build(&t.Tree)
	r.joins = joins
	r.toolCalls = &t.ToolCalls
	joins.classifyRuns(t, &r.ServiceRuns)
	r.Held = r.Held[:0]
	r.heldIndexes = r.heldIndexes[:0]
	for _, run := range r.ServiceRuns.All {
		index := tree.NoRun
		if !run.Span.Released && !joins.OmitsRun(&run) {
			index = len(r.Held)
			r.Held = append(r.Held, newRun(run.Span, t.DecisionOf(run.Span)))
		}
		r.heldIndexes = append(r.heldIndexes, index)
	}
	if len(r.Held) == 0 {
		return
	}
	for _, n := range t.Preorder {
		if n.IsGenAI() && r.ServiceRuns.Of(n) != nil {
			r.addSpan(t, n)
		}
	}
}

// IndexOf returns the index in r.Held of the run that contains n, or [tree.NoRun].
func (r *RunTable) IndexOf(n *tree.Node) int {
	if index := r.ServiceRuns.IndexOf(n); index != tree.NoRun {
		return r.heldIndexes[index]
	}
	return tree.NoRun
}

// ChargedIndexOf is [RunTable.IndexOf] for the usage of n. That of a misparented tool goes to its issuer's run,
// unless it is in a service run beneath the tool.
func (r *RunTable) ChargedIndexOf(n *tree.Node) int {
	if anchor := r.toolCalls.AnchorOf(n); anchor != n {
		if run := r.ServiceRuns.Of(n); run.Implicit || r.toolCalls.AnchorOf(run.Span) == run.Span {
			return r.IndexOf(anchor)
		}
	}
	return r.IndexOf(n)
}

// IsJoinedTool reports whether n is a tool that is part of a run in another trace.
func (r *RunTable) IsJoinedTool(n *tree.Node) bool {
	join := r.joins.findNearest(n)
	return join != nil && join.Span == n
}

// IsLeakedTool reports whether n is a joined tool whose ancestors belong to another run than its own.
func (r *RunTable) IsLeakedTool(n *tree.Node) bool {
	return n.InGenAI && r.IsJoinedTool(n) && !r.joins.OmitsRun(r.ServiceRuns.Of(n))
}

func (r *RunTable) addSpan(t *assembly.Trace, n *tree.Node) {
	if index := r.ChargedIndexOf(n); index != tree.NoRun && r.joins.FindTool(&r.ServiceRuns, n) == nil {
		u := t.Usage.Of(n)
		r.Held[index].Own.Add(&u.Counted)
		r.Held[index].OwnCost.Add(u.Cost)
	}
	// An agent already has its totals from token accounting.
	outermost := r.heldIndexes[r.ServiceRuns.Of(r.toolCalls.AnchorOf(n)).Outermost]
	if outermost != tree.NoRun && r.Held[outermost].Role != genai.Agent && r.joins.findNearest(n) == nil {
		m := MeasureSpan(t, n)
		r.Held[outermost].Totals.Add(m.Totals())
	}
}

func newRun(root *tree.Node, d *record.Decision) Run {
	run := Run{Span: root.ID, Service: root.Service, Name: root.Name, Role: root.Role, Start: root.Start}
	if root.Role == genai.Agent {
		run.Totals = d.Run
	}
	if root.HasValidTimes() {
		run.Reported = time.Duration(root.Duration())
		run.Effective = max(run.Reported, time.Duration(d.EffectiveDuration))
	}
	return run
}
