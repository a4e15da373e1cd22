package main

import (
	"context"
	"log"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/trial"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

// idleTarget is in percent of one core.
var idleTarget = atMost(0.5)

// measureIdle runs one round, since its figure is far from its target.
func (b *bench) measureIdle(ctx context.Context) (*table, error) {
	results := map[contender.Kind]series{}
	for _, kind := range b.selectKinds(contender.TailSampling, contender.Validator) {
		t := newBufferingTrial(trial.Idle, kind, minHeldSpans)
		t.ProfilePrefix = b.profilePath("idle-" + string(kind))
		result, err := runStreaming(ctx, t, workload.Plain)
		if err != nil {
			return nil, err
		}
		percent := 100 * result.CPU.Seconds() / result.Elapsed.Seconds()
		log.Printf("idle: %s: %.3f%% of a core", kind, percent)
		results[kind] = series{percent}
	}
	t := newTable("Idle CPU", "tail_sampling, % of a core", "Validator, % of a core", "Target", "Result")
	t.addNote("Each holds %d spans, and gets no input.", minHeldSpans)
	validatorResults := results[contender.Validator]
	t.addRow(results[contender.TailSampling].formatRange("%.3f"), validatorResults.formatRange("%.3f"), idleTarget.text, idleTarget.formatResult(validatorResults))
	return t, nil
}
