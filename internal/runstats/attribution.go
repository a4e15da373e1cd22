package runstats

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// AgentSpend is what an agent, or a step that is a run, has spent without its sub-agents.
// Summed over all releases, it counts no token twice.
type AgentSpend struct {
	Service, Agent string
	Dimensions     genai.Dimensions
	record.Spend
}

// CostAttribution maps each span of a trace to the run that spent its tokens. It reuses its memory.
type CostAttribution struct {
	byNode []attribution
	joins  *JoinTable
}

type attribution struct {
	// run is the innermost run at or above the span, or nil.
	run *tree.Node
	// tool is set instead of run beneath a tool whose spend goes to another trace, or may yet.
	tool *ToolJoin
	// isReported is set if the span, the run and all spans between them are released,
	// so that an earlier release has attributed the span.
	isReported bool
}

// Build replaces the contents of c with the attribution for t. The decisions must have IsRun set:
// a released step stays the run that it was reported as.
func (c *CostAttribution) Build(t *assembly.Trace, joins *JoinTable) { c.build(t, joins, true) }

// BuildWhole is [CostAttribution.Build] as if all spans of t had arrived at once. Only [CostAttribution.RunOf] is valid then.
func (c *CostAttribution) BuildWhole(t *assembly.Trace, joins *JoinTable) { c.build(t, joins, false) }

func (c *CostAttribution) build(t *assembly.Trace, joins *JoinTable, keepsReported bool) {
	c.byNode = reuse.Zeroed(c.byNode, len(t.Nodes))
	c.joins = joins
	tools := joins.Tools
	for _, n := range t.Preorder {
		a := &c.byNode[n.Index]
		isRun := n.IsRun()
		if keepsReported {
			isRun = t.Decisions[n.Index].IsRun || n.IsAgent()
		}
		if isRun {
			*a = attribution{run: n, isReported: n.Released && keepsReported}
		} else if n.Parent != nil {
			*a = c.byNode[n.Parent.Index]
			a.isReported = a.isReported && n.Released
		}
		owner := t.Usage.Of(n).Owner
		if !keepsReported && n.Role == genai.Model && t.ModelCalls.Of(n).BilledSpan == n {
			owner = t.Usage.Of(t.ModelCalls.Of(n).Primary).Owner
		}
		if owner != nil && !a.isReported {
			*a = attribution{run: owner, isReported: owner.Released && n.Released && keepsReported}
		}
		if len(tools) > 0 && tools[0].Span == n {
			if keepsReported {
				a.applyJoin(t, tools[0])
			} else if isWithheld(tools[0].Status) {
				*a = attribution{tool: tools[0]}
			} else if agent := findWaitingAgent(t, tools[0]); agent != nil {
				*a = attribution{run: agent}
			}
			tools = tools[1:]
		}
	}
}

// applyJoin revises the attribution that the span of join has inherited.
func (a *attribution) applyJoin(t *assembly.Trace, join *ToolJoin) {
	wasMisparented := join.stored.Status == record.Misparented
	switch agent := findWaitingAgent(t, join); {
	case join.stored.IsAttributed || (a.isReported && !isWithheld(join.stored.Status) && !wasMisparented):
		join.IsAttributed = true
	case agent != nil:
		*a = attribution{run: agent, isReported: wasMisparented}
	case isWithheld(join.Status):
		*a = attribution{tool: join}
	default:
		a.isReported = wasMisparented
	}
}

// findWaitingAgent returns the issuer's agent if join has the status Misparented, and otherwise nil.
func findWaitingAgent(t *assembly.Trace, join *ToolJoin) *tree.Node {
	if join.Status != record.Misparented {
		return nil
	}
	if issuer := t.Find(join.Issuer); issuer != nil {
		return issuer.IssuingAgent()
	}
	return nil
}

// ListMovedSpans returns the spans whose work is not, or not yet, attributed to the runs above them: the tools
// that are or may be under the wrong agent, unless that agent has been charged, and the aggregates of leaked tools.
func (c *CostAttribution) ListMovedSpans(t *assembly.Trace) (moved []*tree.Node) {
	for _, join := range c.joins.Tools {
		isOrphan := join.Span.Agent == nil && t.ToolCalls.Of(join.Span).Issuer == nil
		if !join.IsAttributed && (join.Status == record.Misparented || (join.Status == record.JoinPending && !isOrphan)) {
			moved = append(moved, join.Span)
		}
	}
	for _, n := range t.Nodes[:t.CompactedCount] {
		if n.IsAggregate && t.AggregateOf(n).IsLeaked {
			moved = append(moved, n)
		}
	}
	return moved
}

// IsUnassigned reports whether the tokens of n wait for a run in its own trace.
func (c *CostAttribution) IsUnassigned(n *tree.Node) bool {
	a := &c.byNode[n.Index]
	return a.run == nil && (a.tool == nil || a.tool.Status != record.Joined)
}

// RunOf returns the root span of the run that spent the tokens of n, or nil.
func (c *CostAttribution) RunOf(n *tree.Node) *tree.Node { return c.byNode[n.Index].run }

// Attribute appends to spends what no earlier release has attributed, and adds the same
// to Own in the decisions of held runs. It sets the spend in the work of joined tools. A service and agent can recur.
func (c *CostAttribution) Attribute(spends []AgentSpend, t *assembly.Trace) []AgentSpend {
	var lastRun *tree.Node
	addSpend := func(run *tree.Node, spend record.Spend) {
		if spend == (record.Spend{}) {
			return
		}
		if !run.Released {
			t.Decisions[run.Index].Own.Add(spend)
		}
		if run != lastRun {
			lastRun = run
			spends = append(spends, AgentSpend{Service: run.Service, Agent: run.Name, Dimensions: run.Dimensions})
		}
		spends[len(spends)-1].Add(spend)
	}
	for _, n := range t.Preorder {
		if a := c.byNode[n.Index]; a.run != nil && !a.isReported && (n.Usage.HasTokens() || n.Role == genai.Model) {
			addSpend(a.run, GetSpend(t, n))
		}
	}
	for _, r := range t.Usage.Remainders {
		if a := c.byNode[r.Span.Index]; a.isReported {
			addSpend(a.run, record.Spend{Input: r.Counted[genai.Input], Output: r.Counted[genai.Output], Cost: r.Cost})
		}
	}
	for i := range c.joins.Received {
		received := &c.joins.Received[i]
		if run := c.RunOf(received.Span); run != nil && received.Work.Spend.Exceeds(received.Attributed) {
			spends = append(spends, AgentSpend{run.Service, run.Name, run.Dimensions, received.Work.Spend.Minus(received.Attributed)})
			received.Attributed = received.Work.Spend
			received.isChanged = true
		}
	}
	c.sumJoinedSpend(t)
	return spends
}

// sumJoinedSpend sets the spend of each joined tool: that of its spans, and of the tools that were joined to those.
func (c *CostAttribution) sumJoinedSpend(t *assembly.Trace) {
	if len(c.joins.Tools) == 0 {
		return
	}
	sums := map[*ToolJoin]record.Spend{}
	add := func(n *tree.Node, spend record.Spend) {
		if tool := c.byNode[n.Index].tool; tool != nil && tool.Status == record.Joined {
			spend.Add(sums[tool])
			sums[tool] = spend
		}
	}
	for _, n := range t.Preorder {
		add(n, GetSpend(t, n))
	}
	for i := range c.joins.Received {
		add(c.joins.Received[i].Span, c.joins.Received[i].Work.Spend)
	}
	for tool, spend := range sums {
		tool.Work.Merge(record.ToolWork{Spend: spend})
	}
}

// GetSpend returns what n adds to the own totals of its run.
func GetSpend(t *assembly.Trace, n *tree.Node) record.Spend {
	if n.IsAggregate {
		return t.AggregateOf(n).Unattributed
	}
	return record.SpendOf(t.Usage.WorkOf(n))
}
