package setting

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
)

// CheckShape reports errors in raw that decoding into config would report without listing the allowed
// keys, or would miss: a duration without a unit is read as nanoseconds, and a fraction is truncated.
func CheckShape(raw map[string]any, config any) error {
	var problems Problems
	problems.checkShape("", raw, reflect.TypeOf(config).Elem())
	return errors.Join(problems...)
}

func (p *Problems) checkShape(path string, raw any, t reflect.Type) {
	switch value := raw.(type) {
	case map[string]any:
		fields := getFieldTypes(t)
		for _, key := range slices.Sorted(maps.Keys(value)) {
			keyPath := strings.TrimPrefix(path+"::"+key, "::")
			switch {
			case t.Kind() == reflect.Map:
				p.checkShape(keyPath, value[key], t.Elem())
			case fields[key] != nil:
				p.checkShape(keyPath, value[key], fields[key])
			case len(fields) > 0:
				p.Addf(keyPath, "unknown key; use one of %s", listKeys(fields))
			}
		}
	case []any:
		for i := 0; t.Kind() == reflect.Slice && i < len(value); i++ {
			p.checkShape(fmt.Sprintf("%s::%d", path, i), value[i], t.Elem())
		}
	case string, bool:
		if fields := getFieldTypes(t); len(fields) > 0 {
			p.Addf(path, "%v is not allowed; use a map with the keys %s", value, listKeys(fields))
		}
	case int, int64, float64:
		if t == reflect.TypeFor[time.Duration]() && !reflect.ValueOf(value).IsZero() {
			p.Addf(path, "%v has no unit; use a duration such as 500ms, 30s or 5m", value)
		} else if number, isFloat := value.(float64); isFloat && number != math.Trunc(number) && reflect.Zero(t).CanInt() {
			p.Addf(path, "%v is not allowed; use an integer", value)
		}
	}
}

func listKeys(fields map[string]reflect.Type) string {
	return strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
}

func getFieldTypes(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		switch field := t.Field(i); field.Tag.Get("mapstructure") {
		case "":
		case ",squash":
			maps.Copy(fields, getFieldTypes(field.Type))
		default:
			fields[field.Tag.Get("mapstructure")] = field.Type
		}
	}
	return fields
}
