package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/trial"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

// measureContention measures request latency during a large evaluation, and the CPU share under each shared lock.
func (b *bench) measureContention(ctx context.Context) (*table, error) {
	t := newTable("Contention", "Measure", "Figure", "Target", "Result")
	if !b.contenders.contains(string(contender.Validator)) {
		return t, nil
	}
	const maxEvaluationTime = 10 * time.Second
	latencyTrial := trial.Trial{Measure: trial.Latency, Rate: spansPerSecond, WarmUp: workload.LargeTraceSpans, Setup: contender.Setup{Kind: contender.Validator, DecisionWait: decisionWait}}
	results, err := b.runRounds(ctx, b.rounds, latencyTrial, workload.LargeTrace, workload.LargeTraceSpans+countSpansIn(decisionWait+maxEvaluationTime))
	if err != nil {
		return nil, err
	}
	maxLatency, bound := results.extract(milliseconds), atMost(50)
	t.addRow(fmt.Sprintf("Highest request latency while a trace of %d spans is evaluated, ms", workload.LargeTraceSpans), maxLatency.formatRange("%.1f"), bound.text, bound.formatResult(maxLatency))

	lockTrial := b.newCPUTrial(validator)
	// A profile has only some forty samples for each second of this load.
	lockTrial.Measure, lockTrial.Spans = trial.Locks, lockTrial.WarmUp+countSpansIn(3*b.window)
	// Shares of one profile don't depend on the machine's speed, so one round is enough.
	if results, err = b.runRounds(ctx, 1, lockTrial, workload.Plain, lockTrial.Spans+spansPerSecond); err != nil {
		return t, err
	}
	for i, lock := range trial.SharedLocks {
		share, bound := results.extract(func(r trial.Result) float64 { return 100 * r.LockShares[i] }), atMost(10)
		t.addRow(lock.Name+": % of the CPU under the lock", share.formatRange("%.1f"), bound.text, bound.formatResult(share))
	}
	return t, nil
}

// runRounds runs t roundCount times.
func (b *bench) runRounds(ctx context.Context, roundCount int, t trial.Trial, input workload.Workload, spans int) (results roundResults, err error) {
	err = b.withRecording(ctx, input, spans, func(recording *os.File) error {
		for round := range roundCount {
			log.Printf("%s: round %d", t.Measure, round+1)
			result, err := t.Run(ctx, rewind(recording))
			if err != nil {
				return err
			}
			results = append(results, result)
		}
		return nil
	})
	return results, err
}
