package processor_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// generateConversation returns model calls whose prompts each repeat the previous one, which has at least initialBytes.
func generateConversation(random *rand.Rand, trace tracetest.Trace, callCount, initialBytes int) (calls []tracetest.Span) {
	history := generateRandomText(random, initialBytes)
	for i := range callCount {
		history += generateRandomText(random, random.IntN(1000))
		calls = append(calls, trace.Chat(fmt.Sprint("c", i), "agent", 0, 9).Usage(10, 1).Set("gen_ai.input.messages", "["+history+"]"))
	}
	return calls
}

func TestRepeatedPromptsAreHeldOnce(t *testing.T) {
	runWithFakeClock(t, "across requests", func(t *testing.T) {
		r := startProcessor(t, "")
		before := r.sumMetric("held_bytes")
		for _, call := range generateConversation(rand.New(rand.NewPCG(1, 1)), tr, 30, 100_000) {
			r.send(call)
		}
		advanceClock(time.Second)
		assert.InDelta(t, 150_000, r.sumMetric("held_bytes")-before, 50_000)
	})
}

func TestRepeatedPromptsAreForwardedUnchanged(t *testing.T) {
	forEachSeed(t, 12, func(t *testing.T, random *rand.Rand) {
		// The limits cause early releases, compression, and neither.
		yaml := fmt.Sprintf("%s, memory_limit_mib: %d", storageConfig, []int{1, 4, 512}[random.IntN(3)])
		disk := newFakeStorage()
		r := startProcessor(t, yaml, disk)
		rejectedID := tracetest.SpanID("c0")
		// The first call has the prefix that the others share, and is never accepted.
		rejectFirstCall := func(_ context.Context, batch ptrace.Traces) error {
			for span := range corpus.Spans(batch) {
				if span.SpanID() == rejectedID {
					return consumererror.NewPermanent(errDown)
				}
			}
			return nil
		}
		r.setDownstream(rejectFirstCall)

		var conversations [][]tracetest.Span
		for trace := range tracetest.Trace(20) {
			conversations = append(conversations, generateConversation(random, trace+1, 2+random.IntN(8), 1<<(8+random.IntN(10))))
		}
		// This one may exceed a request.
		conversations = append(conversations, generateConversation(random, 21, 2+random.IntN(50), 100_000))
		var expected []ptrace.Traces
		for _, calls := range conversations {
			expected = append(expected, tracetest.Request(calls[1:]...))
		}
		for len(conversations) > 0 {
			index := random.IntN(len(conversations))
			calls := conversations[index]
			count := min(1+random.IntN(3), len(calls))
			require.NoError(t, r.consumeAs(fmt.Sprint(calls[0].TraceID()[15]%2), tracetest.Request(calls[:count]...)))
			conversations[index] = calls[count:]
			conversations = slices.DeleteFunc(conversations, func(calls []tracetest.Span) bool { return len(calls) == 0 })
			advanceClock(time.Duration(random.IntN(200)) * time.Millisecond)
		}

		var output []ptrace.Traces
		if random.IntN(2) == 0 {
			r.setDownstream(failAndSpoil)
			r.stop()
			output = r.output()
			r = newTestProcessor(t, r.factory, yaml, disk.snapshot())
			r.setDownstream(rejectFirstCall)
			require.NoError(t, r.Start(t.Context(), r))
		}
		advanceClock(time.Hour)
		output = append(output, r.output()...)
		for _, batch := range output {
			action.Strip(batch)
		}
		assert.True(t, slices.Equal(encodeSpans(t, expected...), encodeSpans(t, output...)))
		r.assertSpanBalance()
	})
}
