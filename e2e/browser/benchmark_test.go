package browser

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// paintedScript is a promise of the time since the navigation began, which resolves once the page is idle and
// has been painted.
const paintedScript = `new Promise(done => (function poll() {
	if (` + idleCondition + `) requestAnimationFrame(() => setTimeout(() => done(performance.now()))); else setTimeout(poll);
})())`

// BenchmarkLargeReport gives the size of a page with 100,000 runs, the time to
// open it, and the time of its slowest filter. It fails if one misses its target.
func BenchmarkLargeReport(b *testing.B) {
	path := writeReport(b, "html", []string{"--config", savePrices(b, "model-0", "model-1", "model-2"), saveRuns(b, 100_000)})
	info, err := os.Stat(path)
	require.NoError(b, err)
	megabytes := float64(info.Size()) / 1e6
	assert.Less(b, megabytes, 20.0)
	for _, engine := range engines {
		b.Run(engine.name, func(b *testing.B) {
			p := engine.start(b, false).newTab(b)
			var opening, filtering float64
			for b.Loop() {
				p.load("file://" + path)
				opening += evaluate[float64](p, paintedScript)
				require.GreaterOrEqual(b, parseNumbers(p.text("#card-runs"))[0], 100_000)
				var slowest float64
				for _, step := range [][2]string{
					{"level", "info"},
					{"service", "service-7"},
					{"level", "violation"},
					{"service", ""},
					{"level", ""},
					{"verdict", "clean"},
					{"q", "a"},
					{"q", "4bf92f35"},
					{"q", ""},
					{"sort", "tokens"},
					{"verdict", ""},
					{"rule", "tool_outlives_agent"},
				} {
					elapsed := evaluate[float64](p, "(async start => ("+buildSetFieldScript(step[0], step[1])+", await "+paintedScript+" - start))(performance.now())")
					slowest = max(slowest, elapsed)
				}
				filtering += slowest
			}
			opening, filtering = opening/float64(b.N), filtering/float64(b.N)
			b.ReportMetric(megabytes, "MB")
			b.ReportMetric(opening, "open-ms")
			b.ReportMetric(filtering, "filter-ms")
			assert.Less(b, opening, 2000.0)
			assert.Less(b, filtering, 200.0)
		})
	}
}

// saveRuns writes runs whose ids, times and tokens are random, so that they compress no better than real
// ones. Each has three model calls and two tools, with an info finding on each tool. One in five has a
// tool that outlives it.
func saveRuns(b *testing.B, runs int) string {
	file, err := os.Create(filepath.Join(b.TempDir(), "traces.jsonl"))
	require.NoError(b, err)
	random := rand.New(rand.NewPCG(1, 2))
	for range runs {
		line, err := new(ptrace.JSONMarshaler).MarshalTraces(tracetest.Request(newRandomRun(random)...))
		require.NoError(b, err)
		_, err = file.Write(append(line, '\n'))
		require.NoError(b, err)
	}
	require.NoError(b, file.Close())
	return file.Name()
}

func newRandomRun(random *rand.Rand) []tracetest.Span {
	var trace tracetest.Trace
	id := func() string { return string(binary.BigEndian.AppendUint64(nil, random.Uint64())) }
	agent, start := id(), random.Float64()*86400e3
	now := start
	next := func() float64 {
		now += 20 + random.Float64()*2000
		return now
	}
	var spans []tracetest.Span
	for turn := range 3 {
		chat := trace.Chat(id(), agent, next(), next()).Usage(random.Int64N(20000), 1+random.Int64N(1000)).Set("gen_ai.request.model", fmt.Sprint("model-", turn/2+random.IntN(2)*2))
		spans = append(spans, chat)
		if turn < 2 {
			call := fmt.Sprintf("call_%xAb", id())
			chat.WithToolCalls(call)
			spans = append(spans, trace.Tool(id(), agent, next(), next()).Call(call).Set("gen_ai.tool.name", fmt.Sprint("tool-", random.IntN(30))))
		}
	}
	spans = append(spans, trace.Agent(agent, "", start, next()).Set("gen_ai.agent.name", fmt.Sprint("agent-", random.IntN(5))))
	if random.IntN(5) == 0 {
		spans[3].SetEndTimestamp(tracetest.Time(next()))
	}
	service, traceID := fmt.Sprint("service-", random.IntN(40)), pcommon.TraceID([]byte(id()+id()))
	for i, span := range spans {
		span.SetTraceID(traceID)
		span.SetName("span")
		spans[i] = span.WithService(service)
	}
	return spans
}
