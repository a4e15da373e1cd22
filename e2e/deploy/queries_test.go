package deploy

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// A logStore is the address of a VictoriaLogs server.
type logStore string

func startLogStore(t *testing.T) logStore {
	t.Helper()
	address := harness.FindFreeAddress(t)
	startServer(t, address, "victoria-logs", "-httpListenAddr", address, "-retentionPeriod", "1y", "-inmemoryDataFlushInterval", "1s")
	return logStore(address)
}

// runQuery returns the values of valueField in the rows of a query's result, by the values of keyField.
func (s logStore) runQuery(t *testing.T, query, keyField, valueField string) map[string]float64 {
	t.Helper()
	response, err := http.PostForm("http://"+string(s)+"/select/logsql/query", url.Values{"query": {query}})
	require.NoError(t, err)
	defer func() { require.NoError(t, response.Body.Close()) }()
	require.Equal(t, http.StatusOK, response.StatusCode, query)
	values := map[string]float64{}
	for decoder := json.NewDecoder(response.Body); decoder.More(); {
		var row map[string]string
		require.NoError(t, decoder.Decode(&row))
		values[row[keyField]], err = strconv.ParseFloat(row[valueField], 64)
		require.NoError(t, err, row)
	}
	return values
}

// newCustomerRun returns the spans of a request whose root alone names the customer. The run's first span is its
// agent. It costs 3 at a price of 1 per thousand input tokens, of which its sub-agent spends 2.
func newCustomerRun(trace tracetest.Trace, customer string, end time.Time) []tracetest.Span {
	start := float64(end.Sub(tracetest.Time(100).AsTime()).Milliseconds())
	call := "call_" + trace.ID().String()
	spans := []tracetest.Span{
		trace.Agent("agent", "root", start+1, start+99).Usage(3000, 0),
		trace.Chat("chat", "agent", start+2, start+10).Model("my-model").Usage(1000, 0).WithToolCalls(call),
		trace.Tool("tool", "agent", start+11, start+90).Call(call),
		trace.Agent("sub", "tool", start+12, start+80),
		trace.Chat("subchat", "sub", start+13, start+70).Model("my-model").Usage(2000, 0),
		trace.Other("root", "", start, start+100).Set("tenant.id", customer),
	}
	for i := range spans {
		spans[i] = spans[i].WithService("shop")
	}
	return spans
}

func TestDocumentedQueriesGiveTheBillBehindTheSampler(t *testing.T) {
	queries := regexp.MustCompile("(?s)```logsql\n(.*?)```").FindAllStringSubmatch(string(readFile(t, harness.Path("docs/records.md"))), -1)
	require.Len(t, queries, 3)
	now := time.Now().UTC().Add(-time.Minute)
	// The middle of last month is outside the second query's week.
	lastMonth := time.Date(now.Year(), now.Month()-1, 15, 0, 0, 0, 0, time.UTC)

	failedRun := newCustomerRun(6, "acme", now)
	failedRun[0].Failed()
	faultyRun := newCustomerRun(7, "acme", now)
	agent, tool, root := faultyRun[0], faultyRun[2], faultyRun[5]
	tool.SetEndTimestamp(agent.EndTimestamp() + pcommon.Timestamp(5*time.Second))
	root.SetEndTimestamp(tool.EndTimestamp())
	var requests []ptrace.Traces
	for _, run := range [][]tracetest.Span{
		newCustomerRun(1, "acme", lastMonth), newCustomerRun(2, "acme", lastMonth), newCustomerRun(3, "globex", lastMonth),
		newCustomerRun(4, "globex", now), newCustomerRun(5, "globex", now), failedRun, faultyRun,
	} {
		requests = append(requests, tracetest.Request(run...))
	}

	store := startLogStore(t)
	// Two Collectors get the same spans, so that the store has each record twice.
	emittedCount := 0
	for range 2 {
		gateway := startShippedCollector(t, "tail-sampling", newBackendVariables(harness.StartBackend(t), variables{
			"RECORDS_EXPORTER": "otlp_http/records", "RECORDS_ENDPOINT": "http://" + string(store) + "/insert/opentelemetry/v1/logs",
		}), shortWaits, shortSamplerWait,
			"processors::gen_ai_validator: {records: {attributes: [tenant.id]}, prices: {models: {my-model: {input: 1000, output: 1}}}}")
		for _, request := range requests {
			gateway.send(t, request)
		}
		// Each request has two agents, and one has a finding.
		emittedCount += 2*len(requests) + 1
		harness.WaitUntil(t, "the store to have the records", func() bool {
			return store.runQuery(t, "* | stats count() records", "", "records")[""] == float64(emittedCount)
		})
		gateway.Stop()
	}

	byCustomer := strings.Replace(queries[0][1], "2026-12", lastMonth.Format("2006-01"), 1)
	assert.Equal(t, map[string]float64{"acme": 6, "globex": 3}, store.runQuery(t, byCustomer, "customer", "cost"))
	assert.Equal(t, map[string]float64{"shop": 4}, store.runQuery(t, queries[1][1], "service.name", "cost_per_successful_run"))
	assert.Equal(t, map[string]float64{tracetest.Trace(7).ID().String(): 1}, store.runQuery(t, queries[2][1], "trace_id", "findings"))
}
