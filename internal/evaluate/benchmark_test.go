package evaluate

import (
	"fmt"
	"testing"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// BenchmarkRelease evaluates and packs a healthy run of four turns, without the index.
func BenchmarkRelease(b *testing.B) {
	run := spans{tr.Other("root", "", 0, 1000), tr.Agent("a", "root", 1, 999).Usage(500, 50), tr.Chat("last", "a", 900, 910).Usage(100, 10)}
	for turn := range 4 {
		start, call, tool := float64(10+100*turn), fmt.Sprint(idA, turn), fmt.Sprint("t", turn)
		run = append(run,
			tr.Chat(fmt.Sprint("c", turn), "a", start, start+10).Usage(100, 10).Response(fmt.Sprint(idB, turn)).WithToolCalls(call),
			tr.Tool(tool, "a", start+20, start+50).Call(call),
			tr.Other(fmt.Sprint("q", turn), tool, start+25, start+30))
	}
	settings := getDefaultSettings(b)
	key, input := observeSpans(newIndex(settings), run...)
	evaluator := New(settings, nil)
	now := int64(tracetest.Time(2000))
	release := Release{StateLoss: StateLoss{Timeout: time.Hour, Now: now}}
	var log []byte
	for b.Loop() {
		e := evaluator.Analyze(key, input)
		if !e.IsComplete() {
			b.Fatal("the run is incomplete")
		}
		log = e.Decide(release, 0).AppendLog(log[:0])
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(run)), "ns/span")
}
