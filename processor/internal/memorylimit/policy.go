package memorylimit

// Fractions of the memory: 4 is a quarter.
const (
	// 1/heldDivisor of the memory that is not blocked may always be held.
	heldDivisor = 4
	// Above admissionLimit, a tenant may use at most 1/tenantDivisor of the free memory,
	// so that some remains for the next tenant.
	tenantDivisor = 2
	// 1/batchDivisor of the free memory goes to one batch, since a consumer that hangs keeps it.
	batchDivisor = 16
	// 1/firstBatchDivisor of the limit is reserved for queues that are not sending already.
	firstBatchDivisor = 16
	// Sends that get no response may exceed the limit by 1/overrunDivisor of it before they block all others.
	overrunDivisor = 32
)

// A snapshot is the total usage at one time. It makes the budget's decisions.
type snapshot struct {
	*Limits
	totals
	stateBytes, indexBytes, shardBytes int
	// waitingBytes is the size of the requests that wait for admission.
	waitingBytes int
}

func (s *snapshot) usedBytes() int { return s.usedWithoutState() + s.stateBytes }

func (s *snapshot) usedWithoutState() int { return s.bytes + s.indexBytes + s.shardBytes }

// requiredBytes excludes the trace state above stateReserve.
func (s *snapshot) requiredBytes() int {
	return s.usedWithoutState() + min(s.stateBytes, s.stateReserve)
}

// stateLimit is the most that trace state may take now.
func (s *snapshot) stateLimit() int {
	others := s.usedWithoutState() + s.waitingBytes
	return max(s.stateFillLimit-others, min(s.stateReserve, s.Total-others+s.waitingBytes+s.drainingBytes), 0)
}

// excessBytes is how much has to be released early, unless compression frees it.
// Blocked spans raise the threshold, so that other tenants' spans may still be held.
func (s *snapshot) excessBytes() int {
	fixedBytes := s.blockedBytes + s.shardBytes
	return s.requiredBytes() - s.drainingBytes + s.waitingBytes - max(s.evictionThreshold, fixedBytes+(s.Total-fixedBytes)/heldDivisor)
}

func (s *snapshot) shouldCompress() bool {
	start := s.compressionThreshold
	if s.stalledCount > 0 {
		// Spans that are released uncompressed stay so while their queue is stalled.
		start = s.stalledTenantLimit
	}
	return s.requiredBytes()+s.waitingBytes > start && (s.uncompressedBytes+s.incomingBytes > s.Growing || s.excessBytes() > 0)
}

// bytesToEvict assumes that compression will free all bytes that are still uncompressed.
func (s *snapshot) bytesToEvict() int {
	if s.evictableBytes == 0 {
		return 0
	}
	return max(s.excessBytes()-s.uncompressedBytes-s.incomingBytes, 0)
}

// isUnderPressure reports whether the shards should act before their next tick.
func (s *snapshot) isUnderPressure() bool {
	return s.waitingBytes > 0 || s.shouldCompress() || s.bytesToEvict() > 0 || s.stateBytes > s.stateLimit()+s.Batch
}

// isSendingBlocked reports whether no send may start until a stalled one returns. Each queue
// would otherwise start one beyond the limit, as soon as that of the previous queue has stalled.
func (s *snapshot) isSendingBlocked() bool {
	return min(s.usedBytes()-s.Total, s.sendingBytes-s.unstalledSendingBytes) > s.Total/overrunDivisor
}

// decideAdmission returns nil to admit a request, errWait, or the reason to refuse it. isMultiTenant is set if there can be other tenants.
func (s *snapshot) decideAdmission(tenant *TenantQuota, size int, isMultiTenant bool) error {
	own := &tenant.totals
	quarantine := tenant.usage.backlogs[Quarantine]
	stalled := own.stalledCount > 0 || (quarantine.Stalled && quarantine.Bytes > s.MaxIsolatedBytes)
	required, used := s.requiredBytes()+size, s.usedBytes()+size
	switch {
	case stalled && isMultiTenant && required > s.stalledTenantLimit && (required > s.evictionThreshold || own.bytes-tenant.usage.fixedBytes > s.minTenantBytes):
		// The rest is reserved for tenants whose queues are not stalled.
		return ErrFull
	case used <= s.admissionLimit:
		return nil
	case stalled && required > s.admissionLimit:
		return ErrFull
	case own.bytes+size <= (s.Total-s.usedBytes())/tenantDivisor:
		return nil
	case s.isSendingBlocked() && s.stateBytes <= s.stateLimit():
		// Waiting can free no memory.
		return ErrFullOfOtherSpans
	case s.drainingBytes+s.incomingBytes > 0, s.evictableBytes > 0 && s.excessBytes() > 0, s.stateBytes > s.stateLimit():
		return errWait
	case used <= s.Total || s.blockedBytes == 0:
		// With nothing left to wait for, even a request larger than the limit is admitted.
		return nil
	case own.blockedBytes > s.MaxIsolatedBytes:
		return ErrFull
	}
	return ErrFullOfOtherSpans
}

// availableSendBytes returns how much pdata a queue may decode, or 0 if it has to wait.
// One batch at a time may exceed the limit, or a full memory could never be emptied.
func (s *snapshot) availableSendBytes(minBytes, maxBytes int, stalled, sending bool) int {
	if s.isSendingBlocked() {
		return 0
	}
	free := s.Total - s.usedBytes()
	if (sending && free-minBytes < s.Total/firstBatchDivisor) || (minBytes > free && (s.unstalledSendingBytes > 0 || (stalled && s.sendingBytes > 0))) {
		return 0
	}
	return max(min(maxBytes, free/batchDivisor), minBytes)
}
