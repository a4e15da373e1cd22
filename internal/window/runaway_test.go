package window_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly/assemblytest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
)

func TestARunawayCheckPredictsItsReleaseAtAConstantCost(t *testing.T) {
	config := policy.DefaultConfig()
	config.Budget.ModelCalls = new(int64(300))
	for _, steps := range []bool{false, true} {
		all := traceShape{workers: 1, runs: 1, turns: 600, ids: "strong", listed: true, steps: steps, noAgent: steps}.build(rand.New(rand.NewPCG(1, 2)))
		for i := range all {
			if all[i].Role == genai.Tool {
				all[i].Name = []string{"search", "fetch", "list"}[3*i/len(all)]
				all[i].ContentHash = 1
			}
		}
		s := newStream(assemblytest.Resolve(t, config), true)
		totalLoadCount, runawayCount := 0, 0
		for part := range slices.Chunk(all, 10) {
			var held []byte
			for i := range part {
				held = part[i].Pack(held)
			}
			found, loadCount := s.evaluator.HasRunaway(evaluate.TraceKey{Trace: tr.ID()}, s.getState(tr.ID()).getInput(string(held)))
			totalLoadCount += loadCount
			findings := slices.DeleteFunc(s.release(tr.ID(), part, evaluate.Release{}).Findings, func(f evaluate.Finding) bool { return !f.Rule.IsRunaway() })
			assert.Equal(t, len(findings) > 0, found)
			runawayCount += len(findings)
		}
		assert.Equal(t, 4, runawayCount)
		// Full loading would take 60 or more.
		assert.Less(t, totalLoadCount/len(all), 8)
	}
}
