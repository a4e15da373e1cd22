package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// indexSpans returns the last copy of each span that reached a backend.
func indexSpans(backend *harness.Backend) map[harness.SpanKey]ptrace.Span {
	spans := map[harness.SpanKey]ptrace.Span{}
	for span := range corpus.Spans(backend.Traces()...) {
		spans[harness.KeyOf(span)] = span
	}
	return spans
}

// findSpan returns a span that must have reached a backend, by its id in hex.
func findSpan(t *testing.T, backend *harness.Backend, id string) ptrace.Span {
	t.Helper()
	for span := range corpus.Spans(backend.Traces()...) {
		if span.SpanID().String() == id {
			return span
		}
	}
	require.FailNow(t, "the backend lacks a span", id)
	return ptrace.Span{}
}

// getAnnotation returns one of the validator's attributes of a span as text, or "".
func getAnnotation(span ptrace.Span, name string) string {
	return corpus.Value(span.Attributes(), name).AsString()
}

// listFindings returns the warnings and violations in the output.
func listFindings(output ...ptrace.Traces) []corpus.Finding {
	return slices.DeleteFunc(corpus.Read(output, nil).Findings, func(f corpus.Finding) bool { return f.Level == "info" })
}

// assertEachOnce checks that exactly the sent spans arrived, each of them once.
func assertEachOnce(t *testing.T, sent, arrived harness.SpanCounts) {
	t.Helper()
	mismatchCount := 0
	for key := range sent {
		if arrived[key] != 1 {
			mismatchCount++
		}
	}
	assert.Zero(t, mismatchCount, "spans of %d that did not arrive exactly once", len(sent))
	assert.Zero(t, len(arrived)-len(sent), "spans that arrived, minus those sent")
}

// assertHealthy asserts that the output has no warning or violation, and has billedTokens, whether a
// backend keeps the first or the last copy of a span.
func assertHealthy(t *testing.T, backend *harness.Backend, billedTokens corpus.Tokens) {
	t.Helper()
	output := backend.Traces()
	for _, kept := range []string{"first", "last"} {
		assert.Equal(t, billedTokens, corpus.Read(output, nil).Tokens, "the tokens over each span's %s copy", kept)
		found := listFindings(output...)
		assert.Empty(t, found[:min(len(found), 5)], "%d false positives on %s copies", len(found), kept)
		slices.Reverse(output)
	}
}
