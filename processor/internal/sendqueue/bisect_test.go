package sendqueue

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
)

func TestBisectionDeliversEveryValidSpanOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var scopes resourcescope.Table
	for range 100 {
		var items []*Item
		for range 2 + random.IntN(20) {
			items = append(items, packItems(&scopes, newSpans("a", "b", "c")[random.IntN(3):]...)...)
		}
		spans := listSpans(items)
		isInvalid := map[*span]bool{}
		for range random.IntN(min(len(spans), 5)) {
			isInvalid[spans[random.IntN(len(spans))]] = true
		}
		failure := []error{errRejected, errBusy}[random.IntN(2)]
		deliveries := map[*span]int{}
		search := bisector{ctx: t.Context(), selectProbes: func(group []*span) []*span { return sampleProbes(group, maxProbes) }}
		search.send = func(sent []*span) bool {
			if slices.ContainsFunc(sent, func(s *span) bool { return isInvalid[s] }) {
				setResults(sent, failure)
				return false
			}
			setResults(sent, nil)
			for _, s := range sent {
				deliveries[s]++
			}
			return true
		}
		search.run(spans)
		for _, s := range spans {
			if isInvalid[s] {
				require.Equal(t, failure, s.err)
			} else {
				require.Equal(t, accepted, s.result)
				require.Equal(t, 1, deliveries[s])
			}
		}
	}
}

func TestRejectionBudgetAllowsAboutOneProbeForTenSpans(t *testing.T) {
	const batchCount, batchSize = 100, 50
	group := listSpans(packItems(new(resourcescope.Table), newSpans(slices.Repeat([]string{"span"}, batchSize)...)...))
	var budget rejectionBudget
	probeCount := 0
	for range batchCount {
		probeCount += budget.spend(queueKey{}, group)
	}
	assert.InEpsilon(t, batchCount*batchSize/spansPerProbe, probeCount, 0.15)
	assert.Equal(t, batchSize, budget.spend(queueKey{tenant: 1}, group), "another queue has its own budget")
	budget.reset(queueKey{})
	assert.Equal(t, batchSize, budget.spend(queueKey{}, group))
}
