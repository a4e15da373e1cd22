package sorted

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEqualRange(t *testing.T) {
	list := []int{1, 3, 3, 7}
	for target, expected := range map[int][]int{0: {}, 1: {1}, 3: {3, 3}, 5: {}, 7: {7}, 9: {}} {
		assert.Equal(t, expected, EqualRange(list, func(n *int) int { return *n - target }), "target %d", target)
	}
}

func TestGroups(t *testing.T) {
	equal := func(a, b int) bool { return a == b }
	assert.Equal(t, [][]int{{1, 1}, {2}, {1}}, slices.Collect(Groups([]int{1, 1, 2, 1}, equal)))
	assert.Empty(t, slices.Collect(Groups([]int(nil), equal)))
}

func TestTrueFirst(t *testing.T) {
	assert.Equal(t, []bool{true, true, false}, slices.SortedFunc(slices.Values([]bool{true, false, true}), TrueFirst))
}
