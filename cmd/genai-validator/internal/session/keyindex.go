package session

import (
	"iter"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// maxTracesPerKey bounds the traces that one key relates. The most recent are kept.
const maxTracesPerKey = 32

// A keyIndex maps a key to the traces that have it. Most keys have one trace, and take an
// entry without pointers, which the garbage collector does not scan.
type keyIndex struct {
	newest map[relationKey]pcommon.TraceID
	// older has a key's other traces, the oldest first.
	older map[relationKey][]pcommon.TraceID
}

func newKeyIndex() keyIndex {
	return keyIndex{map[relationKey]pcommon.TraceID{}, map[relationKey][]pcommon.TraceID{}}
}

// add returns false if key has id already.
func (x keyIndex) add(key relationKey, id pcommon.TraceID) (isNew bool) {
	if newest, found := x.newest[key]; found {
		older := x.older[key]
		if newest == id || slices.Contains(older, id) {
			return false
		}
		if len(older) == maxTracesPerKey-1 {
			older = slices.Delete(older, 0, 1)
		}
		x.older[key] = append(older, newest)
	}
	x.newest[key] = id
	return true
}

func (x keyIndex) remove(key relationKey, id pcommon.TraceID) {
	older := slices.DeleteFunc(x.older[key], func(other pcommon.TraceID) bool { return other == id })
	if x.newest[key] == id {
		delete(x.newest, key)
		if last := len(older) - 1; last >= 0 {
			x.newest[key] = older[last]
			older = older[:last]
		}
	}
	if len(older) == 0 {
		delete(x.older, key)
	} else {
		x.older[key] = older
	}
}

// list yields the traces of key, the oldest first.
func (x keyIndex) list(key relationKey) iter.Seq[pcommon.TraceID] {
	return func(yield func(pcommon.TraceID) bool) {
		for _, id := range x.older[key] {
			if !yield(id) {
				return
			}
		}
		if id, found := x.newest[key]; found {
			yield(id)
		}
	}
}
