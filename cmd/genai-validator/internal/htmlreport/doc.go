// Package htmlreport writes a report as one page that makes no request. The page
// holds a summary that needs no JavaScript, compressed data, and the script that explores it.
//
// # Filters
//
//   - The search keeps the runs with the text in their own or their findings' trace id or span id, in the name of a
//     service, an agent, a model, a rule or a tool with a finding, or in a value of --attribute. It also takes the trace
//     id from a pasted traceparent or URL.
//   - A service keeps the findings, tokens and calls of its own spans. Its runs are those that it starts, and those in
//     which it has a finding. If their tokens are counted in another service, such as a gateway, the page names it.
//   - A level, a rule or a baseline status keeps the findings that match, and the runs that have them with their tokens.
//   - A model or an agent keeps its tokens, and the runs in which it takes part.
//
// The cards and the tables count each token once. A run's row includes its joined orphans, and its sub-agents in
// other services. Those have rows too, so the rows can add up to more.
//
// The URL's fragment has the filters, the open run and the selected finding. It consists of names and ids, so that it
// is also valid for a later report with more input:
//
//	#service=shop&level=violation&run=TRACE_ID-SPAN_ID&finding=tool_outlives_agent-SPAN_ID
//
// # Sampling
//
// Past the limit on runs, the most severe are listed, below a summary of the whole input. Past the limit on
// waterfalls, they are taken round-robin from several lists: each service's worst runs for each rule and each verdict,
// and the worst, most expensive, longest and newest runs overall. Every listed run keeps its figures and findings. In a
// waterfall with too many spans, those with findings come first.
package htmlreport
