// Package usage decides which of a trace's token counts were billed, so that
// the counted tokens add up to the provider's total.
//
// Package genai has already corrected each span's counts, and package modelcall has grouped the spans that record
// one call. A roll-up only sums other spans, and a duplicate is a second record of one call. Neither counts.
//
// # What counts
//
//   - A model call counts once, on its primary span. Each attempt of a retried tool counts once.
//   - A wrapper or a hosted run (see package modelcall) is a roll-up. If any call inside a wrapper lacks usage, the
//     wrapper's excess over the other calls counts.
//   - A cached response is a duplicate. An agent's total may include it or not.
//   - An agent or a step with own model calls that have usage is a roll-up, whether or not it includes sub-agents or
//     cached input, and whether it sums the reported or the corrected counts. Its excess over those calls is
//     unexplained, unless late calls explain it before the trace's timeout.
//   - An agent whose calls are detached, beside it or under its caller, is a roll-up too. The calls are attributed to
//     it, and not to the caller.
//   - An agent without model spans is a roll-up if its usage is the sum of the calls that other traces record in its
//     time and its conversation. While only some of those have arrived, its tokens are deferred. If it has counted
//     before any arrived, theirs are deferred instead, and once they add up they count only what its total omits.
//     If its own calls then arrive and explain its total, the others count after all, at their traces' timeouts,
//     unless they record the same calls.
//   - A step with exactly the counts of an earlier model call in its run, or of the one around it, is a duplicate.
//   - Any other span is the only record of its usage, and counts. If its usage is large enough to include what its
//     descendants count, that is subtracted.
//
// A tool's own usage is never part of its agent's total. Embeddings don't make an agent a roll-up, since few
// agents' totals include them. If a span's own total can't be reconciled with its input and output, those count as
// reported, and the excess is unexplained input.
//
// # Deferred tokens
//
// Counted tokens can't be subtracted. So while a missing span could lower the sum, a release counts a lower bound
// and defers the rest. The command has all spans, and defers nothing. These spans have deferred tokens:
//
//   - The only record of some usage, if spans with usage in its time lack a parent that could put them beneath it.
//     It defers what they may account for, or everything if one of them could be its own model call.
//   - An agent that is the only record of its usage, if calls beside it in its time add up to less than its total, and
//     a tool, a response id or another library shows that they may be its own. It defers their sum.
//   - An agent that is the only record of its usage, if another library's agent beside it has its times and counts.
//   - A model span, if a span in its time lacks a parent, and would be the same call or a part of it were that parent
//     beneath the model span.
//   - A model span in a trace whose root has arrived, if smaller calls of its process in its time lack a parent.
//   - A model span whose model is named only by an ancestor that has not arrived, as in Codex.
//   - A model span that may be a cache hit: it has a response id and the counts of an earlier call, of which only
//     another library's record or a total has arrived.
//   - A model span with a response id that took at most 250 ms, after an agent or a step whose total may include the
//     call that it repeats. This does not apply if the trace's first call shows that billed calls are as fast.
//   - A model span in a loop with running totals, while the loop's tool or first call is missing. It defers the
//     previous total.
//   - A step outside any known run, with the counts of a model call that ended within [MaxParserDelay] before it.
//
// A missing parent alone defers nothing. So the calls of an agent that is still open count at once, as does a run
// whose caller's spans go to another backend.
//
// Deferred tokens count as a [Remainder] when a later span proves them, or else at the trace's timeout. Metrics have
// a remainder under the service, model and agent of the span that reported it. It is written on a span of the
// release that proves it, so that the sum over all spans stays exact. If that release holds no span, as can happen
// under hold: gen_ai, it is written at the next. Deferred tokens become unverified if the trace state is compacted
// or evicted before the timeout, and at a shutdown without storage.
//
// # Late spans
//
// A late span counts only what it adds to the released spans that may repeat it. If an agent's total has counted
// before its model calls arrive, they are exported as duplicates until they exceed it. A more complete record of a
// released call counts the difference. A copy of a released span gets the stored decision, and counts nothing.
// A call that was released as the duplicate of another trace's counts after all if a late span shows two calls. That
// happens at once in the late span's trace, and at the timeout in the other.
//
// # Cost
//
// The provider, tier, counts and reported cost of a call are merged from all of its spans in a trace. Between
// traces, the record that counts the call decides. A released span keeps its cost. A late record that raises the
// call's price carries the difference as its own cost. It can't lower the cost, or price tokens that were released
// unpriced. A model span without usage still has its fee or its reported cost, and a cached response has neither.
//
// Usage that is only on an agent or a step is priced by the model that this span names, or that all of its model
// spans name. In the second case their provider and tier apply, and it is unpriced if their prices differ. Such a
// sum never gets the price of a long prompt.
//
// # Shares
//
// A turn's output tokens are divided equally among the tool calls that it requested, and go to each call's first
// attempt. If an agent records its turns as usage events in the right order, an event belongs to the tools that
// start after it and before the next event.
package usage
