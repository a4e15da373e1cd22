// Package processor wires the streaming parts together. A span goes one way:
//
//	ingest → shard → sendqueue → the next consumer
//
// docs/architecture.md says what each part owns.
package processor

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	"go.uber.org/zap"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/match"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/ingest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/logqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/recovery"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/shard"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sharedstate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/storageclient"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
)

type validator struct {
	id       component.ID
	options  *Options
	next     consumer.Traces
	settings *policy.Settings
	matcher  *match.Matcher
	// repairs are all that any span can get.
	repairs   record.Repairs
	index     *correlate.Index
	budget    *memorylimit.Budget
	telemetry *telemetry.Telemetry
	stores    stores

	// running is nil before the start and after the shutdown.
	running  atomic.Pointer[pipeline]
	shutdown sync.Once
	// drainDuration is how much of shutdown_timeout has been spent in drainRecords, in nanoseconds.
	drainDuration atomic.Int64
}

// A pipeline is the parts that run from the start to the shutdown.
type pipeline struct {
	ingester *ingest.Ingester
	shards   *shard.Group
	tenants  *tenant.Registry
	senders  *sendqueue.Pool
	// logQueue is nil without log records.
	logQueue *logqueue.Queue
	// transfers are from storage. They wait for the replay, which may bring their targets.
	transfers map[*journal.Handle]journal.Transfer
	// replicas is nil without correlation::storage.
	replicas *sharedstate.Client
	// replayed is closed once all stored requests are held again.
	replayed chan struct{}
	// stopped is closed once all goroutines but those of replicas have ended.
	stopped chan struct{}
	cancel  context.CancelFunc
}

// New returns the processor.
func New(set processor.Settings, options *Options, next consumer.Traces) (processor.Traces, error) {
	if err := spancodec.CheckPdata(); err != nil {
		return nil, err
	}
	v := &validator{id: set.ID, options: options, next: next, stores: stores{id: set.ID, options: options}}
	var err error
	if v.settings, err = options.Evaluation.Load(rule.Builtin()); err != nil {
		return nil, err
	}
	if v.matcher, err = match.New(v.settings); err != nil {
		return nil, err
	}
	v.settings, v.repairs = v.settings.WithRepairs(options.Repairs)
	indexBytes := func() int { return 0 }
	if options.CorrelationWindow > 0 {
		v.index = correlate.New(correlate.Settings{Window: options.CorrelationWindow, Tolerances: v.settings.Tolerances, Share: options.SharedIndex != nil})
		indexBytes = v.index.Bytes
	}
	v.budget = memorylimit.NewBudget(memorylimit.NewLimits(options.MemoryLimit), len(options.TenantKeys) > 0, indexBytes)
	v.telemetry, err = telemetry.New(set, options.Dimensions, telemetry.Gauges{
		HeldBytes: v.budget.Used, Limit: func() int { return options.MemoryLimit }, TraceStates: v.countTraceStates, StalledTenants: v.budget.Stalled,
		StalledRecords: v.countStalledRecords,
	})
	if err != nil {
		return nil, err
	}
	return v, nil
}

func (v *validator) countTraceStates() int {
	if p := v.running.Load(); p != nil {
		return p.shards.TraceStateCount()
	}
	return 0
}

// Capabilities declares mutation only with hold: gen_ai, which removes the held spans from a request.
func (v *validator) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: ingest.Hold(v.options.Hold) == ingest.HoldGenAI}
}

func (v *validator) ConsumeTraces(ctx context.Context, request ptrace.Traces) error {
	if p := v.running.Load(); p != nil {
		v.telemetry.CheckDimensions(request)
		return p.ingester.Consume(ctx, request)
	}
	if ingest.Hold(v.options.Hold) == ingest.HoldNone {
		v.telemetry.RecordUnevaluated(telemetry.UnevaluatedStopped, request.SpanCount())
		return (&ingest.Ingester{Next: v.next, Telemetry: v.telemetry}).Forward(ctx, request)
	}
	return v.telemetry.RecordRefusal(telemetry.RefusedStopped, request.SpanCount(), tenant.ErrStopped)
}

func (v *validator) Start(ctx context.Context, host component.Host) error {
	v.telemetry.SetHost(host)
	v.options.Instances.shutdownDeadline.Store(nil)
	stored, err := v.stores.open(ctx, host, v.settings.Rules, v.telemetry)
	if err != nil {
		return err
	}
	p := v.newPipeline()
	var requests []*journal.Record
	if stored != nil {
		if err := p.restore(ctx, stored); err != nil {
			p.logQueue.Stop()
			return fmt.Errorf("storage: reading %q: %w", v.options.Storage, err)
		}
		requests = stored.Requests
	}
	var running context.Context
	running, p.cancel = context.WithCancel(context.Background())
	if p.replicas != nil {
		p.shareLoss()
		p.replicas.Start(stored != nil && stored.HasUnsharedLogs, p.shards.Adopt)
	}
	p.shards.Start(running)
	go func() {
		defer close(p.replayed)
		if len(requests) > 0 {
			(&recovery.Replay{Journal: v.stores.journal, Ingester: p.ingester, Shards: p.shards, Telemetry: v.telemetry}).Run(running, requests)
		}
		p.resumeTransfers()
	}()
	v.running.Store(p)
	v.options.Instances.traces.add(v.id, v)
	return nil
}

// restore loads the stored log records and trace states.
func (p *pipeline) restore(ctx context.Context, stored *journal.Contents) error {
	if err := p.restoreOutbox(ctx, stored); err != nil {
		return err
	}
	return p.shards.Restore(ctx, stored)
}

func (v *validator) newPipeline() *pipeline {
	o := v.options
	monotonic := clock.New()
	waits := shard.Timeouts{FullWait: o.Wait, ShortWait: o.ShortWait, MaxAge: o.MaxAge, RunTimeout: o.RunTimeout, LateWindow: o.LateWindow}
	p := &pipeline{replayed: make(chan struct{}), stopped: make(chan struct{}), replicas: v.newReplicaClient(monotonic), logQueue: v.newLogQueue()}
	var origins *logqueue.OriginCache
	if p.logQueue != nil {
		v.settings = v.settings.WithRecords(o.Records)
		origins = logqueue.NewOriginCache(v.budget.Origins)
	}
	p.senders = sendqueue.New(sendqueue.Settings{
		Next: v.next, Rules: v.settings.Rules, Repairs: v.repairs, Retry: o.Retry,
		Limits: v.budget.Limits, Clock: monotonic, Observer: v.telemetry, Linger: waits.Tick() / 10,
	})
	p.tenants = tenant.NewRegistry(o.MaxTenants, v.budget, p.senders, func(done sendqueue.Outcome) {
		v.telemetry.Spans.AddSendOutcome(done)
		if v.budget.HasCapacity() {
			v.telemetry.ClearRefusalStatus()
		}
	})
	p.shards = shard.NewGroup(shard.Settings{
		Shards: o.shardCount(), Timeouts: waits, HoldGenAIOnly: ingest.Hold(o.Hold) == ingest.HoldGenAI, QueueOnly: o.QueueOnly, Evaluation: v.settings, Repairs: v.repairs,
		Budget: v.budget, Clock: monotonic, Telemetry: v.telemetry, Index: v.index, Replicas: p.replicas, Journal: v.stores.journal,
		LogQueue: p.logQueue, Origins: origins, FlushAtShutdown: p.logQueue != nil && o.FlushAtShutdown,
		HasLogsPipeline: func() bool { return len(o.Instances.logs.list(v.id)) > 0 },
	})
	p.ingester = &ingest.Ingester{
		Hold: ingest.Hold(o.Hold), QueueOnly: o.QueueOnly, Next: v.next, MaxBatchSpans: v.budget.TraceSpans / 4, Dimensions: o.Dimensions,
		ReadsBilling: v.settings.Prices != nil, RecordKeys: v.settings.RecordKeys, MaxQueuedBytes: v.budget.QueuedWrites,
		TenantKeys: tenant.NewKeys(o.TenantKeys), Tenants: p.tenants, Journal: v.stores.journal, Index: v.index,
		Matcher: v.matcher, Conditions: v.telemetry.NewConditionReporter(v.settings.Policies.EnabledRules()),
		Shards: p.shards.Add, GetShutdownDeadline: o.Instances.shutdownDeadline.Load, Clock: monotonic, Telemetry: v.telemetry,
	}
	return p
}

// newReplicaClient returns nil without correlation::storage.
func (v *validator) newReplicaClient(monotonic clock.Clock) *sharedstate.Client {
	if v.stores.shared == nil {
		return nil
	}
	client := sharedstate.New(sharedstate.Settings{
		Storage: v.stores.shared, Expiration: storageclient.GetExpiration(v.stores.shared), RunTimeout: v.options.RunTimeout,
		Index: v.index, Rules: v.settings.Rules, Clock: monotonic, OnError: v.telemetry.RecordSharedIndexError,
	})
	if !client.KeepsOpenTraces() {
		v.telemetry.Log.Warn("The expiration of correlation::storage is not above run_timeout, so runs that pause while replicas restart can be incomplete; "+
			"set it to 1.5 times run_timeout", zap.Duration("expiration", client.Expiration()), zap.Duration("run_timeout", v.options.RunTimeout))
	}
	return client
}

func (v *validator) Shutdown(ctx context.Context) (err error) {
	v.shutdown.Do(func() {
		v.options.Instances.traces.remove(v.id, v)
		ctx, cancel := context.WithTimeout(ctx, v.options.ShutdownTimeout-time.Duration(v.drainDuration.Load()))
		defer cancel()
		if p := v.running.Swap(nil); p != nil {
			deadline, _ := ctx.Deadline()
			v.options.Instances.shutdownDeadline.Store(&deadline)
			// The last tenth of the time is reserved for abandoning the rest and closing storage.
			reserve := time.Until(deadline) / 20
			runWithTimeout(ctx, time.Until(deadline)-2*reserve, p.drain)
			runWithTimeout(ctx, reserve, p.stop)
			p.logQueue.Stop()
			runWithTimeout(ctx, time.Until(deadline)-reserve/2, p.leaveReplicas)
		}
		v.telemetry.Shutdown(v.stores.journal != nil)
		err = v.stores.close(ctx)
	})
	return err
}

func runWithTimeout(ctx context.Context, timeout time.Duration, step func(context.Context)) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	step(ctx)
}

// drain releases all that is held, and waits for the next consumer to accept it.
func (p *pipeline) drain(ctx context.Context) {
	if p.replicas != nil {
		// The other half is for sending what then has to be released without its lease.
		deadline, _ := ctx.Deadline()
		defer time.AfterFunc(time.Until(deadline)/2, p.replicas.StopAcquiring).Stop()
	}
	p.tenants.Close()
	p.shards.Flush(ctx)
	p.drainRecords(ctx)
	select {
	case <-p.replayed:
		if p.replicas != nil {
			p.shards.ShareOpenLogs(ctx)
		}
		p.tenants.WaitUntilEmpty(ctx)
		p.shards.WaitForRecounts(ctx)
	case <-ctx.Done():
	}
}

// stop abandons the rest. A consumer that ignores its context is not waited for.
func (p *pipeline) stop(ctx context.Context) {
	p.cancel()
	go func() {
		defer close(p.stopped)
		p.senders.Stop()
		p.shards.Wait()
		<-p.replayed
	}()
	select {
	case <-p.stopped:
	case <-ctx.Done():
	}
}

// leaveReplicas finishes the writes to the shared storage, and hands the open traces over if the shards have stopped.
func (p *pipeline) leaveReplicas(ctx context.Context) {
	if p.replicas == nil {
		return
	}
	var entries []sharedstate.HandoverEntry
	select {
	case <-p.stopped:
		entries = p.shards.ListHandover()
	default:
	}
	p.shareLoss()
	p.replicas.Stop(ctx, entries)
}

// shareLoss passes the journal's last loss to the other replicas, since traces move to them at a start or a shutdown.
func (p *pipeline) shareLoss() {
	if p.ingester.Journal != nil {
		p.replicas.ShareLoss(p.ingester.Journal.LastLoss())
	}
}
