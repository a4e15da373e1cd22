package correlate

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// recordIndex has the model spans with usage, and decides which trace counts a call.
type recordIndex struct {
	window        time.Duration
	entries       fifoMultimap[record]
	overlaps      overlapIndex
	conversations conversationIndex
	cached        cachedIndex
	// standaloneLibraries has the libraries that have recorded a call outside every run, by resource.
	standaloneLibraries fifoMultimap[uint64]
	names               modelNameCache
}

// localCall is a model call of the trace that is being evaluated.
type localCall struct {
	tenant Tenant
	trace  pcommon.TraceID
	*modelcall.Call
}

func recordKey(tenant Tenant, trace pcommon.TraceID, s *genai.SpanMetadata) uint64 {
	if s.Response.IsUnique() {
		return mixHash(uint64(tenant), uint64(s.Response))
	}
	return mixHash(mixHash(uint64(tenant), xxhash.Sum64(trace[:])), binary.BigEndian.Uint64(s.ID[:]))
}

// find returns the record of s with its sequence number, or nil.
func (x *recordIndex) find(tenant Tenant, trace pcommon.TraceID, s *genai.SpanMetadata) (uint64, *record) {
	if s.Usage.HasTokens() {
		for sequence, entry := range x.entries.find(recordKey(tenant, trace, s)) {
			if entry.response == s.Response && (s.Response.IsUnique() || entry.refersTo(trace, s.ID)) {
				return sequence, entry
			}
		}
	}
	return 0, nil
}

// prefetch loads the buckets that observe reads for spans.
func (x *recordIndex) prefetch(tenant Tenant, spans []arrival) {
	recordKeys := make([]uint64, 0, unlockInterval)
	countsKeys := make([]uint64, 0, unlockInterval)
	for i := range spans {
		if s := &spans[i].SpanMetadata; hasRecord(s) {
			recordKeys = append(recordKeys, recordKey(tenant, spans[i].trace, s))
			countsKeys = append(countsKeys, countsKey(tenant, s.Resource, &s.Usage))
		}
	}
	x.entries.prefetch(recordKeys)
	x.overlaps.byCounts.prefetch(countsKeys)
}

func (x *recordIndex) observe(tenant Tenant, trace pcommon.TraceID, s *genai.SpanMetadata, now time.Duration) {
	x.cached.observe(tenant, trace, s, now)
	if !hasRecord(s) {
		return
	}
	key := recordKey(tenant, trace, s)
	arrived := record{response: s.Response}
	arrived.setSpan(trace, s)
	sequence, existing := x.find(tenant, trace, s)
	if existing == nil {
		arrived.model = x.names.parse(s.Name)
		sequence = x.entries.add(key, arrived, now)
		x.overlaps.add(sequence, tenant, s, now)
		x.conversations.addCall(sequence, tenant, s, now)
		return
	}
	isConcurrent := existing.overlaps(s.Start, s.End)
	if isConcurrent && !existing.inSeveralTraces && existing.trace != trace {
		// The span in the first trace may lack the conversation id.
		x.conversations.addCall(sequence, tenant, s, now)
	}
	existing.inSeveralTraces = existing.inSeveralTraces || existing.trace != trace
	existing.storeTokenDetails(&s.Usage)
	isOtherResource := existing.resource != s.Resource
	replaces := !existing.isReleased() && arrived.takesPrecedence(existing)
	if replaces {
		existing.setSpan(trace, s)
		existing.state = unpublished
	}
	switch {
	case replaces && !isConcurrent:
		// A cache hit had arrived before its call.
		x.overlaps.update(sequence, tenant, s, now)
	case isConcurrent && isOtherResource:
		// The other libraries of each process have to find the record.
		x.overlaps.add(sequence, tenant, s, now)
	}
	// A response stays in the index for as long as a cache repeats it.
	if existing.inSeveralTraces && existing.state == releasedCounted && x.entries.isNearEviction(sequence, now-x.window/4) {
		renewed := *existing
		renewed.next = 0
		x.entries.add(key, renewed, now)
	}
}

// claim repeats join, and stores the outcome. role is that of the call's usage before the claim.
func (x *recordIndex) claim(call localCall, role usage.Role, now time.Duration) modelcall.Join {
	x.correctCounts(call, now)
	join, _ := x.join(call)
	state := releasedCounted
	// A roll-up's tokens count in this trace in any case, on its descendants.
	if duplicate := join.CrossTraceDuplicate; duplicate != nil && !duplicate.Counted && role != usage.Rollup {
		state = releasedDuplicate
	}
	x.setState(call, state)
	return join
}

func (x *recordIndex) publish(call localCall, state recordState, now time.Duration) {
	x.correctCounts(call, now)
	x.setState(call, state)
}

// correctCounts updates the records whose counts a confirmed convention has corrected since their spans arrived.
func (x *recordIndex) correctCounts(call localCall, now time.Duration) {
	for _, model := range call.Records() {
		if !model.IsCorrected() {
			continue
		}
		sequence, entry := x.find(call.tenant, call.trace, &model.SpanMetadata)
		if entry != nil && entry.refersTo(call.trace, model.ID) && !entry.isReleased() &&
			entry.input+entry.output < model.Usage[genai.Input]+model.Usage[genai.Output] {
			entry.setSpan(call.trace, &model.SpanMetadata)
			x.overlaps.update(sequence, call.tenant, &model.SpanMetadata, now)
		}
	}
}

// setState sets the state of the records of call, except where another trace takes precedence.
func (x *recordIndex) setState(call localCall, state recordState) {
	// The record of a cached response's id belongs to the call that was billed.
	if call.IsCached || x.cached.find(call) != nil {
		return
	}
	input, output := call.Usage[genai.Input], call.Usage[genai.Output]
	for _, model := range call.Records() {
		_, entry := x.find(call.tenant, call.trace, &model.SpanMetadata)
		switch {
		case entry == nil:
		case entry.state == releasedCounted:
			if state == releasedCounted {
				entry.input, entry.output = max(entry.input, input), max(entry.output, output)
			}
		case state == releasedCounted:
			entry.setSpan(call.trace, &model.SpanMetadata)
			entry.input, entry.output = input, output
			fallthrough
		case entry.trace == call.trace:
			entry.state = state
			entry.inRun = model.Run() != nil
		}
	}
}

// join compares call with its records in other traces, and returns the traces among those that are not released
// yet. The record that counts is one that was released as counted, or else the one that takes precedence.
func (x *recordIndex) join(call localCall) (join modelcall.Join, dependencies []pcommon.TraceID) {
	join = modelcall.Join{CallIndex: call.Index, Usage: call.Usage}
	if call.IsCached {
		return join, nil
	}
	if cached := x.cached.find(call); cached != nil && !call.Primary.Released {
		join.CrossTraceDuplicate = cached
		return join, nil
	}
	for _, model := range call.Records() {
		sequence, own := x.find(call.tenant, call.trace, &model.SpanMetadata)
		// A standalone record may have the token details of a record on another replica.
		if own == nil || (own.next == 0 && !own.inSeveralTraces && !own.isStandalone) {
			continue
		}
		join.HasRemoteRecord = join.HasRemoteRecord || own.inSeveralTraces
		own.copyTokenDetails(&join.Usage)
		group, _ := x.overlaps.appendGroup(make([]*record, 0, maxGroupSize), sequence)
		for _, other := range group {
			// A released record stays in its group even if a later span of call shows that it is of another call.
			if other.trace == call.trace || (other != own && other.isReleased() && slices.ContainsFunc(call.Records(), other.conflictsWith)) {
				continue
			}
			if !other.isReleased() {
				dependencies = append(dependencies, other.trace)
			}
			if other.isCallOfOtherRun(own, model) {
				continue
			}
			other.copyTokenDetails(&join.Usage)
			join.HasRemoteRecord = true
			join.HasRemoteRecordInRun = join.HasRemoteRecordInRun || other.inRun
			isDecided := call.Primary.Released || (join.CrossTraceDuplicate != nil && join.CrossTraceDuplicate.Counted)
			if !isDecided && countsInstead(other, own, group, call.trace) {
				join.CrossTraceDuplicate = other.toDuplicateOf(model, other == own)
			}
		}
	}
	return join, dependencies
}

// countsInstead reports whether other, a record of another trace in group, prevents trace from counting the call.
func countsInstead(other, own *record, group []*record, trace pcommon.TraceID) bool {
	switch other.state {
	case releasedCounted:
		return true
	case releasedDuplicate:
		// Another record of the group counts the response, and it may belong to trace.
		return other == own && !slices.ContainsFunc(group, func(r *record) bool { return r.trace == trace })
	case buffered:
		// A replica doesn't learn of records in runs, and so counts its standalone one in any case.
		if other.isImported && other != own && !own.isStandalone {
			return true
		}
		return !slices.ContainsFunc(group, func(r *record) bool { return r.trace == trace && !other.takesPrecedence(r) })
	}
	return false
}

// modelNameCache is a direct-mapped cache, which avoids parsing the few model names that recur.
type modelNameCache [256]struct {
	hash   uint64
	parsed genai.ModelName
}

func (c *modelNameCache) parse(name string) genai.ModelName {
	hash := xxhash.Sum64String(name)
	entry := &c[hash%uint64(len(c))]
	if entry.hash != hash {
		entry.hash, entry.parsed = hash, genai.ParseModelName(name)
	}
	return entry.parsed
}
