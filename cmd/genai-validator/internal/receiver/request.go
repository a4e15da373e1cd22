package receiver

import (
	"bytes"
	"encoding/binary"
	"encoding/json/jsontext"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/input"
)

type signal string

const (
	signalTraces  signal = "traces"
	signalLogs    signal = "logs"
	signalMetrics signal = "metrics"
)

var signalsByPath = map[string]signal{
	"/v1/traces":  signalTraces,
	"/v1/logs":    signalLogs,
	"/v1/metrics": signalMetrics,
	"/opentelemetry.proto.collector.trace.v1.TraceService/Export":     signalTraces,
	"/opentelemetry.proto.collector.logs.v1.LogsService/Export":       signalLogs,
	"/opentelemetry.proto.collector.metrics.v1.MetricsService/Export": signalMetrics,
}

// An encoding is the media type of a request and of its response.
type encoding string

const (
	encodingProtobuf encoding = "application/x-protobuf"
	encodingJSON     encoding = "application/json"
	encodingGRPC     encoding = "application/grpc"
)

// grpcPrefixBytes is the size of a gRPC message's compression flag and length.
const grpcPrefixBytes = 5

func detectEncoding(r *http.Request) encoding {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if mediaType == "application/grpc+proto" {
		return encodingGRPC
	}
	return encoding(mediaType)
}

// mayExportSpans reports whether r, whose host or path may be wrong, is probably an SDK's export of traces or logs.
// A request with an Origin comes from a web page, which must not affect the exit status.
func mayExportSpans(r *http.Request) bool {
	if r.Method != http.MethodPost || r.Header.Get("Origin") != "" {
		return false
	}
	if signal, isExport := signalsByPath[r.URL.Path]; isExport {
		return signal != signalMetrics
	}
	isOtherSignal := strings.HasSuffix(r.URL.Path, "/metrics") || strings.HasSuffix(r.URL.Path, "/profiles")
	requestEncoding := detectEncoding(r)
	return !isOtherSignal && (requestEncoding == encodingProtobuf || requestEncoding == encodingJSON)
}

// readMessage returns the decompressed message of an export.
func readMessage(r *http.Request) ([]byte, *rejection) {
	switch detectEncoding(r) {
	case encodingProtobuf, encodingJSON:
		body, rejected := readLimited(r.Body)
		if rejected != nil {
			return nil, rejected
		}
		return decompressMessage(body, r.Header.Get("Content-Encoding"))
	case encodingGRPC:
		return readGRPCMessage(r)
	}
	return nil, rejectf(http.StatusUnsupportedMediaType, "Content-Type %.60q is not %s or %s", r.Header.Get("Content-Type"), encodingProtobuf, encodingJSON)
}

func readGRPCMessage(r *http.Request) ([]byte, *rejection) {
	body, rejected := readLimited(r.Body)
	if rejected != nil {
		return nil, rejected
	}
	if len(body) < grpcPrefixBytes || int64(binary.BigEndian.Uint32(body[1:])) != int64(len(body)-grpcPrefixBytes) {
		return nil, rejectf(http.StatusBadRequest, "the body is not exactly one gRPC message")
	}
	if isCompressed := body[0] != 0; isCompressed {
		return decompressMessage(body[grpcPrefixBytes:], r.Header.Get("Grpc-Encoding"))
	}
	return body[grpcPrefixBytes:], nil
}

func readLimited(reader io.Reader) ([]byte, *rejection) {
	body, err := io.ReadAll(io.LimitReader(reader, input.MaxRequestBytes+1))
	switch {
	case len(body) > input.MaxRequestBytes, errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return nil, rejectf(http.StatusRequestEntityTooLarge, "the body exceeds %d MiB; lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE", input.MaxRequestBytes>>20)
	case err != nil:
		return nil, rejectf(http.StatusBadRequest, "the body is truncated or corrupt")
	}
	return body, nil
}

func decompressMessage(message []byte, compression string) ([]byte, *rejection) {
	var reader io.Reader
	var err error
	switch strings.ToLower(compression) {
	case "", "identity":
		return message, nil
	case "gzip":
		reader, err = gzip.NewReader(bytes.NewReader(message))
	case "deflate":
		reader, err = zlib.NewReader(bytes.NewReader(message))
	case "zstd":
		// With a concurrency of 1, the decoder starts no goroutine and need not be closed.
		reader, err = zstd.NewReader(bytes.NewReader(message), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(input.MaxRequestBytes))
	default:
		return nil, rejectf(http.StatusUnsupportedMediaType, "compression %.60q is not gzip, deflate or zstd", compression)
	}
	if err != nil {
		return nil, rejectf(http.StatusBadRequest, "the body is not valid %s", compression)
	}
	return readLimited(reader)
}

// decodeMessage returns a function that passes the decoded message to its callback.
func decodeMessage(message []byte, signal signal, isJSON bool) (consume func(*Config), _ *rejection) {
	var tracesDecoder ptrace.Unmarshaler = new(ptrace.ProtoUnmarshaler)
	var logsDecoder plog.Unmarshaler = new(plog.ProtoUnmarshaler)
	// The decoders' own errors quote the message, which may contain prompts.
	invalid := rejectf(http.StatusBadRequest, "the body is not OTLP in protobuf")
	if isJSON {
		// pdata ignores any text after the first value, such as a second request.
		if !jsontext.Value(message).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
			return nil, rejectf(http.StatusBadRequest, "the body is not exactly one JSON value")
		}
		tracesDecoder = new(ptrace.JSONUnmarshaler)
		logsDecoder = new(plog.JSONUnmarshaler)
		invalid = rejectf(http.StatusBadRequest, "the body is not OTLP/JSON; ids must be hex digits, and times nanoseconds")
	}
	if err := input.ValidateRequest(message, isJSON, signal == signalLogs); err != nil {
		return nil, rejectf(http.StatusRequestEntityTooLarge, "%v", err)
	}
	if signal == signalLogs {
		logs, err := logsDecoder.UnmarshalLogs(message)
		if err != nil {
			return nil, invalid
		}
		return func(c *Config) { c.Logs(logs) }, nil
	}
	traces, err := tracesDecoder.UnmarshalTraces(message)
	if err != nil {
		return nil, invalid
	}
	return func(c *Config) { c.Traces(traces) }, nil
}
