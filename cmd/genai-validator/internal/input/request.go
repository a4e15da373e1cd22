package input

// MaxRequestBytes is the size of the largest OTLP request that [ValidateRequest] accepts in every encoding.
const MaxRequestBytes = maxValueBytes

// ValidateRequest returns an error if an OTLP request has too many values to be decoded in bounded memory.
func ValidateRequest(body []byte, isJSON, isLogs bool) error {
	if isJSON {
		return checkJSON(body, 0, "the request")
	}
	kind := "request"
	if isLogs {
		kind = "logsRequest"
	}
	if len(body) > 2*maxValues && countValues(body, kind, 0) > maxValues {
		return newValueCountError(0, "the request")
	}
	return nil
}
