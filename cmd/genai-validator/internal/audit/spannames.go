package audit

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

// spanNames stores the identifiers in the span names of unnamed agents and steps, such as a graph and its nodes.
// Span metadata omits them, because the processor would pay for them on every span. An entry takes 16 bytes.
type spanNames struct {
	seed        maphash.Seed
	entries     []spanNameEntry
	identifiers []string
	indexes     map[string]int
}

type spanNameEntry struct {
	// spanHash is the hash of the trace id and the span id.
	spanHash        uint64
	identifierIndex int
}

func newSpanNames() *spanNames {
	return &spanNames{seed: maphash.MakeSeed(), indexes: map[string]int{}}
}

func (s *spanNames) hashSpan(trace pcommon.TraceID, span pcommon.SpanID) uint64 {
	return maphash.Comparable(s.seed, evaluate.SpanRef{Trace: trace, Span: span})
}

// findSpanIdentifier returns the identifier in spanName if span is an unnamed agent or step, and otherwise "".
func findSpanIdentifier(span *genai.SpanMetadata, spanName string) string {
	if span.Name != "" || span.ID.IsEmpty() || (span.Role != genai.Agent && span.Role != genai.Step) {
		return ""
	}
	return extractIdentifier(spanName)
}

func (s *spanNames) add(trace pcommon.TraceID, span pcommon.SpanID, identifier string) {
	index, found := s.indexes[identifier]
	if !found {
		index = len(s.identifiers)
		s.identifiers = append(s.identifiers, strings.Clone(identifier))
		s.indexes[s.identifiers[index]] = index
	}
	s.entries = append(s.entries, spanNameEntry{s.hashSpan(trace, span), index})
}

// sortEntries must be called between the last add and the first find.
func (s *spanNames) sortEntries() {
	slices.SortFunc(s.entries, func(a, b spanNameEntry) int {
		return cmp.Or(cmp.Compare(a.spanHash, b.spanHash), a.identifierIndex-b.identifierIndex)
	})
}

// find returns the identifier in a span's name, or "".
func (s *spanNames) find(trace pcommon.TraceID, span pcommon.SpanID) string {
	i, found := slices.BinarySearchFunc(s.entries, s.hashSpan(trace, span), func(e spanNameEntry, hash uint64) int { return cmp.Compare(e.spanHash, hash) })
	if !found {
		return ""
	}
	return s.identifiers[s.entries[i].identifierIndex]
}
