package traceformat

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// maxIDDigits is the length of 128 bits in decimal.
const maxIDDigits = 39

// ParseTraceID returns the id that a trace gets if it was saved under this text.
func ParseTraceID(saved string) pcommon.TraceID {
	return parseTraceID(newString(saved))
}

func parseTraceID(value gjson.Result) (id pcommon.TraceID) {
	putID(id[:], value)
	return id
}

func parseSpanID(value gjson.Result) (id pcommon.SpanID) {
	putID(id[:], value)
	return id
}

// putID reads hex, a decimal integer, a UUID or base64. Any other text is
// hashed, so that references to it still match.
func putID(id []byte, value gjson.Result) {
	text := value.Str
	if value.Type == gjson.Number {
		text = trimFloatSuffix(value).Raw
	}
	if text == "" || text == "None" || text == "null" || (value.Type == gjson.String && putHex(id, text)) {
		return
	}
	if len(text) <= maxIDDigits {
		if n, ok := new(big.Int).SetString(text, 10); ok && n.Sign() >= 0 && n.BitLen() <= 8*len(id) {
			n.FillBytes(id)
			return
		}
	}
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && len(decoded) == len(id) {
		copy(id, decoded)
		return
	}
	sum := sha256.Sum256([]byte(text))
	copy(id, sum[:])
}

// trimFloatSuffix removes the ".0" that pandas appends to integers in a column with missing values.
func trimFloatSuffix(value gjson.Result) gjson.Result {
	if digits, isFloat := strings.CutSuffix(value.Raw, ".0"); isFloat {
		return gjson.Parse(digits)
	}
	return value
}

func putHex(id []byte, text string) bool {
	const uuidLength = 36
	text = strings.TrimPrefix(text, "0x")
	if len(text) == uuidLength {
		text = strings.ReplaceAll(text, "-", "")
	}
	if len(text) > 2*len(id) {
		return false
	}
	_, err := hex.Decode(id, []byte(strings.Repeat("0", 2*len(id)-len(text))+text))
	return err == nil
}

// timeLayouts are ISO 8601's, each with or without a fraction. Without a zone, a time is in UTC.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"}

// inferTimeUnit returns the unit in which start and end are plausible Unix times. Small numbers,
// as in a test's fixture, stay nanoseconds.
func inferTimeUnit(start, end gjson.Result) time.Duration {
	const earliest, latest, longest = 1.4e9, 4e9, 1e7 // seconds
	for _, unit := range []time.Duration{time.Second, time.Millisecond, time.Microsecond} {
		from, to := start.Float()*unit.Seconds(), end.Float()*unit.Seconds()
		if earliest < from && from < latest && to-from < longest {
			return unit
		}
	}
	return time.Nanosecond
}

// parseTime parses a number of units, ISO 8601, or JavaScript's pair of seconds and nanoseconds.
// A time that is absent is zero, and one that is invalid sets b.err.
func (b *batch) parseTime(field string, value gjson.Result, unit time.Duration) pcommon.Timestamp {
	text := value.Str
	switch {
	case value.Type == gjson.Number:
		text = trimFloatSuffix(value).Raw
	case value.IsArray(), value.IsObject() && value.Get("0").Exists():
		// Some serializers write an array as an object with its indexes as keys.
		return pcommon.Timestamp(value.Get("0").Uint()*uint64(time.Second) + value.Get("1").Uint())
	case value.Type == gjson.Null, value.Type == gjson.String && text == "":
		return 0
	}
	if !strings.Contains(text, ":") {
		if n, err := strconv.ParseUint(text, 10, 63); err == nil && n < 1<<63/uint64(unit) {
			return pcommon.Timestamp(n * uint64(unit))
		}
		if n, err := strconv.ParseFloat(text, 64); err == nil && 0 <= n && n*float64(unit) < 1<<63 {
			return pcommon.Timestamp(n * float64(unit))
		}
	}
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return pcommon.NewTimestampFromTime(t)
		}
	}
	b.err = errorf(b.line, "invalid %s in a span: it is neither a time since 1970 nor ISO 8601", field)
	return 0
}

// normalizeEnum returns "client" for "CLIENT", "SpanKind.CLIENT" and "SPAN_KIND_CLIENT".
func normalizeEnum(value gjson.Result) string {
	text := value.String()
	return strings.ToLower(text[strings.LastIndexAny(text, "._")+1:])
}

var (
	spanKinds = map[string]ptrace.SpanKind{
		"internal": ptrace.SpanKindInternal, "server": ptrace.SpanKindServer, "client": ptrace.SpanKindClient,
		"producer": ptrace.SpanKindProducer, "consumer": ptrace.SpanKindConsumer,
	}
	statusCodes = map[string]ptrace.StatusCode{
		"ok": ptrace.StatusCodeOk, "1": ptrace.StatusCodeOk, "error": ptrace.StatusCodeError, "2": ptrace.StatusCodeError,
	}
)
