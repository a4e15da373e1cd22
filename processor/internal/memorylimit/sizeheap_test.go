package memorylimit

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSizeHeapFindsTheLargestElement(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var h SizeHeap[*Size]
	elements, expected := make([]Size, 50), make([]int, 50)
	for range 5000 {
		i, bytes := random.IntN(len(elements)), random.IntN(3)*random.IntN(1000)
		h.AddBytes(&elements[i], bytes-expected[i])
		expected[i] = bytes
		if largest := slices.Max(expected); largest > 0 {
			require.Equal(t, largest, h.Largest().Bytes())
		}
	}
	for i := range elements {
		h.AddBytes(&elements[i], -expected[i])
	}
	require.Zero(t, h.elements.Len())
}
