package shard

import (
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/logqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
)

// maxOriginResources bounds the resources in one trace's state. The others are only in the cache.
const maxOriginResources = 64

// An emitter adds their resource and tenant to the log records of results, and collects them into batches. The flusher
// stores those in one transaction with the state that says they were emitted, and then has them dispatched.
//
// A shard without log records has a nil emitter, whose methods then do nothing.
type emitter struct {
	settings *Settings
	group    *Group
	// stateWriter is nil without storage.
	stateWriter *journal.Flush
	// written is closed once the newest record is stored. It is nil if there is none, and without storage.
	written <-chan struct{}

	// builder has records of identity.
	builder   logqueue.Builder
	identity  tenant.Identity
	batches   []*logqueue.Batch
	transfers []*recountRequest
}

func newEmitter(g *Group, stateWriter *journal.Flush) *emitter {
	if g.settings.LogQueue == nil {
		return nil
	}
	return &emitter{settings: &g.settings, group: g, stateWriter: stateWriter}
}

// cacheOrigin must be called before the release of t is decided.
func (e *emitter) cacheOrigin(t *buffer.Trace) {
	if e != nil {
		e.settings.Origins.Add(t.Queue().Tenant, t.Held.Scopes)
	}
}

// packOrigin returns a state update with what the later records of result's trace need, and its state lacks. Resources can double
// the state of a finished trace, so without replicas that relies on the cache, and on storeResources after a restart.
func (e *emitter) packOrigin(id correlate.Tenant, result *evaluate.Result) []byte {
	if e == nil || !result.HasGenAI {
		return nil
	}
	var update record.StateUpdate
	stored := result.State()
	if id != 0 && stored.Tenant == "" {
		update.Tenant = string(e.settings.Origins.FindIdentity(id))
	}
	if result.Open || result.HasPending || e.settings.Replicas != nil {
		update.Resources = e.listMissingResources(id, result)
	}
	return record.AppendUpdate(nil, &update)
}

// storeResources adds the resources of result's GenAI spans to the journal's next write, which must have the state of its trace.
func (e *emitter) storeResources(id correlate.Tenant, result *evaluate.Result) {
	if e == nil || !result.HasGenAI {
		return
	}
	for _, n := range result.Tree().Nodes {
		if n.IsGenAI() {
			e.stateWriter.AddResource(n.Resource, func() string { return string(e.settings.Origins.FindResource(id, n.Resource)) })
		}
	}
}

// listMissingResources returns the resources of result's GenAI spans that its state lacks.
func (e *emitter) listMissingResources(id correlate.Tenant, result *evaluate.Result) (missing []record.Resource) {
	stored := result.State().Resources
	for _, n := range result.Tree().Nodes {
		if len(stored)+len(missing) >= maxOriginResources {
			break
		}
		if !n.IsGenAI() || stored[n.Resource] != "" || slices.ContainsFunc(missing, func(r record.Resource) bool { return r.ID == n.Resource }) {
			continue
		}
		if resource := e.settings.Origins.FindResource(id, n.Resource); resource != "" {
			missing = append(missing, record.Resource{ID: n.Resource, Encoded: string(resource)})
		}
	}
	return missing
}

// addResult adds the records and transfers of result, whose trace belongs to the tenant with id.
func (e *emitter) addResult(id correlate.Tenant, result *evaluate.Result) {
	if e == nil || len(result.Records)+len(result.Transfers) == 0 {
		return
	}
	state := result.State()
	identity := tenant.Identity(state.Tenant)
	if id != 0 && identity == "" {
		identity = e.settings.Origins.FindIdentity(id)
	}
	for _, transfer := range result.Transfers {
		e.addTransfer(evaluate.TraceKey{Tenant: id, Trace: transfer.Trace}, identity, transfer.Update)
	}
	if id != 0 && identity == "" {
		// Without its metadata, a record would go to another tenant's account.
		e.settings.Telemetry.RecordDroppedRecords(telemetry.DroppedUnknownTenant, len(result.Records), nil)
		return
	}
	if identity != e.identity {
		e.finishBatch()
		// A batch that waits would otherwise retain the state log that identity is a part of.
		e.identity = tenant.Identity(strings.Clone(string(identity)))
	}
	now := pcommon.NewTimestampFromTime(time.Now())
	for i := range result.Records {
		if e.builder.EstimateBytes() >= e.settings.LogQueue.MaxRequestBytes() {
			e.finishBatch()
		}
		target := e.builder.Append(e.findResource(id, state, &result.Records[i]))
		result.Records[i].WriteTo(target)
		target.SetObservedTimestamp(now)
	}
	if e.stateWriter != nil {
		e.written = e.stateWriter.Written()
	}
}

// addTransfer adds identity to update, since target may have no state.
func (e *emitter) addTransfer(target evaluate.TraceKey, identity tenant.Identity, update []byte) {
	log := record.AppendUpdate(slices.Clone(update), &record.StateUpdate{Tenant: string(identity)})
	request := &recountRequest{key: target, records: log}
	if e.stateWriter != nil {
		request.references = []reference{e.stateWriter.AddTransfer(journal.Transfer{Target: target, Log: log})}
	}
	e.transfers = append(e.transfers, request)
}

// findResource returns a resource with only the service's name if that of r is no longer known.
func (e *emitter) findResource(id correlate.Tenant, state *record.TraceState, r *logrecord.Record) logqueue.Resource {
	if resource := state.Resources[r.Resource]; resource != "" {
		return logqueue.Resource(resource)
	}
	if resource := e.settings.Origins.FindResource(id, r.Resource); resource != "" {
		return resource
	}
	spans := ptrace.NewResourceSpans()
	if r.Service != "" {
		spans.Resource().Attributes().PutStr("service.name", r.Service)
	}
	return logqueue.EncodeResource(spans)
}

// finishBatch adds the builder's records to the journal's next write.
func (e *emitter) finishBatch() {
	if e == nil || e.builder.EstimateBytes() == 0 {
		return
	}
	batch := &logqueue.Batch{LogBatch: e.builder.Build(string(e.identity))}
	if e.stateWriter != nil {
		batch.Stored = e.stateWriter.AddLogBatch(&batch.LogBatch)
	}
	e.batches = append(e.batches, batch)
}

// dispatch passes on the batches and the transfers. It must be called after the journal's write has started.
func (e *emitter) dispatch() {
	if e == nil {
		return
	}
	for _, batch := range e.batches {
		e.settings.LogQueue.Enqueue(batch)
	}
	e.batches = nil
	for _, request := range e.transfers {
		e.group.postRecount(request)
	}
	e.transfers = nil
}

// getWritten returns e.written, or nil.
func (e *emitter) getWritten() <-chan struct{} {
	if e == nil {
		return nil
	}
	return e.written
}
