package window

import (
	"iter"
	"math"
	"slices"
	"unsafe"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/budget"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// Index describes the spans in a prefix of a long state log, so that a [Loader] can choose a
// window without unpacking them. It is never stored. A nil Index covers nothing.
type Index struct {
	// entries has one element for each span in the first size bytes of the log.
	entries []entry
	size    int
	// state is the result of all updates in those bytes.
	state record.TraceState

	// firstByID has the first entry with each span id, response id and unique call id.
	firstByID map[genai.ID]int32
	// lastIssuerByID has the latest entry that lists each call id which is not unique.
	lastIssuerByID map[genai.ID]int32
	// startByMissingID has, for each missing span, the earliest start of its descendants and of the spans that link to it.
	startByMissingID map[pcommon.SpanID]int64
	// startByEnclosedParent has, for each missing span, the earliest start of the spans that it may
	// be a descendant of. Another child of the missing span can show that it is not.
	startByEnclosedParent map[pcommon.SpanID]int64
	// lastStartByCounts has the latest start of the spans with each pair of counts that may record a model call.
	lastStartByCounts map[usage.Counts]int64
	// libraries has the scope and the dialect of up to two of those spans that differ in them.
	libraries []genai.SpanMetadata
	// hasBilledTotal is set if lastStartByCounts has an agent or a step, whose call any library may record late.
	hasBilledTotal bool
	// firstTotalStart is the earliest start of the totals that may include a missing call.
	firstTotalStart int64
	// conventionVersion is that of the correlation index at the last release.
	conventionVersion int64
	// required are the entries that every window includes.
	required []int32

	// These are the earliest starts of the entries with isModel, isTurn, hasUnansweredCall and isPending.
	firstModelStart, firstTurnStart, firstUnansweredStart, firstPendingStart int64
	// hasCallIDs is set if any turn lists call ids.
	hasCallIDs bool
	// Rules defer some findings in an early release, and some while the trace is fragmented. Spans from
	// earlySince on were evaluated only in early releases, and those from fragmentedSince on only under either condition.
	earlySince, fragmentedSince int64
	// duplicatesSince is the earliest start of the last release's model calls with several spans.
	// Once all of those are released, another one may become the primary span.
	duplicatesSince int64

	// finalRunKeys has the run count keys of each entry that is the root span of a final run, and finalRunCounts their totals.
	finalRunKeys   map[int32][]genai.ID
	finalRunCounts map[genai.ID]int
	// splitRunID is the id of the split run's agent, or empty. callUsage then sums the usage of all other spans.
	splitRunID pcommon.SpanID
	callUsage  genai.Usage
	// workByBudget is an upper bound for each budget account without a run, and for those of the split run.
	workByBudget map[budget.Key]tree.Totals
	loops        loopIndex
}

// An entry describes one span of the log.
type entry struct {
	start int64
	// groupStart and groupEnd, in the last entry of a group, enclose its spans.
	// maxGroupEnd is the maximum of groupEnd up to this entry, and ends a backward search.
	groupStart, groupEnd, maxGroupEnd int64
	// offset is that of the span's record in the log.
	offset int32
	// parent is an index in entries, or noEntry.
	parent int32
	// Groups are the sets of a union-find structure. laterMember leads to the group's
	// last entry, where it is that entry's own index. nextMember links the group in a circle.
	laterMember, nextMember int32
	// isTurn marks a model span that may have requested a tool which has no agent or tool above it.
	isModel, isTurn bool
	// isNeutral marks a span that is outside all GenAI spans, or the agent of a split run. Its children do not affect each other through it.
	isNeutral         bool
	hasUnansweredCall bool
	// isPending marks a span with tokens or a finding that wait for the trace's end.
	isPending bool
}

const noEntry = -1

// Every indexed span starts between minTime and maxTime.
const (
	minTime int64 = 0
	maxTime int64 = math.MaxInt64
)

func newIndex() *Index {
	return &Index{
		firstByID:             map[genai.ID]int32{},
		lastIssuerByID:        map[genai.ID]int32{},
		startByMissingID:      map[pcommon.SpanID]int64{},
		finalRunKeys:          map[int32][]genai.ID{},
		finalRunCounts:        map[genai.ID]int{},
		firstModelStart:       maxTime,
		firstTurnStart:        maxTime,
		firstUnansweredStart:  maxTime,
		firstPendingStart:     maxTime,
		firstTotalStart:       maxTime,
		startByEnclosedParent: map[pcommon.SpanID]int64{},
		lastStartByCounts:     map[usage.Counts]int64{},
		loops:                 newLoopIndex(),
		earlySince:            maxTime,
		fragmentedSince:       maxTime,
	}
}

// Size returns the length of the log's prefix that x covers.
func (x *Index) Size() int {
	if x == nil {
		return 0
	}
	return x.size
}

// Bytes returns the approximate memory of x.
func (x *Index) Bytes() int {
	if x == nil {
		return 0
	}
	// The sizes of map entries are estimates: a map's load factor is between 7/16 and 7/8.
	const emptyMapBytes, idBytes, listBytes = 1024, 32, 160
	idCount := len(x.firstByID) + len(x.lastIssuerByID) + len(x.startByMissingID) + 3*len(x.lastStartByCounts)/2 + len(x.startByEnclosedParent) + len(x.finalRunCounts) +
		len(x.state.CountedRuns) + len(x.state.ExemptFindings) + len(x.state.OverBudget) + len(x.state.Loops) + 2*len(x.loops.series) + len(x.loops.countByContent)/2
	return int(unsafe.Sizeof(*x)) + emptyMapBytes + cap(x.entries)*int(unsafe.Sizeof(entry{})) + cap(x.required)*4 +
		idCount*idBytes + (len(x.finalRunKeys)+len(x.workByBudget)+len(x.state.Remainders)+len(x.state.UsageJoins)+len(x.state.LoggedCalls))*listBytes + x.state.Emission.Bytes()
}

// findGroup returns the last entry of the group that contains the entry at index.
func (x *Index) findGroup(index int32) *entry {
	e := &x.entries[index]
	for e.laterMember != index {
		e.laterMember = x.entries[e.laterMember].laterMember
		index = e.laterMember
		e = &x.entries[index]
	}
	return e
}

// mergeGroups takes the last entries of two groups.
func mergeGroups(earlier, later *entry) {
	if earlier.laterMember > later.laterMember {
		earlier, later = later, earlier
	}
	earlier.laterMember = later.laterMember
	earlier.nextMember, later.nextMember = later.nextMember, earlier.nextMember
	later.groupStart = min(later.groupStart, earlier.groupStart)
	later.groupEnd = max(later.groupEnd, earlier.groupEnd)
}

// groupsEndingAfter yields the last entry of each group that ends at or after limit.
func (x *Index) groupsEndingAfter(limit int64) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for i := len(x.entries) - 1; i >= 0 && x.entries[i].maxGroupEnd >= limit; i-- {
			if e := &x.entries[i]; int(e.laterMember) == i && e.groupEnd >= limit && !yield(e) {
				return
			}
		}
	}
}

// findOverlapStart returns the minimum of limit and the starts of the groups that end at or after it.
func (x *Index) findOverlapStart(limit int64) int64 {
	start := limit
	for e := range x.groupsEndingAfter(limit) {
		start = min(start, e.groupStart)
	}
	return start
}

// addCounts adds s to lastStartByCounts and libraries.
func (x *Index) addCounts(s *genai.SpanMetadata) {
	counts := usage.CountsOf(s)
	x.lastStartByCounts[counts] = max(x.lastStartByCounts[counts], s.Start)
	if len(x.libraries) == 0 || (len(x.libraries) == 1 && !x.libraries[0].HasSameLibrary(s)) {
		x.libraries = append(x.libraries, genai.SpanMetadata{Scope: s.Scope, Dialect: s.Dialect})
	}
}

// findRepeatedStart returns a lower bound for the start of the indexed span whose response
// the model span s may repeat as a cache hit, or maxTime if there is none.
func (x *Index) findRepeatedStart(s *genai.SpanMetadata) int64 {
	start, found := x.lastStartByCounts[usage.CountsOf(s)]
	switch {
	case !found || (len(x.libraries) == 1 && x.libraries[0].HasSameLibrary(s) && !x.hasBilledTotal):
		return maxTime
	case start >= s.Start:
		return minTime
	}
	return start
}

// findPrecedingTurn returns the starts of the last turn before limit, which may have requested later
// tools, and of its group. Without such a turn it takes any model span, whose service those tools count under.
func (x *Index) findPrecedingTurn(limit int64) (start, groupStart int64) {
	if x.firstModelStart >= limit {
		return limit - 1, limit - 1
	}
	takesAnyModel := x.firstTurnStart >= limit
	for i := len(x.entries) - 1; i >= 0 && x.entries[i].maxGroupEnd > start; i-- {
		if e := &x.entries[i]; start < e.start && e.start < limit && (e.isTurn || (takesAnyModel && e.isModel)) {
			start, groupStart = e.start, x.findGroup(int32(i)).groupStart
		}
	}
	return start, groupStart
}

// getRecords returns the bytes of log from an entry's record up to the next entry's.
func (x *Index) getRecords(log []byte, index int32) []byte {
	if next := int(index) + 1; next < len(x.entries) {
		return log[x.entries[index].offset:x.entries[next].offset]
	}
	return log[x.entries[index].offset:x.size]
}

// getInterval returns the time in which s affects other spans. A run includes work that clock skew puts just outside it.
func getInterval(s *genai.SpanMetadata, tolerances tree.Tolerances) (start, end int64) {
	if !assembly.CanBeRun(s) {
		return s.Start, s.End
	}
	skew := max(tolerances.SameResource, tolerances.CrossProcess)
	start = s.Start - tolerances.SameResource
	if s.Role == genai.Step && s.Usage.HasTokens() {
		start -= usage.MaxParserDelay
	}
	return start, min(s.End, maxTime-skew) + skew
}

// uniqueCallIDs yields the ids of model and tool calls in s that relate spans at any distance in time.
func uniqueCallIDs(s *genai.SpanMetadata) iter.Seq[genai.ID] {
	return func(yield func(genai.ID) bool) {
		if s.Response != 0 && !yield(s.Response) {
			return
		}
		if s.Call.IsUnique() && !yield(s.Call) {
			return
		}
		for _, call := range s.Issued {
			if call.IsUnique() && !yield(call) {
				return
			}
		}
	}
}

func isTurn(t *assembly.Trace, n *tree.Node) bool {
	return t.ToolCalls.Turns.IsTurn(n) && n.Tool == nil
}

func listsCallIDs(t *assembly.Trace, n *tree.Node) bool {
	return isTurn(t, n) && len(t.ModelCalls.Of(n).Issued) > 0
}

func hasCallIDs(t *assembly.Trace) bool {
	return slices.ContainsFunc(t.Models, func(n *tree.Node) bool { return listsCallIDs(t, n) })
}

func isFragmented(t *assembly.Trace) bool { return !t.HasAllParents && len(t.FragmentRoots) > 1 }
