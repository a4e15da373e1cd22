package evaluate

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// An annotator copies the results of assembly into the held spans' decisions. It reuses its memory.
type annotator struct {
	// hasHeldAgent is indexed by node. It is set if a held agent is among the node's ancestors.
	hasHeldAgent []bool
}

// annotate puts verdict on agents, on GenAI spans that are released without their agent,
// and, after the first release, on spans with a violation. The actions must be set already.
func (a *annotator) annotate(t *assembly.Trace, verdict record.Verdict, reason record.ReleaseReason) {
	a.hasHeldAgent = reuse.Zeroed(a.hasHeldAgent, len(t.Nodes))
	for _, n := range t.Preorder {
		if p := n.Parent; p != nil {
			a.hasHeldAgent[n.Index] = a.hasHeldAgent[p.Index] || (p.Role == genai.Agent && !p.Released)
		}
		if n.Released {
			continue
		}
		d := t.Decisions[n.Index]
		annotateSpan(t, n, d)
		if n.Role == genai.Agent || (n.Role != genai.Other && !a.hasHeldAgent[n.Index]) || (t.FirstHeld > 0 && d.HasViolation()) {
			d.Verdict = verdict
			if reason.IsEarly() {
				d.Release = reason
			}
		}
	}
	restoreModelNames(t)
}

func annotateSpan(t *assembly.Trace, n *tree.Node, d *record.Decision) {
	u := t.Usage.Of(n)
	d.Usage = u.Entry
	d.Unverified = u.Unverified
	if enabled := t.Settings.RepairsOf(n.Override); enabled != 0 {
		d.Repairs = findRepairs(t, n, u).Select(enabled)
	}
	switch {
	case n.Role == genai.Tool:
		execution := t.ToolCalls.Of(n)
		if execution.Issuer != nil {
			d.Issuer = execution.Issuer.ID
		} else if remote := execution.RemoteIssuer; remote != nil {
			d.Issuer, d.IssuerTrace = remote.Span, remote.Trace
		}
		if execution.Attempt > 1 {
			d.Attempt = int64(execution.Attempt)
		}
	case n.Role == genai.Model:
		d.AnsweredElsewhere = int64(t.ToolCalls.AnswersTo(t.ModelCalls.Of(n)).RemoteCount)
	case n.IsRun():
		d.IsRun = true
		d.HasOwn = true
		d.Run = u.Totals
		if n.Role == genai.Agent && u.LastWork != nil && t.EndsAfter(u.LastWork, n) {
			d.EffectiveDuration = u.LastWork.End - n.Start
		}
	}
	d.Priced = t.Settings.Prices != nil && (d.IsRun || d.Usage.Counted.HasTokens())
}

// moveRunTotals makes the totals of the held runs agree with their cost attribution, so that no two runs have the work of moved.
func moveRunTotals(t *assembly.Trace, moved []*tree.Node) {
	if len(moved) == 0 {
		return
	}
	t.Usage.RemoveFromParents(moved)
	for _, n := range t.Nodes[t.FirstHeld:] {
		if d := t.Decisions[n.Index]; d.IsRun {
			d.Run = t.Usage.Of(n).Totals
		}
	}
}

// restoreModelNames sets Usage.Model, which is not stored, for each released span that has a held copy.
func restoreModelNames(t *assembly.Trace) {
	if !t.HasCopies() {
		return
	}
	for _, held := range t.Nodes[t.FirstHeld:] {
		if n := held.CopyOf; n != nil && n.Released && n.Counted {
			t.DecisionOf(n).Usage.Model = t.Usage.ModelOf(n)
		}
	}
}
