package buffer

import (
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/collection"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
)

// Queue is a priority queue of one tenant's traces in a shard, ordered by deadline.
type Queue struct {
	Tenant *tenant.State

	// traces has a priority for each trace that is at most its deadline.
	traces collection.Heap[*Trace, time.Duration]
	// schedule has the shard's queues that have traces, each with the least priority of those.
	schedule       *collection.Heap[*Queue, time.Duration]
	scheduleHandle collection.Handle
	// unreported is the memory change that [Buffer.ReportMemory] has yet to report.
	unreported memorylimit.Change
}

// Front returns the trace with the earliest deadline, or nil.
func (q *Queue) Front() (t *Trace, deadline time.Duration) {
	for q.traces.Len() > 0 {
		t, deadline = q.traces.Min()
		if deadline == t.deadline {
			return t, deadline
		}
		q.enqueue(t)
	}
	return nil, 0
}

// SetDeadline sets when the trace is due. Most spans only postpone the deadline,
// so the queue is corrected for a later one only when the trace reaches the front.
func (t *Trace) SetDeadline(deadline time.Duration) {
	t.deadline = deadline
	if deadline < t.queue.traces.GetPriority(&t.queueHandle) {
		t.queue.enqueue(t)
	}
}

// enqueue adds t, or moves it to the position of its deadline.
func (q *Queue) enqueue(t *Trace) {
	t.queue = q
	q.traces.Set(&t.queueHandle, t, t.deadline)
	q.updateSchedule()
}

func (q *Queue) remove(t *Trace) {
	t.queue = nil
	q.traces.Remove(&t.queueHandle)
	q.updateSchedule()
}

func (q *Queue) updateSchedule() {
	if q.traces.Len() == 0 {
		q.schedule.Remove(&q.scheduleHandle)
		return
	}
	_, deadline := q.traces.Min()
	q.schedule.Set(&q.scheduleHandle, q, deadline)
}
