package shard

import (
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
)

// metricFlushInterval is how long result metrics may lag while spans keep arriving.
// Flushing hundreds of series at each tick would cost as much as the rules do.
const metricFlushInterval = time.Second

// A metricReporter reports the metrics of a shard's results once the journal has stored those results.
// A result that a crash loses is evaluated again at the next start, so it would otherwise count twice.
type metricReporter struct {
	*telemetry.MetricBuffer
	// journal is nil without storage.
	journal *journal.Journal
	// nextFlush is the time from which the next flush is due.
	nextFlush time.Duration
	// synced is closed once the results of the staged metrics are stored. It is nil while none are staged.
	synced <-chan struct{}
}

// requestFlush makes the next flush due at once.
func (r *metricReporter) requestFlush() { r.nextFlush = 0 }

// flushIfDue never waits for the storage. The flusher must have passed every result so far to the journal.
func (r *metricReporter) flushIfDue(now time.Duration) {
	select {
	case <-r.synced:
		r.FlushStaged()
		r.synced = nil
	default:
	}
	if r.synced != nil || now < r.nextFlush {
		return
	}
	r.nextFlush = now + metricFlushInterval
	if r.journal == nil {
		r.Flush()
		return
	}
	hasChanges := r.Stage()
	if hasChanges {
		r.synced = r.journal.Sync()
	}
}
