package evaluate

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// IndexLoggedCalls adds the logged calls of a trace's spans to the index, which then has what it would have had
// if the spans had listed them on arrival. Correlation must be on.
func (ev *Evaluator) IndexLoggedCalls(key TraceKey, input Input, now time.Duration) {
	e := ev.load(key, input)
	// An id that is unique only with its agent's conversation id is indexed from the tree.
	if slices.ContainsFunc(e.trace.LoggedIssuers, func(n *tree.Node) bool { return correlate.AwaitsAgent(&n.SpanMetadata) }) {
		e.publish(now)
	} else {
		e.trace.IndexLoggedCalls(now)
	}
}

// AnalyzeLateCalls is [Evaluator.IndexTrace] followed by [Evaluator.Analyze], for a released trace whose log has gained logged calls.
func (ev *Evaluator) AnalyzeLateCalls(key TraceKey, input Input, now time.Duration) *Evaluation {
	e := ev.load(key, input)
	if ev.index != nil {
		e.publish(now)
	}
	e.loader.Join()
	return e
}

// HasRevisedCalls reports whether logged calls show what the decisions of a released trace do not:
// another issuer for a tool, or a call that no tool answers.
func (e *Evaluation) HasRevisedCalls() bool {
	t := e.trace
	return len(t.LoggedIssuers) > 0 && (slices.ContainsFunc(t.LoggedIssuers, t.HasUnansweredCall) || slices.ContainsFunc(t.Tools, func(tool *tree.Node) bool {
		d, issuer := t.DecisionOf(tool), t.ToolCalls.Of(tool).Issuer
		if issuer == nil {
			return !d.Issuer.IsEmpty() && d.IssuerTrace.IsEmpty()
		}
		return d.Issuer != issuer.ID
	}))
}

// ListUnlistedSpans returns the loaded model spans whose call ids may be in log records that have not been added.
func (e *Evaluation) ListUnlistedSpans() (spans []pcommon.SpanID) {
	for _, n := range e.trace.Nodes {
		if n.MayHaveLoggedCalls() {
			spans = append(spans, n.ID)
		}
	}
	return spans
}

// AddLoggedCalls keeps a copy of the calls of a log record, whose span may be added before or after it.
func (b *BatchEvaluator) AddLoggedCalls(id pcommon.TraceID, logged genai.LoggedCalls) {
	b.loggedCalls.Add(id, logged)
}

// CountUnusedLogRecords returns the number of those records that belong to no model span. It must follow [BatchEvaluator.Decide].
func (b *BatchEvaluator) CountUnusedLogRecords() int { return b.loggedCalls.UnusedCount }
