// Package assembly turns a trace's packed records into the input of all later stages:
// the tree, joined to other traces, with token usage, decisions and trace state.
package assembly

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/toolcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// TraceKey identifies a trace.
type TraceKey struct {
	Tenant correlate.Tenant
	Trace  pcommon.TraceID
}

// Input is a trace in packed form.
type Input struct {
	// Log is the state log of the released spans.
	Log string
	// Held has the new spans, as [genai.SpanMetadata.Pack] wrote them.
	Held string
	// SavedDecisions covers spans that Log has lost, as [record.SaveDecisions] wrote it.
	SavedDecisions string
	// LoggedCalls adds to those in Log, if that is only a part of the state log.
	LoggedCalls genai.CallsBySpan
	// IsFinal is set if no more spans can arrive.
	IsFinal bool
}

// Trace is an assembled trace. Its nodes are the released spans in the order of the
// log, followed by the held spans. It reuses its memory.
type Trace struct {
	callgraph.Graph
	Tenant   correlate.Tenant
	Settings *policy.Settings
	// Index is nil if correlation is off.
	Index *correlate.Index
	Usage usage.Calculator
	// Decisions is indexed like Nodes. A held span starts with a zero decision.
	Decisions []*record.Decision
	// State is as of the previous release.
	State record.TraceState
	// Summary is zero unless the trace was compacted. The first CompactedCount nodes are then its agents and its aggregates.
	Summary        record.Summary
	CompactedCount int
	// FirstHeld is the index of the first held node.
	FirstHeld int
	// Redelivered are the held spans that have a saved decision. They have no node.
	Redelivered []RedeliveredSpan
	// LoggedIssuers are the model spans that have call ids from log records.
	LoggedIssuers []*tree.Node
	// HasGenAI is false for a trace with nothing to evaluate. Its tree has only nodes and copies.
	HasGenAI bool
	// OverridesChanged is set if a released span now has another override than it was released with.
	OverridesChanged bool
	// DependentTraceIDs are the tenant's other traces that can affect this one. It is set by [Trace.Join].
	DependentTraceIDs []pcommon.TraceID

	// HasContext, if not nil, reports whether all spans that affect a node are loaded.
	HasContext func(*tree.Node) bool

	// dimensionsByService is built on first use.
	dimensionsByService map[string]genai.Dimensions
	hasDimensions       bool
}

// RedeliveredSpan is a held span with a saved decision.
type RedeliveredSpan struct {
	// Index is its index among all held spans.
	Index    int
	ID       pcommon.SpanID
	Decision *record.Decision
}

// New returns an empty trace. index is nil if correlation is off.
func New(settings *policy.Settings, index *correlate.Index) *Trace {
	t := &Trace{Settings: settings, Index: index}
	t.Tolerances = settings.Tolerances
	t.Usage.SetPrices(settings.Prices)
	return t
}

// Build replaces the contents of t with in, and builds the tree.
func (t *Trace) Build(key TraceKey, in *Input) {
	t.reset(key)
	t.Usage.IsFinal = in.IsFinal
	t.unpackLog(in.Log)
	t.FirstHeld = len(t.Nodes)
	t.unpackHeld(in)
	t.addLoggedCalls(in.LoggedCalls)
	// Original counts can't be compared with the repaired ones that an earlier release has stored.
	if slices.ContainsFunc(t.Nodes[:t.FirstHeld], func(n *tree.Node) bool { return n.HasAny(genai.UsesRepairedCounts) }) {
		for _, n := range t.Nodes {
			n.UseRepairedCounts()
		}
	}
	if len(t.Settings.Overrides) > 0 && t.FirstHeld > 0 {
		t.refreshOverrides()
	}
	if t.Index != nil && t.Index.HasConventions() {
		for _, n := range t.Nodes {
			n.ApplyConvention(t.Index.FindConvention(t.Tenant, &n.SpanMetadata))
		}
	}
	if t.HasGenAI {
		t.Graph.Build()
	} else {
		t.FindCopies()
	}
}

// reset keeps only the settings and the reusable memory.
func (t *Trace) reset(key TraceKey) {
	t.Reset(key.Trace)
	t.Tenant = key.Tenant
	t.Decisions = t.Decisions[:0]
	t.State = record.TraceState{}
	t.Summary = record.Summary{}
	t.CompactedCount = 0
	t.Redelivered = nil
	t.LoggedIssuers = nil
	t.HasGenAI = false
	t.OverridesChanged = false
	t.DependentTraceIDs = nil
	t.dimensionsByService = nil
	t.hasDimensions = false
	t.HasContext = nil
}

// unpackLog does not use [record.ReadLog], which would copy each span once more.
func (t *Trace) unpackLog(log string) {
	var update record.StateUpdate
	for r := pack.Read(log); r.More(); {
		switch record.Kind(r.Byte()) {
		case record.KindSpan:
			_, d := t.unpackSpan(&r)
			d.Unpack(&r, t.Settings.Rules)
		case record.KindUpdate:
			update.Unpack(&r)
			t.State.Apply(&update)
		case record.KindSummary:
			t.Summary.Unpack(&r)
			for i := range t.Summary.Aggregates {
				t.addAggregateNode(&t.Summary.Aggregates[i])
			}
			t.CompactedCount = len(t.Nodes)
		}
	}
	for i, n := range t.Nodes {
		n.Released = true
		n.Counted = t.Decisions[i].Usage.Role.IsBilled()
	}
}

func (t *Trace) unpackHeld(in *Input) {
	var saved record.SavedDecisions
	if in.SavedDecisions != "" {
		saved = record.ReadSavedDecisions(in.SavedDecisions)
	}
	for r := pack.Read(in.Held); r.More(); {
		if saved == nil || !t.unpackIfRedelivered(&r, saved) {
			_, d := t.unpackSpan(&r)
			d.Reset()
		}
	}
}

// unpackIfRedelivered consumes the next span in r only if saved has its decision.
func (t *Trace) unpackIfRedelivered(r *pack.Reader, saved record.SavedDecisions) bool {
	var span genai.SpanMetadata
	lookahead := *r
	span.Unpack(&lookahead)
	d := saved.Find(&span, t.Settings.Rules)
	if d == nil {
		return false
	}
	if d.Usage.Role == usage.Counted {
		d.Usage.Model = t.Usage.ModelOfSpan(&span)
	}
	t.Redelivered = append(t.Redelivered, RedeliveredSpan{Index: t.HeldCount(), ID: span.ID, Decision: d})
	*r = lookahead
	return true
}

// unpackSpan adds a node for the next span in r. The decision has stale contents.
func (t *Trace) unpackSpan(r *pack.Reader) (*tree.Node, *record.Decision) {
	n, d := t.addNode()
	rest := r.Rest()
	n.Unpack(r)
	n.Packed = rest[:len(rest)-len(r.Rest())]
	t.noteMetadata(n)
	return n, d
}

func (t *Trace) addNode() (*tree.Node, *record.Decision) {
	n := t.Add()
	t.Decisions = reuse.Extend(t.Decisions)
	return n, t.Decisions[n.Index]
}

func (t *Trace) noteMetadata(n *tree.Node) {
	t.HasGenAI = t.HasGenAI || n.IsGenAI()
	t.hasDimensions = t.hasDimensions || n.Dimensions != ""
}

// refreshOverrides gives each released span the override of the latest span of its resource.
// A span released before a restart may have been read under another configuration.
func (t *Trace) refreshOverrides() {
	latest := map[uint32]uint32{}
	for _, n := range t.Nodes {
		latest[n.Resource] = n.Override
	}
	for _, n := range t.Nodes[:t.FirstHeld] {
		t.OverridesChanged = t.OverridesChanged || n.Override != latest[n.Resource]
		n.Override = latest[n.Resource]
	}
}

// Join adds what the index knows from other traces, and then calls [Trace.CountTokens].
// It does not modify the index, which must have observed the spans.
func (t *Trace) Join() {
	if !t.HasGenAI {
		return
	}
	if t.Index != nil {
		joins := t.Index.Join(t.Tenant, &t.Graph)
		t.ApplyJoins(joins)
		t.DependentTraceIDs = joins.DependentTraceIDs
		t.restoreJoins()
	}
	t.CountTokens()
}

// restoreJoins gives each tool the join in the trace state or in its decision, if the index no longer has one.
func (t *Trace) restoreJoins() {
	for _, tool := range t.Tools {
		d, execution := t.DecisionOf(tool), t.ToolCalls.Of(tool)
		if !tool.Released || execution.RemoteIssuer != nil || (execution.Issuer != nil && !execution.IssuerInferred) {
			continue
		}
		restored := toolcall.Join{Tool: tool, Execution: *execution}
		restored.Issuer = nil
		restored.IssuerInferred = false
		switch join := t.State.ToolJoins[record.GetSpanKey(&tool.SpanMetadata)]; {
		case join.IsLeaked:
			restored.RemoteIssuer = &toolcall.RemoteIssuer{Trace: join.IssuerTrace, Span: join.Issuer, AgentOpen: true}
		case d.AgentWaited && execution.Issuer == nil:
			restored.RemoteIssuer = &toolcall.RemoteIssuer{Trace: d.IssuerTrace, Span: d.Issuer, AgentOpen: true}
		default:
			continue
		}
		t.ToolCalls.ApplyJoins([]toolcall.Join{restored})
	}
}

// CountTokens fills in t.Usage. Released spans keep the usage in their decisions and remainders.
// The usage of the unverified nodes is treated as possibly counted already.
func (t *Trace) CountTokens(unverified ...*tree.Node) {
	t.Usage.Reset(&t.Graph)
	for i, n := range t.Nodes[:t.FirstHeld] {
		d, u := t.Decisions[i], t.Usage.Of(n)
		u.Entry = d.Usage
		u.IsCountFinal = u.IsCountFinal || t.IsCompacted(n)
		u.LacksContext = t.HasContext != nil && !t.HasContext(n)
		key := record.GetSpanKey(&n.SpanMetadata)
		if remainder, found := t.State.Remainders[key]; found {
			u.Counted.Add(&remainder.Counted)
			u.Cost.Add(remainder.Cost)
		}
		join := t.State.UsageJoins[key]
		u.CountedElsewhere = join.CountedElsewhere
		u.CountedForOtherTraces = join.CountedForOtherTraces
		u.IsOutsideTotal = join.IsOutsideTotal
		if call := t.ModelCalls.Of(n); call != nil {
			call.IsDistinct = call.IsDistinct || join.IsDistinct
			answers := t.ToolCalls.AnswersTo(call)
			answers.RemoteCount = max(answers.RemoteCount, int(d.AnsweredElsewhere))
		}
	}
	for _, n := range unverified {
		t.Usage.Of(n).MayIncludeEvicted = true
	}
	t.Usage.Count()
}
