package toolcall

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree/treetest"
)

const (
	trace         = tracetest.Trace(1)
	uniqueID      = "call_7f3a9c2e41bx"
	otherUniqueID = "call_0b1d55aa72cx"
)

type spans = []tracetest.Span

// buildTable adds the root span "agent" to list.
func buildTable(list ...tracetest.Span) (*tree.Tree, *Table) {
	built := treetest.Build(append(list, trace.Agent("agent", "", 0, 999))...)
	var calls modelcall.Table
	calls.Build(built)
	var table Table
	table.Build(built, &calls)
	return built, &table
}

func chat(name string, start, end float64) tracetest.Span {
	return trace.Chat(name, "agent", start, end)
}

func tool(name string, start, end float64) tracetest.Span {
	return trace.Tool(name, "agent", start, end)
}

func TestIssuerOfATool(t *testing.T) {
	for name, test := range map[string]struct {
		spans    spans
		issuer   string
		inferred bool
	}{
		"link":                    {spans{chat("a", 1, 9), chat("b", 10, 19).WithToolCalls(uniqueID), tool("tool", 20, 29).Call(uniqueID).Link(trace, "a")}, "a", false},
		"unique id":               {spans{chat("a", 1, 9).WithToolCalls(uniqueID), chat("b", 10, 19), tool("tool", 20, 29).Call(uniqueID)}, "a", false},
		"reused id":               {spans{chat("a", 1, 9).WithToolCalls("0"), chat("b", 10, 19).WithToolCalls("0"), tool("tool", 20, 29).Call("0"), chat("c", 30, 39).WithToolCalls("0")}, "b", false},
		"id of parallel calls":    {spans{chat("a", 1, 19).WithToolCalls("0"), chat("b", 2, 19).WithToolCalls("0"), tool("tool", 20, 29).Call("0")}, "", false},
		"id that no call lists":   {spans{chat("a", 1, 9).WithToolCalls(otherUniqueID), tool("tool", 20, 29).Call(uniqueID)}, "", false},
		"id before a silent turn": {spans{chat("a", 1, 9).WithToolCalls("0"), chat("b", 10, 19), tool("tool", 20, 29).Call("0")}, "b", true},
		"timing":                  {spans{chat("a", 1, 9), chat("b", 10, 19), tool("tool", 20, 29), chat("c", 30, 39)}, "b", true},
		"overlapping turns":       {spans{chat("a", 1, 19), chat("b", 2, 19), tool("tool", 20, 29)}, "", false},
		"final answer":            {spans{chat("a", 1, 9).Finish("stop"), tool("tool", 20, 29)}, "", false},
		"missing parent":          {spans{chat("a", 1, 9), trace.Tool("tool", "missing", 20, 29)}, "", false},
		"turn of a sub-agent": {
			spans{chat("a", 1, 9), trace.Agent("sub", "agent", 10, 19), trace.Chat("b", "sub", 11, 18), tool("tool", 20, 29)}, "a", true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			built, table := buildTable(test.spans...)
			execution := table.Of(treetest.Find(built, "tool"))
			assert.Equal(t, test.issuer, treetest.Name(execution.Issuer))
			assert.Equal(t, test.inferred, execution.IssuerInferred)
		})
	}
}

func TestAttemptsOfOneCall(t *testing.T) {
	built, table := buildTable(
		chat("chat", 1, 9).WithToolCalls(uniqueID, otherUniqueID),
		tool("first", 10, 19).Call(uniqueID).Failed(),
		tool("retry", 20, 40).Call(uniqueID),
		trace.Tool("nested", "retry", 21, 39).Call(uniqueID),
		tool("overlap", 22, 38).Call(uniqueID))
	issuer := built.Models[0]
	for name, expected := range map[string]Execution{
		"first":   {Issuer: issuer, Attempt: 1},
		"retry":   {Issuer: issuer, Attempt: 2, IsRepeat: true},
		"nested":  {Issuer: issuer, Attempt: 1, IsRepeat: true, IsNested: true},
		"overlap": {Issuer: issuer, Attempt: 2, IsRepeat: true},
		"chat":    {},
	} {
		assert.Equal(t, expected, *table.Of(treetest.Find(built, name)), name)
	}
	first := built.Tools[0]
	call := table.IssuingCall(first)
	assert.Equal(t, []string{"first"}, treetest.Names(table.AnswersTo(call).Tools))
	assert.Equal(t, 1, table.CountUnanswered(call))
	assert.Len(t, table.FindByCallID(first.Call), 4)
	assert.True(t, table.HasSucceededIn(first.Agent, first.Call))
	assert.False(t, table.HasSucceededIn(first, first.Call))
}

func TestAReusedIDIsNotARetry(t *testing.T) {
	built, table := buildTable(chat("a", 1, 9).WithToolCalls("0"), tool("first", 10, 19).Call("0"), chat("b", 20, 29).WithToolCalls("0"), tool("second", 30, 39).Call("0"))
	assert.Equal(t, Execution{Issuer: built.Models[1], Attempt: 1}, *table.Of(built.Tools[1]))
	assert.True(t, table.Turns.HasLaterModelCall(built.Models[0]))
	assert.False(t, table.Turns.HasLaterModelCall(built.Models[1]))
}

func TestAJoinRemovesAnInferredIssuer(t *testing.T) {
	built, table := buildTable(chat("chat", 1, 9), tool("joined", 10, 19).Call(uniqueID), tool("local", 20, 29))
	joined := built.Tools[0]
	call := table.IssuingCall(joined)
	revised := Execution{Attempt: 1, RemoteIssuer: &RemoteIssuer{Share: 7}}
	table.ApplyJoins([]Join{{joined, revised}})
	assert.Equal(t, revised, *table.Of(joined))
	assert.Equal(t, []string{"local"}, treetest.Names(table.AnswersTo(call).Tools))
}
