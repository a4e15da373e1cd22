package costtable

import (
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
)

// CallerResolver attributes a cost that belongs to a run in another trace. Its caller is the span of that run that requested its
// tool, or the run's duplicate of a model call that is counted outside every run. The traces may be added in any
// order. T is the user's representation of a span's cost.
type CallerResolver[T any] struct {
	callers map[callerKey]caller[T]
	pending []pendingCost[T]
}

// A callerKey has an issuer's own span, or else the span that is counted instead of a duplicate.
type callerKey struct {
	evaluate.SpanRef
	isIssuer bool
}

type caller[T any] struct {
	value T
	// joinedTo is set if the caller is itself part of a run in another trace.
	joinedTo evaluate.SpanRef
}

type pendingCost[T any] struct {
	// keys are those under which the cost's caller may be.
	keys []callerKey
	cost T
}

// Add reports whether spanCost is deferred until [CallerResolver.Finish]. It calls describe only if the value is needed later.
func (c *CallerResolver[T]) Add(trace pcommon.TraceID, spanCost *evaluate.SpanCost, describe func() T) (deferred bool) {
	call := spanCost.Call
	if spanCost.HasRemoteTools {
		c.addCaller(callerKey{evaluate.SpanRef{Trace: trace, Span: spanCost.Span.ID}, true}, caller[T]{describe(), spanCost.JoinedTo})
	}
	// The other spans of a call include its cache hits, which can be in any run.
	if call != nil && call.Primary == spanCost.Span && spanCost.RunSpan != nil {
		if other := call.CrossTraceDuplicate; other != nil && !other.InRun && !other.CacheHit {
			c.addCaller(callerKey{Trace: other.Trace, Span: other.Span}, caller[T]{describe(), spanCost.JoinedTo})
		}
	}
	var keys []callerKey
	switch {
	case !spanCost.JoinedTo.IsEmpty():
		keys = append(keys, callerKey{spanCost.JoinedTo, true})
	case call != nil && spanCost.RunSpan == nil && call.HasRemoteRecord && spanCost.Counted.HasTokens():
		for _, record := range call.Records() {
			keys = append(keys, callerKey{Trace: trace, Span: record.ID})
		}
	default:
		return false
	}
	c.pending = append(c.pending, pendingCost[T]{keys, describe()})
	return true
}

func (c *CallerResolver[T]) addCaller(key callerKey, added caller[T]) {
	if c.callers == nil {
		c.callers = map[callerKey]caller[T]{}
	}
	c.callers[key] = added
}

// Finish calls add for each deferred cost, with its callers from the nearest on. There may be none.
func (c *CallerResolver[T]) Finish(add func(spanCost T, callers []T)) {
	var chain []T
	for _, pending := range c.pending {
		var next caller[T]
		found := false
		for _, key := range pending.keys {
			if candidate, exists := c.callers[key]; exists {
				next, found = candidate, true
			}
		}
		chain = chain[:0]
		for found && len(chain) <= runstats.MaxJoinDepth {
			chain = append(chain, next.value)
			next, found = c.callers[callerKey{next.joinedTo, true}]
		}
		add(pending.cost, chain)
	}
	*c = CallerResolver[T]{}
}
