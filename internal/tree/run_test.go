package tree_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree/treetest"
)

const trace = tracetest.Trace(1)

type spans = []tracetest.Span

func TestRunsOfASpan(t *testing.T) {
	// Each case describes the runs of the span "chat".
	type runs struct {
		innermost, topLevel, service string
		implicit, final              bool
	}
	for name, test := range map[string]struct {
		spans    spans
		expected runs
	}{
		"sub-agent": {
			spans{trace.Agent("outer", "", 0, 99), trace.Agent("inner", "outer", 1, 50), trace.Chat("chat", "inner", 2, 9)},
			runs{innermost: "inner", topLevel: "outer", service: "outer", final: true},
		},
		"sub-agent in another service": {
			spans{trace.Agent("outer", "missing", 0, 99), trace.Agent("inner", "outer", 1, 50).WithService("other"), trace.Chat("chat", "inner", 2, 9)},
			runs{innermost: "inner", topLevel: "outer", service: "inner", final: true},
		},
		"agent with a missing parent": {
			spans{trace.Agent("agent", "missing", 0, 99), trace.Chat("chat", "agent", 2, 9)},
			runs{innermost: "agent", topLevel: "agent", service: "agent"},
		},
		"resumed agent": {
			spans{trace.Agent("first", "", 0, 99), trace.Agent("second", "first", 1100, 1200), trace.Chat("chat", "second", 1101, 1109)},
			runs{innermost: "second", topLevel: "second", service: "first", final: true},
		},
		"sub-agent at the resume gap": {
			spans{trace.Agent("first", "", 0, 100), trace.Agent("second", "first", 1100, 1200), trace.Chat("chat", "second", 1101, 1109)},
			runs{innermost: "second", topLevel: "first", service: "first", final: true},
		},
		"nested steps": {
			spans{trace.Step("graph", "", 0, 99), trace.Step("node", "graph", 1, 50), trace.Chat("chat", "node", 2, 9)},
			runs{innermost: "graph", topLevel: "graph", service: "graph", final: true},
		},
		"resumed step": {
			spans{trace.Step("graph", "", 0, 99), trace.Step("again", "graph", 2000, 2100), trace.Chat("chat", "again", 2001, 2009)},
			runs{innermost: "again", topLevel: "again", service: "graph", final: true},
		},
		"step with a missing parent": {
			spans{trace.Step("node", "missing", 1, 50), trace.Chat("chat", "node", 2, 9)},
			runs{service: "node", implicit: true},
		},
		"step with a missing parent in another process": {
			spans{trace.Other("server", "missing", 0, 99).WithKind(ptrace.SpanKindServer), trace.Step("graph", "server", 1, 50), trace.Chat("chat", "graph", 2, 9)},
			runs{innermost: "graph", topLevel: "graph", service: "graph", implicit: true},
		},
		"fragments with one missing parent": {
			spans{trace.Tool("tool", "missing", 0, 1), trace.Chat("chat", "missing", 2, 9)},
			runs{service: "tool", implicit: true},
		},
		"no agent": {
			spans{trace.Other("root", "", 0, 99), trace.Chat("chat", "root", 2, 9)},
			runs{service: "chat", implicit: true, final: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			built := treetest.Build(test.spans...)
			var serviceRuns tree.ServiceRuns
			serviceRuns.Build(built)
			chat := treetest.Find(built, "chat")
			run := serviceRuns.Of(chat)
			assert.Equal(t, test.expected, runs{treetest.Name(chat.Run()), treetest.Name(chat.TopLevelRun()), treetest.Name(run.Span), run.Implicit, run.IsFinal()})
		})
	}
}

func TestServiceRunsNestAndExcludeOtherSpans(t *testing.T) {
	built := treetest.Build(
		trace.Other("root", "", 0, 99), trace.Agent("a", "root", 1, 9), trace.Agent("b", "root", 10, 90),
		trace.Agent("c", "b", 11, 80).WithService("second"), trace.Agent("d", "c", 12, 70).WithService("third"))
	var runs tree.ServiceRuns
	runs.Build(built)
	outermost := map[string]string{}
	for _, run := range runs.All {
		outermost[treetest.Name(run.Span)] = treetest.Name(runs.All[run.Outermost].Span)
	}
	assert.Equal(t, map[string]string{"a": "a", "b": "b", "c": "b", "d": "b"}, outermost)
	assert.Equal(t, tree.NoRun, runs.IndexOf(treetest.Find(built, "root")))
	assert.Nil(t, runs.Of(treetest.Find(built, "root")))
}

func TestAggregateStartsNoRun(t *testing.T) {
	var built tree.Tree
	treetest.Load(&built, trace.Agent("agent", "", 0, 99), trace.Agent("sum", "agent", 5000, 6000).WithService("other"))
	sum := built.Nodes[1]
	sum.IsAggregate = true
	built.Build()
	var runs tree.ServiceRuns
	runs.Build(&built)
	assert.False(t, sum.IsRun())
	assert.Equal(t, "agent", treetest.Name(sum.TopLevelRun()))
	assert.Len(t, runs.All, 1)
}

func TestNearestRunEndsAtAResumedRun(t *testing.T) {
	built := treetest.Build(
		trace.Agent("first", "", 0, 99), trace.Agent("second", "first", 5000, 6000),
		trace.Agent("inner", "second", 5001, 5500), trace.Tool("tool", "inner", 5002, 5003))
	var visited []*tree.Node
	match := treetest.Find(built, "tool").FindEnclosingRun(func(run *tree.Node) bool {
		visited = append(visited, run)
		return false
	})
	assert.Nil(t, match)
	assert.Equal(t, []string{"inner", "second"}, treetest.Names(visited))
}
