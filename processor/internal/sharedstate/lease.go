package sharedstate

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"go.opentelemetry.io/collector/extension/xextension/storage"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
)

// Cursor relates a replica's state log of a trace to the shared one. The zero value means that they are unrelated.
type Cursor struct {
	// The first localSize bytes of the local log have the records of the shared log up to shared.
	shared    position
	localSize int
	// syncTime is when that was established, in nanoseconds since the epoch.
	syncTime int64
	// obsoleteHolders is a digest of the other replicas' entries in [holders], once the log has all their spans. It saves reading the log again.
	obsoleteHolders int64
	// needsRewrite makes the next commit replace the shared log with the local one.
	needsRewrite bool
}

// Bytes returns the memory of c, which may be nil.
func (c *Cursor) Bytes() int {
	if c == nil {
		return 0
	}
	return int(unsafe.Sizeof(*c))
}

// Covers reports whether all of a local log of size bytes has been shared. c may be nil.
func (c *Cursor) Covers(size int) bool {
	return size == 0 || (c != nil && c.localSize == size && !c.needsRewrite)
}

// Rebase must be called when a local log of oldSize bytes is replaced with an equivalent one of newSize bytes. c may be nil.
func (c *Cursor) Rebase(oldSize, newSize int) {
	if c == nil {
		return
	}
	if c.localSize != oldSize {
		c.shared = position{}
	}
	c.localSize = newSize
	// The shared log is compacted too, so that its size is bounded.
	c.needsRewrite = c.needsRewrite || newSize < oldSize
}

// A Lease is a trace's lock, with its shared state. Its receiver calls [Lease.Begin],
// and if that succeeds, [Lease.Merge] and then [Lease.Commit], all without waiting.
type Lease struct {
	// LoggedCalls has what any replica has shared for the request's UnlistedSpans.
	LoggedCalls []genai.LoggedCalls
	// Prerequisite may be set before the commit, which is then written once it is closed, or after leaseTimeout.
	Prerequisite <-chan struct{}

	client  *Client
	log     sharedLog
	cursor  Cursor
	holders holders
	// fetched is the shared log after the cursor, or all of it if isWholeLog is set.
	fetched    []byte
	isWholeLog bool
	// isDamaged is set if records may be missing from the shared log.
	isDamaged bool

	// isTaken is set by Begin or by the lease's timeout, whichever is first.
	isTaken   atomic.Bool
	committed chan commit
}

type commit struct {
	writes []*storage.Operation
	keys   []correlate.SharedKey
}

// fetch reads what the shared log has after l.cursor, or else all of it. localSize is the size of the local log.
func (l *Lease) fetch(ctx context.Context, localSize int, history lockHistory) error {
	// Only a holder of the lock writes a log, and the lock's key expires last.
	if history == neverHeld {
		l.isWholeLog = true
		return nil
	}
	isCorrupt, err := l.log.readHead(ctx)
	if err != nil {
		return err
	}
	ok := false
	// If both logs have grown, they may have records in common.
	if l.cursor.shared.generation != 0 && (l.cursor.shared == l.log.end || l.cursor.localSize == localSize) {
		l.fetched, ok, err = l.log.readFrom(ctx, l.cursor.shared)
	}
	if !ok && err == nil {
		l.isWholeLog = true
		l.fetched, ok, err = l.log.readFrom(ctx, position{generation: l.log.end.generation})
	}
	if err != nil {
		return err
	}
	var invalid error
	if ok {
		l.fetched, invalid = journal.ValidateSharedLog(string(l.fetched), l.client.settings.Rules)
	}
	if isCorrupt || !ok || invalid != nil {
		l.fetched = nil
		l.isWholeLog = true
		l.isDamaged = true
	}
	return nil
}

// Begin returns false if the lease has timed out, so that the trace needs another.
func (l *Lease) Begin() bool { return l.isTaken.CompareAndSwap(false, true) }

// Changes is what other replicas have done to a trace since this one last had its lease.
type Changes struct {
	// Header is valid if Exists is set.
	Header
	Exists bool
	// Added is to be appended to the local log, or to replace it if ReplacesLog is set.
	Added       []byte
	ReplacesLog bool
	// MayLackSpans is set if spans may have been released that are in neither log.
	MayLackSpans bool
	// BufferedSince is not zero if another replica has spans that are in neither log. It is
	// when the last of those was announced, in nanoseconds since the epoch.
	BufferedSince int64
}

// Merge compares the local log with the shared one. The caller applies the result to local before it appends anything else.
func (l *Lease) Merge(local []byte) Changes {
	changes := Changes{Header: l.log.Header, Exists: l.log.end.generation != 0, Added: l.fetched, MayLackSpans: l.isDamaged || l.mayHaveMissedRelease()}
	if l.isWholeLog {
		l.mergeWholeLog(string(local), &changes)
	} else {
		l.cursor.localSize += len(l.fetched)
	}
	changes.BufferedSince = l.findBufferedSpans(local, changes.Added)
	return changes
}

// findBufferedSpans returns [Changes.BufferedSince].
func (l *Lease) findBufferedSpans(logs ...[]byte) (since int64) {
	others, digest := l.holders.selectOthers(l.client.replicaID)
	if digest == l.cursor.obsoleteHolders || l.log.TimedOut {
		return 0
	}
	for _, log := range logs {
		if isCompacted(string(log), l.client.settings.Rules) {
			others = nil
		}
		for span := range record.ReadSpans(string(log), l.client.settings.Rules) {
			others = slices.DeleteFunc(others, func(h holder) bool { return h.span == span.ID })
		}
	}
	for _, h := range others {
		since = max(since, h.time)
	}
	if since == 0 {
		l.cursor.obsoleteHolders = digest
	}
	return since
}

// maxRoutingDelay is how long balancers may take to route by a replica's start or stop.
const maxRoutingDelay = 5 * time.Minute

// mayHaveMissedRelease reports whether the shared log may lack another replica's release, because the storage was
// unavailable or has lost the log. That takes a move of the trace, and so a replica's start or stop.
func (l *Lease) mayHaveMissedRelease() bool {
	status := l.client.Status()
	if l.log.end.generation == 0 {
		return l.cursor.syncTime != 0 && status.LastChange > l.cursor.syncTime
	}
	// A trace that moves while it is buffered is written after the change, so the time to compare is that of its last span.
	hasMoved := l.cursor.shared != l.log.end || status.LastChange+int64(maxRoutingDelay) > min(l.log.updateTime, l.log.LastActive)
	return hasMoved && !l.log.TimedOut && status.CompleteSince > l.log.updateTime
}

func (l *Lease) mergeWholeLog(local string, changes *Changes) {
	shared, rules := string(l.fetched), l.client.settings.Rules
	switch {
	case l.log.TimedOut || (shared != "" && (isCompacted(local, rules) || isCompacted(shared, rules))):
		// A summary can't be compared with the spans that it replaces.
		changes.ReplacesLog = true
		changes.MayLackSpans = changes.MayLackSpans || (!l.log.TimedOut && local != "")
		l.cursor.localSize = len(shared)
	default:
		changes.Added = SubtractLog(shared, local, rules)
		l.cursor.localSize = len(local) + len(changes.Added)
		l.cursor.needsRewrite = len(SubtractLog(local, shared, rules)) > 0
	}
}

// Commit shares what local has gained since [Lease.Merge], then the index entries of keys, and frees
// the lock. It returns the cursor for local. It doesn't wait for the storage, or retain local.
func (l *Lease) Commit(local []byte, header Header, keys []correlate.SharedKey) *Cursor {
	// Chunks expire, so a long run's are written again while the next release can still rely on them.
	isAging := l.log.end.size >= chunkSize && time.Since(time.Unix(0, l.log.generationTime)) > l.client.getRewriteInterval()
	if l.log.end.generation == 0 || l.cursor.needsRewrite || l.isDamaged || isAging || header.TimedOut {
		l.log.truncate()
		l.cursor.localSize = 0
	}
	writes := l.log.append(local[l.cursor.localSize:], header)
	cursor := &Cursor{shared: l.log.end, localSize: len(local), syncTime: l.log.updateTime, obsoleteHolders: l.cursor.obsoleteHolders}
	l.committed <- commit{writes, keys}
	return cursor
}

// Abort is the alternative to [Lease.Commit] for spans that are released without a record in the log.
func (l *Lease) Abort() { l.committed <- commit{writes: l.log.markGap()} }

// finish waits for the commit, and writes it. It frees the lock without one if the lease is not used in time.
func (l *Lease) finish(ctx context.Context, mutex lock) error {
	var result commit
	select {
	case result = <-l.committed:
	case <-time.After(leaseTimeout):
		if l.Begin() {
			return l.releaseUnused(ctx, mutex)
		}
		select {
		case result = <-l.committed:
		case <-time.After(Timeout):
			return errNoCommit
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if l.Prerequisite != nil {
		select {
		case <-l.Prerequisite:
		case <-time.After(leaseTimeout):
		}
	}
	var registers []register
	for _, key := range result.keys {
		if !key.IsClaim() {
			registers = append(registers, l.client.newIndexRegister(key, false))
		} else if value, _ := l.client.settings.Index.Merge(key, nil, l.client.settings.Clock.Now()); value != nil {
			result.writes = append(result.writes, storage.SetOperation(key.String(), value))
		}
	}
	if err := mutex.release(ctx, result.writes...); err != nil {
		return err
	}
	return l.client.exchange(ctx, registers)
}

// releaseUnused frees the lock, and passes on the knowledge that a previous holder's records are missing.
func (l *Lease) releaseUnused(ctx context.Context, mutex lock) error {
	if !l.isDamaged {
		return mutex.release(ctx)
	}
	return mutex.release(ctx, l.log.markGap()...)
}
