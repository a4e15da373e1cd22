package record

import (
	"maps"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
)

// RecordedUsage is usage in a run's log record.
type RecordedUsage struct {
	Counted, Unverified genai.Usage
	// Cost is the cost of Counted.
	Cost price.Cost
}

// Add adds other to u.
func (u *RecordedUsage) Add(other *RecordedUsage) {
	u.Counted.Add(&other.Counted)
	u.Unverified.Add(&other.Unverified)
	u.Cost.Add(other.Cost)
}

// Minus returns u without earlier, which u has grown from.
func (u RecordedUsage) Minus(earlier *RecordedUsage) RecordedUsage {
	for kind := range u.Counted {
		u.Counted[kind] -= earlier.Counted[kind]
	}
	// Tokens that were unverified at an eviction may be deferred again in the stored state.
	u.Unverified = u.Unverified.SaturatingSub(earlier.Unverified)
	u.Cost.Amount.Subtract(earlier.Cost.Amount)
	u.Cost.PricedTokens -= earlier.Cost.PricedTokens
	return u
}

// Fields codes u as the three fields from firstNumber on.
func (u *RecordedUsage) Fields(c *pack.Coder, firstNumber int) {
	u.Counted.Field(c, firstNumber)
	u.Cost.Field(c, firstNumber+1)
	u.Unverified.Field(c, firstNumber+2)
}

// RecordedRemainder is usage of a span that is in a log record and not in the span's decision.
type RecordedRemainder struct {
	// Span is the result of [GetSpanKey].
	Span uint64
	RecordedUsage
}

// RecordedRun describes the last log record of a run.
type RecordedRun struct {
	// Span is the result of [GetSpanKey], or zero for the calls in no run.
	Span uint64
	// Count is the number of the run's records.
	Count   int64
	Verdict Verdict
	Outcome uint8
	Rules   []string
}

// PendingRecord is a log record that waits for the run and the attributes of the span Anchor.
type PendingRecord struct {
	Key    uint64
	Anchor pcommon.SpanID
	// IsDuplicate is set if Anchor is a duplicate of the record's model call.
	IsDuplicate bool
	// HopCount is the number of traces that have passed the record on.
	HopCount int64
	Packed   string
}

// CallDuplicate says that another trace has a duplicate of the model span Span.
type CallDuplicate struct {
	Span pcommon.SpanID
	// Trace and Duplicate are empty if the other span is a cache hit, or in no run.
	Trace     pcommon.TraceID
	Duplicate pcommon.SpanID
}

// EmissionUpdate is what one evaluation adds to a [EmissionState].
type EmissionUpdate struct {
	// Opens and Closes set and clear [EmissionState.IsOpen].
	Opens, Closes bool
	Recorded      []uint64
	Runs          []RecordedRun
	Remainders    []RecordedRemainder
	Pending       []PendingRecord
	Duplicates    []CallDuplicate
}

func (u *EmissionUpdate) isEmpty() bool {
	return !u.Opens && !u.Closes && len(u.Recorded)+len(u.Runs)+len(u.Remainders)+len(u.Pending)+len(u.Duplicates) == 0
}

func (u *EmissionUpdate) listFields(c *pack.Coder) {
	pack.Hashes(c, 49, &u.Recorded)
	pack.Records(c, 50, &u.Runs, func(r *RecordedRun) {
		c.Hash64(1, &r.Span)
		c.Number(2, &r.Count)
		c.Enum(3, (*uint8)(&r.Verdict), lastVerdict)
		pack.Flags(c, 4, &r.Outcome)
		pack.Records(c, 5, &r.Rules, func(id *string) { c.Text(1, id) })
	})
	pack.Records(c, 51, &u.Remainders, func(r *RecordedRemainder) {
		c.Hash64(1, &r.Span)
		r.Fields(c, 2)
	})
	pack.Records(c, 52, &u.Pending, func(p *PendingRecord) {
		c.Hash64(1, &p.Key)
		c.SpanID(2, (*[8]byte)(&p.Anchor))
		c.Bool(3, &p.IsDuplicate)
		c.Number(4, &p.HopCount)
		c.Text(5, &p.Packed)
	})
	pack.Records(c, 53, &u.Duplicates, func(d *CallDuplicate) {
		c.SpanID(1, (*[8]byte)(&d.Span))
		c.TraceID(2, (*[16]byte)(&d.Trace))
		c.SpanID(3, (*[8]byte)(&d.Duplicate))
	})
	c.Bool(54, &u.Opens)
	c.Bool(55, &u.Closes)
}

// EmissionState says what the log records of a trace's runs have reported. The zero value says that they have reported nothing.
type EmissionState struct {
	// IsOpen is set if the last release left the trace open, so that its records are deferred.
	IsOpen bool
	// Recorded has the [GetSpanKey] of each span whose decision's usage is in a record, and the key of each former pending record.
	Recorded   map[uint64]bool
	Runs       map[uint64]RecordedRun
	Remainders map[uint64]RecordedUsage
	Pending    map[uint64]PendingRecord
	Duplicates map[pcommon.SpanID]CallDuplicate
}

func (s *EmissionState) apply(u *EmissionUpdate) {
	s.IsOpen = u.Opens || (s.IsOpen && !u.Closes)
	for _, key := range u.Recorded {
		putEntry(&s.Recorded, key, true)
		delete(s.Pending, key)
	}
	for _, run := range u.Runs {
		if run.Count > s.Runs[run.Span].Count {
			putEntry(&s.Runs, run.Span, run)
		}
	}
	for _, r := range u.Remainders {
		sum := s.Remainders[r.Span]
		sum.Add(&r.RecordedUsage)
		putEntry(&s.Remainders, r.Span, sum)
	}
	for _, pending := range u.Pending {
		if !s.Recorded[pending.Key] {
			putEntry(&s.Pending, pending.Key, pending)
		}
	}
	for _, duplicate := range u.Duplicates {
		if s.Duplicates[duplicate.Span].Trace.IsEmpty() {
			putEntry(&s.Duplicates, duplicate.Span, duplicate)
		}
	}
}

// Compact returns one update with the entries of s, except those of the spans whose keys are in removed.
func (s *EmissionState) Compact(removed map[uint64]bool) EmissionUpdate {
	u := EmissionUpdate{Opens: s.IsOpen, Pending: slices.Collect(maps.Values(s.Pending))}
	for key := range s.Recorded {
		if !removed[key] {
			u.Recorded = append(u.Recorded, key)
		}
	}
	for key, run := range s.Runs {
		if !removed[key] {
			u.Runs = append(u.Runs, run)
		}
	}
	for key, usage := range s.Remainders {
		if !removed[key] {
			u.Remainders = append(u.Remainders, RecordedRemainder{key, usage})
		}
	}
	return u
}

// Bytes estimates the memory that s points to.
func (s *EmissionState) Bytes() int {
	const keyBytes, entryBytes, pendingBytes = 24, 160, 512
	return len(s.Recorded)*keyBytes + (len(s.Runs)+len(s.Remainders)+len(s.Duplicates))*entryBytes + len(s.Pending)*pendingBytes
}

// putEntry allocates *m on first use.
func putEntry[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
