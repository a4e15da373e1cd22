package logrecord

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// A statusTable has the verdict, the outcome, the rules and the record count of each run of a trace. It reuses its memory.
type statusTable struct {
	input    *Input
	outcomes runstats.OutcomeTable
	// runs starts with the calls in no run. The runs follow in preorder.
	runs []runStatus
	// indexByNode has the index in runs of each run's root span.
	indexByNode []int32
}

type runStatus struct {
	record.RecordedRun
	// last is from the emission state.
	last record.RecordedRun
	// span is nil for the calls in no run, and parent if no run of the trace encloses span.
	span, parent *tree.Node
}

func newRunStatus(last record.RecordedRun, key uint64) runStatus {
	status := runStatus{RecordedRun: last, last: last}
	status.Span = key
	return status
}

// isOutdated reports whether the run's last record is from an earlier evaluation, and has another status.
func (s *runStatus) isOutdated() bool {
	return s.Count > 0 && s.Count == s.last.Count && (s.Verdict != s.last.Verdict || s.Outcome != s.last.Outcome || len(s.Rules) != len(s.last.Rules))
}

// appendIdentity appends what identifies a record that has only this status.
func (s *runStatus) appendIdentity(b []byte) []byte {
	return fmt.Append(b, s.Span, s.Count, uint8(s.Verdict), s.Outcome, s.Rules)
}

// addRule reports whether id is new. It does not modify the slice that s had.
func (s *runStatus) addRule(id string) bool {
	index, found := slices.BinarySearch(s.Rules, id)
	if !found {
		s.Rules = slices.Insert(slices.Clip(s.Rules), index, id)
	}
	return !found
}

func (s *statusTable) reset(input *Input) {
	s.input = input
	s.runs = append(s.runs[:0], newRunStatus(input.Trace.State.Emission.Runs[0], 0))
}

// build adds the runs. A run keeps the rules and the outcome of its last record, whose evidence may have been compacted.
func (s *statusTable) build(attribution *runstats.CostAttribution) {
	t := s.input.Trace
	s.outcomes.Build(t, s.input.Runs)
	s.indexByNode = reuse.Zeroed(s.indexByNode, len(t.Nodes))
	for _, n := range t.Preorder {
		if attribution.RunOf(n) != n {
			continue
		}
		key := record.GetSpanKey(&n.SpanMetadata)
		status := newRunStatus(t.State.Emission.Runs[key], key)
		status.span = n
		if n.Parent != nil {
			status.parent = attribution.RunOf(n.Parent)
		}
		status.Outcome = max(status.Outcome, uint8(s.outcomes.Of(n, n)))
		if verdict := s.getVerdict(n); status.Verdict != record.Faulty && (s.input.Verdict != record.NoVerdict || status.Count == 0 || verdict == record.Faulty) {
			status.Verdict = verdict
		}
		s.indexByNode[n.Index] = int32(len(s.runs))
		s.runs = append(s.runs, status)
	}
	for violated, responsible := range s.input.Joins.ListFindings(t, &s.input.Runs.ServiceRuns, rule.Warning) {
		status := s.of(attribution.RunOf(responsible))
		for status.addRule(violated.ID) && status.parent != nil {
			status = s.of(status.parent)
		}
	}
}

// of returns the status of run, or of the calls in no run if that is nil.
func (s *statusTable) of(run *tree.Node) *runStatus {
	if run == nil {
		return &s.runs[0]
	}
	return &s.runs[s.indexByNode[run.Index]]
}

// getVerdict returns the verdict of the service run that n is in.
func (s *statusTable) getVerdict(n *tree.Node) record.Verdict {
	if run := s.input.Runs.ServiceRuns.Of(n); run != nil {
		n = run.Span
	}
	return s.input.Counter.VerdictOf(n.Service, cmp.Or(s.input.Verdict, record.Clean))
}

// assign makes r the next record of run, or of the calls in no run if that is nil.
func (s *statusTable) assign(r *Record, run *tree.Node) {
	status := s.of(run)
	if run == nil {
		r.Trace = s.input.Trace.ID
		status.Verdict = max(status.Verdict, r.Run.Verdict)
		status.Outcome = max(status.Outcome, uint8(r.Run.Outcome))
	} else {
		r.setSpan(s.input.Trace, run)
		r.Run.Agent = run.Name
		r.Run.IsTopLevel = run.Resumed || (status.parent == nil && !s.input.Joins.IsBeneathJoinedTool(run))
		if status.parent != nil {
			r.Run.Parent = status.parent.ID
		}
	}
	r.Run.Verdict = status.Verdict
	r.Run.Outcome = runstats.Outcome(status.Outcome)
	r.Run.Rules = status.Rules
	r.Run.Sequence = status.Count
	status.Count++
}
