// Package workload generates the benchmark's traffic. A workload gives the same
// requests on every run, and never repeats an id.
package workload

import (
	"iter"
	"math/rand/v2"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const (
	// runTurns makes a run of 8 spans, and longTurns one of 10,000.
	runTurns  = 2
	longTurns = 3999
	// LargeTraceSpans is the size of the trace with which [LargeTrace] begins, and largeTurns makes it.
	LargeTraceSpans = 200_000
	largeTurns      = 79_999
	// A run of [Conversation] starts with a history of conversationBytes on average.
	conversationTurns = 30
	conversationBytes = 76_000
	// genAIShare is the share of agent runs in [Mixed]. Other traces have as many spans.
	genAIShare = 0.05
)

// A Workload is a kind of traffic.
type Workload struct {
	Name string
	// Requests yields complete traces until their span count is at least spans.
	Requests func(spans int) iter.Seq2[ptrace.Traces, error]
	// ExtractLogs, unless nil, moves a part of a request to the log records that it returns.
	ExtractLogs func(ptrace.Traces) plog.Logs
}

var (
	batched   = senders{services: 8, openTraces: 64, requestSpans: 128}
	unbatched = senders{services: 8, openTraces: 64, requestSpans: 1}
	fewOpen   = senders{services: 2, openTraces: 1, requestSpans: 128}
	// whole has a multiple of a plain run's spans in a request, so it divides no trace.
	whole = senders{services: 8, openTraces: 1, requestSpans: 512, hasMinimalResource: true}
	// smallBatches keeps a request of long prompts at about 3 MB.
	smallBatches = senders{services: 8, openTraces: 2, requestSpans: 64}
)

var (
	// Plain is healthy agent runs without content.
	Plain = Workload{Name: "plain", Requests: batched.newGenerator(run{turns: runTurns}.build)}
	// Prompts is the same runs with messages, arguments and results.
	Prompts = Workload{Name: "prompts", Requests: batched.newGenerator(run{turns: runTurns, content: fullText}.build)}
	// WholePlain is Plain with each trace in one request.
	WholePlain = Workload{Name: "plain", Requests: whole.newGenerator(run{turns: runTurns}.build)}
	// WholePrompts is Prompts with each trace in one request.
	WholePrompts = Workload{Name: "prompts", Requests: whole.newGenerator(run{turns: runTurns, content: fullText}.build)}
	// Conversation is runs of 31 model calls. Each prompt has about 100 kB, and nearly all of it repeats the previous one.
	Conversation = Workload{Name: "conversation", Requests: smallBatches.newGenerator(run{turns: conversationTurns, content: fullText, earlierBytes: conversationBytes}.build)}
	// Mapped is Plain with the keys of [TargetByKey].
	Mapped = Workload{Name: "mapped", Requests: batched.newGenerator(withOwnKeys(run{turns: runTurns}.build))}
	// MappedPrompts is [Prompts] with the keys of [Mapped].
	MappedPrompts = Workload{Name: "mapped-prompts", Requests: batched.newGenerator(withOwnKeys(run{turns: runTurns, content: fullText}.build))}
	// Logged is Plain with a log record that has the id of each tool call.
	Logged = Workload{Name: "logged", Requests: batched.newGenerator(run{turns: runTurns, content: callIDsOnly}.build), ExtractLogs: extractMessages}
	// LoggedPrompts is Prompts with the messages of each model call in a log record.
	LoggedPrompts = Workload{Name: "logged-prompts", Requests: Prompts.Requests, ExtractLogs: extractMessages}
	// Corpus replays the captured traces with new ids.
	Corpus = Workload{Name: "corpus", Requests: replayCorpus}
	// Mixed is 95% traces without GenAI spans.
	Mixed = Workload{Name: "mixed", Requests: batched.newGenerator(buildMixedTrace)}
	// Single is plain runs, one span a request.
	Single = Workload{Name: "single", Requests: unbatched.newGenerator(run{turns: runTurns}.build)}
	// Long is runs of 10,000 spans.
	Long = Workload{Name: "long", Requests: fewOpen.newGenerator(run{turns: longTurns}.build)}
	// LargeTrace is one very large run, and then plain ones.
	LargeTrace = Workload{Name: "large", Requests: generateLargeThenPlain}
	// Faulty has a violation in every trace.
	Faulty = Workload{Name: "faulty", Requests: batched.newGenerator(buildFaultyRun)}
)

func generateLargeThenPlain(spans int) iter.Seq2[ptrace.Traces, error] {
	return func(yield func(ptrace.Traces, error) bool) {
		large := senders{services: 1, openTraces: 1, requestSpans: 128}.newGenerator(func(t *trace) {
			// Every sender has the same seed, and the plain runs must not repeat these ids.
			t.random = rand.New(rand.NewPCG(3, 4))
			t.id = newTraceID(t.random)
			run{turns: largeTurns}.build(t)
		})
		for request, err := range large(1) {
			if !yield(request, err) {
				return
			}
		}
		batched.newGenerator(run{turns: runTurns}.build)(spans - LargeTraceSpans)(yield)
	}
}

func buildMixedTrace(t *trace) {
	if t.random.Float64() < genAIShare {
		run{turns: runTurns}.build(t)
		return
	}
	buildWebRequest(t)
}

func buildFaultyRun(t *trace) {
	faults := []fault{lateTool, wrongParent, lateTool | orphanedTool}
	run{turns: runTurns, content: callIDsOnly, faults: faults[t.random.IntN(len(faults))]}.build(t)
}
