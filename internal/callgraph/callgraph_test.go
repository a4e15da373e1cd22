package callgraph

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/toolcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree/treetest"
)

func TestJoinsLastUntilTheNextTrace(t *testing.T) {
	const trace = tracetest.Trace(1)
	var g Graph
	build := func() {
		g.Reset(trace.ID())
		treetest.Load(&g.Tree, trace.Tool("tool", "", 0, 9), trace.Chat("chat", "", 10, 19).Usage(100, 10).WithToolCalls("call_1"))
		g.Build()
	}
	build()
	work := tree.Totals{ToolCalls: 1}
	g.ApplyJoins(Joins{
		ModelCalls: []modelcall.Join{{Usage: genai.Usage{100, 10, 40}}},
		Tools:      []toolcall.Join{{Tool: g.Tools[0], Attempt: 2}},
		Issuers:    []IssuerJoin{{Issuer: g.Models[0], AnswerCount: 1, OrphanWork: work}},
	})
	assert.Equal(t, genai.Usage{100, 10, 40}, g.ModelCalls.All[0].Usage)
	assert.Equal(t, 2, g.ToolCalls.Of(g.Tools[0]).Attempt)
	assert.Zero(t, g.ToolCalls.CountUnanswered(&g.ModelCalls.All[0]))
	assert.Equal(t, work, g.ExternalWork[g.Models[0]])

	build()
	assert.Equal(t, genai.Usage{100, 10}, g.ModelCalls.All[0].Usage)
	assert.Equal(t, 1, g.ToolCalls.Of(g.Tools[0]).Attempt)
	assert.Equal(t, 1, g.ToolCalls.CountUnanswered(&g.ModelCalls.All[0]))
	assert.Empty(t, g.ExternalWork)
}
