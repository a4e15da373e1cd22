package record

import (
	"encoding/binary"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
)

// Summary is a compacted trace: only what is needed to count the tokens of later spans exactly once. The only
// spans before it in its log are the outermost agents, without their findings. It is not restored from storage.
type Summary struct {
	// Aggregates cover all GenAI spans except those agents.
	Aggregates []Aggregate
	// FaultyServices is not empty if the trace had a violation. It lists the services whose later runs are faulty.
	FaultyServices []string
}

// AggregateKey identifies the spans that contribute in the same way to any ancestor that arrives later.
type AggregateKey struct {
	// Parent is an outermost agent, or the missing parent of the spans' fragments.
	Parent pcommon.SpanID
	// Role is Model for the parent's own model calls, Tool for tools, and Agent for
	// all other spans beneath tools or sub-agents.
	Role genai.Role
	// Flags separates embeddings from other model calls.
	Flags genai.Flags
	// Override selects the spans' budget.
	Override uint32
	// ChargedAgent is the outermost agent whose budget the spans count toward, if that is not Parent.
	ChargedAgent pcommon.SpanID
	// IsLeaked is set for leaked tools and their descendants, which are part of another trace's run.
	IsLeaked bool
}

// ID returns an id for the aggregate that stays the same when the trace is compacted again.
func (k *AggregateKey) ID() pcommon.SpanID {
	b := binary.BigEndian.AppendUint32(append(k.Parent[:], byte(k.Role)), uint32(k.Flags))
	if k.IsLeaked || !k.ChargedAgent.IsEmpty() {
		b = strconv.AppendBool(append(b, k.ChargedAgent[:]...), k.IsLeaked)
	}
	return SpanIDOf(genai.ID(xxhash.Sum64(b) ^ uint64(k.Override)))
}

// Aggregate is the sum of the spans with one key.
type Aggregate struct {
	AggregateKey
	// Start and End enclose all of the spans.
	Start, End int64
	// Resource, Service and Dimensions are the first span's.
	Resource   uint32
	Service    string
	Dimensions genai.Dimensions
	// Model and ResponseModel are set if all spans are calls to that model. They price an agent that alone reports the calls' usage.
	Model, ResponseModel string
	// Billing is that of all spans. If theirs differ, it is empty, and so are the model names.
	Billing genai.PackedBilling

	ModelCalls, ToolCalls int64
	// Reported is the usage that an ancestor's total includes. Counted omits what another trace counted.
	Reported, Counted genai.Usage
	// Cost is the cost of Counted.
	Cost price.Cost
	// Unattributed is what the spans spent for a run whose span has not arrived.
	Unattributed Spend
}

func (a *Aggregate) listFields(c *pack.Coder) {
	c.SpanID(1, (*[8]byte)(&a.Parent))
	pack.Flags(c, 2, &a.Role)
	pack.Flags(c, 3, &a.Flags)
	c.Hash32(4, &a.Override)
	c.Time(5, &a.Start)
	c.Offset(6, &a.End, a.Start)
	c.Hash32(7, &a.Resource)
	c.Text(8, &a.Service)
	c.Text(9, (*string)(&a.Dimensions))
	c.Text(10, &a.Model)
	c.Text(11, &a.ResponseModel)
	c.Number(12, &a.ModelCalls)
	c.Number(13, &a.ToolCalls)
	a.Reported.Field(c, 14)
	a.Counted.Field(c, 15)
	a.Cost.Field(c, 16)
	a.Unattributed.listFields(c, 17)
	c.Text(20, (*string)(&a.Billing))
	c.SpanID(21, (*[8]byte)(&a.ChargedAgent))
	c.Bool(22, &a.IsLeaked)
}

func (s *Summary) listFields(c *pack.Coder) {
	pack.Records(c, 1, &s.Aggregates, func(a *Aggregate) { a.listFields(c) })
	pack.Records(c, 2, &s.FaultyServices, func(service *string) { c.Text(1, service) })
}

// Unpack replaces s with the next summary in r.
func (s *Summary) Unpack(r *pack.Reader) {
	*s = Summary{}
	var c pack.Coder
	c.Unpack(r)
	s.listFields(&c)
}
