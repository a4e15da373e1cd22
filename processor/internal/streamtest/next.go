package streamtest

import (
	"context"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Consumer is a consumer that keeps what it accepts. It is safe for concurrent use.
type Consumer struct {
	// Respond, if set, decides each request's result.
	Respond func(ptrace.Traces) error

	mu       sync.Mutex
	accepted []ptrace.Traces
}

// Capabilities implements consumer.Traces.
func (*Consumer) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

// ConsumeTraces implements consumer.Traces.
func (n *Consumer) ConsumeTraces(_ context.Context, request ptrace.Traces) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.Respond != nil {
		if err := n.Respond(request); err != nil {
			return err
		}
	}
	n.accepted = append(n.accepted, request)
	return nil
}

// Accepted returns the requests so far.
func (n *Consumer) Accepted() []ptrace.Traces {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.accepted)
}
