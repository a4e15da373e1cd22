package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestRunAcrossAnInterruptionCountsNoTokenTwice(t *testing.T) {
	t.Parallel()
	restart := func(c *harness.Collector) { c.Stop(); c.Start() }
	for name, test := range map[string]struct {
		overlays   []string
		interrupt  func(*harness.Collector)
		keepsState bool
	}{
		"a restart without storage": {interrupt: restart},
		"a reload without storage":  {interrupt: (*harness.Collector).Reload},
		"a change of metadata_keys": {overlays: []string{fileStorage}, interrupt: func(c *harness.Collector) {
			c.AddOverlay(newValidatorOverlay("metadata_keys: [x-tenant]"))
			restart(c)
		}},
		"a restart with storage": {overlays: []string{fileStorage}, interrupt: restart, keepsState: true},
		"a reload with storage":  {overlays: []string{fileStorage}, interrupt: (*harness.Collector).Reload, keepsState: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, collector, backend := startPipeline(t, append(test.overlays, shortDecisionWait)...)
			sender := harness.NewSender(t, collector.GRPC, "x-tenant", "acme")
			// Only spans with the present time can have been open across the interruption.
			trace, startTime := tracetest.Trace(1), harness.Now()
			sender.Send(tracetest.Request(trace.Chat("first", "agent", startTime, harness.Now()).Usage(100, 10)))
			before := waitUntilDrained(t, collector)

			test.interrupt(collector)
			resumed := harness.Now()
			second := trace.Chat("second", "agent", resumed, harness.Now()).Usage(100, 10)
			agent := trace.Agent("agent", "", startTime, harness.Now()).Usage(200, 20)
			require.NoError(t, sender.Deliver(tracetest.Request(second, agent)))
			after := waitUntilDrained(t, collector)

			role := "unverified"
			verdict := "incomplete"
			unverified := 100
			if test.keepsState {
				role = "rollup"
				verdict = "clean"
				unverified = 0
			}
			assertEachOnce(t, sender.Acknowledged(), backend.Spans())
			assertHealthy(t, backend, corpus.Tokens{Input: 200, Output: 20})
			evaluated := indexSpans(backend)[harness.KeyOf(agent.Span)]
			assert.Equal(t, role, getAnnotation(evaluated, "usage.role"))
			assert.Equal(t, verdict, getAnnotation(evaluated, "verdict"))
			assert.Equal(t, 200, before.SumValidator("tokens_counted", "type=input")+after.SumValidator("tokens_counted", "type=input"))
			assert.Equal(t, unverified, after.SumValidator("tokens_unverified", "type=input"))
			assert.Zero(t, before.SumValidator("runs"))
			assert.Equal(t, 1, after.SumValidator("runs", "verdict="+verdict))
		})
	}
}

// The agent arrives first, so its total is counted, and its calls are forwarded as duplicates of it.
func TestKillWhileAnAgentIsRetriedKeepsTokenTotals(t *testing.T) {
	t.Parallel()
	sender, collector, backend := startPipeline(t, shortDecisionWait, fileStorage)
	run := harness.NewLoad(1).Run()
	backend.Refuse(func(request ptrace.Traces) error {
		if harness.CountSpans(request)[harness.KeyOf(run.Agent)] > 0 {
			return harness.Unavailable(request)
		}
		return nil
	})
	sender.Send(harness.Request(run.Agent))
	harness.WaitUntil(t, "the agent to be refused", func() bool { return backend.Refused() > 0 })
	sender.Send(harness.Request(run.Children...))
	backend.WaitForSpans(harness.CountSpans(harness.Request(run.Children...)))
	require.Equal(t, "duplicate", getAnnotation(indexSpans(backend)[harness.KeyOf(run.Children[0])], "usage.role"))
	// The delivery must be in storage, or the whole run is evaluated again.
	refused := backend.Refused()
	harness.WaitUntil(t, "two more attempts", func() bool { return backend.Refused() >= refused+2 })

	collector.Kill()
	backend.Refuse(nil)
	collector.Start()

	backend.WaitForSpans(sender.Acknowledged())
	waitUntilDrained(t, collector)
	assertEachOnce(t, sender.Acknowledged(), backend.Spans())
	assertHealthy(t, backend, run.BilledTokens)
}
