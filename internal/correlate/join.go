package correlate

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/toolcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// joiner collects the joins of one graph.
type joiner struct {
	index  *Index
	tenant Tenant
	graph  *callgraph.Graph

	callgraph.Joins
	remoteTotalEntries map[remoteTotalKey]remoteTotalEntry
}

func (j *joiner) joinTool(tool *tree.Node) {
	local := j.graph.ToolCalls.Of(tool)
	revised := *local
	if q, ok := queryOf(j.tenant, tool); ok {
		if local.Issuer == nil || (local.IssuerInferred && !q.needsConversation) {
			j.findRemoteIssuer(tool, q, &revised)
		}
		if !local.IsNested {
			j.numberAttempt(tool, q, &revised)
		}
	}
	run, dependencies := j.index.timings.findDetachedRun(j.tenant, &j.graph.Tree, tool)
	revised.DetachedRun = run
	j.DependentTraceIDs = append(j.DependentTraceIDs, dependencies...)
	if revised != *local {
		j.Tools = append(j.Tools, toolcall.Join{Tool: tool, Execution: revised})
	}
}

// findRemoteIssuer revises e for a tool that has no issuer in its own trace, or only an inferred one.
func (j *joiner) findRemoteIssuer(tool *tree.Node, q issuerQuery, e *toolcall.Execution) {
	match, ambiguous := j.index.issuers.resolve(q)
	// A tool with an inferred issuer doesn't wait, or every run without content capture would.
	e.Joinable = e.Issuer == nil && !ambiguous && (match == nil || match.agent.IsEmpty())
	if match == nil || match.trace == j.graph.ID {
		return
	}
	if match.agent.IsEmpty() {
		j.DependentTraceIDs = append(j.DependentTraceIDs, match.trace)
	}
	answered := (match.answered || j.index.executions.hasSucceededIn(q.key, match.trace)) && !j.isLeakedRecord(tool, q, match)
	if e.Issuer != nil {
		if answered || match.isRecordOf(e.Issuer) {
			return
		}
		// The call id overrules the issuer that timing suggested.
		e.Issuer = nil
		e.IssuerInferred = false
		e.Joinable = match.agent.IsEmpty()
	}
	tolerance := j.graph.BetweenResources(match.agentResource, tool.Resource)
	e.RemoteIssuer = &toolcall.RemoteIssuer{
		Trace: match.trace, Span: match.span, Agent: match.agent, Share: int64(max(match.share, 0)),
		Start: match.start, End: match.end, NoRun: match.noRun, NoAgent: match.noRun || match.inStep, Answered: answered,
		AgentOpen: tool.HasValidTimes() && tree.IsOpenAt(match.agentStart, match.agentEnd, tool.Start, tolerance),
	}
}

// numberAttempt revises the Attempt and IsRepeat of e, counting the call's executions in all traces.
func (j *joiner) numberAttempt(tool *tree.Node, q issuerQuery, e *toolcall.Execution) {
	g := j.graph
	remote, exceedsLimit := j.index.executions.findRemote(q.key, g.ID, q.conversation)
	if exceedsLimit && e.RemoteIssuer != nil {
		e.RemoteIssuer.IsRepeatedID = true
	}
	if len(remote) == 0 {
		return
	}
	// An id that several runs issued stands for several calls.
	if match, ambiguous := j.index.issuers.resolve(q); ambiguous || (match == nil && q.needsConversation) {
		return
	}
	var earlier []spanRef
	for _, other := range remote {
		if q.start-other.end <= int64(j.index.window) {
			earlier = append(earlier, other.spanRef)
		}
	}
	local := g.ToolCalls.FindByCallID(tool.Call)
	for _, n := range local[:min(len(local), maxExecutions)] {
		if !g.ToolCalls.Of(n).IsNested {
			earlier = append(earlier, refOf(g.ID, &n.SpanMetadata))
		}
	}
	self := refOf(g.ID, &tool.SpanMetadata)
	earlier = slices.DeleteFunc(earlier, func(r spanRef) bool { return compareRefs(r, self) >= 0 })
	slices.SortFunc(earlier, compareRefs)
	var attempts toolcall.AttemptCounter
	for _, r := range append(earlier, self) {
		e.Attempt = attempts.Next(r.start, r.end, g.SameResource)
	}
	e.IsRepeat = len(earlier) > 0
}

// joinIssuer finds the executions in other traces of the calls that n has issued.
func (j *joiner) joinIssuer(n *tree.Node) {
	join := callgraph.IssuerJoin{Issuer: n}
	hasExecution := false
	for _, call := range n.Issued {
		hasExecution = j.addRemoteExecutions(&join, call) || hasExecution
	}
	if hasExecution {
		j.Issuers = append(j.Issuers, join)
	}
}

func (j *joiner) addRemoteExecutions(join *callgraph.IssuerJoin, call genai.ID) (hasExecution bool) {
	g, conversation := j.graph, conversationOf(join.Issuer)
	key, ok := callKey(j.tenant, call, conversation)
	if !ok {
		return false
	}
	hasOrphan := false
	remote, _ := j.index.executions.findRemote(key, g.ID, 0)
	for _, e := range remote {
		if e.conversation.conflicts(shortID(conversation)) && !e.mayInheritConversation() {
			continue
		}
		match, _ := j.index.issuers.resolve(issuerQuery{
			key: key, start: e.start, conversation: e.conversation, needsConversation: e.needsConversation, isConversationInherited: e.mayInheritConversation(),
		})
		if match == nil || !match.refersTo(g.ID, join.Issuer.ID) {
			continue
		}
		j.DependentTraceIDs = append(j.DependentTraceIDs, e.trace)
		hasExecution = true
		join.Violations = j.index.executions.appendViolations(join.Violations, key, &e.spanRef)
		if e.isOrphan {
			hasOrphan = true
			join.OrphanWork.Add(j.index.executions.findOrphanWork(key, e))
		}
	}
	// A call that this trace has also executed is already counted.
	if hasExecution && len(g.ToolCalls.FindByCallID(call)) == 0 {
		join.AnswerCount++
		if hasOrphan {
			join.OrphanWork.ToolCalls++
		}
	}
	return hasExecution
}

// joinModelCall finds out whether another trace would count call if both were released now.
func (j *joiner) joinModelCall(call *modelcall.Call) {
	if call.Usage.HasTokens() && (!call.Primary.Released || !call.MostCompleteSpan.Released) {
		join, dependencies := j.index.records.join(localCall{j.tenant, j.graph.ID, call})
		j.ModelCalls = appendIfChanged(j.ModelCalls, call, join)
		j.DependentTraceIDs = append(j.DependentTraceIDs, dependencies...)
	}
	j.joinTotals(call)
}

// joinAgent finds the calls in other traces that the total of agent may sum.
func (j *joiner) joinAgent(agent *tree.Node) {
	if calls := j.index.records.conversations.findCalls(j.tenant, &j.graph.Tree, agent); calls != nil {
		j.Agents = append(j.Agents, callgraph.AgentJoin{Agent: agent, RemoteCalls: calls})
	}
}

func appendIfChanged(joins []modelcall.Join, call *modelcall.Call, join modelcall.Join) []modelcall.Join {
	if join.Equal(call.Remote) && join.Usage == call.Usage {
		return joins
	}
	return append(joins, join)
}
