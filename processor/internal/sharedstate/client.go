package sharedstate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
)

const (
	// Timeout is the longest that a request with under keysPerTimeout keys takes to exchange them.
	Timeout = 2 * holderTimeout
	// lockTimeout bounds the wait for a trace's lock and log. Each collision of two replicas takes contentionDelay, and a few
	// in a row must not open the circuit. A storage that doesn't answer is detected earlier, by operationTimeout.
	lockTimeout = 16 * contentionDelay
	// PublishDelay is the least time from [Client.Publish] to the exchange for a lease, which waits for the rest of it.
	PublishDelay = 2 * verificationDelay
	// maxRequests is the number of concurrent requests at which [Client.HasCapacity] is false.
	maxRequests = 256
	// keyPrefix has the version of the values' layout. A value may gain fields within a version.
	keyPrefix = "/v2/"
)

var (
	errSkipped     = errors.New("a trace was released without its lease")
	errOverload    = errors.New("the storage is too slow for the rate of traces")
	errNoCommit    = errors.New("the evaluation of a trace has outlived its lease")
	errUnavailable = errors.New("the storage is unavailable")
)

// Settings configures a [Client].
type Settings struct {
	Storage storage.Client
	// Expiration is how long Storage keeps a key after its last write.
	Expiration time.Duration
	// RunTimeout is how long the state of an open trace is needed after its last span.
	RunTimeout time.Duration
	Index      *correlate.Index
	Rules      *rule.Set
	Clock      clock.Clock
	// OnError is called for each request that fails or is skipped.
	OnError func(error)
}

// Client is safe for concurrent use.
type Client struct {
	settings Settings
	// replicaID is random, and so differs after a restart.
	replicaID   uint64
	pool        *pool
	monitor     monitor
	loggedCalls loggedCallQueue
	lookups     lookupCache

	requestCount atomic.Int32
	// goroutines has the requests, the monitor and the writer of logged calls.
	goroutines sync.WaitGroup
	// acquiring ends with [Client.StopAcquiring], and running with [Client.Stop].
	acquiring, running    context.Context
	stopAcquiring, cancel context.CancelFunc
}

// New returns a client that is unavailable until [Client.Start].
func New(settings Settings) *Client {
	c := &Client{settings: settings, replicaID: rand.Uint64()}
	c.running, c.cancel = context.WithCancel(context.Background())
	c.acquiring, c.stopAcquiring = context.WithCancel(c.running)
	c.loggedCalls.wake = make(chan struct{}, 1)
	c.pool = newPool(settings.Storage)
	c.monitor = monitor{pool: c.pool, onError: settings.OnError, refreshInterval: settings.Expiration / 4, failed: make(chan struct{}, 1)}
	return c
}

// Start announces this replica, and calls adopt with the traces that stopped replicas have handed over,
// now and later. hasUnsharedState is set if traces may have state that the storage has never had.
func (c *Client) Start(hasUnsharedState bool, adopt func([]HandoverEntry)) {
	c.pool.start(c.running)
	c.monitor.onChange = func(ctx context.Context) error {
		entries, err := readHandover(ctx, c.pool)
		adopt(selectValidEntries(entries, c.settings.Rules))
		return err
	}
	c.monitor.recordChange(hasUnsharedState)
	c.monitor.poll(c.running)
	c.goroutines.Go(func() { c.monitor.run(c.acquiring) })
	c.goroutines.Go(c.runLoggedCallWriter)
}

// ShareLoss raises [Status.LastLoss] to lastLoss at the next poll, such as that of [Client.Start] or [Client.Stop].
func (c *Client) ShareLoss(lastLoss int64) { c.monitor.localLoss.Store(lastLoss) }

// Status returns what the replicas last told each other.
func (c *Client) Status() Status { return c.monitor.getStatus() }

// Expiration returns how long the storage keeps a key.
func (c *Client) Expiration() time.Duration { return c.settings.Expiration }

// KeepsOpenTraces reports whether the storage keeps the state of an open trace up to its timeout.
func (c *Client) KeepsOpenTraces() bool { return c.settings.Expiration > c.settings.RunTimeout }

// getRewriteInterval returns the age of a chunk up to which it outlasts a trace that is idle from then on.
func (c *Client) getRewriteInterval() time.Duration {
	if !c.KeepsOpenTraces() {
		return c.settings.Expiration / 2
	}
	return (c.settings.Expiration - c.settings.RunTimeout) / 4 * 3
}

// IsAvailable is false from a failed request until the storage answers again. Requests are then pointless.
func (c *Client) IsAvailable() bool { return c.monitor.isAvailable.Load() && c.acquiring.Err() == nil }

// OutageStart returns when the storage stopped answering. isDown is false if it has not, even if it is too slow for this replica.
func (c *Client) OutageStart() (start time.Time, isDown bool) {
	since := c.pool.failingSince.Load()
	return time.Unix(0, since), since != 0
}

// HasLog reports whether the storage has all of a local log of localSize bytes, and keeps it up to the trace's timeout. c and cursor may be nil.
func (c *Client) HasLog(cursor *Cursor, localSize int) bool {
	// A commit that fails opens the circuit, which closes only once CompleteSince has advanced.
	return c != nil && cursor != nil && cursor.localSize == localSize && c.KeepsOpenTraces() &&
		c.monitor.isAvailable.Load() && cursor.syncTime > c.Status().CompleteSince
}

// HasCapacity is false while the caller should postpone requests.
func (c *Client) HasCapacity() bool { return c.requestCount.Load() < maxRequests }

// RecordSkip must be called for a trace with GenAI spans that is released without a lease.
func (c *Client) RecordSkip() {
	c.monitor.recordLoss()
	c.settings.OnError(errSkipped)
}

// RecordOverload makes the client unavailable until its next probe, so that a backlog of traces is released without leases.
func (c *Client) RecordOverload() { c.monitor.recordFailure(errOverload) }

// Request names the shared values of a trace.
type Request struct {
	Trace evaluate.TraceKey
	// Keys are the index entries to exchange.
	Keys []correlate.SharedKey
	// BufferedSpan is the newest buffered span if the trace is incomplete, and otherwise empty.
	BufferedSpan pcommon.SpanID
	// HasAllModelCalls is set if the trace is complete, and its totals prove that no other replica has one of its calls.
	HasAllModelCalls bool
}

func (r *Request) getKey() string {
	return fmt.Sprintf(keyPrefix+"%016x/trace/%s", r.Trace.Tenant, r.Trace.Trace)
}

// newHoldersRegister returns the register that lists the replicas with buffered spans of r's trace. It passes them to onRead.
func (c *Client) newHoldersRegister(r *Request, verify bool, onRead func(holders)) register {
	return register{key: r.getKey() + "/buffered", verify: verify, merge: func(stored []byte) ([]byte, *register) {
		var list holders
		merged := list.merge(stored, c.replicaID, r.BufferedSpan)
		onRead(list)
		return merged, nil
	}}
}

// hasRecentChange reports whether open traces may have moved because a replica has started or stopped.
func (c *Client) hasRecentChange() bool {
	return time.Since(time.Unix(0, c.Status().LastChange)) < c.settings.RunTimeout
}

// Publish exchanges the index entries of a trace that is still buffered. It may call onMove
// once, on any goroutine, if another replica has had spans of the trace since cursor, which may be nil.
func (c *Client) Publish(r Request, cursor *Cursor, onMove func()) {
	registers := c.listMoveRegisters(&r, cursor, sync.OnceFunc(onMove))
	c.startRequest(func() error {
		ctx, cancel := context.WithTimeout(c.acquiring, getTimeout(len(r.Keys)))
		defer cancel()
		for _, key := range r.Keys {
			// A complete trace repairs a lost write at its release, which is soon. For an incomplete
			// one that would be too late for the other traces, which are released at the same time.
			// Timing entries are not written again at the release.
			registers = append(registers, c.newIndexRegister(key, !r.BufferedSpan.IsEmpty() || key.IsTiming()))
		}
		return c.exchange(ctx, registers)
	})
}

// listMoveRegisters returns the registers that show whether the trace of r has moved since cursor, which may be nil.
// They call onMove when they are read, so that the entries that the shared log changes don't wait for a verification.
func (c *Client) listMoveRegisters(r *Request, cursor *Cursor, onMove func()) (registers []register) {
	mayHaveMoved := c.hasRecentChange() && !r.HasAllModelCalls
	if mayHaveMoved && cursor == nil {
		// Spans that were released as a complete trace have no entry in holders, but their lease has left its key.
		registers = append(registers, register{key: newLock(c.pool, r.getKey()).holderKey, merge: func(stored []byte) ([]byte, *register) {
			if stored != nil {
				onMove()
			}
			return nil, nil
		}})
	}
	if !r.BufferedSpan.IsEmpty() || (mayHaveMoved && cursor != nil) {
		var knownHolders int64
		if cursor != nil {
			knownHolders = cursor.obsoleteHolders
		}
		registers = append(registers, c.newHoldersRegister(r, true, func(list holders) {
			if _, digest := list.selectOthers(c.replicaID); len(list) > 0 && digest != knownHolders {
				onMove()
			}
		}))
	}
	return registers
}

// LeaseRequest is a [Request] for a trace that is about to be evaluated.
type LeaseRequest struct {
	Request
	// Cursor, which may be nil, belongs to a local log of LocalSize bytes. That log must not change until the lease is used.
	Cursor    *Cursor
	LocalSize int
	// Lookups are index keys that many traces read, and whose values may be maxLookupAge old.
	Lookups []correlate.SharedKey
	// UnlistedSpans are those to read [Lease.LoggedCalls] for.
	UnlistedSpans []pcommon.SpanID
	// OnlyIfShared asks for no lease unless a replica has buffered GenAI spans of the trace while it was incomplete.
	OnlyIfShared bool
	// PublishTime, unless it is zero, is when the entries to read were last published. The request starts [PublishDelay] after it.
	PublishTime time.Time
	// Timeout, unless it is zero, replaces lockTimeout and the default for the keys, and covers both.
	Timeout time.Duration
}

// Acquire exchanges a trace's index entries, takes its lock and reads its state. It then calls
// done, on any goroutine. The lease is nil after an error, and if r.OnlyIfShared applies.
func (c *Client) Acquire(r LeaseRequest, done func(*Lease, error)) {
	if !c.IsAvailable() {
		done(nil, errUnavailable)
		return
	}
	lease := &Lease{client: c, log: sharedLog{pool: c.pool, key: r.getKey()}, committed: make(chan commit, 1)}
	if r.Cursor != nil {
		lease.cursor = *r.Cursor
	}
	c.startRequest(func() error {
		mutex := newLock(c.pool, lease.log.key)
		isAcquired, err := c.acquire(&r, lease, mutex)
		if !isAcquired {
			done(nil, err)
			return err
		}
		done(lease, nil)
		return lease.finish(c.running, mutex)
	})
}

func (c *Client) acquire(r *LeaseRequest, lease *Lease, mutex lock) (isAcquired bool, err error) {
	// The exchange verifies the published entries, so concurrent writes of those must have completed.
	if err := sleep(c.acquiring, PublishDelay-time.Since(r.PublishTime)); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(c.acquiring, cmp.Or(r.Timeout, getTimeout(len(r.Keys)+len(r.Lookups))))
	defer cancel()
	if err := c.lookUpKeys(ctx, r.Lookups); err != nil {
		return false, err
	}
	var registers []register
	if !r.HasAllModelCalls || c.hasRecentChange() {
		registers = append(registers, c.newHoldersRegister(&r.Request, false, func(list holders) { lease.holders = list }))
	}
	for _, key := range r.Keys {
		// Two replicas that write a response concurrently must not both take themselves for its only one.
		registers = append(registers, c.newIndexRegister(key, key.IsResponse()))
	}
	if err := c.exchange(ctx, registers); err != nil || (r.OnlyIfShared && len(lease.holders) == 0) {
		return false, err
	}
	if lease.LoggedCalls, err = c.readLoggedCalls(ctx, r.Trace, r.UnlistedSpans); err != nil {
		return false, err
	}
	if r.Timeout == 0 {
		ctx, cancel = context.WithTimeout(c.acquiring, lockTimeout)
		defer cancel()
	}
	history, err := mutex.acquire(ctx)
	if err != nil {
		return false, err
	}
	lease.isDamaged = history == preempted
	// After an error the lock stays taken, which tells its next holder that a release is missing.
	err = lease.fetch(ctx, r.LocalSize, history)
	return err == nil, err
}

func (c *Client) startRequest(run func() error) {
	c.requestCount.Add(1)
	c.goroutines.Go(func() {
		defer c.requestCount.Add(-1)
		// A request that the shutdown cancels says nothing about the storage.
		if err := run(); err != nil && !errors.Is(err, context.Canceled) {
			c.monitor.recordFailure(err)
		}
	})
}

// StopAcquiring makes the client unavailable, and fails the requests that have no lease yet.
func (c *Client) StopAcquiring() { c.stopAcquiring() }

// Stop waits for the pending writes, and hands entries over to the other replicas, unless ctx
// ends first. It doesn't wait for a storage operation that ignores its context.
func (c *Client) Stop(ctx context.Context, entries []HandoverEntry) {
	defer c.cancel()
	defer context.AfterFunc(ctx, c.cancel)()
	c.StopAcquiring()
	c.goroutines.Wait()
	if !c.monitor.isAvailable.Load() {
		// The storage may be back, or only have been slow. The other replicas must then learn of the releases that it lacks.
		c.monitor.poll(c.running)
	}
	if !c.monitor.isAvailable.Load() {
		return
	}
	if err := writeHandover(c.running, c.pool, entries); err != nil {
		c.settings.OnError(err)
	}
	c.monitor.recordChange(false)
	c.monitor.poll(c.running)
}
