// Package wire handles export requests as protobuf bytes, so that driving a
// benchmark takes little CPU and no heap from what it measures.
package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const (
	bufferBytes = 256 << 10
	// minSleep is the shortest sleep, which keeps the cost of wake-ups out of the results.
	minSleep = 4 * time.Millisecond
)

// Write encodes requests for a [Reader]. extractLogs, unless nil, returns the log records that accompany a request.
func Write(w io.Writer, requests iter.Seq2[ptrace.Traces, error], extractLogs func(ptrace.Traces) plog.Logs) error {
	buffered := bufio.NewWriterSize(w, bufferBytes)
	for request, err := range requests {
		if err != nil {
			return err
		}
		logs := plog.NewLogs()
		if extractLogs != nil {
			logs = extractLogs(request)
		}
		encodedTraces, tracesErr := new(ptrace.ProtoMarshaler).MarshalTraces(request)
		encodedLogs, logsErr := new(plog.ProtoMarshaler).MarshalLogs(logs)
		if err := errors.Join(tracesErr, logsErr, writeFrame(buffered, encodedTraces), writeFrame(buffered, encodedLogs)); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

func writeFrame(w io.Writer, content []byte) error {
	_, sizeErr := w.Write(binary.AppendUvarint(nil, uint64(len(content))))
	_, err := w.Write(content)
	return errors.Join(sizeErr, err)
}

// A Reader returns requests at a fixed rate, and counts their spans.
type Reader struct {
	Sent SpanCounter
	// Logs is the export request of log records that accompanies the last request of spans. It may be empty.
	Logs   []byte
	source *bufio.Reader
	rate   int
	start  time.Time
}

// NewReader reads what [Write] wrote, at a rate in spans a second or, given 0,
// as fast as it is asked to.
func NewReader(source io.Reader, rate int) *Reader {
	return &Reader{source: bufio.NewReaderSize(source, bufferBytes), rate: rate}
}

// Next returns the next request when it is due, reusing the buffer. At the end
// of the input it returns [io.EOF].
func (r *Reader) Next(buffer []byte) ([]byte, error) {
	if r.start.IsZero() {
		r.start = time.Now()
	}
	if early := -r.Lag(); early > 0 {
		time.Sleep(max(early, minSleep))
	}
	request, err := r.readFrame(buffer)
	if err != nil {
		return nil, err
	}
	if r.Logs, err = r.readFrame(r.Logs); err != nil {
		return nil, errTruncated
	}
	return request, r.Sent.Add(request)
}

var errTruncated = errors.New("the input ends inside a request")

func (r *Reader) readFrame(buffer []byte) ([]byte, error) {
	size, err := binary.ReadUvarint(r.source)
	if err != nil {
		return nil, err
	}
	content := slices.Grow(buffer[:0], int(size))[:size]
	if _, err := io.ReadFull(r.source, content); err != nil {
		return nil, errTruncated
	}
	return content, nil
}

// Lag returns how far the caller has fallen behind the rate.
func (r *Reader) Lag() time.Duration {
	if r.rate == 0 {
		return 0
	}
	return time.Since(r.start) - time.Duration(r.Sent.Spans())*time.Second/time.Duration(r.rate)
}
