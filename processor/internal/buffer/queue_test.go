package buffer

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
)

func TestFrontHasEarliestDeadline(t *testing.T) {
	random, b := rand.New(rand.NewPCG(1, 1)), newTestBuffer()
	owner, deadlines := b.newTenant(), map[*Trace]time.Duration{}
	for range 10_000 {
		id := tracetest.Trace(1 + random.IntN(50))
		switch trace := b.Find(evaluate.TraceKey{Trace: id.ID()}); {
		case trace == nil:
			deadlines[b.addSpans(owner, id.Other("root", "", 0, 9))] = clock.Never
		case len(deadlines) > 1 && random.IntN(3) == 0:
			b.discard(trace)
			delete(deadlines, trace)
		default:
			deadlines[trace] = time.Duration(random.IntN(1000))
			trace.SetDeadline(deadlines[trace])
		}
		// Front corrects the heap, so several changes have to accumulate between calls.
		if random.IntN(5) == 0 {
			front, deadline := b.Queue(owner.Memory).Front()
			require.Equal(t, slices.Min(slices.Collect(maps.Values(deadlines))), deadline)
			require.Equal(t, deadline, deadlines[front])
		}
	}
}
