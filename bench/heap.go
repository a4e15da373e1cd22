package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/trial"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

// peerSpanCount is how many spans tail_sampling and groupbytrace hold when their heap is measured.
const peerSpanCount = 100_000

var heapTargets = []struct {
	input  workload.Workload
	target target
}{
	{workload.Plain, atMost(0.2)},
	{workload.Prompts, atMost(0.3)},
}

// measureHeap runs one round, since the live heap differs by less than 1% between rounds.
func (b *bench) measureHeap(ctx context.Context) (_ *table, failures error) {
	t := newTable("Heap per held span", "Workload", "groupbytrace, B", "tail_sampling, B", "Validator, B",
		"Spans held", "Limit in use", "Heap / reported", "Ratio", "Target", "Result")
	t.addNote("The validator is measured with memory_limit_mib: %d, just before its first early release. The peers hold %d spans.", b.limitMiB, peerSpanCount)
	for _, c := range heapTargets {
		if !b.workloads.contains(c.input.Name) {
			continue
		}
		results, err := b.runHeapTrials(ctx, c.input)
		failures = errors.Join(failures, err)
		validatorResults, tailSamplingBytes := results[contender.Validator], results[contender.TailSampling].extract(bytesPerSpan)
		ratio := validatorResults.extract(bytesPerSpan).divide(tailSamplingBytes)
		t.addRow(c.input.Name, results[contender.GroupByTrace].extract(bytesPerSpan).formatMedian("%.0f"), tailSamplingBytes.formatMedian("%.0f"), validatorResults.extract(bytesPerSpan).formatRange("%.0f"),
			validatorResults.extract(func(r trial.Result) float64 { return float64(r.Spans) }).formatMedian("%.0f"), validatorResults.extract(percentOfLimit).formatMedian("%.0f%%"),
			validatorResults.extract(func(r trial.Result) float64 { return float64(r.HeapBytes) / float64(r.ReportedBytes) }).formatMedian("%.2f"),
			ratio.formatRange("%.3f"), c.target.text, c.target.formatResult(ratio))
	}
	return t, failures
}

func (b *bench) runHeapTrials(ctx context.Context, input workload.Workload) (map[contender.Kind]roundResults, error) {
	results := map[contender.Kind]roundResults{}
	for _, kind := range b.selectKinds(contender.GroupByTrace, contender.TailSampling, contender.Validator) {
		t := newBufferingTrial(trial.Heap, kind, peerSpanCount)
		if kind == contender.Validator {
			t.Measure, t.Setup.MemoryLimitMiB = trial.HeapAtLimit, b.limitMiB
		}
		t.ProfilePrefix = b.profilePath(fmt.Sprintf("heap-%s-%s", input.Name, kind))
		result, err := runStreaming(ctx, t, input)
		if err != nil {
			return results, fmt.Errorf("%s: %w", input.Name, err)
		}
		log.Printf("heap: %s, %s: %.0f B a span", input.Name, kind, bytesPerSpan(result))
		results[kind] = roundResults{result}
	}
	return results, nil
}

// newBufferingTrial returns a trial in which no span reaches its decision wait.
func newBufferingTrial(measure trial.Measure, kind contender.Kind, spans int) trial.Trial {
	return trial.Trial{Measure: measure, Spans: spans, Setup: contender.Setup{Kind: kind, DecisionWait: unboundedWait, NumTraces: estimateNumTraces(spans)}}
}

func bytesPerSpan(r trial.Result) float64 { return float64(r.HeapBytes) / float64(r.Spans) }
