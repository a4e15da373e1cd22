package main

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const outerCallID, innerCallID = "call_7f3a9c2e41d8a", "call_5b1e8d7c93f2b"

func TestCostOfMisparentedToolsGoesToTheIssuersRun(t *testing.T) {
	const tr tracetest.Trace = 1
	// Both tools run under host. planner has requested the first, and that tool's sub-agent the second.
	path := writeTempFile(t, "runs.jsonl", marshalLine(t, tracetest.Request(
		tr.Other("root", "", 0, 999),
		tr.Agent("host", "root", 0, 900).Set("case", "sale").Failed(), tr.Chat("c1", "host", 1, 9).Usage(10000, 1).Finish("stop"),
		tr.Agent("planner", "root", 1, 900).Set("case", "refund"), tr.Chat("c2", "planner", 2, 9).Usage(1, 1).WithToolCalls(outerCallID),
		tr.Tool("outer", "host", 10, 400).Call(outerCallID), tr.Chat("c3", "outer", 11, 19).Usage(10, 1),
		tr.Agent("helper", "outer", 20, 390), tr.Chat("c4", "helper", 21, 29).Usage(100, 1).WithToolCalls(innerCallID),
		tr.Tool("inner", "host", 30, 40).Call(innerCallID).Usage(1000, 1),
	)))
	for key, expected := range map[string][]string{
		"agent":          {"host 10000 1", "helper 1100 1", "planner 11 1"},
		"attribute:case": {"sale 10000 1", "refund 1111 1"},
		"outcome":        {"failed 10000 1", "useful 1111 1"},
	} {
		assert.Equal(t, expected, selectColumns(runCostCSV(t, "--by", key, path), key, "input_tokens", "runs"), key)
	}
	assert.ElementsMatch(t, []string{"planner 1111 1111", "host 10000 10000"}, listRunTokens(t, path))
}

func TestToolsStayWithTheirParentUnlessAnotherAgentWaitedForThem(t *testing.T) {
	const tr tracetest.Trace = 1
	newTool := func(name, parent string) tracetest.Span { return tr.Tool(name, parent, 10, 40).Call(outerCallID) }
	for name, spans := range map[string][]tracetest.Span{
		"the issuer's agent has ended": {tr.Agent("planner", "root", 1, 5), newTool("tool", "host").Usage(10, 1)},
		"the tool has a link":          {tr.Agent("planner", "root", 1, 900), newTool("tool", "host").Usage(10, 1).Link(tr, "planner")},
		"a cache repeats the call id":  {tr.Agent("planner", "root", 1, 900), newTool("tool", "host").Usage(10, 1), newTool("first", "planner")},
	} {
		spans = append(spans, tr.Other("root", "", 0, 999), tr.Agent("host", "root", 0, 900), tr.Chat("chat", "planner", 2, 4).Usage(1, 1).WithToolCalls(outerCallID))
		path := writeTempFile(t, "runs.jsonl", marshalLine(t, tracetest.Request(spans...)))
		assert.ElementsMatch(t, []string{"planner 1 1", "host 10 10"}, listRunTokens(t, path), name)
	}
}

func TestToolsThatRequestEachOtherLoseNoTokens(t *testing.T) {
	const tr tracetest.Trace = 1
	path := writeTempFile(t, "runs.jsonl", marshalLine(t, tracetest.Request(
		tr.Agent("host", "", 0, 900),
		tr.Tool("t1", "host", 10, 400).Call(outerCallID), tr.Agent("a1", "t1", 10, 390), tr.Chat("c1", "a1", 10, 19).Usage(1, 1).WithToolCalls(innerCallID),
		tr.Tool("t2", "host", 10, 400).Call(innerCallID), tr.Agent("a2", "t2", 10, 390), tr.Chat("c2", "a2", 10, 19).Usage(10, 1).WithToolCalls(outerCallID),
	)))
	assert.Equal(t, []string{"host 11 11"}, listRunTokens(t, path))
}

// listRunTokens returns each run of the JSON report as its name, its input tokens and its own input tokens.
func listRunTokens(t *testing.T, path string) (runs []string) {
	out, err := executeCommand("check", "--format", "json", "--fail-on", "never", path)
	require.NoError(t, err)
	var report struct {
		Runs []struct {
			Name   string
			Tokens struct{ Input int }
			Own    struct{ Input int } `json:"own_tokens"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(out), &report))
	for _, run := range report.Runs {
		runs = append(runs, fmt.Sprint(run.Name, " ", run.Tokens.Input, " ", run.Own.Input))
	}
	return runs
}
