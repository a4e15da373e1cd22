package wire

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// spanIDPath holds the numbers of the fields resource_spans, scope_spans, spans and span_id.
var spanIDPath = []protowire.Number{1, 2, 2, 2}

// stallTimeout is how long the span count may stay unchanged before the missing spans count as lost.
const stallTimeout = 15 * time.Second

// A SpanCounter counts spans and sums their ids, so that a duplicate can't mask a loss. It is safe for
// concurrent use.
type SpanCounter struct {
	spans atomic.Int64
	sum   atomic.Uint64
}

// Checksum is a snapshot of a SpanCounter: the span count and the sum of the span ids.
type Checksum struct {
	Spans int
	Sum   uint64
}

// Add counts the spans of an encoded request.
func (c *SpanCounter) Add(request []byte) error {
	var checksum Checksum
	err := checksum.add(request, spanIDPath)
	c.sum.Add(checksum.Sum)
	c.spans.Add(int64(checksum.Spans))
	return err
}

func (c *Checksum) add(message []byte, path []protowire.Number) error {
	if len(path) == 0 {
		var id [8]byte
		copy(id[:], message)
		c.Spans++
		c.Sum += binary.BigEndian.Uint64(id[:])
		return nil
	}
	for len(message) > 0 {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return protowire.ParseError(size)
		}
		if number == path[0] {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			// A span has one id, so the rest of it can be skipped.
			if err := c.add(value, path[1:]); err != nil || len(path) == 1 {
				return err
			}
		}
		message = message[size:]
	}
	return nil
}

// Spans returns the number of spans so far.
func (c *SpanCounter) Spans() int { return int(c.spans.Load()) }

// Checksum returns the current snapshot.
func (c *SpanCounter) Checksum() Checksum { return Checksum{Spans: c.Spans(), Sum: c.sum.Load()} }

// WaitFor waits while spans keep arriving, and fails unless the final checksum equals sent.
func (c *SpanCounter) WaitFor(sent Checksum) error {
	lastCount := 0
	lastChange := time.Now()
	for c.Spans() < sent.Spans && time.Since(lastChange) < stallTimeout {
		if count := c.Spans(); count != lastCount {
			lastCount = count
			lastChange = time.Now()
		}
		time.Sleep(10 * time.Millisecond)
	}
	if received := c.Checksum(); received != sent {
		return fmt.Errorf("spans were lost or repeated: sent %+v, received %+v", sent, received)
	}
	return nil
}
