package collection

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHeapAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var h Heap[int, int]
	handles, expected := make([]Handle, 100), map[int]int{}
	for step := range 5000 {
		value, priority := random.IntN(len(handles)), random.IntN(1000)
		switch operation := random.IntN(8); {
		case operation < 4:
			h.Set(&handles[value], value, priority)
			expected[value] = priority
			require.Equal(t, priority, h.GetPriority(&handles[value]))
		case operation == 4:
			h.Push(len(handles)+step, priority)
			expected[len(handles)+step] = priority
		case operation == 5 || len(expected) == 0:
			h.Remove(&handles[value])
			delete(expected, value)
		default:
			value, priority = h.Pop()
			require.Equal(t, slices.Min(slices.Collect(maps.Values(expected))), priority)
			require.Equal(t, expected[value], priority)
			delete(expected, value)
		}
		require.Equal(t, expected, maps.Collect(h.All()))
		require.Equal(t, len(expected), h.Len())

		cutoff, expectedNext := random.IntN(1000), math.MaxInt
		var expectedValues []int
		for value, priority := range expected {
			if priority <= cutoff {
				expectedValues = append(expectedValues, value)
			} else {
				expectedNext = min(expectedNext, priority)
			}
		}
		values, next := h.ListUpTo(cutoff, math.MaxInt)
		require.Equal(t, slices.Sorted(slices.Values(expectedValues)), slices.Sorted(slices.Values(values)))
		require.Equal(t, expectedNext, next)
	}
}

func TestHeapShrinksAfterBurst(t *testing.T) {
	var h Heap[int, int]
	for i := range 100_000 {
		h.Push(i, i)
	}
	for h.Len() > 10 {
		h.Pop()
	}
	require.LessOrEqual(t, cap(h.entries), minShrinkCapacity)
}
