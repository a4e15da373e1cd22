package memorylimit

// Shard is one shard's view of the budget: what it should free, and the memory
// of its trace state. It is safe for concurrent use.
type Shard struct {
	budget *Budget
	wake   chan<- struct{}
	// The budget's lock guards these. A paused shard is woken by the next change.
	stateBytes int
	paused     bool
}

// NewShard adds a shard. wake, which needs a buffer, is signaled when it has memory to free.
func (b *Budget) NewShard(wake chan<- struct{}) *Shard {
	s := &Shard{budget: b, wake: wake}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shards = append(b.shards, s)
	return s
}

// Pressure is what a shard should do next to free memory.
type Pressure struct {
	Compress bool
	// Evict, unless nil, is the tenant to release EvictBytes of early.
	Evict      *TenantQuota
	EvictBytes int
}

// Pressure returns what to do now.
func (s *Shard) Pressure() Pressure {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.snapshot()
	p := Pressure{Compress: now.shouldCompress()}
	if now.bytesToEvict() > 0 {
		p.EvictBytes = b.Batch / len(b.shards)
		p.Evict = b.quotas.Largest()
	}
	return p
}

// MayRelease reports whether there is memory for the decisions that a release adds
// to a tenant's spans. If not, the shard is woken when that may have changed.
func (s *Shard) MayRelease(tenant *TenantQuota) bool {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.snapshot().usedBytes() <= b.Total || tenant.totals.drainingBytes+tenant.totals.stalledCount == 0 {
		return true
	}
	s.paused = true
	return false
}

// HasWaitingRequests reports whether any request waits for memory. The shard is woken when one starts to.
func (s *Shard) HasWaitingRequests() bool {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	return s.budget.waitingBytes > 0
}

// HasHeadroom reports whether enough memory is free to admit and send spans, even with the trace state above its limit.
func (s *Shard) HasHeadroom() bool {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	return s.budget.snapshot().usedBytes() <= s.budget.evictionThreshold
}

// SetStateBytes sets the size of the shard's trace state, and returns the most that it
// may take. Only a shard that has more than an equal part has to evict.
func (s *Shard) SetStateBytes(bytes int) (available int) {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes != s.stateBytes {
		b.stateBytes += bytes - s.stateBytes
		s.stateBytes = bytes
		b.notifyChanged()
	}
	available = b.snapshot().stateLimit()
	return max(available-(b.stateBytes-bytes), available/len(b.shards))
}
