package memorylimit

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tests' limit is 100 MiB, so that sizes in MiB are percentages.
const mib = 1 << 20

func newBudget(isMultiTenant bool) *Budget {
	return NewBudget(NewLimits(100*mib), isMultiTenant, func() int { return 0 })
}

func TestTotalsAreTheSumOfTheQuotas(t *testing.T) {
	random, index := rand.New(rand.NewPCG(1, 1)), 0
	b := NewBudget(NewLimits(100*mib), true, func() int { return index })
	shards, stateBytes := [...]*Shard{b.NewShard(nil), b.NewShard(nil)}, [2]int{}
	type model struct {
		quota    *TenantQuota
		bytes    int
		backlogs [DestinationCount]Backlog
	}
	tenants := [...]model{{quota: b.NewTenantQuota(0)}, {quota: b.NewTenantQuota(0)}, {quota: b.NewTenantQuota(0)}}
	for range 5000 {
		m, destination, size := &tenants[random.IntN(len(tenants))], Destination(random.IntN(int(DestinationCount))), random.IntN(10_000)
		switch random.IntN(7) {
		case 0:
			require.NoError(t, m.quota.Reserve(t.Context(), size))
			m.bytes += size
		case 1:
			m.quota.Add(Change{Held: size, Uncompressed: size / 2, Released: 7})
			m.bytes += size + 7
		case 2:
			m.backlogs[destination] = Backlog{Bytes: size, IsolatedBytes: size / 3, Stalled: random.IntN(2) == 0}
			m.quota.SetBacklog(destination, m.backlogs[destination])
		case 3:
			m.bytes += m.quota.ReserveSending(destination, size, 2*size) - size
			m.quota.FreeSending(destination, size)
		case 4:
			shards[destination].SetStateBytes(size)
			stateBytes[destination] = size
		case 5:
			index = size
		default:
			m.quota.Close()
			m.quota.Add(Change{Held: size})
			*m = model{quota: b.NewTenantQuota(0)}
		}
		used, stalled := index+stateBytes[0]+stateBytes[1], 0
		for _, m := range tenants {
			used += tenantOverhead + m.bytes + m.backlogs[Main].Bytes + m.backlogs[Quarantine].Bytes
			if m.backlogs[Main].Stalled {
				stalled++
			}
		}
		require.Equal(t, [2]int{used, stalled}, [2]int{b.Used(), b.Stalled()})
	}
	for _, m := range tenants {
		m.quota.Close()
	}
	assert.Zero(t, b.totals)
}

func TestShardsLeaveMemoryForSpans(t *testing.T) {
	assert.Equal(t, 64, DefaultShards(512*mib, 64))
	assert.Equal(t, 8, DefaultShards(32*mib, 64))
	assert.Equal(t, 1, DefaultShards(mib, 64))
	assert.Less(t, MaxShards(32*mib)*shardBytes, 16*mib)
}

func TestAdmission(t *testing.T) {
	// Sizes are in MiB. A tenant without others has the budget to itself.
	type load struct{ held, leaving, stuck, quarantined int }
	for name, c := range map[string]struct {
		own, other load
		size       int
		waits      bool
		expected   error
	}{
		"below the admission limit":                       {own: load{held: 80}, size: 5},
		"larger than the limit, with nothing to wait for": {size: 150},
		"while spans can be released":                     {own: load{held: 87}, size: 5, waits: true},
		"while spans are leaving":                         {own: load{leaving: 87}, size: 5, waits: true},
		"a small tenant beside a large one":               {other: load{leaving: 90}, size: 1},
		"a lone stalled tenant below the admission limit": {own: load{stuck: 80}, size: 5},
		"a lone stalled tenant without":                   {own: load{stuck: 87}, size: 5, expected: ErrFull},
		"a stalled tenant leaves memory for others":       {own: load{stuck: 65}, other: load{held: 1}, size: 1, expected: ErrFull},
		"so does a stalled quarantine":                    {own: load{quarantined: 65}, other: load{held: 1}, size: 1, expected: ErrFull},
		"a healthy tenant beside a stalled one":           {other: load{stuck: 87}, size: 10},
		"a healthy tenant that can never fit":             {other: load{stuck: 87}, size: 20, expected: ErrFullOfOtherSpans},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBudget(c.other != load{})
				fill := func(l load) *TenantQuota {
					s := b.NewTenantQuota(0)
					s.Add(Change{Held: l.held * mib})
					s.SetBacklog(Main, Backlog{Bytes: (l.leaving + l.stuck) * mib, Stalled: l.stuck > 0})
					s.SetBacklog(Quarantine, Backlog{Bytes: l.quarantined * mib, Stalled: l.quarantined > 0})
					return s
				}
				fill(c.other)
				own, answer := fill(c.own), make(chan error, 1)
				go func() { answer <- own.Reserve(t.Context(), c.size*mib) }()
				synctest.Wait()
				assert.Equal(t, c.waits, len(answer) == 0)
				own.Add(Change{Held: -c.own.held * mib})
				own.SetBacklog(Main, Backlog{})
				assert.Equal(t, c.expected, <-answer)
			})
		})
	}
}

func TestAWaitingRequestWakesTheShardsAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, wake := newBudget(false), make(chan struct{}, 1)
		shard, quota := b.NewShard(wake), b.NewTenantQuota(0)
		quota.Add(Change{Held: 50 * mib})
		require.Empty(t, wake)
		before := b.Used()
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-wake
			assert.Same(t, quota, shard.Pressure().Evict)
			cancel()
		}()
		require.ErrorIs(t, quota.Reserve(ctx, 45*mib), ErrFull)
		assert.Equal(t, before, b.Used())
		assert.Zero(t, shard.Pressure())
	})
}

func TestCompressionPrecedesEvictionOfTheLargestUnstalledTenant(t *testing.T) {
	b := newBudget(true)
	shard, small, large, stalled := b.NewShard(nil), b.NewTenantQuota(0), b.NewTenantQuota(0), b.NewTenantQuota(0)
	stalled.SetBacklog(Main, Backlog{Stalled: true})
	stalled.Add(Change{Held: 40 * mib})
	large.Add(Change{Held: 20 * mib, Uncompressed: 20 * mib})
	assert.Zero(t, shard.Pressure())
	large.Add(Change{Held: 10 * mib})
	small.Add(Change{Held: 15 * mib})
	assert.Equal(t, Pressure{Compress: true}, shard.Pressure())
	large.Add(Change{Uncompressed: -20 * mib})
	assert.Same(t, large, shard.Pressure().Evict)
}

func TestTraceStateIsEvictedForSpansDownToItsReserve(t *testing.T) {
	b := newBudget(false)
	large, small, quota := b.NewShard(nil), b.NewShard(nil), b.NewTenantQuota(0)
	small.SetStateBytes(5 * mib)
	assert.Equal(t, 70*mib-tenantOverhead, large.SetStateBytes(60*mib))
	quota.Add(Change{Held: 70 * mib})
	assert.Equal(t, 20*mib, large.SetStateBytes(60*mib))
	assert.Equal(t, 25*mib/2, small.SetStateBytes(5*mib), "a shard keeps an equal part")
}

func TestAFullMemoryCanBeEmptiedOneBatchAtATime(t *testing.T) {
	b, wake := newBudget(true), make(chan struct{}, 1)
	shard, first, second := b.NewShard(wake), b.NewTenantQuota(0), b.NewTenantQuota(0)
	first.SetBacklog(Main, Backlog{Bytes: 101 * mib})
	assert.Equal(t, mib, first.ReserveSending(Main, mib, 8*mib))
	assert.Zero(t, first.ReserveSending(Main, mib, 8*mib))
	assert.Zero(t, second.ReserveSending(Main, mib, 8*mib))
	first.FreeSending(Main, mib)
	assert.Equal(t, mib, second.ReserveSending(Main, mib, 8*mib))

	select {
	case <-wake:
	default:
	}
	assert.False(t, shard.MayRelease(first))
	first.SetBacklog(Main, Backlog{Bytes: mib})
	assert.Len(t, wake, 1)
	assert.True(t, shard.MayRelease(first))
}

func TestCompressionBeginsSoonerWhileAQueueIsStalled(t *testing.T) {
	b := newBudget(false)
	shard, tenant := b.NewShard(nil), b.NewTenantQuota(0)
	held := (b.stalledTenantLimit + b.compressionThreshold) / 2
	tenant.Add(Change{Held: held, Uncompressed: held})
	assert.Zero(t, shard.Pressure())
	tenant.SetBacklog(Main, Backlog{Stalled: true})
	assert.Equal(t, Pressure{Compress: true}, shard.Pressure())
}
