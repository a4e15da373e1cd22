package costtable

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord/logrecordtest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

var attributeKeys = []string{"on.root", "on.agent", "on.tool", "on.resource"}

// addAttributes sets each of attributeKeys to a value that identifies the span or the resource that it is on.
func addAttributes(requests []ptrace.Traces) []ptrace.Traces {
	var reader genai.Reader
	for _, request := range requests {
		for _, resource := range request.ResourceSpans().All() {
			for span, metadata := range reader.All(resource) {
				if span.ParentSpanID().IsEmpty() && metadata.Role != genai.Model {
					span.Attributes().PutStr("on.root", span.TraceID().String())
				}
				if metadata.Role == genai.Agent || metadata.Role == genai.Tool {
					span.Attributes().PutStr("on."+metadata.Role.String(), span.SpanID().String())
				}
			}
			resource.Resource().Attributes().PutStr("on.resource", reader.Service())
		}
	}
	return requests
}

// A bill has the spend by agent and attribute values, the findings above info, and each agent's invocations.
type bill struct {
	spend              map[string]record.Spend
	modelCalls         int64
	findings, agentIDs []string
	// hasRemoteDuplicates is set if several traces record one call. The order of releases then decides which is counted.
	hasRemoteDuplicates bool
	// hasRemoteCalls is set if a total sums the calls of another trace. It keeps the tokens that it counts before they arrive.
	hasRemoteCalls bool
}

func (b *bill) addSpend(values []string, spend record.Spend) {
	if spend != (record.Spend{}) {
		spend.Add(b.spend[fmt.Sprintf("%q", values)])
		b.spend[fmt.Sprintf("%q", values)] = spend
	}
}

func (b *bill) sumSpend() (sum record.Spend) {
	for _, spend := range b.spend {
		sum.Add(spend)
	}
	return sum
}

// listTokens returns the input and output tokens of each row that has any.
func (b *bill) listTokens() map[string][2]int64 {
	tokensByRow := map[string][2]int64{}
	for row, spend := range b.spend {
		if spend.Input+spend.Output > 0 {
			tokensByRow[row] = [2]int64{spend.Input, spend.Output}
		}
	}
	return tokensByRow
}

func describeFinding(f *rule.Finding) string {
	// These are on whichever span proves them first.
	if f.IsMissingParent() || f.Rule.ID == "duplicate_model_call" || f.Rule.ID == "detached_model_call" {
		return f.Rule.ID
	}
	return fmt.Sprint(f.Rule.ID, " ", f.Level, " ", f.Span)
}

// computeBill returns what the commands cost and check give.
func computeBill(settings *policy.Settings, requests []ptrace.Traces) bill {
	evaluator := evaluate.NewBatchEvaluator(settings.WithRecords(policy.Records{}), time.Hour)
	reader := genai.Reader{ReadsBilling: true, RecordKeys: settings.RecordKeys}
	for _, request := range requests {
		for _, resource := range request.ResourceSpans().All() {
			for span, metadata := range reader.All(resource) {
				evaluator.Add(span.TraceID(), metadata)
			}
		}
	}
	table := NewTable(Agent)
	for _, key := range attributeKeys {
		table.Keys = append(table.Keys, Key(attributePrefix+key))
	}
	b := bill{spend: map[string]record.Spend{}}
	for result := range evaluator.Decide() {
		table.Add(result, new(NewTrace(result, attributeKeys)))
		for i := range result.Findings {
			if f := &result.Findings[i]; f.Level > rule.Info {
				b.findings = append(b.findings, describeFinding(&f.Finding))
			}
		}
		b.hasRemoteCalls = b.hasRemoteCalls || (result.HasGenAI && len(result.Graph().RemoteCalls) > 0)
		for cost := range result.SpanCosts() {
			b.hasRemoteDuplicates = b.hasRemoteDuplicates || (cost.Call != nil && (cost.Call.CrossTraceDuplicate != nil || cost.Call.HasRemoteRecord))
			if cost.Span.IsAgent() {
				b.agentIDs = append(b.agentIDs, cost.Span.ID.String())
			}
		}
	}
	table.Finish()
	for _, row := range table.Rows() {
		b.addSpend(row.Values, row.Spend())
		b.modelCalls += row.ModelCalls
	}
	return b
}

// sumRecords also checks what holds for any arrival order: the records are distinct, and add up to the tokens of the metrics.
func sumRecords(t *testing.T, stream *logrecordtest.Stream) bill {
	b := sumSpends(stream)
	total := sumRecordedUsage(stream)
	uids := map[[16]byte]bool{}
	for _, r := range stream.Records {
		require.False(t, uids[r.UID], "the UID recurs: %+v", r)
		uids[r.UID] = true
		if r.IsFinding() {
			if r.Finding.Level > rule.Info {
				b.findings = append(b.findings, describeFinding(&r.Finding))
			}
			continue
		}
		used := r.Run.Usage
		require.False(t, slices.Min(used.Counted[:]) < 0 || used.Cost.Amount.IsNegative(), "negative usage: %+v", r)
		b.modelCalls += r.Run.ModelCalls
		if r.Run.Sequence == 0 {
			b.agentIDs = append(b.agentIDs, r.Span.String())
		}
	}
	require.Equal(t, usage.Counts(stream.Total.Counted[:]), usage.Counts(total.Counted[:]))
	require.Equal(t, stream.Total.Unverified, total.Unverified)
	return b
}

// sumSpends returns a bill with only the spend of the records.
func sumSpends(stream *logrecordtest.Stream) bill {
	b := bill{spend: map[string]record.Spend{}}
	for i := range stream.Records {
		run := &stream.Records[i].Run
		b.addSpend(listValues(run), record.Spend{Input: run.Usage.Counted[genai.Input], Output: run.Usage.Counted[genai.Output], Cost: run.Usage.Cost})
	}
	return b
}

func listValues(run *logrecord.Run) []string {
	values := make([]string, 1+len(attributeKeys))
	values[0] = run.Agent
	for _, attribute := range run.Attributes {
		values[1+slices.Index(attributeKeys, attribute.Key)] = attribute.String()
	}
	return values
}

func assertSameBill(t *testing.T, expected, actual bill) {
	t.Helper()
	assert.Equal(t, expected.spend, actual.spend, "spend")
	assert.Equal(t, expected.modelCalls, actual.modelCalls, "model calls")
	assert.ElementsMatch(t, expected.findings, actual.findings, "findings")
	assert.Subset(t, actual.agentIDs, expected.agentIDs, "agents with a first record")
}

// releaseInParts releases requests in parts of up to maxPart, and then ends all traces.
// hasMetricPrices is set if a span has arrived after a run record with tokens of its trace, and no record had repriced any until then.
func releaseInParts(
	settings *policy.Settings, random *rand.Rand, requests []ptrace.Traces, maxPart int, reason record.ReleaseReason,
) (stream *logrecordtest.Stream, hasMetricPrices bool) {
	stream = logrecordtest.NewStream(settings)
	var hasLateSpan, isRepriced bool
	for len(requests) > 0 {
		count := min(1+random.IntN(maxPart), len(requests))
		for span := range corpus.Spans(requests[:count]...) {
			hasLateSpan = hasLateSpan || slices.ContainsFunc(stream.Records, func(r logrecord.Record) bool {
				return r.Trace == span.TraceID() && r.Run.Usage.Counted.HasTokens()
			})
		}
		stream.Add(requests[:count]...).Release(reason)
		if !hasLateSpan {
			recorded := sumRecordedUsage(stream)
			isRepriced = recorded.Counted.HasSameTotals(stream.Total.Counted) && recorded.Cost != stream.Total.Cost
		}
		requests = requests[count:]
	}
	return stream.TimeOut(), hasLateSpan && !isRepriced
}

func sumRecordedUsage(stream *logrecordtest.Stream) (sum record.RecordedUsage) {
	for i := range stream.Records {
		sum.Add(&stream.Records[i].Run.Usage)
	}
	return sum
}

// An arrivalOrder is the most irregular one in which evaluation counts the same spans as the commands do.
type arrivalOrder uint8

const (
	atOnce arrivalOrder = iota
	byEnd
	anyOrder
)

// checkRecords compares the records of requests with the commands' results in the orders up to exactOrder, and with the metrics in all.
func checkRecords(t *testing.T, settings *policy.Settings, seed uint64, exactOrder arrivalOrder, requests ...ptrace.Traces) {
	random := rand.New(rand.NewPCG(seed, 1))
	spans := corpus.SplitSpans(addAttributes(requests))
	expected := computeBill(settings, spans)
	t.Run("whole", func(t *testing.T) {
		stream := logrecordtest.NewStream(settings).Add(spans...).Release(record.ReasonDecisionWait).TimeOut()
		assertSameBill(t, expected, sumRecords(t, stream))
		assert.Equal(t, expected.sumSpend().Cost, stream.Total.Cost, "the cost in the metrics")

		first := slices.Clone(stream.Records)
		stream.Add(spans...).Add(spans...).Release(record.ReasonDecisionWait).Add(spans...).Release(record.ReasonDecisionWait).TimeOut()
		assert.Equal(t, listUIDs(first), listUIDs(stream.Records), "after the spans were sent again")
	})
	checkParts := func(t *testing.T, maxPart int, reason record.ReleaseReason, isExact bool) {
		stream, hasMetricPrices := releaseInParts(settings, random, spans, maxPart, reason)
		actual := sumRecords(t, stream)
		assert.Subset(t, actual.agentIDs, expected.agentIDs)
		// Records reattribute tokens, which changes their price, only before they are emitted and only if their sum stays the same.
		if hasMetricPrices || actual.sumSpend().Input != expected.sumSpend().Input {
			assert.Equal(t, stream.Total.Cost, actual.sumSpend().Cost, "the cost in the metrics")
		} else {
			assert.Equal(t, expected.sumSpend().Cost, actual.sumSpend().Cost, "the cost of the command")
		}
		switch {
		case expected.hasRemoteDuplicates:
		case isExact:
			assertSameBill(t, expected, actual)
		case exactOrder >= byEnd && reason != record.ReasonDecisionWait && !expected.hasRemoteCalls && actual.sumSpend().Input == expected.sumSpend().Input:
			// No record was emitted before the trace's last span.
			assert.Equal(t, expected.spend, actual.spend, "spend")
		}
	}
	t.Run("in parts", func(t *testing.T) { checkParts(t, 4, record.ReasonMaxTraceAge, exactOrder >= byEnd) })
	random.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
	t.Run("permuted", func(t *testing.T) { checkParts(t, 4, record.ReasonMaxTraceAge, exactOrder == anyOrder) })
	t.Run("late", func(t *testing.T) { checkParts(t, 1, record.ReasonDecisionWait, false) })
	if exactOrder >= byEnd && !expected.hasRemoteDuplicates {
		t.Run("each late record", func(t *testing.T) { checkEachIncrement(t, settings, spans) })
	}
	t.Run("compacted and evicted", func(t *testing.T) {
		stream := logrecordtest.NewStream(settings)
		for part := range slices.Chunk(spans, 3) {
			stream.Add(part...).Release(record.ReasonMemory).Compact()
		}
		actual := sumRecords(t, stream.Evict())
		assert.Equal(t, stream.Total.Cost, actual.sumSpend().Cost, "the cost in the metrics")
	})
}

// checkEachIncrement releases one span at a time. Whenever that emits records, all records so far must split the tokens as the
// command does for the spans so far. That is impossible only if a row has more than its share already, since no record is negative.
func checkEachIncrement(t *testing.T, settings *policy.Settings, spans []ptrace.Traces) {
	// Otherwise every late tool would end the comparison, by giving its value to calls that are recorded without one.
	for span := range corpus.Spans(spans...) {
		if _, isTool := span.Attributes().Get("on.tool"); !isTool {
			span.Attributes().PutStr("on.tool", "none")
		}
	}
	stream := logrecordtest.NewStream(settings)
	var earlier bill
	for i, span := range spans {
		recordCount := len(stream.Records)
		stream.Add(span).Release(record.ReasonDecisionWait)
		if len(stream.Records) == recordCount {
			continue
		}
		expected, actual := computeBill(settings, spans[:i+1]), sumSpends(stream)
		for row, spend := range earlier.spend {
			if spend.Input > expected.spend[row].Input || spend.Output > expected.spend[row].Output {
				return
			}
		}
		if expected.sumSpend().Input == actual.sumSpend().Input {
			require.Equal(t, expected.listTokens(), actual.listTokens(), "after span %d", i)
		}
		earlier = actual
	}
}

func listUIDs(records []logrecord.Record) map[[16]byte]record.RecordedUsage {
	usageByUID := map[[16]byte]record.RecordedUsage{}
	for _, r := range records {
		usageByUID[r.UID] = r.Run.Usage
	}
	return usageByUID
}

func TestRecordsMatchTheCommandsOnTheCorpus(t *testing.T) {
	settings := logrecordtest.NewSettings(t, attributeKeys...)
	for i, c := range corpus.Cases(t, "*") {
		if i%5 == 0 || !testing.Short() {
			t.Run(c.Name, func(t *testing.T) { checkRecords(t, settings, uint64(i), byEnd, c.Requests(t)...) })
		}
	}
}

func TestRecordsMatchTheCommandsOnShapes(t *testing.T) {
	settings := logrecordtest.NewSettings(t, attributeKeys...)
	shapes := tracetest.ListShapes()
	for i, name := range slices.Sorted(maps.Keys(shapes)) {
		t.Run(name, func(t *testing.T) {
			checkRecords(t, settings, uint64(i), atOnce, tracetest.Request(shapes[name].Spans...))
		})
	}
}

func TestRecordsMatchTheCommandsOnGeneratedRuns(t *testing.T) {
	settings := logrecordtest.NewSettings(t, attributeKeys...)
	for seed := range uint64(100) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			if seed%10 == 0 {
				// Calls of different traces have equal counts. A record without a response id that is released before
				// the other record of its call is then taken for a duplicate of another trace's call, and counts later.
				checkRecords(t, settings, seed, atOnce, tracetest.Request(tracetest.GenerateBusy(random, 3).Spans...))
				return
			}
			checkRecords(t, settings, seed, anyOrder, tracetest.Request(tracetest.Generate(random, 1, seed%2 == 0).Spans...))
			checkRecords(t, settings, seed, anyOrder, tracetest.Request(tracetest.GenerateWithSingleRecords(random, 1, seed%2 == 0).Spans...))
		})
	}
}
