package session

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
)

func TestKeyIndexKeepsTheNewestTracesInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, idCount := range []int{2, 5, 3 * maxTracesPerKey} {
		index, key := newKeyIndex(), relationKey{value: 1}
		var expected []pcommon.TraceID
		for range 2000 {
			id := pcommon.TraceID{byte(random.IntN(idCount))}
			isNew := !slices.Contains(expected, id)
			if random.IntN(3) == 0 {
				index.remove(key, id)
				expected = slices.DeleteFunc(expected, func(other pcommon.TraceID) bool { return other == id })
			} else {
				require.Equal(t, isNew, index.add(key, id))
				if isNew {
					expected = append(expected, id)
				}
			}
			expected = expected[max(len(expected)-maxTracesPerKey, 0):]
			require.True(t, slices.Equal(expected, slices.Collect(index.list(key))))
			require.Len(t, index.newest, min(len(expected), 1))
			require.Equal(t, len(expected) > 1, len(index.older) > 0)
		}
	}
}
