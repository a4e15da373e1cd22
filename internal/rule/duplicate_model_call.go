package rule

import (
	"fmt"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// The variants of duplicate_model_call.
const (
	twoInstrumentations = iota
	cacheHit
	partOfResponse
	twoProcesses
)

var duplicateModelCall = &Rule{
	ID: "duplicate_model_call", Default: Warning, Strict: Warning,
	Summary: "Two spans record one model call.",
	Harm:    "A backend that sums every span shows twice the bill. The counted tokens include the call once.",
	Fix: "Turn off one of the two instrumentations, the framework's or the model client's, " +
		"and register callbacks only once.",
	Healthy: "One library that nests its own two spans, an inference server's span, a span that sums up a loop or a hosted agent, and " +
		"parallel calls with different response ids or models. A cache hit, which repeats a response id after its " +
		"call has ended, is only noted at info, and so are nested spans without usage.",
	RelatedKey: "counted_span_id", NumberKeys: []string{inputTokens, outputTokens},
	lastVariant: twoProcesses,

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, model := range p.Models {
			var r *Report
			call := p.ModelCalls.Of(model)
			switch original := p.findOriginal(call); {
			case model.IsServerRecord || p.ModelCalls.RecordOf(model).IsWrapper:
				continue
			case model != original && p.ModelCalls.IsNestedBySameLibrary(model):
				continue
			case model != original && (model.Usage.HasTokens() || p.ModelCalls.RecordOf(model).MatchedByTime):
				r = p.report(model, original)
				r.Variant = p.classifyDuplicate(model, original)
			case model != original && !call.Usage.HasTokens() && model.Coincides(original.Start, original.End):
				// The outer span may be the application's own, and no token is counted twice.
				r = p.report(model, original)
				r.premature = true
			case model == call.Primary && call.CrossTraceDuplicate != nil:
				r = p.report(model, nil)
				r.Related, r.RelatedTrace = call.CrossTraceDuplicate.Span, call.CrossTraceDuplicate.Trace
				if call.CrossTraceDuplicate.CacheHit {
					r.Variant = cacheHit
				} else if call.CrossTraceDuplicate.OtherResource {
					r.Variant = twoProcesses
				}
			default:
				continue
			}
			r.premature = r.premature || r.Variant == cacheHit
			r.provisional = r.RelatedSpan != nil && (p.mayBeInside(model, r.RelatedSpan) || p.mayBeInside(r.RelatedSpan, model))
			r.setTokens(&model.Usage)
		}
	},

	explain: func(f *Finding) (message, fix string) {
		format := "%s (%d input and %d output tokens) is also recorded by %s, which is the one counted."
		switch f.Variant {
		case cacheHit:
			format = "%s (%d input and %d output tokens) repeats the response of %s, as a cache does. It was billed once."
			fix = "Nothing is wrong with the run. To keep a backend's sum correct, record no usage for a cache hit, or use the usage repair."
		case partOfResponse:
			fix = "Record one span for each response, and end it after the last chunk."
		case twoProcesses:
			fix = "A client and its gateway both record the call. Sum the counted tokens, or use the usage repair, " +
				"or have only one of the two record usage."
		}
		return fmt.Sprintf(format, f.formatSubject("This call to model"), f.Number(inputTokens), f.Number(outputTokens), f.formatRelated("a second span")), fix
	},

	draw: func(*Finding, *genai.SpanMetadata, *genai.SpanMetadata) Drawing {
		return Drawing{Related: Mark{Note: "the same call", Tone: Neutral}}
	},
}

// mayBeInside reports whether a late span could show that outer is a library's own
// second span around inner, or a wrapper of inner and other calls or of its run. Neither is a fault.
func (p *Pass) mayBeInside(inner, outer *tree.Node) bool {
	switch {
	case inner.IsOutside(outer) || outer.IsDescendantOf(inner) || !p.ContainsInterval(outer, inner.Start, inner.End):
		return false
	case inner.IsDescendantOf(outer):
		return outer.Usage[genai.Input] > inner.Usage[genai.Input] &&
			outer.Usage[genai.Output] > inner.Usage[genai.Output] && inner.Usage.HasTokens() && !outer.HasEquivalentCounts(&inner.SpanMetadata)
	}
	return inner.HasSameLibrary(&outer.SpanMetadata) || p.Usage.Of(outer).MayBeWrapper || (inner.Agent != nil && inner.Resource != outer.Resource)
}

// findOriginal returns the record of call that the others repeat. That is the primary span, unless
// it is a cache hit, which counts if it was released before the billed call or has more tokens.
func (p *Pass) findOriginal(call *modelcall.Call) *tree.Node {
	isBilled := func(record *tree.Node) bool {
		return record.Usage.HasTokens() && !p.ModelCalls.RecordOf(record).IsCacheHit
	}
	switch {
	case !p.ModelCalls.RecordOf(call.Primary).IsCacheHit || call.CrossTraceDuplicate != nil:
		return call.Primary
	case isBilled(call.BilledSpan):
		return call.BilledSpan
	}
	// The primary span is the first record.
	return call.Spans[max(slices.IndexFunc(call.Records(), isBilled), 0)]
}

func (p *Pass) classifyDuplicate(record, original *tree.Node) uint8 {
	switch {
	case p.ModelCalls.RecordOf(record).IsCacheHit || p.ModelCalls.RecordOf(original).IsCacheHit:
		return cacheHit
	case record.Resource != original.Resource:
		return twoProcesses
	case record.HasSameLibrary(&original.SpanMetadata) && !record.Coincides(original.Start, original.End):
		return partOfResponse
	}
	return twoInstrumentations
}
