package reuse

const (
	// A buffer is underused if less than 1/minUseDivisor of its capacity is used.
	minUseDivisor = 4
	// maxUnderuseCount amortizes the cost of growing a buffer again.
	maxUnderuseCount = 64
)

// Utilization decides when to drop a pooled buffer that one large input has grown. A [sync.Pool] frees
// only idle buffers, so small inputs would keep it alive indefinitely. The zero value is ready for use.
type Utilization struct{ underuseCount int }

// RecordUse records that length of the buffer's capacity was used, and reports whether to keep the buffer.
// A buffer whose capacity is at most smallCapacity is always kept.
func (u *Utilization) RecordUse(length, capacity, smallCapacity int) (shouldKeep bool) {
	if capacity <= smallCapacity || length >= capacity/minUseDivisor {
		u.underuseCount = 0
		return true
	}
	// The count starts again for the buffer that replaces a dropped one.
	u.underuseCount = (u.underuseCount + 1) % maxUnderuseCount
	return u.underuseCount != 0
}
