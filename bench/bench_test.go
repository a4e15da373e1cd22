package main

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
)

func TestScheduleAlternatesAndContinuesAfterAFailure(t *testing.T) {
	o, err := parseOptions([]string{"-rounds", "3"})
	require.NoError(t, err)
	s := schedule[string]{
		cases: []string{"once", "a", "failing", "b"}, repeated: []string{"a", "failing", "b"},
		getKind: func(string) contender.Kind { return contender.Validator },
	}
	errFailing := errors.New("failing")
	var calls []string
	err = runSchedule(&bench{options: o}, s, func(round int, name string) error {
		calls = append(calls, fmt.Sprint(name, round))
		if name == "failing" && round == 1 {
			return errFailing
		}
		return nil
	})
	require.ErrorIs(t, err, errFailing)
	assert.Equal(t, []string{"once0", "a0", "failing0", "b0", "b1", "failing1", "a1", "a2", "b2"}, calls)
}

func TestEveryCaseOfATargetIsRepeated(t *testing.T) {
	var all, repeated []cpuCase
	for _, s := range listCPUSchedules(comparisons) {
		all = append(all, s.cases...)
		repeated = append(repeated, s.repeated...)
	}
	for _, c := range comparisons {
		needed := []cpuCase{c.subject, c.base, baseline.on(c.subject.input), baseline.on(c.base.input)}
		assert.Subset(t, all, needed, c.name)
		if c.target.isSet() {
			assert.Subset(t, repeated, needed, c.name)
		}
	}
}
