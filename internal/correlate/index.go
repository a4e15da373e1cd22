// Package correlate is the index across traces. It joins a tool to the run that issued
// its call id, numbers retries, finds the model calls that two traces record and the runs
// that lost their tool's context, and stores each library's confirmed token convention.
//
// Spans are added as they arrive. [Index.Publish] adds what only an assembled
// trace shows, such as a model call's agent.
//
// The index returns values, calls no other component and modifies no argument.
package correlate

import (
	"bytes"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// Tenant separates senders. It is part of every key.
type Tenant uint64

// Settings configures an [Index].
type Settings struct {
	// Window is how long a span stays joinable.
	Window     time.Duration
	Tolerances tree.Tolerances
	// Share is set if [Index.Merge] will be called.
	Share bool
}

// Index is safe for concurrent use. Its methods' parameter now can come from any monotonic clock.
type Index struct {
	// toolsMu guards the stores that join tools to their issuers and to the runs that they started.
	toolsMu    sync.Mutex
	issuers    issuerIndex
	executions executionIndex
	timings    timingIndex

	// modelsMu guards the stores about model calls. Only [Index.Trim] holds both locks.
	modelsMu          sync.Mutex
	records           recordIndex
	conventions       conventionIndex
	conventionVersion atomic.Int64

	window time.Duration
	queues []pageQueue
}

// pageQueue is a [fifoMultimap] of any value type.
type pageQueue interface {
	sizeInBytes() int
	oldestPageTime() (time.Duration, bool)
	evictPage()
}

// New returns an empty index.
func New(settings Settings) *Index {
	x := &Index{window: settings.Window, conventions: conventionIndex{}}
	x.issuers.Settings = settings
	x.records.window = settings.Window
	x.records.overlaps.records = &x.records.entries
	x.records.conversations.records = &x.records.entries
	x.timings.tolerance = min(settings.Tolerances.SameResource, maxRunMargin)
	x.queues = []pageQueue{
		&x.issuers.entries, &x.executions.entries, &x.executions.orphans, &x.executions.violations,
		&x.records.entries, &x.records.overlaps.byCounts, &x.records.standaloneLibraries, &x.timings.entries,
		&x.records.conversations.calls, &x.records.conversations.imported, &x.records.conversations.totals, &x.records.cached.entries,
	}
	return x
}

// Window returns how long a span stays joinable.
func (x *Index) Window() time.Duration { return x.window }

// IsIndexable reports whether [Index.Observe] stores anything for s.
func IsIndexable(s *genai.SpanMetadata) bool {
	return len(s.Issued) > 0 || s.Call != 0 || hasRecord(s) || hasCachedRecord(s) || s.Convention.ConfirmedConvention() != 0 || hasTiming(s)
}

// AwaitsAgent reports whether s has call ids that can be indexed only with its
// agent's conversation id, which requires [Index.Publish].
func AwaitsAgent(s *genai.SpanMetadata) bool {
	return s.Role == genai.Model && s.Conversation == 0 && slices.ContainsFunc(s.Issued, func(call genai.ID) bool { return !call.IsUnique() })
}

// Observe adds a span that has just arrived. It must precede the next evaluation of the trace.
func (x *Index) Observe(tenant Tenant, trace pcommon.TraceID, s *genai.SpanMetadata, now time.Duration) {
	x.ObserveAll(tenant, &Arrivals{spans: []arrival{{trace, *s}}}, now)
}

// ObserveAll is like [Index.Observe], for each span of arrivals.
func (x *Index) ObserveAll(tenant Tenant, arrivals *Arrivals, now time.Duration) {
	for spans := range slices.Chunk(arrivals.spans, unlockInterval) {
		x.observeModels(tenant, spans, now)
		x.observeTools(tenant, spans, now)
	}
}

func (x *Index) observeModels(tenant Tenant, spans []arrival, now time.Duration) {
	x.modelsMu.Lock()
	defer x.modelsMu.Unlock()
	x.records.prefetch(tenant, spans)
	for i := range spans {
		x.observeUsage(tenant, spans[i].trace, &spans[i].SpanMetadata, now)
	}
}

func (x *Index) observeTools(tenant Tenant, spans []arrival, now time.Duration) {
	x.toolsMu.Lock()
	defer x.toolsMu.Unlock()
	for i := range spans {
		trace, s := spans[i].trace, &spans[i].SpanMetadata
		x.timings.observe(tenant, trace, s, now)
		x.executions.observe(tenant, trace, s, now)
		x.issuers.observe(tenant, trace, s, now)
	}
}

// observeUsage stores the convention and the record of s. It corrects s, which is the index's copy.
func (x *Index) observeUsage(tenant Tenant, trace pcommon.TraceID, s *genai.SpanMetadata, now time.Duration) {
	if confirmed := s.Convention.ConfirmedConvention(); confirmed != 0 {
		x.addConvention(conventionKeyOf(tenant, s), confirmed)
	}
	if s.Role == genai.Model && x.HasConventions() && s.HasAmbiguousConvention() {
		s.ApplyConvention(x.conventions[conventionKeyOf(tenant, s)])
	}
	x.records.observe(tenant, trace, s, now)
}

func (x *Index) addConvention(key conventionKey, confirmed genai.TokenConvention) {
	if x.conventions[key]&confirmed != confirmed {
		x.conventions.add(key, confirmed)
		x.conventionVersion.Add(1)
	}
}

// HasConventions reports whether [Index.FindConvention] can return a convention for any span.
func (x *Index) HasConventions() bool { return x.ConventionVersion() > 0 }

// ConventionVersion returns a number that increases whenever [Index.FindConvention] changes for any span.
func (x *Index) ConventionVersion() int64 { return x.conventionVersion.Load() }

// FindConvention returns the token convention that other calls of the library of s have confirmed,
// for [genai.SpanMetadata.ApplyConvention]. It returns 0 if there is none, or if s is not ambiguous.
func (x *Index) FindConvention(tenant Tenant, s *genai.SpanMetadata) genai.TokenConvention {
	if !x.HasConventions() || !s.HasAmbiguousConvention() {
		return 0
	}
	x.modelsMu.Lock()
	defer x.modelsMu.Unlock()
	return x.conventions[conventionKeyOf(tenant, s)]
}

// Join returns what other traces show about g, for [callgraph.Graph.ApplyJoins]. It doesn't change the index.
func (x *Index) Join(tenant Tenant, g *callgraph.Graph) callgraph.Joins {
	j := joiner{index: x, tenant: tenant, graph: g}
	for i := range rangeLocked(&x.toolsMu, len(g.Preorder)) {
		if n := g.Preorder[i]; n.Role == genai.Tool {
			j.joinTool(n)
		} else if len(n.Issued) > 0 && (n.Role == genai.Agent || n.Role == genai.Model) {
			j.joinIssuer(n)
		}
	}
	callCount := len(g.ModelCalls.All)
	for i := range rangeLocked(&x.modelsMu, callCount+len(g.Agents)) {
		if i < callCount {
			j.joinModelCall(&g.ModelCalls.All[i])
		} else {
			j.joinAgent(g.Agents[i-callCount])
		}
	}
	slices.SortFunc(j.DependentTraceIDs, func(a, b pcommon.TraceID) int { return bytes.Compare(a[:], b[:]) })
	j.DependentTraceIDs = slices.Compact(j.DependentTraceIDs)
	return j.Joins
}

// Claim decides, for each model call of g that is not released yet, whether g or another trace counts it.
// Each claim is atomic, so of two traces that are evaluated concurrently exactly one counts the call.
// Claim returns the joins that have changed since [Index.Join]. If there are any, usages is out of date.
// It also returns the released spans, of any trace, that held spans show to be no duplicates.
func (x *Index) Claim(tenant Tenant, g *callgraph.Graph, usages *usage.Table, now time.Duration) (changed []modelcall.Join, distinct []ReleasedSpan) {
	for i := range rangeLocked(&x.modelsMu, len(g.ModelCalls.All)) {
		call := &g.ModelCalls.All[i]
		if !call.Primary.Released && call.Usage.HasTokens() {
			join := x.records.claim(localCall{tenant, g.ID, call}, usages.Of(call.Primary).Role, now)
			changed = appendIfChanged(changed, call, join)
		} else if len(call.Spans) > 1 && call.Primary.Released {
			remote, isDistinct := x.records.separateOtherCalls(localCall{tenant, g.ID, call})
			distinct = append(distinct, remote...)
			if isDistinct {
				distinct = append(distinct, ReleasedSpan{g.ID, call.Primary.ID, call.Primary.Start})
				changed = append(changed, modelcall.Join{CallIndex: call.Index, Usage: call.Usage, IsDistinct: true})
			}
		}
	}
	return changed, distinct
}

// PublishTools is the part of [Index.Publish] that is about tool calls.
func (x *Index) PublishTools(tenant Tenant, g *callgraph.Graph, usages *usage.Table, now time.Duration) {
	root, inner := findRootRun(&g.Tree)
	for i := range rangeLocked(&x.toolsMu, len(g.Preorder)) {
		switch n := g.Preorder[i]; {
		case n.Role == genai.Tool:
			x.executions.publish(tenant, g, n, usages, now)
		case n.Role == genai.Model:
			for index := range n.Issued {
				x.issuers.publish(tenant, g, n, index, now)
			}
		case n == root:
			x.timings.publish(tenant, g.ID, root, inner)
		}
	}
}

// PublishViolations stores the keys of the rules that tool violates, for the run that issued its call id.
func (x *Index) PublishViolations(tenant Tenant, trace pcommon.TraceID, tool *tree.Node, rules []genai.ID, now time.Duration) {
	if key, ok := callKey(tenant, tool.Call, tool.Conversation); ok && len(rules) > 0 {
		x.toolsMu.Lock()
		defer x.toolsMu.Unlock()
		x.executions.addViolations(key, refOf(trace, &tool.SpanMetadata), rules, now)
	}
}

// MayJoinTools reports whether any tool of g may be part of a run in another trace. It costs less than [Index.Join].
func (x *Index) MayJoinTools(tenant Tenant, g *callgraph.Graph) bool {
	for i := range rangeLocked(&x.toolsMu, len(g.Tools)) {
		tool := g.Tools[i]
		q, ok := queryOf(tenant, tool)
		if e := g.ToolCalls.Of(tool); !ok || (e.Issuer != nil && !e.IssuerInferred) {
			continue
		}
		if match, _ := x.issuers.resolve(q); (match != nil && match.trace != g.ID) || (isOrphan(g, tool) && tool.IsRooted()) {
			return true
		}
	}
	return false
}

// Publish adds what the assembled trace g shows. claimed is set if [Index.Claim] has been called for g.
func (x *Index) Publish(tenant Tenant, g *callgraph.Graph, usages *usage.Table, claimed bool, now time.Duration) {
	x.PublishTools(tenant, g, usages, now)
	for _, agent := range g.Agents {
		if changesTotal(agent, usages.Of(agent)) {
			x.modelsMu.Lock()
			x.records.conversations.publish(tenant, &g.Tree, agent, usages.Of(agent), claimed || agent.Released, now)
			x.modelsMu.Unlock()
		}
	}
	for i := range rangeLocked(&x.modelsMu, len(g.ModelCalls.All)) {
		switch call := &g.ModelCalls.All[i]; {
		case !call.Usage.HasTokens():
		case call.IsDistinct:
			// After a restart, the order in which traces are restored has decided the groups.
			x.records.regroupOtherCalls(localCall{tenant, g.ID, call})
			x.records.publish(localCall{tenant, g.ID, call}, releasedCounted, now)
		case call.Primary.Released && usages.Of(call.Primary).Role == usage.RemoteDuplicate:
			x.records.markDuplicate(localCall{tenant, g.ID, call})
		case call.Primary.Released:
			x.records.publish(localCall{tenant, g.ID, call}, releasedCounted, now)
		case !claimed:
			x.records.publish(localCall{tenant, g.ID, call}, buffered, now)
			if x.issuers.Share {
				x.records.markStandalone(localCall{tenant, g.ID, call}, now)
			}
		}
	}
}

// Bytes returns the index's memory, except for the conventions, which have a small bound. It takes no lock.
func (x *Index) Bytes() (total int) {
	for _, q := range x.queues {
		total += q.sizeInBytes()
	}
	return total
}

// Trim evicts the entries that are older than the window, then the oldest until the index is within
// maxBytes. It returns the time at which the next entries expire, or false if the index is empty.
func (x *Index) Trim(now time.Duration, maxBytes int) (next time.Duration, ok bool) {
	x.toolsMu.Lock()
	defer x.toolsMu.Unlock()
	x.modelsMu.Lock()
	defer x.modelsMu.Unlock()
	for {
		var oldest pageQueue
		var oldestTime time.Duration
		for _, q := range x.queues {
			if written, found := q.oldestPageTime(); found && (oldest == nil || written < oldestTime) {
				oldest, oldestTime = q, written
			}
		}
		if oldest == nil {
			return 0, false
		}
		if expiry := oldestTime + min(x.window, 1<<62); now < expiry && x.Bytes() <= maxBytes {
			return expiry, true
		}
		oldest.evictPage()
	}
}

// unlockInterval is the most spans that are processed under one hold of a lock, so that a large trace delays no request.
const unlockInterval = 64

// rangeLocked yields 0 to count-1 with mu held. It unlocks mu after each unlockInterval.
func rangeLocked(mu *sync.Mutex, count int) iter.Seq[int] {
	return func(yield func(int) bool) {
		mu.Lock()
		defer mu.Unlock()
		for i := 1; i <= count && yield(i-1); i++ {
			if i%unlockInterval == 0 {
				mu.Unlock()
				mu.Lock()
			}
		}
	}
}
