package action

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

const (
	tr         tracetest.Trace = 1
	allRepairs                 = record.RepairLink | record.RepairReparent | record.RepairUsage
)

func onlySpan(request ptrace.Traces) ptrace.Span {
	return request.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0)
}

func TestAnnotateAndStrip(t *testing.T) {
	rules := rule.Builtin()
	outlives := rule.Finding{Rule: rules.Lookup("tool_outlives_agent"), Level: rule.Violation, Span: tracetest.SpanID("t"), Related: [8]byte{7: 1}}
	require.True(t, outlives.SetNumber("tail_ns", 5))
	noteOnAnother := rule.Finding{Rule: rules.Lookup("usage_missing"), Level: rule.Info, Span: tracetest.SpanID("c")}
	plain := tracetest.Request(tr.Other("t", "a", 0, 9).Set("kept", true))
	request := ptrace.NewTraces()
	plain.CopyTo(request)
	span := onlySpan(request)

	Annotate(span, &record.Decision{Verdict: record.Faulty, Issuer: [8]byte{7: 2}, Findings: []rule.Finding{outlives, noteOnAnother, outlives}})
	assert.Equal(t, map[string]any{
		"kept": true, RulesKey: []any{"tool_outlives_agent"}, LevelKey: "violation", VerdictKey: "faulty", IssuerSpanKey: "0000000000000002",
	}, span.Attributes().AsRaw())
	require.Equal(t, 2, span.Events().Len())
	assert.Subset(t, span.Events().At(0).Attributes().AsRaw(), map[string]any{
		genai.KeyPrefix + "tail_ns": int64(5), genai.KeyPrefix + "run_span_id": "0000000000000001",
	})

	Strip(request)
	assert.Equal(t, onlySpan(plain).Attributes().AsRaw(), span.Attributes().AsRaw())
	assert.Zero(t, span.Events().Len())
}

func TestRepairKeepsTheFirstOriginal(t *testing.T) {
	span := tr.Tool("t", "a", 0, 9).Usage(5, 1).Span
	d := &record.Decision{Repairs: allRepairs, Issuer: tracetest.SpanID("c"), Usage: usage.Entry{Role: usage.Counted, Counted: genai.Usage{2, 1}}}
	Repair(span, d, record.RepairLink)
	assert.Equal(t, tracetest.SpanID("a"), span.ParentSpanID())
	for range 2 {
		Repair(span, d, allRepairs)
	}
	assert.Equal(t, 1, span.Links().Len())
	assert.Equal(t, d.Issuer, span.ParentSpanID())
	assert.Subset(t, span.Attributes().AsRaw(), map[string]any{
		OriginalParentKey: tracetest.SpanID("a").String(), "gen_ai.usage.input_tokens": int64(2), genai.OriginalPrefix + "gen_ai.usage.input_tokens": int64(5),
	})
}

// largestFindings has every form of every rule's finding, with the longest numbers.
func largestFindings(name string) (findings []rule.Finding) {
	for _, r := range rule.Builtin().All() {
		f := rule.Finding{
			Rule: r, Level: rule.Violation, Suspected: true, Name: name, RelatedName: name,
			Span: [8]byte{1}, Related: [8]byte{2}, RelatedTrace: [16]byte{3},
		}
		for _, key := range r.NumberKeys {
			f.SetNumber(key, math.MinInt64+1)
		}
		for ; f.IsKnown(); f.Variant++ {
			findings = append(findings, f)
		}
	}
	return findings
}

func assertBounded(t *testing.T, d *record.Decision) {
	var marshaler ptrace.ProtoMarshaler
	tool := tr.Tool("t", "", 0, 9)
	for i := range genai.MaxMovedKeys + 1 {
		tool.Set(fmt.Sprint("gen_ai.usage.detail_", i), strings.Repeat("1", 2*i))
	}
	request := tracetest.Request(tool)
	span, size := onlySpan(request), marshaler.TracesSize(request)
	Repair(span, d, allRepairs)
	keys := span.Attributes().Len()
	Annotate(span, d)
	assert.LessOrEqual(t, marshaler.TracesSize(request)-size, Measure(d, allRepairs).Bytes, "%+v", d)
	assert.Equal(t, span.Attributes().Len()-keys, Measure(d, 0).Keys, "%+v", d)
}

func TestMeasureIsABound(t *testing.T) {
	assert.Zero(t, Measure(&record.Decision{Repairs: allRepairs}, 0).Bytes)
	for _, name := range []string{"", strings.Repeat("\x01", 128)} {
		for _, f := range largestFindings(name) {
			assertBounded(t, &record.Decision{Findings: []rule.Finding{f}})
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	number := func() int64 { return -random.Int64N(2) }
	for range 500 {
		assertBounded(t, &record.Decision{
			Verdict: record.Verdict(random.IntN(4)), Release: record.ReleaseReason(random.IntN(5)), Repairs: record.Repairs(random.IntN(8)),
			Usage:  usage.Entry{Role: usage.Role(random.IntN(5)), Counted: genai.Usage{number(), number(), number(), number(), number()}, Share: number()},
			Issuer: [8]byte{1}, IssuerTrace: [16]byte{byte(number())}, Attempt: number(),
			IsRun: number() != 0, Run: tree.Totals{ModelCalls: -1, ToolCalls: -1, Input: -1, Output: -1}, EffectiveDuration: number(),
		})
	}
}
