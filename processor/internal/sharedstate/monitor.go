package sharedstate

import (
	"context"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

const (
	statusKey = keyPrefix + "status"
	// pollInterval applies while the storage is available, and probeInterval while it is not.
	pollInterval, probeInterval = 5 * time.Second, time.Second
)

// Status has the times that all replicas share, in nanoseconds since the epoch. They only advance.
type Status struct {
	// CompleteSince is the time since which the storage has received and kept every release.
	CompleteSince int64
	// LastChange is when a replica last started or stopped, which is when traces move.
	LastChange int64
	// LastLoss is like CompleteSince, but zero if the storage has missed nothing since the first replica started.
	LastLoss int64
}

func (s *Status) listFields(c *pack.Coder) {
	c.Time(1, &s.CompleteSince)
	c.Time(2, &s.LastChange)
	c.Time(3, &s.LastLoss)
}

// A monitor polls the shared [Status], and is the circuit breaker of the client.
type monitor struct {
	pool    *pool
	onError func(error)
	// onChange is called when LastChange has advanced, until it succeeds.
	onChange func(context.Context) error
	// refreshInterval is how often the status is written so that it doesn't expire.
	refreshInterval time.Duration

	isAvailable atomic.Bool
	failed      chan struct{}
	// hasLoss and hasChange advance CompleteSince and LastChange at the next poll that succeeds.
	hasLoss, hasChange atomic.Bool
	// localLoss is a lower bound for LastLoss.
	localLoss atomic.Int64
	status    atomic.Pointer[Status]

	// The remaining fields are for poll, which must not be called concurrently.
	lastWrite     time.Time
	handledChange int64
}

func (m *monitor) getStatus() (status Status) {
	if current := m.status.Load(); current != nil {
		status = *current
	}
	return status
}

func (m *monitor) recordLoss() { m.hasLoss.Store(true) }

func (m *monitor) recordChange(hasLoss bool) {
	m.hasChange.Store(true)
	if hasLoss {
		m.recordLoss()
	}
}

// recordFailure opens the circuit. Other replicas probably fail too, so it counts as a loss.
func (m *monitor) recordFailure(err error) {
	m.recordLoss()
	m.onError(err)
	if m.isAvailable.Swap(false) {
		select {
		case m.failed <- struct{}{}:
		default:
		}
	}
}

// run polls until ctx is done.
func (m *monitor) run(ctx context.Context) {
	for ctx.Err() == nil {
		interval := probeInterval
		if m.isAvailable.Load() {
			interval = max(min(pollInterval, m.refreshInterval), probeInterval)
		}
		select {
		case <-time.After(interval):
			m.poll(ctx)
		case <-m.failed:
		case <-ctx.Done():
		}
	}
}

func (m *monitor) poll(ctx context.Context) {
	err := m.exchangeStatus(ctx)
	if lastChange := m.getStatus().LastChange; err == nil && lastChange != m.handledChange {
		if err = m.onChange(ctx); err == nil {
			m.handledChange = lastChange
		}
	}
	if err == nil {
		m.isAvailable.Store(true)
	} else if ctx.Err() == nil {
		m.recordFailure(err)
	}
}

func (m *monitor) exchangeStatus(ctx context.Context) error {
	value, err := m.pool.get(ctx, statusKey)
	if err != nil {
		return err
	}
	var stored Status
	// Without a status, the storage is new or has lost its data.
	isEmpty := !pack.Unmarshal(value, stored.listFields)
	now, known := time.Now(), m.getStatus()
	merged := Status{max(known.CompleteSince, stored.CompleteSince), max(known.LastChange, stored.LastChange), max(known.LastLoss, stored.LastLoss)}
	hasLoss := m.hasLoss.Swap(false) || (isEmpty && known != Status{})
	merged.LastLoss = max(merged.LastLoss, m.localLoss.Load())
	if hasLoss {
		merged.LastLoss = max(merged.LastLoss, now.UnixNano())
	}
	if hasLoss || isEmpty {
		merged.CompleteSince = max(merged.CompleteSince, now.UnixNano())
	}
	if m.hasChange.Swap(false) || isEmpty {
		// It must advance even if this replica's clock is behind.
		merged.LastChange = max(merged.LastChange+1, now.UnixNano())
	}
	m.status.Store(&merged)
	// A write is also the probe for a storage that is read-only or full.
	if merged == stored && m.isAvailable.Load() && now.Sub(m.lastWrite) < m.refreshInterval {
		return nil
	}
	m.lastWrite = now
	return m.pool.write(ctx, storage.SetOperation(statusKey, pack.Marshal(merged.listFields)))
}
