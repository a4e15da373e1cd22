package traceformat

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A CSVHeader converts the rows of Phoenix's CSV to span records. CSV has no types, so each column's name selects
// a converter. A spreadsheet rewrites cells that look like numbers or dates, so the converters reject lossy forms.
type CSVHeader struct {
	columns []csvColumn
	record  []byte
}

type csvColumn struct {
	name string
	// convert is nil for a column that is ignored.
	convert    cellConverter
	isRequired bool
}

// A cellConverter appends the JSON value of a cell that is not empty.
type cellConverter func(target []byte, cell string) ([]byte, error)

const (
	spanIDColumn    = "context.span_id"
	attributePrefix = "attributes."
)

// requiredColumns must be in the header, because a result without one of them would be wrong.
var requiredColumns = []string{"context.trace_id", spanIDColumn, "parent_id", "start_time", "end_time", "name", "span_kind"}

var fieldConverters = map[string]cellConverter{
	"context.trace_id": newIDConverter(32), spanIDColumn: newIDConverter(16), "parent_id": newIDConverter(16),
	"start_time": convertTime, "end_time": convertTime, "events": convertStructure, "attributes": convertStructure,
	"name": convertText, "span_kind": convertEnum, "status_code": convertEnum, "status_message": convertText,
}

// IsCSVHeader reports whether cells are the column names of Phoenix's spans. Its annotations have span ids too, but no times.
func IsCSVHeader(cells []string) bool {
	hasColumn := func(name string) bool {
		return slices.ContainsFunc(cells, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
	}
	return hasColumn(spanIDColumn) && (hasColumn("start_time") || hasColumn("span_kind"))
}

// ResemblesCSVHeader reports whether cells name a start time and a span's or a trace's id, in any spelling.
func ResemblesCSVHeader(cells []string) bool {
	hasColumn := func(suffix string) bool {
		return slices.ContainsFunc(cells, func(cell string) bool {
			return strings.HasSuffix(NormalizeKey(strings.Join(strings.Fields(cell), "")), suffix)
		})
	}
	return hasColumn("starttime") && (hasColumn("spanid") || hasColumn("traceid"))
}

// ParseCSVHeader returns an [Error] if a column is missing or ambiguous.
func ParseCSVHeader(cells []string, line int) (*CSVHeader, error) {
	h := &CSVHeader{columns: make([]csvColumn, len(cells))}
	indexByName := map[string]int{}
	for index, cell := range cells {
		name := strings.TrimSpace(cell)
		if !strings.HasPrefix(name, attributePrefix) {
			name = strings.ToLower(name)
		}
		convert := findConverter(name)
		first, isRepeated := indexByName[name]
		switch {
		// pandas writes the span id twice: as the index and as a column.
		case convert == nil, isRepeated && name == spanIDColumn:
			continue
		case isRepeated:
			return nil, errorf(line, "columns %d and %d of this CSV have the same name", first+1, index+1)
		}
		indexByName[name] = index
		h.columns[index] = csvColumn{name, convert, name == spanIDColumn || name == "context.trace_id" || name == "start_time"}
	}
	for _, name := range requiredColumns {
		if _, found := indexByName[name]; !found {
			return nil, errorf(line, "this CSV lacks the column %q; export all of Phoenix's columns", name)
		}
	}
	return h, nil
}

var (
	countKeyPattern = regexp.MustCompile(`token_count\.|usage\..*[tT]okens$`)
	idKeyPattern    = regexp.MustCompile(`(^|[._])id$|Id$`)
	// textKeyPattern matches the attributes that are strings, even if they hold JSON or a number.
	textKeyPattern    = regexp.MustCompile(`(^|[._])(value|content|text|arguments|result|parameters|json_schema|template|name|model|version)$`)
	messageKeyPattern = regexp.MustCompile(`^llm\.(input|output)_messages$|\.tool_calls$`)
)

func findConverter(column string) cellConverter {
	key, isAttribute := strings.CutPrefix(column, attributePrefix)
	switch {
	case !isAttribute:
		return fieldConverters[column]
	case countKeyPattern.MatchString(key):
		return convertCount
	case idKeyPattern.MatchString(key):
		return convertAttributeID
	case textKeyPattern.MatchString(key):
		return convertText
	case messageKeyPattern.MatchString(key), key == "gen_ai", key == "llm":
		return convertStructureOrRedacted
	case !strings.Contains(key, ".") && key != "metadata":
		return convertNamespace
	}
	return convertUntyped
}

// ConvertRow returns a row as a span record, which is valid until the next call, or an [Error].
func (h *CSVHeader) ConvertRow(cells []string, line int) ([]byte, error) {
	if len(cells) < len(h.columns) || strings.Join(cells[len(h.columns):], "") != "" {
		return nil, errorf(line, "this row has %d cells, and the header has %d", len(cells), len(h.columns))
	}
	h.record = append(h.record[:0], '{')
	// If the writer left a missing attribute empty, a text such as NaN is a value.
	missing := missingValues
	for index, column := range h.columns {
		if cells[index] == "" && strings.HasPrefix(column.name, attributePrefix) {
			missing = []string{""}
			break
		}
	}
	for index, column := range h.columns {
		if err := h.appendCell(column, cells[index], missing); err != nil {
			return nil, errorf(line, "invalid %q in column %d: %v", column.name, index+1, err)
		}
	}
	return append(h.record, '}'), nil
}

// missingValues are the texts that pandas and databases can write instead of an empty cell.
var missingValues = []string{"", "nan", "NaN", "NaT", "None", "<NA>", "NA", "N/A", "null", "NULL"}

func (h *CSVHeader) appendCell(column csvColumn, cell string, missing []string) (err error) {
	isMissing := slices.Contains(missing, strings.TrimSpace(cell))
	switch {
	case isMissing && column.isRequired:
		return errors.New("the cell is empty")
	case isMissing || column.convert == nil:
		return nil
	case !utf8.ValidString(cell):
		return errors.New("the text is not UTF-8; save the file as CSV UTF-8")
	}
	if len(h.record) > 1 {
		h.record = append(h.record, ',')
	}
	h.record, err = column.convert(append(appendQuoted(h.record, column.name), ':'), cell)
	return err
}

const spreadsheetFix = "; if a spreadsheet saved this file, use the original export, or import every column as text"

var (
	errNumericID = errors.New("the id was converted to a number, and may have lost digits" + spreadsheetFix)
	errTime      = errors.New("the time is not ISO 8601 with a fraction of a second or a zone" + spreadsheetFix)
	errCount     = errors.New("the token count is not a plain integer, and may be rounded or have a thousands separator" + spreadsheetFix)
	errStructure = errors.New("the cell is not a complete list or object in JSON or Python syntax" + spreadsheetFix)
)

var (
	// numberPattern matches a number in any locale, and the results of an overflow.
	numberPattern     = regexp.MustCompile(`^([+-]?\d[\d.,' \x{a0}\x{202f}]*([eE][+-]?\d+)?|(?i:inf|infinity)|#.*)$`)
	scientificPattern = regexp.MustCompile(`^(\d)(?:[.,](\d+))?[eE]\+(\d+)$`)
	// integerPattern excludes three decimals, since "1.000" may be one thousand.
	integerPattern    = regexp.MustCompile(`^(-?(?:0|[1-9]\d*))(?:[.,](?:0|00|00000*))?$`)
	jsonNumberPattern = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)
	// timePattern matches the times that show their precision. A spreadsheet drops the fraction only where there is no zone.
	timePattern = regexp.MustCompile(`^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.,Z+-].*|\d{13,19})$`)
)

func convertText(target []byte, cell string) ([]byte, error) { return appendQuoted(target, cell), nil }

func convertEnum(target []byte, cell string) ([]byte, error) {
	return appendQuoted(target, strings.TrimSpace(cell)), nil
}

// newIDConverter returns the converter for an id of digitCount hex digits. A spreadsheet reads one without a letter,
// or with one "e", as a number.
func newIDConverter(digitCount int) cellConverter {
	return func(target []byte, cell string) ([]byte, error) {
		// An apostrophe marks a spreadsheet's cell as text.
		id := strings.TrimPrefix(strings.TrimSpace(cell), "'")
		if slices.Contains(missingValues, id) {
			return append(target, "null"...), nil
		}
		isIntact := len(id) == digitCount && strings.TrimLeft(id, "0123456789abcdefABCDEF") == ""
		if !isIntact && numberPattern.MatchString(id) {
			return nil, errNumericID
		}
		return appendQuoted(target, id), nil
	}
}

// convertAttributeID keeps an id equal to its copies inside messages.
func convertAttributeID(target []byte, cell string) ([]byte, error) {
	if scientificPattern.MatchString(cell) {
		return nil, errNumericID
	}
	if match := integerPattern.FindStringSubmatch(cell); match != nil {
		cell = match[1]
	}
	return appendStructureOrText(target, cell), nil
}

func convertTime(target []byte, cell string) ([]byte, error) {
	cell = strings.TrimSpace(cell)
	if !timePattern.MatchString(cell) {
		return nil, errTime
	}
	return appendQuoted(target, cell), nil
}

func convertCount(target []byte, cell string) ([]byte, error) {
	cell = strings.TrimSpace(cell)
	if match := integerPattern.FindStringSubmatch(cell); match != nil {
		return append(target, match[1]...), nil
	}
	if strings.EqualFold(cell, "NaN") {
		// usage_invalid reports it, as in OTLP.
		return append(target, `"NaN"`...), nil
	}
	// Scientific notation is exact only if the mantissa has every digit.
	if match := scientificPattern.FindStringSubmatch(cell); match != nil && match[1] != "0" {
		exponent, err := strconv.Atoi(match[3])
		if decimals := match[2]; err == nil && exponent <= len(decimals) && strings.Trim(decimals[exponent:], "0") == "" {
			return append(target, match[1]+decimals[:exponent]...), nil
		}
	}
	return nil, errCount
}

// convertStructure converts a list or an object, in JSON or in the Python syntax that pandas writes.
func convertStructure(target []byte, cell string) ([]byte, error) {
	cell = strings.TrimSpace(cell)
	if isJSON(cell) {
		return append(target, cell...), nil
	}
	if converted, ok := appendPythonLiteral(target, cell); ok {
		return converted, nil
	}
	return nil, errStructure
}

// convertStructureOrRedacted converts a structure, or the plain text that redaction leaves instead.
func convertStructureOrRedacted(target []byte, cell string) ([]byte, error) {
	if strings.ContainsAny(cell, "{}") || cell == "[]" {
		return convertStructure(target, cell)
	}
	return convertText(target, cell)
}

// convertNamespace converts a column such as "attributes.ai", in which Phoenix nests the attributes that it does not know.
func convertNamespace(target []byte, cell string) ([]byte, error) {
	if strings.HasPrefix(cell, "{'") {
		return convertStructure(target, cell)
	}
	return convertUntyped(target, cell)
}

// convertUntyped infers the type of a cell.
func convertUntyped(target []byte, cell string) ([]byte, error) {
	switch {
	case strings.EqualFold(cell, "true"), strings.EqualFold(cell, "false"):
		return append(target, strings.ToLower(cell)...), nil
	case jsonNumberPattern.MatchString(cell):
		return append(target, cell...), nil
	}
	return appendStructureOrText(target, cell), nil
}

// appendStructureOrText appends a list of strings in JSON, or a structure in Python syntax. Any other JSON stays text,
// as the dialects read it.
func appendStructureOrText(target []byte, cell string) []byte {
	switch isValidJSON := isJSON(cell); {
	case isValidJSON && strings.HasPrefix(cell, `["`):
		return append(target, cell...)
	case !isValidJSON:
		if converted, ok := appendPythonLiteral(target, cell); ok {
			return converted
		}
	}
	return appendQuoted(target, cell)
}
