package shard

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// A flusher collects the traces that one tenant releases together, writes their state
// to the journal, and passes their spans to the tenant's send queues.
type flusher struct {
	settings *Settings
	packer   sendqueue.Packer
	// stateWriter is nil without storage.
	stateWriter *journal.Flush
	// emitter is nil without log records.
	emitter *emitter

	items            [memorylimit.DestinationCount][]*sendqueue.Item
	removed          removedSpans
	redeliveredCount int
}

// removedSpans describes the spans that go to no send queue.
type removedSpans struct {
	scopes []resourcescope.Use
	// checkpoints has each span's checkpoint. It is empty without storage.
	checkpoints []*journal.Checkpoint
	// Of totalCount spans, metadataOnlyCount were forwarded on arrival, and duplicateCount are identical to another span.
	// A rule's action has dropped the rest.
	totalCount, metadataOnlyCount, duplicateCount int
}

func (r *removedSpans) add(use resourcescope.Use, checkpoint *journal.Checkpoint) {
	r.scopes = resourcescope.AddUse(r.scopes, use)
	r.totalCount += use.SpanCount
	if checkpoint != nil {
		r.checkpoints = append(r.checkpoints, slices.Repeat([]*journal.Checkpoint{checkpoint}, use.SpanCount)...)
	}
}

// addMetadataOnly adds the metadata-only spans among scopes, and returns their number.
func (r *removedSpans) addMetadataOnly(scopes []resourcescope.Use, checkpoint *journal.Checkpoint) (spanCount int) {
	for _, use := range scopes {
		if use.Scope.IsMetadataOnly() {
			r.add(use, checkpoint)
			spanCount += use.SpanCount
		}
	}
	r.metadataOnlyCount += spanCount
	return spanCount
}

// noDestination is the destination of a removed span.
const noDestination = memorylimit.DestinationCount

var destinationByAction = [...]memorylimit.Destination{
	rule.Annotate: memorylimit.Main, rule.Quarantine: memorylimit.Quarantine, rule.Drop: noDestination,
}

func newFlusher(g *Group) *flusher {
	settings := &g.settings
	f := &flusher{settings: settings, packer: sendqueue.Packer{Repairs: settings.Repairs}}
	if settings.Journal != nil {
		f.stateWriter = settings.Journal.NewFlush()
	}
	f.emitter = newEmitter(g, f.stateWriter)
	return f
}

// addTrace takes ownership of t's held spans. result is nil if t was not evaluated.
func (f *flusher) addTrace(t *buffer.Trace, result *evaluate.Result, now time.Duration) {
	checkpoint := f.storeRelease(t, result, now)
	if result != nil && result.HasCopies {
		f.countRedelivered(result)
	}
	metadataOnlyCount := f.removed.addMetadataOnly(t.Held.Scopes, checkpoint)
	if metadataOnlyCount == t.Held.Count {
		return
	}
	release := sendqueue.Release{Trace: t.Key.Trace, Spans: &t.Held, Checkpoint: checkpoint}
	if result == nil {
		var empty record.Decision
		packed := empty.Pack(nil)
		release.Decision = func(int) (*record.Decision, []byte) { return &empty, packed }
		f.items[memorylimit.Main] = f.packer.Pack(f.items[memorylimit.Main], &release, nil)
		return
	}
	release.Decision = func(i int) (*record.Decision, []byte) { return result.Spans[i].Decision, result.Packed(i) }
	if destination := destinationByAction[result.Spans[0].Decision.Action]; destination != noDestination && !result.HasMixedActions && !result.HasCopies {
		f.items[destination] = f.packer.Pack(f.items[destination], &release, nil)
		return
	}
	destinations := f.routeSpans(&release, result)
	for destination := range memorylimit.DestinationCount {
		if slices.Contains(destinations, destination) {
			f.items[destination] = f.packer.Pack(f.items[destination], &release, func(i int) bool { return destinations[i] == destination })
		}
	}
}

func (f *flusher) countRedelivered(result *evaluate.Result) {
	for i := range result.Spans {
		if result.Spans[i].Copy {
			f.redeliveredCount++
		}
	}
}

// storeRelease adds the new records of t.Log to the journal, and returns the held spans' checkpoint.
func (f *flusher) storeRelease(t *buffer.Trace, result *evaluate.Result, now time.Duration) *journal.Checkpoint {
	if f.stateWriter == nil {
		return nil
	}
	if result != nil && (result.HasGenAI || t.Flags.HasAny(tracestate.HasRecordAttribute) || len(result.Records)+len(result.Transfers) > 0) {
		f.storeLog(&t.State, getService(t), getTTLStart(t, now))
		f.emitter.storeResources(t.Key.Tenant, result)
	}
	return f.stateWriter.NewCheckpoint(t.Requests, t.Journal, t.Held.Count)
}

// storeLog adds the new records of state.Log to the journal, if there is one.
func (f *flusher) storeLog(state *tracestate.State, service string, ttlStart time.Duration) {
	if f.stateWriter == nil {
		return
	}
	if state.Journal == nil {
		state.Journal = f.settings.Journal.NewStateLog()
	}
	part := f.takeLogPart(state, ttlStart)
	part.Service = service
	f.stateWriter.Add(state.Journal, &part)
}

// storePassthrough writes state if the passthrough spans of batch, which no stored request has, may have attributes for its log records.
func (f *flusher) storePassthrough(state *tracestate.State, batch *buffer.TraceBatch) {
	if batch.PassthroughCount > 0 && batch.Flags.HasAny(tracestate.HasRecordAttribute) && !state.Flags.HasAny(tracestate.Unevaluated) {
		f.storeLog(state, batch.Service, batch.ArrivalTime)
		f.writeState()
	}
}

// takeLogPart returns the records of state.Log that are not in the journal, which the caller adds to it.
func (f *flusher) takeLogPart(state *tracestate.State, ttlStart time.Duration) journal.StateLogPart {
	unstored := state.Log[state.Journal.StoredBytes:]
	state.Journal.StoredBytes = len(state.Log)
	return journal.StateLogPart{
		Key: state.Key, Time: f.settings.Clock.Time(ttlStart), Log: unstored,
		HasRoot: state.Flags.HasAny(tracestate.HasRoot), Open: state.Flags.HasAny(tracestate.Open), HasGaps: state.Flags.HasAny(tracestate.HasGaps),
	}
}

// writeState starts to write what has been added to the journal, and passes on the log records. The state logs must all belong to one tenant.
func (f *flusher) writeState() {
	f.emitter.finishBatch()
	if f.stateWriter != nil {
		f.stateWriter.Write()
	}
	f.emitter.dispatch()
}

// writeLastUpdate writes the log records of a state log that is discarded or compacted next. It stores them with
// update, which says that they were emitted, since storage can keep the log's spans for longer than memory does.
func (f *flusher) writeLastUpdate(state *tracestate.State, update string, isCompacted bool) {
	if f.emitter != nil && state.Journal != nil && (update != "" || isCompacted) {
		part := f.takeLogPart(state, f.settings.Clock.Now())
		part.Log = append(slices.Clip(part.Log), update...)
		part.IsCompacted = isCompacted
		f.stateWriter.Add(state.Journal, &part)
	}
	f.writeState()
}

// writeTimeout writes the log records of a trace that has timed out. If its stored state outlives them or has undelivered
// spans, it adds the update of that last evaluation, so that the timeout is not reported again after a restart.
func (f *flusher) writeTimeout(entry *tracestate.Entry, update []byte, now time.Duration) {
	if entry.Journal.IsShared() || (entry.Journal != nil && f.emitter != nil) {
		f.stateWriter.Add(entry.Journal, &journal.StateLogPart{
			Key: entry.Key, Time: f.settings.Clock.Time(now), Service: entry.Owner().Service, HasRoot: entry.Flags.HasAny(tracestate.HasRoot), Log: update,
		})
	}
	f.writeState()
}

// routeSpans returns each span's destination, and records the removed spans. Of
// byte-identical spans only the first is forwarded.
func (f *flusher) routeSpans(release *sendqueue.Release, result *evaluate.Result) (destinations []memorylimit.Destination) {
	type content struct {
		scope *resourcescope.Entry
		id    pcommon.SpanID
		// hash stands for the record, whose decoded texts may take many times the memory of the trace.
		hash uint64
	}
	seen := map[content]bool{}
	for scope, record := range release.Spans.All() {
		if scope.IsMetadataOnly() {
			destinations = append(destinations, noDestination)
			continue
		}
		span := &result.Spans[len(destinations)]
		destination := destinationByAction[span.Decision.Action]
		if result.HasCopies && !span.ID.IsEmpty() {
			key := content{scope, span.ID, record.Hash(0)}
			if seen[key] {
				destination = noDestination
				f.removed.duplicateCount++
			}
			seen[key] = true
		}
		if destination == noDestination {
			f.removed.add(resourcescope.Use{Scope: scope, SpanCount: 1}, release.Checkpoint)
		}
		destinations = append(destinations, destination)
	}
	return destinations
}

// flush passes on all traces that have been added. They must belong to owner.
func (f *flusher) flush(owner *tenant.State) {
	f.writeState()
	for _, checkpoint := range f.removed.checkpoints {
		checkpoint.MarkDelivered(1)
	}
	f.settings.Telemetry.RedeliveredSpans.Add(f.redeliveredCount)
	f.redeliveredCount = 0
	for destination, items := range f.items {
		if len(items) > 0 {
			owner.SendQueues[destination].Enqueue(items)
		}
		clear(items)
		f.items[destination] = items[:0]
	}
	if removed := &f.removed; removed.totalCount > 0 {
		f.settings.Telemetry.Spans.RemoveHeld(removed.totalCount-removed.metadataOnlyCount-removed.duplicateCount, removed.duplicateCount)
		owner.Memory.Add(owner.Scopes.Unref(removed.scopes))
		owner.Unref(removed.totalCount)
	}
	f.removed = removedSpans{}
}
