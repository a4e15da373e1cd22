package e2e

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// stopMethods maps a name to a way of ending a Collector before a restart.
var stopMethods = map[string]func(*harness.Collector){
	"stop": (*harness.Collector).Stop,
	"kill": (*harness.Collector).Kill,
}

func TestStopWithoutStorageFlushes(t *testing.T) {
	t.Parallel()
	sender, collector, backend := startPipeline(t, holdUntilStop)
	load := harness.NewLoad(1)
	finished, open := load.Run(), load.Run()
	sender.Send(load.Request(200), harness.Request(finished.Spans()...), harness.Request(open.Children...))
	assert.Empty(t, backend.Spans())

	collector.Stop()

	assertEachOnce(t, sender.Acknowledged(), backend.Spans())
	assertHealthy(t, backend, load.BilledTokens)
	assert.Equal(t, "shutdown", getAnnotation(indexSpans(backend)[harness.KeyOf(open.Children[0])], "release"))
}

func TestStopsUnderLoadLoseNothing(t *testing.T) {
	assert.Zero(t, restartUnderLoad(t, 5, stopMethods["stop"]), "a normal stop sends nothing twice")
}

func TestStopsRightAfterAStartAreCleanAndLoseNothing(t *testing.T) {
	t.Parallel()
	sender, collector, backend := startPipeline(t, holdUntilStop, fileStorage)
	load := harness.NewLoad(1)
	for range 20 {
		require.NoError(t, sender.Deliver(load.Request(20)))
		collector.Kill()
		collector.Start()
		collector.Stop()
		collector.Start()
	}

	assertEachOnce(t, sender.Acknowledged(), backend.Spans())
	assertHealthy(t, backend, load.BilledTokens)
}

func TestKillsUnderLoadLoseNothing(t *testing.T) {
	restartUnderLoad(t, 20, stopMethods["kill"])
}

// restartUnderLoad returns how many copies of spans arrived beyond the first.
func restartUnderLoad(t *testing.T, restarts int, end func(*harness.Collector)) (copies int) {
	sender, collector, backend := startPipeline(t, shortDecisionWait, fileStorage)
	backend.SetLatency(20 * time.Millisecond)
	load, random := harness.NewLoad(1), rand.New(rand.NewPCG(3, 4))
	finish := startStream(t, sender, load)
	for range restarts {
		// The sleep only randomizes the time of the restart.
		time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
		end(collector)
		collector.Start()
	}
	finish()

	acknowledged := sender.Acknowledged()
	backend.WaitForSpans(acknowledged)
	assert.Zero(t, waitUntilDrained(t, collector).SumValidator("damaged_records"))
	assertHealthy(t, backend, load.BilledTokens)
	for _, count := range backend.Spans() {
		copies += count - 1
	}
	t.Logf("%d restarts, %d spans acknowledged, %d arrived again", restarts, len(acknowledged), copies)
	return copies
}

func TestRestartInMidRunCountsTokensOnce(t *testing.T) {
	t.Parallel()
	for name, end := range stopMethods {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sender, collector, backend := startPipeline(t, shortDecisionWait, fileStorage)
			load := harness.NewLoad(1)
			run := load.Run()
			sender.Send(harness.Request(run.Children...))
			waitUntilDrained(t, collector)

			end(collector)
			collector.Start()
			require.NoError(t, sender.Deliver(harness.Request(run.Agent)))
			waitUntilDrained(t, collector)

			assertHealthy(t, backend, run.BilledTokens)
			agent := indexSpans(backend)[harness.KeyOf(run.Agent)]
			assert.Equal(t, "rollup", getAnnotation(agent, "usage.role"))
			assert.Equal(t, run.BilledTokens.Input, corpus.Value(agent.Attributes(), "run.input_tokens").Int())
		})
	}
}

// An unfinished trace keeps its request in storage, along with the spans of a run that was delivered and
// whose trace state has since expired.
func TestDeliveredRunIsNotBilledAgainAfterAKill(t *testing.T) {
	t.Parallel()
	sender, collector, backend := startPipeline(t, fileStorage, newValidatorOverlay("decision_wait: 1h, decision_wait_after_root_received: 100ms, late_span_window: 300ms"))
	load := harness.NewLoad(1)
	delivered, unfinished := load.Run(), load.Run()
	sender.Send(harness.Request(delivered.Children...), harness.Request(append(unfinished.Children, delivered.Agent)...))
	backend.WaitForSpans(harness.CountSpans(harness.Request(delivered.Spans()...)))
	harness.WaitUntil(t, "the trace state to expire", func() bool { return collector.Metrics().SumValidator("outlines") == 0 })

	collector.Kill()
	collector.Start()
	collector.Stop()

	backend.WaitForSpans(sender.Acknowledged())
	assertHealthy(t, backend, load.BilledTokens)
}
