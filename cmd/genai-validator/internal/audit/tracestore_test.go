package audit

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestTraceStoreSupportsRandomAccess(t *testing.T) {
	random, stored := rand.New(rand.NewPCG(1, 2)), newTraceStore()
	var added []string
	for trace := range 250 {
		added = append(added, strings.Repeat(strconv.Itoa(trace), 1<<random.IntN(16)))
		stored.add(tracetest.Trace(trace).ID(), []byte(added[trace]))
	}
	for _, trace := range random.Perm(len(added)) {
		encoded, _ := stored.get(tracetest.Trace(trace).ID())
		require.Equal(t, added[trace], encoded)
	}
	_, found := stored.get(tracetest.Trace(250).ID())
	require.False(t, found)
}
