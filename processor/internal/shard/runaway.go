package shard

import (
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// A trace that is never idle is held until max_trace_age, which is too late to report a loop or an exceeded budget. So it
// is checked for those while it is held, and released only if it has one. Other traces are released as without the checks.

// maxCheckLoads bounds how often each span of a trace is loaded for checks between two releases.
const maxCheckLoads = 64

// scheduleRunawayCheck sets t.CheckDeadline for spans that have arrived at arrivalTime, unless an earlier check covers them.
func (s *Settings) scheduleRunawayCheck(t *buffer.Trace, arrivalTime time.Duration) {
	mayRunAway := t.Flags.HasAny(tracestate.HasToolContent) || (s.Evaluation.HasBudgets && t.Flags.HasAny(tracestate.HasGenAI))
	if mayRunAway && t.CheckDeadline == clock.Never {
		// A short trace is released before this, and the finding is still out within two full waits.
		t.CheckDeadline = clock.After(clock.After(arrivalTime, s.Timeouts.FullWait), s.Timeouts.FullWait/2)
	}
}

// checkRunaway sets t.HasRunaway, or else moves t.CheckDeadline past now. It must be called within runWithRecover.
func (e *evaluator) checkRunaway(t *buffer.Trace, now time.Duration) {
	if int(t.LoadedForChecks) > maxCheckLoads*t.TotalSpanCount() {
		t.CheckDeadline = clock.After(now, e.settings.Timeouts.FullWait+1)
		return
	}
	input := buildInput(&t.State, &t.Held)
	input.SavedDecisions = t.SavedDecisions
	found, loadCount := e.core.HasRunaway(t.Key, input)
	t.LoadedForChecks += int32(loadCount)
	t.HasRunaway = found
	if !found {
		t.CheckDeadline = clock.Never
	}
}
