package modelcall

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree/treetest"
)

const (
	trace         = tracetest.Trace(1)
	uniqueID      = "resp_7f3a9c2e41bx"
	otherUniqueID = "resp_0b1d55aa72cx"
	secondLibrary = "second"
)

type spans = []tracetest.Span

func buildTable(list ...tracetest.Span) (*tree.Tree, *Table) {
	built := treetest.Build(list...)
	var table Table
	table.Build(built)
	return built, &table
}

// formatCalls lists the spans of each call, with its primary span first.
func formatCalls(table *Table) string {
	var calls []string
	for i := range table.All {
		calls = append(calls, strings.Join(treetest.Names(table.All[i].Spans), " "))
	}
	return strings.Join(calls, " | ")
}

func TestSpansAreGroupedInEitherOrder(t *testing.T) {
	chat := func(name, parent string, start, end float64, input int64) tracetest.Span {
		return trace.Chat(name, parent, start, end).Usage(input, 10)
	}
	// One table serves all cases, to show that Build leaves no state behind.
	var table Table
	for _, test := range []struct {
		name, expected string
		spans          spans
	}{
		{"consecutive calls", "a | b", spans{chat("a", "", 0, 9, 100), chat("b", "", 10, 19, 100)}},
		{"unique response id", "b a", spans{chat("a", "", 0, 9, 100).Response(uniqueID), chat("b", "", 10, 19, 120).Response(uniqueID)}},
		{"short response id, equal counts", "a b", spans{chat("a", "", 0, 9, 100).Response("1"), chat("b", "", 10, 19, 100).Response("1")}},
		{"short response id, other counts", "a | b", spans{chat("a", "", 0, 9, 100).Response("1"), chat("b", "", 10, 19, 120).Response("1")}},
		{"nested with equal counts", "in out", spans{chat("out", "", 0, 50, 100), chat("in", "out", 1, 49, 100)}},
		{"nested in an estimate", "in out", spans{chat("out", "", 0, 50, 120), chat("in", "out", 1, 49, 100)}},
		{"nested without counts", "out in", spans{chat("out", "", 0, 50, 100), trace.Chat("in", "out", 1, 49)}},
		{"nested with another model", "out | in", spans{chat("out", "", 0, 50, 120).Model("gpt-4o"), chat("in", "out", 1, 49, 100).Model("claude-sonnet-4")}},
		{"stale parent", "out | in", spans{chat("out", "", 0, 50, 100), chat("in", "out", 60, 70, 100)}},
		{"retry inside one span", "ok out | failed", spans{chat("out", "", 0, 50, 100), trace.Chat("failed", "out", 1, 9).Failed(), chat("ok", "out", 10, 49, 100)}},
		{"wrapper", "loop | a | b", spans{trace.Chat("loop", "", 0, 50).Usage(220, 20), chat("a", "loop", 1, 9, 100), chat("b", "loop", 10, 19, 120)}},
		{"parallel calls of one library", "a | b", spans{chat("a", "", 0, 50, 100), chat("b", "", 1, 50, 100)}},
		{"two libraries", "b a", spans{chat("a", "", 0, 50, 100), chat("b", "", 1, 49, 100).WithLibrary(secondLibrary)}},
		{"two libraries, two responses", "a | b", spans{
			chat("a", "", 0, 50, 100).Response(uniqueID), chat("b", "", 1, 49, 100).Response(otherUniqueID).WithLibrary(secondLibrary),
		}},
		{"two libraries, parallel calls", "a2 a1 | b2 b1", spans{
			chat("a1", "", 0, 100, 100), chat("b1", "", 30, 200, 100),
			chat("a2", "", 1, 99, 100).WithLibrary(secondLibrary), chat("b2", "", 31, 199, 100).WithLibrary(secondLibrary),
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			for range 2 {
				table.Build(treetest.Build(test.spans...))
				assert.Equal(t, test.expected, formatCalls(&table))
				slices.Reverse(test.spans)
			}
		})
	}
}

func TestRecordsDescribeTheirSpans(t *testing.T) {
	built, table := buildTable(
		trace.Chat("loop", "", 0, 50).Usage(220, 20), trace.Chat("a", "loop", 1, 9).Usage(100, 10).Response(uniqueID),
		trace.Chat("b", "loop", 10, 19).Usage(120, 10), trace.Chat("hit", "", 60, 61).Usage(100, 10).Response(uniqueID),
		trace.Tool("tool", "", 70, 80))
	recordOf := func(name string) Record { return table.RecordOf(treetest.Find(built, name)) }
	assert.True(t, recordOf("loop").IsWrapper)
	assert.Equal(t, Record{Call: recordOf("a").Call, IsCacheHit: true}, recordOf("hit"))
	assert.False(t, recordOf("a").IsCacheHit)
	assert.Zero(t, recordOf("tool"))
}

func TestACallCombinesTheDetailsOfItsSpans(t *testing.T) {
	built, table := buildTable(
		trace.Chat("a", "", 0, 50).Usage(100, 10).Cached(40).WithToolCalls("call_1", "call_2"),
		trace.Chat("b", "", 1, 49).Usage(100, 10).Reasoning(4).WithLibrary(secondLibrary))
	call := table.Of(built.Models[0])
	assert.Equal(t, genai.Usage{genai.Input: 100, genai.Output: 10, genai.CacheRead: 40, genai.Reasoning: 4}, call.Usage)
	assert.Equal(t, 2, call.RequestedCount())
	assert.True(t, table.RecordOf(call.Primary).MatchedByTime)
}

func TestASpanThatWasCountedStaysPrimary(t *testing.T) {
	var built tree.Tree
	treetest.Load(&built, trace.Chat("early", "", 0, 9).Usage(90, 10).Response(uniqueID), trace.Chat("late", "", 0, 9).Usage(100, 10).Response(uniqueID))
	built.Nodes[0].Released, built.Nodes[0].Counted = true, true
	built.Build()
	var table Table
	table.Build(&built)
	assert.Equal(t, "early late", formatCalls(&table))
	assert.Equal(t, "late", treetest.Name(table.All[0].MostCompleteSpan))
}

func TestNestingBySameLibrary(t *testing.T) {
	for library, expected := range map[string]bool{"app": true, secondLibrary: false} {
		built, table := buildTable(trace.Chat("out", "", 0, 50).Usage(100, 10), trace.Chat("in", "out", 1, 49).Usage(100, 10).WithLibrary(library))
		assert.Equal(t, expected, table.IsNestedBySameLibrary(treetest.Find(built, "out")), library)
	}
}

func TestRemotesAreComparedByValue(t *testing.T) {
	remote := func(input int64) Remote { return Remote{CrossTraceDuplicate: &CrossTraceDuplicate{Input: input}} }
	assert.True(t, remote(1).Equal(remote(1)))
	assert.False(t, remote(1).Equal(remote(2)))
	assert.False(t, remote(0).Equal(Remote{}))
	assert.False(t, Remote{HasRemoteRecord: true}.Equal(Remote{}))
}
