package trial

import (
	"context"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
)

const (
	// heldSampleCount is prime, so that the samples don't align with a processor's ticks.
	heldSampleCount = 97
	idleDuration    = 3 * time.Second
)

// measureTime returns the wall time of work, and the process's user and system CPU time during it.
func measureTime(work func() error) (result Result, err error) {
	var before, after syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &before); err != nil {
		return result, err
	}
	startTime := time.Now()
	if err := work(); err != nil {
		return result, err
	}
	result.Elapsed = time.Since(startTime)
	err = syscall.Getrusage(syscall.RUSAGE_SELF, &after)
	result.CPU = time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
	return result, err
}

func measureCPU(ctx context.Context, p *pipeline, t Trial) (Result, error) {
	if err := p.sendUntil(ctx, t.WarmUp); err != nil {
		return Result{}, err
	}
	first, held := p.sentCount(), 0
	earlierRecordCount := p.recordCount.Load()
	result, err := t.measureWithProfile(func() error {
		for sample := range heldSampleCount {
			if err := p.sendUntil(ctx, first+(t.Spans-first)*(sample+1)/heldSampleCount); err != nil {
				return err
			}
			held += p.sentCount() - p.delivered.Spans()
		}
		return nil
	})
	if err != nil {
		return result, err
	}
	result.Spans = p.sentCount() - first
	result.Records = int(p.recordCount.Load() - earlierRecordCount)
	result.Held = held / heldSampleCount
	result.Lag = p.input.Lag()
	reported, err := p.readGauges(ctx)
	if err != nil {
		return result, err
	}
	result.ReportedBytes, result.LimitBytes = reported.heldBytes, reported.limitBytes
	result.LoggedCalls = reported.loggedCalls
	if err := t.writeHeapProfile(); err != nil {
		return result, err
	}
	if t.Setup.Kind == contender.GroupByTrace {
		// groupbytrace drops its buffered spans at shutdown.
		return result, p.delivered.WaitFor(p.input.Sent.Checksum())
	}
	return result, p.flush(ctx, p.input.Sent.Checksum())
}

func measureIdle(ctx context.Context, p *pipeline, t Trial) (Result, error) {
	if err := p.bufferSpans(ctx, t.Spans); err != nil {
		return Result{}, err
	}
	// Otherwise the runtime would return freed memory to the OS during the measurement.
	debug.FreeOSMemory()
	return t.measureWithProfile(func() error {
		time.Sleep(idleDuration)
		return nil
	})
}
