package processor_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const (
	restrictedRule = `restricted: {role: tool, condition: 'span.attributes["gen_ai.tool.name"] == "delete"', unless_agent: [admin],
		level: violation, message: Only admin may delete., fix: Remove the tool.}`
	restrictedConfig = "custom_rules: {" + restrictedRule + "}"
)

// getEventAttribute returns an attribute of a span's first finding, or nil.
func (r *testProcessor) getEventAttribute(name, key string) any {
	for _, event := range r.findSpan(name).Events().All() {
		return corpus.Value(event.Attributes(), key).AsRaw()
	}
	return nil
}

func (r *testProcessor) listQuarantinedNames() (names []string) {
	for _, batch := range r.output() {
		if action.IsQuarantined(batch.ResourceSpans().At(0).Resource()) {
			for span := range corpus.Spans(batch) {
				names = append(names, tracetest.Name(span.SpanID()))
			}
		}
	}
	slices.Sort(names)
	return names
}

// newModelCallLoop returns consecutive model calls of 100 input tokens each, which end at intervals of step.
func newModelCallLoop(prefix, parent string, calls int, from, step float64) (spans []tracetest.Span) {
	for i := range calls {
		at := from + float64(i)*step
		spans = append(spans, tr.Chat(fmt.Sprint(prefix, i+1), parent, at+1, at+step).Usage(100, 0))
	}
	return spans
}

// exportAndCompare exports spans, waits past run_timeout, and asserts that the findings equal those of batch evaluation.
func exportAndCompare(t *testing.T, yaml string, spans ...tracetest.Span) *testProcessor {
	r := startProcessor(t, yaml)
	r.sendAtEndTimes(spans...)
	advanceClock(pastRunTimeout)
	kinds := []string{"findings", "exempt_findings", "faulty_runs"}
	assert.Equal(t, evaluateWithConfig(t, yaml, tracetest.Request(spans...)).selectPrefixes(kinds...), collectCounts(r).selectPrefixes(kinds...))
	return r
}

func TestCustomRules(t *testing.T) {
	runAtSpanTime(t, "give an ordinary finding", func(t *testing.T) {
		r := exportAndCompare(t, restrictedConfig+", action: quarantine", tr.Tool("delete", "agent", 10, 20), tr.Tool("read", "agent", 30, 40), tr.Agent("agent", "", 0, 50))
		assert.Equal(t, []string{"violation restricted delete"}, r.listFindings())
		assert.Equal(t, []any{"Only admin may delete.", "Remove the tool."}, []any{r.getEventAttribute("delete", "message"), r.getEventAttribute("delete", "fix")})
		assert.Equal(t, []string{"delete"}, r.listQuarantinedNames())
		assert.Equal(t, "faulty", r.getAttribute("agent", "verdict"))
	})
	for agent, findings := range map[string]int{"admin": 0, "agent": 1} {
		runAtSpanTime(t, "wait over several releases for "+agent, func(t *testing.T) {
			spans := append([]tracetest.Span{tr.Tool("delete", agent, 10, 20)}, newModelCallLoop("c", agent, 3, 30, 20*minute)...)
			r := exportAndCompare(t, restrictedConfig, append(spans, tr.Agent(agent, "", 0, 61*minute))...)
			assert.Equal(t, "pending", r.getAttribute("delete", "verdict"))
			assert.Nil(t, r.getAttribute("delete", "rules"))
			assert.Equal(t, findings, r.sumMetric("findings", "rule=restricted"))
			if findings > 0 {
				assert.Equal(t, tracetest.SpanID("delete").String(), r.getEventAttribute(agent, "span_id"))
			}
		})
	}
	runAtSpanTime(t, "use the nearest agent", func(t *testing.T) {
		r := exportAndCompare(t, restrictedConfig, tr.Tool("delete", "sub", 10, 20), tr.Agent("sub", "admin", 5, 30), tr.Agent("admin", "", 0, 50))
		assert.Equal(t, []string{"violation restricted delete"}, r.listFindings())
	})
	runAtSpanTime(t, "report a tool that has no agent", func(t *testing.T) {
		assert.Equal(t, 1, exportAndCompare(t, restrictedConfig, tr.Tool("delete", "job", 10, 20), tr.Chat("c", "job", 21, 29), tr.Other("job", "", 0, 50)).
			sumMetric("findings", "rule=restricted", "level=violation"))
	})
	runAtSpanTime(t, "report only info for a tool whose agent never arrives", func(t *testing.T) {
		r := exportAndCompare(t, restrictedConfig+", action: drop", tr.Tool("delete", "lost", 10, 20))
		assert.Equal(t, seriesCounts{"findings info restricted shop": 1, "findings info missing_parent shop": 1}, collectCounts(r).selectPrefixes("findings"))
		assert.Equal(t, []string{"delete"}, r.listSpanNames())
	})
	runAtSpanTime(t, "treat an agent as its own nearest agent", func(t *testing.T) {
		r := exportAndCompare(t, "custom_rules: {x: {role: agent, condition: 'true', only_agent: [sub], message: m}}", tr.Agent("sub", "top", 5, 30), tr.Agent("top", "", 0, 50))
		assert.Equal(t, []string{"warning x sub"}, r.listFindings())
	})
	runAtSpanTime(t, "count a failure once, and log no value", func(t *testing.T) {
		r := startProcessor(t, `custom_rules: {x: {role: tool, condition: 'Duration(span.attributes["prompt"]) > Duration("1s")', message: m}}`)
		// An annotated request is read twice.
		r.sendAndWait(tr.Tool("tool", "agent", 10, 20).Set("prompt", tracetest.Secret), tr.Agent("agent", "", 0, 50).Set(action.VerdictKey, "clean"))
		assert.Empty(t, r.listFindings())
		assert.Equal(t, 1, r.sumMetric("condition_errors", "rule=x"))
		assert.Equal(t, 1, r.logs.FilterMessageSnippet("condition of x failed").Len())
		assert.NotContains(t, fmt.Sprint(r.logs.All()), tracetest.Secret)
	})
}

func TestBudgets(t *testing.T) {
	const calls, priced = "budget: {model_calls: 3}", "prices: {models: {m1: {input: 1000, output: 1000}}}, "
	for yaml, expected := range map[string]string{
		calls: "c4", "budget: {model_calls: 6}": "", "budget: {tool_calls: 1}": "t2", "budget: {tokens: 200, model_calls: 4}": "c3",
		priced + "budget: {cost: 0.3}": "c4", "": "", calls + ", rules: {run_over_budget: {level: off}}": "",
	} {
		for _, step := range []float64{10, 4 * minute} {
			runAtSpanTime(t, fmt.Sprint(yaml, " with calls of ", step, " ms"), func(t *testing.T) {
				end := 6 * step
				r := exportAndCompare(t, yaml, append(newModelCallLoop("c", "agent", 6, 0, step),
					tr.Tool("t1", "agent", end, end+1), tr.Tool("t2", "agent", end, end+2), tr.Agent("agent", "", 0, end+9).Usage(600, 0))...)
				if expected == "" {
					assert.Empty(t, r.listFindings())
					return
				}
				assert.Equal(t, []string{"warning run_over_budget " + expected}, r.listFindings())
				assert.Contains(t, r.getEventAttribute(expected, "message"), "over the budget of")
			})
		}
	}
	runAtSpanTime(t, "report an unfinished run that is over budget, and apply the action", func(t *testing.T) {
		r := startProcessor(t, "budget: {model_calls: 20}, rules: {run_over_budget: {action: quarantine}}")
		r.sendAtEndTimes(newModelCallLoop("c", "agent", 36, 0, 20*second)...)
		assert.Equal(t, []string{"warning run_over_budget c21"}, r.listFindings())
		assert.Equal(t, []string{"c21"}, r.listQuarantinedNames())
	})
	subAgents := func(each int) []tracetest.Span {
		return slices.Concat(
			newModelCallLoop("a", "one", each, 0, minute), []tracetest.Span{tr.Agent("one", "top", 0, 9*minute)},
			newModelCallLoop("b", "two", each, 10*minute, minute), []tracetest.Span{tr.Agent("two", "top", 10*minute, 19*minute)})
	}
	for name, test := range map[string]struct {
		each     int
		top      func(name, parent string, start, end float64) tracetest.Span
		expected int
	}{
		"sub-agents add up once their agent arrives":    {2, tr.Agent, 1},
		"two sub-agents over budget are one run":        {5, tr.Agent, 1},
		"the agents of a batch job don't add up":        {2, tr.Other, 0},
		"each agent of a batch job is a run of its own": {5, tr.Other, 2},
	} {
		runAtSpanTime(t, name, func(t *testing.T) {
			r := exportAndCompare(t, calls, append(subAgents(test.each), test.top("top", "", 0, 30*minute))...)
			assert.Equal(t, test.expected, r.sumMetric("findings", "rule=run_over_budget"))
		})
	}
	runAtSpanTime(t, "steps without their parent are only suspected", func(t *testing.T) {
		r := startProcessor(t, "budget: {model_calls: 1}, rules: {run_over_budget: {level: violation, action: drop}}")
		r.sendAndWait(tr.Step("s1", "open", 0, 9), tr.Chat("c1", "s1", 1, 8), tr.Step("s2", "open", 10, 19), tr.Chat("c2", "s2", 11, 18))
		assert.Equal(t, true, r.getEventAttribute("c2", "suspected"))
	})
	runAtSpanTime(t, "a sub-agent is not reported for calls that its caller's budget allows", func(t *testing.T) {
		r := exportAndCompare(t, calls+", overrides: [{match: {service.name: shop}, budget: {model_calls: 9}}]", append(newModelCallLoop("c", "agent", 6, 0, 10),
			tr.Chat("ask", "sub", 71, 79).WithService("search"), tr.Agent("sub", "agent", 70, 80).WithService("search"), tr.Agent("agent", "", 0, 99))...)
		assert.Empty(t, r.listFindings())
	})
}

func TestCustomRulesAndBudgetsAfterCompaction(t *testing.T) {
	const calls = 14_000
	for _, limit := range []int{10, calls - 10, calls} {
		runWithFakeClock(t, fmt.Sprint("with a budget of ", limit), func(t *testing.T) {
			r := startProcessor(t, fmt.Sprintf("memory_limit_mib: 8, budget: {model_calls: %d}, %s", limit, restrictedConfig))
			r.countAndDiscard()
			r.send(tr.Tool("delete", "agent", 0, 1))
			for part := range slices.Chunk(newModelCallLoop("", "agent", calls, 0, 2), 500) {
				r.sendAndWait(part...)
			}
			over := min(calls-limit, 1)
			assert.Equal(t, over, r.sumMetric("findings", "rule=run_over_budget"))
			r.send(tr.Agent("agent", "", 0, 2*calls))
			advanceClock(pastRunTimeout)
			require.Positive(t, r.logs.FilterMessageSnippet("evaluated in parts").Len())
			assert.Equal(t, over, r.sumMetric("findings", "rule=run_over_budget"))
			assert.Equal(t, 1, r.sumMetric("findings", "rule=restricted", "level=violation"))
		})
	}
}

func TestOverrides(t *testing.T) {
	const bank = "overrides: [{match: {service.name: bank}, "
	newOutlivingRun := func(service string) []tracetest.Span {
		return []tracetest.Span{tr.Agent("a"+service, "root", 10, 100).WithService(service), tr.Tool("t"+service, "a"+service, 20, 900).WithService(service)}
	}
	both := slices.Concat(newOutlivingRun("shop"), newOutlivingRun("bank"), []tracetest.Span{tr.Other("db", "tbank", 30, 40).WithService("db"), tr.Other("root", "", 0, 999)})
	for yaml, expected := range map[string][]string{
		bank + "action: quarantine}]":                                                  {"db", "tbank"},
		bank + "action: quarantine, scope: span}]":                                     {"tbank"},
		bank + "rules: {tool_outlives_agent: {action: quarantine}}}]":                  {"db", "tbank"},
		"action: quarantine, " + bank + "action: annotate}]":                           {"tshop"},
		"action: quarantine, " + bank + "rules: {tool_outlives_agent: {level: off}}}]": {"tshop"},
	} {
		runWithFakeClock(t, yaml, func(t *testing.T) {
			r := startProcessor(t, yaml)
			r.sendAndWait(both...)
			assert.Equal(t, expected, r.listQuarantinedNames())
		})
	}
	runWithFakeClock(t, "enable a rule for one service", func(t *testing.T) {
		r := startProcessor(t, "custom_rules: {x: {role: agent, condition: 'true', level: off, message: m}}, "+bank+"rules: {x: {level: warning}}}]")
		r.sendAndWait(tr.Agent("shop", "", 0, 9), tr.Agent("bank", "shop", 1, 8).WithService("bank"))
		assert.Equal(t, []string{"warning x bank"}, r.listFindings())
	})
	runWithFakeClock(t, "one service's strict profile doesn't delay another's spans", func(t *testing.T) {
		r := startProcessor(t, bank+"profile: strict}]")
		r.sendAndWait(tr.Chat("shop", "open", 0, 9), tr2.Chat("bank", "open", 0, 9).WithService("bank"))
		assert.Equal(t, []string{"shop"}, r.listSpanNames())
	})
	for yaml, expected := range map[string][2]int{
		bank + "repair: [link]}]": {0, 1}, "repair: [link], " + bank + "repair: []}]": {1, 0}, "repair: [link], " + bank + "scope: span}]": {1, 1},
	} {
		runWithFakeClock(t, yaml, func(t *testing.T) {
			r := startProcessor(t, yaml)
			r.sendAndWait(tr.Agent("agent", "", 0, 99), tr.Chat("chat", "agent", 1, 9).WithToolCalls(idA, idB),
				tr.Tool("shop", "agent", 10, 20).Call(idA), tr.Tool("bank", "agent", 10, 20).Call(idB).WithService("bank"))
			assert.Equal(t, expected, [2]int{r.findSpan("shop").Links().Len(), r.findSpan("bank").Links().Len()})
		})
	}
}

func TestCustomRulesChangeBetweenRestarts(t *testing.T) {
	const (
		another = "a: {role: tool, condition: 'false', message: m}, "
		lenient = "{match: {service.name: shop}, rules: {restricted: {level: warning}}}"
		before  = "storage: store, overrides: [" + lenient + "], custom_rules: {gone: {role: tool, condition: 'true', message: m}, " + restrictedRule + "}"
	)
	for after, expected := range map[string]seriesCounts{
		"storage: store":                      {},
		"storage: store, " + restrictedConfig: {"findings violation restricted shop": 2},
		"storage: store, overrides: [{match: {a: b}}, " + lenient + "], custom_rules: {" + another + restrictedRule + "}": {"findings warning restricted shop": 2},
	} {
		runAtSpanTime(t, after, func(t *testing.T) {
			disk := newFakeStorage()
			first := startProcessor(t, before, disk)
			first.sendAtEndTimes(tr.Tool("delete", "agent", 10, 20), tr.Tool("held", "agent", 30, minute).Set("gen_ai.tool.name", "delete"))
			require.Equal(t, []string{"warning gone delete"}, first.listFindings())
			r := startProcessor(t, after, disk.snapshot())
			r.sendAtEndTimes(tr.Agent("agent", "", 0, 2*minute))
			advanceClock(pastRunTimeout)
			assert.ElementsMatch(t, []string{"held", "agent"}, r.listSpanNames())
			assert.Equal(t, expected, collectCounts(r).selectPrefixes("findings").excludePrefixes("findings info"))
		})
	}
	runAtSpanTime(t, "a new override applies to forwarded spans", func(t *testing.T) {
		disk := newFakeStorage()
		first := startProcessor(t, "storage: store, "+restrictedConfig, disk)
		first.sendAndWait(tr.Tool("delete", "agent", 10, 20))
		first.stop()
		r := startProcessor(t, before, disk)
		r.sendAtEndTimes(tr.Agent("agent", "", 0, 2*minute))
		advanceClock(pastRunTimeout)
		assert.Equal(t, seriesCounts{"findings warning restricted shop": 1}, collectCounts(r).selectPrefixes("findings").excludePrefixes("findings info"))
	})
}

func TestExemptFindingsCountOnce(t *testing.T) {
	runAtSpanTime(t, "over all releases", func(t *testing.T) {
		r := exportAndCompare(t, restrictedConfig+", budget: {model_calls: 1}, exempt: [{service: shop}]", slices.Concat(
			[]tracetest.Span{tr.Tool("delete", "sub", 10, 20), tr.Agent("sub", "agent", 5, 30)}, newModelCallLoop("c", "agent", 4, 40, 5*minute),
			[]tracetest.Span{tr.Agent("agent", "", 0, 30*minute)})...)
		assert.Equal(t, seriesCounts{"runs clean shop": 1, "exempt_findings violation restricted shop": 1, "exempt_findings warning run_over_budget shop": 1},
			collectCounts(r).excludePrefixes("tokens", "exempt_findings info"))
	})
}

// mergeBudgetFindings removes the service label from run_over_budget findings. If a sub-agent exceeds the budget
// before its caller arrives, it is unknown whether the caller's calls exceeded it first.
func mergeBudgetFindings(f seriesCounts) seriesCounts {
	const overruns = "findings warning run_over_budget"
	summed := f.excludePrefixes(overruns)
	for _, n := range f.selectPrefixes(overruns) {
		summed.add(n, overruns)
	}
	return summed
}

func TestCustomRulesAndBudgetsAgreeWithCheck(t *testing.T) {
	skipIfShort(t)
	const rules = `budget: {model_calls: 3, tool_calls: 4}, exempt: [{rule: tool_outlives_agent}, {rule: slow, service: shop/0}],
		overrides: [{match: {service.name: shop/1}, budget: {model_calls: 1}, rules: {slow: {level: info}}}],
		custom_rules: {
			slow: {role: model, condition: 'span.end_time - span.start_time > Duration("1s")', message: m},
			tools: {role: tool, condition: 'true', unless_agent: [nobody], message: m}}`
	for name, test := range map[string]struct {
		yaml         string
		restartOneIn int
	}{"in one process": {rules, 0}, "across restarts": {"storage: store, " + rules, 10}} {
		t.Run(name, func(t *testing.T) {
			overruns := 0
			forEachSeed(t, 150, func(t *testing.T, random *rand.Rand) {
				tf := newTraffic(random, 3, 55*time.Minute, func(trace tracetest.Trace) tracetest.Run {
					return tracetest.GenerateWithSingleRecords(random, trace, random.IntN(3) == 0)
				})
				processors := tf.replay(t, random, test.yaml, test.restartOneIn)
				expected := evaluateWithConfig(t, test.yaml, tf.requests...)
				assert.Equal(t, mergeBudgetFindings(expected).normalizeOrder(), mergeBudgetFindings(collectCounts(processors...)).normalizeOrder())
				overruns += expected["findings warning run_over_budget shop"]
			})
			assert.Positive(t, overruns)
		})
	}
}
