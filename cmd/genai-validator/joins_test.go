package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/baseline"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// selectColumns returns each row of the cost command's CSV as the values of columns, joined by spaces.
func selectColumns(records [][]string, columns ...string) (rows []string) {
	for _, record := range records[1:] {
		var values []string
		for _, column := range columns {
			values = append(values, record[slices.Index(records[0], column)])
		}
		rows = append(rows, strings.Join(values, " "))
	}
	return rows
}

// writeJoinFixtures returns one file for each rotation of the order of four traces. The run of planner has a tool that leaked
// into the run of host, and an orphan whose sub-agent has an orphan. Calls have 1, 10, ... input tokens, so that a sum identifies them.
func writeJoinFixtures(t *testing.T) (paths []string) {
	const orphanID, leakedID, innerID = "call_7f3a9c2e41d8a", "call_5b1e8d7c93f2b", "call_9d4c6a1e72b3f"
	a, b, c, d := tracetest.Trace(1), tracetest.Trace(2), tracetest.Trace(3), tracetest.Trace(4)
	var lines [][]byte
	for _, spans := range [][]tracetest.Span{
		{a.Agent("planner", "", 0, 900).Set("case", "refund"), a.Chat("c1", "planner", 1, 9).Usage(1, 1).WithToolCalls(orphanID, leakedID)},
		{
			b.Tool("orphan", "", 10, 400).Call(orphanID).Failed(), b.Chat("c2", "orphan", 11, 19).Usage(10, 1),
			b.Agent("helper", "orphan", 20, 390), b.Chat("c3", "helper", 21, 29).Usage(100, 1).WithToolCalls(innerID),
		},
		{c.Tool("inner", "", 30, 40).Call(innerID).Usage(1000, 1)},
		{
			d.Agent("host", "", 0, 900).Set("case", "sale").Failed(), d.Chat("c4", "host", 1, 9).Usage(10000, 1).Finish("stop"),
			d.Tool("leaked", "host", 10, 400).Call(leakedID), d.Chat("c5", "leaked", 11, 19).Usage(100000, 1),
		},
	} {
		lines = append(lines, marshalLine(t, tracetest.Request(spans...)))
	}
	for range 2 {
		for i := range lines {
			paths = append(paths, writeTempFile(t, "runs.jsonl", slices.Concat(slices.Concat(lines[i:], lines[:i])...)))
		}
		slices.Reverse(lines)
	}
	return paths
}

func TestCostOfJoinedToolsGoesToTheIssuersRun(t *testing.T) {
	for _, path := range writeJoinFixtures(t) {
		for key, expected := range map[string][]string{
			"agent":          {"planner 100011 1", "host 10000 1", "helper 1100 1"},
			"attribute:case": {"refund 101111 1", "sale 10000 1"},
			"outcome":        {"useful 101111 1", "failed 10000 1"},
			"service":        {"shop 111111 2"},
		} {
			assert.Equal(t, expected, selectColumns(runCostCSV(t, "--by", key, path), key, "input_tokens", "runs"), key)
		}
		text, err := executeCommand("cost", "--by", "agent", path)
		require.NoError(t, err)
		assert.Regexp(t, `Total .* 2\n$`, text, "a run counts once in the total")
	}
}

func TestJoinedToolsArePartOfTheIssuersRun(t *testing.T) {
	for _, path := range writeJoinFixtures(t) {
		out, err := executeCommand("check", "--format", "json", "--fail-on", "never", path)
		require.NoError(t, err)
		var report struct {
			Runs []struct {
				Name, Verdict string
				Rules         []string
				Own           struct{ Input int } `json:"own_tokens"`
			}
			Findings []struct {
				Rule     string
				RunTrace string `json:"run_trace_id"`
			}
		}
		require.NoError(t, json.Unmarshal([]byte(out), &report))
		var runs, orphanRuns []string
		for _, run := range report.Runs {
			rules := slices.DeleteFunc(run.Rules, func(id string) bool { return id != "orphaned_tool" && id != "tool_wrong_parent" })
			runs = append(runs, fmt.Sprintln(run.Name, run.Verdict, rules, run.Own.Input))
		}
		assert.ElementsMatch(t, []string{"planner faulty [orphaned_tool tool_wrong_parent] 101111\n", "host faulty [tool_wrong_parent] 10000\n"}, runs)
		for _, f := range report.Findings {
			if f.Rule == "orphaned_tool" {
				orphanRuns = append(orphanRuns, f.RunTrace)
			}
		}
		assert.Equal(t, slices.Repeat([]string{tracetest.Trace(1).ID().String()}, 2), orphanRuns)
	}
}

func TestShareOfAffectedRunsIsAtMostAllRuns(t *testing.T) {
	const call = "call_7f3a9c2e41d8a"
	run := tracetest.Trace(1)
	healthy := []tracetest.Span{run.Agent("planner", "", 0, 900), run.Chat("chat", "planner", 1, 9).Usage(1, 1).WithToolCalls(call)}
	for name, c := range map[string]struct {
		callID   string
		expected baseline.RunRatio
	}{
		"joined orphans are part of their run":    {call, baseline.RunRatio{Affected: 1, Runs: 1}},
		"other orphans are counted on both sides": {"", baseline.RunRatio{Affected: 3, Runs: 4}},
	} {
		spans := slices.Clone(healthy)
		for i := range tracetest.Trace(3) {
			spans = append(spans, (i+2).Tool("tool", "", float64(100*i+10), float64(100*i+50)).Call(c.callID))
		}
		path := writeTempFile(t, "runs.jsonl", marshalLine(t, tracetest.Request(spans...)))
		saved, err := executeCommand("check", "--format", "json", "--fail-on", "never", path)
		require.NoError(t, err)
		out, err := executeCommand("check", "--format", "json", "--baseline", writeTempFile(t, "baseline.json", []byte(saved)), path)
		require.NoError(t, err)
		var report struct {
			Baseline struct {
				Known []struct{ Before, Now baseline.RunRatio }
			}
		}
		require.NoError(t, json.Unmarshal([]byte(out), &report))
		require.Len(t, report.Baseline.Known, 1, name)
		assert.Equal(t, c.expected, report.Baseline.Known[0].Before, name)
		assert.Equal(t, c.expected, report.Baseline.Known[0].Now, name)
	}
}

func TestOutcomeIsFailedIfTheRootSpanFailed(t *testing.T) {
	a, b, c := tracetest.Trace(1), tracetest.Trace(2), tracetest.Trace(3)
	path := writeTempFile(t, "runs.jsonl", marshalLine(t, tracetest.Request(
		a.Other("web", "", 0, 100).Failed(), a.Agent("planner", "web", 1, 90), a.Chat("c1", "planner", 2, 9).Usage(1, 1),
		b.Other("web", "", 0, 100).Failed(), b.Chat("c2", "web", 2, 9).Usage(10, 1),
		c.Other("web", "", 0, 100), c.Other("retry", "web", 1, 50).Failed(), c.Chat("c3", "retry", 2, 9).Usage(100, 1),
	)))
	assert.Equal(t, []string{"useful 100 1", "failed 11 2"}, selectColumns(runCostCSV(t, "--by", "outcome", path), "outcome", "input_tokens", "runs"))
}
