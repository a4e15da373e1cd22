package correlate

import (
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/toolcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

func newCallID(n int) genai.ID { return genai.NewID(fmt.Sprintf("call_7f3a9c2e%dx", n)) }

func newIssuerSpans(call genai.ID) []genai.SpanMetadata {
	return []genai.SpanMetadata{
		{ID: tracetest.SpanID("agent"), Role: genai.Agent, Start: 1, End: 100},
		{ID: tracetest.SpanID("chat"), ParentID: tracetest.SpanID("agent"), Role: genai.Model, Start: 2, End: 9, Usage: genai.Usage{5, 7}, Issued: []genai.ID{call}},
	}
}

func newToolSpans(call genai.ID) []genai.SpanMetadata {
	return []genai.SpanMetadata{{ID: tracetest.SpanID("tool"), Role: genai.Tool, Start: 10, End: 20, Call: call}}
}

// indexTrace observes and publishes a trace.
func indexTrace(x *Index, tenant Tenant, id tracetest.Trace, spans []genai.SpanMetadata) *callgraph.Graph {
	g := &callgraph.Graph{}
	g.Reset(id.ID())
	for i := range spans {
		x.Observe(tenant, g.ID, &spans[i], 0)
		g.Add().SpanMetadata = spans[i]
	}
	g.Build()
	x.Publish(tenant, g, countTokens(g), false, 0)
	return g
}

func countTokens(g *callgraph.Graph) *usage.Table {
	var calculator usage.Calculator
	calculator.Reset(g)
	calculator.Count()
	return &calculator.Table
}

// joinOrphan indexes a trace with one tool, and returns its issuer in another trace.
func joinOrphan(x *Index, tenant Tenant, id tracetest.Trace, call genai.ID) *toolcall.RemoteIssuer {
	g := indexTrace(x, tenant, id, newToolSpans(call))
	g.ApplyJoins(x.Join(tenant, g))
	return g.ToolCalls.Of(g.Tools[0]).RemoteIssuer
}

func newRemoteIssuer(id tracetest.Trace) *toolcall.RemoteIssuer {
	return &toolcall.RemoteIssuer{Trace: id.ID(), Span: tracetest.SpanID("chat"), Agent: tracetest.SpanID("agent"), AgentOpen: true, Start: 2, End: 9, Share: 7}
}

func TestJoinsStayWithinATenantAndTheWindow(t *testing.T) {
	x := New(Settings{Window: time.Minute})
	indexTrace(x, 1, 1, newIssuerSpans(newCallID(0)))
	assert.Equal(t, newRemoteIssuer(1), joinOrphan(x, 1, 2, newCallID(0)))
	assert.Nil(t, joinOrphan(x, 2, 2, newCallID(0)))

	next, ok := x.Trim(time.Second, math.MaxInt)
	assert.True(t, ok)
	assert.Equal(t, time.Minute, next)
	assert.Positive(t, x.Bytes())
	_, ok = x.Trim(next, math.MaxInt)
	assert.False(t, ok)
	assert.Zero(t, x.Bytes())
	assert.Nil(t, joinOrphan(x, 1, 3, newCallID(0)))
}

func TestIndexServesManyGoroutines(t *testing.T) {
	const goroutines, calls = 4, 1000
	x := New(Settings{Window: time.Minute, Share: true})
	var all sync.WaitGroup
	for g := range goroutines {
		all.Go(func() {
			for n := g * calls; n < (g+1)*calls; n++ {
				issuer := tracetest.Trace(2*n + 1)
				indexTrace(x, 0, issuer, newIssuerSpans(newCallID(n)))
				assert.Equal(t, newRemoteIssuer(issuer), joinOrphan(x, 0, issuer+1, newCallID(n)))
				x.Trim(0, math.MaxInt)
			}
		})
	}
	all.Wait()
	limit := x.Bytes() / 4
	for range goroutines {
		all.Go(func() { x.Trim(0, limit) })
	}
	all.Wait()
	require.LessOrEqual(t, x.Bytes(), limit)
}

// BenchmarkLongestObserve reports the longest that one span holds a lock while the index grows.
func BenchmarkLongestObserve(b *testing.B) {
	var longest time.Duration
	for b.Loop() {
		x, span := New(Settings{Window: time.Minute}), newToolSpans(0)[0]
		for n := range uint64(3_000_000) {
			span.Call = genai.ID(n<<1 | 1)
			start := time.Now()
			x.Observe(0, [16]byte{}, &span, 0)
			longest = max(longest, time.Since(start))
		}
	}
	b.ReportMetric(longest.Seconds()*1000, "ms-longest")
}

func TestArrivalsCopyTheCallIDsThatAReaderReuses(t *testing.T) {
	const runs = 320
	x, reused := New(Settings{Window: time.Minute}), make([]genai.ID, 1)
	var arrivals Arrivals
	for i := range runs {
		chat := newIssuerSpans(0)[1]
		reused[0] = newCallID(i)
		chat.Issued = reused
		arrivals.Add(tracetest.Trace(1+i).ID(), &chat)
		arrivals.Add([16]byte{}, &chat)
	}
	x.ObserveAll(1, &arrivals, 0)
	for i := range runs {
		join := joinOrphan(x, 1, tracetest.Trace(1+runs+i), newCallID(i))
		require.NotNil(t, join)
		assert.Equal(t, tracetest.Trace(1+i).ID(), join.Trace)
	}
}

func TestJoinReturnsValuesAndLeavesTheGraphUnchanged(t *testing.T) {
	x := New(Settings{Window: time.Minute})
	issuing := indexTrace(x, 1, 1, newIssuerSpans(newCallID(0)))
	indexTrace(x, 1, 2, newToolSpans(newCallID(0)))
	retrySpans := newToolSpans(newCallID(0))
	retrySpans[0].Start, retrySpans[0].End = 30, 40
	retry := indexTrace(x, 1, 3, retrySpans)

	assert.Equal(t, []toolcall.Join{{Tool: retry.Tools[0], RemoteIssuer: newRemoteIssuer(1), Attempt: 2, IsRepeat: true}},
		x.Join(1, retry).Tools)
	assert.Equal(t, toolcall.Execution{Attempt: 1}, *retry.ToolCalls.Of(retry.Tools[0]))

	assert.Equal(t, callgraph.Joins{
		Issuers:           []callgraph.IssuerJoin{{Issuer: issuing.Models[0], AnswerCount: 1, OrphanWork: tree.Totals{ToolCalls: 1}}},
		DependentTraceIDs: []pcommon.TraceID{tracetest.Trace(2).ID(), tracetest.Trace(3).ID()},
	}, x.Join(1, issuing))
	assert.Equal(t, 1, issuing.ToolCalls.CountUnanswered(&issuing.ModelCalls.All[0]))
	assert.Empty(t, issuing.ExternalWork)
}

func TestTheFirstTraceToClaimACallCountsIt(t *testing.T) {
	x := New(Settings{Window: time.Minute})
	chat := genai.SpanMetadata{ID: tracetest.SpanID("chat"), Role: genai.Model, Start: 2, End: 9, Usage: genai.Usage{5, 7, 3}, Response: newCallID(0)}
	first := indexTrace(x, 1, 1, []genai.SpanMetadata{chat})
	chat.Usage[genai.CacheRead] = 0
	second := indexTrace(x, 1, 2, []genai.SpanMetadata{chat})
	first.ApplyJoins(x.Join(1, first))
	second.ApplyJoins(x.Join(1, second))

	claim := func(g *callgraph.Graph) []modelcall.Join {
		changed, _ := x.Claim(1, g, countTokens(g), 0)
		return changed
	}
	assert.Empty(t, claim(first))
	assert.Equal(t, []modelcall.Join{{
		Usage:               genai.Usage{5, 7, 3},
		HasRemoteRecord:     true,
		CrossTraceDuplicate: &modelcall.CrossTraceDuplicate{Trace: first.ID, Span: chat.ID, CacheHit: true, Counted: true, Input: 5, Output: 7},
	}}, claim(second))
	assert.False(t, second.ModelCalls.All[0].CrossTraceDuplicate.Counted, "Claim doesn't modify the graph")
}

func TestAToolIsJoinedToTheOnlyRunThatFitsInIt(t *testing.T) {
	const millisecond = int64(time.Millisecond)
	x := New(Settings{Window: time.Minute})
	newRoot := func(role genai.Role, start, end int64) []genai.SpanMetadata {
		return []genai.SpanMetadata{{ID: tracetest.SpanID("root"), Role: role, Name: "name", Start: start * millisecond, End: end * millisecond}}
	}
	g := indexTrace(x, 1, 1, newRoot(genai.Tool, 1000, 2000))
	indexTrace(x, 1, 2, newRoot(genai.Agent, 1005, 1990))
	joins := x.Join(1, g).Tools
	require.Len(t, joins, 1)
	assert.Equal(t, &toolcall.DetachedRun{Trace: tracetest.Trace(2).ID(), Span: tracetest.SpanID("root"), Lead: 5 * millisecond, Tail: 10 * millisecond},
		joins[0].DetachedRun)

	indexTrace(x, 1, 3, newRoot(genai.Agent, 1006, 1991))
	assert.Empty(t, x.Join(1, g).Tools)
}
