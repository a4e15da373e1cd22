package sendqueue

import (
	"context"
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
)

// A job is the work of one sender goroutine: an optional isolation test, and then a batch.
type job struct {
	queue      *Queue
	test, main *batch
	// probeLimit applies to main after a retryable error.
	probeLimit int
	// itemBytes is the memory of all its items, and reservedBytes is reserved for decoding them.
	itemBytes, reservedBytes int

	// err is the last error of any send.
	err     error
	outcome Outcome
	// losses are by service.
	losses map[string]*Loss
}

func (j *job) run() {
	q := j.queue
	ctx := q.withTenant(q.pool.ctx)
	hasFailedTest, _ := j.runTest(ctx, maxProbes)
	j.main.listSpans()
	search := bisector{
		ctx: ctx, selectProbes: j.selectProbes,
		send: func(spans []*span) bool {
			markProbed(spans)
			return j.sendSpans(ctx, j.main, spans)
		},
	}
	search.run(j.main.spans)
	if hasFailedTest && j.main.maxAcceptedSize > 0 {
		q.recordFailedTest(j.test, j.main.maxAcceptedSize)
	}
	q.finishJob(j)
}

func (j *job) selectProbes(group []*span) []*span {
	if group[0].result == rejected {
		return sampleProbes(group, j.queue.pool.rejectionBudget.spend(j.queue.key, group))
	}
	unprobed := slices.DeleteFunc(slices.Clone(group), wasProbed)
	if len(unprobed) == 0 && len(group) > minProbes && j.main.state == stateIsolated {
		// A slow rate limit may never accept the whole group, so one span is a probe again.
		return sampleProbes(group, 1)
	}
	return sampleProbes(unprobed, j.probeLimit)
}

// runTest sends up to probeLimit spans of j.test one by one, for at most the initial retry interval. It stops at a
// span that is accepted or throttled. It returns whether all that it sent failed otherwise, and how long the last send took.
func (j *job) runTest(ctx context.Context, probeLimit int) (allFailed bool, lastLatency time.Duration) {
	if len(j.test.items) == 0 {
		return false, 0
	}
	j.test.listSpans()
	start := time.Now()
	for _, probe := range sampleProbes(j.test.spans, probeLimit) {
		sentAt := time.Now()
		isAccepted := j.sendSpans(ctx, j.test, []*span{probe})
		if isAccepted || ctx.Err() != nil || GetRequestedDelay(probe.err) > 0 {
			return false, 0
		}
		lastLatency = time.Since(sentAt)
		if time.Since(start) >= j.queue.pool.Retry.InitialInterval {
			break
		}
	}
	return true, lastLatency
}

// sendSpans sends some spans of b in one request, sets their results, and reports whether any was accepted.
func (j *job) sendSpans(ctx context.Context, b *batch, spans []*span) bool {
	if b.delay > 0 {
		return false
	}
	err := j.export(ctx, b, spans)
	setResults(spans, err)
	result := acceptance{state: b.state}
	acceptedCount, acceptedSize := 0, 0
	for _, sent := range spans {
		switch {
		case sent.result == accepted:
			acceptedCount++
			acceptedSize += sent.record.WireSize()
			result.wasTested = result.wasTested || (sent.item.retry != nil && sent.item.retry.failedTests >= failedTestsForMemory)
		case ctx.Err() != nil:
			// The error may be only that of the shutdown.
			sent.result = retryable
		case !j.queue.pool.Retry.Enabled:
			sent.result = rejected
		}
	}
	if err != nil {
		j.err = err
	}
	if acceptedCount == 0 {
		return false
	}
	b.maxAcceptedSize = max(b.maxAcceptedSize, acceptedSize)
	result.isWholeBatch = acceptedCount == len(b.spans)
	j.queue.pool.rejectionBudget.reset(j.queue.key)
	j.queue.recordAcceptance(result)
	return true
}

func (j *job) export(ctx context.Context, b *batch, spans []*span) error {
	q := j.queue
	for i, s := range spans {
		if i == 0 || s.item != spans[i-1].item {
			// After a crash, a span that is sent again must get the decision that it has now.
			s.item.checkpoint.WaitForTraceState(ctx)
		}
	}
	return q.throttle.send(ctx, spans, b.state != stateFresh && !b.isSuspect, func() (pause time.Duration, err error) {
		err = q.pool.Next.ConsumeTraces(ctx, buildRequest(spans, &q.pool.Settings, q.key.destination))
		switch delay := GetRequestedDelay(err); {
		case delay == 0 || !q.pool.Retry.Enabled:
		case b.isSuspect:
			b.delay = delay
		default:
			q.recordRetry(err)
			pause = delay
		}
		return pause, err
	})
}

// collectResults marks the accepted and the lost spans of b as done in the journal, adds
// them to j.outcome, and returns items with the spans to retry.
func (j *job) collectResults(b *batch) (failed []*Item) {
	remaining := b.spans
	for _, item := range b.items {
		spans := remaining[:item.spans.Count]
		remaining = remaining[item.spans.Count:]
		doneCount := 0
		for _, s := range spans {
			if s.result != retryable {
				doneCount++
				j.addDone(s)
			}
		}
		item.checkpoint.MarkDelivered(doneCount)
		if doneCount == 0 {
			failed = append(failed, item)
		} else if doneCount < len(spans) {
			failed = new(Packer).appendCopies(failed, item, func(index int) bool { return spans[index].result == retryable })
		}
	}
	return failed
}

func (j *job) addDone(s *span) {
	j.outcome.Scopes = resourcescope.AddUse(j.outcome.Scopes, resourcescope.Use{Scope: s.scope, SpanCount: 1})
	if s.result == accepted {
		j.outcome.Accepted++
		return
	}
	j.outcome.Lost++
	if j.losses == nil {
		j.losses = map[string]*Loss{}
	}
	service := s.scope.Service
	if j.losses[service] == nil {
		j.losses[service] = &Loss{Service: service, Trace: s.item.trace, Err: s.err, GivenUp: s.result == exhausted}
	}
	j.losses[service].Spans++
}
