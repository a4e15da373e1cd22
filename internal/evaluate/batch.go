package evaluate

import (
	"iter"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/batch"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
)

// BatchEvaluator evaluates a complete set of saved spans, with one final release for each trace.
type BatchEvaluator struct {
	// IsPartial is set if more spans may follow. Releases are then early, and omit the findings that a late span could refute.
	IsPartial bool

	evaluator   *Evaluator
	store       *batch.Store
	loggedCalls batch.LoggedCalls
}

// NewBatchEvaluator returns an evaluator without spans. A correlationWindow of zero turns correlation off.
func NewBatchEvaluator(settings *policy.Settings, correlationWindow time.Duration) *BatchEvaluator {
	if correlationWindow <= 0 {
		return &BatchEvaluator{evaluator: New(settings, nil), store: batch.NewStore(nil, nil)}
	}
	index := correlate.New(correlate.Settings{Window: correlationWindow, Tolerances: settings.Tolerances})
	return &BatchEvaluator{evaluator: New(settings, index), store: batch.NewStore(index, batch.NewSharedIDFilter())}
}

// Add keeps a copy of span. It ignores a span with an empty trace id.
func (b *BatchEvaluator) Add(id pcommon.TraceID, span *genai.SpanMetadata) { b.store.Add(id, span) }

// Decide yields each trace's result, in the order of their first spans. A result is
// valid until the next one. It must be called once, after the last [BatchEvaluator.Add].
func (b *BatchEvaluator) Decide() iter.Seq[*Result] {
	return func(yield func(*Result) bool) {
		b.loggedCalls.MoveTo(b.store)
		for id, spans := range b.store.FillIndex() {
			b.indexTrace(id, spans)
		}
		release := Release{Reason: record.ReasonDecisionWait, Overdue: true, Final: true}
		if b.IsPartial {
			release = Release{Reason: record.ReasonMaxTraceAge}
		}
		for id, spans := range b.store.Drain() {
			e := b.analyze(TraceKey{Trace: id}, Input{Held: spans, IsFinal: release.Final})
			if !yield(e.Decide(release, 0)) {
				return
			}
		}
	}
}

// analyze calls [Evaluator.Analyze] after indexing the traces that this one depends on.
func (b *BatchEvaluator) analyze(key TraceKey, input Input) *Evaluation {
	e := b.evaluator.Analyze(key, input)
	e.PublishIssuers(0)
	isOutdated := false
	for _, id := range e.DependentTraceIDs() {
		if spans, found := b.store.TakeUnindexed(id); found {
			b.indexTrace(id, spans)
			isOutdated = true
		}
	}
	if isOutdated {
		return b.evaluator.Analyze(key, input)
	}
	return e
}

// indexTrace adds a trace to the index. The store returns a trace only once, and whether a tool
// has leaked depends on its issuer's agent, so it adds the trace again after those that it depends on.
func (b *BatchEvaluator) indexTrace(id pcommon.TraceID, spans string) {
	type unindexedTrace struct {
		id    pcommon.TraceID
		spans string
	}
	for stack := []unindexedTrace{{id, spans}}; len(stack) > 0; {
		depth := len(stack)
		last := stack[depth-1]
		_, dependencies := b.evaluator.IndexTrace(TraceKey{Trace: last.id}, Input{Held: last.spans, IsFinal: !b.IsPartial}, 0)
		for _, id := range dependencies {
			if spans, found := b.store.TakeUnindexed(id); found {
				stack = append(stack, unindexedTrace{id, spans})
			}
		}
		if len(stack) == depth {
			stack = stack[:depth-1]
		}
	}
}
