// Package trial takes one measurement of one contender. Each runs in a fresh
// process, whose heap and CPU time are then the contender's alone.
package trial

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/wire"
)

// Command is the first argument with which the program must call [Serve].
const Command = "trial"

const (
	// overrunTimeout is how long a trial may take beyond sending its spans.
	overrunTimeout = 2 * time.Minute
	// minRate is the spans per second that a trial without a rate is assumed to send at least.
	minRate = 10_000
)

// A Measure selects what a trial measures.
type Measure string

// The measures.
const (
	// CPU sends spans at Rate, and times those after the first WarmUp, up to Spans.
	CPU Measure = "cpu"
	// TotalCPU sends Spans at Rate, and times all of them until they are delivered.
	TotalCPU Measure = "whole"
	// Heap buffers Spans, and measures the heap.
	Heap Measure = "heap"
	// HeapAtLimit buffers as many spans as the validator's limit allows, and measures the heap.
	HeapAtLimit Measure = "heap-at-limit"
	// Idle buffers Spans, and times an interval without input.
	Idle Measure = "idle"
	// Flush buffers Spans, and times the shutdown.
	Flush Measure = "flush"
	// Crash buffers Spans, and exits without a shutdown.
	Crash Measure = "crash"
	// Recover times a start on the storage in which Crash left Stored.
	Recover Measure = "recover"
	// Latency times each request while a large trace, the first WarmUp spans, is evaluated.
	Latency Measure = "answers"
	// Locks sends spans as CPU does, and measures the share of the CPU under each shared lock.
	Locks Measure = "locks"
)

var measures = map[Measure]func(context.Context, *pipeline, Trial) (Result, error){
	CPU: measureCPU, Heap: measureHeap, HeapAtLimit: measureHeapAtLimit,
	Idle: measureIdle, Flush: measureFlush, Crash: simulateCrash, Recover: measureRecovery,
	Latency: measureLatency, Locks: measureLocks, TotalCPU: measureTotalCPU,
}

// A Trial describes a measurement.
type Trial struct {
	Measure             Measure
	Setup               contender.Setup
	Rate, WarmUp, Spans int
	Stored              wire.Checksum
	// ProfilePrefix is the path prefix of the profiles to write. If it is empty, none are written.
	ProfilePrefix string
}

// Result holds a trial's values. Each Measure sets some of the fields.
type Result struct {
	// Spans is the number of spans that the other fields refer to.
	Spans        int
	CPU, Elapsed time.Duration
	// Lag is how far the input was behind its rate at the end.
	Lag time.Duration
	// Held is the mean number of spans in the processor.
	Held int
	// Records is the number of log records that were emitted, and LoggedCalls that of the call ids that were read from logs.
	Records, LoggedCalls int
	// Releases is how often the validator has released a trace.
	Releases int
	// HeapBytes is the growth of the live heap. ReportedBytes and LimitBytes are
	// the validator's own gauges.
	HeapBytes, ReportedBytes, LimitBytes int
	Sent                                 wire.Checksum
	// LockShares are in the order of [SharedLocks].
	LockShares []float64
}

// Run takes the measurement in a child process, on requests from [wire.Write].
func (t Trial) Run(ctx context.Context, input io.Reader) (result Result, err error) {
	self, err := os.Executable()
	if err != nil {
		return result, err
	}
	description, err := json.Marshal(t)
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, overrunTimeout+time.Duration(t.Spans/max(t.Rate, minRate))*time.Second)
	defer cancel()
	var output bytes.Buffer
	child := exec.CommandContext(ctx, self, Command, string(description))
	child.Stdin, child.Stdout, child.Stderr = input, &output, os.Stderr
	if err := child.Run(); err != nil {
		return result, fmt.Errorf("measuring %s of %s: %w", t.Measure, t.Setup.Kind, err)
	}
	err = json.Unmarshal(output.Bytes(), &result)
	return result, err
}

// Serve is the child's side of [Trial.Run].
func Serve(ctx context.Context, description string) error {
	var t Trial
	if err := json.Unmarshal([]byte(description), &t); err != nil {
		return err
	}
	measure, ok := measures[t.Measure]
	if !ok {
		return fmt.Errorf("unknown measure %q", t.Measure)
	}
	p, err := newPipeline(ctx, t.Setup, wire.NewReader(os.Stdin, t.Rate))
	if err != nil {
		return err
	}
	// measureRecovery starts the processor itself, since the start is what it times.
	if t.Measure != Recover {
		if err := p.start(ctx); err != nil {
			return err
		}
	}
	result, err := measure(ctx, p, t)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
