package processor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestLateSpans(t *testing.T) {
	runWithFakeClock(t, "a tool after its agent carries the verdict", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(tr.Agent("agent", "", 0, 100))
		r.sendAndWait(tr.Tool("tool", "agent", 50, 800))
		assert.Equal(t, "clean", r.getAttribute("agent", "verdict"))
		assert.Equal(t, "faulty", r.getAttribute("tool", "verdict"))
		assert.Equal(t, []string{"violation tool_outlives_agent tool"}, r.listFindings())
		assert.Equal(t, 1, r.sumMetric("spans_late"))
		assert.Equal(t, 1, r.sumMetric("tool_tail"))
	})
	runWithFakeClock(t, "an agent after its tool identifies the tool, once", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(tr.Tool("tool", "agent", 50, 800))
		r.sendAndWait(tr.Agent("agent", "root", 0, 100))
		r.sendAndWait(tr.Other("root", "", 0, 900))
		assert.Equal(t, 1, r.findSpan("agent").Events().Len())
		assert.Equal(t, []string{"violation tool_outlives_agent tool"}, r.listFindings())
		assert.Equal(t, 1, r.sumMetric("findings", "level=violation"))
	})
	runWithFakeClock(t, "calls count only beyond what their agent has counted", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(tr.Agent("agent", "outer", 0, 100).Usage(100, 10))
		r.sendAndWait(tr.Chat("chat1", "agent", 1, 9).Usage(60, 6))
		assert.Equal(t, "duplicate", r.getAttribute("chat1", "usage.role"))
		r.sendAndWait(tr.Agent("outer", "", 0, 100).Usage(100, 10))
		assert.Equal(t, corpus.Tokens{Input: 100, Output: 10}, r.result().Tokens)
		r.sendAndWait(tr.Chat("chat2", "agent", 10, 19).Usage(70, 7), tr.Tool("tool", "agent", 20, 29).Usage(5, 5))
		// The calls now exceed the outer agent's total, which is therefore its own, as in check.
		assert.Equal(t, corpus.Tokens{Input: 235, Output: 28}, r.result().Tokens)
	})
	for name, counts := range map[string][2]int64{"larger": {60, 100}, "smaller": {100, 60}, "equal": {100, 100}} {
		for order, ends := range map[string][2]float64{"sooner": {9, 8}, "later": {8, 9}} {
			runWithFakeClock(t, "a call gets one finding, with a late duplicate that is "+name+" and ends "+order, func(t *testing.T) {
				r := startProcessor(t, "")
				r.sendAndWait(tr.Chat("first", "agent", 1, ends[0]).Response(idA).Usage(counts[0], 6))
				r.sendAndWait(tr.Chat("second", "agent", 1, ends[1]).Response(idA).Usage(counts[1], 6).WithLibrary("another"))
				r.sendAndWait(tr.Agent("agent", "", 0, 100))
				assert.Equal(t, 1, r.sumMetric("findings", "rule=duplicate_model_call"))
				assert.Equal(t, corpus.Tokens{Input: 100, Output: 6}, r.result().Tokens)
			})
		}
	}
	runWithFakeClock(t, "a nested tool span counts only beyond the tool", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(tr.Agent("agent", "", 0, 100), tr.Tool("tool", "agent", 1, 9).Call(idA).Usage(60, 6))
		r.sendAndWait(tr.Tool("server", "tool", 2, 8).Call(idA).Usage(60, 6))
		assert.Equal(t, corpus.Tokens{Input: 60, Output: 6}, r.result().Tokens)
	})
	runWithFakeClock(t, "an agent before the step between it and its call", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(tr.Agent("agent", "", 0, 100).Usage(60, 6), tr.Chat("chat", "step", 2, 8).Usage(60, 6))
		r.sendAndWait(tr.Step("step", "agent", 1, 9))
		assert.Equal(t, corpus.Tokens{Input: 60, Output: 6}, r.result().Tokens)
		assert.Empty(t, r.listFindings())
	})
	runWithFakeClock(t, "a redelivered span gets the same annotations, and is not counted again", func(t *testing.T) {
		r := startProcessor(t, "")
		spans := append(newHealthyRun(tr), tr.Tool("late", "agent", 300, 900))
		r.sendAndWait(spans...)
		r.sendAndWait(spans...)
		output := r.output()
		assert.Equal(t, encodeSpans(t, output[0]), encodeSpans(t, output[1]))
		assert.Equal(t, 300, r.sumMetric("tokens_counted", "type=input"))
		assert.Equal(t, 1, r.sumMetric("findings", "level=violation"))
		assert.Equal(t, 1, r.sumMetric("runs"))
		assert.Equal(t, len(spans), r.sumMetric("spans_redelivered"))
	})
	runWithFakeClock(t, "past the window a trace is new", func(t *testing.T) {
		r := startProcessor(t, "late_span_window: 1m")
		r.sendAndWait(tr.Agent("agent", "", 0, 100))
		assert.Equal(t, 1, r.sumMetric("outlines"))
		advanceClock(time.Minute)
		assert.Zero(t, r.sumMetric("outlines"))
		r.sendAndWait(tr.Tool("tool", "agent", 50, 800))
		assert.Empty(t, r.listFindings())
	})
	runWithFakeClock(t, "spans that only share an id are all kept", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(tr.Other("same", "", 0, 9), tr.Other("same", "", 0, 9).Set("more", 1), tr.Other("same", "", 0, 9).WithService("peer"), tr.Other("same", "", 1, 9))
		assert.Len(t, r.listSpanNames(), 4)
	})
	runWithFakeClock(t, "copies that differ only at the end of a prompt are each forwarded once", func(t *testing.T) {
		r := startProcessor(t, "")
		for _, end := range []string{"a", "b", "a", "b", "a"} {
			r.send(tr.Chat("chat", "", 0, 9).Set("gen_ai.input.messages", strings.Repeat("a prompt ", 100)+end))
		}
		advanceClock(pastDecisionWait)
		assert.Len(t, slices.Compact(encodeSpans(t, r.output()...)), 2)
		assert.Equal(t, 3, r.sumMetric("spans_discarded"))
	})
	runWithFakeClock(t, "which of two differing copies counts doesn't depend on their order", func(t *testing.T) {
		first, second := startProcessor(t, ""), startProcessor(t, "")
		first.sendAndWait(tr.Chat("chat", "", 0, 9).Usage(1, 1), tr.Chat("chat", "", 0, 9).Usage(2, 2))
		second.sendAndWait(tr.Chat("chat", "", 0, 9).Usage(2, 2), tr.Chat("chat", "", 0, 9).Usage(1, 1))
		assert.Equal(t, encodeSpans(t, first.output()...), encodeSpans(t, second.output()...))
	})
}

func TestLateModelCallsRefuteAWarningAboutTheirAbsence(t *testing.T) {
	const yaml = "rules: {usage_on_agent_only: {level: warning}, model_calls_missing: {level: warning}}"
	for ruleID, agent := range map[string]tracetest.Span{
		"usage_on_agent_only": tr.Agent("agent", "", 0, 310).Usage(100, 10),
		"model_calls_missing": tr.Agent("agent", "", 0, 310),
	} {
		for _, hasCall := range []bool{true, false} {
			runWithFakeClock(t, fmt.Sprint(ruleID, " with a late call: ", hasCall), func(t *testing.T) {
				r := startProcessor(t, yaml)
				r.sendAndWait(agent, tr.Tool("tool", "agent", 110, 200))
				expected := seriesCounts{"findings warning " + ruleID + " shop": 1}
				if hasCall {
					r.sendAndWait(tr.Chat("chat", "agent", 10, 100).Usage(100, 10))
					expected = seriesCounts{}
				}
				advanceClock(pastRunTimeout)
				assert.Equal(t, expected, collectCounts(r).selectPrefixes("findings warning"))
			})
		}
	}
}
