package buffer

import (
	"time"
	"unsafe"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/collection"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/segment"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// Phase says what a buffered trace is waiting for. A trace moves through the phases
// in order, skipping those that don't apply, and a new span sends it back to the start.
type Phase uint8

// The phases.
const (
	// WaitingToPublish lasts for a part of the short wait. The index entries then go to other replicas.
	WaitingToPublish Phase = iota
	// WaitingShort lasts for decision_wait_after_root_received.
	WaitingShort
	// WaitingFull lasts for decision_wait.
	WaitingFull
	// WaitingForParents lasts for max_trace_age.
	WaitingForParents
	// QueryingShards lasts until the related traces are indexed. A new span doesn't end it.
	QueryingShards
	// QueryingReplicas lasts until the request for the trace's lease is answered. New spans wait for the release.
	QueryingReplicas
	// Ready is due at once, and queries no shard.
	Ready
)

// Trace is a trace with spans that wait for their decision.
type Trace struct {
	tracestate.State
	Held segment.Spans
	// Requests refers to the stored requests that contain the held spans.
	Requests []journal.Part
	// SavedDecisions has the decisions for replayed spans that are no longer in the log.
	SavedDecisions string
	// FirstArrival is the arrival time of the first held span, and LastArrival that of the latest span.
	FirstArrival, LastArrival time.Duration
	// PublishedCount of the held spans have had their index entries published, most recently at PublishTime.
	PublishTime    time.Duration
	PublishedCount int32
	// LoadedForChecks counts the spans loaded to check for a runaway. CheckDeadline is the time of the next check, and HasRunaway its result.
	LoadedForChecks int32
	CheckDeadline   time.Duration
	HasRunaway      bool
	Phase           Phase

	// These three belong to [compressionCandidates].
	isCold       bool
	older, newer *Trace

	queue       *Queue
	deadline    time.Duration
	queueHandle collection.Handle
	// bytes is the trace's memory, and uncompressedBytes the part that compression has not processed.
	bytes, uncompressedBytes int
}

// Overhead is the size of a [Trace] and of its entries in the buffer's map and queue.
const Overhead = int(unsafe.Sizeof(Trace{})) + 80

// Queue returns the queue of the trace's tenant, or nil once the trace is released.
func (t *Trace) Queue() *Queue { return t.queue }

// TotalSpanCount returns the number of spans, held or forwarded.
func (t *Trace) TotalSpanCount() int { return int(t.SpanCount) + t.Held.Count }

// incompressibleBytes returns the trace's memory without its list of spans.
func (t *Trace) incompressibleBytes() int {
	return Overhead + t.ContentBytes() + t.Held.ScopeBytes() + cap(t.Requests)*int(unsafe.Sizeof(journal.Part{}))
}
