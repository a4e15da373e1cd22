package costtable

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
)

// Trace has the per-trace data that key values are computed from.
type Trace struct {
	result     *evaluate.Result
	attributes map[string]*runstats.AttributeTable
	// outcomes is computed lazily.
	outcomes *runstats.OutcomeTable
}

// NewTrace returns the trace of r, which is valid as long as r is. Its spans must have been read with attributeKeys.
func NewTrace(r *evaluate.Result, attributeKeys []string) Trace {
	t := Trace{result: r}
	if len(attributeKeys) > 0 && r.HasGenAI {
		t.attributes = map[string]*runstats.AttributeTable{}
		for _, key := range attributeKeys {
			t.attributes[key] = r.ResolveAttribute(key)
		}
	}
	return t
}

// RunAttributes returns the values that a run has, by key. It is nil if no attribute was selected.
func (t *Trace) RunAttributes(span pcommon.SpanID) map[string]string {
	if t.attributes == nil {
		return nil
	}
	found := map[string]string{}
	n := t.result.Tree().Find(span)
	for key, table := range t.attributes {
		if n != nil && table.Of(n, nil).String() != "" {
			found[key] = strings.Clone(table.Of(n, nil).String())
		}
	}
	return found
}

func (t *Trace) classifyOutcome(c *evaluate.SpanCost) string {
	if t.outcomes == nil {
		t.outcomes = t.result.ClassifyOutcomes()
	}
	return t.outcomes.Of(c.Span, c.RunSpan).String()
}
