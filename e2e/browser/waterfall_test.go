package browser

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func testWaterfalls(t *testing.T, p *tab, corpusReport *report) {
	r := runCheck(t, listCasePaths(t, "py-plain-sdk", "containment-tool-outlives-agent", "context-orphan-root", "usage-tool-opened-before-usage")...)
	p.open(r.url + "#rule=tool_outlives_agent")
	agent, tool, tail := p.box(".bar.agent-time"), p.box(".bar.tool-time"), p.box(".excess")
	assert.InDelta(t, agent.Right, tail.Left, 1, "the tail starts where the agent ends")
	assert.InDelta(t, tool.Right, tail.Right, 1)
	assert.Equal(t, "641 ms late", p.text(".excess"))

	p.selectOption("rule", "orphaned_tool")
	issuer, orphan := p.box(".bar.agent-time"), p.box(".bar.tool-time")
	assert.True(t, issuer.Left < orphan.Left && orphan.Right < issuer.Right, "the orphan is on its issuer's axis")
	assert.Equal(t, []string{"requested the tool", "orphaned_tool"}, p.texts(".waterfall .mark"), "the run is above its orphan")

	p.selectOption("rule", "usage_ordering")
	tool, event := p.box(".bar.tool-time"), p.box(".violation .event")
	assert.True(t, tool.Left < event.Left && event.Right < tool.Right, "the usage event is inside the tool")

	var trace tracetest.Trace = 1
	p.open(runCheck(t, saveSpans(t, trace.Agent("planner", "", 0, 100).Usage(5000, 70), trace.Chat("chat", "planner", 1, 40).Usage(100, 10))).url)
	assert.Equal(t, "agent_usage_mismatch", p.text(".span.warning .mark"))
	assert.Equal(t, []string{"5,000 in, 70 out not counted", "100 in, 10 out"}, p.texts(".lane .usage"))

	p.open(corpusReport.url)
	for _, rule := range p.readRanking("#rules") {
		p.selectOption("rule", rule.Name)
		assert.Contains(t, p.texts(".waterfall .mark"), rule.Name)
	}
}

func testPhone(t *testing.T, p *tab, corpusReport *report) {
	p.resize(phoneWidth)
	// The overrun is long, short at the right edge, and beside the agent's start.
	for overrun, spans := range map[string][]tracetest.Span{
		"300 ms late": newRun(1, "shop", "slow_export", 400),
		"8 ms late":   newRun(1, "shop", "slow_export", 108),
		"9 ms early":  append(newRun(1, "shop", "search", 90), tracetest.Trace(1).Tool("early", "planner", -9, 50).Set("gen_ai.tool.name", "slow_export")),
	} {
		r := runCheck(t, saveSpans(t, spans...))
		p.open(r.url + "#run=" + r.Runs[0].key())
		assert.Equal(t, "slow_export", p.text(".span.violation .name"))
		assert.Equal(t, overrun, p.text(".overrun"))
		for _, part := range []string{".span.violation .name", ".excess", ".overrun"} {
			assert.True(t, p.inView(part), "%s: %s", overrun, part)
		}
		p.assertNothingOverflows()
	}
	p.open(corpusReport.url)
	for _, section := range []string{"#services", "#rules", "#by-model", "#by-agent"} {
		p.readRanking(section)
	}
	p.assertNothingOverflows()
}

func testManyLateTools(t *testing.T, p *tab, _ *report) {
	for _, tools := range []int{40, 300} {
		var trace tracetest.Trace = 1
		spans := []tracetest.Span{trace.Agent("planner", "", 0, 100)}
		for i := range tools {
			spans = append(spans, trace.Tool(fmt.Sprint("t", i), "planner", 10+float64(i)/10, 200+float64(i)))
		}
		r := runCheck(t, saveSpans(t, spans...))
		require.Equal(t, tools, countByLevel(r.Findings)[0])
		p.open(r.url)
		drawn := len(p.texts(".bar.tool-time"))
		assert.GreaterOrEqual(t, drawn, 40)
		assert.Len(t, p.texts(".span.violation .overrun"), drawn)
		if drawn < tools {
			assert.Equal(t, []int{tools - drawn, tools - drawn}, parseNumbers(p.text(".remark")), "the rest is counted, as at fault")
		}
		assert.Contains(t, p.text(".run .who"), fmt.Sprint("tool_outlives_agent ×", tools))
	}
}

func testOtherService(t *testing.T, p *tab, _ *report) {
	spans := newRun(1, "shop", "export", 4000)
	spans[2] = spans[2].WithService("worker")
	r := runCheck(t, saveSpans(t, spans...))
	for _, filter := range []string{"", "#service=worker"} {
		p.open(r.url + filter)
		assert.Equal(t, []string{"in shop", "in shop", "in worker"}, p.texts(".lane .service"))
		assert.Equal(t, "agent planner in shop tool_outlives_agent in worker", p.text(".run .who"))
		assert.Equal(t, []string{"worker"}, slices.Compact(p.texts(".problem h4 .name")))
	}
}

func testGraphNames(t *testing.T, p *tab, _ *report) {
	for _, framework := range []string{"py-langgraph-openinference", "py-langgraph-openllmetry"} {
		p.open(runCheck(t, listCasePaths(t, framework, "one-tool")...).url)
		assert.Equal(t, "assistant", p.text(".opened .who b"), framework)
		assert.Subset(t, p.texts(".lane .name"), []string{"assistant", "agent", "tools"}, framework)
	}

	var trace tracetest.Trace = 1
	spans := []tracetest.Span{trace.Step("graph", "", 0, 100)}
	spans[0].SetName("Cancel the order of Jane")
	for i, name := range []string{"execute_task call_model", "jane@example.com", "https://example.com/?user=jane", "execute_task ask Jane", "jane_4111111111111111"} {
		node := trace.Step(fmt.Sprint("node", i), "graph", 1, 99)
		node.SetName(name)
		spans = append(spans, node, trace.Tool(fmt.Sprint("tool", i), fmt.Sprint("node", i), 2, 400))
	}
	path := saveSpans(t, append(spans, trace.Chat("chat", "node0", 1, 2))...)
	p.open(runCheck(t, path).url)
	assert.Equal(t, []string{"step", "step call_model", "step", "step", "step", "step"}, filterItems(p.texts(".lane .label > :first-child"), func(label string) bool {
		return strings.HasPrefix(label, "step")
	}))
	assert.NotRegexp(t, "(?i)jane", p.text("body"))
	for _, format := range []string{"text", "markdown", "json", "junit"} {
		text, err := os.ReadFile(writeReport(t, format, []string{path}))
		require.NoError(t, err)
		assert.NotRegexp(t, "(?i)jane", string(text), format)
	}
}
