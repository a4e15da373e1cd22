// Package audit runs the processor's evaluator on saved traces, and aggregates the results for the reports.
package audit

import (
	"cmp"
	"slices"
	"time"
	"unique"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/costtable"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/action"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/match"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Retention selects what a [Result] retains in addition to counts and totals. Each part uses memory for every run.
type Retention struct {
	// MinLevel is the lowest level of the findings that are listed.
	MinLevel rule.Level
	// Runs fills [Result.Runs], Trees enables [Result.BuildTree], and CostItems fills [Result.CostItems].
	Runs, Trees, CostItems bool
	// Attributes are the keys of [Run.Attributes].
	Attributes []string
	// CostKeys are the keys of [Result.Costs] in addition to service, agent and model.
	CostKeys []costtable.Key
}

var (
	// RetainAll retains every finding, run, tree and cost item.
	RetainAll = Retention{MinLevel: rule.Info, Runs: true, Trees: true, CostItems: true}
	// RetainTotals retains only counts and totals.
	RetainTotals = Retention{MinLevel: rule.Violation + 1}
)

// Audit accumulates spans, and then produces one [Result].
type Audit struct {
	evaluator *evaluate.BatchEvaluator
	retention Retention

	reader         match.Reader
	result         Result
	quarantine     quarantine
	trust          trustTracker
	joins          joinResolver
	groups, exempt groups
	latencies      latencies
	resolver       costtable.CallerResolver[*CostItem]
	quarantined    map[SpanGroupKey]int
	services       map[string]*Service
	scratch        []byte
	// naiveDifferences has the current trace's naive sums minus its counted tokens, by node index.
	naiveDifferences []int64
}

// New returns an empty audit. A window of zero turns correlation off.
func New(config *policy.Config, window time.Duration, retention Retention) (*Audit, error) {
	recorder, err := NewRecorder(config, window, retention)
	if err != nil {
		return nil, err
	}
	return recorder.NewAudit(retention), nil
}

// NewAudit returns an empty audit with the settings of r, and the condition failures that r has counted so far.
// If retention selects attributes, they must be those of [NewRecorder].
func (r *Recorder) NewAudit(retention Retention) *Audit {
	settings, window := r.settings, r.window
	return &Audit{
		evaluator: evaluate.NewBatchEvaluator(settings, window), retention: retention,
		reader: match.Reader{
			Matcher: r.reader.Matcher, Failures: slices.Clone(r.reader.Failures),
			MetadataReader: genai.Reader{ReadsBilling: settings.Prices != nil, RecordKeys: retention.listAttributeKeys()},
		},
		result: Result{
			Rules: settings.Rules, EnabledRules: settings.Policies.EnabledRules(), Priced: settings.Prices != nil,
			Costs: newCostTable(retention.CostKeys), traces: newTraceStore(), spanNames: newSpanNames(),
		},
		quarantine: quarantine{
			rules: settings.Rules, policies: settings.Policies,
			unknownRules: map[string]*rule.Rule{}, traces: map[pcommon.TraceID]*quarantinedTrace{},
		},
		trust:  trustTracker{window: window, retainsRuns: retention.Runs, crossTraceSpans: map[pcommon.TraceID][]pcommon.SpanID{}},
		joins:  newJoinResolver(),
		groups: groups{}, exempt: groups{}, quarantined: map[SpanGroupKey]int{}, services: map[string]*Service{},
	}
}

// Add stores the metadata of the spans in batch.
func (a *Audit) Add(batch ptrace.Traces) {
	for _, resource := range batch.ResourceSpans().All() {
		a.addResource(resource)
	}
}

// AddLogs stores the call ids in logs. They may come before or after their spans.
func (a *Audit) AddLogs(logs plog.Logs) {
	for trace, logged := range a.reader.MetadataReader.ReadLogs(logs) {
		a.evaluator.AddLoggedCalls(trace, logged)
	}
}

func (a *Audit) addResource(resource ptrace.ResourceSpans) {
	isQuarantined := action.IsQuarantined(resource.Resource())
	for span, metadata := range a.reader.All(resource) {
		if isQuarantined {
			a.addQuarantined(span, a.reader.MetadataReader.Service(), metadata)
		}
		a.addMetadata(span.TraceID(), metadata, findSpanIdentifier(metadata, span.Name()))
	}
}

func (a *Audit) addQuarantined(span ptrace.Span, service string, metadata *genai.SpanMetadata) {
	if span.TraceID().IsEmpty() {
		return
	}
	key := SpanGroupKey{intern(service), metadata.Role, intern(metadata.Name)}
	a.quarantined[key]++
	a.result.quarantinedSpans++
	a.quarantine.add(span, key, metadata.Override)
}

// addMetadata adds a span. identifier is the result of findSpanIdentifier.
func (a *Audit) addMetadata(trace pcommon.TraceID, metadata *genai.SpanMetadata, identifier string) {
	a.result.Spans++
	if trace.IsEmpty() {
		a.result.SpansWithoutTraceID++
		return
	}
	if identifier != "" && (a.retention.Runs || a.retention.Trees) {
		a.result.spanNames.add(trace, metadata.ID, identifier)
	}
	a.evaluator.Add(trace, metadata)
}

// Finish evaluates all spans that were added.
func (a *Audit) Finish() *Result {
	a.result.spanNames.sortEntries()
	for evaluated := range a.evaluator.Decide() {
		runs, findings := a.copyResult(evaluated)
		a.addNaiveErrors(evaluated)
		a.addCosts(evaluated, runs)
		a.trust.recordTrace(evaluated, runs, findings)
		a.joins.recordTrace(evaluated, runs, findings)
		a.recordResults(runs, findings)
		a.result.Loops.Add(new(evaluated.MeasureLoops()))
	}
	a.joins.finish(a.retention.MinLevel)
	a.finishCosts()
	// Returning a copy lets the evaluator's index be garbage collected.
	result := a.result
	result.Groups, result.Exempt = a.groups.sorted(), a.exempt.sorted()
	result.UnusedLogRecords = a.evaluator.CountUnusedLogRecords()
	result.ConditionFailures = a.reader.Failures
	result.Latency = a.latencies.summarize()
	a.trust.finish(&result)
	result.summarize(a.services, a.quarantined)
	return &result
}

// intern returns a shared copy of name, so that the result does not retain the memory that name is a substring of.
func intern(name string) string { return unique.Make(name).Value() }

func (a *Audit) getService(name string) *Service {
	service := a.services[name]
	if service == nil {
		service = &Service{Name: intern(name)}
		a.services[service.Name] = service
	}
	return service
}

// copyResult copies the runs and findings out of r, whose memory the evaluator reuses.
func (a *Audit) copyResult(r *evaluate.Result) (runs []*Run, findings []*Finding) {
	a.result.Traces++
	if !r.HasGenAI {
		a.result.WithoutGenAI++
	}
	for i := range r.Measures {
		m := &r.Measures[i]
		a.result.Total.Add(&m.Measure)
		a.getService(m.Service).Add(&m.Measure)
	}
	for _, run := range r.Runs {
		run.Service, run.Name = intern(run.Service), intern(run.Name)
		runs = append(runs, &Run{Run: run, Trace: r.Trace, SpanName: a.result.FindSpanName(r.Trace, run.Span)})
	}
	for i := range r.Findings {
		found := &r.Findings[i]
		findings = append(findings, &Finding{
			Finding: found.Finding, Trace: r.Trace, Service: found.Service, Issuer: found.Issuer, IssuerTrace: found.IssuerTrace, Run: getRun(runs, found.Run),
			joinedTo: found.JoinedTo,
		})
	}
	for i := range r.Exempt {
		a.countExempt(r.Exempt[i].Service, &r.Exempt[i].Finding)
	}
	findings, verdict := a.quarantine.merge(r, findings, a.countExempt)
	for _, run := range runs {
		run.Verdict = cmp.Or(verdict, run.Verdict)
	}
	// Any trace may be needed later: for a chart, or to find which of its runs has a tool span in another trace.
	if r.HasGenAI && (a.retention.Trees || len(runs) > 1) {
		a.scratch = r.AppendLog(a.scratch[:0])
		a.result.traces.add(r.Trace, a.scratch)
	}
	if len(findings) > 0 {
		a.locateFindings(findings, runs, r.Tree())
	}
	return runs, findings
}

// recordResults counts a trace's runs and findings, and appends those that a.retention selects to the result.
func (a *Audit) recordResults(runs []*Run, findings []*Finding) {
	for _, f := range findings {
		group := a.groups.count(f)
		a.result.FindingCounts[f.Level]++
		if f.Level < a.retention.MinLevel {
			continue
		}
		a.result.Findings = append(a.result.Findings, f)
		group.Findings = append(group.Findings, f)
		if f.Run != nil {
			f.Run.Findings = append(f.Run.Findings, f)
		}
	}
	a.result.RunCount += len(runs)
	for _, run := range runs {
		a.result.Verdicts[run.Verdict]++
		a.latencies.add(run)
	}
	if a.retention.Runs {
		a.result.Runs = append(a.result.Runs, runs...)
	}
}

func (a *Audit) countExempt(service string, f *rule.Finding) {
	a.exempt.get(groupKey{a.getService(service).Name, f.Rule, f.Level}).Count++
	a.result.ExemptFindings++
}

// locateFindings sets the service, agent, tool, start time and runs of a trace's findings.
func (a *Audit) locateFindings(findings []*Finding, runs []*Run, t *tree.Tree) {
	findRun := newRunFinder(t, runs)
	for _, f := range findings {
		agent, tool := findAgentAndTool(f, t)
		f.Service = a.getService(f.Service).Name
		f.Agent, f.Tool = intern(agent), intern(tool)
		f.Name, f.RelatedName = intern(f.Name), intern(f.RelatedName)
		if subject := t.Find(f.Span); subject != nil {
			f.start = subject.Start
		}
		if f.RelatedTrace.IsEmpty() && !f.Related.IsEmpty() {
			f.relatedRun = findRun(f.Related)
		}
		if f.Carried {
			f.Run = findRun(f.Span)
			f.fix = intern(f.fix)
		}
	}
}
