package workload

import (
	"fmt"
	"iter"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

const (
	// LongRunSpans is the size of the runs of [Long] and [InParts].
	LongRunSpans = 10_000
	// RunsInParts is the number of concurrent runs in [InParts].
	RunsInParts = 16
	// partsRequestSpans is a thousandth of each run.
	partsRequestSpans = RunsInParts * LongRunSpans / 1000
)

// InParts returns a workload of long runs that send their parts round-robin. Only the order of the spans
// depends on parts.
func InParts(parts int) Workload {
	return Workload{Name: fmt.Sprint("parts-", parts), Requests: func(spans int) iter.Seq2[ptrace.Traces, error] {
		return func(yield func(ptrace.Traces, error) bool) {
			random := newRandom()
			resource := newResource(0, random)
			request := newRequest(resource)
			for sent := 0; sent < spans; {
				var runs [RunsInParts]*trace
				for i := range runs {
					runs[i] = newTrace(random, 0, epoch.Add(time.Duration(sent+i)*time.Second))
					run{turns: longTurns}.build(runs[i])
				}
				for part := range parts {
					for _, t := range runs {
						for _, span := range t.ended[part*LongRunSpans/parts : (part+1)*LongRunSpans/parts] {
							span.MoveTo(getOrAddScope(request, t.scope).Spans().AppendEmpty())
							sent++
							if sent%partsRequestSpans != 0 {
								continue
							}
							if !yield(request, nil) {
								return
							}
							request = newRequest(resource)
						}
					}
				}
			}
		}
	}}
}
