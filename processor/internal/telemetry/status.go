package telemetry

import (
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
)

// Bit flags for the conditions that make the component's status a recoverable error.
const (
	flagRefusing = 1 << iota
	flagRetrying
)

// statusReporter reports the component's status. It is safe for concurrent use.
type statusReporter struct {
	mu         sync.Mutex
	host       component.Host
	errorFlags atomic.Uint32
}

// SetHost sets the host that receives the component's status.
func (r *statusReporter) SetHost(host component.Host) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.host = host
}

// setError sets flag and reports err, or clears flag if err is nil.
func (r *statusReporter) setError(flag uint32, err error) {
	if (r.errorFlags.Load()&flag != 0) == (err != nil) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.errorFlags.Or(flag)
		componentstatus.ReportStatus(r.host, componentstatus.NewRecoverableErrorEvent(err))
	} else if r.errorFlags.And(^flag) == flag {
		componentstatus.ReportStatus(r.host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
}
