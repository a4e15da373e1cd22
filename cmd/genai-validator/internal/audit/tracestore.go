package audit

import (
	"bytes"
	"encoding/binary"

	"github.com/klauspost/compress/s2"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// storeBlockBytes is large enough to compress well, and small enough to decompress for a single trace.
const storeBlockBytes = 32 << 10

// traceStore stores encoded traces in compressed blocks, because a report reads few of them.
type traceStore struct {
	offsets map[pcommon.TraceID]storeOffset
	blocks  [][]byte
	// openBlock is the last block, which is not compressed yet.
	openBlock, scratch []byte
	// decoded is the block with the index decodedIndex, or empty. Consecutive reads are often from one block.
	decoded      []byte
	decodedIndex uint32
}

type storeOffset struct{ block, offset uint32 }

func newTraceStore() *traceStore { return &traceStore{offsets: map[pcommon.TraceID]storeOffset{}} }

func (o *traceStore) add(trace pcommon.TraceID, encoded []byte) {
	o.offsets[trace] = storeOffset{uint32(len(o.blocks)), uint32(len(o.openBlock))}
	o.openBlock = pack.Text(o.openBlock, encoded)
	if len(o.openBlock) >= storeBlockBytes {
		o.closeBlock()
	}
}

func (o *traceStore) closeBlock() {
	o.scratch = s2.Encode(o.scratch, o.openBlock)
	o.blocks = append(o.blocks, bytes.Clone(o.scratch))
	o.openBlock = o.openBlock[:0]
}

func (o *traceStore) get(trace pcommon.TraceID) (encoded string, stored bool) {
	position, stored := o.offsets[trace]
	if !stored {
		return "", false
	}
	if int(position.block) == len(o.blocks) {
		o.closeBlock()
	}
	if len(o.decoded) == 0 || o.decodedIndex != position.block {
		// Decoding can't fail, because closeBlock encoded the block.
		o.decoded, _ = s2.Decode(o.decoded, o.blocks[position.block])
		o.decodedIndex = position.block
	}
	entry := o.decoded[position.offset:]
	length, lengthBytes := binary.Uvarint(entry)
	return string(entry[lengthBytes:][:length]), true
}
