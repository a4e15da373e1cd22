package correlate

import (
	"iter"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	pageSize   = 256
	minBuckets = 64
	// maxChainLength bounds a lookup, since a sender controls how often a key recurs.
	maxChainLength = 256
	// maxRehashSize is the most entries that are rehashed at once, under a lock.
	maxRehashSize = 1 << 15
)

// fifoMultimap is a multimap that evicts its oldest entries first. Entries get sequence numbers and
// are chained by bucket, newest first, so an eviction only advances the first sequence number. It holds
// no pointers except to its pages. Its owner's lock guards every method but sizeInBytes.
//
// A bucket is seldom in the CPU's cache. So new entries are linked only at the next lookup or the
// next page, together, which lets their cache misses overlap.
type fifoMultimap[T any] struct {
	pages []page[T]
	// first is the sequence number of the first page's first slot, and next that of the next entry.
	first, next uint64
	// unlinkedCount of the newest entries are in no bucket yet.
	unlinkedCount uint64
	// prefetchedSum keeps the compiler from removing the loads that only fill the cache.
	prefetchedSum uint32
	// tables is sorted oldest first. A map with more than maxRehashSize entries starts
	// another table for its new entries, and drops the old table with its last entry.
	tables []hashTable
	bytes  atomic.Int64
}

// hashTable has the buckets of the entries from sequence number first up to that of the next table.
type hashTable struct {
	first   uint64
	buckets []bucket
}

type bucket struct {
	// head is the low half of the newest entry's sequence number plus 1.
	head uint32
	// bloomBits has the bloomBit of each key in the chain. Most looked-up keys are
	// absent, and this rejects them without a cache miss on a slot.
	bloomBits uint32
}

func bloomBit(key uint64) uint32 { return 1 << (key >> 59) }

func (t *hashTable) bucketOf(key uint64) *bucket {
	return &t.buckets[(key>>8)&uint64(len(t.buckets)-1)]
}

type page[T any] struct {
	// slots is a separate allocation, so that it fills one of the allocator's size classes.
	slots *[pageSize]slot[T]
	// written is the time at which the last entry was added.
	written time.Duration
}

type slot[T any] struct {
	key uint64
	// previous is the offset back to the bucket's previous entry, or 0.
	previous uint32
	// bloomBits covers the rest of the chain.
	bloomBits uint32
	value     T
}

func (m *fifoMultimap[T]) slotAt(sequence uint64) *slot[T] {
	offset := sequence - m.first
	return &m.pages[offset/pageSize].slots[offset%pageSize]
}

// get returns the value with the given sequence number, or nil if it has been evicted.
func (m *fifoMultimap[T]) get(sequence uint64) *T {
	if sequence < m.first || sequence >= m.next {
		return nil
	}
	return &m.slotAt(sequence).value
}

// expandSequence returns the latest sequence number whose low half is low.
func (m *fifoMultimap[T]) expandSequence(low uint32) uint64 {
	return m.next - uint64(uint32(m.next)-low)
}

// isNearEviction reports whether an entry is in the older half of the pages, or its page was last written before cutoff.
func (m *fifoMultimap[T]) isNearEviction(sequence uint64, cutoff time.Duration) bool {
	index := (sequence - m.first) / pageSize
	return int(index) < len(m.pages)/2 || m.pages[index].written < cutoff
}

// readHead returns the offset back from sequence to the newest entry of b, and the
// bloom bits of b. Both are 0 if that entry has been evicted.
func (m *fifoMultimap[T]) readHead(b *bucket, sequence uint64) (offset, bloomBits uint32) {
	offset = uint32(sequence+1) - b.head
	if uint64(offset) > sequence-m.first {
		return 0, 0
	}
	return offset, b.bloomBits
}

// prefetch loads the buckets of keys into the CPU's cache. No branch depends on the loads, so they run in parallel.
func (m *fifoMultimap[T]) prefetch(keys []uint64) {
	for i := range m.tables {
		for _, key := range keys {
			m.prefetchedSum += m.tables[i].bucketOf(key).head
		}
	}
}

// linkSlots makes each unlinked entry the head of its bucket in the newest table.
func (m *fifoMultimap[T]) linkSlots() {
	table := &m.tables[len(m.tables)-1]
	for sequence := m.next - m.unlinkedCount; sequence < m.next; sequence++ {
		m.prefetchedSum += table.bucketOf(m.slotAt(sequence).key).head
	}
	for sequence := m.next - m.unlinkedCount; sequence < m.next; sequence++ {
		s := m.slotAt(sequence)
		b := table.bucketOf(s.key)
		s.previous, s.bloomBits = m.readHead(b, sequence)
		*b = bucket{uint32(sequence + 1), s.bloomBits | bloomBit(s.key)}
	}
	m.unlinkedCount = 0
}

// add stores value under key, and returns its sequence number.
func (m *fifoMultimap[T]) add(key uint64, value T, now time.Duration) uint64 {
	if last := len(m.tables) - 1; last < 0 || m.next-max(m.first, m.tables[last].first) >= uint64(len(m.tables[last].buckets)) {
		m.resizeTable()
	}
	if (m.next-m.first)%pageSize == 0 {
		m.linkSlots()
		m.pages = append(m.pages, page[T]{slots: new([pageSize]slot[T])})
		m.updateSize()
	}
	// now can decrease, since goroutines read the clock before they take the lock.
	last := &m.pages[len(m.pages)-1]
	last.written = max(last.written, now)
	s := m.slotAt(m.next)
	s.key, s.value = key, value
	m.unlinkedCount++
	m.next++
	return m.next - 1
}

// resizeTable creates a table with more buckets than there are entries.
func (m *fifoMultimap[T]) resizeTable() {
	size := minBuckets
	for uint64(size) <= m.next-m.first {
		size *= 2
	}
	if m.next-m.first > maxRehashSize {
		m.linkSlots()
		m.tables = append(m.tables, hashTable{m.next, make([]bucket, size)})
	} else {
		m.tables = []hashTable{{m.first, make([]bucket, size)}}
		m.unlinkedCount = m.next - m.first
	}
	m.updateSize()
}

// find yields the sequence numbers and values under key, newest first.
func (m *fifoMultimap[T]) find(key uint64) iter.Seq2[uint64, *T] {
	return m.findWithin(key, maxChainLength)
}

// findWithin is like find, and visits at most maxSteps entries.
func (m *fifoMultimap[T]) findWithin(key uint64, maxSteps int) iter.Seq2[uint64, *T] {
	return func(yield func(uint64, *T) bool) {
		if m.unlinkedCount > 0 {
			m.linkSlots()
		}
		steps, end := 0, m.next
		for i := len(m.tables) - 1; i >= 0 && end > m.first; i-- {
			sequence := end
			offset, bloomBits := m.readHead(m.tables[i].bucketOf(key), sequence)
			for ; bloomBits&bloomBit(key) != 0 && offset != 0 && uint64(offset) <= sequence-m.first && steps < maxSteps; steps++ {
				sequence -= uint64(offset)
				s := m.slotAt(sequence)
				if s.key == key && !yield(sequence, &s.value) {
					return
				}
				offset, bloomBits = s.previous, s.bloomBits
			}
			end = m.tables[i].first
		}
	}
}

// oldestPageTime returns the time at which the first page was last written, or false if m is empty.
func (m *fifoMultimap[T]) oldestPageTime() (written time.Duration, ok bool) {
	if len(m.pages) == 0 {
		return 0, false
	}
	return m.pages[0].written, true
}

// evictPage drops the first page.
func (m *fifoMultimap[T]) evictPage() {
	m.pages[0] = page[T]{}
	m.pages = m.pages[1:]
	m.first += pageSize
	m.next = max(m.next, m.first)
	m.unlinkedCount = min(m.unlinkedCount, m.next-m.first)
	for len(m.tables) > 1 && m.tables[1].first <= m.first {
		m.tables = slices.Delete(m.tables, 0, 1)
	}
	if len(m.pages) == 0 {
		m.pages, m.tables = nil, nil
	} else if size := len(m.tables[len(m.tables)-1].buckets); size > minBuckets && uint64(size) > 4*(m.next-m.first) {
		m.resizeTable()
	}
	m.updateSize()
}

func (m *fifoMultimap[T]) sizeInBytes() int { return int(m.bytes.Load()) }

func (m *fifoMultimap[T]) updateSize() {
	bytes := len(m.pages) * int(unsafe.Sizeof(page[T]{})+pageSize*unsafe.Sizeof(slot[T]{}))
	for _, t := range m.tables {
		bytes += len(t.buckets) * int(unsafe.Sizeof(bucket{}))
	}
	m.bytes.Store(int64(bytes))
}
