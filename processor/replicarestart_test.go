package processor_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// A corpusStream is corpus cases that are sent together, so that each is in the index when the others are evaluated.
type corpusStream struct {
	cases     [][]ptrace.Traces
	caseNames map[pcommon.TraceID]string
}

func loadCorpusStream(t *testing.T, frameworks string) corpusStream {
	stream := corpusStream{caseNames: map[pcommon.TraceID]string{}}
	for _, scenario := range corpus.StreamCases(t, frameworks) {
		requests := scenario.Requests(t)
		stream.cases = append(stream.cases, requests)
		for id := range corpus.TraceIDs(requests...) {
			stream.caseNames[id] = scenario.Name
		}
	}
	return stream
}

// cutCases returns two requests, with the first and the last spans of each case. Half of the cases are cut in the middle.
func (s corpusStream) cutCases(random *rand.Rand) (parts [2]ptrace.Traces) {
	parts = [2]ptrace.Traces{ptrace.NewTraces(), ptrace.NewTraces()}
	for _, requests := range s.cases {
		spanCount := countDistinctSpans(requests...)
		cutIndex := []int{spanCount / 2, random.IntN(spanCount + 1)}[random.IntN(2)]
		for i, part := range parts {
			for _, request := range selectSpans(requests, func(spanIndex int, _ ptrace.Span) bool { return (spanIndex < cutIndex) == (i == 0) }) {
				request.ResourceSpans().MoveAndAppendTo(part.ResourceSpans())
			}
		}
	}
	return parts
}

// listSpanResults returns the findings and the issuers on the spans of batches, sorted.
func (s corpusStream) listSpanResults(batches []ptrace.Traces) (results []string) {
	for span := range corpus.Spans(batches...) {
		rules, issuer := corpus.Value(span.Attributes(), "rules").AsString(), corpus.Value(span.Attributes(), "issuer.span_id").Str()
		if rules != "" || issuer != "" {
			results = append(results, fmt.Sprintf("%s: %s %s: rules %s, issuer %q", s.caseNames[span.TraceID()], span.Name(), span.SpanID(), rules, issuer))
		}
	}
	slices.Sort(results)
	return results
}

func TestTheCorpusInOneStreamCutAroundARollingRestart(t *testing.T) {
	// The runs of the OpenAI Agents SDK have an agent as their root and a sub-agent, so their timing entries depend on two spans.
	for frameworks, seedCount := range map[string]uint64{"*": selectSize[uint64](2, 0), "py-openai-agents-openinference": selectSize[uint64](30, 8)} {
		if seedCount == 0 {
			continue
		}
		t.Run(frameworks, func(t *testing.T) {
			stream := loadCorpusStream(t, frameworks)
			runSeeds(t, seedCount**seedFactor, func(t *testing.T, random *rand.Rand) {
				c, single, ring := startCluster(t, "", 3), startProcessor(t, ""), random.Uint64N(1<<8)
				for i, part := range stream.cutCases(random) {
					if i > 0 {
						c.restartAll()
					}
					single.sendAll(part)
					c.route(ring, part)
					// This covers decision_wait, and then the longest wait for a lock.
					advanceClock(90 * time.Second)
				}
				assert.Equal(t, stream.listSpanResults(single.output()), stream.listSpanResults(c.mergeOutput().output()))
				assert.Equal(t, single.result().Tokens, c.mergeOutput().result().Tokens)
			})
		})
	}
}

// The detached run's trace moves to a second replica after each of its spans in turn, and the tool is on a third.
func TestADetachedRunIsFoundAfterItsTraceHasMoved(t *testing.T) {
	caller := []tracetest.Span{tr.Tool("tool", "caller", 100, 600), newNamedAgent(tr, "caller", "", 0, 700)}
	// These runs fit in no tool, so the detached run is no match if it is taken for one of their agents.
	caller = append(caller, newNamedAgent(tr3, "workflow", "", 300, 900), newNamedAgent(tr3+1, "second", "", 300, 900))
	chat := tr2.Chat("chat", "first", 104, 290).Usage(100, 10)
	first, workflow := newNamedAgent(tr2, "first", "workflow", 103, 590), newNamedAgent(tr2, "workflow", "", 102, 598)
	second := newNamedAgent(tr2, "second", "workflow", 591, 597)
	for name, spans := range map[string][]tracetest.Span{
		"an agent":                      {chat, newNamedAgent(tr2, "first", "", 103, 590)},
		"a step":                        {chat, tr2.Step("first", "", 103, 590)},
		"a root without a role":         {chat, first, tr2.Other("workflow", "", 102, 598)},
		"a workflow around an agent":    {chat, first, workflow},
		"a workflow around two agents":  {chat, first, second, workflow},
		"a workflow with exact totals":  {first, tr2.Chat("chat", "workflow", 591, 595).Usage(100, 10), newNamedAgent(tr2, "workflow", "", 102, 598).Usage(100, 10)},
		"a step that arrives first":     {tr2.Step("first", "", 103, 590), chat},
		"a workflow that arrives first": {workflow, second, first, chat},
	} {
		for cutIndex := 1; cutIndex < len(spans); cutIndex++ {
			for changeName, change := range map[string]func(*cluster){
				"a rolling restart": (*cluster).restartAll,
				"a crash":           func(c *cluster) { c.start(c.kill(c.running[0])) },
				"a scale-up":        func(c *cluster) { c.start(newFakeStorage()) },
			} {
				runWithFakeClock(t, fmt.Sprint(name, ", ", changeName, " after span ", cutIndex), func(t *testing.T) {
					c := startCluster(t, "", 3)
					c.running[0].sendAndWait(spans[:cutIndex]...)
					change(c)
					c.running[1].send(spans[cutIndex:]...)
					c.running[2].sendAndWait(caller...)
					assert.Equal(t, []string{"warning detached_agent tool"}, c.mergeOutput().listFindings())
				})
			}
		}
	}
}

func TestContentionForALockIsNoFailureOfRedis(t *testing.T) {
	runAtSpanTime(t, "with a new holder every two seconds", func(t *testing.T) {
		c, run := startCluster(t, "", 1), newPausedRun(tr, 0)
		setHolder := func(token string) {
			c.redis.Update(func(key string, value []byte) []byte {
				if strings.HasSuffix(key, "/holder") {
					return []byte(token)
				}
				return value
			})
		}
		c.running[0].sendAndWait(run[0])
		c.running[0].send(run[1:]...)
		for holder := range 15 {
			setHolder(fmt.Sprint("replica", holder))
			advanceClock(2 * time.Second)
		}
		assert.Len(t, c.mergeOutput().listSpanNames(), 1)
		setHolder("-")
		advanceClock(pastRunTimeout)
		assert.Zero(t, c.running[0].sumMetric("correlation_errors"))
		assert.Equal(t, pausedRunCounts, c.collectCounts())
	})
}

func TestACallThatALateRootMakesStandaloneCountsOnce(t *testing.T) {
	runWithFakeClock(t, "after the call has been published", func(t *testing.T) {
		c, a, b := startPair(t, "")
		a.send(tr2.Chat("inner", "request", 20, 90).Usage(100, 10).Cached(40).WithLibrary("client"))
		advanceClock(10 * time.Second)
		a.send(tr2.Other("request", "", 15, 95))
		b.send(tr.Chat("outer", "agent", 10, 100).Usage(100, 10), tr.Agent("agent", "", 0, 200))
		advanceClock(pastRunTimeout)
		assert.Equal(t, 100, c.collectCounts()["tokens_counted input"])
	})
}
