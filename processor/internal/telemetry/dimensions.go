package telemetry

import (
	"fmt"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

// dimensionSampleInterval is both the number of first requests that are all checked, and the interval of the later ones.
const dimensionSampleInterval = 256

// CheckDimensions logs once for each dimension that a span has and its resource lacks. It reads only a sample of the requests.
func (t *Telemetry) CheckDimensions(request ptrace.Traces) {
	if len(t.dimensions) == 0 {
		return
	}
	if number := t.requestCount.Add(1); number > dimensionSampleInterval && number%dimensionSampleInterval != 0 {
		return
	}
	for _, key := range t.dimensions {
		if _, isLogged := t.loggedDimensions.Load(key); isLogged || !isOnlyOnSpans(request, key) {
			continue
		}
		if _, isLogged := t.loggedDimensions.LoadOrStore(key, true); !isLogged {
			// The Collector samples its log by message, so each key has one of its own.
			t.unlimitedLog.Warn(fmt.Sprintf("metrics::dimensions reads only resources, and %q is on spans, so its label is empty; "+
				"list it in records::attributes to get usage and cost by it", key))
		}
	}
}

// isOnlyOnSpans reports whether any span of request has the attribute key, while its resource does not.
func isOnlyOnSpans(request ptrace.Traces, key string) bool {
	for _, resource := range request.ResourceSpans().All() {
		if _, found := resource.Resource().Attributes().Get(key); found {
			continue
		}
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				if _, found := span.Attributes().Get(key); found {
					return true
				}
			}
		}
	}
	return false
}
