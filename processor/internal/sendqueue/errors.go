package sendqueue

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// result is the outcome of a span's last send. Of two exporters' results the greater
// applies, so that one with a transient error gets the spans which the other rejects.
type result uint8

const (
	accepted result = iota
	rejected
	retryable
	// exhausted is for a span with a retryable error that is not retried any more.
	exhausted
)

// A failure is one of the errors that a fan-out has joined.
type failure struct {
	result result
	// part has the spans that failed, or is nil if all did.
	part *ptrace.Traces
	// delay is what the backend has requested, or 0.
	delay time.Duration
}

var permanentType = reflect.TypeOf(consumererror.NewPermanent(nil))

// listFailures classifies each branch of a joined error. consumererror.IsPermanent
// would be true if any branch is permanent.
func listFailures(err error, outer failure) []failure {
	for ; err != nil; err = errors.Unwrap(err) {
		if reflect.TypeOf(err) == permanentType {
			outer.result = rejected
		}
		outer.delay = max(outer.delay, parseThrottleDelay(err))
		switch err := err.(type) { //nolint:errorlint // Each layer is classified separately.
		case consumererror.Traces:
			if outer.part == nil {
				outer.part = new(err.Data())
			}
		case interface{ Unwrap() []error }:
			var failures []failure
			for _, branch := range err.Unwrap() {
				failures = append(failures, listFailures(branch, outer)...)
			}
			if len(failures) > 0 {
				return failures
			}
		}
	}
	return []failure{outer}
}

// parseThrottleDelay returns the delay of an error from exporterhelper.NewThrottleRetry, or 0.
// Its type is internal and has no accessor, so the delay is only in its message.
func parseThrottleDelay(err error) time.Duration {
	rest, found := strings.CutPrefix(err.Error(), "Throttle (")
	if !found {
		return 0
	}
	text, _, _ := strings.Cut(rest, ")")
	delay, _ := time.ParseDuration(text)
	return delay
}

// maxRequestedDelay bounds a delay that the backend chooses.
const maxRequestedDelay = 5 * time.Minute

// GetRequestedDelay returns the longest delay that any branch of err requests, or 0.
func GetRequestedDelay(err error) (delay time.Duration) {
	if err == nil {
		return 0
	}
	for _, f := range listFailures(err, failure{}) {
		delay = max(delay, f.delay)
	}
	return min(delay, maxRequestedDelay)
}

// IsRetryable reports whether any branch of err is not permanent.
func IsRetryable(err error) bool {
	return err != nil && slices.ContainsFunc(listFailures(err, failure{result: retryable}), func(f failure) bool { return f.result == retryable })
}

// setResults sets the result of each sent span from the next consumer's error.
func setResults(spans []*span, err error) {
	for _, s := range spans {
		s.result = accepted
		s.wasSentAlone = len(spans) == 1
		s.err = nil
	}
	if err == nil {
		return
	}
	for _, f := range listFailures(err, failure{result: retryable}) {
		for _, s := range f.selectFailed(spans) {
			s.result = max(s.result, f.result)
			s.err = err
		}
	}
}

// selectFailed returns the spans that failed. That is all of them unless the part has
// only ids that were sent, since a later component may have changed ids.
func (f failure) selectFailed(spans []*span) []*span {
	if f.part == nil || *f.part == (ptrace.Traces{}) {
		return spans
	}
	type identity struct {
		trace pcommon.TraceID
		span  pcommon.SpanID
	}
	isMatched := map[identity]bool{}
	for _, resource := range f.part.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, s := range scope.Spans().All() {
				isMatched[identity{s.TraceID(), s.SpanID()}] = false
			}
		}
	}
	var failed []*span
	for _, s := range spans {
		id := identity{s.item.trace, s.record.SpanID()}
		if _, inPart := isMatched[id]; inPart {
			failed = append(failed, s)
			isMatched[id] = true
		}
	}
	for _, matched := range isMatched {
		if !matched {
			return spans
		}
	}
	if len(failed) == 0 {
		return spans
	}
	return failed
}
