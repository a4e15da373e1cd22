package correlate

import (
	"iter"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

const (
	// periodLength is the precision of the start time in a conversation's key, which keeps its chains short.
	periodLength = int64(4 * time.Minute)
	// maxPeriods bounds how many periods are searched for one agent.
	maxPeriods = 16
	// maxTotalsPerCall bounds the totals that one call is compared with, since all runs of an application can share a conversation id.
	maxTotalsPerCall = 8
)

// conversationIndex relates an agent that has a total and no model spans to the calls of its
// conversation that other traces record in its time, as a second instrumentation does.
type conversationIndex struct {
	records *fifoMultimap[record]
	// calls has the sequence numbers of records, by conversation and period.
	calls fifoMultimap[uint64]
	// imported has the calls that other replicas have shared, under the same keys.
	imported fifoMultimap[record]
	// totals has the released agents whose calls may be outstanding, under the keys of those calls.
	totals fifoMultimap[agentTotal]
}

// agentTotal is an agent whose usage may be the sum of calls in other traces.
type agentTotal struct {
	spanRef
	resource uint32
	// counted is zero if the agent has deferred its tokens.
	counted usage.Counts
	// isExplained is set once late calls of the agent's own trace add up to its usage, which then includes no others.
	isExplained bool
}

func newTotal(trace pcommon.TraceID, agent *tree.Node) agentTotal {
	return agentTotal{spanRef: refOf(trace, &agent.SpanMetadata), resource: agent.Resource}
}

// mayInclude reports whether r is a call of another trace in the time of e.
func (e *agentTotal) mayInclude(r *record, tolerances *tree.Tolerances) bool {
	return r.trace != e.trace && r.start < e.end && max(e.start-r.start, r.end-e.end) <= tolerances.BetweenResources(e.resource, r.resource)
}

func conversationKey(tenant Tenant, conversation genai.ID, period int64) uint64 {
	return mixHash(mixHash(uint64(tenant), uint64(conversation)), uint64(period))
}

// addCall indexes the record of s, which has the given sequence number.
func (x *conversationIndex) addCall(sequence uint64, tenant Tenant, s *genai.SpanMetadata, now time.Duration) {
	if key, ok := getConversationCallKey(tenant, s); ok {
		x.calls.add(key, sequence, now)
	}
}

// getConversationCallKey returns the key of the record of s, or false if no agent's total can sum it.
func getConversationCallKey(tenant Tenant, s *genai.SpanMetadata) (key uint64, ok bool) {
	if s.Conversation == 0 || !hasRecord(s) || s.HasAny(genai.Embedding) {
		return 0, false
	}
	return conversationKey(tenant, s.Conversation, s.Start/periodLength), true
}

// hasConversationTotal reports whether agent has a conversation id, a total and valid times.
func hasConversationTotal(agent *tree.Node) bool {
	return agent.Conversation != 0 && agent.Usage.HasTokens() && agent.HasValidTimes()
}

// maySumRemoteCalls reports whether agent has such a total and no model spans.
func maySumRemoteCalls(agent *tree.Node) bool {
	return hasConversationTotal(agent) && !agent.HasDescendant(genai.Model)
}

// changesTotal reports whether the index needs the total of agent, or may have one that late model spans have explained.
func changesTotal(agent *tree.Node, u *usage.SpanUsage) bool {
	// After a restart, the index needs a counted total again although some of its own calls have arrived.
	lacksOwnCalls := agent.Released && u.Counted.HasTokens() && u.OwnCallCount > 0 && u.Unexplained.HasTokens()
	return maySumRemoteCalls(agent) || isExplainedLate(agent, u) || (lacksOwnCalls && hasConversationTotal(agent))
}

// rangeConversationKeys yields the keys of the calls of conversation that start between start and end.
func rangeConversationKeys(tenant Tenant, conversation genai.ID, start, end int64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		first := start / periodLength
		for period := first; period <= min(end/periodLength, first+maxPeriods); period++ {
			if !yield(conversationKey(tenant, conversation, period)) {
				return
			}
		}
	}
}

// callSet has the record that takes precedence for each call, by its unique response id or else its span.
type callSet map[callIdentity]record

type callIdentity struct {
	response genai.ID
	span     spanRef
}

func (r *record) getIdentity() callIdentity {
	if r.response.IsUnique() {
		return callIdentity{response: r.response}
	}
	return callIdentity{span: r.spanRef}
}

// add reports whether r has changed s.
func (s callSet) add(r record) bool {
	identity := r.getIdentity()
	if known, ok := s[identity]; ok && !r.takesPrecedence(&known) {
		return false
	}
	// These differ between replicas, and would make each rewrite the shared value.
	r.state = unpublished
	r.inRun = false
	r.inSeveralTraces = false
	s[identity] = r
	return true
}

// listNewest returns as many calls as one lookup visits, newest first.
func (s callSet) listNewest() []record {
	return selectNewest(slices.Collect(maps.Values(s)), maxChainLength)
}

// collectCalls returns the local and the imported calls under key.
func (x *conversationIndex) collectCalls(key uint64) callSet {
	calls := callSet{}
	for _, sequence := range x.calls.find(key) {
		if r := x.records.get(*sequence); r != nil {
			calls.add(*r)
		}
	}
	for _, r := range x.imported.find(key) {
		calls.add(*r)
	}
	return calls
}

// merge is [Index.Merge] for kindConversation.
func (x *conversationIndex) merge(key uint64, stored []byte, now time.Duration) []byte {
	var shared sharedConversation
	if !pack.Unmarshal(stored, shared.listFields) {
		shared = sharedConversation{}
	}
	calls := x.collectCalls(key)
	for _, imported := range slices.Backward(shared.calls) {
		if calls.add(imported) {
			x.imported.add(key, imported, now)
		}
	}
	for _, imported := range slices.Backward(shared.totals) {
		x.addTotal(key, imported, now)
	}
	shared = sharedConversation{calls.listNewest(), listNewest(&x.totals, key, maxSharedCandidates)}
	if len(shared.calls)+len(shared.totals) == 0 {
		return nil
	}
	return pack.Marshal(shared.listFields)
}

// sharedConversation is the value of a kindConversation key.
type sharedConversation struct {
	calls  []record
	totals []agentTotal
}

func (s *sharedConversation) listFields(c *pack.Coder) {
	pack.Records(c, 1, &s.calls, func(r *record) { r.listFields(c) })
	pack.Records(c, 2, &s.totals, func(e *agentTotal) { e.listFields(c) })
}

func (e *agentTotal) listFields(c *pack.Coder) {
	e.spanRef.listFields(c)
	c.Hash32(5, &e.resource)
	c.Numbers(6, e.counted[:])
	c.Bool(7, &e.isExplained)
}

// addTotal stores added under key. What a total has counted never decreases.
func (x *conversationIndex) addTotal(key uint64, added agentTotal, now time.Duration) {
	stored := findOrAdd(&x.totals, key, added, now)
	stored.isExplained = stored.isExplained || added.isExplained
	for count, tokens := range added.counted {
		stored.counted[count] = max(stored.counted[count], tokens)
	}
}

// findCalls returns the usage of the calls that agent may sum, with one list for each library that records any.
func (x *conversationIndex) findCalls(tenant Tenant, t *tree.Tree, agent *tree.Node) (byLibrary [][]genai.Usage) {
	if !maySumRemoteCalls(agent) {
		return nil
	}
	own := newTotal(t.ID, agent)
	var calls []*record
	for key := range rangeConversationKeys(tenant, agent.Conversation, agent.Start-t.CrossProcess, agent.End) {
		for _, r := range x.collectCalls(key).listNewest() {
			if own.mayInclude(&r, &t.Tolerances) {
				calls = append(calls, new(r))
			}
		}
	}
	for _, group := range groupByLibrary(calls) {
		byLibrary = append(byLibrary, listUsage(group))
	}
	return byLibrary
}

// groupByLibrary keeps the order of calls.
func groupByLibrary(calls []*record) (groups [][]*record) {
	for _, r := range calls {
		index := slices.IndexFunc(groups, func(group []*record) bool { return group[0].library == r.library })
		if index < 0 {
			index = len(groups)
			groups = append(groups, nil)
		}
		groups[index] = append(groups[index], r)
	}
	return groups
}

func listUsage(calls []*record) []genai.Usage {
	usages := make([]genai.Usage, len(calls))
	for i, r := range calls {
		usages[i] = r.getUsage()
	}
	return usages
}

// publish stores agent, for which [changesTotal] holds, unless it neither counts nor defers tokens.
// isReleased is set if its usage is decided, and not only predicted.
func (x *conversationIndex) publish(tenant Tenant, t *tree.Tree, agent *tree.Node, u *usage.SpanUsage, isReleased bool, now time.Duration) {
	if !u.Counted.HasTokens() && !u.Deferred.HasTokens() {
		return
	}
	added := newTotal(t.ID, agent)
	added.isExplained = u.Explained
	if isReleased {
		added.counted = usage.Counts(u.Counted[:])
	}
	for key := range rangeConversationKeys(tenant, agent.Conversation, agent.Start-t.CrossProcess, agent.End) {
		x.addTotal(key, added, now)
	}
}

// listCallsDuring returns each library's first record of the calls that e may include: those of other
// replicas, and then the local ones in the order of their arrival.
func (x *conversationIndex) listCallsDuring(tenant Tenant, conversation genai.ID, e *agentTotal, tolerances *tree.Tolerances) (calls []*record) {
	var sequences []uint64
	for key := range rangeConversationKeys(tenant, conversation, e.start-tolerances.CrossProcess, e.end) {
		for _, sequence := range x.calls.find(key) {
			sequences = append(sequences, *sequence)
		}
		for _, imported := range x.imported.find(key) {
			calls = append(calls, imported)
		}
	}
	slices.Sort(sequences)
	for _, sequence := range sequences {
		calls = append(calls, x.records.get(sequence))
	}
	type libraryCall struct {
		library  uint32
		identity callIdentity
	}
	isListed := map[libraryCall]bool{}
	return slices.DeleteFunc(calls, func(r *record) bool {
		if r == nil || !e.mayInclude(r, tolerances) {
			return true
		}
		call := libraryCall{r.library, r.getIdentity()}
		isRepeat := isListed[call]
		isListed[call] = true
		return isRepeat
	})
}

// joinTotals finds the newest totals in other traces that may include call.
func (j *joiner) joinTotals(call *modelcall.Call) {
	x, model := &j.index.records.conversations, call.BilledSpan
	key, ok := getConversationCallKey(j.tenant, &model.SpanMetadata)
	if !ok || x.totals.sizeInBytes() == 0 {
		return
	}
	totalCount := 0
	for _, e := range x.totals.find(key) {
		switch {
		case e.isExplained || e.trace == j.graph.ID || !e.overlaps(model.Start, model.End):
			continue
		case e.counted != usage.Counts{}:
			j.joinCountedTotal(model, e)
		case !model.Released:
			j.WaitingTraceIDs = append(j.WaitingTraceIDs, e.trace)
		}
		totalCount++
		if totalCount == maxTotalsPerCall {
			return
		}
	}
}

// remoteTotalKey identifies a [callgraph.RemoteTotal].
type remoteTotalKey struct {
	agent   spanRef
	library uint32
}

// remoteTotalEntry has the index of a total in [callgraph.Joins.RemoteTotals], and the indexes of its calls.
type remoteTotalEntry struct {
	totalIndex          int
	callIndexByIdentity map[callIdentity]int
}

func (j *joiner) joinCountedTotal(model *tree.Node, e *agentTotal) {
	_, own := j.index.records.find(j.tenant, j.graph.ID, &model.SpanMetadata)
	if own == nil {
		return
	}
	entry := j.findOrAddRemoteTotal(model.Conversation, e, own.library)
	if callIndex, found := entry.callIndexByIdentity[own.getIdentity()]; found {
		join := &j.RemoteTotals[entry.totalIndex]
		join.LocalCalls = append(join.LocalCalls, callgraph.LocalCall{Model: model, Index: callIndex})
	}
}

// findOrAddRemoteTotal lists the calls of e once for all calls of the graph.
func (j *joiner) findOrAddRemoteTotal(conversation genai.ID, e *agentTotal, library uint32) remoteTotalEntry {
	key := remoteTotalKey{e.spanRef, library}
	if entry, found := j.remoteTotalEntries[key]; found {
		return entry
	}
	calls := j.index.records.conversations.listCallsDuring(j.tenant, conversation, e, &j.graph.Tolerances)
	calls = slices.DeleteFunc(calls, func(r *record) bool { return r.library != library })
	join := callgraph.RemoteTotal{Counted: e.counted, Calls: listUsage(calls)}
	indexByIdentity := map[callIdentity]int{}
	for i, r := range calls {
		indexByIdentity[r.getIdentity()] = i
		join.TraceIDs = append(join.TraceIDs, r.trace)
	}
	if j.remoteTotalEntries == nil {
		j.remoteTotalEntries = map[remoteTotalKey]remoteTotalEntry{}
	}
	j.remoteTotalEntries[key] = remoteTotalEntry{len(j.RemoteTotals), indexByIdentity}
	j.RemoteTotals = append(j.RemoteTotals, join)
	return j.remoteTotalEntries[key]
}
