package processor_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestReleaseTimers(t *testing.T) {
	run := newHealthyRun(tr)
	for name, test := range map[string]struct {
		yaml  string
		spans []tracetest.Span
		wait  time.Duration
		cause string
	}{
		"complete run":              {"", run, 10 * time.Second, "complete"},
		"trace without GenAI":       {"", []tracetest.Span{tr.Other("root", "", 0, 9)}, 10 * time.Second, "complete"},
		"no root":                   {"", run[:3], 30 * time.Second, "decision_wait"},
		"unanswered call":           {"", []tracetest.Span{run[0], run[2], run[3]}, 30 * time.Second, "decision_wait"},
		"missing parent":            {"", append(newHealthyRun(tr), tr.Other("x", "gone", 1, 2)), 30 * time.Second, "decision_wait"},
		"orphan that could join":    {"", []tracetest.Span{tr.Tool("tool", "", 0, 9).Call(idA)}, 30 * time.Second, "decision_wait"},
		"orphan that never could":   {"", []tracetest.Span{tr.Tool("tool", "", 0, 9)}, 10 * time.Second, "complete"},
		"total above its calls":     {"", run[2:], 30 * time.Second, "decision_wait"},
		"strict waits for a parent": {"profile: strict", run[:3], 5 * time.Minute, "max_trace_age"},
		"short decision_wait alone": {"decision_wait: 2s", run, 2 * time.Second, "complete"},
		"long decision_wait alone":  {"decision_wait: 1h", run[:3], time.Hour, "decision_wait"},
		"short max_trace_age alone": {"max_trace_age: 2s", run[:3], 2 * time.Second, "max_trace_age"},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r := startProcessor(t, test.yaml)
			r.send(test.spans...)
			advanceClock(test.wait - time.Millisecond)
			assert.Empty(t, r.output())
			advanceClock(200 * time.Millisecond)
			assert.Len(t, r.listSpanNames(), len(test.spans))
			assert.Equal(t, 1, r.sumMetric("releases", "cause="+test.cause))
			assert.Equal(t, 1, r.sumMetric("time_to_decide"))
		})
	}
}

func TestLongRun(t *testing.T) {
	runWithFakeClock(t, "is released in parts, has no finding and counts tokens once", func(t *testing.T) {
		r := startProcessor(t, "profile: strict, action: drop")
		const turns = 30
		for i := range turns {
			at := float64(i * 20_000)
			r.send(tr.Chat(string(rune('A'+i)), "agent", at, at+100).Usage(10, 1))
			advanceClock(20 * time.Second)
		}
		assert.Equal(t, "max_trace_age", r.getAttribute("A", "release"))
		assert.Equal(t, "pending", r.getAttribute("A", "verdict"))
		r.sendAndWait(tr.Agent("agent", "", 0, turns*20_000).Usage(10*turns, turns))
		assert.Len(t, r.listSpanNames(), turns+1)
		assert.Empty(t, r.listFindings())
		assert.Equal(t, corpus.Tokens{Input: 10 * turns, Output: turns}, r.result().Tokens)
		assert.Equal(t, "clean", r.getAttribute("agent", "verdict"))
		assert.EqualValues(t, turns, r.getAttribute("agent", "run.model_calls"))
		advanceClock(time.Hour)
		assert.Zero(t, r.sumMetric("incomplete_traces"))
	})
}

func TestMissingParent(t *testing.T) {
	runWithFakeClock(t, "is a violation under strict once it is overdue", func(t *testing.T) {
		r := startProcessor(t, "profile: strict")
		r.send(tr.Chat("chat", "gone", 0, 9).Usage(1, 1), tr.Chat("chat2", "gone", 10, 19).Usage(2, 1))
		advanceClock(6 * time.Minute)
		assert.Equal(t, []string{"violation missing_parent chat"}, r.listFindings())
		assert.Zero(t, r.sumMetric("incomplete_traces"))
		advanceClock(time.Hour)
		assert.Equal(t, 1, r.sumMetric("incomplete_traces"))
		assert.Zero(t, r.sumMetric("outlines"))
	})
	runWithFakeClock(t, "is not reported at shutdown", func(t *testing.T) {
		r := startProcessor(t, "profile: strict, action: drop")
		r.send(tr.Chat("chat", "gone", 0, 9).Usage(1, 1))
		r.stop()
		assert.Empty(t, r.listFindings())
		assert.Nil(t, r.getAttribute("chat", "rules"))
		assert.Equal(t, "pending", r.getAttribute("chat", "verdict"))
		assert.Equal(t, "shutdown", r.getAttribute("chat", "release"))
	})
}

func TestEarlyRelease(t *testing.T) {
	runWithFakeClock(t, "acts only on what is proved", func(t *testing.T) {
		r := startProcessor(t, "action: quarantine")
		r.send(
			tr.Agent("agent", "", 0, 100), tr.Tool("outlives", "agent", 10, 500),
			// A span that has not arrived yet could make each of these healthy.
			tr2.Other("http", "", 0, 100), tr2.Tool("orphan", "http", 10, 20),
			tr3.Agent("total", "", 0, 100).Usage(30, 3), tr3.Chat("chat", "total", 1, 9).Usage(10, 1),
		)
		r.stop()
		assert.Equal(t, []string{"agent", "chat", "http", "orphan", "q:outlives", "total"}, r.listSpanNames())
		assert.Equal(t, []string{"violation tool_outlives_agent outlives"}, r.listFindings())
		assert.Equal(t, "incomplete", r.getAttribute("total", "verdict"))
		assert.Equal(t, "faulty", r.getAttribute("agent", "verdict"))
	})
}

func TestBatches(t *testing.T) {
	runWithFakeClock(t, "merge traces and share resources", func(t *testing.T) {
		r := startProcessor(t, "")
		for i := range 200 {
			r.send(newHealthyRun(tracetest.Trace(i + 1))...)
		}
		advanceClock(pastDecisionWait)
		output := r.output()
		assert.Len(t, output, 1)
		assert.Equal(t, 1, output[0].ResourceSpans().Len())
		assert.Equal(t, 1, output[0].ResourceSpans().At(0).ScopeSpans().Len())
	})
}

func TestMetricsLagByASecondAtMostWhileSpansKeepComing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const step = 20 * time.Millisecond
		r := startProcessor(t, "")
		var released []int
		for trace := tr; trace < tr+1000; trace++ {
			r.send(newHealthyRun(trace)...)
			advanceClock(step)
			released = append(released, r.sumMetric("releases"))
			if earlier := len(released) - 1 - int(1200*time.Millisecond/step); earlier >= 0 {
				require.GreaterOrEqual(t, r.sumMetric("runs"), released[earlier])
			}
		}
		require.NotZero(t, r.sumMetric("runs"))
		advanceClock(pastDecisionWait)
		assert.Equal(t, 1000, r.sumMetric("runs"))
	})
}

func TestAShutdownReportsTheLastSecondsMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startProcessor(t, "")
		r.send(newHealthyRun(tr)...)
		r.stop()
		assert.Equal(t, 1, r.sumMetric("runs"))
		assert.EqualValues(t, healthyRunTokens.Input, r.sumMetric("tokens_counted", "type=input"))
	})
}
