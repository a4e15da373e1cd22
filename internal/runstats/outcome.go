package runstats

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/loop"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Outcome classifies the result of a span's token usage. A higher value takes precedence.
type Outcome uint8

// The outcomes. Their numbers are stored.
const (
	Useful Outcome = iota
	// Failed is the work of a run that ended in an error or whose trace's root span did, or a call that failed.
	Failed
	// Repeated is the work of a tool call's second or later attempt, successful or not, and of the turns of a loop after the first.
	Repeated

	// LastOutcome is the highest defined value.
	LastOutcome Outcome = iota - 1
)

func (o Outcome) String() string { return [...]string{"useful", "failed", "repeated"}[o] }

// OutcomeTable has the outcome of each span's subtree. It reuses its memory.
type OutcomeTable struct{ byNode []Outcome }

// Build replaces the contents of o with the outcomes of t.
func (o *OutcomeTable) Build(t *assembly.Trace, runs *RunTable) {
	o.byNode = reuse.Zeroed(o.byNode, len(t.Nodes))
	isLoopRepeat := loop.MarkRepeats(t)
	for _, n := range t.ToolCalls.CorrectedPreorder() {
		own := &o.byNode[n.Index]
		// A resumed run does not inherit the outcome of its first part, nor a joined tool that of its own trace.
		isJoined := runs.IsJoinedTool(n)
		if parent := t.ToolCalls.CorrectedParent(n); parent != nil && !n.Resumed && !isJoined {
			*own = o.byNode[parent.Index]
		}
		// The index may no longer have the earlier attempts of a released tool.
		if t.ToolCalls.Of(n).Attempt > 1 || t.DecisionOf(n).Attempt > 1 || (isLoopRepeat != nil && isLoopRepeat[n.Index]) {
			*own = Repeated
		} else if n.HasAny(genai.Failed) && (n.IsRunInFinalTree() || (isRootSpan(n) && !isJoined)) {
			*own = max(*own, Failed)
		}
	}
}

// isRootSpan reports whether n is the root of its trace, or the outermost span of a request whose caller's spans are missing.
func isRootSpan(n *tree.Node) bool { return n.Parent == nil && (n.IsRooted() || n.HasAny(genai.Entry)) }

// Of returns the outcome of the usage of n, which run has spent. run may be nil.
func (o *OutcomeTable) Of(n, run *tree.Node) Outcome {
	outcome := o.byNode[n.Index]
	if run != nil {
		// A call can be a sibling of its agent.
		outcome = max(outcome, o.byNode[run.Index])
	}
	if n.HasAny(genai.Failed) {
		outcome = max(outcome, Failed)
	}
	return outcome
}
