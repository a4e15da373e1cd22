package action

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// Annotate writes a decision on its span. It only adds.
func Annotate(span ptrace.Span, d *record.Decision) {
	annotateFindings(span, d.Findings)
	annotate(&attributeWriter{target: span.Attributes()}, d)
}

// annotate lists the attributes that a decision gives, except those of its findings.
func annotate(w *attributeWriter, d *record.Decision) {
	if d.Verdict != record.NoVerdict {
		w.putString(VerdictKey, d.Verdict.String())
	}
	if d.Release.IsEarly() {
		w.putString(ReleaseKey, d.Release.String())
	}
	billed := d.GetBilledUsage()
	if billed.Role == usage.Counted {
		annotateCounted(w, d, billed)
	} else if d.Usage.Role != usage.None {
		w.putString(UsageRoleKey, d.Usage.Role.String())
	}
	// If nothing was priced, a cost of zero would say that the call was free.
	if !billed.Cost.IsZero() {
		annotateCost(w, billed)
	}
	if d.Usage.Deferred.HasTokens() {
		w.putInt(DeferredInputKey, d.Usage.Deferred[genai.Input])
		w.putInt(DeferredOutputKey, d.Usage.Deferred[genai.Output])
	}
	if !d.Issuer.IsEmpty() {
		w.putID(IssuerSpanKey, d.Issuer[:])
	}
	if !d.IssuerTrace.IsEmpty() {
		w.putID(IssuerTraceKey, d.IssuerTrace[:])
	}
	w.putNonZeroInt(IssuerTokensKey, d.Usage.Share)
	w.putNonZeroInt(AttemptKey, d.Attempt)
	if d.IsRun {
		annotateRun(w, d)
	}
}

func annotateCounted(w *attributeWriter, d *record.Decision, u *usage.Entry) {
	w.putCounts(&countedKeys, &u.Counted)
	if len(d.Carried) > 0 {
		w.putID(CountedForKey, d.Carried[0].Span[:])
	}
	if u.Model != "" {
		w.putString(UsageModelKey, u.Model)
	}
	if d.Priced {
		w.putNonZeroInt(UsageUnpricedKey, u.Counted[genai.Input]+u.Counted[genai.Output]-u.Cost.PricedTokens)
	}
}

func annotateCost(w *attributeWriter, u *usage.Entry) {
	w.putAmount(UsageCostKey, u.Cost.Amount)
	// A decision that an earlier release stored has no source.
	if u.PriceSource != "" {
		w.putString(UsagePriceSourceKey, u.PriceSource)
	}
	if u.CacheSavings != (price.Amount{}) {
		w.putAmount(UsageCacheSavingsKey, u.CacheSavings)
	}
}

func annotateRun(w *attributeWriter, d *record.Decision) {
	w.putInt(RunModelCallsKey, d.Run.ModelCalls)
	w.putInt(RunToolCallsKey, d.Run.ToolCalls)
	w.putInt(RunInputKey, d.Run.Input)
	w.putInt(RunOutputKey, d.Run.Output)
	if d.HasOwn {
		w.putInt(RunOwnInputKey, d.Own.Input)
		w.putInt(RunOwnOutputKey, d.Own.Output)
	}
	if d.Priced {
		w.putAmount(RunCostKey, d.Run.Cost.Amount)
		w.putAmount(RunOwnCostKey, d.Own.Cost.Amount)
		w.putInt(RunUnpricedKey, record.SpendOf(d.Run).Unpriced())
	}
	w.putNonZeroInt(EffectiveDurationKey, d.EffectiveDuration)
}

func annotateFindings(span ptrace.Span, findings []rule.Finding) {
	var rules pcommon.Slice
	var highest rule.Level
	listed := make([]*rule.Rule, 0, 8)
	for i := range findings {
		f := &findings[i]
		if f.Level >= rule.Warning {
			addEvent(span, f)
		} else if f.Span != span.SpanID() {
			// With no event to name its subject span, an info finding would appear to be about this span.
			continue
		}
		if len(listed) == 0 {
			rules = span.Attributes().PutEmptySlice(RulesKey)
		}
		highest = max(highest, f.Level)
		if !slices.Contains(listed, f.Rule) {
			listed = append(listed, f.Rule)
			rules.AppendEmpty().SetStr(f.Rule.ID)
		}
	}
	if len(listed) > 0 {
		span.Attributes().PutStr(LevelKey, highest.String())
	}
}

func addEvent(span ptrace.Span, f *rule.Finding) {
	event := span.Events().AppendEmpty()
	event.SetName(FindingEvent)
	event.SetTimestamp(span.EndTimestamp())
	PutFinding(event.Attributes(), f, span.SpanID())
}

// PutFinding writes the keys of f for an event of the span with the id target, and returns its message.
func PutFinding(attributes pcommon.Map, f *rule.Finding, target pcommon.SpanID) (message string) {
	r := f.Rule
	attributes.EnsureCapacity(7 + len(r.NumberKeys))
	message, fix := f.Explain()
	attributes.PutStr(RuleKey, r.ID)
	attributes.PutStr(LevelKey, f.Level.String())
	attributes.PutStr(MessageKey, message)
	attributes.PutStr(FixKey, fix)
	attributes.PutBool(SuspectedKey, f.Suspected)
	if f.Span != target {
		attributes.PutStr(OffenderKey, f.Span.String())
	}
	if r.RelatedKey != "" && !f.Related.IsEmpty() {
		attributes.PutStr(genai.KeyPrefix+r.RelatedKey, f.Related.String())
	}
	if !f.RelatedTrace.IsEmpty() {
		attributes.PutStr(relatedTraceKey(r), f.RelatedTrace.String())
	}
	for _, key := range r.NumberKeys {
		attributes.PutInt(genai.KeyPrefix+key, f.Number(key))
	}
	return message
}

// PutUsage writes counted tokens and their cost under the keys that a span has them.
func PutUsage(attributes pcommon.Map, counted *genai.Usage, cost price.Cost, isPriced bool) {
	w := attributeWriter{target: attributes}
	w.putCounts(&countedKeys, counted)
	// If nothing was priced, a cost of zero would say that the calls were free.
	if !cost.IsZero() {
		w.putAmount(UsageCostKey, cost.Amount)
	}
	if isPriced {
		w.putNonZeroInt(UsageUnpricedKey, counted[genai.Input]+counted[genai.Output]-cost.PricedTokens)
	}
}

// Quarantine marks a resource for the routing connector.
func Quarantine(resource pcommon.Resource) { resource.Attributes().PutBool(QuarantinedKey, true) }
