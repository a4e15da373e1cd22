package window_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// A distantCause is something in the middle of a long trace that matters at its end, which
// random traffic seldom has. The middle lasts from 10 to 20 seconds, and the end begins at 30.
type distantCause struct {
	// The root is released first. It is missing if rootEnd is zero.
	rootEnd float64
	// Each span of these is released alone.
	middle, end spans
	// inRuns gives each of the other turns an agent with a total.
	inRuns    bool
	rules     map[string]policy.RuleConfig
	watermark float64
	// overdue names the span at whose release missing parents have had all their time.
	overdue string
}

func distantCauses() map[string]distantCause {
	const endless = 1e6
	invalid := func(s tracetest.Span) tracetest.Span { return s.Usage(5, 5).Total(1) }
	// The first is a required span, so the agent that matters has to be another.
	firstAgent := func() tracetest.Span { return tr.Agent("first", "root", 10000, 10001) }
	return map[string]distantCause{
		"a span id that is used again": {
			middle: spans{firstAgent(), tr.Agent("twice", "root", 10100, 11000)},
			end:    spans{tr.Other("twice", "root", 30000, 30001), tr.Chat("c", "root", 30100, 30200), tr.Tool("t", "twice", 31000, 31100)},
		},
		"the first call that lists ids": {
			rootEnd: endless,
			middle:  spans{tr.Chat("b", "root", 10000, 10100).Finish("tool_call"), tr.Tool("t", "root", 10200, 10300).Call(idA)},
			end: spans{
				// The first call's slow tool keeps the trace open, so that it has an index.
				tr.Chat("c", "root", 30000, 30100).Finish("tool_call"), tr.Chat("d", "root", 31000, 31100).WithToolCalls(idB),
				tr.Tool("u", "root", 31200, 31300).Call(idB), tr.Tool("slow", "root", 30200, 32000),
			},
		},
		"the earlier work of a late span's agent": {
			rootEnd: 5,
			middle: spans{
				firstAgent(), tr.Chat("b", "a", 10200, 10300).Usage(100, 1), tr.Agent("a", "root", 10100, 11000).Usage(300, 3),
				tr.Chat("x", "root", 12000, 12100), tr.Chat("y", "root", 13000, 13100), tr.Other("job", "a", 15000, 15100),
			},
			end: spans{tr.Chat("c", "job", 30000, 30100).Usage(300, 3)},
		},
		"a dropped fragment whose finding left on another span": {
			rootEnd: endless, overdue: "carrier",
			rules: map[string]policy.RuleConfig{"missing_parent": {Level: "warning", Action: "drop", Scope: "subtree"}},
			middle: spans{
				tr.Other("job", "lost", 10000, 10001), tr.Tool("t", "job", 10100, 10200), tr.Chat("carrier", "root", 15000, 15100),
			},
			end: spans{tr.Other("late", "job", 30000, 30100)},
		},
		"a required span that carries the findings of other runs": {
			rules: map[string]policy.RuleConfig{"model_calls_missing": {Level: "violation"}},
			middle: spans{
				tr.Tool("t", "first", 10100, 10200), tr.Agent("first", "root", 10000, 11000),
				tr.Tool("u", "second", 12100, 12200), tr.Agent("second", "root", 12000, 13000), tr.Other("root", "", 0, endless),
			},
		},
		"a parent outside GenAI": {
			rootEnd: 5,
			middle:  spans{tr.Other("job", "root", 10000, 10001)},
			end:     spans{tr.Tool("t", "job", 30000, 30100)},
		},
		"such a parent inside an agent that has counted its calls": {
			middle: spans{firstAgent(), tr.Other("job", "lost", 11000, 12000), tr.Agent("a", "root", 10100, 19000).Usage(100, 1)},
			end:    spans{tr.Chat("c", "job", 30000, 30100).Usage(100, 1)},
		},
		"a call just after such an agent": {
			middle: spans{firstAgent()},
			end:    spans{tr.Agent("a", "root", 30000, 31000).Usage(100, 1), tr.Chat("b", "root", 31000.1, 31000.2), tr.Chat("c", "lost", 31000.5, 31001).Usage(100, 1)},
		},
		"an agent whose total is that of only the last call beside it": {
			end: spans{
				tr.Chat("b", "root", 30100, 30200).Usage(7, 1), tr.Chat("c", "root", 30300, 30400).Usage(100, 1),
				tr.Agent("a", "root", 30000, 31000).Usage(100, 1), tr.Chat("d", "root", 32000, 32100),
			},
		},
		"an earlier agent than the last": {
			rootEnd: 5,
			middle:  spans{firstAgent()},
			end:     spans{tr.Agent("a", "root", 30000, 31000).Usage(100, 1), tr.Chat("c", "lost", 30100, 30200).Usage(100, 1).WithService("other")},
		},
		"an unanswered call": {
			rootEnd: endless,
			middle:  spans{tr.Chat("c", "root", 10000, 10100).Finish("tool_call")},
		},
		"a call that another trace answers": {
			rootEnd: endless,
			middle: spans{
				firstAgent(), tr.Chat("b", "root", 10010, 10020).WithToolCalls(idB), tr.Tool("u", "root", 10030, 10040).Call(idB),
				tr.Chat("c", "a", 10200, 10300).WithToolCalls(idA), tr.Agent("a", "root", 10100, 11000),
			},
			end: spans{tr2.Tool("t", "", 30000, 30100).Call(idA), tr.Chat("d", "root", 31000, 31100)},
		},
		"a warning with an action on the trace": {
			rules:  map[string]policy.RuleConfig{"usage_invalid": {Action: "drop", Scope: "trace"}},
			middle: spans{invalid(tr.Chat("c", "root", 10000, 10100))},
		},
		"a violation that counts under the service which asked for the tool": {
			rules: map[string]policy.RuleConfig{"usage_invalid": {Level: "violation"}},
			middle: spans{
				tr.Chat("b", "root", 1, 2).WithService("planner"), tr.Chat("c", "root", 10000, 10100).WithService("planner"), invalid(tr.Tool("t", "root", 10200, 10300)).WithService("tools"),
			},
		},
		"totals which prove that nothing was forgotten": {
			inRuns: true, watermark: 30050,
			end: spans{tr.Tool("t", "root", 30000, 30100)},
		},
	}
}

// turns returns ordinary work from a time on.
func (c *distantCause) turns(from float64) (all spans) {
	for at := from + 100; at < from+4000; at += 100 {
		parent := "root"
		if c.inRuns {
			parent = fmt.Sprint("a", at)
		}
		all = append(all, tr.Chat(fmt.Sprint("c", at), parent, at+10, at+20).Usage(10, 1).Finish("tool_call"), tr.Tool(fmt.Sprint("t", at), parent, at+30, at+40))
		if c.inRuns {
			all = append(all, tr.Agent(parent, "root", at, at+50).Usage(10, 1))
		}
	}
	return all
}

func TestWindowIncludesDistantCauses(t *testing.T) {
	for name, c := range distantCauses() {
		t.Run(name, func(t *testing.T) {
			config := policy.DefaultConfig()
			config.Rules = c.rules
			settings, err := config.Resolve(builtin)
			require.NoError(t, err)
			var release evaluate.Release
			if watermark := int64(tracetest.Time(c.watermark)); c.watermark > 0 {
				release.StateLoss = evaluate.StateLoss{Watermark: record.EvictionWatermark{Service: watermark, Tenant: watermark}, Timeout: time.Hour, Now: watermark}
			}
			all := slices.Concat(c.turns(0), c.middle, c.turns(20000), c.end, c.turns(40000))
			if c.rootEnd > 0 {
				all = slices.Insert(all, 0, tr.Other("root", "", 0, c.rootEnd))
			}
			full, windowed := newStream(settings, false), newStream(settings, true)
			for part := range slices.Chunk(readSpans(tracetest.Request(all...)), 1) {
				release.Overdue = part[0].ID == tracetest.SpanID(c.overdue)
				require.Equal(t, full.release(part[0].trace, part, release), windowed.release(part[0].trace, part, release), tracetest.Name(part[0].ID))
			}
			assert.Greater(t, windowed.partial, 50)
		})
	}
}
