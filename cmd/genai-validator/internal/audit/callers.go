package audit

import (
	"cmp"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
)

// linkCallers sets [Run.Caller] for the runs of r. For a run beneath a joined tool, a.joins sets it later.
func (a *Audit) linkCallers(r *evaluate.Result, runs []*Run) {
	if len(runs) == 0 || (len(runs) == 1 && !r.HasJoins()) {
		return
	}
	t := r.Tree()
	findRun := newRunFinder(t, runs)
	for _, run := range runs {
		root := t.Find(run.Span)
		if root == nil {
			continue
		}
		ancestor := cmp.Or(root.GenAIAncestor, root.Step)
		if ancestor == nil {
			continue
		}
		if issuer := r.FindJoinedIssuer(ancestor); !issuer.IsEmpty() {
			a.joins.calledRuns[run] = issuer
		} else if caller := findRun(ancestor.ID); caller != run {
			run.Caller = caller
		}
	}
}
