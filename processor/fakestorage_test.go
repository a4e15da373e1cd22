package processor_test

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
)

// A fakeStorage is a storage extension in memory, for faults that are hard to cause in
// a real one. The end-to-end tests use file_storage and Redis.
type fakeStorage struct {
	component.StartFunc
	component.ShutdownFunc
	*streamtest.Storage
	// unwalkable hides Walk from the store's clients.
	unwalkable bool
}

func newFakeStorage() *fakeStorage { return newFakeStorageWith(nil) }

func newFakeStorageWith(records map[string][]byte) *fakeStorage {
	return &fakeStorage{Storage: streamtest.NewStorage(records)}
}

func loadFakeStorage(t *testing.T, path string) *fakeStorage {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var records map[string][]byte
	require.NoError(t, json.Unmarshal(data, &records))
	return newFakeStorageWith(records)
}

// snapshot returns the storage that the next process would find if this one crashed now.
func (s *fakeStorage) snapshot() *fakeStorage { return newFakeStorageWith(s.Records()) }

// listKeys returns the keys with prefix, except "state", which is never deleted.
func (s *fakeStorage) listKeys(prefix string) []string {
	return slices.DeleteFunc(s.Keys(), func(key string) bool { return !strings.HasPrefix(key, prefix) || key == "state" })
}

// onRead calls read with the key of each Get. An error from it fails the batch.
func (s *fakeStorage) onRead(read func(key string) error) {
	s.Before = func(_ context.Context, ops []*storage.Operation) error {
		for _, op := range ops {
			if op.Type != storage.Get {
				continue
			}
			if err := read(op.Key); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s *fakeStorage) GetClient(context.Context, component.Kind, component.ID, string) (storage.Client, error) {
	if s.unwalkable {
		return struct{ storage.Client }{s}, nil
	}
	return s, nil
}
