package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// readPolicyExample returns the first example in docs/custom-rules.md.
func readPolicyExample(t *testing.T) string {
	page, err := os.ReadFile(harness.Path("docs/custom-rules.md"))
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ := strings.Cut(rest, "```")
	return example
}

// newTeamRun has model calls of 5,000 tokens each, a tool that deletes an account, and
// one that outlives the agent. The spans are in parts, of which the last has the agent.
func newTeamRun(trace tracetest.Trace, team string, agent tracetest.Span, calls int) (parts []ptrace.Traces) {
	parent := tracetest.Name(agent.SpanID())
	spans := []tracetest.Span{trace.Tool("delete", parent, 1, 2).Set("gen_ai.tool.name", "delete_account")}
	for i := 1; i <= calls; i++ {
		spans = append(spans, trace.Chat(fmt.Sprint("c", i), parent, float64(10*i), float64(10*i+5)).Model("gpt-4o").Usage(4000, 1000).Finish("stop"))
	}
	last := []tracetest.Span{agent, trace.Tool("late", parent, 900, 2000)}
	for _, part := range [][]tracetest.Span{spans[:len(spans)/2], spans[len(spans)/2:], last} {
		request := tracetest.Request(part...)
		resource := request.ResourceSpans().At(0).Resource().Attributes()
		resource.PutStr("service.name", team)
		resource.PutStr("service.namespace", team)
		parts = append(parts, request)
	}
	return parts
}

func TestDocumentedPolicyExample(t *testing.T) {
	t.Parallel()
	const support, payments, admin = tracetest.Trace(1), tracetest.Trace(2), tracetest.Trace(3)
	runs := [][]ptrace.Traces{
		newTeamRun(support, "support", support.Agent("agent", "", 0, 1000), 61),
		newTeamRun(payments, "payments", payments.Agent("agent", "", 0, 1000).Conversation("one"), 61),
		newTeamRun(admin, "admin", admin.Agent("agent", "", 0, 2000).Conversation("two").Set("gen_ai.agent.name", "support-admin"), 40),
	}
	finding := func(level, rule string, trace tracetest.Trace, span string) string {
		return fmt.Sprint(level, " ", rule, " ", trace.ID(), " ", tracetest.SpanID(span))
	}
	expected := []string{
		finding("warning", "no_conversation_id", support, "agent"), finding("violation", "restricted_tool", support, "delete"),
		finding("warning", "run_over_budget", support, "c41"), finding("violation", "tool_outlives_agent", support, "late"),
		finding("violation", "restricted_tool", payments, "delete"),
		finding("warning", "run_over_budget", payments, "c51"), finding("violation", "tool_outlives_agent", payments, "late"),
	}
	for name, long := range map[string]bool{"short runs": false, "long runs": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wait := longDecisionWait
			if long {
				wait = shortDecisionWait
			}
			sender, collector, backend := startPipeline(t, readPolicyExample(t), wait)
			// Under the strict profile spans wait for their agent, which must not delay other teams' spans.
			// The second part exceeds the budget, which ends that wait.
			expectedHeldCounts := []int{runs[1][0].SpanCount(), 0}
			for part := range 3 {
				sender.Send(runs[0][part], runs[1][part], runs[2][part])
				if long && part < len(expectedHeldCounts) {
					harness.WaitUntil(t, "the spans to be forwarded", func() bool { return collector.Metrics().SumValidator("held_spans") == expectedHeldCounts[part] })
				}
			}
			metrics := waitUntilDrained(t, collector)
			collector.Stop()

			assertEachOnce(t, sender.Acknowledged(), backend.Spans())
			var actual, quarantined []string
			for _, trace := range []tracetest.Trace{support, payments, admin} {
				for _, f := range corpus.Read(backend.Traces(), map[pcommon.TraceID]bool{trace.ID(): true}).Findings {
					if f.Level != "info" {
						actual = append(actual, fmt.Sprint(f.Level, " ", f.Rule, " ", trace.ID(), " ", f.Span))
					}
				}
			}
			for _, batch := range backend.Traces() {
				for span := range corpus.Spans(batch) {
					if action.IsQuarantined(batch.ResourceSpans().At(0).Resource()) {
						quarantined = append(quarantined, fmt.Sprint(span.TraceID(), " ", tracetest.Name(span.SpanID())))
					}
				}
			}
			assert.ElementsMatch(t, expected, actual)
			assert.Equal(t, []string{fmt.Sprint(payments.ID(), " late")}, quarantined)
			assert.Equal(t, 2, metrics.SumValidator("faulty_runs", "rule=restricted_tool"))
		})
	}
	t.Run("check", func(t *testing.T) {
		assert.ElementsMatch(t, expected, runCheckCommand(t, readPolicyExample(t), runs))
	})
}

func runCheckCommand(t *testing.T, config string, runs [][]ptrace.Traces) (findings []string) {
	var lines strings.Builder
	for _, run := range runs {
		for _, request := range run {
			line, err := new(ptrace.JSONMarshaler).MarshalTraces(request)
			require.NoError(t, err)
			lines.Write(append(line, '\n'))
		}
	}
	file := filepath.Join(t.TempDir(), "collector.yaml")
	require.NoError(t, os.WriteFile(file, []byte(config), 0o600))
	check := exec.Command(harness.Path("bin/genai-validator"), "check", "--config", file, "--format", "json", "--fail-on", "never", "-")
	check.Stdin = strings.NewReader(lines.String())
	output, err := check.Output()
	require.NoError(t, err)
	var report struct{ Findings []map[string]any }
	require.NoError(t, json.Unmarshal(output, &report))
	for _, f := range report.Findings {
		if f["level"] != "info" {
			findings = append(findings, fmt.Sprintf("%s %s %s %s", f["level"], f["rule"], f["trace_id"], f["span_id"]))
		}
	}
	return findings
}
