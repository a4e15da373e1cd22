package baseline_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/baseline"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
)

// runSeries describes copies of Run, of which only the first few keep its Fault.
type runSeries struct {
	sample.Run
	faulty, of int
}

func auditRuns(t *testing.T, level string, all []runSeries) *audit.Result {
	traces, number := ptrace.NewTraces(), 0
	for _, e := range all {
		for i := range e.of {
			run := e.Run
			run.Number = number
			number++
			if i >= e.faulty {
				run.Fault = sample.Healthy
			}
			run.AppendTo(traces)
		}
	}
	config := policy.DefaultConfig()
	config.Rules = map[string]policy.RuleConfig{"tool_outlives_agent": {Level: level}}
	a, err := audit.New(&config, time.Minute, audit.RetainAll)
	require.NoError(t, err)
	a.Add(traces)
	return a.Finish()
}

func marshalReport(t *testing.T, result *audit.Result) []byte {
	var out bytes.Buffer
	require.Equal(t, "json", report.Formats[1].Name)
	require.NoError(t, (&report.Report{Result: result}).Write(&out, report.Formats[1]))
	return out.Bytes()
}

func listChanges(t *testing.T, saved []byte, now *audit.Result) (lines []string) {
	path := filepath.Join(t.TempDir(), "baseline.json")
	require.NoError(t, os.WriteFile(path, saved, 0o600))
	previous, err := baseline.Load(path)
	require.NoError(t, err)
	for _, c := range previous.Compare(now, 5).Changes {
		lines = append(lines, fmt.Sprintf("%s %s/%s/%s %v %v", c.Status, c.Service, c.Agent, c.Tool, c.Before, c.Now))
	}
	return lines
}

func TestOnlyNewOrMoreFrequentFindingsRegress(t *testing.T) {
	outliving := sample.Run{Service: "shop", Tool: "export", Fault: sample.Outlives}
	orphan := sample.Run{Service: "shop", Tool: "export", Fault: sample.Orphan}
	otherTool, otherAgent, otherService := outliving, outliving, outliving
	otherTool.Tool = "mail"
	otherAgent.Agent = "critic"
	otherService.Service = "bank"
	for name, c := range map[string]struct {
		before, now []runSeries
		expected    []string
	}{
		"the same share":               {[]runSeries{{outliving, 1, 20}}, []runSeries{{outliving, 3, 60}}, []string{"known shop/planner/export {1 20} {3 60}"}},
		"a rise of just the tolerance": {[]runSeries{{outliving, 2, 20}}, []runSeries{{outliving, 3, 20}}, []string{"known shop/planner/export {2 20} {3 20}"}},
		"a rise beyond it":             {[]runSeries{{outliving, 1, 20}}, []runSeries{{outliving, 3, 20}}, []string{"worse shop/planner/export {1 20} {3 20}"}},
		"fixed":                        {[]runSeries{{outliving, 1, 20}}, []runSeries{{outliving, 0, 20}}, []string{"fixed shop/planner/export {1 20} {0 20}"}},
		"a clean baseline":             {[]runSeries{{outliving, 0, 2}}, []runSeries{{outliving, 1, 100}}, []string{"new shop/planner/export {0 2} {1 100}"}},
		"another tool, agent or service": {
			[]runSeries{{outliving, 1, 1}},
			[]runSeries{{otherTool, 1, 1}, {otherAgent, 1, 1}, {otherService, 1, 1}},
			[]string{"new bank/planner/export {0 0} {1 1}", "new shop/critic/export {0 0} {1 1}", "new shop/planner/mail {0 1} {1 1}", "fixed shop/planner/export {1 1} {0 1}"},
		},
		"among many runs of another agent": {
			[]runSeries{{outliving, 1, 20}}, []runSeries{{outliving, 20, 20}, {otherAgent, 0, 400}}, []string{"worse shop/planner/export {1 20} {20 20}"},
		},
		"orphans among many runs of another agent": {
			[]runSeries{{orphan, 1, 20}}, []runSeries{{orphan, 20, 20}, {otherAgent, 0, 400}}, []string{"worse shop//export {1 20} {20 20}"},
		},
	} {
		saved, now := marshalReport(t, auditRuns(t, "violation", c.before)), auditRuns(t, "violation", c.now)
		assert.Equal(t, c.expected, listChanges(t, saved, now), name)
		older := regexp.MustCompile(`(?m)^ *"(agent|tool)": .*\n`).ReplaceAll(saved, nil)
		assert.Equal(t, c.expected, listChanges(t, append([]byte("\ufeff"), older...), now), "%s, from a report without agents and tools", name)
	}
}

func TestFindingIsNewAtAHigherLevelOnly(t *testing.T) {
	runs := []runSeries{{sample.Run{Service: "shop", Tool: "export", Fault: sample.Outlives}, 1, 2}}
	warning, violation := auditRuns(t, "warning", runs), auditRuns(t, "violation", runs)
	assert.Equal(t, []string{"new shop/planner/export {0 2} {1 2}"}, listChanges(t, marshalReport(t, warning), violation))
	assert.Equal(t, []string{"known shop/planner/export {1 2} {1 2}", "fixed shop/planner/export {1 2} {0 2}"}, listChanges(t, marshalReport(t, violation), warning))
}
