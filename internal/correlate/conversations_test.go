package correlate

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// An application can send one conversation id, such as "default", for all of its runs.
func TestJoinsOfASharedConversationIDAreLinearInItsCalls(t *testing.T) {
	const agentCount, callCount, maxEntriesPerCall = 100, 200, 8
	conversation := genai.NewID("default")
	for _, isCounted := range []bool{true, false} {
		t.Run(fmt.Sprint("counted ", isCounted), func(t *testing.T) {
			x := New(Settings{Window: time.Minute})
			for trace := range tracetest.Trace(agentCount) {
				g := indexTrace(x, 0, trace+1, []genai.SpanMetadata{
					{ID: tracetest.SpanID("agent"), Role: genai.Agent, Start: 1, End: 1000, Usage: genai.Usage{5000, 7000}, Conversation: conversation},
				})
				x.Publish(0, g, countTokens(g), isCounted, 0)
			}
			var calls []genai.SpanMetadata
			for i := range int64(callCount) {
				calls = append(calls, genai.SpanMetadata{
					ID: tracetest.SpanID(fmt.Sprint("c", i)), Role: genai.Model, Start: 2 + 2*i, End: 3 + 2*i, Usage: genai.Usage{5, 7}, Conversation: conversation,
				})
			}
			joins := x.Join(0, indexTrace(x, 0, agentCount+1, calls))
			entryCount := len(joins.WaitingTraceIDs)
			for _, total := range joins.RemoteTotals {
				entryCount += len(total.Calls)
			}
			assert.GreaterOrEqual(t, entryCount, callCount)
			assert.LessOrEqual(t, entryCount, callCount*maxEntriesPerCall)
		})
	}
}
