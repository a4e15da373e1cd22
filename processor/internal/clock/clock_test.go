package clock

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOffsetsConvertToAndFromWallTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, start := New(), time.Now()
		<-time.After(time.Minute)
		assert.Equal(t, time.Minute, c.Now())
		assert.Equal(t, -time.Hour, c.At(start.Add(-time.Hour)))
		assert.WithinDuration(t, start.Add(-time.Hour), c.Time(-time.Hour), 0)
		assert.Equal(t, c.Now(), c.At(start.Add(time.Hour)), "a future time gives the current offset")
		assert.Negative(t, Before(c.At(time.Time{}), time.Hour), "the earliest offset can be reduced without overflow")
	})
}

func TestNoWaitOverflows(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	for _, offset := range []time.Duration{-century, 0, century} {
		for _, wait := range []time.Duration{time.Second, century, Never} {
			assert.Greater(t, After(offset, wait), offset)
			assert.Less(t, After(offset, wait), Never)
			assert.Equal(t, offset, Before(After(offset, wait), wait))
		}
	}
}
