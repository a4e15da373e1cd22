package session

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const (
	maxLatency = 2 * time.Second
	batchDelay = 5 * time.Second
)

// A testSession polls a session on a fake clock, and records its output.
type testSession struct {
	*Session
	now     time.Time
	entries []report.LiveEntry
	// auditedSpans sums the spans of every poll's audit.
	auditedSpans int
}

func newTestSession(tb testing.TB, profile string, maxBytes int) *testSession {
	config := policy.DefaultConfig()
	config.Profile = profile
	recorder, err := audit.NewRecorder(&config, 10*time.Minute, audit.RetainAll)
	require.NoError(tb, err)
	return &testSession{Session: New(recorder, maxBytes, rule.Warning), now: time.Unix(0, 0)}
}

func (s *testSession) advanceClock(duration time.Duration) {
	for end := s.now.Add(duration); s.now.Before(end); {
		s.now = s.now.Add(PollInterval)
		if update := s.Poll(s.now); update != nil {
			s.entries = append(s.entries, update.Entries...)
			s.auditedSpans += update.Result.Spans
		}
	}
}

// exportAndWait adds the spans, advances the clock, and describes the output since the last call.
func (s *testSession) exportAndWait(duration time.Duration, batches ...ptrace.Traces) (output []string) {
	for _, batch := range batches {
		s.Add(batch, s.now)
	}
	s.advanceClock(duration)
	return s.takeOutput()
}

func (s *testSession) flushOutput() {
	if update := s.Flush(s.now); update != nil {
		s.entries = append(s.entries, update.Entries...)
	}
}

// takeOutput describes and clears the recorded entries.
func (s *testSession) takeOutput() (output []string) {
	for _, entry := range s.entries {
		switch {
		case entry.Finding != nil:
			output = append(output, entry.Finding.Rule.ID)
		case entry.IsUpdate:
			output = append(output, entry.Verdict.String()+" (updated)")
		default:
			output = append(output, entry.Verdict.String())
		}
	}
	s.entries = nil
	return output
}

// splitSpans returns one request for each span in batches.
func splitSpans(batches ...ptrace.Traces) (requests []ptrace.Traces) {
	for _, batch := range batches {
		for _, resource := range batch.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					request := ptrace.NewTraces()
					resourceCopy := request.ResourceSpans().AppendEmpty()
					resource.Resource().CopyTo(resourceCopy.Resource())
					scopeCopy := resourceCopy.ScopeSpans().AppendEmpty()
					scope.Scope().CopyTo(scopeCopy.Scope())
					span.CopyTo(scopeCopy.Spans().AppendEmpty())
					requests = append(requests, request)
				}
			}
		}
	}
	return requests
}

func getSpan(request ptrace.Traces) ptrace.Span {
	return request.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0)
}

type sampleSpans struct{ agent, step, firstCall, secondCall, tool ptrace.Traces }

func newSampleSpans(number int, fault sample.Fault) sampleSpans {
	spans := splitSpans(sample.NewTraces(sample.Run{Number: number, Service: "shop", Tool: "search", Fault: fault}))
	return sampleSpans{spans[0], spans[1], spans[2], spans[3], spans[4]}
}

func (r sampleSpans) listAll() []ptrace.Traces {
	return []ptrace.Traces{r.firstCall, r.tool, r.secondCall, r.step, r.agent}
}

func TestPrintsEachRunOnceWithinTheLatency(t *testing.T) {
	s := newTestSession(t, "default", 1<<30)
	for number, expected := range map[sample.Fault][]string{
		sample.Healthy: {"clean"}, sample.Outlives: {"faulty", "tool_outlives_agent"},
		sample.Orphan: {"faulty", "orphaned_tool"}, sample.WrongParent: {"faulty", "tool_wrong_parent"},
	} {
		run := newSampleSpans(int(number), number)
		assert.ElementsMatch(t, expected, s.exportAndWait(maxLatency, run.listAll()...))
		assert.Empty(t, s.exportAndWait(time.Minute, run.listAll()...), "a retried export prints nothing")
	}
}

func TestRunInProgressIsOnlyPending(t *testing.T) {
	s, run := newTestSession(t, "strict", 1<<30), newSampleSpans(1, sample.Healthy)
	assert.Empty(t, s.exportAndWait(20*time.Second, run.firstCall, run.tool))
	_, omittedTraces := s.SnapshotEnded(audit.RetainAll)
	assert.Equal(t, 1, omittedTraces)
	assert.Equal(t, []string{"pending"}, s.exportAndWait(time.Hour))
	snapshot, _ := s.SnapshotEnded(audit.RetainAll)
	assert.Empty(t, snapshot.Finish().Findings, "the report has missing_parent for a healthy run")
	assert.Empty(t, s.exportAndWait(time.Hour, run.secondCall, run.step))
	assert.Equal(t, []string{"clean"}, s.exportAndWait(maxLatency, run.agent))
}

func TestLoopIsPrintedWhileItsRunIsInProgress(t *testing.T) {
	s := newTestSession(t, "default", 1<<30)
	turns := tracetest.Request(tracetest.Trace(1).Loop("", "a", 12, 0, 20)...)
	assert.Equal(t, []string{rule.ToolCallLoop}, s.exportAndWait(maxLatency, turns))
}

func TestLateToolUpdatesItsRun(t *testing.T) {
	s, run := newTestSession(t, "default", 1<<30), newSampleSpans(1, sample.Outlives)
	assert.Equal(t, []string{"clean"}, s.exportAndWait(time.Minute, run.firstCall, run.secondCall, run.step, run.agent))
	assert.Equal(t, []string{"faulty (updated)", "tool_outlives_agent"}, s.exportAndWait(maxLatency, run.tool))
}

func TestLateOrphanUpdatesTheRunThatRequestedIt(t *testing.T) {
	s, run := newTestSession(t, "default", 1<<30), newSampleSpans(1, sample.Orphan)
	assert.Equal(t, []string{"clean"}, s.exportAndWait(time.Minute, run.firstCall, run.secondCall, run.step, run.agent))
	assert.Equal(t, []string{"faulty (updated)", "orphaned_tool"}, s.exportAndWait(maxLatency, run.tool))
}

func TestEarlyOrphanIsNotPrintedAsARunOfItsOwn(t *testing.T) {
	s, run := newTestSession(t, "default", 1<<30), newSampleSpans(1, sample.Orphan)
	assert.Equal(t, []string{"orphaned_tool"}, s.exportAndWait(batchDelay, run.tool))
	assert.Equal(t, []string{"faulty"}, s.exportAndWait(time.Minute, run.firstCall, run.secondCall, run.step, run.agent))
}

func TestFindingFromAMissingSpanWaitsForTheBatchProcessor(t *testing.T) {
	s, run := newTestSession(t, "default", 1<<30), newSampleSpans(1, sample.Healthy)
	assert.Empty(t, s.exportAndWait(batchDelay, run.firstCall, run.tool, run.step, run.agent))
	assert.Equal(t, []string{"clean"}, s.exportAndWait(time.Minute, run.secondCall))

	run = newSampleSpans(2, sample.Healthy)
	assert.Equal(t, []string{"clean", "agent_usage_mismatch"}, s.exportAndWait(exportDelay+PollInterval, run.firstCall, run.tool, run.step, run.agent))
}

func TestAgentUnderAnOpenSpanIsPrinted(t *testing.T) {
	s, run := newTestSession(t, "strict", 1<<30), newSampleSpans(1, sample.Healthy)
	getSpan(run.agent).SetParentSpanID(pcommon.SpanID{1})
	assert.Equal(t, []string{"clean"}, s.exportAndWait(maxLatency, run.listAll()...))
	assert.Empty(t, s.exportAndWait(time.Hour))
}

func TestFindingUnderAnOpenSpanWaitsOnlyForTheBatchProcessor(t *testing.T) {
	s, run := newTestSession(t, "default", 1<<30), newSampleSpans(1, sample.Healthy)
	getSpan(run.agent).SetParentSpanID(pcommon.SpanID{1})
	assert.Equal(t, []string{"clean", "agent_usage_mismatch"}, s.exportAndWait(exportDelay+PollInterval, run.firstCall, run.tool, run.step, run.agent))
}

func TestAgentAfterAModelCallOutsideAnyRunIsPrinted(t *testing.T) {
	s, run := newTestSession(t, "default", 1<<30), newSampleSpans(1, sample.Healthy)
	agent := getSpan(run.agent)
	agent.SetParentSpanID(pcommon.SpanID{1})
	warmUp := newSampleSpans(2, sample.Healthy).secondCall
	call := getSpan(warmUp)
	call.SetTraceID(agent.TraceID())
	call.SetParentSpanID(agent.ParentSpanID())
	call.SetStartTimestamp(agent.StartTimestamp() - 2e9)
	call.SetEndTimestamp(agent.StartTimestamp() - 1e9)
	assert.Equal(t, []string{"clean"}, s.exportAndWait(exportDelay+PollInterval, append(run.listAll(), warmUp)...))
}

func TestFlushPrintsHeldOutputOnce(t *testing.T) {
	for idleTime, expected := range map[time.Duration]string{0: "incomplete", maxLatency: "incomplete", time.Hour: "incomplete (updated)"} {
		s, run := newTestSession(t, "default", 1<<30), newSampleSpans(1, sample.Healthy)
		s.exportAndWait(idleTime, run.firstCall, run.tool)
		s.flushOutput()
		s.flushOutput()
		assert.Equal(t, []string{expected}, s.takeOutput())
	}
}

// A scheduledExport is one span and its arrival time.
type scheduledExport struct {
	arrival time.Duration
	request ptrace.Traces
}

// scheduleExports orders the spans by their end. They arrive gap apart until the first root span, and then
// together. The spans of every second resource arrive batchDelay later.
func scheduleExports(batches []ptrace.Traces, gap time.Duration, delayedParity int) (exports []scheduledExport) {
	requests := splitSpans(batches...)
	slices.SortStableFunc(requests, func(a, b ptrace.Traces) int { return cmp.Compare(getSpan(a).EndTimestamp(), getSpan(b).EndTimestamp()) })
	var resources []string
	var elapsed time.Duration
	for _, request := range requests {
		resource := fmt.Sprint(request.ResourceSpans().At(0).Resource().Attributes().AsRaw())
		if !slices.Contains(resources, resource) {
			resources = append(resources, resource)
		}
		elapsed += gap
		export := scheduledExport{elapsed, request}
		if slices.Index(resources, resource)%2 == delayedParity {
			export.arrival += batchDelay
		}
		exports = append(exports, export)
		if getSpan(request).ParentSpanID().IsEmpty() {
			gap = 0
		}
	}
	slices.SortStableFunc(exports, func(a, b scheduledExport) int { return cmp.Compare(a.arrival, b.arrival) })
	return exports
}

func describeFinding(f *audit.Finding) string { return fmt.Sprint(f.Rule.ID, " ", f.Span) }

func TestOutputAgreesWithCheckOnCorpus(t *testing.T) {
	for i, c := range sample.Subset(corpus.Cases(t, "*"), 10, 0) {
		batches := c.Requests(t)
		for _, profile := range []string{"default", "strict"} {
			for _, gap := range []time.Duration{0, 3 * time.Second, 40 * time.Second} {
				s := newTestSession(t, profile, 1<<30)
				config := policy.DefaultConfig()
				config.Profile = profile
				check, err := audit.New(&config, 10*time.Minute, audit.RetainAll)
				require.NoError(t, err)
				for _, export := range scheduleExports(batches, gap, i%2) {
					s.advanceClock(time.Unix(0, 0).Add(export.arrival).Sub(s.now))
					s.Add(export.request, s.now)
					check.Add(export.request)
				}
				s.advanceClock(time.Minute)
				assertOutputAgrees(t, s, check.Finish(), fmt.Sprint(c.Name, " ", profile, " ", gap))
			}
		}
	}
}

func assertOutputAgrees(t *testing.T, s *testSession, expected *audit.Result, name string) {
	summary := s.Snapshot(audit.RetainAll).Finish()
	assert.Equal(t, expected.Total, summary.Total, name)
	assert.Equal(t, expected.Verdicts, summary.Verdicts, name)
	assert.Equal(t, expected.FindingCounts, summary.FindingCounts, name)

	// A lost parent can't be told from one that is open, so its trace is decided only by Flush.
	if slices.ContainsFunc(expected.Runs, func(run *audit.Run) bool { return !expected.BuildTree(run.Trace).HasAllParents }) {
		assert.NotEmpty(t, s.entries, name)
		s.flushOutput()
	}
	printedFindings, printedVerdicts := map[string]bool{}, map[pcommon.SpanID]record.Verdict{}
	for _, entry := range s.entries {
		if entry.Finding != nil {
			printedFindings[describeFinding(entry.Finding)] = true
		} else {
			printedVerdicts[entry.Run.Span] = entry.Verdict
		}
	}
	expectedFindings := map[string]bool{}
	for _, f := range expected.Findings {
		if f.Level >= rule.Warning {
			expectedFindings[describeFinding(f)] = true
		}
	}
	assert.Equal(t, expectedFindings, printedFindings, name)
	for _, run := range expected.Runs {
		assert.Equal(t, run.Verdict.String(), printedVerdicts[run.Span].String(), "run %s in %s", run.Span, name)
	}
}

func TestLogRecordsJoinOrphans(t *testing.T) {
	for _, c := range corpus.LogCases(t) {
		s := newTestSession(t, "default", 1<<30)
		for _, request := range c.LogRequests(t) {
			s.AddLogs(request, s.now)
		}
		for _, request := range c.Requests(t) {
			s.Add(request, s.now)
		}
		s.advanceClock(time.Minute)
		var actual []corpus.Finding
		for _, entry := range s.entries {
			if f := entry.Finding; f != nil {
				actual = append(actual, corpus.Finding{Rule: f.Rule.ID, Level: f.Level.String(), Span: f.Span.String(), IssuerTrace: f.IssuerTrace.String()})
			}
		}
		for _, required := range c.Must {
			if required.Rule == "orphaned_tool" {
				assert.True(t, slices.ContainsFunc(actual, required.Matches), c.Name)
			}
		}
	}
}

// addRuns exports runs at 250 per second.
func addRuns(s *testSession, generator *sample.Generator, runCount int) {
	const runsPerPoll = 50
	for range runCount / runsPerPoll {
		batch := ptrace.NewTraces()
		for range runsPerPoll {
			generator.AppendRun(batch, 2)
		}
		s.Add(batch, s.now)
		s.advanceClock(PollInterval)
		s.entries = nil
	}
}

func TestMemoryIsBounded(t *testing.T) {
	const maxBytes = 8 << 20
	s, generator := newTestSession(t, "default", maxBytes), sample.NewGenerator()
	before := tracetest.LiveHeap()
	for range 10 {
		addRuns(s, generator, 1000)
		assert.Less(t, tracetest.LiveHeap()-before, maxBytes*11/10)
	}
	result := s.Snapshot(audit.RetainAll).Finish()
	assert.Positive(t, s.EvictedTraces())
	assert.Equal(t, 10_000, result.Traces+s.EvictedTraces())
	assert.Equal(t, result.Traces, result.Verdicts[record.Clean], "traces are evicted whole")
	runtime.KeepAlive(s)
}

func TestWorkPerSpanIsIndependentOfTheSessionLength(t *testing.T) {
	s := newTestSession(t, "default", 1<<30)
	// Every run has the same call id, as with a mock model.
	auditRuns := func(first, count int) int {
		before := s.auditedSpans
		for number := first; number < first+count; number++ {
			batch := sample.NewTraces(sample.Run{Number: number, Service: "shop", Tool: "search"})
			for span := range corpus.Spans(batch) {
				for _, value := range span.Attributes().All() {
					if id := fmt.Sprintf("call_%016xAbc", number); strings.Contains(value.Str(), id) {
						value.SetStr(strings.ReplaceAll(value.Str(), id, "call_0"))
					}
				}
			}
			assert.Equal(t, []string{"clean"}, s.exportAndWait(maxLatency, batch))
		}
		return s.auditedSpans - before
	}
	auditRuns(0, 100)
	early := auditRuns(100, 50)
	auditRuns(150, 300)
	assert.Equal(t, early, auditRuns(450, 50))
}

// BenchmarkSession times receiving and printing, after sessions of different lengths.
func BenchmarkSession(b *testing.B) {
	for _, earlierRuns := range []int{0, 100_000} {
		b.Run(fmt.Sprintf("after%dRuns", earlierRuns), func(b *testing.B) {
			s, generator := newTestSession(b, "default", 256<<20), sample.NewGenerator()
			addRuns(s, generator, earlierRuns)
			const runCount, spansPerRun = 5000, 8
			for b.Loop() {
				addRuns(s, generator, runCount)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*runCount*spansPerRun), "ns/span")
		})
	}
}
