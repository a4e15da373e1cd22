package tracestate

import (
	"iter"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/collection"
)

// Store has the states of the traces that have no held spans. It is not safe
// for concurrent use. The zero value is empty.
//
// The states of one owner and eviction class expire in insertion order: one with an
// earlier expiry time waits for those that were inserted before it.
type Store struct {
	slots   slotArray
	slotIDs collection.Map[evaluate.TraceKey, int32]
	owners  ownerTable
	bytes   int
	// nextExpiry is a lower bound on the expiry time of every list's oldest state.
	nextExpiry time.Duration
}

// Entry is a state with its expiry time. While it is in a store, only [Store.Update] may change its size, class or expiry time.
type Entry struct {
	State
	Expires time.Duration

	list *slotList
	// older and newer are the ids of the adjacent slots, or 0.
	older, newer int32
}

// Owner returns the owner that the entry's memory counts toward.
func (e *Entry) Owner() Owner { return e.list.owner.Owner }

// Len returns the number of states.
func (s *Store) Len() int { return int(s.slots.count) }

// Bytes returns the memory of all states and of their owners.
func (s *Store) Bytes() int { return s.bytes + s.owners.byOwner.Len()*ownerOverhead }

// Find returns the entry of key, or nil. It is valid until the store changes.
func (s *Store) Find(key evaluate.TraceKey) *Entry {
	if id, found := s.slotIDs.Get(key); found {
		return s.slots.get(id)
	}
	return nil
}

// All yields every entry. They are valid until the store changes.
func (s *Store) All() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for id := range s.slots.count {
			if !yield(s.slots.get(id + 1)) {
				return
			}
		}
	}
}

// Put adds a copy of state, whose key must not be in the store.
func (s *Store) Put(state *State, service string, expires time.Duration) {
	owner := s.owners.getOrCreate(Owner{state.Key.Tenant, service})
	id := s.slots.allocate()
	*s.slots.get(id) = Entry{State: *state, Expires: expires}
	s.slotIDs.Set(state.Key, id)
	s.addBytes(owner, state.Bytes())
	s.link(id, owner)
}

// Update calls update with the entry of key, which it creates for service if there is none.
// The entry becomes the newest of its class if that or its expiry time has changed.
func (s *Store) Update(key evaluate.TraceKey, service string, update func(*Entry)) {
	id, found := s.slotIDs.Get(key)
	if !found {
		s.Put(&State{Key: key}, service, clock.Never)
		id = s.slots.count
	}
	entry := s.slots.get(id)
	oldBytes, oldClass, oldExpiry := entry.Bytes(), getEvictionClass(entry.Flags), entry.Expires
	update(entry)
	s.addBytes(entry.list.owner, entry.Bytes()-oldBytes)
	if getEvictionClass(entry.Flags) != oldClass || entry.Expires != oldExpiry {
		s.slots.unlink(id)
		s.link(id, entry.list.owner)
	}
}

// Take removes and returns the state of key, or returns an empty state with that key.
func (s *Store) Take(key evaluate.TraceKey) State {
	if id, found := s.slotIDs.Get(key); found {
		return s.remove(id).State
	}
	return State{Key: key}
}

// NextExpiry returns the earliest time at which [Store.TakeExpired] may yield a state.
func (s *Store) NextExpiry() time.Duration {
	if s.Len() == 0 {
		return clock.Never
	}
	return s.nextExpiry
}

// TakeExpired removes and yields the states that have expired at now.
func (s *Store) TakeExpired(now time.Duration) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if now < s.nextExpiry {
			return
		}
		nextExpiry := clock.Never
		for owner := range s.owners.byOwner.Values() {
			for class := range owner.lists {
				list := &owner.lists[class]
				for list.oldest != 0 && s.slots.get(list.oldest).Expires <= now {
					if !yield(s.remove(list.oldest)) {
						return
					}
				}
				if list.oldest != 0 {
					nextExpiry = min(nextExpiry, s.slots.get(list.oldest).Expires)
				}
			}
		}
		s.nextExpiry = nextExpiry
	}
}

// Evict removes the oldest state in the first eviction class of the largest owner.
// The store must not be empty.
func (s *Store) Evict() Entry {
	owner := s.owners.findLargest()
	class := 0
	for owner.lists[class].oldest == 0 {
		class++
	}
	return s.remove(owner.lists[class].oldest)
}

func (s *Store) addBytes(owner *ownerStates, bytes int) {
	s.owners.addBytes(owner, bytes)
	s.bytes += bytes
}

// link makes a slot the newest of its owner and class.
func (s *Store) link(id int32, owner *ownerStates) {
	entry := s.slots.get(id)
	s.slots.link(id, &owner.lists[getEvictionClass(entry.Flags)])
	s.nextExpiry = min(s.nextExpiry, entry.Expires)
}

func (s *Store) remove(id int32) Entry {
	entry := *s.slots.get(id)
	s.addBytes(entry.list.owner, -entry.Bytes())
	s.slotIDs.Delete(entry.Key)
	s.slots.unlink(id)
	moved := s.slots.free(id)
	if moved {
		s.slotIDs.Set(s.slots.get(id).Key, id)
	}
	return entry
}
