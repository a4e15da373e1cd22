// Package tracestate keeps the state of released traces, so that their late spans can be evaluated.
//
// # Eviction order
//
// Memory is reclaimed from the tenant that uses most, and within it from the service that uses most. So a service with
// many open traces, such as one whose root spans are exported elsewhere, loses only its own states. The shard evicts
// that service's states in this order:
//
//  1. States without GenAI spans are dropped, and then those of finished traces.
//  2. The state of an open trace loses its log index, which only saves time.
//  3. That state is compacted to the few hundred bytes that token accounting needs. Counted tokens stay exact, deferred
//     ones become unverified, and the verdict is incomplete, since findings may be missed.
//  4. Compacted states are dropped, and counted in outlines_dropped. Their later spans are evaluated as after a restart
//     without storage.
package tracestate
