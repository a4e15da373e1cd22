package record

import (
	"testing"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// BenchmarkDecision packs and unpacks those of a plain span, a model call and a tool.
func BenchmarkDecision(b *testing.B) {
	builtin := rule.Builtin()
	info := rule.Finding{Rule: builtin.Lookup("tool_not_under_model"), Level: rule.Info, Scope: rule.SubtreeScope, Span: [8]byte{1}}
	decisions := []Decision{
		{},
		{Usage: usage.Entry{Role: usage.Counted, Counted: genai.Usage{1200, 80}}},
		{Usage: usage.Entry{Share: 80}, Issuer: [8]byte{2}, Repairs: RepairLink | RepairReparent, Findings: []rule.Finding{info}},
	}
	var packed []byte
	for i := range decisions {
		packed = decisions[i].Pack(packed)
	}
	data, d := string(packed), new(Decision)
	for b.Loop() {
		packed = packed[:0]
		for r := pack.Read(data); r.More(); {
			d.Unpack(&r, builtin)
			packed = d.Pack(packed)
		}
	}
	b.ReportMetric(float64(len(packed)), "bytes/op")
}
