package usage

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// ComputeShare returns the part with the given index, of count nearly equal parts that add up to tokens.
func ComputeShare(tokens int64, index, count int) int64 {
	share := tokens / int64(count)
	if int64(index) < tokens%int64(count) {
		share++
	}
	return share
}

// assignShares divides each turn's output tokens among the tools that it requested.
func assignShares(t *Table) {
	g := t.graph
	for i := range g.ModelCalls.All {
		call := &g.ModelCalls.All[i]
		divideOutput(t, call.Usage[genai.Output], g.ToolCalls.AnswersTo(call).Tools, call.Issued)
	}
	for _, tool := range g.Tools {
		if execution := g.ToolCalls.Of(tool); execution.RemoteIssuer != nil && !execution.IsRepeat && !tool.Released {
			t.Of(tool).Share = execution.RemoteIssuer.Share
		}
	}
	if slices.ContainsFunc(g.Agents, t.HasOnlyUsageEvents) {
		assignEventShares(t)
	}
}

// assignEventShares skips an event without call ids if any event of its agent is out of order.
func assignEventShares(t *Table) {
	toolsByEvent := map[*genai.UsageEvent][]*tree.Node{}
	hasMisplacedEvent := map[*tree.Node]bool{}
	for _, tool := range t.graph.Tools {
		if !tool.IsOwnedByAgent() || !t.HasOnlyUsageEvents(tool.Agent) {
			continue
		}
		if t.FindMisplacedEvent(tool) != nil {
			hasMisplacedEvent[tool.Agent] = true
		}
		execution, event := t.graph.ToolCalls.Of(tool), findIssuingEvent(tool)
		if event != nil && !execution.IsRepeat && (execution.RemoteIssuer == nil || tool.Released) {
			toolsByEvent[event] = append(toolsByEvent[event], tool)
		}
	}
	for event, tools := range toolsByEvent {
		if !hasMisplacedEvent[tools[0].Agent] || len(event.Calls) > 0 {
			divideOutput(t, event.Usage[genai.Output], tools, event.Calls)
		}
	}
}

// divideOutput sets the Share of tools. It reserves a share for each id in issued
// that has no tool, since that span may be late or in another trace.
func divideOutput(t *Table, tokens int64, tools []*tree.Node, issued []genai.ID) {
	remaining := tokens
	for _, tool := range tools {
		if tool.Released {
			remaining -= t.Of(tool).Share
		}
	}
	for index, tool := range tools {
		if tool.Released || t.graph.ToolCalls.Of(tool).IsRepeat {
			continue
		}
		if issuedIndex, found := slices.BinarySearch(issued, tool.Call); found {
			index = issuedIndex
		}
		share := max(min(ComputeShare(tokens, index, max(len(issued), len(tools))), remaining), 0)
		t.Of(tool).Share = share
		remaining -= share
	}
}
