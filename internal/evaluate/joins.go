package evaluate

import "github.com/genaivalidator/genaivalidatorprocessor/internal/record"

// StoreJoins returns log with what other traces have shown since its spans were released: which tools an
// agent waited for, and which calls were executed. Those index entries expire before an open trace ends.
// It returns nil if nothing has changed. The caller may keep the result.
func (ev *Evaluator) StoreJoins(key TraceKey, log string) (updated []byte) {
	t := ev.Analyze(key, Input{Log: log}).trace
	if !t.HasGenAI {
		return nil
	}
	changed := false
	for _, tool := range t.Tools {
		if join, d := t.ToolCalls.Of(tool).RemoteIssuer, t.DecisionOf(tool); join != nil && join.AgentOpen && !join.Answered && !d.AgentWaited {
			d.Issuer, d.IssuerTrace = join.Span, join.Trace
			d.AgentWaited = true
			changed = true
		}
	}
	for _, model := range t.Models {
		if d, answered := t.DecisionOf(model), int64(t.ToolCalls.AnswersTo(t.ModelCalls.Of(model)).RemoteCount); answered > d.AnsweredElsewhere {
			d.AnsweredElsewhere = answered
			changed = true
		}
	}
	if !changed {
		return nil
	}
	nodeIndex := 0
	for r := range record.ReadLog(log, t.Settings.Rules) {
		if r.Kind == record.KindSpan && nodeIndex >= t.CompactedCount {
			updated = record.AppendSpan(updated, &r.Span.Metadata, t.Decisions[nodeIndex])
			nodeIndex++
			continue
		}
		updated = append(updated, r.Packed...)
		if r.Kind == record.KindSummary {
			nodeIndex = t.CompactedCount
		}
	}
	return updated
}
