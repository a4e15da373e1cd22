package waterfall

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// maxEvents bounds the usage events that are drawn on one agent.
const maxEvents = 24

// A laneBuilder selects the spans of one lane.
type laneBuilder struct {
	*indexedTree
	maxRows int
	// runRoot is the first span of the run that is drawn, if one is.
	runRoot *tree.Node
	// selected has the spans that findings refer to. visible has them and their context.
	selected, visible []*tree.Node
	rows              map[*tree.Node]*Row
}

// setRunRoot adds a run's first span, and takes the context from that run.
func (p *laneBuilder) setRunRoot(root pcommon.SpanID) {
	p.runRoot = p.findSpan(root)
	if p.runRoot != nil {
		p.getRow(p.runRoot)
	}
}

// selectSpan adds a span of a finding, unless too few rows would remain for context.
func (p *laneBuilder) selectSpan(n *tree.Node) bool {
	const spansPerFinding = 2
	if p.rows[n] == nil && len(p.rows) >= max(p.maxRows*3/4, spansPerFinding) {
		return false
	}
	p.selected = appendUnique(p.selected, n)
	p.getRow(n)
	return true
}

// getRow returns n's row, and adds it if necessary.
func (p *laneBuilder) getRow(n *tree.Node) *Row {
	row := p.rows[n]
	if row == nil {
		row = &Row{SpanMetadata: n.SpanMetadata, Counted: n.Counted}
		row.Name = p.findName(n)
		for _, event := range n.Events[:min(len(n.Events), maxEvents)] {
			row.EventTimes = append(row.EventTimes, event.Time)
		}
		p.rows[n] = row
		p.visible = append(p.visible, n)
	}
	return row
}

func (p *laneBuilder) isFull() bool { return len(p.rows) >= p.maxRows }

// addContext fills the lane with the context of the selected spans: their agents, the
// other ancestors of those with findings, then the agents, model calls and tools nearest to them.
func (p *laneBuilder) addContext() {
	center := p.Preorder[0]
	switch {
	case len(p.selected) > 0:
		center = p.selected[0]
	case p.runRoot != nil:
		center = p.runRoot
	}
	for _, n := range p.selected {
		if run := n.Run(); run != nil {
			p.getRow(run)
		}
	}
	for _, n := range p.selected {
		// In a run's chart, the unnamed ancestors of an info finding would only be noise.
		if p.runRoot != nil && p.rows[n].Level < rule.Warning {
			continue
		}
		for ancestor := n.Parent; ancestor != nil && !p.isFull(); ancestor = ancestor.Parent {
			p.getRow(ancestor)
		}
	}
	after, _ := slices.BinarySearchFunc(p.operations, center.PreorderIndex(), func(n *tree.Node, order int) int { return n.PreorderIndex() - order })
	for before := after - 1; p.isInRun(before) || p.isInRun(after); before, after = before-1, after+1 {
		for _, i := range [...]int{after, before} {
			if p.isFull() {
				return
			}
			if p.isInRun(i) {
				p.addOperation(p.operations[i])
			}
		}
	}
}

// addNamedSteps fills the rest of a run's lane with the named steps above its rows, such as a graph's nodes.
func (p *laneBuilder) addNamedSteps() {
	if p.runRoot == nil {
		return
	}
	// maxDistance keeps the cost independent of the trace's depth.
	const maxDistance = 16
	for _, n := range slices.Clone(p.visible) {
		ancestor := n.Parent
		for range maxDistance {
			if ancestor == nil || p.isFull() || p.rows[ancestor] != nil || !ancestor.IsDescendantOf(p.runRoot) {
				break
			}
			if ancestor.Role == genai.Step && p.findName(ancestor) != "" {
				p.getRow(ancestor)
			}
			ancestor = ancestor.Parent
		}
	}
}

// isInRun reports whether i is a valid index in p.operations, and that span is not in another run.
func (p *laneBuilder) isInRun(i int) bool {
	if i < 0 || i >= len(p.operations) {
		return false
	}
	// Operations without an agent form one run with their siblings.
	if p.runRoot == nil || !p.runRoot.IsRunInFinalTree() {
		return true
	}
	return p.operations[i] == p.runRoot || p.operations[i].IsDescendantOf(p.runRoot)
}

func (p *laneBuilder) addOperation(n *tree.Node) {
	p.getRow(n)
	// Without its GenAI ancestor, a span would seem to have another parent.
	if n.GenAIAncestor != nil && n != p.runRoot {
		p.getRow(n.GenAIAncestor)
	}
}

func (p *laneBuilder) build() *Lane {
	lane := &Lane{Trace: p.ID, Hidden: len(p.Preorder) - len(p.visible), HiddenWithFindings: len(p.findings)}
	var path []*tree.Node
	for _, n := range slices.SortedFunc(slices.Values(p.visible), func(a, b *tree.Node) int { return a.PreorderIndex() - b.PreorderIndex() }) {
		for len(path) > 0 && !n.IsDescendantOf(path[len(path)-1]) {
			path = path[:len(path)-1]
		}
		row := p.rows[n]
		row.Depth = len(path)
		path = append(path, n)
		lane.Rows = append(lane.Rows, row)
		if p.findings[n] != nil {
			lane.HiddenWithFindings--
		}
	}
	return lane
}
