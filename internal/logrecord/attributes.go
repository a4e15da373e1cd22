package logrecord

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// An attributeResolver has the values of the configured attributes for the spans of a trace. It reuses its memory.
type attributeResolver struct {
	keys         []string
	tables       []runstats.AttributeTable
	conversation runstats.AttributeTable
	// resolved is the last result of resolve, and retained has the results of retain.
	resolved, retained []genai.Attribute
}

func (a *attributeResolver) build(t *assembly.Trace, runs *runstats.RunTable) {
	a.keys = t.Settings.Records.Attributes
	a.retained = a.retained[:0]
	if len(a.tables) != len(a.keys) {
		a.tables = make([]runstats.AttributeTable, len(a.keys))
	}
	for i, key := range a.keys {
		a.tables[i].Build(key, &t.Tree, runs)
	}
	a.conversation.Build("", &t.Tree, runs)
}

// resolve returns the attributes of n, whose usage run has spent, until the next call.
func (a *attributeResolver) resolve(n, run *tree.Node) []genai.Attribute {
	a.resolved = a.appendMissing(a.resolved[:0], n, run)
	return a.resolved
}

// appendMissing appends those attributes of n whose keys attributes lacks.
func (a *attributeResolver) appendMissing(attributes []genai.Attribute, n, run *tree.Node) []genai.Attribute {
	known := attributes
	for i, key := range a.keys {
		value := a.tables[i].Of(n, run)
		if value != (genai.Value{}) && !slices.ContainsFunc(known, func(k genai.Attribute) bool { return k.Key == key }) {
			attributes = append(attributes, genai.Attribute{Key: key, Value: value})
		}
	}
	return attributes
}

// retain returns a copy of attributes that is valid until the next build.
func (a *attributeResolver) retain(attributes []genai.Attribute) []genai.Attribute {
	start := len(a.retained)
	a.retained = append(a.retained, attributes...)
	return slices.Clip(a.retained[start:])
}
