package audit

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
)

// A joinResolver adds the findings and the usage of joined tools to their issuers' runs. The traces may be added in any order.
type joinResolver struct {
	issuers map[evaluate.SpanRef]issuerRun
	// measures sums the joined spans by issuer.
	measures map[evaluate.SpanRef]*runstats.Measure
	findings []*Finding
	// exemptIssuers has the issuers of the tools with an exempt warning or violation.
	exemptIssuers []evaluate.SpanRef
	// calledRuns has the issuer for each run beneath a joined tool.
	calledRuns map[*Run]evaluate.SpanRef
}

// An issuerRun has the run of an issuer, or else the span that its own tool was joined to.
type issuerRun struct {
	run      *Run
	joinedTo evaluate.SpanRef
}

func newJoinResolver() joinResolver {
	return joinResolver{
		issuers: map[evaluate.SpanRef]issuerRun{}, measures: map[evaluate.SpanRef]*runstats.Measure{}, calledRuns: map[*Run]evaluate.SpanRef{},
	}
}

func (j *joinResolver) recordTrace(r *evaluate.Result, runs []*Run, findings []*Finding) {
	if !r.HasJoins() {
		return
	}
	for spanCost := range r.SpanCosts() {
		if spanCost.HasRemoteTools {
			j.issuers[evaluate.SpanRef{Trace: r.Trace, Span: spanCost.Span.ID}] = issuerRun{getRun(runs, spanCost.Run), spanCost.JoinedTo}
		}
		if spanCost.JoinedTo.IsEmpty() {
			continue
		}
		if j.measures[spanCost.JoinedTo] == nil {
			j.measures[spanCost.JoinedTo] = new(runstats.Measure)
		}
		j.measures[spanCost.JoinedTo].Add(&spanCost.Measure)
	}
	for i := range r.Exempt {
		if f := &r.Exempt[i]; f.Level >= rule.Warning && !f.JoinedTo.IsEmpty() {
			j.exemptIssuers = append(j.exemptIssuers, f.JoinedTo)
		}
	}
	for _, f := range findings {
		if !f.joinedTo.IsEmpty() {
			j.findings = append(j.findings, f)
		}
	}
}

// findRun returns the run of issuer, or nil.
func (j *joinResolver) findRun(issuer evaluate.SpanRef) *Run {
	found := j.issuers[issuer]
	for range runstats.MaxJoinDepth {
		if found.joinedTo.IsEmpty() {
			break
		}
		found = j.issuers[found.joinedTo]
	}
	return found.run
}

// finish updates the runs, and lists in them the findings from minLevel on.
func (j *joinResolver) finish(minLevel rule.Level) {
	for issuer, m := range j.measures {
		run := j.findRun(issuer)
		if run == nil {
			continue
		}
		run.Own.Add(&m.Counted)
		run.OwnCost.Add(m.Cost)
		// An agent has those totals from token accounting.
		if run.Role != genai.Agent {
			run.Totals.Add(m.Totals())
		}
	}
	for run, issuer := range j.calledRuns {
		run.Caller = j.findRun(issuer)
	}
	for _, issuer := range j.exemptIssuers {
		addReason(j.findRun(issuer), nil, HasExemptFinding)
	}
	for _, f := range j.findings {
		run := j.findRun(f.joinedTo)
		if run == nil {
			continue
		}
		if f.Level == rule.Warning {
			run.Reasons |= HasWarning
		}
		list := &run.LeakedFindings
		if f.Run == nil {
			f.Run = run
			list = &run.Findings
		}
		if f.Level >= minLevel {
			*list = append(*list, f)
		}
	}
}
