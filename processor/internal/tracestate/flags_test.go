package tracestate

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// The shard skips the short wait on the flags alone, so they must never contradict an evaluation.
func TestMayBeCompleteHoldsForEveryCompleteTrace(t *testing.T) {
	config := policy.DefaultConfig()
	settings, err := config.Resolve(rule.Builtin())
	require.NoError(t, err)
	evaluator := evaluate.New(settings, nil)
	random := rand.New(rand.NewPCG(1, 1))
	type span struct {
		flags    Flags
		metadata []byte
	}
	completeCount, skippedCount := 0, 0
	for _, c := range corpus.Cases(t, "*") {
		var reader genai.Reader
		traces := map[pcommon.TraceID][]span{}
		for _, request := range c.Requests(t) {
			for _, resource := range request.ResourceSpans().All() {
				for s, metadata := range reader.All(resource) {
					traces[s.TraceID()] = append(traces[s.TraceID()], span{GetSpanFlags(metadata), metadata.Pack(nil)})
				}
			}
		}
		for _, traceID := range slices.SortedFunc(maps.Keys(traces), func(a, b pcommon.TraceID) int { return bytes.Compare(a[:], b[:]) }) {
			for variant := range 8 {
				// Variant 0 is the whole trace, odd variants lack the tool spans, and those from 2 on lack random spans.
				var flags Flags
				var held []byte
				for _, s := range traces[traceID] {
					if (variant%2 == 1 && s.flags.HasAny(HasTool)) || (variant >= 2 && random.IntN(4) == 0) {
						continue
					}
					flags |= s.flags
					held = append(held, s.metadata...)
				}
				if !flags.HasAny(HasRoot) {
					continue
				}
				if evaluator.Analyze(evaluate.TraceKey{Trace: traceID}, evaluate.Input{Held: string(held)}).IsComplete() {
					require.True(t, flags.MayBeComplete(), "%s, trace %s, variant %d", c.Name, traceID, variant)
					completeCount++
				} else if !flags.MayBeComplete() {
					skippedCount++
				}
			}
		}
	}
	assert.Greater(t, completeCount, 100)
	assert.Greater(t, skippedCount, 100)
}
