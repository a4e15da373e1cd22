package input

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	csvHeader = "context.span_id,name,span_kind,parent_id,start_time,end_time,context.trace_id,attributes.llm.token_count.prompt,attributes.llm.output_messages\n"
	csvRow    = "00000000000000a2,chat,LLM,1234567890123456,2027-01-02 09:17:33.5+00:00,2027-01-02 09:17:34+00:00,0af7651916cd43dd8448eb211c80319c,1230," +
		`"[{""message.role"": ""assistant""}]"` + "\n"
	csvRecord = `{"context":{"trace_id":"0af7651916cd43dd8448eb211c80319c","span_id":"a2"},"name":"chat","span_kind":"LLM","parent_id":"1234567890123456",` +
		`"start_time":"2027-01-02T09:17:33.5Z","end_time":"2027-01-02T09:17:34Z",` +
		`"attributes":{"llm.token_count.prompt":1230,"llm.output_messages.0.message.role":"assistant"}}`
)

func listCSVVariants() map[string]string {
	const table = csvHeader + csvRow + csvRow
	semicolons := strings.ReplaceAll(table, ",", ";")
	return map[string]string{
		"plain":               table,
		"no last line break":  strings.TrimSpace(table),
		"Excel":               "\ufeff" + strings.ReplaceAll(table, "\n", "\r\n"),
		"Excel for Macintosh": strings.ReplaceAll(table, "\n", "\r"),
		"NaN for missing":     "attributes.llm.token_count.total," + csvHeader + strings.Repeat("NaN,"+csvRow, 2),
		"decimal comma":       "sep=;\n" + strings.ReplaceAll(semicolons, ";1230;", ";1230,0;"),
		"UTF-16 with tabs":    must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(table, ",", "\t"))),
		"title and blanks":    "My \"spans\n\n" + csvHeader + ",,,\n" + csvRow + "\n" + csvRow,
		"float count":         strings.ReplaceAll(table, ",1230,", ",1230.0,"),
		"exact scientific":    strings.ReplaceAll(table, ",1230,", ",1.230E+03,"),
		"Python syntax":       strings.ReplaceAll(table, `""`, "'"),
		"index of pandas":     "," + csvHeader + "0," + csvRow + "1," + csvRow,
		"concatenated":        "\ufeff" + csvHeader + csvRow + "\ufeff\"id\"," + csvHeader + "7," + csvRow,
		"span id in an index": "context.span_id," + csvHeader + strings.Repeat("00000000000000a2,"+csvRow, 2),
	}
}

func TestCSVVariantsGiveSameSpansAsJSON(t *testing.T) {
	expected, _, err := readText(csvRecord + csvRecord)
	require.NoError(t, err)
	for name, text := range listCSVVariants() {
		actual, notices, err := readText(text)
		require.NoError(t, err, name)
		assert.Empty(t, notices, name)
		assert.Equal(t, expected, actual, name)
	}
}

func TestLossyCSVIsRejectedWithPosition(t *testing.T) {
	const parent, start, count = "1234567890123456", "2027-01-02 09:17:33.5+00:00", "1230"
	for _, c := range []struct {
		original     string
		replacements []string
		expected     string
	}{
		{parent, []string{"1.23457E+15", `"1,23457E+15"`, "1234567890123456.0", "123456", "inf", "#NUM!"}, `:3: invalid "parent_id" in column 4: the id was converted`},
		{start, []string{"17:33.5", "1/2/2027 9:17", "2027-01-02 09:17:33", "46389.387", "1.79888E+12"}, `:3: invalid "start_time" in column 5: the time is not`},
		{count, []string{"1.23E+03", "1.230", `"1,230"`, "1.000", "1 230", "a prompt"}, `:3: invalid "attributes.llm.token_count.prompt" in column 8: the token count`},
		{"00000000000000a2", []string{""}, `:3: invalid "context.span_id" in column 1: the cell is empty`},
		{"}]", []string{""}, `:3: invalid "attributes.llm.output_messages" in column 9: the cell is not a complete list`},
		{"chat", []string{"caf\xe9"}, `:3: invalid "name" in column 2: the text is not UTF-8`},
		{"chat,", []string{""}, ":3: this row has 8 cells, and the header has 9"},
		{"chat", []string{"a,b"}, ":3: this row has 10 cells, and the header has 9"},
		{`]"`, []string{"]"}, ":3: invalid CSV in the row that starts on line 3"},
	} {
		for _, replacement := range c.replacements {
			_, _, err := readText(csvHeader + csvRow + strings.Replace(csvRow, c.original, replacement, 1))
			require.ErrorContains(t, err, "standard input"+c.expected, replacement)
			assert.NotContains(t, err.Error(), "a prompt")
		}
	}
	for text, expected := range map[string]string{
		strings.Replace(csvHeader, "parent_id", "parent", 1): `:1: this CSV lacks the column "parent_id"`,
		strings.Replace(csvHeader, "span_kind", "kind", 1):   `:1: this CSV lacks the column "span_kind"`,
		strings.ReplaceAll(csvHeader, "_", " "):              ":1: this CSV does not have Phoenix's column names",
		"title\r\nid;traceId;startTime\r\n":                  ":2: this CSV does not have Phoenix's column names",
		"name," + csvHeader:                                  ":1: columns 1 and 3 of this CSV have the same name",
		"context.span_id,label,score\na2,good,1\n":           ":1: this is not JSON",
	} {
		_, _, err := readText(text)
		require.ErrorContains(t, err, "standard input"+expected)
	}
}

func TestNaNCountInCSVIsKeptIfMissingValuesAreEmpty(t *testing.T) {
	spans, _, err := readText("attributes.tool.name," + csvHeader + "," + strings.Replace(csvRow, "1230", "NaN", 1))
	require.NoError(t, err)
	assert.Contains(t, spans[0], `"llm.token_count.prompt","value":{"stringValue":"NaN"}`)
}

func TestCSVRowIsBounded(t *testing.T) {
	text := io.MultiReader(strings.NewReader(csvHeader), &limitedRepeater{text: strings.Repeat(",", 1<<16)})
	_, _, err := readPaths(text, stdinPath)
	require.ErrorContains(t, err, "standard input:1: the next row is over the limit")
}

func FuzzCSV(f *testing.F) {
	for _, text := range listCSVVariants() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, _, err := readText(text); err != nil {
			assert.ErrorContains(t, err, "standard input")
		}
	})
}
