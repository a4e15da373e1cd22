package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

func TestHoldNoneForwardsAtOnceAndCountsAResentRequestOnce(t *testing.T) {
	t.Parallel()
	sender, collector, backend := startPipeline(t, longDecisionWait, fileStorage, newValidatorOverlay("hold: none"))
	load := harness.NewLoad(1)
	request := load.Request(20)

	backend.Refuse(harness.Unavailable)
	require.Error(t, sender.Export(request), "the backend's failure reaches the sender")
	backend.Refuse(nil)
	require.NoError(t, sender.Export(request))
	require.Len(t, backend.Batches(), 1, "the request is delivered before it is acknowledged")
	expected, err := new(ptrace.ProtoMarshaler).MarshalTraces(request)
	require.NoError(t, err)
	actual, err := new(ptrace.ProtoMarshaler).MarshalTraces(backend.Traces()[0])
	require.NoError(t, err)
	assert.Equal(t, expected, actual)

	harness.WaitUntil(t, "the runs", func() bool { return collector.Metrics().SumValidator("runs", "verdict=clean") == 20 })
	assert.EqualValues(t, load.BilledTokens.Input, collector.Metrics().SumValidator("tokens_counted", "type=input"))
	collector.Terminate()
	assert.Len(t, backend.Batches(), 1, "nothing is sent again")
}
