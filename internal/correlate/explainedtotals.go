package correlate

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// An ExplainedTotal is an agent that was released before its model spans, and so looked like one that has none. The calls of
// other traces in its conversation were deferred, or taken for its own if they added up. Its late calls show which of them are.
type ExplainedTotal struct {
	Agent *tree.Node
	// Excluded has the spans that were taken for parts of the total, and record other calls.
	Excluded []ReleasedSpan
	// Included has the spans whose duplicates are among the agent's own calls.
	Included []IncludedCall
}

// An IncludedCall is a span of another trace, with the part of its tokens that a total has counted.
type IncludedCall struct {
	ReleasedSpan
	Counted usage.Counts
}

// ListExplainedTotals returns the counted totals of g that its late spans explain, if other traces have calls in their time.
func (x *Index) ListExplainedTotals(tenant Tenant, g *callgraph.Graph, usages *usage.Table) (totals []ExplainedTotal) {
	var localRecords map[callIdentity]*tree.Node
	for _, agent := range g.Agents {
		if u := usages.Of(agent); !isExplainedLate(agent, u) || !u.Counted.HasTokens() {
			continue
		}
		x.modelsMu.Lock()
		calls := x.records.conversations.listCallsDuring(tenant, agent.Conversation, new(newTotal(g.ID, agent)), &g.Tolerances)
		if len(calls) > 0 {
			if localRecords == nil {
				localRecords = x.records.mapToLocalRecords(tenant, g)
			}
			totals = append(totals, newExplainedTotal(agent, usages, calls, localRecords))
		}
		x.modelsMu.Unlock()
	}
	return totals
}

// isExplainedLate reports whether agent is released, and has a conversation total that its own calls add up to.
func isExplainedLate(agent *tree.Node, u *usage.SpanUsage) bool {
	return agent.Released && u.Explained && hasConversationTotal(agent)
}

// newExplainedTotal classifies calls, which other traces record in the conversation and the time of agent.
func newExplainedTotal(agent *tree.Node, usages *usage.Table, calls []*record, localRecords map[callIdentity]*tree.Node) ExplainedTotal {
	total, u := ExplainedTotal{Agent: agent}, usages.Of(agent)
	for _, group := range groupByLibrary(calls) {
		for _, index := range usage.ListMatchedCalls(listUsage(group), usage.Counts(u.Counted[:])) {
			if r := group[index]; localRecords[r.getIdentity()] == nil {
				total.Excluded = append(total.Excluded, ReleasedSpan{r.trace, r.span, r.start})
			}
		}
	}
	for _, r := range calls {
		model := localRecords[r.getIdentity()]
		if model == nil || model.Agent != agent || usages.Of(model).Role != usage.RemoteDuplicate || r.state != releasedCounted {
			continue
		}
		if counted, found := u.FindCountedPart(r.getUsage()); found {
			total.Included = append(total.Included, IncludedCall{ReleasedSpan{r.trace, r.span, r.start}, counted})
		}
	}
	return total
}

// mapToLocalRecords maps each record, in any trace, of the model calls of g to the billed span of that call in g.
func (x *recordIndex) mapToLocalRecords(tenant Tenant, g *callgraph.Graph) map[callIdentity]*tree.Node {
	localRecords := map[callIdentity]*tree.Node{}
	for _, model := range g.Models {
		sequence, own := x.find(tenant, g.ID, &model.SpanMetadata)
		if own == nil {
			continue
		}
		group, _ := x.overlaps.appendGroup(make([]*record, 0, maxGroupSize), sequence)
		for _, other := range group {
			if !other.isCallOfOtherRun(own, model) {
				localRecords[other.getIdentity()] = g.ModelCalls.Of(model).BilledSpan
			}
		}
	}
	return localRecords
}
