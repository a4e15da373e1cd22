package memwatch

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

func TestLargestTraceIsReservedUnderProcessLimit(t *testing.T) {
	batch := ptrace.NewTraces()
	spans := batch.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for range 1000 {
		spans.AppendEmpty()
	}
	resident := limit{bytes: 200 * mebibyte, source: "a test", readUsage: func() int64 { return 100 * mebibyte }}
	process := resident
	process.failsAllocations = true
	var w Watcher
	w.CountSpans(batch)
	require.NoError(t, w.checkLimit(&process))
	for range 20 {
		w.CountSpans(batch)
	}
	require.ErrorContains(t, w.checkLimit(&process), "the limit of 200 MiB (a test)")
	require.NoError(t, w.checkLimit(&resident))
	w.StartEvaluation()
	require.NoError(t, w.checkLimit(&process))
}
