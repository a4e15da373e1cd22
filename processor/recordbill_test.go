package processor_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const customerKey = "customer.id"

// generateCustomerRequests returns the interleaved requests of several runs, some of them twice, and each customer's tokens. Only roots name the customer.
func generateCustomerRequests(random *rand.Rand) (requests []ptrace.Traces, expected map[string]corpus.Tokens) {
	expected = map[string]corpus.Tokens{}
	var pending [][]tracetest.Span
	for trace := tracetest.Trace(1); len(pending) < 4; trace += 100 {
		run := tracetest.Generate(random, trace, random.IntN(2) == 0)
		if run.Detached || run.Input == 0 {
			continue
		}
		pending = append(pending, run.Spans)
		expected[trace.ID().String()] = getBilledTokens(run)
	}
	for len(pending) > 0 {
		index := random.IntN(len(pending))
		size := 1 + random.IntN(len(pending[index]))
		request := tracetest.Request(pending[index][:size]...)
		for span := range corpus.Spans(request) {
			if span.ParentSpanID().IsEmpty() {
				span.Attributes().PutStr(customerKey, span.TraceID().String())
			}
		}
		requests = append(requests, request)
		if random.IntN(4) == 0 {
			requests = append(requests, requests[random.IntN(len(requests))])
		}
		pending[index] = pending[index][size:]
		pending = slices.DeleteFunc(pending, func(spans []tracetest.Span) bool { return len(spans) == 0 })
	}
	return requests, expected
}

func sumByCustomer(emitted corpus.Emitted) map[string]corpus.Tokens {
	sums := map[string]corpus.Tokens{}
	for _, run := range emitted.Runs {
		if customer, tokens := run.GetString(customerKey), run.Tokens(); tokens != (corpus.Tokens{}) {
			sums[customer] = corpus.Tokens{Input: sums[customer].Input + tokens.Input, Output: sums[customer].Output + tokens.Output}
		}
	}
	return sums
}

func TestRestartsAndResentRequestsKeepEachCustomersBill(t *testing.T) {
	for _, holds := range [][]string{{"all"}, {"none"}, {"gen_ai"}, {"all", "none"}} {
		t.Run(fmt.Sprint(holds), func(t *testing.T) {
			forEachSeed(t, 40, func(t *testing.T, random *rand.Rand) {
				requests, expected := generateCustomerRequests(random)
				disk := newFakeStorage()
				start := func() (*testProcessor, *recordSink) {
					return startWithRecords(t, "storage: store, records: {attributes: [customer.id]}, hold: "+holds[random.IntN(len(holds))], disk)
				}
				r, sink := start()
				var accepted []plog.Logs
				for _, request := range requests {
					r.sendAll(request)
					advanceClock(time.Duration(random.IntN(40)) * time.Second)
					switch random.IntN(5) {
					case 0:
						disk = disk.snapshot()
					case 1:
						r.stop()
					default:
						continue
					}
					accepted = append(accepted, sink.listRequests()...)
					r, sink = start()
					synctest.Wait()
				}
				advanceClock(pastRunTimeout)
				assert.Equal(t, expected, sumByCustomer(corpus.ReadEmitted(append(accepted, sink.listRequests()...)...)))
			})
		})
	}
}

func TestChangesOfReplicasKeepEachCustomersBill(t *testing.T) {
	for _, hold := range []string{"all", "none"} {
		t.Run(hold, func(t *testing.T) {
			forEachSeed(t, 25, func(t *testing.T, random *rand.Rand) {
				requests, expected := generateCustomerRequests(random)
				c := startClusterWithRecords(t, "records: {attributes: [customer.id]}, hold: "+hold, 3)
				for _, request := range requests {
					c.route(0, request)
					advanceClock(time.Duration(random.IntN(40)) * time.Second)
					switch r := c.running[random.IntN(len(c.running))]; random.IntN(5) {
					case 0:
						c.start(c.kill(r))
					case 1:
						c.start(c.stop(r))
					}
				}
				advanceClock(pastRunTimeout)
				assert.Equal(t, expected, sumByCustomer(c.readEmitted()))
			})
		})
	}
}

func TestARootsAttributeSurvivesARestart(t *testing.T) {
	root := []tracetest.Span{tr.Other("http", "", 0, 1000).Set(customerKey, "ann")}
	run := []tracetest.Span{tr.Agent("agent", "http", 1, 900), newOpenRun(tr)}
	for _, hold := range []string{"all", "gen_ai", "none"} {
		for order, parts := range map[string][2][]tracetest.Span{"root first": {root, run}, "root last": {run, root}} {
			runWithFakeClock(t, hold+" "+order, func(t *testing.T) {
				disk := newFakeStorage()
				yaml := "storage: store, records: {attributes: [customer.id]}, hold: " + hold
				var accepted []plog.Logs
				for _, part := range parts {
					r, sink := startWithRecords(t, yaml, disk)
					r.sendAndWait(part...)
					disk = disk.snapshot()
					accepted = append(accepted, sink.listRequests()...)
				}
				_, sink := startWithRecords(t, yaml, disk)
				advanceClock(pastRunTimeout)
				assert.Equal(t, map[string]corpus.Tokens{"ann": openRunTokens}, sumByCustomer(corpus.ReadEmitted(append(accepted, sink.listRequests()...)...)))
				assert.Empty(t, disk.listKeys(""))
			})
		}
	}
}

func TestReplicasRecordACompactedTraceOnce(t *testing.T) {
	skipIfShort(t)
	// A trace is compacted above 12,288 spans.
	const partCount, callsPerPart = 6, 3500
	for _, agentPart := range []int{0, partCount - 1} {
		for _, owners := range []string{"000101", "010101", "000011"} {
			runWithFakeClock(t, fmt.Sprint("agent in part ", agentPart, " on ", owners), func(t *testing.T) {
				c := startClusterWithRecords(t, "memory_limit_mib: 32", 2)
				for part, owner := range owners {
					// The missing parent keeps the trace open.
					spans := []tracetest.Span{tr.Other("other", "missing", 0, 1)}
					for i := part * callsPerPart; i < (part+1)*callsPerPart; i++ {
						spans = append(spans, tr.Chat(fmt.Sprint("c", i), "agent", float64(i), float64(i)+0.5).Usage(10, 1))
					}
					if part == agentPart {
						spans = append(spans, tr.Agent("agent", "", 0, partCount*callsPerPart))
					}
					c.running[owner-'0'].sendAndWait(spans...)
					advanceClock(pastDecisionWait)
				}
				advanceClock(pastRunTimeout)
				assert.Equal(t, corpus.Tokens{Input: 10 * partCount * callsPerPart, Output: partCount * callsPerPart}, c.readEmitted().SumTokens())
				assert.Equal(t, 10*partCount*callsPerPart, c.collectCounts()["tokens_counted input"])
			})
		}
	}
}
