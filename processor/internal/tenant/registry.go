package tenant

import (
	"context"
	"errors"
	"sync"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
)

// Refusals are plain errors, which senders retry.
var (
	ErrStopped = errors.New("gen_ai_validator is not running")
	ErrTooMany = errors.New("gen_ai_validator holds spans of as many tenants as metadata_cardinality_limit allows")
)

// State exists while a tenant has spans in the processor. Trace state and the index
// don't need it, so they outlive an idle tenant's slot. Its parts are safe for
// concurrent use.
type State struct {
	ID         correlate.Tenant
	Identity   Identity
	Memory     *memorylimit.TenantQuota
	Scopes     resourcescope.Table
	SendQueues [memorylimit.DestinationCount]*sendqueue.Queue

	registry *Registry
	// spans is guarded by the registry's lock.
	spans int
}

// Unref records that some spans have left the processor, or have been refused.
func (s *State) Unref(spans int) { s.registry.unref(s, spans) }

// Registry has the tenants' states. It is safe for concurrent use.
type Registry struct {
	limit   int
	budget  *memorylimit.Budget
	senders *sendqueue.Pool
	onDone  func(sendqueue.Outcome)

	mu     sync.Mutex
	states map[correlate.Tenant]*State
	closed bool
	// empty is closed when the last tenant leaves. It is nil while nobody waits for that.
	empty chan struct{}
}

// NewRegistry returns an empty registry. limit is zero for none. onDone is called for the spans that have left a send queue.
func NewRegistry(limit int, budget *memorylimit.Budget, senders *sendqueue.Pool, onDone func(sendqueue.Outcome)) *Registry {
	return &Registry{limit: limit, budget: budget, senders: senders, onDone: onDone, states: map[correlate.Tenant]*State{}}
}

// Ref returns a tenant's state, and keeps it for some spans. Those that are
// recovered from storage have been accepted already, and are never refused.
func (r *Registry) Ref(identity Identity, spans int, recovered bool) (*State, error) {
	id := identity.ID()
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.states[id]
	switch {
	case recovered:
	case r.closed:
		return nil, ErrStopped
	case state == nil && r.limit > 0 && len(r.states) >= r.limit && len(r.states)-r.budget.Stalled() >= r.limit:
		// Stalled tenants would keep their slots indefinitely. The memory limit bounds their number.
		return nil, ErrTooMany
	}
	if state == nil {
		state = r.newState(id, identity)
		r.states[id] = state
	}
	state.spans += spans
	return state, nil
}

func (r *Registry) newState(id correlate.Tenant, identity Identity) *State {
	s := &State{ID: id, Identity: identity, Memory: r.budget.NewTenantQuota(len(identity)), registry: r}
	for destination := range memorylimit.DestinationCount {
		s.SendQueues[destination] = r.senders.NewQueue(id, destination, s.Memory, identity.Context, func(done sendqueue.Outcome) {
			r.onDone(done)
			s.Memory.Add(s.Scopes.Unref(done.Scopes))
			s.Unref(done.Accepted + done.Lost)
		})
	}
	return s
}

func (r *Registry) unref(s *State, spans int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.spans -= spans
	if s.spans > 0 || spans == 0 {
		return
	}
	s.Memory.Close()
	delete(r.states, s.ID)
	if len(r.states) == 0 && r.empty != nil {
		close(r.empty)
		r.empty = nil
	}
}

// FindMainQueue returns the send queue of a tenant's ordinary spans, or nil if it has no spans.
func (r *Registry) FindMainQueue(identity Identity) *sendqueue.Queue {
	id := identity.ID()
	r.mu.Lock()
	defer r.mu.Unlock()
	if state := r.states[id]; state != nil {
		return state.SendQueues[memorylimit.Main]
	}
	return nil
}

// Close refuses further requests, and retries all failed spans at once.
func (r *Registry) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for _, state := range r.states {
		for _, queue := range state.SendQueues {
			queue.RetryNow()
		}
	}
}

// WaitUntilEmpty returns once no tenant has spans left, or ctx ends.
func (r *Registry) WaitUntilEmpty(ctx context.Context) {
	empty := make(chan struct{})
	r.mu.Lock()
	if len(r.states) == 0 {
		close(empty)
	} else {
		r.empty = empty
	}
	r.mu.Unlock()
	select {
	case <-empty:
	case <-ctx.Done():
	}
}
