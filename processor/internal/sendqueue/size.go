package sendqueue

import "github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"

const (
	// grpcMessageBytes is the most that a gRPC server takes by default. Behind an
	// exporter's queue, a rejection would not reach the processor, which could split the batch.
	grpcMessageBytes = 4 << 20
	// maxRequestBytes leaves a margin below that.
	maxRequestBytes = 3800 << 10
	// minFreeBytes is the least space beside a large resource for which requests stay within grpcMessageBytes.
	minFreeBytes = 64 << 10
)

// requestSize is the most that some spans take in an OTLP request, with each of
// their resources and scopes once. The zero value is empty.
type requestSize struct {
	bytes   int
	first   *resourcescope.Entry
	entries map[*resourcescope.Entry]bool
}

// tryAdd adds some spans if they fit, as the first always do.
func (r *requestSize) tryAdd(scopes []resourcescope.Use, spanBytes int) bool {
	if r.entries == nil {
		r.entries = map[*resourcescope.Entry]bool{}
	}
	size := r.bytes + spanBytes
	added := make([]*resourcescope.Entry, 0, 8)
	for _, use := range scopes {
		for e := use.Scope; e != nil && !r.entries[e]; e = e.Resource {
			size += e.Record.WireSize()
			added = append(added, e)
			r.entries[e] = true
		}
	}
	if r.first == nil {
		r.first = scopes[0].Scope
	} else if size > maxRequestBytes && size > r.limitWithSharedEntries(scopes[0].Scope) {
		for _, e := range added {
			delete(r.entries, e)
		}
		return false
	}
	r.bytes = size
	return true
}

// limitWithSharedEntries lets spans share a resource or scope that nearly fills a request by
// itself, which would otherwise be sent again with each of them.
func (r *requestSize) limitWithSharedEntries(scope *resourcescope.Entry) int {
	shared := 0
	for _, e := range [...]*resourcescope.Entry{scope, scope.Resource} {
		if e == r.first || e == r.first.Resource {
			shared += e.Record.WireSize()
		}
	}
	if free := grpcMessageBytes - shared; free >= minFreeBytes {
		return shared + free/2
	}
	return shared + shared/4
}

func (r *requestSize) reset() {
	clear(r.entries)
	r.bytes = 0
	r.first = nil
}
