package evaluate

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// findRepairs returns the repairs that apply to n, whether or not they are enabled.
func findRepairs(t *assembly.Trace, n *tree.Node, u *usage.SpanUsage) (repairs record.Repairs) {
	if hasWrongUsage(n, u) {
		repairs |= record.RepairUsage
	} else if u.Counted.HasTokens() {
		repairs |= record.RepairUsage | record.KeepUsageKeys
	}
	if n.Role != genai.Tool || t.ToolCalls.Of(n).IsNested {
		return repairs
	}
	issuer, remote := t.ToolCalls.Of(n).Issuer, t.ToolCalls.Of(n).RemoteIssuer
	if (issuer != nil && !n.LinksTo(t.ID, issuer.ID)) || (remote != nil && !n.LinksTo(remote.Trace, remote.Span)) {
		repairs |= record.RepairLink
	}
	if canReparent(t, n) {
		repairs |= record.RepairReparent
	}
	return repairs
}

// hasWrongUsage reports whether a backend that reads the dialect of n would get anything else from it than its counted usage.
func hasWrongUsage(n *tree.Node, u *usage.SpanUsage) bool {
	return n.HasAny(genai.InvalidCount|genai.Repaired) || (n.Usage.HasTokens() && (n.HasAny(genai.TextCount) || n.IsCorrected() || u.Counted != n.Usage))
}

func canReparent(t *assembly.Trace, tool *tree.Node) bool {
	issuer := t.ToolCalls.Of(tool).Issuer
	switch {
	case issuer == nil, t.ToolCalls.Of(tool).IssuerInferred, tool.Parent == issuer, issuer.ID.IsEmpty():
		return false
	case issuer.Role == genai.Agent && tool.IsDescendantOf(issuer):
		return false
	case issuer.IsDescendantOf(tool), issuer.Tool != nil && issuer.Tool.Start >= tool.Start:
		// The move could create a cycle.
		return false
	case t.DecisionOf(issuer).Action != t.DecisionOf(tool).Action:
		return false
	}
	// Moving a tool must neither hide that it outlives a run nor make it do so.
	outlived := func(run *tree.Node) bool { return t.EndsAfter(tool, run) }
	return tool.FindEnclosingRun(outlived) == nil && issuer.FindEnclosingRun(outlived) == nil && (issuer.Role != genai.Agent || !outlived(issuer))
}
