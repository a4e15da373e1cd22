package storageclient

import (
	"bytes"
	"context"
	"reflect"

	"go.opentelemetry.io/collector/extension/xextension/storage"
)

const (
	// redisPackage has the major version, which fixes the signatures that a [ReadPipeline] calls.
	redisPackage = "github.com/redis/go-redis/v9"
	// redisNotFound is the text of redis.Nil, the error for a missing key.
	redisNotFound = "redis: nil"
)

// A ReadPipeline reads many keys of a redis_storage client in one round trip, whereas that client's
// Batch takes one for each. No interface exposes its connection pool, so this uses reflection.
type ReadPipeline struct {
	// client is a *redis.Client.
	client    reflect.Value
	keyPrefix string
}

// OpenReadPipeline returns nil unless client has the fields of redis_storage's client, and the pipeline reads what client has
// written to probeKey. Another version of the extension may encode keys or values differently. After an error, it may be called again.
func OpenReadPipeline(ctx context.Context, client storage.Client, probeKey string) (*ReadPipeline, error) {
	if p := newReadPipeline(client); p != nil {
		return p.verify(ctx, client, probeKey)
	}
	return nil, nil
}

// verify returns p if it agrees with client, and otherwise nil.
func (p *ReadPipeline) verify(ctx context.Context, client storage.Client, probeKey string) (verified *ReadPipeline, err error) {
	// Reflection panics at a method that is missing or has another signature.
	defer func() { _ = recover() }()
	// The value is not text, and is long enough for a client to compress it.
	value := bytes.Repeat([]byte{0, 0xff}, 8<<10)
	if err := client.Set(ctx, probeKey, value); err != nil {
		return nil, err
	}
	missing, present := storage.GetOperation(probeKey+"/missing"), storage.GetOperation(probeKey)
	if err := p.Read(ctx, missing, present); err != nil || missing.Value != nil || !bytes.Equal(present.Value, value) {
		return nil, err
	}
	return p, nil
}

func newReadPipeline(client storage.Client) *ReadPipeline {
	pointer, prefix := findField(client, "client"), findField(client, "prefix")
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() || prefix.Kind() != reflect.String {
		return nil
	}
	clientType := pointer.Type().Elem()
	if clientType.PkgPath() != redisPackage || clientType.Name() != "Client" {
		return nil
	}
	// The value of an unexported field can't have its methods called.
	return &ReadPipeline{reflect.NewAt(clientType, pointer.UnsafePointer()), prefix.String()}
}

// Read sets the value of each operation, to nil for a missing key.
func (p *ReadPipeline) Read(ctx context.Context, operations ...*storage.Operation) error {
	contextValue := reflect.ValueOf(&ctx).Elem()
	pipeline := p.client.MethodByName("Pipeline").Call(nil)[0]
	get := pipeline.MethodByName("Get")
	commands := make([]reflect.Value, len(operations))
	for i, operation := range operations {
		commands[i] = get.Call([]reflect.Value{contextValue, reflect.ValueOf(p.keyPrefix + operation.Key)})[0]
	}
	err, _ := reflect.TypeAssert[error](pipeline.MethodByName("Exec").Call([]reflect.Value{contextValue})[1])
	if err != nil && err.Error() != redisNotFound {
		return err
	}
	for i, command := range commands {
		value, err := command.Interface().(interface{ Bytes() ([]byte, error) }).Bytes()
		if err == nil {
			operations[i].Value = value
		} else if err.Error() != redisNotFound {
			return err
		}
	}
	return nil
}
