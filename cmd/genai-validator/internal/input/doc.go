// Package input reads saved traces in every supported format, and OTLP logs. One
// goroutine splits the files into chunks, several decode them, and the results
// come out in the order of the input.
//
// # Containers
//
// A file's content determines its format. Files of one format and encoding may be concatenated, each with its own
// byte-order mark.
//
//   - OTLP/JSON has one request per line, indented documents, or an array of requests. Requests with metrics are skipped.
//   - OTLP protobuf is a request body, or the file exporter's messages, each after its length and optionally in zstd.
//   - Span records follow one another, or are in an array, or under spans, data, raw_otel_json or @message, or in the
//     events that the AWS CLI prints. Log records among them are skipped, and other program output with one notice.
//   - Phoenix's CSV is separated by commas, semicolons, tabs or bars.
//
// # Incomplete input
//
// Reading continues with a notice after:
//
//   - a truncated line of up to 16 MiB, or a truncated last protobuf message, as the file exporter leaves after a crash;
//   - a trace that Tempo marks as PARTIAL, or that Langfuse exported without metadata or usage;
//   - a missing page of an export of Langfuse, Phoenix, MLflow or the AWS CLI. With cursors instead of page numbers,
//     only a missing last page can be detected;
//   - an invalid GenAI log record, or an empty file;
//   - a file in a directory that has an unsupported format, unless its name has one of traceExtensions.
//
// Any other invalid input is an error, as is input over the limits in limits.go.
package input
