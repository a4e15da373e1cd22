package deploy

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"sigs.k8s.io/yaml"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

const (
	alertsFile     = "deploy/prometheus/alerts.yaml"
	alertTestsFile = "deploy/prometheus/alerts_test.yaml"

	// exporterWithoutQueue is an overlay that makes the exporter return every error to the validator.
	exporterWithoutQueue = "exporters::otlp_grpc: {retry_on_failure: {enabled: false}, sending_queue: {enabled: false}}"
)

func TestAlertRules(t *testing.T) {
	requireProgram(t, "promtool")
	runCommand(t, "", nil, "promtool", "test", "rules", harness.Path(alertTestsFile))

	tests := string(readFile(t, harness.Path(alertTestsFile)))
	for name := range readAlertExpressions(t) {
		assert.Regexp(t, "alertname: "+name+`\s+eval_time: \w+\s+exp_alerts:`, tests, "no test shows it firing")
	}
}

// The alerts are queried with their thresholds, so each condition has to be triggered.
func TestEveryQueryReturnsDataFromARealPrometheus(t *testing.T) {
	requireProgram(t, "prometheus")
	backend, unavailableBackend := harness.StartBackend(t), harness.StartBackend(t)
	backend.KeepCountsOnly()
	unavailableBackend.Down()
	withoutRedis := startShippedCollector(t, "replica", newBackendVariables(backend, nil))
	env := newBackendVariables(backend, startRedis(t).env)
	env["VALIDATOR_ACTION"] = "quarantine"
	// The output has no price, so there are both a cost and unpriced tokens.
	replica := startShippedCollector(t, "replica", env, shortWaits, "processors::gen_ai_validator::rules::orphaned_tool::action: drop",
		"processors::gen_ai_validator::prices::models::small: {input: 3}", "processors::gen_ai_validator: {max_trace_age: 1s, run_timeout: 2s, late_span_window: 1s}",
		`processors::gen_ai_validator::custom_rules::fails: {role: tool, condition: 'Len(span.attributes["absent"]) > 0', level: info, message: m, fix: f}`,
		`processors::gen_ai_validator::custom_rules::holds: {role: tool, condition: 'span.name != ""', level: info, message: m, fix: f}`,
		"processors::gen_ai_validator::budget::tool_calls: 9",
		"processors::gen_ai_validator::exempt: [{rule: holds, service: alerting}]")
	stalled := startShippedCollector(t, "sidecar", newBackendVariables(unavailableBackend, nil), longWaits, exporterWithoutQueue,
		"processors::gen_ai_validator::memory_limit_mib: 1")
	toStalled, load := harness.NewSender(t, stalled.GRPC), harness.NewLoad(1)
	send := func(request ptrace.Traces) {
		require.NoError(t, replica.export(t, request, "authorization", "Bearer "+replicaToken))
	}

	// A stall is detected over five minutes, so it starts before the first scrape.
	toStalled.Send(load.Request(200))
	harness.WaitUntil(t, "a retry", func() bool {
		_ = toStalled.Export(load.Request(20)) // It is refused once the validator is full.
		return stalled.Metrics().SumValidator("send_retries") > 0
	})
	lowMemory := startShippedCollector(t, "sidecar", newBackendVariables(backend, nil), longWaits, "processors::gen_ai_validator::memory_limit_mib: 1")
	toLowMemory := harness.NewSender(t, lowMemory.GRPC)
	sampler := startShippedCollector(t, "tail-sampling", newBackendVariables(backend, nil), shortWaits, shortSamplerWait,
		"service::pipelines::traces/sampled::processors: [tail_sampling]",
		"exporters::otlp_grpc::sending_queue: {enabled: true, sizer: bytes, queue_size: 1, block_on_overflow: false}")
	sampler.send(t, load.Request(200))
	prometheus := startPrometheus(t, harness.Path(alertsFile), time.Second, replica, withoutRedis, stalled, lowMemory, sampler)

	oversized := harness.NewLoad(2)
	oversized.PromptBytes = 5 << 20 // The backend takes 4 MiB.
	send(harness.Request(oversized.Run().Children[0]))

	pending := readAllQueries(t)
	t.Logf("%d queries", len(pending))
	t.Cleanup(func() { assert.Empty(t, pending, "queries without data") })
	var loopTrace tracetest.Trace
	ticks := time.Tick(200 * time.Millisecond)
	harness.WaitUntil(t, "every query to return data", func() bool {
		<-ticks
		send(newAlertingRuns(load))
		loopTrace++
		send(tracetest.Request(loopTrace.Loop("", "", 10, harness.Now()-10, 1)...))
		_ = toStalled.Export(load.Request(50)) // It is refused once the validator is full.
		require.NoError(t, toLowMemory.Deliver(load.Request(200)))
		require.NoError(t, toLowMemory.Deliver(newOpenRuns(load, 1000)))
		pending = slices.DeleteFunc(pending, func(query string) bool { return prometheus.hasData(t, query) })
		return len(pending) == 0
	})
}

// An exporter that returns its errors counts failed spans, which the validator then delivers.
func TestRetriedExportsAreNotReportedAsLost(t *testing.T) {
	requireProgram(t, "prometheus")
	t.Parallel()
	const withoutRetries = "exporters::otlp_grpc: {retry_on_failure: {enabled: false}, sending_queue: {enabled: true, wait_for_result: %t}}"
	backend, load := harness.StartBackend(t), harness.NewLoad(1)
	backend.Refuse(harness.Unavailable)
	withoutQueue := startShippedCollector(t, "sidecar", newBackendVariables(backend, nil), shortWaits, exporterWithoutQueue)
	waiting := startShippedCollector(t, "sidecar", newBackendVariables(backend, nil), shortWaits, fmt.Sprintf(withoutRetries, true))
	losing := startShippedCollector(t, "sidecar", newBackendVariables(backend, nil), shortWaits, fmt.Sprintf(withoutRetries, false))
	collectors := []*shippedCollector{withoutQueue, waiting, losing}
	for _, collector := range collectors {
		collector.sendByGRPC(t, load.Request(5))
	}
	prometheus := startPrometheus(t, harness.Path(alertsFile), 250*time.Millisecond, collectors...)
	harness.WaitUntil(t, "every exporter to have failed", func() bool {
		return len(prometheus.queryLabels(t, "exporter:otelcol_exporter_send_failed_spans:increase10m > 0")) == len(collectors)
	})

	// The alerts have `for`, so one that is pending for a single evaluation doesn't count.
	const evaluations = `sum by (alertname, instance) (count_over_time(ALERTS{alertname=~"GenAIValidator(Downstream|Enqueue)Failures"}[1m]))`
	harness.WaitUntil(t, "a pending alert", func() bool { return prometheus.hasData(t, evaluations+" >= 12") })
	assert.Equal(t, []map[string]string{{"alertname": "GenAIValidatorDownstreamFailures", "instance": losing.Telemetry}},
		prometheus.queryLabels(t, evaluations+" >= 4"))
}

// newAlertingRuns returns runs of each kind that an alert is about, in a service of their own.
func newAlertingRuns(load *harness.Load) ptrace.Traces {
	var spans []ptrace.Span
	for range 5 {
		tool, rest := newRunWithLateTool(load)
		spans = append(append(spans, rest...), tool)
		tool, rest = newRunWithOrphanedTool(load)
		spans = append(append(spans, rest...), tool)

		_, withoutTool := newRunWithLateTool(load)
		spans = append(spans, withoutTool...)
		spans = append(spans, load.Run().Children...)

		overstated := load.Run()
		overstated.Agent.Attributes().PutInt("gen_ai.usage.input_tokens", 2*overstated.BilledTokens.Input)
		spans = append(spans, overstated.Agent, overstated.Children[0])

		olderThanTheCollector := load.Run().Agent
		olderThanTheCollector.SetEndTimestamp(pcommon.NewTimestampFromTime(time.Now()))
		withoutTrace := load.Run().Agent
		withoutTrace.SetTraceID(pcommon.NewTraceIDEmpty())
		spans = append(spans, olderThanTheCollector, withoutTrace)
	}
	request := harness.Request(spans...)
	request.ResourceSpans().At(0).Resource().Attributes().PutStr("service.name", "alerting")
	return request
}

// newOpenRuns returns the first model call of each of a number of runs.
func newOpenRuns(load *harness.Load, runs int) ptrace.Traces {
	var spans []ptrace.Span
	for range runs {
		spans = append(spans, load.Run().Children[0])
	}
	return harness.Request(spans...)
}

// readAlertExpressions returns the expressions of the alerts by name.
func readAlertExpressions(t *testing.T) map[string]string {
	t.Helper()
	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	require.NoError(t, yaml.Unmarshal(readFile(t, harness.Path(alertsFile)), &file))
	expressions := map[string]string{}
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			if rule.Alert != "" {
				expressions[rule.Alert] = rule.Expr
			}
		}
	}
	require.NotEmpty(t, expressions)
	return expressions
}

// readAllQueries returns those of the alerts, the dashboard and the docs. Each metric in them is a
// query too, because an `or` or an `unless` would hide a wrong name.
func readAllQueries(t *testing.T) []string {
	t.Helper()
	dashboard := readDashboard(t)
	all := readDocumentedQueries(t)
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			selector := regexp.MustCompile(`^label_values\((\w+), (\S+)\)$`).ReplaceAllString(variable.Query, `$1{$2!=""}`)
			selector = regexp.MustCompile(`^label_names\((\S+)\)$`).ReplaceAllString(selector, `$1`)
			all = append(all, dashboard.interpolate(selector, nil))
		}
	}
	for _, panel := range dashboard.Panels {
		require.Equal(t, panel.Type == "row", len(panel.Targets) == 0, panel.Title)
		for _, target := range panel.Targets {
			all = append(all, dashboard.interpolate(target.Expr, nil))
		}
	}
	for _, expression := range readAlertExpressions(t) {
		all = append(all, expression)
	}
	text := strings.Join(all, " ") + string(readFile(t, harness.Path(alertsFile)))
	// A name that ends in an underscore is the prefix in a regular expression.
	all = append(all, regexp.MustCompile(`otelcol_\w*[a-z]\b`).FindAllString(text, -1)...)
	for _, selector := range regexp.MustCompile(`service:gen_ai_validator:delta\{metric="\w+"`).FindAllString(text, -1) {
		all = append(all, selector+"}")
	}
	slices.Sort(all)
	return slices.Compact(all)
}

type prometheus struct {
	address string
	// start starts the server again on the same data, and stop kills it.
	start, stop func()
}

// startPrometheus returns once a target has been scraped. Rules are evaluated at the same interval.
func startPrometheus(t *testing.T, rules string, interval time.Duration, targets ...*shippedCollector) *prometheus {
	t.Helper()
	config := fmt.Sprintf("global: {scrape_interval: %s, evaluation_interval: %[1]s}\nrule_files: [%q]\nscrape_configs:\n- job_name: otelcol\n  static_configs:\n", interval, rules)
	for _, target := range targets {
		config += fmt.Sprintf("  - targets: [%q]\n", target.Telemetry)
	}
	p := &prometheus{address: harness.FindFreeAddress(t)}
	arguments := []string{
		"--config.file=" + writeFile(t, "prometheus.yaml", []byte(config)), "--web.listen-address=" + p.address, "--storage.tsdb.path=" + t.TempDir(),
	}
	p.start = func() { p.stop = startServer(t, p.address, "prometheus", arguments...) }
	p.start()
	harness.WaitUntil(t, "a scrape", func() bool { return p.hasData(t, "up == 1") })
	return p
}

// hasData reports whether a query gives a number.
func (p *prometheus) hasData(t *testing.T, query string) bool {
	t.Helper()
	return len(p.queryLabels(t, query)) > 0
}

// queryLabels returns the labels of each number that a query gives.
func (p *prometheus) queryLabels(t *testing.T, query string) (labels []map[string]string) {
	t.Helper()
	for _, s := range p.querySamples(t, query) {
		labels = append(labels, s.labels)
	}
	return labels
}

// queryValues returns the numbers that a query gives, by their values of label.
func (p *prometheus) queryValues(t *testing.T, query, label string) map[string]float64 {
	t.Helper()
	values := map[string]float64{}
	for _, s := range p.querySamples(t, query) {
		values[s.labels[label]] += s.value
	}
	return values
}

type sample struct {
	labels map[string]string
	value  float64
}

// querySamples runs an instant query, and omits samples that are NaN.
func (p *prometheus) querySamples(t *testing.T, query string) (samples []sample) {
	t.Helper()
	response, err := (&http.Client{Timeout: harness.Timeout}).PostForm("http://"+p.address+"/api/v1/query", url.Values{"query": {query}})
	require.NoError(t, err)
	defer func() { require.NoError(t, response.Body.Close()) }()
	if response.StatusCode == http.StatusServiceUnavailable { // It is still starting.
		return nil
	}
	type result struct {
		Metric map[string]string
		Value  [2]any
	}
	var body struct {
		Error string
		Data  struct{ Result []result }
	}
	require.NoError(t, json.NewDecoder(response.Body).Decode(&body))
	require.Empty(t, body.Error, query)
	for _, s := range body.Data.Result {
		value, err := strconv.ParseFloat(fmt.Sprint(s.Value[1]), 64)
		require.NoError(t, err)
		if !math.IsNaN(value) {
			samples = append(samples, sample{s.Metric, value})
		}
	}
	return samples
}
