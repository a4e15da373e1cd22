package input

import (
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/traceformat"
)

// An observationTracker finds the traces that Langfuse exported without metadata or usage. A single observation
// may lack either for other reasons, so it considers whole traces. The zero value is empty.
type observationTracker struct {
	files  []File
	traces map[pcommon.TraceID]exportedTrace
}

// An exportedTrace has each flag that any of its observations has.
type exportedTrace struct {
	fileIndex                           int32
	hasMetadata, expectsUsage, hasUsage bool
}

func (t *observationTracker) add(file File, observations []traceformat.Observation) {
	if len(observations) == 0 {
		return
	}
	if t.traces == nil {
		t.traces = map[pcommon.TraceID]exportedTrace{}
	}
	if len(t.files) == 0 || t.files[len(t.files)-1] != file {
		t.files = append(t.files, file)
	}
	for _, o := range observations {
		trace, found := t.traces[o.Trace]
		if !found {
			trace.fileIndex = int32(len(t.files) - 1)
		}
		trace.hasMetadata = trace.hasMetadata || o.HasMetadata
		trace.expectsUsage = trace.expectsUsage || o.ExpectsUsage
		trace.hasUsage = trace.hasUsage || o.HasUsage
		t.traces[o.Trace] = trace
	}
}

func (t *observationTracker) listNotices() (notices []error) {
	const fix = "Export them from Langfuse's API with fields=core,basic,io,metadata,model,usage"
	for _, field := range []struct {
		name, consequence string
		isMissing         func(exportedTrace) bool
	}{
		{"metadata", "they have no service names, and a call that two libraries recorded may count twice", func(e exportedTrace) bool { return !e.hasMetadata }},
		{"usage", "their tokens are not counted", func(e exportedTrace) bool { return e.expectsUsage && !e.hasUsage }},
	} {
		traceCount, firstFile := 0, len(t.files)
		for _, trace := range t.traces {
			if field.isMissing(trace) {
				traceCount++
				firstFile = min(firstFile, int(trace.fileIndex))
			}
		}
		if traceCount > 0 {
			notices = append(notices, t.files[firstFile].wrapError(parseErrorf(kindNotice, 0,
				"Langfuse's export has no %s for %d of the %d traces in the input, so %s. %s", field.name, traceCount, len(t.traces), field.consequence, fix)))
		}
	}
	return notices
}
