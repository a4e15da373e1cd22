package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/collector"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

// A longWaitLoad is one of the validator's worst cases: a peer is fastest if it gets each trace in one piece.
type longWaitLoad struct {
	input          workload.Workload
	spansPerSecond int
}

var longWaitLoads = []longWaitLoad{{workload.WholePlain, 20_000}, {workload.WholePrompts, 8000}, {workload.Conversation, 400}}

// measureLongWait runs one round, since each measurement takes three waits.
func (b *bench) measureLongWait(ctx context.Context) (_ *table, failures error) {
	t := newTable("With a long wait", "Workload", "Spans per second", "Measure", "tail_sampling", "Validator", "Ratio", "Target", "Result")
	t.addNote("Through two Collectors at the same time, over HTTP, one round. A wait of %s, %s of load, the default memory limit. No span was lost.", b.longWait, 2*b.longWait)
	for _, l := range longWaitLoads {
		if !b.workloads.contains(l.input.Name) {
			continue
		}
		kinds := b.selectKinds(contender.TailSampling, contender.Validator)
		results, err := b.runLongWait(ctx, l, kinds)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", l.input.Name, err))
			continue
		}
		microseconds, peaks := map[contender.Kind]series{}, map[contender.Kind]series{}
		for i, kind := range kinds {
			microseconds[kind] = series{results[i].CPUSeconds * 1e6 / float64(results[i].SpanCount)}
			peaks[kind] = series{float64(results[i].PeakResidentBytes) / (1 << 20)}
			log.Printf("wait: %s, %s: %.1f µs a span, %.0f MiB", l.input.Name, kind, microseconds[kind][0], peaks[kind][0])
			if count := results[i].MemoryReleases; count > 0 {
				t.addNote("%s: %s released %.0f traces early, at its memory limit.", l.input.Name, kind, count)
			}
		}
		compare := func(measure, format string, results map[contender.Kind]series, bound target) {
			peer, own := results[contender.TailSampling], results[contender.Validator]
			ratio := own.divide(peer)
			t.addRow(l.input.Name, fmt.Sprint(l.spansPerSecond), measure, peer.formatMedian(format), own.formatMedian(format),
				ratio.formatMedian("%.2f"), bound.text, bound.formatResult(ratio))
		}
		compare("Process CPU per span, µs", "%.1f", microseconds, atMost(1))
		compare("Peak resident MiB", "%.0f", peaks, atMost(0.5))
	}
	return t, failures
}

// runLongWait returns a result for each of kinds. They run at the same time, so that a change in the machine's speed
// affects all alike. Each takes only a fraction of a core.
func (b *bench) runLongWait(ctx context.Context, l longWaitLoad, kinds []contender.Kind) ([]collector.Result, error) {
	results := make([]collector.Result, len(kinds))
	spanCount := int(2 * b.longWait.Seconds() * float64(l.spansPerSecond))
	return results, b.withRecording(ctx, l.input, spanCount, func(recording *os.File) error {
		loads, ctx := errgroup.WithContext(ctx)
		for i, kind := range kinds {
			loads.Go(func() (err error) {
				results[i], err = collector.Load{
					Binary: b.collectorBinary, Rate: l.spansPerSecond, WarmUp: b.longWait, Window: b.longWait, UsesHTTP: true,
					Setup: contender.Setup{Kind: kind, DecisionWait: b.longWait, NumTraces: estimateNumTraces(spanCount) / 2},
				}.Run(ctx, io.NewSectionReader(recording, 0, math.MaxInt64))
				if err != nil {
					return fmt.Errorf("%s: %w", kind, err)
				}
				return nil
			})
		}
		return loads.Wait()
	})
}
