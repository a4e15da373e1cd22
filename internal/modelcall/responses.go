package modelcall

import (
	"cmp"
	"slices"
)

// responseMatcher merges the spans that have the same response id.
type responseMatcher struct{ byResponse []*member }

// merge treats a unique id as one call whatever the token counts. Any other id also needs equal counts.
func (r *responseMatcher) merge(models []*member) {
	r.byResponse = r.byResponse[:0]
	for _, m := range models {
		if m.Response != 0 && !m.IsWrapper {
			r.byResponse = append(r.byResponse, m)
		}
	}
	slices.SortFunc(r.byResponse, func(a, b *member) int {
		if a.Response != b.Response {
			return cmp.Compare(a.Response, b.Response)
		}
		return cmp.Or(compareCounts(a, b), compareStart(a, b))
	})
	for i := 1; i < len(r.byResponse); i++ {
		previous, m := r.byResponse[i-1], r.byResponse[i]
		if m.Response == previous.Response && (m.Response.IsUnique() || !previous.Usage.HasTokens() || m.HasEquivalentCounts(&previous.SpanMetadata)) {
			mergeGroups(previous, m)
		}
	}
}
