package rule

import (
	"cmp"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Policy holds a setting for each rule of a [Set], in its order.
type Policy []Setting

// Of returns the setting for a rule of the policy's set.
func (p Policy) Of(r *Rule) *Setting { return &p[r.index] }

// Setting is what users have chosen for one rule.
type Setting struct {
	Rule  *Rule
	Level Level
	// Action applies to violations. OwnAction extends it to any level.
	Action    Action
	OwnAction bool
	Scope     Scope
	Exempt    []Exemption
}

// Exemption suppresses a rule. An empty field matches anything.
type Exemption struct{ Service, Tool string }

// Policies has the policy of each override, and that of all other spans. It is immutable.
type Policies struct {
	base       Policy
	byOverride map[uint32]Policy
	// on has the rules that any of the policies turns on, in the order of their set.
	on []*Rule
	// awaitingParents is the rule on missing parents, if any policy makes it higher than info.
	awaitingParents *Rule
}

// NewPolicies takes the overrides' policies by their [genai.SpanMetadata.Override].
func NewPolicies(base Policy, byOverride map[uint32]Policy) *Policies {
	p := &Policies{base: base, byOverride: byOverride}
	for i, s := range base {
		highest := s.Level
		for _, policy := range byOverride {
			highest = max(highest, policy[i].Level)
		}
		if highest != Off {
			p.on = append(p.on, s.Rule)
		}
		if highest > Info && s.Rule.ID == missingParentID {
			p.awaitingParents = s.Rule
		}
	}
	return p
}

// For returns the policy for a [genai.SpanMetadata.Override]. A stored span
// whose override is no longer configured gets the base policy.
func (p *Policies) For(override uint32) Policy {
	if policy, found := p.byOverride[override]; found {
		return policy
	}
	return p.base
}

// EnabledRules lists the rules that any policy turns on. The list must not be changed.
func (p *Policies) EnabledRules() []*Rule { return p.on }

// AwaitsParents reports whether work is cut off from its agent by a missing parent whose
// level is above info, so that the trace must be held until max_trace_age.
func (p *Policies) AwaitsParents(t *tree.Tree) bool {
	return p.awaitingParents != nil && !t.HasAllParents && slices.ContainsFunc(t.Preorder, func(n *tree.Node) bool {
		return isCutOff(n) && p.For(n.FragmentRoot.Override).Of(p.awaitingParents).Level > Info
	})
}

// GetEffectiveAction limits the action of an earlier finding to what the subject's current
// policy allows, so that spans can be released from quarantine after a configuration change.
// target is the span that f is attached to. It replaces a nil subject.
func (p *Policies) GetEffectiveAction(f *Finding, subject, target *tree.Node) Action {
	subject = cmp.Or(subject, target)
	s := p.For(subject.Override).Of(f.Rule)
	if s.Level == Off || (s.Level != Violation && !s.OwnAction) || s.exempts(&Report{SubjectSpan: subject, RelatedSpan: target}) {
		return Annotate
	}
	return min(f.Action, s.Action)
}

func (s *Setting) exempts(r *Report) bool {
	return slices.ContainsFunc(s.Exempt, func(e Exemption) bool {
		return (e.Service == "" || e.Service == r.Service()) && (e.Tool == "" || isTool(r.SubjectSpan, e.Tool) || isTool(r.RelatedSpan, e.Tool))
	})
}

// isTool compares only the name for a span without a role, which has a name only if [Set.GetPendingMatch] returned it.
func isTool(n *tree.Node, name string) bool {
	return n != nil && n.Name == name && (n.Role == genai.Tool || n.Role == genai.Other)
}

// setLevelAndAction applies s to r. No span is dropped or quarantined for a fault that the spans do not prove.
func (s *Setting) setLevelAndAction(r *Report, early bool) {
	r.Level = s.Level
	r.Scope = s.Scope
	if r.premature {
		r.Level = Info
	}
	if r.inferred && r.Level == Violation {
		r.Level = Warning
		r.Suspected = true
	}
	switch {
	case early && !r.certain && (r.Level != Violation || r.fromAbsence), r.Suspected:
	case r.Level == Violation, s.OwnAction && r.Level == s.Level:
		r.Action = s.Action
	}
}
