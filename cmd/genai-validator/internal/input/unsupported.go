package input

import (
	"bufio"
	"bytes"
)

// Formats lists the supported formats, for help and error texts.
const Formats = "OTLP as JSON or protobuf, Tempo's and Jaeger's JSON, Langfuse's and MLflow's JSON, Phoenix's JSON and CSV,\n" +
	"and span records as the Python and JavaScript SDKs, Python's console exporter and CloudWatch write them"

// supportedFormatsHelp is appended to the error for a file in an unsupported format.
const supportedFormatsHelp = "Supported formats, plain or compressed with gzip or zstd:\n" + Formats + ".\n" +
	"To save OTLP, send the spans to a Collector whose traces pipeline has the file exporter."

// detectUnsupportedJSON returns an error if o's keys are those of a known unsupported format.
func detectUnsupportedJSON(o *object) *parseError {
	switch keys, line := o.keys, o.header.line; {
	case o.camelCase && keys.Has("id") && !keys.Has("starttime", "spanid", "attributes", "projectid"):
		return parseErrorf(kindUnsupported, line, "this is Zipkin's JSON; pass it through a Collector with the zipkin receiver")
	case keys.Has("spancontext") && keys.Has("parent") && !keys.Has("kind"):
		return parseErrorf(kindUnsupported, line, "this is the output of the Go SDK's console exporter; use otlptracehttp or otlptracegrpc instead")
	case keys.Has("runtype") && keys.Has("dottedorder"):
		return parseErrorf(kindUnsupported, line, "this is LangSmith's export of runs; set LANGSMITH_OTEL_ENABLED=true to have it send OTLP")
	}
	return nil
}

// consoleFormats are unsupported text formats, identified by a line prefix that each of their spans has.
var consoleFormats = []struct{ start, cause string }{
	{"traceId: '", "this is the output of the JavaScript SDK's console exporter, which is not JSON and omits fields; " +
		"use OTLPTraceExporter from @opentelemetry/exporter-trace-otlp-http instead"},
	{"Activity.TraceId:", "this is the output of the .NET SDK's console exporter; use AddOtlpExporter instead"},
	{"ScopeSpans #", "this is the output of the Collector's debug exporter"},
}

// detectUnsupportedText returns an error if text is a line of one of consoleFormats.
func detectUnsupportedText(text []byte, line int) *parseError {
	for _, format := range consoleFormats {
		if bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte(format.start)) {
			return &parseError{kindNotJSON, line, format.cause}
		}
	}
	return nil
}

// containers are unsupported binary formats, identified by their magic bytes.
var containers = []struct {
	offset       int
	magic, cause string
}{
	{0, "PK\x03\x04", "it is a zip archive, and must be extracted first"},
	{257, "ustar\x0000", "it is a tar archive, and must be extracted first"},
	{257, "ustar  \x00", "it is a tar archive, and must be extracted first"},
	{4, "1AY&SY", "it is compressed with bzip2, and must be extracted first"},
	{0, "\xfd7zXZ\x00", "it is compressed with xz, and must be extracted first"},
	{0, "PAR1", "it is a Parquet file; save its rows as JSON, one object per span"},
}

// detectUnsupportedContainer returns an error if content is in one of containers.
func detectUnsupportedContainer(content *bufio.Reader) *parseError {
	for _, container := range containers {
		head, err := content.Peek(container.offset + len(container.magic))
		if err == nil && string(head[container.offset:]) == container.magic {
			return &parseError{kindNotJSON, 0, container.cause}
		}
	}
	return nil
}
