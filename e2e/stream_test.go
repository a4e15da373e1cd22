package e2e

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

// startStream sends about 3,000 spans a second in the background, and retries refused requests. Each run is
// split in two, and its second part follows up to a second later, so that some runs cross a release or a
// restart. finish sends the pending second parts.
func startStream(t *testing.T, sender *harness.Sender, load *harness.Load) (finish func()) {
	const interval, runsPerRequest, maxLag = 20 * time.Millisecond, 10, 50
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		random, ticker := rand.New(rand.NewPCG(1, 2)), time.NewTicker(interval)
		defer ticker.Stop()
		var due [maxLag][]ptrace.Span
		var err error
		for i, last := 0, maxLag; i < last && err == nil; i++ {
			if ctx.Err() == nil {
				<-ticker.C
				last = i + maxLag
				for range runsPerRequest {
					spans := load.Run().Spans()
					cut, later := random.IntN(len(spans)), (i+random.IntN(maxLag))%maxLag
					due[i%maxLag] = append(due[i%maxLag], spans[:cut]...)
					due[later] = append(due[later], spans[cut:]...)
				}
			}
			err = sender.Deliver(harness.Request(due[i%maxLag]...))
			due[i%maxLag] = nil
		}
		done <- err
	}()
	return func() {
		t.Helper()
		cancel()
		require.NoError(t, <-done)
	}
}
