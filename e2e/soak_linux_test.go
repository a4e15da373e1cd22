//go:build soak

package e2e

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

var soakDuration = flag.Duration("duration", 10*time.Minute, "how long TestSoak runs")

// The windows are short, so that memory reaches a steady state early and far below the limit. A trace
// state or call id that never expires then shows as growth.
func TestSoak(t *testing.T) {
	sender, collector, backend := startPipeline(t, newWaitOverlay(500*time.Millisecond), fileStorage, newValidatorOverlay("late_span_window: 10s, correlation: {window: 10s}"))
	backend.KeepCountsOnly()
	load := harness.NewLoad(1)
	load.PromptBytes = 2000
	finish := startStream(t, sender, load)

	const samples = 60
	var resident, held []int
	for i := range samples {
		time.Sleep(*soakDuration / samples)
		current, _ := collector.Memory()
		metrics := collector.Metrics()
		resident = append(resident, int(current))
		held = append(held, metrics.SumValidator("held_bytes"))
		if i%6 == 5 {
			t.Logf("%8d spans received, %4d MiB resident, %3d MiB held", metrics.SumValidator("spans_received"), resident[i]/mib, held[i]/mib)
		}
	}
	finish()
	metrics := waitUntilDrained(t, collector)
	collector.Stop()

	assertNoGrowth(t, "resident memory", resident)
	assertNoGrowth(t, "held bytes", held)
	assertEachOnce(t, sender.Acknowledged(), backend.Spans())
	assert.Equal(t, int(load.BilledTokens.Input), metrics.SumValidator("tokens_counted", "type=input"))
	assert.Equal(t, int(load.BilledTokens.Output), metrics.SumValidator("tokens_counted", "type=output"))
}

// assertNoGrowth compares the last third of the samples with the second. The first is warm-up.
func assertNoGrowth(t *testing.T, description string, samples []int) {
	t.Helper()
	median := func(part []int) int { return slices.Sorted(slices.Values(part))[len(part)/2] }
	third := len(samples) / 3
	steadyState, last := median(samples[third:2*third]), median(samples[2*third:])
	t.Logf("%s: %.1f MiB in the second third, %.1f MiB in the last", description, float64(steadyState)/mib, float64(last)/mib)
	assert.LessOrEqual(t, last, steadyState+steadyState/10, "%s grew by over a tenth", description)
}
