package collection

import (
	"cmp"
	"iter"
	"slices"
	"unsafe"
)

// heapArity is the number of children of a node. Moving an entry writes to its [Handle], which is
// rarely in the CPU's cache, so a [Heap] has fewer levels than one of container/heap.
const heapArity = 4

// Heap is a priority queue that yields the value with the least priority first. The zero value is empty.
type Heap[T any, P cmp.Ordered] struct{ entries []heapEntry[T, P] }

type heapEntry[T any, P cmp.Ordered] struct {
	value    T
	priority P
	// handle is nil for an entry of [Heap.Push].
	handle *Handle
}

// A Handle refers to an entry of one [Heap], and must not be copied while it does. The zero value refers to none.
type Handle struct {
	// number is the entry's index plus 1.
	number int
}

// Len returns the number of entries.
func (h *Heap[T, P]) Len() int { return len(h.entries) }

// EntryBytes returns the memory of one entry.
func (h *Heap[T, P]) EntryBytes() int { return int(unsafe.Sizeof(heapEntry[T, P]{})) }

// Min returns the entry with the least priority. h must not be empty.
func (h *Heap[T, P]) Min() (value T, priority P) { return h.entries[0].value, h.entries[0].priority }

// Pop removes and returns the entry of [Heap.Min].
func (h *Heap[T, P]) Pop() (value T, priority P) {
	value, priority = h.Min()
	h.removeAt(0)
	return value, priority
}

// Push adds an entry that only [Heap.Pop] can remove.
func (h *Heap[T, P]) Push(value T, priority P) {
	h.entries = append(h.entries, heapEntry[T, P]{})
	h.replaceAt(len(h.entries)-1, heapEntry[T, P]{value: value, priority: priority})
}

// Set replaces the entry that handle refers to, or else adds one for it.
func (h *Heap[T, P]) Set(handle *Handle, value T, priority P) {
	if handle.number == 0 {
		h.entries = append(h.entries, heapEntry[T, P]{})
		handle.number = len(h.entries)
	}
	h.replaceAt(handle.number-1, heapEntry[T, P]{value, priority, handle})
}

// GetPriority returns the priority of the entry that handle refers to. There must be one.
func (h *Heap[T, P]) GetPriority(handle *Handle) P { return h.entries[handle.number-1].priority }

// Remove removes the entry that handle refers to, if there is one.
func (h *Heap[T, P]) Remove(handle *Handle) {
	if handle.number != 0 {
		h.removeAt(handle.number - 1)
	}
}

// All yields the entries in no particular order. h must not change meanwhile.
func (h *Heap[T, P]) All() iter.Seq2[T, P] {
	return func(yield func(T, P) bool) {
		for _, entry := range h.entries {
			if !yield(entry.value, entry.priority) {
				return
			}
		}
	}
}

// ListUpTo returns the values whose priority is at most cutoff, and the least of
// limit and all other priorities. Its time does not depend on the number of those others.
func (h *Heap[T, P]) ListUpTo(cutoff, limit P) (values []T, next P) {
	next = limit
	pending := make([]int, min(len(h.entries), 1), 1+heapArity)
	for i := 0; i != len(pending); i++ {
		entry := &h.entries[pending[i]]
		if entry.priority > cutoff {
			next = min(next, entry.priority)
			continue
		}
		values = append(values, entry.value)
		for child, end := h.getChildRange(pending[i]); child < end; child++ {
			pending = append(pending, child)
		}
	}
	return values, next
}

// getChildRange returns the indexes of the children of an entry. It has none if first is not less than end.
func (h *Heap[T, P]) getChildRange(index int) (first, end int) {
	first = index*heapArity + 1
	return first, min(first+heapArity, len(h.entries))
}

func (h *Heap[T, P]) removeAt(index int) {
	if handle := h.entries[index].handle; handle != nil {
		handle.number = 0
	}
	lastIndex := len(h.entries) - 1
	last := h.entries[lastIndex]
	h.entries = slices.Delete(h.entries, lastIndex, lastIndex+1)
	if index != lastIndex {
		h.replaceAt(index, last)
	}
	if isSparse(len(h.entries), cap(h.entries)) {
		h.entries = slices.Clone(h.entries)
	}
}

// replaceAt overwrites the entry at index, and moves the new entry up or down to restore the heap order.
func (h *Heap[T, P]) replaceAt(index int, entry heapEntry[T, P]) {
	for index > 0 && entry.priority < h.entries[(index-1)/heapArity].priority {
		parent := (index - 1) / heapArity
		h.storeAt(index, h.entries[parent])
		index = parent
	}
	for first, end := h.getChildRange(index); first < end; first, end = h.getChildRange(index) {
		least := first
		for child := first + 1; child < end; child++ {
			if h.entries[child].priority < h.entries[least].priority {
				least = child
			}
		}
		if h.entries[least].priority >= entry.priority {
			break
		}
		h.storeAt(index, h.entries[least])
		index = least
	}
	h.storeAt(index, entry)
}

func (h *Heap[T, P]) storeAt(index int, entry heapEntry[T, P]) {
	h.entries[index] = entry
	if entry.handle != nil {
		entry.handle.number = index + 1
	}
}
