package runstats

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// MaxJoinDepth bounds a chain of tools that were each requested beneath the next, which a sender can make a cycle.
const MaxJoinDepth = 16

// JoinTable has the tools of a trace that are part of another trace's run, and the work that other
// traces add to this one's runs. It also has the misparented tools, since their wait and their attribution are stored alike. The zero value has neither. It reuses its memory.
//
// Only the issuer's trace counts a joined tool, so a run counts once however many traces have its tools. The
// tool's trace passes a [record.ToolWork] to it, and counts nothing for a tool while its join is pending.
type JoinTable struct {
	// Tools has the tools with any status but NotJoined, in preorder.
	Tools []*ToolJoin
	// Received has the work that was joined to loaded spans.
	Received []ReceivedWork

	// nearestByNode has the nearest joined or pending tool at or above each node. It is empty if Tools is.
	nearestByNode []*ToolJoin
	// statusByRun has the runs that consist of joined and pending tools, with the lowest of their statuses.
	statusByRun map[*tree.Node]record.JoinStatus
}

// ToolJoin is a tool with the current state of its join.
type ToolJoin struct {
	record.ToolJoin
	Span *tree.Node
	// stored is as of the previous release.
	stored record.ToolJoin
}

// isWithheld reports whether a tool with this status is left out of the runs of its own trace.
func isWithheld(status record.JoinStatus) bool {
	return status == record.Joined || status == record.JoinPending
}

// ReceivedWork is a [record.JoinedWork] with its issuer.
type ReceivedWork struct {
	record.JoinedWork
	Span      *tree.Node
	isChanged bool
}

// JoinWait says how much longer the tools of a trace can wait for other traces.
type JoinWait uint8

// The stages of the wait.
const (
	// WaitingForIssuers lets a tool become or stay pending.
	WaitingForIssuers JoinWait = iota
	// IssuersTimedOut is for a trace whose tools have left the correlation index.
	IssuersTimedOut
	// TraceEnded also means that no missing parent can arrive.
	TraceEnded
)

// Build replaces the contents of j with the joins of t.
func (j *JoinTable) Build(t *assembly.Trace, wait JoinWait) {
	*j = JoinTable{Tools: j.Tools[:0], Received: j.Received[:0], nearestByNode: j.nearestByNode[:0]}
	j.listReceived(t)
	classifier := toolClassifier{trace: t, wait: wait}
	hasCandidates := len(t.State.ToolJoins) > 0 || t.ToolCalls.HasMisparented()
	for _, tool := range t.Tools {
		if e := t.ToolCalls.Of(tool); e.RemoteIssuer == nil && !e.Joinable && !hasCandidates && (t.HasAllParents || !t.ToolCalls.MayBeMisparented(tool)) {
			continue
		}
		stored := t.State.ToolJoins[record.GetSpanKey(&tool.SpanMetadata)]
		if current := classifier.classify(tool, stored); current.Status != record.NotJoined {
			j.Tools = append(j.Tools, &ToolJoin{current, tool, stored})
		}
	}
	if len(j.Tools) == 0 {
		return
	}
	slices.SortFunc(j.Tools, func(a, b *ToolJoin) int { return a.Span.PreorderIndex() - b.Span.PreorderIndex() })
	j.nearestByNode = reuse.Zeroed(j.nearestByNode, len(t.Nodes))
	for _, join := range j.Tools {
		if isWithheld(join.Status) {
			j.nearestByNode[join.Span.Index] = join
		}
	}
	for _, n := range t.Preorder {
		if n.Parent != nil && j.nearestByNode[n.Index] == nil {
			j.nearestByNode[n.Index] = j.nearestByNode[n.Parent.Index]
		}
	}
}

func (j *JoinTable) listReceived(t *assembly.Trace) {
	if len(t.State.JoinedWork)+len(t.RemoteViolations) == 0 {
		return
	}
	byKey := map[record.JoinKey]ReceivedWork{}
	for key, work := range t.State.JoinedWork {
		if issuer := t.Find(key.Issuer); issuer != nil {
			byKey[key] = ReceivedWork{JoinedWork: work, Span: issuer}
		}
	}
	for issuer, violations := range t.RemoteViolations {
		key := record.JoinKey{Issuer: issuer.ID}
		received := byKey[key]
		received.JoinKey = key
		received.Span = issuer
		received.isChanged = received.Work.Merge(record.ToolWork{Violations: violations})
		byKey[key] = received
	}
	for _, key := range slices.SortedFunc(maps.Keys(byKey), record.JoinKey.Compare) {
		j.Received = append(j.Received, byKey[key])
	}
}

// A toolClassifier determines the join status of the tools of one trace.
type toolClassifier struct {
	trace *assembly.Trace
	wait  JoinWait
	// hasOwnRun is valid if isScanned is set.
	hasOwnRun, isScanned bool
}

func (c *toolClassifier) classify(tool *tree.Node, stored record.ToolJoin) record.ToolJoin {
	status := c.findStatus(tool)
	switch {
	case status == record.NotJoined && stored.Status == record.JoinPending:
		status = record.JoinCanceled
	case status == record.JoinPending && stored.Status == record.NotJoined && tool.Released && tool.IsRooted() && c.trace.ToolCalls.Of(tool).Issuer == nil:
		// An earlier release has counted the tool in its own trace.
		return stored
	}
	if status <= stored.Status || stored.Status == record.Joined {
		return stored
	}
	join := record.ToolJoin{Tool: record.GetSpanKey(&tool.SpanMetadata), Status: status}
	if status == record.Joined {
		issuer := c.trace.ToolCalls.Of(tool).RemoteIssuer
		join.IssuerTrace, join.Issuer = issuer.Trace, issuer.Span
		join.IsLeaked = c.trace.ToolCalls.IsLeaked(tool)
	}
	if status == record.Misparented {
		join.Issuer = c.trace.ToolCalls.CorrectedParent(tool).ID
	}
	return join
}

// findStatus returns the status that the loaded spans and the index show now.
func (c *toolClassifier) findStatus(tool *tree.Node) record.JoinStatus {
	calls := &c.trace.ToolCalls
	execution := calls.Of(tool)
	issuer := execution.RemoteIssuer
	switch {
	case calls.IsMisparented(tool):
		return record.Misparented
	case c.wait != TraceEnded && calls.MayBeMisparented(tool):
		return record.JoinPending
	case execution.IsNested || execution.Issuer != nil || (issuer != nil && issuer.IsRepeatedID):
	case calls.IsLeaked(tool):
		return record.Joined
	case !c.isOutsideRuns(tool):
		if c.wait == WaitingForIssuers && calls.MayBeLeaked(tool) {
			return record.JoinPending
		}
	case issuer == nil:
		if c.wait == WaitingForIssuers && execution.Joinable && tool.IsRooted() {
			return record.JoinPending
		}
	case tool.IsRooted() || c.wait == TraceEnded:
		return record.Joined
	default:
		// The missing parent may be a run of this trace, as after human approval.
		return record.JoinPending
	}
	return record.NotJoined
}

// isOutsideRuns reports whether tool is beneath no agent or tool, and its trace has no run of its own.
func (c *toolClassifier) isOutsideRuns(tool *tree.Node) bool {
	if tool.Agent != nil || tool.Tool != nil {
		return false
	}
	if !c.isScanned {
		c.isScanned = true
		c.hasOwnRun = rule.HasOwnRun(&c.trace.Tree)
	}
	return !c.hasOwnRun
}

// HasPending reports whether any tool has the status JoinPending.
func (j *JoinTable) HasPending() bool {
	return slices.ContainsFunc(j.Tools, func(join *ToolJoin) bool { return join.Status == record.JoinPending })
}

// findNearest returns the nearest joined or pending tool at or above n, or nil.
func (j *JoinTable) findNearest(n *tree.Node) *ToolJoin {
	if len(j.nearestByNode) == 0 {
		return nil
	}
	return j.nearestByNode[n.Index]
}

// IsBeneathJoinedTool reports whether n or an ancestor is a joined or pending tool.
func (j *JoinTable) IsBeneathJoinedTool(n *tree.Node) bool { return j.findNearest(n) != nil }

// FindTool returns the joined or pending tool with which n is part of another trace's run, or
// nil. A sub-agent in another service is a run of its own, so it is nil for that agent's spans.
func (j *JoinTable) FindTool(runs *tree.ServiceRuns, n *tree.Node) *ToolJoin {
	if join := j.findNearest(n); join != nil && runs.IndexOf(join.Span) == runs.IndexOf(n) {
		return join
	}
	return nil
}

// classifyRuns finds the runs that have nothing but joined and pending tools, and the steps above them.
func (j *JoinTable) classifyRuns(t *assembly.Trace, runs *tree.ServiceRuns) {
	if len(j.Tools) == 0 {
		return
	}
	j.statusByRun = map[*tree.Node]record.JoinStatus{}
	for _, n := range t.Preorder {
		run := runs.Of(n)
		if run == nil || !j.decidesStatus(run, n) {
			continue
		}
		status := record.NotJoined
		if join := j.findNearest(n); join != nil {
			status = join.Status
		}
		if lowest, found := j.statusByRun[run.Span]; !found || status < lowest {
			j.statusByRun[run.Span] = status
		}
	}
}

// decidesStatus reports whether the join status of n limits that of run, which n is part of.
func (j *JoinTable) decidesStatus(run *tree.ServiceRun, n *tree.Node) bool {
	if run.Implicit {
		return !n.InGenAI
	}
	isOnlyStructure := !n.IsGenAI() || (n.Role == genai.Step && !n.Usage.HasTokens())
	return run.Span.Role == genai.Step && j.findNearest(run.Span) == nil && !isOnlyStructure
}

// OmitsRun reports whether run is, or may turn out to be, only a part of other traces' runs.
func (j *JoinTable) OmitsRun(run *tree.ServiceRun) bool {
	return len(j.Tools) > 0 && isWithheld(j.statusByRun[run.Span])
}

// A violation is a violated rule with the span that it is about, and a span of the run that has to fix it.
type violation struct {
	rule                 *rule.Rule
	subject, responsible *tree.Node
}

// ListFindings yields the rule and the responsible span of each finding of t that has at least minLevel, and of each violation of its joined tools.
func (j *JoinTable) ListFindings(t *assembly.Trace, runs *tree.ServiceRuns, minLevel rule.Level) iter.Seq2[*rule.Rule, *tree.Node] {
	return func(yield func(*rule.Rule, *tree.Node) bool) {
		for v := range j.listViolations(t, runs, minLevel) {
			if v.rule != anyRule && !yield(v.rule, v.responsible) {
				return
			}
		}
	}
}

// listViolations yields the findings with at least minLevel in the decisions of t, and the violations of the tools that were joined to t.
func (j *JoinTable) listViolations(t *assembly.Trace, runs *tree.ServiceRuns, minLevel rule.Level) iter.Seq[violation] {
	return func(yield func(violation) bool) {
		for i, d := range t.Decisions {
			for k := range d.Findings {
				f, target := &d.Findings[k], t.Nodes[i]
				if f.Level >= minLevel && !yield(violation{f.Rule, findSubject(t, f, target), FindResponsibleSpan(t, runs, f, target)}) {
					return
				}
			}
		}
		for i := range j.Received {
			received := &j.Received[i]
			for _, key := range received.Work.Violations {
				if !yield(violation{findRule(t.Settings.Rules, key), received.Span, received.Span}) {
					return
				}
			}
		}
	}
}

// getRuleKey hashes the rule's id and not its index, because the key is stored.
func getRuleKey(r *rule.Rule) genai.ID { return genai.ID(xxhash.Sum64String(r.ID)) }

// findRule returns the rule with key, or anyRule for a rule of another configuration.
func findRule(rules *rule.Set, key genai.ID) *rule.Rule {
	for _, r := range rules.All() {
		if getRuleKey(r) == key {
			return r
		}
	}
	return anyRule
}

// CollectViolations adds to the work of each joined or pending tool the violations at or beneath
// it: those in the decisions of t, and those in reports, which no release has attached yet.
func (j *JoinTable) CollectViolations(t *assembly.Trace, runs *tree.ServiceRuns, reports []rule.Report) {
	if len(j.Tools) == 0 {
		return
	}
	add := func(v violation) {
		if join := cmp.Or(j.FindTool(runs, v.subject), j.FindTool(runs, v.responsible)); join != nil {
			join.Work.Merge(record.ToolWork{Violations: []genai.ID{getRuleKey(v.rule)}})
		}
	}
	for v := range j.listViolations(t, runs, rule.Violation) {
		add(v)
	}
	for i := range reports {
		if r := &reports[i]; r.Level == rule.Violation {
			add(violation{r.Rule, r.SubjectSpan, r.SubjectSpan})
		}
	}
}

// AppendChanges adds to update the records that differ from those in the trace state.
func (j *JoinTable) AppendChanges(update *record.StateUpdate) {
	for _, join := range j.Tools {
		storedWork := join.stored.Work
		if storedWork.Merge(join.Work) || join.Status != join.stored.Status {
			update.ToolJoins = append(update.ToolJoins, join.ToolJoin)
		}
	}
	for i := range j.Received {
		if j.Received[i].isChanged {
			update.JoinedWork = append(update.JoinedWork, j.Received[i].JoinedWork)
		}
	}
}
