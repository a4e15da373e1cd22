// Package telemetry reports the processor's metrics, logs and component status.
package telemetry

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/metadata"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
)

const (
	// logInterval is how often one message may be logged, or one service's loss of spans.
	logInterval = 10 * time.Second
	// exampleInterval is how often a finding of one service and rule is logged.
	exampleInterval = time.Minute
)

// RefusalReason is why a request was refused.
type RefusalReason string

// The reasons for a refusal.
const (
	RefusedDownstream RefusalReason = "downstream"
	RefusedStorage    RefusalReason = "storage"
	RefusedTenants    RefusalReason = "tenants"
	RefusedStopped    RefusalReason = "stopped"
)

// UnevaluatedReason is why spans were forwarded without being evaluated.
type UnevaluatedReason string

// The reasons for forwarding spans unevaluated.
const (
	UnevaluatedNoTraceID   UnevaluatedReason = "no_trace_id"
	UnevaluatedMemoryLimit UnevaluatedReason = "memory"
	UnevaluatedPanic       UnevaluatedReason = "panic"
	// These two occur only with hold: none. Otherwise the request is refused.
	UnevaluatedTenants UnevaluatedReason = "tenants"
	UnevaluatedStopped UnevaluatedReason = "stopped"
)

// Telemetry is safe for concurrent use.
type Telemetry struct {
	// Log allows each message once in ten seconds.
	Log                                           *zap.Logger
	Spans                                         SpanCounters
	LateSpans, RedeliveredSpans, IncompleteTraces Counter
	LoggedCallIDs, SentRecords                    Counter
	statusReporter
	instruments

	retries, storageErrors, corruptRecords, correlationErrors, evictedStates Counter
	refused                                                                  map[RefusalReason]Counter
	unevaluated                                                              map[UnevaluatedReason]Counter
	droppedRecords                                                           map[DropReason]Counter
	admitter                                                                 *labelAdmitter

	// dimensions names the resource attributes that are labels.
	dimensions []string
	// requestCount and loggedDimensions, a set of strings, are for [Telemetry.CheckDimensions].
	requestCount     atomic.Int64
	loggedDimensions sync.Map

	// unsupportedLogs limits the warning about a backend without logs to one line.
	unsupportedLogs sync.Once
	// unlimitedLog is for the lines that the limiters limit by service or model.
	unlimitedLog                 *zap.Logger
	lossLimiter, unpricedLimiter logLimiter
	// exampleLimiters is indexed by level, so that findings of a lower one can't use up the lines for violations.
	exampleLimiters [rule.Violation + 1]logLimiter
}

// Gauges read the processor's state.
type Gauges struct{ HeldBytes, Limit, TraceStates, StalledTenants, StalledRecords func() int }

// New registers the metrics.
func New(set processor.Settings, dimensions []string, gauges Gauges) (*Telemetry, error) {
	b, err := metadata.NewTelemetryBuilder(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	t := &Telemetry{
		instruments: instruments{b, attribute.String("processor", set.ID.String())},
		Log: set.Logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
			return zapcore.NewSamplerWithOptions(core, logInterval, 1, 0)
		})),
		dimensions:   dimensions,
		unlimitedLog: set.Logger, lossLimiter: logLimiter{interval: logInterval},
		unpricedLimiter: logLimiter{interval: clock.Never},
	}
	for level := range t.exampleLimiters {
		t.exampleLimiters[level].interval = exampleInterval
	}
	t.admitter = &labelAdmitter{limiter: acquireCardinalityLimiter(b.ProcessorGenAiValidatorRuns), processor: set.ID.String(), log: set.Logger}
	t.registerCounters()
	return t, errors.Join(
		b.RegisterProcessorGenAiValidatorHeldSpansCallback(t.newGaugeCallback(t.Spans.HeldCount)),
		b.RegisterProcessorGenAiValidatorHeldBytesCallback(t.newGaugeCallback(gauges.HeldBytes)),
		b.RegisterProcessorGenAiValidatorMemoryLimitBytesCallback(t.newGaugeCallback(gauges.Limit)),
		b.RegisterProcessorGenAiValidatorOutlinesCallback(t.newGaugeCallback(gauges.TraceStates)),
		b.RegisterProcessorGenAiValidatorStalledTenantsCallback(t.newGaugeCallback(gauges.StalledTenants)),
		b.RegisterProcessorGenAiValidatorStalledRecordsCallback(t.newGaugeCallback(gauges.StalledRecords)),
	)
}

func (t *Telemetry) registerCounters() {
	b := t.builder
	t.Spans.received = t.newCounter(b.ProcessorGenAiValidatorSpansReceived)
	t.Spans.forwarded = t.newCounter(b.ProcessorGenAiValidatorSpansForwarded)
	t.Spans.quarantined = t.newCounter(b.ProcessorGenAiValidatorSpansQuarantined)
	t.Spans.dropped = t.newCounter(b.ProcessorGenAiValidatorSpansDropped)
	t.Spans.discarded = t.newCounter(b.ProcessorGenAiValidatorSpansDiscarded)
	t.Spans.failed = t.newCounter(b.ProcessorGenAiValidatorSpansFailed)
	t.LoggedCallIDs = t.newCounter(b.ProcessorGenAiValidatorCallIdsLogged)
	t.LateSpans = t.newCounter(b.ProcessorGenAiValidatorSpansLate)
	t.RedeliveredSpans = t.newCounter(b.ProcessorGenAiValidatorSpansRedelivered)
	t.IncompleteTraces = t.newCounter(b.ProcessorGenAiValidatorIncompleteTraces)
	t.retries = t.newCounter(b.ProcessorGenAiValidatorSendRetries)
	t.storageErrors = t.newCounter(b.ProcessorGenAiValidatorStorageErrors)
	t.corruptRecords = t.newCounter(b.ProcessorGenAiValidatorDamagedRecords)
	t.correlationErrors = t.newCounter(b.ProcessorGenAiValidatorCorrelationErrors)
	t.evictedStates = t.newCounter(b.ProcessorGenAiValidatorOutlinesDropped)
	t.registerRecordCounters()
	t.refused = map[RefusalReason]Counter{}
	t.unevaluated = map[UnevaluatedReason]Counter{}
	for _, reason := range []RefusalReason{RefusedDownstream, RefusedStorage, RefusedTenants, RefusedStopped} {
		t.refused[reason] = t.newCounter(b.ProcessorGenAiValidatorSpansRefused, attribute.String("reason", string(reason)))
	}
	for _, reason := range []UnevaluatedReason{UnevaluatedNoTraceID, UnevaluatedMemoryLimit, UnevaluatedPanic, UnevaluatedTenants, UnevaluatedStopped} {
		t.unevaluated[reason] = t.newCounter(b.ProcessorGenAiValidatorSpansUnjudged, attribute.String("reason", string(reason)))
	}
}

// Shutdown accounts for the spans that were not delivered, and stops the collection of gauges.
func (t *Telemetry) Shutdown(stored bool) {
	if remaining := t.Spans.Close(stored); remaining > 0 && stored {
		t.Log.Warn("Spans that were not delivered before shutdown stay in storage", zap.Int("spans", remaining))
	} else if remaining > 0 {
		t.Log.Error("Spans that were not delivered before shutdown are lost", zap.Int("spans", remaining))
	}
	t.builder.Shutdown()
	t.admitter.limiter.release()
}

// RecordRefusal counts a request that its sender has to retry, and returns err.
func (t *Telemetry) RecordRefusal(reason RefusalReason, spans int, err error) error {
	t.refused[reason].Add(spans)
	t.setError(flagRefusing, err)
	t.Log.Warn("Refusing spans, which their senders should retry", zap.Error(err))
	return err
}

// ClearRefusalStatus reports that requests are accepted again.
func (t *Telemetry) ClearRefusalStatus() { t.setError(flagRefusing, nil) }

// RecordRetry counts a batch that the next consumer failed with a retryable error.
func (t *Telemetry) RecordRetry(err error) {
	t.retries.Add(1)
	t.setError(flagRetrying, err)
	t.Log.Warn("The next consumer failed; keeping the spans and retrying", zap.Error(err))
}

// RecordRecovery reports that no batch is being retried.
func (t *Telemetry) RecordRecovery() {
	t.setError(flagRetrying, nil)
	t.Log.Info("No batch is being retried any more")
}

// LogLoss logs spans that the next consumer rejected permanently, or whose retries are exhausted.
func (t *Telemetry) LogLoss(loss sendqueue.Loss) {
	message := "The next consumer rejected spans permanently; they are lost"
	if loss.GivenUp {
		message = "Discarding spans that keep failing while others succeed; they are lost"
	}
	if t.lossLimiter.allow(logLimiterKey{name: loss.Service, kind: message}) {
		t.unlimitedLog.Error(message, newServiceField(loss.Service), zap.Stringer("trace_id", loss.Trace), zap.Int("spans", loss.Spans), zap.Error(loss.Err))
	}
}

// RecordUnevaluated counts spans that are forwarded unmodified.
func (t *Telemetry) RecordUnevaluated(reason UnevaluatedReason, spans int) {
	t.unevaluated[reason].Add(spans)
	t.Log.Warn("Forwarding spans without evaluation; their tokens are not counted", zap.String("reason", string(reason)), zap.Int("spans", spans))
}

// LogPanic logs a panic during evaluation. It must be called while the stack unwinds.
func (t *Telemetry) LogPanic(trace pcommon.TraceID, cause any) {
	t.Log.Error("Evaluating a trace failed; its spans are forwarded unchanged. Please report this",
		zap.Stringer("trace_id", trace), zap.Any("panic", cause), zap.Stack("stack"))
}

// LogOversizedTrace logs a trace that is past the limit on spans.
func (t *Telemetry) LogOversizedTrace(trace pcommon.TraceID, service string) {
	t.Log.Warn("A trace is too large to evaluate at once, so it is evaluated in parts; its tokens count, but findings may be missed",
		newServiceField(service), zap.Stringer("trace_id", trace))
}

// RecordStateEviction counts an open trace whose state was evicted to free memory.
func (t *Telemetry) RecordStateEviction(service string) {
	t.evictedStates.Add(1)
	t.Log.Warn("Evicting open traces for lack of memory, so their agents' tokens may be unverified; raise memory_limit_mib", newServiceField(service))
}

// RecordStorageError counts a failed operation on the storage of held spans.
func (t *Telemetry) RecordStorageError(err error) {
	t.storageErrors.Add(1)
	t.Log.Error("An operation on the storage failed", zap.Error(err))
}

// RecordCorruption counts a stored record that can't be read.
func (t *Telemetry) RecordCorruption(key string, err error) {
	t.corruptRecords.Add(1)
	t.Log.Error("Skipping a corrupt record in storage", zap.String("key", key), zap.Error(err))
}

// RecordSharedIndexError counts a failed or skipped request for the state that replicas share.
func (t *Telemetry) RecordSharedIndexError(err error) {
	t.correlationErrors.Add(1)
	t.Log.Warn("The storage that replicas share is not responding; traces are evaluated without their shared state", zap.Error(err))
}

func (t *Telemetry) logExample(tenant correlate.Tenant, trace pcommon.TraceID, f *evaluate.Finding) {
	if !t.exampleLimiters[f.Level].allow(logLimiterKey{uint64(tenant), f.Service, f.Rule.ID}) {
		return
	}
	level := zap.InfoLevel
	if f.Level >= rule.Warning {
		level = zap.WarnLevel
	}
	message, fix := f.Explain()
	// The Collector samples its log by message, so each rule has one of its own.
	t.unlimitedLog.Log(level, "Example of "+f.Rule.ID, newServiceField(f.Service), zap.String("rule", f.Rule.ID), zap.Stringer("finding_level", f.Level),
		zap.Stringer("trace_id", trace), zap.String("finding", message), zap.String("fix", fix))
}

func (t *Telemetry) logUnpricedModel(service, model string) {
	if !t.unpricedLimiter.allow(logLimiterKey{name: model}) {
		return
	}
	// The Collector samples its log by message, so each model has one of its own.
	message := fmt.Sprintf("No price for tokens of the model %q, so costs exclude them; add it to prices::models", sanitizeName(model))
	if model == "" {
		message = "No price for tokens on spans that name no model, so costs exclude them; set gen_ai.request.model on them"
	}
	t.unlimitedLog.Warn(message, newServiceField(service), zap.String("model", sanitizeName(model)))
}

func newServiceField(name string) zap.Field { return zap.String("service", sanitizeName(name)) }
