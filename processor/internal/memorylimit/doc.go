// Package memorylimit accounts for all memory that the processor keeps, in total and
// per tenant, and decides on admission and eviction. Its callers free the memory.
//
// Held spans, trace state, the correlation index and undelivered log records share one limit, which [NewLimits]
// divides. Trace state fills free memory up to 75% of the limit, and is evicted in favor of spans until it is down to
// 25%. The index takes at most 19%, and then evicts its oldest entries. Log records get what is left below 87.5%, and
// at least 3%. Evaluation takes working memory outside the limit, about 1 kB per span of the trace.
//
// # Thresholds
//
// A queue is stalled if it has had only errors for 2 seconds, or no response for 5. As spans fill the limit:
//
//   - At 62.5%, a tenant with a stalled queue is refused if there can be other tenants, unless it uses almost nothing.
//   - At 75%, or at 62.5% while a queue is stalled, held spans are compressed as far as it takes to stay there.
//   - At 81%, traces are released early, from the tenant that holds most. Undeliverable spans raise this threshold,
//     so that other traces can still be held.
//   - At 87.5%, requests wait, and those of a tenant with a stalled queue are refused. The rest of the limit is for
//     batches being sent, and for tenants that use little.
//   - At 100%, if undeliverable spans of other tenants fill the memory, a request is forwarded without evaluation.
//
// If waiting can free no more memory, one request is admitted even if it is larger than the limit. Likewise, one
// batch at a time may be sent while the memory is full, until those that get no response exceed the limit by 3%.
package memorylimit
