package shard

import (
	"maps"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// maxWatermarks bounds the services with their own watermark, since senders choose the names.
const maxWatermarks = 4096

// watermarks has the latest arrival time of any open trace whose state was evicted
// before its timeout, in nanoseconds since the epoch.
type watermarks struct {
	// global applies to every tenant. Initially it is the start time, or that of the first start with this storage.
	global    int64
	byService map[tracestate.Owner]int64
	byTenant  map[correlate.Tenant]int64
}

// recordEviction records the eviction of an open trace whose last span arrived at lastArrival.
func (w *watermarks) recordEviction(owner tracestate.Owner, lastArrival time.Time, runTimeout time.Duration) {
	if len(w.byService) >= maxWatermarks {
		w.prune(lastArrival.Add(-runTimeout).UnixNano())
	}
	watermark := lastArrival.UnixNano()
	// The zero owner represents all that the store doesn't distinguish.
	if _, found := w.byService[owner]; !found && (len(w.byService) >= maxWatermarks || owner == tracestate.Owner{}) {
		w.global = max(w.global, watermark)
		return
	}
	if w.byService == nil {
		w.byService = map[tracestate.Owner]int64{}
		w.byTenant = map[correlate.Tenant]int64{}
	}
	w.byService[owner] = max(w.byService[owner], watermark)
	w.byTenant[owner.Tenant] = max(w.byTenant[owner.Tenant], watermark)
}

// prune deletes the watermarks before cutoff. If more than half of maxWatermarks remain,
// it merges them into the global one, so that it is not called again at once.
func (w *watermarks) prune(cutoff int64) {
	maps.DeleteFunc(w.byService, func(_ tracestate.Owner, watermark int64) bool { return watermark < cutoff })
	maps.DeleteFunc(w.byTenant, func(_ correlate.Tenant, watermark int64) bool { return watermark < cutoff })
	if len(w.byService) > maxWatermarks/2 {
		for _, watermark := range w.byTenant {
			w.global = max(w.global, watermark)
		}
		w.byService, w.byTenant = nil, nil
	}
}

// get returns the watermark for a trace of tenant with spans in scopes.
func (w *watermarks) get(tenant correlate.Tenant, scopes []resourcescope.Use) record.EvictionWatermark {
	watermark := record.EvictionWatermark{Service: w.global, Tenant: max(w.global, w.byTenant[tenant])}
	if watermark.Tenant > w.global {
		for _, use := range scopes {
			watermark.Service = max(watermark.Service, w.byService[tracestate.Owner{Tenant: tenant, Service: use.Scope.Service}])
		}
	}
	return watermark
}
