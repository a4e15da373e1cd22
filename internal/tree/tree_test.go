package tree_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree/treetest"
)

func TestBuildOrdersSpansAndFindsAncestors(t *testing.T) {
	built := treetest.Build(
		trace.Chat("inner", "sub", 32, 40), trace.Agent("sub", "tool", 31, 50), trace.Tool("tool", "step", 30, 60),
		trace.Chat("chat", "step", 10, 20), trace.Step("step", "agent", 5, 70), trace.Agent("agent", "", 0, 99))
	assert.True(t, built.HasAllParents)
	assert.Equal(t, []string{"agent", "step", "chat", "tool", "sub", "inner"}, treetest.Names(built.Preorder))
	assert.Equal(t, []string{"chat", "inner"}, treetest.Names(built.Models))

	inner, chat, tool := treetest.Find(built, "inner"), treetest.Find(built, "chat"), treetest.Find(built, "tool")
	assert.Equal(t, []string{"sub", "tool", "step", "sub", "agent"},
		treetest.Names([]*tree.Node{inner.Agent, inner.Tool, inner.Step, inner.GenAIAncestor, inner.FragmentRoot}))
	assert.True(t, inner.IsDescendantOf(tool))
	assert.False(t, tool.IsDescendantOf(tool))
	assert.True(t, chat.IsOutside(tool))
	assert.True(t, tool.HasDescendant(genai.Model))
	assert.False(t, tool.HasDescendant(genai.Tool, genai.Step))
}

func TestAFragmentMayTurnOutToBeADescendant(t *testing.T) {
	built := treetest.Build(trace.Agent("agent", "", 0, 99), trace.Tool("a", "missing", 1, 2), trace.Tool("b", "missing", 3, 4))
	a := treetest.Find(built, "a")
	assert.False(t, built.HasAllParents)
	assert.Equal(t, []string{"agent", "a", "b"}, treetest.Names(built.FragmentRoots))
	assert.False(t, a.IsRooted())
	assert.False(t, a.IsOutside(treetest.Find(built, "agent")))
	assert.True(t, a.IsOutside(treetest.Find(built, "b")), "both have the same missing parent")
}

func TestACycleIsBrokenAtItsEarliestSpan(t *testing.T) {
	built := treetest.Build(trace.Other("leaf", "b", 0, 9), trace.Other("b", "a", 2, 9), trace.Other("a", "b", 1, 9), trace.Other("self", "self", 5, 9))
	assert.Equal(t, []string{"a", "b", "leaf", "self"}, treetest.Names(built.Preorder))
	assert.Equal(t, []string{"a", "self"}, treetest.Names(built.FragmentRoots))
	assert.True(t, built.FragmentRoots[0].BreaksCycle)
	assert.False(t, built.HasAllParents)
}

func TestTheOriginalAmongCopies(t *testing.T) {
	load := func() *tree.Tree {
		var loaded tree.Tree
		treetest.Load(&loaded, trace.Chat("chat", "", 0, 9), trace.Chat("chat", "", 0, 9).Usage(10, 1), trace.Chat("chat", "", 5, 9))
		return &loaded
	}
	built := load()
	built.Build()
	assert.True(t, built.HasCopies())
	assert.Same(t, built.Nodes[1], built.Nodes[0].CopyOf, "the copy with more metadata is the original")
	assert.Nil(t, built.Nodes[2].CopyOf, "another start time makes another span")

	built = load()
	built.Nodes[0].Released = true
	built.Build()
	assert.Same(t, built.Nodes[0], built.Nodes[1].CopyOf, "a released copy is the original")
}

func TestServerRecordsBecomeModelSpans(t *testing.T) {
	server := func(parent string, input int64) *tree.Node {
		return treetest.Find(treetest.Build(
			trace.Chat("chat", "", 0, 50).Usage(100, 10),
			trace.Other("server", parent, 1, 49).Usage(input, 10).WithService("gateway"),
		), "server")
	}
	assert.Equal(t, genai.Model, server("chat", 100).Role)
	assert.Equal(t, "m1", server("chat", 100).Name)
	assert.True(t, server("missing", 100).IsServerRecord)
	assert.False(t, server("missing", 90).IsServerRecord)
	assert.False(t, server("", 100).IsServerRecord)
}

func TestLinksAndEntrySpansAreInherited(t *testing.T) {
	built := treetest.Build(
		trace.Other("server", "", 0, 99).WithKind(ptrace.SpanKindServer), trace.Tool("direct", "server", 1, 2),
		trace.Other("consumer", "server", 3, 9).WithKind(ptrace.SpanKindConsumer).Link(2, "other"), trace.Tool("queued", "consumer", 4, 5))
	direct, queued := treetest.Find(built, "direct"), treetest.Find(built, "queued")
	assert.True(t, direct.InRequest)
	assert.False(t, direct.Detached)
	assert.False(t, queued.InRequest)
	assert.True(t, queued.Detached)
}

func TestRunningTotalsAreSubtracted(t *testing.T) {
	var built tree.Tree
	treetest.Load(&built,
		trace.Chat("first", "loop", 0, 9).Usage(100, 10), trace.Tool("tool", "loop", 10, 19), trace.Chat("second", "loop", 20, 29).Usage(230, 15),
		trace.Chat("third", "loop", 30, 39).Usage(500, 20))
	built.Nodes[1].Flags |= genai.RunningTotals
	built.Build()
	assert.Equal(t, genai.Usage{130, 5}, built.Models[1].Usage)
	assert.Equal(t, genai.Usage{230, 15}, built.Models[1].ReportedUsage())
	assert.Equal(t, genai.Usage{500, 20}, built.Models[2].Usage, "no tool precedes this call")
}

func TestToleranceDependsOnTheResources(t *testing.T) {
	built := treetest.Build(
		trace.Agent("agent", "", 0, 100), trace.Tool("skewed", "agent", 1, 101), trace.Tool("late", "agent", 2, 102),
		trace.Tool("later", "agent", 3, 200), trace.Tool("remote", "agent", 4, 140).WithService("other"))
	var endsAfter, endsWellAfter []*tree.Node
	for _, tool := range built.Tools {
		if built.EndsAfter(tool, tool.Agent) {
			endsAfter = append(endsAfter, tool)
		}
		if built.EndsAfterCloseDelay(tool, tool.Agent) {
			endsWellAfter = append(endsWellAfter, tool)
		}
	}
	assert.Equal(t, []string{"late", "later"}, treetest.Names(endsAfter))
	assert.Equal(t, []string{"later"}, treetest.Names(endsWellAfter))
}

// The parents are random, so the traces have cycles and missing parents. One tree is reused throughout.
func TestRandomTreesAreConsistentInAnyOrder(t *testing.T) {
	const spanCount = 12
	var built tree.Tree
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var list spans
		for i := range spanCount {
			list = append(list, trace.Step(fmt.Sprint(i), fmt.Sprint(random.IntN(spanCount+2)), float64(random.IntN(5)), 9))
		}
		expected := treetest.Names(treetest.Build(list...).Preorder)
		random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		treetest.Load(&built, list...)
		built.Build()
		require.Len(t, expected, spanCount, "seed %d", seed)
		require.Equal(t, expected, treetest.Names(built.Preorder), "seed %d", seed)
		for _, n := range built.Nodes {
			ancestors := map[*tree.Node]bool{}
			for ancestor := n.Parent; ancestor != nil; ancestor = ancestor.Parent {
				ancestors[ancestor] = true
			}
			for _, other := range built.Nodes {
				require.Equal(t, ancestors[other], n.IsDescendantOf(other), "seed %d", seed)
			}
		}
	}
}
