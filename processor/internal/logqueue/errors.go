package logqueue

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
)

// An errorClass is what an error of a logs pipeline says about the records of the request.
type errorClass uint8

const (
	noError errorClass = iota
	// transientError is for records that can be accepted later: after an outage, or once a credential or a URL is corrected.
	transientError
	// invalidRecords is for a request of which some records may be the cause.
	invalidRecords
	// unsupportedSignal is for a backend that takes only traces, and from which nobody expects records.
	unsupportedSignal
)

// httpErrorText is in the errors of the otlp_http exporter, which gives HTTP 404 the code Unimplemented.
const httpErrorText = "responded with HTTP Status Code"

// classifyError returns the class of err. expectsLogs is set if the backend has accepted records, or the configuration asks for them.
// Exporters mark the errors of credentials and URLs as permanent, although they depend on no record.
func classifyError(err error, expectsLogs bool) errorClass {
	if err == nil {
		return noError
	}
	switch code := status.Code(err); {
	case sendqueue.IsRetryable(err), code == codes.Unauthenticated, code == codes.PermissionDenied:
		return transientError
	case code != codes.Unimplemented:
		return invalidRecords
	case expectsLogs || strings.Contains(err.Error(), httpErrorText):
		return transientError
	default:
		return unsupportedSignal
	}
}
