package window

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/budget"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// requiredSpans finds the spans that every window includes. Where a stage or a rule asks whether
// a trace has any span of some class, or for the first, one span gives the same answer. It reuses its memory.
type requiredSpans struct {
	trace *assembly.Trace
	// classes are those of the stages, followed by those that the rules declare in [rule.Needs].
	classes []rule.SpanClass
	// needsWholeTrace is set if an enabled rule cannot be evaluated on a window.
	needsWholeTrace bool

	runs *tree.ServiceRuns
	list []*tree.Node
	// isListed is indexed like trace.Nodes.
	isListed []bool
	// seenClasses has values that are indexed like classes.
	seenClasses  map[classScope][]bool
	seenFindings map[findingClass]bool
}

// A classScope is a set of spans from which one of each class is required. A span's classes
// can change only when its fragment's parent arrives, which loads all spans beneath that parent.
type classScope struct {
	parent   pcommon.SpanID
	override uint32
	service  string
}

// A findingClass has what distinguishes the findings that affect later spans.
type findingClass struct {
	parent pcommon.SpanID
	rule   *rule.Rule
	// runService and requestingService are the services that a violation can be counted under.
	runService, requestingService         string
	isImplicitRun, isFinalRun, isSplitRun bool
	action                                rule.Action
	budget                                rule.Budget
}

func newRequiredSpans(t *assembly.Trace, classes []rule.SpanClass) *requiredSpans {
	r := &requiredSpans{trace: t}
	r.classes = []rule.SpanClass{
		// The fragments and the services of the trace.
		func(*tree.Node) bool { return true },
		(*tree.Node).IsGenAI,
		// The issuers of tools.
		func(n *tree.Node) bool { return listsCallIDs(t, n) },
		// The run counts.
		func(n *tree.Node) bool {
			run := r.runs.Of(n)
			return run != nil && run.Span == n && run.Implicit
		},
		func(n *tree.Node) bool {
			run := r.runs.Of(n)
			return run != nil && run.Span == n && !run.Implicit && !run.IsFinal()
		},
	}
	r.classes = append(r.classes, classes...)
	for _, enabled := range t.Settings.Policies.EnabledRules() {
		r.classes = append(r.classes, enabled.Needs.AnyOf...)
		r.needsWholeTrace = r.needsWholeTrace || !enabled.Needs.Local
	}
	return r
}

// find returns nodes that are valid until the next call. state includes the current release.
func (r *requiredSpans) find(w *window, runs *tree.ServiceRuns, state *record.TraceState, loopSubjects []*tree.Node) []*tree.Node {
	r.runs = runs
	r.list = r.list[:0]
	r.isListed = reuse.Zeroed(r.isListed, len(r.trace.Nodes))
	r.seenClasses = reuse.EmptyMap(r.seenClasses)
	r.seenFindings = reuse.EmptyMap(r.seenFindings)

	r.addFirstOfClasses()
	r.addFirstOfTrace()
	r.add(w.splitRun)
	r.add(loopSubjects...)
	for _, n := range r.trace.Nodes {
		r.addFindings(n, w.splitRun)
		if state.OverBudget[n.ID] && n.CopyOf == nil {
			key := budget.KeyOf(r.trace, n)
			r.addIfFirst(findingClass{parent: n.FragmentRoot.ParentID, isImplicitRun: key.Run == nil, budget: key.Budget}, n)
		}
	}
	r.addUnansweredCalls(w)
	// addContext extends the list.
	for i := 0; i != len(r.list); i++ {
		r.addContext(r.list[i])
	}
	return r.list
}

func (r *requiredSpans) add(nodes ...*tree.Node) {
	for _, n := range nodes {
		if n != nil && !r.isListed[n.Index] {
			r.isListed[n.Index] = true
			r.list = append(r.list, n)
		}
	}
}

func (r *requiredSpans) addIfFirst(class findingClass, nodes ...*tree.Node) {
	if !r.seenFindings[class] {
		r.seenFindings[class] = true
		r.add(nodes...)
	}
}

func (r *requiredSpans) addFirstOfClasses() {
	for _, n := range r.trace.Preorder {
		scope := classScope{n.FragmentRoot.ParentID, n.FragmentRoot.Override, n.Service}
		seen := r.seenClasses[scope]
		if seen == nil {
			seen = make([]bool, len(r.classes))
			r.seenClasses[scope] = seen
		}
		for i, isInClass := range r.classes {
			if !seen[i] && isInClass(n) {
				seen[i] = true
				r.add(n)
			}
		}
	}
}

// addFirstOfTrace adds the first two fragment roots, the first agent, the first span to end, and each library's first model span.
func (r *requiredSpans) addFirstOfTrace() {
	t := r.trace
	r.add(t.FragmentRoots[:min(len(t.FragmentRoots), 2)]...)
	r.add(t.Agents[:min(len(t.Agents), 1)]...)
	firstToEnd := t.Preorder[0]
	for _, n := range t.Preorder {
		if n.End < firstToEnd.End {
			firstToEnd = n
		}
	}
	r.add(firstToEnd)
	firsts := make([]*tree.Node, 0, modelcall.MaxLibraries)
	for _, n := range t.Models {
		if len(firsts) < modelcall.MaxLibraries && !slices.ContainsFunc(firsts, func(first *tree.Node) bool { return first.HasSameLibrary(&n.SpanMetadata) }) {
			firsts = append(firsts, n)
		}
	}
	r.add(firsts...)
}

// addFindings adds the spans of the first violation of each class, and of the first finding with each action on the whole trace.
// It also adds those of the findings about splitRun or attached to it, which may be nil.
func (r *requiredSpans) addFindings(target, splitRun *tree.Node) {
	t := r.trace
	findings := t.Decisions[target.Index].Findings
	for i := range findings {
		f := &findings[i]
		if splitRun != nil && (target == splitRun || f.Span == splitRun.ID) {
			r.add(target, t.Find(f.Span))
		}
		if f.Level != rule.Violation && f.Action == rule.Annotate {
			continue
		}
		subject := t.Find(f.Span)
		responsible := runstats.FindResponsibleSpan(t, r.runs, f, target)
		if subject != nil && !subject.IsGenAI() && !subject.InGenAI {
			// The subject is neutral, so any later span may be beneath it.
			r.add(target, subject, responsible)
		}
		if f.Scope == rule.TraceScope {
			r.addIfFirst(findingClass{action: t.Settings.Policies.GetEffectiveAction(f, subject, target)}, target, subject)
		}
		if f.Level == rule.Violation {
			class := findingClass{
				parent: responsible.FragmentRoot.ParentID, rule: f.Rule, requestingService: runstats.FindRequestingService(t, responsible),
			}
			if run := r.runs.Of(responsible); run != nil {
				class.runService = run.Span.Service
				class.isImplicitRun = run.Implicit
				class.isFinalRun = run.IsFinal()
				class.isSplitRun = run.Span == splitRun
			}
			r.addIfFirst(class, target, subject, responsible)
		}
	}
}

// addUnansweredCalls adds the model spans whose tool calls another trace may yet execute.
// That trace notifies this one only while it does not know their agent.
func (r *requiredSpans) addUnansweredCalls(w *window) {
	t := r.trace
	for _, n := range t.Models {
		age := time.Duration(t.Models[len(t.Models)-1].Start - n.End)
		if t.Index == nil || n.Agent == nil || len(t.ModelCalls.Of(n).Issued) == 0 || age/2 >= t.Index.Window() {
			continue
		}
		if e := w.entryOf(n); (e != nil && e.hasUnansweredCall) || (e == nil && t.HasUnansweredCall(n)) {
			r.add(n)
		}
	}
}

// addContext adds the spans that determine the role of n when it is loaded without its group.
func (r *requiredSpans) addContext(n *tree.Node) {
	issuer := r.trace.ToolCalls.Of(n).Issuer
	r.add(n.Parent, issuer)
	if call := r.trace.ModelCalls.Of(n); call != nil {
		r.add(call.Records()...)
	}
	if n.Role == genai.Tool && issuer == nil {
		r.add(runstats.FindPrecedingModel(&r.trace.Tree, n))
	}
}
