package evaluate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// newMisparentedSpans returns a trace in which the model of planner requests a tool that runs under host.
// With the tool's 30 input tokens, planner has 1,030. host has 500.
func newMisparentedSpans(rootParent string) spans {
	return spans{
		tr.Other("root", rootParent, 0, 999), tr.Agent("planner", "root", 1, 900), tr.Chat("chat", "planner", 10, 100).Usage(1000, 0).WithToolCalls(idA),
		tr.Agent("host", "root", 1, 500), tr.Chat("own", "host", 10, 40).Usage(500, 0).Finish("stop"),
		tr.Tool("tool", "host", 110, 200).Call(idA), tr.Chat("inner", "tool", 120, 190).Usage(30, 0),
	}
}

func compactLog(ev *Evaluator, log []byte) []byte {
	log = ev.PrepareCompaction(TraceKey{}, string(log)).AppendLog(log)
	if compacted, _ := ev.CompactState(TraceKey{}, string(log)); compacted != nil {
		return compacted
	}
	return log
}

// Neither agent has a sub-agent, so its totals equal its own, which are attributed once.
func TestAMisparentedToolIsInTheTotalsOfAtMostOneRun(t *testing.T) {
	ev := New(getDefaultSettings(t), nil)
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		held := newMisparentedSpans([]string{"", "caller"}[seed%2])
		random.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
		var log []byte
		var order []string
		var inputSum, toolCallSum int64
		for len(held) > 0 {
			count := 1 + random.IntN(min(len(held), 3))
			var r *Result
			r, log = releaseSpans(ev, log, held[:count]...)
			held = held[count:]
			for _, span := range r.Spans {
				order = append(order, tracetest.Name(span.ID))
				inputSum += span.Decision.Run.Input
				toolCallSum += span.Decision.Run.ToolCalls
				require.Equal(t, span.Decision.Own.Input, span.Decision.Run.Input, "seed %d, %v", seed, order)
			}
			order = append(order, "|")
			if seed%4 >= 2 && random.IntN(3) == 0 {
				log = compactLog(ev, log)
				order = append(order, "compaction")
			}
		}
		require.LessOrEqual(t, inputSum, int64(1530), "seed %d, %v", seed, order)
		require.LessOrEqual(t, toolCallSum, int64(1), "seed %d, %v", seed, order)
	}
}

func TestCompactionKeepsAMisparentedToolInItsIssuersBudget(t *testing.T) {
	config := policy.DefaultConfig()
	config.Budget.Tokens = new(int64(1040))
	settings, err := config.Resolve(builtin)
	require.NoError(t, err)
	for _, test := range []struct {
		late         tracetest.Span
		isOverBudget bool
	}{
		{tr.Chat("late", "host", 300, 400).Usage(530, 0), false},
		{tr.Chat("late", "planner", 300, 400).Usage(20, 0), true},
	} {
		t.Run(fmt.Sprint(test.isOverBudget), func(t *testing.T) {
			ev := New(settings, nil)
			_, log := releaseSpans(ev, nil, newMisparentedSpans("caller")...)
			r, _ := releaseSpans(ev, compactLog(ev, log), test.late)
			assert.Equal(t, test.isOverBudget, isOverBudget(r))
		})
	}
}

func TestCompactionKeepsALeakedToolOutOfTheRunAboveIt(t *testing.T) {
	config := policy.DefaultConfig()
	config.Budget.Tokens = new(int64(520))
	settings, err := config.Resolve(builtin)
	require.NoError(t, err)
	index := newIndex(settings)
	ev := New(settings, index)
	ev.Analyze(observeSpans(index, tr2.Agent("planner", "", 1, 900), tr2.Chat("chat", "planner", 10, 100).Usage(10, 0).WithToolCalls(idA))).Decide(Release{}, 0)
	key, input := observeSpans(index,
		tr.Chat("own", "host", 10, 40).Usage(500, 0).Finish("stop"), tr.Tool("tool", "host", 110, 200).Call(idA), tr.Chat("inner", "tool", 120, 190).Usage(30, 0))
	log := compactLog(ev, ev.Analyze(key, input).Decide(Release{}, 0).AppendLog(nil))

	r, _ := releaseSpans(ev, compactLog(ev, log), tr.Agent("host", "", 1, 500))
	assert.Equal(t, tree.Totals{ModelCalls: 1, Input: 500}, r.Spans[0].Decision.Run)
	assert.False(t, isOverBudget(r))
}

func isOverBudget(r *Result) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Rule.ID == "run_over_budget" })
}
