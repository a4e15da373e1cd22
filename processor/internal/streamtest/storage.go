package streamtest

import (
	"context"
	"maps"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/extension/xextension/storage"
)

// Storage is a storage client in memory. It is safe for concurrent use.
type Storage struct {
	// Before, if set, is called before each transaction, and may fail it. After is
	// called after each that succeeds.
	Before func(context.Context, []*storage.Operation) error
	After  func()

	mu      sync.Mutex
	records map[string][]byte
	err     error
}

// NewStorage returns a client that has the given records.
func NewStorage(records map[string][]byte) *Storage {
	s := &Storage{records: map[string][]byte{}}
	maps.Copy(s.records, records)
	return s
}

// Records returns what the next process would find if this one died now.
func (s *Storage) Records() map[string][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.records)
}

// Keys returns the keys, sorted.
func (s *Storage) Keys() []string { return slices.Sorted(maps.Keys(s.Records())) }

// Fail fails all transactions but those that only delete, until it is called with nil.
func (s *Storage) Fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
}

// Get implements storage.Client.
func (s *Storage) Get(ctx context.Context, key string) ([]byte, error) {
	op := storage.GetOperation(key)
	err := s.Batch(ctx, op)
	return op.Value, err
}

// Set implements storage.Client.
func (s *Storage) Set(ctx context.Context, key string, value []byte) error {
	return s.Batch(ctx, storage.SetOperation(key, value))
}

// Delete implements storage.Client.
func (s *Storage) Delete(ctx context.Context, key string) error {
	return s.Batch(ctx, storage.DeleteOperation(key))
}

// Batch implements storage.Client.
func (s *Storage) Batch(ctx context.Context, ops ...*storage.Operation) (err error) {
	if s.Before != nil {
		err = s.Before(ctx, ops)
	}
	if err == nil {
		err = s.apply(ops)
	}
	if err == nil && s.After != nil {
		s.After()
	}
	return err
}

func (s *Storage) apply(ops []*storage.Operation) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil && slices.ContainsFunc(ops, func(op *storage.Operation) bool { return op.Type != storage.Delete }) {
		return s.err
	}
	for _, op := range ops {
		switch op.Type {
		case storage.Get:
			op.Value = slices.Clone(s.records[op.Key])
		case storage.Set:
			s.records[op.Key] = slices.Clone(op.Value)
		case storage.Delete:
			delete(s.records, op.Key)
		}
	}
	return nil
}

// Walk implements storage.Walker, for visits that change nothing.
func (s *Storage) Walk(_ context.Context, visit storage.WalkFunc) error {
	for key, value := range s.Records() {
		if _, err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

// Close implements storage.Client.
func (*Storage) Close(context.Context) error { return nil }
