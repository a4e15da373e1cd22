// Package session holds the span metadata that the listen command receives, and selects the runs and findings to print.
//
// Every result comes from a new audit of stored records, so that it is the one that check would give. A report audits
// all traces. A poll audits only the traces that are due and their related traces, so its cost is independent of the
// session's length.
//
// A poll may see a trace in part, because a span is exported only after its end, and each process exports on its own
// schedule. It therefore prints a finding at once only if a partial audit has it too. Any other finding is held until
// no run of the trace is known to be open, and exportDelay has passed without a new span.
package session

import (
	"maps"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

const (
	// PollInterval is how often [Session.Poll] must be called for a run to be printed within two seconds of its arrival.
	PollInterval = 200 * time.Millisecond
	// debounceDelay is how long after a span its trace is audited. The spans that arrive meanwhile share that audit.
	debounceDelay = time.Second
	// auditDelayPerRecord is about 20 times the CPU time that an audit takes for a record.
	auditDelayPerRecord = 100 * time.Microsecond
	// exportDelay exceeds the 5 s for which an SDK's batch processor holds a span by default.
	exportDelay = 7 * time.Second
	// pendingDelay is the idle time after which a trace whose run has not ended is shown as pending.
	pendingDelay = 30 * time.Second
)

// Session is safe for concurrent use.
type Session struct {
	maxBytes int
	minLevel rule.Level

	mu       sync.Mutex
	recorder *audit.Recorder
	store    *store
	// dueTimes has the traces whose output may be out of date, and when to audit each.
	dueTimes      map[*trace]time.Time
	evictedTraces int
}

// New returns a session that retains about maxBytes of metadata at most, and prints the findings from minLevel on.
func New(recorder *audit.Recorder, maxBytes int, minLevel rule.Level) *Session {
	return &Session{recorder: recorder, maxBytes: maxBytes, minLevel: minLevel, store: newStore(), dueTimes: map[*trace]time.Time{}}
}

// Add stores the metadata of the spans in batch.
func (s *Session) Add(batch ptrace.Traces, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for record, metadata := range s.recorder.ReadSpans(batch) {
		t := s.store.addRecord(record, now)
		if metadata.IsGenAI() && !t.id.IsEmpty() {
			t.hasGenAI = true
			s.store.indexSpan(t, metadata)
		}
		delay := debounceDelay
		if mayEndRun := metadata.Role == genai.Agent || metadata.ParentID.IsEmpty(); !mayEndRun {
			delay = computeAuditDelay(t)
		}
		s.scheduleAudit(t, now.Add(delay))
	}
	s.enforceLimit()
}

// computeAuditDelay grows with t's size, so that auditing a long run repeatedly takes a bounded share of the CPU.
func computeAuditDelay(t *trace) time.Duration {
	return max(debounceDelay, time.Duration(t.records.Count)*auditDelayPerRecord)
}

// AddLogs stores the call ids in logs.
func (s *Session) AddLogs(logs plog.Logs, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for record, calls := range s.recorder.ReadLogs(logs) {
		t := s.store.addRecord(record, now)
		s.store.indexIDs(t, calls...)
		s.scheduleAudit(t, now.Add(computeAuditDelay(t)))
	}
	s.enforceLimit()
}

// scheduleAudit makes t due at dueTime, unless it is due earlier.
func (s *Session) scheduleAudit(t *trace, dueTime time.Time) {
	if current, isScheduled := s.dueTimes[t]; t.hasGenAI && (!isScheduled || dueTime.Before(current)) {
		s.dueTimes[t] = dueTime
	}
}

// enforceLimit evicts a quarter of the limit at once, which amortizes the sorting of the traces.
func (s *Session) enforceLimit() {
	if s.store.bytes <= s.maxBytes {
		return
	}
	for _, t := range s.store.evictTo(s.maxBytes / 4 * 3) {
		delete(s.dueTimes, t)
		s.evictedTraces++
	}
}

// EvictedTraces returns the number of traces that were evicted to stay within the memory limit.
func (s *Session) EvictedTraces() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.evictedTraces
}

// Poll returns what has become printable by now, or nil if no trace is due.
func (s *Session) Poll(now time.Time) *Update {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := traceSet{}
	for t, dueTime := range s.dueTimes {
		if !dueTime.After(now) {
			due[t] = true
		}
	}
	return s.auditTraces(due, now, false)
}

// Flush returns all output that is scheduled or held, or nil. It must be called after the last span is added.
func (s *Session) Flush(now time.Time) *Update {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := traceSet{}
	for _, t := range s.store.traces {
		if _, isScheduled := s.dueTimes[t]; isScheduled || t.hasHeldOutput {
			due[t] = true
		}
	}
	return s.auditTraces(due, now, true)
}

func (s *Session) auditTraces(due traceSet, now time.Time, isFinal bool) *Update {
	if len(due) == 0 {
		return nil
	}
	for t := range due {
		delete(s.dueTimes, t)
	}
	// A due trace can change the result of a related one, whose own related traces are then needed as context.
	affected := s.store.listRelated(due)
	audited := s.store.listRelated(affected)
	maps.Copy(affected, due)
	maps.Copy(audited, affected)
	records := collectRecords(audited)
	newAudit := func(retention audit.Retention) *audit.Audit {
		a := s.recorder.NewAudit(retention)
		a.AddRecords(records)
		return a
	}
	selector := newSelector(newAudit, s.minLevel, now, isFinal)
	for t := range affected {
		// A trace with new spans is printed once it is due itself.
		if _, isScheduled := s.dueTimes[t]; isScheduled && now.Sub(t.lastArrival) < debounceDelay {
			delete(affected, t)
		}
	}
	update, retryTimes := selector.selectOutput(affected)
	for t, retryTime := range retryTimes {
		s.scheduleAudit(t, retryTime)
	}
	return update
}

// Snapshot returns an audit of every retained trace.
func (s *Session) Snapshot(retention audit.Retention) *audit.Audit {
	a, _ := s.snapshotTraces(retention, func(*trace) bool { return true })
	return a
}

// SnapshotEnded is like [Session.Snapshot], but omits the traces in progress, and returns their number.
// Those have printed nothing but pending runs, and are due or have a finding that a late span could refute.
func (s *Session) SnapshotEnded(retention audit.Retention) (_ *audit.Audit, omittedTraces int) {
	return s.snapshotTraces(retention, func(t *trace) bool {
		_, isScheduled := s.dueTimes[t]
		return (!isScheduled && !t.hasHeldFinding) || t.output.hasResult()
	})
}

func (s *Session) snapshotTraces(retention audit.Retention, isIncluded func(*trace) bool) (_ *audit.Audit, omittedTraces int) {
	s.mu.Lock()
	included := traceSet{}
	for _, t := range s.store.traces {
		if isIncluded(t) {
			included[t] = true
		}
	}
	omittedTraces = len(s.store.traces) - len(included)
	records := collectRecords(included)
	a := s.recorder.NewAudit(retention)
	s.mu.Unlock()
	a.AddRecords(records)
	return a, omittedTraces
}
