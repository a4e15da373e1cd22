// Package evaluate computes one [Result] from a trace's state log, its held spans and its joins
// to other traces. It calls the stages in order: assembly, budgets, rules, actions and run statistics.
// The processor and the command both use it.
package evaluate

import (
	"sync"
	"time"
	"weak"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/window"
)

// TraceKey identifies a trace.
type TraceKey = assembly.TraceKey

// Input is a trace in packed form.
type Input = window.Input

// Evaluator must be used by one goroutine at a time. Evaluators can share their settings and
// their index. What a method returns is valid until the next call, unless it says otherwise.
type Evaluator struct {
	settings *policy.Settings
	index    *correlate.Index

	// current is the working memory. After [Evaluator.ReleaseBuffers] it is in idle, and pool keeps
	// it alive for a while. The pool alone would return it only on the same core.
	current     *Evaluation
	idle        weak.Pointer[Evaluation]
	pool        sync.Pool
	utilization reuse.Utilization
}

// New returns an evaluator. index is nil if correlation is off.
func New(settings *policy.Settings, index *correlate.Index) *Evaluator {
	return &Evaluator{settings: settings, index: index}
}

// Analyze assembles a trace, joins it to others and counts its tokens. It does not
// modify the index, which must have observed the trace's spans.
func (ev *Evaluator) Analyze(key TraceKey, input Input) *Evaluation {
	e := ev.load(key, input)
	e.loader.Join()
	return e
}

// IndexTrace adds what a trace shows so far to the index, without deciding it. If any of its tools may be part of another
// trace's run, it returns [Result.HasPendingJoin] and [Evaluation.DependentTraceIDs]. It may show more once those are indexed.
func (ev *Evaluator) IndexTrace(key TraceKey, input Input, now time.Duration) (hasPendingJoin bool, dependencies []pcommon.TraceID) {
	if ev.index == nil {
		return false, nil
	}
	e := ev.load(key, input)
	e.publish(now)
	if !e.trace.HasGenAI || !ev.index.MayJoinTools(key.Tenant, &e.trace.Graph) {
		return false, nil
	}
	e.publishPredictedViolations(&input, now)
	return e.joins.HasPending(), e.trace.DependentTraceIDs
}

// Restore adds a state log from storage to the index: its spans, its issuers' agents, and which of its
// model calls were counted. It returns the number of spans.
func (ev *Evaluator) Restore(key TraceKey, log string, now time.Duration) (spanCount int) {
	e := ev.load(key, Input{Log: log})
	if ev.index != nil {
		for _, n := range e.trace.Nodes {
			ev.index.Observe(key.Tenant, key.Trace, &n.SpanMetadata, now)
		}
		e.publish(now)
	}
	return len(e.trace.Nodes)
}

// HasPendingJoin reports whether the state log of the last trace has a tool that waits for its issuer.
func (ev *Evaluator) HasPendingJoin() bool {
	return ev.current != nil && ev.current.trace.State.HasPendingJoin()
}

// LoadCount returns the number of spans that have been unpacked for the last trace.
func (ev *Evaluator) LoadCount() int {
	if ev.current == nil {
		return 0
	}
	return ev.current.loader.LoadCount()
}

// maxIdleSpans bounds the working memory that is kept, because the garbage collector has to scan it.
// Above smallIdleSpans it is kept only while large traces recur, since no memory limit counts it.
const smallIdleSpans, maxIdleSpans = 1 << 8, 1 << 15

// ReleaseBuffers lets the garbage collector free the working memory, unless it is soon used again.
func (ev *Evaluator) ReleaseBuffers() {
	e := ev.current
	if e == nil {
		return
	}
	ev.current = nil
	isWellUsed := ev.utilization.RecordUse(len(e.trace.Nodes), cap(e.trace.Nodes), smallIdleSpans)
	if isWellUsed && cap(e.trace.Nodes) <= maxIdleSpans {
		e.loader.ReleaseInput()
		ev.idle = weak.Make(e)
		ev.pool.Put(e)
	}
}

func (ev *Evaluator) load(key TraceKey, input Input) *Evaluation {
	if ev.current == nil {
		ev.current = ev.idle.Value()
		ev.idle = weak.Pointer[Evaluation]{}
		ev.pool.Get()
	}
	if ev.current == nil {
		ev.current = newEvaluation(ev.settings, ev.index)
	}
	ev.current.loader.Load(key, input)
	return ev.current
}

// NewTreeBuilder returns a function that builds the tree of a state log that has GenAI spans. Each tree is valid until the next call.
func NewTreeBuilder(rules *rule.Set) func(id pcommon.TraceID, log string) *tree.Tree {
	t := assembly.New(&policy.Settings{Rules: rules}, nil)
	return func(id pcommon.TraceID, log string) *tree.Tree {
		t.Build(TraceKey{Trace: id}, &assembly.Input{Log: log})
		return &t.Tree
	}
}
