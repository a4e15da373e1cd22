package processor_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const grpcLimit = 4 << 20

func wireSize(request ptrace.Traces) int { return new(ptrace.ProtoMarshaler).TracesSize(request) }

// envelopes give the attributes of a resource, or of its first scope.
var envelopes = map[string]func(ptrace.ResourceSpans) pcommon.Map{
	"resource": func(r ptrace.ResourceSpans) pcommon.Map { return r.Resource().Attributes() },
	"scope":    func(r ptrace.ResourceSpans) pcommon.Map { return r.ScopeSpans().At(0).Scope().Attributes() },
}

// limitBatchSize replaces the recording of spans, and sums the sizes of the batches. It
// rejects those over the limit for good, as a gRPC server does.
func (r *testProcessor) limitBatchSize(limit int) *atomic.Int64 {
	var bytes atomic.Int64
	r.setDownstream(func(_ context.Context, batch ptrace.Traces) error {
		size := wireSize(batch)
		if size > limit {
			return consumererror.NewPermanent(errors.New("too large"))
		}
		bytes.Add(int64(size))
		batch.MoveTo(ptrace.NewTraces())
		return nil
	})
	return &bytes
}

func TestLargeResourcesAndScopes(t *testing.T) {
	for envelope, attributesOf := range envelopes {
		enlarge := func(request ptrace.Traces, size int) ptrace.Traces {
			for _, resource := range request.ResourceSpans().All() {
				attributesOf(resource).PutStr("large", strings.Repeat("a", size))
			}
			return request
		}
		for content, fill := range map[string]func(pcommon.Map){
			"one string": func(m pcommon.Map) { m.PutStr("large", strings.Repeat("a", 3900<<10)) },
			// Their estimated size is over the limit.
			"many values": func(m pcommon.Map) {
				names := m.PutEmptySlice("names")
				for range 100_000 {
					names.AppendEmpty().SetStr(strings.Repeat("a", 36))
				}
			},
		} {
			runWithFakeClock(t, fmt.Sprintf("batches fit where requests did, with a %s of %s", envelope, content), func(t *testing.T) {
				r := startProcessor(t, "")
				r.limitBatchSize(grpcLimit)
				for i := range 5 {
					request := tracetest.Request(tr.Other(fmt.Sprint(i), "", 0, 9).Set("prompt", strings.Repeat("a", 100_000)))
					fill(attributesOf(request.ResourceSpans().At(0)))
					require.Less(t, wireSize(request), grpcLimit)
					r.sendAll(request)
				}
				advanceClock(pastDecisionWait)
				assert.Equal(t, 5, r.sumMetric("spans_forwarded"))
			})
		}
		for size, services := range map[int]int{100 << 10: 20, 1100 << 10: 2, 3900 << 10: 1, 5000 << 10: 1} {
			runWithFakeClock(t, fmt.Sprintf("a %s of %d bytes is not sent with each trace", envelope, size), func(t *testing.T) {
				r := startProcessor(t, "")
				sent := r.limitBatchSize(2 * grpcLimit)
				var spans []tracetest.Span
				for service := range services {
					for trace := tr; trace <= 100; trace++ {
						spans = append(spans, trace.Other(fmt.Sprint(service), "", 0, 9).WithService(fmt.Sprint(service)))
					}
				}
				request := enlarge(tracetest.Request(spans...), size)
				r.sendAll(request)
				advanceClock(pastDecisionWait)
				assert.Equal(t, len(spans), r.sumMetric("spans_forwarded"))
				assert.Less(t, int(sent.Load()), 2*wireSize(request))
			})
		}
		runWithFakeClock(t, "a "+envelope+" that the backend rejects takes no other span with it", func(t *testing.T) {
			r := startProcessor(t, "")
			r.limitBatchSize(grpcLimit)
			r.send(tr.Other("before", "", 0, 9))
			r.sendAll(enlarge(tracetest.Request(tr.Other("huge", "before", 0, 9)), grpcLimit))
			r.sendAndWait(tr.Other("after", "before", 0, 9))
			assert.Equal(t, 2, r.sumMetric("spans_forwarded"))
			assert.Equal(t, 1, r.sumMetric("spans_failed"))
		})
		runWithFakeClock(t, "an early release frees about a batch, with a "+envelope+" for each trace", func(t *testing.T) {
			r := startProcessor(t, "memory_limit_mib: 8")
			r.countAndDiscard()
			for trace := tr; r.sumMetric("releases", "cause=memory") == 0; trace++ {
				r.sendAll(enlarge(tracetest.Request(trace.Chat("chat", "agent", 0, 9).WithService(fmt.Sprint(trace))), 100<<10))
			}
			assert.Less(t, r.sumMetric("releases", "cause=memory"), 10)
		})
		runWithFakeClock(t, "batches that wait count their "+envelope+" once", func(t *testing.T) {
			r := startProcessor(t, "memory_limit_mib: 64")
			r.setDownstream(failAndSpoil)
			spans := []tracetest.Span{tr.Agent("agent", "", 100, 200)}
			for i := range 3000 {
				spans = append(spans, tr.Tool(fmt.Sprint(i), "agent", 0, 900))
			}
			const size = 3500 << 10
			r.sendAll(enlarge(tracetest.Request(spans...), size))
			advanceClock(pastDecisionWait)
			assert.InDelta(t, 3*size/2, r.sumMetric("held_bytes"), size/2)
			r.send(newHealthyRun(tr2)...)

			r.setDownstream(func(_ context.Context, batch ptrace.Traces) error {
				for span := range corpus.Spans(batch) {
					if span.SpanID() == tracetest.SpanID("agent") && span.TraceID() == tr.ID() {
						return errors.New("busy")
					}
				}
				batch.MoveTo(ptrace.NewTraces())
				return nil
			})
			advanceClock(pastDecisionWait)
			assert.Greater(t, r.sumMetric("spans_forwarded"), len(spans)/2)
			assert.Greater(t, r.sumMetric("held_bytes"), size, "the first batch still has it")

			r.limitBatchSize(grpcLimit)
			advanceClock(time.Hour)
			assert.Equal(t, len(spans)+len(newHealthyRun(tr2)), r.sumMetric("spans_forwarded"))
			assert.Zero(t, r.sumMetric("held_bytes"))
		})
	}
}

func TestAnOversizedScopeTakesNoOtherOfItsResourceWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startProcessor(t, "")
		r.limitBatchSize(grpcLimit)
		for library, size := range []int{0, 400 << 10, 0} {
			request := tracetest.Request(tr.Other(fmt.Sprint(library), "", 0, 9).WithLibrary(fmt.Sprint(library)))
			envelopes["resource"](request.ResourceSpans().At(0)).PutStr("large", strings.Repeat("a", 3800<<10))
			envelopes["scope"](request.ResourceSpans().At(0)).PutStr("large", strings.Repeat("a", size))
			r.sendAll(request)
		}
		advanceClock(pastDecisionWait)
		assert.Equal(t, 2, r.sumMetric("spans_forwarded"))
	})
}

func TestWhatArrivedWithinGRPCsLimitLeavesWithinIt(t *testing.T) {
	filler := strings.Repeat("a", grpcLimit)
	for seed := range uint64(20) {
		runWithFakeClock(t, fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 5))
			pick := func(kibibytes ...int) string { return filler[:kibibytes[random.IntN(len(kibibytes))]<<10] }
			r := startProcessor(t, fmt.Sprintf("memory_limit_mib: %d, action: quarantine", 8<<random.IntN(6)))
			r.limitBatchSize(grpcLimit)
			resources := []string{pick(0, 15, 17, 900), pick(0, 1900, 3600, 3900, 4020)}
			sent := 0
			for i := range 30 {
				trace := tracetest.Trace(1 + random.IntN(4))
				span := [...]tracetest.Span{trace.Other(fmt.Sprint(i), "", 0, 9), trace.Tool(fmt.Sprint(i), "", 0, 9)}[random.IntN(2)]
				request := tracetest.Request(span.Set("prompt", pick(0, 40, 150, 1500)))
				envelopes["resource"](request.ResourceSpans().At(0)).PutStr("large", resources[random.IntN(2)])
				envelopes["scope"](request.ResourceSpans().At(0)).PutStr("large", pick(0, 0, 0, 100, 2000))
				if wireSize(request) < grpcLimit-64<<10 {
					r.sendAll(request)
					sent++
				}
			}
			advanceClock(time.Hour)
			assert.Equal(t, sent, r.sumMetric("spans_forwarded"))
			assert.Zero(t, r.sumMetric("held_bytes"))
		})
	}
}
