package reuse

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSlicesAreReusedAndZeroed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var list [][128]int
	for range 200 {
		old, n := list, 1+random.IntN(4*elementsPerChunk[[128]int]())
		require.Empty(t, Empty(old, n))
		require.GreaterOrEqual(t, cap(Empty(old, n)), n)
		list = Zeroed(old, n)
		require.True(t, slices.Equal(make([][128]int, n), list))
		if n <= cap(old) {
			require.Same(t, &old[0], &list[0])
		}
		for i := range list {
			list[i][0] = 1
		}
	}
}

func TestExtendKeepsOnePointerPerIndex(t *testing.T) {
	var list []*[128]int
	known := map[*[128]int]int{}
	for _, length := range []int{3, 1000, 20, 2000} {
		list = list[:0]
		for index := range length {
			list = Extend(list)
			require.Len(t, list, index+1)
			if index == len(known) {
				require.Zero(t, *list[index])
				known[list[index]], list[index][0] = index, index+1
			}
			require.Equal(t, [2]int{index, index + 1}, [2]int{known[list[index]], list[index][0]})
		}
	}
}
