// Package logrecord builds the log records of runs and findings from an evaluated trace.
//
// What a span has counted never decreases, and the [record.EmissionState] in the trace state says how much of it is
// in a record. So the records of a trace add up to its counted tokens, and none is negative. A span's
// usage is assigned to its run and to its attribute values once the trace is closed, as the command's cost table assigns it.
//
// Usage whose run the trace does not show is packed as a [record.PendingRecord], with its final UID. The trace that
// has its anchor span completes and emits it. That is the issuer of a joined tool, a run's duplicate of a call that
// a gateway's trace counts, or the missing parent of spans that are being compacted.
package logrecord

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Record is a finding if Finding.Rule is set, and otherwise a run.
type Record struct {
	UID   [16]byte
	Trace pcommon.TraceID
	// Span is the run's root span or the finding's subject. It is empty for calls in no run.
	Span pcommon.SpanID
	// The next fields are those of its [genai.SpanMetadata].
	Resource   uint32
	Service    string
	Dimensions genai.Dimensions
	Start, End int64

	Finding rule.Finding
	Run     Run
}

// Run has the fields of a run's record.
type Run struct {
	Agent, Conversation string
	// Parent is the enclosing run, if that is in the same trace.
	Parent     pcommon.SpanID
	IsTopLevel bool
	// Sequence numbers the records of one run from 0.
	Sequence   int64
	Attributes []genai.Attribute

	Verdict record.Verdict
	Outcome runstats.Outcome
	// Rules has the sorted ids of the rules with a warning or a violation in the run.
	Rules []string

	// Usage and the call counts omit those of sub-agents, and of the run's earlier records.
	Usage                 record.RecordedUsage
	ModelCalls, ToolCalls int64
	// IsPriced is set if prices are configured.
	IsPriced bool
}

func newRecord(t *assembly.Trace, n *tree.Node) (r Record) {
	r.setSpan(t, n)
	return r
}

func (r *Record) setSpan(t *assembly.Trace, n *tree.Node) {
	r.Trace, r.Span = t.ID, n.ID
	r.Resource, r.Service, r.Dimensions = n.Resource, n.Service, n.Dimensions
	r.Start, r.End = n.Start, n.End
}

// IsFinding reports whether r is the record of a finding.
func (r *Record) IsFinding() bool { return r.Finding.Rule != nil }

// Pack appends r to b.
func (r *Record) Pack(b []byte) []byte {
	var c pack.Coder
	c.Pack(b)
	r.listFields(&c, nil)
	return c.Packed()
}

// Unpack replaces r with the next record in reader. It returns false for a finding that rules can't explain.
func (r *Record) Unpack(reader *pack.Reader, rules *rule.Set) (isKnown bool) {
	*r = Record{}
	var c pack.Coder
	c.Unpack(reader)
	return r.listFields(&c, rules)
}

// listFields lists the stored fields. rules is needed only for reading.
func (r *Record) listFields(c *pack.Coder, rules *rule.Set) (isKnown bool) {
	c.TraceID(1, &r.UID)
	c.TraceID(2, (*[16]byte)(&r.Trace))
	c.SpanID(3, (*[8]byte)(&r.Span))
	c.Hash32(4, &r.Resource)
	c.Text(5, &r.Service)
	c.Time(6, &r.Start)
	c.Offset(7, &r.End, r.Start)
	var findings []rule.Finding
	if r.IsFinding() {
		findings = append(findings, r.Finding)
	}
	pack.Records(c, 8, &findings, func(f *rule.Finding) { f.AllFields(c, rules) })
	r.Run.listFields(c)
	c.Text(23, (*string)(&r.Dimensions))
	c.Text(24, &r.Run.Conversation)
	if c.Reading() && len(findings) > 0 {
		r.Finding = findings[0]
		return r.Finding.IsKnown()
	}
	return true
}

func (r *Run) listFields(c *pack.Coder) {
	c.Text(9, &r.Agent)
	c.SpanID(10, (*[8]byte)(&r.Parent))
	c.Bool(11, &r.IsTopLevel)
	c.Number(12, &r.Sequence)
	genai.AttributesField(c, 13, &r.Attributes)
	c.Enum(14, (*uint8)(&r.Verdict), uint8(record.Faulty))
	c.Enum(15, (*uint8)(&r.Outcome), uint8(runstats.LastOutcome))
	pack.Records(c, 16, &r.Rules, func(id *string) { c.Text(1, id) })
	c.Number(17, &r.ModelCalls)
	c.Number(18, &r.ToolCalls)
	c.Bool(19, &r.IsPriced)
	r.Usage.Fields(c, 20)
}

// appendUsage appends the usage of r to the identity of its record, so that records with one UID never differ in usage.
func (r *Run) appendUsage(identity []byte) []byte {
	var c pack.Coder
	c.Pack(identity)
	r.Usage.Fields(&c, 1)
	return c.Packed()
}

// newUID hashes identity, which must be the same whenever a record of t is built again.
func newUID(t *assembly.Trace, identity []byte) [16]byte {
	text := binary.BigEndian.AppendUint64(append(make([]byte, 0, 256), t.ID[:]...), uint64(t.Tenant))
	sum := sha256.Sum256(append(text, identity...))
	return [16]byte(sum[:])
}

// hashNumbers returns a hash that is the same in every process.
func hashNumbers(numbers ...uint64) uint64 {
	text := make([]byte, 0, 64)
	for _, number := range numbers {
		text = binary.BigEndian.AppendUint64(text, number)
	}
	return xxhash.Sum64(text)
}
