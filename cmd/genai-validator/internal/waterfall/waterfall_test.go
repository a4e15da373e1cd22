package waterfall

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func auditTraces(t *testing.T, batches ...ptrace.Traces) *audit.Result {
	config := policy.DefaultConfig()
	a, err := audit.New(&config, time.Minute, audit.RetainAll)
	require.NoError(t, err)
	for _, batch := range batches {
		a.Add(batch)
	}
	return a.Finish()
}

func buildFirstChart(result *audit.Result, maxRows int) *Chart {
	return NewGenerator(result).BuildFindingChart(result.Groups[0].Findings[0], maxRows)
}

// listRows lists a chart's rows, with an empty line after each lane.
func listRows(chart *Chart) (rows []string) {
	for _, lane := range chart.Lanes {
		for _, row := range lane.Rows {
			text := strings.Repeat(" ", row.Depth) + row.Role.String()
			for _, excess := range row.Excesses {
				text += fmt.Sprintf(" %s-%s", time.Duration(excess.Start-chart.Start), time.Duration(excess.End-chart.Start))
			}
			for _, note := range row.Notes {
				text += ", " + note.Text
			}
			rows = append(rows, text)
		}
		rows = append(rows, "")
	}
	return rows
}

func TestFindingsAreMarked(t *testing.T) {
	for fault, expected := range map[sample.Fault][]string{
		sample.Outlives:    {"agent, ended first", " step", "  model", "   tool 100ms-400ms, tool_outlives_agent", "  model", ""},
		sample.Orphan:      {"tool, orphaned_tool", "", "agent", " step", "  model, requested the tool", "  model", ""},
		sample.WrongParent: {"agent", " step", "  model, correct parent", "  model, wrong parent", "   tool, tool_wrong_parent", ""},
	} {
		assert.Equal(t, expected, listRows(buildFirstChart(auditTraces(t, sample.NewTraces(sample.Run{Fault: fault})), 10)))
	}
}

func TestUsageEventIsInsideTool(t *testing.T) {
	cases := corpus.Cases(t, "py-plain-sdk")
	c := cases[slices.IndexFunc(cases, func(c corpus.Case) bool { return strings.HasSuffix(c.Name, "tool-opened-before-usage") })]
	result := auditTraces(t, c.Requests(t)...)
	chart := buildFirstChart(result, 10)
	tool := chart.Lanes[0].Rows[1]
	require.Len(t, tool.EventTimes, 1)
	assert.True(t, tool.Start < tool.EventTimes[0] && tool.EventTimes[0] < tool.End)
	assert.Equal(t, tool.EventTimes, chart.Guides)
	assert.Contains(t, chart.Lanes[0].Rows[0].EventTimes, tool.EventTimes[0])
}

func TestSmallChartKeepsSubjectSpan(t *testing.T) {
	result := auditTraces(t, sample.NewTraces(sample.Run{Fault: sample.Outlives}))
	assert.Equal(t, []string{"agent, ended first", " tool 100ms-400ms, tool_outlives_agent", ""}, listRows(buildFirstChart(result, 2)))
	assert.Equal(t, 3, buildFirstChart(result, 2).Lanes[0].Hidden)
}

const one tracetest.Trace = 1

func TestOverrunIsMeasuredFromTheRunOnBothSides(t *testing.T) {
	result := auditTraces(t, tracetest.Request(one.Agent("a", "", 100, 200), one.Tool("both", "a", 50, 230), one.Tool("after", "a", 300, 310)))
	var overruns []time.Duration
	for _, row := range NewGenerator(result).BuildRunChart(result.Runs[0], 10).Lanes[0].Rows {
		for _, excess := range row.Excesses {
			overruns = append(overruns, time.Duration(excess.Overrun))
		}
	}
	assert.ElementsMatch(t, []time.Duration{-50 * time.Millisecond, 30 * time.Millisecond, 110 * time.Millisecond}, overruns)
}

func TestRunChartOmitsOtherRunsOfItsTrace(t *testing.T) {
	result := auditTraces(t, tracetest.Request(one.Other("root", "", 0, 100),
		one.Agent("a", "root", 1, 40), one.Chat("a1", "a", 2, 30).Usage(1, 1),
		one.Agent("b", "root", 50, 90), one.Chat("b1", "b", 51, 60).Usage(1, 1), one.Chat("b2", "b", 61, 70).Usage(1, 1)))
	generator := NewGenerator(result)
	assert.Equal(t, []string{"agent", " model", ""}, listRows(generator.BuildRunChart(result.Runs[0], 10)))
	assert.Equal(t, []string{"agent", " model", " model", ""}, listRows(generator.BuildRunChart(result.Runs[1], 10)))
}

func TestEveryVisibleSubjectSpanIsMarked(t *testing.T) {
	var batches []ptrace.Traces
	for _, c := range sample.Subset(corpus.Cases(t, "*"), 10, 0) {
		batches = append(batches, c.Requests(t)...)
	}
	late := []tracetest.Span{one.Agent("a", "", 0, 100)}
	for i := range 40 {
		late = append(late, one.Tool(fmt.Sprint(i), "a", 10, 200))
	}
	result := auditTraces(t, append(batches, tracetest.Request(late...))...)
	generator := NewGenerator(result)
	var charts []*Chart
	for _, maxRows := range []int{3, 10} {
		for _, run := range result.Runs {
			charts = append(charts, generator.BuildRunChart(run, maxRows))
		}
		for _, f := range result.Findings {
			charts = append(charts, generator.BuildFindingChart(f, maxRows))
		}
	}
	for _, chart := range charts {
		for _, lane := range chart.Lanes {
			hidden := map[[8]byte]bool{}
			for _, f := range generator.findings[lane.Trace] {
				if i := slices.IndexFunc(lane.Rows, func(row *Row) bool { return row.ID == f.Span }); i >= 0 {
					assert.Contains(t, lane.Rows[i].Notes, Note{f.Rule.ID, rule.Blame, f.Level})
				} else {
					hidden[f.Span] = true
				}
			}
			assert.Len(t, hidden, lane.HiddenWithFindings)
		}
	}
}
