package genai

import (
	"encoding/binary"
	"strings"
	"sync/atomic"
)

// KeyID identifies an interned attribute key, in this process only. A few hundred keys recur,
// so each is resolved to its reader once, and a held span has the id instead of the text.
type KeyID uint16

// NotInterned is the id of a key that is too short or too long, or whose slots are all taken.
const NotInterned KeyID = 0

const (
	slotBits = 11
	// maxProbes is the number of slots that a key may occupy.
	maxProbes                  = 4
	minKeyLength, maxKeyLength = 8, 128
)

// internedKeys is shared by all processors of a Collector. It takes at most 350 kB.
var internedKeys = newKeyTable()

// InternKey returns the id of key, which never changes.
func InternKey(key string) KeyID {
	id, _ := internedKeys.intern(key)
	return id
}

// Key returns the key that has id.
func (id KeyID) Key() string { return internedKeys[id].Load().key }

// A keyTable is a hash table in which a key's id is the index of its slot. It never frees
// a slot, so equal spans are always encoded in the same way. It is safe for concurrent use.
type keyTable [1 + 1<<slotBits + maxProbes]atomic.Pointer[internedKey]

type internedKey struct {
	key    string
	reader keyReader
}

// newKeyTable interns the dialects' keys, before other keys can take their slots.
func newKeyTable() *keyTable {
	t := new(keyTable)
	for key := range allDialects.attributes {
		t.intern(key)
	}
	return t
}

func findKeyReader(key string) keyReader {
	reader := findDialectReader(key)
	reader.readBilling = billingKeys[key]
	return reader
}

// intern returns the id and the reader of key.
func (t *keyTable) intern(key string) (KeyID, keyReader) {
	if len(key) < minKeyLength || len(key) > maxKeyLength {
		return NotInterned, findKeyReader(key)
	}
	// The middle and the end distinguish most keys, and two words are faster to hash than all.
	middle := binary.LittleEndian.Uint64([]byte(key[len(key)/2-4:][:8]))
	end := binary.LittleEndian.Uint64([]byte(key[len(key)-8:]))
	const multiplier = 0x9e3779b97f4a7c15
	first := 1 + KeyID(((middle+uint64(len(key)))*multiplier^end)*multiplier>>(64-slotBits))
	for id := first; id < first+maxProbes; id++ {
		interned := t[id].Load()
		if interned == nil {
			t[id].CompareAndSwap(nil, &internedKey{strings.Clone(key), findKeyReader(key)})
			interned = t[id].Load()
		}
		if interned.key == key {
			return id, interned.reader
		}
	}
	return NotInterned, findKeyReader(key)
}
