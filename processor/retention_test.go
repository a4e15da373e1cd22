package processor_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// Substrings share memory, so a short one can keep a large allocation reachable.
func TestSubstringsRetainLittleMemory(t *testing.T) {
	const traces = 100
	prompt := generateRandomText(rand.New(rand.NewPCG(3, 3)), 100_000)

	runWithFakeClock(t, "a value that an earlier processor has truncated", func(t *testing.T) {
		r := startProcessor(t, "")
		before := tracetest.LiveHeap()
		for i := range traces {
			r.sendAll(newUnfinishedRequest(i, strings.Clone(prompt)[:1000]))
		}
		assert.Less(t, tracetest.LiveHeap()-before, traces*len(prompt)/10)
	})
	for name, limit := range map[string]int{"uncompressed": 512, "compressed": 8} {
		runWithFakeClock(t, "a label that a later component retains, of a trace that is "+name, func(t *testing.T) {
			r := startProcessor(t, fmt.Sprint("late_span_window: 0s, memory_limit_mib: ", limit))
			var mu sync.Mutex
			labels := map[[16]byte]string{}
			r.setDownstream(func(_ context.Context, batch ptrace.Traces) error {
				mu.Lock()
				defer mu.Unlock()
				for span := range corpus.Spans(batch) {
					labels[span.TraceID()] = span.Name()
				}
				batch.MoveTo(ptrace.NewTraces())
				return nil
			})
			before := tracetest.LiveHeap()
			for trace := range tracetest.Trace(traces) {
				spans := make([]tracetest.Span, 200)
				for i := range spans {
					spans[i] = (trace+1).Other(fmt.Sprint(i), "", 0, 9).Set("short", prompt[:200]).Set("long", strings.Repeat("a", 20_000*(i/190)))
				}
				r.send(spans...)
			}
			advanceClock(pastDecisionWait)
			assert.Less(t, tracetest.LiveHeap()-before, traces*20_000+*shards*250_000, "each shard keeps a compressor")
			assert.Len(t, labels, traces)
		})
	}
	runWithFakeClock(t, "the evaluator's buffers after a trace is forwarded", func(t *testing.T) {
		r := startProcessor(t, "late_span_window: 0s")
		r.countAndDiscard()
		before := tracetest.LiveHeap()
		for i := range traces {
			span := tr.Step(fmt.Sprint(i), "", 0, 9)
			chunks := span.Attributes().PutEmptySlice("chunks")
			for chunk := range slices.Chunk([]byte(prompt), 200) {
				chunks.AppendEmpty().SetStr(string(chunk))
			}
			r.send(span)
		}
		advanceClock(pastDecisionWait)
		// One collection leaves the evaluator's pooled memory reachable, as steady traffic does.
		assert.Less(t, tracetest.HeapAfter(1)-before, traces*len(prompt)/4)
	})
	runWithFakeClock(t, "the last batch of a large trace", func(t *testing.T) {
		r := startProcessor(t, "")
		spans := make([]tracetest.Span, 15)
		for i := range spans {
			spans[i] = tr.Other(fmt.Sprint(i), "", 0, 9).Set("prompt", strings.Repeat(prompt, 20))
		}
		last := spans[len(spans)-1].SpanID()
		r.setDownstream(func(ctx context.Context, batch ptrace.Traces) error {
			for span := range corpus.Spans(batch) {
				if span.SpanID() == last {
					return hang(ctx, batch)
				}
			}
			batch.MoveTo(ptrace.NewTraces())
			return nil
		})
		before := tracetest.LiveHeap()
		r.sendAndWait(spans...)
		assert.Equal(t, 1, r.sumMetric("held_spans"))
		assert.Less(t, tracetest.LiveHeap()-before, r.sumMetric("held_bytes"))
		runtime.KeepAlive(spans)
	})
	for _, action := range []string{"quarantine", "drop"} {
		runWithFakeClock(t, "a blocked span after the rest of its trace is done, with "+action, func(t *testing.T) {
			r := startProcessor(t, "action: "+action)
			r.setDownstream(func(ctx context.Context, batch ptrace.Traces) error {
				if action == "drop" {
					return hang(ctx, batch)
				}
				defer batch.MoveTo(ptrace.NewTraces())
				return failQuarantine(ctx, batch)
			})
			ofAgent, ofTool := prompt[:1000], prompt
			if action == "quarantine" {
				ofAgent, ofTool = ofTool, ofAgent
			}
			before := tracetest.LiveHeap()
			for trace := range tracetest.Trace(traces) {
				r.send((trace+1).Agent("agent", "", 0, 100).Set("prompt", ofAgent), (trace+1).Tool("tool", "agent", 50, 800).Set("result", ofTool))
			}
			advanceClock(pastDecisionWait)
			assert.Equal(t, traces, r.sumMetric("held_spans"))
			assert.Less(t, tracetest.LiveHeap()-before, traces*len(prompt)/4)
		})
	}
}
