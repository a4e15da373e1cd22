package logqueue

import (
	"context"
	"sync/atomic"

	"go.opentelemetry.io/collector/consumer"
)

// A Pipeline is the rest of a logs pipeline, which is called only between Start and Stop. It is safe for concurrent use.
type Pipeline struct {
	next    consumer.Logs
	started context.Context
	stopped context.Context
	// hasAccepted is set once next has accepted a request.
	hasAccepted atomic.Bool
	// Start and Stop may be called more than once. Stop cancels the calls in progress.
	Start, Stop context.CancelFunc
}

// NewPipeline returns a pipeline that has not started.
func NewPipeline(next consumer.Logs) *Pipeline {
	p := &Pipeline{next: next}
	p.started, p.Start = context.WithCancel(context.Background())
	p.stopped, p.Stop = context.WithCancel(context.Background())
	return p
}
