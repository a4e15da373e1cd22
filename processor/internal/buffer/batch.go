package buffer

import (
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/segment"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// TraceBatch is the spans of one trace in one request.
type TraceBatch struct {
	Key         evaluate.TraceKey
	ArrivalTime time.Duration
	Flags       tracestate.Flags
	// Service is the service.name of the first span.
	Service string

	// Held are the spans to buffer. The next three fields are set only if there are any.
	Held   segment.Batch
	Tenant *tenant.State
	// ReservedBytes is the memory that ingest has reserved for them.
	ReservedBytes int
	// Request refers to the stored request. It is zero without storage.
	Request journal.Part

	// PassthroughLog is the state log of the PassthroughCount spans that ingest has already forwarded.
	// With the flag HasLoggedCalls, the batch has no spans, and this is an update with the call ids of log records.
	PassthroughLog   []byte
	PassthroughCount int
}

// MergeInto adds the batch's flags and passthrough spans to state.
func (b *TraceBatch) MergeInto(state *tracestate.State) {
	state.Flags &^= tracestate.Indexed | tracestate.Compacted | tracestate.HasOnlyLoggedCalls
	state.Flags |= b.Flags
	if b.PassthroughCount > 0 && !state.Flags.HasAny(tracestate.Unevaluated) {
		state.Log = append(state.Log, b.PassthroughLog...)
		state.SpanCount += int32(b.PassthroughCount)
	}
}

// SpanCount returns the number of held and passthrough spans.
func (b *TraceBatch) SpanCount() int { return b.Held.Count + b.PassthroughCount }
