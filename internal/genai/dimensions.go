package genai

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// Dimensions has the values of the resource attributes that are labels of metrics.
// It has their keys too, since the configured keys may change while a trace's state is stored.
type Dimensions string

// dimensionSeparator follows each key and each value.
const dimensionSeparator = "\x00"

func readDimensions(keys []string, resource pcommon.Map) Dimensions {
	var text strings.Builder
	for _, key := range keys {
		if value, found := resource.Get(key); found {
			text.WriteString(key + dimensionSeparator + strings.ReplaceAll(TruncateName(value.AsString()), dimensionSeparator, "_") + dimensionSeparator)
		}
	}
	return Dimensions(text.String())
}

// Get returns a key's value, or "".
func (d Dimensions) Get(key string) string {
	parts := strings.Split(string(d), dimensionSeparator)
	for i := 1; i < len(parts); i += 2 {
		if parts[i-1] == key {
			return parts[i]
		}
	}
	return ""
}
