package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// kind is the type of a record, and the prefix of the record's key.
type kind string

const (
	requestKind    kind = "request/"
	stateLogsKind  kind = "outlines/"
	checkpointKind kind = "checkpoint/"
	logBatchKind   kind = "logs/"
	transferKind   kind = "transfer/"
	// receiptKind is version 1's, with a checkpoint and state logs in one record.
	receiptKind kind = "receipt/"
)

// Each kind has a version of its own. It changes only if an older reader would
// misread a record by skipping the fields that it doesn't know.
const (
	requestVersion    = 2
	stateLogsVersion  = 3
	checkpointVersion = 2
	stateVersion      = 2
	outboxVersion     = 3
)

// Record refers to one stored record, which is deleted with its last reference.
type Record struct {
	kind   kind
	number uint64
	refs   atomic.Int32
	// checkpoints list its traces that are done. It has a reference to each.
	checkpoints []*Record
	// done has, for a record found at startup, the traces that were done before.
	done map[pcommon.TraceID]bool
}

// Key returns the record's key in storage.
func (r *Record) Key() string { return fmt.Sprintf("%s%016x", r.kind, r.number) }

func (r *Record) ref() *Record {
	r.refs.Add(1)
	return r
}

func (r *Record) retainCheckpoint(checkpoint *Record) {
	if n := len(r.checkpoints); r != checkpoint && (n == 0 || r.checkpoints[n-1] != checkpoint) {
		r.checkpoints = append(r.checkpoints, checkpoint.ref())
	}
}

// parseKey returns nil if key is not the key of a record.
func parseKey(key string) *Record {
	for _, k := range [...]kind{requestKind, stateLogsKind, checkpointKind, logBatchKind, transferKind, receiptKind} {
		if digits, ok := strings.CutPrefix(key, string(k)); ok {
			if number, err := strconv.ParseUint(digits, 16, 63); err == nil {
				return &Record{kind: k, number: number}
			}
		}
	}
	return nil
}

// ErrCorrupt is the error for a record whose content is lost.
var ErrCorrupt = errors.New("the record is corrupt")

// A value is a CRC-32C of the rest, a version byte, and the content. Every
// version keeps that frame, so that corruption can be distinguished from a newer format.
const frameBytes = 5

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// newValue returns a frame, to which the content is appended before [finishValue].
func newValue(version byte, size int) []byte {
	return append(make([]byte, 0, frameBytes+size), 0, 0, 0, 0, version)
}

func finishValue(value []byte) []byte {
	binary.LittleEndian.PutUint32(value, crc32.Checksum(value[4:], castagnoli))
	return value
}

func openValue(value []byte) (version byte, content []byte, err error) {
	if len(value) < frameBytes || binary.LittleEndian.Uint32(value) != crc32.Checksum(value[4:], castagnoli) {
		return 0, nil, ErrCorrupt
	}
	return value[4], value[frameBytes:], nil
}

// decodeValue calls decode with the content of a value whose version must be between minVersion and
// maxVersion. All decoders panic on invalid content, which it returns as [ErrCorrupt].
func decodeValue(value []byte, minVersion, maxVersion byte, decode func(version byte, content []byte)) (err error) {
	version, content, err := openValue(value)
	if err != nil {
		return err
	}
	if version < minVersion || version > maxVersion {
		return fmt.Errorf("%w: it has format version %d, and this release reads version %d", ErrCorrupt, version, maxVersion)
	}
	defer recoverCorruption(&err)
	decode(version, content)
	return nil
}

// recoverCorruption must be deferred. It turns a decoder's panic into an [ErrCorrupt] in *err.
func recoverCorruption(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", ErrCorrupt, cause)
	}
}
