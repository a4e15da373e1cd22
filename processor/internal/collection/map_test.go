package collection

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestAMapShrinksAndKeepsItsEntries(t *testing.T) {
	const burst, every = 100_000, 1000
	var m Map[int, int]
	before := tracetest.LiveHeap()
	for key := range burst {
		m.Set(key, -key)
	}
	for key := range burst {
		if key%every != 0 {
			m.Delete(key)
		}
	}
	assert.Less(t, tracetest.LiveHeap()-before, 50<<10)
	require.Equal(t, burst/every, m.Len())
	for key := 0; key < burst; key += every {
		value, _ := m.Get(key)
		require.Equal(t, -key, value)
	}
}
