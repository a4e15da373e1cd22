package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/collector"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

const (
	collectorWarmUp = decisionWait + 2*time.Second
	// A saturated Collector's input and output rates oscillate with a period of two decision waits.
	collectorWindow = 4 * decisionWait
	// peerNumTraces is far more traces than tail_sampling holds at its highest rate.
	peerNumTraces = 1_500_000
)

// A load is a variant with an input rate in spans per second. Rate 0 means the highest that it sustains.
type load struct {
	variant
	rate int
}

var (
	plainLoads  = []load{{tailSampling, 0}, {validator, 0}, {withFileStorage, 0}, {tailSampling, spansPerSecond}, {validator, spansPerSecond}}
	promptLoads = plainLoads[:2]
	// floorLoads have no target.
	floorLoads = []load{{baseline, 0}, {withQueueOnly, 0}}
)

// loadResults has each load's spans per second and peak resident MiB.
type loadResults struct{ rates, peaks map[load]series }

func (b *bench) measureCollector(ctx context.Context) (_ *table, failures error) {
	t := newTable("Through the Collector", "Measure", "No processor", "Validator", "Against", "Its figure", "Ratio", "Target", "Result")
	t.addNote("Over gRPC, a wait of %s, %s of load. Each figure is from a run that lost no span.", decisionWait, collectorWarmUp+collectorWindow)
	compare := func(measure string, results map[load]series, subject, base load, bound target) {
		ratio := results[subject].divide(results[base])
		t.addRow(measure, results[load{baseline, subject.rate}].formatMedian("%.0f"), results[subject].formatRange("%.0f"),
			base.name, results[base].formatRange("%.0f"), ratio.formatRange("%.2f"), bound.text, bound.formatResult(ratio))
	}
	if b.workloads.contains(workload.Plain.Name) {
		plain, err := b.runLoadRounds(ctx, workload.Plain, plainLoads, b.collectorSpans)
		failures = errors.Join(failures, err)
		compare("Spans per second, plain", plain.rates, load{validator, 0}, load{tailSampling, 0}, atLeast(2))
		compare("The same with queue_only", plain.rates, load{withQueueOnly, 0}, load{tailSampling, 0}, target{})
		compare("The same with storage", plain.rates, load{withFileStorage, 0}, load{validator, 0}, atLeast(0.5))
		compare(fmt.Sprintf("Peak resident MiB at %d spans per second", spansPerSecond), plain.peaks, load{validator, spansPerSecond}, load{tailSampling, spansPerSecond}, below(1))
	}
	if b.workloads.contains(workload.Prompts.Name) {
		// Spans with prompts are about four times as large, and their throughput is about half.
		prompts, err := b.runLoadRounds(ctx, workload.Prompts, promptLoads, b.collectorSpans/2)
		failures = errors.Join(failures, err)
		compare("Spans per second, prompts", prompts.rates, load{validator, 0}, load{tailSampling, 0}, atLeast(1.5))
		compare("The same with queue_only", prompts.rates, load{withQueueOnly, 0}, load{tailSampling, 0}, target{})
	}
	return t, failures
}

func (b *bench) runLoadRounds(ctx context.Context, input workload.Workload, loads []load, spans int) (loadResults, error) {
	results := loadResults{map[load]series{}, map[load]series{}}
	s := schedule[load]{cases: slices.Concat(floorLoads, loads), repeated: loads, getKind: load.contender}
	return results, b.withRecording(ctx, input, spans, func(recording *os.File) error {
		return runSchedule(b, s, func(round int, l load) error {
			label := fmt.Sprintf("%s, round %d, %s", input.Name, round+1, l.name)
			result, err := b.runLoad(ctx, l, rewind(recording))
			if err != nil {
				return fmt.Errorf("%s: %w", label, err)
			}
			peak := float64(result.PeakResidentBytes) / (1 << 20)
			log.Printf("binary: %s: %.0f spans per second in, %.0f out, %.0f MiB", label, result.Accepted, result.Delivered, peak)
			// What is accepted beyond the delivered rate only fills a buffer.
			results.rates[l] = append(results.rates[l], result.Delivered)
			results.peaks[l] = append(results.peaks[l], peak)
			return nil
		})
	})
}

func (b *bench) runLoad(ctx context.Context, l load, input io.Reader) (result collector.Result, err error) {
	run := collector.Load{Binary: b.collectorBinary, Setup: l.newSetup(), Rate: l.rate, WarmUp: collectorWarmUp, Window: collectorWindow}
	run.Setup.NumTraces = peerNumTraces
	if slices.Contains(floorLoads, l) {
		// These wait for no trace, and would exhaust the input in the full window.
		run.WarmUp, run.Window = collectorWarmUp/4, collectorWindow/2
	}
	err = b.withStorage(l.storage, &run.Setup, func() error {
		result, err = run.Run(ctx, input)
		return err
	})
	if errors.Is(err, collector.ErrShortInput) {
		err = fmt.Errorf("%w; raise -collector-spans", err)
	}
	return result, err
}
