package tracetest

import "runtime"

// LiveHeap returns the bytes in use. It runs two collections, since sync.Pool contents survive the first.
func LiveHeap() int { return HeapAfter(2) }

// HeapAfter returns the bytes in use after some garbage collections.
func HeapAfter(collections int) int {
	for range collections {
		runtime.GC()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
