package session

import (
	"math"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// An Update has the runs and findings to print, and the result that they belong to.
type Update struct {
	Result  *audit.Result
	Entries []report.LiveEntry
}

// An outputKey identifies a finding, or a run if rule is nil.
type outputKey struct {
	span  pcommon.SpanID
	rule  *rule.Rule
	level rule.Level
}

func newFindingKey(f *audit.Finding) outputKey { return outputKey{f.Span, f.Rule, f.Level} }

// outputState has what was printed of a trace. A finding's value is zero.
type outputState map[outputKey]runState

// hasResult reports whether a finding or a verdict other than pending was printed.
func (o outputState) hasResult() bool {
	for key, state := range o {
		if key.rule != nil || state.verdict != record.Pending {
			return true
		}
	}
	return false
}

// A runState has the values whose change prints a run again.
type runState struct {
	verdict                       record.Verdict
	modelCalls, toolCalls, tokens int64
}

// traceResult is one trace's part of a result.
type traceResult struct {
	runs     []*audit.Run
	findings []*audit.Finding
}

// provenKeys has the findings and the faulty runs of a partial audit, by trace.
type provenKeys map[pcommon.TraceID]map[outputKey]bool

// A selector decides which runs and findings of one audit can be printed.
type selector struct {
	result *audit.Result
	now    time.Time
	// isFinal is set if no more spans can arrive.
	isFinal bool
	// getProven runs the partial audit, which healthy traces do not need.
	getProven func() provenKeys
}

func newSelector(newAudit func(audit.Retention) *audit.Audit, minLevel rule.Level, now time.Time, isFinal bool) *selector {
	return &selector{
		result: newAudit(audit.Retention{MinLevel: minLevel, Runs: true, Trees: true}).Finish(), now: now, isFinal: isFinal,
		getProven: sync.OnceValue(func() provenKeys {
			return listProvenKeys(newAudit(audit.Retention{MinLevel: minLevel, Runs: true}).FinishPartial())
		}),
	}
}

func listProvenKeys(partial *audit.Result) provenKeys {
	proven := provenKeys{}
	add := func(trace pcommon.TraceID, key outputKey) {
		if proven[trace] == nil {
			proven[trace] = map[outputKey]bool{}
		}
		proven[trace][key] = true
	}
	for _, f := range partial.Findings {
		add(f.Trace, newFindingKey(f))
	}
	for _, run := range partial.Runs {
		if run.Verdict == record.Faulty {
			add(run.Trace, outputKey{span: run.Span})
		}
	}
	return proven
}

// selectOutput returns the new output of traces, and marks it as printed. It also returns when to audit the traces again that have held output.
func (s *selector) selectOutput(traces traceSet) (*Update, map[*trace]time.Time) {
	results := map[pcommon.TraceID]*traceResult{}
	for t := range traces {
		results[t.id] = new(traceResult)
	}
	for _, run := range s.result.Runs {
		if r := results[run.Trace]; r != nil {
			r.runs = append(r.runs, run)
		}
	}
	for _, f := range s.result.Findings {
		if r := results[f.Trace]; r != nil {
			r.findings = append(r.findings, f)
		}
	}
	update, retryTimes := &Update{Result: s.result}, map[*trace]time.Time{}
	buildTree := s.result.NewTreeBuilder()
	for _, t := range sortByFirstArrival(traces) {
		assembled := buildTree(t.id)
		if assembled == nil {
			continue
		}
		view := newTraceView(s, t, assembled)
		update.Entries = append(update.Entries, view.selectEntries(results[t.id])...)
		for _, delay := range []time.Duration{pendingDelay, exportDelay} {
			if t.hasHeldOutput && view.idleTime < delay {
				retryTimes[t] = t.lastArrival.Add(delay)
			}
		}
	}
	return update, retryTimes
}

// A traceView selects the output of one trace.
type traceView struct {
	*selector
	trace    *trace
	tree     *tree.Tree
	idleTime time.Duration
	// isInProgress is set if the run around some GenAI span has not arrived. firstOpenStart is the earliest start of such a span.
	isInProgress   bool
	firstOpenStart int64
	// hasOpenAncestor is set if some GenAI span lacks an ancestor in its own process, which can change its run's verdict.
	hasOpenAncestor bool
}

func newTraceView(s *selector, t *trace, assembled *tree.Tree) *traceView {
	v := &traceView{selector: s, trace: t, tree: assembled, idleTime: s.now.Sub(t.lastArrival), firstOpenStart: math.MaxInt64}
	for _, n := range assembled.Preorder {
		if !n.IsGenAI() {
			continue
		}
		v.hasOpenAncestor = v.hasOpenAncestor || !n.HasLocalRoot()
		if awaitsRun(n) {
			v.isInProgress = true
			v.firstOpenStart = min(v.firstOpenStart, n.Start)
		}
	}
	return v
}

// awaitsRun reports whether n is neither a run nor in one, and has a missing ancestor that may be its run.
func awaitsRun(n *tree.Node) bool {
	return !n.IsRooted() && (n.MayBeMarker || (!n.IsRun() && n.Run() == nil))
}

// hasAllRunSpans reports whether no more spans are expected within the trace's runs.
func (v *traceView) hasAllRunSpans() bool {
	return v.isFinal || (!v.isInProgress && v.idleTime >= exportDelay)
}

// isComplete reports whether no more spans are expected at all.
func (v *traceView) isComplete() bool {
	return v.isFinal || (v.hasAllRunSpans() && !v.hasOpenAncestor)
}

func (v *traceView) isConfirmed(f *audit.Finding) bool {
	if f.Trace == v.trace.id {
		// A requested tool may still be running in the background, under the open ancestor.
		if v.isComplete() || (v.hasAllRunSpans() && f.Rule.ID != rule.ToolSpanMissing) {
			return true
		}
		// An ancestor that has not ended can still change a span's issuer, unless that is in another trace.
		subject := v.tree.Find(f.Span)
		if subject != nil && awaitsRun(subject) && f.IssuerTrace.IsEmpty() && !f.Rule.IsRunaway() {
			return false
		}
	}
	return v.getProven()[f.Trace][newFindingKey(f)]
}

func (v *traceView) selectEntries(r *traceResult) (entries []report.LiveEntry) {
	v.trace.hasHeldOutput = false
	v.trace.hasHeldFinding = false
	for _, run := range r.runs {
		verdict, isPrintable := v.selectVerdict(run)
		// Flush replaces a provisional verdict.
		if !isPrintable || verdict != run.Verdict {
			v.trace.hasHeldOutput = true
		}
		if !isPrintable {
			continue
		}
		state := runState{verdict, run.Totals.ModelCalls, run.Totals.ToolCalls, run.Totals.Input + run.Totals.Output}
		previous, wasPrinted := v.trace.output[outputKey{span: run.Span}]
		if !wasPrinted || previous != state {
			v.markPrinted(outputKey{span: run.Span}, state)
			entries = append(entries, report.LiveEntry{Run: run, Verdict: verdict, IsUpdate: wasPrinted})
		}
	}
	// One span can have several findings of a rule, so none is marked before all are selected.
	unprinted := slices.DeleteFunc(r.findings, func(f *audit.Finding) bool {
		_, wasPrinted := v.trace.output[newFindingKey(f)]
		return wasPrinted
	})
	for _, f := range unprinted {
		if !v.isConfirmed(f) {
			v.trace.hasHeldOutput = true
			v.trace.hasHeldFinding = true
			continue
		}
		v.markPrinted(newFindingKey(f), runState{})
		entries = append(entries, report.LiveEntry{Finding: f})
	}
	return entries
}

// selectVerdict returns the verdict to print for run, which is the audit's once the trace is complete.
func (v *traceView) selectVerdict(run *audit.Run) (_ record.Verdict, isPrintable bool) {
	root := v.tree.Find(run.Span)
	isRooted := root == nil || root.IsRooted()
	switch {
	case v.isComplete():
		return run.Verdict, true
	case !isRooted && awaitsRun(root):
		return record.Pending, v.idleTime >= pendingDelay && len(v.trace.output) == 0
	case !isRooted && !root.HasLocalRoot() && v.firstOpenStart < root.Start && v.idleTime < exportDelay:
		// The agent may be a sub-agent of a run in progress, or follow a model call that is in no run.
		return record.Pending, false
	case run.Verdict == record.Faulty && v.getProven()[run.Trace][outputKey{span: run.Span}]:
		return record.Faulty, true
	case isRooted && v.isInProgress, slices.ContainsFunc(run.Findings, func(f *audit.Finding) bool { return !v.isConfirmed(f) }):
		return record.Pending, v.idleTime >= exportDelay
	case v.hasAllRunSpans() && slices.ContainsFunc(run.Findings, func(f *audit.Finding) bool { return f.Level == rule.Violation }):
		return run.Verdict, true
	case v.isInProgress || v.hasOpenAncestor:
		// The audit's verdict reflects the trace's spans that have not ended.
		return record.Clean, true
	}
	return record.Clean, run.Verdict == record.Clean
}

func (v *traceView) markPrinted(key outputKey, state runState) {
	if v.trace.output == nil {
		v.trace.output = outputState{}
	}
	v.trace.output[key] = state
}
