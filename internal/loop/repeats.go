package loop

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// MarkRepeats returns, by node, whether a span is in a turn of a loop after the first: a repeated tool call
// with its descendants, or a model call that requested only such calls. It returns nil if t has no loop.
func MarkRepeats(t *assembly.Trace) (isRepeat []bool) {
	if !MayHaveLoops(t) {
		return nil
	}
	var l Table
	l.Build(t, true)
	if !slices.ContainsFunc(l.Series, func(s Series) bool { return s.Proof != nil }) {
		return nil
	}
	isRepeat = make([]bool, len(t.Nodes))
	for _, call := range l.Calls {
		if s := &l.Series[call.Series]; s.Proof != nil && call.Span != s.First {
			isRepeat[l.findOutermostSpan(call.Span).Index] = true
		}
	}
	for _, n := range t.Preorder {
		isRepeat[n.Index] = isRepeat[n.Index] || (n.Parent != nil && isRepeat[n.Parent.Index])
	}
	for i := range t.ModelCalls.All {
		call := &t.ModelCalls.All[i]
		tools := t.ToolCalls.AnswersTo(call).Tools
		if len(tools) == 0 || slices.ContainsFunc(tools, func(tool *tree.Node) bool { return !isRepeat[tool.Index] }) {
			continue
		}
		for _, n := range call.Spans {
			isRepeat[n.Index] = true
		}
	}
	return isRepeat
}
