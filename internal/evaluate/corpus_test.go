package evaluate

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

func TestBatchEvaluatorMatchesCorpus(t *testing.T) {
	for _, c := range corpus.Cases(t, "*") {
		var result corpus.Result
		for decided := range loadBatch(t, c.Requests(t)...).Decide() {
			if !decided.HasGenAI {
				continue
			}
			for _, r := range decided.Findings {
				result.Findings = append(result.Findings, corpus.Finding{
					Rule: r.Rule.ID, Level: r.Level.String(), Span: r.Span.String(),
					IssuerTrace: r.IssuerTrace.String(),
				})
			}
			for _, m := range decided.Measures {
				result.AddTokens(m.Model, m.Counted)
			}
		}
		assert.Empty(t, c.ListMismatches(result))
	}
}
