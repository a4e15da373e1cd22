package audit

import (
	"iter"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/match"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// A Recorder reads spans and log records once, for any number of audits. It is not safe for concurrent use.
type Recorder struct {
	settings *policy.Settings
	window   time.Duration
	reader   match.Reader
	// record is the last one that was read.
	record Record
}

// NewRecorder loads the settings in config. A window of zero turns correlation off. Records have the attributes that retention selects.
func NewRecorder(config *policy.Config, window time.Duration, retention Retention) (*Recorder, error) {
	settings, err := config.Load(rule.Builtin())
	if err != nil {
		return nil, err
	}
	matcher, err := match.New(settings)
	if err != nil {
		return nil, err
	}
	reader := match.Reader{Matcher: matcher, MetadataReader: genai.Reader{ReadsBilling: settings.Prices != nil, RecordKeys: retention.listAttributeKeys()}}
	return &Recorder{settings: settings, window: window, reader: reader}, nil
}

// ReadSpans yields the record of each span in batch, and its metadata. Both are valid until the next iteration.
func (r *Recorder) ReadSpans(batch ptrace.Traces) iter.Seq2[*Record, *genai.SpanMetadata] {
	return func(yield func(*Record, *genai.SpanMetadata) bool) {
		for _, resource := range batch.ResourceSpans().All() {
			isQuarantined := action.IsQuarantined(resource.Resource())
			for span, metadata := range r.reader.All(resource) {
				record := r.startRecord(span.TraceID())
				record.packed = metadata.Pack(pack.Text(record.packed, findSpanIdentifier(metadata, span.Name())))
				if isQuarantined {
					record.quarantined = &quarantinedSpan{ptrace.NewSpan(), intern(r.reader.MetadataReader.Service())}
					span.CopyTo(record.quarantined.span)
				}
				if !yield(record, metadata) {
					return
				}
			}
		}
	}
}

// ReadLogs yields the record and the call ids of each log record that lists tool calls. The record is valid until the next iteration.
func (r *Recorder) ReadLogs(logs plog.Logs) iter.Seq2[*Record, []genai.ID] {
	return func(yield func(*Record, []genai.ID) bool) {
		for trace, logged := range r.reader.MetadataReader.ReadLogs(logs) {
			record := r.startRecord(trace)
			record.calls = &logged
			if !yield(record, logged.Calls) {
				return
			}
		}
	}
}

func (r *Recorder) startRecord(trace pcommon.TraceID) *Record {
	r.record = Record{Trace: trace, sequence: r.record.sequence + 1, packed: r.record.packed[:0]}
	return &r.record
}

// FinishPartial is like [Audit.Finish], but omits the findings that a span which has yet to arrive could refute.
func (a *Audit) FinishPartial() *Result {
	a.evaluator.IsPartial = true
	return a.Finish()
}
