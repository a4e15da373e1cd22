// Package logrecordtest evaluates traces in several releases as a shard does, and collects their log records. Only tests use it.
package logrecordtest

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/window"
)

// NewSettings returns the default settings with the corpus's prices, and with all records.
func NewSettings(tb testing.TB, attributes ...string) *policy.Settings {
	config := policy.DefaultConfig()
	config.Prices.File = corpus.PriceFile()
	settings, err := config.Load(rule.Builtin())
	require.NoError(tb, err)
	return settings.WithRecords(policy.Records{Runs: true, Findings: true, Attributes: attributes})
}

// Stream has the state of one tenant's traces.
type Stream struct {
	// Records has each record as it is after packing and unpacking.
	Records []logrecord.Record
	// Total is what the metrics have counted.
	Total runstats.Measure
	// LoadCount is the number of spans that releases have loaded.
	LoadCount int

	settings  *policy.Settings
	index     *correlate.Index
	evaluator *evaluate.Evaluator
	traces    map[pcommon.TraceID]*traceState
	// order has the traces in the order of their first spans.
	order    []pcommon.TraceID
	recounts []logrecord.Transfer
}

type traceState struct {
	log, held []byte
	index     *window.Index
	isOpen    bool
}

func (s *traceState) getInput() evaluate.Input {
	size := s.index.Size()
	return evaluate.Input{IndexedLog: s.log[:size], Index: s.index, Log: string(s.log[size:]), Held: string(s.held)}
}

// NewStream returns a stream without traces.
func NewStream(settings *policy.Settings) *Stream {
	s := &Stream{traces: map[pcommon.TraceID]*traceState{}}
	s.Restart(settings)
	return s
}

// Restart keeps the state logs, and empties the correlation index.
func (s *Stream) Restart(settings *policy.Settings) {
	s.settings = settings
	s.index = correlate.New(correlate.Settings{Window: time.Hour, Tolerances: settings.Tolerances})
	s.evaluator = evaluate.New(settings, s.index)
}

// Add holds the spans of requests.
func (s *Stream) Add(requests ...ptrace.Traces) *Stream {
	reader := genai.Reader{ReadsBilling: true, RecordKeys: s.settings.RecordKeys}
	for _, request := range requests {
		for _, resource := range request.ResourceSpans().All() {
			for span, metadata := range reader.All(resource) {
				state := s.getState(span.TraceID())
				state.held = metadata.Pack(state.held)
				s.index.Observe(0, span.TraceID(), metadata, 0)
			}
		}
	}
	return s
}

func (s *Stream) getState(id pcommon.TraceID) *traceState {
	if s.traces[id] == nil {
		s.traces[id] = new(traceState)
		s.order = append(s.order, id)
	}
	return s.traces[id]
}

// Release releases all held spans.
func (s *Stream) Release(reason record.ReleaseReason) *Stream {
	for _, id := range s.order {
		if state := s.traces[id]; len(state.held) > 0 {
			s.releaseTrace(evaluate.TraceKey{Trace: id}, state, reason)
			s.runRecounts()
		}
	}
	return s
}

func (s *Stream) releaseTrace(key evaluate.TraceKey, state *traceState, reason record.ReleaseReason) {
	evaluation := s.evaluator.Analyze(key, state.getInput())
	if dependencies := evaluation.DependentTraceIDs(); len(dependencies) > 0 {
		evaluation.PublishIssuers(0)
		for _, id := range dependencies {
			s.evaluator.IndexTrace(evaluate.TraceKey{Trace: id}, s.getState(id).getInput(), 0)
		}
		evaluation = s.evaluator.Analyze(key, state.getInput())
	}
	result := evaluation.Decide(evaluate.Release{Reason: reason}, 0)
	s.LoadCount += s.evaluator.LoadCount()
	s.collect(result)
	if len(result.Log()) > 0 {
		state.isOpen = result.Open
	}
	state.log, state.held = result.AppendLog(state.log), nil
	state.index = result.UpdateIndex(state.log)
	if evaluation.HasRemoteExecutions() {
		for _, id := range evaluation.DependentTraceIDs() {
			s.recounts = append(s.recounts, logrecord.Transfer{Trace: id})
		}
	}
}

func (s *Stream) collect(result *evaluate.Result) {
	for i := range result.Records {
		var unpacked logrecord.Record
		unpacked.Unpack(new(pack.Read(string(result.Records[i].Pack(nil)))), s.settings.Rules)
		s.Records = append(s.Records, unpacked)
	}
	for i := range result.Measures {
		s.Total.Add(&result.Measures[i].Measure)
	}
	for _, join := range result.Joins {
		update := record.StateUpdate{JoinedWork: []record.JoinedWork{join.ToJoinedWork(result.Trace)}}
		s.recounts = append(s.recounts, logrecord.Transfer{Trace: join.IssuerTrace, Update: record.AppendUpdate(nil, &update)})
	}
	s.recounts = slices.Concat(s.recounts, result.Transfers, result.Recounts)
}

func (s *Stream) runRecounts() {
	for ; len(s.recounts) > 0; s.recounts = s.recounts[1:] {
		request := s.recounts[0]
		state := s.getState(request.Trace)
		state.log, state.index = append(state.log, request.Update...), nil
		if len(state.held) == 0 {
			result := s.evaluator.Recount(evaluate.TraceKey{Trace: request.Trace}, string(state.log), false, 0)
			s.collect(result)
			state.log = result.AppendLog(state.log)
			state.isOpen = state.isOpen || result.Open
		}
	}
}

// Compact compacts the state of each open trace.
func (s *Stream) Compact() *Stream {
	for _, id := range s.order {
		if key, state := (evaluate.TraceKey{Trace: id}), s.traces[id]; state.isOpen {
			result := s.evaluator.PrepareCompaction(key, string(state.log))
			s.collect(result)
			state.log, _ = s.evaluator.CompactState(key, string(result.AppendLog(state.log)))
			state.index = nil
			s.runRecounts()
		}
	}
	return s
}

// TimeOut ends each open trace, and then discards all state.
func (s *Stream) TimeOut() *Stream {
	return s.endTraces(func(key evaluate.TraceKey, state *traceState) *evaluate.Result {
		return s.evaluator.Analyze(key, state.getInput()).Decide(evaluate.Release{Final: true, Overdue: true}, 0)
	})
}

// Evict abandons each open trace, and then discards all state.
func (s *Stream) Evict() *Stream {
	return s.endTraces(func(key evaluate.TraceKey, state *traceState) *evaluate.Result {
		return s.evaluator.Abandon(key, string(state.log))
	})
}

func (s *Stream) endTraces(end func(evaluate.TraceKey, *traceState) *evaluate.Result) *Stream {
	for {
		index := slices.IndexFunc(s.order, func(id pcommon.TraceID) bool { return s.traces[id].isOpen })
		if index < 0 {
			break
		}
		id := s.order[index]
		s.collect(end(evaluate.TraceKey{Trace: id}, s.traces[id]))
		s.traces[id] = new(traceState)
		s.runRecounts()
	}
	s.traces, s.order = map[pcommon.TraceID]*traceState{}, nil
	s.Restart(s.settings)
	return s
}
