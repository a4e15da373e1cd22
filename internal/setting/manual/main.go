// Command manual prints docs/configuration.md. Keys, types and defaults come from the default configuration, and
// descriptions from its fields' doc comments.
package main

import (
	_ "embed"
	"fmt"
	"log"
	"math"
	"os"
	"reflect"
	"regexp"
	"runtime/debug"
	"strings"
	"text/template"
	"time"

	"go.opentelemetry.io/collector/component"

	validator "github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/fielddoc"
)

//go:embed configuration.md.tmpl
var page string

// A setting is one key of the configuration. Path includes the keys of its ancestors.
type setting struct {
	Key, Path, Type, Default, Description string
	Children                              []setting
}

// Descendants returns the settings within s, in preorder.
func (s setting) Descendants() (descendants []setting) {
	for _, child := range s.Children {
		descendants = append(append(descendants, child), child.Descendants()...)
	}
	return descendants
}

func main() {
	// The default of memory_limit_mib depends on GOMEMLIMIT.
	debug.SetMemoryLimit(math.MaxInt64)
	w := walker{pathByType: map[reflect.Type]string{}}
	settings := w.listSettings("", reflect.ValueOf(validator.NewFactory().CreateDefaultConfig()).Elem())
	functions := template.FuncMap{"joinLines": strings.NewReplacer("\n", " ").Replace}
	if err := template.Must(template.New("page").Funcs(functions).Parse(page)).Execute(os.Stdout, settings); err != nil {
		log.Fatal(err)
	}
}

type walker struct {
	// pathByType has the first path of each struct. Later settings of that type refer to it.
	pathByType map[reflect.Type]string
}

func (w *walker) listSettings(parentPath string, config reflect.Value) (settings []setting) {
	w.pathByType[config.Type()] = parentPath
	descriptions, err := fielddoc.Read(config.Type())
	if err != nil {
		log.Fatal(err)
	}
	for field, value := range config.Fields() {
		switch key := field.Tag.Get("mapstructure"); key {
		case "":
		case ",squash":
			settings = append(settings, w.listSettings(parentPath, value)...)
		default:
			if descriptions != nil && descriptions[field.Name] == "" {
				log.Fatalf("%s.%s needs a doc comment that starts with its name", config.Type(), field.Name)
			}
			s := setting{
				Key: key, Path: strings.TrimPrefix(parentPath+"."+key, "."), Type: formatType(field.Type),
				Default: formatDefault(value), Description: descriptions[field.Name],
			}
			w.addChildren(&s, value)
			settings = append(settings, s)
		}
	}
	return settings
}

// addChildren describes the keys of value if it is a struct, or a map or slice of structs.
func (w *walker) addChildren(s *setting, value reflect.Value) {
	path := s.Path
	if suffix, isCollection := map[reflect.Kind]string{reflect.Map: ".<name>", reflect.Slice: "[]"}[value.Kind()]; isCollection {
		path += suffix
		value = reflect.Zero(value.Type().Elem())
	}
	if firstPath, isDescribed := w.pathByType[value.Type()]; isDescribed {
		s.Description += fmt.Sprintf(" Its keys are described under `%s`.", firstPath)
	} else if value.Kind() == reflect.Struct {
		s.Children = w.listSettings(path, value)
	}
}

func formatType(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return "duration"
	case t == reflect.TypeFor[component.ID]():
		return "component id"
	case t.Kind() == reflect.Pointer:
		return formatType(t.Elem())
	}
	return map[reflect.Kind]string{
		reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer", reflect.Float64: "number",
		reflect.String: "string", reflect.Slice: "list", reflect.Map: "map", reflect.Struct: "map",
	}[t.Kind()]
}

// zeroUnits matches the "0m0s" of "1h0m0s" and the "0s" of "5m0s".
var zeroUnits = regexp.MustCompile(`(h)0m0s$|(m)0s$`)

// formatDefault returns value in YAML, or "" if it is unset or a struct.
func formatDefault(value reflect.Value) string {
	switch kind := value.Kind(); {
	case value.Type() == reflect.TypeFor[time.Duration]():
		return zeroUnits.ReplaceAllString(fmt.Sprint(value), "$1$2")
	case kind == reflect.Struct, value.IsZero() && kind != reflect.Bool && !value.CanInt() && !value.CanFloat():
		return ""
	}
	return fmt.Sprint(value)
}
