package correlate

import (
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// maxSharedIssuers bounds the issuers in one value. Two that differ already make a call id ambiguous.
const maxSharedIssuers = 8

// Merge adds the entries in stored, the value of key that other replicas have written, to the index. It
// ignores an invalid value. It returns the index's entries for key as a value, or nil if there is nothing to
// store. Replicas that have merged the same entries, in any order and however often, return the same value.
//
// If related is not nil, its value must be merged too.
func (x *Index) Merge(key SharedKey, stored []byte, now time.Duration) (merged []byte, related *SharedKey) {
	mutex := &x.modelsMu
	if key.kind == kindCall || key.kind == kindVersion1 || key.kind == kindCell {
		mutex = &x.toolsMu
	}
	mutex.Lock()
	defer mutex.Unlock()
	switch key.kind {
	case kindCall:
		return x.mergeCall(key.id, stored, now), nil
	case kindVersion1:
		indexKey, _ := callKey(key.tenant, genai.ID(key.id), 0)
		return x.issuers.mergeVersion1(indexKey, stored, now), nil
	case kindCell:
		return x.timings.mergeCell(key.id, stored, now), nil
	case kindCounts:
		return x.records.mergeCounts(key, stored, now), nil
	case kindLibraries:
		return x.records.mergeLibraries(key.id, stored, now), nil
	case kindConversation:
		return x.records.conversations.merge(key.id, stored, now), nil
	case kindConvention:
		return x.mergeConvention(conventionKey{key.tenant, key.id}, stored), nil
	default:
		return x.records.mergeResponse(key, stored, now)
	}
}

func (x *Index) mergeConvention(key conventionKey, stored []byte) []byte {
	if len(stored) == 1 {
		x.addConvention(key, genai.TokenConvention(stored[0]))
	}
	if x.conventions[key] == 0 {
		return nil
	}
	return []byte{byte(x.conventions[key])}
}

// sharedCall is the value of a kindCall key. Its lists are sorted, newest first.
type sharedCall struct {
	issuers    []issuer
	executions []sharedExecution
}

type sharedExecution struct {
	execution
	orphanWork tree.Totals
	violations []genai.ID
}

func (s *sharedCall) listFields(c *pack.Coder) {
	pack.Records(c, 1, &s.issuers, func(e *issuer) { e.listFields(c) })
	pack.Records(c, 2, &s.executions, func(e *sharedExecution) { e.listFields(c) })
}

func (x *Index) mergeCall(key uint64, stored []byte, now time.Duration) []byte {
	var imported sharedCall
	if pack.Unmarshal(stored, imported.listFields) {
		// The oldest go first, since a lookup visits only the newest entries.
		for i := range slices.Backward(imported.issuers) {
			x.issuers.merge(key, &imported.issuers[i], now)
		}
		for i := range slices.Backward(imported.executions) {
			x.executions.merge(key, &imported.executions[i], now)
		}
	}
	merged := sharedCall{x.issuers.list(key), x.executions.list(key)}
	if len(merged.issuers)+len(merged.executions) == 0 {
		return nil
	}
	return pack.Marshal(merged.listFields)
}

// spanEntry is an entry of the index that describes one span.
type spanEntry interface{ getRef() spanRef }

func (r spanRef) getRef() spanRef { return r }

// listNewest returns the newest entry of each span under key, for the maxCount spans that started last.
func listNewest[T spanEntry](entries *fifoMultimap[T], key uint64, maxCount int) (list []T) {
	for _, e := range entries.find(key) {
		list = append(list, *e)
	}
	return selectNewest(list, maxCount)
}

// selectNewest returns, in place, the first entry of each of the maxCount spans in list that started last.
func selectNewest[T spanEntry](list []T, maxCount int) []T {
	slices.SortStableFunc(list, func(a, b T) int { return compareRefs(b.getRef(), a.getRef()) })
	list = slices.CompactFunc(list, func(a, b T) bool { return a.getRef() == b.getRef() })
	return list[:min(len(list), maxCount)]
}

// findOrAdd returns the newest entry under key for the span of imported, which it adds if there is none.
func findOrAdd[T spanEntry](entries *fifoMultimap[T], key uint64, imported T, now time.Duration) *T {
	for _, e := range entries.find(key) {
		if (*e).getRef() == imported.getRef() {
			return e
		}
	}
	return entries.get(entries.add(key, imported, now))
}

func (x *issuerIndex) list(key uint64) []issuer { return listNewest(&x.entries, key, maxSharedIssuers) }

func (x *issuerIndex) merge(key uint64, imported *issuer, now time.Duration) {
	e := findOrAdd(&x.entries, key, *imported, now)
	// A version 1 value has no input.
	input := max(e.input, imported.input)
	if e.agent.IsEmpty() && (imported.noRun || !imported.agent.IsEmpty()) {
		*e = *imported
	}
	e.input = input
	e.answered = e.answered || imported.answered
	e.inStep = e.inStep || imported.inStep
}

func (x *executionIndex) list(key uint64) (list []sharedExecution) {
	// One more than maxExecutions shows other replicas that the limit is exceeded.
	for _, e := range listNewest(&x.entries, key, maxExecutions+1) {
		list = append(list, sharedExecution{e, x.findOrphanWork(key, &e), x.appendViolations(nil, key, &e.spanRef)})
	}
	return list
}

func (x *executionIndex) merge(key uint64, imported *sharedExecution, now time.Duration) {
	e := findOrAdd(&x.entries, key, imported.execution, now)
	e.isOrphan = e.isOrphan || imported.isOrphan
	e.hasOwnConversation = e.hasOwnConversation || imported.hasOwnConversation
	// A leaked tool's inherited conversation id is removed when it is published.
	if imported.conversation == 0 {
		e.conversation = 0
	}
	x.addViolations(key, e.spanRef, imported.violations, now)
	if hasMoreWork(imported.orphanWork, x.findOrphanWork(key, e)) {
		x.orphans.add(key, orphanWork{e.spanRef, imported.orphanWork}, now)
	}
}

// sharedResponse is the value of a kindResponse or kindClaim key. Its record is zero if only cached spans have the response id.
type sharedResponse struct {
	record
	cached []cachedRecord
}

// mergeResponse is [Index.Merge] for kindResponse and kindClaim.
func (x *recordIndex) mergeResponse(key SharedKey, stored []byte, now time.Duration) (merged []byte, related *SharedKey) {
	var entry *record
	for _, entry = range x.entries.find(key.id) {
		break
	}
	var imported, exported sharedResponse
	if !pack.Unmarshal(stored, imported.listFields) {
		imported = sharedResponse{}
	}
	switch {
	case imported.response == 0:
	case entry == nil:
		entry = x.entries.get(x.entries.add(key.id, imported.record, now))
	default:
		entry.merge(&imported.record)
	}
	if entry != nil && (key.kind == kindResponse || entry.isReleased()) {
		exported.record = entry.export()
	}
	if key.kind == kindResponse {
		exported.cached = x.cached.merge(key.id, imported.cached, now)
	}
	if exported.response == 0 && len(exported.cached) == 0 {
		return nil, nil
	}
	if key.kind == kindResponse && exported.inSeveralTraces {
		related = &SharedKey{key.tenant, kindClaim, key.id}
	}
	return pack.Marshal(exported.listFields), related
}

// export returns r as other replicas see it. They can't ask for its trace to be published.
func (r *record) export() record {
	exported := *r
	exported.state = max(r.state, buffered)
	return exported
}

// merge makes r describe the span that counts, or would count, among its own and that of imported.
func (r *record) merge(imported *record) {
	winner, loser := *r, *imported
	if imported.outranks(r) {
		winner, loser = loser, winner
	}
	if winner.spanRef == loser.spanRef {
		winner.inRun = winner.inRun || loser.inRun
	}
	winner.mergeTokenDetails(&loser)
	winner.inSeveralTraces = r.inSeveralTraces || imported.inSeveralTraces || r.trace != imported.trace
	// These are for the groups of this replica.
	winner.isImported = r.isImported
	winner.isGroupClosed = r.isGroupClosed
	winner.next = r.next
	winner.model = r.model
	*r = winner
}

// outranks prefers a counted record, then any other that is released, and then the one that takes precedence.
func (r *record) outranks(o *record) bool {
	switch {
	case r.isReleased() != o.isReleased():
		return r.isReleased()
	case r.isReleased() && r.state != o.state:
		return r.state == releasedCounted
	}
	return r.takesPrecedence(o)
}

// The remaining methods list the fields of the shared values. A new field takes the next number.

func (r *spanRef) listFields(c *pack.Coder) {
	c.TraceID(1, (*[16]byte)(&r.trace))
	c.SpanID(2, (*[8]byte)(&r.span))
	c.Time(3, &r.start)
	c.Offset(4, &r.end, r.start)
}

func (e *issuer) listFields(c *pack.Coder) {
	e.spanRef.listFields(c)
	c.SpanID(5, (*[8]byte)(&e.agent))
	c.Time(6, &e.agentStart)
	c.Offset(7, &e.agentEnd, e.agentStart)
	c.Hash32(8, &e.agentResource)
	c.Hash32(9, (*uint32)(&e.conversation))
	c.Hash32(10, (*uint32)(&e.response))
	listInt32(c, 11, &e.share)
	c.Hash32(12, &e.input)
	c.Bool(13, &e.noRun)
	c.Bool(14, &e.answered)
	c.Bool(15, &e.inStep)
}

func (e *sharedExecution) listFields(c *pack.Coder) {
	e.spanRef.listFields(c)
	c.Hash32(5, (*uint32)(&e.conversation))
	c.Bool(6, &e.isOrphan)
	c.Bool(7, &e.needsConversation)
	c.Bool(8, &e.failed)
	c.Number(9, &e.orphanWork.ModelCalls)
	c.Number(10, &e.orphanWork.ToolCalls)
	c.Number(11, &e.orphanWork.Input)
	c.Number(12, &e.orphanWork.Output)
	e.orphanWork.Cost.Field(c, 13)
	pack.Hashes(c, 14, &e.violations)
	c.Bool(15, &e.hasOwnConversation)
}

func (s *sharedResponse) listFields(c *pack.Coder) {
	s.record.listFields(c)
	pack.Records(c, 14, &s.cached, func(e *cachedRecord) { e.listFields(c) })
}

func (e *cachedRecord) listFields(c *pack.Coder) {
	e.spanRef.listFields(c)
	c.Hash32(5, &e.library)
	c.Hash32(6, &e.resource)
}

// listFields shares its numbers with [sharedResponse.listFields].
func (r *record) listFields(c *pack.Coder) {
	r.spanRef.listFields(c)
	c.Hash64(5, (*uint64)(&r.response))
	c.Number(6, &r.input)
	c.Number(7, &r.output)
	c.Hash32(8, &r.library)
	c.Hash32(9, &r.resource)
	c.Enum(10, (*uint8)(&r.state), uint8(releasedDuplicate))
	c.Bool(11, &r.inRun)
	c.Bool(12, &r.inSeveralTraces)
	var details [len(r.details)]int64
	for i, count := range r.details {
		details[i] = int64(count)
	}
	c.Numbers(13, details[:])
	for i, count := range details {
		r.details[i] = int32(count)
	}
}

func listInt32(c *pack.Coder, number int, p *int32) {
	value := int64(*p)
	c.Number(number, &value)
	*p = int32(value)
}
