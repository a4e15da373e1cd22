package audit

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

const maxUnknownRules = 1000

// A quarantine stores the findings that are recorded on quarantined spans. The Collector evaluated the complete
// trace, while a quarantine file contains only a part of it.
type quarantine struct {
	rules    *rule.Set
	policies *rule.Policies
	// unknownRules has the rules that are configured only in the Collector.
	unknownRules map[string]*rule.Rule
	traces       map[pcommon.TraceID]*quarantinedTrace
}

type quarantinedTrace struct {
	// spanCount counts the quarantined spans, including duplicates.
	spanCount int
	findings  []*Finding
	// recordedRules has the rules, of any level, that are recorded on each span.
	recordedRules map[findingKey]bool
}

type findingKey struct {
	span pcommon.SpanID
	rule *rule.Rule
}

func newFindingKey(f *rule.Finding) findingKey { return findingKey{f.Span, f.Rule} }

// add stores the findings on a quarantined span. The strings in key must not share memory with a batch.
func (q *quarantine) add(span ptrace.Span, key SpanGroupKey, override uint32) {
	t := q.traces[span.TraceID()]
	if t == nil {
		t = &quarantinedTrace{recordedRules: map[findingKey]bool{}}
		q.traces[span.TraceID()] = t
	}
	t.spanCount++
	for _, carried := range action.CarriedFindings(span, q.resolveRule) {
		f := &Finding{
			Finding: carried.Finding, Trace: span.TraceID(), Service: key.Service, Issuer: carried.Issuer, IssuerTrace: carried.IssuerTrace,
			Carried: true, message: truncateText(carried.Message), fix: truncateText(carried.Fix), override: override,
		}
		if f.Span == span.SpanID() {
			f.Name = key.Name
		}
		t.findings = append(t.findings, f)
	}
	for _, id := range action.CarriedRules(span) {
		if r := q.rules.Lookup(id); r != nil {
			t.recordedRules[findingKey{span.SpanID(), r}] = true
		}
	}
}

func truncateText(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), rule.MaxTextBytes)], ""))
}

func (q *quarantine) resolveRule(id string) *rule.Rule {
	if r := cmp.Or(q.rules.Lookup(id), q.unknownRules[id]); r != nil || !rule.IsID(id) || len(q.unknownRules) == maxUnknownRules {
		return r
	}
	r := &rule.Rule{ID: strings.Clone(id), Summary: "A rule of the Collector that quarantined the span."}
	q.unknownRules[r.ID] = r
	return r
}

// merge combines evaluatedFindings with the findings recorded on the trace's spans. If there are recorded
// findings, it also returns the verdict for all runs of the trace. It calls countExempt for each recorded finding
// that is exempt and that the evaluation did not produce.
func (q *quarantine) merge(r *evaluate.Result, evaluatedFindings []*Finding, countExempt func(service string, f *rule.Finding)) ([]*Finding, record.Verdict) {
	t := q.traces[r.Trace]
	delete(q.traces, r.Trace)
	if t == nil || len(t.findings) == 0 {
		return evaluatedFindings, record.NoVerdict
	}
	carried := map[findingKey]*Finding{}
	for _, f := range t.findings {
		carried[newFindingKey(&f.Finding)] = f
	}
	// Without the accepted spans, a finding that the Collector did not record may be caused by their absence.
	onlyQuarantined := t.spanCount == len(r.Spans)
	findings := slices.DeleteFunc(evaluatedFindings, func(f *Finding) bool {
		key := newFindingKey(&f.Finding)
		if duplicate := carried[key]; duplicate != nil {
			if onlyQuarantined && f.Related != duplicate.Related {
				return true
			}
			delete(carried, key)
			return false
		}
		return onlyQuarantined && !t.recordedRules[key]
	})
	for i := range r.Exempt {
		delete(carried, newFindingKey(&r.Exempt[i].Finding))
	}
	for _, f := range t.findings {
		switch off, exempt := q.checkSuppression(f); {
		case off || carried[newFindingKey(&f.Finding)] != f:
		case exempt:
			countExempt(f.Service, &f.Finding)
		default:
			findings = append(findings, f)
		}
	}
	if slices.ContainsFunc(findings, func(f *Finding) bool { return f.Level == rule.Violation }) {
		return findings, record.Faulty
	}
	return findings, min(r.Verdict, record.Incomplete)
}

// checkSuppression reports whether the command's settings turn off the rule of the recorded finding f, or exempt f.
func (q *quarantine) checkSuppression(f *Finding) (off, exempt bool) {
	if q.unknownRules[f.Rule.ID] != nil {
		return false, false
	}
	setting := q.policies.For(f.override).Of(f.Rule)
	return setting.Level == rule.Off && f.Rule.Default != rule.Off, slices.ContainsFunc(setting.Exempt, func(e rule.Exemption) bool {
		return cmp.Or(e.Service, f.Service) == f.Service && cmp.Or(e.Tool, f.Name) == f.Name
	})
}
