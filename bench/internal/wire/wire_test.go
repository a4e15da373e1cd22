package wire

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

const spans = 4096

func readAll(t *testing.T, rate int) (*Reader, [][]byte) {
	var recording bytes.Buffer
	require.NoError(t, Write(&recording, workload.Plain.Requests(spans), nil))
	reader := NewReader(&recording, rate)
	var requests [][]byte
	for {
		request, err := reader.Next(nil)
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return reader, requests
		}
		requests = append(requests, request)
	}
}

func TestReaderKeepsItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		startTime := time.Now()
		reader, _ := readAll(t, spans/4)
		assert.Equal(t, spans, reader.Sent.Spans())
		assert.Equal(t, 4*time.Second, time.Since(startTime))
	})
}

func TestWaitForRequiresEverySpanOnce(t *testing.T) {
	reader, requests := readAll(t, 0)
	verify := func(requests ...[]byte) (err error) {
		var received SpanCounter
		for _, request := range requests {
			require.NoError(t, received.Add(request))
		}
		synctest.Test(t, func(*testing.T) { err = received.WaitFor(reader.Sent.Checksum()) })
		return err
	}
	require.NoError(t, verify(requests...))
	require.Error(t, verify(requests[1:]...), "a loss")
	require.Error(t, verify(append(requests, requests[0])...), "a duplicate")
	require.Error(t, verify(append(requests[1:], requests[1])...), "a loss and a duplicate")
}
