package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/trial"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

const (
	minHeldSpans = 50_000
	// maxSpansPerRecord is a little more than the spans of a run.
	maxSpansPerRecord = 9
	maxLag            = 500 * time.Millisecond
	// tenfoldLimitMiB is ten times the default, so that the same share is in use.
	tenfoldLimitMiB = 5120
	// The index and the trace states reach steadyLimitMiB within steadyWarmUp. Under compressedLimitMiB, the
	// buffered spans also fit only if most of them are compressed.
	steadyLimitMiB, compressedLimitMiB = 160, 56
	steadyWarmUp                       = 20 * time.Second
	// fullPercent is the share of the memory limit that is in use when trace states start to be evicted.
	fullPercent = 70
)

// A comparison divides the added CPU of subject by that of base.
type comparison struct {
	name          string
	subject, base cpuCase
	target        target
}

// A cpuCase is a variant on a workload.
type cpuCase struct {
	variant
	input *workload.Workload
}

func (v variant) on(input *workload.Workload) cpuCase { return cpuCase{v, input} }

var comparisons = []comparison{
	{"plain", validator.on(&workload.Plain), tailSampling.on(&workload.Plain), atMost(0.5)},
	{"queue-only", withQueueOnly.on(&workload.Plain), tailSampling.on(&workload.Plain), target{}},
	{"storage", withFileStorage.on(&workload.Plain), tailSampling.on(&workload.Plain), target{}},
	{"tenfold", withTenfoldWait.on(&workload.Plain), validator.on(&workload.Plain), atMost(1.25)},
	{"rules", withCustomRules.on(&workload.Plain), validator.on(&workload.Plain), target{}},
	{"steady", atSteadyState.on(&workload.Plain), validator.on(&workload.Plain), target{}},
	{"compressed", withCompression.on(&workload.Plain), validator.on(&workload.Plain), target{}},
	{"records", withRecords.on(&workload.Plain), validator.on(&workload.Plain), target{}},
	{"none", withHoldNone.on(&workload.Plain), validator.on(&workload.Plain), atMost(0.5)},
	{"none-records", withHoldNoneAndRecords.on(&workload.Plain), withRecords.on(&workload.Plain), atMost(0.5)},
	{"mappings", withMappings.on(&workload.Mapped), validator.on(&workload.Plain), target{}},
	{"logs", withLogsInput.on(&workload.Logged), validator.on(&workload.Plain), target{}},
	{"prompts", validator.on(&workload.Prompts), tailSampling.on(&workload.Prompts), atMost(0.6)},
	{"prompts-queue-only", withQueueOnly.on(&workload.Prompts), tailSampling.on(&workload.Prompts), target{}},
	{"unhashed", withoutHashing.on(&workload.Prompts), validator.on(&workload.Prompts), target{}},
	{"prompts-records", withRecords.on(&workload.Prompts), validator.on(&workload.Prompts), target{}},
	{"prompts-none", withHoldNone.on(&workload.Prompts), validator.on(&workload.Prompts), atMost(0.5)},
	{"prompts-none-records", withHoldNoneAndRecords.on(&workload.Prompts), withRecords.on(&workload.Prompts), atMost(0.5)},
	{"prompts-mappings", withMappings.on(&workload.MappedPrompts), validator.on(&workload.Prompts), target{}},
	{"prompts-logs", withLogsInput.on(&workload.LoggedPrompts), validator.on(&workload.Prompts), target{}},
	{"corpus", validator.on(&workload.Corpus), tailSampling.on(&workload.Corpus), atMost(1)},
	{"mixed", validator.on(&workload.Mixed), tailSampling.on(&workload.Mixed), atMost(1)},
	{"hold", withHoldGenAI.on(&workload.Mixed), tailSampling.on(&workload.Mixed), atMost(0.2)},
	{"single", validator.on(&workload.Single), tailSampling.on(&workload.Single), atMost(1)},
	{"long", validator.on(&workload.Long), validator.on(&workload.Plain), atMost(1)},
	{"faulty", validator.on(&workload.Faulty), tailSampling.on(&workload.Faulty), atMost(1)},
}

func (b *bench) measureCPU(ctx context.Context) (_ *table, failures error) {
	t := newTable("CPU per span", "Workload", "Floor, µs", "groupbytrace adds", "tail_sampling adds", "Validator adds",
		"Spans held", "Limit in use", "Against", "Ratio", "Target", "Result")
	t.addNote("%d spans a second, a wait of %s, a window of %s.", spansPerSecond, decisionWait, b.window)
	selected := slices.DeleteFunc(slices.Clone(comparisons), func(c comparison) bool { return !b.workloads.contains(c.name) })
	results := map[cpuCase]roundResults{}
	for _, s := range listCPUSchedules(selected) {
		failures = errors.Join(failures, b.runCPUSchedule(ctx, s, results, t))
	}
	getTotal := func(c cpuCase) series { return results[c].extract(microsecondsPerSpan) }
	getAdded := func(c cpuCase) series { return getTotal(c).subtract(getTotal(baseline.on(c.input))) }
	for _, c := range selected {
		input, subject, baseName := c.subject.input, results[c.subject], c.base.name
		if c.base.input != input {
			baseName += " on " + c.base.input.Name
		}
		ratio := getAdded(c.subject).divide(getAdded(c.base))
		t.addRow(c.name, getTotal(baseline.on(input)).formatMedian("%.1f"), getAdded(groupByTrace.on(input)).formatMedian("%.1f"),
			getAdded(tailSampling.on(input)).formatRange("%.1f"), getAdded(c.subject).formatRange("%.1f"),
			subject.extract(func(r trial.Result) float64 { return float64(r.Held) }).formatMedian("%.0f"), subject.extract(percentOfLimit).formatMedian("%.0f%%"),
			baseName, ratio.formatRange("%.2f"), c.target.text, c.target.formatResult(ratio))
	}
	return t, failures
}

// listCPUSchedules returns a schedule for each workload, with the distinct cases that the selected comparisons need.
func listCPUSchedules(selected []comparison) (schedules []*schedule[cpuCase]) {
	scheduleByInput := map[*workload.Workload]*schedule[cpuCase]{}
	for _, c := range selected {
		cases := []cpuCase{baseline.on(c.base.input), c.base, baseline.on(c.subject.input), c.subject}
		for _, needed := range cases {
			s := scheduleByInput[needed.input]
			if s == nil {
				s = &schedule[cpuCase]{getKind: cpuCase.contender}
				if needed.input == &workload.Plain || needed.input == &workload.Prompts {
					s.cases = append(s.cases, groupByTrace.on(needed.input))
				}
				scheduleByInput[needed.input] = s
				schedules = append(schedules, s)
			}
			if !slices.Contains(s.cases, needed) {
				s.cases = append(s.cases, needed)
			}
			if c.target.isSet() {
				s.repeated = append(s.repeated, needed)
			}
		}
	}
	return schedules
}

// runCPUSchedule adds to results, and adds its warnings to t. All cases of s must have the same input.
func (b *bench) runCPUSchedule(ctx context.Context, s *schedule[cpuCase], results map[cpuCase]roundResults, t *table) error {
	maxSpanCount := 0
	for _, c := range s.cases {
		maxSpanCount = max(maxSpanCount, b.newCPUTrial(c.variant).Spans)
	}
	// One extra second of input keeps the end of the workload, which has fewer open traces, out of the window.
	return b.withRecording(ctx, *s.cases[0].input, maxSpanCount+spansPerSecond, func(recording *os.File) error {
		return runSchedule(b, *s, func(round int, c cpuCase) error {
			label := fmt.Sprintf("%s, round %d, %s", c.input.Name, round+1, c.name)
			result, err := b.runCPUTrial(ctx, c.variant, c.input.Name, rewind(recording))
			if err != nil {
				return fmt.Errorf("%s: %w", label, err)
			}
			log.Printf("cpu: %s: %.2f µs a span, %d held", label, microsecondsPerSpan(result), result.Held)
			for _, warning := range listWarnings(c.variant, result) {
				t.addNote("%s: %s.", label, warning)
			}
			results[c] = append(results[c], result)
			return nil
		})
	})
}

func (b *bench) runCPUTrial(ctx context.Context, v variant, workloadName string, input io.Reader) (result trial.Result, err error) {
	t := b.newCPUTrial(v)
	t.ProfilePrefix = b.profilePath("cpu-" + workloadName + "-" + v.name)
	err = b.withStorage(v.storage, &t.Setup, func() error {
		result, err = t.Run(ctx, input)
		return err
	})
	return result, err
}

func (b *bench) newCPUTrial(v variant) trial.Trial {
	setup := v.newSetup()
	window := b.window
	if v.tenfold {
		// A larger heap is collected less often, so the window must be longer too.
		window *= 3
		setup.DecisionWait = 10 * decisionWait
		setup.MemoryLimitMiB = tenfoldLimitMiB
	}
	// tail_sampling releases up to a second after the wait, and then ticks on
	// whole seconds. The window starts between two ticks.
	warmUp := setup.DecisionWait + 1500*time.Millisecond
	if v == baseline {
		warmUp = 500 * time.Millisecond
	}
	if v.filledMiB > 0 {
		setup.MemoryLimitMiB = v.filledMiB
		warmUp = steadyWarmUp * time.Duration(v.filledMiB) / steadyLimitMiB
	}
	setup.NumTraces = estimateNumTraces(countSpansIn(2 * warmUp))
	return trial.Trial{Measure: trial.CPU, Setup: setup, Rate: spansPerSecond, WarmUp: countSpansIn(warmUp), Spans: countSpansIn(warmUp + window)}
}

// listWarnings returns a message for each precondition of a valid measurement that r violates.
func listWarnings(v variant, r trial.Result) (warnings []string) {
	if r.Lag > maxLag {
		warnings = append(warnings, fmt.Sprintf("fell %s behind the input", r.Lag.Round(100*time.Millisecond)))
	}
	if r.Held < minHeldSpans && v != baseline && !v.queueOnly && v.hold == "" {
		warnings = append(warnings, fmt.Sprintf("held only %d spans", r.Held))
	}
	if v.records && r.Records < r.Spans/maxSpansPerRecord {
		warnings = append(warnings, fmt.Sprintf("emitted only %d records", r.Records))
	}
	if v == withLogsInput && r.LoggedCalls == 0 {
		warnings = append(warnings, "read no call id from logs")
	}
	if v.filledMiB == 0 && r.ReportedBytes > r.LimitBytes/2 {
		warnings = append(warnings, "used over half of its memory limit")
	}
	if v.filledMiB > 0 && percentOfLimit(r) < fullPercent {
		warnings = append(warnings, "did not fill its memory")
	}
	return warnings
}

func microsecondsPerSpan(r trial.Result) float64 { return r.CPU.Seconds() * 1e6 / float64(r.Spans) }

func percentOfLimit(r trial.Result) float64 {
	return 100 * float64(r.ReportedBytes) / float64(r.LimitBytes)
}
