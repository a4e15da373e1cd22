package correlate

import (
	"bytes"
	"cmp"
	"math/bits"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// spanRef has a span's ids and times.
type spanRef struct {
	trace      pcommon.TraceID
	span       pcommon.SpanID
	start, end int64
}

func refOf(trace pcommon.TraceID, s *genai.SpanMetadata) spanRef {
	return spanRef{trace, s.ID, s.Start, s.End}
}

func (r *spanRef) refersTo(trace pcommon.TraceID, span pcommon.SpanID) bool {
	return r.span == span && r.trace == trace
}

func (r *spanRef) overlaps(start, end int64) bool { return r.start < end && start < r.end }

func (r *spanRef) encloses(o *spanRef) bool { return r.start <= o.start && o.end <= r.end }

func compareRefs(a, b spanRef) int {
	return cmp.Or(cmp.Compare(a.start, b.start), bytes.Compare(a.span[:], b.span[:]))
}

// mixHash combines value with the hash key.
func mixHash(key, value uint64) uint64 {
	high, low := bits.Mul64(key^0x9e3779b97f4a7c15, value^0xd6e8feb86659fd93)
	return high ^ low
}

// callKey returns the key of a call id. An id that is not unique has a key only within a conversation.
func callKey(tenant Tenant, call, conversation genai.ID) (key uint64, ok bool) {
	key = mixHash(uint64(tenant), uint64(call))
	if call.IsUnique() {
		return key, true
	}
	return mixHash(key, uint64(conversation)), call != 0 && conversation != 0
}

// conversationOf returns the conversation id of n or else of its agent, where frameworks often set it alone.
func conversationOf(n *tree.Node) genai.ID {
	if n.Conversation == 0 && n.Agent != nil {
		return n.Agent.Conversation
	}
	return n.Conversation
}

// shortID is the low half of a [genai.ID], which is enough to tell whether two differ. Zero means none.
type shortID uint32

func (id shortID) conflicts(other shortID) bool { return id != 0 && other != 0 && id != other }
