package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/trial"
)

// notMeasured is the table cell for a value that was not measured.
const notMeasured = "–"

// roundResults holds a trial's result in each round.
type roundResults []trial.Result

func (o roundResults) extract(value func(trial.Result) float64) (s series) {
	for _, result := range o {
		s = append(s, value(result))
	}
	return s
}

// A series holds one value per round. Series are combined round by round, since measurements that are
// close in time share the machine's state.
type series []float64

func (s series) combine(other series, f func(a, b float64) float64) (combined series) {
	for i := range min(len(s), len(other)) {
		combined = append(combined, f(s[i], other[i]))
	}
	return combined
}

func (s series) subtract(other series) series {
	return s.combine(other, func(a, b float64) float64 { return a - b })
}

// divide returns s/base for each round. If noise has made base zero or negative, the ratio is NaN, so that
// its sign can't meet a target.
func (s series) divide(base series) series {
	return s.combine(base, func(a, b float64) float64 {
		if b <= 0 {
			return math.NaN()
		}
		return a / b
	})
}

func (s series) median() float64 {
	if slices.ContainsFunc(s, math.IsNaN) {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) formatMedian(format string) string {
	if len(s) == 0 {
		return notMeasured
	}
	return fmt.Sprintf(format, s.median())
}

// formatRange formats the median, with the minimum and the maximum.
func (s series) formatRange(format string) string {
	if len(s) < 2 {
		return s.formatMedian(format)
	}
	return fmt.Sprintf("%s ("+format+" to "+format+")", s.formatMedian(format), slices.Min(s), slices.Max(s))
}

// A target is a bound on a series' median. The zero value sets none.
type target struct {
	text    string
	isMetBy func(float64) bool
}

func atMost(bound float64) target {
	return target{fmt.Sprintf("≤ %.3g", bound), func(v float64) bool { return v <= bound }}
}

func atLeast(bound float64) target {
	return target{fmt.Sprintf("≥ %.3g", bound), func(v float64) bool { return v >= bound }}
}

func below(bound float64) target {
	return target{fmt.Sprintf("< %.3g", bound), func(v float64) bool { return v < bound }}
}

func (t target) isSet() bool { return t.isMetBy != nil }

func (t target) formatResult(s series) string {
	switch {
	case !t.isSet() || len(s) == 0:
		return notMeasured
	case math.IsNaN(s.median()):
		return "too noisy"
	case t.isMetBy(s.median()):
		return "met"
	default:
		return "**missed**"
	}
}
