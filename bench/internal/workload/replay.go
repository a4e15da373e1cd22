package workload

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// textID finds the ids of calls, responses and conversations, wherever they are
// quoted. Its group is the part to replace.
var textID = regexp.MustCompile(`(?:call|toolu|chatcmpl|resp|msg)[-_]([0-9A-Za-z]{12})|[-_]([0-9a-f]{12})|\b([0-9a-f]{12})[0-9a-f]{12}`)

const textIDBytes = 12

// A capture is a request of the corpus, with the offsets of the text ids in its encoding.
type capture struct {
	request ptrace.Traces
	encoded []byte
	textIDs []int
}

func newCapture(request ptrace.Traces) (capture, error) {
	encoded, err := new(ptrace.ProtoMarshaler).MarshalTraces(request)
	c := capture{request: request, encoded: encoded}
	for _, match := range textID.FindAllSubmatchIndex(encoded, -1) {
		c.textIDs = append(c.textIDs, max(match[2], match[4], match[6]))
	}
	return c, err
}

// A replay sends one case again, with a new id for each original one.
type replay struct {
	remaining []capture
	shift     pcommon.Timestamp
	traces    idMapping[pcommon.TraceID]
	spans     idMapping[pcommon.SpanID]
	texts     idMapping[string]
}

func newReplay(captures []capture, random *rand.Rand, shift time.Duration) *replay {
	return &replay{
		remaining: captures,
		shift:     pcommon.Timestamp(shift),
		traces:    newIDMapping(func() pcommon.TraceID { return newTraceID(random) }),
		spans:     newIDMapping(func() pcommon.SpanID { return newSpanID(random) }),
		texts:     newIDMapping(func() string { return fmt.Sprintf("%016x", random.Uint64())[:textIDBytes] }),
	}
}

func (r *replay) isDone() bool { return len(r.remaining) == 0 }

func (r *replay) next() (ptrace.Traces, error) {
	c := r.remaining[0]
	r.remaining = r.remaining[1:]
	encoded := slices.Clone(c.encoded)
	for _, at := range c.textIDs {
		id := encoded[at : at+textIDBytes]
		copy(id, r.texts.translate(string(id)))
	}
	request, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(encoded)
	if err != nil {
		return request, err
	}
	// Restore the resources, whose instance ids also match textID.
	for i, resource := range c.request.ResourceSpans().All() {
		resource.Resource().CopyTo(request.ResourceSpans().At(i).Resource())
	}
	for span := range corpus.Spans(request) {
		r.rewriteSpan(span)
	}
	return request, nil
}

func (r *replay) rewriteSpan(span ptrace.Span) {
	span.SetTraceID(r.traces.translate(span.TraceID()))
	span.SetSpanID(r.spans.translate(span.SpanID()))
	span.SetParentSpanID(r.spans.translate(span.ParentSpanID()))
	span.SetStartTimestamp(span.StartTimestamp() + r.shift)
	span.SetEndTimestamp(span.EndTimestamp() + r.shift)
	for _, event := range span.Events().All() {
		event.SetTimestamp(event.Timestamp() + r.shift)
	}
	for _, link := range span.Links().All() {
		link.SetTraceID(r.traces.translate(link.TraceID()))
		link.SetSpanID(r.spans.translate(link.SpanID()))
	}
}

// An idMapping maps each id to a generated one. The empty id maps to itself.
type idMapping[ID comparable] struct {
	known    map[ID]ID
	generate func() ID
}

func newIDMapping[ID comparable](generate func() ID) idMapping[ID] {
	var empty ID
	return idMapping[ID]{known: map[ID]ID{empty: empty}, generate: generate}
}

func (r idMapping[ID]) translate(old ID) ID {
	if _, ok := r.known[old]; !ok {
		r.known[old] = r.generate()
	}
	return r.known[old]
}
