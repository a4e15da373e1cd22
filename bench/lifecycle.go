package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/trial"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

const (
	fewSpans  = 30_000
	manySpans = 10 * fewSpans
)

// measureLifecycle measures the duration of the validator's shutdown, and of its recovery from storage, in one round.
func (b *bench) measureLifecycle(ctx context.Context) (*table, error) {
	t := newTable("Shutdown and recovery", "Step", fmt.Sprintf("%d spans, ms", fewSpans), fmt.Sprintf("%d spans, ms", manySpans), "Time a span, many / few")
	if !b.contenders.contains(string(contender.Validator)) {
		return t, nil
	}
	steps := []struct {
		name string
		run  func(ctx context.Context, spans int, input *os.File) (trial.Result, error)
	}{{"Flush at shutdown", b.runFlushTrial}, {"Recovery at start", b.runRecoveryTrial}}
	return t, b.withRecording(ctx, workload.Plain, manySpans, func(recording *os.File) error {
		for _, step := range steps {
			results := map[int]roundResults{}
			for _, spans := range []int{fewSpans, manySpans} {
				result, err := step.run(ctx, spans, rewind(recording))
				if err != nil {
					return err
				}
				log.Printf("lifecycle: %s, %d spans: %.0f ms", step.name, spans, milliseconds(result))
				results[spans] = roundResults{result}
			}
			few, many := results[fewSpans], results[manySpans]
			perSpan := func(r trial.Result) float64 { return milliseconds(r) / float64(r.Spans) }
			t.addRow(step.name, few.extract(milliseconds).formatRange("%.0f"), many.extract(milliseconds).formatRange("%.0f"),
				many.extract(perSpan).divide(few.extract(perSpan)).formatRange("%.2f"))
		}
		return nil
	})
}

func (b *bench) runFlushTrial(ctx context.Context, spans int, input *os.File) (trial.Result, error) {
	t := newBufferingTrial(trial.Flush, contender.Validator, spans)
	t.ProfilePrefix = b.profilePath(fmt.Sprintf("flush-%d", spans))
	return t.Run(ctx, input)
}

func (b *bench) runRecoveryTrial(ctx context.Context, spans int, input *os.File) (result trial.Result, err error) {
	t := newBufferingTrial(trial.Crash, contender.Validator, spans)
	err = b.withStorage(true, &t.Setup, func() error {
		if result, err = t.Run(ctx, input); err != nil {
			return err
		}
		t.Measure = trial.Recover
		t.Stored = result.Sent
		t.ProfilePrefix = b.profilePath(fmt.Sprintf("recovery-%d", spans))
		result, err = t.Run(ctx, nil)
		return err
	})
	return result, err
}

func milliseconds(r trial.Result) float64 { return r.Elapsed.Seconds() * 1e3 }
