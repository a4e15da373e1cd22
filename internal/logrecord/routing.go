package logrecord

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// maxPendingRecords bounds those that compaction keeps in a trace state. Half of them are reserved for usage without a run.
const maxPendingRecords = 256

// Transfer is a state update for another trace of the tenant. Applying it again has no effect.
type Transfer struct {
	Trace pcommon.TraceID
	// Update is a record of a state log.
	Update []byte
}

func newTransfer(trace pcommon.TraceID, update record.EmissionUpdate) Transfer {
	return Transfer{trace, record.AppendUpdate(nil, &record.StateUpdate{Emission: update})}
}

// A route leads to the span from which a record takes the run and the attributes that it lacks. The zero value leads nowhere.
type route struct {
	trace  pcommon.TraceID
	anchor pcommon.SpanID
	// isDuplicate and hopCount are as in [record.PendingRecord].
	isDuplicate bool
	hopCount    int64
}

// AppendDuplicates appends a transfer for each held model call that another trace counts outside every run.
func AppendDuplicates(transfers []Transfer, t *assembly.Trace) []Transfer {
	for i := range t.ModelCalls.All {
		call := &t.ModelCalls.All[i]
		counted, n := call.CrossTraceDuplicate, call.Primary
		if counted == nil || counted.InRun || n.Released {
			continue
		}
		duplicate := record.CallDuplicate{Span: counted.Span}
		if !counted.CacheHit && (n.Run() != nil || !n.IsRooted() || t.Usage.Of(n).Owner != nil) {
			duplicate.Trace, duplicate.Duplicate = t.ID, n.ID
		}
		transfers = append(transfers, newTransfer(counted.Trace, record.EmissionUpdate{Duplicates: []record.CallDuplicate{duplicate}}))
	}
	return transfers
}

// findRoute returns the route of the usage of n, which run has spent, and whether that usage is due in this stage.
func (b *Builder) findRoute(n, run *tree.Node) (found route, isDue bool) {
	if join := b.Joins.FindTool(&b.Runs.ServiceRuns, n); join != nil {
		return route{trace: join.IssuerTrace, anchor: join.Issuer, hopCount: 1}, join.Status == record.Joined
	}
	// In an open trace, a missing parent can still put the call in a run.
	if call := b.Trace.ModelCalls.Of(n); call != nil && run == nil && b.Trace.Usage.Of(n).Counted.HasTokens() && (b.Stage != Open || n.IsRooted()) {
		isExplained := false
		for _, span := range call.Records() {
			duplicate, exists := b.Trace.State.Emission.Duplicates[span.ID]
			if !duplicate.Trace.IsEmpty() {
				return route{trace: duplicate.Trace, anchor: duplicate.Duplicate, isDuplicate: true, hopCount: 1}, true
			}
			isExplained = isExplained || exists
		}
		if call.HasRemoteRecord && !isExplained && b.Stage == Closed {
			b.output.IsWaiting = true
			return route{}, false
		}
	}
	if top := cmp.Or(run, n); b.Stage == Compacting && !top.IsRooted() {
		return route{trace: b.Trace.ID, anchor: top.FragmentRoot.ParentID}, true
	}
	return route{}, b.Stage != Open
}

// shouldRoute reports whether the anchor of route can add anything to r, and the limits allow r to wait for it.
func (b *Builder) shouldRoute(r *Record, route route) bool {
	lacksValues := r.Span.IsEmpty() || r.Run.Agent == "" || len(r.Run.Attributes) < len(b.attributes.keys)
	switch {
	case route.trace.IsEmpty() || route.hopCount > runstats.MaxJoinDepth:
		return false
	case route.trace != b.Trace.ID:
		return lacksValues
	case r.Span.IsEmpty():
		return b.pendingCount < maxPendingRecords
	}
	return (lacksValues || r.Run.IsTopLevel) && b.pendingCount < maxPendingRecords/2
}

// forwardRecord makes r a pending record of the trace that route leads to.
func (b *Builder) forwardRecord(r *Record, route route) {
	pending := record.PendingRecord{
		Key:    hashNumbers(binary.BigEndian.Uint64(r.UID[:]), uint64(record.KeyOf(route.anchor)), uint64(route.hopCount)),
		Anchor: route.anchor, IsDuplicate: route.isDuplicate, HopCount: route.hopCount, Packed: string(r.Pack(nil)),
	}
	if route.trace == b.Trace.ID {
		b.output.Update.Pending = append(b.output.Update.Pending, pending)
		b.pendingCount++
		return
	}
	b.output.Transfers = append(b.output.Transfers, newTransfer(route.trace, record.EmissionUpdate{Pending: []record.PendingRecord{pending}}))
}

// resolvePending dispatches the pending records whose anchors have arrived, or no longer can.
func (b *Builder) resolvePending() {
	t := b.Trace
	if len(t.State.Emission.Pending) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(t.State.Emission.Pending)) {
		pending := t.State.Emission.Pending[key]
		var anchor *tree.Node
		if t.HasGenAI {
			anchor = t.Find(pending.Anchor)
		}
		if !b.tryResolve(&pending, anchor) {
			b.output.IsWaiting = true
			continue
		}
		b.output.Update.Recorded = append(b.output.Update.Recorded, key)
		b.pendingCount--
	}
}

// tryResolve dispatches pending if it is due. anchor may be nil.
func (b *Builder) tryResolve(pending *record.PendingRecord, anchor *tree.Node) bool {
	var run *tree.Node
	var next route
	isDue := b.Stage == Ended
	if anchor != nil {
		run = b.attribution.RunOf(anchor)
		next, isDue = b.findRoute(anchor, run)
	}
	if !isDue {
		return false
	}
	r := new(Record)
	r.Unpack(new(pack.Read(pending.Packed)), b.Trace.Settings.Rules)
	next.hopCount += pending.HopCount
	// A call belongs to its duplicate's trace only if that duplicate is in a run.
	if anchor == nil || (pending.IsDuplicate && run == nil && next.trace != b.Trace.ID) {
		if r.Trace == b.Trace.ID {
			b.dispatch(r, nil, route{})
		} else {
			b.output.Records = append(b.output.Records, *r)
		}
		return true
	}
	r.Run.Attributes = b.attributes.appendMissing(r.Run.Attributes, anchor, run)
	r.Run.Conversation = cmp.Or(r.Run.Conversation, b.attributes.conversation.Of(anchor, run).Text)
	if !r.Span.IsEmpty() && run != nil {
		b.nestInRun(r, run)
		run = nil
	}
	b.dispatch(r, run, next)
	return true
}

// nestInRun completes r, the record of a run that has turned out to be a part of run.
func (b *Builder) nestInRun(r *Record, run *tree.Node) {
	if r.Trace != b.Trace.ID {
		r.Run.Agent = cmp.Or(r.Run.Agent, run.Name)
	} else if r.Run.IsTopLevel {
		r.Run.IsTopLevel = false
		r.Run.Parent = run.ID
	}
	r.Run.Outcome = max(r.Run.Outcome, runstats.Outcome(b.statuses.of(run).Outcome))
}
