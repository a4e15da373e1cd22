package batch

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLogReturnsEachTracesSpans(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var log spanLog
	var last []logOffset
	var byTrace []string
	var arrived, read []string
	for i := range 3000 {
		trace, size := random.IntN(len(last)+1), 1+random.IntN(400)
		if trace == len(last) {
			last, byTrace = append(last, noOffset), append(byTrace, "")
		}
		if i%100 == 0 {
			size = logChunkBytes - 60 + i/20
		}
		packed := bytes.Repeat([]byte{byte(i)}, size)
		last[trace] = log.add(int32(trace), last[trace], packed)
		byTrace[trace] += string(packed)
		arrived = append(arrived, fmt.Sprint(trace, string(packed)))
	}
	for trace, packed := range log.all() {
		read = append(read, fmt.Sprint(trace, packed))
	}
	require.Equal(t, arrived, read)
	for trace, expected := range byTrace {
		packed, first := log.readTrace(last[trace])
		require.Equal(t, expected, packed)
		log.freeBefore(first)
	}
	assert.Nil(t, log.chunks[0])
}
