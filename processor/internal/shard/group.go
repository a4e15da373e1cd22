package shard

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/logqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sharedstate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/telemetry"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// Settings are the same for all shards.
type Settings struct {
	Shards        int
	Timeouts      Timeouts
	HoldGenAIOnly bool
	// QueueOnly is set if no span is meant to be evaluated.
	QueueOnly bool
	// FlushAtShutdown is set if a shutdown emits the log records of stored traces that are still open.
	FlushAtShutdown bool
	// HasLogsPipeline reports whether the processor is also running in a logs pipeline. It is called only with Replicas.
	HasLogsPipeline func() bool
	Evaluation      *policy.Settings
	Repairs         record.Repairs
	Budget          *memorylimit.Budget
	Clock           clock.Clock
	Telemetry       *telemetry.Telemetry
	// Index, Replicas and Journal are nil if they are disabled.
	Index    *correlate.Index
	Replicas *sharedstate.Client
	Journal  *journal.Journal
	// LogQueue and Origins are nil without log records.
	LogQueue *logqueue.Queue
	Origins  *logqueue.OriginCache
}

// RecoveryStage is a stage of the replay of stored requests.
type RecoveryStage uint8

// The recovery stages.
const (
	Recovered RecoveryStage = iota
	// Reading suspends the timers, since a trace may have more spans in storage.
	Reading
	// Retrying repeats the requests that didn't fit in memory, or couldn't be read.
	Retrying
)

// Group is all shards. Once started, it is safe for concurrent use.
type Group struct {
	settings Settings
	shards   []*shard
	// seed prevents a sender from choosing the shard of its traces.
	seed    maphash.Seed
	running sync.WaitGroup
	// recountCount is the number of recount requests that are not finished.
	recountCount atomic.Int64
	// recountTotal is the number of calls of postRecount.
	recountTotal atomic.Int64
}

// NewGroup returns shards that have not started.
func NewGroup(settings Settings) *Group {
	g := &Group{settings: settings, seed: maphash.MakeSeed()}
	startTime := settings.Clock.Time(settings.Clock.Now()).UnixNano()
	for range settings.Shards {
		s := newShard(g)
		s.states.watermarks.global = startTime
		s.evaluator.parentsSince = startTime
		g.shards = append(g.shards, s)
	}
	return g
}

// Restore loads the stored trace states. It must be called before [Group.Start].
func (g *Group) Restore(ctx context.Context, stored *journal.Contents) error {
	if len(stored.Requests) > 0 {
		for _, s := range g.shards {
			s.recovery.stage = Reading
			s.evaluator.savedDecisions = savedDecisions{
				rules: g.settings.Evaluation.Rules, byTrace: map[evaluate.TraceKey]string{}, maxBytes: g.settings.Budget.Total / 5 / len(g.shards),
			}
		}
	}
	var previous *journal.Record
	err := stored.ReadStateLogs(ctx, func(part *journal.StateLogPart, record *journal.Record) {
		if record != previous && g.settings.Origins != nil {
			g.settings.Origins.Restore(part.Key.Tenant, part.Resources)
		}
		previous = record
		var flags tracestate.Flags
		flags.Set(tracestate.TenantKeysChanged, stored.OtherTenantKeys)
		flags.Set(tracestate.AwaitsReplay, stored.MayRepeat(record))
		g.getOwner(part.Key).states.restore(part, record, flags)
	})
	for _, s := range g.shards {
		s.states.watermarks.global = stored.Since.UnixNano()
		s.recordLoss(stored.LastLoss)
		now := g.settings.Clock.Now()
		for _, key := range s.states.indexRestored(now) {
			s.recounter.startJoinTimeout(key, now)
		}
	}
	return err
}

// Start runs the shards until ctx is done.
func (g *Group) Start(ctx context.Context) {
	for _, s := range g.shards {
		g.running.Go(func() { s.run(ctx) })
	}
}

// Wait returns once the shards have stopped.
func (g *Group) Wait() { g.running.Wait() }

func (g *Group) getOwner(key evaluate.TraceKey) *shard {
	return g.shards[maphash.Comparable(g.seed, key)%uint64(len(g.shards))]
}

// Add copies each batch to the inbox of the shard that owns its trace. It never waits for a shard.
func (g *Group) Add(batches []buffer.TraceBatch) {
	// The constant capacity keeps owners on the stack for most requests.
	owners := make([]*shard, 0, 128)
	for i := range batches {
		owners = append(owners, g.getOwner(batches[i].Key))
	}
	for _, s := range g.shards {
		if slices.Contains(owners, s) {
			s.inbox.addBatches(batches, func(index int) bool { return owners[index] == s })
		}
	}
}

func (g *Group) broadcast(m message) {
	for _, s := range g.shards {
		s.inbox.post(m)
	}
}

// SetRecovery sets the recovery stage. pendingTenants are those with requests left to replay, if they are known.
func (g *Group) SetRecovery(stage RecoveryStage, pendingTenants ...correlate.Tenant) {
	g.broadcast(recoveryProgress{stage, pendingTenants})
}

// Flush releases all present and future traces without their wait. It first lets every
// shard drain its inbox, since a trace may need a trace of another shard to be indexed.
func (g *Group) Flush(ctx context.Context) {
	g.waitForShards(ctx, func(*shard) bool { return true })
	g.broadcast(shutdownStarted{})
}

// ShareOpenLogs waits for the releases that [Group.Flush] has started, and then starts writing to the shared
// storage what it lacks of the open traces, since a handover has only their ids. [Group.WaitForRecounts] waits for that.
func (g *Group) ShareOpenLogs(ctx context.Context) {
	g.waitForShards(ctx, func(s *shard) bool {
		isIdle := s.isIdle()
		if isIdle {
			s.recounter.shareOpenLogs()
		}
		return isIdle
	})
}

// EmitRemainingRecords waits for the releases that [Group.Flush] has started, and then emits the log records of the states that a shutdown discards.
func (g *Group) EmitRemainingRecords(ctx context.Context) {
	g.waitForShards(ctx, (*shard).isIdle)
	// Abandoning a trace can pass records to another.
	for total := int64(-1); total != g.recountTotal.Load() && ctx.Err() == nil; {
		g.WaitForRecounts(ctx)
		total = g.recountTotal.Load()
		g.waitForShards(ctx, func(s *shard) bool {
			s.states.abandonUnstored(ctx)
			return true
		})
	}
}

// waitForShards has each shard call isDone after it has read its inbox, repeatedly until the result is true or ctx is done.
func (g *Group) waitForShards(ctx context.Context, isDone func(*shard) bool) {
	var waiting sync.WaitGroup
	for _, s := range g.shards {
		waiting.Go(func() {
			result := make(chan bool, 1)
			for {
				s.inbox.post(query{isDone, result})
				select {
				case done := <-result:
					if done {
						return
					}
					time.Sleep(time.Millisecond)
				case <-ctx.Done():
					return
				}
			}
		})
	}
	waiting.Wait()
}

// requestRecount has the owner of key append records, which may be nil, to that trace's log and count its runs again.
func (g *Group) requestRecount(key evaluate.TraceKey, records []byte) {
	g.postRecount(&recountRequest{key: key, records: records})
}

// AddTransfer passes on a transfer that was found at startup, and takes ownership of the reference to stored.
func (g *Group) AddTransfer(transfer journal.Transfer, stored *journal.Handle) {
	g.postRecount(&recountRequest{key: transfer.Target, records: transfer.Log, references: []reference{stored}})
}

func (g *Group) postRecount(request *recountRequest) {
	g.recountCount.Add(1)
	g.recountTotal.Add(1)
	g.getOwner(request.key).inbox.post(request)
}

// WaitForRecounts returns once the work of all released tools is counted for their issuers' runs, or ctx is done.
func (g *Group) WaitForRecounts(ctx context.Context) {
	for g.recountCount.Load() > 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

// Adopt passes each entry to the shard that owns its trace.
func (g *Group) Adopt(entries []sharedstate.HandoverEntry) {
	byOwner := map[*shard]handover{}
	for _, entry := range entries {
		owner := g.getOwner(entry.Trace)
		byOwner[owner] = append(byOwner[owner], entry)
	}
	for owner, owned := range byOwner {
		owner.inbox.post(owned)
	}
}

// ListHandover returns the traces to leave to other replicas. The shards must have stopped.
func (g *Group) ListHandover() (entries []sharedstate.HandoverEntry) {
	for _, s := range g.shards {
		if s.replicas != nil {
			entries = append(entries, s.states.sharedExpiry.listHandover()...)
		}
	}
	return entries
}

// TraceStateCount returns the number of released traces whose state is kept.
func (g *Group) TraceStateCount() (count int) {
	for _, s := range g.shards {
		count += int(s.states.stateCount.Load())
	}
	return count
}
