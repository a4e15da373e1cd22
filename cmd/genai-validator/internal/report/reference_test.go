package report

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/baseline"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/docstest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/fielddoc"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/match"
)

const referenceHeader = "<!-- Generated from the report's structs by `make generate`. Do not edit. -->\n\n# The JSON report\n\n" +
	"`--format json` writes one object, which lists every run and finding. A field that is marked *optional* is omitted\n" +
	"where it doesn't apply.\n"

// A jsonObject is a section of the reference. source is the type that writeJSON converts to it, if there is one.
type jsonObject struct {
	title          string
	fields, source any
}

var jsonObjects = []jsonObject{
	{"Report", jsonReport{}, nil},
	{"Run", jsonRun{}, audit.Run{}},
	{"Finding", jsonFinding{}, audit.Finding{}},
	{"Tokens", audit.Tokens{}, nil},
	{"Verdicts", jsonVerdicts{}, nil},
	{"Baseline", jsonBaseline{}, nil},
	{"Change", baseline.Change{}, nil},
	{"Run ratio", baseline.RunRatio{}, nil},
	{"Naive error", audit.NaiveError{}, nil},
	{"Loops", jsonLoops{}, nil},
	{"Latency", audit.Latency{}, nil},
	{"Durations", audit.DurationStats{}, nil},
	{"Service", jsonService{}, audit.Service{}},
	{"Usage", jsonCostRow{}, nil},
	{"Quarantined spans", audit.Quarantined{}, nil},
	{"Exempt findings", audit.Group{}, nil},
	{"Condition errors", jsonConditionErrors{}, match.Failure{}},
}

// TestJSONReference generates docs/json-report.md.
func TestJSONReference(t *testing.T) {
	var page strings.Builder
	page.WriteString(referenceHeader)
	for _, object := range jsonObjects {
		rows, notes := formatFields(t, reflect.TypeOf(object.fields))
		fmt.Fprintf(&page, "\n## %s\n\n| Field | Type | Description |\n|---|---|---|\n%s%s", object.title, rows, notes)
	}
	docstest.AssertCurrent(t, "../../../../docs/json-report.md", page.String())
}

// formatFields returns a table row for each JSON field of object. A comment's further paragraphs are in notes.
func formatFields(t *testing.T, object reflect.Type) (rows, notes string) {
	descriptions, err := fielddoc.Read(object)
	require.NoError(t, err)
	for field := range object.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous || options == "embed":
			embeddedRows, embeddedNotes := formatFields(t, field.Type)
			rows += embeddedRows
			notes += embeddedNotes
		case name != "-" && field.IsExported():
			jsonType := formatJSONType(t, field.Type)
			if strings.HasPrefix(options, "omit") {
				jsonType += ", optional"
			}
			summary, note, hasNote := strings.Cut(descriptions[field.Name], "\n\n")
			rows += fmt.Sprintf("| `%s` | %s | %s |\n", name, jsonType, strings.ReplaceAll(summary, "\n", " "))
			if hasNote {
				notes += "\n" + note + "\n"
			}
		}
	}
	return rows, notes
}

func formatJSONType(t *testing.T, goType reflect.Type) string {
	switch goType.String() {
	case "rule.Rule", "rule.Level", "genai.Role", "time.Time", "string":
		return "string"
	case "price.Amount", "int", "int64", "float64":
		return "number"
	case "bool":
		return "boolean"
	}
	switch goType.Kind() {
	case reflect.Pointer:
		return formatJSONType(t, goType.Elem())
	case reflect.Slice:
		return "array of " + formatJSONType(t, goType.Elem())
	case reflect.Map:
		return "map of " + formatJSONType(t, goType.Elem())
	}
	index := slices.IndexFunc(jsonObjects, func(o jsonObject) bool {
		return goType == reflect.TypeOf(o.fields) || goType == reflect.TypeOf(o.source)
	})
	require.GreaterOrEqual(t, index, 0, "add %s to jsonObjects", goType)
	title := jsonObjects[index].title
	return fmt.Sprintf("[%s](#%s)", title, strings.ReplaceAll(strings.ToLower(title), " ", "-"))
}
