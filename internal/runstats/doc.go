// Package runstats computes the statistics of a release from an assembled trace: totals
// by run and by model, run counts, and the attribution of cost to agents.
//
// # Run counts
//
// The metric runs counts a run once, when its root span is released or its trace times out, with the verdict at that
// time. violating_runs counts it once if it violates any rule, and faulty_runs once per rule, however late the proof
// arrives. So a run whose tool ends a minute after the agent is clean in the first, and counts in the other two.
//
//   - A sub-agent in another service is also a run of that service. A violation inside it counts there, and not for
//     its caller. A tool that outlives a run counts for that run's service, wherever the tool ran.
//   - The GenAI spans outside every run count together as one run.
//   - An agent whose parent is missing may be a run, or a sub-agent of one that is still open. Of several such agents
//     in one trace and service, one counts at once, and the others wait for their parents or for the timeout. An agent
//     whose ancestors lead to a server span or a remote parent always counts at once.
//   - tool_calls_executed counts a tool under the service that requested it, and an orphan under its own service.
//
// # Tools in other traces
//
// A joined orphan is part of the run that requested it, and is no run of its own. Its tokens, cost and violations
// count for that run, under that run's service. The same holds for a tool that has leaked into a run of another
// trace, which makes both runs faulty. The result is independent of the order of arrival and of the replica, except
// where a counter would have to be decremented:
//
//   - A run that is released before its orphan is known stays clean in runs.
//   - A step that is released before the orphan beneath it arrives has counted as a run.
//   - A leaked tool that is released before its issuer leaves its tokens and cost with the agent that it ran under.
//   - An orphan with a call id whose issuer never arrives counts as a run only correlation.window after its release,
//     or at a shutdown without storage. Its finding counts at once.
//   - An orphan is in no run's or agent's counts if its issuer's trace state has expired, or was evicted or compacted,
//     or if the process crashed between the writes of the two traces. It is still in findings, tokens_counted and cost.
//
// # Cost attribution
//
// The metric cost rises when a call is released, under the service that recorded it. agent_cost rises once the agent
// has arrived too, under the agent's service, and omits the calls outside every run. Within one trace, a tool
// outside the agent that was waiting for it counts for that agent, if its call id is unique and it has no link.
package runstats
