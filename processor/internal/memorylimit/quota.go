package memorylimit

import (
	"context"
	"errors"
)

// TenantQuota is one tenant's part of the budget. It is safe for concurrent use.
type TenantQuota struct {
	budget *Budget
	// The budget's lock guards these.
	usage tenantUsage
	// totals are those of usage.
	totals totals
	// Size is totals.evictableBytes.
	Size
	closed bool
}

// NewTenantQuota adds a tenant whose metadata takes identityBytes.
func (b *Budget) NewTenantQuota(identityBytes int) *TenantQuota {
	s := &TenantQuota{budget: b, usage: tenantUsage{fixedBytes: tenantOverhead + identityBytes}}
	b.mu.Lock()
	defer b.mu.Unlock()
	s.totals = s.usage.totals()
	b.totals.add(&s.totals, 1)
	return s
}

// Close removes a tenant that has no spans left. Later changes are ignored.
func (s *TenantQuota) Close() {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.quotas.AddBytes(s, -s.Bytes())
	b.totals.add(&s.totals, -1)
	s.closed = true
	b.notifyChanged()
}

func (s *TenantQuota) update(change func(*tenantUsage)) {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.updateLocked(change)
}

func (s *TenantQuota) updateLocked(change func(*tenantUsage)) {
	if s.closed {
		return
	}
	before := s.usage
	change(&s.usage)
	if s.usage != before {
		s.budget.totals.add(&s.totals, -1)
		s.totals = s.usage.totals()
		s.budget.totals.add(&s.totals, 1)
		s.budget.quotas.AddBytes(s, s.totals.evictableBytes-s.Bytes())
		s.budget.notifyChanged()
	}
}

// Reserve counts a request as incoming, and waits while memory is being freed for
// it. The error is [ErrFull] or [ErrFullOfOtherSpans].
func (s *TenantQuota) Reserve(ctx context.Context, size int) error {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		now := b.snapshot()
		now.waitingBytes += size
		switch err := now.decideAdmission(s, size, b.isMultiTenant); {
		case err == nil:
			s.updateLocked(func(u *tenantUsage) { u.Incoming += size })
			return nil
		case !errors.Is(err, errWait):
			return err
		case ctx.Err() != nil:
			return ErrFull
		}
		b.waitForChange(ctx, size)
	}
}

// Add counts a change.
func (s *TenantQuota) Add(change Change) {
	s.update(func(u *tenantUsage) { u.Add(change) })
}

// SetBacklog replaces the backlog of a destination.
func (s *TenantQuota) SetBacklog(destination Destination, backlog Backlog) {
	s.update(func(u *tenantUsage) { u.backlogs[destination] = backlog })
}

// ReserveSending returns how much pdata a queue may decode, from minBytes to maxBytes,
// or 0 while too little is free. [TenantQuota.FreeSending] frees it.
func (s *TenantQuota) ReserveSending(destination Destination, minBytes, maxBytes int) int {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	available := s.budget.snapshot().availableSendBytes(minBytes, maxBytes, s.usage.backlogs[destination].Stalled, s.usage.sending[destination] > 0)
	s.updateLocked(func(u *tenantUsage) { u.sending[destination] += available })
	return available
}

// FreeSending frees some of what [TenantQuota.ReserveSending] returned.
func (s *TenantQuota) FreeSending(destination Destination, bytes int) {
	s.update(func(u *tenantUsage) { u.sending[destination] -= bytes })
}
