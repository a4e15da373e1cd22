package reuse

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLargeBufferIsDroppedAfterConsecutiveUnderuse(t *testing.T) {
	var large, small Utilization
	for range 3 {
		require.True(t, large.RecordUse(1000, 4000, 100))
		for range maxUnderuseCount - 1 {
			require.True(t, large.RecordUse(1, 4000, 100))
			require.True(t, small.RecordUse(1, 100, 100))
		}
	}
	require.False(t, large.RecordUse(1, 4000, 100))
	require.True(t, large.RecordUse(1, 4000, 100))
}
