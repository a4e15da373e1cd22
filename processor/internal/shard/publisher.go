package shard

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sharedstate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// A publisher exchanges the index entries and logged calls of buffered traces with the other replicas, which takes no lease.
//
// A shard without replicas has a nil publisher. The methods that allow it say so.
type publisher struct {
	settings  *Settings
	client    *sharedstate.Client
	inbox     *inbox
	evaluator *evaluator
}

// buildRequest lists the entries that t's held spans add or depend on, from the one at firstIndex. It invalidates evaluation.
func (p *publisher) buildRequest(t *buffer.Trace, evaluation *evaluate.Evaluation, firstIndex int32, now time.Duration) sharedstate.Request {
	request := sharedstate.Request{Trace: t.Key}
	g := evaluation.Graph()
	if g == nil {
		return request
	}
	selectHeldFrom := func(heldIndex int32) func(*tree.Node) bool {
		return func(n *tree.Node) bool {
			return !n.Released && n.Index >= len(g.Nodes)-t.Held.Count+int(heldIndex)
		}
	}
	request.Keys = append(correlate.ListSharedKeys(t.Key.Tenant, g, selectHeldFrom(firstIndex)), correlate.ListTimingKeys(t.Key.Tenant, g, selectHeldFrom(t.PublishedCount))...)
	request.HasAllModelCalls = evaluation.HasAllModelCalls()
	if !evaluation.IsComplete() {
		request.BufferedSpan = g.Nodes[len(g.Nodes)-1].ID
	}
	p.evaluator.indexTrace(&t.State, &t.Held, now)
	return request
}

// publish shares the index entries of the spans that t has received since the last call, and fetches
// their logged calls. It must be called within runWithRecover.
func (p *publisher) publish(t *buffer.Trace, now time.Duration) (awaitsLoggedCalls bool) {
	if p.client.IsAvailable() {
		evaluation := p.evaluator.analyze(&t.State, &t.Held, t.SavedDecisions)
		awaitsLoggedCalls = p.fetchLoggedCalls(t, evaluation)
		p.publishFrom(t, evaluation, t.PublishedCount, now)
		t.PublishedCount = int32(t.Held.Count)
	}
	t.PublishTime = now
	return awaitsLoggedCalls
}

// publishFrom shares the index entries of t's held spans from the one at firstIndex. It invalidates evaluation.
func (p *publisher) publishFrom(t *buffer.Trace, evaluation *evaluate.Evaluation, firstIndex int32, now time.Duration) {
	key := t.Key
	p.client.Publish(p.buildRequest(t, evaluation, firstIndex, now), t.Cursor, func() { p.inbox.post(traceMoved{key}) })
}

// publishLeaks shares t's entries again if it has a leaked tool, which shows only once the issuer's entry has been read.
// The issuer's run is then faulty at its own release. It invalidates evaluation. p may be nil.
func (p *publisher) publishLeaks(t *buffer.Trace, evaluation *evaluate.Evaluation, now time.Duration) {
	if p != nil && p.client.IsAvailable() && evaluation.HasLeakedTool() {
		t.Flags &^= tracestate.Indexed
		p.publishFrom(t, evaluation, 0, now)
		t.PublishTime = now
	}
}

func (p *publisher) listTimingLookups(t *buffer.Trace, evaluation *evaluate.Evaluation) (keys []correlate.SharedKey, awaitsRootRun bool) {
	if g := evaluation.Graph(); g != nil {
		return p.settings.Index.ListTimingLookups(t.Key.Tenant, g)
	}
	return nil, false
}

// listUnlistedSpans returns the spans of evaluation for which another replica may have received log records.
func (p *publisher) listUnlistedSpans(evaluation *evaluate.Evaluation) []pcommon.SpanID {
	if !p.settings.HasLogsPipeline() {
		return nil
	}
	return evaluation.ListUnlistedSpans()
}

// fetchLoggedCalls has the calls that other replicas have shared for t added to the inbox. It reports whether t has any span that may get some. p may be nil.
func (p *publisher) fetchLoggedCalls(t *buffer.Trace, evaluation *evaluate.Evaluation) (hasUnlistedSpans bool) {
	if p == nil {
		return false
	}
	spans, key, service := p.listUnlistedSpans(evaluation), t.Key, getService(t)
	if len(spans) > 0 {
		p.client.FetchLoggedCalls(key, spans, func(found []genai.LoggedCalls) {
			p.inbox.addBatches([]buffer.TraceBatch{newLoggedBatch(key, service, found, p.settings.Clock.Now())}, func(int) bool { return true })
		})
	}
	return len(spans) > 0
}
