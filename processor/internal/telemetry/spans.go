package telemetry

import (
	"sync"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
)

// SpanCounters maintains the invariant received = forwarded + dropped + discarded +
// failed + held. It is safe for concurrent use.
type SpanCounters struct {
	received, forwarded, quarantined, dropped, discarded, failed Counter

	mu   sync.Mutex
	held int
	// closed is set once the held spans have been accounted for at shutdown.
	closed bool
}

// AddHeld counts spans that have been accepted.
func (s *SpanCounters) AddHeld(spans int) {
	if s.changeHeld(spans) {
		s.received.Add(spans)
	}
}

// AddPassedThrough counts spans that were accepted and passed on at once.
func (s *SpanCounters) AddPassedThrough(spans int, forwarded bool) {
	s.received.Add(spans)
	if forwarded {
		s.forwarded.Add(spans)
	} else {
		s.failed.Add(spans)
	}
}

// RemoveHeld counts held spans that are dropped or discarded.
func (s *SpanCounters) RemoveHeld(dropped, discarded int) {
	if s.changeHeld(-dropped - discarded) {
		s.dropped.Add(dropped)
		s.discarded.Add(discarded)
	}
}

// AddSendOutcome counts held spans that have left a send queue.
func (s *SpanCounters) AddSendOutcome(outcome sendqueue.Outcome) {
	if s.changeHeld(-outcome.Accepted - outcome.Lost) {
		s.failed.Add(outcome.Lost)
		s.forwarded.Add(outcome.Accepted)
		if outcome.Destination == memorylimit.Quarantine {
			s.quarantined.Add(outcome.Accepted)
		}
	}
}

// HeldCount returns the number of spans that wait for a decision or for the next consumer.
func (s *SpanCounters) HeldCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held
}

// Close ends the counting, and returns the number of spans still held. Unless they are stored, they have failed.
func (s *SpanCounters) Close(stored bool) (remaining int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	remaining = s.held
	s.closed = true
	if !stored {
		s.failed.Add(remaining)
		s.held = 0
	}
	return remaining
}

func (s *SpanCounters) changeHeld(spans int) (counted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.held += spans
	}
	return !s.closed
}
