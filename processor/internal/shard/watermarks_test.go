package shard

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

func TestWatermarksArePerServiceUpToTheLimit(t *testing.T) {
	w := watermarks{global: 10}
	getWatermark := func(id correlate.Tenant, service string) record.EvictionWatermark {
		return w.get(id, []resourcescope.Use{{Scope: &resourcescope.Entry{Service: service}}})
	}
	w.recordEviction(tracestate.Owner{Tenant: 1, Service: "shop"}, time.Unix(0, 50), time.Hour)
	w.recordEviction(tracestate.Owner{Tenant: 1, Service: "shop"}, time.Unix(0, 40), time.Hour)
	assert.Equal(t, record.EvictionWatermark{Service: 50, Tenant: 50}, getWatermark(1, "shop"))
	assert.Equal(t, record.EvictionWatermark{Service: 10, Tenant: 50}, getWatermark(1, "bank"))
	assert.Equal(t, record.EvictionWatermark{Service: 10, Tenant: 10}, getWatermark(2, "shop"))

	for i := range int64(2 * maxWatermarks) {
		w.recordEviction(tracestate.Owner{Tenant: 3, Service: fmt.Sprint(i)}, time.Unix(0, 100+i), time.Hour)
	}
	assert.LessOrEqual(t, len(w.byService), maxWatermarks)
	for i := range int64(2 * maxWatermarks) {
		require.GreaterOrEqual(t, getWatermark(3, fmt.Sprint(i)).Service, 100+i)
	}
}
