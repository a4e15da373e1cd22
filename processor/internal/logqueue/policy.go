package logqueue

import (
	"time"

	"go.opentelemetry.io/collector/config/configretry"
)

const (
	// maxRejections in a row end bisection in a partition until a request is accepted, so that a pipeline
	// that rejects everything causes no backlog. It suffices to isolate about 500 adjacent invalid records.
	maxRejections = 1024
	// minIsolatedFailures precede the drop of a record with a transient error. Throttling also fails a request directly after another is accepted.
	minIsolatedFailures = 8
)

// A retryPolicy decides about the failed requests of one partition.
type retryPolicy struct {
	config              *configretry.BackOffConfig
	previousWasAccepted bool
	// rejectionCount counts the bisections since the last accepted request.
	rejectionCount int
}

// decideRetry returns whether to retry r after a send, or else the halves that replace it, if any.
func (p *retryPolicy) decideRetry(r *request, class errorClass) (retry bool, halves []*request) {
	isIsolated := p.previousWasAccepted
	p.previousWasAccepted = class == noError
	switch {
	case class == noError:
		p.rejectionCount = 0
	case class == unsupportedSignal, class == transientError && !p.config.Enabled:
	// max_elapsed_time applies only to a request that fails while others are accepted, so not to an outage.
	case class == transientError && (!isIsolated || !p.addIsolatedFailure(r)):
		return true, nil
	case p.rejectionCount < maxRejections:
		p.rejectionCount++
		return false, r.bisect()
	}
	return false, nil
}

// addIsolatedFailure reports whether the retries of r are exhausted. For several records that only leads to bisection, so their age suffices.
func (p *retryPolicy) addIsolatedFailure(r *request) (isExhausted bool) {
	r.isolatedFailureCount++
	if r.isolatedSince.IsZero() {
		r.isolatedSince = time.Now()
	}
	isTooOld := p.config.MaxElapsedTime > 0 && time.Since(r.isolatedSince) >= p.config.MaxElapsedTime
	return isTooOld && (r.recordCount > 1 || r.isolatedFailureCount >= minIsolatedFailures)
}
