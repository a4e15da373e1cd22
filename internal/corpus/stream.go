package corpus

import (
	"slices"
	"testing"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

// casesWithExcessTotals lists the cases in which an agent's total is above the sum of its calls.
var casesWithExcessTotals = []string{"py-pydantic-ai/subagent-shared-usage-standard-names", "py-strands/followup-with-history", "py-strands/human-approval"}

// IsReportedAtTimeout reports whether a late span could refute the case's findings of a rule: missing_parent, and agent_usage_mismatch
// for a total that is too high. The processor reports those only at run_timeout, in its metrics and its log, and never on a span.
func (c *Case) IsReportedAtTimeout(rule string) bool {
	return rule == "missing_parent" || (rule == "agent_usage_mismatch" && slices.Contains(casesWithExcessTotals, c.Name))
}

// StreamCases is [Cases] without the expected findings that are reported at run_timeout.
func StreamCases(tb testing.TB, frameworks string) []Case {
	cases := Cases(tb, frameworks)
	for i := range cases {
		c := &cases[i]
		c.Must = slices.DeleteFunc(c.Must, func(m RequiredFinding) bool { return c.IsReportedAtTimeout(m.Rule) })
	}
	return cases
}

// SplitSpans returns one request per span, in the order of their ends.
func SplitSpans(requests []ptrace.Traces) (single []ptrace.Traces) {
	for _, request := range requests {
		for _, resource := range request.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					added := ptrace.NewTraces()
					addedResource := added.ResourceSpans().AppendEmpty()
					addedResource.SetSchemaUrl(resource.SchemaUrl())
					resource.Resource().CopyTo(addedResource.Resource())
					addedScope := addedResource.ScopeSpans().AppendEmpty()
					addedScope.SetSchemaUrl(scope.SchemaUrl())
					scope.Scope().CopyTo(addedScope.Scope())
					span.CopyTo(addedScope.Spans().AppendEmpty())
					single = append(single, added)
				}
			}
		}
	}
	getEnd := func(request ptrace.Traces) int {
		return int(request.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0).EndTimestamp())
	}
	slices.SortStableFunc(single, func(a, b ptrace.Traces) int { return getEnd(a) - getEnd(b) })
	return single
}
