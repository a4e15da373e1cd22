package correlate

import (
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

const (
	// maxCandidates bounds how many open calls with equal counts are compared with a new one.
	maxCandidates = 2048
	// maxGroupSize bounds how many records one call can have.
	maxGroupSize = 8
	// maxDisplacements bounds the chain of records that one arrival can displace.
	maxDisplacements = 8
)

// overlapIndex groups the records that two libraries of one process made for a call, where no
// response id relates them. It refers to records by sequence number.
type overlapIndex struct {
	records  *fifoMultimap[record]
	byCounts fifoMultimap[countsEntry]
}

// countsEntry refers to a record. The entries of one key have the same resource and token counts.
type countsEntry struct {
	// latestEnd covers this entry and those before it, so that a search can stop early.
	latestEnd int64
	// record is the low half of the sequence number.
	record uint32
	// library is that of this entry and of all before it, or else severalLibraries.
	library uint32
}

// A library whose hash equals severalLibraries only causes needless searches.
const severalLibraries = 1<<32 - 1

func countsKey(tenant Tenant, resource uint32, counts *genai.Usage) uint64 {
	return mixHash(mixHash(mixHash(uint64(tenant), uint64(resource)), uint64(counts[genai.Input])), uint64(counts[genai.Output]))
}

// add indexes the record of s, and adds it to its call's group. A corrected record is also indexed by its reported
// counts, since the other library's spans may not show their convention. ungrouped are records to group again.
func (x *overlapIndex) add(sequence uint64, tenant Tenant, s *genai.SpanMetadata, now time.Duration, ungrouped ...uint64) {
	if !s.HasValidTimes() {
		return
	}
	for _, counts := range [...]genai.Usage{s.Usage, s.ReportedUsage()} {
		key := countsKey(tenant, s.Resource, &counts)
		entry := countsEntry{record: uint32(sequence), latestEnd: s.End, library: libraryOf(s)}
		for _, newest := range x.byCounts.find(key) {
			entry.latestEnd = max(s.End, newest.latestEnd)
			if newest.library != entry.library {
				entry.library = severalLibraries
			}
			break
		}
		x.byCounts.add(key, entry, now)
		if entry.library == severalLibraries {
			x.assignGroup(sequence, key)
			for _, other := range ungrouped {
				if x.records.get(other).hasCounts(&counts) {
					x.assignGroup(other, key)
				}
			}
		}
		if !s.IsCorrected() {
			break
		}
	}
}

// update is like add, for a record whose times or counts have changed. The next record of its group is grouped again too.
func (x *overlapIndex) update(sequence uint64, tenant Tenant, s *genai.SpanMetadata, now time.Duration) {
	group, isComplete := x.appendGroup(make([]*record, 0, maxGroupSize), sequence)
	if len(group) == 1 || !isComplete {
		x.add(sequence, tenant, s, now)
		return
	}
	partner := sequence + uint64(group[0].next)
	x.removeFromGroup(sequence, group[0])
	x.add(sequence, tenant, s, now, partner)
}

// assignGroup finds the group of a record that has none. The order of arrival must
// not decide, so a closer record displaces another, which is then assigned again.
func (x *overlapIndex) assignGroup(sequence, key uint64) {
	isUngrouped := x.records.get(sequence).next == 0
	for remaining := maxDisplacements; isUngrouped; remaining-- {
		sequence, isUngrouped = x.joinClosestGroup(sequence, key, remaining > 0)
	}
}

// joinClosestGroup adds a record to the group of the closest record that can be the same
// call, among those with the given key in byCounts. It returns the record that it displaced, if any.
func (x *overlapIndex) joinClosestGroup(sequence, key uint64, mayDisplace bool) (displacedSequence uint64, ok bool) {
	added := x.records.get(sequence)
	var partner, displaced *record
	var partnerSequence uint64
	for _, entry := range x.byCounts.findWithin(key, maxCandidates) {
		otherSequence := x.records.expandSequence(entry.record)
		other := x.records.get(otherSequence)
		if other == nil || entry.latestEnd <= added.start {
			break
		}
		if other != added && other.overlaps(added.start, added.end) && (partner == nil || added.distanceTo(other) < added.distanceTo(partner)) {
			if conflicting, fits := x.checkGroup(otherSequence, added); fits && (conflicting == nil || mayDisplace) {
				partner, partnerSequence = other, otherSequence
				displaced = conflicting
			}
		}
	}
	if partner == nil {
		return 0, false
	}
	if displaced != nil {
		displacedSequence = x.removeFromGroup(partnerSequence, displaced)
	}
	added.next = int32(int64(partnerSequence) + int64(partner.next) - int64(sequence))
	partner.next = int32(int64(sequence) - int64(partnerSequence))
	return displacedSequence, displaced != nil
}

// checkGroup reports whether added fits in the group of a record, and which member it would
// displace. A library records a call once, so parallel calls with equal counts stay separate.
func (x *overlapIndex) checkGroup(sequence uint64, added *record) (displaced *record, fits bool) {
	group, isComplete := x.appendGroup(make([]*record, 0, maxGroupSize), sequence)
	anyReleased := false
	for _, member := range group {
		anyReleased = anyReleased || member.isReleased()
		responsesConflict := member.response.Conflicts(added.response)
		switch {
		case member.isGroupClosed:
			return nil, false
		case !responsesConflict && member.library != added.library && member.model.IsCompatible(added.model):
		case !responsesConflict && member.library == added.library && member.trace == added.trace &&
			member.encloses(&added.spanRef) != added.encloses(&member.spanRef):
			// One library has recorded the call at two depths.
		case member == group[0] || displaced != nil || group[0].distanceTo(added) >= group[0].distanceTo(member):
			return nil, false
		default:
			displaced = member
		}
	}
	return displaced, len(group) < maxGroupSize && (displaced == nil || !anyReleased) && isComplete
}

// removeFromGroup removes member from the group of a record, and returns the sequence number of member.
func (x *overlapIndex) removeFromGroup(sequence uint64, member *record) uint64 {
	for {
		previous := x.records.get(sequence)
		sequence += uint64(previous.next)
		if x.records.get(sequence) == member {
			previous.next += member.next
			member.next = 0
			return sequence
		}
	}
}

// appendGroup appends a record and the rest of its group. If a member has been evicted, it stops there, and isComplete is false.
func (x *overlapIndex) appendGroup(group []*record, first uint64) (_ []*record, isComplete bool) {
	sequence := first
	for member := x.records.get(first); member != nil && len(group) < maxGroupSize; member = x.records.get(sequence) {
		group = append(group, member)
		sequence += uint64(member.next)
		if sequence == first {
			return group, true
		}
	}
	return group, false
}
