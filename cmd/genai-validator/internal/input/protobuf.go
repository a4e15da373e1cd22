package input

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/traceformat"
)

const (
	// The file exporter writes protobuf, and any message that it compresses, after its length.
	lengthBytes = 4
	// firstField starts every OTLP request in protobuf. It is also a line break.
	firstField = 0x0a
	// secondField follows within the first attribute or resource. No text has it.
	secondField = 0x12
	sniffBytes  = 4 << 10
)

var frameDecompressor = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxMessageBytes))
})

// isFramed reports whether the content starts with a length and a message. No
// text starts with a byte that low.
func isFramed(content *bufio.Reader) bool {
	head, _ := content.Peek(lengthBytes + 1)
	if len(head) <= lengthBytes || head[0] >= '\t' {
		return false
	}
	first := head[lengthBytes]
	return first == firstField || first == '{' || first == zstdMagic[0]
}

func isRequest(content *bufio.Reader) bool {
	head, _ := content.Peek(sniffBytes)
	return len(head) > 0 && head[0] == firstField && bytes.IndexByte(head, secondField) > 0
}

func splitFrames(content io.Reader, resourceLimit int, emit emitter) error {
	for number := 1; ; number++ {
		var length uint32
		err := binary.Read(content, binary.BigEndian, &length)
		if errors.Is(err, io.EOF) {
			return nil
		}
		var message []byte
		if err == nil {
			message, err = readMessage(content, nil, uint64(length))
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			emit.notify(0, "message %d, the last, is truncated; it is skipped", number)
			return nil
		}
		if err == nil {
			err = splitFrame(message, resourceLimit, func(c chunk) error {
				return emit(chunk{size: c.size, page: c.page, decode: func() (traceformat.Batch, error) {
					batch, err := c.decode()
					return batch, wrapFrameError(number, err)
				}})
			})
		}
		if err != nil {
			return wrapFrameError(number, err)
		}
	}
}

// wrapFrameError names the message, because line numbers within it are meaningless to the user.
func wrapFrameError(number int, err error) error {
	switch {
	case err == nil:
		return nil
	case isNotice(err):
		return parseErrorf(kindNotice, 0, "message %d: %v", number, err)
	}
	return parseErrorf(kindInvalid, 0, "message %d: %v", number, err)
}

func splitFrame(message []byte, resourceLimit int, emit emitter) error {
	if bytes.HasPrefix(message, zstdMagic) {
		decoder, err := frameDecompressor()
		if err == nil {
			message, err = decoder.DecodeAll(message, nil)
		}
		if errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return newSizeError(0, "decompressed, it", maxMessageBytes)
		}
		if err != nil {
			return newDecompressionError(err)
		}
	}
	if bytes.HasPrefix(message, []byte("{")) {
		return splitJSON(bytes.NewReader(message), resourceLimit, emit)
	}
	return emit(newProtobufChunk(message))
}

// splitRequest emits one chunk per resource of one or more concatenated requests.
func splitRequest(content *bufio.Reader, emit emitter) error {
	for {
		tag, err := content.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var length uint64
		if err == nil {
			length, err = binary.ReadUvarint(content)
		}
		if err == nil && tag != firstField {
			return parseErrorf(kindInvalid, 0, "this protobuf is not an OTLP request")
		}
		var message []byte
		if err == nil {
			message, err = readMessage(content, binary.AppendUvarint([]byte{tag}, length), length)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return parseErrorf(kindInvalid, 0, "this protobuf is truncated")
		}
		if err == nil {
			err = emit(newProtobufChunk(message))
		}
		if err != nil {
			return err
		}
	}
}

// readMessage appends length bytes of content to head.
func readMessage(content io.Reader, head []byte, length uint64) ([]byte, error) {
	if length > maxMessageBytes {
		return nil, newSizeError(0, "one protobuf message", maxMessageBytes)
	}
	message := make([]byte, len(head)+int(length))
	_, err := io.ReadFull(content, message[copy(message, head):])
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return message, err
}

func newProtobufChunk(message []byte) chunk {
	return chunk{size: len(message), decode: func() (traceformat.Batch, error) {
		kind, decode := "request", decodeProtobufTraces
		if isLogs, _ := isLogsMessage(message, pathToRecords); isLogs {
			kind, decode = "logsRequest", decodeProtobufLogs
		}
		if len(message) > 2*maxValues && countValues(message, kind, 0) > maxValues {
			return traceformat.Batch{}, newValueCountError(0, "one protobuf message")
		}
		return decode(message)
	}}
}

func decodeProtobufTraces(message []byte) (traceformat.Batch, error) {
	batch := traceformat.NewBatch()
	var err error
	batch.Traces, err = new(ptrace.ProtoUnmarshaler).UnmarshalTraces(message)
	if err != nil {
		return batch, fmt.Errorf("not OTLP traces in protobuf (are these metrics?): %w", err)
	}
	return batch, nil
}
