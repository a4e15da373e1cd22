// Package sendqueue merges released traces into batches, and sends them to the next
// consumer until it has accepted every span that it would accept alone.
//
// An [Item] waits in the [Queue] of its tenant and destination. The stages, each of
// which wraps the next, are:
//
//	Queue and retryPolicy  select a batch, and take back the spans that failed
//	job                    runs an isolation test, and then sends the batch
//	bisector               finds the spans that cause a failure, and delivers the others
//	throttle               waits for a delay that the backend has requested
//	buildRequest           builds the annotated pdata for the next consumer
//
// # Retry policy
//
// The policy loses no span to an outage, to throttling or to random failures, however long they last. It also keeps
// a span that always fails from blocking the others. The intervals are those of retry_on_failure.
//
//  1. New spans are sent at once, in batches of up to 1 MiB.
//  2. A failed batch is retried with backoff, at most eight batches per interval, and at once when any span is accepted.
//  3. If it fails again, some of its spans are sent alone, as probes. If one is accepted, the batch is bisected, which
//     delivers all valid spans.
//  4. A batch with a permanent error is bisected at once, and the spans that get the error are lost. After 16 rejected
//     probes in a row, as with a wrong credential, at most one span in ten is sent a second time.
//  5. Spans that fail again although others were accepted are isolated: they have their own batches and backoff.
//  6. An isolation test sends such spans alone, directly before another batch. They fail it if only that batch is accepted.
//  7. They are dropped after eight failed tests and max_elapsed_time, or after three failed tests if isolated spans
//     take over a quarter of the memory limit.
//  8. An accepted isolated span indicates throttling. For ten minutes none is then dropped for memory, nor for age if
//     that span had failed three tests.
//  9. A delay that the backend requests pauses the queue for up to five minutes, or only the isolated spans if just those
//     get it. It never fails a test. Each queue learns of a delay from its own request.
//  10. If a batch is throttled again directly after that delay, batches shrink to an eighth, and then grow back.
//
// If the error names the spans that failed, as a consumererror.Traces does, only those are retried. If one of two
// exporters rejects a batch permanently while the other has a retryable error, the batch is retried. If one of two
// exporters is down, the other gets up to about 15 copies of a span in ten minutes, or 20 of an isolated span.
//
// If the memory is full and nothing has been accepted for max_interval, [Queue.ProbeHalfOpen] forwards one request per
// backoff interval instead of refusing it. If that request is accepted, it is not evaluated.
package sendqueue
