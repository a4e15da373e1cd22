package traceformat

import (
	"cmp"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/plog"
)

// decodeOTLPLog decodes a log record of OTLP/JSON, without its resource and its scope.
func decodeOTLPLog(b *batch, record Span) {
	logs, err := unmarshalLogRecord(b, record.Text)
	if err != nil {
		logs, err = unmarshalLogRecord(b, fromProtoJSON("", gjson.Parse(record.Text), 0))
	}
	if err != nil {
		b.InvalidLogLine = cmp.Or(b.InvalidLogLine, record.Line)
		return
	}
	logs.ResourceLogs().MoveAndAppendTo(b.Logs.ResourceLogs())
}

func unmarshalLogRecord(b *batch, object string) (plog.Logs, error) {
	b.scratch = append(append(append(b.scratch[:0], `{"resourceLogs":[{"scopeLogs":[{"logRecords":[`...), object...), `]}]}]}`...)
	return new(plog.JSONUnmarshaler).UnmarshalLogs(b.scratch)
}
