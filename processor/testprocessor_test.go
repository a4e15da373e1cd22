package processor_test

import (
	"context"
	"encoding/hex"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/featuregate"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/xpdata/pref"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processortest"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

var shards = flag.Int("shards", 2, "the number of shards, unless a test sets it")

// skipIfShort skips a slow test under -short, which is for everyday work and for the race detector in CI.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("runs without -short")
	}
}

// selectSize returns short under -short, and full otherwise.
func selectSize[T any](full, short T) T {
	if testing.Short() {
		return short
	}
	return full
}

func TestMain(m *testing.M) {
	featuregate.GlobalRegistry().RegisterFlags(flag.CommandLine)
	goleak.VerifyTestMain(m)
}

const (
	tr, tr2, tr3 tracetest.Trace = 1, 2, 3

	idA, idB = "call_7f3a9c2e41d8a", "call_5b1e8d7c93f2b"

	// pastDecisionWait is longer than the default decision_wait.
	pastDecisionWait = 31 * time.Second
)

// runWithFakeClock runs a subtest under testing/synctest, so that waiting takes no real time.
func runWithFakeClock(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// advanceClock advances the fake clock by d, and waits until the processor's goroutines are blocked.
func advanceClock(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

// A testProcessor is the processor between a test and a recording consumer, and its host.
type testProcessor struct {
	testing.TB
	processor.Traces
	factory    processor.Factory
	extensions map[component.ID]component.Component
	metrics    *sdkmetric.ManualReader
	logs       *observer.ObservedLogs

	mu       sync.Mutex
	batches  []ptrace.Traces
	tenants  []string
	statuses []componentstatus.Status
	// downstream, if set, decides each batch's result. It may change the batch.
	downstream downstream
}

func parseConf(tb testing.TB, yaml string) *confmap.Conf {
	retrieved, err := confmap.NewRetrievedFromYAML([]byte("{" + yaml + "}"))
	require.NoError(tb, err)
	conf, err := retrieved.AsConf()
	require.NoError(tb, err)
	return conf
}

func newTestProcessor(tb testing.TB, factory processor.Factory, yaml string, stores ...*fakeStorage) *testProcessor {
	config := factory.CreateDefaultConfig()
	config.(*genaivalidatorprocessor.Config).NumShards = *shards
	require.NoError(tb, parseConf(tb, yaml).Unmarshal(config))

	r := &testProcessor{TB: tb, factory: factory, metrics: sdkmetric.NewManualReader(), extensions: map[component.ID]component.Component{}}
	for _, s := range stores {
		r.extensions[component.MustNewID("store")] = s
	}
	set := processortest.NewNopSettings(factory.Type())
	set.ID = component.NewID(factory.Type())
	set.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.metrics))
	core, logs := observer.New(zap.DebugLevel)
	set.Logger, r.logs = zap.New(core), logs
	next, err := consumer.NewTraces(r.recordBatch, consumer.WithCapabilities(consumer.Capabilities{MutatesData: true}))
	require.NoError(tb, err)
	r.Traces, err = factory.CreateTraces(tb.Context(), set, config, next)
	require.NoError(tb, err)
	tb.Cleanup(r.stop)
	return r
}

func startProcessor(tb testing.TB, yaml string, stores ...*fakeStorage) *testProcessor {
	r := newTestProcessor(tb, genaivalidatorprocessor.NewFactory(), yaml, stores...)
	require.NoError(tb, r.Start(tb.Context(), r))
	return r
}

func (r *testProcessor) stop() { assert.NoError(r, r.Shutdown(context.WithoutCancel(r.Context()))) }

func (r *testProcessor) GetExtensions() map[component.ID]component.Component { return r.extensions }

func (r *testProcessor) Report(event *componentstatus.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.statuses = append(r.statuses, event.Status())
}

func (r *testProcessor) setDownstream(next downstream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.downstream = next
}

func getTenant(ctx context.Context) string {
	return strings.Join(client.FromContext(ctx).Metadata.Get("x-tenant"), ",")
}

func (r *testProcessor) recordBatch(ctx context.Context, batch ptrace.Traces) error {
	r.mu.Lock()
	next := r.downstream
	r.mu.Unlock()
	if next != nil {
		if err := next(ctx, batch); err != nil {
			return err
		}
	}
	kept := ptrace.NewTraces()
	if batch.IsReadOnly() {
		// With hold: none it is the sender's request.
		batch.CopyTo(kept)
	} else {
		batch.MoveTo(kept)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batches = append(r.batches, kept)
	r.tenants = append(r.tenants, getTenant(ctx))
	return nil
}

// consumeAs sends a copy of a request, and recycles it afterwards as a receiver does.
func (r *testProcessor) consumeAs(tenant string, request ptrace.Traces) error {
	sent := ptrace.NewTraces()
	request.CopyTo(sent)
	defer pref.UnrefTraces(sent)
	if !r.Capabilities().MutatesData {
		sent.MarkReadOnly()
	}
	metadata := client.NewMetadata(map[string][]string{"X-Tenant": {tenant}})
	return r.ConsumeTraces(client.NewContext(r.Context(), client.Info{Metadata: metadata}), sent)
}

func (r *testProcessor) sendAll(requests ...ptrace.Traces) {
	for _, request := range requests {
		require.NoError(r, r.consumeAs("", request))
	}
}

func (r *testProcessor) send(spans ...tracetest.Span) { r.sendAll(tracetest.Request(spans...)) }

// sendAndWait sends spans, and waits for their release.
func (r *testProcessor) sendAndWait(spans ...tracetest.Span) {
	r.send(spans...)
	advanceClock(pastDecisionWait)
}

func (r *testProcessor) output() []ptrace.Traces {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.batches)
}

func (r *testProcessor) result() corpus.Result { return corpus.Read(r.output(), nil) }

// listSpanNames returns the sorted names of the forwarded spans. A quarantined one is "q:name".
func (r *testProcessor) listSpanNames() []string {
	var names []string
	for span, resource := range corpus.Spans(r.output()...) {
		name := tracetest.Name(span.SpanID())
		if corpus.Value(resource.Attributes(), "quarantined").Bool() {
			name = "q:" + name
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// findSpan returns the last forwarded span with that name.
func (r *testProcessor) findSpan(name string) (found ptrace.Span) {
	for span := range corpus.Spans(r.output()...) {
		if span.SpanID() == tracetest.SpanID(name) {
			found = span
		}
	}
	require.NotZero(r, found, "span %s was not forwarded", name)
	return found
}

// getAttribute returns one of the validator's attributes on a span, or nil.
func (r *testProcessor) getAttribute(name, key string) any {
	return corpus.Value(r.findSpan(name).Attributes(), key).AsRaw()
}

// listFindings lists the warnings and violations as "level rule span", sorted.
func (r *testProcessor) listFindings() []string {
	var findings []string
	for _, f := range r.result().Findings {
		if f.Level != "info" {
			id, err := hex.DecodeString(f.Span)
			require.NoError(r, err)
			findings = append(findings, fmt.Sprintf("%s %s %s", f.Level, f.Rule, tracetest.Name(pcommon.SpanID(id))))
		}
	}
	slices.Sort(findings)
	return findings
}

func (r *testProcessor) collectMetrics() []metricdata.Metrics {
	var collected metricdata.ResourceMetrics
	require.NoError(r, r.metrics.Collect(context.WithoutCancel(r.Context()), &collected))
	return collected.ScopeMetrics[0].Metrics
}

func getLabel(set attribute.Set, key string) string {
	value, _ := set.Value(attribute.Key(key))
	return value.AsString()
}

// sumMetric sums the series that have the labels, which are given as key=value.
// For a histogram it sums their counts.
func (r *testProcessor) sumMetric(name string, labels ...string) (sum int) {
	matches := func(set attribute.Set) bool {
		return !slices.ContainsFunc(labels, func(label string) bool {
			key, expected, _ := strings.Cut(label, "=")
			return getLabel(set, key) != expected
		})
	}
	for _, m := range r.collectMetrics() {
		if m.Name != "otelcol_processor_gen_ai_validator_"+name {
			continue
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				if matches(point.Attributes) {
					sum += int(point.Value)
				}
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				if matches(point.Attributes) {
					sum += int(point.Count)
				}
			}
		}
	}
	return sum
}

// assertSpanBalance fails unless every received span is accounted for.
func (r *testProcessor) assertSpanBalance() {
	synctest.Wait()
	accounted := 0
	for _, name := range []string{"spans_forwarded", "spans_dropped", "spans_discarded", "spans_failed", "held_spans"} {
		accounted += r.sumMetric(name)
	}
	assert.Equal(r, r.sumMetric("spans_received"), accounted)
}

// newHealthyRun returns an agent, two model calls and the tool between them.
func newHealthyRun(trace tracetest.Trace) []tracetest.Span {
	call := fmt.Sprintf("%s%xz", idA, trace)
	return []tracetest.Span{
		trace.Chat("chat1", "agent", 10, 100).Usage(100, 10).WithToolCalls(call),
		trace.Tool("tool", "agent", 110, 200).Call(call),
		trace.Chat("chat2", "agent", 210, 300).Usage(200, 20),
		trace.Agent("agent", "", 0, 310).Usage(300, 30),
	}
}

var healthyRunTokens = corpus.Tokens{Input: 300, Output: 30}

// encodeSpans returns each span of batches as JSON, with its resource, scope and schema URLs. The result is sorted.
func encodeSpans(tb testing.TB, batches ...ptrace.Traces) []string {
	var all []string
	for _, request := range corpus.SplitSpans(batches) {
		data, err := new(ptrace.JSONMarshaler).MarshalTraces(request)
		require.NoError(tb, err)
		all = append(all, string(data))
	}
	slices.Sort(all)
	return all
}
