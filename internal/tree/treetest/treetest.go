// Package treetest loads the spans of package tracetest into trees.
package treetest

import (
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Tolerances are 1 ms within a resource and 50 ms between two.
var Tolerances = tree.Tolerances{SameResource: int64(time.Millisecond), CrossProcess: int64(50 * time.Millisecond)}

// Load resets t and adds spans, which belong to one trace. It does not build t.
func Load(t *tree.Tree, spans ...tracetest.Span) {
	t.Reset(spans[0].TraceID())
	t.Tolerances = Tolerances
	var reader genai.Reader
	for _, resource := range tracetest.Request(spans...).ResourceSpans().All() {
		for _, metadata := range reader.All(resource) {
			n := t.Add()
			n.Packed = string(metadata.Pack(nil))
			packed := pack.Read(n.Packed)
			n.Unpack(&packed)
		}
	}
}

// Build returns the built tree of spans.
func Build(spans ...tracetest.Span) *tree.Tree {
	t := &tree.Tree{}
	Load(t, spans...)
	t.Build()
	return t
}

// Find returns the node of the span with the given name, or nil.
func Find(t *tree.Tree, name string) *tree.Node { return t.Find(tracetest.SpanID(name)) }

// Name returns the name of a node's span, or "" for nil.
func Name(n *tree.Node) string {
	if n == nil {
		return ""
	}
	return tracetest.Name(n.ID)
}

// Names applies [Name] to each node.
func Names(nodes []*tree.Node) []string {
	var names []string
	for _, n := range nodes {
		names = append(names, Name(n))
	}
	return names
}
