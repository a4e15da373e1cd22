package processor_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

var errDown = errors.New("backend is down")

// failAndSpoil empties the batch before it fails, as a mutating consumer may.
func failAndSpoil(_ context.Context, batch ptrace.Traces) error {
	batch.MoveTo(ptrace.NewTraces())
	return errDown
}

func hang(ctx context.Context, _ ptrace.Traces) error {
	<-ctx.Done()
	return ctx.Err()
}

type downstream = func(context.Context, ptrace.Traces) error

func failForStuck(fail downstream) downstream {
	return func(ctx context.Context, batch ptrace.Traces) error {
		if getTenant(ctx) == "stuck" {
			return fail(ctx, batch)
		}
		return nil
	}
}

func failQuarantine(_ context.Context, batch ptrace.Traces) error {
	if corpus.Value(batch.ResourceSpans().At(0).Resource().Attributes(), "quarantined").Bool() {
		return errDown
	}
	return nil
}

func TestDownstream(t *testing.T) {
	runWithFakeClock(t, "is retried from an unmodified copy", func(t *testing.T) {
		r := startProcessor(t, "")
		r.setDownstream(failAndSpoil)
		r.sendAndWait(newHealthyRun(tr)...)
		advanceClock(10 * time.Minute)
		assert.Equal(t, 4, r.sumMetric("held_spans"))
		r.setDownstream(nil)
		advanceClock(time.Minute)
		assert.Equal(t, healthyRunTokens, r.result().Tokens)
		assert.Len(t, r.listSpanNames(), 4)
		assert.Equal(t, []componentstatus.Status{componentstatus.StatusRecoverableError, componentstatus.StatusOK}, r.statuses)
		assert.Less(t, r.logs.Len(), r.sumMetric("send_retries")+1, "logs are limited")
	})
	runWithFakeClock(t, "is not retried after a permanent error", func(t *testing.T) {
		r := startProcessor(t, "")
		r.setDownstream(func(context.Context, ptrace.Traces) error { return consumererror.NewPermanent(errDown) })
		r.sendAndWait(newHealthyRun(tr)...)
		assert.Equal(t, 4, r.sumMetric("spans_failed"))
		assert.Zero(t, r.sumMetric("send_retries"))
		r.assertSpanBalance()
	})
	runWithFakeClock(t, "a failing quarantine neither holds up nor repeats the rest", func(t *testing.T) {
		r := startProcessor(t, "action: quarantine")
		r.setDownstream(failQuarantine)
		for i := range tracetest.Trace(10) {
			r.sendAndWait((i+1).Agent("agent", "", 0, 100), (i+1).Tool("tool", "agent", 50, 800))
		}
		assert.Len(t, r.listSpanNames(), 10)
		r.setDownstream(nil)
		advanceClock(time.Minute)
		assert.Len(t, r.listSpanNames(), 20)
		assert.Equal(t, 10, r.sumMetric("spans_quarantined"))
	})
}

func TestShutdown(t *testing.T) {
	runWithFakeClock(t, "flushes, and then refuses", func(t *testing.T) {
		r := startProcessor(t, "")
		r.send(newHealthyRun(tr)...)
		r.stop()
		assert.Equal(t, healthyRunTokens, r.result().Tokens)
		assert.Equal(t, "shutdown", r.getAttribute("agent", "release"))
		err := r.consumeAs("", tracetest.Request(newHealthyRun(tr2)...))
		require.Error(t, err)
		assert.False(t, consumererror.IsPermanent(err))
	})
	runWithFakeClock(t, "is safe without a start", func(t *testing.T) {
		newTestProcessor(t, genaivalidatorprocessor.NewFactory(), "storage: store").stop()
	})
	ignoreContext := func(context.Context, ptrace.Traces) error {
		<-time.After(time.Hour)
		return errDown
	}
	for name, fail := range map[string]downstream{"failing": failAndSpoil, "hanging": hang, "context-ignoring": ignoreContext} {
		runWithFakeClock(t, "ends in time with a "+name+" consumer", func(t *testing.T) {
			r := startProcessor(t, "shutdown_timeout: 3s")
			r.setDownstream(fail)
			r.send(newHealthyRun(tr)...)
			began := time.Now()
			r.stop()
			assert.LessOrEqual(t, time.Since(began), 3*time.Second)
			assert.Equal(t, 1, r.logs.FilterMessageSnippet("are lost").Len())
			advanceClock(2 * time.Hour)
			assert.Equal(t, 4, r.sumMetric("spans_failed"))
		})
	}
}

func TestTenants(t *testing.T) {
	const yaml = "metadata_keys: [X-Tenant], metadata_cardinality_limit: 2"
	runWithFakeClock(t, "are kept apart and passed on", func(t *testing.T) {
		r := startProcessor(t, yaml)
		require.NoError(t, r.consumeAs("a", tracetest.Request(newIssuingRun(tr, idA)...)))
		require.NoError(t, r.consumeAs("b", tracetest.Request(tr.Tool("tool", "agent", 50, 5000), tr2.Tool("orphan", "", 110, 200).Call(idA))))
		advanceClock(pastDecisionWait)
		assert.Equal(t, []string{"violation orphaned_tool orphan"}, r.listFindings())
		assert.Nil(t, r.getAttribute("orphan", "issuer.span_id"))
		for i, batch := range r.output() {
			for span := range corpus.Spans(batch) {
				expected := map[string]string{"agent": "a", "chat": "a", "tool": "b", "orphan": "b"}[tracetest.Name(span.SpanID())]
				assert.Equal(t, expected, r.tenants[i])
			}
		}
	})
	runWithFakeClock(t, "free their slot when idle", func(t *testing.T) {
		r := startProcessor(t, yaml)
		request := tracetest.Request(newHealthyRun(tr)...)
		require.NoError(t, r.consumeAs("a", request))
		require.NoError(t, r.consumeAs("b", request))
		err := r.consumeAs("c", request)
		require.ErrorContains(t, err, "metadata_cardinality_limit")
		assert.False(t, consumererror.IsPermanent(err))
		assert.Equal(t, 4, r.sumMetric("spans_refused", "reason=tenants"))
		advanceClock(pastDecisionWait)
		require.NoError(t, r.consumeAs("c", request))
	})
}
