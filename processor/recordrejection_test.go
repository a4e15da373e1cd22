package processor_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// failRecordsOfService returns err for each request that has a record of service.
func failRecordsOfService(service string, err error) func(context.Context, plog.Logs) error {
	return func(_ context.Context, request plog.Logs) error {
		for _, resource := range request.ResourceLogs().All() {
			if name, _ := resource.Resource().Attributes().Get("service.name"); name.Str() == service {
				return err
			}
		}
		return nil
	}
}

func TestARejectedRecordLosesOnlyItself(t *testing.T) {
	const runCount = 300
	for name, isInvalid := range map[string]func(tracetest.Trace) bool{
		"one record":           func(trace tracetest.Trace) bool { return trace == 77 },
		"every third record":   func(trace tracetest.Trace) bool { return trace%3 == 0 },
		"all but five records": func(trace tracetest.Trace) bool { return trace%60 != 0 },
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			disk := newFakeStorage()
			r, sink := startWithRecords(t, "storage: store", disk)
			sink.setResponse(failRecordsOfService("invalid", consumererror.NewPermanent(errLogsUnavailable)))
			invalidCount := 0
			r.sendAndWait(listRuns(1, runCount, func(trace tracetest.Trace) tracetest.Span {
				if !isInvalid(trace) {
					return newFinishedRun(trace)
				}
				invalidCount++
				return newFinishedRun(trace).WithService("invalid")
			})...)
			assert.Len(t, sink.readEmitted().Runs, runCount-invalidCount)
			assert.Zero(t, sink.readEmitted().CopyCount)
			assert.Equal(t, runCount-invalidCount, r.sumMetric("records_sent"))
			assert.Equal(t, invalidCount, r.sumMetric("records_dropped", "reason=rejected"))
			assert.Empty(t, disk.listKeys("logs/"))
			advanceClock(pastRunTimeout)
			assert.Zero(t, r.sumMetric("held_bytes"))
		})
	}
}

func TestARecordThatExhaustsItsRetriesLosesOnlyItself(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		r, sink := startWithRecords(t, "retry_on_failure: {max_elapsed_time: 5m}")
		sink.setResponse(failRecordsOfService("invalid", errLogsUnavailable))
		r.sendAndWait(append(listRuns(1, 20, newFinishedRun), newFinishedRun(21).WithService("invalid"))...)
		for _, run := range listRuns(22, 60, newFinishedRun) {
			r.sendAndWait(run)
		}
		assert.Len(t, sink.readEmitted().Runs, 80)
		assert.Equal(t, 1, r.sumMetric("records_dropped", "reason=rejected"))
	})
}

func TestACrashDuringBisectionLosesNoRecord(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		disk := newFakeStorage()
		r, sink := startWithRecords(t, "storage: store, num_shards: 1", disk)
		responses := []error{consumererror.NewPermanent(errLogsUnavailable), nil}
		sink.setResponse(func(context.Context, plog.Logs) (err error) {
			if len(responses) == 0 {
				return errLogsUnavailable
			}
			err, responses = responses[0], responses[1:]
			return err
		})
		r.sendAndWait(listRuns(1, 8, newFinishedRun)...)
		require.Len(t, sink.readEmitted().Runs, 4)

		_, restartedSink := startWithRecords(t, "storage: store", disk.snapshot())
		advanceClock(time.Minute)
		assert.Len(t, corpus.ReadEmitted(slices.Concat(sink.listRequests(), restartedSink.listRequests())...).Runs, 8)
	})
}

// newExporterError returns a permanent error of an OTLP exporter, as a connector passes it on.
func newExporterError(code codes.Code, message string) error {
	return errors.Join(consumererror.NewPermanent(status.Error(code, message)))
}

func TestAPipelineThatRejectsAllRecordsGetsFewRequests(t *testing.T) {
	const runCount = 2000
	runWithFakeClock(t, "", func(t *testing.T) {
		r, sink := startWithRecords(t, "")
		requestCount := 0
		sink.setResponse(func(context.Context, plog.Logs) error {
			requestCount++
			time.Sleep(10 * time.Millisecond)
			return newExporterError(codes.InvalidArgument, "rejected")
		})
		r.sendAndWait(listRuns(1, runCount, newFinishedRun)...)
		assert.Equal(t, runCount, r.sumMetric("records_dropped", "reason=rejected"))
		assert.Less(t, requestCount, 1100)
	})
}

func TestRecordsWaitUntilACredentialOrAURLIsCorrected(t *testing.T) {
	const runCount = 200
	errNoLogsService := newExporterError(codes.Unimplemented, "unknown service")
	for name, c := range map[string]struct {
		err         error
		yaml        string
		hasAccepted bool
	}{
		"expired token":                {err: newExporterError(codes.Unauthenticated, "expired"), hasAccepted: true},
		"missing permission":           {err: newExporterError(codes.PermissionDenied, "forbidden")},
		"wrong URL":                    {err: newExporterError(codes.Unimplemented, "error exporting items, request to /log responded with HTTP Status Code 404")},
		"backend stops taking logs":    {err: errNoLogsService, hasAccepted: true},
		"attributes without a backend": {err: errNoLogsService, yaml: "records: {attributes: [user.id]}"},
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			disk := newFakeStorage()
			r, sink := startWithRecords(t, "storage: store, "+c.yaml, disk)
			if c.hasAccepted {
				r.sendAndWait(newFinishedRun(runCount + 1))
			}
			acceptedCount, requestCount := len(sink.readEmitted().Runs), 0
			sink.setResponse(func(context.Context, plog.Logs) error {
				requestCount++
				return c.err
			})
			r.sendAndWait(listRuns(1, runCount, newFinishedRun)...)
			assert.Zero(t, r.sumMetric("stalled_records"))
			advanceClock(time.Hour)
			assert.Equal(t, runCount, r.sumMetric("stalled_records"))
			assert.Less(t, requestCount, 200)

			_, restartedSink := startWithRecords(t, "storage: store, "+c.yaml, disk.snapshot())
			sink.failWith(nil)
			advanceClock(2 * time.Minute)
			assert.Len(t, sink.readEmitted().Runs, acceptedCount+runCount)
			assert.Len(t, restartedSink.readEmitted().Runs, runCount)
			assert.Zero(t, r.sumMetric("records_dropped")+r.sumMetric("stalled_records"))
		})
	}
}

func TestAWrongCredentialOrURLDelaysNoShutdown(t *testing.T) {
	for name, err := range map[string]error{
		"missing permission": newExporterError(codes.PermissionDenied, "forbidden"),
		"wrong URL":          newExporterError(codes.Unimplemented, "error exporting items, request to /log responded with HTTP Status Code 404"),
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			r, sink := startWithRecords(t, "")
			sink.failWith(err)
			r.sendAndWait(newHealthyRun(tr)...)
			startTime := time.Now()
			r.stop()
			assert.Less(t, time.Since(startTime), time.Second)
			assert.Equal(t, 1, r.sumMetric("records_dropped", "reason=shutdown"))
		})
	}
}

func TestATracesOnlyBackendCausesNoAlertAndNoBacklog(t *testing.T) {
	runWithFakeClock(t, "", func(t *testing.T) {
		r, sink := startWithRecords(t, "")
		sink.failWith(newExporterError(codes.Unimplemented, "unknown service"))
		r.sendAndWait(newHealthyRun(tr)...)
		r.sendAndWait(newHealthyRun(tr2)...)
		advanceClock(time.Hour)
		assert.Equal(t, 2, r.sumMetric("records_dropped", "reason=unsupported"))
		assert.Equal(t, 2, r.sumMetric("records_dropped")+r.sumMetric("stalled_records"))
		assert.Equal(t, 1, r.logs.FilterMessageSnippet("does not accept logs").Len())
	})
}

// While a token is rotated, only some of a backend's servers accept it.
func TestIntermittentFailuresLoseNoRecord(t *testing.T) {
	const runCount = 100
	forEachSeed(t, 10, func(t *testing.T, random *rand.Rand) {
		r, sink := startWithRecords(t, "retry_on_failure: {max_elapsed_time: 1m}")
		sink.setResponse(func(context.Context, plog.Logs) error {
			return []error{nil, errLogsUnavailable, nil, newExporterError(codes.Unauthenticated, "unknown token")}[random.IntN(4)]
		})
		for _, run := range listRuns(1, runCount, newFinishedRun) {
			r.sendAndWait(run)
		}
		advanceClock(time.Hour)
		assert.Len(t, sink.readEmitted().Runs, runCount)
	})
}
