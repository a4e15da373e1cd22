package tracestate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
)

func makeKey(id correlate.Tenant, trace int) evaluate.TraceKey {
	return evaluate.TraceKey{Tenant: id, Trace: tracetest.Trace(trace).ID()}
}

func putState(s *Store, key evaluate.TraceKey, service string, flags Flags, expires time.Duration) {
	s.Put(&State{Key: key, Flags: flags}, service, expires)
}

// flagsByClass has flags for each class, in eviction order.
var flagsByClass = [classCount]Flags{HasRoot, 0, HasGenAI | HasRoot, HasGenAI | Open, HasGenAI | Open | Compacted}

func TestStoreMatchesModelUnderRandomOperations(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var s Store
	var now time.Duration
	type modelEntry struct {
		State
		Owner   Owner
		Expires time.Duration
	}
	toModel := func(entry Entry) modelEntry { return modelEntry{entry.State, entry.Owner(), entry.Expires} }
	expected, bytes := map[evaluate.TraceKey]modelEntry{}, 0
	checkRemoved := func(state State) modelEntry {
		entry := expected[state.Key]
		require.Equal(t, entry.State, state)
		bytes -= entry.Bytes()
		delete(expected, state.Key)
		return entry
	}
	for step := range 20_000 {
		now += time.Duration(random.IntN(20))
		key := makeKey(correlate.Tenant(random.IntN(2)), random.IntN(1+random.IntN(1000)))
		entry, found := expected[key]
		switch choice := random.IntN(10); {
		case found && choice == 0:
			checkRemoved(s.Take(key))
			require.Nil(t, s.Find(key))
		case found && choice == 1:
			evicted := s.Evict()
			require.Equal(t, checkRemoved(evicted.State), toModel(evicted))
		default:
			service, class := fmt.Sprint(random.IntN(3)), random.IntN(classCount)
			if found {
				checkRemoved(s.Find(key).State)
			} else {
				entry = modelEntry{Key: key, Owner: Owner{key.Tenant, service}}
			}
			entry.ReplaceLog(make([]byte, random.IntN(50)), step)
			entry.Flags = flagsByClass[class]
			entry.Expires = now + time.Duration(5000*(1+class))
			s.Update(key, service, func(state *Entry) {
				state.ReplaceLog(entry.Log, step)
				state.Flags = entry.Flags
				state.Expires = entry.Expires
			})
			expected[key] = entry
			bytes += entry.Bytes()
		}
		for expired := range s.TakeExpired(now) {
			require.Equal(t, checkRemoved(expired.State), toModel(expired))
			require.LessOrEqual(t, expired.Expires, now)
		}
		require.Equal(t, [2]int{len(expected), bytes + s.owners.byOwner.Len()*ownerOverhead}, [2]int{s.Len(), s.Bytes()})
		if step%100 == 0 {
			require.Greater(t, s.NextExpiry(), now)
			all := slices.Collect(s.All())
			require.Len(t, all, len(expected))
			require.False(t, slices.ContainsFunc(all, func(state *Entry) bool { return expected[state.Key].Expires < s.NextExpiry() }))
		}
	}
	require.Greater(t, s.Len(), 2*int(slotsPerPage))
	// A caller may stop after any state, and gets the rest from the next call.
	for len(expected) > 0 {
		before := len(expected)
		for expired := range s.TakeExpired(clock.Never) {
			checkRemoved(expired.State)
			break
		}
		require.Len(t, expected, before-1)
	}
	assert.Zero(t, s.Bytes())
	assert.Zero(t, s.owners.byOwner.Len())
	assert.Equal(t, clock.Never, s.NextExpiry())
}

func TestEvictionOrderIsByClassThenAge(t *testing.T) {
	var s Store
	for age := range 2 {
		for class, flags := range slices.Backward(flagsByClass[:]) {
			putState(&s, makeKey(0, 2*class+age), "shop", flags, 0)
		}
	}
	for trace := range 2 * classCount {
		assert.Equal(t, makeKey(0, trace), s.Evict().Key)
	}
}

func TestUpdateKeepsTheOrderUnlessTheExpiryTimeChanges(t *testing.T) {
	var s Store
	for trace := range 3 {
		putState(&s, makeKey(0, trace), "shop", HasRoot, time.Minute)
	}
	s.Update(makeKey(0, 0), "", func(entry *Entry) { entry.Expires = time.Hour })
	s.Update(makeKey(0, 1), "", func(entry *Entry) { entry.ReplaceLog(make([]byte, 64), 1) })
	assert.Equal(t, 3*overhead+64+ownerOverhead, s.Bytes())
	for _, trace := range []int{1, 2, 0} {
		assert.Equal(t, makeKey(0, trace), s.Evict().Key)
	}
}

func TestEvictsFromLargestServiceOfLargestTenant(t *testing.T) {
	var s Store
	addStates := func(id correlate.Tenant, service string, stateCount int) {
		for range stateCount {
			putState(&s, makeKey(id, s.Len()), service, HasRoot, 0)
		}
	}
	addStates(1, "large", 500)
	addStates(2, "quiet", 10)
	// A tenant gains nothing by spreading its traces over many services.
	for service := range 20 {
		addStates(2, fmt.Sprint(service), 100)
	}
	for s.Len() > 1100 {
		entry := s.Evict()
		evicted := entry.Owner()
		require.EqualValues(t, 2, evicted.Tenant)
		require.NotEqual(t, "quiet", evicted.Service)
	}
	for s.Len() > 600 {
		s.Evict()
	}
	assert.InDelta(t, 300, s.owners.getOrCreate(Owner{1, "large"}).Bytes()/overhead, 50)
}

func TestStoreShrinksAfterBurst(t *testing.T) {
	const burstCount, retainedCount = 50_000, 10
	var s Store
	before := tracetest.LiveHeap()
	for trace := range burstCount {
		if trace%(burstCount/retainedCount) == 0 {
			putState(&s, makeKey(0, trace), "shop", HasGenAI|Open, time.Hour)
		} else {
			putState(&s, makeKey(0, trace), fmt.Sprint(trace), HasRoot, time.Minute)
		}
	}
	assert.LessOrEqual(t, s.owners.byOwner.Len(), maxOwners+1)
	assert.Len(t, slices.Collect(s.TakeExpired(time.Minute)), burstCount-retainedCount)
	assert.Less(t, tracetest.LiveHeap()-before, 100<<10)
	assert.Equal(t, retainedCount, s.Len())
}
