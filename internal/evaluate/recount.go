package evaluate

import (
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
)

// Recount returns the run counts, the spend and the joins of a state log that have changed without a new span: through
// the index, or through the [record.JoinedWork] in log. timedOut ends the wait of pending tools for their issuers.
// The result has no findings. It has Open set only if a join has proved one, or tokens or a record are left, for the trace's end.
func (ev *Evaluator) Recount(key TraceKey, log string, timedOut bool, now time.Duration) *Result {
	e := ev.Analyze(key, Input{Log: log})
	e.update.Reset()
	e.result.reset(e)
	if !e.trace.HasGenAI {
		e.addRecountRecords()
		return &e.result
	}
	wait := runstats.WaitingForIssuers
	if timedOut {
		wait = runstats.IssuersTimedOut
	}
	e.joins.Build(e.trace, wait)
	reports := e.predictViolations(&Release{})
	e.recountRuns(reports)
	e.publishViolations(now)
	e.storeCountedElsewhere()
	e.result.HasPending = e.hasDeferredDistinctCall()
	e.result.Open = len(reports) > 0 || e.result.HasPending
	e.addRecountRecords()
	return &e.result
}

// recountRuns runs the stages of run statistics on released spans. e.joins must be built.
func (e *Evaluation) recountRuns(reports []rule.Report) {
	t, r := e.trace, &e.result
	e.attribution.Build(t, &e.joins)
	r.Agents = e.attribution.Attribute(r.Agents, t)
	e.runs.Build(t, &e.joins)
	runVerdict := record.Clean
	if slices.ContainsFunc(e.joins.Tools, func(join *runstats.ToolJoin) bool { return t.DecisionOf(join.Span).Verdict == record.Incomplete }) {
		runVerdict = record.Incomplete
	}
	e.countRuns(runVerdict, false)
	e.recordJoins(reports)
}

// recordJoins adds the changes of e.joins to the update and to the result. reports are those that no decision has.
func (e *Evaluation) recordJoins(reports []rule.Report) {
	e.joins.CollectViolations(e.trace, &e.runs.ServiceRuns, reports)
	e.joins.AppendChanges(&e.update)
	for _, join := range e.update.ToolJoins {
		if join.Status == record.Joined {
			e.result.Joins = append(e.result.Joins, join)
		}
	}
}

// predictViolations returns the violations that the next release will add. On a released span those are
// only the ones that a join proves, since its own release may have had reason to withhold any other.
func (e *Evaluation) predictViolations(release *Release) []rule.Report {
	if len(e.joins.Tools) == 0 {
		return nil
	}
	t := e.trace
	e.loss = lossEffects{mayLackSpans: t.CompactedCount > 0}
	reports, _ := e.runRules(release)
	e.findings.loadReported(t)
	return slices.DeleteFunc(reports, func(r rule.Report) bool {
		return !isViolation(r) || !e.findings.isNew(&r) || (r.SubjectSpan.Released && r.RelatedTrace.IsEmpty())
	})
}

// publishPredictedViolations adds to the index what the trace's joined tools violate, so that their issuers' runs
// are faulty even if those are released first.
func (e *Evaluation) publishPredictedViolations(input *Input, now time.Duration) {
	t := e.trace
	e.loader.Join()
	t.Index.PublishTools(t.Tenant, &t.Graph, &t.Usage.Table, now)
	release := Release{Final: input.IsFinal, Overdue: input.IsFinal}
	e.joins.Build(t, release.getJoinWait())
	// A published violation can't be withdrawn, and another replica may have the run that is a span's missing parent.
	reports := slices.DeleteFunc(e.predictViolations(&release), func(r rule.Report) bool {
		return input.IsShared && !r.SubjectSpan.IsRooted() && r.SubjectSpan.Agent == nil
	})
	e.runs.ServiceRuns.Build(&t.Tree)
	e.joins.CollectViolations(t, &e.runs.ServiceRuns, reports)
	e.publishViolations(now)
}

// publishViolations adds the collected violations to the index. A tool that is in a run of its own trace has to be joined first.
func (e *Evaluation) publishViolations(now time.Duration) {
	t := e.trace
	for _, join := range e.joins.Tools {
		isPendingOrphan := join.Status == record.JoinPending && t.ToolCalls.Of(join.Span).RemoteIssuer == nil
		if t.Index != nil && (join.Status == record.Joined || isPendingOrphan) {
			t.Index.PublishViolations(t.Tenant, t.ID, join.Span, join.Work.Violations, now)
		}
	}
}
