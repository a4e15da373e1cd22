package buffer

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
)

func TestListDueQueuesOmitsNoDueTraceAndSkipsOtherQueues(t *testing.T) {
	random, b := rand.New(rand.NewPCG(1, 1)), newTestBuffer()
	tenants := make([]*tenant.State, 30)
	for i := range tenants {
		tenants[i] = b.newTenant()
		tenants[i].ID = correlate.Tenant(i)
	}
	deadlines := map[*Trace]time.Duration{}
	for range 3000 {
		changed := b.addSpans(tenants[random.IntN(len(tenants))], tracetest.Trace(1+random.IntN(3)).Other("root", "", 0, 9))
		if random.IntN(2) == 0 {
			b.discard(changed)
			delete(deadlines, changed)
		} else {
			deadlines[changed] = time.Duration(random.IntN(1000))
			changed.SetDeadline(deadlines[changed])
		}

		cutoff := time.Duration(random.IntN(300))
		queues, next := b.ListDueQueues(cutoff)
		require.Greater(t, next, cutoff)
		for trace, deadline := range deadlines {
			require.True(t, deadline >= next || slices.Contains(queues, trace.Queue()))
		}
		// A postponed deadline keeps its queue listed only until Front has corrected it.
		queues = slices.DeleteFunc(queues, func(q *Queue) bool {
			_, deadline := q.Front()
			return deadline > cutoff
		})
		dueQueues, _ := b.ListDueQueues(cutoff)
		require.ElementsMatch(t, queues, dueQueues)
	}
}
