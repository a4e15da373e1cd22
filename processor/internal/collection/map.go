// Package collection has the containers of the processor's state. They free their unused
// capacity after a burst, since the memory budget counts only their entries.
package collection

import (
	"iter"
	"maps"
)

// minShrinkCapacity is the size below which unused capacity is not worth a copy.
const minShrinkCapacity = 256

// isSparse reports whether a container should free its unused capacity.
func isSparse(length, capacity int) bool { return capacity > minShrinkCapacity && length < capacity/4 }

// Map is a map that shrinks after a burst. Go's own keep the memory of their
// largest size. The zero value is ready for use.
type Map[K comparable, V any] struct {
	entries map[K]V
	peak    int
}

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return len(m.entries) }

// Get returns the value of a key.
func (m *Map[K, V]) Get(key K) (value V, found bool) {
	value, found = m.entries[key]
	return value, found
}

// Values yields the values. The current one may be deleted during the iteration.
func (m *Map[K, V]) Values() iter.Seq[V] { return maps.Values(m.entries) }

// Set adds or replaces an entry.
func (m *Map[K, V]) Set(key K, value V) {
	if m.entries == nil {
		m.entries = map[K]V{}
	}
	m.entries[key] = value
	m.peak = max(m.peak, len(m.entries))
}

// Delete removes an entry.
func (m *Map[K, V]) Delete(key K) {
	delete(m.entries, key)
	if isSparse(len(m.entries), m.peak) {
		// maps.Clone would keep the size.
		smaller := make(map[K]V, len(m.entries))
		maps.Copy(smaller, m.entries)
		m.entries = smaller
		m.peak = len(smaller)
	}
}
