package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/trial"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

const (
	spansInParts = workload.RunsInParts * workload.LongRunSpans
	// partsTolerance is the allowed relative difference between the release count and the part count. A stall
	// merges two parts into one release.
	partsTolerance = 0.15
)

// A partsTrial is a contender, and the number of parts in which each run arrives.
type partsTrial struct {
	kind  contender.Kind
	parts int
}

// measurePartialReleases compares the CPU for runs that are released in many parts with that for runs that
// are released once.
func (b *bench) measurePartialReleases(ctx context.Context) (*table, error) {
	t := newTable("Runs that leave in parts", "Parts", "Releases a run", "Validator adds, µs a span", "Ratio", "Target", "Result")
	t.addNote("%d runs of %d spans, at %d spans a second. Ratios are to the first row.", workload.RunsInParts, workload.LongRunSpans, spansPerSecond)
	if !b.contenders.contains(string(contender.Validator)) {
		return t, nil
	}
	trials := []partsTrial{{contender.Baseline, 1}, {contender.Validator, 1}, {contender.Validator, 10}, {contender.Validator, 100}, {contender.Validator, 1000}}
	results := map[partsTrial]roundResults{}
	s := schedule[partsTrial]{cases: trials, repeated: trials, getKind: func(p partsTrial) contender.Kind { return p.kind }}
	failures := runSchedule(b, s, func(round int, p partsTrial) error {
		result, err := b.runPartsTrial(ctx, p)
		if err != nil {
			return fmt.Errorf("%d parts: %w", p.parts, err)
		}
		log.Printf("parts: round %d, %s, %d parts: %.2f µs a span", round+1, p.kind, p.parts, microsecondsPerSpan(result))
		results[p] = append(results[p], result)
		return nil
	})
	added := func(p partsTrial) series {
		return results[p].extract(microsecondsPerSpan).subtract(results[trials[0]].extract(microsecondsPerSpan))
	}
	for _, p := range trials[1:] {
		releases := results[p].extract(func(r trial.Result) float64 { return float64(r.Releases) / workload.RunsInParts })
		ratio, bound := added(p).divide(added(trials[1])), atMost(2)
		if p.parts == 1 {
			ratio, bound = nil, target{}
		}
		result := bound.formatResult(ratio)
		if slices.ContainsFunc(releases, func(n float64) bool { return math.Abs(n/float64(p.parts)-1) > partsTolerance }) {
			result = "**not in that many parts**"
		}
		t.addRow(fmt.Sprint(p.parts), releases.formatRange("%.0f"), added(p).formatRange("%.1f"), ratio.formatRange("%.2f"), bound.text, result)
	}
	return t, failures
}

func (b *bench) runPartsTrial(ctx context.Context, p partsTrial) (result trial.Result, err error) {
	// The decision wait is at most a quarter of the interval between two parts of a run.
	partInterval := spansInParts * time.Second / spansPerSecond / time.Duration(p.parts)
	t := trial.Trial{
		Measure: trial.TotalCPU, Setup: contender.Setup{Kind: p.kind, DecisionWait: min(partInterval/4, 250*time.Millisecond)},
		Rate: spansPerSecond, Spans: spansInParts, ProfilePrefix: b.profilePath(fmt.Sprintf("parts-%d-%s", p.parts, p.kind)),
	}
	err = b.withRecording(ctx, workload.InParts(p.parts), spansInParts, func(recording *os.File) error {
		result, err = t.Run(ctx, rewind(recording))
		return err
	})
	return result, err
}
