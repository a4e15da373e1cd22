package e2e

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

const mib = 1 << 20

func TestMemoryLimitHoldsAgainstLargePrompts(t *testing.T) {
	// The process gets four times the limit and a GOMEMLIMIT, as docs/operations.md advises.
	t.Setenv("GOMEMLIMIT", "192MiB")
	sender, collector, backend := startPipeline(t, holdUntilStop, newValidatorOverlay("memory_limit_mib: 64"))
	backend.KeepCountsOnly()

	const senders = 4
	var sending sync.WaitGroup
	for seed := range uint64(senders) {
		sending.Go(func() {
			load := harness.NewLoad(seed)
			load.PromptBytes = 100e3
			for promptBytes := 0; promptBytes < 300e6/senders; {
				work := slices.Concat(load.Run().Children, load.Run().Children)
				promptBytes += (len(work)/2 + 1) * load.PromptBytes
				assert.NoError(t, sender.Export(harness.Request(work...)))
			}
		})
	}
	sending.Wait()
	metrics := collector.Metrics()
	_, peak := collector.Memory()
	collector.Stop()

	t.Logf("%d spans, peak resident memory %d MiB", len(sender.Acknowledged()), peak/mib)
	assert.Less(t, peak, uint64(256*mib))
	assert.LessOrEqual(t, metrics.SumValidator("held_bytes"), 64*mib)
	assert.Positive(t, metrics.SumValidator("releases", "cause=memory"))
	assert.Zero(t, metrics.SumValidator("findings", "level=violation")+metrics.SumValidator("findings", "level=warning"), "an early release causes no finding")
	assertEachOnce(t, sender.Acknowledged(), backend.Spans())
}
