package report

import (
	"bufio"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/baseline"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/costtable"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/match"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
)

// jsonReport is the document. `make generate` writes docs/json-report.md from the comments of its fields and of
// the structs within it.
type jsonReport struct {
	// Version is the command's version.
	Version string `json:"version"`
	// Profile is the profile of rule levels.
	Profile string `json:"profile"`
	// Passed is false if a finding fails the check.
	Passed bool `json:"passed"`
	// Notices lists the problems with the input, such as skipped lines.
	Notices []string `json:"notices"`
	// Spans counts the spans that were read, including copies.
	Spans int `json:"spans"`
	// SpansWithoutTraceID counts the spans that could not be evaluated.
	SpansWithoutTraceID int `json:"spans_without_trace_id"`
	// Traces counts the traces that were read.
	Traces int `json:"traces"`
	// WithoutGenAI counts the traces without a recognized agent, model call or tool.
	WithoutGenAI int `json:"traces_without_genai"`
	// Verdicts counts runs by verdict.
	Verdicts jsonVerdicts `json:"verdicts"`
	// Trusted counts the runs that are `trusted`.
	Trusted int `json:"trusted_runs"`
	// Baseline is the comparison with `--baseline`.
	Baseline *jsonBaseline `json:"baseline,omitempty"`
	Totals   jsonTotals    `json:",embed"`
	// ToolsPerInference is the number of executed tool calls per model call, or 0 without model calls.
	ToolsPerInference float64 `json:"tools_per_inference"`
	// Loops sums the turns of tool call loops after the first.
	Loops jsonLoops `json:"loops,omitzero"`
	// Latency describes the outermost agents.
	Latency audit.Latency `json:"agent_latency"`
	// Services lists the totals by service.
	Services []*audit.Service `json:"services"`
	// Models lists the totals by model.
	Models []jsonCostRow `json:"models"`
	// Agents lists the totals by service and agent. They exclude sub-agents, so they sum to the report's.
	Agents []jsonCostRow `json:"agents"`
	// Quarantined counts the spans that a Collector has quarantined.
	Quarantined []audit.Quarantined `json:"quarantined"`
	// Exempt counts the findings that `exempt` has suppressed.
	Exempt []*audit.Group `json:"exempt"`
	// ConditionErrors counts the spans on which a custom rule's condition failed.
	ConditionErrors []match.Failure `json:"condition_errors"`
	// Runs lists the outermost agents and steps. GenAI spans outside any, such as an orphan that can't be joined, form a run
	// too.
	Runs []*audit.Run `json:"runs"`
	// Findings lists the findings of every level.
	Findings []*audit.Finding `json:"findings"`
}

type jsonVerdicts struct {
	Clean      int `json:"clean"`
	Incomplete int `json:"incomplete"`
	Faulty     int `json:"faulty"`
}

type jsonBaseline struct {
	// Tolerance is `--baseline-tolerance`.
	Tolerance float64 `json:"tolerance_percent"`
	// New lists the findings that the baseline lacks at their level or a higher one.
	New []baseline.Change `json:"new"`
	// Worse lists the findings whose share of runs has risen by more than the tolerance.
	Worse []baseline.Change `json:"worse"`
	// Known lists the other findings that the baseline has.
	Known []baseline.Change `json:"known"`
	// Fixed lists the fixed findings: only the baseline has them, and their agent has run again.
	Fixed []baseline.Change `json:"mended"`
}

type jsonTotals struct {
	// Tokens sums the counted tokens.
	Tokens audit.Tokens `json:"tokens"`
	// Naive is the sum over all spans.
	Naive audit.Tokens `json:"naive_tokens"`
	// NaiveError is the difference between those two.
	NaiveError audit.NaiveError `json:"naive_error"`
	// Unexplained is the excess of totals over their calls or parts. It is not counted.
	Unexplained audit.Tokens `json:"unexplained_tokens"`
	Cost        jsonCost     `json:",embed"`
	// ModelCalls counts each model call once, however many spans record it.
	ModelCalls int64 `json:"model_calls"`
	// Requested counts the tool calls that models requested.
	Requested int64 `json:"tool_calls_requested"`
	// Executed counts each executed tool call once, however often it was retried.
	Executed int64 `json:"tool_calls_executed"`
}

type jsonService struct {
	Service string     `json:"service"`
	Totals  jsonTotals `json:",embed"`
}

// jsonCost is omitted without prices.
type jsonCost struct {
	// Cost is the cost of `tokens`. Only with prices.
	Cost *price.Amount `json:"cost,omitzero"`
	// Unpriced counts those of `tokens` that have no price. Only with prices.
	Unpriced *int64 `json:"unpriced_tokens,omitzero"`
}

// jsonCostRow is one row of a check's totals by model or by agent.
type jsonCostRow struct {
	// Service is set in `agents`.
	Service *string `json:"service,omitzero"`
	// Agent is set in `agents`.
	Agent *string `json:"agent,omitzero"`
	// Model is set in `models`.
	Model      *string `json:"model,omitzero"`
	ModelCalls int64   `json:"model_calls"`
	// Tokens sums the counted tokens, which include the next three fields.
	Tokens     audit.Tokens `json:"tokens"`
	CacheRead  int64        `json:"cache_read_tokens"`
	CacheWrite int64        `json:"cache_write_tokens"`
	Reasoning  int64        `json:"reasoning_tokens"`
	Cost       jsonCost     `json:",embed"`
}

type jsonConditionErrors struct {
	Rule  string `json:"rule"`
	Spans int    `json:"spans"`
}

type jsonRun struct {
	Trace string `json:"trace_id"`
	// Span identifies the run's first span, which the other ids and names also describe.
	Span    string `json:"span_id"`
	Service string `json:"service"`
	Role    string `json:"role"`
	Name    string `json:"name"`
	// SpanName is that span's name, if `name` is empty and the span's name is an identifier.
	SpanName string `json:"span_name,omitempty"`
	// Start is when that span started, in RFC 3339 and UTC.
	Start time.Time `json:"start,omitzero"`
	// Attributes holds the run's values for `--attribute`, by key.
	Attributes map[string]string `json:"attributes,omitzero"`
	// Verdict is `clean`, `incomplete` or `faulty`. A joined orphan makes the run that requested it faulty, and a tool that
	// leaked into another trace's run makes both faulty.
	Verdict string `json:"verdict"`
	// Trusted is true if an eval can rely on the spans to show what the agent did.
	Trusted bool `json:"trusted"`
	// Reasons lists why the run is not trusted.
	//
	// The values of `reasons` are:
	//
	//   - `faulty`, `incomplete`: its verdict.
	//   - `warning`: it has a warning, or a warning of another run in its trace refers to it.
	//   - `exempt_finding`: it has an exempt warning or violation.
	//   - `work_in_another_trace`: one of its tools, model calls or sub-agents is in another trace. Its verdict may be `clean`.
	//   - `suspected_orphan`: its model requested a tool that has no span, and an orphan that can't be joined started within
	//     `correlation.window`.
	//   - `tools_not_seen`: a model requested tools and the run has no tool span, or it has a `tool_span_missing` finding.
	//   - `usage_missing`: a successful model call has no usage and no agent's total covers it, or the run has a
	//     `model_calls_missing` finding.
	Reasons []string `json:"reasons"`
	// Rules lists the rule ids of its findings.
	Rules []string `json:"rules"`
	// ModelCalls counts model calls. This and the next two fields include sub-agents and joined tools.
	ModelCalls int64        `json:"model_calls"`
	ToolCalls  int64        `json:"tool_calls"`
	Tokens     audit.Tokens `json:"tokens"`
	// OwnTokens counts the tokens of its own spans and of joined tools. Sum this over runs, since a sub-agent in another service is
	// in the `tokens` of two.
	OwnTokens audit.Tokens `json:"own_tokens"`
	Cost      jsonCost     `json:",embed"`
	// OwnCost is the cost of `own_tokens`. Unlike the attribute `run.own_cost`, it includes sub-agents in the same service.
	OwnCost *price.Amount `json:"own_cost,omitzero"`
	// Duration is the duration of the run's span.
	Duration int64 `json:"duration_ns"`
	// Effective lasts until the last of the run's work ends.
	Effective int64 `json:"effective_duration_ns"`
}

type jsonFinding struct {
	// Rule is the id of a rule in docs/rules.md, or of a custom rule.
	Rule string `json:"rule"`
	// Level is `info`, `warning` or `violation`.
	Level string `json:"level"`
	// Suspected is true for a violation that is only inferred, and so reported as a warning.
	Suspected bool   `json:"suspected"`
	Trace     string `json:"trace_id"`
	// Span identifies the span that the finding is about, which `service` and `name` describe.
	Span string `json:"span_id"`
	// Run identifies its run.
	Run string `json:"run_span_id,omitempty"`
	// RunTrace is set if that run is in another trace, as for a joined orphan.
	RunTrace string `json:"run_trace_id,omitempty"`
	// Issuer identifies the span that requested the tool.
	Issuer string `json:"issuer_span_id,omitempty"`
	// IssuerTrace is set if the issuer is in another trace.
	IssuerTrace string `json:"issuer_trace_id,omitempty"`
	// Related identifies the other span that the finding involves.
	Related string `json:"related_span_id,omitempty"`
	// RelatedTrace is set if that span is in another trace.
	RelatedTrace string `json:"related_trace_id,omitempty"`
	Service      string `json:"service"`
	Name         string `json:"name"`
	// Agent is the nearest agent's name.
	Agent string `json:"agent"`
	// Tool is the span's name if it is a tool.
	Tool string `json:"tool"`
	// Carried is true if the finding was read from a quarantined span.
	Carried bool `json:"carried,omitzero"`
	// Baseline is `new`, `worse` or `known`, with `--baseline`.
	Baseline string `json:"baseline,omitempty"`
	Message  string `json:"message"`
	Fix      string `json:"fix"`
	// Evidence holds the rule's numbers, such as `tail_ns`.
	Evidence map[string]int64 `json:"evidence,omitempty"`
}

// marshalAs writes each T as what convert returns. It converts one value at a time, so no list is copied.
func marshalAs[T, JSON any](convert func(T) JSON) *json.Marshalers {
	return json.MarshalToFunc(func(out *jsontext.Encoder, value T) error { return json.MarshalEncode(out, convert(value)) })
}

func (r *Report) writeJSON(out *bufio.Writer) error {
	document := jsonReport{
		Version: r.Version, Profile: r.Profile, Passed: r.Passed(), Notices: r.Notices,
		Spans: r.Spans, SpansWithoutTraceID: r.SpansWithoutTraceID, Traces: r.Traces, WithoutGenAI: r.WithoutGenAI,
		Trusted: r.Trusted, Baseline: baselineAsJSON(r.Baseline),
		Verdicts: jsonVerdicts{r.Verdicts[record.Clean], r.Verdicts[record.Incomplete], r.Verdicts[record.Faulty]},
		Totals:   r.totalsAsJSON(&r.Total, r.NaiveError), ToolsPerInference: r.ToolsPerInference(), Latency: r.Latency, Services: r.Services,
		Models: r.costRowsAsJSON(costtable.Model), Agents: r.costRowsAsJSON(costtable.Service, costtable.Agent),
		Loops: r.loopsAsJSON(), Quarantined: r.Quarantined, Exempt: r.Exempt, ConditionErrors: r.ConditionFailures, Runs: r.Runs, Findings: r.Findings,
	}
	return encodeJSON(out, &document, marshalAs(r.runAsJSON), marshalAs(r.findingAsJSON),
		marshalAs(func(s *audit.Service) jsonService {
			return jsonService{s.Name, r.totalsAsJSON(&s.Measure, s.NaiveError)}
		}),
		marshalAs(func(f match.Failure) jsonConditionErrors { return jsonConditionErrors{f.Rule.ID, f.Spans} }),
		marshalAs(func(r *rule.Rule) string { return r.ID }), marshalAs(rule.Level.String), marshalAs(genai.Role.String))
}

func encodeJSON(out io.Writer, value any, marshalers ...*json.Marshalers) error {
	encoder := jsontext.NewEncoder(out, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return json.MarshalEncode(encoder, value, json.Deterministic(true), json.WithMarshalers(json.JoinMarshalers(marshalers...)))
}

func baselineAsJSON(comparison *baseline.Comparison) *jsonBaseline {
	if comparison == nil {
		return nil
	}
	var lists [baseline.Fixed + 1][]baseline.Change
	for _, c := range comparison.Changes {
		lists[c.Status] = append(lists[c.Status], c)
	}
	return &jsonBaseline{comparison.Tolerance, lists[baseline.New], lists[baseline.Worse], lists[baseline.Known], lists[baseline.Fixed]}
}

func (r *Report) costAsJSON(s record.Spend) jsonCost {
	if !r.Priced {
		return jsonCost{}
	}
	return jsonCost{&s.Cost.Amount, new(s.Unpriced())}
}

func (r *Report) costRowsAsJSON(keys ...costtable.Key) (rows []jsonCostRow) {
	for _, row := range r.Costs.GroupBy(keys...).Rows() {
		values := map[costtable.Key]*string{}
		for i, key := range keys {
			values[key] = &row.Values[i]
		}
		rows = append(rows, jsonCostRow{
			values[costtable.Service], values[costtable.Agent], values[costtable.Model], row.ModelCalls, audit.NewTokens(row.Counted),
			row.Counted[genai.CacheRead], row.Counted[genai.CacheWrite], row.Counted[genai.Reasoning], r.costAsJSON(row.Spend()),
		})
	}
	return rows
}

func (r *Report) totalsAsJSON(m *runstats.Measure, naiveError audit.NaiveError) jsonTotals {
	return jsonTotals{audit.NewTokens(m.Counted), audit.NewTokens(m.Naive), naiveError, audit.NewTokens(m.Unexplained), r.costAsJSON(m.Spend()), m.ModelCalls, m.Requested, m.Executed}
}

func (r *Report) runAsJSON(run *audit.Run) jsonRun {
	var rules []string
	for _, f := range run.ListFindings() {
		if id := f.Rule.ID; !slices.Contains(rules, id) {
			rules = append(rules, id)
		}
	}
	out := jsonRun{
		Trace: run.Trace.String(), Span: run.Span.String(), Service: run.Service, Role: run.Role.String(), Name: run.Name, SpanName: run.SpanName,
		Verdict: run.Verdict.String(), Trusted: run.Trusted(), Reasons: run.Reasons.Names(), Rules: rules,
		ModelCalls: run.Totals.ModelCalls, ToolCalls: run.Totals.ToolCalls,
		Tokens: audit.Tokens{Input: run.Totals.Input, Output: run.Totals.Output}, OwnTokens: audit.NewTokens(run.Own),
		Duration: int64(run.Reported), Effective: int64(run.Effective),
		Attributes: run.Attributes, Cost: r.costAsJSON(record.SpendOf(run.Totals)),
	}
	if run.Start != 0 {
		out.Start = time.Unix(0, run.Start).UTC()
	}
	if r.Priced {
		out.OwnCost = &run.OwnCost.Amount
	}
	return out
}

func (r *Report) findingAsJSON(f *audit.Finding) jsonFinding {
	out := jsonFinding{
		Rule: f.Rule.ID, Level: f.Level.String(), Suspected: f.Suspected, Trace: f.Trace.String(), Span: f.Span.String(),
		Issuer: f.Issuer.String(), IssuerTrace: f.IssuerTrace.String(), Related: f.Related.String(), RelatedTrace: f.RelatedTrace.String(),
		Service: f.Service, Name: f.Name, Agent: f.Agent, Tool: f.Tool, Carried: f.Carried, Evidence: map[string]int64{},
	}
	out.Message, out.Fix = f.Explain()
	if r.Baseline != nil {
		out.Baseline = r.Baseline.Status(f).String()
	}
	if f.Run != nil {
		out.Run = f.Run.Span.String()
		if f.Run.Trace != f.Trace {
			out.RunTrace = f.Run.Trace.String()
		}
	}
	for _, key := range f.Rule.NumberKeys {
		out.Evidence[key] = f.Number(key)
	}
	return out
}
