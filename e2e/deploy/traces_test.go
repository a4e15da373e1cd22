package deploy

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// newRunWithLateTool returns a run whose first tool ends a second after the agent.
func newRunWithLateTool(load *harness.Load) (tool ptrace.Span, rest []ptrace.Span) {
	run := load.Run()
	tool = run.Children[1]
	tool.SetEndTimestamp(run.Agent.EndTimestamp() + pcommon.Timestamp(time.Second))
	return tool, slices.Delete(run.Spans(), 1, 2)
}

// newRunWithOrphanedTool returns a run whose first tool is the root of a trace of its own.
func newRunWithOrphanedTool(load *harness.Load) (tool ptrace.Span, rest []ptrace.Span) {
	run := load.Run()
	tool = run.Children[1]
	id := tool.TraceID()
	slices.Reverse(id[:])
	tool.SetTraceID(id)
	tool.SetParentSpanID(pcommon.NewSpanIDEmpty())
	return tool, slices.Delete(run.Spans(), 1, 2)
}

func newRunRequest(tool ptrace.Span, rest []ptrace.Span) ptrace.Traces {
	return harness.Request(append(slices.Clone(rest), tool)...)
}

// listViolatedRules returns the rules that the batches violate.
func listViolatedRules(batches ...ptrace.Traces) []string {
	var rules []string
	for _, finding := range corpus.Read(batches, nil).Findings {
		if finding.Level == "violation" {
			rules = append(rules, finding.Rule)
		}
	}
	return rules
}
