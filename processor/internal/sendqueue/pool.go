package sendqueue

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
)

// Settings are the same for all queues.
type Settings struct {
	Next     consumer.Traces
	Rules    *rule.Set
	Repairs  record.Repairs
	Retry    configretry.BackOffConfig
	Limits   memorylimit.Limits
	Clock    clock.Clock
	Observer Observer
	// Linger is how long a batch waits to fill, so that shards which release at
	// the same time share it.
	Linger time.Duration
}

// Observer is notified of failures. It must be safe for concurrent use.
type Observer interface {
	// RecordRetry is called for each batch of which some spans will be sent again.
	RecordRetry(err error)
	// RecordRecovery is called when no span is being retried any more.
	RecordRecovery()
	// LogLoss is called for the lost spans of one service and batch.
	LogLoss(Loss)
}

// Loss describes spans that the next consumer did not accept, and that are not retried.
type Loss struct {
	Service string
	Spans   int
	// Trace and Err are those of the first span.
	Trace pcommon.TraceID
	Err   error
	// GivenUp is set if Err is not permanent, but the retries are exhausted.
	GivenUp bool
}

// Pool runs the sender goroutines of all queues. It is safe for concurrent use.
type Pool struct {
	Settings
	ctx    context.Context
	cancel context.CancelFunc
	// rejectionBudget is here since a queue exists only while its tenant has spans.
	rejectionBudget rejectionBudget

	mu      sync.Mutex
	senders sync.WaitGroup
	// retryingCount is the number of queues that have failed spans.
	retryingCount int
}

// New returns a pool without queues.
func New(settings Settings) *Pool {
	p := &Pool{Settings: settings}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Stop abandons all spans, and returns once the next consumer has returned.
func (p *Pool) Stop() {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.senders.Wait()
}

func (p *Pool) startSender(send func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() == nil {
		p.senders.Go(send)
	}
}

// setRetrying records that a queue has begun or ceased to have failed spans.
func (p *Pool) setRetrying(isRetrying bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isRetrying {
		p.retryingCount++
		return
	}
	p.retryingCount--
	if p.retryingCount == 0 && p.ctx.Err() == nil {
		p.Observer.RecordRecovery()
	}
}
