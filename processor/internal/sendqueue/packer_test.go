package sendqueue

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
)

func TestRetriedSpansKeepTheirDecisionsAndRetryState(t *testing.T) {
	held, _ := streamtest.EncodeSpans(new(resourcescope.Table), newSpans("a", "b", "c")...)
	items := new(Packer).Pack(nil, &Release{Trace: tr.ID(), Spans: streamtest.NewSpans(held), Decision: func(index int) (*record.Decision, []byte) {
		decision := &record.Decision{Attempt: int64(index + 2), Usage: usage.Entry{Model: fmt.Sprint("m", index)}}
		return decision, decision.Pack(nil)
	}}, nil)
	require.Len(t, items, 1)
	items[0].retry = &retryRecord{state: stateIsolated, failedTests: 2, probed: map[int32]bool{0: true}}
	sent := batch{items: items}
	sent.listSpans()
	sent.spans[0].result = accepted

	var j job
	failed := j.collectResults(&sent)
	assert.Equal(t, 1, j.outcome.Accepted)
	require.Len(t, failed, 1)
	assert.Equal(t, &retryRecord{state: stateIsolated, failedTests: 2}, failed[0].retry, "the indexes of the probes are no longer valid")
	assert.Equal(t, items[0].annotationBytes-sent.spans[0].decision.size.Bytes, failed[0].annotationBytes)
	retried := listSpans(failed)
	require.Len(t, retried, 2)
	for i, s := range retried {
		assert.Equal(t, sent.spans[i+1].record.SpanID(), s.record.SpanID())
		assert.Equal(t, sent.spans[i+1].decision, s.decision)
	}
}
