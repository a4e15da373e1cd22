package evaluate

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/budget"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/loop"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// maxPendingMatches bounds the spans that compaction keeps for custom rules that wait for an agent.
const maxPendingMatches = 64

// CompactState returns a state log with a [record.Summary] instead of the spans in log, and the number
// of nodes that loading it gives. It is empty if log has no GenAI spans. The caller may keep it.
// Compacted spans count no more tokens, so the caller first reports those that are deferred, with [Evaluator.PrepareCompaction].
func (ev *Evaluator) CompactState(key TraceKey, log string) (compacted []byte, nodeCount int) {
	t := ev.load(key, Input{Log: log}).trace
	if !t.HasGenAI {
		return nil, 0
	}
	t.CountTokens()
	var joins runstats.JoinTable
	joins.Build(t, runstats.WaitingForIssuers)
	agents, summary, replacements := summarize(t, &joins)
	if t.Settings.Records.Runs {
		inheritAttributes(t, &joins, agents)
	}
	for _, n := range agents {
		compacted = appendAgent(compacted, n, *t.DecisionOf(n))
	}
	compacted = record.AppendSummary(compacted, summary)
	compacted = record.AppendUpdate(compacted, compactTraceState(t, &joins, replacements))
	pendingCount := 0
	for _, n := range t.Preorder {
		if span, isPending := t.Settings.Rules.GetPendingMatch(n); isPending && pendingCount < maxPendingMatches {
			compacted = record.AppendUnevaluatedSpan(compacted, &span)
			pendingCount++
		}
	}
	return compacted, len(agents) + len(summary.Aggregates) + pendingCount
}

// A replacement says what represents a GenAI span in a summary.
type replacement struct {
	id           pcommon.SpanID
	isAggregated bool
}

// summarize returns the outermost agents of t, the summary of its other spans, and each node's replacement.
func summarize(t *assembly.Trace, joins *runstats.JoinTable) (agents []*tree.Node, summary *record.Summary, replacements []replacement) {
	summary = new(record.Summary)
	replacements = make([]replacement, len(t.Nodes))
	keys := newAggregateKeys(t)
	indexByKey := map[record.AggregateKey]int{}
	var attribution runstats.CostAttribution
	attribution.Build(t, joins)
	for _, n := range t.Preorder {
		switch {
		case !n.IsGenAI():
		case keys.keptAgents[n.Index] == n:
			replacements[n.Index] = replacement{id: n.ID}
			agents = append(agents, n)
		default:
			key := keys.getKey(n)
			if _, found := indexByKey[key]; !found {
				indexByKey[key] = len(summary.Aggregates)
				summary.Aggregates = append(summary.Aggregates, newAggregate(key, n))
			}
			replacements[n.Index] = replacement{id: key.ID(), isAggregated: true}
			aggregate := &summary.Aggregates[indexByKey[key]]
			addToAggregate(aggregate, t, n)
			if attribution.IsUnassigned(n) {
				aggregate.Unattributed.Add(runstats.GetSpend(t, n))
			}
		}
	}
	for i := range joins.Received {
		if n := joins.Received[i].Span; attribution.IsUnassigned(n) && replacements[n.Index].isAggregated {
			summary.Aggregates[indexByKey[keys.getKey(n)]].Unattributed.Add(joins.Received[i].Work.Spend)
		}
	}
	summary.FaultyServices = listFaultyServices(t, agents)
	return agents, summary, replacements
}

// inheritAttributes gives agents the attributes that they have from other spans, which compaction removes.
func inheritAttributes(t *assembly.Trace, joins *runstats.JoinTable, agents []*tree.Node) {
	var runs runstats.RunTable
	runs.Build(t, joins)
	var table runstats.AttributeTable
	inherited := make([][]genai.Attribute, len(agents))
	for _, key := range append([]string{""}, t.Settings.Records.Attributes...) {
		table.Build(key, &t.Tree, &runs)
		for i, n := range agents {
			if value := table.Of(n, n); value != (genai.Value{}) {
				inherited[i] = append(inherited[i], genai.Attribute{Key: key, Value: value})
			}
		}
	}
	for i, n := range agents {
		n.Attributes = inherited[i]
	}
}

// appendAgent appends an agent to log, without what only rules need.
func appendAgent(log []byte, n *tree.Node, d record.Decision) []byte {
	agent := n.SpanMetadata
	agent.ParentID = n.FragmentRoot.ParentID
	agent.Issued = nil
	agent.Events = nil
	agent.Matched = nil
	d.Findings = nil
	return record.AppendSpan(log, &agent, &d)
}

// aggregateKeys assigns the spans of a trace to aggregates. Its slices are indexed by [tree.Node.Index].
type aggregateKeys struct {
	trace *assembly.Trace
	// keptAgents has the agent at or above each span that the summary keeps, or nil.
	keptAgents []*tree.Node
	// isLeaked is set at and beneath a leaked tool.
	isLeaked []bool
}

func newAggregateKeys(t *assembly.Trace) aggregateKeys {
	k := aggregateKeys{t, make([]*tree.Node, len(t.Nodes)), make([]bool, len(t.Nodes))}
	for _, n := range t.Preorder {
		if n.Parent != nil {
			k.keptAgents[n.Index] = k.keptAgents[n.Parent.Index]
			k.isLeaked[n.Index] = k.isLeaked[n.Parent.Index]
		}
		if k.keptAgents[n.Index] == nil && n.IsAgent() && n.Tool == nil {
			k.keptAgents[n.Index] = n
		}
		// Compaction has no joins from the index, so only the trace state shows a leak.
		if t.State.ToolJoins[record.GetSpanKey(&n.SpanMetadata)].IsLeaked || (n.IsAggregate && t.AggregateOf(n).IsLeaked) {
			k.isLeaked[n.Index] = true
		}
	}
	return k
}

func (k *aggregateKeys) getKey(n *tree.Node) record.AggregateKey {
	key := record.AggregateKey{Parent: n.FragmentRoot.ParentID, Role: genai.Agent, Override: n.Override, IsLeaked: k.isLeaked[n.Index]}
	agent := k.keptAgents[n.Index]
	if charged := k.keptAgents[budget.FindChargedNode(k.trace, n).Index]; charged != nil && charged != agent {
		key.ChargedAgent = charged.ID
	}
	isOwnWork := n.Agent == nil && n.Tool == nil
	if agent != nil {
		key.Parent = agent.ID
		isOwnWork = n.Agent == agent && n.IsOwnedByAgent()
	}
	switch {
	case n.Role == genai.Tool:
		key.Role = genai.Tool
	case n.Role == genai.Model && isOwnWork:
		key.Role = genai.Model
		// With Stopped, the aggregate is never inferred to be a tool's issuer.
		key.Flags = n.Flags&genai.Embedding | genai.Stopped
	}
	return key
}

func newAggregate(key record.AggregateKey, first *tree.Node) record.Aggregate {
	a := record.Aggregate{
		AggregateKey: key, Start: first.Start, End: first.End, Resource: first.Resource, Service: first.Service, Dimensions: first.Dimensions,
	}
	if key.Role == genai.Model {
		a.Model, a.ResponseModel = first.Name, first.ResponseModel
		a.Billing = first.Billing
	}
	return a
}

func addToAggregate(a *record.Aggregate, t *assembly.Trace, n *tree.Node) {
	a.Start, a.End = min(a.Start, n.Start), max(a.End, n.End)
	if a.Model != n.Name || a.ResponseModel != n.ResponseModel || a.Billing != n.Billing {
		a.Model, a.ResponseModel = "", ""
		a.Billing = ""
	}
	if n.IsAggregate {
		a.ModelCalls += t.AggregateOf(n).ModelCalls
		a.ToolCalls += t.AggregateOf(n).ToolCalls
	} else {
		m := runstats.MeasureSpan(t, n)
		a.ModelCalls += m.ModelCalls
		a.ToolCalls += m.Executed
	}
	entry := &t.Usage.Of(n).Entry
	a.Counted.Add(&entry.Counted)
	a.Cost.Add(entry.Cost)
	if entry.Role == usage.RemoteDuplicate || n.IsAggregate {
		a.Reported.Add(&n.Usage)
	} else {
		a.Reported.Add(&entry.Counted)
	}
}

// listFaultyServices returns the services of the agents that were released as faulty
// and, if the trace has a violation, that of its first GenAI span.
func listFaultyServices(t *assembly.Trace, agents []*tree.Node) []string {
	services := slices.Clone(t.Summary.FaultyServices)
	if t.HasViolation() {
		first := t.Preorder[slices.IndexFunc(t.Preorder, (*tree.Node).IsGenAI)]
		services = append(services, first.Service)
	}
	for _, agent := range agents {
		if t.DecisionOf(agent).Verdict == record.Faulty {
			services = append(services, agent.Service)
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}

// compactTraceState returns one update with all of t.State that applies to the summary.
func compactTraceState(t *assembly.Trace, joins *runstats.JoinTable, replacements []replacement) *record.StateUpdate {
	update := &record.StateUpdate{
		Watermark:   t.State.Watermark,
		ClockOffset: t.State.ClockOffset,
		Loops:       loop.Compact(t, func(n *tree.Node) pcommon.SpanID { return replacements[n.Index].id }),
		Tenant:      t.State.Tenant,
		LoggedCalls: t.ListEarlyLoggedCalls(),
		CountedRuns: runstats.CompactCountedRuns(t, joins, func(n *tree.Node) bool { return replacements[n.Index].isAggregated }),
	}
	for _, n := range t.Preorder {
		if remainder, found := t.State.Remainders[record.GetSpanKey(&n.SpanMetadata)]; found && !replacements[n.Index].isAggregated {
			update.Remainders = append(update.Remainders, remainder)
		}
	}
	for i := range joins.Received {
		if !replacements[joins.Received[i].Span.Index].isAggregated {
			update.JoinedWork = append(update.JoinedWork, joins.Received[i].JoinedWork)
		}
	}
	aggregated := map[uint64]bool{}
	for _, n := range t.Preorder {
		if replacements[n.Index].isAggregated && t.Settings.Records.Runs {
			aggregated[record.GetSpanKey(&n.SpanMetadata)] = true
		}
	}
	update.Emission = t.State.Emission.Compact(aggregated)
	for id, encoded := range t.State.Resources {
		update.Resources = append(update.Resources, record.Resource{ID: id, Encoded: encoded})
	}
	for id := range t.State.OverBudget {
		if n := t.Find(id); n != nil && n.IsGenAI() {
			update.OverBudget = append(update.OverBudget, record.KeyOf(replacements[n.Index].id))
		}
	}
	return update
}
