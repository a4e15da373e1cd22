// Package recovery replays the stored requests after a restart.
package recovery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/ingest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/shard"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
)

const retryInterval = time.Second

// Replay runs concurrently with new requests, since storage may have more than fits in
// memory. A tenant whose spans can't be delivered blocks no other tenant.
type Replay struct {
	Journal   *journal.Journal
	Ingester  *ingest.Ingester
	Shards    *shard.Group
	Telemetry *telemetry.Telemetry

	// deferredRequests has the tenant of each request that didn't fit in memory.
	deferredRequests map[*journal.Record]string
	// fullTenants has the tenants with a request that didn't fit in the current pass.
	fullTenants map[string]bool
}

// Run returns once all requests are buffered again, or ctx is done.
func (r *Replay) Run(ctx context.Context, requests []*journal.Record) {
	r.Telemetry.Log.Info("Recovering requests from storage", zap.Int("requests", len(requests)))
	r.deferredRequests = map[*journal.Record]string{}
	for ctx.Err() == nil {
		r.fullTenants = map[string]bool{}
		requests = slices.DeleteFunc(requests, func(request *journal.Record) bool { return r.tryFinishRequest(ctx, request) })
		if len(requests) == 0 {
			r.Shards.SetRecovery(shard.Recovered)
			return
		}
		r.Shards.SetRecovery(shard.Retrying, r.listPendingTenants(requests)...)
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
		}
	}
}

// listPendingTenants returns the requests' tenants, or none if any request couldn't be read.
func (r *Replay) listPendingTenants(requests []*journal.Record) (tenants []correlate.Tenant) {
	if len(r.deferredRequests) < len(requests) {
		return nil
	}
	for _, identity := range slices.Compact(slices.Sorted(maps.Values(r.deferredRequests))) {
		tenants = append(tenants, tenant.Identity(identity).ID())
	}
	return tenants
}

// tryFinishRequest replays record, or discards it if it is corrupt. It returns false if record has to be retried.
func (r *Replay) tryFinishRequest(ctx context.Context, record *journal.Record) bool {
	if identity, found := r.deferredRequests[record]; ctx.Err() != nil || (found && r.fullTenants[identity]) {
		return false
	}
	err := r.replayRequest(ctx, record)
	switch {
	case err == nil:
	case errors.Is(err, journal.ErrCorrupt):
		r.Telemetry.RecordCorruption(record.Key(), err)
		r.Journal.Unref(record)
	case errors.Is(err, memorylimit.ErrFull), ctx.Err() != nil:
		return false
	default:
		r.Telemetry.RecordStorageError(err)
		return false
	}
	delete(r.deferredRequests, record)
	return true
}

func (r *Replay) replayRequest(ctx context.Context, record *journal.Record) error {
	request, delivered, err := r.Journal.ReadRequest(ctx, record)
	if err != nil {
		return err
	}
	if !r.fullTenants[request.Tenant] {
		err = r.Ingester.Recover(ctx, record, request, delivered)
		if err == nil {
			return nil
		}
	}
	r.deferredRequests[record] = request.Tenant
	r.fullTenants[request.Tenant] = true
	return memorylimit.ErrFull
}
