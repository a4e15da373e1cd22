package evaluate

import (
	"iter"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/window"
)

// Result is the outcome of one release of a trace. Annotations, metrics and reports are derived
// from it. Its memory is reused, and its strings point into the input, so clone what is to be kept.
type Result struct {
	Trace pcommon.TraceID
	// HasGenAI is false for a trace with nothing to evaluate, whose result has only Spans.
	HasGenAI bool
	Verdict  record.Verdict
	// LacksParents is set if a missing parent separates a tool or a model call from its agent.
	LacksParents bool
	// Open is set if more spans are expected, or if findings and run counts are deferred to the trace's end.
	Open bool
	// HasPending is set if any span has tokens or a finding that a late span could refute. See [Evaluator.Abandon].
	HasPending bool
	// HasPendingJoin is set if a tool waits for spans of its issuer's trace. HasPending is then set too. See [Evaluator.Recount].
	HasPendingJoin bool
	// Priced is set if prices are configured. Otherwise no cost must be reported.
	Priced bool

	// Spans are the held spans, in the order of the input.
	Spans []Span
	// HasCopies is set if any span repeats another. HasMixedActions is set if the spans' actions differ.
	HasCopies, HasMixedActions bool

	// Findings are those that no earlier release has reported.
	Findings []Finding
	// Exempt is the same for the findings that exemptions suppress. They affect no span and no verdict.
	Exempt []Finding
	// Runs are those whose root span is held.
	Runs []runstats.Run
	// RunCounts, summed over all releases and the trace's end, count each run once.
	RunCounts []runstats.RunCount
	// Measures are what the held spans add to totals. A service and model can recur.
	Measures []runstats.ModelMeasure
	// Agents has the spending that no earlier release has attributed. A service and agent can recur.
	Agents []runstats.AgentSpend
	// Joins has the joined tools whose work has changed. The caller passes each to its issuer's trace, as a [record.JoinedWork].
	Joins []record.ToolJoin
	// Records has the log records that no earlier result has had. [Result.Log] notes them in the trace state.
	Records []logrecord.Record
	// Transfers has what the records of other traces need. The caller appends each to its trace's log, for [Evaluator.Recount].
	Transfers []logrecord.Transfer
	// Recounts is the same for the token accounting of other traces. An update can be empty, if the index has the change.
	Recounts []logrecord.Transfer

	evaluation *Evaluation
	// log is filled on first use, which sets isPacked.
	log      []byte
	isPacked bool
}

// Span is the outcome for a held span.
type Span struct {
	ID       pcommon.SpanID
	Decision *record.Decision
	// Copy is set if another span with the same id and start is counted instead. The two share a decision.
	Copy bool

	packedMetadata string
	// decisionStart and decisionEnd are offsets in [Result.Log], unless Copy is set.
	decisionStart, decisionEnd int
}

// Finding is a finding with the service and the run that it is reported under.
type Finding struct {
	rule.Finding
	Service    string
	Dimensions genai.Dimensions
	// Issuer is set for a tool, and IssuerTrace if the issuer is in another trace.
	Issuer      pcommon.SpanID
	IssuerTrace pcommon.TraceID
	// Run is an index in [Result.Runs], or [tree.NoRun].
	Run int
	// JoinedTo is the result of [Result.FindJoinedIssuer] for the finding's span.
	JoinedTo SpanRef
}

// SpanRef identifies a span in any trace.
type SpanRef struct {
	Trace pcommon.TraceID
	Span  pcommon.SpanID
}

// IsEmpty reports whether s refers to no span.
func (s SpanRef) IsEmpty() bool { return s.Trace.IsEmpty() }

// FindJoinedIssuer returns the span in another trace whose run n is part of, because that
// span requested n or a tool above it. The result is empty if n is part of no such run.
func (r *Result) FindJoinedIssuer(n *tree.Node) SpanRef {
	e := r.evaluation
	if join := e.joins.FindTool(&e.runs.ServiceRuns, n); join != nil {
		return SpanRef{join.IssuerTrace, join.Issuer}
	}
	return SpanRef{}
}

func (e *Evaluation) appendFindings(findings []Finding, reports []rule.Report) []Finding {
	for i := range reports {
		r := &reports[i]
		d := e.trace.DecisionOf(r.SubjectSpan)
		f := Finding{r.Finding, r.Service(), r.SubjectSpan.Dimensions, d.Issuer, d.IssuerTrace, e.runs.IndexOf(r.SubjectSpan), e.result.FindJoinedIssuer(r.SubjectSpan)}
		if f.Service != r.SubjectSpan.Service {
			f.Dimensions = e.trace.DimensionsOf(f.Service)
		}
		if f.Run == tree.NoRun && r.RelatedSpan != nil {
			f.Run = e.runs.IndexOf(r.RelatedSpan)
		}
		findings = append(findings, f)
	}
	return findings
}

func (r *Result) reset(e *Evaluation) {
	t := e.trace
	*r = Result{
		Trace: t.ID, HasGenAI: t.HasGenAI, Priced: t.Settings.Prices != nil, evaluation: e,
		Spans: r.Spans[:0], Findings: r.Findings[:0], Exempt: r.Exempt[:0],
		RunCounts: r.RunCounts[:0], Measures: r.Measures[:0], Agents: r.Agents[:0], Joins: r.Joins[:0], log: r.log,
		Records: r.Records[:0],
	}
}

func (r *Result) listSpans(t *assembly.Trace) {
	nodes, redelivered := t.Nodes[t.FirstHeld:], t.Redelivered
	r.HasCopies = t.HasCopies() || len(redelivered) > 0
	r.Spans = reuse.Empty(r.Spans, t.HeldCount())
	for i := range t.HeldCount() {
		if len(redelivered) > 0 && redelivered[0].Index == i {
			r.Spans = append(r.Spans, Span{ID: redelivered[0].ID, Decision: redelivered[0].Decision, Copy: true})
			redelivered = redelivered[1:]
		} else {
			n := nodes[0]
			r.Spans = append(r.Spans, Span{ID: n.ID, Decision: t.DecisionOf(n), Copy: n.CopyOf != nil, packedMetadata: n.Packed})
			nodes = nodes[1:]
		}
		r.HasMixedActions = r.HasMixedActions || r.Spans[i].Decision.Action != r.Spans[0].Decision.Action
	}
}

// typicalRecordBytes is a little more than most spans take in a state log.
const typicalRecordBytes = 160

// Log returns the records that this release appends to the state log: its update, and its spans except copies.
func (r *Result) Log() []byte {
	if r.isPacked {
		return r.log
	}
	r.isPacked = true
	r.log = reuse.Empty(r.log, len(r.Spans)*typicalRecordBytes)
	r.log = record.AppendUpdate(r.log, &r.evaluation.update)
	for i := range r.Spans {
		if s := &r.Spans[i]; !s.Copy {
			r.log = record.BeginSpan(r.log, s.packedMetadata)
			s.decisionStart = len(r.log)
			r.log = s.Decision.Pack(r.log)
			s.decisionEnd = len(r.log)
		}
	}
	return r.log
}

// AppendLog appends [Result.Log] to a state log.
func (r *Result) AppendLog(log []byte) []byte { return append(log, r.Log()...) }

// Packed returns the decision of r.Spans[index], as [record.Decision.Pack] writes it.
func (r *Result) Packed(index int) []byte {
	log, s := r.Log(), &r.Spans[index]
	if s.Copy {
		return s.Decision.Pack(nil)
	}
	return log[s.decisionStart:s.decisionEnd]
}

// UpdateIndex returns the index for the trace's next evaluation, which is nil except for a long run.
// log must end with this release's records. The index in the input must not be used again.
func (r *Result) UpdateIndex(log []byte) *window.Index {
	e := r.evaluation
	return e.loader.UpdateIndex(log, &window.Release{
		Runs: &e.runs.ServiceRuns, Counter: &e.counter, Budgets: &e.budgets, IsEarly: e.pass.Early,
		IsOpen: r.Open, HasLostState: e.loss.mayLackSpans || e.loss.hasLostDescendants,
	})
}

// Tree returns the evaluated trace. It is built only if r.HasGenAI is set.
func (r *Result) Tree() *tree.Tree { return &r.evaluation.trace.Tree }

// Graph is like [Result.Tree], and includes the model calls and tool calls.
func (r *Result) Graph() *callgraph.Graph { return &r.evaluation.trace.Graph }

// SpanCost is one span's part of the totals.
type SpanCost struct {
	Span *tree.Node
	// Call is the model call that Span records, or nil.
	Call *modelcall.Call
	// RunSpan is the nearest agent, or else the step that is the run. It is nil if there is neither.
	RunSpan *tree.Node
	// Model is the canonical name, and empty if the spans have none.
	Model string
	// PriceSource is the price entry's name or "reported", and empty if nothing was priced.
	PriceSource string
	// Run is an index in [Result.Runs], or [tree.NoRun]. It is the latter if JoinedTo is set.
	Run int
	// JoinedTo is the result of [Result.FindJoinedIssuer] for Span.
	JoinedTo SpanRef
	// HasRemoteTools is set if another trace has executed a tool call that Span requested.
	HasRemoteTools bool
	runstats.Measure
}

// Agent returns the name of the agent or step that spent the tokens, which may be empty.
func (c *SpanCost) Agent() string {
	if c.RunSpan == nil {
		return ""
	}
	return c.RunSpan.Name
}

// UsageCosts yields the held model calls and other held spans with usage or with tools in other traces.
// They add up to the model calls, tokens and cost of [Result.Measures].
func (r *Result) UsageCosts() iter.Seq[SpanCost] {
	return r.selectCosts(func(n *tree.Node) bool { return n.Role == genai.Model || n.Usage.HasTokens() || r.hasRemoteTools(n) })
}

// SpanCosts yields every held GenAI span. They add up to all of [Result.Measures], including tool calls.
func (r *Result) SpanCosts() iter.Seq[SpanCost] { return r.selectCosts((*tree.Node).IsGenAI) }

// HasJoins reports whether any [SpanCost] of a final release has JoinedTo or HasRemoteTools set.
func (r *Result) HasJoins() bool { return len(r.Joins) > 0 || r.evaluation.HasRemoteExecutions() }

// ResolveAttribute returns each span's value of an attribute that was read into the span metadata. r.HasGenAI must be set.
func (r *Result) ResolveAttribute(key string) *runstats.AttributeTable {
	table := new(runstats.AttributeTable)
	table.Build(key, r.Tree(), &r.evaluation.runs)
	return table
}

// ClassifyOutcomes returns each span's outcome. r.HasGenAI must be set.
func (r *Result) ClassifyOutcomes() *runstats.OutcomeTable {
	table := new(runstats.OutcomeTable)
	table.Build(r.evaluation.trace, &r.evaluation.runs)
	return table
}

// State returns the trace state before this result's update. It must not be modified.
func (r *Result) State() *record.TraceState { return &r.evaluation.trace.State }

func (r *Result) hasRemoteTools(n *tree.Node) bool {
	_, found := r.evaluation.trace.ExternalWork[n]
	return found
}

func (r *Result) selectCosts(matches func(*tree.Node) bool) iter.Seq[SpanCost] {
	return func(yield func(SpanCost) bool) {
		if !r.HasGenAI {
			return
		}
		e, t := r.evaluation, r.evaluation.trace
		for _, n := range t.Preorder {
			if n.Released || !matches(n) {
				continue
			}
			cost := SpanCost{
				Span: n, Call: t.ModelCalls.Of(n), RunSpan: e.attribution.RunOf(n), Model: t.Usage.Of(n).Model, PriceSource: t.Usage.Of(n).PriceSource,
				Run: tree.NoRun, JoinedTo: r.FindJoinedIssuer(n), HasRemoteTools: r.hasRemoteTools(n), Measure: runstats.MeasureSpan(t, n),
			}
			if cost.JoinedTo.IsEmpty() {
				cost.Run = e.runs.ChargedIndexOf(n)
			}
			if !yield(cost) {
				return
			}
		}
	}
}
