package sendqueue

import (
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/segment"
)

// Release is a trace's held spans with their decisions.
type Release struct {
	Trace      pcommon.TraceID
	Spans      *segment.Spans
	Checkpoint *journal.Checkpoint
	// Decision returns that of the span at an index, with its packed form.
	Decision func(index int) (d *record.Decision, packed []byte)
}

// Packer builds items. It reuses its memory.
type Packer struct {
	// Repairs are those that will be made, which add to a request's size.
	Repairs record.Repairs

	segments   segment.Builder
	compressor segment.Compressor
	decisions  []byte
}

// Pack appends the items for the spans that selected accepts, or for all if it is nil. It skips metadata-only spans.
func (p *Packer) Pack(items []*Item, r *Release, selected func(index int) bool) []*Item {
	whole := &Item{trace: r.Trace, spans: *r.Spans, checkpoint: r.Checkpoint}
	p.decisions = p.decisions[:0]
	for index := range r.Spans.Count {
		decision, packed := r.Decision(index)
		size := action.Measure(decision, p.Repairs)
		p.decisions = appendDecision(p.decisions, packed, decision.Usage.Model, size)
		whole.annotationBytes += size.Bytes
	}
	whole.setDecisions(p.decisions)
	maxSize := r.Spans.WireSize + whole.annotationBytes
	isWhole := selected == nil
	for _, use := range r.Spans.Scopes {
		isWhole = isWhole && !use.Scope.IsMetadataOnly()
		maxSize += use.Scope.Record.WireSize() + use.Scope.Resource.Record.WireSize()
	}
	if isWhole && maxSize <= maxRequestBytes {
		return append(items, whole)
	}
	// The buffer must not keep the size of a large trace.
	p.decisions = nil
	return p.appendCopies(items, whole, selected)
}

// appendCopies appends items that each fit in a request, with the selected spans of source and its retry
// state. The spans are copied, since a part of a segment would keep all of it in memory.
func (p *Packer) appendCopies(items []*Item, source *Item, selected func(index int) bool) []*Item {
	var size requestSize
	var decisions []byte
	var part Item
	finishPart := func() {
		part.trace = source.trace
		part.checkpoint = source.checkpoint
		if source.retry != nil {
			part.retry = new(*source.retry)
			part.retry.probed = nil
		}
		part.spans.List = p.segments.TakeList()
		p.compressor.CompressLike(&part.spans.List, &source.spans.List)
		part.setDecisions(decisions)
		items = append(items, new(part))
		part = Item{}
		decisions = decisions[:0]
		size.reset()
	}
	for s := range source.allSpans {
		if s.scope.IsMetadataOnly() || (selected != nil && !selected(int(s.index))) {
			continue
		}
		use := resourcescope.Use{Scope: s.scope, SpanCount: 1}
		for !size.tryAdd([]resourcescope.Use{use}, s.record.WireSize()+s.decision.size.Bytes) {
			finishPart()
		}
		p.segments.AddRecord(s.record)
		decisions = appendDecision(decisions, s.decision.packed, s.decision.model, s.decision.size)
		part.annotationBytes += s.decision.size.Bytes
		part.spans.Scopes = resourcescope.AddUse(part.spans.Scopes, use)
		part.spans.Count++
		part.spans.WireSize += s.record.WireSize()
	}
	if part.spans.Count > 0 {
		finishPart()
	}
	return items
}
