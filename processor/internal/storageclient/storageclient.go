// Package storageclient opens and iterates over a storage extension. It returns an
// error for corrupt storage where the extension would crash the Collector.
package storageclient

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"
)

// ErrCorrupt marks storage that is permanently unreadable.
var ErrCorrupt = errors.New("corrupt")

// Open returns a processor's client of an extension. Its errors name the extension.
func Open(ctx context.Context, host component.Host, extensionID, processorID component.ID, name string) (client storage.Client, err error) {
	extension, found := host.GetExtensions()[extensionID]
	if !found {
		return nil, fmt.Errorf("the extension %q is not among service::extensions", extensionID)
	}
	store, ok := extension.(storage.Extension)
	if !ok {
		return nil, fmt.Errorf("%q is not a storage extension", extensionID)
	}
	if path, known := getFilePath(store, processorID, name); known {
		err = runWithRecover("its file "+path, func() error { return checkFile(path) })
	}
	if err == nil {
		err = runWithRecover("its data", func() (err error) {
			client, err = store.GetClient(ctx, component.KindProcessor, processorID, name)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("opening %q: %w", extensionID, err)
	}
	return client, nil
}

// Walk visits every record. A value is valid only during its visit. The caller
// adds the extension's name to an error.
func Walk(ctx context.Context, client storage.Client, visit func(key string, value []byte) error) error {
	walker, ok := client.(storage.Walker)
	if !ok {
		return errors.New("it can't list its keys (Walk), so held spans could not be recovered; use an extension that can, such as file_storage")
	}
	return runWithRecover("its data", func() error {
		return walker.Walk(ctx, func(key string, value []byte) ([]*storage.Operation, error) {
			return nil, visit(key, value)
		})
	})
}

// A corruptionError says what is invalid in the stored bytes.
type corruptionError struct{ error }

// runWithRecover calls read, and turns corruption of subject into an error that says what to do.
// Corruption shows as a corruptionError, a panic, or a fault in a memory-mapped file.
func runWithRecover(subject string, read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if _, fault := cause.(interface{ Addr() uintptr }); fault {
			cause = "a page is beyond the end of the file"
		} else if found, ok := errors.AsType[corruptionError](err); ok {
			cause = found
		}
		if cause != nil {
			err = fmt.Errorf("%s is %w (%v); move it elsewhere and restart, which discards the undelivered spans in it, or restore a copy",
				subject, ErrCorrupt, cause)
		}
	}()
	return read()
}
