// Package sharedstate shares trace state and index entries between replicas, through a storage
// extension such as redis_storage. docs/architecture.md describes the protocol.
//
// A trace's releases are serialized by a lock, and each appends to the trace's shared state log.
// Index entries are merged without a lock. No method waits for the storage, except at the start and the shutdown.
//
// # Timing
//
// The shared index entries are call ids, response ids with their cached flags, the model calls of a conversation,
// token conventions and the times of runs. An entry reaches the storage within three quarters of
// decision_wait_after_root_received once its trace is idle, and otherwise within half of decision_wait.
//
// A trace that has moved while another replica still holds its earlier spans waits for the whole decision_wait. A run
// whose tool call is executed in another trace waits [PublishDelay] longer than that, unless the tool is known to violate
// a rule, since the tool's replica may find a leak only at its own release. Logged call ids are read while a held model
// span lists none, at each release, and at an open trace's timeout.
//
// A trace also waits [PublishDelay] longer if one of its tools has the times of a run that is not known to be the root
// run of another trace. That trace may have moved, and its replica may find the root only at its own release.
//
// A part of a trace without GenAI spans is shared only if another replica has GenAI spans of that trace, or when its
// replica stops. A crash loses it.
//
// # Outages
//
// A release waits up to [Timeout] for its index entries, as long again for each further 2,048 ids, and up to 32 seconds
// for a lock that other replicas contend for. If memory is short, it waits one second in all. Any operation fails after two
// seconds. After a failure no release waits until the storage answers again, and each replica evaluates what it has:
//
//   - A whole run whose total equals its calls gets its ordinary verdict. Any other run is incomplete, and gets no
//     finding that depends on a missing span.
//   - The tokens of an agent or a tool beyond its known calls are unverified.
//   - A model call outside every run is unverified if it has a response id, as an LLM gateway's does, since the
//     application's record may have counted.
//   - A model call with a missing ancestor is unverified if it arrived over 15 seconds after its end, or ended while
//     another replica could still release its agent. With all its ancestors, it is unverified only if both hold, since
//     it may then be a copy. Other model calls count.
//   - The timeout of a trace that began before the outage ended is reported once the storage is back. Its run is
//     incomplete, and its deferred tokens are unverified.
//
// # Commands
//
// These are the approximate numbers of Redis commands:
//
//	7    a release with GenAI spans: 6 if its totals equal its calls, 10 if it is incomplete, and
//	     1 more if it is complete and a replica has started or stopped within run_timeout
//	1    a trace without GenAI spans: 2 if it is incomplete, or a replica has just started or stopped
//	4    a response id
//	3    a model call with cache or reasoning counts and no response id
//	3    a call id
//	3    a conversation id on model spans, per release
//	3    an agent
//	1.5  a tool
//
// For run_timeout after a replica has started or stopped, an incomplete trace takes one more read each time it
// publishes its entries, until its first lease on that replica.
//
// The bytes written for a long run grow linearly with its spans. Concurrent traces share round trips, but one
// trace's reads are mostly sequential.
package sharedstate
