package processor_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// newMisparentedRequests returns a trace in which the model of planner requests a tool that runs under host.
// The tool's own call has 30 input tokens. It belongs to planner unless that has ended by 110 ms.
func newMisparentedRequests(plannerEnd float64) map[string][]tracetest.Span {
	return map[string][]tracetest.Span{
		"issuer":  {tr.Chat("chat", "planner", 10, 100).Usage(1000, 1).WithToolCalls(idA)},
		"planner": {newNamedAgent(tr, "planner", "root", 1, plannerEnd)},
		"host":    {tr.Other("root", "", 0, 999), newNamedAgent(tr, "host", "root", 1, 500), tr.Chat("own", "host", 10, 40).Usage(500, 1).Finish("stop")},
		"tool":    {tr.Tool("tool", "host", 110, 200).Call(idA)},
		"inner":   {tr.Chat("inner", "tool", 120, 190).Usage(30, 1)},
	}
}

// sendToAlternatingReplicas is a [joinDeployment] for requests of one trace.
func sendToAlternatingReplicas(t *testing.T, requests []ptrace.Traces) []*testProcessor {
	c := startCluster(t, inputPriceConfig, 2)
	for i, request := range requests {
		c.running[i%2].sendAll(request)
		advanceClock(pastDecisionWait + time.Second)
	}
	advanceClock(pastRunTimeout)
	return c.listProcessors()
}

func TestAMisparentedToolCountsOnceForItsIssuerInAnyOrder(t *testing.T) {
	deployments := map[string]joinDeployment{"one processor": sendToOneProcessor, "restarts": sendWithRestarts, "replicas": sendToAlternatingReplicas}
	for _, isWaiting := range []bool{true, false} {
		spans := newMisparentedRequests(map[bool]float64{true: 900, false: 102}[isWaiting])
		orders := slices.Collect(permute(slices.Sorted(maps.Keys(spans))))
		for name, deploy := range deployments {
			for i, order := range orders {
				if i%selectSize(7, 43) != 0 {
					continue
				}
				runAtSpanTime(t, fmt.Sprint(name, "/waiting ", isWaiting, "/", order), func(t *testing.T) {
					var requests []ptrace.Traces
					for _, name := range order {
						requests = append(requests, tracetest.Request(spans[name]...))
					}
					expected := seriesCounts{"agent_tokens shop planner": 1030, "agent_tokens shop host": 500}
					// Until its issuer arrives, nothing shows that the tool is not its parent's.
					if !isWaiting || slices.Index(order, "issuer") > max(slices.Index(order, "host"), slices.Index(order, "tool")) {
						expected = seriesCounts{"agent_tokens shop planner": 1000, "agent_tokens shop host": 530}
					}
					advanceClock(5 * time.Second)
					counts := collectRunCounts(deploy(t, requests)...)
					assert.Equal(t, expected, counts.selectPrefixes("agent_tokens"))
					assert.Equal(t, 2, counts["runs shop"])
				})
			}
		}
	}
}

func TestAMisparentedToolIsInItsIssuersTotalsAndRecord(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		r, sink := startWithRecords(t, "")
		r.sendAndWait(slices.Concat(slices.Collect(maps.Values(newMisparentedRequests(900)))...)...)
		recorded := map[string]int64{}
		for _, run := range sink.readEmitted().Runs {
			recorded[run.GetString("gen_ai.agent.name")] += run.Tokens().Input
		}
		expected := map[string]int64{"planner": 1030, "host": 500}
		assert.Equal(t, expected, recorded)
		for agent, tokens := range expected {
			assert.Equal(t, fmt.Sprint(tokens), fmt.Sprint(r.getAttribute(agent, "run.input_tokens")))
			assert.Equal(t, fmt.Sprint(tokens), fmt.Sprint(r.getAttribute(agent, "run.own_input_tokens")))
		}
	})
}

func TestAToolStaysWithItsParentIfItsIssuersAgentNeverArrives(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		spans := newMisparentedRequests(900)
		delete(spans, "planner")
		request := tracetest.Request(slices.Concat(slices.Collect(maps.Values(spans))...)...)
		counts := collectRunCounts(sendToOneProcessor(t, []ptrace.Traces{request})...)
		assert.Equal(t, seriesCounts{"agent_tokens shop host": 530}, counts.selectPrefixes("agent_tokens"))
	})
}

func TestABudgetChargesAToolOnlyToTheRunThatWaitedForIt(t *testing.T) {
	for name, hostTrace := range map[string]tracetest.Trace{"same trace": tr, "other trace": tr2} {
		// host has 901 tokens, planner 851, and the tool 201.
		issuer := []tracetest.Span{tr.Chat("chat", "planner", 10, 100).Usage(850, 1).WithToolCalls(idA)}
		planner := []tracetest.Span{newNamedAgent(tr, "planner", "", 0, 900)}
		host := []tracetest.Span{
			newNamedAgent(hostTrace, "host", "", 0, 500), hostTrace.Chat("own", "host", 10, 40).Usage(900, 1).Finish("stop"),
			hostTrace.Tool("tool", "host", 110, 200).Call(idA), hostTrace.Chat("inner", "tool", 120, 190).Usage(200, 1),
		}
		for order, requests := range map[string][][]tracetest.Span{"together": {slices.Concat(issuer, host, planner)}, "planner last": {issuer, host, planner}} {
			for limit, expectedCount := range map[int]int{1000: 1, 1075: 0} {
				runAtSpanTime(t, fmt.Sprint(name, "/", order, "/", limit), func(t *testing.T) {
					advanceClock(5 * time.Second)
					r := startProcessor(t, fmt.Sprintf("budget: {tokens: %d}", limit))
					for _, spans := range requests {
						r.sendAndWait(spans...)
					}
					advanceClock(pastRunTimeout)
					assert.Equal(t, expectedCount, r.sumMetric("findings", "rule=run_over_budget"))
				})
			}
		}
	}
}
