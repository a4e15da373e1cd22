package budget

import (
	"bytes"
	"cmp"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Key identifies the spans of one run that have one budget. Spans under an override
// are thus not charged for what spans with a larger budget have spent in the same run.
type Key struct {
	// Run is nil for work outside any run, which is grouped by Parent, its fragment's parent id.
	Run    *tree.Node
	Parent pcommon.SpanID
	Budget rule.Budget
}

// KeyOf returns the key of the account that n is charged to.
func KeyOf(t *assembly.Trace, n *tree.Node) Key {
	charged := FindChargedNode(t, n)
	key := Key{Run: charged.TopLevelRun(), Budget: t.Settings.BudgetOf(n.Override)}
	if key.Run == nil {
		key.Parent = charged.FragmentRoot.ParentID
	}
	return key
}

// FindChargedNode returns a span of the run that is charged for n. That is not n for a detached model call, or at or beneath a misparented tool.
func FindChargedNode(t *assembly.Trace, n *tree.Node) *tree.Node {
	if n.IsAggregate && !t.AggregateOf(n).ChargedAgent.IsEmpty() {
		n = cmp.Or(t.Find(t.AggregateOf(n).ChargedAgent), n)
	}
	return t.ToolCalls.AnchorOf(cmp.Or(t.Usage.Of(n).Owner, n))
}

// Account is the work under one key.
type Account struct {
	Key
	// Rooted is set if no parent can arrive that makes the work part of another run.
	Rooted bool
	// Reported is set if this release or an earlier one reports the account.
	Reported bool
	// ExceededBy is the span that took the work over budget, or nil. No work is added after it.
	ExceededBy *tree.Node

	work tree.Totals
	// firstStep is the first outermost step. hasSeveralSteps is set if there are others, which may be separate runs.
	firstStep       *tree.Node
	hasSeveralSteps bool
}

func (a *Account) add(t *assembly.Trace, n *tree.Node) {
	if a.ExceededBy != nil {
		return
	}
	if a.Run == nil && n.Step != nil {
		a.firstStep = cmp.Or(a.firstStep, n.Step)
		a.hasSeveralSteps = a.hasSeveralSteps || a.firstStep != n.Step
	}
	a.work.Add(t.Usage.WorkOf(n))
	a.work.Add(t.ExternalWork[n])
	if _, exceeded := a.Budget.Exceeded(&a.work); exceeded && !t.IsCompacted(n) {
		a.ExceededBy = n
	}
}

// Table has the accounts of one trace. It reuses its memory.
type Table struct {
	Accounts []Account
	// Spans are the charged spans, in the order in which they ended.
	Spans []*tree.Node
	// Overruns are the runs that no earlier release has reported.
	Overruns []rule.Overrun

	indexByKey map[Key]int
	// allRooted has an entry for each budget with a reported account. It is true if all of those are rooted.
	allRooted map[rule.Budget]bool
}

// Build replaces the contents of b with the accounts of t. final is set if no more spans can arrive.
func (b *Table) Build(t *assembly.Trace, final bool) {
	b.Accounts = b.Accounts[:0]
	b.Overruns = b.Overruns[:0]
	b.indexByKey = reuse.EmptyMap(b.indexByKey)
	b.allRooted = reuse.EmptyMap(b.allRooted)
	b.listSpans(t, final)
	for _, n := range t.Nodes[:t.FirstHeld] {
		if t.State.OverBudget[n.ID] && t.Find(n.ID) == n {
			b.markReported(b.findOrAddAccount(t, n))
		}
	}
	for _, n := range b.Spans {
		b.findOrAddAccount(t, n).add(t, n)
	}
	for i := range b.Accounts {
		a := &b.Accounts[i]
		if a.Reported || a.ExceededBy == nil || (!final && b.IsDeferred(a)) {
			continue
		}
		b.markReported(a)
		b.Overruns = append(b.Overruns, rule.Overrun{
			Span: a.ExceededBy, Run: a.Run, Work: a.work, Budget: a.Budget, Inferred: a.hasSeveralSteps && !a.Rooted && !final,
		})
	}
}

// IsDeferred reports whether a may be part of the same run as a reported account.
// Its finding then waits for the missing parents.
func (b *Table) IsDeferred(a *Account) bool {
	allRooted, found := b.allRooted[a.Budget]
	return found && (!allRooted || !a.Rooted)
}

func (b *Table) markReported(a *Account) {
	a.Reported = true
	allRooted, found := b.allRooted[a.Budget]
	b.allRooted[a.Budget] = a.Rooted && (allRooted || !found)
}

func (b *Table) listSpans(t *assembly.Trace, final bool) {
	b.Spans = b.Spans[:0]
	var excludedTool *tree.Node
	for _, n := range t.Preorder {
		if excludedTool != nil && n.IsDescendantOf(excludedTool) {
			continue
		}
		if (n.Role == genai.Tool && isChargedElsewhere(t, n, final)) || (n.IsAggregate && t.AggregateOf(n).IsLeaked) {
			excludedTool = n
			continue
		}
		// An outermost aggregate beneath the root may sum several steps that were separate runs.
		mayMixRuns := n.IsAggregate && !n.InGenAI && n.IsRooted()
		if n.IsGenAI() && !mayMixRuns {
			b.Spans = append(b.Spans, n)
		}
	}
	slices.SortFunc(b.Spans, func(x, y *tree.Node) int {
		// Aggregates come first, because a finding needs a real span.
		if x.IsAggregate != y.IsAggregate {
			if x.IsAggregate {
				return -1
			}
			return 1
		}
		return cmp.Or(cmp.Compare(x.End, y.End), cmp.Compare(y.Start, x.Start), bytes.Compare(x.ID[:], y.ID[:]))
	})
}

// isChargedElsewhere reports whether tool is in a run, but its issuer's trace is charged for it, or a missing span could show another run to be.
func isChargedElsewhere(t *assembly.Trace, tool *tree.Node, final bool) bool {
	calls := &t.ToolCalls
	return tool.Run() != nil && !calls.Of(tool).IsNested && (calls.IsLeaked(tool) || (!final && (calls.MayBeLeaked(tool) || calls.MayBeMisparented(tool))))
}

// findOrAddAccount returns a pointer that is valid until the next call.
func (b *Table) findOrAddAccount(t *assembly.Trace, n *tree.Node) *Account {
	key := KeyOf(t, n)
	index, found := b.indexByKey[key]
	if !found {
		index = len(b.Accounts)
		b.indexByKey[key] = index
		b.Accounts = append(b.Accounts, Account{Key: key, Rooted: FindChargedNode(t, n).IsRooted()})
	}
	return &b.Accounts[index]
}
