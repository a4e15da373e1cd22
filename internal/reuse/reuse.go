// Package reuse resizes the slices that are reused from one trace to the next.
//
// clear, append and slices.Grow zero memory in one operation that the runtime can't preempt. For a large
// trace that takes hundreds of milliseconds, during which a garbage collection that has started blocks the
// whole Collector. So this package works in chunks.
package reuse

import (
	"runtime"
	"slices"
	"unsafe"
)

// chunkBytes of new memory take under a millisecond to zero.
const chunkBytes = 256 << 10

func elementsPerChunk[T any]() int { return chunkBytes/int(unsafe.Sizeof(*new(T))) + 1 }

// Empty returns a slice of length 0 and capacity at least n, reusing old if it is large enough. Elements
// beyond the length are stale or zero.
func Empty[T any](old []T, n int) []T {
	if n <= cap(old) {
		return old[:0]
	}
	n = max(n, cap(old)+cap(old)/4)
	if n <= elementsPerChunk[T]() {
		return slices.Grow([]T(nil), n)
	}
	// The OS maps new pages on the first write, which is the slow part.
	return clearInChunks(make([]T, n))[:0]
}

// Zeroed returns a slice of n zero values, reusing old if it is large enough.
func Zeroed[T any](old []T, n int) []T {
	if n > cap(old) {
		return Empty(old, n)[:n]
	}
	return clearInChunks(old[:n])
}

func clearInChunks[T any](list []T) []T {
	rest, chunkLength := list, elementsPerChunk[T]()
	for ; len(rest) > chunkLength; rest = rest[chunkLength:] {
		clear(rest[:chunkLength])
		// Yield, or a request could wait for a core for a whole time slice.
		runtime.Gosched()
	}
	clear(rest)
	return list
}

// Extend grows list by one element: the pointer that was at that index before, or a pointer to a new zero
// value. It is for large values that contain pointers. One allocation for many of those would trigger a
// garbage collection at once, which every goroutine would have to assist.
func Extend[T any](list []*T) []*T {
	if n := len(list); n < cap(list) && list[:n+1][n] != nil {
		return list[:n+1]
	}
	return allocate(list)[:len(list)+1]
}

func allocate[T any](list []*T) []*T {
	const minValueCount = 8
	if len(list) > elementsPerChunk[T]() {
		runtime.Gosched()
	}
	values := make([]T, min(max(len(list), minValueCount), elementsPerChunk[T]()))
	clear(values)
	for i := range values {
		list = append(list, &values[i])
	}
	return list
}
