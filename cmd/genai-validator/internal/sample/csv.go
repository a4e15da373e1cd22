package sample

import (
	"bytes"
	"encoding/csv"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

// marshalPhoenixCSV writes a column per attribute. formatValue writes the values that are not strings.
func marshalPhoenixCSV(formatValue func(any) string) func(ptrace.Traces) []byte {
	return func(traces ptrace.Traces) []byte {
		var rows []object
		columns := map[string]bool{}
		for _, s := range listSpans(traces) {
			row := toPhoenixRecord(s)
			for _, nested := range []string{"context", "attributes"} {
				for key, value := range row[nested].(object) {
					row[nested+"."+key] = value
				}
				delete(row, nested)
			}
			for column := range row {
				columns[column] = true
			}
			rows = append(rows, row)
		}
		table := [][]string{slices.Sorted(maps.Keys(columns))}
		for _, row := range rows {
			var cells []string
			for _, column := range table[0] {
				cells = append(cells, formatCell(row[column], formatValue))
			}
			table = append(table, cells)
		}
		var text bytes.Buffer
		if err := csv.NewWriter(&text).WriteAll(table); err != nil {
			panic(err)
		}
		return text.Bytes()
	}
}

func formatCell(value any, formatValue func(any) string) string {
	if text, isString := value.(string); isString || value == nil {
		return text
	}
	return formatValue(value)
}

func formatJSON(value any) string { return string(marshal(value)) }

var pythonEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`)

// formatPython returns Python's repr of value. Integers are floats, as in a column of pandas with missing values.
func formatPython(value any) string {
	var items []string
	switch value := value.(type) {
	case nil:
		return "None"
	case bool:
		return map[bool]string{true: "True", false: "False"}[value]
	case int64:
		return strconv.FormatInt(value, 10) + ".0"
	case string:
		return "'" + pythonEscaper.Replace(value) + "'"
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			items = append(items, formatPython(key)+": "+formatPython(value[key]))
		}
		return "{" + strings.Join(items, ", ") + "}"
	case []object:
		for _, element := range value {
			items = append(items, formatPython(element))
		}
	case []any:
		for _, element := range value {
			items = append(items, formatPython(element))
		}
	default:
		return formatJSON(value)
	}
	return "[" + strings.Join(items, ", ") + "]"
}
