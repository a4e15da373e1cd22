package shard

import (
	"cmp"
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/segment"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// maxIndexingLoads bounds how often each span is loaded on behalf of other traces.
const maxIndexingLoads = 32

// An evaluator applies an [evaluate.Evaluator] to trace states, and records the metrics
// of its results. A panic affects only the trace that causes it.
type evaluator struct {
	settings       *Settings
	group          *Group
	flusher        *flusher
	core           *evaluate.Evaluator
	metrics        metricReporter
	savedDecisions savedDecisions
	// parentsSince and lastLoss are passed on in [evaluate.StateLoss].
	parentsSince, lastLoss int64
	// clockStart is the wall time of the clock's offset 0, as of the current round. It is 0 until it is first used.
	clockStart int64
}

func newEvaluator(g *Group, f *flusher) *evaluator {
	settings := &g.settings
	return &evaluator{
		settings: settings, group: g, flusher: f, core: evaluate.New(settings.Evaluation, settings.Index),
		metrics: metricReporter{MetricBuffer: settings.Telemetry.NewMetricBuffer(), journal: settings.Journal},
	}
}

// runWithRecover calls work. If that panics, it logs the panic for key and returns false.
func (e *evaluator) runWithRecover(key evaluate.TraceKey, work func()) (succeeded bool) {
	defer func() {
		cause := recover()
		if cause != nil {
			e.settings.Telemetry.LogPanic(key.Trace, cause)
		}
	}()
	work()
	return true
}

// buildInput copies the metadata, since the evaluator's buffers outlive a trace and would
// otherwise retain its spans. The evaluator copies from the indexed prefix of the log as
// needed. held may be nil.
func buildInput(state *tracestate.State, held *segment.Spans) evaluate.Input {
	held = cmp.Or(held, &segment.Spans{})
	indexed, unindexed := state.Log[:state.LogIndex.Size()], state.Log[state.LogIndex.Size():]
	copied := held.List.CopyMetadata(unindexed)
	return evaluate.Input{IndexedLog: indexed, Index: state.LogIndex, Log: copied[:len(unindexed)], Held: copied[len(unindexed):]}
}

// analyze must be called within runWithRecover.
func (e *evaluator) analyze(state *tracestate.State, held *segment.Spans, savedDecisions string) *evaluate.Evaluation {
	input := buildInput(state, held)
	input.SavedDecisions = savedDecisions
	evaluation := e.core.Analyze(state.Key, input)
	state.LoadedForEvaluation += int32(e.core.LoadCount())
	return evaluation
}

// decide must be called within runWithRecover. Its result is valid until the evaluator's next call.
func (e *evaluator) decide(
	state *tracestate.State, evaluation *evaluate.Evaluation, release evaluate.Release, watermark record.EvictionWatermark, now time.Duration,
) *evaluate.Result {
	loss := &release.StateLoss
	loss.Watermark = watermark
	loss.Timeout = e.settings.Timeouts.RunTimeout
	loss.Now = e.getUnixTime(now)
	loss.HasGaps = state.Flags.HasAny(tracestate.HasGaps)
	loss.ParentsSince = e.parentsSince
	loss.LastLoss = e.lastLoss
	// A replica that is killed loses its traces without GenAI spans.
	if replicas := e.settings.Replicas; replicas != nil {
		loss.ParentsSince = max(loss.ParentsSince, replicas.Status().LastChange)
		loss.LastLoss = max(loss.LastLoss, replicas.Status().LastLoss)
	}
	// A parent that passed through before a restart is not in storage.
	if e.settings.HoldGenAIOnly && state.Flags.HasAny(tracestate.Recovered) {
		release.Overdue = false
	}
	loadedBefore := e.core.LoadCount()
	result := evaluation.Decide(release, now)
	state.LoadedForEvaluation += int32(e.core.LoadCount() - loadedBefore)
	e.reportResult(state.Key.Tenant, result)
	return result
}

// getUnixTime converts offset to nanoseconds since the epoch. It reads the clocks once per round, and not for each trace.
func (e *evaluator) getUnixTime(offset time.Duration) int64 {
	if e.clockStart == 0 {
		e.clockStart = e.settings.Clock.Time(0).UnixNano()
	}
	return e.clockStart + int64(offset)
}

// reportResult records the metrics of result, collects its log records for the flusher's
// next write, and passes on what it adds to the runs of other traces.
func (e *evaluator) reportResult(tenant correlate.Tenant, result *evaluate.Result) {
	e.metrics.AddResult(tenant, result)
	e.flusher.emitter.addResult(tenant, result)
	for i := range result.Joins {
		join := &result.Joins[i]
		update := record.StateUpdate{JoinedWork: []record.JoinedWork{join.ToJoinedWork(result.Trace)}}
		e.group.requestRecount(evaluate.TraceKey{Tenant: tenant, Trace: join.IssuerTrace}, record.AppendUpdate(nil, &update))
	}
	for _, recount := range result.Recounts {
		e.group.postRecount(&recountRequest{key: evaluate.TraceKey{Tenant: tenant, Trace: recount.Trace}, records: recount.Update, hasGenAI: true})
	}
}

// recount reports and appends the result of [evaluate.Evaluator.Recount] for state. It returns whether the trace has a finding left for its timeout.
func (e *evaluator) recount(state *tracestate.State, timedOut bool, now time.Duration) (needsTimeout bool) {
	if !isLoadedOften(state) {
		state.LoadedForEvaluation += state.SpanCount
	}
	e.runWithRecover(state.Key, func() {
		result := e.core.Recount(state.Key, string(state.Log), timedOut, now)
		e.reportResult(state.Key.Tenant, result)
		state.AppendLog(result.Log(), e.settings.Evaluation.Rules)
		state.Log = append(state.Log, e.flusher.emitter.packOrigin(state.Key.Tenant, result)...)
		if result.HasPending {
			state.Flags |= tracestate.HasPending
		}
		needsTimeout = result.Open
	})
	return needsTimeout
}

// needsRecount reports whether recount would change state.
func (e *evaluator) needsRecount(state *tracestate.State, now time.Duration) (isChanged bool) {
	e.runWithRecover(state.Key, func() { isChanged = len(e.core.Recount(state.Key, string(state.Log), false, now).Log()) > 0 })
	return isChanged
}

// appendResult appends the released spans of result to state.
func (e *evaluator) appendResult(state *tracestate.State, result *evaluate.Result) {
	added, origin := result.Log(), e.flusher.emitter.packOrigin(state.Key.Tenant, result)
	if size := len(state.Log) + len(added) + len(origin); size > cap(state.Log) {
		if state.LogIndex != nil {
			// Spare capacity avoids copying a long log at each release.
			size += size / 4
		}
		state.Log = append(reuse.Empty([]byte(nil), size), state.Log...)
	}
	state.Log = append(state.Log, added...)
	state.LogIndex = nil
	e.runWithRecover(state.Key, func() { state.LogIndex = result.UpdateIndex(state.Log) })
	state.Log = append(state.Log, origin...)
	for i := range result.Spans {
		if !result.Spans[i].Copy {
			state.SpanCount++
		}
	}
	state.Flags.Set(tracestate.Indexed, !result.HasPendingJoin)
	// Redelivered spans don't reopen a trace that has timed out.
	if len(added) > 0 {
		state.Flags.Set(tracestate.Open, result.Open)
		state.Flags.Set(tracestate.HasPending, result.HasPending)
	}
}

// indexTrace brings the correlation index up to date for a trace. held may be nil.
func (e *evaluator) indexTrace(state *tracestate.State, held *segment.Spans, now time.Duration) {
	spanCount := state.SpanCount
	if held != nil {
		spanCount += int32(held.Count)
	}
	if state.Flags.HasAny(tracestate.Indexed|tracestate.Unevaluated) || state.LoadedForIndexing > maxIndexingLoads*spanCount {
		return
	}
	state.Flags |= tracestate.Indexed
	e.runWithRecover(state.Key, func() {
		input := buildInput(state, held)
		input.IsShared = e.settings.Replicas != nil
		hasPendingJoin, _ := e.core.IndexTrace(state.Key, input, now)
		state.Flags.Set(tracestate.Indexed, !hasPendingJoin)
	})
	state.LoadedForIndexing += int32(e.core.LoadCount())
}

// compactState reduces state.Log to what token accounting needs, or empties it if that exceeds maxSpans.
func (e *evaluator) compactState(state *tracestate.State, maxSpans int) {
	update := e.reportDeferred(state, e.core.PrepareCompaction)
	log, spanCount := e.summarize(state, update)
	if spanCount > maxSpans {
		update += e.reportDeferred(&tracestate.State{Key: state.Key, Log: log, Flags: state.Flags}, e.core.Abandon)
	}
	e.flusher.writeLastUpdate(state, update, true)
	e.replaceWithSummary(state, log, spanCount, maxSpans)
}

// repeatCompaction compacts a restored state where compactState did, which has reported what it deferred.
func (e *evaluator) repeatCompaction(state *tracestate.State, maxSpans int) {
	state.Flags &^= tracestate.HasPending
	log, spanCount := e.summarize(state, "")
	e.replaceWithSummary(state, log, spanCount, maxSpans)
}

// summarize returns the compacted form of state.Log followed by update.
func (e *evaluator) summarize(state *tracestate.State, update string) (log []byte, spanCount int) {
	e.runWithRecover(state.Key, func() { log, spanCount = e.core.CompactState(state.Key, string(state.Log)+update) })
	return log, spanCount
}

func (e *evaluator) replaceWithSummary(state *tracestate.State, log []byte, spanCount, maxSpans int) {
	e.saveDecisions(state)
	if spanCount > maxSpans {
		log, spanCount = nil, 0
	}
	state.ReplaceLog(slices.Clone(log), spanCount)
	state.LoadedForEvaluation, state.LoadedForIndexing = 0, 0
	state.Flags = state.Flags&^tracestate.NeedsCompaction | tracestate.Compacted
	if spanCount == 0 {
		state.Flags |= tracestate.HasGaps
	}
}

// abandonPending reports what waits for the end of a trace whose log is about to be discarded. It returns the state update that says so.
func (e *evaluator) abandonPending(state *tracestate.State) (update string) {
	update = e.reportDeferred(state, e.core.Abandon)
	e.flusher.writeLastUpdate(state, update, false)
	return update
}

// reportDeferred reports the result of resolve if state may have deferred any tokens, runs or log records. It returns the result's log.
func (e *evaluator) reportDeferred(state *tracestate.State, resolve func(evaluate.TraceKey, string) *evaluate.Result) (update string) {
	hasPending := state.Flags.HasAny(tracestate.HasPending)
	if !hasPending && (e.flusher.emitter == nil || !state.Flags.HasAny(tracestate.Open)) {
		return ""
	}
	state.Flags &^= tracestate.HasPending
	e.runWithRecover(state.Key, func() {
		result := resolve(state.Key, string(state.Log))
		if !hasPending {
			// The log doesn't say that an earlier call has reported them.
			result.Measures = nil
		}
		e.reportResult(state.Key.Tenant, result)
		update = string(result.Log())
	})
	return update
}

func (e *evaluator) saveDecisions(state *tracestate.State) {
	e.runWithRecover(state.Key, func() { e.savedDecisions.save(state) })
}

// finishRound releases the evaluator's buffers, and flushes the release counters.
func (e *evaluator) finishRound() {
	e.clockStart = 0
	e.core.ReleaseBuffers()
	e.metrics.FlushReleases()
}
