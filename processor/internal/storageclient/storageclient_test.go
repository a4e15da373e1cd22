package storageclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"
)

var (
	extensionID = component.MustNewIDWithName("file_storage", "spans")
	processorID = component.MustNewID("gen_ai_validator")
)

type host map[component.ID]component.Component

func (h host) GetExtensions() map[component.ID]component.Component { return h }

type lifecycle struct {
	component.StartFunc
	component.ShutdownFunc
}

type extensionFunc struct {
	lifecycle
	get func() (storage.Client, error)
}

func (e extensionFunc) GetClient(context.Context, component.Kind, component.ID, string) (storage.Client, error) {
	return e.get()
}

// localFileStorage has the name and the fields of file_storage's type. The tests
// in e2e use the real one, which this module doesn't depend on.
type localFileStorage struct {
	extensionFunc
	cfg *struct{ Directory string }
}

type walkFunc struct {
	storage.Client
	walk func(storage.WalkFunc) error
}

func (w walkFunc) Walk(_ context.Context, visit storage.WalkFunc) error { return w.walk(visit) }

func TestOpenNamesTheExtensionInEachError(t *testing.T) {
	for message, extensions := range map[string]host{
		"not among service::extensions": {},
		"not a storage extension":       {extensionID: lifecycle{}},
		"no permission":                 {extensionID: extensionFunc{get: func() (storage.Client, error) { return nil, errors.New("no permission") }}},
		"corrupt (bad page); move it":   {extensionID: extensionFunc{get: func() (storage.Client, error) { panic("bad page") }}},
	} {
		_, err := Open(t.Context(), extensions, extensionID, processorID, "")
		require.ErrorContains(t, err, message)
		assert.ErrorContains(t, err, `"file_storage/spans"`)
	}
}

func TestWalk(t *testing.T) {
	stop := errors.New("stop")
	oneRecord := walkFunc{walk: func(visit storage.WalkFunc) error {
		_, err := visit("key", []byte("value"))
		return err
	}}
	err := Walk(t.Context(), oneRecord, func(key string, value []byte) error { return fmt.Errorf("%s=%s: %w", key, value, stop) })
	require.EqualError(t, err, "key=value: stop")
	require.ErrorIs(t, err, stop)

	require.ErrorIs(t, Walk(t.Context(), walkFunc{walk: func(storage.WalkFunc) error { panic("bad page") }}, nil), ErrCorrupt)
	require.ErrorContains(t, Walk(t.Context(), struct{ storage.Client }{}, nil), "can't list its keys")
}

func TestFilePath(t *testing.T) {
	extension := &localFileStorage{cfg: &struct{ Directory string }{"data"}}
	path, _ := getFilePath(extension, component.MustNewIDWithName("gen_ai_validator", "eu/é-1.a"), "correlation")
	assert.Equal(t, filepath.Join("data", "processor_gen_ai_validator_eu~002F~00E9-1.a_correlation"), path)

	type otherStorage localFileStorage
	for _, other := range []storage.Extension{extensionFunc{}, &localFileStorage{}, (*otherStorage)(extension)} {
		_, known := getFilePath(other, processorID, "")
		assert.False(t, known, "%T", other)
	}
}

// fileOptions are those of file_storage.
var fileOptions = &bbolt.Options{NoSync: true, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}

// makeFile returns the used part of a file with records, and with pages that deleted ones have freed.
func makeFile(t *testing.T, random *rand.Rand, records, maxSize int) []byte {
	db, err := bbolt.Open(filepath.Join(t.TempDir(), "file"), 0o600, fileOptions)
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()
	key := func(i int) []byte { return fmt.Appendf(nil, "request/%016x", i) }
	for i := range records {
		require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("default"))
			require.NoError(t, err)
			return errors.Join(bucket.Delete(key(random.IntN(2*i+1))), bucket.Put(key(i), bytes.Repeat([]byte("x"), random.IntN(maxSize))))
		}))
	}
	content, err := os.ReadFile(db.Path())
	require.NoError(t, err)
	return bytes.Clone(content[:(len(bytes.TrimRight(content, "\x00"))/os.Getpagesize()+1)*os.Getpagesize()])
}

// openFile opens a file through Open. If that succeeds, the file is used as
// file_storage would use it, so undetected corruption crashes the test.
func openFile(t *testing.T, directory string, content []byte) error {
	path := filepath.Join(directory, "processor_gen_ai_validator_")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	extension := &localFileStorage{cfg: &struct{ Directory string }{directory}}
	extension.get = func() (storage.Client, error) { return storage.NewNopClient(), nil }
	if _, err := Open(t.Context(), host{extensionID: extension}, extensionID, processorID, ""); err != nil {
		require.ErrorIs(t, err, ErrCorrupt)
		require.ErrorContains(t, err, path)
		return err
	}
	db, err := bbolt.Open(path, 0o600, fileOptions)
	require.NoError(t, err)
	require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte("default"))
		require.NoError(t, err)
		require.NoError(t, bucket.ForEach(func(key, value []byte) error {
			assert.True(t, bytes.Equal(bytes.Clone(value), bucket.Get(key)), "%q", key)
			return nil
		}))
		return bucket.Put([]byte("request/new"), []byte("x"))
	}))
	return db.Close()
}

func TestCorruptFileIsRefusedOrSafeToUse(t *testing.T) {
	random, directory := rand.New(rand.NewPCG(1, 1)), t.TempDir()
	for _, shape := range []struct{ records, maxSize int }{{3, 100}, {20, 20_000}, {300, 1000}} {
		whole := makeFile(t, random, shape.records, shape.maxSize)
		require.NoError(t, openFile(t, directory, whole))
		var cut, zeroed int
		for range 30 {
			if openFile(t, directory, whole[:random.IntN(len(whole))]) != nil {
				cut++
			}
		}
		for range 150 {
			// The start of a page has its structure, so half of the ranges begin there.
			from := random.IntN(len(whole))
			if random.IntN(2) == 0 {
				from += random.IntN(64) - from%os.Getpagesize()
			}
			content := slices.Clone(whole)
			clear(content[from:min(from+64<<random.IntN(10), len(content))])
			if openFile(t, directory, content) != nil {
				zeroed++
			}
		}
		assert.Positive(t, cut, shape)
		assert.Positive(t, zeroed, shape)
	}
}

func TestZeroedFirstKeyIsRefused(t *testing.T) {
	content := makeFile(t, rand.New(rand.NewPCG(1, 1)), 300, 1000)
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true})
	require.NoError(t, err)
	require.NoError(t, db.View(func(tx *bbolt.Tx) error {
		key, value := tx.Bucket([]byte("default")).Cursor().First()
		require.NotEmpty(t, value)
		// Only in a leaf page does the value follow the key.
		content = bytes.ReplaceAll(content, slices.Concat(key, value), slices.Concat(make([]byte, len(key)), value))
		return nil
	}))
	require.NoError(t, db.Close())
	assert.ErrorContains(t, openFile(t, t.TempDir(), content), "first key")
}

func TestEmptyFileIsNew(t *testing.T) {
	assert.NoError(t, openFile(t, t.TempDir(), nil))
}
