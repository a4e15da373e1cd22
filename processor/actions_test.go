package processor_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestActions(t *testing.T) {
	for yaml, expected := range map[string][]string{
		"":                                 {"agent", "http", "lateA", "lateT", "tool"},
		"action: quarantine":               {"agent", "lateA", "q:http", "q:lateT", "q:tool"},
		"action: quarantine, scope: span":  {"agent", "http", "lateA", "lateT", "q:tool"},
		"action: quarantine, scope: trace": {"q:agent", "q:http", "q:lateA", "q:lateT", "q:tool"},
		"action: drop":                     {"agent", "lateA"},
		"action: drop, scope: span":        {"agent", "http", "lateA", "lateT"},
		"action: drop, scope: trace":       nil,

		"action: drop, rules: {tool_outlives_agent: {action: annotate}}":     {"agent", "http", "lateA", "lateT", "tool"},
		"action: drop, rules: {tool_outlives_agent: {level: warning}}":       {"agent", "http", "lateA", "lateT", "tool"},
		"rules: {tool_outlives_agent: {level: info, action: drop}}":          {"agent", "lateA"},
		"action: drop, rules: {tool_outlives_agent: {level: off}}":           {"agent", "http", "lateA", "lateT", "tool"},
		"action: drop, exempt: [{rule: tool_outlives_agent, tool: tool}]":    {"agent", "http", "lateA", "lateT", "tool"},
		"action: drop, exempt: [{service: shop}]":                            {"agent", "http", "lateA", "lateT", "tool"},
		"action: drop, exempt: [{service: shop, tool: another}]":             {"agent", "lateA"},
		"action: drop, exempt: [{rule: orphaned_tool}, {service: elsewise}]": {"agent", "lateA"},
		"action: drop, scope: span, hold: gen_ai":                            {"agent", "http", "lateA", "lateT"},
	} {
		runWithFakeClock(t, yaml, func(t *testing.T) {
			r := startProcessor(t, yaml)
			r.sendAndWait(tr.Agent("agent", "", 0, 100), tr.Tool("tool", "agent", 50, 800), tr.Other("http", "tool", 60, 700))
			r.sendAndWait(tr.Other("lateT", "http", 70, 80), tr.Other("lateA", "agent", 1, 2))
			assert.Equal(t, expected, r.listSpanNames())
			assert.Equal(t, 5-len(expected), r.sumMetric("spans_dropped"))
			r.assertSpanBalance()
			for _, batch := range r.output() {
				var quarantineFlags []bool
				for _, resource := range corpus.Spans(batch) {
					quarantineFlags = append(quarantineFlags, corpus.Value(resource.Attributes(), "quarantined").Bool())
				}
				assert.Len(t, slices.Compact(quarantineFlags), 1, "a batch has one destination")
			}
		})
	}
}

func TestAnnotations(t *testing.T) {
	runWithFakeClock(t, "of a faulty run", func(t *testing.T) {
		r := startProcessor(t, "")
		r.sendAndWait(
			tr.Agent("agent", "", 0, 300).Usage(100, 11),
			tr.Chat("chat", "agent", 10, 100).Usage(100, 11).WithToolCalls(idA, idB).Set("gen_ai.usage.cache_read.input_tokens", 40),
			tr.Tool("first", "chat", 110, 120).Call(idA), tr.Tool("retry", "chat", 130, 140).Call(idA),
			tr.Tool("slow", "agent", 110, 800).Call(idB),
		)
		for key, expected := range map[string]any{
			"verdict": "faulty", "usage.role": "rollup", "usage.input_tokens": nil, "release": nil,
			"run.model_calls": 1, "run.tool_calls": 2, "run.input_tokens": 100, "run.output_tokens": 11, "run.effective_duration_ns": 800e6,
		} {
			assert.EqualValues(t, expected, r.getAttribute("agent", key), key)
		}
		assert.EqualValues(t, 40, r.getAttribute("chat", "usage.cache_read.input_tokens"))
		assert.Nil(t, r.getAttribute("chat", "verdict"))
		assert.EqualValues(t, 11, r.getAttribute("first", "issuer.output_tokens").(int64)+r.getAttribute("slow", "issuer.output_tokens").(int64))
		assert.Nil(t, r.getAttribute("retry", "issuer.output_tokens"))
		assert.EqualValues(t, 2, r.getAttribute("retry", "attempt"))
		assert.Equal(t, tracetest.SpanID("chat").String(), r.getAttribute("slow", "issuer.span_id"))
		assert.Equal(t, []any{"tool_outlives_agent", "tool_not_under_model"}, r.getAttribute("slow", "rules"))
		assert.Equal(t, "violation", r.getAttribute("slow", "level"))

		require.Equal(t, 1, r.findSpan("slow").Events().Len())
		event := r.findSpan("slow").Events().At(0).Attributes()
		assert.Equal(t, `Tool "slow" ended 500ms after its run "agent" (span 6167656e74000000), and was still running when that run ended.`,
			corpus.Value(event, "message").Str())
		assert.Contains(t, corpus.Value(event, "fix").Str(), "requested this result, so await the tool")
		assert.EqualValues(t, 500_000_000, corpus.Value(event, "tail_ns").Int())
		assert.Equal(t, tracetest.SpanID("agent").String(), corpus.Value(event, "run_span_id").Str())

		assert.Equal(t, 1, r.sumMetric("runs", "verdict=faulty", "service=shop"))
		assert.Equal(t, 100, r.sumMetric("tokens_counted", "type=input", "model=m1"))
		assert.Equal(t, 200, r.sumMetric("tokens_naive", "type=input"))
		assert.Equal(t, 2, r.sumMetric("tool_calls_requested"))
		assert.Equal(t, 2, r.sumMetric("tool_calls_executed"))
		assert.NotContains(t, fmt.Sprint(r.collectMetrics(), r.logs.All(), event.AsRaw()), tracetest.Secret)
	})
	runWithFakeClock(t, "can't be forged", func(t *testing.T) {
		r := startProcessor(t, "")
		forged := tr.Other("root", "", 0, 9).Set("gen_ai_validator.verdict", "clean").Set("gen_ai_validator.original.parent_span_id", "1")
		forged.Events().AppendEmpty().SetName("gen_ai_validator.finding")
		request := tracetest.Request(forged)
		request.ResourceSpans().At(0).Resource().Attributes().PutBool("gen_ai_validator.quarantined", true)
		r.sendAll(request)
		advanceClock(pastDecisionWait)
		expected := tracetest.Request(tr.Other("root", "", 0, 9).Set("gen_ai_validator.original.parent_span_id", "1"))
		assert.Equal(t, encodeSpans(t, expected), encodeSpans(t, r.output()...))
	})
	runWithFakeClock(t, "have bounded labels", func(t *testing.T) {
		r := startProcessor(t, "")
		for i := range 1200 {
			r.send(tracetest.Trace(i+1).Chat("chat", "", 0, 9).Usage(int64(i+1), 1).WithService(fmt.Sprint("service", i)).Set("gen_ai.request.model", fmt.Sprint(i)))
		}
		advanceClock(pastDecisionWait)
		assert.Equal(t, 700, r.sumMetric("model_calls", "service=_other"))
		assert.Equal(t, 200, r.sumMetric("model_calls", "model=_other"))
	})
}

func TestRepairs(t *testing.T) {
	spans := func() []tracetest.Span {
		return []tracetest.Span{
			tr.Agent("agent", "", 0, 300).Usage(100, 10),
			tr.Chat("chat", "agent", 10, 100).Usage(100, 10).WithToolCalls(idA, idB, idA+"far"),
			tr.Tool("tool", "agent", 110, 120).Call(idA), tr.Tool("slow", "agent", 110, 800).Call(idB),
			tr2.Tool("orphan", "", 110, 120).Call(idA + "far"),
		}
	}
	runWithFakeClock(t, "link", func(t *testing.T) {
		r := startProcessor(t, "repair: [link]")
		r.sendAndWait(spans()...)
		for _, name := range []string{"tool", "orphan"} {
			require.Equal(t, 1, r.findSpan(name).Links().Len())
			assert.Equal(t, tr.ID(), r.findSpan(name).Links().At(0).TraceID())
			assert.Equal(t, tracetest.SpanID("chat"), r.findSpan(name).Links().At(0).SpanID())
		}
		assert.Equal(t, encodeSpans(t, r.output()...), encodeSpans(t, processRequests(t, "repair: [link]", r.output()).output()...))
	})
	runWithFakeClock(t, "reparent", func(t *testing.T) {
		r := startProcessor(t, "repair: [reparent]")
		r.sendAndWait(append(spans(), tr3.Agent("a", "", 0, 99), tr3.Chat("c", "a", 1, 9), tr3.Tool("guessed", "a", 10, 20))...)
		for name, parent := range map[string]string{"tool": "chat", "slow": "agent", "orphan": "", "guessed": "a"} {
			assert.Equal(t, parent, tracetest.Name(r.findSpan(name).ParentSpanID()), name)
		}
		assert.Equal(t, tracetest.SpanID("agent").String(), r.getAttribute("tool", "original.parent_span_id"))
		assert.Equal(t, []any{"tool_not_under_model"}, r.getAttribute("tool", "rules"))
	})
	runWithFakeClock(t, "usage", func(t *testing.T) {
		r := startProcessor(t, "repair: [usage]")
		r.sendAndWait(spans()...)
		assert.NotContains(t, r.findSpan("agent").Attributes().AsRaw(), "gen_ai.usage.input_tokens")
		assert.EqualValues(t, 100, r.getAttribute("agent", "original.gen_ai.usage.input_tokens"))
		assert.Nil(t, r.getAttribute("chat", "original.gen_ai.usage.input_tokens"))
	})
}

func TestHoldGenAI(t *testing.T) {
	runWithFakeClock(t, "forwards other spans immediately, and still uses them as parents", func(t *testing.T) {
		r := startProcessor(t, "hold: gen_ai")
		spans := []tracetest.Span{tr.Agent("agent", "", 0, 100), tr.Other("queue", "agent", 1, 9).WithService("worker"), tr.Tool("tool", "queue", 50, 800)}
		r.send(spans...)
		assert.Equal(t, encodeSpans(t, tracetest.Request(spans[1])), encodeSpans(t, r.output()...))
		advanceClock(pastDecisionWait)
		assert.Equal(t, []string{"violation tool_outlives_agent tool"}, r.listFindings())
		assert.Len(t, r.listSpanNames(), 3)
	})
	runWithFakeClock(t, "keeps nothing of a request whose other spans fail", func(t *testing.T) {
		disk := newFakeStorage()
		r := startProcessor(t, "hold: gen_ai, storage: store", disk)
		r.setDownstream(failAndSpoil)
		require.ErrorIs(t, r.consumeAs("", tracetest.Request(append(newHealthyRun(tr), tr.Other("db", "tool", 120, 130))...)), errDown)
		r.setDownstream(nil)
		advanceClock(pastDecisionWait)
		assert.Empty(t, r.listSpanNames())
		assert.Empty(t, disk.listKeys(""))
		assert.Equal(t, 5, r.sumMetric("spans_refused"))
	})
}
