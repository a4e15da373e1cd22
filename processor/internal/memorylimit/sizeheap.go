package memorylimit

import "github.com/genaivalidator/genaivalidatorprocessor/processor/internal/collection"

// Size is embedded in the elements of a [SizeHeap].
type Size struct {
	bytes  int
	handle collection.Handle
}

// Bytes returns the sum of what [SizeHeap.AddBytes] has added.
func (s *Size) Bytes() int { return s.bytes }

func (s *Size) getSize() *Size { return s }

type sized interface{ getSize() *Size }

// SizeHeap is a max-heap of the elements whose size is not zero. It selects
// the one to evict from among thousands of tenants. The zero value is empty.
type SizeHeap[T sized] struct {
	// elements has the negated sizes as priorities.
	elements collection.Heap[T, int]
}

// Largest returns the largest element. h must not be empty.
func (h *SizeHeap[T]) Largest() T {
	element, _ := h.elements.Min()
	return element
}

// AddBytes adds delta to the size of element, which must be in no other heap.
func (h *SizeHeap[T]) AddBytes(element T, delta int) {
	size := element.getSize()
	size.bytes += delta
	switch {
	case size.bytes == 0:
		h.elements.Remove(&size.handle)
	case delta != 0:
		h.elements.Set(&size.handle, element, -size.bytes)
	}
}
