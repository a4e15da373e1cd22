package record

import (
	"cmp"
	"encoding/binary"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// EvictionWatermark is the time, in nanoseconds since the epoch, up to which the state of open
// traces may have been lost to a restart or an eviction: for a trace's services, and for its whole tenant.
type EvictionWatermark struct{ Service, Tenant int64 }

// A Remainder is what a span has counted after its release.
type Remainder struct {
	// Span is the result of [GetSpanKey].
	Span    uint64
	Counted genai.Usage
	Cost    price.Cost
}

// A UsageJoin is what other traces have shown about a span's tokens. It is stored because index entries expire before an open trace ends.
type UsageJoin struct {
	// Span is the result of [GetSpanKey].
	Span uint64
	// CountedElsewhere and CountedForOtherTraces are as in [usage.SpanUsage].
	CountedElsewhere, CountedForOtherTraces usage.Counts
	// IsDistinct is set if the span was wrongly taken for a duplicate of another trace's call.
	IsDistinct bool
	// IsOutsideTotal withdraws an earlier CountedElsewhere, until a later one replaces it.
	IsOutsideTotal bool
}

// merge adds later, which is for the same span, to j.
func (j *UsageJoin) merge(later UsageJoin) {
	j.Span = later.Span
	j.IsDistinct = j.IsDistinct || later.IsDistinct
	j.CountedForOtherTraces = cmp.Or(later.CountedForOtherTraces, j.CountedForOtherTraces)
	if later.IsOutsideTotal || later.CountedElsewhere != (usage.Counts{}) {
		j.CountedElsewhere = later.CountedElsewhere
		j.IsOutsideTotal = later.IsOutsideTotal
	}
}

// Resource is an encoded resource with its [genai.SpanMetadata.Resource].
type Resource struct {
	ID      uint32
	Encoded string
}

// TraceState is what a trace's earlier releases have reported about the trace as a whole.
// It is the result of applying their updates in order. The zero value is the state of a new trace.
type TraceState struct {
	// CountedRuns has the number of runs already counted under each run count key.
	CountedRuns map[genai.ID]int
	// ExemptFindings has a key for each exempt finding already counted.
	ExemptFindings map[genai.ID]bool
	// OverBudget has one span of each run already reported as over budget.
	OverBudget map[pcommon.SpanID]bool
	// Loops has the loops already reported, and the repeated calls that compaction has removed.
	Loops []LoopState
	// Watermark is the one at the trace's first release, or zero if that cannot affect the trace.
	Watermark EvictionWatermark
	// ClockOffset is the most by which a sender's clock is known to be ahead, in nanoseconds. It is kept only with a Watermark.
	ClockOffset int64
	// Remainders has the sum for each span that has any.
	Remainders map[uint64]Remainder
	// UsageJoins is keyed by [UsageJoin.Span].
	UsageJoins map[uint64]UsageJoin
	// LoggedCalls has the call ids from log records. Their updates are appended on arrival, and not by a release.
	LoggedCalls genai.CallsBySpan
	// ToolJoins is keyed by [ToolJoin.Tool].
	ToolJoins  map[uint64]ToolJoin
	JoinedWork map[JoinKey]JoinedWork
	Emission   EmissionState
	// Resources and Tenant are the processor's encodings, with which it emits records when it no longer has the spans.
	Resources map[uint32]string
	Tenant    string
}

// Apply adds u to s.
func (s *TraceState) Apply(u *StateUpdate) {
	if s.CountedRuns == nil {
		s.CountedRuns = map[genai.ID]int{}
		s.ExemptFindings = map[genai.ID]bool{}
		s.OverBudget = map[pcommon.SpanID]bool{}
	}
	for _, key := range u.CountedRuns {
		s.CountedRuns[key]++
	}
	for _, key := range u.ExemptFindings {
		s.ExemptFindings[key] = true
	}
	for _, key := range u.OverBudget {
		s.OverBudget[SpanIDOf(key)] = true
	}
	if u.Watermark != (EvictionWatermark{}) {
		s.Watermark = u.Watermark
	}
	for _, logged := range u.LoggedCalls {
		s.LoggedCalls.Add(logged)
	}
	s.ClockOffset = max(s.ClockOffset, u.ClockOffset)
	s.Loops = append(s.Loops, u.Loops...)
	s.applyJoins(u)
	s.Emission.apply(&u.Emission)
	for _, resource := range u.Resources {
		putEntry(&s.Resources, resource.ID, resource.Encoded)
	}
	s.Tenant = cmp.Or(u.Tenant, s.Tenant)
	for _, join := range u.UsageJoins {
		merged := s.UsageJoins[join.Span]
		merged.merge(join)
		putEntry(&s.UsageJoins, join.Span, merged)
	}
	for _, r := range u.Remainders {
		if s.Remainders == nil {
			s.Remainders = map[uint64]Remainder{}
		}
		earlier := s.Remainders[r.Span]
		r.Counted.Add(&earlier.Counted)
		r.Cost.Add(earlier.Cost)
		s.Remainders[r.Span] = r
	}
}

// StateUpdate is what one release adds to the fields of a [TraceState] with the same names.
type StateUpdate struct {
	// CountedRuns repeats a key for each run. OverBudget has the [KeyOf] each span.
	CountedRuns, ExemptFindings, OverBudget []genai.ID
	Watermark                               EvictionWatermark
	ClockOffset                             int64
	Remainders                              []Remainder
	UsageJoins                              []UsageJoin
	LoggedCalls                             []genai.LoggedCalls
	ToolJoins                               []ToolJoin
	JoinedWork                              []JoinedWork
	Loops                                   []LoopState
	Emission                                EmissionUpdate
	Resources                               []Resource
	Tenant                                  string
}

// IsEmpty reports whether applying u changes nothing.
func (u *StateUpdate) IsEmpty() bool {
	return len(u.CountedRuns)+len(u.ExemptFindings)+len(u.OverBudget)+len(u.Remainders)+len(u.LoggedCalls)+len(u.ToolJoins)+len(u.JoinedWork)+len(u.Loops) == 0 &&
		u.ClockOffset == 0 && u.Watermark == EvictionWatermark{} && u.Emission.isEmpty() && len(u.Resources)+len(u.Tenant)+len(u.UsageJoins) == 0
}

// Reset empties u, and keeps the capacity of its lists.
func (u *StateUpdate) Reset() {
	*u = StateUpdate{
		CountedRuns: u.CountedRuns[:0], ExemptFindings: u.ExemptFindings[:0], OverBudget: u.OverBudget[:0],
		Emission: EmissionUpdate{Recorded: u.Emission.Recorded[:0], Runs: u.Emission.Runs[:0]},
	}
}

// Fields lists the stored fields. Their numbers have gaps, because format
// version 2 stored them in one message with [Decision.Fields].
func (u *StateUpdate) Fields(c *pack.Coder) {
	pack.Hashes(c, 18, &u.CountedRuns)
	c.Time(19, &u.Watermark.Service)
	c.Offset(20, &u.Watermark.Tenant, u.Watermark.Service)
	pack.Hashes(c, 31, &u.ExemptFindings)
	pack.Hashes(c, 32, &u.OverBudget)
	c.Number(40, &u.ClockOffset)
	pack.Records(c, 41, &u.Remainders, func(r *Remainder) {
		c.Hash64(1, &r.Span)
		r.Counted.Field(c, 2)
		r.Cost.Field(c, 3)
	})
	pack.Records(c, 42, &u.ToolJoins, func(j *ToolJoin) { j.listFields(c) })
	pack.Records(c, 43, &u.JoinedWork, func(w *JoinedWork) { w.listFields(c) })
	pack.Records(c, 44, &u.Loops, func(s *LoopState) { s.listFields(c) })
	genai.LoggedCallsField(c, 48, &u.LoggedCalls)
	u.Emission.listFields(c)
	pack.Records(c, 56, &u.Resources, func(r *Resource) {
		c.Hash32(1, &r.ID)
		c.Text(2, &r.Encoded)
	})
	c.Text(57, &u.Tenant)
	pack.Records(c, 58, &u.UsageJoins, func(j *UsageJoin) {
		c.Hash64(1, &j.Span)
		c.Numbers(2, j.CountedElsewhere[:])
		c.Bool(3, &j.IsDistinct)
		c.Bool(4, &j.IsOutsideTotal)
		c.Numbers(5, j.CountedForOtherTraces[:])
	})
}

// Unpack replaces u with the next update in r.
func (u *StateUpdate) Unpack(r *pack.Reader) {
	u.Reset()
	var c pack.Coder
	c.Unpack(r)
	u.Fields(&c)
}

// KeyOf converts a span id to a key.
func KeyOf(id pcommon.SpanID) genai.ID { return genai.ID(binary.BigEndian.Uint64(id[:])) }

// SpanIDOf is the inverse of [KeyOf].
func SpanIDOf(key genai.ID) (id pcommon.SpanID) {
	binary.BigEndian.PutUint64(id[:], uint64(key))
	return id
}
