package waterfall

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Generator builds the charts of one result. A chart's cost is proportional to its rows, not to the size of its traces.
type Generator struct {
	result *audit.Result
	// findings has each trace's warnings and violations.
	findings map[pcommon.TraceID][]*audit.Finding
	// traces caches the trees that were requested at least twice, and has nil for those requested once.
	traces map[pcommon.TraceID]*indexedTree
}

// An indexedTree is a tree with lookup tables for building charts.
type indexedTree struct {
	*tree.Tree
	// operations has the agents, model calls and tools, in the tree's order.
	operations []*tree.Node
	findings   map[*tree.Node][]*audit.Finding
	// withoutID is the first GenAI span that has no id.
	withoutID *tree.Node
	result    *audit.Result
}

// findName returns the name of n, or else the identifier in its span name.
func (t *indexedTree) findName(n *tree.Node) string {
	return cmp.Or(n.Name, t.result.FindSpanName(t.ID, n.ID))
}

// findSpan returns a finding's span, or the first span of a run. It is nil if the trace lacks it.
func (t *indexedTree) findSpan(id pcommon.SpanID) *tree.Node {
	if id.IsEmpty() {
		return t.withoutID
	}
	return t.Find(id)
}

// NewGenerator returns a generator for a result that retains its trees.
func NewGenerator(result *audit.Result) *Generator {
	d := &Generator{result: result, findings: map[pcommon.TraceID][]*audit.Finding{}, traces: map[pcommon.TraceID]*indexedTree{}}
	for _, f := range result.Findings {
		if f.Level >= rule.Warning {
			d.findings[f.Trace] = append(d.findings[f.Trace], f)
		}
	}
	return d
}

// BuildFindingChart charts a finding among the spans nearest to it. A lane has about maxRows rows at most.
func (d *Generator) BuildFindingChart(f *audit.Finding, maxRows int) *Chart {
	s := chartBuilder{generator: d, maxRows: maxRows}
	s.addFinding(f)
	return s.build()
}

// BuildRunChart charts a run, or as many spans as fit in maxRows around its most severe findings.
func (d *Generator) BuildRunChart(run *audit.Run, maxRows int) *Chart {
	s := chartBuilder{generator: d, maxRows: maxRows}
	if own := s.getLane(run.Trace); own != nil {
		own.setRunRoot(run.Span)
	}
	for _, f := range slices.SortedStableFunc(slices.Values(run.ListFindings()), func(a, b *audit.Finding) int { return cmp.Compare(b.Level, a.Level) }) {
		s.addFinding(f)
	}
	return s.build()
}

// getTrace returns nil for a trace that the result doesn't have.
func (d *Generator) getTrace(id pcommon.TraceID) *indexedTree {
	t, requestedBefore := d.traces[id]
	if t != nil {
		return t
	}
	assembled := d.result.BuildTree(id)
	if assembled == nil {
		return nil
	}
	t = &indexedTree{Tree: assembled, result: d.result, findings: map[*tree.Node][]*audit.Finding{}}
	for _, n := range t.Preorder {
		if n.Role >= genai.Agent {
			t.operations = append(t.operations, n)
		}
		if t.withoutID == nil && n.ID.IsEmpty() && n.IsGenAI() {
			t.withoutID = n
		}
	}
	for _, f := range d.findings[id] {
		if subject := t.findSpan(f.Span); subject != nil {
			t.findings[subject] = append(t.findings[subject], f)
		}
	}
	d.traces[id] = nil
	if requestedBefore {
		d.traces[id] = t
	}
	return t
}
