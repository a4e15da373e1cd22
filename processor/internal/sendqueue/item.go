package sendqueue

import (
	"unsafe"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/segment"
)

// Item is the spans that one release of a trace sends to one queue, or as many of
// them as fit in a request. They stay encoded, and compressed if they were, so each
// send decodes a copy that the next consumer may mutate.
type Item struct {
	trace pcommon.TraceID
	spans segment.Spans
	// decisions has an [encodedDecision] for each span. They add at most annotationBytes to a request.
	decisions       string
	annotationBytes int
	// bytes is the item's memory.
	bytes int
	// checkpoint is nil without storage.
	checkpoint *journal.Checkpoint
	// retry is nil until the item has failed.
	retry *retryRecord
}

// setDecisions completes an item.
func (i *Item) setDecisions(decisions []byte) {
	i.decisions = string(decisions)
	i.bytes = int(unsafe.Sizeof(*i)) + i.spans.Bytes() + len(i.decisions) + i.checkpoint.Bytes()
}

// allSpans yields the item's spans. Until it is sent, each has the result retryable.
func (i *Item) allSpans(yield func(span) bool) {
	decisions := pack.Read(i.decisions)
	var index int32
	for scope, record := range i.spans.All() {
		if !yield(span{item: i, scope: scope, record: record, decision: readDecision(&decisions), index: index, result: retryable}) {
			return
		}
		index++
	}
}

// decodedSpanOverhead is about what pdata takes for a span beyond its encoded size.
const decodedSpanOverhead = 1000

// decodedBytes returns the memory that sending i takes besides its own: the exporter's encoding,
// the strings that have to be decompressed or joined with their shared prefixes, and the rest of the pdata.
func (i *Item) decodedBytes() int {
	return i.spans.WireSize + max(i.spans.WireSize-i.bytes, 0) + i.spans.Count*decodedSpanOverhead
}

func sumBytes(items []*Item) (bytes int) {
	for _, item := range items {
		bytes += item.bytes
	}
	return bytes
}

// An encodedDecision is a span's decision as an item stores it.
type encodedDecision struct {
	packed, model string
	// size is the most that the decision adds to its span.
	size action.Size
}

func appendDecision[T string | []byte](b []byte, packed T, model string, size action.Size) []byte {
	b = pack.Text(b, packed)
	b = pack.Text(b, model)
	b = pack.Int(b, int64(size.Keys))
	return pack.Int(b, int64(size.Bytes))
}

func readDecision(r *pack.Reader) encodedDecision {
	return encodedDecision{packed: r.Text(), model: r.Text(), size: action.Size{Keys: int(r.Int()), Bytes: int(r.Int())}}
}

// fifo is a list of items, oldest first.
type fifo struct {
	items []*Item
	// bytes is the items' memory, and wireSize the size of their spans in a request.
	bytes, wireSize int
}

func (f *fifo) push(item *Item) {
	f.items = append(f.items, item)
	f.bytes += item.bytes
	f.wireSize += item.spans.WireSize
}

// front returns the oldest item, or nil.
func (f *fifo) front() *Item {
	if len(f.items) == 0 {
		return nil
	}
	return f.items[0]
}

// popWhile removes and returns the oldest items, up to the first that accept returns false for.
func (f *fifo) popWhile(accept func(*Item) bool) (items []*Item) {
	for len(f.items) > 0 && accept(f.items[0]) {
		item := f.items[0]
		f.items[0] = nil
		f.items = f.items[1:]
		f.bytes -= item.bytes
		f.wireSize -= item.spans.WireSize
		items = append(items, item)
	}
	if len(f.items) == 0 {
		*f = fifo{}
	}
	return items
}
