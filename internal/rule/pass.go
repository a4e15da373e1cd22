package rule

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// Pass is one run of the rules over one trace. It reuses its memory.
type Pass struct {
	*callgraph.Graph
	Usage *usage.Table
	// Early is set if the trace is released before its wait ended, so that spans may still be in flight.
	Early bool
	// Overdue is set if the wait for missing parents has timed out.
	Overdue bool
	// Final is set if no more spans can arrive.
	Final bool
	// MayLackSpans is set if released spans may be missing from the trace state. Early is then set too.
	MayLackSpans bool
	// HasGaps is set if some are known to be missing. MayLackSpans is then set too.
	HasGaps bool
	// Overruns are the runs that are newly over budget.
	Overruns []Overrun
	// Loops are those that no earlier release has reported.
	Loops []Loop

	// Deferred is set by [Pass.Run]. It has the reports that wait for the trace's end, though their subjects have all ancestors.
	Deferred []Report

	// rule is the one whose check is running.
	rule    *Rule
	reports []Report
	exempt  []Report
	// latest has, for each node, the number from 1 of the last report on it.
	latest []int32
}

// Report is a finding with the spans behind it.
type Report struct {
	Finding
	// RelatedSpan is the other span that proves the fault, if there is one.
	SubjectSpan, RelatedSpan *tree.Node

	// inferred is set if the finding depends on timing, and fromAbsence if it depends on spans being absent.
	inferred, fromAbsence bool
	// provisional is set if the trace shows that a span may be outstanding which could clear the finding.
	provisional bool
	// refutable is set if a late span could clear the finding, though it seldom does. Above info it is provisional.
	refutable bool
	// premature is set if there may be no fault. The level is then info.
	premature bool
	// certain is set if no later span can clear the finding, so that an early release keeps its action.
	certain bool
	// off is set if the subject's policy turns the rule off, and omitted if the finding is not reported.
	off, omitted bool
	// previous is the number of the report before this one on the same subject.
	previous int32
}

// Service names the service that the finding is about.
func (r *Report) Service() string {
	if r.SubjectSpan.Service == "" && r.RelatedSpan != nil {
		return r.RelatedSpan.Service
	}
	return r.SubjectSpan.Service
}

// Run checks the trace, and applies each subject's policy to its reports. exempt has those
// that exemptions suppress. Both lists are valid until the next call.
func (p *Pass) Run(policies *Policies) (reports, exempt []Report) {
	p.reports, p.exempt, p.Deferred = p.reports[:0], p.exempt[:0], p.Deferred[:0]
	p.latest = reuse.Zeroed(p.latest, len(p.Nodes))
	for _, p.rule = range policies.on {
		p.rule.check(p)
	}
	settingOf := func(r *Report) *Setting { return policies.For(r.SubjectSpan.Override).Of(r.Rule) }
	for i := range p.reports {
		p.reports[i].off = settingOf(&p.reports[i]).Level == Off
	}
	for i := range p.reports {
		r := &p.reports[i]
		r.omitted = r.off || p.isSuperseded(r)
		if r.omitted {
			continue
		}
		setting := settingOf(r)
		setting.setLevelAndAction(r, p.Early)
		switch {
		case p.isDeferred(r):
			r.omitted = true
			// A missing parent keeps the trace open in any case.
			if r.SubjectSpan.IsRooted() {
				p.Deferred = append(p.Deferred, *r)
			}
		case setting.exempts(r):
			r.omitted = true
			r.Action = Annotate
			p.exempt = append(p.exempt, *r)
		}
	}
	kept := p.reports[:0]
	for i := range p.reports {
		if !p.reports[i].omitted {
			kept = append(kept, p.reports[i])
		}
	}
	return kept, p.exempt
}

// isDeferred reports whether r depends on the absence of spans that may have been lost
// or may still arrive. If they do not arrive, it is reported at the trace's end.
func (p *Pass) isDeferred(r *Report) bool {
	if r.fromAbsence && (p.MayLackSpans || (!p.Final && !p.Overdue && awaitsParent(r.SubjectSpan))) {
		return true
	}
	// The span that would clear the finding may be in a gap.
	return (r.provisional || (r.refutable && r.Level > Info)) && (!p.Final || p.HasGaps)
}

// isSuperseded reports whether another rule has reported the cause of r. A missing parent
// is reported on a fragment's root, but is about the work beneath it.
func (p *Pass) isSuperseded(r *Report) bool {
	return p.isReportedBy(r.Rule.yieldsTo, r.SubjectSpan) || (r.IsMissingParent() && p.isReportedBy(r.Rule.yieldsTo, r.RelatedSpan))
}

func (p *Pass) isReportedBy(ids []string, subject *tree.Node) bool {
	for number := p.latest[subject.Index]; number > 0; number = p.reports[number-1].previous {
		if r := &p.reports[number-1]; !r.off && slices.Contains(ids, r.Rule.ID) {
			return true
		}
	}
	return false
}

// report adds a finding on subject. The check sets its evidence.
func (p *Pass) report(subject, related *tree.Node) *Report {
	p.reports = append(p.reports, Report{
		Rule: p.rule, Span: subject.ID, Name: subject.Name,
		SubjectSpan: subject, RelatedSpan: related, previous: p.latest[subject.Index],
	})
	p.latest[subject.Index] = int32(len(p.reports))
	r := &p.reports[len(p.reports)-1]
	if related != nil {
		r.Related, r.RelatedName = related.ID, related.Name
	}
	return r
}

// YieldsTo reports whether a finding of other on the same span replaces that of r.
func (r *Rule) YieldsTo(other *Rule) bool { return slices.Contains(r.yieldsTo, other.ID) }
