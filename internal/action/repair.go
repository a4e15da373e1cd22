package action

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// Repair makes those of the enabled repairs that the decision allows. What it
// replaces is kept under the original prefix, where an older value wins.
func Repair(span ptrace.Span, d *record.Decision, enabled record.Repairs) {
	repairs := d.Repairs.Select(enabled)
	if repairs&record.RepairLink != 0 {
		addIssuerLink(span, d)
	}
	if repairs&record.RepairReparent != 0 {
		if _, kept := span.Attributes().Get(OriginalParentKey); !kept {
			span.Attributes().PutStr(OriginalParentKey, span.ParentSpanID().String())
		}
		span.SetParentSpanID(d.Issuer)
	}
	if repairs&record.RepairUsage != 0 {
		repairUsage(span.Attributes(), d.GetBilledUsage(), repairs&record.KeepUsageKeys != 0)
	}
}

// repairUsage leaves the counts of billed in the conventions' keys. With keepsKeys
// it only adds those, so that a backend that reads the span's own dialect still can.
func repairUsage(attributes pcommon.Map, billed *usage.Entry, keepsKeys bool) {
	isCounted := billed.Role == usage.Counted
	if keepsKeys {
		if hasCount(attributes, &billed.Counted, genai.Input) && hasCount(attributes, &billed.Counted, genai.Output) {
			return
		}
	} else if hasOriginal := moveUsage(attributes); isCounted && !hasOriginal {
		// A later validator must not take the counts for the span's own.
		attributes.PutInt(originalInputKey, 0)
	}
	if isCounted {
		(&attributeWriter{target: attributes}).putCounts(&genai.RepairedKeys, &billed.Counted)
	}
}

// hasCount reports whether the conventions' key for which adds counts[which] to a sum over spans.
func hasCount(attributes pcommon.Map, counts *genai.Usage, which genai.Count) bool {
	value, found := attributes.Get(genai.RepairedKeys[which])
	if !found {
		return counts[which] == 0
	}
	return value.Int() == counts[which]
}

func addIssuerLink(span ptrace.Span, d *record.Decision) {
	trace := d.IssuerTrace
	if trace.IsEmpty() {
		trace = span.TraceID()
	}
	for _, existing := range span.Links().All() {
		if existing.SpanID() == d.Issuer && existing.TraceID() == trace {
			return
		}
	}
	added := span.Links().AppendEmpty()
	added.SetTraceID(trace)
	added.SetSpanID(d.Issuer)
	added.Attributes().PutStr(genai.RepairKey, "link")
}

// moveUsage moves the usage attributes under the original prefix, and reports whether the span then has any
// there. Counts that an earlier repair has written are not originals, so it removes them.
func moveUsage(attributes pcommon.Map) (hasOriginal bool) {
	isRepaired := hasOriginalUsage(attributes)
	if isRepaired {
		genai.RemoveRepairedCounts(attributes)
	}
	var keys []string
	for key := range attributes.All() {
		if genai.IsUsageKey(key) && len(keys) < genai.MaxMovedKeys {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		if original, kept := attributes.GetOrPutEmpty(genai.OriginalPrefix + key); !kept {
			value, _ := attributes.Get(key)
			value.CopyTo(original)
		}
	}
	attributes.RemoveIf(func(key string, _ pcommon.Value) bool { return slices.Contains(keys, key) })
	return isRepaired || len(keys) > 0
}

func hasOriginalUsage(attributes pcommon.Map) bool {
	for key := range attributes.All() {
		if _, isOriginal := genai.CutOriginalUsageKey(key); isOriginal {
			return true
		}
	}
	return false
}
