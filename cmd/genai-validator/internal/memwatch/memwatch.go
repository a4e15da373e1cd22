// Package memwatch ends the command with a clear error before it runs out of memory.
//
// The memory per span depends on the shape of the traces and on the report, so the limit is in bytes, for the whole
// process. A goroutine polls the usage, and stops the process a margin below the limit. Under an rlimit, one
// allocation above that margin would crash the runtime between two polls. Evaluating a huge trace makes such
// allocations, so its memory is added to the usage in advance.
package memwatch

import (
	"fmt"
	"hash/maphash"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

const (
	mebibyte     = 1 << 20
	pollInterval = 5 * time.Millisecond
	// startupBytes approximates the resident memory of the executable, which the runtime's metrics exclude.
	startupBytes = 24 * mebibyte
	// arenaBytes is the step in which the runtime reserves address space.
	arenaBytes = 64 * mebibyte
	// evaluationBytesPerSpan is the measured address space that evaluating one trace takes for each of its spans.
	evaluationBytesPerSpan = 2800
	// MinLimitMiB is the lowest limit at which a file can be read.
	MinLimitMiB = 64
)

// A limit is an amount of memory, with the text for the error.
type limit struct {
	bytes       int64
	source, fix string
	// failsAllocations is set for an rlimit. The kernel enforces other limits only as pages are written.
	failsAllocations bool
	readUsage        func() int64
}

// threshold returns the usage at which the process ends. The margin is for what is allocated between two polls.
func (l *limit) threshold() int64 {
	if l.failsAllocations {
		return l.bytes - l.bytes/20 - arenaBytes
	}
	return l.bytes - l.bytes/20
}

// HasProcessLimit reports whether memory that is allocated and never written counts toward a limit.
func HasProcessLimit() bool { return len(listProcessLimits()) > 0 }

// A Watcher enforces the memory limits of the process. The zero value counts spans, and enforces nothing until [Watcher.Start].
type Watcher struct {
	spanCount atomic.Int64
	// spansByTraceHash overestimates the span count of each trace in constant memory.
	spansByTraceHash [1 << 14]atomic.Int32
	// pendingTraceSpans is the highest of those counts, until evaluation starts.
	pendingTraceSpans atomic.Int32
	// headroom is the memory below the lowest limit when Start was called.
	headroom int64
}

// Headroom returns how many bytes the process could allocate when [Watcher.Start] was called, or zero before that.
func (w *Watcher) Headroom() int64 { return w.headroom }

var traceHashSeed = maphash.MakeSeed()

// CountSpans records spans that are held for evaluation.
func (w *Watcher) CountSpans(batch ptrace.Traces) {
	w.spanCount.Add(int64(batch.SpanCount()))
	for _, resource := range batch.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				index := maphash.Comparable(traceHashSeed, span.TraceID()) % uint64(len(w.spansByTraceHash))
				if count := w.spansByTraceHash[index].Add(1); count > w.pendingTraceSpans.Load() {
					w.pendingTraceSpans.Store(count)
				}
			}
		}
	}
}

// StartEvaluation ends the reservation for the largest trace, whose memory is about to be allocated.
func (w *Watcher) StartEvaluation() { w.pendingTraceSpans.Store(0) }

// Start watches the process until it exits. limitMiB is zero for the memory that is available. onExceeded is
// called on another goroutine, and must end the process.
func (w *Watcher) Start(limitMiB int, onExceeded func(cause error, spanCount int)) {
	resident := limit{bytes: int64(limitMiB) * mebibyte, source: "--memory-limit-mib", fix: "raise that flag"}
	if limitMiB == 0 {
		resident = findAvailableMemory()
	}
	// The baseline includes the command's ballast, which is never resident.
	baseline := readRuntimeBytes()
	resident.readUsage = func() int64 { return readRuntimeBytes() - baseline + startupBytes }
	limits := append(listProcessLimits(), resident)
	w.headroom = math.MaxInt64
	for _, l := range limits {
		w.headroom = min(w.headroom, max(l.threshold()-l.readUsage(), 0))
	}
	// The garbage collector keeps the usage below the threshold while it can.
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), baseline+w.headroom-w.headroom/25))
	go func() {
		for range time.Tick(pollInterval) {
			for i := range limits {
				if err := w.checkLimit(&limits[i]); err != nil {
					onExceeded(err, int(w.spanCount.Load()))
				}
			}
		}
	}()
}

func (w *Watcher) checkLimit(l *limit) error {
	usage := l.readUsage()
	if l.failsAllocations {
		usage += int64(w.pendingTraceSpans.Load()) * evaluationBytesPerSpan
	}
	if usage <= l.threshold() {
		return nil
	}
	return fmt.Errorf("the input needs more memory than the limit of %d MiB (%s)\n"+
		"Check fewer traces at a time, or %s. The HTML report needs the most memory", l.bytes/mebibyte, l.source, l.fix)
}

// readRuntimeBytes returns the memory that the Go runtime has mapped and not released.
func readRuntimeBytes() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
