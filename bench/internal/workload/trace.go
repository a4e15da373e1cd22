package workload

import (
	"encoding/binary"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// A trace is built as a program would record it, on a clock of its own.
type trace struct {
	random  *rand.Rand
	id      pcommon.TraceID
	service int
	scope   string
	now     time.Time
	// ended holds the spans in the order in which an SDK exports them.
	ended []ptrace.Span
}

func newTrace(random *rand.Rand, service int, start time.Time) *trace {
	return &trace{random: random, id: newTraceID(random), service: service, now: start}
}

func newTraceID(random *rand.Rand) (id pcommon.TraceID) {
	binary.BigEndian.PutUint64(id[:8], random.Uint64())
	binary.BigEndian.PutUint64(id[8:], random.Uint64())
	return id
}

func newSpanID(random *rand.Rand) (id pcommon.SpanID) {
	binary.BigEndian.PutUint64(id[:], random.Uint64())
	return id
}

// advanceClock advances t.now by a random duration whose mean is mean, and returns the new time.
func (t *trace) advanceClock(mean time.Duration) pcommon.Timestamp {
	t.now = t.now.Add(mean/2 + time.Duration(t.random.Int64N(int64(mean))))
	return pcommon.NewTimestampFromTime(t.now)
}

func (t *trace) startSpan(name string, kind ptrace.SpanKind, parent pcommon.SpanID) ptrace.Span {
	span := ptrace.NewSpan()
	span.SetTraceID(t.id)
	span.SetSpanID(newSpanID(t.random))
	span.SetParentSpanID(parent)
	span.SetName(name)
	span.SetKind(kind)
	span.SetStartTimestamp(t.advanceClock(time.Millisecond))
	return span
}

func (t *trace) endSpan(span ptrace.Span, after time.Duration) {
	span.SetEndTimestamp(t.advanceClock(after))
	t.ended = append(t.ended, span)
}

func pickRandom(random *rand.Rand, choices ...string) string {
	return choices[random.IntN(len(choices))]
}

// generateID returns random letters and digits after a prefix, like a provider's ids.
func generateID(random *rand.Rand, prefix string, length int) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	id := append(make([]byte, 0, len(prefix)+length), prefix...)
	for range length {
		id = append(id, alphabet[random.IntN(len(alphabet))])
	}
	return string(id)
}
