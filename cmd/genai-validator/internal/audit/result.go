package audit

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/costtable"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/match"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Result is the data for all reports. It contains only span metadata, and no prompts.
type Result struct {
	// Spans counts the spans read, including duplicates. SpansWithoutTraceID of them were not evaluated.
	Spans, SpansWithoutTraceID int
	// UnusedLogRecords counts the log records that list tool calls, and belong to no model span that was read.
	UnusedLogRecords int
	// WithoutGenAI counts the traces without a recognized GenAI span.
	Traces, WithoutGenAI int
	Rules                *rule.Set
	// EnabledRules are the rules that are enabled for at least one resource.
	EnabledRules []*rule.Rule

	// Priced is set if prices are configured. Otherwise reports omit costs.
	Priced     bool
	Total      runstats.Measure
	NaiveError NaiveError
	// Costs has usage and cost by service, agent, model and [Retention.CostKeys].
	Costs *costtable.Table
	// Loops is the part of Total in the turns of loops, without the first turn of each.
	Loops runstats.Measure
	// CostItems has usage and cost by run, if [Retention.CostItems] is set.
	CostItems []*CostItem
	// RunCount counts all runs, retained or not, and Trusted the trusted ones.
	RunCount, Trusted int
	// Verdicts counts the runs by verdict, and FindingCounts the findings by level, retained or not.
	Verdicts      [record.Faulty + 1]int
	FindingCounts [rule.Violation + 1]int
	// ExemptFindings counts the findings that exemptions suppressed.
	ExemptFindings int
	Latency        Latency
	// Runs and Findings are those that [Retention] selects, in the order of their traces' first spans.
	Runs     []*Run
	Findings []*Finding
	// Groups is sorted by descending severity.
	Groups []*Group
	// Exempt counts the findings that exemptions suppressed, most severe first. Findings and Traces are not set.
	Exempt []*Group
	// ConditionFailures has the custom rules whose condition failed on some spans.
	ConditionFailures []match.Failure
	// Services are ordered by naively summed tokens, most first.
	Services []*Service
	// Quarantined counts the spans that a Collector quarantined, in descending order.
	Quarantined []Quarantined

	quarantinedSpans int
	// traces has every GenAI trace if [Retention.Trees] is set, and otherwise those with several runs.
	traces    *traceStore
	spanNames *spanNames
}

// Run is a run with its trace id and its findings.
type Run struct {
	runstats.Run
	Trace   pcommon.TraceID
	Reasons Reasons
	// SpanName is the result of [Result.FindSpanName] for the root span.
	SpanName string
	// Caller is the run in another service that called this one, or nil. It is set only with [Retention.CostItems].
	Caller *Run
	// Findings includes those of the run's orphans. LeakedFindings are those of its tools that are in other runs, which list them too.
	Findings, LeakedFindings []*Finding
	// Attributes has the run's values for [Retention.Attributes]. It is nil if that list is empty.
	Attributes map[string]string
}

// DisplayName returns r.Name, or else r.SpanName.
func (r *Run) DisplayName() string { return cmp.Or(r.Name, r.SpanName) }

// ListFindings returns r.Findings followed by r.LeakedFindings.
func (r *Run) ListFindings() []*Finding { return slices.Concat(r.Findings, r.LeakedFindings) }

// Tokens holds input and output token counts.
type Tokens struct {
	Input  int64 `json:"input"`
	Output int64 `json:"output"`
}

// NewTokens omits the cache and reasoning counts, which input and output include.
func NewTokens(usage genai.Usage) Tokens { return Tokens{usage[genai.Input], usage[genai.Output]} }

// Sum adds input and output.
func (t Tokens) Sum() int64 { return t.Input + t.Output }

// Finding is a finding with its trace, service and run.
type Finding struct {
	rule.Finding
	Trace   pcommon.TraceID
	Service string
	// Agent names the subject span's nearest agent, which may be the span itself. Tool is set if the subject is a tool.
	Agent, Tool string
	// Issuer is the span that requested the tool call. IssuerTrace is set if it is in another trace.
	Issuer      pcommon.SpanID
	IssuerTrace pcommon.TraceID
	// Run is nil for a span that is part of none. That of a joined orphan is in another trace.
	Run *Run
	// Carried is set if the finding was read from a quarantined span, with its message and fix.
	Carried      bool
	message, fix string
	// override identifies the settings override that matches the quarantined span.
	override uint32

	// start is the subject span's start time. relatedRun is the related span's run, if it is in the same trace.
	start      int64
	relatedRun *Run
	// joinedTo is [evaluate.Finding.JoinedTo].
	joinedTo evaluate.SpanRef
}

// Explain returns the finding's message and its fix.
func (f *Finding) Explain() (message, fix string) {
	if f.Carried {
		return cmp.Or(f.message, f.Rule.Summary), cmp.Or(f.fix, f.Rule.Fix)
	}
	return f.Finding.Explain()
}

// Group has the findings of one service, rule and level. Its JSON is that of an exempt group.
type Group struct {
	Rule    *rule.Rule `json:"rule"`
	Level   rule.Level `json:"level"`
	Service string     `json:"service"`
	// Count is the number of findings.
	Count int `json:"findings"`
	// Traces is the number of their traces. Both counts include findings that are not retained.
	Traces int `json:"-"`
	// Findings has the best example first. It is empty if Level is below [Retention.MinLevel].
	Findings []*Finding `json:"-"`

	lastTrace pcommon.TraceID
}

// Service has one service's totals.
type Service struct {
	Name string
	runstats.Measure
	NaiveError NaiveError
}

// Quarantined counts the quarantined spans that share a key.
type Quarantined struct {
	SpanGroupKey
	Spans int `json:"spans"`
}

// SpanGroupKey groups spans by service, name and role.
type SpanGroupKey struct {
	Service string     `json:"service"`
	Role    genai.Role `json:"role"`
	Name    string     `json:"name"`
}

// Latency compares the span durations of outermost agents with the time until their last descendant ended.
type Latency struct {
	// Agents counts the agents with valid timestamps.
	Agents int `json:"agents"`
	// Outlived counts the agents whose span ended before their work.
	Outlived int `json:"outlived"`
	// Reported describes the agents' spans.
	Reported DurationStats `json:"reported"`
	// Effective describes the time until an agent's last descendant ended.
	Effective DurationStats `json:"effective"`
}

// DurationStats summarizes durations, in nanoseconds.
type DurationStats struct {
	Mean   int64 `json:"mean_ns"`
	Median int64 `json:"median_ns"`
	P95    int64 `json:"p95_ns"`
	Max    int64 `json:"max_ns"`
}

// HasGenAI reports whether any trace has a recognized GenAI span or a finding.
func (r *Result) HasGenAI() bool { return r.WithoutGenAI < r.Traces || len(r.Groups) > 0 }

// BuildTree rebuilds a trace's tree, or returns nil if the trace was not retained.
func (r *Result) BuildTree(id pcommon.TraceID) *tree.Tree { return r.NewTreeBuilder()(id) }

// NewTreeBuilder returns a function like [Result.BuildTree] that reuses its memory, so each tree is valid until the next call.
func (r *Result) NewTreeBuilder() func(pcommon.TraceID) *tree.Tree {
	buildTree := evaluate.NewTreeBuilder(r.Rules)
	return func(id pcommon.TraceID) *tree.Tree {
		encoded, stored := r.traces.get(id)
		if !stored {
			return nil
		}
		return buildTree(id, encoded)
	}
}

// FindSpanName returns the identifier in the span name of an agent or a step that has no name of its own, or "".
// It needs [Retention.Runs] or [Retention.Trees].
func (r *Result) FindSpanName(trace pcommon.TraceID, span pcommon.SpanID) string {
	return r.spanNames.find(trace, span)
}

// OnlyQuarantined reports whether a Collector quarantined every span that was evaluated.
func (r *Result) OnlyQuarantined() bool {
	return r.quarantinedSpans > 0 && r.quarantinedSpans == r.Spans-r.SpansWithoutTraceID
}
