package journal

import (
	"context"
	"sync/atomic"
	"unsafe"

	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/pcommon"
)

// StateLog refers to the records that have one trace's state log. They are kept until the
// log expires and none of its spans may have to be sent again. Methods on nil do nothing.
type StateLog struct {
	// StoredBytes is for the caller: the number of bytes of the in-memory log that are in the records.
	StoredBytes int

	writer *writer
	refs   atomic.Int32
	// parts is appended to only before the log expires, and read only after that.
	parts []Part
	// next is the number of the next part.
	next uint64
	// written is closed once the newest part is stored. It is nil if that was before the start.
	written <-chan struct{}
}

// NewStateLog returns a reference-counted log without parts, with one reference.
func (j *Journal) NewStateLog() *StateLog {
	o := &StateLog{writer: j.writer}
	o.refs.Store(1)
	return o
}

// Restore adds a part that was found at startup, and reports whether an earlier part is missing.
func (o *StateLog) Restore(part *StateLogPart, record *Record) (gap bool) {
	gap = part.number > o.next
	o.next = max(part.number, o.next)
	o.add(record, part.Key.Trace)
	return gap
}

func (o *StateLog) add(record *Record, trace pcommon.TraceID) {
	o.parts = append(o.parts, record.Part(trace))
	o.next++
}

// Bytes returns the memory of o.
func (o *StateLog) Bytes() int {
	if o == nil {
		return 0
	}
	return int(unsafe.Sizeof(*o)) + cap(o.parts)*int(unsafe.Sizeof(Part{}))
}

// IsShared reports whether undelivered spans would keep the log stored after it expires.
func (o *StateLog) IsShared() bool { return o != nil && o.refs.Load() > 1 }

// Unref releases a reference.
func (o *StateLog) Unref() {
	if o != nil && o.refs.Add(-1) == 0 {
		o.writer.finish(o.parts)
	}
}

// Flush collects the new log parts of the traces that one tenant releases together
// into one record, and writes it in one transaction with their outbox records. It is not safe for concurrent use.
type Flush struct {
	writer *writer
	// record is nil while no part has been added.
	record      *Record
	value, part []byte
	ops         []*storage.Operation
	// hasResource has the ids of the resources in value.
	hasResource map[uint32]bool
	// written is nil while the flush is empty.
	written chan struct{}
}

// NewFlush returns an empty flush.
func (j *Journal) NewFlush() *Flush { return &Flush{writer: j.writer} }

// Add stores the next part of a state log.
func (f *Flush) Add(o *StateLog, part *StateLogPart) {
	if f.record == nil {
		f.record = f.writer.newRecord(stateLogsKind)
		f.value = newValue(stateLogsVersion, 0)
	}
	part.number = o.next
	f.part = appendLogPart(f.part[:0], part)
	f.value = appendBytes(f.value, logPartField, f.part)
	o.add(f.record, part.Key.Trace)
	o.written = f.Written()
}

// AddResource stores the resource with id once in the record of the parts added so far, of which there must be one.
// encode is called only if the record lacks it.
func (f *Flush) AddResource(id uint32, encode func() string) {
	if f.hasResource[id] {
		return
	}
	if f.hasResource == nil {
		f.hasResource = map[uint32]bool{}
	}
	f.hasResource[id] = true
	f.part = appendBytes(appendNumber(f.part[:0], resourceIDField, uint64(id)), resourceEncodedField, encode())
	f.value = appendBytes(f.value, logResourceField, f.part)
}

// Written returns a channel that is closed once the next [Flush.Write] has succeeded or is abandoned.
func (f *Flush) Written() <-chan struct{} {
	if f.written == nil {
		f.written = make(chan struct{})
	}
	return f.written
}

func (f *Flush) set(record *Record, value []byte) {
	f.ops = append(f.ops, storage.SetOperation(record.Key(), finishValue(value)))
}

// Write stores what has been added in the background, and empties the flush.
// It must be called before any of its spans is marked as delivered.
func (f *Flush) Write() {
	if f.written == nil {
		return
	}
	if f.record != nil {
		f.set(f.record, f.value)
		defer f.writer.Unref(f.record)
	}
	f.writer.write(f.ops, f.written)
	*f = Flush{writer: f.writer}
}

// Checkpoint counts the spans of one release of a trace, and records in storage
// when all are delivered. It is safe for concurrent use. The methods of a nil
// checkpoint do nothing.
type Checkpoint struct {
	writer   *writer
	requests []Part
	stateLog *StateLog
	written  <-chan struct{}
	spans    atomic.Int64
}

// NewCheckpoint takes over the references to the spans' requests. stateLog may be nil.
func (f *Flush) NewCheckpoint(requests []Part, stateLog *StateLog, spans int) *Checkpoint {
	c := &Checkpoint{writer: f.writer, requests: requests, stateLog: stateLog}
	c.spans.Store(int64(spans))
	if stateLog != nil {
		stateLog.refs.Add(1)
		c.written = stateLog.written
	}
	return c
}

// WaitForTraceState returns once the spans' decisions are stored, or can't be.
func (c *Checkpoint) WaitForTraceState(ctx context.Context) {
	if c != nil {
		waitUntilWritten(ctx, c.written)
	}
}

// waitUntilWritten returns at once if written is nil.
func waitUntilWritten(ctx context.Context, written <-chan struct{}) {
	if written != nil {
		select {
		case <-written:
		case <-ctx.Done():
		}
	}
}

// MarkDelivered counts spans that must not be replayed: delivered, lost or dropped ones.
func (c *Checkpoint) MarkDelivered(spans int) {
	if c != nil && spans > 0 && c.spans.Add(-int64(spans)) == 0 {
		c.writer.finish(c.requests)
		c.stateLog.Unref()
	}
}

// Bytes returns the checkpoint's memory.
func (c *Checkpoint) Bytes() int {
	if c == nil {
		return 0
	}
	return int(unsafe.Sizeof(*c)) + cap(c.requests)*int(unsafe.Sizeof(Part{}))
}
