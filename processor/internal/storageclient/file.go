package storageclient

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"
)

// escapedCharacters matches what file_storage escapes in a file's name.
var escapedCharacters = regexp.MustCompile(`[^\w.-]`)

// getFilePath returns the file that file_storage would open for a client. No interface
// exposes its directory, so that is read from its configuration by reflection. For any
// other extension, or a file_storage with other fields, known is false.
func getFilePath(extension storage.Extension, processorID component.ID, name string) (path string, known bool) {
	value := reflect.ValueOf(extension)
	for _, field := range [...]string{"cfg", "Directory"} {
		value = reflect.Indirect(value)
		if value.Kind() != reflect.Struct {
			return "", false
		}
		value = value.FieldByName(field)
	}
	if value.Kind() != reflect.String || reflect.Indirect(reflect.ValueOf(extension)).Type().Name() != "localFileStorage" {
		return "", false
	}
	file := fmt.Sprintf("processor_%s_%s", processorID.Type(), processorID.Name())
	if name != "" {
		file += "_" + name
	}
	file = escapedCharacters.ReplaceAllStringFunc(file, func(character string) string { return fmt.Sprintf("~%04X", []rune(character)[0]) })
	return filepath.Join(value.String(), file), true
}

// checkFile reads a bbolt file's tree before file_storage does. When bbolt opens
// a file for writing, it scans the tree on a goroutine of its own, where a panic
// can't be recovered. In read-only mode it uses the caller's goroutine.
//
// Other errors, such as a lock or a missing permission, are left for the extension to report.
func checkFile(path string) error {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return nil // The extension creates the file, or says why it can't.
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if _, fromSystem := errors.AsType[syscall.Errno](err); fromSystem || errors.Is(err, bolterrors.ErrTimeout) {
		return nil
	}
	if err == nil {
		defer func() { _ = db.Close() }() // Nothing was written.
		err = db.View(func(tx *bbolt.Tx) error {
			return tx.ForEach(checkBucket)
		})
	}
	if err != nil {
		return corruptionError{err}
	}
	return nil
}

func checkBucket(name []byte, bucket *bbolt.Bucket) error {
	// A cursor would loop forever in an inline bucket whose header is zeroed.
	if bucket == nil || (bucket.Root() == 0 && bucket.Stats().InlineBucketInuse == 0) {
		return fmt.Errorf("bucket %q has no root page", name)
	}
	var previous []byte
	search := bucket.Cursor()
	return bucket.ForEach(func(key, value []byte) error {
		// The search tests the keys in the inner pages, which a scan skips.
		found, _ := search.Seek(key)
		if bytes.Compare(previous, key) >= 0 || !bytes.Equal(found, key) {
			return fmt.Errorf("the keys of bucket %q are out of order", name)
		}
		// A partly zeroed first key passes both tests, but is below its key in the inner page, and bbolt panics.
		if previous == nil && bytes.IndexByte(key, 0) >= 0 && bucket.Stats().BranchPageN > 0 {
			return fmt.Errorf("the first key of bucket %q has a zero byte", name)
		}
		previous = key
		if len(value) > 0 {
			runtime.KeepAlive(value[len(value)-1]) // It faults if the file ends before the value does.
		}
		return nil
	})
}
