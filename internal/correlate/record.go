package correlate

import (
	"cmp"
	"math"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// record is a model span with usage. All spans with one unique response id share a
// record, which describes the span that was counted, or until then the one with the most tokens.
type record struct {
	spanRef
	response      genai.ID
	input, output int64
	// details has the cache and reasoning tokens that any span with those counts has reported.
	details           tokenDetails
	library, resource uint32
	model             genai.ModelName
	// next is the offset to the sequence number of the next record in the duplicate group, a circular list.
	next  int32
	state recordState
	inRun bool
	// inSeveralTraces is set once a second trace has had the response id.
	inSeveralTraces bool
	// isStandalone is set, only with [Settings.Share], for a span outside every run. isImported is set if that span is on another replica.
	isStandalone, isImported bool
	// isKnownDuplicate is set if the span was released as a duplicate, even before a restart. The state
	// is then unpublished, because the record that was to count instead may not have been released.
	isKnownDuplicate bool
	// isGroupClosed is set once a record of another call has been removed from the group, which it would otherwise join again.
	isGroupClosed bool
}

// tokenDetails has a call's counts from [genai.CacheRead] on. They have prices of
// their own, and often only one of the libraries that record a call reports them.
type tokenDetails [len(genai.Usage{}) - int(genai.CacheRead)]int32

type recordState uint8

// The states. Their numbers are shared with other replicas.
const (
	unpublished recordState = iota
	buffered
	releasedCounted
	releasedDuplicate
)

func hasRecord(s *genai.SpanMetadata) bool {
	return s.Role == genai.Model && s.Usage.HasTokens() && !s.HasAny(genai.CachedResponse)
}

func libraryOf(s *genai.SpanMetadata) uint32 { return s.Scope + uint32(s.Dialect) }

func (r *record) isReleased() bool { return r.state >= releasedCounted }

func (r *record) hasCounts(u *genai.Usage) bool {
	return r.input == u[genai.Input] && r.output == u[genai.Output]
}

// setSpan makes r describe s.
func (r *record) setSpan(trace pcommon.TraceID, s *genai.SpanMetadata) {
	r.spanRef = refOf(trace, s)
	r.library = libraryOf(s)
	r.resource = s.Resource
	r.isImported = false
	r.isKnownDuplicate = false
	if !r.hasCounts(&s.Usage) {
		r.input, r.output = s.Usage[genai.Input], s.Usage[genai.Output]
		r.details = tokenDetails{}
	}
	r.storeTokenDetails(&s.Usage)
}

// storeTokenDetails copies the details that r lacks from u, if their input and output are equal.
func (r *record) storeTokenDetails(u *genai.Usage) {
	if r.hasCounts(u) {
		for i, count := range u[genai.CacheRead:] {
			r.details[i] = cmp.Or(r.details[i], int32(min(count, math.MaxInt32)))
		}
	}
}

// copyTokenDetails copies the details that u lacks from r, if their input and output are equal.
func (r *record) copyTokenDetails(u *genai.Usage) {
	if r.hasCounts(u) {
		details := u[genai.CacheRead:]
		for i, count := range r.details {
			details[i] = cmp.Or(details[i], int64(count))
		}
	}
}

// mergeTokenDetails copies the details that r lacks from o, if their input and output are equal.
func (r *record) mergeTokenDetails(o *record) {
	r.storeTokenDetails(new(o.getUsage()))
}

func (r *record) getUsage() genai.Usage {
	usage := genai.Usage{genai.Input: r.input, genai.Output: r.output}
	r.copyTokenDetails(&usage)
	return usage
}

// takesPrecedence prefers the record with more tokens, then the first to end: an
// inner span ends before an outer one, and a call before its cache hits.
func (r *record) takesPrecedence(o *record) bool {
	return cmp.Or(cmp.Compare(o.input+o.output, r.input+r.output), cmp.Compare(r.end, o.end), compareRefs(o.spanRef, r.spanRef)) < 0
}

// isCallOfOtherRun reports whether r, which is in the group of own, the record of model,
// is of another call nonetheless: both are in a run, and no response id relates them.
func (r *record) isCallOfOtherRun(own *record, model *tree.Node) bool {
	return (r.response == 0 || r.response != own.response) && r.inRun && model.Run() != nil
}

// distanceTo sums the differences of the start and end times. Records of one trace are closer than any others.
func (r *record) distanceTo(o *record) int64 {
	distance := max(r.start-o.start, o.start-r.start) + max(r.end-o.end, o.end-r.end)
	if r.trace == o.trace {
		return distance - 1<<62
	}
	return distance
}

// toDuplicateOf describes r as the counted record of the call of model. sameResponse is set if model shares r.
func (r *record) toDuplicateOf(model *tree.Node, sameResponse bool) *modelcall.CrossTraceDuplicate {
	duplicate := &modelcall.CrossTraceDuplicate{
		Trace: r.trace, Span: r.span, InRun: r.inRun, OtherResource: r.resource != model.Resource, Counted: r.state == releasedCounted,
		CacheHit: sameResponse && (r.library == libraryOf(&model.SpanMetadata) || !r.overlaps(model.Start, model.End)),
	}
	if duplicate.Counted {
		duplicate.Input, duplicate.Output = r.input, r.output
	}
	return duplicate
}
