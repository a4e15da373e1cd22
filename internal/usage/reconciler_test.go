package usage

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func (x *testTrace) sumCounted() (sum genai.Usage) {
	for _, entry := range x.released {
		sum.Add(&entry.Counted)
	}
	return sum
}

// finish evaluates the trace for the last time.
func (x *testTrace) finish(list ...tracetest.Span) {
	x.IsFinal = true
	x.release(list...)
}

// nestedAgents generates agents that run in sequence or in parallel, in one or several services.
type nestedAgents struct {
	*rand.Rand
	spans spans
}

// addAgent adds an agent between start and end, and returns the input tokens of its subtree. Its total,
// if it has one, includes its sub-agents or leaves them out. It may have no model spans.
func (g *nestedAgents) addAgent(name, parent, service string, start, end float64) (all int64) {
	own, hasModelSpans := int64(0), g.IntN(2) == 0
	count := 1 + g.IntN(3)
	width := (end - start) / float64(count)
	isParallel := g.IntN(4) == 0
	for i := range count {
		from, to := start+width*float64(i)+1, start+width*float64(i+1)-1
		if isParallel {
			from, to = start+1+float64(i), end-1-float64(i)
		}
		child, above := fmt.Sprint(name, i), name
		if wrap := []func(string, string, float64, float64) tracetest.Span{nil, trace.Step, trace.Tool, trace.Other}[g.IntN(4)]; wrap != nil {
			above = child + "w"
			g.spans = append(g.spans, wrap(above, name, from-0.5, to+0.5).WithService(service))
		}
		if i > 0 && len(name) < 4 {
			all += g.addAgent(child, above, []string{service, child}[g.IntN(2)], from, to)
			continue
		}
		input := 100 + g.Int64N(90_000)
		own += input
		if hasModelSpans {
			g.spans = append(g.spans, trace.Chat(child, name, from, to).Usage(input, input).Response(fmt.Sprintf("id_1x%016x", g.Uint64())).WithService(service))
		}
	}
	all += own
	span := trace.Agent(name, parent, start, end).WithService(service)
	if !hasModelSpans || g.IntN(3) > 0 {
		total := all
		// Without model spans, only a total below that of the sub-agents shows that it leaves them out.
		if g.IntN(2) == 0 && (hasModelSpans || own < all-own) {
			total = own
		}
		span.Usage(total, total)
	}
	g.spans = append(g.spans, span)
	return all
}

func TestAnyOrderOfReleasesCountsWhatOneReleaseDoes(t *testing.T) {
	for seed := range uint64(3000) {
		g := nestedAgents{Rand: rand.New(rand.NewPCG(seed, 1))}
		g.addAgent("a", []string{"", "caller"}[seed%2], "shop", 0, 1e6)
		var whole, inParts testTrace
		whole.finish(g.spans...)

		g.Shuffle(len(g.spans), func(i, j int) { g.spans[i], g.spans[j] = g.spans[j], g.spans[i] })
		for part := range slices.Chunk(g.spans, 1+g.IntN(len(g.spans))) {
			inParts.release(part...)
		}
		inParts.finish()
		// Counts only grow, so they have never been above the total either.
		require.Equal(t, whole.sumCounted(), inParts.sumCounted(), "seed %d", seed)
	}
}

func TestASpanWithAFinalCountHasNoRemainder(t *testing.T) {
	var x testTrace
	x.release(agent(300, 30), chat("a", "missing", 1, 100))
	assert.Equal(t, genai.Usage{200, 20}, x.findUsage("agent").Deferred)
	x.released[0].IsCountFinal = true
	x.finish()
	assert.Equal(t, genai.Usage{100, 10}, x.sumCounted())
	assert.False(t, x.IsPending(x.graph.Agents[0]))
}

func TestBeyondTheSearchLimitAllOfATotalIsDeferred(t *testing.T) {
	list := spans{trace.Agent("agent", "", 0, 1e6).Usage(1e6, 1e6)}
	for i := range maxEnclosedSpans + 1 {
		list = append(list, trace.Agent(fmt.Sprint(i), fmt.Sprint("p", i), float64(10*i+1), float64(10*i+9)).Usage(1, 1))
	}
	var x testTrace
	x.release(list...)
	assert.Equal(t, Deferred, x.findUsage("agent").Role)
	x.finish()
	assert.True(t, x.sumCounted().IsAtLeast(genai.Usage{1e6, 1e6}))
}

func TestAnUnverifiedTotalReportsWhatItsDescendantsHaveNotCounted(t *testing.T) {
	var x testTrace
	x.release(trace.Agent("sub", "agent", 1, 50).Usage(400, 10))
	x.release(chat("call", "sub", 2, 400))
	x.load(agent(700, 30))
	x.findUsage("call").MayIncludeEvicted = true
	x.findUsage("agent").MayIncludeEvicted = true
	x.Count()
	assert.Equal(t, genai.Usage{300, 20}, x.findUsage("agent").Unverified)
	assert.Zero(t, x.findUsage("call").Deferred)
}
