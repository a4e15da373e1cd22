package evaluate_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord/logrecordtest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
)

// orderDependentCases has the cases in which a first release can have the same spans as a
// trace with another bill. Each value is the late span of a row in docs/limits.md.
var orderDependentCases = map[string]string{
	"py-strands/followup-with-history":                    "every call of an agent whose total is too high",
	"py-strands/human-approval":                           "every call of an agent whose total is too high",
	"py-pydantic-ai/subagent-shared-usage-standard-names": "every call of an agent whose total is too high",
	"js-vercel-ai-v7/double-instrumentation":              "every call of an agent whose calls another trace records too",
	"reported/spring-running-totals":                      "every tool of a loop that reports running totals",
	"reported/calls-beside-empty-agent":                   "the rest of a run, after an agent with a total and a sibling call",
	"reported/cache-form-shown-earlier":                   "the call that proves that a library omits the cache",
}

func TestCorpusCountsTheSameTokensWithEverySpanLateInAnyOrder(t *testing.T) {
	settings := logrecordtest.NewSettings(t)
	for i, c := range corpus.Cases(t, "*") {
		if orderDependentCases[c.Name] != "" || (testing.Short() && i%10 != 0) {
			continue
		}
		spans := corpus.SplitSpans(c.Requests(t))
		expected := logrecordtest.NewStream(settings).Add(spans...).Release(record.ReasonDecisionWait).TimeOut().Total.Counted
		for seed := range uint64(12) {
			rand.New(rand.NewPCG(seed, 1)).Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
			stream := logrecordtest.NewStream(settings)
			for _, span := range spans {
				stream.Add(span).Release(record.ReasonDecisionWait)
			}
			actual := stream.TimeOut().Total.Counted
			assert.Equal(t, expected[:genai.CacheRead], actual[:genai.CacheRead], "%s, seed %d", c.Name, seed)
		}
	}
}
