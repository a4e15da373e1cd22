package deploy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/grpc/codes"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const (
	customerKey = "customer.id"
	// billingTimeout is the run_timeout of newBillingOverlay. It is longer than any pause in these tests.
	billingTimeout = 15 * time.Second
)

func newBillingOverlay() string {
	return fmt.Sprintf(`processors::gen_ai_validator: {decision_wait: 3s, decision_wait_after_root_received: 3s, max_trace_age: 6s,
  run_timeout: %s, late_span_window: %[1]s, correlation: {window: %[1]s}, retry_on_failure: {initial_interval: 200ms, max_interval: 1s},
  records: {attributes: [%s]}, prices: {file: %q}}`, billingTimeout, customerKey, corpus.PriceFile())
}

// billingTraffic is the corpus and a long run, with a customer on each root span.
type billingTraffic struct {
	cases []ptrace.Traces
	// longRun has the turns in two parts. The agent is in the second.
	longRun [2]ptrace.Traces
}

func newBillingTraffic(t *testing.T) billingTraffic {
	traffic := billingTraffic{cases: loadCorpus(t).requests}
	for i, request := range traffic.cases {
		for span := range corpus.Spans(request) {
			if span.ParentSpanID().IsEmpty() {
				span.Attributes().PutStr(customerKey, fmt.Sprint("customer-", i%5))
			}
		}
	}
	const trace, turnCount = tracetest.Trace(1), 1000
	start := harness.Now() - turnCount
	var spans []tracetest.Span
	for turn := range turnCount {
		at, call := start+float64(turn), fmt.Sprintf("call_7f3a9c2e%05dx", turn)
		spans = append(spans,
			trace.Chat(fmt.Sprint("c", turn), "agent", at, at+0.4).Model("gpt-4o-mini").Usage(int64(100+turn), 10).WithToolCalls(call),
			trace.Tool(fmt.Sprint("t", turn), "agent", at+0.5, at+0.9).Call(call))
	}
	spans = append(spans, trace.Agent("agent", "", start, start+turnCount).Set(customerKey, "long"))
	traffic.longRun = [2]ptrace.Traces{tracetest.Request(spans[:turnCount]...), tracetest.Request(spans[turnCount:]...)}
	return traffic
}

func (b billingTraffic) listRequests() []ptrace.Traces { return slices.Concat(b.cases, b.longRun[:]) }

// A bill has tokens and cost by customer, and the findings above info.
type bill struct {
	tokens   map[string]corpus.Tokens
	cost     map[string]float64
	findings []string
}

func (b *bill) add(customer string, tokens corpus.Tokens, cost float64) {
	if tokens != (corpus.Tokens{}) || cost != 0 {
		b.tokens[customer] = corpus.Tokens{Input: b.tokens[customer].Input + tokens.Input, Output: b.tokens[customer].Output + tokens.Output}
		b.cost[customer] += cost
	}
}

func newBill() *bill { return &bill{tokens: map[string]corpus.Tokens{}, cost: map[string]float64{}} }

// runCostAndCheck returns the command's bill for requests.
func runCostAndCheck(t *testing.T, requests []ptrace.Traces) *bill {
	t.Helper()
	var lines []byte
	for _, request := range requests {
		line, err := new(ptrace.JSONMarshaler).MarshalTraces(request)
		require.NoError(t, err)
		lines = append(append(lines, line...), '\n')
	}
	config := writeFile(t, "config.yaml", fmt.Appendf(nil, "processors: {gen_ai_validator: {prices: {file: %q}}}", corpus.PriceFile()))
	traces := writeFile(t, "traces.jsonl", lines)
	decodeOutput := func(target any, args ...string) {
		// check exits with 1 for violations. Any other failure leaves no JSON.
		output, err := exec.CommandContext(t.Context(), harness.Path("bin/genai-validator"), append(args, "--format=json", "--config", config, traces)...).Output()
		require.NoError(t, json.Unmarshal(output, target), "%v", err)
	}
	var rows []struct {
		Customer string `json:"attribute:customer.id"`
		Input    int64  `json:"input_tokens"`
		Output   int64  `json:"output_tokens"`
		Cost     float64
	}
	decodeOutput(&rows, "cost", "--by", "attribute:"+customerKey)
	var report struct {
		Findings []struct {
			Level, Rule string
			Trace       string `json:"trace_id"`
			Span        string `json:"span_id"`
		}
	}
	decodeOutput(&report, "check")

	expected := newBill()
	for _, row := range rows {
		expected.add(row.Customer, corpus.Tokens{Input: row.Input, Output: row.Output}, row.Cost)
	}
	for _, f := range report.Findings {
		if f.Level != "info" {
			expected.findings = append(expected.findings, fmt.Sprint(f.Level, " ", f.Rule, " ", f.Trace, " ", f.Span))
		}
	}
	slices.Sort(expected.findings)
	require.Positive(t, expected.cost["long"])
	require.NotEmpty(t, expected.findings)
	return expected
}

func sumRecords(requests []plog.Logs) *bill {
	emitted, sum := corpus.ReadEmitted(requests...), newBill()
	for _, run := range emitted.Runs {
		sum.add(run.GetString(customerKey), run.Tokens(), corpus.Value(run.Attributes(), "usage.cost").Double())
	}
	sum.findings = emitted.ListFindings()
	return sum
}

// assertRecordsMatchTheCommand waits until all traces of collectors have ended, stops them, and compares the records in backend with cost and check.
func assertRecordsMatchTheCommand(t *testing.T, traffic billingTraffic, backend *harness.Backend, collectors ...*shippedCollector) {
	t.Helper()
	expected := runCostAndCheck(t, traffic.listRequests())
	for _, c := range collectors {
		harness.WaitUntil(t, "every trace to end", func() bool {
			metrics := c.Metrics()
			return metrics.SumValidator("held_spans")+metrics.SumValidator("outlines") == 0
		})
		assert.Zero(t, c.Metrics().SumValidator("records_dropped"))
	}
	for _, c := range collectors {
		c.Stop()
	}
	actual := sumRecords(backend.Logs())
	assert.Equal(t, expected.tokens, actual.tokens)
	assert.InDeltaMapValues(t, expected.cost, actual.cost, 1e-6)
	assert.Equal(t, expected.findings, actual.findings)
	t.Logf("%d findings, and the cost %v of %v", len(actual.findings), actual.cost, slices.Sorted(maps.Keys(actual.cost)))
}

func TestRecordsMatchTheCommandBehindTheSampler(t *testing.T) {
	backend, traffic := harness.StartBackend(t), newBillingTraffic(t)
	gateway := startShippedCollector(t, "tail-sampling", newBackendVariables(backend, nil), newBillingOverlay(), shortSamplerWait)
	gateway.send(t, traffic.longRun[0])
	harness.WaitUntil(t, "the first part's release", func() bool { return gateway.Metrics().SumValidator("outlines") > 0 })
	for _, request := range append(traffic.cases, traffic.longRun[1]) {
		gateway.send(t, request)
	}
	assertRecordsMatchTheCommand(t, traffic, backend, gateway)
	assert.Less(t, len(corpus.TraceIDs(backend.Traces()...)), len(corpus.TraceIDs(traffic.cases...))/2, "the sampler drops most traces")
}

func TestRecordsMatchTheCommandAcrossKills(t *testing.T) {
	backend, traffic := harness.StartBackend(t), newBillingTraffic(t)
	gateway := startShippedCollector(t, "gateway", newBackendVariables(backend, nil), newBillingOverlay())
	// The first kill finds undelivered records and open traces, and the second held spans.
	backend.RefuseLogs(codes.Unavailable)
	half := len(traffic.cases) / 2
	for i, requests := range [][]ptrace.Traces{append(traffic.cases[:half:half], traffic.longRun[0]), append(traffic.cases[half:], traffic.longRun[1])} {
		for _, request := range requests {
			gateway.send(t, request)
		}
		if i == 0 {
			backend.WaitForSpans(harness.CountSpans(traffic.longRun[0]))
		}
		gateway.Kill()
		backend.RefuseLogs(codes.OK)
		gateway.Start()
	}
	backend.WaitForSpans(harness.CountSpans(traffic.listRequests()...))
	assertRecordsMatchTheCommand(t, traffic, backend, gateway)
}

func TestRecordsMatchTheCommandOnReplicas(t *testing.T) {
	c, traffic := startTiers(t, newBillingOverlay()), newBillingTraffic(t)
	for _, request := range append(traffic.cases, traffic.longRun[0]) {
		c.balancer.send(t, request)
	}
	c.backend.WaitForSpans(harness.CountSpans(append(traffic.cases, traffic.longRun[0])...))
	c.replaceReplicas(t, (*harness.Collector).Stop)
	c.balancer.send(t, traffic.longRun[1])
	c.backend.WaitForSpans(harness.CountSpans(traffic.longRun[1]))
	assertRecordsMatchTheCommand(t, traffic, c.backend, c.replicas...)
}

// The Collector stops its pipelines in an order that changes with each start.
func TestStopsAndReloadsWithoutStorageLoseNoRecord(t *testing.T) {
	t.Parallel()
	backend, load := harness.StartBackend(t), harness.NewLoad(1)
	sidecar := startShippedCollector(t, "sidecar", newBackendVariables(backend, nil), longWaits, "processors::gen_ai_validator::storage: null")
	sender := harness.NewSender(t, sidecar.GRPC)
	for round := range 8 {
		require.NoError(t, sender.Deliver(load.Request(5)))
		require.NoError(t, sender.Deliver(harness.Request(load.Run().Children...)))
		if round%2 == 0 {
			sidecar.Reload()
		} else {
			sidecar.Stop()
			sidecar.Start()
		}
		require.Equal(t, load.BilledTokens, corpus.ReadEmitted(backend.Logs()...).SumTokens())
	}
}

func TestShippedCollectorsKeepSpansIfTheBackendTakesNoLogs(t *testing.T) {
	runConcurrently(t, processorConfigs, func(t *testing.T, name string) {
		backend := harness.StartBackend(t)
		backend.RefuseLogs(codes.Unimplemented)
		d := startDeployment(t, name, backend.Address, shortRetries)
		request := d.sendRequest(t, newRunRequest(newRunWithLateTool(harness.NewLoad(1))))
		backend.WaitForSpans(harness.CountSpans(request))
		harness.WaitUntil(t, "the records to be dropped", func() bool { return d.collector.Metrics().SumValidator("records_dropped", "reason=unsupported") > 0 })
	})
}

func TestRecordsWaitForTheLogStoreAfterA401OrA404(t *testing.T) {
	t.Parallel()
	statusCodes := make(chan int, 3)
	for _, code := range []int{http.StatusNotFound, http.StatusUnauthorized, http.StatusForbidden} {
		statusCodes <- code
	}
	close(statusCodes)
	store := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		response.WriteHeader(cmp.Or(<-statusCodes, http.StatusOK))
	}))
	t.Cleanup(store.Close)
	env := variables{"RECORDS_EXPORTER": "otlp_http/records", "RECORDS_ENDPOINT": store.URL + "/v1/logs"}
	gateway := startShippedCollector(t, "gateway", newBackendVariables(harness.StartBackend(t), env), overlayInstances(t, "gateway", shortRetries))
	gateway.send(t, harness.NewLoad(1).Request(1))
	harness.WaitUntil(t, "the record to be accepted", func() bool { return gateway.Metrics().SumValidator("records_sent") > 0 })
	assert.Zero(t, gateway.Metrics().SumValidator("records_dropped"))
}

func TestAGatewayDiscardsTheRecordsOfItsSidecars(t *testing.T) {
	t.Parallel()
	backend, load := harness.StartBackend(t), harness.NewLoad(1)
	gateway := startShippedCollector(t, "gateway", newBackendVariables(backend, variables{"LOGS_EXPORTER": "otlp_grpc"}), longWaits)
	run := load.Run()
	for _, part := range []ptrace.Traces{harness.Request(run.Children...), harness.Request(run.Agent)} {
		sidecar := startShippedCollector(t, "sidecar", variables{
			"BACKEND_ENDPOINT": gateway.GRPC, "BACKEND_CA_FILE": gateway.certificate.file, "BACKEND_AUTHORIZATION": "Bearer " + ingestToken,
		}, "processors::gen_ai_validator::storage: null")
		harness.NewSender(t, sidecar.GRPC).Send(part)
		sidecar.Stop()
	}
	require.Positive(t, gateway.Metrics().Sum("otelcol_receiver_accepted_log_records"))
	gateway.Stop()

	emitted := corpus.ReadEmitted(backend.Logs()...)
	assert.Len(t, emitted.Runs, 1)
	assert.Zero(t, emitted.CopyCount)
	assert.Equal(t, run.BilledTokens, emitted.SumTokens())
}

func TestRecordsReachALogStoreWithTheirTenant(t *testing.T) {
	t.Parallel()
	type storedRequest struct {
		*http.Request
		body []byte
	}
	requests := make(chan storedRequest, 10)
	store := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		assert.NoError(t, err)
		requests <- storedRequest{request, body}
	}))
	t.Cleanup(store.Close)
	backend, load := harness.StartBackend(t), harness.NewLoad(1)
	env := variables{"RECORDS_EXPORTER": "otlp_http/records", "RECORDS_ENDPOINT": store.URL + "/otlp/v1/logs", "RECORDS_AUTHORIZATION": "Bearer store"}
	gateway := startShippedCollector(t, "multi-tenant", newBackendVariables(backend, env), longWaits, "exporters::otlp_http/records::compression: none")
	gateway.send(t, load.Request(1), "X-Scope-OrgID", "acme")
	gateway.Stop()

	require.Len(t, requests, 1)
	request := <-requests
	logs, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(request.body)
	require.NoError(t, err)
	assert.Equal(t, load.BilledTokens, corpus.ReadEmitted(logs).SumTokens())
	assert.Equal(t, []string{"/otlp/v1/logs", "acme", "Bearer store"}, []string{request.URL.Path, request.Header.Get("X-Scope-OrgID"), request.Header.Get("Authorization")})
	assert.Empty(t, backend.Logs())
}
