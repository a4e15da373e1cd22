package record

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// The records in this file are cumulative. Merging them in any order, and however often, gives the same state.

// JoinStatus says whether a tool is part of a run in another trace. It never decreases.
type JoinStatus uint8

// The statuses. Their numbers are stored.
const (
	NotJoined JoinStatus = iota
	// JoinPending is for a tool whose run depends on spans that may still arrive.
	JoinPending
	// JoinCanceled is for a tool that was pending, and now counts in its own trace.
	JoinCanceled
	// Joined is for a tool that is part of its issuer's run.
	Joined
	// Misparented is for a tool that is part of its issuer's run in its own trace. It does not follow Joined.
	Misparented

	lastJoinStatus = iota - 1
)

// ToolWork is what a joined tool and its descendants add to the issuer's run.
type ToolWork struct {
	// Spend omits that of sub-agents.
	Spend Spend
	// Violations has the sorted keys of the violated rules.
	Violations []genai.ID
}

// Merge adds what other has beyond w, and reports whether that is anything. It does not modify the slice that w had.
func (w *ToolWork) Merge(other ToolWork) (isChanged bool) {
	if other.Spend.Exceeds(w.Spend) {
		w.Spend = other.Spend
		isChanged = true
	}
	for _, key := range other.Violations {
		if index, found := slices.BinarySearch(w.Violations, key); !found {
			w.Violations = slices.Insert(slices.Clip(w.Violations), index, key)
			isChanged = true
		}
	}
	return isChanged
}

// ToolJoin is the state of a join in the tool's trace.
type ToolJoin struct {
	// Tool is the result of [GetSpanKey].
	Tool   uint64
	Status JoinStatus
	// IssuerTrace and Issuer are set with the status Joined, and Issuer also with Misparented.
	IssuerTrace pcommon.TraceID
	Issuer      pcommon.SpanID
	// IsLeaked is the result of toolcall.Table.IsLeaked.
	IsLeaked bool
	// IsAttributed is set if a run in the tool's own trace had been charged before the join. The tool's spend then stays there.
	IsAttributed bool
	// Work is what has been passed to the issuer's trace.
	Work ToolWork
}

// ToJoinedWork returns the record of j for the issuer's trace. trace is the tool's.
func (j *ToolJoin) ToJoinedWork(trace pcommon.TraceID) JoinedWork {
	return JoinedWork{Tool: j.Tool ^ xxhash.Sum64(trace[:]), Issuer: j.Issuer, Work: j.Work}
}

func (j *ToolJoin) merge(other ToolJoin) {
	if other.Status > j.Status {
		*j, other = other, *j
	}
	j.Work.Merge(other.Work)
}

// JoinKey identifies a [JoinedWork]. Tool is zero for violations that were read from the correlation index.
type JoinKey struct {
	Tool   uint64
	Issuer pcommon.SpanID
}

// Compare orders keys.
func (k JoinKey) Compare(other JoinKey) int {
	return cmp.Or(cmp.Compare(KeyOf(k.Issuer), KeyOf(other.Issuer)), cmp.Compare(k.Tool, other.Tool))
}

// JoinedWork is the state of a join in the issuer's trace.
type JoinedWork struct {
	JoinKey
	Work ToolWork
	// Attributed is the part of Work.Spend that an agent has been charged for.
	Attributed Spend
}

func (w *JoinedWork) merge(other JoinedWork) {
	w.JoinKey = other.JoinKey
	w.Work.Merge(other.Work)
	if other.Attributed.Exceeds(w.Attributed) {
		w.Attributed = other.Attributed
	}
}

// HasJoins reports whether any span is joined to another trace, or has waited for that.
func (s *TraceState) HasJoins() bool { return len(s.ToolJoins)+len(s.JoinedWork) > 0 }

// HasPendingJoin reports whether any tool has the status [JoinPending].
func (s *TraceState) HasPendingJoin() bool {
	for _, join := range s.ToolJoins {
		if join.Status == JoinPending {
			return true
		}
	}
	return false
}

func (s *TraceState) applyJoins(u *StateUpdate) {
	if len(u.ToolJoins)+len(u.JoinedWork) > 0 && s.ToolJoins == nil {
		s.ToolJoins = map[uint64]ToolJoin{}
		s.JoinedWork = map[JoinKey]JoinedWork{}
	}
	for _, added := range u.ToolJoins {
		join := s.ToolJoins[added.Tool]
		join.merge(added)
		s.ToolJoins[added.Tool] = join
	}
	for _, added := range u.JoinedWork {
		work := s.JoinedWork[added.JoinKey]
		work.merge(added)
		s.JoinedWork[added.JoinKey] = work
	}
}

func (j *ToolJoin) listFields(c *pack.Coder) {
	c.Hash64(1, &j.Tool)
	c.Enum(2, (*uint8)(&j.Status), lastJoinStatus)
	c.TraceID(3, (*[16]byte)(&j.IssuerTrace))
	c.SpanID(4, (*[8]byte)(&j.Issuer))
	c.Bool(5, &j.IsLeaked)
	c.Bool(6, &j.IsAttributed)
	pack.Hashes(c, 7, &j.Work.Violations)
	j.Work.Spend.listFields(c, 8)
}

func (w *JoinedWork) listFields(c *pack.Coder) {
	c.Hash64(1, &w.Tool)
	c.SpanID(2, (*[8]byte)(&w.Issuer))
	pack.Hashes(c, 3, &w.Work.Violations)
	w.Work.Spend.listFields(c, 4)
	w.Attributed.listFields(c, 7)
}
