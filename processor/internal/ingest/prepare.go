package ingest

import (
	"strings"
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/match"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/segment"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// A preparedRequest is a request, encoded into segments by trace. Preparing needs no
// lock and doesn't modify the request, and only the batches' texts share memory with its pdata.
type preparedRequest struct {
	// request is a copy if annotations had to be removed.
	request ptrace.Traces
	// heldCount is the number of spans to buffer, and passthroughCount of those to forward at once.
	heldCount, passthroughCount int
	// metadataOnlyCount of the held spans are buffered without their content, which is forwarded at once.
	metadataOnlyCount int
	// reservedBytes estimates the memory of the held spans. It includes scopeBytes, for their resources and scopes.
	reservedBytes, scopeBytes int

	// spans are in request order.
	spans []preparedSpan
	// batches lack what depends on the admission until [completeBatches]. links has the same indexes.
	batches []buffer.TraceBatch
	links   []batchLinks
	// lastBatch has the index of each trace's last batch.
	lastBatch map[pcommon.TraceID]int
	// uses is the backing array of the batches' scopes, and scopeCount the number of scopes with held spans.
	uses       []resourcescope.Use
	scopeCount int
	// metadata has each span's packed metadata, or its log record if it passes through.
	metadata         []byte
	passthroughBytes int
	// keyIDs has each held span's [genai.Reader.KeyIDs].
	keyIDs []genai.KeyID
	// arrivals has the held spans' metadata unpacked, for the correlation index.
	arrivals correlate.Arrivals

	ingester    *Ingester
	reader      match.Reader
	builder     segment.Builder
	utilization reuse.Utilization
}

type preparedSpan struct {
	span ptrace.Span
	// scope is nil if the span passes through.
	scope *resourcescope.Entry
	// next is the index of the batch's next span, or -1.
	next                       int
	metadataStart, metadataEnd int
	keyIDsStart, keyIDsEnd     int
}

type batchLinks struct {
	// previous is the index of the trace's previous batch, or -1.
	previous int
	// firstSpan and lastSpan are the ends of the linked list of the batch's spans.
	firstSpan, lastSpan int
}

var preparedRequests = sync.Pool{New: func() any { return &preparedRequest{lastBatch: map[pcommon.TraceID]int{}} }}

func newPreparedRequest(in *Ingester) *preparedRequest {
	p := preparedRequests.Get().(*preparedRequest)
	p.ingester = in
	p.reader.MetadataReader.DimensionKeys = in.Dimensions
	p.reader.MetadataReader.ReadsBilling = in.ReadsBilling
	p.reader.MetadataReader.RecordKeys = in.RecordKeys
	p.reader.Matcher = in.Matcher
	return p
}

// prepare reads the spans' metadata in request order, and then encodes the spans that hold selects, trace by trace.
func prepare(request ptrace.Traces, in *Ingester, hold Hold) *preparedRequest {
	p := newPreparedRequest(in)
	p.readRequest(request, hold)
	if p.reader.MetadataReader.Annotated && !in.QueueOnly {
		stripped := ptrace.NewTraces()
		request.CopyTo(stripped)
		action.Strip(stripped)
		p.reset()
		p.readRequest(stripped, hold)
	}
	p.encodeBatches()
	return p
}

func (p *preparedRequest) readRequest(request ptrace.Traces, hold Hold) {
	p.request = request
	for _, resource := range request.ResourceSpans().All() {
		p.readResource(resource, hold)
	}
}

// readResource adds the spans of resource. It encodes the resource and its scopes only if they have held spans.
func (p *preparedRequest) readResource(resource ptrace.ResourceSpans, hold Hold) {
	service := p.setResource(resource)
	var resourceEntry, scopeEntry *resourcescope.Entry
	for _, scope := range resource.ScopeSpans().All() {
		p.reader.SetScope(scope)
		if hold != HoldNone {
			scopeEntry = nil
		}
		for _, span := range scope.Spans().All() {
			metadata := p.readMetadata(span)
			if hold == HoldGenAI && !metadata.IsGenAI() {
				p.addSpan(span.TraceID(), span, metadata, service, nil)
				continue
			}
			if resourceEntry == nil {
				resourceEntry = p.addResource(resource, service)
			}
			switch {
			case scopeEntry != nil:
			case hold == HoldNone:
				scopeEntry = p.addScope(spancodec.Omitted, resourceEntry)
			default:
				scopeEntry = p.addScope(p.builder.Writer.EncodeScope(scope), resourceEntry)
			}
			p.addSpan(span.TraceID(), span, metadata, service, scopeEntry)
		}
	}
}

// setResource sets the reader's resource, and returns its service.name.
func (p *preparedRequest) setResource(resource ptrace.ResourceSpans) (service string) {
	p.reader.SetResource(resource)
	// The original may be part of a much larger string.
	return strings.Clone(p.reader.MetadataReader.Service())
}

func (p *preparedRequest) addResource(resource ptrace.ResourceSpans, service string) *resourcescope.Entry {
	entry := resourcescope.NewResource(p.builder.Writer.EncodeResource(resource), service)
	entry.MetadataHash = p.reader.MetadataReader.ResourceHash()
	p.scopeBytes += entry.Bytes()
	return entry
}

func (p *preparedRequest) addScope(scope spancodec.Record, resource *resourcescope.Entry) *resourcescope.Entry {
	entry := resourcescope.NewScope(scope, resource)
	p.scopeCount++
	p.scopeBytes += entry.Bytes()
	return entry
}

// readMetadata returns a span's metadata. With QueueOnly it is empty, so the span has no GenAI role and no copies.
func (p *preparedRequest) readMetadata(span ptrace.Span) *genai.SpanMetadata {
	if p.ingester.QueueOnly {
		return &genai.SpanMetadata{}
	}
	return p.reader.Read(span)
}

// addSpan packs metadata, and appends span to the last batch of its trace. span is not read if scope is metadata-only.
func (p *preparedRequest) addSpan(traceID pcommon.TraceID, span ptrace.Span, metadata *genai.SpanMetadata, service string, scope *resourcescope.Entry) {
	batchIndex := p.getOrCreateBatch(traceID, service)
	batch, links := &p.batches[batchIndex], &p.links[batchIndex]
	batch.Flags |= tracestate.GetSpanFlags(metadata)
	prepared := preparedSpan{span: span, scope: scope, next: -1, metadataStart: len(p.metadata), keyIDsStart: len(p.keyIDs)}
	if scope == nil {
		p.metadata = record.AppendUnevaluatedSpan(p.metadata, metadata)
		p.passthroughBytes += len(p.metadata) - prepared.metadataStart
		batch.PassthroughCount++
		p.passthroughCount++
	} else {
		p.metadata = metadata.Pack(p.metadata)
		if scope.IsMetadataOnly() {
			p.metadataOnlyCount++
		} else if !p.ingester.QueueOnly {
			p.keyIDs = append(p.keyIDs, p.reader.MetadataReader.KeyIDs()...)
		}
		p.arrivals.Add(batch.Key.Trace, metadata)
		batch.Held.Count++
		p.heldCount++
	}
	prepared.metadataEnd = len(p.metadata)
	prepared.keyIDsEnd = len(p.keyIDs)
	index := len(p.spans)
	p.spans = append(p.spans, prepared)
	if index != links.firstSpan {
		p.spans[links.lastSpan].next = index
	}
	links.lastSpan = index
}

// getOrCreateBatch returns the index of the batch for the next span of traceID.
func (p *preparedRequest) getOrCreateBatch(traceID pcommon.TraceID, service string) int {
	// Consecutive spans often belong to one trace, which saves the map lookup.
	last := len(p.batches) - 1
	if last < 0 || p.batches[last].Key.Trace != traceID {
		last = -1
		if index, found := p.lastBatch[traceID]; found {
			last = index
		}
	}
	if last >= 0 && p.batches[last].SpanCount() < p.ingester.MaxBatchSpans {
		return last
	}
	p.lastBatch[traceID] = len(p.batches)
	p.batches = append(p.batches, buffer.TraceBatch{Key: evaluate.TraceKey{Trace: traceID}, Service: service})
	p.links = append(p.links, batchLinks{previous: last, firstSpan: len(p.spans)})
	return len(p.batches) - 1
}

// encodeBatches fills in each batch's spans, with scopes that are not interned yet.
func (p *preparedRequest) encodeBatches() {
	p.reservedBytes = p.scopeBytes
	// The shards get subslices of these, so they can't be reused.
	segments := make([]segment.Segment, 0, min(len(p.batches), p.heldCount))
	p.uses = make([]resourcescope.Use, 0, min(p.heldCount, len(p.batches)*p.scopeCount))
	passthroughLog := make([]byte, 0, p.passthroughBytes)
	for i := range p.batches {
		batch := &p.batches[i]
		uses := p.uses[len(p.uses):]
		for next := p.links[i].firstSpan; next >= 0; next = p.spans[next].next {
			s := &p.spans[next]
			metadata := p.metadata[s.metadataStart:s.metadataEnd]
			if s.scope == nil {
				passthroughLog = append(passthroughLog, metadata...)
				continue
			}
			if s.scope.IsMetadataOnly() {
				p.builder.AddMetadata(metadata)
			} else {
				batch.Held.WireSize += p.builder.AddSpan(s.span, metadata, p.keyIDs[s.keyIDsStart:s.keyIDsEnd])
			}
			uses = resourcescope.AddUse(uses, resourcescope.Use{Scope: s.scope, SpanCount: 1})
		}
		batch.PassthroughLog = passthroughLog
		if batch.Held.Count > 0 {
			batch.Held.Scopes = uses
			batch.Held.Segments = segments
			p.builder.MoveTo(&batch.Held)
			segments = batch.Held.Segments[len(batch.Held.Segments):]
			batch.ReservedBytes = batch.Held.Bytes() + len(passthroughLog) + buffer.Overhead
			p.reservedBytes += batch.ReservedBytes
		}
		p.uses = p.uses[:len(p.uses)+len(uses)]
		passthroughLog = passthroughLog[len(passthroughLog):]
	}
}

// A prepared request returns to the pool only within these limits, and above smallPooledSpans only while large requests recur.
const (
	smallPooledSpans = 1 << 10
	maxPooledSpans   = 1 << 14
	maxPooledBytes   = 8 << 20
)

// recycle ends the use of p.
func (p *preparedRequest) recycle() {
	isWellUsed := p.utilization.RecordUse(len(p.spans), cap(p.spans), smallPooledSpans)
	if isWellUsed && len(p.spans) <= maxPooledSpans && cap(p.metadata)+p.builder.Writer.BufferBytes() <= maxPooledBytes {
		p.reset()
		p.ingester = nil
		preparedRequests.Put(p)
	}
}

// reset empties p, and keeps its buffers.
func (p *preparedRequest) reset() {
	p.request = ptrace.Traces{}
	p.heldCount, p.passthroughCount = 0, 0
	p.metadataOnlyCount = 0
	p.scopeBytes, p.passthroughBytes = 0, 0
	p.spans = truncate(p.spans)
	p.batches = truncate(p.batches)
	p.links = p.links[:0]
	clear(p.lastBatch)
	p.uses = nil
	p.scopeCount = 0
	p.metadata = p.metadata[:0]
	p.keyIDs = p.keyIDs[:0]
	p.arrivals.Reset()
	p.reader.Reset()
	p.builder.Writer.MaxDepth = 0
}

// truncate zeroes the elements of s, so that they retain no memory, and returns s[:0].
func truncate[T any](s []T) []T {
	clear(s)
	return s[:0]
}
