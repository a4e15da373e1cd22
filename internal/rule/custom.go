package rule

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// MaxTextBytes bounds a message or a fix that is not the validator's own.
const MaxTextBytes = 1000

// IsID reports whether a text can be a rule's id.
var IsID = regexp.MustCompile(`^[\w./-]{1,64}$`).MatchString

// Custom is a rule from the configuration. Its condition is evaluated when a span
// is read, and the check sees only the outcome, in [genai.SpanMetadata.Matched].
type Custom struct {
	Role      genai.Role
	Condition string
	// OnlyAgent and UnlessAgent have names of the span's nearest agent. At most one is set.
	OnlyAgent, UnlessAgent []string
	// Key stands for the rule in span metadata. That is stored, so Key is a hash of the rule's id.
	Key genai.ID
}

// NewCustom returns a rule whose findings have a fixed message, so that none can contain span content.
func NewCustom(id string, level Level, message, fix string, c Custom) *Rule {
	c.Key = genai.ID(xxhash.Sum64String(id))
	r := &Rule{
		ID: id, Default: level, Strict: level, Summary: message, Fix: fix, Custom: &c,
		Needs:   Needs{Local: true},
		check:   c.check,
		explain: func(*Finding) (string, string) { return message, "" },
	}
	if c.dependsOnAgent() {
		r.RelatedKey = "agent_span_id"
	}
	return r
}

func (c *Custom) dependsOnAgent() bool { return len(c.OnlyAgent)+len(c.UnlessAgent) > 0 }

func (c *Custom) check(p *Pass) {
	for _, n := range p.Preorder {
		switch {
		case !slices.Contains(n.Matched, c.Key):
		case !c.dependsOnAgent():
			p.report(n, nil).certain = true
		case n.Role == genai.Agent:
			if c.appliesUnder(n.Name) {
				p.report(n, nil).certain = true
			}
		case n.Agent != nil:
			if c.appliesUnder(n.Agent.Name) {
				p.report(n, n.Agent).certain = true
			}
		case len(c.OnlyAgent) > 0:
		case n.IsRooted() && !n.Detached && (p.ToolCalls.Of(n).RemoteIssuer == nil || p.ToolCalls.Of(n).RemoteIssuer.NoRun):
			p.report(n, nil).certain = true
		default:
			// The agent is late, lost or in another trace, and may be one that is allowed.
			r := p.report(n, nil)
			r.premature = true
			r.provisional = !n.IsRooted()
		}
	}
}

func (c *Custom) appliesUnder(agent string) bool {
	if len(c.OnlyAgent) > 0 {
		return slices.Contains(c.OnlyAgent, agent)
	}
	return !slices.Contains(c.UnlessAgent, agent)
}

// GetPendingMatch returns the metadata of n that compaction must keep if a custom rule
// waits for its agent. It has no role and no usage, so it adds to no total.
func (s *Set) GetPendingMatch(n *tree.Node) (span genai.SpanMetadata, isPending bool) {
	if len(n.Matched) == 0 || n.Role == genai.Agent || n.Agent != nil || n.IsRooted() {
		return span, false
	}
	span = genai.SpanMetadata{
		ID: n.ID, ParentID: n.FragmentRoot.ParentID, Start: n.Start, End: n.End,
		Resource: n.Resource, Override: n.Override, Service: n.Service, Dimensions: n.Dimensions, Name: n.Name,
	}
	if n.Detached {
		span.Flags = genai.Linked
	}
	for _, r := range s.rules {
		if c := r.Custom; c != nil && c.dependsOnAgent() && slices.Contains(n.Matched, c.Key) {
			span.Matched = append(span.Matched, c.Key)
		}
	}
	return span, len(span.Matched) > 0
}

// getPage is [Rule.Page] for a custom rule.
func (c *Custom) getPage(r *Rule) []Section {
	spans := fmt.Sprintf("Spans with the role %s", c.Role)
	if len(c.OnlyAgent) > 0 {
		spans += ", if their nearest agent is " + strings.Join(c.OnlyAgent, " or ")
	}
	if len(c.UnlessAgent) > 0 {
		spans += ", unless their nearest agent is " + strings.Join(c.UnlessAgent, " or ")
	}
	return []Section{{"Level", r.Default.String() + "."}, {"Applies to", spans + "."}, {"Condition", c.Condition}, {"Fix", r.Fix}}
}
