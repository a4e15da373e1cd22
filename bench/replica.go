package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/collector"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

const (
	// spansPerTrace holds for every trace of the workloads plain, prompts and mixed.
	spansPerTrace = 8
	// minReplicaRate leaves the lowest load about one request per second.
	minReplicaRate = 1280
)

// A replicaLoad is a workload at a percentage of -replica-rate.
type replicaLoad struct {
	input                     workload.Workload
	replicaCount, ratePercent int
}

var replicaLoads = []replicaLoad{
	{workload.Plain, 1, 400}, {workload.Plain, 3, 10}, {workload.Plain, 3, 100}, {workload.Prompts, 3, 100}, {workload.Mixed, 3, 100},
}

// measureReplicas runs one round, since it has no target.
func (b *bench) measureReplicas(ctx context.Context) (_ *table, failures error) {
	t := newTable("Replicas with Redis", "Workload", "Replicas", "Spans per second and replica, sent", "Delivered",
		"Redis commands", "Redis kB", "Replicas, µs", "Balancer, µs", "Redis, µs", "correlation_errors")
	t.addNote("Commands, memory and CPU are per trace of %d spans. A wait of %s. Several replicas are behind load_balancing.", spansPerTrace, decisionWait)
	for _, l := range replicaLoads {
		if !b.workloads.contains(l.input.Name) || !b.contenders.contains(string(contender.Validator)) {
			continue
		}
		rate := b.replicaRate * l.ratePercent / 100
		label := fmt.Sprintf("%s, %d replicas, %d spans per second", l.input.Name, l.replicaCount, rate)
		log.Printf("replica: %s", label)
		err := b.withRecording(ctx, l.input, rate*int((collectorWarmUp+collectorWindow)/time.Second+1), func(recording *os.File) error {
			cells, err := b.runReplicas(ctx, l.replicaCount, rate, rewind(recording))
			if err == nil {
				t.addRow(append([]string{l.input.Name, fmt.Sprint(l.replicaCount), fmt.Sprint(rate / l.replicaCount)}, cells...)...)
			}
			return err
		})
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", label, err))
		}
	}
	return t, failures
}

// runReplicas sends input through Collectors that share a new Redis, and returns the measured cells of their row.
func (b *bench) runReplicas(ctx context.Context, replicaCount, rate int, input io.Reader) (cells []string, err error) {
	redis, err := collector.StartRedis(ctx)
	if err != nil {
		return nil, err
	}
	defer redis.Stop()
	before, err := redis.ReadUsage(ctx)
	if err != nil {
		return nil, err
	}
	result, err := collector.Load{
		Binary: b.collectorBinary, Rate: rate, WarmUp: collectorWarmUp, Window: collectorWindow, ReplicaCount: replicaCount,
		Setup: contender.Setup{Kind: contender.Validator, DecisionWait: decisionWait, RedisEndpoint: redis.Endpoint},
	}.Run(ctx, input)
	if err != nil {
		return nil, err
	}
	after, err := redis.ReadUsage(ctx)
	traceCount := float64(result.SpanCount) / spansPerTrace
	return []string{
		fmt.Sprintf("%.0f", result.Delivered/float64(replicaCount)),
		fmt.Sprintf("%.1f", (after.Commands-before.Commands)/traceCount),
		fmt.Sprintf("%.1f", (after.MemoryBytes-before.MemoryBytes)/1e3/traceCount),
		fmt.Sprintf("%.0f", result.CPUSeconds*1e6/traceCount),
		fmt.Sprintf("%.0f", result.BalancerCPUSeconds*1e6/traceCount),
		fmt.Sprintf("%.0f", (after.CPUSeconds-before.CPUSeconds)*1e6/traceCount),
		fmt.Sprintf("%.0f", result.CorrelationErrors),
	}, err
}
