package shard

import (
	"sync/atomic"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sharedstate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// A message is anything in an inbox other than spans. This file has all message types.
type message interface {
	// handle runs on the goroutine of the receiving shard.
	handle(s *shard)
}

// A shardQuery is a trace's wait for the traces that it depends on to be indexed.
type shardQuery struct {
	replyTo *inbox
	// trace is only for the shard that owns replyTo.
	trace        *buffer.Trace
	pendingCount atomic.Int64
}

// An indexRequest asks the owner of key to bring the correlation index up to date for that trace.
type indexRequest struct {
	key   evaluate.TraceKey
	query *shardQuery
}

func (m indexRequest) handle(s *shard) {
	now := s.settings.Clock.Now()
	if t := s.buffer.Find(m.key); t != nil {
		s.evaluator.indexTrace(&t.State, &t.Held, now)
	} else if state := s.states.store.Find(m.key); state != nil {
		s.evaluator.indexTrace(&state.State, nil, now)
	}
	pendingCount := m.query.pendingCount.Add(-1)
	if pendingCount == 0 {
		m.query.replyTo.post(indexResponse{m.query.trace})
	}
}

// An indexResponse says that all index requests for trace have been handled.
type indexResponse struct{ trace *buffer.Trace }

func (m indexResponse) handle(*shard) {
	// The trace may have been released meanwhile, because of its size.
	if m.trace.Queue() != nil && m.trace.Phase == buffer.QueryingShards {
		m.trace.Phase = buffer.Ready
		m.trace.SetDeadline(0)
	}
}

// A leaseResponse answers the request of the transaction for key.
type leaseResponse struct {
	key    evaluate.TraceKey
	lease  *sharedstate.Lease
	failed bool
}

func (m leaseResponse) handle(s *shard) {
	tx := s.replicas.pending[m.key]
	tx.lease = m.lease
	tx.failed = m.failed
	if t := s.buffer.Find(m.key); t != nil {
		t.Phase = buffer.Ready
		t.SetDeadline(0)
		return
	}
	s.replicas.takeTransaction(m.key)
	finish := s.states.sharedExpiry.finish
	if tx.recount != nil {
		finish = s.recounter.finish
	}
	s.evaluator.runWithRecover(m.key, func() { finish(tx, s.settings.Clock.Now()) })
}

// traceMoved says that another replica has had spans of the trace key.
type traceMoved struct{ key evaluate.TraceKey }

func (m traceMoved) handle(s *shard) {
	if t := s.buffer.Find(m.key); t != nil && t.Phase < buffer.QueryingShards && !s.shuttingDown {
		s.replicas.prefetch(t)
	}
}

// handover has traces that stopped replicas have left to the others.
type handover []sharedstate.HandoverEntry

func (m handover) handle(s *shard) {
	now, rules := s.settings.Clock.Now(), s.settings.Evaluation.Rules
	for i := range m {
		entry := &m[i]
		appendMissing := func(state *tracestate.State) {
			state.AppendLog(sharedstate.SubtractLog(string(entry.Log), string(state.Log), rules), rules)
		}
		switch t := s.buffer.Find(entry.Trace); {
		case s.replicas.pending[entry.Trace] != nil:
		case t != nil:
			s.buffer.UpdateState(t, func() { appendMissing(&t.State) })
		case len(entry.Log) == 0:
			s.states.sharedExpiry.adopt(entry.Trace, entry.Service, now+time.Until(time.Unix(0, entry.Expires)))
		default:
			s.states.store.Update(entry.Trace, entry.Service, func(state *tracestate.Entry) {
				appendMissing(&state.State)
				if state.Expires == clock.Never {
					state.Expires = now + time.Until(time.Unix(0, entry.Expires))
				}
			})
		}
	}
	s.buffer.ReportMemory()
}

// indexChanged says that the correlation index has new joins for any of the spans of key.
type indexChanged struct{ key evaluate.TraceKey }

func (m indexChanged) handle(s *shard) {
	if t := s.buffer.Find(m.key); t != nil {
		t.LogIndex = nil
	} else if s.states.store.Find(m.key) != nil {
		s.states.store.Update(m.key, "", s.states.refreshJoins)
	}
}

func (m *recountRequest) handle(s *shard) { s.recounter.schedule(m, 0) }

// recoveryProgress says how far the stored requests have been replayed.
type recoveryProgress struct {
	stage RecoveryStage
	// pendingTenants have requests left to replay. It is empty if they are unknown.
	pendingTenants []correlate.Tenant
}

func (m recoveryProgress) handle(s *shard) {
	s.recovery = m
	if m.stage == Recovered {
		s.evaluator.savedDecisions = savedDecisions{}
	}
}

// A query sends the value of evaluate to result, once the shard has processed all batches that were added before it.
type query struct {
	evaluate func(*shard) bool
	result   chan<- bool
}

func (m query) handle(s *shard) { m.result <- m.evaluate(s) }

// shutdownStarted makes all present and future traces due.
type shutdownStarted struct{}

func (shutdownStarted) handle(s *shard) {
	s.shuttingDown = true
	s.recounter.startShutdown()
}
