package deploy

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// timeScale divides every duration: those of the spans, the settings and the alerts.
const timeScale = 120

// A scenario generates one run. at converts the seconds since its start into a span's time.
type scenario func(trace tracetest.Trace, call string, at func(seconds float64) float64) []tracetest.Span

// scenarios are by service. Only late-tool and the sub-agent of healthy-caller have a fault.
var scenarios = map[string]scenario{
	"late-tool": func(t tracetest.Trace, call string, at func(float64) float64) []tracetest.Span {
		return []tracetest.Span{
			t.Chat("ask", "agent", at(1), at(2)).Usage(200, 20).WithToolCalls(call), t.Tool("tool", "agent", at(3), at(66)).Call(call),
			t.Chat("answer", "agent", at(4), at(5)).Usage(200, 20), t.Agent("agent", "", at(0), at(6)),
		}
	},
	"long-calls": func(t tracetest.Trace, call string, at func(float64) float64) []tracetest.Span {
		return []tracetest.Span{
			t.Chat("ask", "agent", at(1), at(63)).Usage(200, 20).WithToolCalls(call), t.Tool("tool", "agent", at(64), at(65)).Call(call),
			t.Chat("answer", "agent", at(66), at(128)).Usage(200, 20), t.Agent("agent", "", at(0), at(129)),
		}
	},
	"quiet": func(t tracetest.Trace, _ string, at func(float64) float64) []tracetest.Span {
		return []tracetest.Span{
			t.Chat("ask", "agent", at(1), at(2)).Usage(200, 20),
			t.Chat("answer", "agent", at(962), at(963)).Usage(200, 20), t.Agent("agent", "", at(0), at(964)),
		}
	},
	"long-tool": func(t tracetest.Trace, call string, at func(float64) float64) []tracetest.Span {
		return []tracetest.Span{
			t.Chat("ask", "agent", at(1), at(2)).Usage(200, 20).WithToolCalls(call), t.Tool("tool", "agent", at(3), at(1800)).Call(call),
			t.Chat("answer", "agent", at(1801), at(1802)).Usage(200, 20), t.Agent("agent", "", at(0), at(1803)),
		}
	},
	"answers-202": func(t tracetest.Trace, _ string, at func(float64) float64) []tracetest.Span {
		return []tracetest.Span{
			t.Other("root", "", at(0), at(1)).WithKind(ptrace.SpanKindServer), t.Tool("tool", "root", at(2), at(3)),
			t.Chat("answer", "root", at(4), at(49)).Usage(200, 20),
		}
	},
	"healthy-caller": func(t tracetest.Trace, call string, at func(float64) float64) []tracetest.Span {
		return []tracetest.Span{
			t.Chat("ask", "agent", at(1), at(2)).Usage(200, 20).WithToolCalls(call), t.Tool("tool", "agent", at(3), at(20)).Call(call),
			t.Agent("sub", "tool", at(4), at(6)), t.Tool("slow", "sub", at(5), at(15)),
			t.Chat("answer", "agent", at(21), at(22)).Usage(200, 20), t.Agent("agent", "", at(0), at(23)),
		}
	},
	"remote-tools": func(t tracetest.Trace, call string, at func(float64) float64) []tracetest.Span {
		return []tracetest.Span{
			t.Chat("ask", "agent", at(1), at(2)).Usage(200, 20).WithToolCalls(call),
			t.Other("serve", "agent", at(3), at(6)).WithKind(ptrace.SpanKindServer), t.Tool("remote", "serve", at(4), at(5)).Call(call),
			t.Chat("answer", "agent", at(7), at(8)).Usage(200, 20), t.Agent("agent", "", at(0), at(9)),
		}
	},
}

// remoteServices has the services of the spans that are not in their scenario's.
var remoteServices = map[string]string{"sub": "sub-agent", "slow": "sub-agent", "serve": "tools", "remote": "tools"}

func TestAlertsNameOnlyTheServicesWithAFault(t *testing.T) {
	requireProgram(t, "prometheus")
	t.Parallel()
	// The first runs time out before the end, and every alert has the time to fire.
	const length, runInterval = 90 * time.Minute, 20 * time.Second
	backend := harness.StartBackend(t)
	backend.KeepCountsOnly()
	collector := startShippedCollector(t, "sidecar", newBackendVariables(backend, nil), scaleDurations(t, `processors::gen_ai_validator: {
  decision_wait: 30s, decision_wait_after_root_received: 10s, max_trace_age: 5m, run_timeout: 1h, late_span_window: 15m, correlation: {window: 10m}}`))
	rules := writeFile(t, "alerts.yaml", []byte(scaleDurations(t, string(readFile(t, harness.Path(alertsFile))))))
	prometheus := startPrometheus(t, rules, 30*time.Second/timeScale, collector)

	var spans []tracetest.Span
	var trace tracetest.Trace
	startTime := harness.Now()
	for start := time.Duration(0); start < length; start += runInterval {
		at := func(seconds float64) float64 { return startTime + (start.Seconds()+seconds)*1000/timeScale }
		for service, generate := range scenarios {
			trace++
			for _, span := range generate(trace, "call_"+rand.Text(), at) {
				spans = append(spans, span.WithService(cmp.Or(remoteServices[tracetest.Name(span.SpanID())], service)))
			}
		}
	}
	exportAtEndTimes(harness.NewSender(t, collector.GRPC), spans, length/timeScale)

	assert.ElementsMatch(t, []map[string]string{
		{"alertname": "GenAIViolationRate", "service": "late-tool", "rule": "tool_outlives_agent"},
		{"alertname": "GenAIViolationRate", "service": "sub-agent", "rule": "tool_outlives_agent"},
	}, prometheus.queryLabels(t, `count by (alertname, service, rule) (last_over_time(ALERTS{alertstate="firing"}[1h]))`))
	for service := range scenarios {
		assert.True(t, prometheus.hasData(t, fmt.Sprintf(`service:gen_ai_validator_runs:increase15m{service=%q} >= 20`, service)),
			"%s has too few runs for an alert", service)
	}
	assert.Regexp(t, `Example of tool_outlives_agent.*"service": "late-tool".*"trace_id": "\w{32}"`, collector.Log())
}

// scaleDurations divides the durations in a text. Those in names and sentences stay.
func scaleDurations(t *testing.T, text string) string {
	t.Helper()
	duration := regexp.MustCompile(`(\[|offset |: )(\d+[smhd])\b`)
	return duration.ReplaceAllStringFunc(text, func(match string) string {
		parts := duration.FindStringSubmatch(match)
		parsed, err := model.ParseDuration(parts[2])
		require.NoError(t, err)
		return fmt.Sprintf("%s%dms", parts[1], time.Duration(parsed/timeScale).Milliseconds())
	})
}

// exportAtEndTimes sends the spans that have ended, at the SDKs' interval, for the given time.
func exportAtEndTimes(sender *harness.Sender, spans []tracetest.Span, length time.Duration) {
	slices.SortFunc(spans, func(a, b tracetest.Span) int { return cmp.Compare(a.EndTimestamp(), b.EndTimestamp()) })
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(5 * time.Second / timeScale) {
		now := tracetest.Time(harness.Now())
		ended, _ := slices.BinarySearchFunc(spans, 0, func(s tracetest.Span, _ int) int { return cmp.Compare(s.EndTimestamp(), now) })
		if ended > 0 {
			sender.Send(tracetest.Request(spans[:ended]...))
		}
		spans = spans[ended:]
	}
}
