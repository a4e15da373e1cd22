package rule

import "github.com/genaivalidator/genaivalidatorprocessor/internal/tree"

// Needs declares which spans a rule's check reads. The zero value is the whole trace,
// which is always correct, but makes each release of a long run load all of its spans.
type Needs struct {
	// Local is set if a finding depends only on its subject span, on AnyOf, and on the spans that
	// are related to the subject: by ancestry, a link, a call id, a response id or overlapping times.
	// A check that runs only if [Pass.Final] is set gets the whole trace regardless.
	Local bool
	// AnyOf has the classes for which the check asks whether the trace has any such span.
	AnyOf []SpanClass
}

// SpanClass reports whether a span belongs to a class. It may read only the span and its ancestors.
type SpanClass func(*tree.Node) bool
