package processor_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// newTurn returns a model call of an open agent, and the tool that it requests.
func newTurn(number int) (chat, tool tracetest.Span) {
	at, call := float64(10+10*number), fmt.Sprintf("call_7f3a9c%dx2e41d8a", number)
	chat = tr.Chat(fmt.Sprint("c", number), "agent", at, at+4).Usage(10, 1).WithToolCalls(call)
	return chat, tr.Tool(fmt.Sprint("t", number), "agent", at+5, at+9).Call(call)
}

func newTurns(from, to int) (spans []tracetest.Span) {
	for i := from; i < to; i++ {
		chat, tool := newTurn(i)
		spans = append(spans, chat, tool)
	}
	return spans
}

func TestRunsInManyParts(t *testing.T) {
	runWithFakeClock(t, "stay within the limit on loaded spans, which full loading would exceed", func(t *testing.T) {
		const turns = 1200
		disk := newFakeStorage()
		r := startProcessor(t, "memory_limit_mib: 32, storage: store, run_timeout: 100h", disk)
		for i := range turns {
			r.sendAndWait(newTurn(i))
		}
		r.sendAndWait(tr.Agent("agent", "", 0, 20*turns).Usage(10*turns, turns))
		assert.Equal(t, turns+1, r.sumMetric("releases"))
		assert.Equal(t, "clean", r.getAttribute("agent", "verdict"))
		assert.Equal(t, 10*turns, r.sumMetric("tokens_counted", "type=input"))
		assert.Zero(t, r.logs.FilterMessageSnippet("evaluated in parts").Len())
		advanceClock(pastRunTimeout)
		assert.Empty(t, disk.listKeys(""))
	})

	for name, hasTotal := range map[string]bool{"with a total": true, "without a total": false} {
		runWithFakeClock(t, "stay within that limit if their agent arrives first, "+name, func(t *testing.T) {
			const turns = 1200
			r := startProcessor(t, "memory_limit_mib: 32, run_timeout: 100h")
			agent := tr.Agent("agent", "", 0, 20*turns)
			if hasTotal {
				agent.Usage(10*turns, turns)
			}
			r.sendAndWait(agent)
			for i := range turns {
				// A fast call with a response id may be a cache hit.
				chat, tool := newTurn(i)
				r.sendAndWait(chat.Response(fmt.Sprintf("resp_7f3a9c%dx2e41d8a", i)), tool)
			}
			assert.Equal(t, turns+1, r.sumMetric("releases"))
			assert.Equal(t, 10*turns, r.sumMetric("tokens_counted", "type=input"))
			assert.Equal(t, 1, r.sumMetric("runs"))
			assert.Zero(t, r.logs.FilterMessageSnippet("evaluated in parts").Len())
		})
	}

	runWithFakeClock(t, "detect that another trace has executed an earlier call", func(t *testing.T) {
		const turns, handedOff = 60, 40
		r := startProcessor(t, "run_timeout: 2h")
		for i := range turns {
			chat, tool := newTurn(i)
			if i == handedOff {
				r.sendAndWait(chat)
				continue
			}
			r.sendAndWait(chat, tool)
			if i == handedOff+4 {
				_, tool = newTurn(handedOff)
				tool.SetTraceID(tr2.ID())
				r.sendAndWait(tool)
			}
		}
		r.sendAndWait(tr.Agent("agent", "", 0, 20*turns).Usage(10*turns, turns))
		advanceClock(3 * pastRunTimeout)
		assert.Equal(t, "faulty", r.getAttribute("agent", "verdict"), "the orphan is part of the run")
		assert.Zero(t, r.sumMetric("findings", "rule=tool_span_missing"))
		assert.Zero(t, r.sumMetric("spans_unjudged"))
		assert.Equal(t, 10*turns, r.sumMetric("tokens_counted", "type=input"))
	})

	runWithFakeClock(t, "are not compacted because of the memory of their state index", func(t *testing.T) {
		const turns = 1500
		r := startProcessor(t, "memory_limit_mib: 1, run_timeout: 100h")
		for i := 0; i < turns; i += 50 {
			r.sendAndWait(newTurns(i, i+50)...)
			assert.LessOrEqual(t, r.sumMetric("held_bytes"), 1<<20)
		}
		r.sendAndWait(tr.Agent("agent", "", 0, 20*turns).Usage(10*turns, turns))
		assert.Equal(t, "clean", r.getAttribute("agent", "verdict"))
		assert.Equal(t, 10*turns, r.sumMetric("tokens_counted", "type=input"))
	})

	runWithFakeClock(t, "keep their token totals after compaction, and free their memory", func(t *testing.T) {
		const turns = 5000
		r := startProcessor(t, "memory_limit_mib: 1, run_timeout: 2h")
		advanceClock(time.Second)
		idle := r.sumMetric("held_bytes")
		for i := 0; i < turns; i += 100 {
			r.sendAndWait(newTurns(i, i+100)...)
			assert.LessOrEqual(t, r.sumMetric("held_bytes"), 1<<20)
		}
		r.sendAndWait(tr.Agent("agent", "", 0, 20*turns).Usage(10*turns, turns))
		assert.Equal(t, "incomplete", r.getAttribute("agent", "verdict"))
		assert.Equal(t, 10*turns, r.sumMetric("tokens_counted", "type=input"))
		assert.Empty(t, r.listFindings())
		advanceClock(3 * pastRunTimeout)
		assert.Equal(t, idle, r.sumMetric("held_bytes"))
	})

	runWithFakeClock(t, "continue after a crash, and count redelivered spans once", func(t *testing.T) {
		const turns, deliveredTurns, sentTurns = 120, 50, 55
		disk := newFakeStorage()
		crashed := startProcessor(t, storageConfig, disk)
		for i := range sentTurns {
			if i == deliveredTurns {
				crashed.setDownstream(failAndSpoil)
			}
			crashed.sendAndWait(newTurn(i))
		}
		r := startProcessor(t, storageConfig, disk.snapshot())
		for i := sentTurns; i < turns; i++ {
			r.sendAndWait(newTurn(i))
		}
		r.sendAndWait(tr.Agent("agent", "", 0, 20*turns).Usage(10*turns, turns))
		assert.Equal(t, "clean", r.getAttribute("agent", "verdict"))
		assert.EqualValues(t, turns, r.getAttribute("agent", "run.tool_calls"))
		assert.Equal(t, 10*(turns-sentTurns), r.sumMetric("tokens_counted", "type=input"))
		assert.Equal(t, corpus.Tokens{Input: 10 * turns, Output: turns}, corpus.Read(append(crashed.output(), r.output()...), nil).Tokens)
		assert.Empty(t, r.listFindings())
	})

	runWithFakeClock(t, "find their agent through the spans that hold: gen_ai has forwarded", func(t *testing.T) {
		const turns = 60
		r := startProcessor(t, "hold: gen_ai")
		for i := range turns {
			chat, tool := newTurn(i)
			step := tr.Other(fmt.Sprint("s", i), "agent", float64(10+10*i), float64(19+10*i))
			chat.SetParentSpanID(step.SpanID())
			tool.SetParentSpanID(step.SpanID())
			// Each parent arrives alone, after its children are forwarded. One arrives twice.
			r.sendAndWait(chat, tool)
			r.send(step)
			if i == 50 {
				r.send(step)
			}
		}
		r.sendAndWait(tr.Agent("agent", "", 0, 20*turns).Usage(10*turns, turns))
		assert.Equal(t, "clean", r.getAttribute("agent", "verdict"))
		assert.EqualValues(t, turns, r.getAttribute("agent", "run.model_calls"))
		assert.Equal(t, 10*turns, r.sumMetric("tokens_counted", "type=input"))
		assert.Zero(t, r.sumMetric("spans_unjudged"))
		assert.Empty(t, r.listFindings())
	})
}
