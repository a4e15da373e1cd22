// Package record defines what is kept of a trace between releases: each released span's
// [Decision], the [TraceState], and the [Summary] that replaces the spans on compaction.
//
// They are packed into a state log, an append-only byte string of records. Logs of one
// trace can be concatenated. The journal stores these bytes, so their layout is part of the stored format.
package record

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// Verdict is the overall result for a trace at the time of a release.
type Verdict uint8

// The verdicts. Their numbers are stored.
const (
	NoVerdict Verdict = iota
	Clean
	Incomplete
	Faulty
	// Pending is for spans whose parent may still be open. A run never has it.
	Pending

	lastVerdict = iota - 1
)

func (v Verdict) String() string {
	return [...]string{"", "clean", "incomplete", "faulty", "pending"}[v]
}

// ReleaseReason says why a trace was released.
type ReleaseReason uint8

// The release reasons. Their numbers are stored.
const (
	// ReasonDecisionWait is the end of the full wait, and ReasonComplete that of the short wait.
	ReasonDecisionWait ReleaseReason = iota
	ReasonComplete
	// The remaining reasons are early.
	ReasonMaxTraceAge
	ReasonMemory
	ReasonShutdown
	ReasonTraceSize
	// ReasonRunaway is a loop or an exceeded budget in a trace that is not idle.
	ReasonRunaway

	// LastReason is the highest defined value.
	LastReason ReleaseReason = iota - 1
)

func (r ReleaseReason) String() string {
	return [...]string{"decision_wait", "complete", "max_trace_age", "memory", "shutdown", "trace_size", "runaway"}[r]
}

// IsEarly reports whether the trace was released before its wait ended.
func (r ReleaseReason) IsEarly() bool { return r >= ReasonMaxTraceAge }

// Repairs is a set of repairs.
type Repairs uint8

// The repairs. Their numbers are stored.
const (
	RepairLink Repairs = 1 << iota
	RepairReparent
	RepairUsage
	// KeepUsageKeys is no repair of its own. It is set with RepairUsage if the span's counts are right, in whichever keys they are.
	KeepUsageKeys
)

// Select returns the repairs of r that are in enabled.
func (r Repairs) Select(enabled Repairs) Repairs {
	if enabled&RepairUsage != 0 {
		enabled |= KeepUsageKeys
	}
	return r & enabled
}

// RepairNames has the repairs' names in the order of their bits.
var RepairNames = []string{"link", "reparent", "usage"}

// Spend is counted tokens with their cost.
type Spend struct {
	Input, Output int64
	Cost          price.Cost
}

// SpendOf returns the tokens and the cost in totals.
func SpendOf(totals tree.Totals) Spend { return Spend{totals.Input, totals.Output, totals.Cost} }

// Add adds other to s.
func (s *Spend) Add(other Spend) {
	s.Input += other.Input
	s.Output += other.Output
	s.Cost.Add(other.Cost)
}

// Minus returns s without other, which must be a part of it.
func (s Spend) Minus(other Spend) Spend {
	s.Input -= other.Input
	s.Output -= other.Output
	s.Cost.Amount.Subtract(other.Cost.Amount)
	s.Cost.PricedTokens -= other.Cost.PricedTokens
	return s
}

// Exceeds reports whether s has more tokens than other, or as many at a higher cost.
func (s Spend) Exceeds(other Spend) bool {
	return cmp.Or(cmp.Compare(s.Input+s.Output, other.Input+other.Output), s.Cost.Amount.Compare(other.Cost.Amount)) > 0
}

// listFields codes s as the three fields from firstNumber on.
func (s *Spend) listFields(c *pack.Coder, firstNumber int) {
	c.Number(firstNumber, &s.Input)
	c.Number(firstNumber+1, &s.Output)
	s.Cost.Field(c, firstNumber+2)
}

// Unpriced returns the number of tokens that Cost excludes. Without prices, that is all of them.
func (s Spend) Unpriced() int64 { return s.Input + s.Output - s.Cost.PricedTokens }

// Decision holds one span's annotations, repairs and destination.
type Decision struct {
	Action  rule.Action
	Verdict Verdict
	// Release is set only with a verdict, and only for an early release.
	Release ReleaseReason
	// Repairs are those that are enabled and would change the span.
	Repairs Repairs
	// IsRun is set on an agent, and on a step that is a run.
	IsRun bool
	// HasOwn is set if Own is valid. A run stored in format version 1 has no Own.
	HasOwn bool
	// Priced is set on a run or a counted span that was released while prices were configured.
	Priced bool
	// AgentWaited is set on a tool whose issuer's agent, in another trace, was open when the
	// tool started. It is not an annotation: it is kept because index entries expire.
	AgentWaited bool

	Usage usage.Entry
	// Unverified is kept for the record of the span's run. It is not an annotation.
	Unverified genai.Usage
	// Carried is what spans of earlier releases count in this span's release. It is only an annotation.
	Carried []CarriedUsage

	Issuer pcommon.SpanID
	// IssuerTrace is set if the issuer is in another trace.
	IssuerTrace pcommon.TraceID
	// Attempt is set from a call's second attempt on.
	Attempt int64
	// AnsweredElsewhere counts a model call's tool calls that ran in other traces. Like AgentWaited, it is not an annotation.
	AnsweredElsewhere int64

	Run               tree.Totals
	EffectiveDuration int64
	// Own is Run without sub-agents.
	Own Spend

	// Findings may be about another span, which was released before this one proved the fault.
	Findings []rule.Finding
}

// Reset zeroes d, and keeps the capacity of d.Findings.
func (d *Decision) Reset() {
	findings := d.Findings[:0]
	*d = Decision{}
	d.Findings = findings
}

// HasViolation reports whether any finding is a violation.
func (d *Decision) HasViolation() bool {
	return slices.ContainsFunc(d.Findings, func(f rule.Finding) bool { return f.Level == rule.Violation })
}

// Fields lists the stored fields. A new field takes the next number, and no number is
// reused. rules is needed only for reading. Usage.Model is omitted: the span metadata has it.
func (d *Decision) Fields(c *pack.Coder, rules *rule.Set) {
	c.Enum(1, (*uint8)(&d.Usage.Role), uint8(usage.LastRole))
	d.Usage.Counted.Field(c, 2)
	pack.Flags(c, 3, &d.Repairs)
	c.SpanID(4, (*[8]byte)(&d.Issuer))
	c.Number(5, &d.Usage.Share)
	pack.Records(c, 6, &d.Findings, func(f *rule.Finding) { f.Fields(c, rules) })
	if c.Reading() && !c.More() {
		// Most decisions have none of the remaining fields.
		return
	}
	c.Enum(7, (*uint8)(&d.Verdict), lastVerdict)
	c.Bool(8, &d.IsRun)
	c.Number(9, &d.Run.ModelCalls)
	c.Number(10, &d.Run.ToolCalls)
	c.Number(11, &d.Run.Input)
	c.Number(12, &d.Run.Output)
	c.Number(13, &d.EffectiveDuration)
	c.Enum(14, (*uint8)(&d.Action), uint8(rule.Drop))
	c.Enum(15, (*uint8)(&d.Release), uint8(LastReason))
	c.TraceID(16, (*[16]byte)(&d.IssuerTrace))
	c.Number(17, &d.Attempt)
	// 18 to 20, 22, 23, 31 and 32 are reserved. A reader can skip only fields after its last known one.
	c.Number(21, &d.AnsweredElsewhere)
	c.Bool(24, &d.Priced)
	listCost(c, 25, &d.Usage.Cost)
	c.Number(26, &d.Own.Input)
	c.Number(27, &d.Own.Output)
	listCost(c, 28, &d.Own.Cost)
	listCost(c, 29, &d.Run.Cost)
	c.Bool(30, &d.HasOwn)
	c.Bool(33, &d.AgentWaited)
	c.Text(34, &d.Usage.PriceSource)
	d.Usage.CacheSavings.Field(c, 35)
	c.Bool(36, &d.Usage.IsCountFinal)
	d.Usage.Deferred.Field(c, 37)
	pack.Records(c, 38, &d.Carried, func(carried *CarriedUsage) { carried.listFields(c) })
	d.Unverified.Field(c, 39)
}

// listCost is small enough to be inlined, which saves a call for an empty cost.
func listCost(c *pack.Coder, number int, cost *price.Cost) {
	if c.Has(number, !cost.IsZero()) {
		cost.Field(c, number)
	}
}

// Pack appends d to b. A zero decision takes one byte.
func (d *Decision) Pack(b []byte) []byte {
	var c pack.Coder
	c.Pack(b)
	d.Fields(&c, nil)
	return c.Packed()
}

// Unpack replaces d with the next decision in r. rules is the set that its findings were packed with.
func (d *Decision) Unpack(r *pack.Reader, rules *rule.Set) {
	d.Reset()
	var c pack.Coder
	c.Unpack(r)
	if c.More() {
		d.Fields(&c, rules)
	}
}
