package logrecord

import (
	"encoding/hex"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// RunEvent is the event name of a run's record. A finding's is [action.FindingEvent].
const RunEvent = genai.KeyPrefix + "run"

// The keys that records have and spans don't.
const (
	UIDKey              = "log.record.uid"
	AgentKey            = "gen_ai.agent.name"
	OutcomeKey          = genai.KeyPrefix + "outcome"
	SequenceKey         = genai.KeyPrefix + "run.sequence"
	TopLevelKey         = genai.KeyPrefix + "run.top_level"
	ParentKey           = genai.KeyPrefix + "run.parent_span_id"
	StartKey            = genai.KeyPrefix + "run.start_time_unix_nano"
	DurationKey         = genai.KeyPrefix + "run.duration_ns"
	ModelCallsKey       = genai.KeyPrefix + "run.own_model_calls"
	ToolCallsKey        = genai.KeyPrefix + "run.own_tool_calls"
	UnverifiedInputKey  = action.UsagePrefix + "unverified_input_tokens"
	UnverifiedOutputKey = action.UsagePrefix + "unverified_output_tokens"
)

// typicalRunKeys is the number of attributes of most run records, without the configured ones.
const typicalRunKeys = 16

// IsReservedKey reports whether key is, or may become, one that [Record.WriteTo] writes for every configuration.
func IsReservedKey(key string) bool {
	return strings.HasPrefix(key, genai.KeyPrefix) || key == UIDKey || key == AgentKey || key == genai.ConversationKey
}

// WriteTo writes r to target, except the observed timestamp. target shares no memory with r.
func (r *Record) WriteTo(target plog.LogRecord) {
	target.SetTimestamp(pcommon.Timestamp(max(r.Start, r.End)))
	target.SetTraceID(r.Trace)
	target.SetSpanID(r.Span)
	if r.IsFinding() {
		r.writeFinding(target)
	} else {
		r.writeRun(target)
	}
	target.Attributes().PutStr(UIDKey, hex.EncodeToString(r.UID[:]))
}

func (r *Record) writeFinding(target plog.LogRecord) {
	target.SetEventName(action.FindingEvent)
	switch r.Finding.Level {
	case rule.Violation:
		target.SetSeverityNumber(plog.SeverityNumberError)
	case rule.Warning:
		target.SetSeverityNumber(plog.SeverityNumberWarn)
	default:
		target.SetSeverityNumber(plog.SeverityNumberInfo)
	}
	target.SetSeverityText(strings.ToUpper(target.SeverityNumber().String()))
	target.Body().SetStr(action.PutFinding(target.Attributes(), &r.Finding, r.Span))
}

func (r *Record) writeRun(target plog.LogRecord) {
	run, attributes := &r.Run, target.Attributes()
	target.SetEventName(RunEvent)
	target.SetSeverityNumber(plog.SeverityNumberInfo)
	target.SetSeverityText("INFO")
	target.Body().SetStr(r.describeRun())
	attributes.EnsureCapacity(typicalRunKeys + len(run.Attributes))
	if run.Agent != "" {
		attributes.PutStr(AgentKey, strings.Clone(run.Agent))
	}
	if run.Conversation != "" {
		attributes.PutStr(genai.ConversationKey, strings.Clone(run.Conversation))
	}
	for _, a := range run.Attributes {
		a.CopyTo(attributes.PutEmpty(strings.Clone(a.Key)))
	}
	attributes.PutInt(SequenceKey, run.Sequence)
	attributes.PutBool(TopLevelKey, run.IsTopLevel)
	if !run.Parent.IsEmpty() {
		attributes.PutStr(ParentKey, run.Parent.String())
	}
	if r.Start > 0 && r.End >= r.Start {
		attributes.PutInt(StartKey, r.Start)
		attributes.PutInt(DurationKey, r.End-r.Start)
	}
	attributes.PutStr(action.VerdictKey, run.Verdict.String())
	attributes.PutStr(OutcomeKey, run.Outcome.String())
	if len(run.Rules) > 0 {
		rules := attributes.PutEmptySlice(action.RulesKey)
		for _, id := range run.Rules {
			rules.AppendEmpty().SetStr(strings.Clone(id))
		}
	}
	run.writeUsage(attributes)
}

func (r *Run) writeUsage(attributes pcommon.Map) {
	attributes.PutInt(ModelCallsKey, r.ModelCalls)
	attributes.PutInt(ToolCallsKey, r.ToolCalls)
	action.PutUsage(attributes, &r.Usage.Counted, r.Usage.Cost, r.IsPriced)
	if unverified := &r.Usage.Unverified; unverified.HasTokens() {
		attributes.PutInt(UnverifiedInputKey, unverified[genai.Input])
		attributes.PutInt(UnverifiedOutputKey, unverified[genai.Output])
	}
}

func (r *Record) describeRun() string {
	subject := "Run"
	switch {
	case r.Span.IsEmpty():
		subject = "Calls in no run"
	case r.Run.Agent != "":
		subject = "Run of " + r.Run.Agent
	}
	if r.Run.Sequence > 0 {
		subject += ", increment"
	}
	return subject + ": " + r.Run.Verdict.String() + ", " + r.Run.Outcome.String()
}
