package correlate

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// A library records a call once, and a call has one response id. So a late span of a call can show that a record
// which was grouped with that call by time is of another call. If both were released, only one of them has counted.

// ReleasedSpan is a model span whose usage has to be revised after its release.
type ReleasedSpan struct {
	Trace pcommon.TraceID
	ID    pcommon.SpanID
	Start int64
}

// separateOtherCalls removes the records of other calls from the groups of call, whose primary span is released. It returns
// those of them that may have been released as its duplicates, and whether call may have been released as theirs.
func (x *recordIndex) separateOtherCalls(call localCall) (remote []ReleasedSpan, isDistinct bool) {
	if !slices.ContainsFunc(call.Records(), func(n *tree.Node) bool { return !n.Released }) {
		return nil, false
	}
	removed, hasRemoteRecord := x.regroupOtherCalls(call)
	isDistinct = len(removed) > 0 && !hasRemoteRecord
	for _, sequence := range removed {
		switch r := x.entries.get(sequence); {
		case !r.isReleased() && !r.isKnownDuplicate:
		case !x.hasCountedDuplicate(sequence):
			r.state = releasedCounted
			remote = append(remote, ReleasedSpan{r.trace, r.span, r.start})
		case r.state == releasedCounted:
			// Both records of the other call have counted, so the sum is already correct.
			isDistinct = false
		}
	}
	return remote, isDistinct
}

// markDuplicate sets isKnownDuplicate for the records of call.
func (x *recordIndex) markDuplicate(call localCall) {
	for _, model := range call.Records() {
		if _, entry := x.find(call.tenant, call.trace, &model.SpanMetadata); entry != nil && entry.refersTo(call.trace, model.ID) {
			entry.isKnownDuplicate = true
		}
	}
}

// regroupOtherCalls moves the records of other calls out of the groups of call, to any that their own calls have.
// It returns their sequence numbers, and whether call still has a record in another trace.
func (x *recordIndex) regroupOtherCalls(call localCall) (removed []uint64, hasRemoteRecord bool) {
	own := map[*record]bool{}
	var sequences []uint64
	for _, model := range call.Records() {
		if sequence, entry := x.find(call.tenant, call.trace, &model.SpanMetadata); entry != nil {
			own[entry] = true
			sequences = append(sequences, sequence)
			hasRemoteRecord = hasRemoteRecord || entry.inSeveralTraces
		}
	}
	for _, sequence := range sequences {
		group, isComplete := x.overlaps.appendGroup(make([]*record, 0, maxGroupSize), sequence)
		for _, other := range group {
			switch {
			case own[other] || other.trace == call.trace:
			case isComplete && slices.ContainsFunc(call.Records(), other.conflictsWith):
				removed = append(removed, x.overlaps.removeFromGroup(sequence, other))
			default:
				hasRemoteRecord = true
			}
		}
	}
	for entry := range own {
		entry.isGroupClosed = entry.isGroupClosed || len(removed) > 0
	}
	for _, sequence := range removed {
		r := x.entries.get(sequence)
		x.overlaps.assignGroup(sequence, countsKey(call.tenant, r.resource, new(r.getUsage())))
	}
	return removed, hasRemoteRecord
}

// conflictsWith reports whether r and the record of model, which is another, are of different calls. A proxy may assign its own response id.
func (r *record) conflictsWith(model *tree.Node) bool {
	return hasRecord(&model.SpanMetadata) && r.resource == model.Resource &&
		(r.library == libraryOf(&model.SpanMetadata) || r.response.Conflicts(model.Response))
}

// hasCountedDuplicate reports whether another member of a record's group has counted, and is not a call of a second run.
func (x *recordIndex) hasCountedDuplicate(sequence uint64) bool {
	group, _ := x.overlaps.appendGroup(make([]*record, 0, maxGroupSize), sequence)
	return slices.ContainsFunc(group[1:], func(other *record) bool {
		return other.state == releasedCounted && (!other.inRun || !group[0].inRun)
	})
}
