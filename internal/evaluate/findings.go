package evaluate

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// A findingID is equal for the reports of one fault in different releases.
type findingID struct {
	rule *rule.Rule
	span pcommon.SpanID
}

func getFindingID(f *rule.Finding, subject *tree.Node) findingID {
	if f.IsMissingParent() && subject != nil {
		return findingID{f.Rule, subject.ParentID}
	}
	return findingID{f.Rule, f.Span}
}

// getKey hashes the rule's id and not its index, because the key is stored.
func (id findingID) getKey(level rule.Level) genai.ID {
	return genai.ID(xxhash.Sum64(append(append(id.span[:], byte(level)), id.rule.ID...)))
}

// A findingFilter selects the reports that no earlier release has made. It reuses its memory.
type findingFilter struct {
	// reportedLevels has the highest level at which earlier releases have reported each finding.
	reportedLevels map[findingID]rule.Level
}

func (f *findingFilter) loadReported(t *assembly.Trace) {
	f.reportedLevels = reuse.EmptyMap(f.reportedLevels)
	for _, d := range t.Decisions[:t.FirstHeld] {
		for i := range d.Findings {
			finding := &d.Findings[i]
			id := getFindingID(finding, t.Find(finding.Span))
			f.reportedLevels[id] = max(f.reportedLevels[id], finding.Level)
		}
	}
}

// isNew reports whether r has not been reported, or only at info and is now above that.
func (f *findingFilter) isNew(r *rule.Report) bool {
	return len(f.reportedLevels) == 0 || f.reportedLevels[getFindingID(&r.Finding, r.SubjectSpan)] < min(r.Level, rule.Warning)
}

// attach adds each new finding to the decision of a held span, and returns the reports of those, in place. If final is set and
// no span is held, a finding goes only to the result. hasMissingParent is set if any report, new or not, is of a missing parent.
func (f *findingFilter) attach(t *assembly.Trace, reports []rule.Report, final bool) (added []rule.Report, hasMissingParent bool) {
	f.loadReported(t)
	added = reports[:0]
	fallback := t.FindFirstHeld()
	for i := range reports {
		r := &reports[i]
		if hasLostEvidence(t, r) {
			continue
		}
		hasMissingParent = hasMissingParent || r.IsMissingParent()
		if !f.isNew(r) || (fallback == nil && !final) {
			continue
		}
		target := r.SubjectSpan
		if target.Released && fallback != nil {
			target = fallback
			if r.RelatedSpan != nil && !r.RelatedSpan.Released {
				target = r.RelatedSpan
			}
		}
		d := t.Decisions[target.Index]
		d.Findings = append(d.Findings, r.Finding)
		added = append(added, *r)
	}
	return added, hasMissingParent
}

// selectNewExempt returns, in place, the exempt reports that no earlier release has
// counted, and adds them to update. It must be called after attach.
func (f *findingFilter) selectNewExempt(t *assembly.Trace, reports []rule.Report, update *record.StateUpdate) []rule.Report {
	added := reports[:0]
	counted := t.State.ExemptFindings
	for i := range reports {
		r := &reports[i]
		id := getFindingID(&r.Finding, r.SubjectSpan)
		key := id.getKey(min(r.Level, rule.Warning))
		if !hasLostEvidence(t, r) && f.isNew(r) && !counted[key] && !counted[id.getKey(rule.Warning)] {
			update.ExemptFindings = append(update.ExemptFindings, key)
			added = append(added, *r)
		}
	}
	return added
}

// hasLostEvidence reports whether r is about a span that an earlier release evaluated with
// more information: one that has been compacted, or whose join has expired from the index.
func hasLostEvidence(t *assembly.Trace, r *rule.Report) bool {
	if t.FirstHeld == 0 {
		return false
	}
	hasExpiredJoin := func(n *tree.Node) bool {
		return n.Released && t.ToolCalls.Of(n).RemoteIssuer == nil && !t.DecisionOf(n).IssuerTrace.IsEmpty()
	}
	if r.IsMissingParent() {
		return hasExpiredJoin(r.RelatedSpan) &&
			slices.ContainsFunc(t.DecisionOf(r.RelatedSpan).Findings, func(f rule.Finding) bool { return r.Rule.YieldsTo(f.Rule) })
	}
	return hasExpiredJoin(r.SubjectSpan) || t.IsCompacted(r.SubjectSpan) || (r.RelatedSpan != nil && r.RelatedSpan.IsAggregate)
}
