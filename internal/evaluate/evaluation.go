package evaluate

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/budget"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/loop"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/window"
)

// Evaluation is one trace that is assembled and joined, and has its tokens counted,
// but is not yet decided. It holds the table of each later stage.
type Evaluation struct {
	trace  *assembly.Trace
	loader *window.Loader

	loss        lossEffects
	budgets     budget.Table
	loops       loop.Table
	pass        rule.Pass
	findings    findingFilter
	actions     actionTable
	annotator   annotator
	joins       runstats.JoinTable
	attribution runstats.CostAttribution
	runs        runstats.RunTable
	counter     runstats.Counter
	records     logrecord.Builder
	update      record.StateUpdate
	result      Result
}

func newEvaluation(settings *policy.Settings, index *correlate.Index) *Evaluation {
	t := assembly.New(settings, index)
	// The classes are those that setVerdict reads from the whole trace.
	return &Evaluation{trace: t, loader: window.NewLoader(t, rule.IsWorkWithoutAgent, t.OutlivesFragmentRoot)}
}

// Release has the conditions under which a trace is decided.
type Release struct {
	Reason record.ReleaseReason
	// Overdue is set if the trace is idle, and the wait for its missing parents has timed out.
	Overdue bool
	// Final is set if no more spans can arrive.
	Final bool
	// StateLoss is zero if no state can have been lost.
	StateLoss StateLoss
}

func (r *Release) getJoinWait() runstats.JoinWait {
	if r.Final {
		return runstats.TraceEnded
	}
	return runstats.WaitingForIssuers
}

// DependentTraceIDs returns the tenant's other traces that can affect this one. The caller has
// [Evaluator.IndexTrace] called once for those that have changed, and analyzes this trace
// again. The list need not be shorter then. The caller may keep it.
func (e *Evaluation) DependentTraceIDs() []pcommon.TraceID { return e.trace.DependentTraceIDs }

// HasRemoteExecutions reports whether other traces have executed any tool call that this one requested.
func (e *Evaluation) HasRemoteExecutions() bool {
	for n := range e.trace.ExternalWork {
		if !n.IsAggregate {
			return true
		}
	}
	return false
}

// HasLeakedTool reports whether a held tool is in another run than the one that was waiting for it.
func (e *Evaluation) HasLeakedTool() bool {
	t := e.trace
	return t.HasGenAI && slices.ContainsFunc(t.Tools, func(tool *tree.Node) bool { return !tool.Released && tool.InGenAI && t.ToolCalls.IsLeaked(tool) })
}

// MayLackRemoteViolations reports whether tools of other traces answer the trace's calls, and none is known to violate a rule.
func (e *Evaluation) MayLackRemoteViolations() bool {
	return e.HasRemoteExecutions() && len(e.trace.RemoteViolations) == 0
}

// PublishIssuers adds the agents of the trace's issuers to the index, if [Evaluation.HasRemoteExecutions].
// It must precede the indexing of the dependent traces, since a tool has leaked only if that agent was open.
func (e *Evaluation) PublishIssuers(now time.Duration) {
	if t := e.trace; e.HasRemoteExecutions() {
		t.Index.PublishTools(t.Tenant, &t.Graph, &t.Usage.Table, now)
	}
}

// AwaitsParents reports whether a missing parent separates a tool or a model call from
// its agent, and missing_parent is above info for it.
func (e *Evaluation) AwaitsParents() bool {
	return e.trace.HasGenAI && e.trace.Settings.Policies.AwaitsParents(&e.trace.Tree)
}

// Graph returns the spans that are loaded, with their joins. It is nil for a trace without GenAI spans.
func (e *Evaluation) Graph() *callgraph.Graph {
	if !e.trace.HasGenAI {
		return nil
	}
	return &e.trace.Graph
}

// Decide runs the rules, and marks the held spans as released in the index. It must be
// called at most once. The result is valid until the evaluator's next call.
func (e *Evaluation) Decide(release Release, now time.Duration) *Result {
	e.update.Reset()
	e.result.reset(e)
	var runVerdict record.Verdict
	if e.trace.HasGenAI {
		e.loadForRelease(&release)
		runVerdict = e.runStages(&release, now)
	}
	e.result.listSpans(e.trace)
	e.addReleaseRecords(&release, runVerdict)
	return &e.result
}

// loadForRelease loads the released spans that the conditions of the release make relevant.
func (e *Evaluation) loadForRelease(release *Release) {
	switch {
	case !e.loader.IsPartial():
	case release.Final, release.Overdue, release.StateLoss.HasGaps, release.StateLoss.findEffects(e.trace).hasLostDescendants:
		e.loader.LoadAll()
	case !release.Reason.IsEarly():
		e.loader.LoadDeferred()
	}
}

// runStages returns the verdict of the runs that are not faulty, or none if the release adds nothing to the trace state.
func (e *Evaluation) runStages(release *Release, now time.Duration) record.Verdict {
	t, r := e.trace, &e.result
	if release.Final && !t.Usage.IsFinal {
		t.Usage.IsFinal = true
		t.CountTokens()
	}
	if (release.Final || release.Overdue) && release.StateLoss.mayAwaitLostSpans(t) {
		release.StateLoss.HasGaps = true
	}
	e.loss = release.StateLoss.findEffects(t)
	if len(e.loss.unverified) > 0 {
		t.CountTokens(e.loss.unverified...)
	}
	e.claimAndPublish(now)

	reports, exempt := e.runRules(release)
	reports, hasMissingParent := e.findings.attach(t, reports, release.Final)
	e.joins.Build(t, release.getJoinWait())
	runVerdict := e.setVerdict(release, hasMissingParent)

	e.actions.apply(t)
	e.annotator.annotate(t, r.Verdict, release.Reason)
	attachRemainders(t, &e.update)
	e.storeCountedElsewhere()
	e.requestRecounts()
	e.attribution.Build(t, &e.joins)
	moveRunTotals(t, e.attribution.ListMovedSpans(t))
	r.Agents = e.attribution.Attribute(r.Agents, t)
	e.runs.Build(t, &e.joins)
	r.Runs = e.runs.Held
	r.Measures = runstats.AppendModelMeasures(r.Measures, t)
	if release.Final {
		r.Measures = runstats.AppendPendingMeasures(r.Measures, t)
	}
	r.Findings = e.appendFindings(r.Findings, reports)
	e.addFindingRecords(reports, release.Final)
	e.recordJoins(nil)
	e.publishViolations(now)

	// A release of only copies adds nothing to the trace state, unless other traces do.
	if t.FindFirstHeld() == nil && !release.Final && len(e.joins.Tools)+len(e.joins.Received) == 0 {
		return record.NoVerdict
	}
	e.countRuns(runVerdict, release.Final)
	exempt = e.findings.selectNewExempt(t, exempt, &e.update)
	r.Exempt = e.appendFindings(r.Exempt, exempt)
	addRunaways(&e.update, reports)
	addRunaways(&e.update, exempt)
	if r.Open {
		e.update.Watermark = e.loss.watermark
		e.update.ClockOffset = e.loss.clockOffset
	}
	return runVerdict
}

// publish adds what the trace shows so far to the index.
func (e *Evaluation) publish(now time.Duration) {
	t := e.trace
	if !t.HasGenAI {
		return
	}
	t.CountTokens()
	t.IndexLoggedCalls(now)
	t.Index.Publish(t.Tenant, &t.Graph, &t.Usage.Table, false, now)
}

// claimAndPublish claims the model calls that this trace counts.
func (e *Evaluation) claimAndPublish(now time.Duration) {
	if e.trace.Index == nil {
		return
	}
	t := e.trace
	changed, distinct := t.Index.Claim(t.Tenant, &t.Graph, &t.Usage.Table, now)
	e.storeUsageJoin(record.UsageJoin{IsDistinct: true}, distinct...)
	if len(changed) > 0 {
		t.ModelCalls.ApplyJoins(changed)
		t.CountTokens(e.loss.unverified...)
	}
	// At a trace's timeout, this would add the entries that have expired.
	if t.HeldCount() > 0 {
		t.IndexLoggedCalls(now)
	}
	t.Index.Publish(t.Tenant, &t.Graph, &t.Usage.Table, true, now)
	if t.FirstHeld > 0 && t.HeldCount() > 0 {
		e.storeExplainedTotals()
	}
}

func (e *Evaluation) runRules(release *Release) (reports, exempt []rule.Report) {
	t, p := e.trace, &e.pass
	p.Graph = &t.Graph
	p.Usage = &t.Usage.Table
	p.Final = release.Final
	p.Overdue = release.Overdue && !release.StateLoss.mayHaveLostParents(t)
	p.MayLackSpans = e.loss.mayLackSpans
	p.HasGaps = release.StateLoss.HasGaps
	p.Early = p.MayLackSpans || (release.Reason.IsEarly() && !p.Overdue)
	e.findRunaways(release.Final)
	reports, exempt = p.Run(t.Settings.Policies)
	return e.loader.FilterReports(reports), e.loader.FilterReports(exempt)
}

// setVerdict sets the result's Verdict, LacksParents, HasPending and Open. It returns the verdict of the runs that are not faulty.
func (e *Evaluation) setVerdict(release *Release, hasMissingParent bool) (runVerdict record.Verdict) {
	t, r := e.trace, &e.result
	// A longer wait could have shown more.
	isTruncated := release.Reason.IsEarly() && !isHeldWorkComplete(t)
	isShutdown := release.Reason == record.ReasonShutdown
	if isShutdown && ((len(t.Agents) == 0 && hasWorkAfterRoot(t)) || slices.ContainsFunc(e.pass.Deferred, isViolation)) {
		isTruncated = true
	}
	runVerdict = record.Clean
	if hasMissingParent || e.loss.mayLackSpans || isTruncated {
		runVerdict = record.Incomplete
	}
	switch {
	case t.HasViolation():
		r.Verdict = record.Faulty
	case !hasMissingParent && !release.Final && rule.AwaitsParents(&t.Tree):
		r.Verdict = record.Pending
	case release.Reason == record.ReasonMemory, release.Reason == record.ReasonTraceSize:
		r.Verdict = record.Incomplete
	default:
		r.Verdict = runVerdict
	}
	r.LacksParents = rule.LacksParents(&t.Tree)
	// Under memory pressure, a trace that looks complete is not worth keeping open.
	mayContinue := release.Reason.IsEarly() && release.Reason != record.ReasonMemory
	r.HasPendingJoin = e.joins.HasPending()
	r.HasPending = !release.Final && (e.loader.FindPending(e.pass.Deferred) || r.HasPendingJoin)
	r.Open = !release.Final && (isTruncated || mayContinue || r.HasPending || !t.HasAllParents || hasWorkAfterRoot(t) || e.loader.HasUnansweredCall())
	return runVerdict
}

func isViolation(r rule.Report) bool { return r.Level == rule.Violation }

func (e *Evaluation) countRuns(runVerdict record.Verdict, final bool) {
	r := &e.result
	e.counter.Build(e.trace, &e.runs.ServiceRuns, &e.joins, final)
	e.loader.AddOmittedRuns(&e.counter)
	r.RunCounts = e.counter.Count(r.RunCounts, e.trace, runVerdict, &e.update)
	for i := range r.Runs {
		r.Runs[i].Verdict = e.counter.VerdictOf(r.Runs[i].Service, runVerdict)
	}
}
