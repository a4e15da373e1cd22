package correlate

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMultimapAgreesWithAList(t *testing.T) {
	// The second start makes the sequence numbers exceed the 32 bits that buckets keep.
	for _, start := range []uint64{0, math.MaxUint32 - 5000} {
		random := rand.New(rand.NewPCG(start, 1))
		m := fifoMultimap[uint64]{first: start, next: start}
		var list []uint64
		for step := range 30_000 {
			key := mixHash(1, random.Uint64N(300))
			if random.IntN(400) == 0 && len(m.pages) > 0 {
				m.evictPage()
				list = list[min(pageSize, len(list)):]
			}
			m.add(key, m.next, 0)
			list = append(list, key)
			// Without a lookup the entries stay unlinked, in the longer pauses across pages and evictions.
			if step%3000 < 700 || random.IntN(2) == 0 {
				continue
			}

			var actual, expected []uint64
			for sequence, value := range m.find(key) {
				actual = append(actual, m.expandSequence(uint32(sequence)), *value)
			}
			for i, k := range slices.Backward(list) {
				if k == key {
					expected = append(expected, m.first+uint64(i), m.first+uint64(i))
				}
			}
			require.True(t, slices.Equal(expected, actual), "found %v, expected %v", actual, expected)
		}
	}
}

func TestLargeMultimapFindsEntriesInEveryTable(t *testing.T) {
	var m fifoMultimap[uint64]
	// Each key recurs, so that its entries lie in several tables.
	const keys = 3 * maxRehashSize
	checkLookups := func() {
		for key := uint64(0); key < keys; key += 97 {
			var actual, expected []uint64
			for sequence := range m.find(mixHash(1, key)) {
				actual = append(actual, sequence)
			}
			for sequence := key; sequence < m.next; sequence += keys {
				if sequence >= m.first {
					expected = slices.Insert(expected, 0, sequence)
				}
			}
			require.Equal(t, expected, actual)
		}
	}
	for range 8 * maxRehashSize {
		m.add(mixHash(1, m.next%keys), 0, 0)
	}
	require.Greater(t, len(m.tables), 2)
	for len(m.pages) > 0 {
		if len(m.pages)%64 == 1 {
			checkLookups()
			m.add(mixHash(1, m.next%keys), 0, 0)
		}
		m.evictPage()
	}
	require.Zero(t, m.bytes.Load())
}
