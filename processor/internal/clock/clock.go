// Package clock is the processor's monotonic clock. A time is an offset from the clock's
// start, which takes a third of a time.Time's memory and has no pointer.
package clock

import (
	"math"
	"time"
)

// Never is later than any offset.
const Never = time.Duration(math.MaxInt64)

// Clock is safe for concurrent use.
type Clock struct{ start time.Time }

// New starts a clock.
func New() Clock { return Clock{time.Now()} }

// Now returns the current offset.
func (c Clock) Now() time.Duration { return time.Since(c.start) }

// At returns the offset of a wall time, which may be from before this process. A time
// in the future, as after the wall clock was set back, gives the current offset.
func (c Clock) At(t time.Time) time.Duration { return c.Now() - min(max(time.Since(t), 0), Never/2) }

// Time is the inverse of [Clock.At], by the current wall clock.
func (c Clock) Time(offset time.Duration) time.Time { return time.Now().Add(offset - c.Now()) }

// Before is the inverse of [After].
func Before(offset, wait time.Duration) time.Duration { return offset - min(wait, Never/2) }

// After returns offset plus wait. It caps wait, so that no setting can overflow the sum.
func After(offset, wait time.Duration) time.Duration { return offset + min(wait, Never/2) }
