package processor_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestPathologicalTraceShapes(t *testing.T) {
	skipIfShort(t)
	const many = 100_000
	name := func(i int) string { return fmt.Sprint("s", i) }
	for shape, span := range map[string]func(i int) tracetest.Span{
		"chain of agents": func(i int) tracetest.Span { return tr.Agent(name(i), name(i-1), 0, 9).Usage(1, 1) },
		"chain of tools":  func(i int) tracetest.Span { return tr.Tool(name(i), name(i-1), float64(i), 1e6).Call(idA) },
		"chain of models": func(i int) tracetest.Span {
			return tr.Chat(name(i), name(i-1), 0, 9).Usage(1, 1).WithToolCalls(idA).WithLibrary(name(i % 3))
		},
		"one long loop":   func(i int) tracetest.Span { return tr.Tool(name(i), name((i+1)%many), 0, 9) },
		"missing parents": func(i int) tracetest.Span { return tr.Chat(name(i), name(-i), 0, 9).Usage(1, 1).Response(idB) },
		"one call id": func(i int) tracetest.Span {
			if i == 0 {
				return tr.Agent(name(0), "", 0, 1e6).UsageEvent(5, 1, 1).Set("gen_ai.tool.call.id", []any{idA})
			}
			return tr.Tool(name(i), name(0), float64(i), float64(i)+0.5).Call(idA)
		},
		"one call id in many traces": func(i int) tracetest.Span { return tracetest.Trace(i+1).Tool("tool", "", float64(i), 1e6).Call(idA) },
		"empty ids":                  func(i int) tracetest.Span { return tracetest.Trace(i%2).Tool("", "", 0, 9) },
	} {
		runWithFakeClock(t, shape, func(t *testing.T) {
			r := startProcessor(t, "profile: strict, repair: [link, reparent, usage]")
			delivered := r.countAndDiscard()
			spans := make([]tracetest.Span, 1000)
			for i := range many {
				spans[i%len(spans)] = span(i)
				if (i+1)%len(spans) == 0 {
					r.send(spans...)
				}
			}
			advanceClock(6 * time.Minute)
			assert.EqualValues(t, many, delivered.Load())
			assert.Zero(t, r.sumMetric("spans_unjudged", "reason=panic")+r.sumMetric("releases", "cause=trace_size"))
		})
	}
}

func TestLimits(t *testing.T) {
	runWithFakeClock(t, "a span larger than the limit is sent in its own batch", func(t *testing.T) {
		r := startProcessor(t, "memory_limit_mib: 8")
		huge := tr.Chat("huge", "agent", 10, 20).Set("gen_ai.output.messages", `"tool_call"`+strings.Repeat("[", 30<<20))
		r.sendAndWait(append(newHealthyRun(tr), huge, tr.Other("after", "agent", 1, 2))...)
		assert.Len(t, r.listSpanNames(), 6)
		for _, batch := range r.output() {
			assert.True(t, batch.SpanCount() == 1 || wireSize(batch) < grpcLimit)
		}
	})
	runWithFakeClock(t, "values nested deeper than protobuf allows are forwarded", func(t *testing.T) {
		var nested any = "deep"
		for range 200 {
			nested = []any{nested}
		}
		r := startProcessor(t, "")
		r.sendAndWait(append(newHealthyRun(tr), tr.Other("deep", "agent", 1, 2).Set("nested", nested))...)
		assert.Len(t, r.listSpanNames(), 5)
		assert.Equal(t, nested, r.findSpan("deep").Attributes().AsRaw()["nested"])
	})
	runWithFakeClock(t, "batches with their findings fit in a gRPC message", func(t *testing.T) {
		r := startProcessor(t, "")
		spans := []tracetest.Span{tr.Agent("agent", "", 100, 200)}
		for i := range 10_000 {
			spans = append(spans, tr.Tool(fmt.Sprint(i), "agent", 0, 900))
		}
		r.sendAndWait(spans...)
		for _, batch := range r.output() {
			assert.Less(t, wireSize(batch), grpcLimit)
		}
		assert.Len(t, corpus.Read(r.output(), nil).Findings, 20_001, "two on each tool, and an info finding on the agent")
	})
}
