package evaluate

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/batch"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestManyTracesAreDecidedInOrder(t *testing.T) {
	// That is more than two of the store's pages.
	var all spans
	for trace := range tracetest.Trace(2*1024 + 1) {
		all = append(all, (trace+1).Chat("chat", "", 0, 9).Usage(1, 1).Response("response_7f3a9c2e41d8a"))
	}
	var decided int
	var input int64
	for r := range loadBatch(t, tracetest.Request(all...)).Decide() {
		require.Equal(t, all[decided].TraceID(), r.Trace)
		decided, input = decided+1, input+r.Measures[0].Spend().Input
	}
	assert.Len(t, all, decided)
	assert.Equal(t, int64(1), input, "the others repeat one response")
}

// listDecisions returns all that is decided, and the size of the index. filter may be nil.
func listDecisions(t *testing.T, requests []ptrace.Traces, filter *batch.SharedIDFilter) (decided []string, indexBytes int) {
	c := loadBatch(t)
	c.store = batch.NewStore(c.evaluator.index, filter)
	addRequests(c, requests)
	for r := range c.Decide() {
		decided = append(decided, fmt.Sprintf("%x %v %v %v", r.AppendLog(nil), r.Findings, r.Runs, r.Measures))
	}
	return decided, c.evaluator.index.Bytes()
}

// This fails if the index relates traces by a field that the filter removes.
func TestSharedIDFilterChangesNoDecision(t *testing.T) {
	inputs := map[string][]ptrace.Traces{}
	for _, c := range corpus.Cases(t, "*") {
		inputs[c.Name] = c.Requests(t)
	}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		run := tracetest.GenerateBusy(random, 3)
		if seed%2 == 0 {
			run = tracetest.Generate(random, 1, true)
		}
		// Spans that lose their context are what the index is for.
		for _, span := range run.Spans {
			if random.IntN(8) == 0 {
				span.SetTraceID(tracetest.Trace(100 + random.IntN(3)).ID())
			}
		}
		inputs[fmt.Sprint("seed ", seed)] = []ptrace.Traces{tracetest.Request(run.Spans...)}
	}
	saved := 0
	for name, requests := range inputs {
		expected, whole := listDecisions(t, requests, nil)
		actual, stripped := listDecisions(t, requests, batch.NewSharedIDFilter())
		require.Equal(t, expected, actual, name)
		saved += whole - stripped
	}
	assert.Positive(t, saved)
}
