package telemetry

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
)

var errUnavailable = errors.New("down")

func newTelemetry(t *testing.T) (*Telemetry, *streamtest.Signals) {
	signals := streamtest.NewSignals()
	report, err := New(signals.Settings, nil, Gauges{HeldBytes: streamtest.Zero, Limit: streamtest.Zero, TraceStates: streamtest.Zero, StalledTenants: streamtest.Zero, StalledRecords: streamtest.Zero})
	require.NoError(t, err)
	return report, signals
}

func TestSpansAddUpAcrossTheShutdown(t *testing.T) {
	for stored, failed := range map[bool]int{true: 2 + 6, false: 2 + 6 + 82} {
		report, signals := newTelemetry(t)
		report.Spans.AddHeld(100)
		report.Spans.AddPassedThrough(1, true)
		report.Spans.AddPassedThrough(2, false)
		report.Spans.RemoveHeld(3, 4)
		report.Spans.AddSendOutcome(sendqueue.Outcome{Destination: memorylimit.Quarantine, Accepted: 5, Lost: 6})
		assert.Equal(t, 82, signals.SumMetric(t, "held_spans"))
		report.Shutdown(stored)
		// A call to the next consumer may return after the shutdown.
		report.Spans.AddSendOutcome(sendqueue.Outcome{Accepted: 7})
		for name, expected := range map[string]int{"received": 103, "forwarded": 6, "quarantined": 5, "dropped": 3, "discarded": 4, "failed": failed} {
			assert.Equal(t, expected, signals.SumMetric(t, "spans_"+name), name)
		}
		assert.Equal(t, 1, signals.Logs.FilterField(zap.Int("spans", 82)).Len())
	}
}

type fakeHost struct {
	component.Host
	statuses []componentstatus.Status
}

func (h *fakeHost) Report(event *componentstatus.Event) {
	h.statuses = append(h.statuses, event.Status())
}

func TestStatusIsOKOnceEveryErrorIsCleared(t *testing.T) {
	const failing, ok = componentstatus.StatusRecoverableError, componentstatus.StatusOK
	report, _ := newTelemetry(t)
	h := new(fakeHost)
	report.SetHost(h)
	report.ClearRefusalStatus()
	for range 2 {
		report.RecordRetry(errUnavailable)
		require.ErrorIs(t, report.RecordRefusal(RefusedDownstream, 1, errUnavailable), errUnavailable)
	}
	report.RecordRecovery()
	assert.Equal(t, []componentstatus.Status{failing, failing}, h.statuses)
	report.ClearRefusalStatus()
	report.ClearRefusalStatus()
	assert.Equal(t, []componentstatus.Status{failing, failing, ok}, h.statuses)
}

func TestLossesAreLoggedOncePerServiceAndInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		report, signals := newTelemetry(t)
		logLosses := func(services int) int {
			for i := range 2 * services {
				report.LogLoss(sendqueue.Loss{Service: fmt.Sprint(i % services), Spans: 1, Err: errUnavailable})
			}
			return len(signals.Logs.TakeAll())
		}
		assert.Equal(t, 2, logLosses(2))
		assert.Equal(t, maxLogLimiterKeys-2, logLosses(2*maxLogLimiterKeys))
		<-time.After(logInterval)
		assert.Equal(t, 3, logLosses(3))
	})
}

func TestSanitizeNameReplacesControlCharacters(t *testing.T) {
	assert.Equal(t, "a_b_[2J_c_é\ufffd", sanitizeName("a\nb\x1b[2J\u202ec\u2028é\xff"))
}
