package memorylimit

// Change is a change in a tenant's memory, in bytes.
type Change struct {
	// Incoming is what has been admitted, and has yet to reach its shard.
	Incoming int
	// Held is what waits for a decision. Uncompressed is the part of it that
	// compression has not processed yet.
	Held, Uncompressed int
	// Released is the resources and scopes that only released spans still have.
	Released int
}

// Add adds another change to c.
func (c *Change) Add(o Change) {
	c.Incoming += o.Incoming
	c.Held += o.Held
	c.Uncompressed += o.Uncompressed
	c.Released += o.Released
}

// Destination names one of a tenant's send queues.
type Destination int

// The destinations.
const (
	Main Destination = iota
	Quarantine
	DestinationCount
)

// Backlog is the state of a send queue.
type Backlog struct {
	// Bytes is the memory of its spans. IsolatedBytes is that of its isolated items.
	Bytes, IsolatedBytes int
	// Stalled is set while the next consumer accepts nothing from it.
	Stalled bool
}

// tenantOverhead is about what a tenant's queues, timers and tables take.
const tenantOverhead = 3 << 10

// tenantUsage is one tenant's memory.
type tenantUsage struct {
	Change
	// fixedBytes is tenantOverhead and the size of the tenant's identity.
	fixedBytes int
	backlogs   [DestinationCount]Backlog
	// sending is the pdata that the next consumer has from each queue.
	sending [DestinationCount]int
}

// totals sum up some tenants' memory.
type totals struct {
	bytes, incomingBytes, uncompressedBytes int
	// evictableBytes would be sent if it were released, drainingBytes is about to be freed,
	// and blockedBytes waits for a consumer that doesn't accept it.
	evictableBytes, drainingBytes, blockedBytes int
	// sendingBytes is the pdata that the next consumer has now, and unstalledSendingBytes the part from queues that are not stalled.
	sendingBytes, unstalledSendingBytes int
	// stalledCount counts tenants.
	stalledCount int
}

func (u *tenantUsage) totals() totals {
	t := totals{bytes: u.fixedBytes + u.Incoming + u.Held + u.Released, incomingBytes: u.Incoming, uncompressedBytes: u.Uncompressed}
	for destination, backlog := range u.backlogs {
		sending := u.sending[destination]
		t.sendingBytes += sending
		t.bytes += backlog.Bytes + sending
		if backlog.Stalled {
			t.blockedBytes += backlog.Bytes + sending
		} else {
			t.blockedBytes += backlog.IsolatedBytes
			t.drainingBytes += backlog.Bytes - backlog.IsolatedBytes + sending
			t.unstalledSendingBytes += sending
		}
	}
	if t.drainingBytes > 0 {
		t.drainingBytes += u.Released
	} else {
		t.blockedBytes += u.Released
	}
	if u.backlogs[Main].Stalled {
		t.blockedBytes += u.Held + u.fixedBytes
		t.stalledCount = 1
	} else {
		t.evictableBytes = u.Held
	}
	return t
}

func (t *totals) add(o *totals, sign int) {
	t.bytes += sign * o.bytes
	t.incomingBytes += sign * o.incomingBytes
	t.uncompressedBytes += sign * o.uncompressedBytes
	t.evictableBytes += sign * o.evictableBytes
	t.drainingBytes += sign * o.drainingBytes
	t.blockedBytes += sign * o.blockedBytes
	t.sendingBytes += sign * o.sendingBytes
	t.unstalledSendingBytes += sign * o.unstalledSendingBytes
	t.stalledCount += sign * o.stalledCount
}
