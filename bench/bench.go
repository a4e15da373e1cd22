package main

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/trial"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/wire"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

const (
	// spansPerSecond times decisionWait keeps well over 50,000 spans in the processor.
	spansPerSecond = 32_000
	decisionWait   = 2 * time.Second
	// unboundedWait is a decision wait that is longer than any measurement.
	unboundedWait = 10 * time.Minute
)

// bench is one run of the program.
type bench struct {
	options
	// tempDirectory is removed when the program ends.
	tempDirectory string
}

func countSpansIn(d time.Duration) int { return int(d.Seconds() * spansPerSecond) }

// estimateNumTraces returns a num_traces at which tail_sampling and groupbytrace hold spanCount spans
// without an eviction.
func estimateNumTraces(spanCount int) int { return spanCount / 2 }

// A schedule says how many rounds each of its cases gets. A case is a contender with its settings and input.
type schedule[T comparable] struct {
	cases []T
	// repeated has the cases that a target depends on. The others run in the first round only.
	repeated []T
	getKind  func(T) contender.Kind
}

// runSchedule calls measure for the cases of s that -contenders selects. Odd rounds reverse the order, so that a drift
// in the machine's speed doesn't always favor the same case. A case that fails is left out of the later rounds, so
// that the results with one index are all from one round.
func runSchedule[T comparable](b *bench, s schedule[T], measure func(round int, c T) error) (failures error) {
	hasFailed := map[T]bool{}
	cases := slices.Clone(s.cases)
	for round := range b.rounds {
		for _, c := range cases {
			isDue := round == 0 || slices.Contains(s.repeated, c)
			if !isDue || hasFailed[c] || !b.contenders.contains(string(s.getKind(c))) {
				continue
			}
			if err := measure(round, c); err != nil {
				hasFailed[c] = true
				failures = errors.Join(failures, err)
			}
		}
		slices.Reverse(cases)
	}
	return failures
}

func (b *bench) selectKinds(kinds ...contender.Kind) []contender.Kind {
	return slices.DeleteFunc(kinds, func(k contender.Kind) bool { return !b.contenders.contains(string(k)) })
}

// profilePath returns the path prefix of a measurement's profiles, or "" without -profiles.
func (b *bench) profilePath(name string) string {
	if b.profileDirectory == "" {
		return ""
	}
	return filepath.Join(b.profileDirectory, name)
}

// withRecording writes a workload to a file before it calls use, so that the generator takes no CPU from a
// timed measurement.
func (b *bench) withRecording(ctx context.Context, w workload.Workload, spans int, use func(recording *os.File) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	file, err := os.CreateTemp(b.tempDirectory, w.Name)
	if err != nil {
		return err
	}
	defer func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}()
	// Syncing keeps the kernel's write-back out of the first measurement.
	if err := errors.Join(wire.Write(file, w.Requests(spans), w.ExtractLogs), file.Sync()); err != nil {
		return err
	}
	return use(file)
}

// rewind returns recording at offset 0.
func rewind(recording *os.File) *os.File {
	_, _ = recording.Seek(0, io.SeekStart) // An open regular file can always seek to its start.
	return recording
}

// runStreaming generates as much of a workload as the trial reads.
func runStreaming(ctx context.Context, t trial.Trial, w workload.Workload) (trial.Result, error) {
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }()
	go func() { writer.CloseWithError(wire.Write(writer, w.Requests(math.MaxInt), w.ExtractLogs)) }()
	return t.Run(ctx, reader)
}

// withStorage calls use. If enabled is set, setup.StorageDir is an empty directory during the call.
func (b *bench) withStorage(enabled bool, setup *contender.Setup, use func() error) (err error) {
	if !enabled {
		return use()
	}
	if setup.StorageDir, err = os.MkdirTemp(b.tempDirectory, "storage"); err != nil {
		return err
	}
	return errors.Join(use(), os.RemoveAll(setup.StorageDir))
}
