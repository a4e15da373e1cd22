package deploy

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// pricesAndTeams is an overlay. An input token costs 0.00001, and an output token 0.00003.
const pricesAndTeams = "processors::gen_ai_validator: {prices: {models: {small: {input: 10, output: 30}}}, metrics: {dimensions: [team]}}"

type dashboard struct {
	Panels []struct {
		Type, Title string
		Targets     []struct{ Expr string }
	}
	Templating struct {
		List []struct {
			Name, Type, Query, AllValue string
			Current                     struct{ Value string }
		}
	}
}

func readDashboard(t *testing.T) (d dashboard) {
	t.Helper()
	require.NoError(t, json.Unmarshal(readFile(t, harness.Path("deploy/grafana/dashboard.json")), &d))
	require.NotEmpty(t, d.Panels)
	return d
}

// interpolate replaces the variables in query as Grafana does: by their values in selected, or else by their defaults.
func (d dashboard) interpolate(query string, selected variables) string {
	values := variables{"__rate_interval": "1m", "__interval": "1m", "__interval_ms": "60000", "__range": "6h"}
	for _, variable := range d.Templating.List {
		values[variable.Name] = strings.Replace(variable.Current.Value, "$__all", variable.AllValue, 1)
	}
	maps.Copy(values, selected)
	return os.Expand(query, func(name string) string { return values[name] })
}

// getQuery returns the interpolated query of the first panel with that title.
func (d dashboard) getQuery(t *testing.T, title string, selected variables) string {
	t.Helper()
	for _, panel := range d.Panels {
		if panel.Title == title && panel.Type != "row" {
			return d.interpolate(panel.Targets[0].Expr, selected)
		}
	}
	require.FailNow(t, "no such panel", title)
	return ""
}

// readDocumentedQueries returns the queries in the docs' PromQL blocks, each with its comment.
func readDocumentedQueries(t *testing.T) (queries []string) {
	t.Helper()
	for _, page := range []string{"docs/cost.md", "docs/faults.md"} {
		blocks := regexp.MustCompile("(?s)```promql\n(.*?)```").FindAllStringSubmatch(string(readFile(t, harness.Path(page))), -1)
		require.NotEmpty(t, blocks, page)
		for _, block := range blocks {
			queries = append(queries, strings.Split(block[1], "\n\n")...)
		}
	}
	return queries
}

// newTeamRequest returns a request from a service that belongs to the team service+"-team".
func newTeamRequest(service string, spans ...tracetest.Span) ptrace.Traces {
	request := tracetest.Request(spans...)
	for _, resource := range request.ResourceSpans().All() {
		resource.Resource().Attributes().PutStr("service.name", service)
		resource.Resource().Attributes().PutStr("team", service+"-team")
	}
	return request
}

func TestDashboardTotalsMatchWhatWasSent(t *testing.T) {
	requireProgram(t, "prometheus")
	t.Parallel()
	const tolerance = 0.01
	backend := harness.StartBackend(t)
	backend.KeepCountsOnly()
	start := func() *shippedCollector {
		return startShippedCollector(t, "sidecar", newBackendVariables(backend, nil), shortWaits, pricesAndTeams)
	}
	stable, restarting := start(), start()

	var trace tracetest.Trace
	expectedTokens, expectedCost := map[string]float64{}, map[string]float64{}
	sendRun := func(collector *shippedCollector, service string, input, output int64) {
		trace++
		now := harness.Now()
		collector.sendByGRPC(t, newTeamRequest(service,
			trace.Chat("chat", "agent", now, now+1).Model("small").Usage(input, output), trace.Agent("agent", "", now, now+2).Usage(input, output)))
		expectedTokens[service] += float64(input + output)
		expectedCost[service] += float64(10*input+30*output) / 1e6
	}
	// The rules disregard what a Collector counted before Prometheus found it, unless it has
	// just started. Here that means five seconds instead of five minutes.
	rules := string(readFile(t, harness.Path(alertsFile)))
	require.Equal(t, 1, strings.Count(rules, "> 5 * 60"))
	sendRun(stable, "busy", 1e9, 1e9)
	clear(expectedTokens)
	clear(expectedCost)
	harness.WaitUntil(t, "the Collector to have a history", func() bool {
		metrics := stable.Metrics()
		return metrics.SumValidator("tokens_counted") == 2e9 && metrics.Sum("otelcol_process_uptime") > 5
	})
	prometheus := startPrometheus(t, writeFile(t, "alerts.yaml", []byte(strings.Replace(rules, "> 5 * 60", "> 5", 1))), 250*time.Millisecond, stable, restarting)
	harness.WaitUntil(t, "a snapshot of each Collector", func() bool {
		return len(prometheus.queryLabels(t, `instance:gen_ai_validator:snapshot{metric="uptime"}`)) == 2
	})

	dashboard := readDashboard(t)
	queryPanel := func(title, label string, selected variables) map[string]float64 {
		return prometheus.queryValues(t, dashboard.getQuery(t, title, selected), label)
	}
	sendBusyRuns := func() {
		for i := range int64(50) {
			sendRun(stable, "busy", 1000+i, 100)
			sendRun(restarting, "busy", 2000+i, 200)
			time.Sleep(20 * time.Millisecond)
		}
		harness.WaitUntil(t, "the dashboard to have every token", func() bool {
			return queryPanel("Tokens", "", variables{"service": "busy"})[""] >= expectedTokens["busy"]
		})
	}
	sendRun(stable, "single", 243_000, 10_000)
	// After the restart, this service's counters return with the same values.
	sendRun(restarting, "twice", 5000, 500)
	sendBusyRuns()
	restarting.Stop()
	restarting.Start()
	sendRun(restarting, "twice", 5000, 500)
	sendBusyRuns()
	prometheus.stop()
	sendRun(stable, "busy", 500_000, 0)
	sendRun(stable, "unobserved", 7000, 700)
	prometheus.start()
	sendBusyRuns()

	assert.InDelta(t, 2.73, expectedCost["single"], 1e-9)
	documentedCost := prometheus.queryValues(t, readDocumentedQueries(t)[0], "team")
	costByTeam := queryPanel("Cost by $dimension", "team", variables{"dimension": "team"})
	costPerHour := queryPanel("Cost per hour by service", "service", variables{"__interval": "10m", "__interval_ms": "600000"})
	var totalCost float64
	for service, cost := range expectedCost {
		team := service + "-team"
		assert.InEpsilon(t, expectedTokens[service], queryPanel("Tokens", "", variables{"service": service})[""], tolerance, service)
		assert.InEpsilon(t, cost, queryPanel("Cost", "", variables{"service": service})[""], tolerance, service)
		assert.InEpsilon(t, cost, queryPanel("Cost", "", variables{"dimension": "team", "value": team})[""], tolerance, service)
		assert.InEpsilon(t, cost, costByTeam[team], tolerance, service)
		assert.InEpsilon(t, cost, documentedCost[team], tolerance, service)
		assert.InEpsilon(t, 6*cost, costPerHour[service], tolerance, service)
		totalCost += cost
	}
	assert.InEpsilon(t, totalCost, queryPanel("Cost", "", nil)[""], tolerance)
}

func TestDashboardShowsTheShareOfRunsWithAnyViolation(t *testing.T) {
	requireProgram(t, "prometheus")
	t.Parallel()
	const customRule = `processors::gen_ai_validator::custom_rules::%s: {role: tool, condition: 'span.attributes["%[1]s"] == true', level: violation, message: m, fix: f}`
	const runCount = 40
	backend := harness.StartBackend(t)
	collector := startShippedCollector(t, "sidecar", newBackendVariables(backend, nil), shortWaits, fmt.Sprintf(customRule, "first"), fmt.Sprintf(customRule, "second"))

	// Of the runs, 1 to 3 violate the first rule, and 3 to 5 the second. 5 to 8 have a tool that outlives them.
	var spans, lateTools []tracetest.Span
	now := harness.Now()
	for trace := tracetest.Trace(1); trace <= runCount; trace++ {
		tool := trace.Tool("tool", "agent", now+1, now+2).Set("first", trace <= 3).Set("second", trace >= 3 && trace <= 5)
		spans = append(spans, tool, trace.Agent("agent", "", now, now+10))
		if trace >= 5 && trace <= 8 {
			lateTools = append(lateTools, trace.Tool("late", "agent", now+3, now+900))
		}
	}
	collector.sendByGRPC(t, tracetest.Request(spans...))
	harness.WaitUntil(t, "the agents to leave", func() bool { return collector.Metrics().SumValidator("runs") == runCount })
	collector.sendByGRPC(t, tracetest.Request(lateTools...))

	prometheus := startPrometheus(t, harness.Path(alertsFile), 250*time.Millisecond, collector)
	harness.WaitUntil(t, "all 10 violations", func() bool {
		return prometheus.hasData(t, `sum(sum_over_time(service:gen_ai_validator:delta{metric="faulty_runs"}[1h])) == 10`)
	})
	assert.InDelta(t, 8.0/runCount, prometheus.queryValues(t, readDashboard(t).getQuery(t, "Faulty runs", nil), "")[""], 1e-9)
}
