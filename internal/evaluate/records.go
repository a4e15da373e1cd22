package evaluate

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
)

// addFindingRecords adds the records of reports to the result. No span has the findings of a timeout, so those at info get one too.
func (e *Evaluation) addFindingRecords(reports []rule.Report, final bool) {
	if !e.trace.Settings.Records.Findings {
		return
	}
	minLevel := rule.Warning
	if final && e.trace.HeldCount() == 0 {
		minLevel = rule.Info
	}
	e.result.Records = logrecord.AppendFindings(e.result.Records, e.trace, reports, minLevel)
}

// addReleaseRecords adds the run records of a release, whose spans must be listed. verdict is the result of runStages.
func (e *Evaluation) addReleaseRecords(release *Release, verdict record.Verdict) {
	t, r := e.trace, &e.result
	if !t.Settings.Records.Runs {
		return
	}
	if t.HasGenAI {
		r.Transfers = logrecord.AppendDuplicates(r.Transfers, t)
	}
	switch {
	case release.Final:
		e.buildRecords(e, logrecord.Ended, verdict)
	case verdict == record.NoVerdict || (r.Open && t.FindFirstHeld() == nil):
		// The release has no new span, and leaves the trace as open as it was.
		if len(t.State.Emission.Pending)+len(t.State.Emission.Duplicates)+len(r.Joins) > 0 && !e.loader.IsPartial() {
			e.buildRunTables(runstats.WaitingForIssuers)
			e.addRecountRecords()
		}
	case r.Open:
		e.update.Emission.Opens = !t.State.Emission.IsOpen
		if e.hasUsageOfOtherTraces() && !e.loader.IsPartial() {
			e.buildRecords(e, logrecord.Open, verdict)
		}
	default:
		e.update.Emission.Closes = t.State.Emission.IsOpen
		e.buildRecords(e.loadWhole(), logrecord.Closed, verdict)
	}
}

// hasUsageOfOtherTraces reports whether some usage may be due in the stage [logrecord.Open].
func (e *Evaluation) hasUsageOfOtherTraces() bool {
	return len(e.joins.Tools)+len(e.trace.State.Emission.Duplicates) > 0
}

// loadWhole returns e, or an evaluation of the whole log if e has loaded a part. With run records, a closed
// trace keeps no index, so its next release loads the whole log in any case, and this at most doubles the cost of those loads.
func (e *Evaluation) loadWhole() *Evaluation {
	if !e.loader.IsPartial() {
		return e
	}
	whole := newEvaluation(e.trace.Settings, e.trace.Index)
	whole.loader.Load(TraceKey{Tenant: e.trace.Tenant, Trace: e.trace.ID}, Input{Log: e.loader.CopyLog() + string(e.result.Log())})
	// The records will add to the update.
	e.result.isPacked = false
	whole.loader.Join()
	whole.buildRunTables(runstats.WaitingForIssuers)
	return whole
}

// addRecountRecords adds the run records of a trace without new spans, whose run tables must be built.
func (e *Evaluation) addRecountRecords() {
	t := e.trace
	switch {
	case !t.Settings.Records.Runs:
	// The state of a trace that was released without records has no emission state.
	case !t.HasGenAI || (!t.State.Emission.IsOpen && t.HasAllParents):
		e.buildRecords(e, logrecord.Closed, record.NoVerdict)
	case e.hasUsageOfOtherTraces():
		e.buildRecords(e, logrecord.Open, record.NoVerdict)
	}
}

// addAbandonedRecords adds the run records of a log that is discarded or compacted.
func (e *Evaluation) addAbandonedRecords(stage logrecord.Stage) {
	t := e.trace
	if !t.Settings.Records.Runs {
		return
	}
	verdict := record.NoVerdict
	if t.State.Emission.IsOpen || !t.HasAllParents {
		verdict = record.Incomplete
	}
	e.buildRunTables(runstats.TraceEnded)
	e.buildRecords(e, stage, verdict)
}

// buildRunTables builds the tables that run records read, without adding to the result.
func (e *Evaluation) buildRunTables(wait runstats.JoinWait) {
	if t := e.trace; t.HasGenAI {
		e.joins.Build(t, wait)
		e.runs.Build(t, &e.joins)
		e.counter.Build(t, &e.runs.ServiceRuns, &e.joins, wait == runstats.TraceEnded)
	}
}

// buildRecords adds to the result of e the run records of source, which has the same trace loaded whole.
func (e *Evaluation) buildRecords(source *Evaluation, stage logrecord.Stage, verdict record.Verdict) {
	r := &e.result
	output := source.records.Build(
		logrecord.Input{Trace: source.trace, Joins: &source.joins, Runs: &source.runs, Counter: &source.counter, Verdict: verdict, Stage: stage},
		logrecord.Output{Records: r.Records, Transfers: r.Transfers, Update: &e.update.Emission},
	)
	r.Records, r.Transfers = output.Records, output.Transfers
	r.Open = r.Open || (output.IsWaiting && stage == logrecord.Closed)
}
