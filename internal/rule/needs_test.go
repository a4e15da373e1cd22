package rule_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly/assemblytest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/window"
)

// evaluateLongRun releases 100 turns one by one. Only the tools of turns 50 and 99 have the same name.
// It returns the subjects of added's findings, and the number of spans loaded for the last turn.
func evaluateLongRun(t *testing.T, added *rule.Rule) (subjects []string, loadCount int) {
	const tr tracetest.Trace = 1
	rules, err := rule.NewSet(append(rule.Builtin().All(), added)...)
	require.NoError(t, err)
	config := policy.DefaultConfig()
	settings, err := config.Resolve(rules)
	require.NoError(t, err)
	evaluator := evaluate.New(settings, nil)
	var log []byte
	var index *window.Index
	for turn := range 100 {
		start := float64(1000 * turn)
		tool := tr.Tool(fmt.Sprint("t", turn), "open", start+20, start+30)
		if turn == 50 || turn == 99 {
			tool.Set("gen_ai.tool.name", "refund")
		}
		held := assemblytest.Pack(tr.Chat(fmt.Sprint("c", turn), "open", start, start+10).Finish("tool_call"), tool)
		input := evaluate.Input{IndexedLog: log[:index.Size()], Index: index, Log: string(log[index.Size():]), Held: held}
		result := evaluator.Analyze(evaluate.TraceKey{}, input).Decide(evaluate.Release{}, 0)
		for _, f := range result.Findings {
			if f.Rule.ID == added.ID {
				subjects = append(subjects, tracetest.Name(f.Span))
			}
		}
		log = result.AppendLog(log)
		index = result.UpdateIndex(log)
	}
	return subjects, evaluator.LoadCount()
}

func TestARuleThatDeclaresNothingGetsTheWholeRun(t *testing.T) {
	subjects, loadCount := evaluateLongRun(t, rule.NewRepeatedToolRule(rule.Needs{}))
	assert.Equal(t, []string{"t99"}, subjects)
	assert.Equal(t, 200, loadCount)
}

func TestALocalRuleGetsASpanOfEachClassThatItDeclares(t *testing.T) {
	subjects, _ := evaluateLongRun(t, rule.NewRepeatedToolRule(rule.Needs{Local: true}))
	require.Empty(t, subjects, "the earlier tool is outside the window")

	isRefund := func(n *tree.Node) bool { return n.Name == "refund" }
	subjects, loadCount := evaluateLongRun(t, rule.NewRepeatedToolRule(rule.Needs{Local: true, AnyOf: []rule.SpanClass{isRefund}}))
	assert.Equal(t, []string{"t99"}, subjects)
	assert.Less(t, loadCount, 20)
}
