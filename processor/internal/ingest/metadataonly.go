package ingest

import (
	"context"
	"errors"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
)

// Forward sends request to in.Next, and returns its error unchanged. It needs only in.Next and in.Telemetry.
func (in *Ingester) Forward(ctx context.Context, request ptrace.Traces) error {
	// The next consumer may empty request.
	spanCount := request.SpanCount()
	err := in.Next.ConsumeTraces(ctx, request)
	in.countForwarded(spanCount, err)
	return err
}

// bufferMetadata passes the metadata of request to the shards, or else marks its traces as incomplete. It never waits.
//
// It precedes the forwarding, whatever that returns: the tokens were spent even if the sender gives up, and
// evaluation recognizes the spans of a resent request as copies.
func (in *Ingester) bufferMetadata(ctx context.Context, request ptrace.Traces) {
	p := prepare(request, in, HoldNone)
	defer p.recycle()
	if p.heldCount == 0 {
		return
	}
	identity := in.TenantKeys.Identify(ctx)
	a, err := in.admitMetadata(identity, p)
	if err != nil {
		in.skipEvaluation(identity, p, getSkipReason(err))
		return
	}
	in.commitRequest(p, &a)
	in.Conditions.RecordFailures(p.reader.Failures)
}

// canceledContext makes a memory reservation fail where it would wait.
var canceledContext = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// admitMetadata is [Ingester.admitAndStore] without waiting: the journal writes in the background.
func (in *Ingester) admitMetadata(identity tenant.Identity, p *preparedRequest) (admission, error) {
	if in.Journal != nil && in.Journal.QueuedBytes() > in.MaxQueuedBytes {
		return admission{}, memorylimit.ErrFull
	}
	a, err := in.admitRequest(canceledContext, identity, p, false)
	if err != nil || in.Journal == nil {
		return a, err
	}
	a.record, err = in.Journal.EnqueueRequest(buildMetadataRequest(identity, p), p.builder.Writer.MaxDepth)
	if err != nil {
		// The spans can be evaluated without being stored.
		in.Telemetry.RecordStorageError(err)
	}
	return a, nil
}

func getSkipReason(err error) telemetry.UnevaluatedReason {
	switch {
	case errors.Is(err, tenant.ErrStopped):
		return telemetry.UnevaluatedStopped
	case errors.Is(err, tenant.ErrTooMany):
		return telemetry.UnevaluatedTenants
	}
	return telemetry.UnevaluatedMemoryLimit
}

// buildMetadataRequest returns the resources and the span metadata of p. The result is valid until p is recycled.
func buildMetadataRequest(identity tenant.Identity, p *preparedRequest) journal.Request {
	request := journal.Request{Tenant: string(identity), Spans: ptrace.NewTraces(), Forwarded: make([]journal.ForwardedSpan, 0, len(p.spans))}
	for index, resource := range p.request.ResourceSpans().All() {
		resourceCopy := request.Spans.ResourceSpans().AppendEmpty()
		resourceCopy.SetSchemaUrl(resource.SchemaUrl())
		resource.Resource().CopyTo(resourceCopy.Resource())
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				s := &p.spans[len(request.Forwarded)]
				request.Forwarded = append(request.Forwarded, journal.ForwardedSpan{
					ResourceIndex: index, Trace: span.TraceID(), Metadata: p.metadata[s.metadataStart:s.metadataEnd],
				})
			}
		}
	}
	return request
}

// prepareStoredMetadata is the inverse of [buildMetadataRequest].
func prepareStoredMetadata(request *journal.Request, in *Ingester) *preparedRequest {
	p := newPreparedRequest(in)
	scopes := map[int]*resourcescope.Entry{}
	var metadata genai.SpanMetadata
	for _, span := range request.Forwarded {
		scope := scopes[span.ResourceIndex]
		if scope == nil {
			resource := request.Spans.ResourceSpans().At(span.ResourceIndex)
			scope = p.addScope(spancodec.Omitted, p.addResource(resource, p.setResource(resource)))
			scopes[span.ResourceIndex] = scope
		}
		metadata.Unpack(new(pack.Read(string(span.Metadata))))
		p.addSpan(span.Trace, ptrace.Span{}, &metadata, scope.Service, scope)
	}
	p.encodeBatches()
	return p
}
