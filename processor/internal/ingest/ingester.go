// Package ingest encodes a request, accepts or refuses it as a whole, and passes its
// spans to the shards. It runs on the receiver's goroutine, and evaluates nothing.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/match"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

var errStorage = errors.New("gen_ai_validator can't write to its storage")

// admissionPollInterval is how often a request that waits under QueueOnly is admitted again.
const admissionPollInterval = 100 * time.Millisecond

// Hold is the setting hold. It selects the spans that are forwarded only after their evaluation.
type Hold string

// The values of [Hold].
const (
	HoldAll   Hold = "all"
	HoldGenAI Hold = "gen_ai"
	// HoldNone buffers and evaluates every span as HoldAll does, but only its metadata.
	HoldNone Hold = "none"
)

// Ingester is safe for concurrent use. Its fields never change.
type Ingester struct {
	Hold Hold
	// QueueOnly reads no metadata and keeps annotations, so that nothing is evaluated. Requests
	// wait while the memory is full.
	QueueOnly bool
	Next      consumer.Traces
	// MaxBatchSpans bounds a trace batch, so that a shard can release a large trace in several steps.
	MaxBatchSpans int
	// MaxQueuedBytes bounds the writes that wait for the storage under [HoldNone], where no request waits for them.
	MaxQueuedBytes int
	// Dimensions names the resource attributes that are labels of metrics.
	Dimensions []string
	// ReadsBilling is set if prices are configured.
	ReadsBilling bool
	// RecordKeys is nil without run records.
	RecordKeys *genai.AttributeKeys
	// Matcher is nil without overrides and custom rules.
	Matcher    *match.Matcher
	Conditions *telemetry.ConditionReporter
	TenantKeys tenant.Keys
	Tenants    *tenant.Registry
	// Journal and Index are nil if they are disabled.
	Journal *journal.Journal
	Index   *correlate.Index
	// Shards copies the batches of an accepted request, without blocking.
	Shards func([]buffer.TraceBatch)
	// GetShutdownDeadline returns nil until an earlier instance begins its shutdown. Only QueueOnly calls it.
	GetShutdownDeadline func() *time.Time
	Clock               clock.Clock
	Telemetry           *telemetry.Telemetry
}

// Consume accepts or refuses request as a whole.
func (in *Ingester) Consume(ctx context.Context, request ptrace.Traces) error {
	if in.Hold == HoldNone {
		in.bufferMetadata(ctx, request)
		return in.Forward(ctx, request)
	}
	p := prepare(request, in, in.Hold)
	defer p.recycle()
	if p.heldCount+p.passthroughCount == 0 {
		return nil
	}
	identity := in.TenantKeys.Identify(ctx)
	a, err := in.admitAndStore(ctx, identity, p)
	for in.mayRetryAdmission(err) && ctx.Err() == nil {
		retry, fullErr := in.handleFullMemory(ctx, identity, p)
		if !retry {
			return fullErr
		}
		a, err = in.admitAndStore(ctx, identity, p)
	}
	switch {
	case errors.Is(err, memorylimit.ErrFullOfOtherSpans):
		err = in.forwardUnevaluated(ctx, identity, p)
		if sendqueue.IsRetryable(err) {
			return in.refuseRequest(p, err)
		}
		return err
	case err != nil:
		return in.refuseRequest(p, err)
	case p.passthroughCount > 0:
		err = in.forwardSpans(ctx, takePassthroughSpans(p), p.passthroughCount)
		if sendqueue.IsRetryable(err) {
			// The sender retries the whole request, so nothing of it may be kept.
			in.cancelAdmission(p, &a)
			return in.refuseRequest(p, err)
		}
	}
	in.commitRequest(p, &a)
	in.Conditions.RecordFailures(p.reader.Failures)
	in.Telemetry.ClearRefusalStatus()
	return err
}

// Recover buffers the undelivered spans of a stored request, and takes ownership of the
// reference to record. After an error the caller still owns it.
func (in *Ingester) Recover(ctx context.Context, record *journal.Record, request journal.Request, delivered func(ptrace.Span) bool) error {
	var p *preparedRequest
	if len(request.Forwarded) > 0 && !in.QueueOnly {
		p = prepareStoredMetadata(&request, in)
	} else {
		removeSpans(request.Spans, delivered)
		p = prepare(request.Spans, in, HoldAll)
	}
	defer p.recycle()
	a, err := in.admitRequest(ctx, tenant.Identity(request.Tenant), p, true)
	if err == nil {
		a.record = record
		a.flags = tracestate.Recovered
		in.commitRequest(p, &a)
	}
	return err
}

// mayRetryAdmission reports whether err is for handleFullMemory. With QueueOnly, the caller may drop
// a refused request, so it waits after any error but a shutdown, such as that of a full disk.
func (in *Ingester) mayRetryAdmission(err error) bool {
	return errors.Is(err, memorylimit.ErrFull) || (in.QueueOnly && err != nil && !errors.Is(err, tenant.ErrStopped))
}

// refuseRequest counts the request's spans as refused, and returns err.
func (in *Ingester) refuseRequest(p *preparedRequest, err error) error {
	return in.Telemetry.RecordRefusal(getRefusalReason(err), p.heldCount+p.passthroughCount, err)
}

func getRefusalReason(refusal error) telemetry.RefusalReason {
	switch {
	case errors.Is(refusal, tenant.ErrStopped):
		return telemetry.RefusedStopped
	case errors.Is(refusal, tenant.ErrTooMany):
		return telemetry.RefusedTenants
	case errors.Is(refusal, errStorage):
		return telemetry.RefusedStorage
	}
	return telemetry.RefusedDownstream
}

// admitRequest references the tenant, and reserves memory for the held spans.
func (in *Ingester) admitRequest(ctx context.Context, identity tenant.Identity, p *preparedRequest, recovered bool) (admission, error) {
	if p.heldCount == 0 {
		return admission{tenantID: identity.ID()}, nil
	}
	state, err := in.Tenants.Ref(identity, p.heldCount, recovered)
	if err != nil {
		return admission{}, err
	}
	if err := state.Memory.Reserve(ctx, p.reservedBytes); err != nil {
		state.Unref(p.heldCount)
		return admission{}, err
	}
	return admission{tenantID: state.ID, tenant: state}, nil
}

// admitAndStore admits the request, and writes its held spans to the journal.
func (in *Ingester) admitAndStore(ctx context.Context, identity tenant.Identity, p *preparedRequest) (admission, error) {
	a, err := in.admitRequest(ctx, identity, p, false)
	if err != nil || in.Journal == nil || p.heldCount == 0 {
		return a, err
	}
	a.record, err = in.storeRequest(ctx, identity, p)
	if err != nil {
		in.cancelAdmission(p, &a)
		return admission{}, err
	}
	return a, nil
}

// storeRequest writes the held spans of p to the journal. The caller has a reference to the record.
func (in *Ingester) storeRequest(ctx context.Context, identity tenant.Identity, p *preparedRequest) (*journal.Record, error) {
	request := journal.Request{Tenant: string(identity), Spans: selectHeldSpans(p)}
	record, err := in.Journal.WriteRequest(ctx, request, p.builder.Writer.MaxDepth)
	if err != nil {
		in.Telemetry.RecordStorageError(err)
		return nil, fmt.Errorf("%w: %w", errStorage, err)
	}
	return record, nil
}

func (in *Ingester) cancelAdmission(p *preparedRequest, a *admission) {
	if a.record != nil {
		in.Journal.Unref(a.record)
	}
	if a.tenant != nil {
		a.tenant.Memory.Add(memorylimit.Change{Incoming: -p.reservedBytes})
		a.tenant.Unref(p.heldCount)
	}
}

func (in *Ingester) commitRequest(p *preparedRequest, a *admission) {
	now := in.Clock.Now()
	if in.Index != nil {
		in.Index.ObserveAll(a.tenantID, &p.arrivals, now)
	}
	in.Telemetry.Spans.AddHeld(p.heldCount - p.metadataOnlyCount)
	in.Shards(completeBatches(p, a, now))
	if a.record != nil {
		in.Journal.Unref(a.record)
	}
}

// handleFullMemory handles a request whose tenant has filled the memory with spans that
// the next consumer does not accept. If retry is set, the request is to be admitted again.
func (in *Ingester) handleFullMemory(ctx context.Context, identity tenant.Identity, p *preparedRequest) (retry bool, err error) {
	wasForwarded := false
	if queue := in.Tenants.FindMainQueue(identity); queue != nil {
		retry = queue.ProbeHalfOpen(ctx, func() bool {
			wasForwarded = true
			err = in.forwardUnevaluated(ctx, identity, p)
			return err == nil
		})
	}
	switch {
	case retry || (wasForwarded && !sendqueue.IsRetryable(err)):
		return retry, err
	case in.QueueOnly:
		return in.waitOrStore(ctx, identity, p)
	case wasForwarded:
		return false, in.refuseRequest(p, fmt.Errorf("%w: %w", memorylimit.ErrFull, err))
	}
	return false, in.refuseRequest(p, memorylimit.ErrFull)
}

// waitOrStore is handleFullMemory for QueueOnly. The Collector stops this instance only after its caller, which waits for
// this request. So during a shutdown, the request is stored for the next start, or else refused at the deadline.
func (in *Ingester) waitOrStore(ctx context.Context, identity tenant.Identity, p *preparedRequest) (retry bool, err error) {
	deadline := in.GetShutdownDeadline()
	if deadline != nil && in.Journal != nil {
		// The reference to the record is never released, so the record stays in storage.
		if _, err := in.storeRequest(ctx, identity, p); err == nil {
			in.Telemetry.Log.Warn("Spans that exceed memory_limit_mib during the shutdown stay in storage until the next start")
			return false, nil
		}
	}
	if deadline != nil && time.Now().After(*deadline) {
		return false, in.refuseRequest(p, tenant.ErrStopped)
	}
	select {
	case <-time.After(admissionPollInterval):
	case <-ctx.Done():
	}
	return true, nil
}

// forwardUnevaluated forwards a request as the pipeline would without this processor.
// It is the last resort when undeliverable spans fill the memory.
func (in *Ingester) forwardUnevaluated(ctx context.Context, identity tenant.Identity, p *preparedRequest) error {
	request := ptrace.NewTraces()
	p.request.CopyTo(request)
	err := in.forwardSpans(ctx, request, p.heldCount+p.passthroughCount)
	if err == nil && !in.QueueOnly {
		in.skipEvaluation(identity, p, telemetry.UnevaluatedMemoryLimit)
	}
	return err
}

// skipEvaluation counts the spans of p as unevaluated, and marks their traces as incomplete.
func (in *Ingester) skipEvaluation(identity tenant.Identity, p *preparedRequest, reason telemetry.UnevaluatedReason) {
	in.Telemetry.RecordUnevaluated(reason, p.heldCount)
	in.Shards(buildGapBatches(p, identity.ID(), in.Clock.Now()))
	if in.Journal != nil {
		// The marks are stored only with their traces' next release, which a restart may precede.
		in.Journal.RecordLoss()
	}
}

// countForwarded counts spans for which the next consumer has returned err, unless their sender will retry them.
func (in *Ingester) countForwarded(spanCount int, err error) {
	if !sendqueue.IsRetryable(err) {
		in.Telemetry.Spans.AddPassedThrough(spanCount, err == nil)
	}
}

// forwardSpans sends request to the next consumer, and counts its spans unless the error is retryable.
func (in *Ingester) forwardSpans(ctx context.Context, request ptrace.Traces, spanCount int) error {
	err := in.Next.ConsumeTraces(ctx, request)
	in.countForwarded(spanCount, err)
	if !sendqueue.IsRetryable(err) {
		return err
	}
	if _, partial := errors.AsType[consumererror.Traces](err); partial || consumererror.IsPermanent(err) {
		// With this error the sender would retry only some of the spans, or none.
		err = errors.New(err.Error())
	}
	return err
}
