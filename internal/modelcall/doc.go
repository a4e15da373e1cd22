// Package modelcall groups the spans of a trace that record the same call to a model.
// It matches them by response id, then by nesting, then by overlapping times.
//
// # One call or two
//
// Counts are compared after their correction. They are equal if they differ only by the cached or reasoning tokens
// that one of the two spans has. Two spans record one call in these cases:
//
//   - They share a unique response id. With an id that is short or a counter, their counts must be equal too.
//   - They are parent and child with equal counts, even if the inner one has another response id or no operation.
//     With different counts the model must be the same, and the outer counts are taken for an estimate.
//   - They overlap in time, come from different libraries, and have equal counts, compatible model names and no
//     conflicting response ids. If either lacks usage, both ends must agree within 10 ms.
//
// Spans in different dialects come from different libraries, even under one scope. Package correlate also matches
// overlapping spans of different traces, if both have usage and the same resource, and one of them is in no run.
//
// The most complete record counts, and among equals the inner one or the first to end. It takes the cached and
// reasoning tokens that only another record reports, since those have prices of their own. A cache hit that repeats
// a response id therefore counts nothing.
//
// # Model spans that contain other calls
//
//   - A wrapper has several calls to its model inside it, as the span around a tool loop does.
//   - A hosted run has an agent inside it, and its usage equals what its descendants count.
//   - A span with its own response id is a separate call if its counts are too low to be the sum of the calls inside
//     it, and equal none of them. It stayed open while its tools ran.
package modelcall
