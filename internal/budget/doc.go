// Package budget sums the work of each top-level run, and finds the runs that are newly over budget.
//
// While parents are missing, a run is known only in fragments. A fragment that is over
// budget proves that its run is, so it is reported without waiting for the rest:
//
//   - Model calls, tools and steps with the same missing parent are one account. Several steps may also be separate
//     graphs, so a violation that depends on them is only suspected.
//   - Agents with the same missing parent are separate accounts, since that parent may be a batch job. If it turns
//     out to be an agent, they are summed then, and the finding can be attached to that agent.
//   - While two accounts may be one run, only the first to go over budget is reported. The second follows once their
//     parents show that it is another run, or at the trace's timeout.
//
// A trace's model calls and tools that have no agent are one account. A tool that ran under another agent than its
// issuer's, in any trace, is charged only to its issuer's run. Compaction keeps an agent's account. That of work
// without an agent, under a root that has arrived, restarts from zero.
package budget
