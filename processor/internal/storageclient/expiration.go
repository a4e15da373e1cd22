package storageclient

import (
	"math"
	"reflect"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"
)

// GetExpiration returns how long client keeps a key after its last write. No interface exposes
// that, so it is read from the client of redis_storage by reflection. Any other keeps keys forever.
func GetExpiration(client storage.Client) time.Duration {
	if field := findField(client, "expiration"); field.CanInt() && field.Int() > 0 {
		return time.Duration(field.Int())
	}
	return math.MaxInt64
}

// findField returns the zero value if client has no field with name.
func findField(client storage.Client, name string) reflect.Value {
	value := reflect.Indirect(reflect.ValueOf(client))
	if value.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	// A promoted field belongs to a client that this one wraps, and may be behind a nil pointer.
	if field, found := value.Type().FieldByName(name); found && len(field.Index) == 1 {
		return value.Field(field.Index[0])
	}
	return reflect.Value{}
}
