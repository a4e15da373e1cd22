package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRatiosPairRounds(t *testing.T) {
	baselineCPU := series{3, 4, 2}
	ratio := series{5, 5, 8}.subtract(baselineCPU).divide(series{8, 9, 12}.subtract(baselineCPU))
	assert.Equal(t, "0.40 (0.20 to 0.60)", ratio.formatRange("%.2f"))
	assert.Equal(t, "met", atMost(0.5).formatResult(ratio))
	assert.Equal(t, "**missed**", atMost(0.25).formatResult(ratio))
}

func TestNoTargetIsMetWithoutValues(t *testing.T) {
	assert.Equal(t, notMeasured, atMost(1).formatResult(series{1}.divide(nil)))
	assert.Equal(t, "too noisy", atMost(1).formatResult(series{1, 1, 1}.divide(series{2, 2, -1})))
}
