// Package journal owns the stored format: the requests that have been accepted,
// the state logs of their traces, checkpoints that list what is delivered, and undelivered log records.
//
// A state log is stored before its spans are sent or its metrics are reported. After a
// crash, a span that is sent again then gets the decision that it had, so no token is counted twice.
//
// A request that is written in the background is acknowledged first, so a crash may lose it. The state record
// is marked as busy from the first such write until a pause or the close. A start that finds that mark reports a loss.
package journal

import (
	"context"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// Settings are those of a journal.
type Settings struct {
	Client storage.Client
	Rules  *rule.Set
	// TenantKeys names the metadata that identifies a tenant.
	TenantKeys string
	// OnError is called for errors in the background, and OnCorruption for each corrupt record that is skipped.
	OnError      func(error)
	OnCorruption func(key string, err error)
}

// Journal is safe for concurrent use.
type Journal struct {
	settings Settings
	*writer
}

// WriteRequest returns once the storage has a request. nesting is the maximum depth
// of maps and arrays in its values. The caller has a reference to the record.
func (j *Journal) WriteRequest(ctx context.Context, request Request, nesting int) (*Record, error) {
	value, err := encodeRequest(request, nesting)
	if err != nil {
		return nil, err
	}
	record := j.newRecord(requestKind)
	if err := j.settings.Client.Set(ctx, record.Key(), value); err != nil {
		// The write may have succeeded despite the error.
		j.Unref(record)
		return nil, err
	}
	return record, nil
}

// EnqueueRequest is like [Journal.WriteRequest], but writes in the background. The caller bounds [writer.QueuedBytes].
func (j *Journal) EnqueueRequest(request Request, nesting int) (*Record, error) {
	value, err := encodeRequest(request, nesting)
	if err != nil {
		return nil, err
	}
	record := j.newRecord(requestKind)
	j.markBusy()
	j.write([]*storage.Operation{storage.SetOperation(record.Key(), value)}, make(chan struct{}))
	return record, nil
}

// ReadRequest returns a request that was found at startup, and a predicate for its
// spans that were already delivered. The error is [ErrCorrupt] if it cannot be decoded.
func (j *Journal) ReadRequest(ctx context.Context, record *Record) (_ Request, delivered func(ptrace.Span) bool, err error) {
	value, err := j.settings.Client.Get(ctx, record.Key())
	if err != nil {
		return Request{}, nil, err
	}
	request, err := decodeRequest(value)
	request.Forwarded = slices.DeleteFunc(request.Forwarded, func(span ForwardedSpan) bool { return record.done[span.Trace] })
	return request, func(span ptrace.Span) bool { return record.done[span.TraceID()] }, err
}

// Part is a reference to what one record has of one trace. The zero value is none.
type Part struct {
	record *Record
	trace  pcommon.TraceID
	// siblings counts the parts that are not done, if the spans were divided.
	siblings *atomic.Int32
}

// Part returns a new reference to the record, for one of its traces.
func (r *Record) Part(trace pcommon.TraceID) Part { return Part{record: r.ref(), trace: trace} }

// Divide returns another part for some of the same spans. The trace is done when both are.
func (p *Part) Divide() Part {
	if p.siblings == nil {
		p.siblings = new(atomic.Int32)
		p.siblings.Store(1)
	}
	p.siblings.Add(1)
	return Part{p.record.ref(), p.trace, p.siblings}
}
